//! Changes that are in memory and not yet in the tables.
//!
//! Every unit makes a dozen changes, and a checkpoint frees them all on another thread. So they are packed into
//! [`Leaf`]s, which costs no allocation for each and few comparisons of whole keys.

mod leaf;

use bytes::Bytes;

use self::leaf::Leaf;
pub use self::leaf::Value;
use super::{KEY_SPACES, Key};

/// One run of leaves for each key space keeps the busy, small ones quick to search.
#[derive(Default)]
pub struct Layer([Space; KEY_SPACES]);

#[derive(Default)]
struct Space {
    /// Only a sole leaf can be empty.
    leaves: Vec<Leaf>,
    /// The least key that each leaf after the first may hold.
    starts: Vec<Key>,
}

impl Space {
    /// Rising keys come to the last leaves, so it looks there first.
    fn leaf_of(&self, key: &[u8]) -> usize {
        match self.starts.split_last() {
            Some((last, others)) if key < &last[..] => others.partition_point(|start| &start[..] <= key),
            _ => self.starts.len(),
        }
    }

    /// Only the last leaf is left full for rising keys. Elsewhere, falling keys would each split it again.
    fn split(&mut self, index: usize, newest: usize) {
        let (is_last, leaf) = (index == self.starts.len(), &mut self.leaves[index]);
        let upper = leaf.split(if is_last && newest + 1 == leaf.len() { newest } else { leaf.len() / 2 });
        self.starts.insert(index, Key::from_slice(upper.key(0)));
        self.leaves.insert(index + 1, upper);
    }

    fn drop_if_empty(&mut self, index: usize) {
        if self.leaves[index].len() == 0 && !self.starts.is_empty() {
            self.leaves.remove(index);
            self.starts.remove(index.saturating_sub(1));
        }
    }
}

impl Layer {
    pub(super) fn space(key: &[u8]) -> usize {
        key.first().map_or(0, |&space| usize::from(space) % KEY_SPACES)
    }

    /// `Some(None)` if the key is deleted here.
    pub fn get(&self, key: &[u8]) -> Option<Option<Value<'_>>> {
        let space = &self.0[Self::space(key)];
        let leaf = space.leaves.get(space.leaf_of(key))?;
        leaf.find(key).ok().map(|at| leaf.value(at))
    }

    /// Sets or deletes a row and returns the length of the value that it had. `length_below` is asked only if this
    /// layer does not know.
    ///
    /// If there is no row below, a deletion needs no trace. A unit that comes and goes between two checkpoints
    /// therefore leaves nothing of its queue entries.
    pub fn set<E>(
        &mut self,
        key: &[u8],
        value: Option<Value>,
        length_below: impl FnOnce() -> Result<Option<usize>, E>,
    ) -> Result<Option<usize>, E> {
        let space = &mut self.0[Self::space(key)];
        if space.leaves.is_empty() {
            space.leaves.push(Leaf::default());
        }
        let index = space.leaf_of(key);
        let leaf = &mut space.leaves[index];
        match leaf.find(key) {
            Ok(at) => {
                let before = leaf.value(at).map(|old| old.len());
                if value.is_none() && leaf.is_new(at) {
                    leaf.remove(at);
                    space.drop_if_empty(index);
                } else {
                    leaf.replace(at, value);
                }
                Ok(before)
            }
            Err(at) => {
                let below = length_below()?;
                if value.is_some() || below.is_some() {
                    leaf.insert(at, key, value, below.is_none());
                    if leaf.is_full() {
                        space.split(index, at);
                    }
                }
                Ok(below)
            }
        }
    }

    /// The changes from `from` on that start with `prefix`.
    pub fn range<'a>(
        &'a self,
        prefix: &'a [u8],
        from: &[u8],
    ) -> impl Iterator<Item = (&'a [u8], Option<Value<'a>>)> + use<'a> {
        let space = &self.0[Self::space(prefix)];
        let leaves = &space.leaves[space.leaf_of(from)..];
        let mut skipped = leaves.first().map_or(0, |leaf| leaf.find(from).unwrap_or_else(|at| at));
        let changes = leaves.iter().flat_map(move |leaf| {
            (std::mem::take(&mut skipped)..leaf.len()).map(move |at| (leaf.key(at), leaf.value(at)))
        });
        changes.take_while(move |(key, _)| key.starts_with(prefix))
    }

    /// Every change in key order, and whether its key is new.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>, bool)> {
        let leaves = self.0.iter().flat_map(|space| &space.leaves);
        leaves.flat_map(|leaf| {
            (0..leaf.len()).map(move |at| (leaf.key(at), leaf.value(at).map(Value::as_slice), leaf.is_new(at)))
        })
    }
}

impl<'a> From<&'a Bytes> for Value<'a> {
    fn from(bytes: &'a Bytes) -> Self {
        Self::Shared(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, convert::Infallible};

    use super::*;

    /// Rising numbers, long shared stems, keys that start with others, and zero bytes at the end.
    fn some_key(random: &mut fastrand::Rng, round: u64, spread: u64) -> Vec<u8> {
        let tail = Vec::from_iter((0..random.usize(..12)).map(|_| random.choice([0, 0, 1, 255]).unwrap()));
        match random.u8(..4) {
            0 => [&[1][..], &(round / 2 + random.u64(..8)).to_be_bytes()].concat(),
            1 => [&[1][..], b"a stem that is longer than a hint", &random.u64(..spread).to_be_bytes()].concat(),
            2 => [&[2][..], &tail].concat(),
            _ => [&[2][..], random.u64(..spread).to_string().as_bytes()].concat(),
        }
    }

    #[test]
    fn falling_keys_after_rising_ones_share_their_leaves() {
        let mut layer = Layer::default();
        for number in (0..127u32).chain((200..9000).rev()) {
            let set = layer.set(&number.to_be_bytes(), Some(Value::Packed(&[])), || Ok::<_, Infallible>(None));
            assert_eq!(set, Ok(None));
        }
        assert!(layer.0[0].leaves.len() < 9000 / 60);
    }

    #[test]
    fn a_layer_holds_what_an_ordered_map_holds() {
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut layer, mut model) = (Layer::default(), BTreeMap::<Vec<u8>, Option<Bytes>>::new());
            let below = |key: &[u8]| key.len().is_multiple_of(5).then_some(7);
            for round in 0..6000 {
                let is_emptying = round / 1500 % 2 == 1;
                let fresh = some_key(&mut random, round, 10 << seed);
                let key =
                    model.range(fresh.clone()..).next().filter(|_| is_emptying).map_or(fresh, |row| row.0.clone());
                let length = random.choice([0, 3, 40, 300, 5000]).unwrap();
                let value = (!is_emptying && random.u8(..4) > 0).then(|| Bytes::from(vec![round as u8; length]));
                let before = model.remove(&key).map_or(below(&key), |old| old.map(|old| old.len()));
                if value.is_some() || below(&key).is_some() {
                    model.insert(key.clone(), value.clone());
                }
                let set = layer.set(&key, value.as_ref().map(Value::from), || Ok::<_, Infallible>(below(&key)));
                assert_eq!(set, Ok(before), "seed {seed}");

                let key = some_key(&mut random, round, 10 << seed);
                assert_eq!(layer.get(&key).map(|value| value.map(Value::to_bytes)).as_ref(), model.get(&key));
                let expected = model.range(key.clone()..).map(|row| &row.0[..]).take_while(|next| next[0] == key[0]);
                assert!(layer.range(&key[..1], &key).map(|row| row.0).take(3).eq(expected.take(3)), "seed {seed}");
            }
            let expected = model.iter().map(|(key, value)| (&key[..], value.as_deref(), below(key).is_none()));
            assert!(layer.iter().eq(expected), "seed {seed}");
        }
    }
}
