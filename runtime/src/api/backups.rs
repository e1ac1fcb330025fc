//! Backups.

use super::routes::Table;

pub fn add_routes(_table: &mut Table) {}
