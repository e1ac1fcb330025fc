//! The `cli-call` workload: `tidegate call` of one posting, from the start of the process to its end.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::options::Options;
use crate::report::{Goal, Report, milliseconds};
use crate::server::Server;
use crate::tools::{self, Tools};
use crate::workload::Workload;

const CALLS: usize = 200;

pub fn run(tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let server = Server::start(tools)?;
    server.upload("ledger", tools)?;
    let call = |number: usize| {
        let (tid, start) = (tools::secret(), Instant::now());
        let balance =
            server.cli(&["call", "ledger.post", r#"{"account":"a","amount":1}"#, "--queue", "A", "--tid", &tid])?;
        let time = milliseconds(start.elapsed());
        ensure!(balance.trim() == number.to_string(), "call {number} printed the balance {balance}");
        Ok(time)
    };
    let times = (1..=options.scaled(CALLS)).map(call).collect::<Result<Vec<_>>>()?;
    report.judge(Workload::CliCall, "median time", &times, "ms", Goal::Under(10.0));
    Ok(())
}
