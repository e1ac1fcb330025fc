//! The systems under test, one file each, behind the one interface that the load generator
//! and the checks use.

pub mod postgres;
mod redis;
mod restate;
pub mod restate_service;
pub mod tidegate;

use std::fmt;
use std::net::TcpStream;

use anyhow::Result;
use clap::ValueEnum;

use crate::server;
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
    /// One node, with its store in PostgreSQL
    TidegatePostgres,
    Restate,
    #[value(alias = "postgresql")]
    Postgres,
    Redis,
}

impl System {
    pub fn runs(self, workload: Workload) -> bool {
        match workload {
            Workload::ManyQueues => true,
            Workload::Features => matches!(self, Self::Tidegate | Self::TidegatePostgres),
            Workload::OneQueue | Workload::OneClient => self != Self::TidegatePostgres,
            Workload::Batched => matches!(self, Self::Tidegate | Self::Redis),
            _ => self == Self::Tidegate,
        }
    }

    /// What the sweep starts with. One count needs no sweep.
    pub fn connection_counts(self, workload: Workload) -> &'static [usize] {
        match self {
            _ if workload.has_one_client() => &[1],
            _ if !workload.is_headline() => &[256],
            _ if workload.is_batched() => &[4, 16, 64],
            Self::Postgres if workload.accounts() == 1 => &[1, 2, 4],
            Self::Postgres => &[16, 32, 64],
            Self::Restate if workload.accounts() == 1 => &[2, 8, 32],
            Self::Restate => &[128, 256, 512],
            _ => &[64, 256, 1024],
        }
    }

    pub fn install(self, tools: &Tools) -> Result<()> {
        match self {
            Self::Tidegate => server::check_built(tools),
            Self::TidegatePostgres => Self::Tidegate.install(tools).and_then(|()| Self::Postgres.install(tools)),
            Self::Restate => tools.install_from_npm(&restate::PACKAGE),
            Self::Postgres => tools.install_from_conda(&postgres::PACKAGE),
            Self::Redis => tools.install_from_conda(&redis::PACKAGE),
        }
    }

    pub fn start(self, workload: Workload, tools: &Tools) -> Result<Box<dyn Ledger>> {
        Ok(match self {
            Self::Tidegate | Self::TidegatePostgres => Box::new(tidegate::Tidegate::start(self, workload, tools)?),
            Self::Restate => Box::new(restate::Restate::start(tools)?),
            Self::Postgres => Box::new(postgres::Postgres::start(tools)?),
            Self::Redis => Box::new(redis::Redis::start(workload, tools)?),
        })
    }

    pub fn version(self) -> Option<&'static str> {
        match self {
            Self::Tidegate => None,
            Self::Restate => Some(restate::PACKAGE.version),
            Self::Postgres | Self::TidegatePostgres => Some(postgres::PACKAGE.version),
            Self::Redis => Some(redis::PACKAGE.version),
        }
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tidegate => "Tidegate",
            Self::TidegatePostgres => "Tidegate on PostgreSQL",
            Self::Restate => "Restate",
            Self::Postgres => "PostgreSQL",
            Self::Redis => "Redis",
        })
    }
}
