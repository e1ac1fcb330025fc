//! Loading and saving units. Every change goes through [`Engine::save`], which keeps the indexes and totals in step
//! and tells whoever waits for the unit.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Engine,
    keys::{self, Parts, Space},
};
use crate::{
    model::{
        Principal, Result, Tid, Time,
        call::Call,
        error::refuse,
        unit::{Blob, Note, Seq, Status, StoredCall, Unit},
    },
    store::{Key, damaged},
};

/// The most payload that a unit's own record holds.
const INLINE_BYTES: usize = 512;

/// What a TID stands for.
#[derive(Clone, Serialize, Deserialize)]
pub enum TidRecord {
    Unit(Seq),
    /// All that stays of an unconfirmed unit after its history has expired.
    Remembered {
        fingerprint: [u8; 16],
        principal: Principal,
        status: Status,
        submitted_at: Time,
    },
}

/// A unit that is being changed, and how the indexes have it now.
pub struct Open {
    unit: Unit,
    filed_under: Option<Key>,
    leg_statuses: SmallVec<[Status; 1]>,
    /// For the sender of an awaited unit: its failure may pass.
    pub may_pass: bool,
}

impl Open {
    pub fn new(unit: Unit) -> Self {
        Self { unit, filed_under: None, leg_statuses: SmallVec::new(), may_pass: false }
    }

    pub fn stored(unit: Unit) -> Self {
        let leg_statuses = unit.legs.iter().map(|leg| leg.status).collect();
        Self { filed_under: Some(status_key(&unit)), leg_statuses, unit, may_pass: false }
    }
}

impl Deref for Open {
    type Target = Unit;

    fn deref(&self) -> &Unit {
        &self.unit
    }
}

impl DerefMut for Open {
    fn deref_mut(&mut self) -> &mut Unit {
        &mut self.unit
    }
}

pub fn status_key(unit: &Unit) -> Key {
    keys::status(unit.status(), unit.finished_at, unit.seq)
}

pub fn note_key(seq: Seq, index: u32) -> Key {
    Space::Note.key().number(seq).number(index.into())
}

impl Engine {
    /// For a unit that may have expired.
    pub(super) fn find(&self, seq: Seq) -> Result<Option<Unit>> {
        self.read(&keys::unit(seq))
    }

    /// For a unit that an index points to.
    pub(super) fn unit(&self, seq: Seq) -> Result<Unit> {
        self.find(seq)?.ok_or_else(|| damaged(format!("the unit number {seq} is missing")))
    }

    pub(super) fn open_unit(&self, seq: Seq) -> Result<Open> {
        self.unit(seq).map(Open::stored)
    }

    pub(super) fn tid_record(&self, tid: &Tid) -> Result<Option<TidRecord>> {
        self.read(&keys::tid(tid))
    }

    /// Another principal's unit looks like none at all to a caller who may see `only` its own.
    pub(super) fn visible_tid(&self, tid: &Tid, only: Option<&Principal>) -> Result<TidRecord> {
        let record = self.tid_record(tid)?;
        let is_visible = match (&record, only) {
            (Some(TidRecord::Unit(seq)), Some(only)) => self.unit(*seq)?.principal == *only,
            (Some(TidRecord::Remembered { principal, .. }), Some(only)) => principal == only,
            _ => true,
        };
        match record {
            Some(record) if is_visible => Ok(record),
            _ => refuse!(NotFound, "there is no unit with the TID `{tid}`"),
        }
    }

    pub fn seq_of(&self, tid: &Tid) -> Result<Seq> {
        match self.visible_tid(tid, None)? {
            TidRecord::Unit(seq) => Ok(seq),
            TidRecord::Remembered { status, .. } => {
                refuse!(WrongState, "`{tid}` is {status} and its history has expired")
            }
        }
    }

    pub(super) fn save(&mut self, open: &mut Open) -> Result<()> {
        let status = open.status();
        let just_finished = status.is_finished() && open.finished_at.is_none();
        open.finished_at = status.is_finished().then(|| open.finished_at.unwrap_or(self.now));
        if just_finished {
            self.reply(open)?;
        }
        let Open { unit, filed_under, leg_statuses, .. } = open;
        for (index, leg) in
            unit.legs.iter().enumerate().filter(|(index, leg)| leg_statuses.get(*index) != Some(&leg.status))
        {
            self.meta.count(&leg.route, leg.status, 1);
            self.pulse.note_status(self.now, filed_under.is_none(), leg.status);
            leg_statuses.get(index).into_iter().for_each(|old| self.meta.count(&leg.route, *old, -1));
        }
        if let Some(passage) = unit.passage().filter(|_| leg_statuses.first() != Some(&status)) {
            self.count_in_steps(unit, passage, leg_statuses.first().copied())?;
        }
        *leg_statuses = unit.legs.iter().map(|leg| leg.status).collect();
        match filed_under {
            Some(_) => self.rewrite_unit(unit)?,
            None => self.insert(keys::unit(unit.seq), unit)?,
        }
        let key = status_key(unit);
        if filed_under.as_ref() != Some(&key) {
            filed_under.replace(key.clone()).map(|old| self.db.delete(old)).transpose()?;
            self.db.insert(key, Bytes::new())?;
        }
        if status.is_settled() {
            self.tell_watchers(open)?;
        }
        if just_finished && open.is_awaited() {
            self.answer_sender(open)?;
        }
        Ok(())
    }

    /// Apart from `save`, only for a change that no index or total reflects.
    pub(super) fn rewrite_unit(&mut self, unit: &Unit) -> Result<()> {
        self.runs.outdate_unit(unit.seq);
        self.write(keys::unit(unit.seq), unit)
    }

    pub(super) fn add_note(&mut self, unit: &mut Unit, note: &Note) -> Result<()> {
        unit.notes += 1;
        self.insert(note_key(unit.seq, unit.notes - 1), note)
    }

    pub(super) fn store_blob(&mut self, bytes: Bytes) -> Result<Blob> {
        if bytes.len() <= INLINE_BYTES {
            return Ok(Blob::Inline(bytes));
        }
        let number = self.next_number();
        self.db.insert(Space::Blob.key().number(number), bytes)?;
        Ok(Blob::Row(number))
    }

    pub(super) fn blob(&self, blob: &Blob) -> Result<Bytes> {
        match blob {
            Blob::Inline(bytes) => Ok(bytes.clone()),
            Blob::Row(number) => {
                self.db.get(&Space::Blob.key().number(*number))?.ok_or_else(|| damaged("a payload is missing"))
            }
        }
    }

    pub(super) fn erase_blob(&mut self, blob: &mut Blob) -> Result<()> {
        match std::mem::replace(blob, Blob::Inline(Bytes::new())) {
            Blob::Inline(_) => Ok(()),
            Blob::Row(number) => self.db.delete(Space::Blob.key().number(number)),
        }
    }

    pub(super) fn store_calls(&mut self, calls: Vec<Call>) -> Result<SmallVec<[StoredCall; 1]>> {
        calls
            .into_iter()
            .map(|Call { function, form, args }| Ok(StoredCall { function, form, args: self.store_blob(args)? }))
            .collect()
    }

    pub(super) fn calls(&self, stored: &[StoredCall]) -> Result<Vec<Call>> {
        let load = |call: &StoredCall| {
            Ok(Call { function: call.function.clone(), form: call.form, args: self.blob(&call.args)? })
        };
        stored.iter().map(load).collect()
    }

    /// Erases the arguments, results and logs. The notes keep who did what, and the errors.
    pub(super) fn erase_payload(&mut self, unit: &mut Unit) -> Result<()> {
        unit.calls.iter_mut().try_for_each(|call| self.erase_blob(&mut call.args))?;
        unit.legs
            .iter_mut()
            .filter_map(|leg| leg.results.take())
            .try_for_each(|mut results| self.erase_blob(&mut results))?;
        for key in (0..unit.notes).map(|index| note_key(unit.seq, index)) {
            let Some(mut note) = self.read::<Note>(&key)? else { continue };
            match &mut note {
                Note::Attempt(_, attempt) => attempt.log.clear(),
                Note::Action { old_calls, .. } => {
                    old_calls.drain(..).try_for_each(|mut call| self.erase_blob(&mut call.args))?
                }
            }
            self.write(key, &note)?;
        }
        unit.purged = true;
        Ok(())
    }
}
