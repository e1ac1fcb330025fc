//! A page holds every row of a range of keys, and a partition's pages cover all keys without a gap. So the database
//! handles one row for dozens of ours, and a cached page also tells which keys do not exist.
//!
//! Its bytes: a checksum, the lengths of the next two parts, the end of the range, the rows' heads, their values.
//! The checksum leaves out the values, which have their own, so that a damaged one spoils nothing else.

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::{
    model::Result,
    store::{Key, PartitionId, damaged},
};

/// Above every key.
pub const END: &[u8] = &[0xff];
/// Two fit one of PostgreSQL's blocks.
const PAGE_BYTES: usize = 3900;
/// A larger value has a row of its own in the database, and the page holds its digest.
const LARGEST_INLINE: usize = 32 << 10;
const PAGE_HEAD: usize = 16;
/// The lengths of the key and the value, and the value's checksum. The key follows.
const ROW_HEAD: usize = 12;

pub type Digest = [u8; 16];

pub fn digest(value: &[u8]) -> Digest {
    xxh3_128(value).to_le_bytes()
}

pub fn is_large(length: usize) -> bool {
    length > LARGEST_INLINE
}

/// Covers the key too, so that a value under the wrong key is noticed.
pub fn checksum(partition: PartitionId, key: &[u8], value: &[u8]) -> u64 {
    xxh3_64_with_seed(value, xxh3_64_with_seed(key, partition))
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub key: &'a [u8],
    /// Of the value.
    pub length: usize,
    checksum: u32,
    /// The value, or a large one's digest.
    inline: &'a [u8],
}

impl<'a> Row<'a> {
    pub fn new(partition: PartitionId, key: &'a [u8], length: usize, inline: &'a [u8]) -> Self {
        Self { key, length, checksum: checksum(partition, key, inline) as u32, inline }
    }

    /// `None` if `heads` or `values` end too soon.
    fn read(mut heads: &'a [u8], values: &'a [u8]) -> Option<Self> {
        let mut number = || heads.try_get_u32_le().ok();
        let (key_length, length, checksum) = (number()? as usize, number()? as usize, number()?);
        let inline = values.get(..if is_large(length) { size_of::<Digest>() } else { length })?;
        Some(Self { key: heads.get(..key_length)?, length, checksum, inline })
    }

    pub fn verified(&self, partition: PartitionId) -> Result<&'a [u8]> {
        if checksum(partition, self.key, self.inline) as u32 != self.checksum {
            return Err(damaged(format!("wrong checksum at the key {}", self.key.escape_ascii())));
        }
        Ok(self.inline)
    }
}

/// Where a row's head and its value start.
type Slot = (u32, u32);

pub struct Page {
    pub partition: PartitionId,
    pub low: Key,
    /// The first key that it does not cover.
    pub high: Key,
    pub bytes: Vec<u8>,
    slots: Vec<Slot>,
}

impl Page {
    /// What a partition consists of before its first fold.
    pub fn first(partition: PartitionId) -> Self {
        Self::build(partition, &[], END, &[], &[])
    }

    fn build(partition: PartitionId, low: &[u8], high: &[u8], heads: &[u8], values: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(PAGE_HEAD + high.len() + heads.len() + values.len());
        bytes.put_u64_le(0);
        bytes.put_u32_le(high.len() as u32);
        bytes.put_u32_le(heads.len() as u32);
        bytes.put_slice(high);
        bytes.put_slice(heads);
        let sum = checksum(partition, low, &bytes[8..]);
        bytes[..8].copy_from_slice(&sum.to_le_bytes());
        bytes.put_slice(values);
        Self::parse(partition, low, bytes).expect("it was just made")
    }

    /// `None` if it is damaged.
    pub fn parse(partition: PartitionId, low: &[u8], bytes: Vec<u8>) -> Option<Self> {
        let mut head = bytes.get(..PAGE_HEAD)?;
        let (sum, heads_at) = (head.get_u64_le(), PAGE_HEAD + head.get_u32_le() as usize);
        let values_at = heads_at + head.get_u32_le() as usize;
        if checksum(partition, low, bytes.get(8..values_at)?) != sum {
            return None;
        }
        let (mut slots, mut head, mut value) = (Vec::new(), heads_at, values_at);
        while head < values_at {
            let row = Row::read(&bytes[head..values_at], &bytes[value..])?;
            slots.push((head as u32, value as u32));
            (head, value) = (head + ROW_HEAD + row.key.len(), value + row.inline.len());
        }
        slots.shrink_to_fit();
        Some(Self { partition, low: low.into(), high: bytes[PAGE_HEAD..heads_at].into(), bytes, slots })
    }

    pub fn covers(&self, key: &[u8]) -> bool {
        *self.low <= *key && *key < *self.high
    }

    pub fn memory(&self) -> usize {
        2 * size_of::<Self>() + self.bytes.len() + size_of_val(&self.slots[..])
    }

    fn row(&self, (head, value): Slot) -> Row<'_> {
        Row::read(&self.bytes[head as usize..], &self.bytes[value as usize..]).expect("parsing has read every row")
    }

    pub fn rows_from(&self, key: &[u8]) -> impl Iterator<Item = Row<'_>> + use<'_> {
        let first = self.slots.partition_point(|slot| self.row(*slot).key < key);
        self.slots[first..].iter().map(|slot| self.row(*slot))
    }

    pub fn find(&self, key: &[u8]) -> Option<Row<'_>> {
        self.rows_from(key).next().filter(|row| row.key == key)
    }
}

/// Rows in key order, on their way into pages.
#[derive(Default)]
pub struct Draft {
    heads: Vec<u8>,
    values: Vec<u8>,
    /// Where each row's head and value end.
    ends: Vec<(usize, usize)>,
}

impl Draft {
    pub fn push(&mut self, row: Row) {
        self.heads.put_u32_le(row.key.len() as u32);
        self.heads.put_u32_le(row.length as u32);
        self.heads.put_u32_le(row.checksum);
        self.heads.put_slice(row.key);
        self.values.put_slice(row.inline);
        self.ends.push((self.heads.len(), self.values.len()));
    }

    fn bytes(&self) -> usize {
        self.heads.len() + self.values.len()
    }

    /// It should take in the page after it.
    pub fn is_meagre(&self) -> bool {
        self.bytes() < PAGE_BYTES / 4
    }

    /// Pages of about the same size that together cover `low..high`.
    pub fn into_pages(self, partition: PartitionId, low: &[u8], high: &[u8]) -> Vec<Page> {
        let even_share = self.bytes().div_ceil(self.bytes().div_ceil(PAGE_BYTES).max(1));
        let (mut pages, mut low, mut start) = (Vec::new(), low, (0, 0));
        for pair in self.ends.windows(2) {
            let (end, next_end) = (pair[0], pair[1]);
            let size = |end: (usize, usize)| end.0 + end.1 - start.0 - start.1;
            if size(end) >= even_share || size(next_end) > PAGE_BYTES {
                let next_key = &self.heads[end.0 + ROW_HEAD..next_end.0];
                let (heads, values) = (&self.heads[start.0..end.0], &self.values[start.1..end.1]);
                pages.push(Page::build(partition, low, next_key, heads, values));
                (low, start) = (next_key, end);
            }
        }
        pages.push(Page::build(partition, low, high, &self.heads[start.0..], &self.values[start.1..]));
        pages
    }
}
