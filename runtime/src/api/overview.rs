//! The state of a tenant at a glance.

use super::routes::Table;

pub fn add_routes(_table: &mut Table) {}
