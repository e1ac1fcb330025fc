//! Each limit refuses by name, and a guest that misbehaves fails alone while the server's memory stays bounded.

use std::thread;

use serde_json::{Value, json};

use crate::support::{Server, guest, short::*, until};

#[test]
fn the_default_limits_are_those_of_the_manual() {
    let limits = Server::start().get("system").expect(200)["limits"].take();
    let manual = std::fs::read_to_string(crate::support::repository().join("docs/server.md")).unwrap();
    for (name, value) in limits.as_object().unwrap() {
        let value = value.as_str().map_or(value.to_string(), |text| text.replace(".0 ", " "));
        assert_has(&manual, &format!("| `{name}` | {value} |"));
    }
}

#[test]
fn a_request_over_a_limit_is_refused_by_its_name() {
    let server = serving("[limits]\nrequest_body = \"2MiB\"\nmodule = \"1MiB\"", &["probe"]);
    let (call, long) = (json!({"function": "probe.whoami"}), "x".repeat(129));
    let plain = json!({"calls": [call]});
    let deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    let queues = Value::from_iter((0..1001).map(|n| n.to_string()));
    for (units, status, code, limit) in [
        (vec![unit("", &[], "probe.log", json!({"message": "x".repeat(2 << 20)}))], 413, "too_large", "`request_body`"),
        (vec![plain.clone(); 10_001], 413, "too_large", "`units_in_commit`"),
        (vec![json!({"calls": vec![call; 1001]})], 413, "too_large", "`calls_in_unit`"),
        (vec![with(plain.clone(), "queues", queues)], 413, "too_large", "`queues_in_unit`"),
        (
            vec![with(plain.clone(), "queues", Value::from_iter((0..1000).map(|n| n.to_string()))); 101],
            413,
            "too_large",
            "`queues_in_commit`",
        ),
        (vec![with(plain.clone(), "queues", ["tidegate.alerts"])], 400, "bad_request", "reserved for alerts"),
        (vec![with(plain.clone(), "tid", &*long)], 400, "bad_request", "`name_length`"),
        (vec![with(plain.clone(), "queues", [&*long])], 400, "bad_request", "`name_length`"),
        (vec![unit("", &[], "probe.log", json!({"message": deep}))], 400, "bad_arguments", "`json_depth`"),
    ] {
        server.submit(units).refused(status, code, limit);
    }
    server.upload_bytes("big", vec![0; (1 << 20) + 1]).refused(413, "too_large", "`module`");
    assert!(server.items("units").is_empty());
    server.submit([unit(&long[1..], &[&long[1..]], "probe.whoami", json!({}))]).expect(202);
    server.call("probe.get", json!({"table": long[1..], "key": "k".repeat(1024)}));
    fails(&server, "probe.get", json!({"table": long, "key": ""}), "`name_length`");
    fails(&server, "probe.get", json!({"table": "t", "key": "k".repeat(1025)}), "`table_key`");
    fails(&server, "probe.get", json!({"table": "t\0u", "key": ""}), "control characters");
}

#[test]
fn each_misbehaving_guest_fails_alone() {
    let limits = "[limits]\nunit_memory = \"32MiB\"\nunit_writes = \"8MiB\"\nrequest_body = \"4MiB\"\nenqueued_by_unit = 100\nchain_length = 50";
    let server = serving(limits, &["ledger"]);
    let rogue = tenant(&server, "rogue", json!({}));
    rogue.upload("rogue");
    // No memory of the four is over the limit by itself.
    let fill = |n| {
        format!(
            "(drop (memory.grow {n} (i32.const 200))) (memory.fill {n} (i32.const 0) (i32.const 1) (i32.const 13107200))"
        )
    };
    let memories = component(&"(memory 0)".repeat(4), &(String::from_iter((0..4).map(fill)) + "i32.const 0"));
    rogue.upload_bytes("memories", memories).expect(200);
    let handles = wat::parse_str(
        r#"(component
            (type $r (resource (rep i32)))
            (core func $new (canon resource.new $r))
            (core module $m (import "" "new" (func $new (param i32) (result i32)))
                (func (export "run") (loop (drop (call $new (i32.const 0))) (br 0))))
            (core instance $i (instantiate $m (with "" (instance (export "new" (func $new))))))
            (func (export "run") (canon lift (core func $i "run"))))"#,
    );
    rogue.upload_bytes("handles", handles.unwrap()).expect(200);

    let before = peak_mib(&server);
    for (function, args, words) in [
        ("rogue.recurse", json!({}), "recursion is too deep"),
        ("rogue.hog", json!({}), "`unit_memory`"),
        ("memories.run", json!({}), "`unit_memory`"),
        ("handles.run", json!({}), "open handles"),
        ("rogue.huge-result", json!({"megabytes": 9}), "`request_body`"),
        ("rogue.huge-result", json!({"megabytes": 2000}), "`unit_memory`"),
        ("rogue.endless-writes", json!({}), "`unit_writes`"),
        ("rogue.endless-reads", json!({}), "`unit_memory`"),
        ("rogue.endless-enqueue", json!({}), "`enqueued_by_unit`"),
    ] {
        fails(&rogue, function, args, words);
        server.call("ledger.post", json!({"account": "a", "amount": 1}));
        assert!(peak_mib(&server) < before + 150, "{function} took it from {before} to {} MiB", peak_mib(&server));
    }
    assert!(rogue.items("tables").is_empty());

    rogue.call("rogue.chain", json!({"n": 0}));
    let last = crate::support::eventually("the chain breaks", || {
        rogue.items("units?status=failed&function=rogue.chain").pop()
    });
    assert_has(last["error"].as_str().unwrap(), "`chain_length`");
    assert_eq!(rogue.items("units?status=done").len(), 50);
}

#[test]
fn the_time_limit_ends_an_endless_log_and_an_endless_start() {
    let server = serving("[limits]\nunit_run_time = \"1s\"", &["rogue"]);
    let before = peak_mib(&server);
    let log = fails(&server, "rogue.endless-log", json!({}), "`unit_run_time`")["attempts"][0]["log"].to_string();
    assert!(log.len() < 66 << 10 && log.contains("`unit_log`") && peak_mib(&server) < before + 50);
    server.upload_bytes("start", component("(func $s (loop (br 0))) (start $s)", "i32.const 0")).expect(200);
    fails(&server, "start.run", json!({}), "`unit_run_time`");
}

#[test]
fn hogs_together_stay_within_the_memory_for_guests() {
    let server = serving("guest_memory = \"128MiB\"\nworkers = 4\n[limits]\nunit_memory = \"32MiB\"", &["rogue"]);
    let before = peak_mib(&server);
    server.submit((0..40).map(|_| unit("", &[], "rogue.hog", json!({})))).expect(202);
    until("all have failed", || server.items("units?status=failed").len() == 40);
    assert!(peak_mib(&server) < before + 160, "from {before} to {} MiB", peak_mib(&server));
}

#[test]
fn after_ten_thousand_traps_the_server_has_its_full_capacity() {
    let server =
        serving("guest_memory = \"128MiB\"\n[limits]\nunit_memory = \"32MiB\"\nunit_run_time = \"1h\"", &["rogue"]);
    server.submit((0..10_000).map(|_| unit("", &[], "rogue.trap", json!({})))).expect(202);
    until("all have trapped", || server.get("usage").expect(200)["by_status"]["failed"] == 10_000);
    assert_has(server.items("units?status=failed")[0]["error"].as_str().unwrap(), "the guest trapped");
    // Seven instances and this one are all that half of `guest_memory` holds.
    server.submit((0..7).map(|_| unit("", &[], "rogue.spin", json!({})))).expect(202);
    until("they run", || server.get("usage").expect(200)["running"] == 7);
    assert_eq!(server.call("rogue.huge-result", json!({"megabytes": 0})), "");
}

#[test]
fn a_module_that_is_slow_or_large_to_compile_is_refused() {
    let server = Server::with_config("[limits]\ncompile_time = \"300ms\"");
    server.upload_bytes("slow", guest("inventory")).refused(400, "bad_module", "`compile_time`");
    assert!(server.items("modules").is_empty());
    let server = Server::with_config("[limits]\ncompile_memory = \"32MiB\"");
    server.upload_bytes("large", guest("inventory")).refused(400, "bad_module", "`compile_memory`");
    assert!(server.items("modules").is_empty());
}

#[test]
fn large_listings_count_against_the_memory_for_requests_while_they_are_made() {
    let server =
        serving("request_memory = \"32MiB\"\n[limits]\nrequest_body = \"4MiB\"\nmodule = \"1MiB\"", &["probe"]);
    for batch in 0..16 {
        let put = |n| json!({"function": "probe.put", "args": {"table": "t", "key": format!("{batch}-{n}"), "value": "x".repeat(16_000)}});
        server.post("units?wait=100s", json!({"units": [{"calls": Value::from_iter((0..200).map(put))}]})).expect(200);
    }
    server.post("system/checkpoint", json!({})).expect(200);
    let before = peak_mib(&server);
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let page = server.get("tables/t?limit=10000");
                assert!(page.status == 200 || page.text.contains("`request_memory`"), "{:.200}", page.text);
            });
        }
    });
    assert!(peak_mib(&server) < before + 200, "from {before} to {} MiB", peak_mib(&server));
    let page = server.get("tables/t?limit=10000").expect(200);
    assert!(page["next"].is_string() && page["items"][0]["size"] == 16_000);
}

/// A component with `count` functions, each of which takes a list of `item`.
fn taking(item: &str, count: usize) -> Vec<u8> {
    let export = |n| format!(r#"(export "f{n}" (func $f))"#);
    wat::parse_str(format!(
        r#"(component
            (core module $m (memory (export "memory") 1) (func (export "f") (param i32 i32))
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 0))
            (core instance $i (instantiate $m))
            (type $inner {item}) (export $item "item" (type $inner))
            (func $f (param "items" (list $item))
                (canon lift (core func $i "f") (memory (core memory $i "memory")) (realloc (core func $i "realloc"))))
            {})"#,
        String::from_iter((0..count).map(export))
    ))
    .unwrap()
}

#[test]
fn signatures_cannot_make_a_small_call_or_upload_cost_the_server_much() {
    let server = Server::start();
    let record = |fields: usize, name_length: usize| {
        let field = |n| format!(r#"(field "{n:x>name_length$}" (option u8))"#);
        format!("(record {})", String::from_iter((0..fields).map(field)))
    };
    // The host makes a copy of a field's name for each value, even one that JSON leaves out.
    for (item, words) in [(record(1, 50_000), "longer than 128 bytes"), (record(1001, 8), "more than 1000")] {
        server.upload_bytes("m", taking(&item, 1)).expect(200);
        server.post("call/m.f0", json!({"items": []})).refused(400, "not_callable", words);
    }
    server.upload_bytes("m", taking(&record(1000, 128), 1)).expect(200);
    server.call("m.f0", json!({"items": [{}]}));
    server.post("call/m.f0", json!({"items": vec![json!({}); 3000]})).refused(413, "too_large", "`unit_memory`");
    server.upload_bytes("m", taking(&record(1, 8), 1001)).refused(400, "bad_module", "more than 1000 functions");

    let wordy = taking(&record(1000, 128), 12);
    server.upload_bytes("one", wordy.clone()).expect(200);
    server.upload_bytes("two", wordy.clone()).expect(200);
    server.upload_bytes("three", wordy).refused(413, "too_large", "signatures");
}

#[test]
fn results_that_a_guest_keeps_waiting_count_against_the_memory_for_guests() {
    let server =
        Server::with_config("guest_memory = \"128MiB\"\n[limits]\nunit_memory = \"64MiB\"\nunit_run_time = \"500ms\"");
    // A million numbers take 2 MB in the guest, and 48 MB in the host until `post-return` has ended.
    let module = wat::parse_str(
        r#"(component
            (core module $m (memory (export "memory") 32) (data (i32.const 4) "\40\42\0f\00")
                (func (export "run") (result i32) i32.const 0)
                (func (export "spin") (param i32) (loop (br 0))))
            (core instance $i (instantiate $m))
            (func (export "run") (result (list u16))
                (canon lift (core func $i "run") (memory (core memory $i "memory")) (post-return (core func $i "spin")))))"#,
    );
    server.upload_bytes("m", module.unwrap()).expect(200);
    let before = peak_mib(&server);
    server.submit((0..7).map(|_| unit("", &[], "m.run", json!({})))).expect(202);
    until("all have failed", || server.items("units?status=failed").len() == 7);
    assert_has(server.items("units")[0]["error"].as_str().unwrap(), "`unit_run_time`");
    assert!(peak_mib(&server) < before + 200, "from {before} to {} MiB", peak_mib(&server));
}

#[test]
fn no_more_units_start_while_the_arguments_of_those_running_fill_a_units_memory() {
    let server = serving("[limits]\nunit_memory = \"8MiB\"\nunit_run_time = \"1h\"", &["rogue", "probe"]);
    let calls =
        json!([{"function": "rogue.spin"}, {"function": "probe.log", "args": {"message": "x".repeat(2 << 20)}}]);
    server.submit(vec![json!({"calls": calls}); 10]).expect(202);
    for left in [10, 6] {
        until("four run", || server.get("usage").expect(200)["running"] == 4);
        assert_eq!(server.items("units?status=queued").len(), left - 4);
        server.post("bulk/units/cancel", json!({"status": "running"})).expect(200);
        until("they have failed", || server.items("units?status=failed").len() == 14 - left);
    }
}

#[test]
fn requests_that_wait_for_one_unit_do_not_hold_the_results_of_the_others() {
    let server = serving("", &["rogue"]);
    let big = unit("big", &[], "rogue.huge-result", json!({"megabytes": 8}));
    server.post("units?wait=100s", json!({"units": [big]})).expect(200);
    server.post("system/checkpoint", json!({})).expect(200);
    let held = with(unit("", &[], "rogue.huge-result", json!({"megabytes": 0})), "hold", true);
    let (before, commit) = (peak_mib(&server), json!({"units": [big, held]}));
    let peak = thread::scope(|scope| {
        let waiters = Vec::from_iter((0..40).map(|_| scope.spawn(|| server.post("units?wait=100s", commit.clone()))));
        until("all wait", || server.items("units?status=held").len() == 40);
        let peak = peak_mib(&server);
        server.post("bulk/units/release", json!({"status": "held"})).expect(200);
        for waiter in waiters {
            let units = waiter.join().unwrap().expect(200)["units"].take();
            assert_eq!([0, 1].map(|index| units[index]["results"][0].as_str().unwrap().len()), [8 << 20, 0]);
        }
        peak
    });
    assert!(peak < before + 100, "from {before} to {peak} MiB");
}
