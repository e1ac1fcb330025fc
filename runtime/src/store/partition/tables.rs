//! A partition's rows in the tables, with a copy in memory of each key space that is small and often read.
//!
//! Most looks at a queue ask for a row that is not there, which no cache of rows can answer and a whole copy can.

use std::{
    cell::{Cell, OnceCell},
    sync::Arc,
};

use bytes::Bytes;

use crate::{
    model::Result,
    store::{KEY_SPACES, Key, Layer, PartitionId, Store, after, layer::Value},
};

/// By then a copy costs less than the reads have, even if the space turns out too large.
const READS_BEFORE_COPY: u32 = 2048;
const MOST_ROWS: usize = 4096;
const MOST_BYTES: usize = 256 << 10;

pub struct Tables {
    id: PartitionId,
    store: Arc<dyn Store>,
    spaces: [Space; KEY_SPACES],
}

#[derive(Default)]
struct Space {
    reads: Cell<u32>,
    /// `None` if it is too large.
    copy: OnceCell<Option<Box<Layer>>>,
}

impl Tables {
    pub fn new(store: Arc<dyn Store>, id: PartitionId) -> Self {
        Self { id, store, spaces: Default::default() }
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
            let stretch = self.store.scan(self.id, &[number], &from, 512).ok()?;
            let Some((last, _)) = stretch.last() else { return Some(copy) };
            (from, rows) = (after(last), rows + stretch.len());
            for (key, value) in &stretch {
                bytes += key.len() + value.len();
                copy.set(key, Some(value.into()), || Result::<_>::Ok(None)).ok()?;
            }
        }
        None
    }

    pub fn find<T>(&self, key: &[u8], look: impl FnOnce(Value) -> T) -> Result<Option<T>> {
        Ok(match self.copy(key) {
            Some(copy) => copy.get(key).flatten().map(look),
            None => self.store.get(self.id, key)?.as_ref().map(Value::from).map(look),
        })
    }

    pub fn length(&self, key: &[u8]) -> Result<Option<usize>> {
        match self.copy(key) {
            Some(copy) => Ok(copy.get(key).flatten().map(|value| value.len())),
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
