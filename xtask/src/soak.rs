//! `cargo xtask soak`: a release server under a steady load, with confirmed TIDs and a short history. It fails
//! unless the server's memory and files level off, and every unit took effect once.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::files::root;
use crate::process::{Run, cargo, command};

const UNITS_IN_COMMIT: u64 = 50;
const COMMITS_PER_MINUTE: u64 = 1200;
const QUEUES: u64 = 100;
/// In each minute. Longer than the history, so that TIDs are remembered for a while before they go.
const CONFIRMATIONS: u64 = 6;
const CONFIRM_AFTER: &str = "40s";
const HISTORY: &str = "20s";
/// By how much the last third of the run may exceed the middle one.
const LEEWAY: f64 = 1.1;

pub fn run(args: &[&str]) -> Result<()> {
    let minutes = match args {
        [] => Some(20),
        [minutes] => minutes.parse().ok().filter(|minutes| *minutes >= 9),
        _ => None,
    };
    let minutes: u64 = minutes.context("give the number of minutes, at least 9")?;
    // For comparing two builds.
    let binary = match std::env::var_os("TIDEGATE_BINARY") {
        Some(binary) => PathBuf::from(binary),
        None => {
            crate::guests::build()?;
            cargo().args(["build", "--release", "--package", "tidegate"]).run()?;
            root().join("target/release/tidegate")
        }
    };
    let data = root().join("target/soak");
    fs::remove_dir_all(&data).ok();
    let mut server = Server::start(&binary, &data)?;
    let samples = soak(&mut server, minutes, &data)?;
    drop(server);
    command(binary).arg("check").arg("--data").arg(&data).run()?;
    for (index, what) in ["memory", "file size", "disk space", "stored data"].into_iter().enumerate() {
        let (middle, last) = peaks(&samples.iter().map(|sample| sample[index]).collect::<Vec<_>>());
        println!("{what}: at most {middle:.1} MiB in the middle third, and {last:.1} MiB in the last");
        ensure!(last <= middle * LEEWAY, "{what} is not level");
    }
    Ok(())
}

fn peaks(samples: &[f64]) -> (f64, f64) {
    let third = samples.len() / 3;
    let peak = |samples: &[f64]| samples.iter().copied().fold(0.0, f64::max);
    let (before, last) = samples.split_at(samples.len() - third);
    (peak(&before[before.len() - third..]), peak(last))
}

/// Half of the units run here. The others go through a destination to a second tenant, which keeps receipts.
fn unit(n: u64) -> Value {
    let queue = format!("Q{}", n % QUEUES);
    let call = json!({"function": "ledger.post", "args": {"account": queue, "amount": 1}});
    let destinations: &[&str] = if n.is_multiple_of(2) { &[] } else { &["OTHER"] };
    let tid = format!("{:016x}", xxh3_64(&n.to_le_bytes()));
    json!({"tid": tid, "calls": [call], "queues": [queue], "destinations": destinations})
}

/// For each minute, in MiB, the peaks of resident memory, the files' size, their disk space, and the tenants' data.
fn soak(server: &mut Server, minutes: u64, data: &Path) -> Result<Vec<[f64; 4]>> {
    let token = server.ask("default", "POST /v1/tenants", json!({"name": "other"}))?["token"].take();
    let url = format!("http://{}", server.address);
    server.ask("default", "PUT /v1/destinations/OTHER", json!({"url": url, "token": token}))?;
    for tenant in ["default", "other"] {
        server.send(tenant, "PUT /v1/modules/ledger", &fs::read(root().join("target/guests/ledger.wasm"))?)?;
        server.ask(tenant, "PATCH /v1/settings", json!({"history": HISTORY}))?;
    }
    println!("minute     units  memory MiB  files MiB  on disk MiB  data MiB");
    let (began, mut samples, mut peak) = (Instant::now(), Vec::new(), [0.0_f64; 4]);
    for commit in 1..=minutes * COMMITS_PER_MINUTE {
        let due = Duration::from_secs(60 * commit) / COMMITS_PER_MINUTE as u32;
        std::thread::sleep(due.saturating_sub(began.elapsed()));
        let sent = commit * UNITS_IN_COMMIT;
        let units: Vec<_> = (sent - UNITS_IN_COMMIT..sent).map(unit).collect();
        server.ask("default", "POST /v1/units", json!({"units": units}))?;
        if commit.is_multiple_of(COMMITS_PER_MINUTE / CONFIRMATIONS) {
            server.ask("default", "POST /v1/bulk/units/confirm", json!({"older_than": CONFIRM_AFTER}))?;
            let now = server.measure(data)?;
            peak = std::array::from_fn(|index| peak[index].max(now[index]));
        }
        if commit.is_multiple_of(COMMITS_PER_MINUTE) {
            let ([memory, files, disk, stored], minute) = (peak, began.elapsed().as_secs_f64() / 60.0);
            println!("{minute:6.1} {sent:9} {memory:11.1} {files:10.1} {disk:12.1} {stored:9.1}");
            samples.push(std::mem::take(&mut peak));
        }
    }
    let each = minutes * COMMITS_PER_MINUTE * UNITS_IN_COMMIT / QUEUES;
    for n in 0..QUEUES {
        let mut last = unit(n);
        (last["tid"], last["calls"][0]["args"]["amount"]) = (Value::Null, json!(0));
        let answer = server.ask("default", "POST /v1/units?wait=10m", json!({"units": [last]}))?;
        ensure!(answer["units"][0]["results"][0] == each, "the queue Q{n} should have run {each} units: {answer}");
    }
    Ok(samples)
}

struct Server {
    process: Child,
    address: String,
    token: String,
}

impl Server {
    fn start(binary: &Path, data: &Path) -> Result<Self> {
        let mut serve = command(binary);
        serve.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(data).stdout(Stdio::piped());
        let process = serve.env_remove("TIDEGATE_STORE").env_remove("TIDEGATE_ADMIN_TOKEN").spawn()?;
        let mut server = Self { process, address: String::new(), token: String::new() };
        let mut greeting = String::new();
        BufReader::new(server.process.stdout.take().context("no output")?).read_line(&mut greeting)?;
        server.address = greeting.trim().rsplit_once('/').context("the server did not start")?.1.into();
        server.token = fs::read_to_string(data.join("admin.token"))?.trim().into();
        Ok(server)
    }

    fn ask(&self, tenant: &str, line: &str, body: Value) -> Result<Value> {
        self.send(tenant, line, body.to_string().as_bytes())
    }

    fn send(&self, tenant: &str, line: &str, body: &[u8]) -> Result<Value> {
        let Self { address, token, .. } = self;
        let head = format!(
            "{line} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\ntidegate-tenant: {tenant}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
            body.len()
        );
        let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
        stream.write_all(&[head.as_bytes(), body].concat())?;
        stream.read_to_string(&mut answer)?;
        let body = answer.split_once("\r\n\r\n").filter(|_| answer.starts_with("HTTP/1.1 2"));
        Ok(serde_json::from_str(body.with_context(|| format!("{line}: {answer}"))?.1)?)
    }

    fn measure(&self, data: &Path) -> Result<[f64; 4]> {
        use std::os::unix::fs::MetadataExt;
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        let mut bytes = [resident.context("no VmRSS")?.trim().parse::<u64>()? << 10, 0, 0, 0];
        for file in fs::read_dir(data.join("store"))? {
            let facts = file?.metadata()?;
            bytes[1] += facts.len();
            bytes[2] += facts.blocks() * 512;
        }
        for tenant in ["default", "other"] {
            bytes[3] += self.send(tenant, "GET /v1/usage", &[])?["bytes"].as_u64().context("no `bytes` in usage")?;
        }
        Ok(bytes.map(|bytes| bytes as f64 / f64::from(1 << 20)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
