//! The parsers that need no engine, under the fuzzer. None may panic, and what one accepts must make sense.

use serde_json::Value as Json;
use tidegate::{
    model::{
        Code, Name, Pattern, Principal, QueueName, Span, Tid, Time, arguments,
        call::{Call, Form},
        fingerprint,
        grant::{Grant, permit},
        limits::Limits,
        signature::{Case, Field, Signature, Type},
    },
    store::{Group, Partition},
};

use super::{
    bench::{Bench, TENANT},
    fuzzer::{fuzz, fuzz_text},
};
use crate::simulation::disk::Disk;

const ARGUMENTS: [&str; 3] = [
    r#"{"id": 7, "lines": [[-1, 2.5, "é"]], "shape": {"circle": {"some": 1.5}}, "data": "AP8=", "rights": ["read"]}"#,
    r#"{"ID": 18446744073709551615, "lines": [], "shape": "dot", "data": "", "rights": [], "note": "a\u00df\n"}"#,
    r#"{"id": 0, "lines": [[127, "NaN", "x"], [0, 1e-7, "\ud83c\udf0a"]], "shape": {"circle": null}, "data": "QQ", "rights": []}"#,
];

fn signature() -> Signature {
    let optional = |ty| Type::Option(Box::new(ty));
    let line = Type::Tuple(vec![Type::Integer { signed: true, bits: 8 }, Type::F32, Type::Char]);
    let case = |name: &str, payload| Case { name: name.into(), payload };
    let params = [
        ("id", Type::Integer { signed: false, bits: 64 }),
        ("lines", Type::List(Box::new(line))),
        ("shape", Type::Variant(vec![case("dot", None), case("circle", Some(optional(optional(Type::F64))))])),
        ("data", Type::Bytes),
        ("rights", Type::Flags(vec!["read".into(), "write".into()])),
        ("note", optional(Type::String)),
    ];
    Signature { params: params.map(|(name, ty)| Field { name: name.into(), ty }).into(), result: None }
}

#[test]
fn arguments_that_are_accepted_are_json_and_their_values_fit_again() {
    let signature = signature();
    let decode = |form, args: &[u8]| {
        let call = Call { function: "m.f".into(), form, args: args.to_vec().into() };
        arguments::decode(&signature, &call, &Limits::default()).map(|arguments| arguments.values)
    };
    fuzz(8000, &ARGUMENTS, |input| {
        let others = [Form::Raw, Form::Offered].map(|form| decode(form, input).is_ok());
        let values = decode(Form::Json, input).inspect_err(|error| assert!(error.message.len() < 1000, "{error}"))?;
        assert_eq!(others, [true; 2], "the other forms take whatever this one takes");
        serde_json::from_slice::<Json>(input).unwrap();
        let (ty, value) = (Type::Record(signature.params.clone()), arguments::Value::Items(values));
        decode(Form::Json, super::values::to_json(&ty, &value, &mut None).to_string().as_bytes()).unwrap();
        Ok::<_, tidegate::model::Error>(())
    });
}

#[test]
fn exactly_what_is_json_has_a_fingerprint() {
    fuzz(8000, &ARGUMENTS, |input| {
        let hash = fingerprint::of_json(input, 127);
        assert_eq!(hash.is_ok(), serde_json::from_slice::<Json>(input).is_ok(), "{hash:?}");
        hash.map(drop)
    });
}

#[test]
fn no_name_or_pattern_holds_what_would_break_a_key_or_a_path() {
    fuzz_text(10_000, &["ORDER_*", "*", "order-4711", "Größe 1"], |text| {
        let is_plain = !text.is_empty() && !text.contains(char::is_control);
        assert!(is_plain || (text.parse::<Tid>().is_err() && text.parse::<Principal>().is_err()));
        assert!(text.parse::<Name>().is_err() || (is_plain && !text.contains(['/', '.', '*', ' ', '\\'])));
        let (queue, pattern) = (text.parse::<QueueName>(), text.parse::<Pattern>());
        assert_eq!(queue.is_ok(), pattern.as_ref().is_ok_and(Pattern::is_exact));
        pattern.map(|pattern| {
            assert!(is_plain && !pattern.stem().contains(['*', '/']) && pattern.matches(pattern.stem()));
            assert_eq!(pattern.matches(&format!("{}x", pattern.stem())), text.ends_with('*'));
        })
    });
}

#[test]
fn a_span_that_is_accepted_is_written_so_that_it_reads_the_same() {
    fuzz_text(20_000, &["500ms", "1m 30s", "7d", "2.5", "1.5h", "99years 11months", "5s 999999999ns"], |text| {
        text.parse::<Span>().map(|span| assert_eq!(span.to_string().parse(), Ok(span)))
    });
}

#[test]
fn a_time_that_is_accepted_is_written_so_that_it_reads_the_same() {
    let examples = ["2027-01-02T08:00:00Z", "2027-01-02 09:00:00.123456+01:00[Europe/Berlin]", "9999-12-30T21:59:60Z"];
    fuzz_text(20_000, &examples, |text| {
        text.parse::<Time>().map(|time| assert_eq!(time.to_string().parse(), Ok(time)))
    });
}

#[test]
fn no_grant_by_name_covers_a_private_address() {
    let examples = ["api.example.com", "*.example.com:443 POST,PUT", "10.1.0.0/16", "[2001:db8::1]:8080 *", "*"];
    fuzz_text(10_000, &examples, |text| {
        Grant::try_from(text.to_owned()).map(|grant| {
            let address = "10.1.2.3:443".parse().unwrap();
            assert!(!permit(std::slice::from_ref(&grant), "api.example.com", address, None));
            assert!(!grant.holds(address) || text.contains(|c: char| c.is_ascii_digit()));
            assert_eq!(String::from(grant), text);
        })
    });
}

/// The checksum is right here, as it would be after a bug and not after damage.
#[test]
fn a_journal_record_is_replayed_or_refused_as_damaged() {
    let mut bench = Bench::new();
    let mut record = || {
        bench.submit(br#"{"queues": ["Q"], "calls": [{"function": "m.f"}]}"#).unwrap();
        bench.run_units(&[("table".into(), "key".into())]);
        bench.engine.take_groups().unwrap().remove(0).record
    };
    let (store, mut partition) = (Disk::formatted().open_store().unwrap(), TENANT);
    fuzz(1500, &[record(), record()], |record| {
        partition += 1;
        store.append(&[Group { partition, position: 1, record: record.into() }]).unwrap();
        let db =
            Partition::recover(store.clone(), partition).inspect_err(|error| assert_eq!(error.code, Code::Damaged));
        db.map(|db| (0..32).for_each(|space| drop(db.rows(&[space], &[], usize::MAX).unwrap())))
    });
}
