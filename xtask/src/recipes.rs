//! The programs in `recipes`, and the servers that the tests of destinations deliver to: what they need, and their lints.

use std::path::PathBuf;

use anyhow::Result;

use crate::files::{self, root};
use crate::process::{Run, command};
use crate::tools;

pub fn prepare() -> Result<()> {
    install().map(drop)
}

fn install() -> Result<PathBuf> {
    tools::install("recipes", &["requirements.txt", "package.json", "package-lock.json"], |folder| {
        eprintln!("Installing aiosmtpd and libsql in .tools/recipes with pip and npm");
        command("python3").args(["-m", "venv"]).arg(folder).run()?;
        let pip = ["install", "--quiet", "--disable-pip-version-check", "--requirement", "requirements.txt"];
        command(folder.join("bin/pip")).args(pip).current_dir(folder).run()?;
        let npm = ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
        command("npm").args(npm).current_dir(folder).run()
    })
}

pub fn lint() -> Result<()> {
    eprintln!("Linting the recipes");
    let (installed, path) = (install()?, tools::path_with([tools::python()?, tools::js()?])?);
    // Below the tools, where Node finds their packages.
    let folder = root().join(".tools/js/projects/recipes");
    files::remove_folder(&folder)?;
    for source in ["xtask/tools/python", "xtask/tools/js", "recipes/python", "recipes/js", "tests/destinations/servers"]
    {
        files::write_tree(&folder, &files::read_tree(&root().join(source))?)?;
    }
    let types = files::read_parts(&installed, &["node_modules/libsql/package.json", "node_modules/libsql/types"])?;
    files::write_tree(&folder, &types)?;
    let python = installed.join("bin/python");
    let lines: [&[&str]; 5] = [
        &["ruff", "format", "--diff", "--quiet", "--no-respect-gitignore"],
        &["ruff", "check", "--no-respect-gitignore"],
        &["mypy", "--python-executable", &python.to_string_lossy()],
        &["eslint", "--max-warnings", "0"],
        &["tsc"],
    ];
    lines.iter().try_for_each(|line| command(line[0]).args(&line[1..]).env("PATH", &path).current_dir(&folder).run())
}
