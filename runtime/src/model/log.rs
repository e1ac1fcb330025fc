//! A tenant's system log. Entries that have an `action` are its audit log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Pattern, Principal, Tid, Time, is_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "LogEntry")]
pub struct Entry {
    pub id: u64,
    pub at: Time,
    pub level: Level,
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub action: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub principal: Option<Principal>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tid: Option<Tid>,
    /// Names or patterns.
    #[serde(skip_serializing_if = "is_default")]
    pub queues: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub destination: Option<Name>,
}

/// Who acts, and why.
#[derive(Clone, Debug)]
pub struct Actor {
    pub principal: Principal,
    pub reason: Option<String>,
}

#[derive(Debug, Default)]
pub struct LogFilter {
    /// This or worse.
    pub level: Level,
    pub audit: bool,
    pub action: Option<String>,
    pub principal: Option<Principal>,
    pub tid: Option<Tid>,
    pub queue: Option<Pattern>,
    pub destination: Option<Name>,
    pub since: Option<Time>,
    pub text: Option<String>,
}

impl LogFilter {
    pub fn accepts(&self, entry: &Entry) -> bool {
        fn same<T: PartialEq>(wanted: &Option<T>, found: &Option<T>) -> bool {
            wanted.is_none() || wanted == found
        }
        entry.level >= self.level
            && (!self.audit || entry.action.is_some())
            && same(&self.action, &entry.action)
            && same(&self.principal, &entry.principal)
            && same(&self.tid, &entry.tid)
            && same(&self.destination, &entry.destination)
            && self.queue.as_ref().is_none_or(|pattern| entry.queues.iter().any(|queue| pattern.matches(queue)))
            && self.since.is_none_or(|since| entry.at >= since)
            && self.text.as_ref().is_none_or(|text| entry.message.contains(text))
    }
}
