//! The source's side of the exchange: filling requests, and acting on their answers.
//!
//! A leg is marked *in doubt* in a commit that is durable before its request leaves, and stays so until an answer
//! says what became of it. A request's `floor` tells the target which earlier requests nobody waits for any more.
//! Units are confirmed only below the floor, so a late copy of a confirmed unit is refused with its whole request.

use std::sync::Arc;

use super::{
    Engine, Failure, ROWS_AT_ONCE,
    destinations::Link,
    journal::decode,
    keys::{self, Parts, Space},
    lanes::{Candidate, LaneId, LegId, Turn},
    log::about_destination,
    schedule::Gate,
    units::Open,
};
use crate::{
    model::{
        Name, Result, Span, Tid, Time,
        error::refuse,
        exchange::{Answer, Outcome, Parcel, Request},
        log::Level,
        settings::Destination,
        unit::{Attempt, Seq, Status, Unit},
    },
    store::Key,
};

const UNITS_IN_REQUEST: usize = ROWS_AT_ONCE;
const BYTES_IN_REQUEST: usize = 1 << 20;
/// Queues that have had no turn yet send their first unit with a request that is otherwise full.
const MOST_RIDERS: usize = 32;
const CONFIRMATIONS_IN_REQUEST: usize = 4096;
const CONFIRM_AFTER: Span = Span::seconds(1);
/// How long one slow unit can keep back the other queues of its request.
const SHARED_WAIT: Span = Span(500);
/// Short enough for the idle timeouts of proxies. A unit that runs longer is asked after again.
const LONG_WAIT: Span = Span::seconds(20);

/// A request to send once the engine's position is durable.
pub struct Dispatch {
    pub settings: Arc<Destination>,
    /// Needs no grant.
    pub trusted: bool,
    pub request: Request,
}

/// Why a request has no answer.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// No byte of it left.
    NotSent(String),
    /// It may have arrived, or may yet.
    Unanswered(String),
    TooLarge(String),
}

impl Trouble {
    pub fn into_message(self) -> String {
        let (Self::NotSent(message) | Self::Unanswered(message) | Self::TooLarge(message)) = self;
        message
    }
}

pub struct Flight {
    lane: LaneId,
    sent_at: Time,
    batches: Vec<Batch>,
    confirms: Vec<Key>,
}

struct Batch {
    /// Each with whether it was in doubt before.
    legs: Vec<(LegId, bool)>,
    /// `None` for a rider.
    slice_start: Option<Time>,
}

/// A request that is being filled.
#[derive(Default)]
struct Load {
    number: u64,
    batches: Vec<Batch>,
    parcels: Vec<Vec<Parcel>>,
    units: usize,
    bytes: usize,
}

impl Load {
    fn is_full(&self) -> bool {
        self.units >= UNITS_IN_REQUEST || self.bytes >= BYTES_IN_REQUEST
    }
}

impl Engine {
    /// Whether [`dispatch`](Self::dispatch) is worth calling. It may be so again after that found nothing.
    pub fn wants_courier(&self) -> bool {
        self.lanes.any_listed(true) && !self.config.terms.suspended
    }

    /// A request with nothing in it, which shows whether the destination answers and who does.
    pub fn probe(&self, name: &Name) -> Result<Dispatch> {
        let stored = &self.link(name)?.stored;
        let request = Request {
            sender: self.me.clone(),
            destination: name.clone(),
            expects: stored.peer.clone(),
            number: 0,
            floor: 0,
            wait: Span(0),
            batches: Vec::new(),
            confirm: Vec::new(),
        };
        Ok(Dispatch { settings: stored.settings.clone(), trusted: stored.trusted, request })
    }

    /// The way to a unit's copy at a destination, which need not be named if there is only one.
    pub fn trace(&self, tid: &Tid, destination: Option<&Name>) -> Result<(Dispatch, Tid)> {
        let unit = self.unit(self.seq_of(tid)?)?;
        let mut legs = unit.legs.iter().filter(|leg| destination.is_none() || leg.route.as_ref() == destination);
        match (legs.next().map(|leg| (&leg.route, &leg.remote_tid)), legs.next()) {
            (_, Some(_)) => refuse!(BadRequest, "`{tid}` has several destinations: name one"),
            (Some((Some(name), Some(remote_tid))), _) => Ok((self.probe(name)?, remote_tid.clone())),
            (Some((Some(name), None)), _) => refuse!(WrongState, "`{name}` has not answered for `{tid}` yet"),
            _ => refuse!(NotFound, "`{tid}` goes to no such destination"),
        }
    }

    pub fn dispatch(&mut self) -> Result<Option<Dispatch>> {
        let Some(lane) = self.wants_courier().then(|| self.lanes.take_listed(true)).flatten() else { return Ok(None) };
        let Some((name, link)) = lane.destination().and_then(|name| Some((name, self.destinations.get(name)?))) else {
            return Ok(None);
        };
        let is_waiting = !link.is_up && (link.retry_at > self.now || link.flights.contains_key(&0));
        if is_waiting || link.stored.challenger.is_some() || self.free_slots(&lane) == 0 {
            return Ok(None);
        }
        let is_up = link.is_up;
        // Only an answer ends an outage and its alert, even if no unit is left to send.
        let is_out = link.error.is_some() && link.settings().registered;
        let first = self.pick(&lane)?;
        if first.is_none() && !is_out && !self.has_confirmations_due(name)? {
            self.lanes.list_unless_idle(&lane);
            return Ok(None);
        }
        let mut dispatch = self.probe(name)?;
        let mut flight = Flight { lane: lane.clone(), sent_at: self.now, batches: Vec::new(), confirms: Vec::new() };
        if is_up {
            let mut load = Load { number: self.next_number(), ..Load::default() };
            first.map(|first| self.fill(&lane, first, &mut load)).transpose()?;
            let request = &mut dispatch.request;
            request.number = load.number;
            request.floor = self.link(name)?.flights.keys().copied().find(|&number| number > 0).unwrap_or(load.number);
            request.wait = dispatch.settings.timeout.min(if load.batches.len() > 1 { SHARED_WAIT } else { LONG_WAIT });
            (request.batches, flight.batches) = (load.parcels, load.batches);
            flight.confirms = self.take_confirmations(name, request)?;
            // The request's number must never be used again.
            self.write_meta()?;
        } else if let Some((candidate, _)) = first {
            self.lanes.lane(&lane).keepers.push_front(candidate);
        }
        self.lanes.lane(&lane).busy += 1;
        self.lanes.list_unless_idle(&lane);
        self.link_mut(name).flights.insert(dispatch.request.number, flight);
        Ok(Some(dispatch))
    }

    fn link_mut(&mut self, name: &Name) -> &mut Link {
        self.destinations.get_mut(name).expect("the caller has looked the destination up")
    }

    /// The target runs a request's batches one after another, so the waiting queues are spread over the free connections.
    fn fill(&mut self, lane: &LaneId, first: (Candidate, Unit), load: &mut Load) -> Result<()> {
        let share = (self.lanes.lane(lane).len() + 1).div_ceil(self.free_slots(lane) as usize);
        let goes_alone = |engine: &Self, leg| {
            lane.destination().is_some_and(|name| engine.destinations[name].slow.contains_key(&leg))
        };
        let is_alone = goes_alone(self, first.0.leg);
        let is_split = lane.destination().is_some_and(|name| self.destinations[name].one_by_one > 0);
        let mut next = Some(first);
        while let Some((candidate, unit)) = next {
            if !load.batches.is_empty() && goes_alone(self, candidate.leg) {
                self.lanes.lane(lane).keepers.push_front(candidate);
                return Ok(());
            }
            self.add_batch(load, candidate.leg, unit, Some(candidate.slice_start.unwrap_or(self.now)), !is_split)?;
            if is_alone || is_split {
                return Ok(());
            }
            next = if load.batches.len() < share && !load.is_full() { self.pick(lane)? } else { None };
        }
        for _ in 0..MOST_RIDERS {
            let has_room = load.is_full() && self.free_slots(lane) == 1 && load.bytes < 2 * BYTES_IN_REQUEST;
            let Some(Candidate { leg, .. }) = has_room.then(|| self.lanes.lane(lane).arrivals.pop_back()).flatten()
            else {
                break;
            };
            if let Some(unit) = self.confirm_candidate(lane, leg)? {
                self.add_batch(load, leg, unit, None, false)?;
            }
        }
        Ok(())
    }

    /// Adds a head, and `with_followers` the units behind it that depend on nothing else.
    fn add_batch(
        &mut self,
        load: &mut Load,
        head: LegId,
        unit: Unit,
        slice_start: Option<Time>,
        with_followers: bool,
    ) -> Result<()> {
        let leg = &unit.legs[head.index()];
        let room = UNITS_IN_REQUEST.saturating_sub(load.units + 1);
        let followers = match unit.queues_of(head.index()).first() {
            Some(name) if with_followers && self.queue(&leg.route, name)?.is_some_and(|queue| queue.depth > 1) => {
                self.entries(&leg.route, name, leg.counter + 1, room)?
            }
            _ => Vec::new(),
        };
        let is_awaited = unit.inbound_queues.is_empty();
        let mut packed = vec![self.pack(load, head, unit)?];
        for (_, id) in followers {
            let (unit, leg) = (self.unit(id.seq)?, id.index());
            let follows = !load.is_full()
                && unit.queues.len() == 1
                && unit.inbound_queues.is_empty() == is_awaited
                && !self.busy.contains_key(&id)
                && unit.legs[leg].due.is_none_or(|due| due <= self.now)
                && self.is_willing(&unit, leg)?
                && self.gate(&unit, leg)? == Gate::Open;
            if !follows {
                break;
            }
            packed.push(self.pack(load, id, unit)?);
        }
        let (legs, parcels) = packed.into_iter().unzip();
        load.batches.push(Batch { legs, slice_start });
        load.parcels.push(parcels);
        Ok(())
    }

    fn pack(&mut self, load: &mut Load, id: LegId, unit: Unit) -> Result<((LegId, bool), Parcel)> {
        let mut unit = Open::stored(unit);
        let was_in_doubt = std::mem::replace(&mut unit.legs[id.index()].in_doubt, true);
        if !was_in_doubt {
            self.save(&mut unit)?;
        }
        self.busy.insert(id, load.number);
        let parcel = Parcel {
            tid: unit.tid.clone(),
            seq: unit.seq,
            generation: unit.legs[id.index()].generation,
            principal: unit.principal.clone(),
            queue: unit.queues_of(id.index()).first().cloned(),
            calls: self.calls(&unit.calls)?,
            inbound_queues: unit.inbound_queues.clone(),
            hold: unit.hold_inbound,
            on_failure: unit.on_failure,
            chain_length: unit.chain_length,
        };
        load.units += 1;
        load.bytes += parcel.calls.iter().map(|call| call.function.len() + call.args.len()).sum::<usize>();
        Ok(((id, was_in_doubt), parcel))
    }

    /// Takes the answer to a [`Dispatch`], or the news that there will be none.
    pub fn land(&mut self, name: &Name, number: u64, answer: Result<Answer, Trouble>) -> Result<()> {
        let Some(flight) = self.destinations.get_mut(name).and_then(|link| link.flights.remove(&number)) else {
            return Ok(());
        };
        self.lanes.lane(&flight.lane).busy -= 1;
        let units: usize = flight.batches.iter().map(|batch| batch.legs.len()).sum();
        let (mut outcomes, mut never_arrived, mut is_accepted) = (Vec::new(), false, false);
        match answer {
            Ok(answer) if self.link_answered(name, &answer.receiver)? => {
                self.link_is_up(name, number, units)?;
                (outcomes, is_accepted) = (answer.batches, true);
            }
            Ok(_) => {}
            // No copy of this request gets in, though an earlier request with the same units may have.
            Err(Trouble::TooLarge(error)) if units > 0 => {
                never_arrived = true;
                match units {
                    1 => outcomes = vec![vec![Outcome::Failed { tid: None, error, retry: false }]],
                    _ => self.link_mut(name).one_by_one = units,
                }
            }
            Err(trouble) => {
                never_arrived = matches!(trouble, Trouble::NotSent(_));
                self.link_failed(name, number == 0, trouble.into_message())?;
            }
        }
        let mut finished = Vec::new();
        let mut outcomes = outcomes.into_iter();
        for batch in &flight.batches {
            self.land_batch(&flight, number, batch, outcomes.next().unwrap_or_default(), never_arrived, &mut finished)?;
        }
        if is_accepted {
            flight.confirms.into_iter().try_for_each(|key| self.db.delete(key))?;
        } else if let Some(first) = flight.confirms.first() {
            let link = self.link_mut(name);
            link.confirm_from = link.confirm_from.min(keys::number_at(first, 0));
        }
        self.store_confirmations(name, number, &finished)?;
        self.list_lanes_of(name);
        Ok(())
    }

    fn link_is_up(&mut self, name: &Name, number: u64, units: usize) -> Result<()> {
        let link = self.link_mut(name);
        link.is_up = true;
        link.one_by_one = link.one_by_one.saturating_sub(units);
        // A target may answer probes and still refuse units, so only those shorten the pause again.
        if number > 0 {
            link.failures = 0;
        }
        match link.error.take() {
            Some(_) => self.log(Level::Info, format!("the destination {name} answers again"), about_destination(name)),
            None => Ok(()),
        }
    }

    fn land_batch(
        &mut self,
        flight: &Flight,
        number: u64,
        batch: &Batch,
        outcomes: Vec<Outcome>,
        never_arrived: bool,
        finished: &mut Vec<(Tid, Seq)>,
    ) -> Result<()> {
        let Some(name) = flight.lane.destination() else { return Ok(()) };
        let turn = batch.slice_start.map_or(Turn::Next, |start| self.turn_after(&flight.lane, start));
        let mut outcomes = outcomes.into_iter();
        // No copy of this request gets past a unit that has failed.
        let mut is_stopped = false;
        let mut is_first_left = true;
        for &(id, was_in_doubt) in &batch.legs {
            let outcome = outcomes.next().filter(|_| !is_stopped);
            let slow_since = self.link_mut(name).slow.remove(&id);
            if self.busy.get(&id) != Some(&number) {
                continue;
            }
            self.busy.remove(&id);
            let (mut unit, index) = (self.open_unit(id.seq)?, id.index());
            let attempt = Attempt { started_at: slow_since.unwrap_or(flight.sent_at), ..Attempt::default() };
            let leg = &mut unit.legs[index];
            let (status, tid, results) = match outcome {
                Some(Outcome::Stored { tid }) => (Status::Delivered, tid, None),
                Some(Outcome::Done { tid, results }) => (Status::Done, tid, results.map(|json| json.0)),
                Some(Outcome::Failed { tid, error, retry }) => {
                    is_stopped = true;
                    (leg.in_doubt, leg.remote_tid) = (never_arrived && was_in_doubt, tid);
                    leg.generation = leg.generation.saturating_add(1);
                    self.fail(&mut unit, index, Failure { retry, ..Failure::fail(error) }, attempt)?;
                    continue;
                }
                Some(Outcome::Pending) if self.now.since(attempt.started_at) >= self.link(name)?.settings().timeout => {
                    let failure = Failure::retry(format!("`{name}` is still running it after the `timeout`"));
                    self.fail(&mut unit, index, failure, attempt)?;
                    continue;
                }
                open => {
                    match open {
                        Some(Outcome::Pending) => drop(self.link_mut(name).slow.insert(id, attempt.started_at)),
                        Some(Outcome::Stale { generation }) => {
                            leg.generation = leg.generation.max(generation.saturating_add(1))
                        }
                        _ => leg.in_doubt = !is_stopped && (was_in_doubt || !never_arrived),
                    }
                    self.save(&mut unit)?;
                    if std::mem::take(&mut is_first_left) {
                        self.offer(&unit, index, turn);
                    }
                    continue;
                }
            };
            (leg.in_doubt, leg.remote_tid) = (false, Some(tid));
            finished.push((unit.tid.clone(), unit.seq));
            self.succeed(&mut unit, index, status, results, attempt, turn)?;
        }
        Ok(())
    }

    /// For a leg that ends without an answer of success.
    pub(super) fn confirm_later(&mut self, unit: &Unit, leg: usize) -> Result<()> {
        match &unit.legs[leg].route {
            Some(name) if unit.legs[leg].in_doubt || unit.legs[leg].attempts > 0 => {
                let number = self.next_number();
                self.store_confirmations(name, number, &[(unit.tid.clone(), unit.seq)])
            }
            _ => Ok(()),
        }
    }

    /// No request numbered above `number` carried these units.
    fn store_confirmations(&mut self, name: &Name, number: u64, units: &[(Tid, Seq)]) -> Result<()> {
        let Some(link) = self.destinations.get_mut(name).filter(|_| !units.is_empty()) else { return Ok(()) };
        link.confirm_at = self.now + CONFIRM_AFTER;
        self.lanes.next_contact = self.lanes.next_contact.min(link.confirm_at);
        self.write(Space::Unconfirmed.key().text(name).number(number), &units)
    }

    fn has_confirmations_due(&mut self, name: &Name) -> Result<bool> {
        let link = self.link(name)?;
        if link.confirm_at > self.now || !link.flights.is_empty() || !link.settings().registered {
            return Ok(false);
        }
        let prefix = Space::Unconfirmed.key().text(name);
        Ok(!self.db.rows(&prefix, &prefix.clone().number(link.confirm_from), 1)?.is_empty())
    }

    fn take_confirmations(&mut self, name: &Name, request: &mut Request) -> Result<Vec<Key>> {
        let prefix = Space::Unconfirmed.key().text(name);
        let mut taken = Vec::new();
        for (key, units) in self.db.rows(&prefix, &prefix.clone().number(self.link(name)?.confirm_from), 64)? {
            let number = keys::number_at(&key, 0);
            if number >= request.floor || request.confirm.len() >= CONFIRMATIONS_IN_REQUEST {
                break;
            }
            request.confirm.extend(decode::<Vec<(Tid, Seq)>>(&units)?);
            self.link_mut(name).confirm_from = number + 1;
            taken.push(key);
        }
        Ok(taken)
    }
}
