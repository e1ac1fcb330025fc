//! The `many-tenants` workload: what it costs in memory to serve 1,000 tenants,
//! each of which uploads a module of its own and calls it once.

use std::thread;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::systems::tidegate::{self, Server};
use crate::tools::Tools;
use crate::usage::{self, Memory};
use crate::workload::{Account, Record};

const TENANTS: usize = 1_000;
/// Fixed, since each compilation in flight adds to the peak.
const UPLOADERS: usize = 2;

pub fn measure(tools: &Tools) -> Result<Memory> {
    let ledger = tools.guest("ledger")?;
    let server = Server::start("tenants", tools)?;
    let pids = [server.process.id()];
    let idle = usage::memory(&pids);
    let serve_share =
        |first| (first..TENANTS).step_by(UPLOADERS).try_for_each(|number| serve(&server, &ledger, number));
    let (outcome, peak) = usage::peak_memory(&pids, || {
        thread::scope(|scope| {
            let uploaders: Vec<_> = (0..UPLOADERS).map(|first| scope.spawn(move || serve_share(first))).collect();
            uploaders.into_iter().try_for_each(|thread| thread.join().expect("a request does not panic"))
        })
    });
    outcome.map(|()| Memory { idle, peak })
}

fn serve(server: &Server, ledger: &[u8], number: usize) -> Result<()> {
    let name = format!("tenant-{number}");
    let tenant = server.create_tenant(&name)?;
    tidegate::upload(&tenant, "ledger", &with_custom_section(ledger, &name))?;
    let account = Account(0);
    let path = format!("/v1/call/ledger.post?queue={account}&wait=30s");
    tenant.send_json("POST", &path, &json!({ "account": account.to_string(), "amount": 1 }))?;
    let record = tidegate::record(&tenant, account)?;
    ensure!(record == Record { balance: 1, postings: 1 }, "{name} holds {record:?} after one posting of 1");
    if (number + 1).is_multiple_of(200) {
        eprintln!("  {} of {TENANTS} tenants", number + 1);
    }
    Ok(())
}

/// The same code under another digest, so that tenants cannot share one compiled module.
fn with_custom_section(wasm: &[u8], name: &str) -> Vec<u8> {
    assert!(name.len() < 127, "each length must fit one byte of LEB128");
    let length = name.len() as u8;
    // Section 0, its size, and a name with nothing after it.
    [wasm, &[0, length + 1, length], name.as_bytes()].concat()
}
