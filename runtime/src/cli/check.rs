//! `tidegate check`.

use clap::Args;

#[derive(Args)]
pub struct Check {}

impl Check {
    pub fn run(self, _global: super::Global) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
