//! Features of submitting: large arguments, single calls, wide units and files of units.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::stage::{Stage, check};
use crate::http::JSON;
use crate::server;

pub fn arguments(stage: &mut Stage) -> Result<()> {
    // Ten bytes, with some that JSON escapes and some that are not ASCII.
    let text = "a \"bü\" c\n".repeat(stage.size * 100);
    let shouted = stage.timed_call(
        "HTTP: a string, there and back",
        "probe.shout",
        JSON,
        &json!({ "text": text }).to_string(),
    )?;
    ensure!(shouted == text.to_uppercase(), "the text came back changed");

    let numbers = json!((0..stage.size * 100).map(|number| 100_000_000 + number).collect::<Vec<_>>());
    let body = format!(r#"{{"value":{numbers}}}"#);
    let echoed = stage.timed_call("HTTP: a list of numbers, there and back", "probe.echo-list", JSON, &body)?;
    ensure!(echoed == numbers, "the list came back changed");

    let length = stage.timed_call("HTTP: a raw body", "probe.length", Some("application/octet-stream"), &text)?;
    check("the length", length, text.len())?;

    stage.write("body", &text)?;
    let length =
        stage.time("CLI: `call --raw @FILE`", || stage.server.cli(&["call", "probe.length", "--raw", "@body"]))?;
    check("the length", length.trim(), text.len().to_string())
}

pub fn calls(stage: &mut Stage) -> Result<()> {
    let args: Value = serde_json::from_str(&stage.posting())?;
    stage.time("HTTP: one by one, each on a new connection", || {
        (0..stage.size).try_for_each(|_| stage.call("ledger.post", &args).map(drop))
    })?;

    let calls = vec![json!({ "function": "ledger.post", "args": args }); stage.size];
    let queues: Vec<_> = (0..stage.size).map(|number| format!("Q{number}")).collect();
    let run = |unit: Value| stage.server.commit(0..1, server::Until::Done, |_| unit.to_string());
    stage.time("HTTP: all in one unit", || run(json!({ "calls": calls })))?;
    stage.time("HTTP: one unit in as many queues", || run(json!({ "calls": calls[..1], "queues": queues })))?;
    check("the balance", stage.balance(&stage.server)?, 2 * stage.size + 1)
}

pub fn submit(stage: &mut Stage) -> Result<()> {
    let (posting, name) = (stage.posting(), &stage.name);
    let lines: Vec<_> = (0..stage.size).map(|_| server::unit("ledger.post", &posting, name)).collect();
    stage.write("units.jsonl", &lines.join("\n"))?;
    let submit = || stage.server.cli(&["submit", "units.jsonl", "--wait", "50s"]);
    stage.time("CLI: `submit FILE --wait`", submit)?;
    stage.time("CLI: the same again, all repeats", submit)?;
    check("the balance", stage.balance(&stage.server)?, stage.size)?;

    let listed = stage.time("HTTP: list their history", || stage.count(&format!("/v1/units?queue={name}")))?;
    check("the number of units", listed, stage.size)
}
