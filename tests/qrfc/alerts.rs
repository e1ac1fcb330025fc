//! Alerts: one unit for each cause and one on recovery, whatever is locked or full.

use serde_json::{Value, json};

use super::{kit::*, proxy::Fate};
use crate::support::{Api, eventually};

/// Waits until `probe.alert` has been called so often, and returns its arguments.
#[track_caller]
fn alerts(api: &Api, count: usize) -> Value {
    eventually(&format!("{count} alerts have come"), || {
        let list = api.get("tables/lists/alerts").body;
        let list = list.as_array().filter(|list| list.len() >= count)?;
        Some(list.iter().map(|text| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap()).collect())
    })
}

fn raised(cause: &str, scope: &str, count: u64) -> Value {
    json!({"cause": cause, "scope": scope, "count": count, "recovered": false})
}

fn recovered(cause: &str) -> Value {
    json!({"cause": cause, "recovered": true})
}

fn alert_here() -> Value {
    json!({"alert": {"function": "probe.alert"}})
}

#[test]
fn failed_and_parked_units_raise_one_alert_each_through_locks_and_restarts() {
    let mut server = system("here");
    server.commit(["1", "2", "3"].map(|tid| broken(tid).queued(&[tid])));
    server.reaches("usage", json!({"by_status": {"failed": 3}}));
    server.order("queues/inbound/*/lock");
    server.order("registrations/*/deregister");
    server.patch("settings", json!({"alert": {"function": "probe.append"}})).refused(400, "bad_arguments", "cause");
    server.patch("settings", alert_here()).expect(200);
    alerts(&server, 1);
    server.kill_and_restart();
    server.post("bulk/units/park", json!({"status": "failed"})).expect(200);
    alerts(&server, 3);
    server.post("bulk/units/discard", json!({"status": "parked", "reason": "x"})).expect(200);
    let all = "registration *";
    alerts(&server, 4).has(json!([
        raised("failed", all, 3),
        recovered("failed"),
        raised("parked", all, 3),
        recovered("parked")
    ]));
}

#[test]
fn a_registration_has_its_own_alert_for_old_heads() {
    let server = system("here");
    server.put("registrations/SLOW_*", alert_here().with(json!({"alert_after": "1ms"}))).expect(200);
    server.commit([
        mark("old").queued(&["SLOW_1"]).with(json!({"hold": true})),
        mark("not-due").queued(&["SLOW_2"]).with(json!({"not_before": FAR_FUTURE})),
        broken("unwatched").queued(&["OTHER"]),
    ]);
    alerts(&server, 1);
    server.order("units/old/release");
    alerts(&server, 2).has(json!([raised("old_head", "registration SLOW_*", 1), recovered("old_head")]));
}

#[test]
fn a_full_quota_raises_an_alert_that_passes_it() {
    let server = system("here");
    server.patch("settings", alert_here()).expect(200);
    server.patch("tenants/default", json!({"max_backlog": 2})).expect(200);
    server.commit(["1", "2"].map(|tid| mark(tid).with(json!({"hold": true}))));
    alerts(&server, 1);
    server.post("bulk/units/release", json!({"status": "held"})).expect(200);
    alerts(&server, 2).has(json!([raised("quota", "tenant", 2), recovered("quota")]));
}

#[test]
fn an_unreachable_destination_has_not_recovered_just_because_the_source_restarts() {
    let Pair { mut source, proxy, target } = Pair::start();
    source.upload("probe");
    source.patch("destinations/T", alert_here()).expect(200);
    proxy.rule(|_| Fate::DropRequest);
    source.commit([mark("1").outbound("Q")]);
    alerts(&source, 1);
    source.kill();
    proxy.rule(|_| Fate::Hold);
    source.start_again();
    source.reaches("destinations/T", json!({"status": "starting"}));
    source.let_scheduler_pass();
    assert_eq!(source.items("log?text=recovered"), [] as [Value; 0]);
    proxy.rule(|_| Fate::Pass);
    alerts(&source, 2).has(json!([raised("unreachable", "destination T", 1), recovered("unreachable")]));
    source.becomes("1", "done");
    assert_eq!(target.trail(), json!(["1"]));
}

#[test]
fn alerts_go_to_a_destination_and_do_not_keep_back_the_targets_own() {
    let Pair { source, proxy: _proxy, target } = Pair::start();
    source.patch("settings", json!({"alert": {"function": "probe.alert", "destination": "T"}})).expect(200);
    source.delete("destinations/T").refused(409, "in_use", "alerts");
    target.patch("settings", alert_here()).expect(200);
    target.order("queues/inbound/*/lock");
    source.commit([broken("there").outbound("Q")]);
    source.becomes("there", "failed");
    source.order("queues/outbound/*/*/lock");
    source.order("units/there/park");
    target.reaches("queues/inbound?status=locked", json!({"items": [{"status": "locked"}]}));
    target.commit([broken("here")]);
    alerts(&target, 1).has(json!([raised("failed", "registration *", 1)]));
    target.order("queues/inbound/*/unlock");
    let parked = raised("parked", "destination T", 1);
    crate::support::until("the source's alert runs", || alerts(&target, 2).as_array().unwrap().contains(&parked));
}
