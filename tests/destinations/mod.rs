//! The destination kinds `http`, `file`, `mail` and `pull` with plain units, and the recipes that use them.

mod endpoint;

mod file;
mod http;
mod mail;
mod pull;
mod recipes;
mod settings;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde_json::{Value, json};

use crate::{
    qrfc::kit::{Document, Watch, unit},
    support::{Api, Server},
};

/// Sets the destination `T`, with short pauses.
#[track_caller]
fn set(api: &Api, settings: Value) -> Value {
    api.put("destinations/T", json!({"pause": "10ms", "max_pause": "50ms"}).with(settings)).expect(200)
}

fn delivering_to(settings: Value) -> Server {
    let server = Server::start();
    set(&server, settings);
    server
}

/// A unit for `T` in no queue.
fn parcel(tid: &str, args: Value) -> Value {
    unit(tid, "note", args).with(json!({"destinations": ["T"]}))
}

/// The same with a document's own bytes.
fn raw(tid: &str, body: impl AsRef<[u8]>) -> Value {
    parcel(tid, json!({})).with(json!({"calls": [{"function": "note", "body": BASE64.encode(body)}]}))
}

/// A unit that tells an [`endpoint::Endpoint`] how to answer each of its arrivals.
fn answered(tid: &str, answers: Value) -> Value {
    parcel(tid, json!({"answers": answers}))
}

/// Submits a unit and waits until it has finished or failed.
#[track_caller]
fn deliver(api: &Api, unit: Value) -> Value {
    let tid = percent_encoding::utf8_percent_encode(unit["tid"].as_str().unwrap(), percent_encoding::NON_ALPHANUMERIC);
    let tid = tid.to_string();
    api.commit([unit]);
    api.settled(&tid)
}

const QUEUES: [&str; 3] = ["A", "B", "C"];

/// The units `A-n`, `B-n` and `C-n`, each in the queue of its letter.
fn series(numbers: std::ops::Range<u32>) -> impl Iterator<Item = Value> {
    numbers.flat_map(|n| QUEUES.map(|queue| parcel(&format!("{queue}-{n}"), json!({"n": n})).queued(&[queue])))
}

/// Checks that all of a [`series`] arrived, in order, and that a repeat was only ever of its queue's latest unit.
#[track_caller]
fn assert_in_order(arrivals: &[String], count: u32) {
    for queue in QUEUES {
        let mut tids: Vec<_> = arrivals.iter().filter(|tid| tid.starts_with(queue)).cloned().collect();
        tids.dedup();
        assert_eq!(tids, Vec::from_iter((0..count).map(|n| format!("{queue}-{n}"))));
    }
}

/// Waits until `T` has been tried in vain more often than a unit's `attempts` of 2 would allow.
#[track_caller]
fn sit_out_outage(api: &Api, words: &str) {
    let mut tries = std::collections::BTreeSet::new();
    crate::support::until("the destination has been tried several times", || {
        let view = api.show("destinations/T");
        if view["status"] == "waiting_for_connection" && view["error"].as_str().unwrap().contains(words) {
            tries.insert(view["retry_at"].to_string());
        }
        tries.len() > 4
    });
}

#[track_caller]
fn assert_all_delivered_at_first_attempt(api: &Api, count: usize) {
    api.drained();
    let units = api.items("units?limit=1000");
    assert_eq!(units.len(), count);
    units.iter().for_each(|unit| unit.has(json!({"status": "delivered", "attempt_count": 1})));
    api.show("destinations/T").has(json!({"error": null, "backlog": 0}));
}
