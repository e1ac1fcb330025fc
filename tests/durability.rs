//! What was acknowledged takes effect once and in order, whenever the server is killed or stopped.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Api, eventually, short::*, until};

const PRODUCERS: u64 = 8;
const QUEUES_EACH: u64 = 4;
const ACCOUNTS: u64 = 5;

/// Sends the same commit until it is answered.
fn insist(api: &Api, commit: &Value, wait: &str) {
    let send = || Answer::try_from(api.json(Method::POST, &format!("units?wait={wait}"), commit));
    let answer = eventually("the commit is answered", || send().filter(|answer| answer.status < 500));
    assert!(answer.status == 200 || (answer.status == 202 && wait == "0s"), "{answer:?}");
}

/// Returns how many units it has put into each of its queues.
fn produce(api: &Api, producer: u64, acknowledged: &AtomicU64, stop: &AtomicBool) -> u64 {
    let mut n = 0;
    while !stop.load(Relaxed) {
        n += 1;
        let units = (0..QUEUES_EACH).map(|index| {
            let queue = format!("Q{producer}-{index}");
            let [from, to] = [(); 2].map(|()| format!("a{}", fastrand::u64(..ACCOUNTS)));
            json!({"tid": format!("{queue}-{n}"), "queues": [queue], "calls": [
                {"function": "probe.record", "args": {"list": queue, "n": n}},
                {"function": "ledger.transfer", "args": {"from": from, "to": to, "amount": fastrand::u64(..50)}},
            ]})
        });
        insist(api, &json!({"units": Value::from_iter(units)}), if producer < 2 { "0s" } else { "60s" });
        acknowledged.fetch_add(1, Relaxed);
    }
    n
}

#[test]
fn every_unit_takes_effect_once_and_in_order_across_kills_and_checkpoints() {
    let mut server = serving("checkpoint_after = \"64KiB\"\nworkers = 4", &["probe", "ledger"]);
    for account in 0..ACCOUNTS {
        server.call("ledger.post", json!({"account": format!("a{account}"), "amount": 1000}));
    }
    let (api, acknowledged, stop) = (Api::clone(&server), AtomicU64::new(0), AtomicBool::new(false));
    let mut checkpoints = 0;
    let sent = thread::scope(|scope| {
        let (api, acknowledged, stop) = (&api, &acknowledged, &stop);
        let producers = Vec::from_iter(
            (0..PRODUCERS).map(|producer| scope.spawn(move || produce(api, producer, acknowledged, stop))),
        );
        for round in 0.. {
            let moment = acknowledged.load(Relaxed) + fastrand::u64(1..80);
            until("more commits are acknowledged", || acknowledged.load(Relaxed) >= moment);
            checkpoints += Api::new(&api.url, &api.token).get("system").expect(200)["checkpoints"].as_u64().unwrap();
            server.kill_and_restart();
            if round >= 8 && checkpoints >= 3 {
                break;
            }
        }
        stop.store(true, Relaxed);
        Vec::from_iter(producers.into_iter().map(|producer| producer.join().unwrap()))
    });
    let api = Api::new(&api.url, &api.token);
    api.drained();
    for (producer, count) in sent.into_iter().enumerate() {
        for index in 0..QUEUES_EACH {
            let seen = row(&api, "counters", &format!("Q{producer}-{index}"));
            assert_eq!(seen, json!({"last": count, "count": count, "disorder": 0}));
        }
    }
    let balances = api.items("tables/accounts").into_iter().map(|row| row["value"]["balance"].as_i64().unwrap());
    assert_eq!(balances.inspect(|balance| assert!(*balance >= 0)).sum::<i64>(), 1000 * ACCOUNTS as i64);
}

#[test]
fn sigterm_answers_those_who_wait_and_leaves_a_running_unit_for_the_next_start() {
    let mut server = serving("", &["probe", "rogue"]);
    let api = Api::clone(&server);
    let calls =
        json!([{"function": "probe.append", "args": {"list": "l", "item": "once"}}, {"function": "rogue.spin"}]);
    let waiter = thread::spawn(move || api.post("units?wait=100s", json!({"units": [{"tid": "t", "calls": calls}]})));
    until("the unit runs", || server.get("units/t").body["status"] == "running");
    assert!(server.terminate().success());
    waiter.join().unwrap().expect(202);

    server.start_again();
    server.get("tables/lists/l").expect(404);
    server.upload_bytes("rogue", crate::support::guest("rogue-fixed")).expect(200);
    server.kill_and_restart();
    assert_eq!(server.settled("t")["attempt_count"], 1);
    assert_eq!(row(&server, "lists", "l"), json!(["once"]));
}

#[test]
fn a_failed_unit_still_blocks_its_queue_after_a_crash() {
    let mut server = serving("", &["probe"]);
    let after = unit("after", &["Q"], "probe.append", json!({"list": "l", "item": "after"}));
    server.submit([unit("head", &["Q"], "probe.need", json!({"key": "go"})), after]).expect(202);
    assert_eq!(server.settled("head")["status"], "failed");
    server.kill_and_restart();
    server.call("probe.put", json!({"table": "flags", "key": "go", "value": ""}));
    assert_eq!([status(&server, "units/head"), status(&server, "units/after")], ["failed", "queued"]);
    server.post("units/head/retry", json!({})).expect(200);
    assert_eq!(server.settled("after")["status"], "done");
}
