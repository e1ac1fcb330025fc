//! The printed result: the figures, then Tidegate's ratios and targets, as Markdown tables.
//! A line appears only when everything that it compares was measured in this run.

use std::time::Duration;

use crate::measure::Row;
use crate::systems::System::{self, Postgres, Redis, Restate, Tidegate};
use crate::usage::Memory;
use crate::workload::Workload::{self, *};

/// With fewer, a run says little about the rate that Tidegate can keep up.
const ENOUGH_CHECKPOINTS: u64 = 3;
const NOISY_P99_MS: f64 = 25.0;
const TENANTS_MB: f64 = 1_000.0;

/// Tidegate's figure on the first workload, divided by the peer's on the second.
const RATIOS: [(Workload, Figure, System, Workload, Goal); 17] = [
    (ManyQueues, Figure::Rate, Restate, ManyQueues, Goal::AtLeast(5.0)),
    (ManyQueues, Figure::Rate, Postgres, ManyQueues, Goal::Above(1.0)),
    (ManyQueues, Figure::Rate, Redis, ManyQueues, Goal::None),
    (ManyQueues, Figure::IdleMemory, Restate, ManyQueues, Goal::None),
    (ManyQueues, Figure::PeakMemory, Restate, ManyQueues, Goal::None),
    (OneQueue, Figure::Rate, Restate, OneQueue, Goal::AtLeast(50.0)),
    (OneQueue, Figure::Rate, Postgres, OneQueue, Goal::None),
    (OneQueue, Figure::Rate, Redis, OneQueue, Goal::None),
    (OneClient, Figure::MedianLatency, Restate, OneClient, Goal::AtMost(1.0 / 3.0)),
    (OneClient, Figure::MedianLatency, Postgres, OneClient, Goal::None),
    (OneClient, Figure::MedianLatency, Redis, OneClient, Goal::None),
    (Batched, Figure::Rate, Redis, Batched, Goal::None),
    (BatchedReuse, Figure::Rate, Redis, Batched, Goal::None),
    (RemoteManyQueues, Figure::Rate, Restate, ManyQueues, Goal::AtLeast(3.0)),
    (RemoteOneQueue, Figure::Rate, Restate, OneQueue, Goal::AtLeast(3.0)),
    (ForwardManyQueues, Figure::Rate, Restate, ManyQueues, Goal::AtLeast(3.0)),
    (ForwardOneQueue, Figure::Rate, Restate, OneQueue, Goal::AtLeast(3.0)),
];

#[derive(Clone, Copy)]
enum Figure {
    Rate,
    MedianLatency,
    IdleMemory,
    PeakMemory,
}

impl Figure {
    fn of(self, row: &Row) -> (&'static str, f64) {
        match self {
            Self::Rate => ("rate", row.rate),
            Self::MedianLatency => ("p50", milliseconds(row.p50)),
            Self::IdleMemory => ("idle memory", megabytes(row.memory.idle)),
            Self::PeakMemory => ("peak memory", megabytes(row.memory.peak)),
        }
    }
}

#[derive(Clone, Copy)]
enum Goal {
    AtLeast(f64),
    Above(f64),
    AtMost(f64),
    Under(f64),
    None,
}

impl Goal {
    /// A line of the table of targets.
    fn judge(self, workload: Workload, what: &str, value: f64, unit: &str) -> Vec<String> {
        let target = match self {
            Self::AtLeast(bound) => Some(("at least", bound, value >= bound)),
            Self::Above(bound) => Some(("above", bound, value > bound)),
            Self::AtMost(bound) => Some(("at most", bound, value <= bound)),
            Self::Under(bound) => Some(("under", bound, value < bound)),
            Self::None => None,
        };
        let (target, verdict) = target.map_or_else(Default::default, |(words, bound, met)| {
            (format!("{words} {} {unit}", (bound * 1e3).round() / 1e3), if met { "met" } else { "MISSED" })
        });
        vec![workload.to_string(), what.to_owned(), format!("{value:.2} {unit}"), target, verdict.to_owned()]
    }
}

#[derive(Default)]
pub struct Report {
    pub rows: Vec<Row>,
    pub tenants: Option<Memory>,
    pub failures: Vec<String>,
}

impl Report {
    pub fn print(&self) {
        let header = [
            "Workload",
            "System",
            "Connections",
            "Postings/s",
            "p50 ms",
            "p99 ms",
            "Idle MB",
            "Peak MB",
            "Checkpoints",
        ];
        print_table(&header, &self.figures());
        print_table(&["Workload", "Tidegate's", "Measured", "Target", "Verdict"], &self.targets());
        println!();
        let is_short = |row: &&Row| row.checkpoints.iter().any(|&count| count < ENOUGH_CHECKPOINTS);
        let short: Vec<_> = self.rows.iter().filter(is_short).map(|row| row.workload.to_string()).collect();
        if !short.is_empty() {
            println!("Tidegate spanned fewer than {ENOUGH_CHECKPOINTS} checkpoints in: {}.", short.join(", "));
            println!("Those runs do not show a rate that lasts. A higher --seconds spans more.");
        }
        for failure in &self.failures {
            println!("FAILED: {failure}");
        }
    }

    fn figures(&self) -> Vec<Vec<String>> {
        let memory = |memory: Memory| [memory.idle, memory.peak].map(|bytes| format!("{:.0}", megabytes(bytes)));
        let mut lines = Vec::new();
        for row in &self.rows {
            let [idle, peak] = memory(row.memory);
            lines.push(vec![
                row.workload.to_string(),
                row.system.version().map_or(row.system.to_string(), |version| format!("{} {version}", row.system)),
                row.connections.to_string(),
                format!("{:.0}", row.rate),
                format!("{:.3}", milliseconds(row.p50)),
                format!("{:.3}", milliseconds(row.p99)),
                idle,
                peak,
                row.checkpoints.iter().map(u64::to_string).collect::<Vec<_>>().join(" and "),
            ]);
        }
        if let Some([idle, peak]) = self.tenants.map(memory) {
            let line = [&ManyTenants.to_string(), &Tidegate.to_string(), "", "", "", "", &idle, &peak, ""];
            lines.push(line.map(str::to_owned).to_vec());
        }
        lines
    }

    fn targets(&self) -> Vec<Vec<String>> {
        let mut lines = Vec::new();
        for (workload, figure, peer, peer_workload, goal) in RATIOS {
            if let (Some(ours), Some(theirs)) = (self.row(Tidegate, workload), self.row(peer, peer_workload)) {
                let ((name, ours), (_, theirs)) = (figure.of(ours), figure.of(theirs));
                lines.push(goal.judge(workload, &format!("{name} against {peer}"), ours / theirs, "x"));
            }
        }
        if let Some(row) = self.row(Tidegate, NoisyNeighbour) {
            lines.push(Goal::Under(NOISY_P99_MS).judge(NoisyNeighbour, "p99", milliseconds(row.p99), "ms"));
        }
        if let Some(memory) = self.tenants {
            lines.push(Goal::Under(TENANTS_MB).judge(ManyTenants, "peak memory", megabytes(memory.peak), "MB"));
        }
        lines
    }

    fn row(&self, system: System, workload: Workload) -> Option<&Row> {
        self.rows.iter().find(|row| row.system == system && row.workload == workload)
    }
}

/// The first two columns are labels and go left; the others go right.
fn print_table(header: &[&str], lines: &[Vec<String>]) {
    if lines.is_empty() {
        return;
    }
    let width = |column: usize| lines.iter().map(|line| line[column].len()).fold(header[column].len(), usize::max);
    let header: Vec<String> = header.iter().map(|&name| name.to_owned()).collect();
    let rule = (0..header.len()).map(|column| "-".repeat(width(column))).collect();
    println!();
    for line in [&header, &rule].into_iter().chain(lines) {
        for (column, cell) in line.iter().enumerate() {
            let width = width(column);
            if column < 2 { print!("| {cell:<width$} ") } else { print!("| {cell:>width$} ") }
        }
        println!("|");
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
