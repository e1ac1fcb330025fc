//! Changes that are in memory and not yet in the tables.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Bound,
};

use bytes::Bytes;

use super::{KEY_SPACES, Key};

struct Change {
    /// `None` hides the row below.
    value: Option<Bytes>,
    /// There is no row below, so a deletion needs no trace. A unit that comes and goes between two checkpoints
    /// therefore leaves nothing of its queue entries.
    is_new: bool,
}

/// One map for each key space keeps the busy, small ones quick to search.
#[derive(Default)]
pub struct Layer([BTreeMap<Key, Change>; KEY_SPACES]);

impl Layer {
    fn space(key: &[u8]) -> usize {
        key.first().map_or(0, |&space| usize::from(space) % KEY_SPACES)
    }

    /// `Some(None)` if the key is deleted here.
    pub fn get(&self, key: &[u8]) -> Option<Option<&Bytes>> {
        self.0[Self::space(key)].get(key).map(|change| change.value.as_ref())
    }

    /// Sets or deletes a row and returns the length of the value that it had. `length_below` is asked only if this
    /// layer does not know.
    pub fn set<E>(
        &mut self,
        key: Key,
        value: Option<Bytes>,
        length_below: impl FnOnce(&[u8]) -> Result<Option<usize>, E>,
    ) -> Result<Option<usize>, E> {
        Ok(match self.0[Self::space(&key)].entry(key) {
            Entry::Occupied(entry) if value.is_none() && entry.get().is_new => {
                entry.remove().value.map(|old| old.len())
            }
            Entry::Occupied(mut entry) => std::mem::replace(&mut entry.get_mut().value, value).map(|old| old.len()),
            Entry::Vacant(entry) => {
                let below = length_below(entry.key())?;
                if value.is_some() || below.is_some() {
                    entry.insert(Change { value, is_new: below.is_none() });
                }
                below
            }
        })
    }

    /// The changes from `from` on that start with `prefix`.
    pub fn range<'a>(
        &'a self,
        prefix: &'a [u8],
        from: &[u8],
    ) -> impl Iterator<Item = (&'a Key, Option<&'a Bytes>)> + use<'a> {
        let changes = self.0[Self::space(prefix)].range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        changes.take_while(move |(key, _)| key.starts_with(prefix)).map(|(key, change)| (key, change.value.as_ref()))
    }

    /// Every change in key order, and whether its key is new.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, Option<&Bytes>, bool)> {
        self.0.iter().flatten().map(|(key, change)| (key, change.value.as_ref(), change.is_new))
    }
}
