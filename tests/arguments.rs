//! Function names, and values on their way between JSON and WIT.

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, short::*};

#[test]
fn every_type_comes_back_as_it_went_in() {
    let server = serving("", &["probe"]);
    let address = json!({"street_name": "Ring", "house_number": 65535});
    for (name, values) in [
        ("u8", json!([0, 255])),
        ("s64", json!([i64::MIN, i64::MAX])),
        ("u64", json!([u64::MAX, u64::MAX - 1])),
        ("f32", json!([0.1, -2.5, "NaN", "-Infinity"])),
        ("f64", json!([0.1, f64::MAX, 5e-324, "Infinity"])),
        ("char", json!(["ß", "🌊"])),
        ("bool", json!([true, false])),
        ("string", json!(["", "a\0\n\"🌊"])),
        ("enum", json!(["deep_blue"])),
        ("bytes", json!(["", "AP8+/w=="])),
        ("list", json!([[], [-1, 2]])),
        ("tuple", json!([["a", 1, true]])),
        ("flags", json!([[], ["read", "run_as_owner"]])),
        ("record", json!([{"full_name": "Ada", "home_address": address, "nick_name": null}])),
        ("option", json!([null, 3])),
        ("nested-option", json!([null, {"some": null}, {"some": 3}])),
        ("variant", json!(["dot", {"circle": 1.5}, {"named_place": address}])),
        ("result", json!([{"ok": 1}, {"err": "declined"}])),
    ] {
        for value in values.as_array().unwrap() {
            assert_eq!(server.call(&format!("probe.echo-{name}"), json!({"value": value})), *value, "{name}");
        }
    }
    assert_eq!(server.call("probe.echo-option", json!({})), Value::Null);
    assert_eq!(server.call("probe.decide", json!({"value": {"ok": 4}})), 4);
    fails(&server, "probe.decide", json!({"value": {"err": "declined"}}), "declined");
}

#[test]
fn a_value_that_does_not_fit_is_refused_with_its_path() {
    let server = serving("", &["probe"]);
    for (name, value, words) in [
        ("u8", json!(256), "args.value: 256 is out of range for u8"),
        ("u64", json!(-1), "out of range"),
        ("u64", json!(1.8446744073709552e19), "out of range"),
        ("s64", json!(1.5), "a whole number"),
        ("s64", json!("1"), "a whole number"),
        ("f32", json!(1e39), "out of range"),
        ("char", json!("ab"), "one character"),
        ("string", json!(null), "expected string"),
        ("enum", json!("pink"), "red, green, deep_blue"),
        ("bytes", json!("*"), "Base64"),
        ("list", json!([1, true]), "args.value[1]"),
        ("tuple", json!(["a", 1]), "invalid length 2"),
        ("tuple", json!(["a", 1, true, 0]), "too many items"),
        ("flags", json!(["fly"]), "unknown flag `fly`"),
        (
            "record",
            json!({"full_name": "", "home_address": {"street_name": ""}}),
            "args.value.home_address.house_number",
        ),
        ("record", json!({"age": 3}), "unknown field `age`"),
        ("record", json!({"full_name": "", "fullName": ""}), "given twice"),
        ("variant", json!("circle"), "needs a payload"),
        ("variant", json!({"circle": 1, "dot": null}), "exactly one case"),
    ] {
        server.post(&format!("call/probe.echo-{name}"), json!({"value": value})).refused(400, "bad_arguments", words);
    }
    server.post("call/probe.echo-u8", json!([1])).refused(400, "bad_arguments", "an object");
    assert!(server.items("units").is_empty());
}

#[test]
fn names_match_whatever_their_case_and_separator() {
    let server = serving("", &["probe"]);
    let person = json!({"FULL_NAME": "Ada", "homeAddress": {"street-name": "Ring", "HouseNumber": 1}});
    for function in ["probe.types.echo-record", "PROBE.ECHO_RECORD", "probe.Types.echoRecord"] {
        assert_eq!(server.call(function, json!({"VALUE": person}))["home_address"]["house_number"], 1);
    }
    assert_eq!(server.call("probe.echo-enum", json!({"value": "DeepBlue"})), "deep_blue");
    assert_eq!(server.call("probe.right.same", json!({})), "right");
    server.post("call/probe.same", json!({})).refused(404, "unknown_function", "left.same, right.same");
    server.post("call/probe.open", json!({})).refused(400, "not_callable", "a resource");
}

#[test]
fn a_function_with_one_string_or_bytes_takes_a_raw_body() {
    let server = serving("", &["probe"]);
    let raw = |function: &str, body: Vec<u8>| {
        let request = server.request(Method::POST, &format!("call/probe.{function}?wait=100s"));
        Answer::of(request.header("content-type", "text/plain").body(body))
    };
    assert_eq!(raw("shout", "{\"größe\"}\r\n".into()).expect(200)["results"][0], "{\"GRÖSSE\"}\r\n");
    raw("shout", vec![0xff]).refused(400, "bad_arguments", "not UTF-8");
    assert_eq!(raw("length", vec![]).expect(200)["results"][0], 0);
    assert_eq!(raw("length", vec![0xff; 30_000_000]).expect(200)["results"][0], 30_000_000);
    let bytes = Vec::from_iter((0..=255).cycle().take(1 << 20));
    assert!(raw("echo-bytes", bytes.clone()).expect(200)["results"][0] == BASE64_STANDARD.encode(bytes));
}

#[test]
fn a_result_that_outgrows_the_units_first_reservation_still_comes_back_once() {
    let server = serving("", &["probe"]);
    let append = json!({"function": "probe.append", "args": {"list": "l", "item": "once"}});
    let put = json!({"function": "probe.put", "args": {"table": "t", "key": "k", "value": "x".repeat(12 << 20)}});
    server.post("units?wait=100s", json!({"units": [{"calls": [put]}]})).expect(200);
    let get = json!({"function": "probe.get", "args": {"table": "t", "key": "k"}});
    let done = &server.post("units?wait=100s", json!({"units": [{"calls": [append, get]}]})).expect(200)["units"][0];
    assert_eq!((done["results"][1].as_str().unwrap().len(), &done["attempt_count"]), (12 << 20, &json!(1)));
    assert_eq!(row(&server, "lists", "l"), json!(["once"]));
}
