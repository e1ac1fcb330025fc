//! `tidegate status`.

use clap::Args;

#[derive(Args)]
pub struct Status {}

impl Status {
    pub async fn run(self, _session: &mut super::output::Session) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
