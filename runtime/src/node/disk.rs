//! The disk under a store in the data folder. New work is refused while some room is left for checkpoints. If the
//! disk fills up all the same, a reserve file is given up so that operators can still act, and nothing else writes
//! until there is room again. Where not even that helps, the store is opened only for reading.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::{Config, Node, Services, without_panic};
use crate::{
    model::{Code, Result, error::refuse},
    store::{RedbStore, Store},
};

/// Enough for the journal of some ten thousand actions.
const RESERVE_BYTES: u64 = 16 << 20;
/// Of a small disk, the reserve takes only one such part.
const PARTS_OF_DISK: u64 = 16;
const PROBE_BYTES: u64 = 64 << 10;
/// redb doubles a file, up to this step.
const LARGEST_GROWTH: u64 = 4 << 30;
const MEASURE_EVERY: Duration = Duration::from_secs(1);
/// Finding the free pages reads all the tables, so the next time is this many times as long away.
const SURVEY_PAUSE_FACTOR: u32 = 20;

pub struct Disk {
    data: PathBuf,
    cache_bytes: usize,
    checkpoint_bytes: u64,
    /// `None` until it is first opened.
    store: Mutex<Option<Weak<RedbStore>>>,
    is_low: AtomicBool,
    is_full: AtomicBool,
}

/// Free pages inside the tables' file, which never shrinks much: what a purge or expiry gains.
struct Spare {
    bytes: u64,
    next_survey: Instant,
    checkpoints: Option<u64>,
}

impl Disk {
    pub fn new(config: &Config) -> Self {
        Self {
            data: config.data.clone(),
            cache_bytes: config.store_cache.0 as usize,
            checkpoint_bytes: config.checkpoint_after.0,
            store: Mutex::default(),
            is_low: AtomicBool::new(false),
            is_full: AtomicBool::new(false),
        }
    }

    /// Then no unit runs, nothing is sent and no checkpoint is tried.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// For new work.
    pub fn check(&self) -> Result<()> {
        if self.is_full() {
            refuse!(Unavailable, "the disk is full: make room, then send the request again with the same TIDs");
        }
        if self.is_low.load(Relaxed) {
            refuse!(
                Unavailable,
                "the disk has less than {} free, which is kept for checkpoints: make room, then send the request again",
                ByteSize(self.checkpoint_bytes.saturating_mul(2))
            );
        }
        Ok(())
    }

    /// At the start, and after a failure.
    pub fn open_store(&self) -> Result<Arc<dyn Store>> {
        let folder = self.data.join("store");
        if self.store.lock().is_some() && !self.has_room() {
            self.give_up_reserve();
        }
        let store = RedbStore::open(&folder, self.cache_bytes).or_else(|error| {
            if self.has_room() {
                return Err(error);
            }
            self.give_up_reserve();
            let again = RedbStore::open(&folder, self.cache_bytes);
            again.or_else(|_| RedbStore::open_for_reading(&folder, self.cache_bytes)).map_err(|_| error)
        });
        let store = Arc::new(store?);
        *self.store.lock() = Some(Arc::downgrade(&store));
        self.measure(0);
        Ok(store)
    }

    fn store(&self) -> Option<Arc<RedbStore>> {
        self.store.lock().as_ref()?.upgrade()
    }

    fn give_up_reserve(&self) {
        fs::remove_file(self.data.join("reserve")).ok();
        if !self.is_full.swap(true, Relaxed) {
            tracing::error!(
                "the disk is full: units and deliveries wait until there is room in {}",
                self.data.display()
            );
        }
    }

    fn keep_reserve(&self, bytes: u64) -> io::Result<()> {
        let path = self.data.join("reserve");
        if fs::metadata(&path).is_ok_and(|reserve| reserve.len() >= bytes) {
            return Ok(());
        }
        allocate(&File::create(&path)?, bytes).inspect_err(|_| drop(fs::remove_file(&path)))
    }

    /// What is free, and what the reserve should hold. A disk that does not say how large it is counts as endless.
    fn free_and_reserve(&self) -> (u64, u64) {
        let disk = rustix::fs::statvfs(&self.data).ok().filter(|disk| disk.f_blocks > 0);
        let [free, all] = disk.map_or([u64::MAX; 2], |disk| {
            [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize))
        });
        (free, RESERVE_BYTES.min(all / PARTS_OF_DISK))
    }

    /// For the reserve and a checkpoint. A quota or a limit on the size of files shows only by trying.
    fn has_room(&self) -> bool {
        let largest =
            RedbStore::sizes(&self.data.join("store")).map_or(0, |([journal, tables], _)| journal.max(tables));
        let probe = || {
            let file = tempfile::tempfile_in(&self.data)?;
            file.set_len(largest + largest.min(LARGEST_GROWTH))?;
            allocate(&file, PROBE_BYTES)
        };
        let (free, reserve) = self.free_and_reserve();
        free >= (2 * reserve).saturating_add(self.checkpoint_bytes) && probe().is_ok()
    }

    /// A checkpoint needs room before it can free any. The journal's part of that must be on the disk itself.
    /// Says whether the disk alone would be short.
    fn measure(&self, spare: u64) -> bool {
        let (free, reserve) = self.free_and_reserve();
        let is_short = free < self.checkpoint_bytes.saturating_mul(2);
        let is_low = free < self.checkpoint_bytes / 2 || free.saturating_add(spare) / 2 < self.checkpoint_bytes;
        self.is_low.store(is_low, Relaxed);
        if free < reserve / 16 {
            self.give_up_reserve();
        } else if !self.is_full() && free >= 2 * reserve {
            self.keep_reserve(reserve).ok();
        }
        is_short
    }

    fn spare_bytes(&self) -> Result<u64> {
        let Some(store) = self.store() else { return Ok(0) };
        let in_use = store.bytes_in_use()?;
        Ok(RedbStore::sizes(&self.data.join("store")).map_or(0, |(_, on_disk)| on_disk.saturating_sub(in_use)))
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes) {
        Err(rustix::io::Errno::OPNOTSUPP) => fill(file, bytes),
        outcome => Ok(outcome?),
    }
}

#[cfg(not(target_os = "linux"))]
use fill as allocate;

fn fill(mut file: &File, bytes: u64) -> io::Result<()> {
    io::copy(&mut io::Read::take(io::repeat(0), bytes), &mut file).map(drop)
}

impl Node {
    pub(super) async fn watch_disk(self: Arc<Self>) {
        let Services { disk, is_closing, .. } = &*self.services;
        let mut spare = Spare { bytes: 0, next_survey: Instant::now(), checkpoints: None };
        while !is_closing.load(Relaxed) {
            tokio::time::sleep(MEASURE_EVERY).await;
            let was_full = disk.is_full();
            let is_short = disk.measure(spare.bytes);
            if was_full {
                self.resume_if_room().await;
            } else if disk.is_full() {
                let _turn = self.catalogue_turn.lock().await;
                self.tell_engines();
            }
            if !is_short || disk.is_full() {
                (spare.bytes, spare.checkpoints) = (0, None);
            } else if spare.next_survey <= Instant::now()
                && spare.checkpoints.replace(self.checkpoints_finished()) != spare.checkpoints
            {
                let began = Instant::now();
                let surveyed = tokio::task::block_in_place(|| without_panic(|| disk.spare_bytes()));
                spare.bytes = surveyed.inspect_err(|error| self.services.fail(error)).unwrap_or(0);
                spare.next_survey = began + began.elapsed() * SURVEY_PAUSE_FACTOR;
            }
        }
    }

    async fn resume_if_room(&self) {
        // Not while the store is being opened.
        let _turn = self.catalogue_turn.lock().await;
        let disk = &self.services.disk;
        if !tokio::task::block_in_place(|| disk.has_room()) {
            return;
        }
        disk.is_full.store(false, Relaxed);
        tracing::info!("the disk has room again");
        if disk.store().is_some_and(|store| !store.is_writable()) {
            return self.services.fail(&Code::Storage.because("the store was open only for reading"));
        }
        self.tell_engines();
    }

    /// That the disk is full, or no longer. The caller holds the catalogue's turn.
    fn tell_engines(&self) {
        self.tenants().iter().for_each(|tenant| tenant.set_terms((*tenant.terms()).clone()));
    }
}
