//! `kill -9` leaves unsynced writes in the page cache, so it cannot show a missing fsync. Here the real engine and
//! store of two systems run on virtual time and on disks that lose power, and one seed replays any failure.
//!
//! `world` is the place to start reading, and `model` is what the systems are held against.

mod callers;
mod calm;
mod checks;
pub mod disk;
mod guest;
mod mix;
mod model;
mod network;
mod node;
mod operator;
mod outside;
mod pipeline;
mod plan;
mod promises;
mod system;
mod tally;
mod world;

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use tally::Tally;
use world::World;

const CI_SEEDS: Range<u64> = 0..2500;

/// Set by `cargo xtask simulate`.
fn chosen_seeds() -> Option<Range<u64>> {
    let seeds = std::env::var("TIDEGATE_SEEDS").ok()?;
    let (first, end) = seeds.split_once("..").expect("seeds such as 0..150");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

/// On every core. Panics with the lowest seed that fails.
fn run(seeds: Range<u64>) -> Tally {
    let (next, first_failure) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
    let is_traced = seeds.end - seeds.start == 1;
    let work = || {
        let mut tally = Tally::default();
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| *seed < first_failure.load(Relaxed)) {
            match std::panic::catch_unwind(|| World::run(seed, is_traced)) {
                Ok(outcome) => tally.add(&outcome.tally),
                Err(_) => drop(first_failure.fetch_min(seed, Relaxed)),
            }
            if (seed + 1 - seeds.start).is_multiple_of(10_000) {
                println!("at seed {seed}");
            }
        }
        tally
    };
    let mut total = Tally::default();
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)));
        threads.into_iter().for_each(|thread| total.add(&thread.join().unwrap()));
    });
    let seed = first_failure.into_inner();
    assert!(seed == seeds.end, "seed {seed} fails; replay it with: cargo xtask simulate {seed}");
    total
}

#[test]
fn the_promises_hold_through_power_loss_conflicts_operators_and_a_faulty_network() {
    let seeds = chosen_seeds().unwrap_or(CI_SEEDS);
    let tally = run(seeds.clone());
    println!("In the seeds {seeds:?}:\n{tally}");
    if seeds.end - seeds.start >= CI_SEEDS.end {
        assert!(tally.missing().is_empty(), "these never happened: {:?}", tally.missing());
    }
}

/// In this seed a unit in doubt is discarded by force, and still waits at its target when its confirmation expires.
#[test]
fn a_receipt_goes_though_its_unit_outlasts_its_confirmation() {
    run(5599..5600);
}

/// Each hash map has an order of its own, even within one process.
#[test]
fn a_seed_writes_the_same_journals_again() {
    for seed in 60..120 {
        assert_eq!(World::run(seed, false), World::run(seed, false), "seed {seed}");
    }
}
