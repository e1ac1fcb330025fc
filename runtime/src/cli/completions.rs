//! `tidegate completions`: a script made from the commands themselves.

use std::io::Write;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

#[derive(Args)]
#[command(after_help = "For bash, add this to ~/.bashrc:  source <(tidegate completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, _global: super::Global) -> anyhow::Result<()> {
        // Writing straight to a closed pipe would panic.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "tidegate", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
