//! Installs the Python and JavaScript tools that are pinned in `xtask/tools` into `.tools`,
//! through pip and npm as the machine has them configured.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::files::{self, root};
use crate::process::{Run, command, is_installed};

/// Installs on first use and when the pins change, and returns the folder of the programs.
pub fn python() -> Result<PathBuf> {
    let folder = install("python", &["requirements.txt"], |folder| {
        ensure!(is_installed("python3"), "the Python guests need `python3`, 3.11 or later, on the PATH");
        eprintln!("Installing componentize-py, ruff and mypy in .tools/python with pip");
        command("python3").args(["-m", "venv"]).arg(folder).run()?;
        let pip = ["install", "--quiet", "--disable-pip-version-check", "--requirement", "requirements.txt"];
        command(folder.join("bin/pip")).args(pip).current_dir(folder).run()
    })?;
    Ok(folder.join("bin"))
}

/// Installs on first use and when the pins change, and returns the folder of the programs.
pub fn js() -> Result<PathBuf> {
    npm("js", "jco, eslint and typescript")
}

/// The same for the console's tools.
pub fn browser() -> Result<PathBuf> {
    npm("browser", "playwright-core and prettier")
}

fn npm(name: &str, packages: &str) -> Result<PathBuf> {
    let folder = install(name, &["package.json", "package-lock.json"], |folder| {
        ensure!(is_installed("npm"), "{packages} need Node.js, 20.19 or later, and `npm` on the PATH");
        eprintln!("Installing {packages} in .tools/{name} with npm");
        let npm = ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
        command("npm").args(npm).current_dir(folder).run()
    })?;
    Ok(folder.join("node_modules/.bin"))
}

pub fn install(name: &str, pins: &[&str], installer: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    // Checkouts may share `.tools` through a link.
    let tools = root().join(".tools");
    let folder = tools.canonicalize().unwrap_or(tools).join(name);
    let pins = files::read_parts(&root().join("xtask/tools").join(name), pins)?;
    // A virtual environment breaks when it is moved, so its place is part of the stamp.
    let stamp = format!("{} {}\n", files::hash_tree(&pins), folder.display());
    if !files::holds(&folder.join("installed"), &stamp) {
        files::remove_folder(&folder)?;
        files::write_tree(&folder, &pins)?;
        installer(&folder)?;
        files::write(&folder.join("installed"), stamp)?;
    }
    Ok(folder)
}

/// The PATH with `folders` first.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path)))?)
}
