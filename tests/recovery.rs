//! A store that is short of room, or is not what was written, gives a refusal and never a wrong answer.

use std::fs;

use serde_json::json;

use crate::{
    support::{Server, short::*, until},
    trust::{on_redb, spoil, stop},
};

fn posting(n: u64) -> serde_json::Value {
    json!({"units": [unit(&format!("t{n}"), &["Q"], "ledger.post", json!({"account": "a", "amount": 1}))]})
}

fn refusal_to_start(server: &Server) -> String {
    complaint(server.cli().args(["serve", "--listen", "127.0.0.1:0"]))
}

#[test]
fn a_file_from_another_time_or_another_store_is_refused() {
    let (mut server, mut other) = (on_redb(&["ledger"]), on_redb(&[]));
    let files = ["journal.redb", "tables.redb"];
    let read = |server: &Server| files.map(|file| fs::read(server.data().join("store").join(file)).unwrap());
    assert!(server.terminate().success() && other.terminate().success());
    let (older, foreign) = (read(&server), read(&other));
    server.start_again();
    (1..=3).for_each(|n| drop(server.post("units?wait=60s", posting(n)).expect(200)));
    assert!(server.terminate().success());
    let current = read(&server);

    for (index, path) in files.map(|file| server.data().join("store").join(file)).iter().enumerate() {
        for (wrong, words) in [(&older, "the journal lacks position"), (&foreign, "different stores")] {
            fs::write(path, &wrong[index]).unwrap();
            assert_has(&refusal_to_start(&server), words);
        }
        fs::write(path, &current[index]).unwrap();
    }
    server.start_again();
    assert_eq!(row(&server, "accounts", "a")["balance"], 3);
}

#[test]
fn a_damaged_row_is_refused_and_the_others_are_served() {
    let mut server = on_redb(&["probe"]);
    for (key, value) in [("damaged", "pay 100 to the account"), ("whole", "7")] {
        server.call("probe.put", json!({"table": "t", "key": key, "value": value}));
    }
    damage(&mut server, "pay 100");
    server.get("tables/t/damaged").refused(503, "damaged", "wrong checksum");
    fails(&server, "probe.get", json!({"table": "t", "key": "damaged"}), "wrong checksum");
    assert_eq!(row(&server, "t", "whole"), 7);
}

fn damage(server: &mut Server, text: &str) {
    stop(server);
    spoil(server, text);
    server.start_again();
}

#[test]
fn a_damaged_unit_stops_no_other_tenant_and_a_damaged_payload_no_other_queue() {
    let mut server = on_redb(&["probe"]);
    let other = tenant(&server, "other", json!({}));
    other.upload("probe");
    // A small payload is part of its unit's record, and a large one has a row of its own.
    for (api, message) in [(&other, "marked".into()), (&*server, "marked".repeat(200))] {
        api.post("registrations/Q/deregister", json!({})).expect(200);
        api.submit([unit("u", &["Q"], "probe.log", json!({"message": message}))]).expect(202);
    }
    damage(&mut server, "marked");

    until("the other tenant is closed", || server.log().contains("the tenant `other`: the store is damaged"));
    server.post("registrations/Q/register", json!({})).expect(200);
    until("the unit has failed", || status(&server, "queues/inbound/Q") == "failed");
    until("the other tenant was reopened", || server.log().matches("the tenant `other`").count() > 1);
    assert_eq!(server.call("probe.shout", json!({"text": "well"})), "WELL");
    assert!(!server.log().contains("reopening the store") && !server.log().contains("the tenant `default`"));
}

#[test]
fn the_last_of_the_disk_is_kept_for_checkpoints_and_operators() {
    let mut server = on_redb(&["ledger"]);
    server.submit([with(posting(1)["units"][0].take(), "hold", true)]).expect(202);
    assert!(server.terminate().success());
    fs::write(server.folder.path().join("tidegate.toml"), "checkpoint_after = \"1000PiB\"").unwrap();
    server.start_again();

    server.post("units", posting(2)).refused(503, "unavailable", "kept for checkpoints");
    assert_eq!(server.post("units/t1/release?wait=60s", json!({})).expect(200)["status"], "done");
}
