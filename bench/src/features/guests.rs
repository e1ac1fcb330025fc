//! Features of guests: the three languages on fresh and on reused instances, the host's functions, and uploads.

use anyhow::{Context, Result};
use serde_json::json;

use super::stage::{Stage, check};
use crate::http::JSON;
use crate::server::{self, Until};
use crate::targets::tenants::with_custom_section;
use crate::tools;

pub fn rust(stage: &mut Stage) -> Result<()> {
    fresh_and_reused(stage, "ledger", "ledger.post", &stage.posting())?;
    check("the balance", stage.balance(&stage.server)?, 2 * stage.size)
}

pub fn python(stage: &mut Stage) -> Result<()> {
    let args = |quantity| json!({ "item": stage.name, "quantity": quantity });
    fresh_and_reused(stage, "inventory", "inventory.receive", &args(1).to_string())?;
    check("the stock", stage.call("inventory.receive", &args(0))?, 2 * stage.size)
}

pub fn javascript(stage: &mut Stage) -> Result<()> {
    let args = |cents| json!({ "invoice": stage.name, "cents": cents });
    stage.call("invoices.issue", &json!({ "invoice": stage.name, "cents": 2 * stage.size + 1, "due_in": "14d" }))?;
    fresh_and_reused(stage, "invoices", "invoices.pay", &args(1).to_string())?;
    check("the sum owed", stage.call("invoices.pay", &args(0))?, 1)
}

/// Each of these functions reads a row and writes it.
fn fresh_and_reused(stage: &Stage, module: &str, function: &str, args: &str) -> Result<()> {
    for (what, reuse) in [("Guest: a row changed, fresh instances", false), ("Guest: the same, reused", true)] {
        stage.server.admin.send_json(
            "PATCH",
            &format!("/v1/modules/{module}"),
            &json!({ "reuse_instances": reuse }),
        )?;
        stage.time(what, || stage.submit(Until::Done, |_| server::unit(function, args, "Q")))?;
    }
    Ok(())
}

pub fn enqueue(stage: &mut Stage) -> Result<()> {
    let child = format!(r#"{{"calls":[{{"function":"ledger.post","args":{}}}],"queues":["CHILD"]}}"#, stage.posting());
    let args = json!({ "unit": child }).to_string();
    stage.time("Guest: a unit and the one that it enqueues", || {
        stage.submit(Until::Done, |number| server::unit("probe.enqueue", &args, &format!("Q{}", number % 100)))?;
        stage.server.wait_until_drained()
    })?;
    check("the balance", stage.balance(&stage.server)?, stage.size)
}

pub fn tables(stage: &mut Stage) -> Result<()> {
    let table = &stage.name;
    let row = || json!({ "table": table, "key": tools::secret(), "value": "1" }).to_string();
    stage.time("Guest: a new row in each unit", || {
        stage.submit(Until::Done, |_| server::unit("probe.put", &row(), "Q"))
    })?;

    let scanned = stage.time("Guest: scan, up to 1,000 rows a unit", || {
        let (mut count, mut args) = (0, json!({ "table": table, "prefix": "", "limit": 1_000 }));
        loop {
            let rows = stage.call("probe.scan", &args)?;
            let rows = rows.as_array().context("a scan returned no list")?;
            let Some(last) = rows.last() else { return Ok(count) };
            count += rows.len();
            args["after"] = last[0].clone();
        }
    })?;
    check("the number of rows scanned", scanned, stage.size)?;

    let listed = stage.time("HTTP: list the rows", || stage.count(&format!("/v1/tables/{table}?prefix=")))?;
    check("the number of rows listed", listed, stage.size)?;

    let limit = stage.size.to_string();
    let printed = stage.time("CLI: `table list`", || stage.server.cli(&["table", "list", table, "--limit", &limit]))?;
    check("the number of lines, with the heading,", printed.lines().count(), stage.size + 1)
}

pub fn upload(stage: &mut Stage) -> Result<()> {
    let wasm = stage.tools.guest("rogue-fixed")?;
    let names: Vec<_> = (0..stage.size).map(|number| format!("{}m{number}", stage.name)).collect();
    stage.time("HTTP: upload and compile 25 KB", || {
        names.iter().try_for_each(|name| server::upload(&stage.server.admin, name, &with_custom_section(&wasm, name)))
    })?;
    let call = |name: &String| stage.server.admin.expect(200, "POST", &format!("/v1/call/{name}.spin"), JSON, b"{}");
    stage.time("HTTP: the first call of each", || names.iter().try_for_each(|name| call(name).map(drop)))
}
