//! A TID that the caller chose runs once, and is remembered until it is confirmed and its history has expired.

use reqwest::Method;
use serde_json::json;

use crate::support::{Answer, Api, short::*, until};

const ARGS: &str = r#"{"account": "a", "amount": 5}"#;

fn post(api: &Api, tid: &str, args: &str) -> Answer {
    Answer::of(
        api.request(Method::POST, "call/ledger.post?wait=100s").header("idempotency-key", tid).body(args.to_owned()),
    )
}

#[test]
fn a_repeat_gets_the_first_unit_however_its_json_is_spelled() {
    let mut server = serving("", &["ledger"]);
    assert!(post(&server, "t", ARGS).expect(200)["duplicate"].is_null());
    for _ in 0..2 {
        let repeat = post(&server, "t", "{\r\n\"amount\":5.0,\"account\":\"\\u0061\"}").expect(200);
        assert_eq!((&repeat["duplicate"], &repeat["results"]), (&json!(true), &json!([5])));
        server.kill_and_restart();
    }
    assert_eq!(row(&server, "accounts", "a")["postings"], 1);
}

#[test]
fn other_content_or_another_principal_is_refused() {
    let server = serving("", &["ledger"]);
    post(&server, "t", ARGS).expect(200);
    post(&server, "t", r#"{"account": "a", "amount": 6}"#).refused(422, "tid_reused", "other content");
    let queued = unit("t", &["Q"], "ledger.post", json!({"account": "a", "amount": 5}));
    server.submit([queued]).refused(422, "tid_reused", "other content");
    let stranger = holder(&server, json!({"principal": "stranger", "role": "caller"}));
    post(&stranger, "t", ARGS).refused(422, "tid_reused", "another principal");
}

#[test]
fn a_tid_is_looked_up_before_arguments_and_quotas_and_after_an_edit_or_discard() {
    let server = serving("", &["ledger"]);
    let first = with(unit("t", &[], "ledger.post", json!({"account": "a", "amount": 5})), "hold", true);
    server.submit([first.clone()]).expect(202);
    let calls = json!([{"function": "ledger.post", "args": {"account": "a", "amount": 6}}]);
    server.post("units/t/edit", json!({"calls": calls})).expect(200);
    server.submit([with(first.clone(), "calls", calls)]).refused(422, "tid_reused", "other content");
    server.post("units/t/discard", json!({"reason": "a mistake"})).expect(200);
    server.delete("modules/ledger").expect(200);
    server.patch("tenants/default", json!({"max_bytes": 1})).expect(200);
    let repeat = &server.submit([first]).expect(202)["units"][0];
    assert_eq!((&repeat["status"], &repeat["duplicate"]), (&json!("discarded"), &json!(true)));
}

#[test]
fn the_new_units_beside_a_repeat_are_stored_and_those_beside_a_reuse_are_not() {
    let server = serving("", &["ledger"]);
    let posting = |tid, amount: i64| unit(tid, &["Q"], "ledger.post", json!({"account": "a", "amount": amount}));
    server.submit([posting("one", 1)]).expect(202);
    server.submit([posting("lost", 100), posting("one", 2)]).refused(422, "tid_reused", "units[1]");
    server.submit([posting("lost", 100), posting("lost", 2)]).refused(422, "tid_reused", "in this commit");
    let units = server.submit([posting("one", 1), posting("two", 10), posting("two", 10)]).expect(202)["units"].take();
    assert_eq!([0, 1, 2].map(|index| units[index]["duplicate"] == true), [true, false, true]);
    server.drained();
    assert_eq!(row(&server, "accounts", "a")["balance"], 11);
}

#[test]
fn an_unconfirmed_tid_outlives_its_history_until_it_is_confirmed() {
    let mut server = serving("", &["ledger"]);
    for tid in ["early", "singly", "by-age"] {
        post(&server, tid, ARGS).expect(200);
    }
    let generated = server.post("call/ledger.balance?wait=100s", json!({"account": "a"})).expect(200)["tid"].take();
    assert_eq!(uuid::Uuid::parse_str(generated.as_str().unwrap()).unwrap().get_version_num(), 7);
    server.post("units/early/confirm", json!({})).expect(200);
    assert_eq!(post(&server, "early", ARGS).expect(200)["duplicate"], true);

    server.patch("settings", json!({"history": "1ms"})).expect(200);
    until("the history has expired", || server.items("units").is_empty());
    server.kill_and_restart();
    server.get("units/early").expect(404);
    server.get(&format!("units/{}", generated.as_str().unwrap())).expect(404);
    assert_eq!(
        post(&server, "singly", ARGS).expect(200),
        json!({"tid": "singly", "status": "done", "duplicate": true})
    );
    post(&server, "singly", r#"{"account": "b", "amount": 5}"#).refused(422, "tid_reused", "other content");

    server.post("units/singly/confirm", json!({})).expect(200);
    assert_eq!(post(&server, "singly", ARGS).expect(200)["results"], json!([20]));

    let stranger = holder(&server, json!({"principal": "stranger", "role": "caller"}));
    stranger.post("bulk/units/confirm", json!({"older_than": "0s"})).expect(200);
    server.post("bulk/units/confirm", json!({"older_than": "1h"})).expect(200);
    assert_eq!(status(&server, "units/by-age"), "done");
    server.post("bulk/units/confirm", json!({"older_than": "0s"})).expect(200);
    until("the TID is forgotten", || server.get("units/by-age").status == 404);
}
