//! The `backlog` workload: 5 million postings wait behind a lock in 1 million queues. The server is killed,
//! started again and made to drain a part of them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::http::JSON;
use crate::options::Options;
use crate::report::{Goal, Report, megabytes};
use crate::server::{self, Server, Until};
use crate::systems::{System, tidegate};
use crate::tools::Tools;
use crate::workload::Account;
use crate::workload::Workload::{Backlog, Batched};
use crate::{measure, usage};

const QUEUES: usize = 1_000_000;
const DEPTH: usize = 5;
const ACCOUNTS: usize = 1_000;
const BATCHED_CONNECTIONS: usize = 16;

pub fn run(tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let full_rate = measure::on_empty_store(System::Tidegate, Batched, BATCHED_CONNECTIONS, tools, options)?.rate;
    let queues = options.scaled(QUEUES);
    let units = queues * DEPTH;
    let mut server = Server::start(tools)?;
    server.upload("ledger", tools)?;
    server.post("/v1/queues/inbound/*/lock")?;

    let posting = |number: usize| {
        let args = format!(r#"{{"account":"{}","amount":1}}"#, Account(number % ACCOUNTS));
        server::unit("ledger.post", &args, &format!("Q{}", number % queues))
    };
    let start = Instant::now();
    let (filled, filling_peak) = usage::peak_memory(&server.pids(), || {
        super::in_batches(units, |numbers| server.commit(numbers, Until::Stored, posting))
    });
    filled?;
    let filling_rate = units as f64 / start.elapsed().as_secs_f64();

    server.process.stop();
    let start = Instant::now();
    server.restart()?;
    // In no queue, so the lock does not stop it.
    server.admin.expect(200, "POST", "/v1/call/ledger.post?wait=50s", JSON, br#"{"account":"new","amount":1}"#)?;
    let recovery = start.elapsed().as_secs_f64();
    let waiting = server.usage("/backlog")?;
    ensure!(waiting == units, "{waiting} of {units} units wait after the restart");

    let (outcome, draining_peak) = usage::peak_memory(&server.pids(), || drain(&server, units, 2 * options.duration()));
    let (drained, rate) = outcome?;
    let postings = |number| Ok(tidegate::record(&server.admin, Account(number))?.postings);
    let posted = (0..ACCOUNTS).map(postings).sum::<Result<u64>>()?;
    ensure!(posted == drained as u64, "{drained} units left their queues, and the accounts hold {posted} postings");

    let peak = megabytes(filling_peak.max(draining_peak));
    report.judge(Backlog, "rate of filling the queues", &[filling_rate], "units/s", Goal::None);
    report.judge(Backlog, "peak memory", &[peak], "MB", Goal::Under(500.0));
    report.judge(Backlog, "time to serve after kill -9", &[recovery], "s", Goal::AtMost(3.0));
    report.judge(
        Backlog,
        &format!("rate of draining the first {}%", drained * 100 / units),
        &[rate],
        "units/s",
        Goal::None,
    );
    report.judge(Backlog, "that rate against batched", &[rate / full_rate], "x", Goal::AtLeast(1.0));
    Ok(())
}

/// Lifts the lock for `duration`. Returns how many units ran, and their rate up to the end of a checkpoint.
fn drain(server: &Server, units: usize, duration: Duration) -> Result<(usize, f64)> {
    // What the restart replayed is no part of the draining.
    server.checkpoint()?;
    let start = Instant::now();
    server.post("/v1/queues/inbound/*/unlock")?;
    server::wait_for("the backlog to drain", || Ok(start.elapsed() > duration || server.usage("/backlog")? == 0))?;
    server.post("/v1/queues/inbound/*/lock")?;
    server::wait_for("the last units to end", || Ok(server.usage("/running")? == 0))?;
    server.checkpoint()?;
    let drained = units - server.usage("/backlog")?;
    Ok((drained, drained as f64 / start.elapsed().as_secs_f64()))
}
