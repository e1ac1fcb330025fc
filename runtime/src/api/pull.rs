//! What the consumer of a `pull` destination asks.

use super::routes::Table;

pub fn add_routes(_table: &mut Table) {}
