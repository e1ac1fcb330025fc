//! The `cpu-bound` workload: units that each compute for some milliseconds, in 100 queues,
//! on a server with two workers and on one with a single worker, in turns.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::options::Options;
use crate::report::{Goal, Report};
use crate::server::{self, Server, Until};
use crate::systems::System;
use crate::tools::Tools;
use crate::workload::Workload;

const UNITS: usize = 400;
const ROUNDS: u64 = 2_000_000;

pub fn run(tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let start = |workers| -> Result<Server> {
        let server = Server::start_with(System::Tidegate, &["--workers", workers], tools)?;
        server.upload("probe", tools)?;
        seconds_for(&server, 10)?;
        Ok(server)
    };
    let (one, two, units) = (start("1")?, start("2")?, options.scaled(UNITS));
    let gain = |_| Ok(seconds_for(&one, units)? / seconds_for(&two, units)?);
    let gains = (0..options.runs.get()).map(gain).collect::<Result<Vec<_>>>()?;
    report.judge(Workload::CpuBound, "rate on two workers against one", &gains, "x", Goal::AtLeast(1.8));
    Ok(())
}

fn seconds_for(server: &Server, units: usize) -> Result<f64> {
    let args = format!(r#"{{"rounds":{ROUNDS}}}"#);
    let start = Instant::now();
    let answer =
        server.commit(0..units, Until::Done, |n| server::unit("probe.busy", &args, &format!("Q{}", n % 100)))?;
    let seconds = start.elapsed().as_secs_f64();

    // What `probe.busy` computes.
    let expected = (0..ROUNDS).fold(1, |state: u64, n| (state ^ n).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23));
    let answer: Value = serde_json::from_slice(&answer)?;
    let right = answer["units"].as_array().into_iter().flatten().filter(|unit| unit["results"][0] == expected).count();
    ensure!(right == units, "only {right} of {units} units returned {expected}");
    Ok(seconds)
}
