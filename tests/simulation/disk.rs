//! A file that can lose power: what was not synced is then kept, dropped or torn, write by write.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

const SECTOR: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    /// What reads see.
    current: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    /// Writes and syncs until the power goes.
    power_left: Option<u32>,
}

impl State {
    fn use_power(&mut self) -> Result<(), BackendError> {
        match &mut self.power_left {
            Some(0) => return Err(io::Error::other("no power").into()),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }

    fn persist(&mut self, offset: usize, bytes: &[u8]) {
        if let Some(place) = self.synced.get_mut(offset..offset + bytes.len()) {
            place.copy_from_slice(bytes);
        }
    }
}

impl Disk {
    pub fn lose_power_after(&self, operations: u32) {
        self.0.lock().power_left = Some(operations);
    }

    /// What is on it after the power has come back.
    pub fn after_crash(&self, random: &mut fastrand::Rng) -> Self {
        let mut state = self.0.lock();
        let length = state.current.len().max(state.synced.len());
        state.synced.resize(length, 0);
        let share_kept = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        for (offset, bytes) in std::mem::take(&mut state.unsynced) {
            if random.f64() < share_kept {
                let sectors =
                    if random.f64() < share_kept { bytes.len() } else { random.usize(..=bytes.len() / SECTOR) };
                state.persist(offset, &bytes[..bytes.len().min(sectors * SECTOR)]);
            }
        }
        let synced = state.synced.clone();
        Self(Arc::new(Mutex::new(State { current: synced.clone(), synced, ..State::default() })))
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().current.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.0.lock();
        let bytes = state.current.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or_else(|| io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        state.use_power()?;
        state.current.resize(length as usize, 0);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        state.use_power()?;
        let length = state.current.len();
        state.synced.resize(length, 0);
        std::mem::take(&mut state.unsynced).into_iter().for_each(|(offset, bytes)| state.persist(offset, &bytes));
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        state.use_power()?;
        state.current[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        state.unsynced.push((offset as usize, bytes.into()));
        Ok(())
    }
}
