//! The command line, and the list of runs that it asks for.
//! With no flags, every system runs every workload that applies to it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};

use crate::features;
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

    /// The parts of the workload `features` to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(features::names()))]
    pub features: Vec<String>,

    /// How long each measured run sends requests
    #[arg(long, default_value_t = 3.0, value_parser = positive)]
    seconds: f64,

    /// How many measured runs a median is taken of
    #[arg(long, default_value = "3")]
    pub runs: NonZeroUsize,

    /// Multiplies the sizes and durations; 0.01 is a quick trial
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub scale: f64,

    /// Draw the rates beside the peers' in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,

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
    pub fn scaled(&self, size: usize) -> usize {
        (size as f64 * self.scale).ceil() as usize
    }

    /// Of a measured run. A small scale leaves enough for some requests to be answered.
    pub fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.seconds * self.scale.max(0.1))
    }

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

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number > 0.0 && number <= 1e4).ok_or("must be above 0 and at most 10000")
}

fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|value| named.is_empty() || named.contains(value)).cloned().collect()
}
