//! `tidegate completions`.

use clap::Args;

#[derive(Args)]
pub struct Completions {}

impl Completions {
    pub fn run(self, _global: super::Global) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
