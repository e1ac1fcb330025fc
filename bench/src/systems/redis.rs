//! Redis: one Lua script for each posting, with the append-only file synced before every answer.
//! It has no queue and no sandbox, and holds all of its data in memory.

use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::Ledger;
use crate::load::{self, append};
use crate::process::{self, Process};
use crate::tools::{Package, Scratch, Tools};
use crate::workload::{Account, Posting, Record, Workload};

pub const PACKAGE: Package = Package { name: "redis-server", version: "8.8.0" };

const SETTINGS: [(&str, &str); 4] = [
    ("appendonly", "yes"),
    ("appendfsync", "always"),
    // Snapshots and rewrites only shorten a restart, and would take a core from the run.
    ("save", ""),
    ("auto-aof-rewrite-percentage", "0"),
];

const POST: &str = "\
if not redis.call('SET', KEYS[1], 1, 'NX') then return 0 end
redis.call('HINCRBY', KEYS[2], 'postings', 1)
return redis.call('HINCRBY', KEYS[2], 'balance', ARGV[1])";

pub struct Redis {
    server: Process,
    port: u16,
    /// A posting's command up to the TID.
    head: Vec<u8>,
    pipeline: usize,
    _scratch: Scratch,
}

impl Redis {
    pub fn start(workload: Workload, tools: &Tools) -> Result<Self> {
        let scratch = tools.scratch()?;
        let [port] = process::free_ports()?;
        let mut redis = Command::new(tools.prefix(&PACKAGE).join("bin/redis-server"));
        redis.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--dir"]).arg(&scratch.path);
        for (name, value) in SETTINGS {
            redis.arg(format!("--{name}")).arg(value);
        }
        let mut server = Process::spawn(&mut redis, &scratch.path.join("log"), libc::SIGKILL)?;

        // A bulk string is two lines: its length, then its text.
        let digest = server.wait_until(|| command(&mut load::connect(port)?, &["SCRIPT", "LOAD", POST], 2))?;
        let head = format!("*6\r\n$7\r\nEVALSHA\r\n{digest}$1\r\n2\r\n$32\r\n").into_bytes();
        Ok(Self { server, port, head, pipeline: workload.postings_per_request(), _scratch: scratch })
    }
}

impl Ledger for Redis {
    fn pids(&self) -> Vec<u32> {
        vec![self.server.id()]
    }

    fn connect(&self) -> Result<TcpStream> {
        load::connect(self.port)
    }

    fn encode(&self, postings: &[Posting], out: &mut Vec<u8>) {
        for posting in postings {
            append(out, &[&self.head, &posting.tid, b"\r\n$4\r\n", &posting.account.name(), b"\r\n$1\r\n1\r\n"]);
        }
    }

    fn is_acknowledged(&self, input: &[u8]) -> Result<bool> {
        has_lines(input, self.pipeline)
    }

    fn records(&self, accounts: &[Account]) -> Result<Vec<Record>> {
        let mut stream = self.connect()?;
        // Adding nothing reads a field as a one-line integer, and a missing one as 0.
        let mut field = |account: Account, name| -> Result<u64> {
            let answer = command(&mut stream, &["HINCRBY", &account.to_string(), name, "0"], 1)?;
            Ok(answer.trim_end().strip_prefix(':').context("the answer is not an integer")?.parse()?)
        };
        accounts
            .iter()
            .map(|&account| Ok(Record { balance: field(account, "balance")?, postings: field(account, "postings")? }))
            .collect()
    }
}

fn command(stream: &mut TcpStream, words: &[&str], answer_lines: usize) -> Result<String> {
    let mut request = format!("*{}\r\n", words.len());
    request.extend(words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())));
    Ok(String::from_utf8(load::exchange(stream, request.as_bytes(), |input| has_lines(input, answer_lines))?)?)
}

fn has_lines(input: &[u8], expected: usize) -> Result<bool> {
    let mut lines = 0;
    for line in input.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        if line.starts_with(b"-") {
            bail!("Redis answered {}", String::from_utf8_lossy(line).trim_end());
        }
        lines += 1;
    }
    Ok(lines == expected)
}
