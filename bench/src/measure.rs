//! One stream of postings on one system: the sweep for its best connection count, a measured run,
//! and the check that it did exactly the work that it acknowledged.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::load::{self, Generator, Tally};
use crate::options::Options;
use crate::systems::{Ledger, System};
use crate::tools::Tools;
use crate::workload::{Account, Record, Workload};
use crate::{process, usage};

const EXTRA_STEPS: usize = 2;
/// Time for start-up work to end before idle memory is read.
const REST: Duration = Duration::from_millis(200);

pub struct Run {
    /// Postings a second.
    pub rate: f64,
    /// Latencies of a request.
    pub p50: Duration,
    pub p99: Duration,
    pub memory: usage::Memory,
    /// The fewest that a Tidegate system finished in the measured time.
    pub checkpoints: Option<u64>,
}

pub fn on_empty_store(
    system: System,
    workload: Workload,
    connections: usize,
    tools: &Tools,
    options: &Options,
) -> Result<Run> {
    let ledger = &*system.start(workload, tools)?;
    run(&mut Generator::connect(ledger, workload, connections)?, options)
}

pub fn run(generator: &mut Generator, options: &Options) -> Result<Run> {
    let (ledger, pids) = (generator.ledger, generator.ledger.pids());
    // Earlier runs and builds leave dirty pages, which this run's fsyncs would have to wait for.
    process::sync_disks();
    thread::sleep(REST);
    let idle = usage::memory(&pids);

    timed(generator, options.duration() / 10)?;
    let before = ledger.checkpoints()?;
    // A median needs less time than a rate that is to last.
    let duration = options.duration() / if generator.workload == Workload::OneClient { 3 } else { 1 };
    eprintln!("  measuring for {duration:.1?}, process ids: {pids:?}");
    let (outcome, peak) = usage::peak_memory(&pids, || timed(generator, duration));
    let (rate, mut latencies) = outcome?;
    let checkpoints = ledger.checkpoints()?.iter().zip(before).map(|(after, before)| after - before).min();

    verify(ledger, &generator.tally)?;
    latencies.sort_unstable();
    let (p50, p99) = (percentile(&latencies, 50), percentile(&latencies, 99));
    eprintln!("  {rate:.0}/s, p50 {p50:.2?}, p99 {p99:.2?}; the balances are right");
    Ok(Run { rate, p50, p99, memory: usage::Memory { idle, peak }, checkpoints })
}

/// The connection count with the highest rate, unless the workload or a flag fixes it.
pub fn best_connections(system: System, workload: Workload, tools: &Tools, options: &Options) -> Result<usize> {
    let counts = match (system.connection_counts(workload), options.connections) {
        (_, Some(fixed)) if !workload.has_one_client() => return Ok(fixed.get()),
        (&[only], _) => return Ok(only),
        (counts, _) => counts,
    };
    let ledger = &*system.start(workload, tools)?;
    let rate_with = |connections| -> Result<(f64, usize)> {
        let (rate, _) = timed(&mut Generator::connect(ledger, workload, connections)?, options.duration() / 5)?;
        eprintln!("  sweep: {rate:.0}/s with {connections}");
        Ok((rate, connections))
    };
    timed(&mut Generator::connect(ledger, workload, counts[0])?, options.duration() / 10)?;
    let mut steps = counts.iter().copied().map(rate_with).collect::<Result<Vec<_>>>()?;
    // A slower disk wants more connections than the list has, so go on while the rate clearly climbs.
    for _ in 0..EXTRA_STEPS {
        let (&(rate, connections), earlier) = steps.split_last().expect("the list is not empty");
        if earlier.iter().all(|&(earlier, _)| rate > 1.1 * earlier) {
            steps.push(rate_with(2 * connections)?);
        }
    }
    Ok(steps.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("the list is not empty").1)
}

/// The rate and the latencies. The clock runs until the system has settled what it put off.
fn timed(generator: &mut Generator, duration: Duration) -> Result<(f64, Vec<Duration>)> {
    let start = Instant::now();
    let latencies = generator.run(duration)?;
    generator.ledger.settle()?;
    let postings = latencies.len() * generator.workload.postings_per_request();
    Ok((postings as f64 / start.elapsed().as_secs_f64(), latencies))
}

/// Sends two requests again and then reads every account, so a repeat that ran shows as a surplus.
fn verify(ledger: &dyn Ledger, tally: &Tally) -> Result<()> {
    for postings in [&tally.first, &tally.last] {
        let mut request = Vec::new();
        ledger.encode(postings, &mut request);
        load::exchange(&mut ledger.connect()?, &request, |input| ledger.is_acknowledged(input))?;
    }
    ledger.settle()?;

    let accounts: Vec<_> = (0..tally.postings_by_account.len()).map(Account).collect();
    for (account, record) in accounts.iter().zip(ledger.records(&accounts)?) {
        let acknowledged = tally.postings_by_account[account.0];
        ensure!(
            record == Record { balance: acknowledged, postings: acknowledged },
            "account {account} holds {record:?} after {acknowledged} acknowledged postings of 1"
        );
    }
    Ok(())
}

/// By nearest rank, so the result is a latency that was observed.
fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}
