//! One `tidegate serve` on an empty store, and the ways in which users reach it: the API and the CLI.

use std::ops::Range;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::http::{Client, JSON};
use crate::process::{self, Process};
use crate::systems::postgres::Postgres;
use crate::systems::{Ledger, System};
use crate::tools::{self, Scratch, Tools};

const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

pub fn check_built(tools: &Tools) -> Result<()> {
    ensure!(tools.tidegate.is_file(), "{} is missing; `cargo xtask bench` builds it", tools.tidegate.display());
    tools.guest("ledger").map(drop)
}

pub struct Server {
    pub process: Process,
    pub admin: Client,
    command: Command,
    /// Its store, unless that is redb.
    pub postgres: Option<Postgres>,
    pub scratch: Scratch,
}

impl Server {
    pub fn start(tools: &Tools) -> Result<Self> {
        Self::start_with(System::Tidegate, &[], tools)
    }

    /// `system` chooses the store.
    pub fn start_with(system: System, flags: &[&str], tools: &Tools) -> Result<Self> {
        let postgres = (system == System::TidegatePostgres).then(|| Postgres::start_empty(tools)).transpose()?;
        let scratch = tools.scratch()?;
        let [port] = process::free_ports()?;
        let token = tools::secret();
        let mut command = Command::new(&tools.tidegate);
        command.args(["serve", "--listen", &format!("127.0.0.1:{port}")]).args(flags);
        command.arg("--data").arg(scratch.path.join("data")).env("TIDEGATE_ADMIN_TOKEN", &token);
        command.env_remove("TIDEGATE_STORE").envs(postgres.iter().map(|postgres| ("TIDEGATE_STORE", postgres.url())));
        let admin = Client { port, token: Some(token) };
        let process = serve(&mut command, &scratch, &admin)?;
        Ok(Self { process, admin, command, postgres, scratch })
    }

    /// Starts it again on the same data, after `process.stop()`, which is a `kill -9`.
    pub fn restart(&mut self) -> Result<()> {
        self.process = serve(&mut self.command, &self.scratch, &self.admin)?;
        Ok(())
    }

    /// Its own, and its database's.
    pub fn pids(&self) -> Vec<u32> {
        [self.process.id()].into_iter().chain(self.postgres.iter().flat_map(Postgres::pids)).collect()
    }

    /// Returns a client that acts as the new tenant's owner.
    pub fn create_tenant(&self, name: &str) -> Result<Client> {
        let tenant = self.admin.send_json("POST", "/v1/tenants", &json!({ "name": name }))?;
        let token = tenant["token"].as_str().context("a new tenant has no `token`")?;
        Ok(Client { port: self.admin.port, token: Some(token.to_owned()) })
    }

    /// Uploads one of the repository's guests under its own name.
    pub fn upload(&self, name: &str, tools: &Tools) -> Result<()> {
        upload(&self.admin, name, &tools.guest(name)?)
    }

    /// An action that needs no body.
    pub fn post(&self, path: &str) -> Result<()> {
        self.admin.send("POST", path, None, &[]).map(drop)
    }

    pub fn checkpoint(&self) -> Result<()> {
        self.post("/v1/system/checkpoint")
    }

    /// Runs the CLI as the admin, in the scratch folder, and returns what it printed.
    pub fn cli(&self, args: &[&str]) -> Result<String> {
        process::check_interrupt()?;
        let mut command = Command::new(self.command.get_program());
        command.args(args).current_dir(&self.scratch.path).env("TIDEGATE_URL", self.admin.url());
        command.env_remove("TIDEGATE_STORE").env_remove("TIDEGATE_TENANT");
        let output = command.envs(self.admin.token.iter().map(|token| ("TIDEGATE_TOKEN", token))).output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`tidegate {}` ended with {}: {errors}", args.join(" "), output.status);
        Ok(String::from_utf8(output.stdout)?)
    }

    /// One commit of the units with these numbers. With `Until::Done`, all have succeeded when it returns.
    pub fn commit(&self, numbers: Range<usize>, until: Until, unit: impl Fn(usize) -> String) -> Result<Vec<u8>> {
        let body = format!(r#"{{"units":[{}]}}"#, numbers.map(unit).collect::<Vec<_>>().join(","));
        let (status, path) = match until {
            Until::Stored => (202, "/v1/units"),
            Until::Done => (200, "/v1/units?wait=50s"),
        };
        self.admin.expect(status, "POST", path, JSON, body.as_bytes())
    }

    /// A figure of `GET /v1/usage`, such as `/backlog` or `/by_status/failed`. A status that no unit has is 0.
    pub fn usage(&self, pointer: &str) -> Result<usize> {
        let usage = self.admin.get("/v1/usage")?;
        let figure = usage.pointer(pointer).and_then(|figure| figure.as_u64());
        let figure = figure.or(pointer.starts_with("/by_status/").then_some(0));
        Ok(figure.with_context(|| format!("{usage} has no {pointer}"))? as usize)
    }

    pub fn wait_until_drained(&self) -> Result<()> {
        wait_for("the backlog to drain", || {
            let usage = self.admin.get("/v1/usage")?;
            if usage["by_status"]["failed"].as_u64() > Some(0) {
                bail!("a unit failed: {}", self.admin.get("/v1/units?status=failed&limit=1")?);
            }
            Ok(usage["backlog"] == 0)
        })
    }
}

#[derive(Clone, Copy)]
pub enum Until {
    Stored,
    Done,
}

fn serve(command: &mut Command, scratch: &Scratch, admin: &Client) -> Result<Process> {
    let mut process = Process::spawn(command, &scratch.path.join("log"), libc::SIGKILL)?;
    process.wait_until(|| admin.get("/healthz"))?;
    Ok(process)
}

pub fn upload(client: &Client, name: &str, wasm: &[u8]) -> Result<()> {
    client.send("PUT", &format!("/v1/modules/{name}"), Some("application/wasm"), wasm).map(drop)
}

/// A unit document of one call, under a random TID.
pub fn unit(function: &str, args: &str, queue: &str) -> String {
    unit_with_tid(&tools::secret(), function, args, queue)
}

pub fn unit_with_tid(tid: &str, function: &str, args: &str, queue: &str) -> String {
    format!(r#"{{"tid":"{tid}","calls":[{{"function":"{function}","args":{args}}}],"queues":["{queue}"]}}"#)
}

pub fn outbound_unit(function: &str, args: &str, queue: &str, destination: &str) -> String {
    format!(r#"{{"destinations":["{destination}"],{}"#, &unit(function, args, queue)[1..])
}

/// The items of a listing's page.
pub fn items(page: &Value) -> Result<&Vec<Value>> {
    page["items"].as_array().context("a listing has no `items`")
}

/// What to add to a listing's query for the page after this one.
pub fn next_cursor(page: &Value) -> Option<String> {
    let encoded: String = page["next"].as_str()?.bytes().map(|byte| format!("%{byte:02X}")).collect();
    Some(format!("&cursor={encoded}"))
}

/// The pauses grow with the time spent, so that asking adds little to either a short wait or a long one.
pub fn wait_for(what: &str, mut is_over: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_over()? {
        ensure!(start.elapsed() < WAIT_TIMEOUT, "waited {WAIT_TIMEOUT:?} for {what}");
        thread::sleep((start.elapsed() / 20).min(Duration::from_millis(25)));
    }
    Ok(())
}
