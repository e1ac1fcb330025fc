//! The store on two redb files: a journal that takes one small commit for each group, and tables that take one
//! large commit, in key order, for each checkpoint. Every value carries a checksum, since redb's reads check none.

use std::{fs, ops::Bound, path::Path};

use bytes::Bytes;
use parking_lot::RwLock;
use redb::{Database, Durability, ReadOnlyTable, ReadableDatabase, ReadableTable, Table, TableDefinition};
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Fold, Group, Key, PartitionId, Position, Store, damaged};
use crate::model::{Code, Error, Result, error::refuse};

const FORMAT: u128 = 1;
const FILES: [&str; 2] = ["journal.redb", "tables.redb"];
const JOURNAL_CACHE: usize = 4 << 20;
const CHECKSUM_BYTES: usize = 4;
/// Few enough that checkpoints hardly wait for a tenant to be erased.
const ERASED_AT_ONCE: usize = 20_000;
const SCAN_BYTES: usize = 1 << 20;
/// Few enough that appends hardly wait for a trim.
const TRIMMED_AT_ONCE: u64 = 256;

/// `format` and `id`, in both files.
const IDENTITY: TableDefinition<&str, u128> = TableDefinition::new("identity");
/// Both are keyed by the partition, followed by a position or a key.
const JOURNAL: TableDefinition<&[u8], &[u8]> = TableDefinition::new("journal");
const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
const FOLDED: TableDefinition<PartitionId, Position> = TableDefinition::new("folded");

type Bare = &'static [u8];

pub struct RedbStore {
    /// The rows as of the last fold. A partition's layers hide whatever a fold changes, so no reader needs older ones.
    rows: RwLock<ReadOnlyTable<Bare, Bare>>,
    journal: Database,
    tables: Database,
}

macro_rules! storage_errors {
    ($($source:ty),+) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Code::Storage.because(format!("the store failed: {error}"))
            }
        }
    )+};
}
storage_errors!(
    redb::CommitError,
    redb::CursorError,
    redb::DatabaseError,
    redb::SetDurabilityError,
    redb::StorageError,
    redb::TableError,
    redb::TransactionError
);

impl RedbStore {
    /// Opens the store in `folder`, which is made if it does not exist.
    pub fn open(folder: &Path, cache_bytes: usize) -> Result<Self> {
        let io = |error: std::io::Error| Code::Storage.because(format!("{}: {error}", folder.display()));
        if !folder.try_exists().map_err(io)? {
            // Built aside and renamed, so that a crash leaves a whole store or none.
            let draft = folder.with_extension("new");
            fs::remove_dir_all(&draft).ok();
            fs::create_dir(&draft).map_err(io)?;
            let [journal, tables] = FILES.map(|file| Database::create(draft.join(file)));
            Self::format(&journal?, &tables?, uuid::Uuid::now_v7().as_u128())?;
            let sync = |folder: &Path| fs::File::open(folder)?.sync_all();
            sync(&draft)
                .and_then(|()| fs::rename(&draft, folder))
                .and_then(|()| sync(&folder.join("..")))
                .map_err(io)?;
        }
        let open = |file: &str, cache| {
            let path = folder.join(file);
            forget_cached_pages(&path).ok();
            Database::builder().set_cache_size(cache).open(&path).map_err(|error| Error::from(error).at(path.display()))
        };
        Self::new(open(FILES[0], JOURNAL_CACHE)?, open(FILES[1], cache_bytes)?)
    }

    /// Makes two empty databases one store.
    pub fn format(journal: &Database, tables: &Database, id: u128) -> Result<()> {
        let (journal, tables) = (journal.begin_write()?, tables.begin_write()?);
        journal.open_table(JOURNAL)?;
        tables.open_table(ROWS)?;
        tables.open_table(FOLDED)?;
        for write in [journal, tables] {
            let mut identity = write.open_table(IDENTITY)?;
            identity.insert("format", FORMAT)?;
            identity.insert("id", id)?;
            drop(identity);
            write.commit()?;
        }
        Ok(())
    }

    pub fn new(journal: Database, tables: Database) -> Result<Self> {
        let id = |database: &Database| -> Result<Option<u128>> {
            let identity = database.begin_read()?.open_table(IDENTITY)?;
            let format = identity.get("format")?.map_or(0, |format| format.value());
            if format != FORMAT {
                refuse!(
                    Storage,
                    "the store has format {format} and this Tidegate reads format {FORMAT}: use a newer one"
                );
            }
            Ok(identity.get("id")?.map(|id| id.value()))
        };
        if id(&journal)? != id(&tables)? {
            return Err(damaged("the journal and the tables come from different stores"));
        }
        let rows = RwLock::new(tables.begin_read()?.open_table(ROWS)?);
        Ok(Self { rows, journal, tables })
    }

    fn change_tables(
        &self,
        change: impl FnOnce(&mut Table<Bare, Bare>, &mut Table<PartitionId, Position>) -> Result<()>,
    ) -> Result<()> {
        let mut write = self.tables.begin_write()?;
        write.set_quick_repair(true);
        change(&mut write.open_table(ROWS)?, &mut write.open_table(FOLDED)?)?;
        write.commit()?;
        let mut rows = self.rows.write();
        *rows = self.tables.begin_read()?.open_table(ROWS)?;
        Ok(())
    }
}

/// After a failed write, Linux may keep pages that never reached the disk, and recovery would take them for durable.
fn forget_cached_pages(path: &Path) -> std::io::Result<()> {
    let file = fs::File::open(path)?;
    file.sync_all().ok();
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}

fn full_key(partition: PartitionId, key: &[u8]) -> SmallVec<[u8; 64]> {
    let mut full = SmallVec::from_slice(&partition.to_be_bytes());
    full.extend_from_slice(key);
    full
}

fn journal_key(partition: PartitionId, position: Position) -> SmallVec<[u8; 64]> {
    full_key(partition, &position.to_be_bytes())
}

/// Covers the key too, so that a value under the wrong key is noticed.
fn checksum(key: &[u8], value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (xxh3_64_with_seed(value, xxh3_64(key)) as u32).to_le_bytes()
}

fn with_checksum<'a>(buffer: &'a mut Vec<u8>, key: &[u8], value: &[u8]) -> &'a [u8] {
    buffer.clear();
    buffer.extend_from_slice(value);
    buffer.extend_from_slice(&checksum(key, value));
    buffer
}

fn verified<'a>(key: &[u8], stored: &'a [u8]) -> Result<&'a [u8]> {
    match stored.split_last_chunk() {
        Some((value, sum)) if *sum == checksum(key, value) => Ok(value),
        _ => Err(damaged(format!("wrong checksum at the key {}", key.escape_ascii()))),
    }
}

fn fold_rows(rows: &mut Table<Bare, Bare>, fold: &Fold) -> Result<()> {
    let mut buffer = Vec::new();
    let mut changes =
        fold.changes.iter().map(|(key, value, is_new)| (full_key(fold.partition, key), value, is_new)).peekable();
    while let Some((key, value, is_new)) = changes.next() {
        let Some(value) = value else {
            rows.remove(&*key)?;
            continue;
        };
        // Keys that differ only in their last bytes are rising numbers, which a cursor appends in bulk.
        let stem = &key[..key.len() - 2];
        if !is_new || !changes.peek().is_some_and(|(next, ..)| next.starts_with(stem)) {
            rows.insert(&*key, with_checksum(&mut buffer, &key, value))?;
            continue;
        }
        let mut cursor = rows.lower_bound_mut(Bound::Included(&*key))?;
        let gap_end = cursor.peek_next()?.map(|(key, _)| key.value().to_vec());
        cursor.insert_before(&*key, with_checksum(&mut buffer, &key, value))?;
        let in_gap = |key: &[u8]| gap_end.as_deref().is_none_or(|end| key < end);
        while let Some((key, Some(value), _)) = changes.next_if(|(key, ..)| in_gap(key)) {
            cursor.insert_before(&*key, with_checksum(&mut buffer, &key, value))?;
        }
        cursor.close()?;
    }
    Ok(())
}

impl Store for RedbStore {
    fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Bytes>> {
        let key = full_key(partition, key);
        let rows = self.rows.read();
        let stored = rows.get(&*key)?;
        stored.map(|stored| verified(&key, stored.value()).map(Bytes::copy_from_slice)).transpose()
    }

    fn length(&self, partition: PartitionId, key: &[u8]) -> Result<Option<usize>> {
        Ok(self
            .rows
            .read()
            .get(&*full_key(partition, key))?
            .map(|stored| stored.value().len().saturating_sub(CHECKSUM_BYTES)))
    }

    fn scan(&self, partition: PartitionId, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
        let (prefix, from) = (full_key(partition, prefix), full_key(partition, from));
        let (mut found, mut bytes) = (Vec::new(), 0);
        for row in self.rows.read().range(&*from..)?.take(limit) {
            let (key, stored) = row?;
            if bytes > SCAN_BYTES || !key.value().starts_with(&prefix) {
                break;
            }
            let value = verified(key.value(), stored.value())?;
            bytes += value.len();
            found.push((Key::from_slice(&key.value()[size_of::<PartitionId>()..]), Bytes::copy_from_slice(value)));
        }
        Ok(found)
    }

    fn replay(&self, partition: PartitionId, apply: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Position> {
        let folded =
            self.tables.begin_read()?.open_table(FOLDED)?.get(partition)?.map_or(0, |position| position.value());
        let journal = self.journal.begin_read()?.open_table(JOURNAL)?;
        // A trim keeps the last folded record, which shows that neither file was swapped for an older copy.
        let mut next = folded.max(1);
        let out_of_step =
            |position| damaged(format!("the journal lacks position {position}, which the tables lead up to"));
        for row in journal.range(&*journal_key(partition, next)..&*journal_key(partition + 1, 0))? {
            let (key, stored) = row?;
            if key.value() != &*journal_key(partition, next) {
                return Err(out_of_step(next));
            }
            if next > folded {
                apply(verified(key.value(), stored.value())?)?;
            }
            next += 1;
        }
        if next > folded { Ok(next - 1) } else { Err(out_of_step(next)) }
    }

    fn append(&self, groups: &[Group]) -> Result<()> {
        let write = self.journal.begin_write()?;
        let mut journal = write.open_table(JOURNAL)?;
        let mut buffer = Vec::new();
        for group in groups {
            let key = journal_key(group.partition, group.position);
            journal.insert(&*key, with_checksum(&mut buffer, &key, &group.record))?;
        }
        drop(journal);
        Ok(write.commit()?)
    }

    fn fold(&self, folds: &[Fold]) -> Result<()> {
        self.change_tables(|rows, folded| {
            for fold in folds {
                fold_rows(rows, fold)?;
                folded.insert(fold.partition, fold.position)?;
            }
            Ok(())
        })
    }

    fn trim(&self, partition: PartitionId, folded: Position) -> Result<()> {
        let start = journal_key(partition, 0);
        let journal = self.journal.begin_read()?.open_table(JOURNAL)?;
        let first = journal.range(&*start..&*journal_key(partition, folded))?.next().transpose()?;
        let first =
            first.and_then(|(key, _)| key.value().last_chunk().copied()).map_or(folded, Position::from_be_bytes);
        drop(journal);
        for from in (first..folded).step_by(TRIMMED_AT_ONCE as usize) {
            let mut write = self.journal.begin_write()?;
            // The next append makes it durable; until then a crash only brings the records back.
            write.set_durability(Durability::None)?;
            let end = journal_key(partition, folded.min(from + TRIMMED_AT_ONCE));
            write.open_table(JOURNAL)?.retain_in(&*start..&*end, |_, _| false)?;
            write.commit()?;
        }
        Ok(())
    }

    fn erase(&self, partition: PartitionId) -> Result<()> {
        let (start, end) = (full_key(partition, &[]), full_key(partition + 1, &[]));
        let write = self.journal.begin_write()?;
        write.open_table(JOURNAL)?.retain_in(&*start..&*end, |_, _| false)?;
        write.commit()?;
        let mut has_more = true;
        while has_more {
            self.change_tables(|rows, folded| {
                let next =
                    rows.range(&*start..&*end)?.nth(ERASED_AT_ONCE).transpose()?.map(|(key, _)| key.value().to_vec());
                has_more = next.is_some();
                rows.retain_in(&*start..next.as_deref().unwrap_or(&end), |_, _| false)?;
                folded.remove(partition)?;
                Ok(())
            })?;
        }
        Ok(())
    }
}
