//! A disk that can lose power. What was not synced is then kept, dropped or torn, write by write and sector by sector.
//! It holds the two files of a store.

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Duration,
};

use fastrand::Rng;
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use tidegate::{
    model::Result,
    store::{RedbStore, Store},
};

const SECTOR: usize = 512;
const BLOCK: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    files: [Contents; 2],
    /// Writes and syncs until the power goes.
    power_left: Option<u32>,
    sync_time: Duration,
}

#[derive(Debug, Default)]
struct Contents {
    /// What reads see.
    current: Image,
    synced: Image,
    unsynced: Vec<(usize, Vec<u8>)>,
}

/// Copies share their blocks, since redb's files are large and mostly empty.
#[derive(Clone, Debug, Default)]
struct Image {
    length: usize,
    blocks: Vec<Option<Arc<[u8; BLOCK]>>>,
}

/// What a power loss did to the writes that were not synced.
#[derive(Default)]
pub struct Damage {
    pub dropped: bool,
    pub torn: bool,
}

impl Image {
    fn resize(&mut self, length: usize) {
        self.length = length;
        self.blocks.truncate(length.div_ceil(BLOCK));
    }

    /// What lies past the end is lost.
    fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() && offset < self.length {
            let (index, start) = (offset / BLOCK, offset % BLOCK);
            let (part, rest) = bytes.split_at(bytes.len().min(BLOCK - start));
            self.blocks.resize(self.blocks.len().max(index + 1), None);
            let block = self.blocks[index].get_or_insert_with(|| Arc::new([0; BLOCK]));
            Arc::make_mut(block)[start..][..part.len()].copy_from_slice(part);
            (offset, bytes) = (offset + part.len(), rest);
        }
    }

    fn read(&self, mut offset: usize, mut out: &mut [u8]) {
        while !out.is_empty() {
            let (part, rest) = out.split_at_mut(out.len().min(BLOCK - offset % BLOCK));
            let block = self.blocks.get(offset / BLOCK).and_then(Option::as_deref).unwrap_or(&[0; BLOCK]);
            part.copy_from_slice(&block[offset % BLOCK..][..part.len()]);
            (offset, out) = (offset + part.len(), rest);
        }
    }
}

impl Contents {
    fn after_crash(&self, random: &mut Rng, damage: &mut Damage) -> Image {
        let (mut image, share_kept) = (self.synced.clone(), [0.0, 0.5, 0.9, 1.0][random.usize(..4)]);
        if random.f64() < share_kept {
            image.resize(self.current.length);
        }
        for (offset, bytes) in &self.unsynced {
            if random.f64() >= share_kept {
                damage.dropped = true;
            } else if random.f64() < share_kept || bytes.len() <= SECTOR {
                image.write(*offset, bytes);
            } else {
                damage.torn = true;
                let sectors = bytes.chunks(SECTOR).enumerate().filter(|_| random.bool());
                sectors.for_each(|(index, sector)| image.write(offset + index * SECTOR, sector));
            }
        }
        image
    }
}

impl Disk {
    /// With an empty store on it.
    pub fn formatted() -> Self {
        static EMPTY: LazyLock<Disk> = LazyLock::new(|| {
            let disk = Disk::default();
            let [journal, tables] = disk.databases().unwrap();
            RedbStore::format(&journal, &tables, 1).unwrap();
            disk
        });
        EMPTY.synced_part()
    }

    fn holding(images: [Image; 2]) -> Self {
        let files = images.map(|image| Contents { current: image.clone(), synced: image, unsynced: Vec::new() });
        Self(Arc::new(Mutex::new(State { files, ..State::default() })))
    }

    fn databases(&self) -> Result<[redb::Database; 2]> {
        let open = |index| redb::Database::builder().create_with_backend(File { disk: self.clone(), index });
        Ok([open(0)?, open(1)?])
    }

    pub fn open_store(&self) -> Result<Arc<dyn Store>> {
        let [journal, tables] = self.databases()?;
        Ok(Arc::new(RedbStore::new(journal, tables)?))
    }

    pub fn lose_power_after(&self, operations: Option<u32>) {
        self.0.lock().power_left = operations;
    }

    pub fn is_without_power(&self) -> bool {
        self.0.lock().power_left == Some(0)
    }

    /// For tests with real threads, so that other things happen during a sync.
    pub fn slow_down(&self, sync_time: Duration) {
        self.0.lock().sync_time = sync_time;
    }

    /// Another disk, with what would be left of this one if the power went now.
    pub fn after_crash(&self, random: &mut Rng) -> (Self, Damage) {
        let mut damage = Damage::default();
        (Self::holding(self.0.lock().files.each_ref().map(|file| file.after_crash(random, &mut damage))), damage)
    }

    /// The same, if nothing is left but what was synced.
    pub fn synced_part(&self) -> Self {
        Self::holding(self.0.lock().files.each_ref().map(|file| file.synced.clone()))
    }
}

#[derive(Debug)]
struct File {
    disk: Disk,
    index: usize,
}

impl File {
    fn change(&self, change: impl FnOnce(&mut Contents)) -> Result<(), BackendError> {
        let mut state = self.disk.0.lock();
        match &mut state.power_left {
            Some(0) => return Err(io::Error::other("no power").into()),
            Some(left) => *left -= 1,
            None => {}
        }
        change(&mut state.files[self.index]);
        Ok(())
    }
}

impl StorageBackend for File {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.disk.0.lock().files[self.index].current.length as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let image = &self.disk.0.lock().files[self.index].current;
        if offset as usize + out.len() > image.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        image.read(offset as usize, out);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.change(|file| file.current.resize(length as usize))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let sync_time = self.disk.0.lock().sync_time;
        std::thread::sleep(sync_time);
        self.change(|file| (file.synced, file.unsynced) = (file.current.clone(), Vec::new()))
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.change(|file| {
            file.current.write(offset as usize, bytes);
            file.unsynced.push((offset as usize, bytes.into()));
        })
    }
}
