//! What users are shown of a tenant as a whole: what needs attention, and how its work has gone lately.

use std::collections::BTreeMap;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Name, QueueName, Tid, Time, unit::Status};

/// Failed or parked units of one function whose errors differ only in their numbers.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FailureGroup {
    pub status: Status,
    /// That of the example.
    pub error: Option<String>,
    #[schemars(with = "String")]
    pub function: CompactString,
    pub destination: Option<Name>,
    pub count: u64,
    /// The example: the oldest of them.
    pub tid: Tid,
    pub queue: Option<QueueName>,
    /// When the example was submitted.
    pub since: Time,
}

/// A destination to which nothing gets through.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Outage {
    pub name: Name,
    pub error: String,
    pub retry_at: Option<Time>,
    pub backlog: u64,
}

/// A timer or a watched folder that cannot bring its work in.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SourceTrouble {
    /// `timer` or `pipeline`.
    pub kind: &'static str,
    pub name: Name,
    pub error: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct QuotaUse {
    pub name: &'static str,
    pub used: u64,
    pub limit: u64,
    pub full: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Totals {
    pub by_status: BTreeMap<String, u64>,
    pub backlog: u64,
    pub running: u64,
    pub bytes: u64,
    pub queues: u64,
    pub locks: u64,
    pub failure_groups: u64,
    /// Of the units that are due, and queued, retrying or failed.
    pub oldest_waiting_since: Option<Time>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Series {
    pub step_seconds: u64,
    /// Oldest first, and evenly spaced.
    pub points: Vec<Point>,
}

/// What happened during one step, and how things stood at its end.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Point {
    /// The end of the step.
    pub at: Time,
    pub submitted: u64,
    pub finished: u64,
    /// Attempts that backed out.
    pub failed: u64,
    pub backlog: u64,
    pub oldest_age_seconds: f64,
}
