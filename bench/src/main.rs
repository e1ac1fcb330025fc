//! Runs the same durable, exactly-once work on Tidegate and on its peers, one system at a time,
//! and prints the figures and their ratios. `README.md` describes the method.

mod chart;
mod features;
mod http;
mod load;
mod measure;
mod options;
mod postings;
mod process;
mod report;
mod server;
mod systems;
mod targets;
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

    let mut report = Report::new(options.scale);
    let (postings, others): (Vec<_>, Vec<_>) = plan.into_iter().partition(|(workload, _)| workload.is_postings());
    let rows = postings::run(&postings, &tools, &options, &mut report)?;
    if let Some(path) = &options.chart {
        report.attempt("the chart", |_| chart::write(&rows, path))?;
    }
    for (workload, system) in others {
        let name = format!("{workload} on {system}");
        report.attempt(&name, |report| match workload {
            Workload::Features => features::run(system, &tools, &options, report),
            _ => targets::run(workload, &tools, &options, report),
        })?;
    }
    report.finish()
}
