//! Installs the programs that tests compare with or talk to, from the system's packages.

use anyhow::{Context, Result, ensure};

use crate::process::{Run, command, is_installed};

/// Makes sure that the program `name` is on the PATH.
pub fn program(name: &str, debian_package: &str) -> Result<()> {
    if is_on_path(name) {
        return Ok(());
    }
    let remedy = || format!("the tests need `{name}`: install it (on Debian, the package {debian_package})");
    ensure!(is_installed("apt-get"), remedy());
    eprintln!("Installing the package {debian_package} with apt-get, for `{name}`");
    apt_get(&["update"]).with_context(remedy)?;
    apt_get(&["install", "--yes", "--no-install-recommends", debian_package]).with_context(remedy)?;
    ensure!(is_on_path(name), "the package {debian_package} is installed, but `{name}` is not on the PATH");
    Ok(())
}

fn is_on_path(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(name).is_file())
}

fn apt_get(args: &[&str]) -> Result<()> {
    let is_root = command("id").arg("-u").read()? == "0";
    let sudo: &[&str] = if is_root { &[] } else { &["sudo", "--non-interactive"] };
    command("env").args(sudo).args(["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]).args(args).run()
}
