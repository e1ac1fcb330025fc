//! Taking units in: looking up their TIDs, checking quotas, and storing the new ones in order.

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{
    Engine, keys,
    lanes::Turn,
    units::{Open, TidRecord},
};
use crate::model::{
    Error, Principal, Result, Tid,
    call::payload_bytes,
    draft::{Basis, Checked, Draft},
    error::refuse,
    limits::at_most,
    unit::{Leg, Passage, Seq, Source, Status, Unit},
};

/// A tenant with a small quota may pass it by so many of the largest commits.
const RUNAWAY_COMMITS: u64 = 16;

/// What became of one unit of a commit.
#[derive(Clone, Debug)]
pub enum Submitted {
    New(Seq),
    Repeat(Seq),
    /// A repeat of a unit whose history has expired.
    Remembered(Tid, Status),
}

pub enum Verdict {
    New,
    Known(Submitted),
    /// A repeat of the unit at this index of the same commit.
    SameAs(usize),
}

/// What a unit has that its draft does not say.
pub struct Birth {
    pub principal: Principal,
    pub source: Source,
    pub fingerprint: u128,
    pub chain_length: u32,
    /// Nobody will send its TID again, since nobody chose it.
    pub confirmed: bool,
}

impl Birth {
    /// Of a unit that Tidegate makes itself.
    pub fn internal(principal: Principal, source: Source, chain_length: u32) -> Self {
        Self { principal, source, fingerprint: 0, chain_length, confirmed: true }
    }
}

/// Legs and bytes.
pub fn weight<'a>(drafts: impl Iterator<Item = &'a Draft>) -> (u64, u64) {
    drafts.fold((0, 0), |(legs, bytes), draft| {
        (legs + draft.destinations.len().max(1) as u64, bytes + payload_bytes(&draft.calls) as u64)
    })
}

impl Engine {
    /// One commit: all of the new units are stored, or none.
    pub fn submit(&mut self, units: Vec<Checked>, principal: &Principal) -> Result<Vec<Submitted>> {
        // The IDocs of one file are bounded by their entries alone.
        let by_hand = units.iter().filter(|unit| unit.draft.passage.is_none()).count();
        at_most(by_hand, "units", "units_in_commit", self.config.limits.units_in_commit)?;
        self.config.limits.check_entries_in_commit(units.iter().map(|unit| unit.draft.entries()).sum())?;
        let verdicts = self.judge_commit(&units, principal)?;
        let new = units.iter().zip(&verdicts).filter(|(_, verdict)| matches!(verdict, Verdict::New));
        let (legs, bytes) = weight(new.map(|(unit, _)| &unit.draft));
        if legs > 0 {
            self.check_quotas(legs, bytes)?;
        }
        let mut submitted: Vec<Submitted> = Vec::with_capacity(units.len());
        for (Checked { draft, fingerprint, .. }, verdict) in units.into_iter().zip(verdicts) {
            submitted.push(match verdict {
                Verdict::Known(known) => known,
                Verdict::SameAs(index) => match submitted[index].clone() {
                    Submitted::New(seq) => Submitted::Repeat(seq),
                    known => known,
                },
                Verdict::New => {
                    let (principal, confirmed) = (principal.clone(), draft.tid.is_none());
                    let birth = Birth { principal, source: Source::Caller, fingerprint, chain_length: 0, confirmed };
                    Submitted::New(self.create(draft, birth)?.seq)
                }
            });
        }
        Ok(submitted)
    }

    pub(super) fn judge_commit(&self, units: &[Checked], principal: &Principal) -> Result<SmallVec<[Verdict; 1]>> {
        if let [unit] = units {
            return Ok(smallvec![self.judge(unit, principal)?]);
        }
        let mut first_use: HashMap<&Tid, usize> = HashMap::default();
        let judge = |(index, unit): (usize, &'_ Checked)| {
            let first = units[index].draft.tid.as_ref().map_or(index, |tid| *first_use.entry(tid).or_insert(index));
            let verdict = match &unit.draft.tid {
                Some(tid) if units[first].fingerprint != unit.fingerprint => {
                    Err(reused(tid, "other content in this commit"))
                }
                _ if first < index => Ok(Verdict::SameAs(first)),
                _ => self.judge(unit, principal),
            };
            verdict.map_err(|error| error.at(format_args!("units[{index}]")))
        };
        units.iter().enumerate().map(judge).collect()
    }

    /// The TID comes first: a repeat is answered even if its function or destination has gone.
    pub(super) fn judge(&self, unit: &Checked, submitter: &Principal) -> Result<Verdict> {
        if let Some(tid) = &unit.draft.tid
            && let Some(record) = self.tid_record(tid)?
        {
            let (fingerprint, principal, known) = match record {
                TidRecord::Unit(seq) => {
                    self.unit(seq).map(|unit| (unit.fingerprint, unit.principal, Submitted::Repeat(seq)))?
                }
                TidRecord::Remembered { fingerprint, principal, status, .. } => {
                    (fingerprint, principal, Submitted::Remembered(tid.clone(), status))
                }
            };
            // Its sender and number say which IDoc it is, by whatever way it comes.
            let is_idoc = unit.draft.passage.is_some() && tid.starts_with(crate::pipeline::IDOC_TID);
            return match () {
                () if principal != *submitter && !is_idoc => Err(reused(tid, "another principal")),
                () if fingerprint != unit.fingerprint.to_le_bytes() && unit.draft.passage.is_some() => {
                    refuse!(
                        TidReused,
                        "`{tid}` has come before with other content: give this document a TID or number of its own"
                    )
                }
                () if fingerprint != unit.fingerprint.to_le_bytes() => Err(reused(tid, "other content")),
                () => Ok(Verdict::Known(known)),
            };
        }
        let Draft { destinations, calls, inbound_queues, passage, .. } = &unit.draft;
        if let (Basis::Pipeline(version), Some(passage)) = (&unit.basis, passage)
            && self.pipelines().get(&passage.place().pipeline)?.version != *version
        {
            refuse!(Unavailable, "the pipeline has just been changed: send the document again");
        }
        destinations.iter().try_for_each(|name| self.check_suits(name, calls.len(), !inbound_queues.is_empty()))?;
        unit.fits(&self.modules, &self.config.limits).map(|()| Verdict::New)
    }

    pub(super) fn check_quotas(&mut self, more_legs: u64, more_bytes: u64) -> Result<()> {
        if let Some(quota) = self.config.terms.max_backlog
            && more_legs > 0
            && self.meta.backlog() + more_legs > quota
        {
            let backlog = self.meta.backlog();
            refuse!(QuotaExceeded, "the quota `max_backlog` of {quota} units leaves no room: {backlog} are waiting");
        }
        if let Some(quota) = self.config.terms.max_bytes
            && self.stored_bytes() + more_bytes > quota.0
        {
            let used = bytesize::ByteSize(self.stored_bytes());
            refuse!(QuotaExceeded, "the quota `max_bytes` of {quota} leaves no room: {used} are stored");
        }
        Ok(())
    }

    /// No quota refuses the commit of a unit that is stored already, so units that write and enqueue a successor
    /// could fill the disk. Far past `max_bytes`, none is started.
    pub(super) fn has_run_away(&self) -> bool {
        let margin = RUNAWAY_COMMITS * self.config.limits.unit_writes.0;
        self.config.terms.max_bytes.is_some_and(|quota| self.meta.bytes.saturating_sub(quota.0) > quota.0.max(margin))
    }

    fn generate_tid(&mut self) -> Tid {
        let random = self.random.u128(..).to_le_bytes();
        let random = random.first_chunk().expect("16 bytes hold 10");
        Tid::from_uuid(uuid::Builder::from_unix_timestamp_millis(self.now.0, random).into_uuid())
    }

    pub(super) fn next_counter(&mut self) -> u64 {
        self.meta.last_seq += 1;
        self.meta.last_seq
    }

    /// Stores a unit whose TID is free, at the tail of its queues.
    pub(super) fn create(&mut self, draft: Draft, birth: Birth) -> Result<Open> {
        let seq = self.next_counter();
        let not_before = draft.not_before.or(draft.delay.map(|delay| self.now + delay));
        let status = if draft.hold { Status::Held } else { Status::Queued };
        let leg = |route| Leg { due: not_before, ..Leg::new(route, status, seq) };
        let legs = if draft.destinations.is_empty() {
            smallvec![leg(None)]
        } else {
            draft.destinations.into_iter().map(Some).map(leg).collect()
        };
        let mut unit = Open::new(Unit {
            seq,
            tid: draft.tid.unwrap_or_else(|| self.generate_tid()),
            principal: birth.principal,
            submitted_at: self.now,
            fingerprint: birth.fingerprint.to_le_bytes(),
            confirmed: birth.confirmed,
            calls: self.store_calls(draft.calls)?,
            queues: draft.queues.into(),
            legs,
            inbound_queues: draft.inbound_queues,
            hold_inbound: draft.hold_inbound,
            on_failure: draft.on_failure,
            not_before,
            reply_to: draft.reply_to,
            replied: false,
            purged: false,
            source: match (draft.passage, birth.source) {
                (Some(passage), Source::Unit(parent)) => {
                    Source::Pipeline(Box::new(Passage { parent: Some(parent), ..*passage }))
                }
                (passage, source) => passage.map_or(source, Source::Pipeline),
            },
            chain_length: birth.chain_length,
            notes: 0,
            finished_at: None,
            trace: draft.trace.map(Box::new),
        });
        self.insert(keys::tid(&unit.tid), &TidRecord::Unit(seq))?;
        for leg in 0..unit.legs.len() {
            let is_first = self.enter_queues(&mut unit, leg)?;
            self.activate_on_arrival(&unit, leg)?;
            if is_first {
                self.place_head(&unit, leg, Turn::Arrival)?;
            }
        }
        self.save(&mut unit)?;
        Ok(unit)
    }
}

pub fn reused(tid: &Tid, by: &str) -> Error {
    crate::model::Code::TidReused
        .because(format!("the TID `{tid}` was first used with {by}: give this unit a TID of its own"))
}
