//! The SDK as a module's author uses it, against the in-memory host.
//! The allocator and the panic hook exist only in Wasm, so the server's end-to-end tests cover those.

use std::{collections::BTreeMap, fmt, time::Duration};

use tidegate_guest::{Document, Failure, OnFailure, OrRetry, Result, Table, Unit, json, log, raw, testing::Host};

const NUMBERS: Table<u32> = Table::new("numbers");

fn write_enqueue_and_log() -> Result {
    NUMBERS.put("one", &1)?;
    Unit::call("other.function", json!({})).enqueue()?;
    log!("wrote {:?}", NUMBERS.get("one")?);
    Ok(())
}

#[test]
fn a_unit_that_succeeds_commits_its_writes_and_units() {
    let mut host = Host::new();
    assert_eq!(host.run(write_enqueue_and_log), Ok(()));
    assert_eq!(host.get(&NUMBERS, "one"), Some(1));
    assert_eq!(host.take_enqueued(), [json!({ "calls": [{ "function": "other.function", "args": {} }] })]);
}

#[test]
fn a_unit_that_fails_or_panics_leaves_only_its_log() {
    let fails: fn() -> Result = || Err(Failure::retry("later"));
    let panics: fn() -> Result = || panic!("two\n  lines");
    for (ending, failure) in [(fails, Failure::retry("later")), (panics, Failure::fail("panic: two; lines"))] {
        let mut host = Host::new();
        assert_eq!(host.run(|| write_enqueue_and_log().and_then(|()| ending())), Err(failure));
        assert_eq!(host.get(&NUMBERS, "one"), None);
        assert!(host.take_enqueued().is_empty());
        assert_eq!(host.log(), ["wrote Some(1)"]);
    }
}

#[test]
fn a_unit_learns_who_it_is() {
    use tidegate_guest::{attempt, origin, principal, tid};
    let mut host = Host::new();
    (host.attempt, host.origin) = (3, Some("SRC".into()));
    let seen = host.run(|| Ok((tid(), attempt(), principal(), origin())));
    assert_eq!(seen, Ok(("unit-1".into(), 3, "test".into(), Some("SRC".into()))));
}

#[test]
fn a_scan_crosses_pages_and_keeps_to_its_table_and_prefix() {
    let mut host = Host::new();
    for n in 0..200 {
        host.put(&NUMBERS, &format!("b/{n:03}"), &n);
    }
    host.put(&NUMBERS, "a", &1000);
    host.put(&NUMBERS, "c", &1001);
    host.put(&Table::new("others"), "c", &1002);
    let mut scan = |prefix, after| {
        host.run(|| NUMBERS.scan(prefix).after(after).map(|row| Ok(row?.1)).collect::<Result<Vec<_>>>()).unwrap()
    };
    assert_eq!(scan("b/", ""), Vec::from_iter(0..200));
    assert_eq!(scan("b/", "b/197"), [198, 199]);
    assert_eq!(scan("", "b/199"), [1001]);
    assert!(scan("b/", "c").is_empty());
}

#[test]
fn rows_can_be_deleted_during_a_scan() {
    let mut host = Host::new();
    for n in 0..200 {
        host.put(&NUMBERS, &n.to_string(), &n);
    }
    let clear = || NUMBERS.scan("").try_for_each(|row| row.map(|(key, _)| NUMBERS.delete(&key)));
    assert_eq!(host.run(clear), Ok(()));
    assert_eq!(host.run(|| Ok((NUMBERS.scan("").count(), NUMBERS.contains("7")))), Ok((0, false)));
}

#[test]
fn a_row_of_another_type_fails_with_its_table_and_key() {
    let outcome = Host::new().run(|| {
        raw::put("numbers", "one", b"\"uno\"");
        NUMBERS.get("one")
    });
    assert!(outcome.unwrap_err().to_string().starts_with("cannot read row `one` of table `numbers`: invalid type"));
}

#[test]
fn the_builder_writes_every_field_of_the_unit_document() {
    let mut host = Host::new();
    let unit = Unit::call("a.first", json!({ "n": u64::MAX }))
        .and_call("b.second", json!({}))
        .tid("chosen")
        .queue("Q1")
        .queue("Q2")
        .destination("TGT")
        .inbound_queue("IN")
        .hold()
        .hold_inbound()
        .on_failure(OnFailure::Unqueue)
        .not_before("2027-01-02T08:00:00Z")
        .reply_to("a.reply", &["REPLIES"]);
    assert_eq!(host.run(|| unit.enqueue()), Ok("chosen".into()));
    let document = json!({
        "tid": "chosen",
        "calls": [{ "function": "a.first", "args": { "n": u64::MAX } }, { "function": "b.second", "args": {} }],
        "queues": ["Q1", "Q2"],
        "destinations": ["TGT"],
        "inbound_queues": ["IN"],
        "hold": true,
        "hold_inbound": true,
        "on_failure": "unqueue",
        "not_before": "2027-01-02T08:00:00Z",
        "reply_to": { "function": "a.reply", "queues": ["REPLIES"] },
    });
    assert_eq!(host.take_enqueued(), [document]);
}

#[test]
fn a_document_is_sent_as_text_or_as_json() {
    let mut host = Host::new();
    assert_eq!(host.run(|| Document::new("<Order/>").tid("chosen").send("orders")), Ok("chosen".into()));
    host.run(|| Document::new(json!({ "id": 7 })).send("orders")).unwrap();
    assert_eq!(host.run(|| Document::new("").send("orders")), Err(Failure::fail("the document is empty")));
    let sent = [
        json!({ "pipeline": "orders", "document": "<Order/>", "tid": "chosen" }),
        json!({ "pipeline": "orders", "document": { "id": 7 } }),
    ];
    assert_eq!(host.take_enqueued(), sent);
}

#[test]
fn a_delay_is_rounded_up_to_milliseconds() {
    let mut host = Host::new();
    host.run(|| Unit::call("a.b", json!({})).delay(Duration::from_micros(1_500_001)).enqueue()).unwrap();
    assert_eq!(host.take_enqueued()[0]["delay"], "1501ms");
}

#[test]
fn a_bad_unit_fails_at_enqueue() {
    let not_json = BTreeMap::from([((1, 2), 3)]);
    for (unit, message) in [
        (Unit::call("a.b", not_json).queue("Q"), "cannot write the arguments of `a.b`: key must be a string"),
        (Unit::call("a.b", json!({})).queue("a/b"), "\"a/b\" is not a queue name"),
    ] {
        assert_eq!(Host::new().run(|| unit.enqueue()), Err(Failure::fail(message)));
    }
}

#[test]
fn any_error_becomes_a_failure_with_its_causes() {
    #[derive(Debug)]
    struct Outer(fmt::Error);
    impl fmt::Display for Outer {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("outer")
        }
    }
    impl std::error::Error for Outer {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }
    assert_eq!(Failure::from(Outer(fmt::Error)), Failure::fail(format!("outer: {}", fmt::Error)));
    assert_eq!(Failure::from("text"), Failure::fail("text"));
    assert_eq!(None::<u8>.ok_or("not yet").or_retry(), Err(Failure::retry("not yet")));
}
