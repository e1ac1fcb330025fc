//! What users are shown of units, queues and schedulers.

mod overview;

use std::collections::BTreeMap;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use smallvec::SmallVec;

pub use self::overview::{FailureGroup, Outage, Point, QuotaUse, Series, SourceTrouble, Totals};
use super::{
    Name, Pattern, Principal, QueueName, Tid, Time,
    call::{Call, Json},
    draft::{OnFailure, ReplyTo},
    is_default,
    unit::{Action, Origin, Seq, Status},
};

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Give it as `cursor` to go on. A page that has one may be short, or even empty.
    pub next: Option<String>,
}

impl<T> Page<T> {
    pub fn whole(items: impl IntoIterator<Item = T>) -> Self {
        Self { items: items.into_iter().collect(), next: None }
    }
}

/// How much of a unit to show.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Detail {
    /// For listings: nothing that can be large.
    Summary,
    /// For the one who submitted it: also results and attempts.
    Outcome,
    /// Also the arguments.
    Full,
}

fn as_map<S: Serializer, K: Serialize, V: Serialize>(pairs: &[(K, V)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

/// By the time of their commits.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnitOrder {
    #[default]
    Oldest,
    Newest,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UnitView {
    pub tid: Tid,
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub duplicate: bool,
    /// Absent once the unit's history has expired.
    #[serde(flatten)]
    pub record: Option<Box<UnitRecord>>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UnitRecord {
    #[serde(skip)]
    pub seq: Seq,
    #[serde(skip)]
    pub counter: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub calls: Vec<CallView>,
    pub queues: SmallVec<[QueueName; 1]>,
    #[serde(serialize_with = "as_map", skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, u64>")]
    pub counters: SmallVec<[(QueueName, u64); 1]>,
    #[serde(skip_serializing_if = "is_default")]
    pub destinations: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub inbound_queues: Vec<QueueName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deliveries: Vec<DeliveryView>,
    pub principal: Principal,
    pub submitted_at: Time,
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub not_before: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub retry_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub hold_inbound: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    #[serde(skip_serializing_if = "is_default")]
    pub reply_to: Option<Box<ReplyTo>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    #[serde(skip_serializing_if = "is_default")]
    pub enqueued_by: Option<Tid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<Box<PassageView>>,
    /// The W3C trace that it belongs to, and the span that led to it.
    #[serde(skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub confirmed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub purged: bool,
    pub attempt_count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Vec<AttemptView>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<ActionView>,
}

/// Where in a pipeline a unit is.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PassageView {
    pub name: Name,
    pub step: Name,
    /// The TID of the document's first unit.
    pub document: Tid,
    /// What `order_by` picked.
    #[schemars(with = "String")]
    pub key: CompactString,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum CallView {
    Named {
        #[schemars(with = "String")]
        function: CompactString,
    },
    Whole(Call),
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct DeliveryView {
    pub destination: Name,
    pub status: Status,
    #[serde(serialize_with = "as_map")]
    #[schemars(with = "BTreeMap<String, u64>")]
    pub counters: SmallVec<[(QueueName, u64); 1]>,
    pub attempt_count: u32,
    pub generation: u32,
    pub in_doubt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub remote_tid: Option<Tid>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub results: Option<Json>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct AttemptView {
    pub number: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub destination: Option<Name>,
    pub started_at: Time,
    pub ended_at: Time,
    #[serde(serialize_with = "as_map")]
    #[schemars(with = "BTreeMap<String, u32>")]
    pub versions: SmallVec<[(Name, u32); 1]>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    pub log: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ActionView {
    pub action: Action,
    pub at: Time,
    pub principal: Principal,
    #[serde(skip_serializing_if = "is_default")]
    pub destination: Option<Name>,
    pub reason: Option<String>,
    /// What an edit replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub old_calls: Vec<CallView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum QueueStatus {
    Ready,
    Running,
    Retrying,
    Failed,
    Held,
    Scheduled,
    Waiting,
    Locked,
    Unregistered,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum QueueOrder {
    #[default]
    Name,
    /// The deepest first.
    Depth,
    /// The one whose head was submitted earliest first.
    Age,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct QueueView {
    pub name: QueueName,
    #[serde(skip_serializing_if = "is_default")]
    pub destination: Option<Name>,
    pub depth: u64,
    pub status: QueueStatus,
    pub blocked_by: Option<Blocker>,
    /// The TID of the first unit.
    pub head: Option<Tid>,
    pub head_submitted_at: Option<Time>,
    /// Where the first unit goes at the destination.
    #[serde(skip_serializing_if = "is_default")]
    pub inbound_queues: Vec<QueueName>,
    /// The lock that covers the queue, even one that still lets it drain.
    #[serde(skip_serializing_if = "is_default")]
    pub lock: Option<Pattern>,
}

/// The root of a wait: a queue, why it stands, and the unit at its head if that is the cause.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Blocker {
    pub queue: QueueName,
    pub status: QueueStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub unit: Option<Tid>,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchedulerStatus {
    /// Deregistered, not activated, or with nothing to do.
    Inactive,
    /// Looking for its backlog, or making first contact.
    Starting,
    Active,
    /// For a worker.
    Waiting,
    WaitingForConnection,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Usage {
    pub bytes: u64,
    /// Units that are not finished, counted once for each destination.
    pub backlog: u64,
    pub running: u64,
    pub by_status: BTreeMap<String, u64>,
}
