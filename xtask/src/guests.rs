//! Builds every sample module and test guest into `target/guests/<folder>.wasm`,
//! where the end-to-end tests and the benchmark read them.

use std::ffi::OsString;

use anyhow::Result;

use crate::files::{self, root};
use crate::{scripts, tools, wasm::Toolchain};

/// Each is a cargo workspace, with a folder for each module in whatever language.
pub const WORKSPACES: [&str; 2] = ["sample-modules", "tests/guests"];

/// Returns a PATH on which the tools for all three languages come first.
pub fn build() -> Result<OsString> {
    let output = root().join("target/guests");
    let toolchain = Toolchain::get()?;
    for workspace in WORKSPACES {
        let built = toolchain.build(workspace, "release", &["--workspace"])?;
        let folder = root().join(workspace);
        for name in files::list(&folder)?.iter().filter(|name| folder.join(name).join("Cargo.toml").exists()) {
            let module = files::read(&built.join(format!("{}.wasm", name.replace('-', "_"))))?;
            files::write(&output.join(format!("{name}.wasm")), module)?;
        }
    }
    for project in scripts::Project::guests()? {
        project.build(&output)?;
    }
    let path = tools::path_with(toolchain.bin.into_iter().chain([tools::python()?, tools::js()?]))?;
    files::write(&output.join("tools-path"), path.as_encoded_bytes())?;
    Ok(path)
}
