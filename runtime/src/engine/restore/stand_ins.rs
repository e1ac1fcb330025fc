//! What takes the place of a unit that damage has destroyed. It keeps the TID, so that a repeat cannot run twice, and
//! the place in the queues, where it fails, so that nothing overtakes it until an operator has decided.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::smallvec;

use super::check::{Check, MOST_FINDINGS};
use crate::{
    engine::{journal::encode, keys},
    model::{
        Principal, QueueName, Result, Tid, Time,
        call::{Call, Form},
        unit::{Attempt, Blob, Leg, Note, Route, Seq, Source, Status, StoredCall, Unit},
    },
};

const LOST: &str = "its calls were lost with a damaged store: `edit` and `retry` it, or `discard` it";

/// What the other rows say of a unit.
#[derive(Default)]
pub struct Traces {
    pub tid: Option<Tid>,
    pub ending: Option<(Status, Time)>,
    queues: BTreeSet<QueueName>,
    /// With the counter of each that is in the queues.
    routes: BTreeMap<Route, Option<u64>>,
}

impl Traces {
    pub fn add_route(&mut self, route: Option<Route>) {
        route.into_iter().for_each(|route| _ = self.routes.entry(route).or_default());
    }

    pub fn add_entry(&mut self, route: &Route, queue: &str, counter: u64) {
        self.queues.extend(queue.parse().ok());
        self.routes.insert(route.clone(), Some(counter));
    }

    fn into_unit(mut self, seq: Seq) -> Unit {
        if self.routes.is_empty() {
            self.routes.insert(None, None);
        }
        let status = self.ending.map_or(Status::Failed, |(status, _)| status);
        let leg = |(route, counter): (Route, Option<u64>)| Leg {
            in_queues: counter.is_some() && self.ending.is_none(),
            ..Leg::new(route, status, counter.unwrap_or(seq))
        };
        give_up_payload(Unit {
            seq,
            tid: self.tid.unwrap_or_else(|| Tid::from_uuid(uuid::Uuid::from_u128(seq.into()))),
            principal: Principal::SYSTEM,
            submitted_at: self.ending.map_or(Time(0), |(_, at)| at),
            fingerprint: [0; 16],
            confirmed: false,
            calls: smallvec![],
            queues: self.queues.into_iter().collect(),
            legs: self.routes.into_iter().map(leg).collect(),
            inbound_queues: Vec::new(),
            hold_inbound: false,
            on_failure: Default::default(),
            not_before: None,
            reply_to: None,
            replied: false,
            purged: false,
            source: Source::Caller,
            chain_length: 0,
            notes: 0,
            trace: None,
            finished_at: self.ending.map(|(_, at)| at),
        })
    }
}

/// Its one call names no function, so a retry without an edit fails too.
pub fn give_up_payload(mut unit: Unit) -> Unit {
    unit.calls = smallvec![StoredCall { function: "lost".into(), form: Form::Json, args: Blob::Inline(Call::NO_ARGS) }];
    unit.purged = unit.finished_at.is_some();
    for leg in &mut unit.legs {
        leg.results = None;
        if !leg.status.is_finished() {
            let status = if leg.status == Status::Parked { Status::Parked } else { Status::Failed };
            (leg.status, leg.due, leg.error) = (status, None, Some(LOST.into()));
        }
    }
    unit
}

pub fn lost_note() -> Note {
    Note::Attempt(
        None,
        Attempt { error: Some("this record was lost with a damaged store".into()), ..Attempt::default() },
    )
}

impl Check<'_> {
    /// The unit that a row points to. If there is none, `trace` notes what the row says of it.
    pub fn unit_or_trace(&mut self, seq: Seq, trace: impl FnOnce(&mut Traces)) -> Result<Option<Unit>> {
        let unit = self.find(&keys::unit(seq))?;
        if unit.is_none() && (self.lost.len() < MOST_FINDINGS || self.lost.contains_key(&seq)) {
            trace(self.lost.entry(seq).or_default());
        }
        Ok(unit)
    }

    pub fn stand_in_for_lost_units(&mut self) {
        for (seq, traces) in std::mem::take(&mut self.lost) {
            let unit = traces.into_unit(seq);
            self.loss(format!("the unit `{}` is lost", unit.tid), Some((keys::unit(seq), Some(encode(&unit)))));
        }
    }
}
