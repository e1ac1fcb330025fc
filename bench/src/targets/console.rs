//! The `console` workload: the requests that each page of the console makes, and its files,
//! while 1 million units wait in 100,000 queues. One queue in a hundred has failed, and one in ten is outbound.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::options::Options;
use crate::report::{Goal, Report, figure, highest, median, milliseconds, print_table};
use crate::server::{self, Server, Until};
use crate::tools::Tools;
use crate::workload::Workload;

const QUEUES: usize = 100_000;
const DEPTH: usize = 10;
const REPEATS: usize = 5;
const LIMIT_MS: f64 = 100.0;
const FILES: &str = "runtime/src/console/web";

/// A page, a request below `/v1`, and a JSON pointer to something that its answer must hold.
/// A filter that passes few rows or none is the worst case, and need only answer with a listing.
const REQUESTS: &[(&str, &str, &str)] = &[
    ("every page", "whoami", "/role"),
    ("every page", "usage", "/by_status/failed"),
    ("every page", "tenants", "/items/0"),
    ("overview", "overview", "/failures/0"),
    ("overview", "overview/series", "/points"),
    ("queues", "queues/inbound?name=*&sort=name&limit=50", "/items/49"),
    ("queues", "queues/inbound?name=*&sort=depth&limit=50", "/items/49"),
    ("queues", "queues/inbound?name=*&sort=age&limit=50", "/items/49"),
    ("queues", "queues/inbound?name=Q9*&sort=name&limit=50", "/items/0"),
    ("queues", "queues/inbound?name=*&status=retrying&sort=name&limit=50", "/items"),
    ("queues", "queues/inbound?name=*&status=failed&sort=depth&limit=50", "/items"),
    ("queues", "queues/outbound?name=*&sort=depth&limit=50", "/items/0"),
    ("waits", "queues/inbound?status=waiting&limit=100", "/items"),
    ("waits", "queues/inbound?status=failed&limit=100", "/items/0"),
    ("waits", "queues/inbound?sort=age&limit=100", "/items/0"),
    ("waits", "queues/outbound?status=waiting&limit=100", "/items"),
    ("waits", "queues/outbound?status=failed&limit=100", "/items"),
    ("waits", "queues/outbound?sort=age&limit=100", "/items/0"),
    ("queue", "queues/inbound/F0", "/blocked_by/unit"),
    ("queue", "queues/inbound/F0/units?limit=50", "/items/9"),
    ("locks", "locks", "/items/0"),
    ("units", "units?order=newest&limit=50", "/items/49"),
    ("units", "units?order=newest&status=failed&limit=50", "/items/0"),
    ("units", "units?order=newest&status=queued&limit=50", "/items/49"),
    ("units", "units?order=newest&status=done&limit=50", "/items/0"),
    ("units", "units?order=newest&status=failed&error=refused&limit=50", "/items/0"),
    ("units", "units?order=newest&queue=F0&limit=50", "/items"),
    ("units", "units?order=newest&function=probe.fail&limit=50", "/items"),
    ("units", "units?order=newest&destination=OUT&limit=50", "/items/0"),
    ("units", "units?order=newest&unqueued=true&limit=50", "/items"),
    ("unit", "units/failed-0", "/error"),
    ("registrations", "registrations", "/items/0"),
    ("destinations", "destinations", "/items/0"),
    ("destinations", "senders?limit=50", "/items"),
    ("destination", "destinations/OUT", "/name"),
    ("destination", "queues/outbound/OUT?limit=50", "/items/0"),
    ("pipelines", "pipelines", "/items/0"),
    ("pipeline", "pipelines/orders", "/steps/0"),
    ("timers", "timers", "/items/0"),
    ("modules", "modules", "/items/0"),
    ("module", "modules/probe", "/name"),
    ("tables", "tables?limit=50", "/items/0"),
    ("table", "tables/accounts?limit=50", "/items/0"),
    ("log", "log?limit=50", "/items/0"),
    ("log", "log?text=absent&limit=50", "/items"),
    ("tokens", "tokens", "/items"),
    ("settings", "settings", "/history"),
    ("settings", "tenants/default", "/name"),
    ("system", "system", "/version"),
    ("system", "cluster", "/nodes/0"),
];

pub fn run(tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let server = Server::start(tools)?;
    fill(&server, options.scaled(QUEUES).max(100), tools)?;
    let get = |path: &str| server.admin.expect(200, "GET", path, None, &[]);

    let mut timed = Vec::new();
    for &(page, request, pointer) in REQUESTS {
        let (times, answer) = repeat(|| get(&format!("/v1/{request}")))?;
        let answer: Value = serde_json::from_slice(&answer)?;
        ensure!(answer.pointer(pointer).is_some(), "the answer to {request} has no {pointer}: {answer}");
        timed.push((page, format!("`{request}`"), times));
    }
    let files = files_in(Path::new(FILES))?;
    let (times, ()) = repeat(|| files.iter().try_for_each(|name| get(&format!("/console/{name}")).map(drop)))?;
    timed.push(("every page", format!("All {} files, one after another", files.len()), times));

    let line = |(page, request, times): &(&str, String, Vec<f64>)| {
        let flag = if highest(times) > LIMIT_MS { "SLOW" } else { "" };
        vec![(*page).to_owned(), request.clone(), figure(median(times)), figure(highest(times)), flag.to_owned()]
    };
    print_table(
        "Console",
        &["Page", "Request", "Median ms", "Worst ms", "Flag"],
        &timed.iter().map(line).collect::<Vec<_>>(),
    );
    let worst: Vec<_> = timed.iter().map(|(_, _, times)| highest(times)).collect();
    report.judge(Workload::Console, "slowest answer", &[highest(&worst)], "ms", Goal::AtMost(LIMIT_MS));
    Ok(())
}

/// Each time in milliseconds, and the last outcome.
fn repeat<T>(work: impl Fn() -> Result<T>) -> Result<(Vec<f64>, T)> {
    let mut times = Vec::new();
    loop {
        let start = Instant::now();
        let outcome = work()?;
        times.push(milliseconds(start.elapsed()));
        if times.len() == REPEATS {
            return Ok((times, outcome));
        }
    }
}

fn fill(server: &Server, queues: usize, tools: &Tools) -> Result<()> {
    let admin = &server.admin;
    server.upload("ledger", tools)?;
    server.upload("probe", tools)?;
    admin.send_json("PUT", "/v1/destinations/OUT", &json!({ "kind": "pull" }))?;
    admin.send_json("PUT", "/v1/timers/again", &json!({ "every": "1d", "sweep": {} }))?;
    admin.send_json(
        "PUT",
        "/v1/pipelines/orders",
        &json!({ "toml": "[[step]]\nname = 'a'\nfunction = 'probe.shout'" }),
    )?;
    server.post("/v1/queues/inbound/Q*/lock")?;

    let args = |number: usize| format!(r#"{{"account":"{number}","amount":1}}"#);
    super::in_batches(queues / 10, |numbers| {
        server.commit(numbers, Until::Done, |n| server::unit("ledger.post", &args(n), "DONE"))
    })?;
    let unit = |number: usize| match number % queues {
        queue if queue % 100 == 0 && number == queue => server::unit_with_tid(
            &format!("failed-{queue}"),
            "probe.fail",
            r#"{"message":"refused"}"#,
            &format!("F{queue}"),
        ),
        queue if queue % 100 == 0 => server::unit("ledger.post", &args(queue), &format!("F{queue}")),
        queue if queue % 10 == 1 => server::outbound_unit("ledger.post", &args(queue), &format!("Q{queue}"), "OUT"),
        queue => server::unit("ledger.post", &args(queue), &format!("Q{queue}")),
    };
    // The heads first, so that nothing overtakes a unit that is to fail.
    for (first, count) in [(0, queues), (queues, queues * (DEPTH - 1))] {
        super::in_batches(count, |numbers| server.commit(numbers, Until::Stored, |number| unit(first + number)))?;
    }
    server::wait_for("units to fail", || Ok(server.usage("/by_status/failed")? == queues.div_ceil(100)))?;
    let waiting = server.usage("/backlog")?;
    ensure!(waiting == queues * DEPTH, "{waiting} units wait in {queues} queues");
    server.checkpoint()
}

/// Their paths below `FILES`, but for the types, which are not served.
fn files_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            names.extend(files_in(&path)?);
        } else if path.extension().is_some_and(|extension| extension != "ts") {
            names.push(path.strip_prefix(FILES)?.display().to_string());
        }
    }
    Ok(names)
}
