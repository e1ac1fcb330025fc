//! An operator's actions on units, singly and in bulk, and the log that records them.

use serde_json::json;

use super::kit::*;

#[test]
fn a_parked_unit_lets_its_queue_move_and_is_requeued_at_the_tail() {
    let server = system("here");
    server.commit([broken("1"), mark("2"), mark("3").with(json!({"hold": true}))].map(|unit| unit.queued(&["Q"])));
    server.becomes("1", "failed");
    server.post("queues/inbound/Q/step", json!({})).refused(409, "wrong_state", "has failed");
    server.order("units/1/park").has(json!({"status": "parked"}));
    server.becomes("2", "done");
    server.post("units/1/retry", json!({})).refused(409, "wrong_state", "`requeue`");
    server.fix();
    server.order("units/1/requeue");
    assert_eq!(column(&server.items("queues/inbound/Q/units"), "tid"), json!(["3", "1"]));
    server.order("units/3/release");
    let by = |action| json!({"action": action, "principal": "admin", "reason": "a test"});
    server.becomes("1", "done").has(json!({"actions": [by("park"), by("requeue")]}));
    assert_eq!(server.trail(), json!(["2", "3", "1"]));
}

#[test]
fn a_callers_resend_after_an_edit_or_a_discard_runs_nothing() {
    let mut server = system("here");
    let units = [broken("edited").queued(&["A"]), broken("discarded").queued(&["B"])];
    server.commit(units.clone());
    server.reaches("usage", json!({"by_status": {"failed": 2}}));
    let misfit = json!({"calls": [{"function": "probe.append", "args": {"list": 1}}]});
    server.post("units/edited/edit", misfit).refused(400, "bad_arguments", "list");
    let edited = server.post("units/edited/edit", json!({"calls": mark("new")["calls"]})).expect(200);
    edited
        .has(json!({"status": "failed", "calls": mark("new")["calls"], "actions": [{"old_calls": units[0]["calls"]}]}));
    server.order("units/edited/retry?wait=100s").has(json!({"status": "done"}));
    server.post("units/discarded/discard", json!({})).refused(400, "bad_request", "reason");
    server.order("units/discarded/discard").has(json!({"status": "discarded", "calls": units[1]["calls"]}));
    server.fix();
    server.kill_and_restart();

    let repeat = |status| json!({"status": status, "duplicate": true});
    server.submit(units).body.has(json!({"units": [repeat("done"), repeat("discarded")]}));
    let as_edited = mark("new").queued(&["A"]).with(json!({"tid": "edited"}));
    server.submit([as_edited]).refused(422, "tid_reused", "other content");
    server.drained();
    assert_eq!(server.trail(), json!(["new"]));
}

#[test]
fn purge_erases_payload_results_and_log_but_not_the_tid() {
    let server = system("here");
    let calls = json!([
        {"function": "probe.log", "args": {"message": "secret"}},
        {"function": "probe.shout", "args": {"text": "secret"}},
    ]);
    let secret = json!({"tid": "1", "calls": calls, "hold": true});
    server.commit([secret.clone()]);
    server.post("units/1/purge", json!({})).refused(409, "wrong_state", "a finished one");
    server.post("units/1/edit", json!({"calls": calls})).expect(200);
    server
        .order("units/1/release?wait=100s")
        .has(json!({"results": [null, "SECRET"], "attempts": [{"log": ["secret"]}]}));
    let purged = server.order("units/1/purge");
    assert!(!purged.to_string().to_lowercase().contains("secret"), "{purged}");
    server.submit([secret]).expect(200).has(json!({"units": [{"duplicate": true, "purged": true}]}));
}

#[test]
fn a_running_unit_can_only_be_cancelled_and_then_leaves_nothing() {
    let server = system("here");
    let calls = json!([mark("1")["calls"][0], endless("1")["calls"][0]]);
    server.commit([json!({"tid": "1", "calls": calls, "queues": ["Q"]})]);
    server.becomes("1", "running");
    for action in ["retry", "release", "park", "requeue", "discard", "purge", "resend"] {
        server.post(&format!("units/1/{action}"), json!({"reason": "x"})).refused(409, "wrong_state", "is running");
    }
    server.order("units/1/cancel?wait=100s").has(json!({"status": "failed", "error": "cancelled by admin: a test"}));
    assert_eq!(server.trail(), json!([]));
}

#[test]
fn each_action_in_bulk_counts_in_a_dry_run_and_is_audited_when_it_is_real() {
    let server = system("here");
    server.order("registrations/*/deregister");
    let held = |tid: &str| broken(tid).queued(&[tid]).with(json!({"hold": true}));
    server.commit(["A1", "A2", "B1"].map(held));
    let operator = server.with_token(&token(&server, "olga", "operator"));
    operator.post("bulk/units/park", json!({})).refused(400, "bad_request", "say which");
    for (action, before, after) in [
        ("release", "held", "queued"),
        ("park", "queued", "parked"),
        ("requeue", "parked", "failed"),
        ("retry", "failed", "failed"),
        ("discard", "failed", "discarded"),
        ("purge", "discarded", "discarded"),
    ] {
        if action == "requeue" {
            server.order("registrations/*/register");
        }
        let (path, filter) =
            (format!("bulk/units/{action}"), json!({"queue": "A*", "status": before, "reason": "night"}));
        let units = server.show("units");
        let dry_run = operator.post(&path, filter.clone().with(json!({"dry_run": true}))).expect(200);
        dry_run.has(json!({"dry_run": true, "matched": 2, "count": 2}));
        assert_eq!(server.show("units"), units);
        operator.post(&path, filter).expect(200).has(json!({"count": 2}));
        server.reaches("units", json!({"items": [{"status": after}, {"status": after}, {"status": "held"}]}));
        let entry = json!({"principal": "olga", "reason": "night"});
        server.show(&format!("log?action={action}")).has(json!({"items": [entry, entry]}));
    }
    let refused = operator.post("bulk/units/retry", json!({"function": "probe.*"})).expect(200);
    refused.has(json!({"matched": 1, "count": 0}));
    assert!(refused["refusals"][0].as_str().unwrap().contains("`B1` is held"), "{refused}");
}

#[test]
fn discarding_a_long_queue_in_bulk_lets_none_of_it_run() {
    let server = system("here");
    server.commit([broken("head").queued(&["Q"])]);
    server.commit((0..1000).map(|n| mark(&n.to_string()).queued(&["Q"])));
    server.becomes("head", "failed");
    server.post("bulk/units/discard", json!({"queue": "Q", "reason": "x"})).expect(200).has(json!({"count": 1001}));
    assert_eq!(server.trail(), json!([]));
}

#[test]
fn the_log_is_filtered_paged_and_followed() {
    let server = system("here");
    server.commit([broken("1").queued(&["ORDER_1"])]);
    server.becomes("1", "failed");
    server.with_token(&token(&server, "olga", "operator")).order("units/1/park");
    server.order("queues/inbound/OTHER/lock");
    let (failed, parked) = (json!({"level": "error", "tid": "1"}), json!({"message": "olga parked 1"}));
    for (query, entries) in [
        ("level=warning", json!([failed])),
        ("tid=1", json!([parked, failed])),
        ("queue=ORDER_*&audit=true", json!([parked])),
        ("principal=olga", json!([parked])),
        ("text=flag", json!([failed])),
        ("destination=T", json!([])),
        ("since=2100-01-01T00:00:00Z", json!([])),
    ] {
        server.show(&format!("log?{query}")).has(json!({"items": entries}));
    }
    let first = server.show("log?tid=1&limit=1");
    server.show(&format!("log?tid=1&cursor={}", first["next"].as_str().unwrap())).has(json!({"items": [failed]}));

    let follow = format!("log?tid=1&after={}&wait=100s", first["items"][0]["id"]);
    std::thread::scope(|scope| {
        let api: &crate::support::Api = &server;
        let follower = scope.spawn(move || api.show(&follow));
        server.order("queues/inbound/OTHER/unlock");
        server.order("units/1/discard");
        follower.join().unwrap().has(json!({"items": [{"action": "discard"}]}));
    });
}
