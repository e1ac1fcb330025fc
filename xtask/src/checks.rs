//! `cargo xtask test` and `cargo xtask lint`: every workspace and language in the repository.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::files::{self, root};
use crate::process::{Run, cargo};
use crate::{browser, bundled, guests, packages, postgres, recipes, scripts::Project, templates, wasm};

/// The SDK is built apart from the rest of its workspace. Together, its macros would change the features
/// of crates below wasmtime's, and wasmtime would be compiled once for the tests and again for `cargo run`.
const SDK: &[&str] = &["--package", "tidegate-guest"];
const ALL_BUT_SDK: &[&str] = &["--package", "tidegate", "--package", "xtask"];

pub fn test(args: &[&str]) -> Result<()> {
    bundled::check()?;
    let tools = guests::build()?;
    packages::program("xsltproc", "xsltproc")?;
    browser::prepare()?;
    recipes::prepare()?;
    postgres::test_on_both_stores(|| {
        let mut test = cargo();
        test.arg("test").args(ALL_BUT_SDK).args(args).env("TIDEGATE_TEST_TOOLS_PATH", &tools);
        test
    })?;
    test_guests()
}

pub fn test_guests() -> Result<()> {
    cargo().args(["test", "--quiet"]).args(SDK).run()?;
    for folder in rust_guests()? {
        guest_cargo(&folder).args(["test", "--quiet"]).run()?;
    }
    Project::all()?.iter().try_for_each(Project::test)
}

pub fn lint() -> Result<()> {
    lint_cargo(cargo, ALL_BUT_SDK)?;
    lint_cargo(|| cargo_in(&root().join("bench")), &[])?;
    browser::lint()?;
    recipes::lint()?;
    lint_guests()
}

pub fn lint_guests() -> Result<()> {
    lint_cargo(cargo, SDK)?;
    for folder in rust_guests()? {
        lint_cargo(|| guest_cargo(&folder), &[])?;
    }
    // The SDK's allocator and bindings exist only for this target.
    let for_wasm = ["--target", wasm::TARGET, "--", "-D", "warnings"];
    wasm::Toolchain::get()?.cargo().arg("clippy").args(SDK).args(for_wasm).run()?;
    Project::all()?.iter().try_for_each(Project::lint)
}

fn lint_cargo(cargo: impl Fn() -> Command, packages: &[&str]) -> Result<()> {
    cargo().args(["fmt", "--check"]).args(packages).run()?;
    cargo().args(["clippy", "--all-targets"]).args(packages).args(["--", "-D", "warnings"]).run()
}

/// The workspaces of Rust modules, with the template written out as one more.
fn rust_guests() -> Result<Vec<PathBuf>> {
    let template = root().join("target/template");
    files::remove_folder(&template)?;
    files::write_tree(&template, &templates::example("rust")?)?;
    // Seeded with the samples' versions, so that it shares their builds and a new release cannot fail it.
    files::write(&template.join("Cargo.lock"), files::read(&root().join("sample-modules/Cargo.lock"))?)?;
    let workspaces = guests::WORKSPACES.iter().chain(&["bundled-modules/idoc", "bundled-modules/xslt"]);
    Ok(workspaces.map(|workspace| root().join(workspace)).chain([template]).collect())
}

/// These workspaces have the same dependencies, so they share a target folder.
fn guest_cargo(folder: &Path) -> Command {
    let mut cargo = cargo_in(folder);
    cargo.env("CARGO_TARGET_DIR", root().join("target/native-guests"));
    cargo
}

fn cargo_in(folder: &Path) -> Command {
    let mut cargo = cargo();
    cargo.current_dir(folder);
    cargo
}
