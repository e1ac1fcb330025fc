//! Reading from PostgreSQL: rows through the cache of pages, and the journal.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{
    cache::Cache,
    link::{Link, RUNTIME, blocking},
    page::{self, Digest, END, Page, Row},
};
use crate::{
    model::{Code, Result},
    store::{KEY_SPACES, Key, PartitionId, Position, damaged},
};

const SCAN_BYTES: usize = 1 << 20;
/// Large values get this part of the cache.
const VALUES_SHARE: usize = 4;
pub const KEYS_AT_ONCE: usize = 1024;

/// The pages that should cover some keys.
const COVERING: &str = "
    SELECT partition, low, page FROM (
        SELECT DISTINCT partition, (
            SELECT low FROM pages WHERE partition = wanted.partition AND low <= key ORDER BY low DESC LIMIT 1
        ) FROM unnest($1::bigint[], $2::bytea[]) wanted (partition, key)
    ) found JOIN pages USING (partition, low)";
const FOLLOWING: &str =
    "SELECT partition, low, page FROM pages WHERE partition = $1 AND low >= $2 ORDER BY low LIMIT 32";
/// Records from a position on: one, or as many as start within 4 MB.
const RECORDS: &str = "
    SELECT position, checksum, record FROM (
        SELECT *, sum(length(record)) OVER (ORDER BY position) - length(record) AS before
        FROM journal WHERE partition = $1 AND position > $2 ORDER BY position LIMIT 1000
    ) next WHERE before < 4000000 ORDER BY position";

#[derive(Clone)]
struct ByLength;

impl quick_cache::Weighter<Digest, Bytes> for ByLength {
    fn weight(&self, _: &Digest, value: &Bytes) -> u64 {
        value.len() as u64
    }
}

/// Keys whose pages someone will soon need. Dropping the sender tells that they have come.
pub struct Wish(pub PartitionId, pub Vec<Key>, pub oneshot::Sender<()>);

pub struct Tables {
    pub cache: Cache,
    values: quick_cache::sync::Cache<Digest, Bytes, ByLength>,
    /// For the few pages that a command waits for.
    quick: Arc<Link>,
    /// For all that may take long.
    bulk: Arc<Link>,
    /// Where the last read in each key space ended. A miss just there is taken for a walk, which is read ahead of.
    read_up_to: Mutex<[(PartitionId, Key); KEY_SPACES]>,
    /// Held by each step of a fold until the cache has caught up with it.
    pub stepping: Mutex<()>,
}

impl Tables {
    pub fn new(quick: Arc<Link>, bulk: Arc<Link>, cache_bytes: usize) -> Self {
        let for_values = cache_bytes / VALUES_SHARE;
        Self {
            cache: Cache::new(cache_bytes - for_values),
            values: quick_cache::sync::Cache::with_weighter(16, for_values as u64, ByLength),
            quick,
            bulk,
            read_up_to: Mutex::default(),
            stepping: Mutex::new(()),
        }
    }

    /// Damaged pages are left out, for whoever needs one to miss it.
    fn keep(&self, version: u64, rows: &[tokio_postgres::Row]) -> Vec<Arc<Page>> {
        let parse = |row: &tokio_postgres::Row| {
            Page::parse(row.try_get::<_, i64>(0).ok()? as PartitionId, row.try_get(1).ok()?, row.try_get(2).ok()?)
        };
        let pages: Vec<_> = rows.iter().filter_map(parse).map(Arc::new).collect();
        self.cache.offer(version, &pages);
        pages
    }

    /// Brings the pages of `keys` into the cache in one round trip.
    pub fn load(&self, partition: PartitionId, keys: &[&[u8]]) -> Result<Vec<Arc<Page>>> {
        let (version, link) = (self.cache.version(), if keys.len() == 1 { &self.quick } else { &self.bulk });
        Ok(self.keep(version, &link.query(COVERING, &[&vec![partition as i64; keys.len()], &keys])?))
    }

    /// Starts a task that serves all wishes that have gathered during its last round trip with the next.
    pub fn grant_wishes(self: &Arc<Self>) -> mpsc::Sender<Wish> {
        let (tables, (sender, mut receiver)) = (self.clone(), mpsc::channel::<Wish>(KEYS_AT_ONCE));
        RUNTIME.spawn(async move {
            while let Some(first) = receiver.recv().await {
                let (mut count, mut wishes) = (first.1.len(), vec![first]);
                while count < KEYS_AT_ONCE
                    && let Ok(wish) = receiver.try_recv()
                {
                    count += wish.1.len();
                    wishes.push(wish);
                }
                let wanted = wishes.iter().flat_map(|Wish(id, keys, _)| keys.iter().map(|key| (*id as i64, &key[..])));
                let ((partitions, keys), version): ((Vec<_>, Vec<_>), _) = (wanted.unzip(), tables.cache.version());
                // After a failure, each command reads for itself and meets the error there.
                if let Ok(rows) = tables.bulk.ask(COVERING, &[&partitions, &keys]).await {
                    tables.keep(version, &rows);
                }
                wishes.into_iter().for_each(|Wish(_, _, done)| _ = done.send(()));
            }
        });
        sender
    }

    pub fn page(&self, partition: PartitionId, key: &[u8]) -> Result<Arc<Page>> {
        if let Some(page) = self.cache.get(partition, key) {
            return Ok(page);
        }
        let (id, version) = (partition as i64, self.cache.version());
        let Some(page) = self.load(partition, &[key])?.pop().filter(|page| page.covers(key)) else {
            if self.quick.row("SELECT EXISTS (SELECT FROM pages WHERE partition = $1)", &[&id])?.try_get(0)? {
                return Err(damaged(format!("the page of the key {} is lost or unreadable", key.escape_ascii())));
            }
            let first = Arc::new(Page::first(partition));
            self.cache.offer(version, std::slice::from_ref(&first));
            return Ok(first);
        };
        let space = key.first().map_or(0, |space| usize::from(*space) % KEY_SPACES);
        let (is_walk, mut end) = (self.read_up_to.lock()[space] == (partition, page.low.clone()), page.high.clone());
        if is_walk {
            let ahead = self.keep(self.cache.version(), &self.quick.query(FOLLOWING, &[&id, &&end[..]])?);
            end = ahead.last().map_or(end, |last| last.high.clone());
        }
        self.read_up_to.lock()[space] = (partition, end);
        Ok(page)
    }

    fn value(&self, partition: PartitionId, row: Row) -> Result<Bytes> {
        let inline = row.verified(partition)?;
        if !page::is_large(row.length) {
            return Ok(Bytes::copy_from_slice(inline));
        }
        let digest: Digest = inline.try_into().map_err(damaged)?;
        if let Some(value) = self.values.get(&digest) {
            return Ok(value);
        }
        let sql = "SELECT value FROM large_values WHERE partition = $1 AND key = $2";
        let found = self.bulk.query(sql, &[&(partition as i64), &row.key])?;
        let value = found.first().map(|found| found.try_get::<_, Vec<u8>>(0)).transpose()?.unwrap_or_default();
        if page::digest(&value) != digest {
            return Err(damaged(format!("wrong checksum at the key {}", row.key.escape_ascii())));
        }
        let value = Bytes::from(value);
        self.values.insert(digest, value.clone());
        Ok(value)
    }

    /// A read of several statements can straddle a step of a fold, which looks like damage until it is tried again.
    fn steadily<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        match read() {
            Err(error) if error.code == Code::Damaged => blocking(|| (self.stepping.lock(), read()).1),
            outcome => outcome,
        }
    }

    pub fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Bytes>> {
        self.steadily(|| self.page(partition, key)?.find(key).map(|row| self.value(partition, row)).transpose())
    }

    pub fn length(&self, partition: PartitionId, key: &[u8]) -> Result<Option<usize>> {
        self.steadily(|| Ok(self.page(partition, key)?.find(key).map(|row| row.length)))
    }

    pub fn scan(&self, partition: PartitionId, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
        self.steadily(|| {
            let (mut found, mut bytes, mut from) = (Vec::new(), 0, Key::from_slice(from.max(prefix)));
            while from.starts_with(prefix) && *from < *END && found.len() < limit {
                let page = self.page(partition, &from)?;
                for row in page.rows_from(&from).take(limit - found.len()) {
                    if bytes > SCAN_BYTES || !row.key.starts_with(prefix) {
                        return Ok(found);
                    }
                    bytes += row.length;
                    found.push((row.key.into(), self.value(partition, row)?));
                }
                from = page.high.clone();
            }
            Ok(found)
        })
    }

    pub fn replay(&self, partition: PartitionId, apply: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Position> {
        let id = partition as i64;
        let folded = "SELECT coalesce((SELECT position FROM folded WHERE partition = $1), 0)";
        let mut last: i64 = self.bulk.row(folded, &[&id])?.try_get(0)?;
        loop {
            let rows = self.bulk.query(RECORDS, &[&id, &last])?;
            if rows.is_empty() {
                return Ok(last as Position);
            }
            for row in rows {
                last += 1;
                let (position, sum, record): (i64, i64, &[u8]) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
                if position != last || sum != record_checksum(partition, last as Position, record) {
                    return Err(damaged(format!("the journal's record at position {last} is lost or unreadable")));
                }
                apply(record)?;
            }
        }
    }
}

pub fn record_checksum(partition: PartitionId, position: Position, record: &[u8]) -> i64 {
    page::checksum(partition, &position.to_be_bytes(), record) as i64
}
