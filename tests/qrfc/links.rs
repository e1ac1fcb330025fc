//! A destination as a whole: its connections, outages, and a peer that changes.

use serde_json::json;

use super::{
    kit::*,
    proxy::{Fate, tids},
};
use crate::support::{Server, until};

#[test]
fn max_connections_bounds_the_requests_but_not_those_of_unscheduled_units() {
    let Pair { source, proxy, target: _target } = Pair::with(json!({"max_connections": 2}));
    proxy.units(Fate::Hold);
    for (held, name) in [(1, "A"), (2, "B"), (2, "C")] {
        source.commit([mark(name).outbound(name)]);
        until("the request is held", || proxy.held() == held);
    }
    source.commit([mark("unqueued").with(json!({"destinations": ["T"]}))]);
    source.show("destinations/T").has(json!({"connections": 2, "status": "waiting_for_connection"}));
    source.patch("destinations/T", json!({"schedule_unqueued": false})).expect(200);
    until("the unqueued unit passes the others", || proxy.held() == 3);
    assert_eq!((proxy.requests_with("unqueued").len(), proxy.requests_with("C").len()), (1, 0));
    proxy.units(Fate::Pass);
    source.drained();
    source.reaches("destinations/T", json!({"status": "inactive"}));
}

#[test]
fn an_outbound_queue_keeps_its_connection_for_its_time_slice() {
    let Pair { source, proxy, target } = Pair::with(json!({"max_connections": 1}));
    target.order("registrations/*/deregister");
    let turns = |time_slice: &str| {
        source.patch("destinations/T", json!({"time_slice": time_slice})).expect(200);
        let before = proxy.requests().len();
        let queues = ["A", "B"].map(|name| format!("{name}{time_slice}"));
        source.commit(queues.iter().flat_map(|queue| (1..=1600).map(move |n| numbered(queue, n).forwarded(queue))));
        source.drained();
        let requests = proxy.requests();
        let leaders: Vec<_> =
            requests[before..].iter().filter_map(|request| Some(&tids(request).first()?[..1])).collect();
        leaders.chunk_by(|a, b| a == b).count()
    };
    assert_eq!(turns("1h"), 2);
    assert!(turns("0s") > 4);
}

#[test]
fn overload_and_refused_credentials_cost_no_unit_an_attempt() {
    let Pair { source, proxy, target } = Pair::with(json!({"attempts": 1, "token": "wrong"}));
    source.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "401");
    source.commit([mark("1").outbound("Q")]);
    let says = |words: &str| source.show("queues/outbound/T/Q")["blocked_by"]["error"].to_string().contains(words);
    until("the queue names the refusal", || says("401"));
    source.delete("destinations/T").refused(409, "in_use", "backlog");
    proxy.units(Fate::Refuse(429));
    source.patch("destinations/T", json!({"token": token(&target, "link", "caller")})).expect(200);
    for status in [429, 502, 503] {
        proxy.units(Fate::Refuse(status));
        until("the queue names the overload", || says(&status.to_string()));
    }
    proxy.units(Fate::Pass);
    source.settled("1").has(json!({"status": "done", "attempt_count": 1}));
    source.delete("destinations/T").expect(200);
}

#[test]
fn an_outage_ends_even_if_nothing_is_left_to_send() {
    let Pair { source, proxy, target: _target } = Pair::start();
    proxy.rule(|_| Fate::DropRequest);
    source.commit([mark("1").outbound("Q")]);
    source.reaches("queues/outbound/T/Q", json!({"status": "retrying"}));
    source.order("units/1/discard");
    source.reaches("destinations/T", json!({"connections": 0}));
    proxy.rule(|_| Fate::Pass);
    source.reaches("destinations/T", json!({"error": null}));
}

#[test]
fn a_full_target_makes_the_source_pause_even_for_a_retried_unit() {
    let Pair { source, proxy, target } = Pair::with(json!({"pause": "1h"}));
    source.commit([broken("1").outbound("Q")]);
    source.becomes("1", "failed");
    target.fix();
    target.patch("tenants/default", json!({"max_backlog": 1})).expect(200);
    target.commit([mark("filler").with(json!({"hold": true}))]);
    source.order("units/1/retry");
    until("the source pauses or storms", || {
        !source.show("destinations/T")["error"].is_null() || proxy.requests_with("1").len() > 5
    });
    assert_eq!(proxy.requests_with("1").len(), 2);
    target.order("units/filler/release?wait=100s");
    source.order("queues/outbound/T/Q/retry");
    source.becomes("1", "done");
}

#[test]
fn a_deregistered_destination_sends_only_what_is_stepped_or_activated() {
    let Pair { source, proxy, target } = Pair::with(json!({"registered": false, "schedule_unqueued": false}));
    source.commit([
        mark("1").outbound("Q"),
        mark("2").outbound("Q"),
        mark("unqueued").with(json!({"destinations": ["T"]})),
    ]);
    source.order("queues/outbound/T/Q/step?wait=100s").has(json!({"depth": 1, "status": "unregistered"}));
    source.order("destinations/T/register?activate=false").has(json!({"registered": true}));
    source.order("destinations/T/test");
    assert_eq!((target.trail(), proxy.requests_with("unqueued").len()), (json!(["1"]), 0));
    source.order("destinations/T/activate");
    source.drained();
}

#[test]
fn a_token_is_never_shown_and_is_kept_until_the_address_changes() {
    let source = Server::start();
    let url = format!("{}/a", source.url);
    let shown = source.put("destinations/T", json!({"url": url, "token": "secret"})).expect(200);
    shown.has(
        json!({"has_token": true, "token": null, "max_connections": 10, "attempts": 30, "schedule_unqueued": true}),
    );
    source.put("destinations/T", json!({"url": url})).expect(200).has(json!({"has_token": true}));
    source.put("destinations/T", json!({"url": source.url})).expect(200).has(json!({"has_token": false}));
    source.patch("destinations/T", json!({"max_conections": 1})).refused(400, "bad_request", "max_conections");
    assert!(!source.get("log").text.contains("secret"));
}

#[test]
fn a_unit_that_outlasts_the_timeout_stays_in_doubt_and_keeps_its_queue() {
    let Pair { source, proxy: _proxy, target } = Pair::with(json!({"timeout": "500ms", "attempts": 1}));
    source.commit([endless("1").outbound("Q").with(json!({"on_failure": "unqueue"})), mark("2").outbound("Q")]);
    source.becomes("1", "failed").has(json!({"deliveries": [{"in_doubt": true}]}));
    source.show("queues/outbound/T/Q").has(json!({"depth": 2}));
    source.order("units/1/retry");
    source.becomes("1", "failed");
    target.post("bulk/units/cancel", json!({"status": "running"})).expect(200).has(json!({"count": 1}));
    target.drained();
    source.order("units/1/retry");
    source.becomes("2", "done");
    source.show("units/1").has(json!({"error": "cancelled by admin", "deliveries": [{"in_doubt": false}]}));
}

#[test]
fn a_restored_target_stops_the_link_until_it_is_accepted() {
    let Pair { mut source, proxy, target } = Pair::start();
    source.commit([mark("1").outbound("Q")]);
    source.becomes("1", "done");
    proxy.disguise(&source.show("destinations/T")["peer"]["incarnation"]);
    source.commit([mark("2").outbound("Q")]);
    let is_stopped = |source: &Server| source.show("destinations/T")["error"].to_string().contains("restored");
    until("the link stops", || is_stopped(&source));
    source.kill_and_restart();
    assert!(is_stopped(&source));
    assert_eq!(target.trail(), json!(["1"]));
    source.order("destinations/T/accept").has(json!({"error": null}));
    source.becomes("2", "done");
    source.post("bulk/units/resend", json!({"destination": "T"})).expect(200).has(json!({"count": 2}));
    source.drained();
    assert_eq!(proxy.requests_with("1").len(), 2);
    assert_eq!(target.trail(), json!(["1", "2"]), "the target drops what it still has");
}

#[test]
fn another_tenant_at_the_address_gets_the_history_by_resend_once_it_is_accepted() {
    let Pair { source, proxy: _proxy, target } = Pair::start();
    source.commit([mark("1").forwarded("Q")]);
    source.becomes("1", "delivered");
    let owner = target.post("tenants", json!({"name": "new"})).expect(201);
    let new = target.with_token(owner["token"].as_str().unwrap());
    source.patch("destinations/T", json!({"token": new.token})).expect(200);
    source.order("units/1/resend");
    until("the link stops", || source.show("destinations/T")["error"].to_string().contains("in the place of"));
    assert_eq!(new.items("units").len(), 0);
    source.order("destinations/T/accept");
    source.becomes("1", "delivered");
    new.show("units").has(json!({"items": [{"origin": {"tid": "1"}}]}));
}

#[test]
fn a_restored_source_is_refused_until_the_target_accepts_it() {
    let Pair { source, proxy, target } = Pair::start();
    source.commit([mark("1").outbound("Q")]);
    source.becomes("1", "done");
    proxy.disguise(&proxy.requests()[0]["sender"]["incarnation"]);
    source.order("units/1/resend");
    source.commit([mark("2").outbound("Q")]);
    let senders = target.reaches("senders", json!({"items": [{"stopped": true}]}));
    until("the source says why", || source.show("destinations/T")["error"].to_string().contains("must accept"));
    assert_eq!(target.trail(), json!(["1"]));
    target.order(&format!("senders/{}/accept", senders["items"][0]["number"]));
    source.becomes("2", "done");
    assert_eq!(target.trail(), json!(["1", "2"]));
}

#[test]
fn a_source_that_is_copied_back_is_stopped_and_then_repeats_nothing() {
    let Pair { mut source, proxy: _proxy, target } = Pair::from(Server::on_redb("name = 'source'"), json!({}));
    source.commit([mark("1").outbound("Q").with(json!({"hold": true}))]);
    assert!(source.terminate().success());
    let files = ["journal.redb", "tables.redb"].map(|file| source.data().join("store").join(file));
    let copies = files.each_ref().map(|path| std::fs::read(path).unwrap());
    source.start_again();
    source.order("units/1/release");
    for tid in ["2", "3"] {
        source.drained();
        source.commit([mark(tid).outbound("Q")]);
    }
    source.drained();
    assert!(source.terminate().success());
    files.iter().zip(copies).for_each(|(path, copy)| std::fs::write(path, copy).unwrap());
    source.start_again();

    source.order("units/1/release");
    source.commit([mark("4").outbound("Q"), mark("3").outbound("Q")]);
    target.reaches("senders", json!({"items": [{"stopped": true}]}));
    assert_eq!(target.trail(), json!(["1", "2", "3"]));
    target.order(&format!("senders/{}/accept", target.items("senders")[0]["number"]));
    source.drained();
    assert_eq!(target.trail(), json!(["1", "2", "3", "4"]));
}
