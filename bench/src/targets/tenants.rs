//! The `many-tenants` workload: what it costs in memory to serve 1,000 tenants,
//! each of which uploads a module of its own and calls it once.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::options::Options;
use crate::report::{Goal, Report, megabytes};
use crate::server::{Server, upload};
use crate::systems::tidegate;
use crate::tools::Tools;
use crate::usage;
use crate::workload::{Account, Record, Workload};

const TENANTS: usize = 1_000;
/// Fixed, since each compilation in flight adds to the peak.
const UPLOADERS: usize = 2;

pub fn run(tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let tenants = options.scaled(TENANTS);
    let ledger = tools.guest("ledger")?;
    let server = Server::start(tools)?;
    let (outcome, peak) = usage::peak_memory(&server.pids(), || {
        super::in_parallel(UPLOADERS, tenants, |number| serve(&server, &ledger, number))
    });
    outcome?;
    report.judge(Workload::ManyTenants, "peak memory", &[megabytes(peak)], "MB", Goal::Under(1_000.0));
    Ok(())
}

fn serve(server: &Server, ledger: &[u8], number: usize) -> Result<()> {
    let name = format!("tenant-{number}");
    let tenant = server.create_tenant(&name)?;
    upload(&tenant, "ledger", &with_custom_section(ledger, &name))?;
    let account = Account(0);
    let path = format!("/v1/call/ledger.post?queue={account}&wait=30s");
    tenant.send_json("POST", &path, &json!({ "account": account.to_string(), "amount": 1 }))?;
    let record = tidegate::record(&tenant, account)?;
    ensure!(record == Record { balance: 1, postings: 1 }, "{name} holds {record:?} after one posting of 1");
    Ok(())
}

/// The same code under another digest, so that tenants cannot share one compiled module.
pub fn with_custom_section(wasm: &[u8], name: &str) -> Vec<u8> {
    assert!(name.len() < 127, "each length must fit one byte of LEB128");
    let length = name.len() as u8;
    // Section 0, its size, and a name with nothing after it.
    [wasm, &[0, length + 1, length], name.as_bytes()].concat()
}
