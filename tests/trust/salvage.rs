//! `tidegate check` finds what is wrong with a store, and what it salvages can be served again.

use std::{fs, sync::Arc};

use serde_json::json;
use tidegate::{
    engine::restore::check,
    store::{Partition, RedbStore, Store},
};

use super::{cli, cli_fails, mark, on_redb, read_files, restore, run, spoil, stop, trail};
use crate::support::{short::*, until};

#[test]
fn a_damaged_unit_is_salvaged_as_a_failed_one_that_keeps_its_tid_and_its_place() {
    let mut server = on_redb(&["probe"]);
    let acme = tenant(&server, "acme", json!({}));
    acme.upload("probe");
    let fragile = |tid: &str| with(mark("brittle"), "tid", tid);
    run(&acme, [with(fragile("finished"), "calls", json!([{"function": "probe.shout", "args": {"text": "brittle"}}]))]);
    acme.post("registrations/Q/deregister", json!({})).expect(200);
    acme.submit([mark("before"), fragile("hit"), mark("after")]).expect(202);
    assert_has(&cli_fails(&server, "check"), "stop it first");
    stop(&mut server);
    assert_has(&cli(&server, "check"), "The store is sound");
    spoil(&server, "brittle");

    let files = read_files(&server.data().join("store"));
    let output = server.cli().args(["check", "--json"]).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(!output.status.success());
    assert_has(&report["tenants"][0]["faults"].to_string(), "the unit `hit` is lost");
    assert_eq!(report["tenants"][1]["fault_count"], 0);
    assert_has(&cli_fails(&server, "check --tenant acme --salvage rest"), "is in rest");
    assert!(files == read_files(&server.data().join("store")));

    assert_has(&cli(&server, "restore rest --replace"), "the unit `hit` is lost");
    server.start_again();
    cli(&server, "tenant resume acme");
    acme.post("registrations/Q/register", json!({})).expect(200);
    until("the queue has reached it", || status(&acme, "queues/inbound/Q") == "failed");
    assert_eq!([status(&acme, "units/finished"), status(&acme, "units/after")], ["done", "queued"]);
    assert_has(&acme.get("units/hit").text, "lost with a damaged store");
    acme.submit([fragile("hit")]).expect(422);
    acme.post("units/hit/edit", json!({"calls": mark("mended")["calls"]})).expect(200);
    acme.post("units/hit/retry", json!({})).expect(200);
    acme.drained();
    assert_eq!(trail(&acme), json!(["before", "mended", "after"]));
    stop(&mut server);
    assert_has(&cli(&server, "check"), "The store is sound");
}

#[test]
fn a_page_that_is_wiped_out_costs_only_its_rows() {
    let mut server = on_redb(&["probe"]);
    let put = |n: u32| unit("", &[], "probe.put", json!({"table": "t", "key": format!("row-{n:04}"), "value": "1"}));
    run(&server, (0..1000).map(put));
    stop(&mut server);
    let path = server.data().join("store/tables.redb");
    let mut file = fs::read(&path).unwrap();
    let is_hit = |page: &&mut [u8]| memchr::memmem::find(page, b"t\0row-0500").is_some() && page[0] == 1;
    file.chunks_mut(4096).filter(is_hit).for_each(|page| page.fill(0));
    fs::write(path, file).unwrap();

    assert_has(&cli_fails(&server, "check --salvage rest"), "is in rest");
    fs::rename(server.data(), server.folder.path().join("damaged")).unwrap();
    cli(&server, "restore rest");
    server.start_again();
    let rows = server.items("tables/t?limit=1000");
    assert!((800..1000).contains(&rows.len()), "{}", rows.len());
    assert_eq!([&rows[0]["key"], &rows[rows.len() - 1]["key"]], ["row-0000", "row-0999"]);
    cli(&server, "backup again");
    restore(&mut server, "again --replace");
}

#[test]
fn the_check_notices_any_one_row_that_is_missing_and_mends_the_rest_around_it() {
    let mut server = on_redb(&[]);
    server.upload("probe");
    server.put("destinations/T", json!({"url": server.url, "registered": false})).expect(200);
    server.post("registrations/Q/deregister", json!({})).expect(200);
    run(&server, [unit("logs", &[], "probe.log", json!({"message": "large".repeat(200)}))]);
    let units = [
        with(mark("two"), "queues", json!(["Q", "R"])),
        with(mark("held"), "hold", true),
        with(with(mark("later"), "queues", json!(["L"])), "delay", "1000h"),
        with(mark("out"), "destinations", json!(["T"])),
    ];
    server.submit(units).expect(202);
    stop(&mut server);
    let store: Arc<dyn Store> = Arc::new(RedbStore::open(&server.data().join("store"), 1 << 20).unwrap());
    let open = || Partition::recover(store.clone(), 1).unwrap();
    assert_eq!(check(&open()).unwrap().listed, []);
    // The totals, and all from the TIDs to the due times.
    for space in [1, 3, 4, 5, 6, 7, 8, 9, 10, 11] {
        let rows = open().rows(&[space], &[], 100).unwrap();
        assert!(!rows.is_empty(), "the key space {space} is empty");
        for (key, _) in rows {
            let mut db = open();
            db.delete(key.clone()).unwrap();
            let first = check(&db).unwrap().listed;
            assert!(first.iter().any(|finding| space == 1 || !finding.text.contains("bytes")), "{key:?}: {first:?}");
            (0..6).for_each(|_| check(&db).unwrap().mend(&mut db).unwrap());
            let last = check(&db).unwrap();
            assert_eq!((last.listed, last.units), (vec![], 5), "{key:?}");
        }
    }
}

#[test]
fn a_damaged_setting_keeps_only_its_own_tenant_closed() {
    let mut server = on_redb(&["probe"]);
    let acme = tenant(&server, "acme", json!({}));
    acme.put("destinations/brittle", json!({"kind": "pull", "alert_after": "1h 2m 3s"})).expect(200);
    stop(&mut server);
    spoil(&server, "1h 2m 3s");
    server.start_again();
    run(&server, [mark("served")]);
    acme.get("usage").expect(503);
}
