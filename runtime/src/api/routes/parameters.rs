//! What each parameter in a path or a query means, for the OpenAPI document.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::{Route, answer::SchemaOf};
use crate::model::{
    Time,
    draft::OnFailure,
    log::Level,
    unit::Status,
    view::{QueueOrder, QueueStatus, UnitOrder},
};

const TEXT: SchemaOf = String::json_schema;
const TEXTS: SchemaOf = Vec::<String>::json_schema;
const FLAG: SchemaOf = bool::json_schema;
const NUMBER: SchemaOf = u64::json_schema;

/// Each has a name, and what the path starts with after `/v1`. The first that fits counts.
const IN_QUERY: &[(&str, &str, SchemaOf, &str)] = &[
    ("queue", "/call", TEXTS, "The unit's queues: inbound ones, or with `destination` outbound ones"),
    ("destination", "/call", TEXTS, "Where the unit goes, instead of running here"),
    ("inbound_queue", "/call", TEXTS, "The queues in which the destination stores it"),
    ("hold", "", FLAG, "Keep it until it is released"),
    ("hold_inbound", "/call", FLAG, "Have the destination keep it until it is released"),
    ("on_failure", "/call", OnFailure::json_schema, "Whether a failure blocks its queues"),
    ("not_before", "", Time::json_schema, "When it is due"),
    ("delay", "", TEXT, "How long after the commit it is due, such as 5m"),
    ("reply_to", "/call", TEXT, "A function to call with its TID and results"),
    ("reply_queue", "/call", TEXTS, "The queues of that call"),
    ("wait", "", TEXT, "How long the answer may wait for the outcome, such as 10s; an hour at most"),
    ("status", "/queues", QueueStatus::json_schema, "Only queues with this status"),
    ("name", "/queues", TEXT, "Only queues that match this name, or pattern such as ORDER_*"),
    ("sort", "/queues", QueueOrder::json_schema, "The order of the queues"),
    ("status", "/units", Status::json_schema, "Only units with this status"),
    ("order", "/units", UnitOrder::json_schema, "Which units come first"),
    ("function", "/units", TEXT, "Only units that call this function, or one that matches a pattern such as ledger.*"),
    ("unqueued", "/units", FLAG, "Only units that are in no queue, or with false only the others"),
    ("error", "/units", TEXT, "Only units with this error, whatever its numbers"),
    ("queue", "", TEXT, "Only for queues that match this name, or pattern such as ORDER_*"),
    ("destination", "", TEXT, "Only for this destination"),
    ("drain", "/queues", FLAG, "Let the units that are in the queue now run first"),
    ("limit", "/destinations", NUMBER, "The most units to lease: 1 by default"),
    ("lease", "/destinations", TEXT, "How long the leases last: by default the destination's `timeout`"),
    ("count", "", NUMBER, "So many instead of one"),
    ("activate", "", FLAG, "With false, the backlog waits for the next unit or for `activate`"),
    ("force", "", FLAG, "Even if that breaks what waits for it or uses it"),
    ("prefix", "/tables", TEXT, "Only rows whose keys start with this"),
    ("level", "/log", Level::json_schema, "This or worse"),
    ("audit", "/log", FLAG, "Only what people did"),
    ("action", "/log", TEXT, "Only this action, such as discard"),
    ("principal", "/log", TEXT, "Only actions of this principal"),
    ("tid", "/log", TEXT, "Only about this unit"),
    ("since", "/log", Time::json_schema, "Only from this time on"),
    ("text", "/log", TEXT, "Only messages that hold this"),
    ("after", "/log", NUMBER, "The entries after this id, oldest first"),
    ("cursor", "", TEXT, "The `next` of the page before"),
    ("limit", "", NUMBER, "The most items in a page: 100 by default, and up to 10,000"),
];

pub const IDEMPOTENCY_KEY: (&str, &str) = ("Idempotency-Key", "The TID. A repeat with the same one has no effect");
pub const TRACEPARENT: (&str, &str) = ("traceparent", "The W3C trace that the units belong to");

pub fn of(route: &Route, generator: &mut SchemaGenerator) -> Vec<Value> {
    let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = in_path.map(
        |name| json!({"name": name.trim_matches('*'), "in": "path", "required": true, "schema": {"type": "string"}}),
    );
    let below_v1 = route.path.trim_start_matches("/v1");
    let in_query = route.query.iter().map(|name| {
        let known = IN_QUERY.iter().find(|(own, start, ..)| own == name && below_v1.starts_with(start));
        let (schema, meaning) = known.map_or((TEXT, ""), |&(.., schema, meaning)| (schema, meaning));
        json!({"name": name, "in": "query", "description": meaning, "schema": schema(generator)})
    });
    let headers = route.headers.iter();
    let headers = headers.map(
        |(name, meaning)| json!({"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}),
    );
    in_path.chain(in_query).chain(headers).collect()
}
