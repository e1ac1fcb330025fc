//! A file that is only read. redb writes even to open one, and after a crash to repair it: that stays in memory.

use std::{collections::BTreeMap, io};

use parking_lot::RwLock;
use redb::{BackendError, StorageBackend};

use super::page_sums::PAGE;

#[derive(Debug)]
pub struct Untouched<B> {
    file: B,
    changes: RwLock<Changes>,
}

#[derive(Debug)]
struct Changes {
    length: u64,
    /// The shortest that it has been. Beyond, the file's own bytes no longer count.
    kept: u64,
    /// By offset.
    blocks: BTreeMap<u64, Vec<u8>>,
}

/// The blocks that a range of bytes meets: each one's offset, where the range starts in it, and its part of the range.
fn blocks_of(offset: u64, length: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
    let end = offset + length as u64;
    (offset / PAGE * PAGE..end).step_by(PAGE as usize).map(move |block| {
        let (from, to) = (block.max(offset), end.min(block + PAGE));
        (block, (from - block) as usize, (from - offset) as usize..(to - offset) as usize)
    })
}

impl<B: StorageBackend> Untouched<B> {
    pub fn new(file: B) -> Result<Self, BackendError> {
        let length = file.len()?;
        Ok(Self { file, changes: RwLock::new(Changes { length, kept: length, blocks: BTreeMap::new() }) })
    }

    fn read_original(&self, kept: u64, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (stored, beyond) = out.split_at_mut(kept.saturating_sub(offset).min(out.len() as u64) as usize);
        beyond.fill(0);
        if stored.is_empty() { Ok(()) } else { self.file.read(offset, stored) }
    }
}

impl<B: StorageBackend> StorageBackend for Untouched<B> {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes.read().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let Changes { length, kept, blocks } = &*self.changes.read();
        if offset.saturating_add(out.len() as u64) > *length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        if !blocks_of(offset, out.len()).all(|(block, ..)| blocks.contains_key(&block)) {
            self.read_original(*kept, offset, out)?;
        }
        for (block, start, part) in blocks_of(offset, out.len()) {
            if let Some(bytes) = blocks.get(&block) {
                out[part.clone()].copy_from_slice(&bytes[start..][..part.len()]);
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.write();
        (changes.length, changes.kept) = (length, changes.kept.min(length));
        changes.blocks.split_off(&length);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let Changes { kept, blocks, .. } = &mut *self.changes.write();
        for (block, start, part) in blocks_of(offset, data.len()) {
            let is_new = !blocks.contains_key(&block);
            let bytes = blocks.entry(block).or_insert_with(|| vec![0; PAGE as usize]);
            if is_new && part.len() < bytes.len() {
                self.read_original(*kept, block, bytes)?;
            }
            bytes[start..][..part.len()].copy_from_slice(&data[part]);
        }
        Ok(())
    }
}
