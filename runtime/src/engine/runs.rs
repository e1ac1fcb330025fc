//! Units that are running here, and the conflicts between them.
//!
//! Each read is noted when it is made, and a commit *spoils* every run that has read what it writes. A run that
//! ends unspoiled has read exactly what is there at its commit, so the order of commits is a serial order. A
//! spoiled run is stopped at its next read, so no guest ever sees a state that did not exist.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use bytes::Bytes;
use foldhash::HashSet;

use super::{
    Engine,
    lanes::{Candidate, LaneId, LegId, Turn},
    outcome::Failure,
    submit::{Birth, Verdict, weight},
    transaction::Transaction,
    units::Open,
};
use crate::{
    model::{
        Code, Error, Name, Principal, Result, Tid, Time,
        call::{Call, payload_bytes},
        draft::Draft,
        error::keep_refusal,
        limits::Limits,
        module::Modules,
        unit::{Attempt, Seq, Source, Status, Unit},
    },
    pipeline::{Pipelines, Step},
    store::Key,
};

/// After so many lost runs in a row, a unit competes for priority.
const CONFLICTS_FOR_PRIORITY: u32 = 2;
/// While this many units wait for the one with priority, no more are started.
const MOST_GIVING_WAY: usize = 4096;

/// Whatever the tenant's quota.
const MOST_RUNNING: u32 = 128;

pub type RunId = u64;

/// A unit to run.
#[derive(Clone)]
pub struct Run {
    pub id: RunId,
    pub tid: Tid,
    pub attempt: u32,
    pub principal: Principal,
    /// The system that sent it.
    pub origin: Option<Name>,
    pub chain_length: u32,
    pub calls: Vec<Call>,
    /// If it is a pipeline's, its one call holds the document.
    pub step: Option<Arc<Step>>,
    pub modules: Arc<Modules>,
    pub pipelines: Arc<Pipelines>,
    pub limits: Arc<Limits>,
}

/// Why a run cannot go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Halt {
    /// It is no attempt, and the engine knows why.
    #[error("the run is void")]
    Void,
    #[error("{}", .0.message)]
    Failed(Failure),
    /// The engine cannot go on. A damaged row that a guest reads is only that unit's failure.
    #[error(transparent)]
    Storage(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        if error.code == Code::Storage { Self::Storage(error) } else { Self::Failed(Failure::fail(error.message)) }
    }
}

/// How a run ended.
pub struct Report {
    /// With a JSON array of the calls' results.
    pub outcome: Result<(Transaction, Bytes), Halt>,
    pub versions: smallvec::SmallVec<[(Name, u32); 1]>,
    pub log: Vec<String>,
}

#[derive(Default)]
pub struct Reads {
    pub keys: HashSet<Key>,
    /// From the first key to before the second.
    pub ranges: Vec<(Key, Key)>,
}

impl Reads {
    fn meet(&self, writes: &BTreeMap<Key, Option<Bytes>>) -> bool {
        let in_range = |(from, to): &(Key, Key)| {
            writes.range::<Key, _>((Bound::Included(from), Bound::Excluded(to))).next().is_some()
        };
        let by_key = if writes.len() < self.keys.len() {
            writes.keys().any(|key| self.keys.contains(key))
        } else {
            self.keys.iter().any(|key| writes.contains_key(key))
        };
        by_key || self.ranges.iter().any(in_range)
    }
}

struct Running {
    id: RunId,
    candidate: Candidate,
    /// As it was read at the start, unless it has been written since.
    unit: Option<Box<Unit>>,
    lane: LaneId,
    started_at: Time,
    payload_bytes: u64,
    reads: Reads,
    is_step: bool,
    is_spoiled: bool,
    cancelled: Option<Failure>,
}

pub struct Runs {
    last_id: RunId,
    running: Vec<Running>,
    /// The arguments of those, which are in memory before the sandbox has found room for them.
    payload_bytes: u64,
    /// Finished, but their commit would have spoiled the run with priority. They run again when it has ended.
    giving_way: Vec<(LaneId, Candidate)>,
}

impl Runs {
    /// Ids start at a random place, so that a run left over from an earlier engine is not taken for one of these.
    pub fn new(random: &mut fastrand::Rng) -> Self {
        Self { last_id: random.u64(..) >> 1, running: Vec::new(), payload_bytes: 0, giving_way: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.running.len()
    }

    pub fn cancel(&mut self, leg: LegId, failure: Failure) {
        if let Some(running) = self.running.iter_mut().find(|running| running.candidate.leg == leg) {
            running.cancelled = Some(failure);
        }
    }

    pub fn outdate_unit(&mut self, seq: Seq) {
        self.running
            .iter_mut()
            .filter(|running| running.candidate.leg.seq == seq)
            .for_each(|running| running.unit = None);
    }

    /// A pipeline has changed, so its steps run again as it is now.
    pub fn spoil_steps(&mut self) {
        self.running.iter_mut().for_each(|running| running.is_spoiled |= running.is_step);
    }

    /// The oldest of those that keep conflicting. Only an older unit can take priority from it, so each gets through.
    fn with_priority(&self) -> Option<&Running> {
        let contends =
            |running: &&Running| running.candidate.conflicts >= CONFLICTS_FOR_PRIORITY && !running.is_spoiled;
        self.running.iter().filter(contends).min_by_key(|running| running.candidate.leg.seq)
    }
}

impl Engine {
    /// Whether [`start_run`](Self::start_run) is worth calling. It may be so again after that found nothing.
    pub fn wants_worker(&self) -> bool {
        let terms = &self.config.terms;
        self.lanes.any_listed(false)
            && !terms.suspended
            && !self.has_run_away()
            && self.runs.len() < terms.max_running.unwrap_or(MOST_RUNNING).min(MOST_RUNNING) as usize
            && self.runs.payload_bytes < self.config.limits.unit_memory.0
            && self.runs.giving_way.len() < MOST_GIVING_WAY
    }

    pub fn start_run(&mut self) -> Result<Option<Run>> {
        let Some(lane) = self.wants_worker().then(|| self.lanes.take_listed(false)).flatten() else { return Ok(None) };
        if self.free_slots(&lane) == 0 {
            return Ok(None);
        }
        let picked = self.pick(&lane)?;
        self.lanes.list_unless_idle(&lane);
        let Some((candidate, unit)) = picked else { return Ok(None) };
        let step = unit.passage().map(|passage| self.pipelines().step_at(passage.place()).cloned()).transpose();
        let (calls, step) = match self.calls(&unit.calls).and_then(|calls| Ok((calls, step?))) {
            Err(error) if error.code != Code::Storage => {
                let attempt = Attempt { started_at: self.now, ..Attempt::default() };
                return self.fail(&mut Open::stored(unit), 0, Failure::fail(error.message), attempt).map(|()| None);
            }
            loaded => loaded?,
        };
        let run_as = if let LaneId::Inbound(pattern) = &lane { self.registrations.get(pattern) } else { None };
        self.runs.last_id += 1;
        let run = Run {
            id: self.runs.last_id,
            attempt: unit.legs[0].attempts + 1,
            principal: run_as.and_then(|stored| stored.settings.run_as.as_ref()).unwrap_or(&unit.principal).clone(),
            origin: unit.arrival().map(|arrival| arrival.origin.system.clone()),
            chain_length: unit.chain_length,
            calls,
            step,
            modules: self.modules.clone(),
            pipelines: self.pipelines().clone(),
            limits: self.config.limits.clone(),
            tid: unit.tid.clone(),
        };
        self.lanes.lane(&lane).busy += 1;
        self.busy.insert(candidate.leg, run.id);
        let (started_at, reads) = (self.now, Reads::default());
        let payload_bytes = payload_bytes(&run.calls) as u64;
        self.runs.payload_bytes += payload_bytes;
        self.runs.running.push(Running {
            payload_bytes,
            id: run.id,
            candidate,
            unit: Some(Box::new(unit)),
            lane,
            started_at,
            reads,
            is_step: run.step.is_some(),
            is_spoiled: false,
            cancelled: None,
        });
        Ok(Some(run))
    }

    /// Where a run that may go on notes its reads.
    pub(super) fn reads_of(&mut self, run: RunId) -> Result<&mut Reads, Halt> {
        match self.runs.running.iter_mut().find(|running| running.id == run) {
            Some(Running { reads, is_spoiled: false, cancelled: None, .. }) if !self.config.terms.suspended => {
                Ok(reads)
            }
            _ => Err(Halt::Void),
        }
    }

    /// Whether the run may go on.
    pub fn check_run(&mut self, run: RunId) -> Result<(), Halt> {
        self.reads_of(run).map(drop)
    }

    /// Says whether the run committed.
    pub fn finish_run(&mut self, run: RunId, report: Report) -> Result<bool> {
        let Some(index) = self.runs.running.iter().position(|running| running.id == run) else { return Ok(false) };
        let has_priority = self.runs.with_priority().is_some_and(|first| first.id == run);
        let running = self.runs.running.swap_remove(index);
        self.runs.payload_bytes -= running.payload_bytes;
        self.busy.remove(&running.candidate.leg);
        self.lanes.lane(&running.lane).busy -= 1;
        self.lanes.list_unless_idle(&running.lane);
        let committed = self.conclude(running, has_priority, report)?;
        self.stored_bytes();
        if has_priority || self.runs.with_priority().is_none() {
            for (lane, candidate) in self.runs.giving_way.drain(..) {
                self.lanes.offer(&lane, candidate, Turn::Next);
            }
        }
        Ok(committed)
    }

    fn conclude(
        &mut self,
        running: Running,
        has_priority: bool,
        Report { outcome, versions, log }: Report,
    ) -> Result<bool> {
        let Running { candidate, unit, started_at, is_spoiled, cancelled, .. } = running;
        let mut unit = unit.map_or_else(|| self.open_unit(candidate.leg.seq), |unit| Ok(Open::stored(*unit)))?;
        // A registration may have moved it to another lane meanwhile, whose sweep has passed it over.
        let lane = self.lane_of(&unit, 0);
        let slice_start = candidate.slice_start.unwrap_or(started_at);
        let again = Candidate { conflicts: candidate.conflicts.saturating_add(1), ..candidate };
        let outcome = match (cancelled, outcome) {
            (_, Err(Halt::Storage(error))) => return Err(error),
            (Some(failure), _) => Err(Halt::Failed(failure)),
            (None, _) if is_spoiled => Err(Halt::Void),
            (None, Ok((transaction, _)))
                if !has_priority
                    && self.runs.with_priority().is_some_and(|first| first.reads.meet(&transaction.writes)) =>
            {
                self.runs.giving_way.push((lane, again));
                return Ok(false);
            }
            (None, Ok((transaction, results))) => self.apply(transaction, &mut unit).map(|()| results),
            (None, Err(halt)) => Err(halt),
        };
        let attempt = Attempt { started_at, versions, log, ..Attempt::default() };
        let turn = self.turn_after(&lane, slice_start);
        let committed = outcome.is_ok();
        match outcome {
            Ok(results) => self.succeed(&mut unit, 0, Status::Done, Some(results), attempt, turn)?,
            Err(Halt::Failed(failure)) => self.fail(&mut unit, 0, failure, attempt)?,
            Err(Halt::Storage(error)) => return Err(error),
            Err(Halt::Void) => self.lanes.offer(&lane, again, Turn::Keep(slice_start)),
        }
        Ok(committed)
    }

    /// Commits a run's rows, the units that it enqueued and the documents that it hands on, or nothing.
    fn apply(&mut self, transaction: Transaction, running: &mut Unit) -> Result<(), Halt> {
        let Transaction { writes, enqueued, handed_on, tid, principal, chain_length, .. } = transaction;
        let mut new = Vec::new();
        for (unit, is_derived) in enqueued {
            match keep_refusal(self.judge(&unit, &principal))? {
                Ok(Verdict::New) => new.push((unit, is_derived)),
                Ok(_) => {}
                // What `enqueue` was told no longer holds. Run again, the guest gets the error itself.
                Err(_) => return Err(Halt::Void),
            }
        }
        let next_steps = self.next_steps(running, handed_on)?;
        if let (legs @ 2.., bytes) = weight(new.iter().map(|(unit, _)| &unit.draft).chain(&next_steps)) {
            self.check_quotas(legs - 1, bytes).map_err(|error| Halt::Failed(Failure::retry(error.message)))?;
        }
        for other in self.runs.running.iter_mut().filter(|_| !writes.is_empty()) {
            other.is_spoiled = other.is_spoiled || other.reads.meet(&writes);
        }
        for (key, value) in writes {
            match value {
                Some(value) => self.db.put(key, value),
                None => self.db.delete(key),
            }
            .map_err(Halt::Storage)?;
        }
        for (unit, confirmed) in new {
            let chain_length = if unit.draft.is_delayed(self.now) { 0 } else { chain_length + 1 };
            let (principal, source) = (principal.clone(), Source::Unit(tid.clone()));
            self.create(
                Draft { trace: self.onward_trace(running, 0), ..unit.draft },
                Birth { principal, source, fingerprint: unit.fingerprint, chain_length, confirmed },
            )
            .map_err(Halt::Storage)?;
        }
        self.hand_on(running, next_steps).map_err(Halt::Storage)
    }
}
