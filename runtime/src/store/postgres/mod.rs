//! The store in PostgreSQL, which several nodes share. Each partition is leased to one of them at a time, and every
//! write is one statement that checks this. Rows are packed into pages, which their owner caches.

mod cache;
mod fold;
mod lease;
mod link;
mod page;
mod roster;
mod schema;
mod tables;
mod url;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

pub use self::{
    lease::{Applicant, NodeId},
    roster::{Member, Roster},
    url::StoreUrl,
};
use self::{
    lease::{Lease, fenced, numbers},
    link::{Fuse, Link},
    tables::{KEYS_AT_ONCE, Tables, Wish},
    url::Target,
};
use super::{Fold, Group, Key, PartitionId, Position, Store};
use crate::model::{Result, error::refuse};

/// What an index in PostgreSQL takes, with room to spare.
pub const LONGEST_KEY: usize = 2600;
/// Reads hold up no other node, so a large one may take longer than a lease.
const BULK_TIMEOUT: Duration = Duration::from_secs(60);
/// The most that one statement appends, unless a single group is larger.
const APPEND_BYTES: usize = 4 << 20;
/// A backup reads each page once.
const SNAPSHOT_CACHE: usize = 8 << 20;

const APPEND: &str = fenced!(
    "appended AS (
        INSERT INTO journal SELECT * FROM unnest($3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[])
        WHERE (TABLE fence)
    )"
);

/// At most about this much, since a page can hold 32 KiB.
const ERASED_BYTES: usize = 64 << 20;
const ERASE_SOME: &str = fenced!(
    "some_pages AS (
        DELETE FROM pages WHERE partition = $3 AND (TABLE fence)
        AND low = ANY (ARRAY(SELECT low FROM pages WHERE partition = $3 ORDER BY low LIMIT 2000))
    ), some_values AS (
        DELETE FROM large_values WHERE partition = $3 AND (TABLE fence)
        AND key = ANY (ARRAY(SELECT key FROM large_values WHERE partition = $3 ORDER BY key LIMIT 16))
    ), all_records AS (
        DELETE FROM journal WHERE partition = $3 AND (TABLE fence)
    ), the_position AS (
        DELETE FROM folded WHERE partition = $3 AND (TABLE fence)
    ), the_stamp AS (
        DELETE FROM stamps WHERE partition = $3 AND (TABLE fence)
    )"
);
const HAS_ROWS: &str =
    "SELECT EXISTS (SELECT FROM pages WHERE partition = $1) OR EXISTS (SELECT FROM large_values WHERE partition = $1)";

pub struct PostgresStore {
    target: Target,
    fuse: Fuse,
    lease: Lease,
    tables: Arc<Tables>,
    wishes: mpsc::Sender<Wish>,
    appends: Link,
    folds: Link,
}

impl PostgresStore {
    /// Makes or migrates the tables, and joins the nodes that use them. It has no partition yet.
    pub fn open(url: &StoreUrl, applicant: &Applicant, cache_bytes: usize) -> Result<Self> {
        let (target, fuse) = (url.target()?, Fuse::default());
        let lease = Lease::begin(&target, applicant, &fuse)?;
        let timeout = lease::transaction_timeout(applicant.lease);
        let link = |purpose, timeout| Link::open(&target, purpose, timeout, &fuse);
        let (quick, bulk) = (link("reads", timeout)?, link("bulk reads", BULK_TIMEOUT)?);
        let (appends, folds) = (link("journal", timeout)?, link("checkpoints", timeout)?);
        let tables = Arc::new(Tables::new(quick.into(), bulk.into(), cache_bytes));
        Ok(Self { wishes: tables.grant_wishes(), target, fuse, lease, tables, appends, folds })
    }

    /// A [snapshot](Store::snapshot) for a process that is no node. It changes nothing, and nodes may be running.
    pub fn inspect(url: &StoreUrl, cache_bytes: usize) -> Result<Arc<dyn Store>> {
        Snapshot::take(&url.target()?, cache_bytes)
    }

    /// Those of `keys` that a read would have to ask the database for.
    pub fn uncached(&self, partition: PartitionId, keys: impl Iterator<Item = Key>) -> Vec<Key> {
        keys.filter(|key| self.tables.cache.get(partition, key).is_none()).collect()
    }

    /// Brings their pages into the cache, in round trips that all who ask at the same time share.
    pub async fn prefetch(&self, partition: PartitionId, keys: &[Key]) {
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let (done, granted) = oneshot::channel();
            if self.wishes.send(Wish(partition, keys.to_vec(), done)).await.is_ok() {
                tokio::time::timeout(BULK_TIMEOUT, granted).await.ok();
            }
        }
    }

    fn append_together(&self, groups: &[Group], bytes: usize) -> Result<()> {
        let partitions = numbers(groups.iter().map(|group| group.partition));
        let positions = numbers(groups.iter().map(|group| group.position));
        let checksum = |group: &Group| tables::record_checksum(group.partition, group.position, &group.record);
        let (checksums, records): (Vec<_>, Vec<_>) =
            groups.iter().map(|group| (checksum(group), &group.record[..])).unzip();
        self.write_fenced(&self.appends, &partitions, bytes, APPEND, &[&partitions, &positions, &checksums, &records])
    }
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        self.leave();
    }
}

/// The methods of [`Store`] that only read.
macro_rules! reads_from_tables {
    () => {
        fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Bytes>> {
            self.tables.get(partition, key)
        }

        fn length(&self, partition: PartitionId, key: &[u8]) -> Result<Option<usize>> {
            self.tables.length(partition, key)
        }

        fn scan(&self, partition: PartitionId, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
            self.tables.scan(partition, prefix, from, limit)
        }

        fn replay(&self, partition: PartitionId, apply: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Position> {
            self.tables.replay(partition, apply)
        }

        fn folds_in_steps(&self) -> bool {
            true
        }
    };
}

impl Store for PostgresStore {
    reads_from_tables!();

    fn append(&self, groups: &[Group]) -> Result<()> {
        let (mut first, mut bytes) = (0, 0);
        for (index, group) in groups.iter().enumerate() {
            bytes += group.record.len();
            if bytes >= APPEND_BYTES || index + 1 == groups.len() {
                self.append_together(&groups[first..=index], bytes)?;
                (first, bytes) = (index + 1, 0);
            }
        }
        Ok(())
    }

    fn fold(&self, folds: &[Fold]) -> Result<()> {
        self.fold_in_steps(folds)
    }

    /// The last step of the fold has done it.
    fn trim(&self, _: PartitionId, _: Position) -> Result<()> {
        Ok(())
    }

    fn erase(&self, partition: PartitionId) -> Result<()> {
        let id = partition as i64;
        loop {
            self.write_fenced(&self.folds, &[id], ERASED_BYTES, ERASE_SOME, &[&id])?;
            self.tables.cache.forget(partition);
            if !self.folds.row(HAS_ROWS, &[&id])?.try_get(0)? {
                return Ok(());
            }
        }
    }

    fn snapshot(&self) -> Result<Arc<dyn Store>> {
        Snapshot::take(&self.target, SNAPSHOT_CACHE)
    }

    fn check_lease(&self) -> Result<()> {
        self.lease.check()
    }

    fn shared(&self) -> Option<&PostgresStore> {
        Some(self)
    }
}

/// All partitions as one transaction sees them. It takes no row locks, and so needs no lease.
struct Snapshot {
    tables: Tables,
}

impl Snapshot {
    fn take(target: &Target, cache_bytes: usize) -> Result<Arc<dyn Store>> {
        let link = Arc::new(Link::open(target, "snapshot", BULK_TIMEOUT, &Fuse::default())?);
        link.run(&link::set_timeouts(Duration::ZERO))?;
        // A frozen node must not keep vacuum waiting for ever.
        link.run("SET idle_in_transaction_session_timeout = '15min'")?;
        link.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
        if !schema::missing_migrations(&link, &target.schema)?.is_empty() {
            refuse!(NotFound, "the schema `{}` holds no store in the format of this Tidegate", target.schema);
        }
        Ok(Arc::new(Self { tables: Tables::new(link.clone(), link, cache_bytes) }))
    }
}

fn read_only<T>() -> Result<T> {
    refuse!(WrongState, "a snapshot can only be read")
}

impl Store for Snapshot {
    reads_from_tables!();

    fn append(&self, _: &[Group]) -> Result<()> {
        read_only()
    }

    fn fold(&self, _: &[Fold]) -> Result<()> {
        read_only()
    }

    fn trim(&self, _: PartitionId, _: Position) -> Result<()> {
        read_only()
    }

    fn erase(&self, _: PartitionId) -> Result<()> {
        read_only()
    }

    fn snapshot(&self) -> Result<Arc<dyn Store>> {
        read_only()
    }
}
