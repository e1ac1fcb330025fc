//! The exchange over a network that drops, delays and repeats, between processes that are killed.

use std::time::Duration;

use serde_json::{Value, json};

use super::{kit::*, proxy::Fate};
use crate::support::until;

fn every_unit_takes_effect_once_and_in_order(route: fn(Value, &str) -> Value) {
    const QUEUES: [&str; 4] = ["A", "B", "C", "D"];
    const ROUNDS: u64 = 40;
    const IN_ROUND: u64 = 10;
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let Pair { mut source, proxy, mut target } =
        Pair::with(json!({"pause": "1ms", "max_pause": "20ms", "attempts": 1}));
    let mut network = random.fork();
    proxy.rule(move |_| match (network.u8(..10), Duration::from_millis(network.u64(..200))) {
        (0, _) => Fate::DropRequest,
        (1, _) => Fate::DropAnswer,
        (2, _) => Fate::Repeat,
        (3, delay) => Fate::DelayAnswer(delay),
        (4, delay) => Fate::ArriveLate(delay),
        _ => Fate::Pass,
    });
    for round in 0..ROUNDS {
        let seen = proxy.requests().len();
        let numbers = round * IN_ROUND + 1..=(round + 1) * IN_ROUND;
        let units = numbers.flat_map(|n| QUEUES.map(|queue| route(numbered(queue, n), queue)));
        source.commit(units.chain([route(numbered("unqueued", round), "U").with(json!({"queues": []}))]));
        until("a request is under way", || proxy.requests().len() > seen);
        match random.u8(..6) {
            0 => source.kill_and_restart(),
            1 => target.kill_and_restart(),
            2 => drop(proxy.replay(&random.choice(proxy.requests()).unwrap())),
            _ => {}
        }
    }
    source.drained();
    proxy.requests().iter().for_each(|request| drop(proxy.replay(request)));
    target.drained();
    for queue in QUEUES {
        let all = ROUNDS * IN_ROUND;
        target.show(&format!("tables/counters/{queue}")).has(json!({"count": all, "last": all, "disorder": 0}));
    }
    target.show("tables/counters/unqueued").has(json!({"count": ROUNDS}));
}

#[test]
fn units_for_inbound_queues_take_effect_once_and_in_order_through_faults_and_kills() {
    every_unit_takes_effect_once_and_in_order(Value::forwarded);
}

#[test]
fn awaited_units_take_effect_once_and_in_order_through_faults_and_kills() {
    every_unit_takes_effect_once_and_in_order(Value::outbound);
}

#[test]
fn a_late_copy_of_a_unit_that_failed_and_was_edited_or_discarded_never_runs() {
    let Pair { source, proxy, mut target } = Pair::start();
    // One request that stays open keeps the floor down, so that the copies meet the receipts themselves.
    proxy.rule(|request| if super::proxy::tids(request) == ["open"] { Fate::Hold } else { Fate::Pass });
    source.commit([mark("open").outbound("OPEN")]);
    until("the request is held", || proxy.held() == 1);
    source.commit([broken("edited").outbound("A"), broken("discarded").outbound("B"), mark("follower").outbound("B")]);
    source.reaches("usage", json!({"by_status": {"failed": 2}}));
    let copies = [proxy.requests_with("edited"), proxy.requests_with("discarded")].concat();
    target.fix();
    target.kill_and_restart();
    let replay = || copies.iter().for_each(|copy| drop(proxy.replay(copy).expect(200)));

    source.post("units/edited/edit", json!({"calls": mark("new")["calls"]})).expect(200);
    source.order("units/follower/discard");
    source.order("units/discarded/discard");
    replay();
    source.order("units/edited/retry?wait=100s").has(json!({"status": "done"}));
    replay();
    target.drained();
    assert_eq!(target.trail(), json!(["new"]));
}

#[test]
fn a_late_copy_never_runs_after_the_target_has_forgotten_the_confirmed_unit() {
    let mut pair = Pair::start();
    pair.target.patch("settings", json!({"history": "1ms"})).expect(200);
    pair.source.commit([mark("awaited").outbound("A"), mark("stored").forwarded("B")]);
    for tid in ["awaited", "stored"] {
        pair.wait_for_confirmation(tid);
    }
    // This unit finishes after the confirmation, so the receipts expire no later than it does.
    pair.target.let_scheduler_pass();
    pair.target.reaches("units", json!({"items": []}));
    pair.target.kill_and_restart();
    for tid in ["awaited", "stored"] {
        pair.proxy.replay(&pair.proxy.requests_with(tid)[0]).refused(409, "stale_request", "late copy");
    }
    assert_eq!(pair.target.trail().as_array().unwrap().len(), 2);
}

#[test]
fn a_unit_in_doubt_needs_force_and_its_success_is_final_even_with_a_new_token() {
    let Pair { source, proxy, target } = Pair::start();
    proxy.units(Fate::DropAnswer);
    source.commit([mark("1").outbound("Q")]);
    target.reaches("tables/lists/trail", json!(["1"]));
    let edit = json!({"calls": mark("new")["calls"]});
    source.post("units/1/edit", edit.clone()).refused(409, "in_doubt", "force");
    for action in ["park", "requeue", "discard"] {
        source.post(&format!("units/1/{action}"), json!({"reason": "x"})).refused(409, "in_doubt", "force");
    }
    source.post("units/1/edit", edit.with(json!({"force": true}))).expect(200);
    source.patch("destinations/T", json!({"token": token(&target, "link", "caller")})).expect(200);
    proxy.units(Fate::Pass);
    source.becomes("1", "done");
    assert_eq!(target.trail(), json!(["1"]));
    source.show("log?action=edit").has(json!({"items": [{"message": "admin edited 1, by force"}]}));
}

#[test]
fn a_unit_discarded_by_force_cannot_arrive_after_the_next_one() {
    let Pair { source, proxy, target } = Pair::start();
    proxy.units(Fate::DropRequest);
    source.commit([mark("1").outbound("Q")]);
    until("the request is lost", || proxy.requests_with("1").len() > 1);
    source.post("units/1/discard", json!({"reason": "x", "force": true})).expect(200);
    proxy.rule(|request| if super::proxy::tids(request).contains(&"1") { Fate::DropRequest } else { Fate::Pass });
    source.commit([mark("2").outbound("Q")]);
    source.becomes("2", "done");
    proxy.replay(&proxy.requests_with("1")[0]).refused(409, "stale_request", "late copy");
    assert_eq!(target.trail(), json!(["2"]));
}
