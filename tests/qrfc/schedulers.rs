//! The settings and statuses of registrations, as they show from outside.

use serde_json::json;

use super::kit::*;

#[test]
fn max_parallel_bounds_the_queues_that_run_at_once() {
    let server = system("here");
    server.put("registrations/P*", json!({"max_parallel": 2})).expect(200);
    server.commit(["P1", "P2", "P3"].map(|name| endless(name).queued(&[name])));
    server.reaches("registrations/P*", json!({"running": 2, "status": "waiting"}));
    server.let_scheduler_pass();
    let running = server.items("units?status=running");
    assert_eq!((running.len(), server.items("queues/inbound?status=ready").len()), (2, 1));
    server.order(&format!("units/{}/cancel", running[0]["tid"].as_str().unwrap()));
    server.reaches("registrations/P*", json!({"running": 2, "status": "active"}));
    server.post("bulk/units/cancel", json!({"queue": "P*"})).expect(200).has(json!({"count": 2}));
    server.reaches("registrations/P*", json!({"running": 0, "status": "inactive"}));
}

#[test]
fn a_queue_keeps_its_slot_for_its_time_slice_and_no_longer() {
    let server = system("here");
    for (pattern, time_slice, tids) in
        [("L*", "1h", ["LA1", "LA2", "LB1", "LB2"]), ("S*", "0s", ["SA1", "SA2", "SB1", "SB2"])]
    {
        server
            .put(&format!("registrations/{pattern}"), json!({"max_parallel": 1, "time_slice": time_slice}))
            .expect(200);
        server.commit(tids.map(|tid| mark(tid).queued(&[&tid[..2]])));
        server.drained();
    }
    let trail = server.trail();
    let queues: Vec<_> = trail.as_array().unwrap().iter().map(|tid| &tid.as_str().unwrap()[..2]).collect();
    let turns = |queues: &[&str]| queues.chunk_by(|a, b| a == b).count();
    assert_eq!(turns(&queues[..4]), 2, "{trail}");
    assert!(turns(&queues[4..]) > 2, "{trail}");
}

#[test]
fn a_unit_runs_as_the_closest_registration_of_its_first_queue_says() {
    let server = system("here");
    let defaults = json!({"registered": true, "max_parallel": null, "attempts": 30, "pause": "1s", "run_as": null});
    server.show("registrations").has(json!({"items": [defaults.with(json!({"pattern": "*"}))]}));
    for (pattern, who) in [("*", "any"), ("O*", "short"), ("ORDER_*", "long"), ("ORDER_1", "exact")] {
        server.put(&format!("registrations/{pattern}"), json!({"run_as": who})).expect(200);
    }
    let cases: [(&[&str], _); 5] = [
        (&["ORDER_1"], "exact"),
        (&["ORDER_12"], "long"),
        (&["OTHER", "ORDER_1"], "short"),
        (&["order_1"], "any"),
        (&[], "any"),
    ];
    for (index, (queues, who)) in cases.into_iter().enumerate() {
        server.commit([unit(&index.to_string(), "probe.whoami", json!({})).queued(queues)]);
        server.settled(&index.to_string()).has(json!({"principal": "admin", "results": [{"principal": who}]}));
    }
    let operator = server.with_token(&token(&server, "olga", "operator"));
    operator.patch("registrations/O*", json!({"run_as": "root"})).refused(403, "forbidden", "run_as");
    operator.delete("registrations/O*").refused(403, "forbidden", "run_as");
}

#[test]
fn changing_one_setting_for_some_stopped_queues_does_not_start_them() {
    let server = system("here");
    server.put("registrations/ORDER_*", json!({"registered": false, "max_parallel": 3})).expect(200);
    server.commit([mark("1").queued(&["ORDER_1"])]);
    let changed = server.patch("registrations/ORDER_1", json!({"attempts": 5})).expect(200);
    changed.has(json!({"registered": false, "max_parallel": 3, "attempts": 5}));
    server.delete("registrations/ORDER_1").expect(200);
    server.show("queues/inbound/ORDER_1").has(json!({"status": "unregistered"}));
    server.delete("registrations/ORDER_*").expect(200);
    server.becomes("1", "done");
}

#[test]
fn a_unit_fails_when_its_attempts_are_used_up_and_a_retry_gives_it_new_ones() {
    let server = system("here");
    server.put("registrations/Q", json!({"attempts": 3, "pause": "1ms"})).expect(200);
    server.commit([unit("1", "probe.retry-until", json!({"attempt": 6})).queued(&["Q"])]);
    let errors = ["attempt 1 of 6", "attempt 2 of 6", "attempt 3 of 6"].map(|error| json!({"error": error}));
    server.settled("1").has(json!({"status": "failed", "attempts": errors}));
    server.order("units/1/retry?wait=100s").has(json!({"status": "done", "attempt_count": 6}));
}

#[test]
fn registering_without_activation_leaves_the_backlog_until_an_arrival_or_activate() {
    let mut server = system("here");
    for name in ["A", "B"] {
        server.order(&format!("registrations/{name}*/deregister"));
        server.commit([mark(name).queued(&[name])]);
        server.order(&format!("registrations/{name}*/register?activate=false"));
    }
    server.kill_and_restart();
    server.let_scheduler_pass();
    server.show("registrations/A*").has(json!({"registered": true, "status": "inactive"}));
    assert_eq!(server.trail(), json!([]));
    server.commit([mark("A2").queued(&["A2"])]);
    server.becomes("A", "done");
    server.show("units/B").has(json!({"status": "queued"}));
    server.order("registrations/B*/activate");
    server.becomes("B", "done");
}

#[test]
fn a_unit_that_moves_to_another_registration_while_it_runs_is_not_stranded() {
    let server = system("here");
    let slow = json!({"function": "probe.slow-add", "args": {"key": "k", "rounds": u64::MAX}});
    server.commit([json!({"tid": "slow", "calls": [slow]}).queued(&["ORDER_1"])]);
    server.becomes("slow", "running");
    server.put("registrations/ORDER_*", json!({})).expect(200);
    server.let_scheduler_pass();

    // Suspending voids the run, as a conflict would.
    server.patch("tenants/default", json!({"suspended": true})).expect(200);
    server.becomes("slow", "queued");
    server.patch("tenants/default", json!({"suspended": false})).expect(200);
    server.reaches("registrations/ORDER_*", json!({"running": 1}));
}
