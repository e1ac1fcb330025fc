//! Features for operators: actions in bulk, sweeps, and backup, check and restore.

use anyhow::Result;
use serde_json::{Value, json};

use super::stage::{Stage, check};
use crate::server::{self, Until};
use crate::systems::postgres::Postgres;
use crate::targets;

pub fn bulk(stage: &mut Stage) -> Result<()> {
    let (posting, name, server) = (stage.posting(), &stage.name, &stage.server);
    let pattern = format!("{name}-*");
    server.post(&format!("/v1/queues/inbound/{pattern}/lock"))?;
    stage.submit(Until::Stored, |number| server::unit("ledger.post", &posting, &format!("{name}-{number}")))?;

    let act = |what, path: &str, selection: Value| {
        let answer = stage.time(what, || server.admin.send_json("POST", &format!("/v1/bulk/{path}"), &selection))?;
        check(what, answer["count"].as_u64(), Some(stage.size as u64))
    };
    act("HTTP: park", "units/park", json!({ "queue": pattern, "status": "queued" }))?;
    act("HTTP: requeue", "units/requeue", json!({ "queue": pattern, "status": "parked" }))?;
    act("HTTP: lock each one's queue", "queues/lock", json!({ "name": pattern, "status": "locked" }))?;
    let discard = ["unit", "discard", "--queue", &pattern, "--status", "queued", "--reason", "benchmark"];
    stage.time("CLI: `unit discard --queue`", || server.cli(&discard))?;
    check("the backlog", server.usage("/backlog")?, 0)
}

pub fn sweep(stage: &mut Stage) -> Result<()> {
    let server = &stage.server;
    server.admin.send_json("PUT", "/v1/timers/again", &json!({ "every": "1d", "sweep": {} }))?;
    let args = json!({ "key": stage.name }).to_string();
    stage.time("HTTP: submit units that fail", || {
        stage.submit(Until::Stored, |number| server::unit("probe.need", &args, &format!("Q{number}")))?;
        server::wait_for("units to fail", || Ok(server.usage("/by_status/failed")? == stage.size))
    })?;
    stage.call("probe.put", &json!({ "table": "flags", "key": stage.name, "value": "true" }))?;
    stage.time("CLI: `timer fire`, until all have run", || {
        server.cli(&["timer", "fire", "again"])?;
        server::wait_for("the sweep", || Ok(server.usage("/backlog")? == 0))
    })
}

pub fn backup(stage: &mut Stage) -> Result<()> {
    // Tops up what the earlier rounds left, so that the store holds `size` units.
    let (server, stored) = (&stage.server, stage.count("/v1/units?status=done")?);
    let posting = |number| server::unit("ledger.post", &format!(r#"{{"account":"{number}","amount":1}}"#), "Q");
    targets::in_batches(stage.size - stored, |numbers| server.commit(numbers, Until::Done, posting))?;
    server.checkpoint()?;
    stage.time("CLI: `backup`", || server.cli(&["backup", "backup"]))?;
    stage.time("CLI: `check FILE`", || server.cli(&["check", "backup"]))?;

    let postgres = server.postgres.as_ref().map(|_| Postgres::start_empty(stage.tools)).transpose()?;
    let url = postgres.as_ref().map(Postgres::url);
    let mut store = vec!["--data", &stage.name];
    store.extend(url.iter().flat_map(|url| ["--store", url]));
    let on_new_store = |args: &[&str]| server.cli(&[args, &store].concat());
    stage.time("CLI: `restore` into an empty store", || on_new_store(&["restore", "backup"]))?;
    let report = stage.time("CLI: `check` of that store", || on_new_store(&["check", "--json"]))?;
    let report: Value = serde_json::from_str(&report)?;
    let units = report["tenants"].as_array().into_iter().flatten().filter_map(|tenant| tenant["units"].as_u64());
    check("the number of units restored", units.sum::<u64>(), stage.size as u64)
}
