//! The workloads that are streams of postings, on all systems. They run in rounds, each system once a round,
//! so that a change in the machine's speed falls on all alike. A ratio is the median of those within each round.

use anyhow::Result;

use crate::measure::{self, Run};
use crate::options::Options;
use crate::report::{Goal, Report, figure, median, megabytes, milliseconds, print_table, spread};
use crate::systems::System::{self, Postgres, Redis, Restate, Tidegate, TidegatePostgres};
use crate::tools::Tools;
use crate::workload::Workload::{self, *};

/// A name, and how to read it from a run.
pub type Figure = (&'static str, fn(&Run) -> f64);
pub const RATE: Figure = ("rate", |run| run.rate);
const P50: Figure = ("p50", |run| milliseconds(run.p50));
pub const P99: Figure = ("p99", |run| milliseconds(run.p99));
const IDLE: Figure = ("idle memory", |run| megabytes(run.memory.idle));
pub const PEAK: Figure = ("peak memory", |run| megabytes(run.memory.peak));

type Side = (Workload, System);

/// The figure of the first side, divided by that of the second.
const RATIOS: [(Figure, Side, Side, Goal); 19] = [
    (RATE, (ManyQueues, Tidegate), (ManyQueues, Restate), Goal::AtLeast(10.0)),
    (RATE, (ManyQueues, Tidegate), (ManyQueues, Postgres), Goal::AtLeast(2.0)),
    (RATE, (ManyQueues, Tidegate), (ManyQueues, Redis), Goal::None),
    (RATE, (ManyQueues, TidegatePostgres), (ManyQueues, Restate), Goal::AtLeast(3.0)),
    (IDLE, (ManyQueues, Tidegate), (ManyQueues, Restate), Goal::AtMost(0.25)),
    (PEAK, (ManyQueues, Tidegate), (ManyQueues, Restate), Goal::AtMost(0.5)),
    (RATE, (OneQueue, Tidegate), (OneQueue, Restate), Goal::AtLeast(100.0)),
    (RATE, (OneQueue, Tidegate), (OneQueue, Postgres), Goal::AtLeast(4.0)),
    (RATE, (OneQueue, Tidegate), (OneQueue, Redis), Goal::None),
    (P50, (OneClient, Tidegate), (OneClient, Restate), Goal::AtMost(0.2)),
    (P50, (OneClient, Tidegate), (OneClient, Postgres), Goal::None),
    (P50, (OneClient, Tidegate), (OneClient, Redis), Goal::None),
    (RATE, (Batched, Tidegate), (Batched, Redis), Goal::AtLeast(0.5)),
    (RATE, (BatchedReuse, Tidegate), (Batched, Redis), Goal::AtLeast(1.0)),
    (RATE, (OneRow, Tidegate), (ManyQueues, Tidegate), Goal::AtLeast(0.5)),
    (RATE, (RemoteManyQueues, Tidegate), (ManyQueues, Restate), Goal::AtLeast(3.0)),
    (RATE, (RemoteOneQueue, Tidegate), (OneQueue, Restate), Goal::AtLeast(3.0)),
    (RATE, (ForwardManyQueues, Tidegate), (ManyQueues, Restate), Goal::AtLeast(3.0)),
    (RATE, (ForwardOneQueue, Tidegate), (OneQueue, Restate), Goal::AtLeast(3.0)),
];

pub struct Row {
    pub workload: Workload,
    pub system: System,
    pub connections: usize,
    pub runs: Vec<Run>,
}

impl Row {
    pub fn values(&self, (_, read): Figure) -> Vec<f64> {
        self.runs.iter().map(read).collect()
    }

    /// Round by round.
    pub fn ratios(&self, other: &Self, figure: Figure) -> Vec<f64> {
        self.values(figure).iter().zip(other.values(figure)).map(|(ours, theirs)| ours / theirs).collect()
    }
}

/// Returns the rows of which no run failed.
pub fn run(plan: &[Side], tools: &Tools, options: &Options, report: &mut Report) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for &(workload, system) in plan {
        let name = format!("{workload} on {system}: connections");
        let best = report.attempt(&name, |_| measure::best_connections(system, workload, tools, options))?;
        rows.extend(best.map(|connections| Row { workload, system, connections, runs: Vec::new() }));
    }
    let runs_of = |row: &Row| if row.workload.is_headline() { options.runs.get() } else { 1 };
    for round in 0..options.runs.get() {
        for row in rows.iter_mut().filter(|row| row.runs.len() == round && round < runs_of(row)) {
            let Row { workload, system, connections, .. } = *row;
            let name = format!("{workload} on {system}: run {}", round + 1);
            let run =
                report.attempt(&name, |_| measure::on_empty_store(system, workload, connections, tools, options))?;
            row.runs.extend(run);
        }
    }
    rows.retain(|row| row.runs.len() == runs_of(row));
    print("Postings", &rows);
    judge(&rows, report);
    Ok(rows)
}

pub fn find(rows: &[Row], side: Side) -> Option<&Row> {
    rows.iter().find(|row| (row.workload, row.system) == side)
}

/// A line appears only when both of its sides were measured.
fn judge(rows: &[Row], report: &mut Report) {
    for (figure, ours, theirs, goal) in RATIOS {
        let (Some(ours), Some(theirs)) = (find(rows, ours), find(rows, theirs)) else { continue };
        let store = if ours.system == TidegatePostgres { " on PostgreSQL" } else { "" };
        let other = if theirs.system == Tidegate { theirs.workload.to_string() } else { theirs.system.to_string() };
        let what = format!("{}{store} against {other}", figure.0);
        report.judge(ours.workload, &what, &ours.ratios(theirs, figure), "x", goal);
    }
    if let Some(row) = find(rows, (NoisyNeighbour, Tidegate)) {
        report.judge(NoisyNeighbour, P99.0, &row.values(P99), "ms", Goal::Under(25.0));
    }
}

pub fn print(title: &str, rows: &[Row]) {
    let line = |row: &Row| {
        let middle = |of| figure(median(&row.values(of)));
        let system = row.system.version().map_or(row.system.to_string(), |version| format!("{} {version}", row.system));
        let checkpoints = row.runs.iter().filter_map(|run| run.checkpoints).min();
        let mut line = vec![row.workload.to_string(), system, row.connections.to_string()];
        line.extend([middle(RATE), spread(&row.values(RATE))]);
        line.extend([P50, P99, IDLE, PEAK].map(middle));
        line.push(checkpoints.map(|count| count.to_string()).unwrap_or_default());
        line
    };
    let header = [
        "Workload",
        "System",
        "Connections",
        "Postings/s",
        "Spread",
        "p50 ms",
        "p99 ms",
        "Idle MB",
        "Peak MB",
        "Checkpoints",
    ];
    print_table(title, &header, &rows.iter().map(line).collect::<Vec<_>>());
}
