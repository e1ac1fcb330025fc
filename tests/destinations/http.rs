//! The kind `http`, against a real web server.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    answered, assert_all_delivered_at_first_attempt, assert_in_order, deliver, delivering_to,
    endpoint::{Endpoint, authority},
    parcel, raw, series, set, sit_out_outage,
};
use crate::{
    qrfc::kit::{Document, Watch, column},
    support::{
        Server,
        short::{assert_has, component},
    },
};

fn to(endpoint: &Endpoint) -> Value {
    json!({"kind": "http", "url": endpoint.url, "attempts": 2})
}

fn linked(settings: Value) -> (Server, Endpoint) {
    let endpoint = Endpoint::up("http");
    (delivering_to(to(&endpoint).with(settings)), endpoint)
}

fn is_an_hour_away(time: &Value) -> bool {
    let left = time.as_str().unwrap().parse::<Timestamp>().unwrap().duration_since(Timestamp::now());
    (SignedDuration::from_mins(50)..=SignedDuration::from_mins(60)).contains(&left)
}

#[test]
fn a_request_has_the_units_body_and_tid_and_the_destinations_settings() {
    let (server, endpoint) = linked(json!({}));
    let url = format!("{}/orders?plant=1000", endpoint.url);
    set(&server, json!({"kind": "http", "url": url, "method": "put", "token": "t", "headers": {"X-Key": "k"}}));
    deliver(&server, parcel("order:1", json!({"name": "Zoë", "n": u64::MAX})));
    endpoint.last().has(json!({
        "method": "PUT", "path": "/orders?plant=1000", "key": "order:1", "body": r#"{"name":"Zoë","n":18446744073709551615}"#,
        "headers": {"authorization": "Bearer t", "x-key": "k", "content-type": "application/json", "host": endpoint.address()},
    }));
    for (tid, body, media) in [
        ("xml", "\u{feff}<a>é</a>\r\n".as_bytes(), "application/xml"),
        ("json", b" [1]", "application/json"),
        ("text", b"[no json", "text/plain; charset=utf-8"),
        ("binary", b"\xff\x00", "application/octet-stream"),
    ] {
        deliver(&server, raw(tid, body));
        let body = str::from_utf8(body).unwrap_or("\\xff\0");
        endpoint.last().has(json!({"key": tid, "body": body, "headers": {"content-type": media}}));
    }
    server.patch("destinations/T", json!({"content_type": "text/csv"})).expect(200);
    deliver(&server, raw("csv", "a;b"));
    endpoint.last().has(json!({"headers": {"content-type": "text/csv", "x-key": "k"}}));
}

#[test]
fn the_answer_is_the_result_and_goes_to_reply_to() {
    let (server, _endpoint) = linked(json!({}));
    let latin =
        json!({"body": "é", "encoding": "latin-1", "headers": {"content-type": "text/plain; charset=\"ISO-8859-1\""}});
    for (tid, answer, result) in [
        ("created", json!({"status": 201, "body": "{\"id\": 7}"}), json!({"status": 201, "body": "{\"id\": 7}"})),
        ("empty", json!({"status": 204}), json!({"status": 204, "body": ""})),
        ("latin", latin, json!({"status": 200, "body": "é"})),
        ("binary", json!({"body": "ÿ", "encoding": "latin-1"}), json!({"status": 200, "body_base64": "/w=="})),
    ] {
        deliver(&server, answered(tid, json!([answer]))).has(json!({"status": "delivered", "results": [result]}));
    }
    server.upload_bytes("listener", component("", "i32.const 1")).expect(200);
    let reply_to = json!({"reply_to": {"function": "listener.run", "queues": ["REPLIES"]}});
    deliver(&server, answered("asked", json!([{"status": 500}, {"status": 202, "body": "ok"}])).with(reply_to));
    server.drained();
    let [reply] = &server.items("units?function=listener.run")[..] else { panic!("there is not one reply") };
    let args = json!({"tid": "asked", "results": [{"status": 202, "body": "ok"}]});
    server.settled(reply["tid"].as_str().unwrap()).has(json!({"status": "done", "calls": [{"args": args}]}));
}

#[test]
fn a_status_commits_retries_fails_or_counts_as_an_outage() {
    let (server, endpoint) = linked(json!({"commit_on": [402]}));
    let classes: [(&[u16], &str, u32, usize); 4] = [
        (&[200, 202, 299, 402], "delivered", 1, 1),
        (&[408, 409, 500, 501, 504], "delivered", 2, 2),
        (&[301, 307, 400, 403, 404, 413, 422], "failed", 1, 1),
        (&[401, 407, 429, 502, 503], "delivered", 1, 2),
    ];
    for (codes, status, attempts, requests) in classes {
        for code in codes {
            let (tid, first) = (code.to_string(), json!({"status": code, "body": "why", "headers": {"location": "/"}}));
            let record = deliver(&server, answered(&tid, json!([first, {}])));
            record.has(json!({"tid": tid, "status": status, "attempt_count": attempts}));
            assert_eq!(endpoint.keys().iter().filter(|key| **key == tid).count(), requests, "{code}");
        }
    }
    server.settled("402").has(json!({"results": [{"status": 402, "body": "why"}]}));
    server.settled("404").has(json!({"error": "the endpoint answered 404 Not Found: why"}));
    deliver(&server, answered("ever", json!([{"status": 500}]))).has(json!({"status": "failed", "attempt_count": 2}));
}

#[test]
fn retry_after_puts_off_a_unit_or_in_an_outage_the_destination() {
    let (server, endpoint) = linked(json!({}));
    let date = httpdate::fmt_http_date(std::time::SystemTime::now() + std::time::Duration::from_secs(3600));
    for (tid, pause) in [("seconds", "3600"), ("date", &date)] {
        server.commit([answered(tid, json!([{"status": 409, "headers": {"retry-after": pause}}, {}]))]);
        assert!(is_an_hour_away(&server.becomes(tid, "retrying")["retry_at"]));
    }
    let nonsense = answered("nonsense", json!([{"status": 500, "headers": {"retry-after": "soon"}}, {}]));
    deliver(&server, nonsense).has(json!({"status": "delivered"}));

    server.commit([answered("limited", json!([{"status": 429, "headers": {"retry-after": "3600"}}, {}]))]);
    let view = server.reaches("destinations/T", json!({"status": "waiting_for_connection"}));
    assert!(is_an_hour_away(&view["retry_at"]));
    server.commit([parcel("later", json!({}))]);
    server.order("destinations/T/test");
    ["limited", "later"]
        .iter()
        .for_each(|tid| server.settled(tid).has(json!({"status": "delivered", "attempt_count": 1})));
    assert_eq!(column(&endpoint.arrivals()[4..6], "method"), json!(["POST", "OPTIONS"]));
}

#[test]
fn outages_use_no_attempt_and_keep_the_order() {
    let mut endpoint = Endpoint::down("http");
    let server = delivering_to(to(&endpoint));
    server.commit(series(0..30));
    sit_out_outage(&server, "cannot connect");
    server.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "cannot connect");
    endpoint.start();
    endpoint.wait_for(10);
    endpoint.stop();
    server.commit(series(30..40));
    sit_out_outage(&server, "cannot connect");
    endpoint.start();
    assert_all_delivered_at_first_attempt(&server, 120);
    assert_in_order(&endpoint.keys(), 40);
}

#[test]
fn kill_9_repeats_only_the_latest_unit_of_a_queue() {
    let (mut server, endpoint) = linked(json!({}));
    server.commit(series(0..60));
    for count in [10, 60, 110] {
        endpoint.wait_for(count);
        server.kill_and_restart();
    }
    assert_all_delivered_at_first_attempt(&server, 180);
    assert_in_order(&endpoint.keys(), 60);
}

#[test]
fn a_unit_without_an_answer_is_in_doubt_and_is_sent_again_with_its_key() {
    let (mut server, endpoint) = linked(json!({"timeout": "1h"}));
    server.commit([answered("lost", json!([{"hang": true}, {"cut": true}, {}])).queued(&["Q"])]);
    server.commit([parcel("next", json!({})).queued(&["Q"])]);
    endpoint.wait_for(1);
    server.post("units/lost/discard", json!({"reason": "x"})).expect(409);
    server.kill_and_restart();
    assert_all_delivered_at_first_attempt(&server, 2);
    assert_eq!(endpoint.keys(), ["lost", "lost", "lost", "next"]);
}

/// A service answers 409 while it is still at work on the first request with that key.
#[test]
fn a_timeout_leaves_a_doubt_that_a_passing_refusal_does_not_lift() {
    let (server, _endpoint) = linked(json!({"timeout": "500ms"}));
    let unit = answered("slow", json!([{"hang": true}, {"status": 409}])).with(json!({"on_failure": "unqueue"}));
    let record = deliver(&server, unit.queued(&["Q"]));
    record.has(json!({"status": "failed", "deliveries": [{"in_doubt": true}]}));
    assert_has(&record["attempts"].to_string(), "no answer came within the `timeout` of 500ms");
    server.show("queues/outbound/T/Q").has(json!({"depth": 1}));
    server.post("units/slow/discard", json!({"reason": "x"})).refused(409, "in_doubt", "force");
    server.post("units/slow/discard", json!({"reason": "x", "force": true})).expect(200);
}

#[test]
fn the_key_stays_on_a_retry_and_gets_a_revision_after_an_edit() {
    let (server, endpoint) = linked(json!({}));
    deliver(&server, answered("o", json!([{"status": 400}])).queued(&["Q"]));
    server.commit([parcel("behind", json!({})).queued(&["Q"])]);
    server.order("units/o/retry");
    server.reaches("units/o", json!({"status": "failed", "attempt_count": 2}));
    let call = json!({"function": "note", "args": {"fixed": true}});
    server.post("units/o/edit", json!({"calls": [call, call], "reason": "x"})).refused(400, "bad_request", "one call");
    server.post("units/o/edit", json!({"calls": [call], "reason": "x"})).expect(200);
    server.post("units/o/retry", json!({}));
    server.drained();
    assert_eq!(endpoint.keys(), ["o", "o", "o~r1", "behind"]);
    assert_eq!(endpoint.arrivals()[2]["body"], r#"{"fixed":true}"#);
}

#[test]
fn odd_tids_give_keys_that_differ() {
    let (server, endpoint) = linked(json!({}));
    let long = "é".repeat(63);
    for tid in ["o~r1", " a é", "%20a%20%C3%A9", &format!("{long}1"), &format!("{long}2")] {
        deliver(&server, parcel(tid, json!({}))).has(json!({"status": "delivered"}));
    }
    let keys = endpoint.keys();
    assert_eq!(keys[..3], ["o%7Er1", "%20a%20%C3%A9", "%2520a%2520%25C3%25A9"]);
    assert!(keys[3] != keys[4] && keys[3].len() <= 255, "{keys:?}");
}

#[test]
fn https_needs_the_right_ca_and_the_test_needs_the_right_token() {
    let (endpoint, ca) = Endpoint::with_tls("https");
    let url = format!("{}/private", endpoint.url);
    let server = delivering_to(to(&endpoint).with(json!({"url": url, "ca": authority().pem(), "token": "sesame"})));
    server.commit([parcel("secret", json!({}))]);
    sit_out_outage(&server, "certificate");
    assert_eq!(endpoint.keys(), [""; 0]);
    server.patch("destinations/T", json!({"ca": ca, "token": "wrong"})).expect(200);
    server.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "401");
    server.patch("destinations/T", json!({"token": "sesame"})).expect(200);
    server.order("destinations/T/test").has(json!({"ok": true, "detail": "the endpoint answered OPTIONS with 200 OK"}));
    assert_all_delivered_at_first_attempt(&server, 1);
}

#[track_caller]
fn alert(pager: &Endpoint, index: usize) -> Value {
    serde_json::from_str(pager.wait_for(index + 1)[index]["body"].as_str().unwrap()).unwrap()
}

#[test]
fn an_alert_and_its_recovery_are_posted_to_an_endpoint() {
    let (server, endpoint) = linked(json!({}));
    let pager = Endpoint::up("http");
    server.put("destinations/PAGER", to(&pager)).expect(200);
    server.patch("settings", json!({"alert": {"function": "page", "destination": "PAGER"}})).expect(200);
    deliver(&server, answered("bad", json!([{"status": 400}, {}])));
    alert(&pager, 0).has(json!({"cause": "failed", "scope": "destination T", "count": 1, "recovered": false}));
    server.order("units/bad/retry");
    alert(&pager, 1).has(json!({"cause": "failed", "recovered": true}));
    assert_eq!(endpoint.keys(), ["bad", "bad"]);
}

#[test]
fn an_outages_alert_lasts_through_a_restart_until_the_endpoint_has_answered() {
    let (mut endpoint, pager) = (Endpoint::down("http"), Endpoint::up("http"));
    let mut server = delivering_to(to(&endpoint).with(json!({"timeout": "1h"})));
    server.put("destinations/PAGER", to(&pager)).expect(200);
    server.patch("settings", json!({"alert": {"function": "page", "destination": "PAGER"}})).expect(200);
    server.commit([answered("stuck", json!([{"hang": true}]))]);
    alert(&pager, 0).has(json!({"cause": "unreachable", "scope": "destination T", "recovered": false}));
    server.reaches("destinations/PAGER", json!({"backlog": 0}));
    server.kill();
    endpoint.start();
    server.start_again();
    endpoint.wait_for(1);
    // A false recovery would come before the alert for this.
    server.put("destinations/OTHER", json!({"kind": "file", "path": server.data().join("missing")})).expect(200);
    server.commit([parcel("elsewhere", json!({})).with(json!({"destinations": ["OTHER"]}))]);
    alert(&pager, 1).has(json!({"scope": "destination OTHER"}));
    server.commit([parcel("answered", json!({}))]);
    alert(&pager, 2).has(json!({"cause": "unreachable", "scope": "destination T", "recovered": true}));
}
