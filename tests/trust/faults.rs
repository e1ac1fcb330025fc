//! Faults that other queue systems have had. Those about power loss and attempt counts are with the simulation and
//! the queues.

use std::fs;

use serde_json::json;

use super::{mark, on_redb, run, spoil, stop, trail};
use crate::support::{Server, short::*, until};

#[test]
fn a_tid_is_remembered_through_a_crash_a_purge_a_discard_and_a_checkpoint() {
    let mut server = serving("", &["probe"]);
    let units = [mark("plain"), mark("purged"), with(mark("discarded"), "hold", true)];
    server.submit(units.clone()).expect(202);
    server.settled("purged");
    server.post("units/discarded/discard", json!({"reason": "a test"})).expect(200);
    ["purged", "discarded"]
        .iter()
        .for_each(|tid| drop(server.post(&format!("units/{tid}/purge"), json!({})).expect(200)));
    for _ in ["from the journal", "from the tables"] {
        server.kill_and_restart();
        let repeats = server.submit(units.clone()).body;
        assert_eq!([0, 1, 2].map(|index| &repeats["units"][index]["duplicate"]), [true; 3], "{repeats}");
        server.submit([with(mark("other"), "tid", "purged")]).refused(422, "tid_reused", "other content");
        server.post("system/checkpoint", json!({})).expect(200);
    }
    run(&server, [mark("last")]);
    assert_eq!(trail(&server), json!(["plain", "purged", "last"]));
}

#[test]
fn an_oversized_result_fails_once_and_is_not_retried() {
    let mut server = serving("limits.request_body = '1MiB'", &["rogue", "probe"]);
    server.put("registrations/*", json!({"pause": "1ms"})).expect(200);
    server.submit([unit("huge", &["H"], "rogue.huge-result", json!({"megabytes": 2}))]).expect(202);
    let failed = server.settled("huge");
    assert_eq!((&failed["status"], &failed["attempt_count"]), (&json!("failed"), &json!(1)));
    assert_has(&failed.to_string(), "`request_body`");
    server.kill_and_restart();
    run(&server, [mark("1")]);
    assert_eq!(server.get("units/huge").expect(200), failed);
}

#[test]
fn going_back_to_an_older_version_runs_its_code_at_once_even_where_instances_are_kept() {
    let server = Server::start();
    let upload = |number: u32| server.upload_bytes("m", component("", &format!("i32.const {number}"))).expect(200);
    upload(1);
    server.patch("modules/m", json!({"reuse_instances": true})).expect(200);
    assert_eq!(server.call("m.run", json!({})), 1);
    upload(2);
    assert_eq!(server.call("m.run", json!({})), 2);
    server.patch("modules/m", json!({"active_version": 1})).expect(200);
    assert_eq!(server.call("m.run", json!({})), 1);
    upload(2);
    assert_eq!(server.call("m.run", json!({})), 2);
    upload(1);
    assert_eq!(server.call("m.run", json!({})), 1, "bytes that were uploaded before count as a new version");
}

#[test]
fn a_unit_that_fails_takes_none_of_those_in_its_group_commit_with_it() {
    let mut server = serving("", &["probe"]);
    let nth = |n: u32| {
        let (tid, args) = (n.to_string(), json!({"table": "t", "key": n.to_string()}));
        match n % 4 {
            1 => unit(&tid, &[], "probe.write-then-fail", args),
            3 => unit(&tid, &[], "probe.panic", json!({"message": "no"})),
            _ => unit(&tid, &[], "probe.put", with(args, "value", "1")),
        }
    };
    server.submit((0..200).map(nth)).expect(202);
    for n in 0..200 {
        let unit = server.settled(&n.to_string());
        assert_eq!((&unit["status"], &unit["attempt_count"]), (&json!(["done", "failed"][n % 2]), &json!(1)));
    }
    server.kill_and_restart();
    let keys = server.items("tables/t?limit=1000").into_iter().map(|row| row["key"].as_str().unwrap().parse().unwrap());
    assert_eq!(std::collections::BTreeSet::<u32>::from_iter(keys), (0..200).step_by(2).collect());
}

#[test]
fn a_module_that_cannot_be_loaded_stops_only_its_own_queue_until_it_is_uploaded_again() {
    let mut server = on_redb(&["probe"]);
    let wasm = component(r#"(memory 1) (data (i32.const 0) "soon unreadable")"#, "i32.const 7");
    server.upload_bytes("m", wasm.clone()).expect(200);
    stop(&mut server);
    spoil(&server, "soon unreadable");
    fs::remove_dir_all(server.data().join("cache")).unwrap();
    server.start_again();

    server.submit([unit("stuck", &["M"], "m.run", json!({})), mark("1")]).expect(202);
    until("it says why", || server.get("units/stuck").text.contains("damaged"));
    run(&server, [mark("2")]);
    assert_eq!(trail(&server), json!(["1", "2"]));
    server.upload_bytes("m", wasm).expect(200);
    assert_eq!(server.settled("stuck")["results"][0], 7);
}
