//! The printed result, in Markdown: each part's table as soon as it is measured,
//! and at the end the verdicts on all targets and the runs that failed.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::process;
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
    None,
}

pub struct Report {
    start: Instant,
    verdicts: Vec<Vec<String>>,
    failures: Vec<String>,
}

impl Report {
    pub fn new(scale: f64) -> Self {
        if scale < 1.0 {
            println!("This is a trial at {scale} of the full size. Its verdicts say nothing about the targets.");
        }
        Self { start: Instant::now(), verdicts: Vec::new(), failures: Vec::new() }
    }

    /// A failure is noted and gives `None`, so that the other runs go on. Only an interrupt is an error.
    pub fn attempt<T>(&mut self, name: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        eprintln!("[{:.0} s] {name}", self.start.elapsed().as_secs_f64());
        let outcome = work(self);
        process::check_interrupt()?;
        if let Err(error) = &outcome {
            eprintln!("  failed: {error:#}");
            self.failures.push(format!("{name}: {error:#}"));
        }
        Ok(outcome.ok())
    }

    /// Judges the median of `values`, one from each run.
    pub fn judge(&mut self, workload: Workload, what: &str, values: &[f64], unit: &str, goal: Goal) {
        let value = median(values);
        let target = match goal {
            Goal::AtLeast(bound) => Some(("at least", bound, value >= bound)),
            Goal::AtMost(bound) => Some(("at most", bound, value <= bound)),
            Goal::Under(bound) => Some(("under", bound, value < bound)),
            Goal::None => None,
        };
        let (target, verdict) = target.map_or_else(Default::default, |(words, bound, met)| {
            (format!("{words} {bound} {unit}"), if met { "met" } else { "MISSED" })
        });
        let measured = format!("{} {unit}", figure(value));
        self.verdicts.push(vec![workload.to_string(), what.into(), measured, spread(values), target, verdict.into()]);
    }

    pub fn finish(self) -> Result<()> {
        print_table("Targets", &["Workload", "Tidegate's", "Measured", "Spread", "Target", "Verdict"], &self.verdicts);
        println!("\nThe benchmark took {:.0} s.", self.start.elapsed().as_secs_f64());
        for failure in &self.failures {
            println!("\nFAILED: {failure}");
        }
        ensure!(self.failures.is_empty(), "{} of the runs failed", self.failures.len());
        Ok(())
    }
}

/// The first two columns are labels and go left; the others go right.
pub fn print_table(title: &str, header: &[&str], lines: &[Vec<String>]) {
    if lines.is_empty() {
        return;
    }
    let header: Vec<String> = header.iter().map(|&name| name.to_owned()).collect();
    let width =
        |column: usize| lines.iter().chain([&header]).map(|line| line[column].chars().count()).fold(3, usize::max);
    let rule = (0..header.len()).map(|column| "-".repeat(width(column))).collect();
    println!("\n## {title}\n");
    for line in [&header, &rule].into_iter().chain(lines) {
        for (column, cell) in line.iter().enumerate() {
            let width = width(column);
            if column < 2 { print!("| {cell:<width$} ") } else { print!("| {cell:>width$} ") }
        }
        println!("|");
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub fn highest(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

/// The lowest and the highest of several values.
pub fn spread(values: &[f64]) -> String {
    let lowest = values.iter().copied().fold(f64::INFINITY, f64::min);
    if values.len() > 1 { format!("{} to {}", figure(lowest), figure(highest(values))) } else { String::new() }
}

/// Three significant digits, or a whole number with its thousands marked.
pub fn figure(value: f64) -> String {
    if value > 0.0 && value < 100.0 {
        return format!("{value:.*}", (2.0 - value.log10().floor()) as usize);
    }
    let mut digits = format!("{value:.0}");
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
