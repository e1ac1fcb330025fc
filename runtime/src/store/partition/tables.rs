//! A partition's rows in the tables, with a copy in memory of each key space that is small and often read, and a
//! [`Filter`] for each large one that is often asked for rows that it lacks.
//!
//! Most looks at a queue ask for a row that is not there, which no cache of rows can answer and a whole copy can.

use std::{
    cell::{Cell, OnceCell, RefCell},
    sync::Arc,
};

use bytes::Bytes;

use super::filter::Filter;
use crate::{
    model::Result,
    store::{KEY_SPACES, Key, Layer, PartitionId, Store, after, layer::Value},
};

/// By then a copy costs less than the reads have, even if the space turns out too large.
const READS_BEFORE_COPY: u32 = 2048;
const MOST_ROWS: usize = 4096;
const MOST_BYTES: usize = 256 << 10;
const MISSES_BEFORE_FILTER: u64 = 4096;
/// While a filter is being filled, every so many misses pay for one stretch of the tables.
const MISSES_PER_STRETCH: u64 = 16;
const STRETCH: usize = 512;

pub struct Tables {
    id: PartitionId,
    store: Arc<dyn Store>,
    spaces: [Space; KEY_SPACES],
    misses: RefCell<[Misses; KEY_SPACES]>,
}

#[derive(Default)]
struct Misses {
    count: u64,
    filter: Option<Box<Filter>>,
}

#[derive(Default)]
struct Space {
    reads: Cell<u32>,
    /// `None` if it is too large.
    copy: OnceCell<Option<Box<Layer>>>,
}

impl Tables {
    pub fn new(store: Arc<dyn Store>, id: PartitionId) -> Self {
        Self { id, store, spaces: Default::default(), misses: RefCell::default() }
    }

    /// A fold has changed the tables. Until now its layer has hidden what differs.
    pub fn forget(&mut self) {
        self.spaces = Default::default();
    }

    fn copy(&self, key: &[u8]) -> Option<&Layer> {
        let number = *key.first()?;
        let space = self.spaces.get(usize::from(number))?;
        if space.reads.get() < READS_BEFORE_COPY {
            space.reads.update(|reads| reads + 1);
            return None;
        }
        space.copy.get_or_init(|| self.read_space(number)).as_deref()
    }

    /// An error is left for the read that it concerns.
    fn read_space(&self, number: u8) -> Option<Box<Layer>> {
        let (mut copy, mut from) = (Box::<Layer>::default(), Key::from_slice(&[number]));
        let (mut rows, mut bytes) = (0, 0);
        while rows < MOST_ROWS && bytes < MOST_BYTES {
            let stretch = self.store.scan(self.id, &[number], &from, STRETCH).ok()?;
            let Some((last, _)) = stretch.last() else { return Some(copy) };
            (from, rows) = (after(last), rows + stretch.len());
            for (key, value) in &stretch {
                bytes += key.len() + value.len();
                copy.set(key, Some(value.into()), || Result::<_>::Ok(None)).ok()?;
            }
        }
        None
    }

    /// The key may be folded into the tables from now on.
    pub fn expect(&mut self, key: &[u8]) {
        self.misses.get_mut()[Layer::space(key)].filter.iter_mut().for_each(|filter| filter.add(key));
    }

    fn rules_out(&self, key: &[u8]) -> bool {
        self.misses.borrow()[Layer::space(key)].filter.as_ref().is_some_and(|filter| filter.rules_out(key))
    }

    /// Works on the space's filter. PostgreSQL's pages are fetched ahead of a command instead.
    fn note_miss(&self, key: &[u8], unfolded: [Option<&Layer>; 2]) {
        let (space, mut all) = (Layer::space(key) as u8, self.misses.borrow_mut());
        let Misses { count, filter } = &mut all[usize::from(space)];
        *count += 1;
        if *count == MISSES_BEFORE_FILTER || filter.as_ref().is_some_and(|filter| filter.is_full()) {
            let new = filter.take().map_or(Some(Filter::new(space)), |full| full.successor(space));
            *filter = new.filter(|_| self.store.shared().is_none()).map(|mut filter| {
                let prefix = [space];
                let changes = unfolded.into_iter().flatten().flat_map(|layer| layer.range(&prefix, &prefix));
                changes.for_each(|(key, _)| filter.inherit(key));
                Box::new(filter)
            });
        }
        if let Some(filter) = filter.as_mut().filter(|filter| filter.knows_below[0] == space)
            && count.is_multiple_of(MISSES_PER_STRETCH)
            // An error is left for the read that it concerns.
            && let Ok(rows) = self.store.scan(self.id, &[space], &filter.knows_below, STRETCH)
        {
            filter.learn(space, rows.iter().map(|(key, _)| key));
        }
    }

    /// `unfolded` holds every change that is not yet in the tables.
    pub fn find<T>(
        &self,
        key: &[u8],
        unfolded: [Option<&Layer>; 2],
        look: impl FnOnce(Value) -> T,
    ) -> Result<Option<T>> {
        if let Some(copy) = self.copy(key) {
            return Ok(copy.get(key).flatten().map(look));
        }
        let stored = if self.rules_out(key) { None } else { self.store.get(self.id, key)? };
        if stored.is_none() {
            self.note_miss(key, unfolded);
        }
        Ok(stored.as_ref().map(Value::from).map(look))
    }

    pub fn length(&self, key: &[u8]) -> Result<Option<usize>> {
        match self.copy(key) {
            Some(copy) => Ok(copy.get(key).flatten().map(|value| value.len())),
            None if self.rules_out(key) => Ok(None),
            None => self.store.length(self.id, key),
        }
    }

    /// As [`Store::scan`].
    pub fn scan(&self, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>> {
        let Some(copy) = self.copy(prefix) else { return self.store.scan(self.id, prefix, from, limit) };
        let rows = copy.range(prefix, from).take(limit);
        Ok(rows.filter_map(|(key, value)| Some((Key::from_slice(key), value?.to_bytes()))).collect())
    }
}
