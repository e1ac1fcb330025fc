//! The console's tools: the browser that its tests drive, and the checks of its format, lints and types.

use anyhow::Result;

use crate::files::{self, root};
use crate::process::{Run, command};
use crate::{packages, tools};

const SOURCES: [&str; 2] = ["runtime/src/console/web", "tests/console/browser"];

pub fn prepare() -> Result<()> {
    packages::program("chromium", "chromium")?;
    tools::browser().map(drop)
}

pub fn lint() -> Result<()> {
    let path = tools::path_with([tools::js()?, tools::browser()?])?;
    eprintln!("Linting the console");
    // Below the tools, where Node finds their packages.
    let folder = root().join(".tools/js/projects/console");
    files::remove_folder(&folder)?;
    files::write_tree(&folder, &files::read_parts(&root(), &SOURCES)?)?;
    files::write_tree(&folder, &files::read_parts(&root().join("xtask/tools/js"), &["eslint.config.js"])?)?;
    files::write_tree(&folder, &files::read_parts(&root().join("xtask/tools/browser"), &["tsconfig.json"])?)?;
    command("prettier").env("PATH", &path).args(["--check", "--print-width", "120"]).args(SOURCES).run()?;
    command("eslint").env("PATH", &path).args(["--max-warnings", "0"]).current_dir(&folder).run()?;
    command("tsc").env("PATH", &path).current_dir(&folder).run()
}
