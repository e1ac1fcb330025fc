//! PostgreSQL: one prepared call of a PL/pgSQL function for each posting, in a transaction of its
//! own and one round trip. It has no queue and no sandbox.

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::Ledger;
use crate::load::{self, append};
use crate::process::{self, Process};
use crate::tools::{self, Package, Scratch, Tools};
use crate::workload::{Account, Posting, Record};

pub const PACKAGE: Package = Package { name: "postgresql", version: "18.6" };

/// The user and group that root runs the server as, since it refuses to run as root.
const NOBODY: u32 = 65_534;

const SETTINGS: [&str; 12] = [
    "fsync=on",
    "synchronous_commit=on",
    "full_page_writes=on",
    "wal_sync_method=fdatasync",
    // Enough for crash recovery; the higher levels serve replicas and archives.
    "wal_level=minimal",
    "max_wal_senders=0",
    // The data stays in memory, and no checkpoint falls inside a run.
    "shared_buffers=512MB",
    "max_wal_size=16GB",
    "checkpoint_timeout=1h",
    "max_connections=300",
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
];

/// The low fill factor leaves room for an account's next version on the same page, which spares its index.
const SCHEMA: &str = "
CREATE TABLE tids (tid text PRIMARY KEY);
CREATE TABLE accounts (account text PRIMARY KEY, balance bigint NOT NULL, postings bigint NOT NULL)
    WITH (fillfactor = 20);
CREATE FUNCTION post(new_tid text, name text, amount bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    total bigint;
BEGIN
    INSERT INTO tids VALUES (new_tid) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        INSERT INTO accounts VALUES (name, amount, 1) ON CONFLICT (account)
            DO UPDATE SET balance = accounts.balance + amount, postings = accounts.postings + 1
            RETURNING balance INTO total;
    END IF;
    RETURN total;
END $$";

pub struct Postgres {
    server: Process,
    port: u16,
    password: String,
    _scratch: Scratch,
}

impl Postgres {
    pub fn start(tools: &Tools) -> Result<Self> {
        let postgres = Self::start_empty(tools)?;
        query(&mut log_in(postgres.port, &postgres.password)?, SCHEMA)?;
        Ok(postgres)
    }

    pub fn url(&self) -> String {
        format!("postgres://bench:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    pub fn start_empty(tools: &Tools) -> Result<Self> {
        let scratch = tools.scratch()?;
        let (data, log, password_file) =
            (scratch.path.join("data"), scratch.path.join("log"), scratch.path.join("password"));
        // A superuser can run programs, so the machine's other users must not get in.
        let password = tools::secret();
        fs::set_permissions(&scratch.path, Permissions::from_mode(0o700))?;
        fs::write(&password_file, &password)?;
        if process::is_root() {
            for path in [&password_file, &scratch.path] {
                chown(path, Some(NOBODY), Some(NOBODY))?;
            }
        }
        let program = |name: &str| {
            let mut command = Command::new(tools.prefix(&PACKAGE).join("bin").join(name));
            command.current_dir(&scratch.path).arg("-D").arg(&data);
            if process::is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };

        let mut initdb = program("initdb");
        initdb.args(["--username=bench", "--auth=password", "--locale=C", "--no-data-checksums", "--pwfile"]);
        Process::run(initdb.arg(&password_file), &log)?;

        let [port] = process::free_ports()?;
        let mut postgres = program("postgres");
        postgres.args(["-p", &port.to_string()]).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        // SIGQUIT is its immediate shutdown, which unlike SIGKILL frees its shared memory.
        let mut server = Process::spawn(&mut postgres, &log, libc::SIGQUIT)?;
        server.wait_until(|| log_in(port, &password))?;
        Ok(Self { server, port, password, _scratch: scratch })
    }
}

impl Ledger for Postgres {
    fn pids(&self) -> Vec<u32> {
        vec![self.server.id()]
    }

    fn connect(&self) -> Result<TcpStream> {
        let mut stream = log_in(self.port, &self.password)?;
        query(&mut stream, "PREPARE p (text, text, bigint) AS SELECT post($1, $2, $3)")?;
        Ok(stream)
    }

    fn encode(&self, postings: &[Posting], out: &mut Vec<u8>) {
        let Posting { tid, account, .. } = &postings[0];
        // Bind: no portal name, the statement `p`, no format codes, three values that each follow their length.
        let (bind, no_result_formats) = (b"\0p\0\0\0\0\x03", b"\0\0");
        let values: [&[u8]; 3] = [b"\0\0\0\x20", b"\0\0\0\x04", b"\0\0\0\x011"];
        message(out, b"B", &[bind, values[0], tid, values[1], &account.name(), values[2], no_result_formats]);
        // Execute with no row limit, then Sync, which commits.
        message(out, b"E", &[b"\0\0\0\0\0"]);
        message(out, b"S", &[]);
    }

    fn is_acknowledged(&self, input: &[u8]) -> Result<bool> {
        is_ready(input)
    }

    fn records(&self, accounts: &[Account]) -> Result<Vec<Record>> {
        let mut stream = self.connect()?;
        let record = |account: &Account| {
            let sql = format!("SELECT to_json(accounts) FROM accounts WHERE account = '{account}'");
            let answer = query(&mut stream, &sql)?;
            let Some((_, row)) = messages(&answer).find(|&(tag, _)| tag == b'D') else { return Ok(Record::default()) };
            // The one column follows the number of columns and its own length.
            Ok(serde_json::from_slice(row.get(6..).context("a row is cut short")?)?)
        };
        accounts.iter().map(record).collect()
    }
}

fn log_in(port: u16, password: &str) -> Result<TcpStream> {
    let mut request = Vec::new();
    // The start-up message has no tag, and opens with the protocol's version, 3.0.
    message(&mut request, b"", &[b"\0\x03\0\0user\0bench\0database\0postgres\0\0"]);
    message(&mut request, b"p", &[password.as_bytes(), b"\0"]);
    let mut stream = load::connect(port)?;
    load::exchange(&mut stream, &request, is_ready)?;
    Ok(stream)
}

fn query(stream: &mut TcpStream, sql: &str) -> Result<Vec<u8>> {
    let mut request = Vec::new();
    message(&mut request, b"Q", &[sql.as_bytes(), b"\0"]);
    load::exchange(stream, &request, is_ready)
}

/// Appends a message: its tag, a length that counts itself, and its body.
fn message(out: &mut Vec<u8>, tag: &[u8], body: &[&[u8]]) {
    let length = 4 + body.iter().map(|piece| piece.len() as u32).sum::<u32>();
    append(out, &[tag, &length.to_be_bytes()]);
    append(out, body);
}

/// The tag and body of each whole message.
fn messages(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, length @ ..], rest) = input.split_first_chunk::<5>()?;
        let (body, rest) = rest.split_at_checked((u32::from_be_bytes(length) as usize).checked_sub(4)?)?;
        input = rest;
        Some((tag, body))
    })
}

/// Whether the server has said that it is ready for the next query, which it does after the commit.
fn is_ready(input: &[u8]) -> Result<bool> {
    for (tag, body) in messages(input) {
        match tag {
            b'E' => bail!("PostgreSQL answered {}", String::from_utf8_lossy(body).replace('\0', " ")),
            b'Z' => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}
