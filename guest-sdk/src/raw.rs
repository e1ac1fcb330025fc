//! Tables as bytes and units as JSON text, as in `host.wit`.
//! For values that are not JSON, and for table names that are known only at run time.

use crate::{Failure, Result, host};

/// The bytes stored under `key`.
pub fn get(table: &str, key: &str) -> Option<Vec<u8>> {
    host::get(table, key)
}

/// Adds or replaces a row.
pub fn put(table: &str, key: &str, value: &[u8]) {
    host::put(table, key, value);
}

/// Removes a row, if it is there.
pub fn delete(table: &str, key: &str) {
    host::delete(table, key);
}

/// Up to `limit` rows whose key starts with `prefix` and sorts after `after`, in key order.
pub fn scan(table: &str, prefix: &str, after: Option<&str>, limit: u32) -> Vec<(String, Vec<u8>)> {
    host::scan(table, prefix, after, limit)
}

/// Adds a unit, given as the JSON document that the HTTP API takes, and returns its TID.
pub fn enqueue(unit: &str) -> Result<String> {
    host::enqueue(unit).map_err(Failure::Fail)
}
