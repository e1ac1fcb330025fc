//! `tidegate timer`.

use clap::Args;

#[derive(Args)]
pub struct Timer {}

impl Timer {
    pub async fn run(self, _session: &mut super::output::Session) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
