//! The `features` workload: each feature through the interfaces that users call, at a small size and at 10 and 100
//! times that. The table gives the time for each item, which should not grow with the size.

mod calls;
mod destinations;
mod documents;
mod guests;
mod operating;
mod stage;

use anyhow::Result;

use self::stage::{Stage, Timing};
use crate::options::Options;
use crate::report::{Goal, Report, figure, print_table};
use crate::server::Server;
use crate::systems::System;
use crate::tools::Tools;
use crate::workload::Workload;

const FACTORS: [usize; 3] = [1, 10, 100];
/// An item may take this many times as long as at a tenth of the size, before its line is flagged.
const MOST_GROWTH: f64 = 2.0;
/// A part that takes fewer microseconds than this in all is not flagged: one late sync would do that.
const NOISE: f64 = 20_000.0;

#[derive(Clone, Copy, PartialEq)]
enum Stores {
    Both,
    /// Its time goes into the guest or the compiler, whatever the store.
    Embedded,
}

/// Does the work for `Stage::size` items, times the parts that count, and checks the outcome.
type Work = fn(&mut Stage) -> Result<()>;

/// A name, what its size counts, the smallest size, the guests that it needs, where it runs, and its work.
type Feature = (&'static str, &'static str, usize, &'static [&'static str], Stores, Work);

const FEATURES: &[Feature] = &[
    ("arguments", "KB", 100, &["probe"], Stores::Both, calls::arguments),
    ("calls", "calls", 10, &["ledger"], Stores::Both, calls::calls),
    ("submit", "units", 100, &["ledger"], Stores::Both, calls::submit),
    ("rust", "units", 100, &["ledger"], Stores::Embedded, guests::rust),
    ("python", "units", 10, &["inventory"], Stores::Embedded, guests::python),
    ("javascript", "units", 10, &["invoices"], Stores::Embedded, guests::javascript),
    ("enqueue", "units", 100, &["ledger", "probe"], Stores::Both, guests::enqueue),
    ("tables", "rows", 200, &["probe"], Stores::Both, guests::tables),
    ("upload", "modules", 1, &[], Stores::Embedded, guests::upload),
    ("bulk", "units", 100, &["ledger"], Stores::Both, operating::bulk),
    ("sweep", "units", 50, &["probe"], Stores::Both, operating::sweep),
    ("backup", "units", 500, &["ledger"], Stores::Both, operating::backup),
    ("pipeline", "documents", 10, &["probe"], Stores::Both, documents::pipeline),
    ("small-stylesheet", "documents", 10, &[], Stores::Embedded, documents::small_stylesheet),
    ("large-stylesheet", "lines", 300, &[], Stores::Embedded, documents::large_stylesheet),
    ("watch", "files", 5, &["probe"], Stores::Both, documents::watch),
    ("http", "units", 30, &[], Stores::Both, destinations::http),
    ("file", "units", 10, &[], Stores::Both, destinations::file),
    ("pull", "units", 10, &[], Stores::Both, destinations::pull),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FEATURES.iter().map(|feature| feature.0)
}

pub fn run(system: System, tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let mut lines = Vec::new();
    for feature @ &(name, .., stores, _) in FEATURES {
        let is_chosen = options.features.is_empty() || options.features.iter().any(|chosen| chosen == name);
        if is_chosen && (stores == Stores::Both || system == System::Tidegate) {
            let measured =
                report.attempt(&format!("{name} on {system}"), |_| measure(feature, system, tools, options))?;
            lines.extend(measured.into_iter().flatten());
        }
    }
    let header = ["Feature", "What", "Smallest size", "µs each (CPU)", "At 10 times", "At 100 times", "Flag"];
    print_table(&format!("Features: {system}"), &header, &lines);
    if !lines.is_empty() {
        let flagged = lines.iter().filter(|line| line.last().is_some_and(|flag| !flag.is_empty())).count();
        let what = format!("non-linear lines, {system}");
        report.judge(Workload::Features, &what, &[flagged as f64], "lines", Goal::AtMost(0.0));
    }
    Ok(())
}

/// A line of the table for each part that the feature times.
fn measure(feature: &Feature, system: System, tools: &Tools, options: &Options) -> Result<Vec<Vec<String>>> {
    let &(name, items, smallest, guests, _, work) = feature;
    let smallest = options.scaled(smallest);
    let mut stage = Stage::new(Server::start_with(system, &[], tools)?, tools);
    guests.iter().try_for_each(|guest| stage.server.upload(guest, tools))?;
    // Not counted: it pays for what happens only once, such as compiling a bundled module.
    let warm_up = stage.play(smallest, work)?;
    let rounds = FACTORS.iter().map(|factor| stage.play(smallest * factor, work)).collect::<Result<Vec<_>>>()?;

    let line = |(part, first): (usize, &Timing)| {
        let timings: Vec<_> = rounds.iter().map(|round| &round[part]).collect();
        let grows = (1..FACTORS.len()).any(|round| {
            let (each, size) = (timings[round].wall, smallest * FACTORS[round]);
            each > MOST_GROWTH * timings[round - 1].wall && each * size as f64 > NOISE
        });
        let mut line = vec![name.to_owned(), first.what.to_owned(), format!("{smallest} {items}")];
        line.extend(timings.iter().map(|timing| format!("{} ({})", figure(timing.wall), figure(timing.cpu))));
        line.push(if grows { "NOT LINEAR" } else { "" }.to_owned());
        line
    };
    Ok(warm_up.iter().enumerate().map(line).collect())
}
