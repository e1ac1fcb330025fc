//! `cargo xtask simulate`: the simulation on more seeds than CI runs, or on one with a trace of what happens.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::process::{Run, cargo};

const TEST: &str = "simulation::the_promises_hold_through_power_loss_conflicts_operators_and_a_faulty_network";
const DEFAULT_SEEDS: Range<u64> = 0..30_000;

pub fn run(args: &[&str]) -> Result<()> {
    let seeds = match args {
        [] => DEFAULT_SEEDS,
        [text] if let Some(seeds) = parse(text) => seeds,
        _ => bail!("`{}` is not a seed such as 17, or a range of seeds such as 0..100000", args.join(" ")),
    };
    let mut test = cargo();
    test.args(["test", "--package", "tidegate", "--test", "end_to_end", "--", "--exact", TEST, "--nocapture"]);
    test.env("TIDEGATE_SEEDS", format!("{seeds:?}")).run()
}

fn parse(text: &str) -> Option<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((first, end)) => first.parse().ok()?..end.parse().ok()?,
        None => text.parse().ok().and_then(|seed: u64| Some(seed..seed.checked_add(1)?))?,
    };
    (!seeds.is_empty()).then_some(seeds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seeds_are_one_number_or_a_range_that_holds_some() {
        assert_eq!(["17", "5..9", "9..5", "5..", "many"].map(parse), [Some(17..18), Some(5..9), None, None, None]);
    }

    /// A filter that matches no test would pass.
    #[test]
    fn the_test_that_it_runs_exists() {
        let source = include_str!("../../tests/simulation/mod.rs");
        assert!(source.contains(&format!("fn {}()", TEST.trim_start_matches("simulation::"))));
    }
}
