//! Runs a module's functions in plain `cargo test`, with no server and no Wasm.
//! Units commit and back out as they do on a server; limits and argument checks are not simulated.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::host::memory::{RUN, Run, Tables};
use crate::{Failure, Result, Table, panic};

/// An in-memory tenant. Its public fields are what the next unit learns about itself.
#[derive(Debug)]
pub struct Host {
    /// `unit-1`, `unit-2` and so on if not set.
    pub tid: Option<String>,
    /// Starts as 1.
    pub attempt: u32,
    /// Starts as `test`.
    pub principal: String,
    /// Starts as `None`.
    pub origin: Option<String>,
    runs: u64,
    tables: Tables,
    enqueued: Vec<Value>,
    log: Vec<String>,
}

impl Default for Host {
    fn default() -> Self {
        Self::new()
    }
}

impl Host {
    /// A tenant with empty tables.
    pub fn new() -> Self {
        Self {
            tid: None,
            attempt: 1,
            principal: "test".to_owned(),
            origin: None,
            runs: 0,
            tables: Tables::new(),
            enqueued: Vec::new(),
            log: Vec::new(),
        }
    }

    /// Runs `unit` as one unit. `Ok` commits its writes and enqueued units; an error or a panic
    /// backs it out and leaves only its log.
    pub fn run<T>(&mut self, unit: impl FnOnce() -> Result<T>) -> Result<T> {
        self.runs += 1;
        let outer = RUN.replace(Some(Run {
            tid: self.tid.clone().unwrap_or_else(|| format!("unit-{}", self.runs)),
            attempt: self.attempt,
            principal: self.principal.clone(),
            origin: self.origin.clone(),
            tables: self.tables.clone(),
            enqueued: Vec::new(),
            log: Vec::new(),
        }));
        let outcome = catch_unwind(AssertUnwindSafe(unit)).unwrap_or_else(|payload| {
            let message = payload.downcast_ref::<String>().map(String::as_str);
            Err(Failure::Fail(panic::describe(message.or(payload.downcast_ref::<&str>().copied()))))
        });
        let run = RUN.replace(outer).expect("each run puts back the one that it found");
        self.log = run.log;
        if outcome.is_ok() {
            self.tables = run.tables;
            self.enqueued.extend(run.enqueued);
        }
        outcome
    }

    /// A committed row. Panics if it is not a `T`.
    #[track_caller]
    pub fn get<T: DeserializeOwned>(&self, table: &Table<T>, key: &str) -> Option<T> {
        let bytes = self.tables.get(&(table.name().to_owned(), key.to_owned()))?;
        Some(table.decode(key, bytes).expect("the row should have the table's type"))
    }

    /// Commits a row for a test to start from. Panics if JSON cannot carry it.
    #[track_caller]
    pub fn put<T: Serialize>(&mut self, table: &Table<T>, key: &str, value: &T) {
        let bytes = serde_json::to_vec(value).expect("the value should be writable as JSON");
        self.tables.insert((table.name().to_owned(), key.to_owned()), bytes);
    }

    /// Removes and returns the documents that committed units have enqueued, oldest first.
    pub fn take_enqueued(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.enqueued)
    }

    /// The log of the last unit.
    pub fn log(&self) -> &[String] {
        &self.log
    }
}
