//! `tidegate cluster`.

use clap::Args;

#[derive(Args)]
pub struct Cluster {}

impl Cluster {
    pub async fn run(self, _session: &mut super::output::Session) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
