//! The kind `mail`, against a real SMTP server.

use serde_json::{Value, json};

use super::{
    answered, assert_all_delivered_at_first_attempt, assert_in_order, deliver, delivering_to,
    endpoint::{Endpoint, authority},
    parcel, raw, series, set, sit_out_outage,
};
use crate::{
    qrfc::kit::{Document, Watch},
    support::{Server, short::assert_has},
};

pub fn to(endpoint: &Endpoint) -> Value {
    json!({"kind": "mail", "url": endpoint.url, "from": "gate@example.com", "to": "ops@example.com", "attempts": 2})
}

fn linked(settings: Value) -> (Server, Endpoint) {
    let endpoint = Endpoint::up("smtp");
    (delivering_to(to(&endpoint).with(settings)), endpoint)
}

fn tids(endpoint: &Endpoint) -> Vec<String> {
    endpoint.keys().iter().map(|id| id.strip_prefix('<').unwrap().replace("@example.com>", "")).collect()
}

#[test]
fn a_mail_carries_any_script_in_its_names_subject_and_text() {
    let to = ["\"Müller, Jörg\" <jm@example.com>", "b@example.com"];
    let (server, endpoint) =
        linked(json!({"from": "Zoë <gate@example.com>", "to": to, "subject": "注文 {tid} ({function})"}));
    let text = format!("Grüße\r\n.\r\n.dot\r\n{}\r\n", "長".repeat(2000));
    let record = deliver(&server, raw("4711", format!("\u{feff}{}", text.replace("\r\n.dot", "\n.dot"))));
    record.has(json!({"status": "delivered", "results": [{"status": 250, "body": "as asked"}]}));
    let mail = endpoint.last();
    mail.has(json!({
        "key": "<4711@example.com>", "recipients": ["jm@example.com", "b@example.com"], "type": "text/plain", "files": [],
        "headers": {"from": "Zoë <gate@example.com>", "to": to.join(", "), "subject": "注文 4711 (note)"},
    }));
    assert_eq!(mail["body"].as_str().unwrap().trim_end(), text.trim_end());

    for (tid, media) in [("html", "text/html"), ("named", "text/html; charset=iso-8859-1")] {
        server.patch("destinations/T", json!({"content_type": media})).expect(200);
        deliver(&server, raw(tid, "<p>Grüße</p>"));
        assert_eq!(endpoint.last()["type"], "text/html");
        assert_eq!(endpoint.last()["body"].as_str().unwrap().trim_end(), "<p>Grüße</p>");
    }
}

#[test]
fn an_odd_tid_stays_text_in_the_headers() {
    let (server, endpoint) = linked(json!({"subject": "{tid}"}));
    let long = "é".repeat(64);
    for tid in ["a> <b@c", "{function} {tid}", "Bcc: x@example.com", "=?utf-8?q?other?=", "a..b.", &long] {
        deliver(&server, parcel(tid, json!({}))).has(json!({"status": "delivered"}));
        let mail = endpoint.last();
        mail.has(json!({"headers": {"subject": tid}, "recipients": ["ops@example.com"]}));
        let id = mail["key"].as_str().unwrap().strip_prefix('<').and_then(|id| id.strip_suffix("@example.com>"));
        assert!(id.unwrap().chars().all(|c| c.is_ascii_alphanumeric() || "%~-".contains(c)), "{id:?}");
    }
}

#[test]
fn an_attachment_keeps_its_bytes() {
    let (server, endpoint) = linked(json!({}));
    deliver(&server, raw("binary", b"\xff\x00\n"));
    endpoint.last().has(json!({"files": [["document.bin", "application/octet-stream", "ff000a"]]}));
    server.patch("destinations/T", json!({"attachment": "Auftrag {tid}.xml"})).expect(200);
    for (tid, body) in [("lf", "<a>\n</a>\n"), ("\"für\"; x=", "\u{feff}<a>é\r\n.\r\n</a>"), ("cr", "<a>\r</a> ")] {
        deliver(&server, raw(tid, body));
        endpoint.last().has(json!({"files": [[format!("Auftrag {tid}.xml"), "application/xml", hex::encode(body)]]}));
    }
    deliver(&server, raw("../../x", "<a/>"));
    assert_eq!(endpoint.last()["files"][0][0], "Auftrag .._.._x.xml");
}

#[test]
fn a_4xx_reply_retries_and_a_5xx_reply_fails() {
    let (server, endpoint) = linked(json!({}));
    for (code, status, attempts) in [(451, "delivered", 2), (421, "delivered", 1), (554, "failed", 1)] {
        let record = deliver(&server, answered(&code.to_string(), json!([{"status": code}, {}])));
        record.has(json!({"status": status, "attempt_count": attempts}));
    }
    assert_has(server.settled("554")["error"].as_str().unwrap(), "as asked");
    server.patch("destinations/T", json!({"to": ["ops@example.com", "nobody@example.com"]})).expect(200);
    assert_has(deliver(&server, parcel("unknown", json!({})))["error"].as_str().unwrap(), "no such mailbox");
    assert_eq!(tids(&endpoint), ["451", "451", "421", "421", "554"]);
}

#[test]
fn outages_use_no_attempt_and_keep_the_order() {
    let mut endpoint = Endpoint::down("smtp");
    let server = delivering_to(to(&endpoint));
    server.commit(series(0..10));
    sit_out_outage(&server, "refused");
    server.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", &endpoint.url);
    endpoint.start();
    endpoint.wait_for(5);
    endpoint.stop();
    server.commit(series(10..15));
    sit_out_outage(&server, "refused");
    endpoint.start();
    assert_all_delivered_at_first_attempt(&server, 45);
    assert_in_order(&tids(&endpoint), 15);
    server.order("destinations/T/test").has(json!({"detail": "the mail server mail.test answered, without TLS"}));
}

#[test]
fn a_mail_without_an_answer_is_sent_again_with_its_message_id() {
    let (mut server, endpoint) = linked(json!({"timeout": "1h"}));
    server.commit([answered("lost", json!([{"hang": true}, {}]))]);
    endpoint.wait_for(1);
    server.kill_and_restart();
    assert_all_delivered_at_first_attempt(&server, 1);
    assert_eq!(tids(&endpoint), ["lost", "lost"]);
}

#[test]
fn a_password_goes_only_over_tls_to_a_server_that_the_ca_vouches_for() {
    for scheme in ["smtp", "smtps"] {
        let (endpoint, ca) = Endpoint::with_tls(scheme);
        let login = to(&endpoint).with(json!({"username": "ann", "password": "sésame", "ca": ca}));
        let server = delivering_to(login.clone().with(json!({"ca": authority().pem()})));
        server.commit([parcel("secret", json!({}))]);
        sit_out_outage(&server, "certificate");
        set(&server, login.clone().with(json!({"password": "wrong"})));
        server.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "535");
        set(&server, login.clone());
        assert_all_delivered_at_first_attempt(&server, 1);
        endpoint.last().has(json!({"key": "<secret@example.com>", "authenticated": true}));
        server.order("destinations/T/test").has(json!({"detail": "the mail server mail.test answered, with TLS"}));

        let plain = Endpoint::up("smtp");
        set(&server, login.with(json!({"url": plain.url})));
        server.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "no STARTTLS");
    }
}

#[test]
fn a_server_that_wants_a_login_is_an_outage() {
    let (endpoint, ca) = Endpoint::with_tls("smtp");
    let server = delivering_to(to(&endpoint).with(json!({"ca": ca})));
    server.commit([parcel("anonymous", json!({}))]);
    sit_out_outage(&server, "530");
    server.patch("destinations/T", json!({"username": "ann", "password": "sésame"})).expect(200);
    assert_all_delivered_at_first_attempt(&server, 1);
}
