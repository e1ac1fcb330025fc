//! A checksum for each page of the tables, kept in a file beside them and checked as the page comes off the disk.
//! A row's own checksum cannot show that a damaged key or pointer hides the row, and redb checks its pages only by
//! reading them all.
//!
//! redb never overwrites a page that a commit still needs, and both files are synced together, so a crash leaves the
//! sum of every live page right.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use redb::{BackendError, StorageBackend, backends::FileBackend};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::tables::CHECKSUM_BYTES;

pub const PAGE: u64 = 4096;
/// The first byte of a page that holds rows, in redb's file format.
const LEAF: u8 = 1;

#[derive(Debug)]
pub struct Summed {
    pub file: FileBackend,
    pub sums: File,
    /// While redb verifies the whole file, the sums of what it reads are taken down instead of checked.
    pub is_learning: Arc<AtomicBool>,
    /// Deleted at a mismatch, so that the next start lets redb judge which of the two files is wrong.
    pub sums_path: Option<PathBuf>,
}

/// Of a leaf of rows, all but the values: they have checksums of their own, so a damaged one costs only its row.
fn sum_around_values(offset: u64, page: &[u8]) -> Option<u64> {
    let [LEAF, _, low, high, ends @ ..] = page else { return None };
    let rows = usize::from(u16::from_le_bytes([*low, *high]));
    let (key_ends, value_ends) = ends.get(..8 * rows)?.as_chunks().0.split_at(rows);
    // Only the keys of rows start with a zero: the top byte of their partition.
    ends.get(8 * rows).filter(|first| **first == 0)?;
    let up_to = |end: &[u8; 4]| page.get(..u32::from_le_bytes(*end) as usize);
    let keys = up_to(key_ends.last()?).filter(|keys| keys.len() > 4 + 8 * rows)?;
    value_ends.iter().try_fold(xxh3_64_with_seed(keys, offset), |sum, end| {
        Some(xxh3_64_with_seed(up_to(end)?.last_chunk::<CHECKSUM_BYTES>()?, sum))
    })
}

/// With its place among the sums. The header has none: it is overwritten in place, and redb checks it.
fn sum(offset: u64, page: &[u8]) -> Option<(u64, [u8; 8])> {
    let sum = || sum_around_values(offset, page).unwrap_or_else(|| xxh3_64_with_seed(page, offset));
    (offset >= PAGE).then(|| (offset / PAGE * 8, sum().to_le_bytes()))
}

impl Summed {
    fn note(&self, offset: u64, page: &[u8]) -> io::Result<()> {
        sum(offset, page).map_or(Ok(()), |(place, sum)| self.sums.write_all_at(&sum, place))
    }

    fn verify(&self, offset: u64, page: &[u8]) -> io::Result<()> {
        let Some((place, sum)) = sum(offset, page) else { return Ok(()) };
        let mut noted = [0; 8];
        if self.sums.read_exact_at(&mut noted, place).is_ok() && noted == sum {
            return Ok(());
        }
        self.sums_path.iter().for_each(|path| drop(fs::remove_file(path)));
        Err(io::Error::other(format!("the page at byte {offset} of the tables does not match its checksum")))
    }
}

impl StorageBackend for Summed {
    fn len(&self) -> Result<u64, BackendError> {
        self.file.len()
    }

    fn read(&self, offset: u64, page: &mut [u8]) -> Result<(), BackendError> {
        self.file.read(offset, page)?;
        Ok(if self.is_learning.load(Relaxed) { self.note(offset, page) } else { self.verify(offset, page) }?)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.file.set_len(length)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.sums.sync_data()?;
        self.file.sync_data()
    }

    fn write(&self, offset: u64, page: &[u8]) -> Result<(), BackendError> {
        self.note(offset, page)?;
        self.file.write(offset, page)
    }
}
