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
/// The console follows `next` until it has a page of rows, for at most so many requests.
const PAGE_SIZE: usize = 50;
const MOST_REQUESTS: usize = 4;
const FILES: &str = "runtime/src/console/web";

/// A page, a request below `/v1`, and a JSON pointer to something that its answer must hold.
/// A filter that passes few rows or none is the worst case, and need only answer with a listing.
/// The console fills a page from those that have `limit=50`.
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
    let mut lines = Vec::new();
    let (mut slowest_answer, mut slowest_page) = (0.0_f64, 0.0_f64);
    let mut time = |page: &str, what: String, load: &dyn Fn() -> Result<Load>| -> Result<()> {
        let loads = (0..REPEATS).map(|_| load()).collect::<Result<Vec<_>>>()?;
        let is_found = loads.iter().all(|load| load.is_found);
        let loads: Vec<_> = loads.into_iter().map(|load| load.times).collect();
        let totals: Vec<f64> = loads.iter().map(|answers| answers.iter().sum()).collect();
        (slowest_answer, slowest_page) =
            (slowest_answer.max(highest(&loads.concat())), slowest_page.max(highest(&totals)));
        let flag = match highest(&totals) {
            _ if !is_found => "NOT FOUND",
            worst if worst > LIMIT_MS => "SLOW",
            _ => "",
        };
        let requests = loads[0].len().to_string();
        lines.push(vec![page.into(), what, requests, figure(median(&totals)), figure(highest(&totals)), flag.into()]);
        Ok(())
    };
    for &(page, request, pointer) in REQUESTS {
        time(page, format!("`{request}`"), &|| load(&server, request, pointer))?;
    }
    let files = files_in(Path::new(FILES))?;
    let load_file = |name| Ok(timed_get(&server, &format!("/console/{name}"))?.0);
    time("every page", "All files, one after another".into(), &|| {
        Ok(Load { times: files.iter().map(load_file).collect::<Result<_>>()?, is_found: true })
    })?;

    print_table("Console", &["Page", "Request", "Requests", "Median ms", "Worst ms", "Flag"], &lines);
    report.judge(Workload::Console, "slowest answer", &[slowest_answer], "ms", Goal::AtMost(LIMIT_MS));
    report.judge(Workload::Console, "slowest page, following `next`", &[slowest_page], "ms", Goal::AtMost(LIMIT_MS));
    Ok(())
}

struct Load {
    /// Of each answer, in milliseconds.
    times: Vec<f64>,
    /// False if the console would give up before it has the rows that are there.
    is_found: bool,
}

/// Asks as the console does.
fn load(server: &Server, request: &str, pointer: &str) -> Result<Load> {
    let fills_page = request.ends_with(&format!("limit={PAGE_SIZE}"));
    let (mut times, mut rows, mut cursor, mut is_found) = (Vec::new(), 0, String::new(), false);
    while times.len() < MOST_REQUESTS {
        let (time, answer) = timed_get(server, &format!("/v1/{request}{cursor}"))?;
        let answer: Value = serde_json::from_slice(&answer)?;
        times.push(time);
        is_found |= answer.pointer(pointer).is_some();
        rows += answer["items"].as_array().map_or(0, Vec::len);
        match server::next_cursor(&answer) {
            Some(next) if fills_page && rows < PAGE_SIZE => cursor = next,
            _ => {
                ensure!(is_found, "the answer to {request} has no {pointer}: {answer}");
                break;
            }
        }
    }
    Ok(Load { times, is_found })
}

fn timed_get(server: &Server, path: &str) -> Result<(f64, Vec<u8>)> {
    let start = Instant::now();
    let answer = server.admin.expect(200, "GET", path, None, &[])?;
    Ok((milliseconds(start.elapsed()), answer))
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
