//! The kind `pull`: fetch, commit, back-out and extend.

use std::{sync::Mutex, thread};

use serde_json::{Value, json};

use super::{assert_all_delivered_at_first_attempt, assert_in_order, delivering_to, parcel, raw, series};
use crate::{
    qrfc::kit::{Document, Watch, column},
    support::{Answer, Api, Server, short::holder, until},
};

fn pulled() -> Server {
    delivering_to(json!({"kind": "pull", "timeout": "1h"}))
}

fn queued(tid: &str, queue: &str) -> Value {
    parcel(tid, json!({})).queued(&[queue])
}

#[track_caller]
fn fetch(api: &Api, query: &str) -> Vec<Value> {
    api.post(&format!("destinations/T/fetch?{query}"), json!({})).expect(200)["items"].as_array().unwrap().clone()
}

/// Waits for one unit.
#[track_caller]
fn next(api: &Api) -> Value {
    fetch(api, "wait=100s").pop().expect("a unit")
}

#[track_caller]
fn say(api: &Api, verb: &str, unit: &Value, fields: Value) -> Answer {
    api.post(&format!("destinations/T/{verb}"), fields.with(json!({"lease": unit["lease"]})))
}

#[track_caller]
fn commit(api: &Api, unit: &Value) -> Value {
    say(api, "commit", unit, json!({})).expect(200)
}

#[test]
fn a_fetch_gives_the_head_of_each_queue_and_a_commit_may_be_repeated() {
    let server = pulled();
    server.order("destinations/T/test").has(json!({"ok": true}));
    assert_eq!(fetch(&server, ""), [Value::Null; 0]);
    assert_eq!(fetch(&server, "wait=10ms"), [Value::Null; 0]);
    let first = parcel("a1", json!({"n": u64::MAX})).queued(&["A"]);
    server.commit([first, queued("a2", "A"), raw("b1", b"\xff").queued(&["B"]), parcel("free", json!({}))]);
    let a1 = fetch(&server, "").remove(0);
    a1.has(json!({"tid": "a1", "queues": ["A"], "attempt": 1, "function": "note", "args": {"n": u64::MAX}}));
    json!(fetch(&server, "limit=10")).has(json!([{"tid": "b1", "body": "/w=="}, {"tid": "free", "queues": []}]));
    assert_eq!(fetch(&server, "limit=10"), [Value::Null; 0]);

    say(&server, "commit", &a1, json!({"result": {"id": 7}})).expect(200).has(json!({"status": "delivered"}));
    say(&server, "commit", &a1, json!({"result": 8})).expect(200).has(json!({"tid": "a1", "duplicate": true}));
    say(&server, "back-out", &a1, json!({})).refused(409, "lease_ended", "fetch again");
    server.settled("a1").has(json!({"results": [{"id": 7}], "attempt_count": 1}));
    assert_eq!(column(&fetch(&server, "limit=10"), "tid"), json!(["a2"]));
}

#[test]
fn a_back_out_retries_or_fails_and_keeps_the_queue_waiting() {
    let server = pulled();
    server.commit([queued("1", "Q"), queued("2", "Q")]);
    say(&server, "back-out", &next(&server), json!({"error": "busy"})).expect(200).has(json!({"error": "busy"}));
    let second = next(&server);
    second.has(json!({"tid": "1", "attempt": 2}));
    say(&server, "back-out", &second, json!({"retry_after": "1h"})).expect(200).has(json!({"status": "retrying"}));
    assert_eq!(fetch(&server, "wait=200ms"), [Value::Null; 0]);
    server.order("units/1/retry");
    say(&server, "back-out", &next(&server), json!({"retry": false})).expect(200).has(json!({"status": "failed"}));
    assert_eq!(fetch(&server, ""), [Value::Null; 0]);
    server.post("units/1/edit", json!({"calls": [{"function": "note", "args": {"n": 2}}], "reason": "x"})).expect(200);
    server.post("units/1/retry", json!({}));
    next(&server).has(json!({"tid": "1", "revision": 1, "args": {"n": 2}}));
}

#[test]
fn a_lease_that_runs_out_passes_the_unit_on_and_is_good_for_nothing() {
    let server = pulled();
    server.commit([queued("1", "Q")]);
    let lapsed = fetch(&server, "lease=20ms").remove(0);
    let current = next(&server);
    current.has(json!({"tid": "1", "attempt": 2}));
    for verb in ["commit", "back-out", "extend"] {
        say(&server, verb, &lapsed, json!({})).refused(409, "lease_ended", "fetch again");
    }
    commit(&server, &current);
    server.settled("1").has(json!({"attempts": [{"error": "the consumer's lease ran out"}, {}]}));
}

#[test]
fn extend_moves_the_end_of_a_lease() {
    let server = pulled();
    server.commit([queued("kept", "A"), queued("lapses", "B")]);
    let [kept, lapses] = &fetch(&server, "limit=2&lease=2s")[..] else { panic!("there are not two units") };
    let extended = say(&server, "extend", kept, json!({})).expect(200);
    assert!(extended["lease_ends"].as_str() > lapses["lease_ends"].as_str());
    let again = next(&server);
    assert_eq!(again["tid"], "lapses");
    commit(&server, kept).has(json!({"attempt_count": 1}));
    say(&server, "extend", &again, json!({"by": "1ms"})).expect(200);
    next(&server).has(json!({"tid": "lapses", "attempt": 3}));
}

#[test]
fn after_kill_9_a_leased_unit_is_fetched_again_and_a_committed_one_is_not() {
    let mut server = pulled();
    server.commit(["1", "2", "3"].map(|tid| queued(tid, "Q")));
    let committed = next(&server);
    commit(&server, &committed);
    let leased = next(&server);
    server.kill_and_restart();
    server.post("units/2/discard", json!({"reason": "x"})).refused(409, "in_doubt", "force");
    commit(&server, &committed).has(json!({"duplicate": true}));
    let again = next(&server);
    again.has(json!({"tid": "2", "attempt": 1}));
    say(&server, "commit", &leased, json!({})).refused(409, "lease_ended", "fetch again");
    commit(&server, &again);
    assert_eq!(next(&server)["tid"], "3");
}

#[test]
fn two_consumers_share_the_queues_and_keep_each_in_order() {
    let (server, taken) = (pulled(), Mutex::new(Vec::<String>::new()));
    let consume = || {
        while taken.lock().unwrap().len() < 60 {
            for unit in fetch(&server, "wait=100ms") {
                taken.lock().unwrap().push(unit["tid"].as_str().unwrap().into());
                commit(&server, &unit);
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(consume);
        scope.spawn(consume);
        server.commit(series(0..20));
    });
    assert_all_delivered_at_first_attempt(&server, 60);
    assert_eq!(taken.lock().unwrap().len(), 60);
    assert_in_order(&taken.lock().unwrap(), 20);
}

#[test]
fn every_waiting_consumer_is_served_when_units_are_let_go() {
    let server = pulled();
    server.order("destinations/T/deregister");
    server.commit(series(0..1));
    thread::scope(|scope| {
        let consumers = [(); 3].map(|()| scope.spawn(|| next(&server)["tid"].to_string()));
        assert_eq!(fetch(&server, "wait=200ms"), [Value::Null; 0]);
        server.order("destinations/T/register");
        let mut tids = consumers.map(|consumer| consumer.join().unwrap());
        tids.sort();
        assert_eq!(tids, ["\"A-0\"", "\"B-0\"", "\"C-0\""]);
    });
}

#[test]
fn a_consumer_that_has_hung_up_is_given_nothing() {
    let server = pulled();
    let impatient = server.json(reqwest::Method::POST, "destinations/T/fetch?wait=100s", &json!({}));
    assert!(impatient.timeout(std::time::Duration::from_millis(300)).send().is_err());
    assert_eq!(fetch(&server, "wait=300ms"), [Value::Null; 0]);
    server.commit([queued("1", "Q")]);
    next(&server).has(json!({"tid": "1", "attempt": 1}));
}

#[test]
fn max_connections_bounds_the_leases_and_a_lock_stops_a_queue() {
    let server = delivering_to(json!({"kind": "pull", "timeout": "1h", "max_connections": 1}));
    server.order("queues/outbound/T/A/lock");
    server.commit(series(0..1));
    let leased = fetch(&server, "limit=10");
    assert_eq!(column(&leased, "tid"), json!(["B-0"]));
    until("the lease shows", || server.show("destinations/T")["connections"] == 1);
    commit(&server, &leased[0]);
    assert_eq!(column(&fetch(&server, "limit=10"), "tid"), json!(["C-0"]));
}

#[test]
fn a_consumers_mistakes_are_refused_and_cost_no_unit() {
    let server = pulled();
    server.put("destinations/OTHER", json!({"kind": "pull"})).expect(200);
    server.put("destinations/FILES", json!({"kind": "file", "path": server.folder.path()})).expect(200);
    server.commit([queued("1", "Q")]);
    server.post("destinations/FILES/fetch", json!({})).refused(409, "wrong_state", "only `pull`");
    server.post("destinations/NONE/fetch", json!({})).refused(404, "unknown_destination", "NONE");
    server.post("destinations/T/fetch", json!({"limit": 2})).refused(400, "bad_request", "limit");
    server.post("destinations/T/fetch?lease=0", json!({})).refused(400, "bad_request", "lease");
    server.post("destinations/T/fetch?limit=0", json!({})).refused(400, "bad_request", "limit");
    holder(&server, json!({"principal": "p", "role": "viewer"})).post("destinations/T/fetch", json!({})).expect(403);
    let unit = next(&server);
    say(&server, "commit", &json!({"lease": "x"}), json!({})).refused(400, "bad_request", "lease");
    say(&server, "commit", &json!({"lease": "ffffffffffffffff-1"}), json!({})).refused(409, "lease_ended", "lease");
    server.post("destinations/OTHER/commit", json!({"lease": unit["lease"]})).refused(409, "lease_ended", "lease");
    server.delete("destinations/T").refused(409, "in_use", "backlog");
    commit(&server, &unit).has(json!({"status": "delivered", "attempt_count": 1}));
}
