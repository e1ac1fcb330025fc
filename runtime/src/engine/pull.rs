//! The destination kind `pull`: a consumer fetches queue heads, each under a lease, and says what became of them.
//!
//! Leases live in memory. After a restart a unit that was leased is in doubt, and is fetched again.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Engine, Landing, Signal, Submitted, WaitId, Watched, lanes::LaneId};
use crate::model::{
    Code, Name, QueueName, Result, Span, Tid, Time, call::Call, destination::Kind, error::refuse, is_default, unit::Seq,
};

const MOST_FETCHERS: usize = 1000;
/// A fetch ends with the unit that takes it past this.
const BYTES_IN_FETCH: usize = 4 << 20;

pub struct Fetcher {
    wait: WaitId,
    limit: usize,
    lease: Span,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Leased {
    /// The token for `commit`, `back-out` and `extend`.
    pub lease: String,
    pub lease_ends: Time,
    pub tid: Tid,
    /// How often it has been edited.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u32,
    pub queues: Vec<QueueName>,
    pub attempt: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
    #[serde(flatten)]
    pub call: Call,
}

impl Engine {
    fn lease_length(&self, name: &Name, wanted: Option<Span>) -> Result<Span> {
        let settings = self.link(name)?.settings();
        match wanted.unwrap_or(settings.timeout) {
            _ if settings.kind != Kind::Pull => {
                refuse!(WrongState, "`{name}` is of the kind `{}`, and only `pull` has leases", settings.kind)
            }
            Span(0) => refuse!(BadRequest, "a lease must last at least 1ms"),
            length => Ok(length),
        }
    }

    /// Leases up to `limit` units, or waits for the first.
    pub fn fetch(&mut self, name: &Name, limit: usize, lease: Option<Span>) -> Result<Watched<Vec<Leased>>> {
        let lease = self.lease_length(name, lease)?;
        if self.link(name)?.fetchers.len() >= MOST_FETCHERS {
            refuse!(QuotaExceeded, "{MOST_FETCHERS} consumers are waiting at `{name}` already");
        }
        let leased = self.lease(name, limit, lease)?;
        if !leased.is_empty() {
            return Ok(Watched::Now(leased));
        }
        let wait = self.watches.next_id();
        self.link_mut(name).fetchers.push_back(Fetcher { wait, limit, lease });
        Ok(Watched::Later(wait))
    }

    fn lease(&mut self, name: &Name, limit: usize, length: Span) -> Result<Vec<Leased>> {
        let (mut leased, mut bytes, lease_ends) = (Vec::new(), 0, self.now + length);
        for lane in [LaneId::Outbound(name.clone()), LaneId::Unscheduled(name.clone())] {
            while leased.len() < limit && bytes < BYTES_IN_FETCH && !self.config.terms.suspended {
                let Some(unit) = self.consign(name, &lane)? else { break };
                self.link_mut(name).flights.entry(unit.number).and_modify(|flight| flight.lease_ends = lease_ends);
                bytes += unit.call.args.len();
                leased.push(Leased {
                    lease: format!("{:x}-{:x}", self.seq_of(&unit.tid)?, unit.number),
                    lease_ends,
                    tid: unit.tid,
                    revision: unit.revision,
                    queues: unit.queues,
                    attempt: unit.attempt,
                    traceparent: unit.traceparent,
                    call: unit.call,
                });
            }
        }
        if !leased.is_empty() {
            self.lanes.next_contact = self.lanes.next_contact.min(lease_ends);
            // A lease's number must never be used again.
            self.write_meta()?;
        }
        Ok(leased)
    }

    /// The destination may have a unit for the consumer that has waited longest.
    pub(super) fn serve_fetcher(&mut self, name: &Name) -> Result<()> {
        let Some(&Fetcher { wait, limit, lease }) = self.link(name)?.fetchers.front() else { return Ok(()) };
        let leased = self.lease(name, limit, lease)?;
        if !leased.is_empty() {
            self.link_mut(name).fetchers.pop_front();
            self.signals.push(Signal::Fetched(wait, leased));
        }
        Ok(())
    }

    pub(super) fn end_fetch(&mut self, wait: WaitId) {
        for link in self.destinations.values_mut() {
            if let Some(index) = link.fetchers.iter().position(|fetcher| fetcher.wait == wait) {
                link.fetchers.remove(index);
                self.signals.push(Signal::Fetched(wait, Vec::new()));
            }
        }
    }

    pub(super) fn end_fetches(&mut self, name: &Name) {
        let fetchers = self.destinations.get_mut(name).into_iter().flat_map(|link| link.fetchers.drain(..));
        self.signals.extend(fetchers.map(|fetcher| Signal::Fetched(fetcher.wait, Vec::new())));
    }

    /// The unit that a lease is for, and the lease's number while it holds.
    fn find_lease(&self, name: &Name, token: &str) -> Result<(Seq, Result<u64>)> {
        self.lease_length(name, None)?;
        let numbers = token.split_once('-').map(|(seq, number)| [seq, number].map(|hex| u64::from_str_radix(hex, 16)));
        let Some([Ok(seq), Ok(number)]) = numbers else { refuse!(BadRequest, "`lease` must be one that `fetch` gave") };
        let holds = self.link(name)?.flights.get(&number).is_some_and(|flight| {
            let (leg, _) = flight.batches[0].legs[0];
            leg.seq == seq && flight.lease_ends > self.now && self.busy.get(&leg) == Some(&number)
        });
        let ended =
            || Code::LeaseEnded.because("the lease has ended, and another consumer may have the unit: fetch again");
        Ok((seq, holds.then_some(number).ok_or_else(ended)))
    }

    /// Commits or backs out. A commit may be repeated.
    pub fn end_lease(&mut self, name: &Name, token: &str, landing: Landing) -> Result<Submitted> {
        let (seq, number) = self.find_lease(name, token)?;
        let is_delivered = |engine: &Self| -> Result<bool> {
            let legs = engine.find(seq)?.into_iter().flat_map(|unit| unit.legs);
            Ok(legs.filter(|leg| leg.route.as_ref() == Some(name)).any(|leg| leg.status.is_success()))
        };
        if number.is_err() && matches!(landing, Landing::Taken { .. }) && is_delivered(self)? {
            return Ok(Submitted::Repeat(seq));
        }
        self.land_consignment(name, number?, landing).map(|()| Submitted::New(seq))
    }

    /// Returns when the lease now ends.
    pub fn extend_lease(&mut self, name: &Name, token: &str, length: Option<Span>) -> Result<Time> {
        let (number, ends) = (self.find_lease(name, token)?.1?, self.now + self.lease_length(name, length)?);
        self.link_mut(name).flights.entry(number).and_modify(|flight| flight.lease_ends = ends);
        self.lanes.next_contact = self.lanes.next_contact.min(ends);
        Ok(ends)
    }

    pub(super) fn end_lapsed_leases(&mut self, name: &Name) -> Result<()> {
        let lapsed = self.link(name)?.flights.iter().filter(|(_, flight)| flight.lease_ends <= self.now);
        for number in lapsed.map(|(number, _)| *number).collect::<Vec<_>>() {
            self.land_consignment(name, number, Landing::unanswered("the consumer's lease ran out"))?;
        }
        Ok(())
    }
}
