//! The source's side of the exchange: filling requests.
//!
//! A leg is marked *in doubt* in a commit that is durable before its request leaves, and stays so until an answer
//! says what became of it. A request's `floor` tells the target which earlier requests nobody waits for any more.

use std::sync::Arc;

use super::{
    Consignment, Engine, ROWS_AT_ONCE,
    destinations::Link,
    lanes::{Candidate, LaneId, LegId},
    schedule::Gate,
    units::Open,
};
use crate::{
    model::{
        Name, Result, Span, Tid, Time,
        destination::{Destination, Kind},
        error::refuse,
        exchange::{Parcel, Request},
        unit::Unit,
    },
    store::Key,
};

const UNITS_IN_REQUEST: usize = ROWS_AT_ONCE;
const BYTES_IN_REQUEST: usize = 1 << 20;
/// Queues that have had no turn yet send their first unit with a request that is otherwise full.
const MOST_RIDERS: usize = 32;
/// How long one slow unit can keep back the other queues of its request.
const SHARED_WAIT: Span = Span(500);
/// Short enough for the idle timeouts of proxies. A unit that runs longer is asked after again.
const LONG_WAIT: Span = Span::seconds(20);

/// What to send once the engine's position is durable.
pub enum Departure {
    Exchange(Dispatch),
    Consignment(Consignment),
}

/// A request to another system.
pub struct Dispatch {
    pub settings: Arc<Destination>,
    /// Needs no grant.
    pub trusted: bool,
    pub request: Request,
}

pub struct Flight {
    pub lane: LaneId,
    pub sent_at: Time,
    pub batches: Vec<Batch>,
    pub confirms: Vec<Key>,
    /// For a unit that a consumer has pulled.
    pub lease_ends: Time,
    /// It left while the destination was down, to see whether that is over.
    pub is_trial: bool,
}

impl Flight {
    pub fn new(lane: &LaneId, sent_at: Time) -> Self {
        let (batches, confirms) = (Vec::new(), Vec::new());
        Self { lane: lane.clone(), sent_at, batches, confirms, lease_ends: Time::NEVER, is_trial: false }
    }
}

pub struct Batch {
    /// Each with whether it was in doubt before.
    pub legs: Vec<(LegId, bool)>,
    /// `None` for a rider.
    pub slice_start: Option<Time>,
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
    /// Whether [`depart`](Self::depart) is worth calling. It may be so again after that found nothing.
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
            (Some((Some(name), None)), _) if self.link(name)?.settings().kind != Kind::Tidegate => {
                refuse!(WrongState, "`{name}` is no Tidegate, so it cannot be asked about `{tid}`")
            }
            (Some((Some(name), None)), _) => refuse!(WrongState, "`{name}` has not answered for `{tid}` yet"),
            _ => refuse!(NotFound, "`{tid}` goes to no such destination"),
        }
    }

    pub fn depart(&mut self) -> Result<Option<Departure>> {
        let Some(lane) = self.wants_courier().then(|| self.lanes.take_listed(true)).flatten() else { return Ok(None) };
        let Some((name, link)) = lane.destination().and_then(|name| Some((name, self.destinations.get(name)?))) else {
            return Ok(None);
        };
        Ok(match link.settings().kind {
            Kind::Tidegate => self.fill_request(name, lane.clone())?.map(Departure::Exchange),
            Kind::Http | Kind::File | Kind::Mail => self.consign(name, &lane)?.map(Departure::Consignment),
            Kind::Pull => self.serve_fetcher(name).map(|()| None)?,
        })
    }

    fn fill_request(&mut self, name: &Name, lane: LaneId) -> Result<Option<Dispatch>> {
        let link = self.link(name)?;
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
        let mut flight = Flight::new(&lane, self.now);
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

    pub(super) fn link_mut(&mut self, name: &Name) -> &mut Link {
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

    /// Says whether the leg was in doubt before.
    pub(super) fn put_in_doubt(&mut self, unit: &mut Open, id: LegId, number: u64) -> Result<bool> {
        let was_in_doubt = std::mem::replace(&mut unit.legs[id.index()].in_doubt, true);
        if !was_in_doubt {
            self.save(unit)?;
        }
        self.busy.insert(id, number);
        Ok(was_in_doubt)
    }

    fn pack(&mut self, load: &mut Load, id: LegId, unit: Unit) -> Result<((LegId, bool), Parcel)> {
        let mut unit = Open::stored(unit);
        let was_in_doubt = self.put_in_doubt(&mut unit, id, load.number)?;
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
            traceparent: self.onward_trace(&unit, id.index()).map(|trace| trace.to_string()),
        };
        load.units += 1;
        load.bytes += parcel.calls.iter().map(|call| call.function.len() + call.args.len()).sum::<usize>();
        Ok(((id, was_in_doubt), parcel))
    }
}
