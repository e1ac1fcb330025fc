//! Finds or installs a Rust toolchain that has the Wasm target, and builds modules with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::files::{self, root};
use crate::process::{Run, cargo, command, is_installed};
use crate::tools;

pub const TARGET: &str = "wasm32-unknown-unknown";

const CONDA_RUST: &str = "1.96.0";

/// The server searches a module's memory for dirty pages after each unit, so a small stack
/// costs less than the default of 1 MiB. The Rust template sets the same.
const STACK_SIZE: &str = "-Clink-arg=-zstack-size=131072";

pub struct Toolchain {
    /// The programs of the toolchain in `.tools`, if the machine's own lacks the target.
    pub bin: Option<PathBuf>,
    path: OsString,
}

impl Toolchain {
    pub fn get() -> Result<Self> {
        if has_target(Path::new("rustc")) {
            return Self::new(None);
        }
        let prefix = root().join(".tools/rust");
        let rustc = prefix.join("bin/rustc");
        if has_target(&rustc) {
            return Self::new(Some(prefix.join("bin")));
        }
        if is_installed("rustup") {
            eprintln!("Installing the {TARGET} target with rustup");
            match command("rustup").args(["target", "add", TARGET]).run() {
                Ok(()) if has_target(Path::new("rustc")) => return Self::new(None),
                Ok(()) => eprintln!("The `rustc` on the PATH is not rustup's"),
                Err(error) => eprintln!("{error:#}"),
            }
        }
        ensure!(
            is_installed("micromamba"),
            "Rust has no {TARGET} target, and rustup did not add it. Add it in the way that you \
             installed Rust, or put `micromamba` on the PATH to get a toolchain from conda-forge"
        );
        eprintln!("Installing Rust {CONDA_RUST} with the {TARGET} target in .tools/rust from conda-forge");
        files::remove_folder(&prefix)?;
        command("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(&prefix)
            .args([format!("rust={CONDA_RUST}"), format!("rust-std-{TARGET}={CONDA_RUST}")])
            .run()?;
        Self::new(Some(prefix.join("bin")))
    }

    fn new(bin: Option<PathBuf>) -> Result<Self> {
        Ok(Self { path: tools::path_with(bin.clone())?, bin })
    }

    /// A cargo with its own target folder, since two toolchains in one would rebuild each other's work.
    pub fn cargo(&self) -> Command {
        let mut cargo = self.bin.as_ref().map_or_else(cargo, |bin| command(bin.join("cargo")));
        cargo.env("PATH", &self.path).env("CARGO_TARGET_DIR", root().join("target/wasm"));
        cargo
    }

    /// Builds the chosen packages of a workspace, and returns the folder of the modules.
    pub fn build(&self, workspace: &str, profile: &str, packages: &[&str]) -> Result<PathBuf> {
        let folder = root().join(workspace);
        // The flags name the folders of downloaded crates, so those must exist first.
        self.cargo().args(["fetch", "--locked", "--target", TARGET]).current_dir(&folder).run()?;
        self.cargo()
            .args(["build", "--locked", "--target", TARGET, "--profile", profile])
            .args(packages)
            .env("CARGO_ENCODED_RUSTFLAGS", self.flags()?.join("\x1f"))
            .current_dir(&folder)
            .run()?;
        Ok(root().join("target/wasm").join(TARGET).join(profile))
    }

    /// Panic messages carry source paths, which should say nothing about the machine that built them.
    fn flags(&self) -> Result<Vec<String>> {
        let sysroot = command("rustc").env("PATH", &self.path).args(["--print", "sysroot"]).read()?;
        let mut prefixes = vec![(root(), "tidegate"), (sysroot.into(), "rust")];
        let registries = cargo_home()?.join("registry/src");
        if registries.is_dir() {
            prefixes.extend(files::list(&registries)?.iter().map(|name| (registries.join(name), "crates")));
        }
        let remaps = prefixes.iter().map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()));
        Ok(remaps.chain([STACK_SIZE.to_owned()]).collect())
    }
}

pub fn cargo_home() -> Result<PathBuf> {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).context("cannot find cargo's folder: set CARGO_HOME")
}

fn has_target(rustc: &Path) -> bool {
    let folder = command(rustc).args(["--print", "target-libdir", "--target", TARGET]).read();
    folder.is_ok_and(|folder| Path::new(&folder).is_dir())
}
