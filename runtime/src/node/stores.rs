//! Opening the store that the settings name: the one in the data folder, or PostgreSQL.

use std::{
    fs::{self, File},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    sync::Arc,
};

use anyhow::{Context, bail};

use super::{Config, now, random};
use crate::{
    model::{Result, Time},
    store::{Applicant, PostgresStore, RedbStore, Store},
};

/// The data folder, which one process at a time can have.
pub struct Folder {
    _lock: File,
    /// Names the lock: whoever holds it knows that all who held it before are dead.
    seat: String,
    pub locked_at: Time,
}

impl Folder {
    pub fn lock(config: &Config) -> anyhow::Result<Self> {
        let data = &config.data;
        let private = |folder| fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
        private(data.join("cache")).with_context(|| format!("cannot make the data folder {}", data.display()))?;
        let lock = File::create(data.join("lock")).with_context(|| format!("cannot write to {}", data.display()))?;
        if lock.try_lock().is_err() {
            bail!("another Tidegate is using the data folder {}", data.display());
        }
        let boot =
            fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| hex::encode(random::<16>()));
        let file = lock.metadata()?;
        Ok(Self { seat: format!("{}/{}/{}", boot.trim(), file.dev(), file.ino()), _lock: lock, locked_at: now() })
    }

    /// With the `url` of a node, or else for this process alone.
    pub fn open_store(&self, config: &Config, url: Option<&str>) -> Result<Arc<dyn Store>> {
        let cache_bytes = config.store_cache.0 as usize;
        let Some(store) = &config.store else {
            return Ok(Arc::new(RedbStore::open(&config.data.join("store"), cache_bytes)?));
        };
        let (seat, system, started_at, lease) = (&*self.seat, &*config.name, self.locked_at, config.lease.into());
        Ok(Arc::new(PostgresStore::open(store, &Applicant { seat, system, url, started_at, lease }, cache_bytes)?))
    }
}

/// A store that no node is using, and that none can use until this is dropped.
pub struct Offline {
    pub store: Arc<dyn Store>,
    _folder: Folder,
}

impl Offline {
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let folder = Folder::lock(config)?;
        Ok(Self { store: folder.open_store(config, None)?, _folder: folder })
    }
}
