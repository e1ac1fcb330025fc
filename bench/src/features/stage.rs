//! What a feature works with: its server, the size of this round, a clock, and the requests that many features make.

use std::cell::RefCell;
use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::server::{self, Server, Until};
use crate::tools::Tools;
use crate::{targets, usage};

pub struct Stage<'a> {
    pub server: Server,
    pub tools: &'a Tools,
    pub size: usize,
    /// New in each round, for its accounts, queues, tables and folders.
    pub name: String,
    round: usize,
    timings: RefCell<Vec<Timing>>,
}

/// In microseconds for each item.
pub struct Timing {
    pub what: &'static str,
    pub wall: f64,
    /// Of the server alone.
    pub cpu: f64,
}

impl<'a> Stage<'a> {
    pub fn new(server: Server, tools: &'a Tools) -> Self {
        Self { server, tools, size: 0, name: String::new(), round: 0, timings: RefCell::default() }
    }

    pub fn play(&mut self, size: usize, work: super::Work) -> Result<Vec<Timing>> {
        self.round += 1;
        (self.size, self.name) = (size, format!("r{}", self.round));
        // So that no round pays for the one before.
        self.server.checkpoint()?;
        work(self).with_context(|| format!("at size {size}"))?;
        Ok(self.timings.take())
    }

    pub fn time<T>(&self, what: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let pid = self.server.process.id();
        let (cpu_before, start) = (usage::cpu_time(pid), Instant::now());
        let outcome = work().context(what)?;
        let (wall, cpu) = (start.elapsed(), usage::cpu_time(pid).saturating_sub(cpu_before));
        let each = |time: Duration| time.as_secs_f64() * 1e6 / self.size as f64;
        self.timings.borrow_mut().push(Timing { what, wall: each(wall), cpu: each(cpu) });
        Ok(outcome)
    }

    /// Submits `size` units.
    pub fn submit(&self, until: Until, unit: impl Fn(usize) -> String + Sync) -> Result<()> {
        let server = &self.server;
        targets::in_batches(self.size, |numbers| server.commit(numbers, until, &unit))
    }

    /// Calls a function and returns its result. The clock stops before the answer is parsed.
    pub fn timed_call(
        &self,
        what: &'static str,
        function: &str,
        content_type: Option<&str>,
        body: &str,
    ) -> Result<Value> {
        let path = format!("/v1/call/{function}?wait=50s");
        let answer = self.time(what, || self.server.admin.expect(200, "POST", &path, content_type, body.as_bytes()))?;
        Ok(serde_json::from_slice::<Value>(&answer)?["results"][0].take())
    }

    pub fn call(&self, function: &str, args: &Value) -> Result<Value> {
        Ok(self.server.admin.send_json("POST", &format!("/v1/call/{function}?wait=50s"), args)?["results"][0].take())
    }

    /// The arguments of a posting of 1 to this round's account.
    pub fn posting(&self) -> String {
        format!(r#"{{"account":"{}","amount":1}}"#, self.name)
    }

    pub fn balance(&self, server: &Server) -> Result<Value> {
        Ok(server.admin.get(&format!("/v1/tables/accounts/{}", self.name))?["balance"].take())
    }

    /// Follows a listing to its end. `path` has a query already.
    pub fn count(&self, path: &str) -> Result<usize> {
        let (mut count, mut cursor) = (0, String::new());
        loop {
            let page = self.server.admin.get(&format!("{path}&limit=1000{cursor}"))?;
            count += server::items(&page)?.len();
            let Some(next) = server::next_cursor(&page) else { return Ok(count) };
            cursor = next;
        }
    }

    /// Writes a file where the CLI runs.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.server.scratch.path.join(name), text)?)
    }

    /// A new, empty folder.
    pub fn folder(&self, purpose: &str) -> Result<PathBuf> {
        let path = self.server.scratch.path.join(format!("{}-{purpose}", self.name));
        fs::create_dir(&path)?;
        Ok(path)
    }
}

pub fn check<A: PartialEq<B> + Debug, B: Debug>(what: &str, found: A, expected: B) -> Result<()> {
    ensure!(found == expected, "{what} is {found:?}, not {expected:?}");
    Ok(())
}
