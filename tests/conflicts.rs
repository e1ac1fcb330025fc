//! Units of different queues run in parallel, with the outcome of some serial order.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use serde_json::{Value, json};

use crate::support::short::*;

#[test]
fn no_update_of_one_row_is_lost_and_a_conflict_is_no_attempt() {
    let server = serving("workers = 4", &["probe"]);
    let add = |n| unit("", &[&format!("Q{}", n % 20)], "probe.slow-add", json!({"key": "k", "rounds": 300_000}));
    let done = server.post("units?wait=100s", json!({"units": Value::from_iter((0..200).map(add))})).expect(200);
    assert_eq!(row(&server, "sums", "k"), 200);
    assert!(done["units"].as_array().unwrap().iter().all(|unit| unit["attempt_count"] == 1));
}

#[test]
fn a_scan_conflicts_with_a_row_that_appears_in_its_range() {
    let server = serving("workers = 4", &["probe"]);
    let claim = |n: u32| {
        json!({"calls": [
            {"function": "probe.claim", "args": {"table": "seats", "prefix": "row1/", "key": n.to_string(), "max": 3}},
            {"function": "probe.busy", "args": {"rounds": 10_000_000}},
        ]})
    };
    let done = server.post("units?wait=100s", json!({"units": Value::from_iter((0..24).map(claim))})).expect(200);
    assert_eq!(done["units"].as_array().unwrap().iter().filter(|unit| unit["results"][0] == true).count(), 3);
    assert_eq!(server.items("tables/seats").len(), 3);
}

#[test]
fn a_long_unit_gets_through_among_short_ones_on_its_row() {
    let server = serving("workers = 4", &["probe"]);
    let (api, long_is_done) = (&*server, &AtomicBool::new(false));
    let short: u64 = thread::scope(|scope| {
        let keep_adding = move || {
            let rounds = (0..).take_while(|_| !long_is_done.load(Relaxed));
            rounds.map(|_| api.call("probe.slow-add", json!({"key": "k", "rounds": 0}))).count() as u64
        };
        let adders = [scope.spawn(keep_adding), scope.spawn(keep_adding)];
        let long = api.post("call/probe.slow-add?wait=100s", json!({"key": "k", "rounds": 200_000_000}));
        long_is_done.store(true, Relaxed);
        long.expect(200);
        adders.map(|adder| adder.join().unwrap()).iter().sum()
    });
    assert!(short > 0);
    assert_eq!(row(&server, "sums", "k"), short + 1);
}

#[test]
fn a_scan_sees_the_units_own_writes_in_key_order_however_long_it_is() {
    let server = serving("[limits]\ncalls_in_unit = 5000", &["probe"]);
    let key = |n: u32| format!("{n:04}");
    let put = |n| json!({"function": "probe.put", "args": {"table": "t", "key": key(n), "value": "v"}});
    let run = |calls: Vec<Value>| server.post("units?wait=100s", json!({"units": [{"calls": calls}]})).expect(200);
    run((0..3000).step_by(2).map(put).collect());
    let scan = |after: Option<&str>, limit: u32| json!({"function": "probe.scan", "args": {"table": "t", "prefix": "", "after": after, "limit": limit}});
    let delete = json!({"function": "probe.delete", "args": {"table": "t", "key": "0000"}});
    let scans = [delete, scan(None, u32::MAX), scan(Some("0009"), 1500)];
    let done = run((1..3000).step_by(2).map(put).chain(scans).collect());
    let rows = |keys: std::ops::Range<u32>| Value::from_iter(keys.map(|n| json!([key(n), "v"])));
    assert_eq!(done["units"][0]["results"].as_array().unwrap()[1501..], [rows(1..3000), rows(10..1510)]);
}
