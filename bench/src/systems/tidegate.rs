//! Tidegate at its default settings: the `ledger` module, with a queue for each account.
//! A workload adds what it needs: a second system to deliver to, or a tenant that hogs the workers.

use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Ledger, System};
use crate::http::{self, Client};
use crate::load::{self, append};
use crate::server::{Server, upload};
use crate::tools::Tools;
use crate::usage;
use crate::workload::{Account, Posting, Record, Workload};

pub fn record(client: &Client, account: Account) -> Result<Record> {
    let record = client.find(&format!("/v1/tables/accounts/{account}"))?;
    Ok(record.map(serde_json::from_value).transpose()?.unwrap_or_default())
}

/// Where a posting runs.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Local,
    /// At the target, as soon as it arrives.
    Remote,
    /// At the target, from an inbound queue there.
    Forward,
}

pub struct Tidegate {
    /// The source, and then the target if there is one.
    pub servers: Vec<Server>,
    caller: Client,
    /// The tenant whose ledger is posted to.
    owner: Client,
    route: Route,
    /// A request's text from its last query parameter to its TID, or for a batch all that precedes the body.
    head: String,
}

impl Tidegate {
    pub fn start(system: System, workload: Workload, tools: &Tools) -> Result<Self> {
        let route = match workload {
            Workload::RemoteManyQueues | Workload::RemoteOneQueue => Route::Remote,
            Workload::ForwardManyQueues | Workload::ForwardOneQueue => Route::Forward,
            _ => Route::Local,
        };
        let mut servers = vec![Server::start_with(system, &["--name", "source"], tools)?];
        let caller = match workload {
            Workload::NoisyNeighbour => servers[0].create_tenant("quiet")?,
            _ => servers[0].admin.clone(),
        };
        let mut owner = caller.clone();
        if route != Route::Local {
            servers.push(Server::start(tools)?);
            owner = servers[1].admin.clone();
            let url = owner.url();
            let destination = json!({ "kind": "tidegate", "url": url, "token": owner.token });
            caller.send_json("PUT", "/v1/destinations/T", &destination)?;
        }
        upload(&owner, "ledger", &tools.guest("ledger")?)?;
        match workload {
            Workload::BatchedReuse => {
                owner.send_json("PATCH", "/v1/modules/ledger", &json!({ "reuse_instances": true }))?;
            }
            Workload::NoisyNeighbour => start_spinning(&servers[0], tools)?,
            _ => {}
        }

        // Postings have a fixed width, so any one gives the length of every body.
        let sample = vec![Posting::random(&mut fastrand::Rng::new(), workload); workload.postings_per_request()];
        let mut body = Vec::new();
        encode_body(&sample, &mut body);
        let common = format!(
            "wait=30s HTTP/1.1\r\n{}Content-Type: application/json\r\nContent-Length: {}\r\n",
            caller.headers(),
            body.len()
        );
        let head = match route {
            _ if workload.is_batched() => format!("POST /v1/units?{common}\r\n"),
            Route::Local => format!("&{common}Idempotency-Key: "),
            Route::Remote | Route::Forward => format!("&destination=T&{common}Idempotency-Key: "),
        };
        Ok(Self { servers, caller, owner, route, head })
    }
}

impl Ledger for Tidegate {
    fn pids(&self) -> Vec<u32> {
        self.servers.iter().flat_map(Server::pids).collect()
    }

    fn connect(&self) -> Result<TcpStream> {
        load::connect(self.caller.port)
    }

    fn encode(&self, postings: &[Posting], out: &mut Vec<u8>) {
        if let [Posting { tid, queue, .. }] = postings {
            append(out, &[b"POST /v1/call/ledger.post?queue=", &queue.name()]);
            if self.route == Route::Forward {
                append(out, &[b"&inbound_queue=", &queue.name()]);
            }
            append(out, &[self.head.as_bytes(), tid, b"\r\n\r\n"]);
        } else {
            append(out, &[self.head.as_bytes()]);
        }
        encode_body(postings, out);
    }

    fn is_acknowledged(&self, input: &[u8]) -> Result<bool> {
        http::is_acknowledged(input)
    }

    fn records(&self, accounts: &[Account]) -> Result<Vec<Record>> {
        accounts.iter().map(|&account| record(&self.owner, account)).collect()
    }

    fn settle(&self) -> Result<()> {
        if self.route == Route::Forward {
            self.servers[1].wait_until_drained()?;
        }
        // Side by side, as the two systems' own checkpoints would run.
        thread::scope(|scope| {
            let checkpoints: Vec<_> = self.servers.iter().map(|server| scope.spawn(|| server.checkpoint())).collect();
            checkpoints.into_iter().try_for_each(|thread| thread.join().expect("a request does not panic"))
        })
    }

    fn checkpoints(&self) -> Result<Vec<u64>> {
        let count =
            |server: &Server| server.admin.get("/v1/system")?["checkpoints"].as_u64().context("no `checkpoints`");
        self.servers.iter().map(count).collect()
    }
}

/// One posting's arguments, or a commit with a unit for each posting.
fn encode_body(postings: &[Posting], out: &mut Vec<u8>) {
    let args =
        |account: Account, out: &mut Vec<u8>| append(out, &[br#"{"account":""#, &account.name(), br#"","amount":1}"#]);
    if let [posting] = postings {
        return args(posting.account, out);
    }
    let mut separator: &[u8] = br#"{"units":["#;
    for Posting { tid, account, queue } in postings {
        append(out, &[separator, br#"{"tid":""#, tid, br#"","calls":[{"function":"ledger.post","args":"#]);
        args(*account, out);
        append(out, &[br#"}],"queues":[""#, &queue.name(), br#""]}"#]);
        separator = b",";
    }
    append(out, &[b"]}"]);
}

/// Gives a tenant of its own 100,000 endless loops in 1,000 queues.
fn start_spinning(server: &Server, tools: &Tools) -> Result<()> {
    let tenant = server.create_tenant("noisy")?;
    upload(&tenant, "rogue", &tools.guest("rogue")?)?;
    let spin = json!({ "function": "rogue.spin", "args": {} });
    let unit = |n: usize| json!({ "calls": [spin], "queues": [format!("Q{}", n % 1_000)] });
    let commit = json!({ "units": (0..10_000).map(unit).collect::<Value>() });
    for _ in 0..10 {
        tenant.send_json("POST", "/v1/units", &commit)?;
    }
    // Loops that failed or never started would make the neighbour's latency look good.
    let cores = usage::busy_cores(server.process.id(), Duration::from_secs(1));
    eprintln!("  the noisy tenant keeps {cores:.1} cores busy");
    ensure!(cores >= 0.5, "the noisy tenant is not spinning");
    Ok(())
}
