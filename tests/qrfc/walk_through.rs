//! The two stories that the samples tell: a carrier's way through two systems, and selective ordering.

use serde_json::{Value, json};

use super::kit::*;
use crate::support::{Server, tidegate};

#[test]
fn two_units_pass_an_outbound_and_an_inbound_queue_hop_by_hop() {
    let (source, target) = (Server::with_config("name = 'source'"), Server::with_config("name = 'target'"));
    target.upload("flights");
    let link = json!({"kind": "tidegate", "url": target.url, "token": token(&target, "link", "caller")});
    source.put("destinations/SRC_TO_TGT", link).expect(200).has(json!({"registered": true}));
    source.order("destinations/SRC_TO_TGT/test").has(json!({"ok": true, "system": "target", "tenant": "default"}));
    source.order("destinations/SRC_TO_TGT/deregister");
    target.order("registrations/*/deregister");

    let way = json!({"queues": ["OUT_FLIGHT"], "destinations": ["SRC_TO_TGT"], "inbound_queues": ["INN_FLIGHT"]});
    let named = json!({"id": "XX", "name": "XX AIRLINES"});
    source.commit([
        unit("create", "flights.create-flight", json!({"carrier": {"id": "XX"}})).with(way.clone()),
        unit("update", "flights.update-flight", json!({"carrier": named})).with(way),
    ]);

    let waiting = json!({"name": "OUT_FLIGHT", "depth": 2, "status": "unregistered", "inbound_queues": ["INN_FLIGHT"]});
    source.show("queues/outbound").has(json!({"items": [waiting]}));
    let entry = json!({"inbound_queues": ["INN_FLIGHT"]});
    source.show("queues/outbound/SRC_TO_TGT/OUT_FLIGHT/units").has(json!({"items": [entry, entry]}));
    target.show("queues/inbound").has(json!({"items": []}));

    source.order("destinations/SRC_TO_TGT/register");
    source.reaches("queues/outbound", json!({"items": []}));
    target.show("queues/inbound").has(json!({"items": [{"name": "INN_FLIGHT", "depth": 2}]}));
    let origin = json!({"system": "source", "tenant": "default", "principal": "admin", "queue": "OUT_FLIGHT"});
    let from = |tid| json!({"origin": origin.clone().with(json!({"tid": tid}))});
    target.show("queues/inbound/INN_FLIGHT/units").has(json!({"items": [from("create"), from("update")]}));

    target.order("queues/inbound/INN_FLIGHT/step?wait=100s").has(json!({"depth": 1}));
    assert_eq!(target.show("tables/carriers/XX"), json!({"id": "XX", "name": null}));
    target.order("registrations/*/register");
    target.reaches("queues/inbound", json!({"items": []}));
    assert_eq!(target.show("tables/carriers/XX"), named);
    source.show("units/update/remote").has(from("update").with(json!({"status": "done"})));
}

#[test]
fn the_demo_narrates_the_five_steps() {
    let output = tidegate().arg("demo").output().unwrap();
    let story = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{story}{}", String::from_utf8_lossy(&output.stderr));
    let mut rest = &story[..];
    let steps = ["# 1.", "answered in", "# 2.", "# 3.", "OUT_FLIGHT", "(none)", "# 4.", "(none)", "INN_FLIGHT", "# 5."];
    for words in steps.into_iter().chain([r#""name":null"#, "(none)", "XX AIRLINES"]) {
        rest = rest.split_once(words).unwrap_or_else(|| panic!("{words:?} is missing or early in\n{story}")).1;
    }
}

#[test]
fn a_stuck_job_keeps_back_neither_its_completion_nor_other_jobs() {
    let server = Server::start();
    server.upload("work-orders");
    let change = |job, field, value| json!({"change": {"job": job, "field": field, "value": value}});
    let intake = |tid, updates: Value| unit(tid, "work-orders.intake", json!({"updates": updates})).queued(&["INTAKE"]);
    server.commit([
        intake("a", json!([change("1", "status", "driving"), change("1", "", "?"), change("2", "status", "open")])),
        intake("b", json!([change("1", "status", "on site"), {"completion": {"job": "1", "technician": "kim"}}])),
        intake("c", json!([change("2", "status", "closed")])),
    ]);
    server.reaches("tables/jobs/2", json!({"fields": {"status": "closed"}, "changes": 2}));
    server.reaches("tables/jobs/1", json!({"fields": {"status": "driving"}, "completed_by": "kim"}));
    let stuck = server.reaches("queues/inbound/JOB_1", json!({"status": "failed", "depth": 2}));
    server.order(&format!("units/{}/discard", stuck["head"].as_str().unwrap())).has(json!({"enqueued_by": "a"}));
    server.reaches("tables/jobs/1", json!({"fields": {"status": "on site"}, "changes": 2}));
}
