//! A unit commits or backs out as a whole, and one that cannot run stops only its own queues.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, guest, short::*, until};

fn append(tid: &str, queues: &[&str]) -> Value {
    unit(tid, queues, "probe.append", json!({"list": "l", "item": tid}))
}

#[test]
fn the_calls_of_a_unit_see_each_others_writes_and_back_out_together() {
    let server = serving("", &["probe", "ledger"]);
    let post = json!({"function": "ledger.post", "args": {"account": "a", "amount": 7}});
    let get = json!({"function": "probe.get", "args": {"table": "accounts", "key": "a"}});
    let fail = json!({"function": "probe.fail", "args": {"message": "no"}});
    let run = |calls| server.post("units?wait=100s", json!({"units": [{"tid": null, "calls": calls}]}));
    run(json!([post, fail])).refused(424, "unit_failed", "calls[1] probe.fail: no");
    let done = &run(json!([post, get])).expect(200)["units"][0];
    assert_eq!(done["results"], json!([7, r#"{"balance":7,"postings":1}"#]));
    assert_eq!(done["attempts"][0]["versions"], json!({"ledger": 1, "probe": 1}));
}

#[test]
fn a_commit_with_one_bad_unit_stores_nothing() {
    let server = serving("", &["probe"]);
    for (bad, status, code, words) in [
        (unit("", &[], "probe.append", json!({"list": 1})), 400, "bad_arguments", "units[1]: probe.append: args.list"),
        (unit("", &[], "probe.absent", json!({})), 404, "unknown_function", "it has: "),
        (unit("", &[], "absent.append", json!({})), 404, "unknown_function", "upload it first"),
        (with(append("", &[]), "queue", "Q"), 400, "bad_request", "unknown field `queue`"),
        (append("", &["A*"]), 400, "bad_request", "not a valid queue name"),
        (append("a\nb", &[]), 400, "bad_request", "control characters"),
        (json!({"calls": []}), 400, "bad_request", "at least one call"),
        (with(append("", &[]), "destinations", ["NOWHERE"]), 404, "unknown_destination", "NOWHERE"),
    ] {
        server.submit([append("good", &["Q"]), bad]).refused(status, code, words);
    }
    let send = |path, body: &'static [u8]| Answer::of(server.request(Method::POST, path).body(body));
    send("units", b"{\"units\": [").refused(400, "bad_request", "not valid JSON");
    send("call/probe.append", b"{list: 1}").refused(400, "bad_arguments", "not valid JSON");
    send("call/probe.append", b"{\"list\": \"\xff\", \"item\": \"\"}").refused(400, "bad_arguments", "not valid JSON");
    send("call/probe.whoami?queu=Q", b"").refused(400, "bad_request", "unknown query parameter `queu`");
    assert_eq!(server.items("units"), [Value::Null; 0]);
}

#[test]
fn a_unit_in_two_queues_runs_when_it_heads_both() {
    let server = serving("", &["probe"]);
    let units =
        [append("a", &["A"]), with(append("b", &["B"]), "hold", true), append("ab", &["A", "B"]), append("a2", &["A"])];
    server.submit(units).expect(202);
    server.settled("a");
    let waiting = server.get("queues/inbound/A").expect(200);
    assert_eq!((&waiting["status"], &waiting["blocked_by"]["unit"]), (&json!("waiting"), &json!("b")));
    server.post("units/b/release", json!({})).expect(200);
    server.drained();
    assert_eq!(row(&server, "lists", "l"), json!(["a", "b", "ab", "a2"]));
}

#[test]
fn a_retry_backs_off_keeps_its_place_and_gives_up_after_its_attempts() {
    let server = serving("", &["probe"]);
    server.patch("registrations/*", json!({"pause": "20ms", "attempts": 4})).expect(200);
    server
        .submit([unit("late", &["Q"], "probe.retry-until", json!({"attempt": 4})), append("next", &["Q"])])
        .expect(202);
    let (next, late) = (server.settled("next"), server.settled("late"));
    let time =
        |attempt: usize, field| late["attempts"][attempt][field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    for (attempt, shortest_pause) in [(1, 16), (2, 32), (3, 64)] {
        assert!(
            time(attempt, "started_at").duration_since(time(attempt - 1, "ended_at")).as_millis() >= shortest_pause
        );
    }
    assert_eq!(late["attempts"][2]["error"], "attempt 3 of 4");
    assert!(next["attempts"][0]["started_at"].as_str() >= late["finished_at"].as_str());
    assert_eq!(fails(&server, "probe.retry", json!({"message": "busy"}), "busy")["attempt_count"], 4);
}

#[test]
fn a_trap_a_loop_and_a_hog_each_stop_only_their_queue_until_the_fix() {
    let server = serving("[limits]\nunit_run_time = \"2s\"\nunit_memory = \"16MiB\"", &["probe", "rogue"]);
    let faults = [("trap", "trapped"), ("spin", "`unit_run_time`"), ("hog", "`unit_memory`")];
    for (name, _) in faults {
        server.submit([unit(name, &[name], &format!("rogue.{name}"), json!({})), append("", &[name])]).expect(202);
    }
    for (name, words) in faults {
        assert_has(server.settled(name)["error"].as_str().unwrap(), words);
        let queue = server.get(&format!("queues/inbound/{name}")).expect(200);
        assert_eq!((&queue["status"], &queue["depth"]), (&json!("failed"), &json!(2)));
    }
    server.post("call/probe.whoami?queue=healthy&wait=100s", json!({})).expect(200);
    server.upload_bytes("rogue", guest("rogue-fixed")).expect(200);
    for (name, _) in faults {
        server.post(&format!("queues/inbound/{name}/retry"), json!({})).expect(200);
    }
    server.drained();
    let attempts = &server.settled("spin")["attempts"];
    assert_eq!([&attempts[0]["versions"]["rogue"], &attempts[1]["versions"]["rogue"]], [1, 2]);
}

#[test]
fn a_unit_that_backs_out_leaves_only_its_error_and_log() {
    let server = serving("", &["probe"]);
    fails(&server, "probe.write-then-fail", json!({"table": "t", "key": "k"}), "failed after writing");
    fails(&server, "probe.enqueue-then-fail", json!({"unit": append("child", &[]).to_string()}), "after enqueueing");
    let panicked = fails(&server, "probe.panic", json!({"message": "the plant is unknown"}), "panic: ");
    assert_has(panicked["error"].as_str().unwrap(), "the plant is unknown");
    assert_has(&panicked["attempts"][0]["log"].to_string(), "the plant is unknown");
    assert_eq!((server.items("tables").len(), server.items("units").len()), (0, 3));
}

#[test]
fn a_guest_enqueues_units_that_are_checked_like_any_other() {
    let server = serving("", &["probe"]);
    let parent =
        unit("parent", &[], "probe.enqueue", json!({"unit": unit("", &["Q"], "probe.whoami", json!({})).to_string()}));
    holder(&server, json!({"principal": "shop", "role": "caller"})).submit([parent]).expect(202);
    let tid = server.settled("parent")["results"][0].take();
    let child = server.settled(tid.as_str().unwrap());
    assert_eq!(child["enqueued_by"], "parent");
    assert_eq!(child["results"][0], json!({"tid": tid, "attempt": 1, "principal": "shop", "origin": null}));
    fails(&server, "probe.enqueue", json!({"unit": unit("", &[], "probe.log", json!({})).to_string()}), "args.message");
    fails(
        &server,
        "probe.enqueue",
        json!({"unit": append("parent", &[]).to_string()}),
        "first used with another principal",
    );
}

#[test]
fn a_submit_says_whether_its_units_are_done_stored_or_failed() {
    let server = serving("", &["probe"]);
    let held = server.post("call/probe.whoami?hold=true&wait=10ms", json!({})).expect(202);
    assert_eq!(held["status"], "held");
    let failing = unit("bad", &[], "probe.fail", json!({"message": "no"}));
    let problem =
        server.post("units?wait=100s", json!({"units": [failing]})).refused(424, "unit_failed", "`bad` is stored");
    assert_eq!((&problem["status"], &problem["units"][0]["status"]), (&json!(424), &json!("failed")));
    let response = server.request(Method::GET, "nothing").send().unwrap();
    assert_eq!(response.headers()["content-type"], "application/problem+json");
    server.delete("units").refused(405, "method_not_allowed", "POST");
}

#[test]
fn listings_go_on_from_their_cursor() {
    let server = serving("", &["probe"]);
    let keys = ["", "a", "a/b", "b c", "ü", "z?"];
    server
        .submit(keys.map(|key| unit("", &[], "probe.put", json!({"table": "t", "key": key, "value": key}))))
        .expect(202);
    until("all rows are there", || server.items("tables/t").len() == keys.len());
    for listing in ["tables/t", "units"] {
        let first = server.get(&format!("{listing}?limit=4")).expect(200);
        let rest = server.items(&format!("{listing}?cursor={}", first["next"].as_str().unwrap()));
        assert_eq!([first["items"].as_array().unwrap().clone(), rest].concat(), server.items(listing));
    }
    for key in keys {
        assert_eq!(server.get(&format!("tables/t/{}", key.replace('?', "%3F"))).text, key);
    }
    assert_eq!(server.items("tables/t?prefix=a").len(), 2);
    server.get("tables/t?cursor=!").expect(400);
}
