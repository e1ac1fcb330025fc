//! The check of a whole store: its catalogue, and each tenant's rows.

use std::{
    fs::File,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use anyhow::ensure;
use serde::Serialize;

use super::parts;
use crate::{
    engine::restore::{self, Findings},
    model::{Name, error::refuse},
    node::Config,
    store::{Losses, Partition, PostgresStore, RedbStore, Store, damaged},
};

/// What can be read of a store, which stays as it is.
pub struct Inspection {
    pub store: Arc<dyn Store>,
    /// It grows as the store is read.
    pub losses: Losses,
    _folder_lock: Option<File>,
}

impl Inspection {
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        if let Some(url) = &config.store {
            let store = PostgresStore::inspect(url, config.store_cache.0 as usize)?;
            return Ok(Self { store, losses: Losses::default(), _folder_lock: None });
        }
        let (data, folder) = (config.data.display(), config.data.join("store"));
        ensure!(folder.is_dir(), "there is no store in {data}: name the server's data folder with --data");
        let lock = File::open(config.data.join("lock")).ok();
        ensure!(
            lock.as_ref().is_none_or(|lock| lock.try_lock_shared().is_ok()),
            "a server is using the data folder {data}: stop it first"
        );
        let (store, losses) = RedbStore::inspect(&folder)?;
        Ok(Self { store, losses, _folder_lock: lock })
    }
}

#[derive(Serialize)]
pub struct Report {
    pub name: Name,
    rows: u64,
    units: u64,
    pub fault_count: u64,
    /// The first of them.
    pub faults: Vec<String>,
}

/// Of each tenant, or `only` one. `begin` hears whose turn it is.
pub fn check(store: &Arc<dyn Store>, only: Option<&Name>, begin: impl Fn(&Name)) -> crate::model::Result<Vec<Report>> {
    let parts = parts(store)?;
    if let Some(only) = only.filter(|only| !parts.contains_key(*only)) {
        refuse!(NotFound, "there is no tenant `{only}`");
    }
    let chosen = parts.into_iter().filter(|(name, _)| only.is_none_or(|only| only == name));
    let reports = chosen.map(|(name, part)| {
        begin(&name);
        let checked =
            catch_unwind(AssertUnwindSafe(|| restore::check(&Partition::recover(store.clone(), part.tenant.id)?)));
        match checked.unwrap_or_else(|_| Err(damaged("its records make no sense"))) {
            Ok(Findings { listed, count, units, rows }) => {
                let faults = listed.into_iter().map(|finding| finding.text).collect();
                Report { name, rows: rows.iter().sum(), units, fault_count: count, faults }
            }
            Err(error) => Report { name, rows: 0, units: 0, fault_count: 1, faults: vec![error.message] },
        }
    });
    Ok(reports.collect())
}
