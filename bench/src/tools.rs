//! Where things are: Tidegate's build, the installed peers, and the scratch folders, which all lie
//! side by side so that every system writes to the same disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{self, Process};

/// PostgreSQL refuses to run as root, and no other user can reach a checkout in root's home.
const FOLDER_FOR_ROOT: &str = "/var/cache/tidegate-bench";

pub struct Tools {
    folder: PathBuf,
    pub tidegate: PathBuf,
}

/// A package at a pinned version.
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
}

impl Tools {
    pub fn locate(tidegate: &Path) -> Result<Self> {
        ensure!(Path::new("bench/Cargo.toml").exists(), "run this from the repository's root: `cargo xtask bench`");
        fs::create_dir_all(".tools")?;
        let mut folder = fs::canonicalize(".tools")?;
        let is_open = |path: &Path| path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o001 != 0);
        if process::is_root() && !folder.ancestors().all(is_open) {
            eprintln!("Only root can reach {}, so the peers and all data go in {FOLDER_FOR_ROOT}", folder.display());
            folder = FOLDER_FOR_ROOT.into();
            fs::create_dir_all(&folder)?;
        }
        Ok(Self { folder, tidegate: path::absolute(tidegate)? })
    }

    pub fn guest(&self, name: &str) -> Result<Vec<u8>> {
        let path = format!("target/guests/{name}.wasm");
        fs::read(&path).with_context(|| format!("reading {path}, which `cargo xtask bench` builds"))
    }

    pub fn prefix(&self, package: &Package) -> PathBuf {
        let name = package.name.rsplit('/').next().unwrap_or(package.name);
        self.folder.join(format!("{name}-{}", package.version))
    }

    pub fn install_from_conda(&self, package: &Package) -> Result<()> {
        let mut command = Command::new("micromamba");
        command.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]).arg(self.prefix(package));
        self.install(package, command.arg(format!("{}={}", package.name, package.version)))
    }

    pub fn install_from_npm(&self, package: &Package) -> Result<()> {
        let mut command = Command::new("npm");
        // Install scripts would report the installation, and the binary needs none of them.
        command.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--prefix"]);
        self.install(package, command.arg(self.prefix(package)).arg(format!("{}@{}", package.name, package.version)))
    }

    fn install(&self, package: &Package, command: &mut Command) -> Result<()> {
        let prefix = self.prefix(package);
        // Written last, so that an interrupted installation is done again.
        let marker = prefix.join(".installed");
        if marker.exists() {
            return Ok(());
        }
        let installer = command.get_program().display().to_string();
        eprintln!("Installing {} {} into {} with {installer}", package.name, package.version, prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        Process::run(command, &self.scratch()?.path.join("install.log")).with_context(|| {
            format!("could not install {} with {installer} (`--systems` can leave it out)", package.name)
        })?;
        Ok(fs::write(marker, "")?)
    }

    pub fn scratch(&self) -> Result<Scratch> {
        let path = self.folder.join(format!("bench-scratch-{:08x}", fastrand::u32(..)));
        fs::create_dir(&path).with_context(|| format!("creating {}", path.display()))?;
        Ok(Scratch { path })
    }
}

/// A folder that is removed when dropped. In a struct it goes after the processes that write to it.
pub struct Scratch {
    pub path: PathBuf,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.path) {
            eprintln!("  could not remove {}: {error}", self.path.display());
        }
    }
}

/// A text file of the repository.
pub fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("reading {path}"))
}

/// A password or token for a server that lives for one run.
pub fn secret() -> String {
    format!("{:032x}", fastrand::u128(..))
}
