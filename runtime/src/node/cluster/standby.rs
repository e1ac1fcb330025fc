//! Compiling the modules of other nodes' tenants ahead of need, so that a failover does not wait for the compiler.
//! A tenant's node publishes a stamp of its active modules, and the others read them whenever that changes.

use std::{collections::BTreeMap, sync::Arc};

use tokio::task::block_in_place;

use crate::{
    bundled,
    model::{
        Result,
        module::{Module, Modules},
    },
    node::{Node, Tenant, without_panic},
    sandbox::Tenancy,
    store::{Partition, PartitionId},
};

fn uploaded(modules: &Modules) -> impl Iterator<Item = &Arc<Module>> {
    modules.0.values().filter(|module| module.version.number != bundled::VERSION)
}

/// 0 for none.
fn stamp(modules: &Modules) -> i64 {
    let start = |module: &Arc<Module>| i64::from_le_bytes(std::array::from_fn(|index| module.version.digest[index]));
    uploaded(modules).map(start).fold(0, i64::wrapping_add)
}

impl Node {
    fn published_stamp(&self, tenant: &Tenant) -> i64 {
        self.cluster.roster.borrow().stamps.get(&tenant.id).copied().unwrap_or(0)
    }

    pub(super) async fn keep_stamping(self: Arc<Self>) {
        loop {
            self.next_look().await;
            for tenant in self.tenants().iter().filter(|tenant| tenant.is_here()) {
                // Asked again through the engine, since the others can read only what is durable.
                if stamp(&tenant.modules()) != self.published_stamp(tenant)
                    && let Ok(stamp) = tenant.query(|engine| Ok(stamp(engine.modules()))).await
                {
                    self.on_postgres(|postgres| postgres.stamp(tenant.id, stamp)).ok();
                }
            }
        }
    }

    /// One module at a time, so that it takes one core at most.
    pub(super) async fn keep_compiling(self: Arc<Self>) {
        let mut tried = BTreeMap::<PartitionId, i64>::new();
        while !self.is_draining() {
            self.next_look().await;
            for tenant in self.tenants() {
                let stamp = self.published_stamp(&tenant);
                if tenant.is_here() || tried.get(&tenant.id).copied().unwrap_or(0) == stamp {
                    continue;
                }
                match self.compile_ahead(&tenant).await {
                    Err(_) if self.services.store().is_err() => break,
                    Err(error) => tracing::warn!("cannot compile the modules of `{}` ahead: {error}", tenant.name),
                    Ok(()) => {}
                }
                tried.insert(tenant.id, stamp);
            }
        }
    }

    async fn compile_ahead(&self, tenant: &Tenant) -> Result<()> {
        let (store, sandbox) = (self.services.store()?, &self.services.sandbox);
        // A snapshot holds back the database's cleaning, so each is over before its module is compiled.
        let next_lacking = |done: &[_]| {
            let engine = tenant.engine(Partition::recover(store.snapshot()?, tenant.id)?)?;
            let active = Vec::from_iter(uploaded(engine.modules()).map(|module| module.version.digest));
            let is_lacking = |digest| !done.contains(digest) && !sandbox.has_compiled(tenant.id, digest);
            let lacking = uploaded(engine.modules()).find(|module| is_lacking(&module.version.digest));
            Ok((lacking.map(|module| engine.wasm(&module.name, module.version.number)).transpose()?, active))
        };
        let mut done = Vec::new();
        loop {
            match block_in_place(|| without_panic(|| next_lacking(&done)))? {
                (Some(wasm), _) => done.push(sandbox.admit(tenant.room(), &wasm).await?.0),
                (None, active) => {
                    // If it has come here meanwhile, `active` may lack a new upload.
                    if self.tenant(&tenant.name).is_ok_and(|now| !now.is_here()) {
                        sandbox.prune(tenant.id, &active);
                    }
                    return Ok(());
                }
            }
        }
    }
}
