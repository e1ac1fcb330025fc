//! PostgreSQL for the tests.

use std::process::Command;

use crate::process::Run;

/// Runs the tests that `cargo_test` makes a command for.
pub fn test_on_both_stores(cargo_test: impl Fn() -> Command) -> anyhow::Result<()> {
    cargo_test().run()
}
