//! A disk that takes no more: nothing is lost, the operator can go on working, and service resumes by itself.

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use super::{cli, mark, on_redb, run, stop, trail};
use crate::support::{Server, eventually, short::*, until};

/// The server can then write nothing beyond that byte of any file.
fn limit_file_size(server: &Server, bytes: Option<u64>) {
    let pid = Pid::from_raw(server.pid() as i32);
    prlimit(pid, Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

fn wait_for_looks(server: &Server) {
    until("the store can be read", || server.get("usage").status == 200);
}

fn run_once_there_is_room(server: &Server, unit: Value) {
    let send = || server.post("units?wait=100s", json!({"units": [unit]}));
    eventually("service resumes", || Some(send()).filter(|answer| answer.status != 503)).expect(200);
}

#[test]
fn a_disk_that_takes_no_byte_acknowledges_nothing_and_can_still_be_read_and_backed_up() {
    let server = on_redb(&["probe"]);
    run(&server, [mark("1")]);
    server.submit([with(mark("2"), "delay", "1s")]).expect(202);
    // Its rows are erased once more when the store is next opened.
    tenant(&server, "gone", json!({}));
    server.delete("tenants/gone").expect(200);

    limit_file_size(&server, Some(0));
    server.submit([mark("3")]).refused(503, "unavailable", "the same TIDs");
    wait_for_looks(&server);
    server.submit([mark("3")]).refused(503, "unavailable", "the disk is full");
    assert_eq!(trail(&server)[0], "1");
    server.get("units/3").expect(404);
    cli(&server, "backup rescue");
    server.post("units/1/purge", json!({})).refused(503, "unavailable", "only for reading");
    wait_for_looks(&server);

    limit_file_size(&server, None);
    run_once_there_is_room(&server, mark("3"));
    assert_eq!(server.submit([mark("1")]).expect(200)["units"][0]["duplicate"], true);
    assert_eq!(trail(&server), json!(["1", "2", "3"]));
}

#[test]
fn when_the_tables_cannot_grow_the_operator_still_discards_and_purges_and_nothing_is_lost() {
    let mut server = on_redb(&["probe"]);
    server.post("queues/inbound/BULK/lock", json!({})).expect(200);
    run(&server, [mark("1")]);
    let bulky = |n: u32| {
        unit(
            &format!("b{n}"),
            &["BULK"],
            "probe.put",
            json!({"table": "t", "key": n.to_string(), "value": "x".repeat(100_000)}),
        )
    };
    let mut stored = 0;
    let mut grow = |server: &Server| {
        server.submit([bulky(stored)]).expect(202);
        stored += 1;
        server.post("system/checkpoint", json!({})).status == 200
    };
    (0..30).for_each(|_| assert!(grow(&server)));
    limit_file_size(&server, Some(fs::metadata(server.data().join("store/tables.redb")).unwrap().len()));
    until("a checkpoint fails", || !grow(&server));

    wait_for_looks(&server);
    server.submit([mark("2")]).refused(503, "unavailable", "the disk is full");
    assert_eq!(server.get("queues/inbound/BULK").expect(200)["depth"], stored);
    for line in ["unit discard b0 --reason room", "unit purge b0", "unit purge 1", "queue unlock BULK"] {
        cli(&server, line);
    }
    assert!(!server.data().join("reserve").exists());
    assert_eq!(status(&server, "units/b1"), "queued");

    limit_file_size(&server, None);
    run_once_there_is_room(&server, mark("2"));
    server.drained();
    assert_eq!(server.items("tables/t?limit=1000").len() as u32, stored - 1);
    assert_eq!(server.get("units/b0").expect(200)["purged"], true);
    until("the reserve is back", || server.data().join("reserve").exists());
    stop(&mut server);
    assert_has(&cli(&server, "check"), "The store is sound");
}
