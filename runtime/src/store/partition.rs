//! One tenant's view of the store: the tables, under the changes that are being folded, under the newest changes.
//! A write shows at once; whoever passes on what they read must first wait for [`Partition::position`] to be durable.

mod filter;
mod tables;

use std::{ops::ControlFlow, sync::Arc};

use bytes::Bytes;

use self::tables::Tables;
use super::{Fold, Group, Key, Layer, PartitionId, Position, Store, after, layer::Value, record};
use crate::model::Result;

/// What a row costs in a layer beyond its bytes.
const ROW_OVERHEAD: usize = 32;

const LARGEST_KEPT_BUFFER: usize = 1 << 20;

pub struct Partition {
    id: PartitionId,
    tables: Tables,
    newest: Layer,
    folding: Option<Arc<Layer>>,
    /// The record of the group that is still open.
    open: Vec<u8>,
    sealed: Vec<Group>,
    last_sealed: Position,
    unfolded_bytes: usize,
    growth: i64,
}

impl Partition {
    pub fn recover(store: Arc<dyn Store>, id: PartitionId) -> Result<Self> {
        let mut newest = Layer::default();
        let mut unfolded_bytes = 0;
        // After half a fold the tables may hold a row that the journal took for new, so its deletion must leave a trace.
        let may_be_below = store.folds_in_steps().then_some(0);
        let last_sealed = store.replay(id, &mut |record| {
            unfolded_bytes += record.len();
            record::writes(record).try_for_each(|write| {
                let record::Write { key, value, replaces } = write?;
                unfolded_bytes += ROW_OVERHEAD;
                let below = replaces.or(may_be_below);
                newest.set(key, value.map(Value::Packed), || Ok(below)).map(drop)
            })
        })?;
        Ok(Self {
            id,
            tables: Tables::new(store, id),
            newest,
            folding: None,
            open: Vec::new(),
            sealed: Vec::new(),
            last_sealed,
            unfolded_bytes,
            growth: 0,
        })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.find(key, |value| value.to_bytes())
    }

    /// Like `get`, for a look that keeps nothing.
    pub fn read<T>(&self, key: &[u8], look: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.find(key, |value| look(&value))
    }

    fn find<T>(&self, key: &[u8], look: impl FnOnce(Value) -> T) -> Result<Option<T>> {
        match self.newest.get(key).or_else(|| self.folding.as_ref()?.get(key)) {
            Some(value) => Ok(value.map(look)),
            None => self.tables.find(key, [Some(&self.newest), self.folding.as_deref()], look),
        }
    }

    /// Visits the rows that start with `prefix`, from `from` on, in key order.
    pub fn scan(
        &self,
        prefix: &[u8],
        from: &[u8],
        mut visit: impl FnMut(&Key, &Bytes) -> ControlFlow<()>,
    ) -> Result<()> {
        let from = from.max(prefix);
        let mut newest = self.newest.range(prefix, from).peekable();
        let mut folding = self.folding.iter().flat_map(|layer| layer.range(prefix, from)).peekable();
        // Most scans want one row, so the tables are read in batches that start small.
        let mut batch = 1;
        let mut stored = self.tables.scan(prefix, from, batch)?.into_iter();
        loop {
            let heads = [
                newest.peek().map(|row| row.0),
                folding.peek().map(|row| row.0),
                stored.as_slice().first().map(|row| &row.0[..]),
            ];
            let Some(key) = heads.into_iter().flatten().min().map(Key::from_slice) else { return Ok(()) };
            let changes = [newest.next_if(|row| *row.0 == *key), folding.next_if(|row| *row.0 == *key)];
            let row = stored.as_slice().first().is_some_and(|row| row.0 == key).then(|| stored.next()).flatten();
            let value = changes
                .into_iter()
                .flatten()
                .next()
                .map_or(row.as_ref().map(|row| Value::from(&row.1)), |change| change.1);
            if value.is_some_and(|value| visit(&key, &value.to_bytes()).is_break()) {
                return Ok(());
            }
            if row.is_some() && stored.len() == 0 {
                batch = (batch * 8).min(512);
                stored = self.tables.scan(prefix, &after(&key), batch)?.into_iter();
            }
        }
    }

    /// The first `limit` rows of a [`scan`](Self::scan).
    pub fn rows(&self, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
        let mut rows = Vec::new();
        if limit > 0 {
            self.scan(prefix, from, |key, value| {
                rows.push((key.clone(), value.clone()));
                if rows.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        }
        Ok(rows)
    }

    pub fn put(&mut self, key: Key, value: Bytes) -> Result<()> {
        self.write(&key, Some(Value::from(&value)), false)
    }

    /// Like `put`, for a key that is known not to exist, which saves a look into the tables.
    pub fn insert(&mut self, key: Key, value: Bytes) -> Result<()> {
        self.write(&key, Some(Value::from(&value)), true)
    }

    pub fn delete(&mut self, key: Key) -> Result<()> {
        self.write(&key, None, false)
    }

    /// `put`, or if the key `is_new` then `insert`, for a value that needs no allocation of its own.
    pub fn copy_in(&mut self, key: &[u8], value: &[u8], is_new: bool) -> Result<()> {
        self.write(key, Some(Value::Packed(value)), is_new)
    }

    fn write(&mut self, key: &[u8], value: Option<Value>, is_new: bool) -> Result<()> {
        debug_assert!(!is_new || self.get(key)?.is_none(), "{key:?} exists");
        let mut overhead = 0;
        let replaces = self.newest.set(key, value, || {
            overhead = ROW_OVERHEAD;
            match self.folding.as_ref().filter(|_| !is_new).and_then(|layer| layer.get(key)) {
                Some(value) => Ok(value.map(|value| value.len())),
                None if is_new => Ok(None),
                None => self.tables.length(key),
            }
        })?;
        if replaces.is_none() && value.is_some() {
            self.tables.expect(key);
        }
        let (start, value) = (self.open.len(), value.map(Value::as_slice));
        if replaces.is_some() || value.is_some() {
            record::Write { key, value, replaces }.append_to(&mut self.open);
            let size = |length: Option<usize>| length.map_or(0, |length| (key.len() + length) as i64);
            self.growth += size(value.map(<[u8]>::len)) - size(replaces);
            self.unfolded_bytes += self.open.len() - start + overhead;
        }
        Ok(())
    }

    /// The position that holds every write so far.
    pub fn position(&self) -> Position {
        self.last_sealed + u64::from(self.has_open_group())
    }

    pub fn has_open_group(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn has_groups(&self) -> bool {
        self.has_open_group() || !self.sealed.is_empty()
    }

    /// By how many bytes the rows have grown since the last call.
    pub fn take_growth(&mut self) -> i64 {
        std::mem::take(&mut self.growth)
    }

    /// Memory and journal space that the next fold frees.
    pub fn unfolded_bytes(&self) -> usize {
        self.unfolded_bytes
    }

    fn seal(&mut self) {
        if self.has_open_group() {
            self.last_sealed += 1;
            // A busy tenant goes on writing into the same memory. The copy is made and freed by the journal's thread.
            let keeps_buffer = self.open.capacity() <= (8 * self.open.len()).min(LARGEST_KEPT_BUFFER);
            let record = if keeps_buffer { self.open.clone() } else { std::mem::take(&mut self.open) };
            self.open.clear();
            self.sealed.push(Group { partition: self.id, position: self.last_sealed, record });
        }
    }

    /// Closes the open group and gives up all that are still to be appended.
    pub fn take_groups(&mut self) -> Vec<Group> {
        self.seal();
        std::mem::take(&mut self.sealed)
    }

    /// Sets the changes so far aside for a checkpoint, unless there are none.
    pub fn begin_fold(&mut self) -> Option<Fold> {
        assert!(self.folding.is_none(), "one checkpoint at a time");
        (std::mem::take(&mut self.unfolded_bytes) > 0).then(|| {
            self.seal();
            let changes = self.folding.insert(Arc::new(std::mem::take(&mut self.newest))).clone();
            Fold { partition: self.id, position: self.last_sealed, changes }
        })
    }

    pub fn end_fold(&mut self) {
        self.folding = None;
        self.tables.forget();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::store::RedbStore;

    /// Enough keys for a copy to be made and outgrown, and for filters to be filled and replaced during folds.
    #[test]
    fn copies_and_filters_never_hide_a_row_or_bring_one_back() {
        let folder = tempfile::tempdir().unwrap();
        let store: Arc<dyn Store> = Arc::new(RedbStore::open(&folder.path().join("store"), 1 << 24).unwrap());
        let mut db = Partition::recover(store.clone(), 1).unwrap();
        let (mut random, mut present, mut fold) = (fastrand::Rng::with_seed(1), BTreeSet::new(), None);
        for round in 1..300_000u32 {
            let (space, spread) = if round % 8 == 0 { (4, 2000) } else { (3, 1 << 19) };
            let key = Key::from_slice(&[&[space][..], &random.u32(..spread).to_le_bytes()].concat());
            assert_eq!(db.get(&key).unwrap().is_some(), present.contains(&key), "round {round}");
            if present.insert(key.clone()) {
                db.put(key, Bytes::new()).unwrap();
            } else if random.bool() {
                present.remove(&key);
                db.delete(key).unwrap();
            }
            match round % 30_000 {
                3000 => fold = db.begin_fold(),
                10_000 => store.append(&db.take_groups()).and_then(|()| store.fold(fold.as_slice())).unwrap(),
                20_000 => db.end_fold(),
                _ => {}
            }
        }
        assert!(
            db.rows(&[4], &[], usize::MAX)
                .unwrap()
                .iter()
                .map(|row| &row.0)
                .eq(present.iter().filter(|key| key[0] == 4))
        );
    }
}
