//! The console's tools.

pub fn prepare() -> anyhow::Result<()> {
    Ok(())
}

pub fn lint() -> anyhow::Result<()> {
    Ok(())
}
