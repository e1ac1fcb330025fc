//! The store on two redb files: a journal that takes one small commit for each group, and tables that take one
//! large commit, in key order, for each checkpoint.

mod files;
mod page_sums;
mod snapshot;
mod tables;
mod untouched;

use std::{ops::Bound, sync::Arc};

use bytes::Bytes;
use parking_lot::RwLock;
use redb::{Database, Durability, ReadableDatabase, ReadableTable, Table, TableDefinition, WriteTransaction};

pub use self::snapshot::Losses;
use self::{
    snapshot::Snapshot,
    tables::{Bare, FOLDED, JOURNAL, ROWS, Replay, Tables, full_key, insert_in_place, journal_key, with_checksum},
};
use super::{Fold, Group, Key, PartitionId, Position, Store, damaged};
use crate::model::{Code, Error, Result, error::refuse};

/// Every earlier one is read too. A version that raises it does so in the tables first.
const FORMAT: u128 = 2;
/// Few enough that checkpoints hardly wait for a tenant to be erased.
const ERASED_AT_ONCE: usize = 20_000;
/// Few enough that appends hardly wait for a trim.
const TRIMMED_AT_ONCE: u64 = 256;
/// Past this, a value is not worth a copy on its way into a page.
const LARGE_VALUE: usize = 64 << 10;

/// `format` and `id`, in both files.
const IDENTITY: TableDefinition<&str, u128> = TableDefinition::new("identity");

pub struct RedbStore {
    /// As of the last fold. A partition's layers hide whatever a fold changes, so no reader needs older rows.
    latest: RwLock<Arc<Tables>>,
    tables: Database,
    /// Closed last, since its lock stands for both files.
    journal: Database,
    is_writable: bool,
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

struct Identity {
    format: u128,
    id: u128,
}

fn identity(database: &Database) -> Result<Identity> {
    let table = database.begin_read()?.open_table(IDENTITY)?;
    let field = |name| table.get(name)?.map(|field| field.value()).ok_or_else(|| damaged(format!("it has no {name}")));
    Ok(Identity { format: field("format")?, id: field("id")? })
}

impl Identity {
    fn check_format(&self) -> Result<()> {
        let format = self.format;
        if format > FORMAT {
            refuse!(Storage, "the store has format {format} and this Tidegate reads up to {FORMAT}: use a newer one");
        }
        Ok(())
    }

    fn check_pair(&self, other: &Self) -> Result<()> {
        self.check_format().and(other.check_format())?;
        if self.id == other.id { Ok(()) } else { Err(damaged("the journal and the tables come from different stores")) }
    }
}

fn read_only() -> Error {
    Code::Storage.because("the store failed: it is open only for reading")
}

impl RedbStore {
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
        identity(&journal)?.check_pair(&identity(&tables)?)?;
        Ok(Self { latest: RwLock::new(Arc::new(Tables::of(&tables)?)), tables, journal, is_writable: true })
    }

    /// Keeps earlier versions from misreading the records that this one writes.
    fn raise_format(&self) -> Result<()> {
        for database in [&self.tables, &self.journal] {
            if identity(database)?.format < FORMAT {
                let mut write = self.begin_write(database)?;
                write.set_quick_repair(true);
                write.open_table(IDENTITY)?.insert("format", FORMAT)?;
                write.commit()?;
            }
        }
        Ok(())
    }

    fn begin_write(&self, database: &Database) -> Result<WriteTransaction> {
        if self.is_writable { Ok(database.begin_write()?) } else { Err(read_only()) }
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// What the tables' file holds beyond this is filled before the file grows. It reads all their pages.
    pub fn bytes_in_use(&self) -> Result<u64> {
        // What a commit frees is free only after the next.
        (0..2).try_for_each(|_| self.change_tables(|_, _| Ok(())))?;
        let stats = self.begin_write(&self.tables)?.stats()?;
        Ok(stats.allocated_pages() * stats.page_size() as u64)
    }

    fn change_tables(
        &self,
        change: impl FnOnce(&mut Table<Bare, Bare>, &mut Table<PartitionId, Position>) -> Result<()>,
    ) -> Result<()> {
        let mut write = self.begin_write(&self.tables)?;
        write.set_quick_repair(true);
        change(&mut write.open_table(ROWS)?, &mut write.open_table(FOLDED)?)?;
        write.commit()?;
        let mut latest = self.latest.write();
        *latest = Arc::new(Tables::of(&self.tables)?);
        Ok(())
    }

    /// No fold can end, and so no trim begin, between the two.
    fn both_files(&self) -> Result<(Arc<Tables>, redb::ReadTransaction)> {
        let latest = self.latest.read();
        Ok((latest.clone(), self.journal.begin_read()?))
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
        if value.len() > LARGE_VALUE {
            insert_in_place(rows, &key, value)?;
            continue;
        }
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
        while let Some((key, Some(value), _)) =
            changes.next_if(|(key, value, _)| in_gap(key) && value.is_none_or(|value| value.len() <= LARGE_VALUE))
        {
            cursor.insert_before(&*key, with_checksum(&mut buffer, &key, value))?;
        }
        cursor.close()?;
    }
    Ok(())
}

impl Store for RedbStore {
    fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Bytes>> {
        self.latest.read().get(partition, key)
    }

    fn length(&self, partition: PartitionId, key: &[u8]) -> Result<Option<usize>> {
        self.latest.read().length(partition, key)
    }

    fn scan(&self, partition: PartitionId, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
        self.latest.read().scan(partition, prefix, from, limit)
    }

    fn replay(&self, partition: PartitionId, apply: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Position> {
        let (tables, journal) = self.both_files()?;
        let mut replay = Replay::after(partition, tables.folded(partition)?);
        let keys = replay.keys();
        for row in journal.open_table(JOURNAL)?.range(&*keys.start..&*keys.end)? {
            let (key, stored) = row?;
            replay.take(key.value(), stored.value(), apply)?;
        }
        replay.end()
    }

    fn snapshot(&self) -> Result<Arc<dyn Store>> {
        let (tables, journal) = self.both_files()?;
        Ok(Arc::new(Snapshot::new(tables, &journal)?))
    }

    fn append(&self, groups: &[Group]) -> Result<()> {
        let write = self.begin_write(&self.journal)?;
        let mut journal = write.open_table(JOURNAL)?;
        for group in groups {
            insert_in_place(&mut journal, &journal_key(group.partition, group.position), &group.record)?;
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
            let mut write = self.begin_write(&self.journal)?;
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
        let write = self.begin_write(&self.journal)?;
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
