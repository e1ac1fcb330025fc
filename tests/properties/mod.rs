//! Generated input: properties that must hold for all values, and a fuzzer for the parsers. Both are seeded, so a
//! failure comes back on the next run.

mod arguments;
mod bench;
mod documents;
mod fingerprints;
mod fuzzer;
mod parsers;
mod records;
mod requests;
mod values;

use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })
}

/// Panics with the smallest input for which `property` panics.
fn for_all<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let outcome = runner(cases).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
