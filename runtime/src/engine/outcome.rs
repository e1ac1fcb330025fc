//! What follows an attempt, whether it ran here or at a destination: finishing, pausing, failing, replying.

use bytes::Bytes;
use serde::Serialize;

use super::{Engine, lanes::Turn, log::about, submit::Birth, units::Open};
use crate::model::{
    Result, Tid,
    call::{Call, Json},
    draft::{Draft, OnFailure},
    log::Level,
    text::{count, shorten},
    unit::{Attempt, Note, Source, Status, Unit},
};

/// The whole text of a long error is in the attempt's log, if the guest put it there.
const LONGEST_ERROR: usize = 4096;

#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    /// It may pass, so the unit is tried again.
    pub retry: bool,
}

impl Failure {
    pub fn fail(message: impl AsRef<str>) -> Self {
        Self { message: shorten(message.as_ref(), LONGEST_ERROR).into(), retry: false }
    }

    pub fn retry(message: impl AsRef<str>) -> Self {
        Self { retry: true, ..Self::fail(message) }
    }
}

impl Engine {
    fn number(&mut self, unit: &mut Unit, leg: usize, attempt: Attempt) -> Attempt {
        unit.legs[leg].attempts = unit.legs[leg].attempts.saturating_add(1);
        let attempt = Attempt { number: unit.legs[leg].attempts, ended_at: self.now, ..attempt };
        self.pulse.note_attempt(&attempt);
        self.note_span(unit, leg, &attempt);
        attempt
    }

    pub(super) fn succeed(
        &mut self,
        unit: &mut Open,
        leg: usize,
        status: Status,
        results: Option<Bytes>,
        attempt: Attempt,
        turn: Turn,
    ) -> Result<()> {
        self.leave_queues(unit, leg, turn)?;
        let attempt = self.number(unit, leg, attempt);
        let route = unit.legs[leg].route.clone();
        if attempt.log.is_empty() {
            unit.legs[leg].quiet_success = Some(attempt);
        } else {
            self.add_note(unit, &Note::Attempt(route, attempt))?;
        }
        let leg = &mut unit.legs[leg];
        if let Some(results) = results {
            leg.results.iter_mut().try_for_each(|old| self.erase_blob(old))?;
            leg.results = Some(self.store_blob(results)?);
        }
        (leg.status, leg.error, leg.due) = (status, None, None);
        self.save(unit)
    }

    pub(super) fn fail(&mut self, unit: &mut Open, leg: usize, failure: Failure, attempt: Attempt) -> Result<()> {
        self.unplace(unit, leg)?;
        let pace = self.pace(&self.lane_of(unit, leg));
        let attempt = self.number(unit, leg, Attempt { error: Some(failure.message.clone()), ..attempt });
        let tries = attempt.number - unit.legs[leg].attempts_forgiven;
        let note = Note::Attempt(unit.legs[leg].route.clone(), attempt);
        self.add_note(unit, &note)?;
        let cause = shorten(&failure.message, 500).into_owned();
        (unit.legs[leg].error, unit.legs[leg].due) = (Some(failure.message), None);
        let (status, level, message) = if unit.is_awaited() {
            unit.may_pass = failure.retry;
            (Status::Discarded, Level::Warning, format!("failed, and goes back to its sender: {cause}"))
        } else if matches!(unit.source, Source::Setup) {
            (Status::Discarded, Level::Warning, format!("could not load a pipeline's file: {cause}"))
        } else if failure.retry && tries < pace.attempts {
            let pause = pace.pause_after(tries, self.random.f64());
            unit.legs[leg].due = Some(self.now + pause);
            (Status::Retrying, Level::Warning, format!("backed out, and is tried again in {pause}: {cause}"))
        } else {
            (Status::Failed, Level::Error, format!("failed after {}: {cause}", count(tries.into(), "attempt")))
        };
        unit.legs[leg].status = status;
        self.note_step_error(unit, cause)?;
        self.log(level, format!("{} {message}", unit.tid), about(unit, Some(leg)))?;
        match status {
            // With its delivery in doubt it could still take effect, after the units behind it.
            Status::Failed if unit.on_failure == OnFailure::Unqueue && !unit.legs[leg].in_doubt => {
                self.leave_queues(unit, leg, Turn::Next)?
            }
            _ => self.place(unit, leg, Turn::Next)?,
        }
        self.save(unit)
    }

    /// Enqueues the call that a unit asked for, once, in the commit that finishes it.
    pub(super) fn reply(&mut self, unit: &mut Unit) -> Result<()> {
        #[derive(Serialize)]
        struct Reply<'a> {
            tid: &'a Tid,
            results: Json,
        }
        let Some(reply_to) = unit.reply_to.clone().filter(|_| !unit.replied && unit.status().is_success()) else {
            return Ok(());
        };
        unit.replied = true;
        let results =
            unit.legs.iter().find_map(|leg| leg.results.as_ref()).map(|results| self.blob(results)).transpose()?;
        let reply = Reply { tid: &unit.tid, results: Json(results.unwrap_or(Bytes::from_static(b"[]"))) };
        let succeeded = unit.legs.iter().position(|leg| leg.status.is_success());
        let draft = Draft {
            tid: Some(self.derive_tid(&unit.tid, u64::MAX)?),
            calls: vec![Call::offering(&reply_to.function, &reply)],
            queues: reply_to.queues,
            trace: succeeded.and_then(|leg| self.trace_after(unit, leg, unit.legs[leg].attempts)),
            ..Draft::default()
        };
        self.create(
            draft,
            Birth::internal(unit.principal.clone(), Source::Unit(unit.tid.clone()), unit.chain_length + 1),
        )
        .map(drop)
    }
}
