//! Listings that are sorted or filtered, over more rows than one stretch takes.

use serde_json::json;

use super::*;
use crate::support::{Api, until};

/// One field of every item, from all pages.
fn all(api: &Api, path: &str, field: &str) -> Vec<Value> {
    let (mut found, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("{path}{cursor}")).expect(200);
        found.extend(page["items"].as_array().unwrap().iter().map(|item| item[field].clone()));
        let Some(next) = page["next"].as_str() else { return found };
        cursor = format!("&cursor={next}");
    }
}

#[test]
fn queues_are_sorted_by_depth_or_age_across_pages() {
    let server = serving("", &["probe"]);
    server.submit(["C", "A", "E", "B", "D", "B", "D", "D", "E"].map(|queue| held("", &[queue]))).expect(202);
    for limit in [1, 2, 5, 100] {
        let sorted = |query| all(&server, &format!("queues/inbound?{query}&limit={limit}"), "name");
        assert_eq!(sorted("sort=name"), ["A", "B", "C", "D", "E"]);
        assert_eq!(sorted("sort=depth"), ["D", "B", "E", "A", "C"]);
        assert_eq!(sorted("sort=age&status=held"), ["C", "A", "E", "B", "D"]);
        assert_eq!(sorted("sort=age&name=B"), ["B"]);
    }
    assert_has(&printed(server.cli().args(["queue", "list", "--sort", "depth", "--limit", "1"])), "\nD ");
    server.get("queues/inbound?sort=size").refused(400, "bad_request", "`depth`");
    server.get("queues/inbound?sort=age&cursor=00").refused(400, "bad_request", "`cursor`");
}

#[test]
fn a_status_filter_finds_exactly_the_queues_that_show_that_status() {
    let server = serving("limits.unit_run_time = '10m'", &["probe"]);
    server.put("registrations/OFF*", json!({"registered": false})).expect(200);
    server.put("registrations/AGAIN", json!({"pause": "1h", "max_pause": "1h"})).expect(200);
    server.post("queues/inbound/LOCKED/lock", json!({})).expect(200);
    add_refusing_destination(&server, "ERP");
    let names: Vec<_> = (0..4500).map(|number| format!("OFF{number}")).collect();
    server.submit(names.chunks(500).map(|names| with(fine("", &[]), "queues", names))).expect(202);
    let units = [
        failing("bad", &["Z_FAILED"], "no"),
        fine("", &["Z_FAILED", "WAITING"]),
        unit("again", &["AGAIN"], "probe.retry", json!({"message": "not yet"})),
        held("", &["HELD"]),
        with(fine("", &["LATER"]), "delay", "1h"),
        fine("", &["LOCKED"]),
        with(fine("", &["OUT"]), "destinations", json!(["ERP"])),
        with(held("", &["OUT_HELD"]), "destinations", json!(["ERP"])),
    ];
    server.submit(units).expect(202);
    server.settled("bad");
    until("both are retrying", || {
        status(&server, "units/again") == "retrying" && status(&server, "queues/outbound/ERP/OUT") == "retrying"
    });
    for (side, status, name) in [
        ("inbound", "failed", "Z_FAILED"),
        ("inbound", "waiting", "WAITING"),
        ("inbound", "retrying", "AGAIN"),
        ("inbound", "held", "HELD"),
        ("inbound", "scheduled", "LATER"),
        ("inbound", "locked", "LOCKED"),
        ("outbound", "retrying", "OUT"),
        ("outbound", "held", "OUT_HELD"),
    ] {
        for sort in ["name", "age"] {
            assert_eq!(all(&server, &format!("queues/{side}?status={status}&sort={sort}"), "name"), [name]);
        }
    }
    assert_eq!(all(&server, "queues/inbound?status=unregistered&sort=depth&limit=2000", "name").len(), names.len());
    server.submit([unit("", &["BUSY"], "probe.busy", json!({"rounds": u64::MAX}))]).expect(202);
    until("it runs", || all(&server, "queues/inbound?status=running", "name") == ["BUSY"]);
}

#[test]
fn units_are_listed_newest_first_and_by_the_error_of_their_group() {
    let server = serving("", &["probe"]);
    let units =
        [failing("a", &["A"], "no account 1"), failing("b", &["B"], "other"), failing("c", &[], "no account 2")];
    server.submit(units.into_iter().chain([held("d", &["A"])])).expect(202);
    ["a", "b", "c"].iter().for_each(|tid| drop(server.settled(tid)));
    assert_eq!(all(&server, "units?order=newest&limit=3", "tid"), ["d", "c", "b", "a"]);
    assert_eq!(all(&server, "units?order=newest&queue=A&limit=1", "tid"), ["d", "a"]);
    let error = server.get("overview").expect(200)["failures"][0]["error"].take();
    assert_eq!(all(&server, &format!("units?status=failed&error={}", error.as_str().unwrap()), "tid"), ["a", "c"]);
    assert_eq!(server.post("bulk/units/park", json!({"status": "failed", "error": error})).expect(200)["count"], 2);
    assert_eq!(all(&server, "units?status=failed", "tid"), ["b"]);
}

#[test]
fn newest_first_is_oldest_first_backwards_and_finds_a_rare_status_behind_many_others() {
    let server = serving("", &["probe"]);
    server.submit([failing("rare", &[], "long ago")]).expect(202);
    server.settled("rare");
    let quick = |number| unit(&format!("done-{number}"), &[], "probe.shout", json!({"text": ""}));
    server
        .submit(
            (0..1400).map(|number| if number % 2 == 0 { quick(number) } else { held(&format!("held-{number}"), &[]) }),
        )
        .expect(202);
    until("half have run", || server.get("usage").expect(200)["backlog"] == 701);
    for filter in ["limit=300", "limit=300&status=held", "limit=300&status=done", "limit=1&status=failed"] {
        let mut oldest = all(&server, &format!("units?{filter}"), "tid");
        oldest.reverse();
        assert!(
            !oldest.is_empty() && oldest == all(&server, &format!("units?order=newest&{filter}"), "tid"),
            "{filter}"
        );
    }
}
