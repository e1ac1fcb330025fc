//! What has expired goes, with nothing left over, and the file uses its space again.

use std::{fs, sync::Arc};

use serde_json::json;
use tidegate::{
    engine::{Config, Engine},
    model::{Name, Principal, Time, log::Actor, tenant::Terms},
    store::{Partition, RedbStore},
};

use super::{cli, on_redb, run, stop};
use crate::support::{Api, short::*, until};

#[test]
fn history_logs_tids_and_receipts_expire_without_a_trace_and_the_file_stops_growing() {
    let mut server = on_redb(&["probe"]);
    let target = tenant(&server, "target", json!({}));
    target.upload("probe");
    server.put("destinations/T", json!({"url": server.url, "token": target.token})).expect(200);
    let tenants = [Api::clone(&server), target];
    let set_history = |history: &str| {
        tenants.iter().for_each(|api| drop(api.patch("settings", json!({"history": history})).expect(200)));
    };
    let stored = || tenants.iter().map(|api| api.get("usage").expect(200)["bytes"].as_u64().unwrap()).sum::<u64>();
    let checkpoint = || server.post("system/checkpoint", json!({})).expect(200);
    let empty = stored();
    let sizes = Vec::from_iter((0..6).map(|round| {
        set_history("1h");
        let nth = |n: u32| {
            let unit = unit(&format!("{round}-{n}"), &["Q"], "probe.log", json!({"message": "x".repeat(1000)}));
            with(unit, "destinations", json!(&["T"][..n as usize % 2]))
        };
        run(&server, (0..600).map(nth));
        fails(&server, "probe.fail", json!({"message": "for the log"}), "for the log");
        server.post("bulk/units/discard", json!({"status": "failed", "reason": "a test"})).expect(200);
        checkpoint();
        assert!(stored() > empty + 1_000_000);
        set_history("1ms");
        server.post("bulk/units/confirm", json!({"older_than": "0s"})).expect(200);
        until("all has expired", || stored() < empty + 300);
        checkpoint();
        fs::metadata(server.data().join("store/tables.redb")).unwrap().len()
    }));
    assert!(sizes[3..].iter().max() <= sizes[..3].iter().max(), "{sizes:?}");
    stop(&mut server);
    assert_has(&cli(&server, "check"), "The store is sound");
}

#[test]
fn expiry_keeps_up_however_much_arrives_between_two_of_its_turns() {
    let scratch = tempfile::tempdir().unwrap();
    let db = Partition::recover(Arc::new(RedbStore::open(&scratch.path().join("store"), 1 << 20).unwrap()), 1).unwrap();
    let (system, tenant) = (Name::DEFAULT_SYSTEM, Name::DEFAULT_TENANT);
    let config = Config { system, tenant, limits: Arc::default(), terms: Arc::new(Terms::unlimited()) };
    let mut engine = Engine::open(db, config, Time(0), 1).unwrap();
    let actor = Actor { principal: Principal::ADMIN, reason: None };
    engine.change_settings(br#"{"history": "1s"}"#, &actor).unwrap();
    let sizes = Vec::from_iter((1..=12).map(|second| {
        engine.set_time(Time(1000 * second));
        (0..2000).for_each(|_| engine.audit(&actor, "act", "acted".into(), Default::default()).unwrap());
        engine.tick().unwrap();
        engine.usage().bytes
    }));
    assert!(sizes[11] < 4 * sizes[0], "{sizes:?}");
}
