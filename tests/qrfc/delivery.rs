//! What becomes of units that go to another system, in both modes, on a sound network.

use serde_json::json;

use super::{
    kit::*,
    proxy::{Fate, tids},
};
use crate::support::Answer;

#[test]
fn without_inbound_queues_a_failure_blocks_the_source_and_the_target_keeps_nothing() {
    let Pair { source, proxy, target } = Pair::start();
    source.commit([mark("1"), broken("2"), mark("3")].map(|unit| unit.outbound("Q")));
    let blocked_by = json!({"unit": "2", "error": BROKEN});
    source.reaches("queues/outbound/T/Q", json!({"status": "failed", "depth": 2, "blocked_by": blocked_by}));
    assert_eq!(tids(&proxy.requests_with("1")[0]), ["1", "2", "3"]);
    source.show("units/3").has(json!({"attempt_count": 0, "deliveries": [{"in_doubt": false}]}));
    source.show("units/2/remote").has(json!({"status": "discarded"}));
    target.show("usage").has(json!({"backlog": 0}));
    target.fix();
    source.order("queues/outbound/T/Q/retry");
    source.becomes("3", "done");
    assert_eq!(target.trail(), json!(["1", "2", "3"]));
}

#[test]
fn bad_arguments_are_stored_and_fail_where_the_function_lives() {
    let Pair { source, proxy: _proxy, target } = Pair::start();
    source.commit([unit("bad", "probe.append", json!({"list": 7})), mark("next")].map(|unit| unit.forwarded("Q")));
    source.becomes("next", "delivered");
    let queue = target.reaches("queues/inbound/Q", json!({"status": "failed", "depth": 2}));
    let tid = queue["head"].as_str().unwrap();
    source.show("units/bad").has(json!({"status": "delivered", "deliveries": [{"remote_tid": tid}]}));
    source.show("units/bad/remote").has(json!({"status": "failed"}));
    target.post(&format!("units/{tid}/edit"), json!({"calls": mark("mended")["calls"]})).expect(200);
    target.order("queues/inbound/Q/retry");
    target.drained();
    assert_eq!(target.trail(), json!(["mended", "next"]));
}

#[test]
fn one_commit_mixes_queued_unqueued_and_local_units_and_replies_come_back() {
    let Pair { source, proxy: _proxy, target } = Pair::start();
    source.upload("probe");
    let reply = json!({"reply_to": {"function": "probe.reply", "queues": ["REPLIES"]}});
    let shout = |tid| unit(tid, "probe.shout", json!({"text": tid})).with(reply.clone());
    source.commit([
        shout("queued").outbound("Q"),
        shout("stored").forwarded("Q"),
        shout("unqueued").with(json!({"destinations": ["T"]})),
        shout("local").queued(&["Q"]),
        unit("who", "probe.whoami", json!({})).outbound("Q"),
    ]);
    source.drained();
    for (tid, results) in [
        ("queued", json!(["QUEUED"])),
        ("stored", json!([])),
        ("unqueued", json!(["UNQUEUED"])),
        ("local", json!(["LOCAL"])),
    ] {
        assert_eq!(source.show(&format!("tables/replies/{tid}")), results);
    }
    assert_eq!(source.items("units?queue=REPLIES").len(), 4);
    source.show("units/who").has(json!({"results": [{"principal": "link", "origin": "source"}]}));
    target.show("senders").has(json!({"items": [{"system": "source", "principal": "link", "stopped": false}]}));
    let raw = source.request(reqwest::Method::POST, "call/probe.length?destination=T&wait=100s").body(vec![0, 255, 1]);
    Answer::of(raw).expect(200).has(json!({"results": [3]}));
}

#[test]
fn holds_due_times_and_locks_cut_a_batch_short() {
    let Pair { source, proxy: _proxy, target } = Pair::start();
    source.commit([
        mark("1").forwarded("Q"),
        mark("2").forwarded("Q").with(json!({"hold": true})),
        mark("3").forwarded("Q").with(json!({"hold_inbound": true})),
        mark("4").forwarded("Q").with(json!({"not_before": FAR_FUTURE})),
        mark("5").forwarded("Q"),
    ]);
    source.order("queues/outbound/T/Q/lock?drain=true");
    source.commit([mark("6").forwarded("Q")]);
    source.reaches("queues/outbound/T/Q", json!({"status": "held", "depth": 5}));
    source.order("units/2/release");
    source.reaches("queues/outbound/T/Q", json!({"status": "scheduled", "depth": 3}));
    source.order("units/4/discard");
    source.reaches("queues/outbound/T/Q", json!({"status": "locked", "depth": 1}));
    target.reaches("queues/inbound/Q", json!({"status": "held", "depth": 2}));
    assert_eq!(target.trail(), json!(["1", "2"]));
    target.post("bulk/units/release", json!({"status": "held"})).expect(200);
    source.order("queues/outbound/T/Q/unlock");
    target.reaches("tables/lists/trail", json!(["1", "2", "3", "5", "6"]));
}

#[test]
fn the_source_retries_what_the_target_backs_out_and_obeys_on_failure() {
    let Pair { source, proxy: _proxy, target } = Pair::with(json!({"attempts": 3}));
    let again = unit("again", "probe.retry", json!({"message": "busy"})).with(json!({"on_failure": "unqueue"}));
    source.commit([again.outbound("Q"), mark("next").outbound("Q")]);
    source.becomes("next", "done");
    source.show("units/again").has(json!({"status": "failed", "attempt_count": 3, "deliveries": [{"generation": 3}]}));
    assert_eq!(target.trail(), json!(["next"]));
}

/// The destination `U` leads to a second target.
fn to_both(unit: serde_json::Value) -> serde_json::Value {
    unit.with(json!({"queues": ["Q"], "destinations": ["T", "U"]}))
}

#[test]
fn each_destination_of_a_unit_has_its_own_queue_status_and_actions() {
    let (Pair { source, proxy: _proxy, target }, other) = (Pair::start(), system("other"));
    source.put("destinations/U", json!({"url": other.url, "token": other.token})).expect(200);
    other.fix();
    source.commit([broken("1"), mark("2")].map(to_both));
    let deliveries =
        |t, u| json!({"deliveries": [{"destination": "T", "status": t}, {"destination": "U", "status": u}]});
    source.reaches("units/1", deliveries("failed", "done"));
    source.reaches("units/2", deliveries("queued", "done"));
    let listed = |query: &str| column(&source.items(&format!("units?{query}")), "tid");
    assert_eq!(listed("destination=U&status=done"), json!(["2", "1"]));
    assert_eq!(
        [listed("destination=U&status=failed"), listed("destination=T&status=failed")],
        [json!([]), json!(["1"])]
    );
    source.post("bulk/units/resend", json!({"destination": "U", "dry_run": true})).expect(200).has(json!({"count": 2}));
    source.order("units/1/discard?destination=T").has(deliveries("discarded", "done"));
    source.drained();
    assert_eq!((target.trail(), other.trail()), (json!(["2"]), json!(["1", "2"])));

    source.order("destinations/U/deregister");
    source.commit([to_both(broken("3"))]);
    source.reaches("units/3", deliveries("failed", "queued"));
    let failed = json!({"status": "failed", "reason": "x"});
    let at_u = source.post("bulk/units/discard", failed.clone().with(json!({"destination": "U"})));
    at_u.expect(200).has(json!({"matched": 0}));
    source.post("bulk/units/discard", failed).expect(200).has(json!({"count": 1}));
    source.show("units/3").has(deliveries("discarded", "queued"));
}

#[test]
fn two_sources_of_one_name_may_use_the_same_tid() {
    let Pair { source, proxy, target } = Pair::start();
    let twin = crate::support::Server::with_config("name = 'source'");
    twin.put("destinations/T", json!({"url": proxy.url, "token": token(&target, "link", "caller")})).expect(200);
    for sender in [&source, &twin] {
        sender.commit([mark("same").outbound("Q")]);
        sender.becomes("same", "done");
    }
    assert_eq!(target.trail(), json!(["same", "same"]));
}

#[test]
fn a_unit_that_the_target_will_never_take_fails_alone() {
    let Pair { source, proxy, target } = Pair::start();
    let narrow = target.post("tokens", json!({"principal": "link", "role": "caller", "queues": ["OK*"]})).expect(201);
    source.patch("destinations/T", json!({"token": narrow["token"]})).expect(200);
    proxy.rule(|request| if tids(request).contains(&"large") { Fate::Refuse(413) } else { Fate::Pass });
    source.commit([
        mark("1").forwarded("OK1"),
        mark("large").forwarded("OK1"),
        mark("denied").forwarded("NO"),
        mark("2").forwarded("OK2"),
    ]);
    source.reaches("usage", json!({"backlog": 2, "by_status": {"failed": 2}}));
    source.show("units/denied").has(json!({"error": "this token may not use the queue `NO`"}));
    source.show("units/large").has(json!({"status": "failed", "deliveries": [{"in_doubt": false}]}));
}

#[test]
fn a_unit_refused_as_too_large_stays_in_doubt_if_an_earlier_copy_had_no_answer() {
    let Pair { source, proxy, target: _target } = Pair::start();
    let mut fates = [Fate::DropAnswer].into_iter();
    proxy.rule(
        move |request| if tids(request).is_empty() { Fate::Pass } else { fates.next().unwrap_or(Fate::Refuse(413)) },
    );
    source.commit([mark("1").outbound("Q")]);
    source.reaches("units/1", json!({"status": "failed", "deliveries": [{"in_doubt": true}]}));
}
