//! Builds the unit document of the HTTP API and enqueues it.
//! Whether the fields fit together is for the server to say, so each rule lives in one place.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Failure, Result, raw};

/// What a unit's failure does to its queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// They wait for an operator. This is the default.
    Block,
    /// The unit leaves them, and they move on.
    Unqueue,
}

/// A unit to enqueue: calls that commit or back out together. It exists only if the running unit commits.
#[derive(Clone, Debug)]
#[must_use = "a unit does nothing until `enqueue` is called"]
pub struct Unit {
    /// The first error waits here, so that only `enqueue` needs a `?`.
    fields: Result<Map<String, Value>>,
}

impl Unit {
    /// A unit that calls `module.function`. `args` is an object by parameter name: a struct or a [`json!`].
    pub fn call(function: &str, args: impl Serialize) -> Self {
        Self { fields: Ok(Map::new()) }.and_call(function, args)
    }

    /// Adds a call, which sees the writes of those before it.
    pub fn and_call(self, function: &str, args: impl Serialize) -> Self {
        match serde_json::to_value(args) {
            Ok(args) => self.push("calls", json!({ "function": function, "args": args })),
            Err(error) => {
                let failure = Failure::Fail(format!("cannot write the arguments of `{function}`: {error}"));
                Self { fields: self.fields.and(Err(failure)) }
            }
        }
    }

    /// Chooses the TID. Without one, it is derived from the running unit's.
    pub fn tid(self, tid: &str) -> Self {
        self.set("tid", tid)
    }

    /// Adds a queue: an outbound one if the unit has destinations, else an inbound one of this system.
    pub fn queue(self, name: &str) -> Self {
        self.push("queues", name)
    }

    /// Adds a destination to deliver the unit to.
    pub fn destination(self, name: &str) -> Self {
        self.push("destinations", name)
    }

    /// Adds a queue at the target, which then stores the unit and does not run it at once.
    pub fn inbound_queue(self, name: &str) -> Self {
        self.push("inbound_queues", name)
    }

    /// Keeps the unit here until an operator releases it.
    pub fn hold(self) -> Self {
        self.set("hold", true)
    }

    /// Keeps the unit at the target until an operator releases it.
    pub fn hold_inbound(self) -> Self {
        self.set("hold_inbound", true)
    }

    /// Says what the unit's failure does to its queues.
    pub fn on_failure(self, rule: OnFailure) -> Self {
        let rule = match rule {
            OnFailure::Block => "block",
            OnFailure::Unqueue => "unqueue",
        };
        self.set("on_failure", rule)
    }

    /// Lets the unit wait until an RFC 3339 time, such as `2027-01-02T08:00:00Z`.
    pub fn not_before(self, time: &str) -> Self {
        self.set("not_before", time)
    }

    /// Lets the unit wait this long by the server's clock, in place of [`not_before`](Self::not_before).
    pub fn delay(self, delay: Duration) -> Self {
        self.set("delay", format!("{}ms", delay.as_nanos().div_ceil(1_000_000)))
    }

    /// When the unit finishes, enqueues a call of `function` with its TID and results in `queues`.
    pub fn reply_to(self, function: &str, queues: &[&str]) -> Self {
        self.set("reply_to", json!({ "function": function, "queues": queues }))
    }

    /// Hands the unit to the server and returns its TID. Fails if the server refuses it.
    pub fn enqueue(self) -> Result<String> {
        raw::enqueue(&serde_json::to_string(&self.fields?)?)
    }

    fn set(mut self, field: &str, value: impl Into<Value>) -> Self {
        if let Ok(fields) = &mut self.fields {
            fields.insert(field.to_owned(), value.into());
        }
        self
    }

    fn push(mut self, field: &str, item: impl Into<Value>) -> Self {
        if let Ok(fields) = &mut self.fields
            && let Value::Array(items) = fields.entry(field).or_insert(json!([]))
        {
            items.push(item.into());
        }
        self
    }
}
