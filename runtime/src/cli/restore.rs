//! `tidegate restore`.

use clap::Args;

#[derive(Args)]
pub struct Restore {}

impl Restore {
    pub fn run(self, _global: super::Global) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
