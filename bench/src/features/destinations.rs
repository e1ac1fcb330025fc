//! Features for delivering: the destination kinds `http`, `file` and `pull`, each from 100 outbound queues.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::stage::{Stage, check};
use crate::server::{self, Server, Until};

/// Makes the round's destination, and times postings to it until `receive` has returned.
fn deliver(stage: &Stage, what: &'static str, settings: &Value, receive: impl FnOnce() -> Result<()>) -> Result<()> {
    let (posting, name) = (stage.posting(), &stage.name);
    stage.server.admin.send_json("PUT", &format!("/v1/destinations/{name}"), settings)?;
    stage.time(what, || {
        stage.submit(Until::Stored, |number| {
            server::outbound_unit("post", &posting, &format!("Q{}", number % 100), name)
        })?;
        receive()
    })
}

pub fn http(stage: &mut Stage) -> Result<()> {
    let target = Server::start(stage.tools)?;
    target.upload("ledger", stage.tools)?;
    let url = format!("{}/v1/call/ledger.post", target.admin.url());
    let settings = json!({ "kind": "http", "url": url, "token": target.admin.token });
    deliver(stage, "HTTP: to another Tidegate's API", &settings, || stage.server.wait_until_drained())?;
    check("the target's balance", stage.balance(&target)?, stage.size)
}

pub fn file(stage: &mut Stage) -> Result<()> {
    let folder = stage.folder("out")?;
    let settings = json!({ "kind": "file", "path": folder });
    deliver(stage, "HTTP: to synced files", &settings, || stage.server.wait_until_drained())?;
    let texts = fs::read_dir(folder)?.map(|entry| fs::read_to_string(entry?.path())).collect::<Result<Vec<_>, _>>()?;
    check("the number of files", texts.iter().filter(|text| text.contains(&stage.name)).count(), stage.size)
}

pub fn pull(stage: &mut Stage) -> Result<()> {
    let (admin, path) = (&stage.server.admin, format!("/v1/destinations/{}", stage.name));
    deliver(stage, "HTTP: one consumer, which commits each", &json!({ "kind": "pull" }), || {
        let mut committed = 0;
        while committed < stage.size {
            let fetched = admin.send_json("POST", &format!("{path}/fetch?limit=100&wait=10s"), &json!({}))?;
            let leased = server::items(&fetched)?;
            ensure!(!leased.is_empty(), "only {committed} units could be fetched");
            for unit in leased {
                admin.send_json("POST", &format!("{path}/commit"), &json!({ "lease": unit["lease"] }))?;
            }
            committed += leased.len();
        }
        Ok(())
    })?;
    check("the backlog", stage.server.usage("/backlog")?, 0)
}
