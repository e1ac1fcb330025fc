//! The recipes of the manual.

pub fn prepare() -> anyhow::Result<()> {
    Ok(())
}

pub fn lint() -> anyhow::Result<()> {
    Ok(())
}
