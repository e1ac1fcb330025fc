//! A short sorted run of changes, with their keys and small values in one buffer.

use std::ops::Deref;

use bytes::Bytes;

const MOST_SLOTS: usize = 128;
/// A longer value is shared with whoever gave it, and not copied.
const LONGEST_PACKED: usize = 1024;
/// Below this, closing the gaps in the buffer is not worth it.
const SMALL_BUFFER: usize = 4096;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Packed(&'a [u8]),
    Shared(&'a Bytes),
}

impl<'a> Value<'a> {
    pub fn as_slice(self) -> &'a [u8] {
        match self {
            Self::Packed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }

    pub fn to_bytes(self) -> Bytes {
        match self {
            Self::Packed(bytes) => Bytes::copy_from_slice(bytes),
            Self::Shared(bytes) => bytes.clone(),
        }
    }
}

impl Deref for Value<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.as_slice()
    }
}

#[derive(Clone, Copy)]
enum Held {
    /// It hides the row below.
    Deletion,
    /// So many bytes after the key.
    Packed(u16),
    /// At this index of the leaf's shared values.
    Shared(u16),
}

#[derive(Clone, Copy)]
struct Slot {
    start: u32,
    key_length: u16,
    held: Held,
    /// There is no row below.
    is_new: bool,
}

impl Slot {
    fn packed_length(self) -> usize {
        usize::from(self.key_length) + if let Held::Packed(length) = self.held { length.into() } else { 0 }
    }
}

#[derive(Default)]
pub struct Leaf {
    /// For each slot, the eight bytes of its key after the stem. They decide most comparisons.
    hints: Vec<u64>,
    slots: Vec<Slot>,
    /// The length of a start that all its keys share.
    stem: usize,
    buffer: Vec<u8>,
    /// Bytes of the buffer that no slot uses any more.
    gaps: usize,
    /// A free place holds no bytes.
    shared: Vec<Bytes>,
}

fn hint(key: &[u8], stem: usize) -> u64 {
    match key[stem..].first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => key[stem..].iter().zip((0..8).rev()).map(|(&byte, place)| u64::from(byte) << (8 * place)).sum(),
    }
}

fn shared_length(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

impl Leaf {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() == MOST_SLOTS
    }

    pub fn key(&self, at: usize) -> &[u8] {
        let Slot { start, key_length, .. } = self.slots[at];
        &self.buffer[start as usize..][..key_length.into()]
    }

    pub fn value(&self, at: usize) -> Option<Value<'_>> {
        let Slot { start, key_length, held, .. } = self.slots[at];
        match held {
            Held::Deletion => None,
            Held::Packed(length) => {
                Some(Value::Packed(&self.buffer[start as usize + usize::from(key_length)..][..length.into()]))
            }
            Held::Shared(index) => Some(Value::Shared(&self.shared[usize::from(index)])),
        }
    }

    pub fn is_new(&self, at: usize) -> bool {
        self.slots[at].is_new
    }

    /// Where the key is, or else where it belongs.
    pub fn find(&self, key: &[u8]) -> Result<usize, usize> {
        if self.slots.is_empty() {
            return Err(0);
        }
        let stem = &self.key(0)[..self.stem];
        if !key.starts_with(stem) {
            return Err(if key < stem { 0 } else { self.len() });
        }
        let wanted = hint(key, self.stem);
        let mut from = self.hints.partition_point(|&hint| hint < wanted);
        let mut to = from + self.hints[from..].iter().take_while(|&&hint| hint == wanted).count();
        while from < to {
            let middle = from.midpoint(to);
            match self.key(middle).cmp(key) {
                std::cmp::Ordering::Less => from = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => to = middle,
            }
        }
        Err(from)
    }

    pub fn insert(&mut self, at: usize, key: &[u8], value: Option<Value>, is_new: bool) {
        let stem = match self.len() {
            0 => key.len(),
            // A key between two others shares what they share.
            length if (1..length).contains(&at) => self.stem,
            _ => shared_length(key, &self.key(0)[..self.stem]),
        };
        if stem != self.stem {
            self.set_stem(stem);
        }
        let start = self.buffer.len() as u32;
        self.buffer.extend_from_slice(key);
        let key_length = key.len().try_into().expect("no name or row key comes near 64 KiB");
        let slot = Slot { start, key_length, held: self.hold(value), is_new };
        self.slots.insert(at, slot);
        self.hints.insert(at, hint(key, stem));
    }

    pub fn replace(&mut self, at: usize, value: Option<Value>) {
        let slot = self.slots[at];
        let key = slot.start as usize..slot.start as usize + usize::from(slot.key_length);
        if let (Held::Packed(room), Some(value)) = (slot.held, value)
            && value.len() <= room.into()
        {
            self.buffer[key.end..][..value.len()].copy_from_slice(&value);
            self.gaps += usize::from(room) - value.len();
            self.slots[at].held = Held::Packed(value.len() as u16);
            return;
        }
        self.release(slot);
        let start = self.buffer.len() as u32;
        self.buffer.extend_from_within(key);
        self.slots[at] = Slot { start, held: self.hold(value), ..slot };
        self.close_gaps_if_many();
    }

    pub fn remove(&mut self, at: usize) {
        self.hints.remove(at);
        let slot = self.slots.remove(at);
        self.release(slot);
        self.close_gaps_if_many();
    }

    /// Gives up the slots `from` on.
    pub fn split(&mut self, from: usize) -> Self {
        let mut upper = Self {
            hints: Vec::with_capacity(MOST_SLOTS),
            slots: Vec::with_capacity(MOST_SLOTS),
            buffer: Vec::with_capacity(self.buffer.len() - self.gaps),
            ..Self::default()
        };
        for at in from..self.len() {
            upper.insert(upper.len(), self.key(at), self.value(at), self.is_new(at));
            self.release(self.slots[at]);
        }
        self.slots.truncate(from);
        self.set_stem(shared_length(self.key(0), self.key(from - 1)));
        if upper.len() > 1 {
            self.close_gaps();
        }
        upper
    }

    fn set_stem(&mut self, stem: usize) {
        let mut hints = std::mem::take(&mut self.hints);
        hints.clear();
        hints.extend((0..self.len()).map(|at| hint(self.key(at), stem)));
        (self.hints, self.stem) = (hints, stem);
    }

    /// A packed value goes to the end of the buffer, where its key must be.
    fn hold(&mut self, value: Option<Value>) -> Held {
        match value {
            None => Held::Deletion,
            Some(value) if value.len() <= LONGEST_PACKED => {
                self.buffer.extend_from_slice(&value);
                Held::Packed(value.len() as u16)
            }
            Some(value) => {
                let index = self.shared.iter().position(Bytes::is_empty).unwrap_or(self.shared.len());
                self.shared.resize(self.shared.len().max(index + 1), Bytes::new());
                self.shared[index] = value.to_bytes();
                Held::Shared(index as u16)
            }
        }
    }

    fn release(&mut self, slot: Slot) {
        self.gaps += slot.packed_length();
        if let Held::Shared(index) = slot.held {
            self.shared[usize::from(index)] = Bytes::new();
        }
    }

    fn close_gaps_if_many(&mut self) {
        if self.buffer.len() > SMALL_BUFFER && 2 * self.gaps > self.buffer.len() {
            self.close_gaps();
        }
    }

    fn close_gaps(&mut self) {
        let mut buffer = Vec::with_capacity(self.buffer.len());
        for slot in &mut self.slots {
            let start = std::mem::replace(&mut slot.start, buffer.len() as u32) as usize;
            buffer.extend_from_slice(&self.buffer[start..][..slot.packed_length()]);
        }
        (self.buffer, self.gaps) = (buffer, 0);
    }
}
