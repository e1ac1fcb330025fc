//! What comes from outside into the engine, under the fuzzer. The engine may refuse it, but must never take it for
//! damage to the store, and must read back whatever it has accepted.

use serde_json::json;
use tidegate::{
    engine::{Departure, QueueFilter, Received, Rest, Side, UnitFilter},
    model::{
        Pattern, Principal, Result,
        access::{Rights, Role},
        call::Json,
        exchange::Answer,
        limits::Limits,
        log::LogFilter,
        text::from_json,
        unit::Status,
        view::Detail,
    },
};

use super::{
    bench::{ACTOR, Bench},
    fuzzer::fuzz,
};

/// Inputs that were accepted by one engine, before it is read back and a new one takes its place.
const INPUTS_FOR_ONE_ENGINE: u32 = 12;
const PEER: &str = r#"{"system": "s", "tenant": "t", "id": "abababababababababababababababab", "incarnation": "cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd"}"#;

fn fuzz_engine(rounds: u64, examples: &[impl AsRef<[u8]>], feed: impl Fn(&mut Bench, &[u8]) -> Result<()>) {
    let (mut bench, mut accepted) = (Bench::new(), 0u32);
    fuzz(rounds, examples, |input| {
        feed(&mut bench, input).inspect_err(|error| assert!(!error.is_fault(), "{error}"))?;
        bench.engine.tick().unwrap();
        bench.run_units(&[]);
        accepted += 1;
        if accepted.is_multiple_of(INPUTS_FOR_ONE_ENGINE) {
            bench.restart(false);
            for unit in bench.engine.list_units(&UnitFilter::default(), None, 100).unwrap().items {
                let found = bench.engine.look_up(&unit.tid, None).unwrap();
                serde_json::to_string(&bench.engine.show(vec![found], Detail::Full).unwrap()).unwrap();
            }
            bench = Bench::new();
        }
        Result::<()>::Ok(())
    });
}

#[test]
fn no_unit_document_harms_the_engine() {
    let examples = [
        r#"{"tid": "t1", "calls": [{"function": "m.f", "args": {"text": "a"}}], "queues": ["A", "B"], "delay": "5s"}"#,
        r#"{"calls": [{"function": "m.f", "body": "e30="}], "hold": false, "reply_to": {"function": "m.f", "queues": ["A"]}}"#,
        r#"{"calls": [{"function": "x", "args": [1], "offered": true}], "destinations": ["peer"], "inbound_queues": ["I"],
            "hold_inbound": true, "on_failure": "unqueue", "not_before": "2027-01-02T08:00:00Z"}"#,
    ];
    fuzz_engine(5000, &examples, |bench, input| bench.submit(input).map(drop));
}

#[test]
fn no_request_of_another_system_harms_the_engine() {
    let parcel = |rest| format!(r#"{{"principal": "p", "queue": "Q", "calls": [{{"function": "m.f"}}], {rest}}}"#);
    let request = |number: u8, batches: &str, confirm| {
        format!(
            r#"{{"sender": {PEER}, "destination": "d", "expects": null, "number": {number}, "floor": 1, "wait": "1s",
            "batches": [{batches}], "confirm": [{confirm}]}}"#
        )
    };
    let awaited =
        [r#""tid": "a", "seq": 1, "generation": 0"#, r#""tid": "b", "seq": 2, "chain_length": 1"#].map(parcel);
    let stored = parcel(r#""tid": "c", "seq": 3, "inbound_queues": ["I", "J"], "hold": true, "on_failure": "block""#);
    let examples = [
        request(1, &format!("[{}], [{stored}], []", awaited.join(",")), ""),
        request(2, &format!("[{}, {stored}]", awaited[1]), r#"["a", 1]"#),
    ];
    fuzz_engine(5000, &examples, |Bench { engine, .. }, input| {
        let rights = Rights::new(Principal::OWNER, Role::Caller);
        engine.receive(Received::new(from_json(input)?, &rights, engine.modules(), &Limits::default())?).map(drop)
    });
}

#[test]
fn no_answer_of_another_system_harms_the_engine() {
    let examples = [
        r#"[[{"done": {"tid": "a", "results": [1]}}, {"failed": {"tid": "b", "error": "no", "retry": true}}]]"#,
        r#"[[{"stored": {"tid": "a"}}, {"stale": {"generation": 3}}, "pending"], []]"#,
    ];
    let unit = json!({"calls": [{"function": "f"}], "destinations": ["peer"], "reply_to": {"function": "m.f"}});
    fuzz_engine(2500, &examples, |bench, input| {
        let answer = Answer { batches: from_json(input)?, receiver: from_json(PEER.as_bytes())? };
        let unit = crate::support::short::with(unit.clone(), "queues", json!([bench.engine.last_log_id().to_string()]));
        (0..3).for_each(|_| drop(bench.submit(unit.to_string().as_bytes()).unwrap()));
        for _ in 0..3 {
            if let Some(Departure::Exchange(dispatch)) = bench.engine.depart()? {
                bench.engine.land(&dispatch.request.destination, dispatch.request.number, Ok(answer.clone()))?;
            }
        }
        Ok(())
    });
}

#[test]
fn no_setting_or_timer_harms_the_engine() {
    let examples = [
        r#"["registration", {"max_parallel": 2, "time_slice": "1m", "attempts": 3, "pause": 0.5, "max_pause": "1h", "run_as": "p"}]"#,
        r#"["destination", {"url": "https://peer.invalid:7420/a", "token": "t", "max_connections": 3, "timeout": "30s", "attempts": 1}]"#,
        r#"["destination", {"kind": "http", "url": "http://web.invalid/a?b", "method": "PUT", "headers": {"x-key": "k"}}]"#,
        r#"["destination", {"kind": "mail", "url": "smtp://mail.invalid:25", "from": "A <a@example.com>", "to": ["b@example.com"]}]"#,
        r#"["timer", {"cron": "30 2 * * MON-FRI", "time_zone": "Europe/Berlin", "sweep": {"queue": "Q*", "max_failures": 3}}]"#,
        r#"["timer", {"at": "2027-01-02T08:00:00Z", "unit": {"calls": [{"function": "m.f"}], "queues": ["Q"]}}]"#,
        r#"["tenant", {"history": "7d", "alert": {"function": "m.f", "destination": "peer"}, "alert_after": "5m"}]"#,
    ];
    fuzz_engine(3000, &examples, |bench, input| {
        let engine = &mut bench.engine;
        let (what, json): (String, Json) = from_json(input)?;
        match (&*what, &json.0[..]) {
            ("registration", json) => engine.put_registration(&Pattern::ALL, json, Rest::Unchanged, true, ACTOR),
            ("destination", json) => {
                engine.put_destination(&format!("d{}", json.len()).parse()?, json, Rest::Defaults, true, ACTOR)
            }
            ("timer", json) => engine.put_timer(&"timer".parse()?, json, ACTOR),
            (_, json) => engine.change_settings(json, ACTOR),
        }?;
        bench.submit(br#"{"queues": ["Q"], "calls": [{"function": "m.f"}]}"#).map(drop)
    });
}

#[test]
fn no_cursor_makes_a_listing_fail_or_show_what_is_not_its_own() {
    let mut bench = Bench::new();
    for rest in [r#""queues": []"#, r#""queues": ["Q"], "hold": true"#, r#""queues": ["Q", "R"]"#] {
        for destinations in ["[]", r#"["peer"]"#] {
            let unit = format!(r#"{{"calls": [{{"function": "m.f"}}], "destinations": {destinations}, {rest}}}"#);
            bench.submit(unit.as_bytes()).unwrap();
        }
    }
    bench.run_units(&[("t", "a"), ("t", "b"), ("u", "a")].map(|(table, key)| (table.into(), key.into())));
    let engine = &bench.engine;
    let queues = |side| QueueFilter { side, pattern: Pattern::ALL, status: None };
    let waiting = UnitFilter { statuses: vec![Status::Held, Status::Queued], ..UnitFilter::default() };
    let pages = |cursor: Option<&str>, limit| -> Result<_> {
        engine.list_log(&LogFilter::default(), cursor, limit).ok();
        Ok([
            json!(engine.list_units(&UnitFilter::default(), cursor, limit)?),
            json!(engine.list_units(&waiting, cursor, limit)?),
            json!(engine.list_queues(&queues(Side::Inbound), cursor, limit)?),
            json!(engine.list_queues(&queues(Side::Outbound(None)), cursor, limit)?),
            json!(engine.list_queue_units(&None, &"Q".parse()?, cursor, limit)?),
            json!(engine.list_tables(cursor, limit)?),
            json!(engine.list_rows(&"t".parse()?, "", cursor, limit)?),
        ])
    };
    let whole = pages(None, 100).unwrap();
    let cursors = pages(None, 1).unwrap().map(|page| page["next"].as_str().unwrap().to_owned());
    fuzz(1500, &cursors, |input| {
        let found = pages(Some(&String::from_utf8_lossy(input)), 100);
        for (page, whole) in found.inspect_err(|error| assert!(!error.is_fault(), "{error}"))?.iter().zip(&whole) {
            assert!(whole["items"].as_array().unwrap().ends_with(page["items"].as_array().unwrap()), "{page}");
        }
        Result::<()>::Ok(())
    });
}

/// A unit in doubt writes nothing when it is sent again, and few seeds of the simulation crash just then.
#[test]
fn no_request_number_is_used_again_after_a_restart() {
    let (mut bench, mut numbers) = (Bench::new(), Vec::new());
    bench.submit(br#"{"calls": [{"function": "f"}], "destinations": ["peer"]}"#).unwrap();
    for _ in 0..4 {
        while let Some(Departure::Exchange(dispatch)) = bench.engine.depart().unwrap() {
            let answer = Answer { batches: Vec::new(), receiver: from_json(PEER.as_bytes()).unwrap() };
            match dispatch.request.number {
                0 => bench.engine.land(&dispatch.request.destination, 0, Ok(answer)).unwrap(),
                number => numbers.push(number),
            }
        }
        bench.restart(false);
    }
    assert!(numbers.len() == 4 && numbers.is_sorted_by(|one, next| one < next), "{numbers:?}");
}
