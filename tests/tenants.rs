//! Tenants see nothing of each other, and can be suspended, deleted and held to quotas.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Server, eventually, guest, short::*, until};

fn posting(tid: &str, amount: i64) -> Value {
    unit(tid, &["Q"], "ledger.post", json!({"account": "a", "amount": amount}))
}

#[test]
fn equal_names_in_two_tenants_never_meet() {
    let mut server = Server::start();
    let [one, two] = ["one", "two"].map(|name| tenant(&server, name, json!({})));
    one.upload("ledger");
    two.submit([posting("t", 2)]).refused(404, "unknown_function", "no module `ledger`");
    two.upload("ledger");
    for (api, number) in [(&one, 1), (&two, 2)] {
        api.upload_bytes("m", component("", &format!("i32.const {number}"))).expect(200);
    }
    one.post("queues/inbound/Q/lock", json!({})).expect(200);
    one.submit([posting("t", 1)]).expect(202);
    two.submit([posting("t", 2)]).expect(202);
    assert_eq!(two.settled("t")["results"], json!([2]));
    assert!(one.items("tables").is_empty());
    one.post("queues/inbound/Q/unlock", json!({})).expect(200);
    one.drained();
    server.post("system/checkpoint", json!({})).expect(200);
    server.kill_and_restart();
    for (api, number) in [(&one, 1), (&two, 2)] {
        assert_eq!(row(api, "accounts", "a")["balance"], number);
        assert_eq!(api.call("m.run", json!({})), number);
    }
    assert!(["units", "tables", "modules"].iter().all(|listing| server.items(listing).is_empty()));
    let as_admin = Answer::of(server.request(Method::GET, "units/t").header("tidegate-tenant", "two"));
    assert_eq!(as_admin.expect(200)["results"], json!([2]));
}

#[test]
fn a_suspended_tenant_is_refused_and_its_units_stop_until_it_is_resumed() {
    let mut server = Server::start();
    let acme = tenant(&server, "acme", json!({}));
    acme.upload("rogue");
    acme.submit([unit("t", &[], "rogue.spin", json!({}))]).expect(202);
    until("it runs", || status(&acme, "units/t") == "running");
    server.patch("tenants/acme", json!({"suspended": true})).expect(200);
    until("it stops", || server.get("tenants/acme/usage").expect(200)["running"] == 0);
    server.kill_and_restart();
    acme.get("units/t").refused(403, "tenant_suspended", "ask the admin");
    let fix = server.request(Method::PUT, "modules/rogue").header("tidegate-tenant", "acme");
    Answer::of(fix.body(guest("rogue-fixed"))).expect(200);
    assert_eq!(server.get("tenants/acme/usage").expect(200)["backlog"], 1);
    server.patch("tenants/acme", json!({"suspended": false})).expect(200);
    let done = acme.settled("t");
    assert_eq!((&done["status"], &done["attempt_count"]), (&json!("done"), &json!(1)));
}

#[test]
fn a_deleted_tenant_leaves_nothing_to_one_of_the_same_name() {
    let mut server = serving("", &["ledger"]);
    let old = tenant(&server, "acme", json!({}));
    server.post("tenants", json!({"name": "acme"})).refused(409, "already_exists", "acme");
    old.upload("ledger");
    old.upload("rogue");
    old.submit([
        posting("t", 1),
        unit("", &[], "rogue.spin", json!({})),
        unit("", &[], "rogue.chain", json!({"n": 0})),
    ])
    .expect(202);
    old.settled("t");
    server.post("system/checkpoint", json!({})).expect(200);
    server.delete("tenants/acme").expect(200);
    server.delete("tenants/default").refused(409, "wrong_state", "cannot be deleted");
    let new = tenant(&server, "acme", json!({}));
    for _ in 0..2 {
        old.get("usage").expect(401);
        assert!(["units", "tables", "modules"].iter().all(|listing| new.items(listing).is_empty()));
        assert_eq!(std::fs::read_dir(server.data().join("cache")).unwrap().count(), 1);
        server.call("ledger.balance", json!({"account": "a"}));
        server.kill_and_restart();
    }
}

#[test]
fn a_full_quota_refuses_new_work_by_name_but_no_repeat_and_no_operator() {
    let server = Server::start();
    let acme = tenant(&server, "acme", json!({}));
    let terms = acme.get("tenants/acme").expect(200);
    let standard = ["max_bytes", "max_backlog", "max_running", "weight"].map(|quota| terms[quota].as_u64().unwrap());
    assert_eq!(standard, [10 << 30, 1_000_000, 32, 1]);
    acme.upload("ledger");
    let held = |tid| with(posting(tid, 1), "hold", true);
    server.patch("tenants/acme", json!({"max_backlog": 2})).expect(200);
    acme.submit([held("one")]).expect(202);
    acme.submit([held("two"), held("three")]).refused(429, "quota_exceeded", "`max_backlog`");
    acme.submit([held("one"), held("two")]).expect(202);

    server.patch("tenants/acme", json!({"max_backlog": null, "max_bytes": "1KiB"})).expect(200);
    acme.submit([held("three")]).refused(429, "quota_exceeded", "`max_bytes`");
    acme.upload_bytes("ledger", guest("ledger")).refused(429, "quota_exceeded", "`max_bytes`");
    acme.post("bulk/units/release", json!({"status": "held"})).expect(200);
    acme.drained();
    assert_eq!(row(&acme, "accounts", "a")["balance"], 2);

    server.patch("tenants/acme", json!({"max_bytes": null, "max_requests_per_second": 2})).expect(200);
    let refusal =
        eventually("the rate is used up", || Some(acme.submit([held("")])).filter(|answer| answer.status != 202));
    refusal.refused(429, "quota_exceeded", "`max_requests_per_second`");
    acme.post("bulk/units/release", json!({"status": "held"})).expect(200);
}

#[test]
fn units_that_multiply_stop_at_the_backlog_quota() {
    let server = Server::start();
    let acme = tenant(&server, "acme", json!({"max_backlog": 2}));
    acme.upload("probe");
    acme.patch("registrations/*", json!({"attempts": 1})).expect(200);
    let enqueue =
        json!({"function": "probe.enqueue", "args": {"unit": unit("", &[], "probe.whoami", json!({})).to_string()}});
    let parent = json!({"units": [{"calls": [enqueue, enqueue, enqueue]}]});
    acme.post("units?wait=100s", parent).refused(424, "unit_failed", "`max_backlog`");
    assert_eq!(acme.items("units").len(), 1);
}

#[test]
fn a_tenant_that_spins_runs_no_more_than_its_quota_and_holds_up_no_other() {
    let server = serving("workers = 2\n[limits]\nunit_run_time = \"1h\"", &["ledger"]);
    let greedy = tenant(&server, "greedy", json!({"max_running": 5}));
    greedy.upload("rogue");
    greedy.submit((0..1000).map(|_| unit("", &[], "rogue.spin", json!({})))).expect(202);
    until("it runs all it may", || greedy.get("usage").expect(200)["running"] == 5);
    for n in 1..=20 {
        assert_eq!(server.call("ledger.post", json!({"account": "a", "amount": 1})), n);
    }
    let usage = greedy.get("usage").expect(200);
    assert_eq!([&usage["running"], &usage["backlog"]], [5, 1000]);
}

#[test]
fn workers_are_shared_by_weight() {
    let server = Server::with_config("workers = 1");
    let [light, heavy] =
        [("light", 1), ("heavy", 8)].map(|(name, weight)| tenant(&server, name, json!({"weight": weight})));
    let work = |_| unit("", &["Q"], "probe.busy", json!({"rounds": 5_000_000}));
    light.upload("probe");
    heavy.upload("probe");
    light.submit((0..1000).map(work)).expect(202);
    heavy.submit((0..160).map(work)).expect(202);
    heavy.drained();
    // By the units' own times, so that it does not matter when this test gets to look.
    let ends = |api: &crate::support::Api| {
        Vec::from_iter(api.items("units?status=done&limit=1000").iter().map(|unit| unit["finished_at"].to_string()))
    };
    let heavys = ends(&heavy);
    let during = heavys.iter().min().unwrap()..heavys.iter().max().unwrap();
    let beside = ends(&light).iter().filter(|end| during.contains(end)).count();
    assert!((4..80).contains(&beside), "the light tenant ran {beside} units to the heavy one's 160");
}

#[test]
fn stored_units_cannot_take_a_tenant_far_past_its_bytes() {
    let server = serving("[limits]\nunit_writes = \"64KiB\"", &[]);
    let owner = tenant(&server, "acme", json!({}));
    owner.upload("rogue");
    let stored = || owner.get("usage").expect(200)["bytes"].as_u64().unwrap();
    let quota = stored() + 100_000;
    server.patch("tenants/acme", json!({"max_bytes": quota})).expect(200);
    owner.submit(vec![unit("", &["Q"], "rogue.huge-result", json!({"megabytes": 1})); 100]).expect(202);

    until("the queue stands", || status(&owner, "queues/inbound/Q") == "waiting");
    assert_has(owner.get("queues/inbound/Q").expect(200)["blocked_by"]["error"].as_str().unwrap(), "`max_bytes`");
    assert!(stored() < quota + (3 << 20), "{} bytes", stored());
    server.patch("tenants/acme", json!({"max_bytes": null})).expect(200);
    owner.drained();
}
