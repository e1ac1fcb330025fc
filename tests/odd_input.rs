//! A panic or a missing record under a tenant's lock reopens the store for all tenants. No input may cause one.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Api, Server, short::*, until};

/// A tenant with a unit in each status that needs no other system, and a destination that sends nothing.
fn busy_tenant() -> (Server, Api) {
    let server = Server::start();
    let acme = tenant(&server, "acme", json!({"hosts": [server.url.trim_start_matches("http://")]}));
    acme.upload("probe");
    acme.put("destinations/x", json!({"url": server.url, "token": "none", "registered": false})).expect(200);
    acme.call("probe.put", json!({"table": "x", "key": "x", "value": "x"}));
    let whoami = |tid, queues| unit(tid, queues, "probe.whoami", json!({}));
    let failing = unit("x", &["x"], "probe.fail", json!({"message": "no"}));
    let outbound = with(whoami("out", &["x"]), "destinations", ["x"]);
    acme.submit([failing, whoami("behind", &["x", "y"]), with(whoami("held", &[]), "hold", true), outbound])
        .expect(202);
    acme.settled("x");
    (server, acme)
}

fn paths(wanted: impl Fn(&Method) -> bool) -> Vec<(Method, String)> {
    let fill = |path: &str| {
        Vec::from_iter(path.split('/').skip(2).map(|part| if part.starts_with('{') { "x" } else { part })).join("/")
    };
    let routes = tidegate::api::routes().into_iter().filter(|route| wanted(&route.method));
    routes.map(|route| (route.method, fill(&route.path))).collect()
}

#[track_caller]
fn assert_unharmed(answer: Answer, request: &str) {
    assert!(answer.status < 500 || answer.body["code"] == "destination_unreachable", "{request}: {}", answer.text);
}

#[test]
fn no_cursor_or_filter_harms_the_server() {
    let (_server, acme) = busy_tenant();
    let mut cursors = Vec::from(["", "00", "ff", "AA", "_w", "0", "ffffffffffffffffffffffff", "%00"].map(String::from));
    for listing in ["units", "units?status=queued", "units?queue=x", "queues/inbound", "queues/inbound/x/units", "log"]
    {
        let separator = if listing.contains('?') { '&' } else { '?' };
        if let Some(real) = acme.get(&format!("{listing}{separator}limit=1")).expect(200)["next"].as_str() {
            cursors.extend([real, &real[..real.len() / 2], &real[..1], &format!("{real}ff")].map(String::from));
        }
    }
    assert!(cursors.len() > 16);
    let cursors = cursors
        .iter()
        .flat_map(|cursor| ["", "&status=queued", "&queue=x"].map(|filter| format!("cursor={cursor}{filter}")));
    let filters =
        ["after=18446744073709551615", "since=9999-12-30T00:00:00Z", "prefix=%00", "name=*", "limit=0", "text="];
    let queries = Vec::from_iter(cursors.chain(filters.map(String::from)));
    for (_, path) in paths(|method| method == Method::GET) {
        for query in &queries {
            assert_unharmed(acme.get(&format!("{path}?{query}")), &format!("{path}?{query}"));
        }
    }
}

#[test]
fn no_extreme_setting_or_order_harms_the_server() {
    let (server, acme) = busy_tenant();
    let spans = ["pause", "max_pause", "time_slice", "timeout", "alert_after", "history", "older_than"];
    let numbers = ["attempts", "max_parallel", "max_connections", "count", "active_version"];
    let mut bodies =
        vec![json!({"reason": "r"}), json!({"reason": "r", "force": true, "destination": "x"}), json!({"calls": []})];
    bodies.extend(spans.iter().flat_map(|name| [0, 3_000_000_000u64].map(|seconds| json!({*name: seconds}))));
    bodies.extend(numbers.iter().flat_map(|name| [0, u32::MAX.into(), u64::MAX].map(|number| json!({*name: number}))));
    bodies.extend([json!({"name": "*", "count": u64::MAX}), json!({"function": "*", "reason": "r"})]);
    let retrying = unit("", &["z"], "probe.retry-until", json!({"attempt": 2}));
    for body in bodies.iter().rev() {
        for (method, path) in paths(|method| method == Method::POST || method == Method::PATCH) {
            let wait = if path.starts_with("queues") && (path.ends_with("step") || path.ends_with("activate")) {
                "?wait=0"
            } else {
                ""
            };
            assert_unharmed(Answer::of(acme.json(method, &format!("{path}{wait}"), body)), &format!("{path} {body}"));
        }
        let late = with(retrying.clone(), "not_before", "9999-12-30T00:00:00Z");
        let failing = unit("x", &["x"], "probe.fail", json!({"message": "no"}));
        acme.submit([retrying.clone(), with(late, "queues", ["x"]), failing]).expect(202);
    }
    assert!(!server.log().contains("reopening"), "{}", server.log());
}

#[test]
fn history_that_expires_under_a_bulk_action_or_a_wait_harms_nobody() {
    let (server, acme) = busy_tenant();
    let batch = || Value::from_iter((0..3000).map(|_| unit("", &[], "probe.whoami", json!({}))));
    acme.post("units?wait=100s", json!({"units": batch()})).expect(200);
    acme.patch("settings", json!({"history": 0})).expect(200);
    for _ in 0..3 {
        acme.post("bulk/units/purge", json!({"status": "done", "reason": "r"})).expect(200);
        acme.post("units?wait=100s", json!({"units": batch()})).expect(200);
    }
    until("the history is gone", || acme.items("units?status=done").is_empty());
    assert!(!server.log().contains("reopening"), "{}", server.log());
}
