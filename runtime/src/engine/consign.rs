//! Deliveries outside Tidegate: one unit for each connection, at least once. The next unit of a queue leaves only
//! when the outcome of the one before is durable, so a repeat is always of the last one sent.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Engine, Failure,
    lanes::{LaneId, Turn},
    send::{Batch, Flight},
    units::Open,
};
use crate::{
    model::{
        Code, Name, QueueName, Result, Span, Tid,
        call::Call,
        destination::Destination,
        unit::{Attempt, Status},
    },
    pipeline::Reply,
};

/// One unit on its way out.
pub struct Consignment {
    pub destination: Name,
    pub number: u64,
    pub settings: Arc<Destination>,
    /// Needs no grant.
    pub trusted: bool,
    pub tid: Tid,
    /// How often it has been edited.
    pub revision: u32,
    pub counter: u64,
    pub queues: Vec<QueueName>,
    pub attempt: u32,
    pub call: Call,
    pub traceparent: Option<String>,
}

/// What became of a [`Consignment`].
#[derive(Clone, Debug)]
pub enum Landing {
    /// With the unit's results, and the reply for a pipeline's next step.
    Taken { results: Option<Bytes>, reply: Bytes },
    /// The unit backs out, and uses an attempt.
    Refused { failure: Failure, retry_after: Option<Span>, may_have_arrived: bool },
    /// The destination as a whole is tried again later.
    Down { error: String, retry_after: Option<Span>, may_have_arrived: bool },
}

impl Landing {
    pub fn refused(failure: Failure) -> Self {
        Self::Refused { failure, retry_after: None, may_have_arrived: false }
    }

    pub fn unanswered(error: impl AsRef<str>) -> Self {
        Self::Refused { failure: Failure::retry(error), retry_after: None, may_have_arrived: true }
    }

    pub fn down(error: impl ToString, may_have_arrived: bool) -> Self {
        Self::Down { error: error.to_string(), retry_after: None, may_have_arrived }
    }
}

impl Engine {
    /// Takes the lane's next unit, if there is a connection for it. While the destination is down there is one.
    pub(super) fn consign(&mut self, name: &Name, lane: &LaneId) -> Result<Option<Consignment>> {
        let link = self.link(name)?;
        let is_trial = link.error.is_some();
        if is_trial && self.meta.backlog_of(&Some(name.clone())) == 0 {
            // Nothing is left to try it with, or to keep an alert out for.
            self.link_mut(name).error = None;
            return Ok(None);
        }
        if is_trial && (link.retry_at > self.now || link.flights.values().any(|flight| flight.is_trial)) {
            return Ok(None);
        }
        let (settings, trusted) = (link.stored.settings.clone(), link.stored.trusted);
        if self.free_slots(lane) == 0 {
            return Ok(None);
        }
        let picked = self.pick(lane)?;
        self.lanes.list_unless_idle(lane);
        let Some((candidate, unit)) = picked else { return Ok(None) };
        let (mut unit, id) = (Open::stored(unit), candidate.leg);
        let call = match self.calls(&unit.calls).map(<[Call; 1]>::try_from) {
            Ok(Ok([call])) => call,
            Err(error) if error.code == Code::Storage => return Err(error),
            unfit => {
                let why = unfit.err().map_or("this destination takes units of one call".into(), |error| error.message);
                let attempt = Attempt { started_at: self.now, ..Attempt::default() };
                return self.fail(&mut unit, id.index(), Failure::fail(why), attempt).map(|()| None);
            }
        };
        let number = self.next_number();
        let legs = vec![(id, self.put_in_doubt(&mut unit, id, number)?)];
        let batches = vec![Batch { legs, slice_start: Some(candidate.slice_start.unwrap_or(self.now)) }];
        let flight = Flight { batches, is_trial, ..Flight::new(lane, self.now) };
        self.lanes.lane(lane).busy += 1;
        self.link_mut(name).flights.insert(number, flight);
        let leg = &unit.legs[id.index()];
        Ok(Some(Consignment {
            destination: name.clone(),
            number,
            settings,
            trusted,
            tid: unit.tid.clone(),
            revision: leg.generation,
            counter: leg.counter,
            queues: unit.queues_of(id.index()).into(),
            attempt: leg.attempts + 1,
            call,
            traceparent: self.onward_trace(&unit, id.index()).map(|trace| trace.to_string()),
        }))
    }

    pub fn land_consignment(&mut self, name: &Name, number: u64, landing: Landing) -> Result<()> {
        let Some(flight) = self.destinations.get_mut(name).and_then(|link| link.flights.remove(&number)) else {
            return Ok(());
        };
        self.lanes.lane(&flight.lane).busy -= 1;
        // What was under way when an outage began neither ends nor lengthens it.
        let is_news = flight.is_trial || self.link(name)?.error.is_none();
        if let Landing::Down { error, retry_after, .. } = &landing {
            self.link_failed(name, is_news, error.clone())?;
            let asked = self.now + retry_after.unwrap_or_default();
            let link = self.link_mut(name);
            link.retry_at = link.retry_at.max(asked);
        } else if is_news {
            self.link_is_up(name, number, 0)?;
        }
        self.list_lanes_of(name);
        let Batch { legs, slice_start } = &flight.batches[0];
        let (id, was_in_doubt) = legs[0];
        // An operator has acted on it meanwhile.
        if self.busy.get(&id) != Some(&number) {
            return Ok(());
        }
        self.busy.remove(&id);
        let (mut unit, leg) = (self.open_unit(id.seq)?, id.index());
        let attempt = Attempt { started_at: flight.sent_at, ..Attempt::default() };
        match landing {
            Landing::Taken { results, reply } => {
                unit.legs[leg].in_doubt = false;
                let turn = slice_start.map_or(Turn::Next, |start| self.turn_after(&flight.lane, start));
                match self.hand_on_reply(&mut unit, Reply::of_body(reply))? {
                    Ok(()) => self.succeed(&mut unit, leg, Status::Delivered, results, attempt, turn),
                    Err(rejection) => self.fail(&mut unit, leg, rejection, attempt),
                }
            }
            Landing::Refused { failure, retry_after, may_have_arrived } => {
                // "Not now" says nothing about an earlier request, which may be the very reason for it.
                unit.legs[leg].in_doubt = may_have_arrived || (was_in_doubt && failure.retry);
                self.fail(&mut unit, leg, failure, attempt)?;
                retry_after.map_or(Ok(()), |pause| self.pause_at_least(&mut unit, leg, pause))
            }
            Landing::Down { may_have_arrived, .. } => {
                unit.legs[leg].in_doubt = was_in_doubt || may_have_arrived;
                // To the back, so that another queue makes the next trial.
                self.offer(&unit, leg, Turn::Next);
                self.save(&mut unit)
            }
        }
    }

    fn pause_at_least(&mut self, unit: &mut Open, leg: usize, pause: Span) -> Result<()> {
        let Some(due) = unit.legs[leg].due.filter(|due| *due < self.now + pause) else { return Ok(()) };
        self.unplace(unit, leg)?;
        unit.legs[leg].due = Some(due.max(self.now + pause));
        self.place(unit, leg, Turn::Next)?;
        self.save(unit)
    }
}
