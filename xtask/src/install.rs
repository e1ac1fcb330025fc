//! Shows that the server works once installed, away from the checkout: from the packaged crate,
//! which lacks any file that the package leaves out, and from git, which lacks any that is not committed.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files::{self, root};
use crate::process::{Run, cargo, command};

pub fn check() -> Result<()> {
    let scratch = std::env::temp_dir().join(format!("tidegate-install-check-{}", std::process::id()));
    fs::create_dir(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
    let outcome = sparing_the_checkouts_binary(|| {
        let unpacked = unpack_crate(&scratch)?;
        install_and_run(&scratch.join("from-crate"), &["--path", &unpacked.to_string_lossy()])?;
        let repository = format!("file://{}", root().display());
        install_and_run(&scratch.join("from-git"), &["--git", &repository, "tidegate"])
    });
    outcome.and(files::remove_folder(&scratch))?;
    eprintln!("`tidegate demo` works when installed from the crate and from git");
    Ok(())
}

/// Installs share `target` to reuse its compiled dependencies, and cargo puts each binary that it
/// builds there at `debug/tidegate`. Later tests must find the checkout's own there, or none.
fn sparing_the_checkouts_binary(installs: impl FnOnce() -> Result<()>) -> Result<()> {
    let binary = root().join(format!("target/debug/tidegate{EXE_SUFFIX}"));
    let aside = binary.with_extension("aside");
    let existed = binary.exists();
    if existed {
        fs::rename(&binary, &aside)?;
    }
    let outcome = installs();
    if binary.exists() {
        fs::remove_file(&binary)?;
    }
    if existed {
        fs::rename(&aside, &binary)?;
    }
    outcome
}

fn unpack_crate(scratch: &Path) -> Result<PathBuf> {
    let package = ["package", "--package", "tidegate", "--no-verify", "--locked", "--allow-dirty", "--target-dir"];
    cargo().args(package).arg(scratch).run()?;
    let name = concat!("tidegate-", env!("CARGO_PKG_VERSION"));
    // `-m` dates the files now. With the archive's fixed dates, cargo could take an earlier check's build as fresh.
    command("tar").arg("-xzmf").arg(format!("package/{name}.crate")).current_dir(scratch).run()?;
    Ok(scratch.join(name))
}

fn install_and_run(prefix: &Path, source: &[&str]) -> Result<()> {
    // The packaged crate has no workspace, and under other profiles every dependency would be built again.
    let profiles = prefix.join("profiles.toml");
    files::write(&profiles, files::manifest_tables("[profile.dev")?)?;
    let mut install = cargo();
    install.args(["install", "--locked", "--debug"]).args(source).arg("--config").arg(&profiles);
    install.arg("--root").arg(prefix).arg("--target-dir").arg(root().join("target")).current_dir(prefix).run()?;
    command(prefix.join("bin/tidegate")).arg("demo").current_dir(prefix).run()
}
