//! Runs the same durable, exactly-once work on Tidegate and on its peers, one system at a time,
//! and prints the figures and their ratios. `README.md` describes the method.

mod http;
mod load;
mod measure;
mod options;
mod process;
mod report;
mod systems;
mod tenants;
mod tools;
mod usage;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::options::Options;
use crate::report::Report;
use crate::tools::Tools;
use crate::workload::Workload;

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    if let Some(port) = options.restate_service {
        return systems::restate_service::serve(port);
    }

    let plan = options.plan();
    ensure!(!plan.is_empty(), "none of these systems runs any of these workloads");
    process::prepare()?;
    let tools = Tools::locate(&options.tidegate)?;
    // Before anything is measured, so that a missing tool does not end a run halfway.
    for (_, system) in &plan {
        system.install(&tools)?;
    }

    let mut report = Report::default();
    for (workload, system) in plan {
        eprintln!("{workload} on {system}");
        let outcome = match workload {
            Workload::ManyTenants => tenants::measure(&tools).map(|memory| report.tenants = Some(memory)),
            _ => measure::run(system, workload, &tools, &options).map(|row| report.rows.push(row)),
        };
        process::check_interrupt()?;
        if let Err(error) = outcome {
            eprintln!("  failed: {error:#}");
            report.failures.push(format!("{workload} on {system}: {error:#}"));
        }
    }
    report.print();
    ensure!(report.failures.is_empty(), "{} of the runs failed", report.failures.len());
    Ok(())
}
