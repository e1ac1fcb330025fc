//! PostgreSQL for the tests: installing it, and running the end-to-end tests a second time with it as the store.

mod instance;

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::instance::Instance;
use crate::files::{self, root};
use crate::process::{Run, command, is_installed};

/// The benchmark installs the same one in the same place.
const VERSION: &str = "18.6";
/// PostgreSQL refuses to run as root, and no other user can reach a checkout in root's home.
const FOLDER_FOR_ROOT: &str = "/var/cache/tidegate-bench";
const DEBIAN: &str = "/usr/lib/postgresql";
/// These bring their own store, or do not depend on it.
const RUN_ONCE: [&str; 4] = ["cluster::", "console::", "properties::", "simulation::"];

/// Runs the tests that `cargo_test` makes a command for.
pub fn test_on_both_stores(cargo_test: impl Fn() -> Command) -> Result<()> {
    let programs = programs()?;
    cargo_test().env("TIDEGATE_TEST_POSTGRES", &programs).env_remove("TIDEGATE_TEST_STORE").run()?;

    let postgres = Instance::start(&programs, "").context("cannot start PostgreSQL")?;
    eprintln!("Running the end-to-end tests again on PostgreSQL, at port {}", postgres.port);
    end_to_end_only(&cargo_test())
        .env("TIDEGATE_TEST_POSTGRES", &programs)
        .env("TIDEGATE_TEST_STORE", postgres.url_at(postgres.port))
        .run()
}

fn end_to_end_only(all: &Command) -> Command {
    let args: Vec<_> = all.get_args().collect();
    let (for_cargo, for_tests) = args.split_at(args.iter().position(|arg| *arg == "--").unwrap_or(args.len()));
    let mut only = command(all.get_program());
    only.args(for_cargo).args(["--test", "end_to_end", "--"]).args(for_tests.iter().skip(1));
    only.args(RUN_ONCE.iter().flat_map(|module| ["--skip", module]));
    only.envs(all.get_envs().filter_map(|(name, value)| Some((name, value?))));
    only
}

/// The folder of `initdb` and `postgres`: conda-forge's if it can be had, or else the machine's.
fn programs() -> Result<PathBuf> {
    let is_root = command("id").arg("-u").read()? == "0";
    let tools = root().join(".tools");
    std::fs::create_dir_all(&tools)?;
    let is_open = |path: &Path| path.metadata().is_ok_and(|file| file.uid() != 0 || file.permissions().mode() & 1 != 0);
    let tools = if is_root && !tools.canonicalize()?.ancestors().all(is_open) { FOLDER_FOR_ROOT.into() } else { tools };
    let prefix = tools.join(format!("postgresql-{VERSION}"));
    // Written last, so that an interrupted installation is done again.
    let marker = prefix.join(".installed");
    if !marker.exists() && is_installed("micromamba") {
        eprintln!("Installing PostgreSQL {VERSION} in {} from conda-forge with micromamba", prefix.display());
        files::remove_folder(&prefix)?;
        let create = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"];
        command("micromamba").args(create).arg(&prefix).arg(format!("postgresql={VERSION}")).run()?;
        files::write(&marker, "")?;
    }
    if marker.exists() {
        return Ok(prefix.join("bin"));
    }
    if let Some(programs) = of_this_machine() {
        return Ok(programs);
    }
    ensure!(
        is_root && is_installed("apt-get"),
        "the tests need PostgreSQL 14 or later: install it, or put `micromamba` on the PATH for them to do so"
    );
    eprintln!("Installing the package `postgresql` with apt-get");
    command("apt-get").arg("update").run()?;
    command("apt-get").args(["install", "--yes", "postgresql"]).env("DEBIAN_FRONTEND", "noninteractive").run()?;
    of_this_machine().with_context(|| format!("the package has put no `initdb` under {DEBIAN}"))
}

fn of_this_machine() -> Option<PathBuf> {
    let on_path = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
    let debians = files::list(Path::new(DEBIAN)).unwrap_or_default();
    let newest_first = debians.iter().rev().map(|version| Path::new(DEBIAN).join(version).join("bin"));
    on_path.into_iter().chain(newest_first).find(|folder| folder.join("initdb").exists())
}
