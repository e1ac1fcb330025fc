//! Large backlogs: what waits or fails in them keeps nothing else back.

use std::time::Instant;

use serde_json::{Value, json};

use super::kit::*;
use crate::support::{Api, until};

const BACKLOG: u64 = 100_000;

fn pile_up(api: &Api, unit: impl Fn(u64) -> Value) {
    for start in (0..BACKLOG).step_by(10_000) {
        api.commit((start..start + 10_000).map(&unit));
    }
}

fn backlog(api: &Api) -> u64 {
    api.show("usage")["backlog"].as_u64().unwrap()
}

#[test]
fn one_failed_queue_of_ten_thousand_stops_no_other() {
    let server = system("here");
    let head = |n| if n == 5000 { broken("bad") } else { numbered(&format!("Q{n}"), 1) };
    server.commit((0..10_000).map(|n| head(n).queued(&[&format!("Q{n}")])));
    server.commit([mark("behind").queued(&["Q5000"])]);
    server.reaches("usage", json!({"backlog": 2, "by_status": {"failed": 1}}));
    server.show("queues/inbound").has(json!({"items": [{"name": "Q5000", "status": "failed", "depth": 2}]}));
}

fn a_new_queue_overtakes(queues: u64) {
    let server = system("here");
    server.order("queues/inbound/OLD*/lock");
    // Slow enough that the backlog outlasts the test's own requests on any machine.
    let work = json!([{"function": "probe.busy", "args": {"rounds": 1_000_000}}]);
    pile_up(&server, |n| json!({"calls": work, "queues": [format!("OLD{}", n % queues)]}));
    server.order("queues/inbound/OLD*/unlock");
    until("the backlog moves", || backlog(&server) < BACKLOG);
    server.commit(["1", "2", "3"].map(|tid| mark(tid).queued(&["YOUNG"])));
    server.settled("3").has(json!({"status": "done"}));
    let left = backlog(&server);
    assert!(left > BACKLOG * 9 / 10, "only {left} were left when the new queue was through");
}

#[test]
fn a_new_queue_overtakes_a_deep_one() {
    a_new_queue_overtakes(1);
}

#[test]
fn a_new_queue_overtakes_a_hundred_thousand_others() {
    a_new_queue_overtakes(BACKLOG);
}

#[test]
fn a_backlog_piles_up_quietly_while_the_target_is_down_and_drains_unattended() {
    let Pair { source, proxy, mut target } = Pair::with(json!({"pause": "200ms", "max_pause": "2s", "attempts": 1}));
    target.patch("modules/probe", json!({"reuse_instances": true})).expect(200);
    target.kill();
    let began = Instant::now();
    pile_up(&source, |n| numbered(&format!("Q{}", n % 100), n / 100 + 1).forwarded(&format!("Q{}", n % 100)));
    source.commit([mark("young").forwarded("YOUNG")]);
    until("the source has tried again", || proxy.connections() >= 3);
    // The pauses allow no more, however slow the machine is.
    let (tries, allowed) = (proxy.connections() as u64, 6 + began.elapsed().as_secs());
    assert!(tries <= allowed, "{tries} connections");
    source.show("destinations/T").has(json!({"status": "waiting_for_connection", "backlog": BACKLOG + 1}));
    source.show("usage").has(json!({"by_status": {"queued": BACKLOG + 1}}));
    source.show("units/Q0-1").has(json!({"attempt_count": 0, "deliveries": [{"in_doubt": false}]}));

    target.start_again();
    source.drained();
    target.drained();
    let complete = json!({"value": {"count": 1000, "last": 1000, "disorder": 0}});
    target.show("tables/counters?limit=1000").has(json!({"items": vec![complete; 100]}));
    let place = source.show("units/young/remote")["counters"]["YOUNG"].as_u64().unwrap();
    assert!(place < BACKLOG / 4, "the new queue arrived as number {place}");
}
