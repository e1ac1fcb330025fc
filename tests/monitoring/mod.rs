//! What the console and machines read: the overview, listings, metrics, logs, traces and descriptions of the API.

mod listings;
mod machines;
mod openapi;
mod overview;
mod schema;
mod traces;

use serde_json::{Value, json};

use crate::support::short::*;

fn fine(tid: &str, queues: &[&str]) -> Value {
    unit(tid, queues, "probe.shout", json!({"text": ""}))
}

fn failing(tid: &str, queues: &[&str], message: &str) -> Value {
    unit(tid, queues, "probe.fail", json!({"message": message}))
}

fn held(tid: &str, queues: &[&str]) -> Value {
    with(fine(tid, queues), "hold", true)
}

fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// A destination that refuses our token, and so counts as unreachable.
fn add_refusing_destination(server: &crate::support::Server, name: &str) {
    server.put(&format!("destinations/{name}"), json!({"url": server.url, "token": "wrong"})).expect(200);
}
