//! The workloads that Tidegate runs alone against a target of its own, one file each.

mod backlog;
mod cli_call;
mod console;
mod cpu_bound;
mod idoc;
mod remembered;
pub mod tenants;

use std::ops::Range;
use std::thread;

use anyhow::{Result, bail};

use crate::options::Options;
use crate::report::Report;
use crate::tools::Tools;
use crate::workload::Workload;

const BATCH: usize = 1_000;
const LOADERS: usize = 4;

pub fn run(workload: Workload, tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    match workload {
        Workload::ManyTenants => tenants::run(tools, options, report),
        Workload::RememberedTids => remembered::run(tools, options, report),
        Workload::CpuBound => cpu_bound::run(tools, options, report),
        Workload::Backlog => backlog::run(tools, options, report),
        Workload::CliCall => cli_call::run(tools, options, report),
        Workload::Idoc => idoc::run(tools, options, report),
        Workload::Console => console::run(tools, options, report),
        _ => bail!("{workload} is measured elsewhere"),
    }
}

/// Does `work` for each number below `count`.
fn in_parallel(threads: usize, count: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let share = |first: usize| {
        (first..count).step_by(threads).try_for_each(|number| {
            if count >= 500 && (number + 1).is_multiple_of(count / 10) {
                eprintln!("  {}%", (number + 1) * 100 / count);
            }
            work(number)
        })
    };
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        running.into_iter().try_for_each(|thread| thread.join().expect("a request does not panic"))
    })
}

/// Fills a store through the API: `commit` gets the numbers below `count`, a batch at a time.
pub fn in_batches<T>(count: usize, commit: impl Fn(Range<usize>) -> Result<T> + Sync) -> Result<()> {
    in_parallel(LOADERS, count.div_ceil(BATCH), |batch| commit(batch * BATCH..count.min((batch + 1) * BATCH)).map(drop))
}
