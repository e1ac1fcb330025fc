//! Keeps `runtime/bundled`, the files that ship inside the server's binary, in step with their sources.
//! They are committed so that building the server needs no Wasm target.

use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Result, bail, ensure};

use crate::files::{self, root};
use crate::process::cargo;
use crate::{templates, wasm};

struct Module {
    name: &'static str,
    workspace: &'static str,
    /// What it is built from, besides the SDK.
    sources: &'static [&'static str],
}

const MODULES: &[Module] = &[
    Module {
        name: "flights",
        workspace: "sample-modules",
        sources: &["sample-modules/Cargo.lock", "sample-modules/Cargo.toml", "sample-modules/flights"],
    },
    Module {
        name: "idoc",
        workspace: "bundled-modules/idoc",
        sources: &[
            "bundled-modules/idoc",
            "runtime/src/document/idoc.rs",
            "runtime/src/document/text.rs",
            "runtime/src/document/xml.rs",
        ],
    },
    Module { name: "xslt", workspace: "bundled-modules/xslt", sources: &["bundled-modules/xslt"] },
];

const SDK_SOURCES: &[&str] = &["guest-sdk/Cargo.toml", "guest-sdk/build.rs", "guest-sdk/src", "guest-sdk/wit"];

fn bundled(file: &str) -> PathBuf {
    root().join("runtime/bundled").join(file)
}

/// Rebuilds the module called `only`, or else everything.
pub fn rebuild(only: Option<&str>) -> Result<()> {
    ensure!(only.is_none_or(|only| MODULES.iter().any(|module| module.name == only)), "no such module is bundled");
    let toolchain = wasm::Toolchain::get()?;
    for module in MODULES.iter().filter(|module| only.is_none_or(|only| only == module.name)) {
        let name = module.name;
        let built = toolchain.build(module.workspace, "bundled", &["--package", name])?;
        let bytes = files::read(&built.join(format!("{name}.wasm")))?;
        for private in [root().join("guest-sdk"), wasm::cargo_home()?] {
            let private = private.to_string_lossy();
            ensure!(!String::from_utf8_lossy(&bytes).contains(&*private), "{name}.wasm contains the path {private}");
        }
        files::write(&bundled(&format!("{name}.wasm")), bytes)?;
        if bundled(&format!("{name}.functions")).exists() {
            files::write(&bundled(&format!("{name}.functions")), signatures(name)?)?;
        }
        files::write(&bundled(&format!("{name}.stamp")), module.stamp()?)?;
    }
    files::write(&bundled("templates.json"), templates::json()?)
}

/// What the server's compiler finds in a module that every tenant has, so that no server must compile it to know.
fn signatures(name: &str) -> Result<Vec<u8>> {
    let mut compile = cargo();
    compile.args(["run", "--quiet", "--package", "tidegate", "--", "compile-module", "target/tmp/bundled.cwasm"]);
    compile.args(["4000000000", "2m"]).stdin(File::open(bundled(&format!("{name}.wasm")))?).stderr(Stdio::inherit());
    match compile.output()?.stdout.split_first() {
        Some((0, functions)) => Ok(functions.into()),
        refusal => {
            bail!("the server refuses {name}.wasm: {}", String::from_utf8_lossy(refusal.map_or(&[], |(_, why)| why)))
        }
    }
}

pub fn check() -> Result<()> {
    const REMEDY: &str = "run `cargo xtask modules` and commit runtime/bundled";
    for module in MODULES {
        let matches = files::holds(&bundled(&format!("{}.stamp", module.name)), &module.stamp()?);
        ensure!(matches, "the bundled module {} does not match its sources: {REMEDY}", module.name);
    }
    let templates_match = files::holds(&bundled("templates.json"), &templates::json()?);
    ensure!(templates_match, "the bundled templates do not match their sources: {REMEDY}");
    Ok(())
}

impl Module {
    /// Compilers differ in the bytes that they emit, so the check compares hashes of the sources and builds nothing.
    fn stamp(&self) -> Result<String> {
        let sources = files::read_parts(&root(), &[SDK_SOURCES, self.sources].concat())?;
        let module = files::read(&bundled(&format!("{}.wasm", self.name)))?;
        let heading = "# Written by `cargo xtask modules`: the hash of the module, and that of its sources.";
        Ok(format!("{heading}\n{} {}\n", files::hash(&module), files::hash_tree(&sources)))
    }
}
