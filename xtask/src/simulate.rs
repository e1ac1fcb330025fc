//! `cargo xtask simulate`.

pub fn run(_args: &[&str]) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
