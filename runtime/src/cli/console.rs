//! `tidegate console`.

use clap::Args;

#[derive(Args)]
pub struct Console {}

impl Console {
    pub async fn run(self, _session: &mut super::output::Session) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
