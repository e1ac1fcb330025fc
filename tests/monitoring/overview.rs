//! The overview, its time series, and `tidegate status`.

use serde_json::json;

use super::*;
use crate::support::{Answer, Server, eventually, until};

#[test]
fn any_token_learns_who_it_is() {
    let server = Server::with_config("name = 'east'");
    let caller = holder(&tenant(&server, "acme", json!({})), json!({"principal": "shop", "role": "caller"}));
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        caller.get("whoami").expect(200),
        json!({"principal": "shop", "role": "caller", "tenant": "acme", "system": "east", "version": version})
    );
    let admin = Answer::of(server.request(reqwest::Method::GET, "whoami").header("tidegate-tenant", "acme"));
    assert_eq!([&admin.body["role"], &admin.body["tenant"]], ["admin", "acme"]);
}

#[test]
fn the_overview_puts_first_what_needs_attention() {
    let server = serving("", &["probe"]);
    server.submit([with(fine("later", &["LATER"]), "delay", "1h")]).expect(202);
    assert_has(&printed(server.cli().args(["status", "--check"])), "Nothing needs attention");

    server.post("queues/inbound/LOCKED*/lock", json!({"reason": "stocktaking"})).expect(200);
    server.patch("tenants/default", json!({"max_backlog": 8})).expect(200);
    add_refusing_destination(&server, "ERP");
    let units = [
        fine("locked", &["LOCKED_1"]),
        failing("odd", &[], "\u{1b}[2Jodd"),
        failing("first", &["A"], "no account 17"),
        failing("second", &["B"], "no account 4711"),
        failing("aside", &["C"], "no account 5"),
        fine("behind", &["A", "D"]),
        with(fine("out", &["OUT"]), "destinations", json!(["ERP"])),
    ];
    server.submit(units).expect(202);
    ["odd", "first", "second", "aside"].iter().for_each(|tid| drop(server.settled(tid)));
    server.post("units/aside/park", json!({})).expect(200);
    until("the destination has refused", || server.get("destinations/ERP").body["error"].is_string());

    let overview = server.get("overview").expect(200);
    assert_eq!(column(&overview["failures"], "tid"), json!(["first", "odd", "aside"]));
    assert_eq!(column(&overview["failures"], "count"), json!([2, 1, 1]));
    assert_eq!(column(&overview["failures"], "status"), json!(["failed", "failed", "parked"]));
    assert_eq!([&overview["failures"][0]["function"], &overview["failures"][0]["queue"]], ["probe.fail", "A"]);
    assert_eq!(column(&overview["queues"], "name"), json!(["A", "B", "LOCKED_1", "D", "OUT"]));
    assert_eq!(overview["queues"][3]["blocked_by"]["unit"], "first");
    assert_eq!(column(&overview["destinations"], "backlog"), json!([1]));
    assert_eq!(column(&overview["locks"], "reason"), json!(["stocktaking"]));
    assert_eq!(overview["quotas"], json!([{"name": "max_backlog", "used": 8, "limit": 8, "full": true}]));
    let totals = &overview["totals"];
    assert_eq!([&totals["queues"], &totals["backlog"], &totals["by_status"]["failed"]], [6, 8, 3]);
    assert_eq!(totals["oldest_waiting_since"], server.get("units/locked").body["submitted_at"]);
    assert_eq!([&overview["needs_attention"], &overview["complete"]], [true, true]);

    let status = printed(server.cli().arg("status"));
    for words in ["no account 17", "\\u{1b}[2Jodd", "ERP", "stocktaking", "max_backlog", "8 units (3 failed"] {
        assert_has(&status, words);
    }
    assert_has(&complaint(server.cli().args(["status", "--check"])), "needs attention");
}

#[test]
fn a_unit_that_is_due_is_the_oldest_even_behind_many_that_are_not() {
    let server = serving("", &["probe"]);
    server.post("queues/inbound/Q/lock", json!({})).expect(200);
    server.submit((0..300).map(|_| with(fine("", &[]), "delay", "1h"))).expect(202);
    let oldest = || server.get("overview").expect(200)["totals"]["oldest_waiting_since"].take();
    assert_eq!(oldest(), json!(null));
    let due = server.submit([fine("", &["Q"])]).expect(202);
    assert_eq!(oldest(), due["units"][0]["submitted_at"]);
    server.post("bulk/units/park", json!({"queue": "Q"})).expect(200);
    let failed = fails(&server, "probe.fail", json!({"message": "no"}), "no");
    assert_eq!(oldest(), failed["submitted_at"]);
}

#[test]
fn the_series_counts_what_happened_before_anyone_looked() {
    let server = serving("", &["probe"]);
    server.submit([fine("", &["Q"]), fine("", &["Q"]), failing("bad", &["Q"], "no"), fine("", &["Q"])]).expect(202);
    server.settled("bad");
    let points = eventually("a step has ended", || {
        let points = server.get("overview/series").expect(200)["points"].take();
        let total = |field| column(&points, field).as_array().unwrap().iter().flat_map(Value::as_u64).sum::<u64>();
        (["submitted", "finished", "failed"].map(total) == [4, 2, 1]).then_some(points)
    });
    let last = points.as_array().unwrap().last().unwrap();
    assert!(last["backlog"] == 2 && last["oldest_age_seconds"].as_f64() > Some(0.0), "{last}");
}

#[test]
fn a_stopped_step_and_a_timer_that_cannot_submit_need_attention() {
    let server = serving("", &["probe"]);
    server.put("pipelines/p", json!({"toml": "[[step]]\nname = 's'\nfunction = 'probe.shout'"})).expect(200);
    server.post("pipelines/p/steps/s/stop", json!({})).expect(200);
    server.post("pipelines/p/documents", json!("text")).expect(202);
    server.put("timers/nightly", json!({"every": "1d", "unit": fine("", &[])})).expect(200);
    server.patch("tenants/default", json!({"max_backlog": 1})).expect(200);
    server.post("timers/nightly/fire", json!({})).expect(200);
    let overview = server.get("overview").expect(200);
    assert_eq!(column(&overview["sources"], "name"), json!(["nightly"]));
    assert_eq!(column(&overview["queues"], "status"), json!(["unregistered"]));
    assert_eq!(server.items("queues/inbound?status=unregistered").len(), 1);
}
