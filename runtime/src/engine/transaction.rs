//! What a running unit has written and enqueued so far. It lives with the guest, outside the engine's lock, and
//! needs the engine only to read.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;

use super::{Engine, Failure, Halt, Run, RunId, keys, keys::Parts, submit::reused};
use crate::{
    model::{
        Principal, Result, Tid,
        arguments::BYTES_PER_VALUE,
        draft::Checked,
        error::{keep_refusal, refuse},
        fingerprint,
        limits::{Limits, at_most},
        module::Modules,
        names::TableName,
    },
    pipeline::Pipelines,
    store::{Key, after},
};

/// What the host holds for a key that is read or written, beyond its bytes.
const BYTES_PER_KEY: u64 = 128;
/// Each commit of another unit looks at all of them. Further ranges are merged into the last.
const MOST_RANGES: usize = 256;

const BYTES_AT_ONCE: u64 = 1 << 20;

pub struct Transaction {
    pub(super) run: RunId,
    pub(super) tid: Tid,
    pub(super) principal: Principal,
    pub(super) chain_length: u32,
    modules: Arc<Modules>,
    pipelines: Arc<Pipelines>,
    limits: Arc<Limits>,
    pub(super) writes: BTreeMap<Key, Option<Bytes>>,
    /// Each with whether its TID is derived.
    pub(super) enqueued: Vec<(Checked, bool)>,
    /// For the next step of its pipeline.
    pub handed_on: Vec<Bytes>,
    enqueued_tids: HashMap<Tid, u128>,
    enqueued_entries: usize,
    written_bytes: u64,
    read_bytes: u64,
}

impl Transaction {
    pub fn new(run: &Run) -> Self {
        Self {
            run: run.id,
            tid: run.tid.clone(),
            principal: run.principal.clone(),
            chain_length: run.chain_length,
            modules: run.modules.clone(),
            pipelines: run.pipelines.clone(),
            limits: run.limits.clone(),
            writes: BTreeMap::new(),
            enqueued: Vec::new(),
            handed_on: Vec::new(),
            enqueued_tids: HashMap::default(),
            enqueued_entries: 0,
            written_bytes: 0,
            read_bytes: 0,
        }
    }

    /// The memory that the host holds for it.
    pub fn bytes(&self) -> u64 {
        self.written_bytes + self.read_bytes
    }

    fn key(&self, table: &str, key: &str) -> Result<Key> {
        self.limits.check_name("table name", table)?;
        table.parse::<TableName>()?;
        if key.len() > self.limits.table_key {
            refuse!(
                TooLarge,
                "a key of {} bytes is over the limit `table_key` of {} bytes",
                key.len(),
                self.limits.table_key
            );
        }
        Ok(keys::row(table, key))
    }

    fn count_written(&mut self, more: u64, less: u64) -> Result<()> {
        self.written_bytes = self.written_bytes + more - less;
        if self.written_bytes > self.limits.unit_writes.0 {
            refuse!(TooLarge, "the unit wrote more than the limit `unit_writes` of {}", self.limits.unit_writes);
        }
        Ok(())
    }

    pub fn get(&mut self, engine: &mut Engine, table: &str, key: &str) -> Result<Option<Bytes>, Halt> {
        let key = self.key(table, key)?;
        if let Some(written) = self.writes.get(&key) {
            return Ok(written.clone());
        }
        let value = engine.db.get(&key)?;
        let bytes = key.len() as u64 + BYTES_PER_KEY;
        if engine.reads_of(self.run)?.keys.insert(key) {
            self.read_bytes += bytes;
        }
        Ok(value)
    }

    /// `None` deletes.
    pub fn set(&mut self, table: &str, key: &str, value: Option<Bytes>) -> Result<(), Halt> {
        let key = self.key(table, key)?;
        let key_bytes = key.len() as u64 + BYTES_PER_KEY;
        let size = |value: &Option<Bytes>| key_bytes + value.as_ref().map_or(0, |value| value.len() as u64);
        let more = size(&value);
        let less = self.writes.insert(key, value).as_ref().map_or(0, size);
        Ok(self.count_written(more, less)?)
    }

    /// The first rows of a scan, a bounded stretch of them, and whether more may follow within `limit`.
    pub fn scan(
        &mut self,
        engine: &mut Engine,
        table: &str,
        prefix: &str,
        start_after: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<(String, Bytes)>, bool), Halt> {
        let table_length = keys::row(table, "").len();
        let prefix = self.key(table, prefix)?;
        let from = start_after
            .map(|key| self.key(table, key))
            .transpose()?
            .map_or(prefix.clone(), |key| after(&key).max(prefix.clone()));
        // No UTF-8 holds this byte, so it ends every key with the prefix.
        let end = prefix.clone().raw([0xff]);
        if limit == 0 || from >= end {
            return Ok((Vec::new(), false));
        }
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let mut take = |key: &Key, value: Option<&Bytes>| {
            if let Some(value) = value {
                bytes += (key.len() + value.len()) as u64 + BYTES_PER_VALUE;
                rows.push((String::from_utf8_lossy(&key[table_length..]).into_owned(), value.clone()));
            }
            if rows.len() < limit.min(super::ROWS_AT_ONCE) && bytes < BYTES_AT_ONCE {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let mut own = self.writes.range::<Key, _>(&from..&end).peekable();
        let mut flow = ControlFlow::Continue(());
        engine.db.scan(&prefix, &from, |key, value| {
            flow = (|| {
                while let Some((key, value)) = own.next_if(|(own, _)| *own < key) {
                    take(key, value.as_ref())?;
                }
                take(key, own.next_if(|(own, _)| *own == key).map_or(Some(value), |(_, value)| value.as_ref()))
            })();
            flow
        })?;
        let is_cut = flow.is_break() || own.try_for_each(|(key, value)| take(key, value.as_ref())).is_break();
        let to = rows.last().filter(|_| is_cut).map_or(end, |(key, _)| after(&keys::row(table, key)));
        let ranges = &mut engine.reads_of(self.run)?.ranges;
        let is_full = ranges.len() == MOST_RANGES;
        match ranges.last_mut() {
            Some(last) if is_full || last.1 == from => *last = (from.min(last.0.clone()), to.max(last.1.clone())),
            _ => ranges.push((from, to)),
        }
        let has_more = is_cut && rows.len() < limit;
        Ok((rows, has_more))
    }

    /// The part of `enqueue` that needs no engine. The inner error is the guest's to handle.
    pub fn prepare(&mut self, document: &str) -> Result<Result<Vec<Checked>>, Halt> {
        if document.len() as u64 > self.limits.request_body.0 {
            refuse!(TooLarge, "an enqueued unit is over the limit `request_body` of {}", self.limits.request_body);
        }
        let checked = self.pipelines.units_of(document.as_bytes(), &self.modules, &self.limits);
        if let Ok(units) = &checked {
            let count = self.enqueued.len() + units.len();
            at_most(count, "enqueued units", "enqueued_by_unit", self.limits.enqueued_by_unit)?;
            self.enqueued_entries += units.iter().map(|unit| unit.draft.entries()).sum::<usize>();
            self.limits.check_entries_in_commit(self.enqueued_entries)?;
            self.count_written(document.len() as u64 + 4 * BYTES_PER_KEY * units.len() as u64, 0)?;
        }
        Ok(checked)
    }

    /// Adds all that was prepared together or none of it, and returns the first TID.
    pub fn enqueue(&mut self, engine: &mut Engine, units: Vec<Checked>) -> Result<Result<Tid>, Halt> {
        engine.check_run(self.run)?;
        let (before, mut first) = (self.enqueued.len(), None);
        for unit in units {
            match self.enqueue_one(engine, unit)? {
                Ok(tid) => first = first.or(Some(tid)),
                Err(refusal) => {
                    for tid in self.enqueued.drain(before..).filter_map(|(unit, _)| unit.draft.tid) {
                        self.enqueued_tids.remove(&tid);
                    }
                    return Ok(Err(refusal));
                }
            }
        }
        first.map(Ok).ok_or(Halt::Void)
    }

    fn enqueue_one(&mut self, engine: &mut Engine, mut unit: Checked) -> Result<Result<Tid>, Halt> {
        if !unit.draft.is_delayed(engine.now) && self.chain_length >= self.limits.chain_length {
            return Err(Halt::Failed(Failure::fail(format!(
                "units have enqueued each other up to the limit `chain_length` of {}; give one of them a delay",
                self.limits.chain_length
            ))));
        }
        let is_derived = unit.draft.tid.is_none();
        let tid = match &unit.draft.tid {
            Some(tid) => tid.clone(),
            None => unit.draft.tid.insert(engine.derive_tid(&self.tid, self.enqueued.len() as u64)?).clone(),
        };
        match self.enqueued_tids.get(&tid) {
            Some(fingerprint) if *fingerprint == unit.fingerprint => return Ok(Ok(tid)),
            Some(_) => return Ok(Err(reused(&tid, "other content"))),
            None => {}
        }
        if let Err(refusal) = keep_refusal(engine.judge(&unit, &self.principal))? {
            // A pipeline that has been saved since the run began is no fault of the guest's.
            let is_outdated = unit.draft.passage.is_some() && !Arc::ptr_eq(&self.pipelines, engine.pipelines());
            return if is_outdated { Err(Halt::Void) } else { Ok(Err(refusal)) };
        }
        self.enqueued_tids.insert(tid.clone(), unit.fingerprint);
        self.enqueued.push((unit, is_derived));
        Ok(Ok(tid))
    }
}

impl Engine {
    /// The same each time that `parent` runs, unless a forgotten unit with the same TID has left a child behind.
    pub(super) fn derive_tid(&self, parent: &Tid, index: u64) -> Result<Tid> {
        let mut hash = fingerprint::of_bytes(b't', &Key::new().raw(self.me.id.0).text(parent).number(index));
        loop {
            let tid = Tid::from_uuid(uuid::Uuid::new_v8(hash.to_be_bytes()));
            if self.tid_record(&tid)?.is_none() {
                return Ok(tid);
            }
            hash = fingerprint::chain(hash, 0);
        }
    }
}
