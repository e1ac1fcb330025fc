//! Compiled modules: on disk for each tenant, so that a restart compiles nothing, and in memory only while in use.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use tokio::sync::OnceCell;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use super::{Room, Sandbox, Tenancy, guest::Guest, run::Instance};
use crate::{
    bundled,
    model::{
        Code, Result,
        error::refuse,
        module::{Digest, Module},
        signature::Function,
    },
    store::PartitionId,
};

/// Each holds a file open and its code mapped. Loading one again takes well under a millisecond for a small module.
const MOST_LOADED: usize = 256;
/// Stands for a tenant in the name of the folder with the bundled modules' code, which all tenants share.
const BUNDLED: PartitionId = 0;
const UNLOAD_AFTER: Duration = Duration::from_secs(120);

pub struct Compiled {
    pub pre: InstancePre<Guest>,
    /// For each of the version's functions.
    pub exports: Vec<Option<ComponentExportIndex>>,
    pub idle: Mutex<Vec<Instance>>,
}

type Slot = Arc<OnceCell<Arc<Compiled>>>;

#[derive(Default)]
pub struct Loaded(Mutex<HashMap<(PartitionId, Digest), (Slot, Instant)>>);

impl Sandbox {
    fn folder(&self, tenant: PartitionId) -> PathBuf {
        self.options.cache.join(tenant.to_string())
    }

    fn path(&self, tenant: PartitionId, digest: &Digest) -> PathBuf {
        let mut compiler = DefaultHasher::new();
        self.linker.engine().precompile_compatibility_hash().hash(&mut compiler);
        self.folder(tenant).join(format!("{}-{:016x}.cwasm", hex::encode(digest), compiler.finish()))
    }

    /// Whether the native code is on disk.
    pub fn has_compiled(&self, tenant: PartitionId, digest: &Digest) -> bool {
        self.path(tenant, digest).exists()
    }

    /// Compiles an upload, and makes sure that it could be instantiated here.
    pub async fn admit(&self, room: &Room, wasm: &Bytes) -> Result<(Digest, Vec<Function>)> {
        let digest = tokio::task::block_in_place(|| Sha256::digest(wasm).into());
        let path = self.path(room.id, &digest);
        let functions = self.compile(room, wasm, &path).await?;
        if let Err(error) = self.map(&path, &functions) {
            std::fs::remove_file(path).ok();
            refuse!(
                BadModule,
                "the module asks for more than an instance can have (see the limit `unit_memory`): {error:#}"
            );
        }
        Ok((digest, functions))
    }

    fn map(&self, path: &std::path::Path, functions: &[Function]) -> wasmtime::Result<Arc<Compiled>> {
        #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
        // SAFETY: only our own compiler writes into the cache folder, and it renames whole, synced files into place.
        let component = unsafe { Component::deserialize_file(self.linker.engine(), path) }?;
        let export = |function: &Function| {
            let interface = function.export.as_deref().and_then(|export| component.get_export_index(None, export));
            component.get_export_index(interface.as_ref(), function.name.as_str())
        };
        let exports = functions.iter().map(export).collect();
        Ok(Arc::new(Compiled { pre: self.linker.instantiate_pre(&component)?, exports, idle: Mutex::default() }))
    }

    pub(super) async fn load(&self, tenancy: &dyn Tenancy, module: &Module) -> Result<Arc<Compiled>> {
        let (room, version) = (tenancy.room(), &module.version);
        let (slot, _unloaded) = {
            let mut loaded = self.loaded.0.lock();
            let (slot, used_at) =
                loaded.entry((room.id, version.digest)).or_insert_with(|| (Slot::default(), Instant::now()));
            *used_at = Instant::now();
            if let Some(compiled) = slot.get() {
                return Ok(compiled.clone());
            }
            let slot = slot.clone();
            let oldest = loaded.iter().min_by_key(|(_, (_, used_at))| *used_at).map(|(key, _)| *key);
            (slot, oldest.filter(|_| loaded.len() > MOST_LOADED).and_then(|key| loaded.remove(&key)))
        };
        let load = || async {
            let bundled = bundled::find(&module.name).filter(|_| version.number == bundled::VERSION);
            let path = self.path(if bundled.is_some() { BUNDLED } else { room.id }, &version.digest);
            if let Ok(compiled) = self.map(&path, &version.functions) {
                return Ok(compiled);
            }
            let mut wasm = Err(Code::Unavailable.because("the store is closed"));
            match bundled {
                Some(bundled) => {
                    self.prune(BUNDLED, &bundled::ALL.each_ref().map(|bundled| bundled.module.version.digest));
                    wasm = Ok(Bytes::from_static(bundled.wasm));
                }
                None => tenancy.read(&mut |engine| wasm = engine.wasm(&module.name, version.number)),
            }
            self.compile(room, &wasm?, &path).await?;
            self.map(&path, &version.functions).map_err(|error| Code::BadModule.because(format!("{error:#}")))
        };
        Box::pin(slot.get_or_try_init(load)).await.cloned()
    }

    pub fn unload_unused(&self) {
        let unused: Vec<_> =
            self.loaded.0.lock().extract_if(|_, (_, used_at)| used_at.elapsed() > UNLOAD_AFTER).collect();
        // Unmapping takes time, so it happens outside the lock.
        drop(unused);
    }

    /// Deletes a tenant's native code, but for the modules with these digests. It is compiled again if it is needed.
    pub fn prune(&self, tenant: PartitionId, keep: &[Digest]) {
        let keep: Vec<_> = keep.iter().map(hex::encode).collect();
        for file in std::fs::read_dir(self.folder(tenant)).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if name.ends_with(".cwasm") && !keep.iter().any(|digest| name.starts_with(digest)) {
                std::fs::remove_file(file.path()).ok();
            }
        }
    }

    pub fn forget_tenant(&self, tenant: PartitionId) {
        self.loaded.0.lock().retain(|(owner, _), _| *owner != tenant);
        std::fs::remove_dir_all(self.folder(tenant)).ok();
    }
}
