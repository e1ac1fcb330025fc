//! Keeps `runtime/bundled`, the files that ship inside the server's binary, in step with their sources.
//! They are committed so that building the server needs no Wasm target.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::files::{self, root};
use crate::{templates, wasm};

/// Folders of `sample-modules`.
const MODULES: &[&str] = &["flights"];

/// What every module is built from, besides its own folder.
const SHARED_SOURCES: &[&str] = &[
    "guest-sdk/Cargo.toml",
    "guest-sdk/build.rs",
    "guest-sdk/src",
    "guest-sdk/wit",
    "sample-modules/Cargo.lock",
    "sample-modules/Cargo.toml",
];

fn bundled(file: &str) -> PathBuf {
    root().join("runtime/bundled").join(file)
}

pub fn rebuild() -> Result<()> {
    let toolchain = wasm::Toolchain::get()?;
    for name in MODULES {
        let built = toolchain.build("sample-modules", "bundled", &["--package", name])?;
        let module = files::read(&built.join(format!("{}.wasm", name.replace('-', "_"))))?;
        for private in [root().join("guest-sdk"), wasm::cargo_home()?] {
            let private = private.to_string_lossy();
            ensure!(!String::from_utf8_lossy(&module).contains(&*private), "{name}.wasm contains the path {private}");
        }
        files::write(&bundled(&format!("{name}.wasm")), module)?;
    }
    files::write(&bundled("stamp"), stamp()?)?;
    files::write(&bundled("templates.json"), templates::json()?)
}

pub fn check() -> Result<()> {
    const REMEDY: &str = "run `cargo xtask modules` and commit runtime/bundled";
    ensure!(files::holds(&bundled("stamp"), &stamp()?), "the bundled modules do not match their sources: {REMEDY}");
    let templates_match = files::holds(&bundled("templates.json"), &templates::json()?);
    ensure!(templates_match, "the bundled templates do not match their sources: {REMEDY}");
    Ok(())
}

/// Compilers differ in the bytes that they emit, so the check compares hashes of the sources and builds nothing.
fn stamp() -> Result<String> {
    let mut stamp =
        String::from("# Written by `cargo xtask modules`: each module, its hash and that of its sources.\n");
    for name in MODULES {
        let own = format!("sample-modules/{name}");
        let sources = files::read_parts(&root(), &[SHARED_SOURCES, &[&own]].concat())?;
        let module = files::read(&bundled(&format!("{name}.wasm")))?;
        stamp += &format!("{name}.wasm {} {}\n", files::hash(&module), files::hash_tree(&sources));
    }
    Ok(stamp)
}
