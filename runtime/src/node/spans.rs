//! Export of spans.

use std::sync::Arc;

use super::Node;

pub fn start(_node: &Arc<Node>) -> anyhow::Result<()> {
    Ok(())
}
