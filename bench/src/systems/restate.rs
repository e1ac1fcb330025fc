//! Restate: a virtual object for each account, called through its ingress with an idempotency key.
//! It is the nearest peer, since it too queues the calls to a key and runs each exactly once.

use std::env::{self, consts};
use std::fs;
use std::net::TcpStream;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::Ledger;
use crate::http::{self, Client};
use crate::load::{self, append};
use crate::process::{self, Process};
use crate::tools::{Package, Scratch, Tools};
use crate::workload::{Account, Posting, Record};

pub const PACKAGE: Package = Package { name: "@restatedev/restate-server", version: "1.8.1" };

const SETTINGS: &str = r#"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
listen-mode = "tcp"
disable-telemetry = true
disable-prometheus = true
log-filter = "warn"
# Keeping a finished call's journal serves only its console. Idempotency keys are kept regardless.
default-journal-retention = "0s"

rocksdb-perf-level = "disable"
worker.storage.rocksdb-disable-statistics = true

# On one node the local log is faster than the replicated one, and is synced for each batch all the same.
[bifrost]
default-provider = "local"
local.rocksdb-disable-wal = false
local.rocksdb-disable-wal-fsync = false
local.rocksdb-disable-wal-compression = true
local.rocksdb-disable-statistics = true
"#;

pub struct Restate {
    server: Process,
    service: Process,
    ingress: Client,
    /// A posting's request between the account and the TID.
    middle: String,
    _scratch: Scratch,
}

impl Restate {
    pub fn start(tools: &Tools) -> Result<Self> {
        let scratch = tools.scratch()?;
        let [service_port, node, admin, ingress] = process::free_ports()?;

        let mut command = Command::new(env::current_exe()?);
        command.args(["--restate-service", &service_port.to_string()]);
        let mut service = Process::spawn(&mut command, &scratch.path.join("service.log"), libc::SIGKILL)?;
        service.wait_until(|| load::connect(service_port))?;

        // More partitions than cores split its batches and add no parallelism.
        let partitions = std::thread::available_parallelism()?;
        let config = scratch.path.join("restate.toml");
        let ports = format!("bind-port = {node}\nadmin.bind-port = {admin}\ningress.bind-port = {ingress}");
        fs::write(&config, format!("default-num-partitions = {partitions}\n{ports}\n{SETTINGS}"))?;
        // The package's own command is a Node.js wrapper, whose memory would count against Restate.
        let arch = if consts::ARCH == "aarch64" { "arm64" } else { "x64" };
        let binary = format!("node_modules/{}-linux-{arch}/bin/restate-server", PACKAGE.name);
        let mut command = Command::new(tools.prefix(&PACKAGE).join(binary));
        // A stray `RESTATE_` variable would override the settings, durability included.
        command.env_clear().env("RESTATE_DISABLE_TELEMETRY", "true");
        command.current_dir(&scratch.path).arg("--no-logo").arg("--config-file").arg(&config);
        let mut server = Process::spawn(&mut command, &scratch.path.join("server.log"), libc::SIGKILL)?;

        let (admin, ingress) = (Client { port: admin, token: None }, Client { port: ingress, token: None });
        let deployment = json!({ "uri": format!("http://127.0.0.1:{service_port}") });
        server.wait_until(|| admin.send_json("POST", "/deployments", &deployment))?;
        // Enough keys to reach every partition, each of which elects its leader in its own time.
        for account in 0..16 * partitions.get() {
            server.wait_until(|| record(&ingress, Account(account)))?;
        }

        let middle = format!(
            "/post HTTP/1.1\r\n{}Content-Type: application/json\r\nContent-Length: 1\r\nIdempotency-Key: ",
            ingress.headers()
        );
        Ok(Self { server, service, ingress, middle, _scratch: scratch })
    }
}

impl Ledger for Restate {
    fn pids(&self) -> Vec<u32> {
        vec![self.server.id(), self.service.id()]
    }

    fn connect(&self) -> Result<TcpStream> {
        load::connect(self.ingress.port)
    }

    fn encode(&self, postings: &[Posting], out: &mut Vec<u8>) {
        let Posting { tid, account, .. } = &postings[0];
        append(out, &[b"POST /Ledger/", &account.name(), self.middle.as_bytes(), tid, b"\r\n\r\n1"]);
    }

    fn is_acknowledged(&self, input: &[u8]) -> Result<bool> {
        http::is_acknowledged(input)
    }

    fn records(&self, accounts: &[Account]) -> Result<Vec<Record>> {
        accounts.iter().map(|&account| record(&self.ingress, account)).collect()
    }
}

fn record(ingress: &Client, account: Account) -> Result<Record> {
    Ok(serde_json::from_value(ingress.send("POST", &format!("/Ledger/{account}/record"), None, &[])?)?)
}
