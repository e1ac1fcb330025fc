//! `tidegate backup`.

use clap::Args;

#[derive(Args)]
pub struct Backup {}

impl Backup {
    pub async fn run(self, _session: &mut super::output::Session) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
