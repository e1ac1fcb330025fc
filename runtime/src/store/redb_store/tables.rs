//! Reading rows and journal records. Every value carries a checksum, since redb's reads check none.

use bytes::Bytes;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, Table, TableDefinition};
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    model::Result,
    store::{Key, PartitionId, Position, damaged},
};

pub const CHECKSUM_BYTES: usize = 4;
pub const SCAN_BYTES: usize = 1 << 20;

pub type Bare = &'static [u8];
pub type FullKey = SmallVec<[u8; 64]>;

/// Both are keyed by the partition, followed by a position or a key.
pub const JOURNAL: TableDefinition<Bare, Bare> = TableDefinition::new("journal");
pub const ROWS: TableDefinition<Bare, Bare> = TableDefinition::new("rows");
pub const FOLDED: TableDefinition<PartitionId, Position> = TableDefinition::new("folded");

pub fn full_key(partition: PartitionId, key: &[u8]) -> FullKey {
    let mut full = SmallVec::from_slice(&partition.to_be_bytes());
    full.extend_from_slice(key);
    full
}

pub fn journal_key(partition: PartitionId, position: Position) -> FullKey {
    full_key(partition, &position.to_be_bytes())
}

/// Covers the key too, so that a value under the wrong key is noticed.
fn checksum(key: &[u8], value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (xxh3_64_with_seed(value, xxh3_64(key)) as u32).to_le_bytes()
}

pub fn with_checksum<'a>(buffer: &'a mut Vec<u8>, key: &[u8], value: &[u8]) -> &'a [u8] {
    buffer.clear();
    buffer.extend_from_slice(value);
    buffer.extend_from_slice(&checksum(key, value));
    buffer
}

pub fn insert_in_place(table: &mut Table<Bare, Bare>, key: &[u8], value: &[u8]) -> Result<()> {
    let mut place = table.insert_reserve(key, value.len() + CHECKSUM_BYTES)?;
    let (for_value, for_checksum) = place.as_mut().split_at_mut(value.len());
    for_value.copy_from_slice(value);
    for_checksum.copy_from_slice(&checksum(key, value));
    Ok(())
}

pub fn verified<'a>(key: &[u8], stored: &'a [u8]) -> Result<&'a [u8]> {
    match stored.split_last_chunk() {
        Some((value, sum)) if *sum == checksum(key, value) => Ok(value),
        _ => Err(damaged(format!("wrong checksum at the key {}", key.escape_ascii()))),
    }
}

/// The tables as of one fold.
pub struct Tables {
    pub rows: ReadOnlyTable<Bare, Bare>,
    folded: ReadOnlyTable<PartitionId, Position>,
}

impl Tables {
    pub fn of(database: &Database) -> Result<Self> {
        let read = database.begin_read()?;
        Ok(Self { rows: read.open_table(ROWS)?, folded: read.open_table(FOLDED)? })
    }

    pub fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Bytes>> {
        let key = full_key(partition, key);
        let stored = self.rows.get(&*key)?;
        stored.map(|stored| verified(&key, stored.value()).map(Bytes::copy_from_slice)).transpose()
    }

    pub fn length(&self, partition: PartitionId, key: &[u8]) -> Result<Option<usize>> {
        let stored = self.rows.get(&*full_key(partition, key))?;
        Ok(stored.map(|stored| stored.value().len().saturating_sub(CHECKSUM_BYTES)))
    }

    /// A damaged row ends the rows before it, and is an error only for the scan that starts there.
    pub fn scan(&self, partition: PartitionId, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
        let (prefix, from) = (full_key(partition, prefix), full_key(partition, from));
        let (mut found, mut bytes) = (Vec::new(), 0);
        for row in self.rows.range(&*from..)?.take(limit) {
            let (key, stored) = row?;
            if bytes > SCAN_BYTES || !key.value().starts_with(&prefix) {
                break;
            }
            let value = match verified(key.value(), stored.value()) {
                Err(_) if !found.is_empty() => break,
                value => value?,
            };
            bytes += value.len();
            found.push((Key::from_slice(&key.value()[size_of::<PartitionId>()..]), Bytes::copy_from_slice(value)));
        }
        Ok(found)
    }

    pub fn folded(&self, partition: PartitionId) -> Result<Position> {
        Ok(self.folded.get(partition)?.map_or(0, |position| position.value()))
    }
}

/// Follows one partition's journal, which must go on from its last fold without a gap.
pub struct Replay {
    partition: PartitionId,
    folded: Position,
    next: Position,
}

impl Replay {
    /// A trim keeps the last folded record, which shows that neither file was swapped for an older copy.
    pub fn after(partition: PartitionId, folded: Position) -> Self {
        Self { partition, folded, next: folded.max(1) }
    }

    pub fn keys(&self) -> std::ops::Range<FullKey> {
        journal_key(self.partition, self.next)..journal_key(self.partition + 1, 0)
    }

    pub fn take(&mut self, key: &[u8], stored: &[u8], apply: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if key != &*journal_key(self.partition, self.next) {
            return Err(self.out_of_step());
        }
        if self.next > self.folded {
            apply(verified(key, stored)?)?;
        }
        self.next += 1;
        Ok(())
    }

    /// The last position that has been taken or folded.
    pub fn reached(&self) -> Position {
        self.folded.max(self.next - 1)
    }

    pub fn end(&self) -> Result<Position> {
        if self.next > self.folded { Ok(self.reached()) } else { Err(self.out_of_step()) }
    }

    fn out_of_step(&self) -> crate::model::Error {
        damaged(format!("the journal lacks position {}, which the tables lead up to", self.next))
    }
}
