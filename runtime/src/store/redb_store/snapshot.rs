//! The store as it was at one moment, for backups, and what can be read of a damaged one, for `tidegate check`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable};

use super::{
    RedbStore,
    files::{JOURNAL_FILE, Pages, TABLES_FILE, cannot_open, read_file, unless_it_panics},
    identity, read_only,
    tables::{FullKey, JOURNAL, Replay, SCAN_BYTES, Tables, full_key, verified},
};
use crate::{
    model::{Error, Result},
    store::{Fold, Group, KEY_SPACES, Key, PartitionId, Position, Store, after, damaged},
};

const MOST_LOSSES_NAMED: usize = 1000;
const INSPECTION_CACHE: usize = 64 << 20;

/// In memory, since the journal's file would grow with every commit for as long as a reader held on to it.
type Journal = BTreeMap<FullKey, Vec<u8>>;

/// What could not be read, in words.
#[derive(Clone, Default)]
pub struct Losses(Arc<Mutex<BTreeSet<String>>>);

impl Losses {
    fn note(&self, error: Error) {
        let mut losses = self.0.lock();
        if losses.len() < MOST_LOSSES_NAMED {
            losses.insert(error.message);
        }
    }

    fn unless_lost<T>(&self, read: impl FnOnce() -> Result<T>) -> Option<T> {
        unless_it_panics(read).map_err(|error| self.note(error)).ok()
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }
}

pub struct Snapshot {
    tables: Arc<Tables>,
    journal: Journal,
    /// For an inspection, which notes damage and goes on, and keeps its file open itself.
    salvage: Option<(Losses, Doubtful)>,
}

/// Closing a file reads pages too, and redb may panic at a damaged one.
struct Doubtful(Option<Database>);

impl Drop for Doubtful {
    fn drop(&mut self) {
        Losses::default().unless_lost(|| Ok(self.0.take().map(drop)));
    }
}

fn copy_journal(read: &ReadTransaction, copy: &mut Journal) -> Result<()> {
    for row in read.open_table(JOURNAL)?.iter()? {
        let (key, stored) = row?;
        copy.insert(key.value().into(), stored.value().into());
    }
    Ok(())
}

impl Snapshot {
    pub fn new(tables: Arc<Tables>, read: &ReadTransaction) -> Result<Self> {
        let mut journal = Journal::new();
        copy_journal(read, &mut journal)?;
        Ok(Self { tables, journal, salvage: None })
    }

    /// The next rows that are whole, or none if there are no more.
    fn salvage(&self, losses: &Losses, prefix: &[u8], mut from: FullKey, limit: usize) -> Vec<(Key, Bytes)> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        loop {
            let read = losses.unless_lost(|| {
                for row in self.tables.rows.range(&*from.clone()..)? {
                    let (key, stored) = row?;
                    let key = key.value();
                    match verified(key, stored.value()) {
                        Err(error) => losses.note(error),
                        Ok(_) if key < &*from => return Err(damaged("rows are out of order")),
                        Ok(_) if !key.starts_with(prefix) || found.len() == limit || bytes > SCAN_BYTES => break,
                        Ok(value) => {
                            bytes += value.len();
                            from = after(key)[..].into();
                            found.push((key[size_of::<PartitionId>()..].into(), Bytes::copy_from_slice(value)));
                        }
                    }
                }
                Ok(())
            });
            if read.is_some() || !found.is_empty() {
                return found;
            }
            losses.note(damaged(format!("rows from the key {} on cannot be read", from.escape_ascii())));
            match self.beyond_damage(&from).filter(|next| next.starts_with(prefix)) {
                Some(next) => from = next,
                None => return found,
            }
        }
    }

    /// Walks back from the end of the key space to the far side of a page that cannot be read.
    fn beyond_damage(&self, from: &[u8]) -> Option<FullKey> {
        let (partition, key) = from.split_first_chunk()?;
        let next_space = key.first().map_or(1, |space| usize::from(*space) + 1);
        let end = full_key(PartitionId::from_be_bytes(*partition), &[next_space as u8]);
        let mut nearest = end.clone();
        Losses::default().unless_lost(|| {
            for row in self.tables.rows.range(..&*end)?.rev() {
                let (key, stored) = row?;
                match verified(key.value(), stored.value()) {
                    Ok(_) if from < key.value() && key.value() < &*nearest => nearest = key.value().into(),
                    Ok(_) => break,
                    Err(_) => {}
                }
            }
            Ok(())
        });
        (next_space <= KEY_SPACES).then_some(nearest)
    }
}

impl Store for Snapshot {
    fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Bytes>> {
        match &self.salvage {
            Some((losses, _)) => Ok(losses.unless_lost(|| self.tables.get(partition, key)).flatten()),
            None => self.tables.get(partition, key),
        }
    }

    fn length(&self, partition: PartitionId, key: &[u8]) -> Result<Option<usize>> {
        Ok(self.get(partition, key)?.map(|value| value.len()))
    }

    fn scan(&self, partition: PartitionId, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
        match &self.salvage {
            Some((losses, _)) => {
                Ok(self.salvage(losses, &full_key(partition, prefix), full_key(partition, from), limit))
            }
            None => self.tables.scan(partition, prefix, from, limit),
        }
    }

    fn replay(&self, partition: PartitionId, apply: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Position> {
        let mut replay = Replay::after(partition, unless_it_panics(|| self.tables.folded(partition))?);
        let taken = self.journal.range(replay.keys()).try_for_each(|(key, stored)| replay.take(key, stored, apply));
        match (taken.and_then(|()| replay.end()), &self.salvage) {
            (Err(error), Some((losses, _))) => {
                losses.note(error);
                Ok(replay.reached())
            }
            (end, _) => end,
        }
    }

    fn snapshot(&self) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(Self { tables: self.tables.clone(), journal: self.journal.clone(), salvage: None }))
    }

    fn append(&self, _: &[Group]) -> Result<()> {
        Err(read_only())
    }

    fn fold(&self, _: &[Fold]) -> Result<()> {
        Err(read_only())
    }

    fn trim(&self, _: PartitionId, _: Position) -> Result<()> {
        Err(read_only())
    }

    fn erase(&self, _: PartitionId) -> Result<()> {
        Err(read_only())
    }
}

impl RedbStore {
    /// Verifies every page, and gives what can be read without changing a byte. Reading it adds to the losses.
    pub fn inspect(folder: &Path) -> Result<(Arc<dyn Store>, Losses)> {
        let losses = Losses::default();
        let open = |name| {
            let path = folder.join(name);
            let open = |pages| read_file(&path, INSPECTION_CACHE, pages).map_err(|error| cannot_open(&path, error));
            let beyond_repair = || damaged(format!("{} cannot be opened: restore a backup", path.display()));
            open(Pages::Verified).or_else(|_| {
                losses.note(damaged(format!("{} has pages that do not match their checksums", path.display())));
                open(Pages::Trusted).map_err(|_| beyond_repair())
            })
        };
        let (ours, tables, database) = unless_it_panics(|| {
            let database = open(TABLES_FILE)?;
            Ok::<_, Error>((identity(&database)?, Tables::of(&database), Doubtful(Some(database))))
        })?;
        ours.check_format()?;
        let mut journal = Journal::new();
        losses.unless_lost(|| {
            let database = open(JOURNAL_FILE)?;
            ours.check_pair(&identity(&database)?)?;
            copy_journal(&database.begin_read()?, &mut journal)
        });
        let snapshot = Snapshot { tables: Arc::new(tables?), journal, salvage: Some((losses.clone(), database)) };
        Ok((Arc::new(snapshot), losses))
    }
}
