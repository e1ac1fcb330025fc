//! A unit as it is stored. These records are encoded by position, so changing one changes the store's format.

use std::{fmt, ops::Range};

use bytes::Bytes;
use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Name, Principal, QueueName, Tid, Time,
    call::Form,
    draft::{OnFailure, ReplyTo},
    trace::Trace,
};

/// A unit's number in its tenant, in the order of commits.
pub type Seq = u64;

/// Where a unit goes: to a destination, or with `None` to this system's sandbox.
pub type Route = Option<Name>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Held,
    /// Only ever shown: what is stored is the status that it had before.
    Running,
    Retrying,
    Failed,
    Parked,
    Done,
    Delivered,
    Discarded,
}

impl Status {
    pub const WAITING: [Self; 5] = [Self::Failed, Self::Parked, Self::Retrying, Self::Held, Self::Queued];
    pub const FINISHED: [Self; 3] = [Self::Done, Self::Delivered, Self::Discarded];

    pub fn is_finished(self) -> bool {
        Self::FINISHED.contains(&self)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Delivered)
    }

    /// Of a document that is several units: `done` only if each has succeeded.
    pub fn most_urgent(statuses: impl Iterator<Item = Self>) -> Self {
        let order =
            [Self::Failed, Self::Parked, Self::Retrying, Self::Held, Self::Running, Self::Queued, Self::Discarded];
        statuses
            .filter_map(|status| order.iter().position(|own| *own == status))
            .min()
            .map_or(Self::Done, |at| order[at])
    }

    /// Whether waiting any longer for the unit is pointless.
    pub fn is_settled(self) -> bool {
        self.is_finished() || matches!(self, Self::Failed | Self::Parked)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub seq: Seq,
    pub tid: Tid,
    pub principal: Principal,
    pub submitted_at: Time,
    /// Of the content first submitted.
    pub fingerprint: [u8; 16],
    /// Its TID may be forgotten with its history.
    pub confirmed: bool,
    pub calls: SmallVec<[StoredCall; 1]>,
    pub queues: SmallVec<[QueueName; 1]>,
    pub legs: SmallVec<[Leg; 1]>,
    pub inbound_queues: Vec<QueueName>,
    pub hold_inbound: bool,
    pub on_failure: OnFailure,
    pub not_before: Option<Time>,
    pub reply_to: Option<Box<ReplyTo>>,
    pub replied: bool,
    pub purged: bool,
    pub source: Source,
    /// How many units enqueued each other without a delay to make this one.
    pub chain_length: u32,
    /// How many [`Note`]s it has.
    pub notes: u32,
    pub finished_at: Option<Time>,
    #[serde(deserialize_with = "Trace::if_stored")]
    pub trace: Option<Box<Trace>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    Caller,
    /// Enqueued by that unit, or the reply to it.
    Unit(Tid),
    /// Passes locks and quotas.
    Alert,
    System(Box<Arrival>),
    Pipeline(Box<Passage>),
    /// Loads a file for a pipeline that is being saved. The one who saves it is told of a failure, which ends the unit.
    Setup,
}

/// Where in a pipeline a document is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Passage {
    /// The step that the unit is for, after each step that has called a child pipeline on the way to it.
    pub places: Vec<Place>,
    /// What `order_by` picked, as it stands in queue names.
    pub key: CompactString,
    /// The unit of the step before, or the one that enqueued the document.
    pub parent: Option<Tid>,
    /// The unit of the first step, unless it is this one.
    pub first: Option<Tid>,
    /// The units that its output became, once it has been handed on.
    pub handed_to: Option<Range<Seq>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub pipeline: Name,
    pub step: Name,
}

impl Passage {
    pub fn place(&self) -> &Place {
        self.places.last().expect("a passage is made with a place")
    }
}

/// How a unit came from another system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub origin: Origin,
    /// The number under which the receipts of its sender are kept.
    pub sender: u64,
    /// The sender waits for the outcome and keeps the only copy that can run again.
    pub awaited: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub system: Name,
    pub tenant: Name,
    pub principal: Principal,
    pub queue: Option<QueueName>,
    pub tid: Tid,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredCall {
    pub function: CompactString,
    pub form: Form,
    pub args: Blob,
}

/// A large payload has a row of its own, so that a change of status does not write it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Blob {
    Inline(Bytes),
    Row(u64),
}

/// A unit's way along one [`Route`]. A unit for this system has one leg, any other one for each destination.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    pub route: Route,
    pub status: Status,
    /// Its place in each of the unit's queues. One number for all of them rules out a circular wait.
    pub counter: u64,
    pub in_queues: bool,
    /// When the next try is due.
    pub due: Option<Time>,
    pub attempts: u32,
    /// Attempts made before an operator last gave it a fresh start.
    pub attempts_forgiven: u32,
    pub error: Option<String>,
    /// A JSON array with one result for each call.
    pub results: Option<Blob>,
    /// The attempt that succeeded, unless it has a log and so a [`Note`].
    pub quiet_success: Option<Attempt>,
    pub generation: u32,
    /// Sent, and not answered.
    pub in_doubt: bool,
    pub remote_tid: Option<Tid>,
}

impl Leg {
    pub fn new(route: Route, status: Status, counter: u64) -> Self {
        Self {
            route,
            status,
            counter,
            in_queues: false,
            due: None,
            attempts: 0,
            attempts_forgiven: 0,
            error: None,
            results: None,
            quiet_success: None,
            generation: 0,
            in_doubt: false,
            remote_tid: None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub started_at: Time,
    pub ended_at: Time,
    pub versions: SmallVec<[(Name, u32); 1]>,
    pub error: Option<String>,
    pub log: Vec<String>,
}

/// An entry in a unit's own history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    Attempt(Route, Attempt),
    Action {
        at: Time,
        principal: Principal,
        action: Action,
        route: Route,
        reason: Option<String>,
        old_calls: Vec<StoredCall>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Retry,
    Release,
    Park,
    Requeue,
    Edit,
    Discard,
    Purge,
    Cancel,
    Resend,
}

impl Action {
    pub const ALL: [Self; 9] = [
        Self::Retry,
        Self::Release,
        Self::Park,
        Self::Requeue,
        Self::Edit,
        Self::Discard,
        Self::Purge,
        Self::Cancel,
        Self::Resend,
    ];
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Unit {
    /// That of the leg that most needs attention.
    pub fn status(&self) -> Status {
        if let [leg] = &self.legs[..] {
            return leg.status;
        }
        let mut by_urgency = Status::WAITING.into_iter().chain(Status::FINISHED);
        by_urgency.find(|status| self.legs.iter().any(|leg| leg.status == *status)).unwrap_or(Status::Discarded)
    }

    /// The queues that the leg is in now.
    pub fn queues_of(&self, leg: usize) -> &[QueueName] {
        if self.legs[leg].in_queues { &self.queues } else { &[] }
    }

    pub fn arrival(&self) -> Option<&Arrival> {
        if let Source::System(arrival) = &self.source { Some(arrival) } else { None }
    }

    pub fn passage(&self) -> Option<&Passage> {
        if let Source::Pipeline(passage) = &self.source { Some(passage) } else { None }
    }

    pub fn is_awaited(&self) -> bool {
        self.arrival().is_some_and(|arrival| arrival.awaited)
    }

    pub fn is_alert(&self) -> bool {
        matches!(self.source, Source::Alert)
    }
}
