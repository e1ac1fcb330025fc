//! `tidegate pipeline`.

use clap::Args;

#[derive(Args)]
pub struct Pipeline {}

impl Pipeline {
    pub async fn run(self, _session: &mut super::output::Session) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
