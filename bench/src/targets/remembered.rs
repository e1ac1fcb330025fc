//! The `remembered-tids` workload: `many-queues` on a store that remembers 10 million random TIDs,
//! in turns with the same on an empty store.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::load::Generator;
use crate::measure;
use crate::options::Options;
use crate::postings::{self, P99, RATE, Row};
use crate::report::{Goal, Report};
use crate::server::{self, Server, Until};
use crate::systems::System;
use crate::systems::tidegate::Tidegate;
use crate::tools::Tools;
use crate::workload::Workload::{ManyQueues, RememberedTids};

const TIDS: usize = 10_000_000;
const CONNECTIONS: usize = 256;
const REPEATS: usize = 1_000;

pub fn run(tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let (system, count) = (System::Tidegate, options.scaled(TIDS));
    let connections = options.connections.map_or(CONNECTIONS, NonZeroUsize::get);
    let ledger = Tidegate::start(system, ManyQueues, tools)?;
    let (server, seed) = (&ledger.servers[0], fastrand::u64(..));
    // The same TID whenever it is asked for, so that none has to be kept here. They are spread over all that
    // a random one can be, and come in rising order, which fills the store several times as fast.
    let spacing = u128::MAX / count as u128;
    let unit = |number: usize| {
        let tid = number as u128 * spacing + fastrand::Rng::with_seed(seed.wrapping_add(number as u64)).u128(..spacing);
        server::unit_with_tid(
            &format!("{tid:032x}"),
            "probe.echo-bool",
            r#"{"value":true}"#,
            &format!("Q{}", number % 16),
        )
    };
    server.upload("probe", tools)?;
    let start = Instant::now();
    fill(server, count, unit)?;
    let rate = count as f64 / start.elapsed().as_secs_f64();

    let row = |workload| Row { workload, system, connections, runs: Vec::new() };
    let (mut empty, mut full) = (row(ManyQueues), row(RememberedTids));
    let mut generator = Generator::connect(&ledger, ManyQueues, connections)?;
    for _ in 0..options.runs.get() {
        // This one first: the server soon closes a connection that has sent nothing.
        full.runs.push(measure::run(&mut generator, options)?);
        empty.runs.push(measure::on_empty_store(system, ManyQueues, connections, tools, options)?);
    }

    let sample = REPEATS.min(count);
    let answer = server.commit(0..sample, Until::Done, |number| unit(number * (count / sample)))?;
    let answer: Value = serde_json::from_slice(&answer)?;
    let known = answer["units"].as_array().into_iter().flatten().filter(|unit| unit["duplicate"] == true).count();
    ensure!(known == sample, "only {known} of {sample} TIDs were remembered");

    report.judge(RememberedTids, "rate of filling the store", &[rate], "TIDs/s", Goal::None);
    report.judge(RememberedTids, "rate against an empty store", &full.ratios(&empty, RATE), "x", Goal::AtLeast(0.6));
    report.judge(RememberedTids, "p99 against an empty store", &full.ratios(&empty, P99), "x", Goal::AtMost(3.0));
    postings::print("Remembered TIDs", &[empty, full]);
    Ok(())
}

/// Runs the units under a short history, and waits until only their TIDs are left.
fn fill(server: &Server, count: usize, unit: impl Fn(usize) -> String + Sync) -> Result<()> {
    let admin = &server.admin;
    let default = admin.get("/v1/settings")?["history"].clone();
    admin.send_json("PATCH", "/v1/modules/probe", &json!({ "reuse_instances": true }))?;
    admin.send_json("PATCH", "/v1/settings", &json!({ "history": "400ms" }))?;
    super::in_batches(count, |numbers| server.commit(numbers, Until::Done, &unit))?;
    server::wait_for("history to expire", || Ok(admin.get("/v1/units?status=done&limit=1")?["items"] == json!([])))?;
    admin.send_json("PATCH", "/v1/settings", &json!({ "history": default }))?;
    server.checkpoint()
}
