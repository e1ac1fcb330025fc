//! The command line, and the list of runs that it asks for.
//! With no flags, every system runs every workload that applies to it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::systems::System;
use crate::workload::Workload;

/// Runs the same workloads on Tidegate, Restate, PostgreSQL and Redis, and compares them.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
pub struct Options {
    /// Systems to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    systems: Vec<System>,

    /// Workloads to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,

    /// How long each measured run sends requests
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub seconds: u64,

    /// Use this many connections and skip the sweep; workloads with one client keep their one
    #[arg(long)]
    pub connections: Option<NonZeroUsize>,

    /// The Tidegate binary to measure
    #[arg(long, value_name = "PATH", default_value = "target/release/tidegate")]
    pub tidegate: PathBuf,

    /// Be the service that Restate calls. The benchmark starts itself with this.
    #[arg(long, value_name = "PORT", hide = true)]
    pub restate_service: Option<u16>,
}

impl Options {
    /// Ordered by workload, so that the figures of a ratio are taken close together in time.
    pub fn plan(&self) -> Vec<(Workload, System)> {
        let systems = chosen(&self.systems);
        chosen(&self.workloads)
            .into_iter()
            .flat_map(|workload| systems.iter().map(move |&system| (workload, system)))
            .filter(|&(workload, system)| system.runs(workload))
            .collect()
    }
}

fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|value| named.is_empty() || named.contains(value)).cloned().collect()
}
