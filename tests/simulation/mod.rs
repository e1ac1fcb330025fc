//! `kill -9` leaves unsynced writes in the page cache, so it cannot show a missing fsync. Here the real engine and
//! store of two systems run on virtual time and on disks that lose power, and one seed replays any failure.
//!
//! `TIDEGATE_SEEDS=1000..2000` runs other seeds.

mod disk;
mod guest;
mod ledger;
mod system;
mod world;

use world::{Tally, World};

const STEPS: usize = 4000;

#[test]
fn units_take_effect_once_and_in_order_through_power_loss_and_a_faulty_network() {
    let seeds = std::env::var("TIDEGATE_SEEDS").unwrap_or("0..150".into());
    let (first, end) = seeds.split_once("..").expect("seeds such as 0..150");
    let run = |seed| {
        std::panic::catch_unwind(|| World::new(seed).run(STEPS))
            .unwrap_or_else(|_| panic!("replay it with TIDEGATE_SEEDS={seed}..{}", seed + 1))
    };
    let tallies: Vec<Tally> = (first.parse().unwrap()..end.parse::<u64>().unwrap()).map(run).collect();

    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let totals = [
        ("effects", total(|tally| tally.effects)),
        ("crashes", total(|tally| tally.crashes)),
        ("units lost before their answer", total(|tally| tally.lost_and_sent_again)),
        ("conflicts", total(|tally| tally.conflicts)),
        ("late copies", total(|tally| tally.late_copies_refused)),
        ("edits and discards", total(|tally| tally.edits_and_discards)),
    ];
    println!("{totals:?}");
    assert!(totals.iter().all(|(_, total)| *total > 0), "the run missed something that it is meant to mix: {totals:?}");
}

#[test]
fn a_seed_gives_the_same_run_again() {
    assert_eq!(World::new(7).run(STEPS), World::new(7).run(STEPS));
}
