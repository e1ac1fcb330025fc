//! Why a queue stands or moves: statuses, `blocked_by`, holds, due times, locks and steps.

use serde_json::json;

use super::kit::*;

#[test]
fn each_queue_says_why_it_stands_and_names_the_root_of_the_wait() {
    let server = system("here");
    server.put("registrations/RETRYING", json!({"pause": "1h"})).expect(200);
    server.order("registrations/OFF/deregister");
    server.order("queues/inbound/LOCKED/lock");
    server.commit([
        broken("root").queued(&["FAILED"]),
        mark("both").queued(&["FAILED", "NEAR"]),
        mark("far").queued(&["FAR", "NEAR"]),
        mark("held").queued(&["HELD"]).with(json!({"hold": true})),
        mark("behind-held").queued(&["HELD"]),
        mark("due").queued(&["SCHEDULED"]).with(json!({"not_before": FAR_FUTURE})),
        mark("behind-due").queued(&["SCHEDULED"]),
        unit("again", "probe.retry", json!({"message": "busy"})).queued(&["RETRYING"]),
        mark("locked").queued(&["WITH_LOCKED", "LOCKED"]),
        mark("off").queued(&["WITH_OFF", "OFF"]),
        endless("long").queued(&["RUNNING"]),
        mark("free").queued(&["FREE"]),
    ]);
    let root = json!({"queue": "FAILED", "status": "failed", "unit": "root", "error": BROKEN});
    for (queue, status, blocked_by) in [
        ("FAILED", "failed", root.clone()),
        ("NEAR", "waiting", root.clone()),
        ("FAR", "waiting", root),
        ("HELD", "held", json!({"unit": "held"})),
        ("SCHEDULED", "scheduled", json!({"unit": "due"})),
        ("RETRYING", "retrying", json!({"unit": "again", "error": "busy"})),
        ("LOCKED", "locked", json!({"queue": "LOCKED"})),
        ("WITH_LOCKED", "waiting", json!({"queue": "LOCKED", "status": "locked"})),
        ("OFF", "unregistered", json!({"queue": "OFF"})),
        ("WITH_OFF", "waiting", json!({"queue": "OFF", "status": "unregistered"})),
        ("RUNNING", "running", json!(null)),
    ] {
        server.reaches(&format!("queues/inbound/{queue}"), json!({"status": status, "blocked_by": blocked_by}));
    }
    server.order("units/long/cancel");
    server.becomes("free", "done");
    assert_eq!(server.trail(), json!(["free"]));
    assert_eq!(server.items("queues/inbound?name=FREE").len(), 0);
    assert_eq!(
        column(&server.items("queues/inbound?name=WITH_*&status=waiting"), "name"),
        json!(["WITH_LOCKED", "WITH_OFF"])
    );

    server.fix();
    server.order("queues/inbound/FAILED/retry");
    server.becomes("far", "done");
    assert_eq!(server.trail(), json!(["free", "root", "both", "far"]));
}

#[test]
fn a_unit_that_is_not_yet_due_keeps_its_place_and_then_runs_unattended() {
    let mut server = system("here");
    server.commit([mark("later").queued(&["Q"]).with(json!({"delay": "700ms"})), mark("next").queued(&["Q"])]);
    server.kill_and_restart();
    server.becomes("next", "done");
    assert_eq!(server.trail(), json!(["later", "next"]));
    let later = server.show("units/later");
    let time = |value: &serde_json::Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time(&later["attempts"][0]["started_at"]) >= time(&later["not_before"]), "{later}");
}

#[test]
fn a_failed_unit_that_unqueues_itself_lets_its_queues_move_on() {
    let server = system("here");
    let first = broken("first").queued(&["A", "B"]).with(json!({"on_failure": "unqueue"}));
    server.commit([first, mark("next").queued(&["A", "B"])]);
    server.becomes("next", "done");
    server.show("units?unqueued=true&status=failed").has(json!({"items": [{"tid": "first"}]}));
    server.fix();
    server.order("units/first/retry?wait=100s").has(json!({"status": "done"}));
    assert_eq!(server.trail(), json!(["next", "first"]));
}

#[test]
fn locks_holds_and_attempt_counts_survive_a_kill() {
    let mut server = system("here");
    server.put("registrations/AGAIN", json!({"pause": "1h", "attempts": 2})).expect(200);
    server.order("queues/inbound/ORDER_*/lock");
    server.commit([
        mark("held").queued(&["H"]).with(json!({"hold": true})),
        unit("again", "probe.retry", json!({"message": "busy"})).queued(&["AGAIN"]),
    ]);
    let before = server.becomes("again", "retrying");
    server.kill_and_restart();

    server.commit([mark("new").queued(&["ORDER_NEW"])]);
    server.let_scheduler_pass();
    assert_eq!(server.show("units/again"), before);
    server.show("locks").has(json!({"items": [{"pattern": "ORDER_*", "locked_by": "admin", "reason": "a test"}]}));
    assert_eq!(column(&server.items("queues/inbound"), "status"), json!(["retrying", "held", "locked"]));
    server.post("queues/inbound/ORDER_NEW/unlock", json!({})).refused(409, "wrong_state", "`ORDER_*`");
    server.order("queues/inbound/ORDER_*/unlock");
    server.becomes("new", "done");
    server.order("units/held/release?wait=100s");
    assert_eq!(server.trail(), json!(["new", "held"]));
}

#[test]
fn a_draining_lock_lets_only_the_units_already_there_run() {
    let server = system("here");
    server.commit([mark("1").queued(&["Q"]).with(json!({"hold": true})), mark("2").queued(&["Q"])]);
    server.order("queues/inbound/Q/lock?drain=true");
    server.commit([mark("3").queued(&["Q"])]);
    server.order("units/1/release");
    server.reaches("queues/inbound/Q", json!({"status": "locked", "depth": 1}));
    for action in ["step", "activate"] {
        server.post(&format!("queues/inbound/Q/{action}"), json!({})).refused(409, "wrong_state", "locked");
    }
    assert_eq!(server.trail(), json!(["1", "2"]));
    server.order("queues/inbound/Q/unlock");
    server.becomes("3", "done");
}

#[test]
fn step_runs_so_many_units_and_activate_those_that_are_there_now() {
    let server = system("here");
    server.order("registrations/Q/deregister");
    server.commit(["1", "2", "3", "4", "5"].map(|tid| mark(tid).queued(&["Q"])));
    server.order("queues/inbound/Q/step?wait=100s").has(json!({"depth": 4, "status": "unregistered"}));
    server.order("queues/inbound/Q/step?count=2&wait=100s").has(json!({"depth": 2}));
    server.order("queues/inbound/Q/activate?wait=100s").has(json!({"depth": 0}));
    server.commit([mark("6").queued(&["Q"])]);
    server.commit(["7", "8"].map(|tid| mark(tid).queued(&["H"]).with(json!({"hold": true}))));
    server.order("queues/inbound/H/step?wait=100s").has(json!({"depth": 1, "status": "held"}));
    assert_eq!(server.trail(), json!(["1", "2", "3", "4", "5", "7"]));
}

#[test]
fn queues_are_acted_on_in_bulk_by_pattern_and_status() {
    let server = system("here");
    server.commit(["A1", "A2", "B1"].map(|name| broken(name).queued(&[name])));
    server.commit(["h1", "h2", "h3"].map(|tid| mark(tid).queued(&["A3"]).with(json!({"hold": true}))));
    server.reaches("usage", json!({"by_status": {"failed": 3}}));
    server.fix();
    for (action, status, count, statuses_after) in [
        ("lock", "held", 1, json!(["failed", "failed", "locked", "failed"])),
        ("unlock", "locked", 1, json!(["failed", "failed", "held", "failed"])),
        ("retry", "failed", 2, json!(["held", "failed"])),
        ("step", "held", 1, json!(["held", "failed"])),
        ("activate", "held", 1, json!(["failed"])),
    ] {
        let (path, filter) = (format!("bulk/queues/{action}"), json!({"name": "A*", "status": status}));
        let before = server.show("queues/inbound");
        server.post(&path, filter.clone().with(json!({"dry_run": true}))).expect(200).has(json!({"count": count}));
        assert_eq!(server.show("queues/inbound"), before);
        server.post(&path, filter).expect(200).has(json!({"count": count, "dry_run": false}));
        crate::support::until(action, || column(&server.items("queues/inbound"), "status") == statuses_after);
        assert_eq!(server.items(&format!("log?action={action}")).len(), count);
    }
}
