//! Selectors, pipeline files, the documents that go into them, and timers, under the fuzzer.

use serde_json::Value as Json;
use tidegate::{
    document::Selector,
    model::{Error, Span, Time, limits::Limits, text::from_json},
    pipeline::{Pipeline, timer::Timer},
};

use super::{
    bench::NOW,
    fuzzer::{fuzz, fuzz_text},
};

const JSON: [&str; 2] = [
    r#"{"job": {"id": " a\u00df ", "lines": [1, {"a/b": true}]}, "x": null}"#,
    r#"{"x": [], "job": {"lines": ["", {"a/b": "*/%"}], "id": 17}}"#,
];
const XML: [&str; 2] = [
    r#"<?xml version="1.0" encoding="UTF-8"?><o:Order xmlns:o="u" id="7"><Customer>A &amp; B&#223;</Customer></o:Order>"#,
    "<!-- c --><Order id='&lt;'>\r\n<Line><Customer/></Line><Customer><![CDATA[x<]]>y</Customer></Order>",
];
const SELECTORS: [&str; 6] =
    ["json:/job/id", "json:/job/lines/1/a~1b", "xml:/Order/Customer", "xml://Customer", "xml:/*/@id", "idoc:SNDPRN"];

#[test]
fn a_selector_that_is_accepted_reads_the_same_again_and_can_be_used() {
    fuzz_text(10_000, &SELECTORS, |text| {
        Selector::parse(text).map(|selector| {
            assert_eq!(Selector::parse(&selector.to_string()).as_ref(), Ok(&selector));
            JSON.iter().chain(&XML).for_each(|document| drop(selector.select(document)));
        })
    });
}

#[test]
fn a_json_selector_finds_the_text_that_a_json_pointer_finds() {
    fuzz_text(8000, &JSON, |document| {
        let whole = serde_json::from_str::<Json>(document);
        SELECTORS[..2].iter().try_for_each(|source| {
            let found = Selector::parse(source)?.select(document);
            match whole.as_ref().map(|json| json.pointer(&source["json:".len()..])) {
                Ok(Some(Json::String(text))) => assert_eq!(found, Ok(Some(text.trim().into())), "{source}"),
                Ok(None | Some(Json::Null)) => assert_eq!(found, Ok(None), "{source}"),
                _ => {}
            }
            found.map(drop)
        })
    });
}

fn pipeline(text: &str) -> Result<Pipeline, Error> {
    Pipeline::parse(&"p".parse()?, 1, text)
}

#[test]
fn whatever_key_a_document_has_its_queue_has_a_name_that_the_api_takes() {
    let ordered = |selector| pipeline(&format!("order_by = '{selector}'\nstep = [{{name = 's', function = 'm.f'}}]"));
    let (pipelines, limits) = (SELECTORS.map(|selector| ordered(selector).unwrap()), Limits::default());
    fuzz(6000, &[JSON, XML].concat(), |document| {
        let outcomes = pipelines.each_ref().map(|pipeline| pipeline.take(document.to_vec().into(), None, &limits));
        for unit in outcomes.iter().flatten().flatten() {
            limits.check_name("queue name", &unit.draft.queues[0]).unwrap();
        }
        outcomes.into_iter().map(|outcome| outcome.map(drop)).reduce(Result::or).unwrap()
    });
}

#[test]
fn a_pipeline_file_is_accepted_or_refused_with_one_of_its_lines() {
    let example = r#"order_by = "json:/job/id"
vars = { plant = "1000", n = 1 }
encoding = "latin1"
watch = { path = "/in", suffix = ".txt", settle = "2s" }
[[step]]
name = "a"
function = "m.f"
args = { limit = 5 }
[[step]]
name = "b"
xslt = "b.xsl"
pass_on = "input"
on_failure = "unqueue"
[[step]]
name = "c"
destination = "CRM"
commit_if = { path = "xml://NO", one_of = ["4", 5], message = "xml://TEXT" }
"#;
    fuzz_text(4000, &[example, "[[step]]\r\nname = 'a'\r\npipeline = 'child'\r\n"], |text| {
        let pipeline = pipeline(text).inspect_err(|error| {
            let line = error.message.strip_prefix("line ").and_then(|rest| rest.split_once(':')?.0.parse().ok());
            assert!(line.is_some_and(|line| (1..=text.split('\n').count()).contains(&line)), "{error}");
        })?;
        pipeline.take(JSON[0].into(), None, &Limits::default()).ok();
        Ok::<_, Error>(())
    });
}

#[test]
fn the_ticks_of_a_timer_that_is_accepted_only_move_forward() {
    let examples = [
        r#"{"cron": "30 2 * * MON-FRI", "time_zone": "Europe/Berlin", "sweep": {}}"#,
        r#"{"cron": "*/5 0-30/7 1,2 L * *", "time_zone": "Australia/Lord_Howe", "sweep": {}}"#,
        r#"{"cron": "0 0 * 2 5#2", "sweep": {}}"#,
        r#"{"every": "1m 30s", "sweep": {}}"#,
    ];
    fuzz(3000, &examples, |input| {
        let timer: Timer = from_json(input)?;
        timer.check(NOW)?;
        let mut tick = timer.first_tick(NOW).expect("a timer that is accepted has a tick");
        for lateness in [0, 1, 3_600_000, 80 * 86_400_000] {
            let now: Time = tick + Span(lateness);
            let Some(next) = timer.tick_after(tick, now) else { break };
            assert!(next > now, "{next} follows {tick} at {now}");
            tick = next;
        }
        Ok::<_, Error>(())
    });
}
