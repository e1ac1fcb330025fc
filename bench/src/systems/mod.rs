//! The systems under test, one file each, behind the one interface that the load generator
//! and the checks use.

mod postgres;
mod redis;
mod restate;
pub mod restate_service;
pub mod tidegate;

use std::fmt;
use std::net::TcpStream;

use anyhow::Result;
use clap::ValueEnum;

use crate::tools::Tools;
use crate::workload::{Account, Posting, Record, Workload};

/// A running system with an empty ledger, set up for one workload. Dropping it ends its processes.
pub trait Ledger {
    /// The processes whose trees count as its memory.
    fn pids(&self) -> Vec<u32>;

    /// A connection that is ready for postings.
    fn connect(&self) -> Result<TcpStream>;

    /// Appends one request. Only a batched workload passes more than one posting.
    fn encode(&self, postings: &[Posting], out: &mut Vec<u8>);

    /// Whether `input` holds the whole answer to one request. A refusal is an error.
    fn is_acknowledged(&self, input: &[u8]) -> Result<bool>;

    /// One record for each account, in order.
    fn records(&self, accounts: &[Account]) -> Result<Vec<Record>>;

    /// Finishes the work that was put off, inside the measured time. Only Tidegate is charged for this.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// How many checkpoints each Tidegate system has finished.
    fn checkpoints(&self) -> Result<Vec<u64>> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum System {
    Tidegate,
    Restate,
    #[value(alias = "postgresql")]
    Postgres,
    Redis,
}

impl System {
    pub fn runs(self, workload: Workload) -> bool {
        match workload {
            Workload::ManyQueues | Workload::OneQueue | Workload::OneClient => true,
            Workload::Batched => matches!(self, Self::Tidegate | Self::Redis),
            _ => self == Self::Tidegate,
        }
    }

    /// What the sweep starts with.
    pub fn connection_counts(self, workload: Workload) -> &'static [usize] {
        match self {
            _ if workload.is_batched() => &[1, 4, 16, 64],
            Self::Postgres if workload.accounts() == 1 => &[1, 2, 4, 8],
            Self::Postgres => &[4, 8, 16, 32, 64],
            Self::Restate if workload.accounts() == 1 => &[1, 2, 8, 32],
            Self::Restate => &[64, 128, 256, 512],
            _ => &[16, 64, 256, 1024],
        }
    }

    pub fn install(self, tools: &Tools) -> Result<()> {
        match self {
            Self::Tidegate => tidegate::check_built(tools),
            Self::Restate => tools.install_from_npm(&restate::PACKAGE),
            Self::Postgres => tools.install_from_conda(&postgres::PACKAGE),
            Self::Redis => tools.install_from_conda(&redis::PACKAGE),
        }
    }

    pub fn start(self, workload: Workload, tools: &Tools) -> Result<Box<dyn Ledger>> {
        Ok(match self {
            Self::Tidegate => Box::new(tidegate::Tidegate::start(workload, tools)?),
            Self::Restate => Box::new(restate::Restate::start(tools)?),
            Self::Postgres => Box::new(postgres::Postgres::start(tools)?),
            Self::Redis => Box::new(redis::Redis::start(workload, tools)?),
        })
    }

    pub fn version(self) -> Option<&'static str> {
        match self {
            Self::Tidegate => None,
            Self::Restate => Some(restate::PACKAGE.version),
            Self::Postgres => Some(postgres::PACKAGE.version),
            Self::Redis => Some(redis::PACKAGE.version),
        }
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tidegate => "Tidegate",
            Self::Restate => "Restate",
            Self::Postgres => "PostgreSQL",
            Self::Redis => "Redis",
        })
    }
}
