//! A Bloom filter over one large key space, which says of most keys that are not in the tables that they are not.
//! A new TID is such a key, and looking for it would read a page of its own.
//!
//! It is never stored. It is filled a stretch at a time by the lookups that it cannot answer yet.

use xxhash_rust::xxh3::xxh3_64;

use crate::store::{Key, after};

/// At 8 keys to a word, about one absent key in thirty is looked up in vain.
const KEYS_PER_WORD: usize = 8;
const FEWEST_WORDS: usize = 1 << 13;
/// 32 MiB. With more keys than that holds, a space does without.
const MOST_WORDS: usize = 1 << 22;

pub struct Filter {
    words: Vec<u64>,
    added: usize,
    /// Of those, how many were there before it.
    scanned: usize,
    /// It knows the keys of the tables below this one.
    pub knows_below: Key,
}

impl Filter {
    /// It must be given every key that is on its way into the tables, now and later.
    pub fn new(space: u8) -> Self {
        Self::with_words(space, FEWEST_WORDS)
    }

    fn with_words(space: u8, words: usize) -> Self {
        Self { words: vec![0; words], added: 0, scanned: 0, knows_below: Key::from_slice(&[space]) }
    }

    /// All of a key's bits are in one word, so that it costs one miss of the processor's cache.
    fn place(&self, key: &[u8]) -> (usize, u64) {
        let hash = xxh3_64(key);
        let bits = (0..4).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63));
        ((hash >> 32) as usize % self.words.len(), bits)
    }

    pub fn add(&mut self, key: &[u8]) {
        let (word, bits) = self.place(key);
        self.words[word] |= bits;
        self.added += 1;
    }

    /// For a key that was on its way into the tables when the filter was made.
    pub fn inherit(&mut self, key: &[u8]) {
        self.add(key);
        self.scanned += 1;
    }

    /// Takes the next keys of the tables. With none, it knows the whole space.
    pub fn learn<'a>(&mut self, space: u8, keys: impl ExactSizeIterator<Item = &'a Key>) {
        self.scanned += keys.len();
        let last = keys.inspect(|key| self.add(key)).last();
        self.knows_below = last.map_or(Key::from_slice(&[space + 1]), |last| after(last));
    }

    pub fn rules_out(&self, key: &[u8]) -> bool {
        let (word, bits) = self.place(key);
        self.words[word] & bits != bits && key < &self.knows_below[..]
    }

    pub fn is_full(&self) -> bool {
        self.added > self.words.len() * KEYS_PER_WORD
    }

    /// An empty one for a full one. It is larger only if the keys that it began with were many, so that keys which
    /// come and go do not make it grow.
    pub fn successor(&self, space: u8) -> Option<Self> {
        let words = if 4 * self.scanned > self.added { self.words.len() * 8 } else { self.words.len() };
        (words <= MOST_WORDS).then(|| Self::with_words(space, words))
    }
}
