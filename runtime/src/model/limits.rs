//! The limits that hold for every tenant: the `[limits]` table of the configuration file.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Result, Span, error::refuse, names::LONGEST_NAME};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A unit's results may come to twice this.
    #[schemars(with = "String")]
    pub request_body: ByteSize,
    #[schemars(with = "String")]
    pub module: ByteSize,
    pub units_in_commit: usize,
    pub calls_in_unit: usize,
    /// Queues times destinations.
    pub queues_in_unit: usize,
    /// The same over all units that are submitted or enqueued together, which hold the tenant's lock meanwhile.
    pub queues_in_commit: usize,
    pub enqueued_by_unit: usize,
    /// Of a TID, queue name or table name.
    pub name_length: usize,
    pub table_key: usize,
    pub json_depth: usize,
    /// Units that enqueue each other with no delay.
    pub chain_length: u32,
    /// The guest's memories and tables, and what the host holds on its behalf.
    #[schemars(with = "String")]
    pub unit_memory: ByteSize,
    /// Not counting the wait for a worker.
    pub unit_run_time: Span,
    /// Rows and enqueued units.
    #[schemars(with = "String")]
    pub unit_writes: ByteSize,
    #[schemars(with = "String")]
    pub unit_log: ByteSize,
    #[schemars(with = "String")]
    pub compile_memory: ByteSize,
    pub compile_time: Span,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_body: ByteSize::mib(32),
            module: ByteSize::mib(128),
            units_in_commit: 10_000,
            calls_in_unit: 1000,
            queues_in_unit: 1000,
            queues_in_commit: 100_000,
            enqueued_by_unit: 10_000,
            name_length: 128,
            table_key: 1024,
            json_depth: 64,
            chain_length: 10_000,
            unit_memory: ByteSize::mib(256),
            unit_run_time: Span::seconds(30),
            unit_writes: ByteSize::mib(64),
            unit_log: ByteSize::kib(64),
            compile_memory: ByteSize::gib(4),
            compile_time: Span::seconds(120),
        }
    }
}

impl Limits {
    /// Refuses settings that the store, the JSON parser or a 32-bit guest could not honour.
    pub fn check(&self) -> Result<()> {
        let gib = ByteSize::gib(1).0;
        for (name, value, most) in [
            ("request_body", self.request_body.0, gib),
            ("module", self.module.0, gib),
            ("queues_in_unit", self.queues_in_unit as u64, u16::MAX.into()),
            ("name_length", self.name_length as u64, LONGEST_NAME as u64),
            ("table_key", self.table_key as u64, 32 << 10),
            ("json_depth", self.json_depth as u64, 120),
            ("unit_memory", self.unit_memory.0, 4 * gib),
            ("unit_writes", self.unit_writes.0, gib),
        ] {
            if !(1..=most).contains(&value) {
                refuse!(BadRequest, "the limit `{name}` must be between 1 and {most}");
            }
        }
        Ok(())
    }

    pub fn check_entries_in_commit(&self, entries: usize) -> Result<()> {
        at_most(entries, "queue entries", "queues_in_commit", self.queues_in_commit)
    }

    pub fn check_name(&self, noun: &str, name: &str) -> Result<()> {
        if name.len() > self.name_length {
            let (length, limit) = (name.len(), self.name_length);
            refuse!(BadRequest, "a {noun} of {length} bytes is over the limit `name_length` of {limit} bytes");
        }
        Ok(())
    }
}

/// Refuses `count` of something that the limit `name` allows only `limit` of.
pub fn at_most(count: usize, noun: &str, name: &str, limit: usize) -> Result<()> {
    if count > limit {
        refuse!(TooLarge, "{count} {noun} are over the limit `{name}` of {limit}");
    }
    Ok(())
}
