//! The repository's chores, run as `cargo xtask COMMAND`. Each command gets the tools
//! that it needs, so that a fresh machine and CI take the same steps.

mod browser;
mod bundled;
mod checks;
mod files;
mod guests;
mod install;
mod packages;
mod postgres;
mod process;
mod recipes;
mod scripts;
mod simulate;
mod soak;
mod templates;
mod tools;
mod wasm;

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::process::{Run, cargo};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  test [-- ARGS]     Get what the tests need and run them all; ARGS go to the server's `cargo test`
  test --guests      Run only the unit tests of the SDK, sample modules and templates
  lint [--guests]    Check format, lints and types of everything, or only of the SDK, modules and templates
  guests             Build the sample modules and test guests into target/guests
  modules [NAME]     Rebuild runtime/bundled, or one module in it
  modules --check    Fail if runtime/bundled is older than its sources
  bench [ARGS]       Build a release server and run the benchmark with ARGS
  simulate [SEEDS]   Run the simulator on more seeds, such as 0..100000, or replay one
  soak [MINUTES]     Run a release server under steady load, and fail unless its memory and files stay level
  install-check      Install the server outside the checkout in both ways, and run `tidegate demo`

Tools that are missing are installed in .tools.";

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    match dispatch(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[&str]) -> Result<()> {
    match args {
        ["test", "--guests"] => checks::test_guests(),
        ["test", "--", args @ ..] | ["test", args @ ..] => checks::test(args),
        ["lint"] => checks::lint(),
        ["lint", "--guests"] => checks::lint_guests(),
        ["guests"] => guests::build().map(drop),
        ["modules"] => bundled::rebuild(None),
        ["modules", "--check"] => bundled::check(),
        ["modules", name] => bundled::rebuild(Some(name)),
        ["bench", "--", args @ ..] | ["bench", args @ ..] => bench(args),
        ["simulate", args @ ..] => simulate::run(args),
        ["soak", args @ ..] => soak::run(args),
        ["install-check"] => install::check(),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown command `{}`\n\n{USAGE}", args.join(" ")),
    }
}

fn bench(args: &[&str]) -> Result<()> {
    guests::build()?;
    cargo().args(["build", "--release", "--package", "tidegate"]).run()?;
    cargo().args(["run", "--release", "--manifest-path", "bench/Cargo.toml", "--"]).args(args).run()
}
