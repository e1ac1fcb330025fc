//! Checkpoints: folding a durable prefix of each tenant's journal into the tables, and only then letting go of it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::Notify;

use super::{
    Config, Node, Tenant,
    tenant::{Flush, State},
    without_panic,
};
use crate::{
    engine::Engine,
    model::{Code, Result},
    store::{Fold, Store},
};

/// A tenant that has written less since the last checkpoint is never made to wait for the next.
const MODEST_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Checkpoints {
    pub wanted: Notify,
    pub turn: tokio::sync::Mutex<()>,
    /// Of all tenants, without what is being folded.
    unfolded_bytes: AtomicUsize,
    shrank: Notify,
    finished: AtomicU64,
}

impl Checkpoints {
    /// A tenant's part has changed.
    pub fn count(&self, before: usize, now: usize, config: &Config) {
        if now < before {
            self.unfolded_bytes.fetch_sub(before - now, Relaxed);
            self.shrank.notify_waiters();
        } else if now > before {
            let total = self.unfolded_bytes.fetch_add(now - before, Relaxed);
            if (total..total + now - before).contains(&(config.checkpoint_after.0 as usize)) {
                self.wanted.notify_one();
            }
        }
    }
}

impl Tenant {
    /// Waits while checkpoints are too far behind for this tenant to write more.
    pub async fn room_to_write(&self) {
        let checkpoints = &self.services.checkpoints;
        let is_behind =
            || checkpoints.unfolded_bytes.load(Relaxed) > 2 * self.services.config.checkpoint_after.0 as usize;
        while is_behind() && !self.services.disk.is_full() {
            let shrank = checkpoints.shrank.notified();
            if !is_behind() || self.with(Flush::Later, |state| Ok(state.unfolded_bytes)).unwrap_or(0) < MODEST_BYTES {
                return;
            }
            checkpoints.wanted.notify_one();
            shrank.await;
        }
    }
}

impl Node {
    pub fn checkpoints_finished(&self) -> u64 {
        self.services.checkpoints.finished.load(Relaxed)
    }

    /// Returns when all that was committed before the call is in the tables.
    pub async fn checkpoint(self: &Arc<Self>) -> Result<()> {
        if self.services.disk.is_full() {
            return self.services.check_space();
        }
        // A task of its own, since it must not stop halfway when a request that asked for it goes away.
        let node = self.clone();
        let task = tokio::spawn(async move { node.fold_all().await.inspect_err(|error| node.services.fail(error)) });
        task.await.unwrap_or_else(|_| Err(self.services.unavailable()))
    }

    async fn fold_all(&self) -> Result<()> {
        let _turn = self.services.checkpoints.turn.lock().await;
        let store = self.services.store()?;
        let begin = |state: &mut State| Ok(state.engine.begin_fold()?.map(|fold| (fold, state.when_durable())));
        let begun =
            self.tenants().into_iter().filter_map(|tenant| Some((tenant.with(Flush::Now, begin).ok()??, tenant)));
        let (mut folds, mut tenants) = (Vec::<Fold>::new(), Vec::new());
        for ((fold, receiver), tenant) in begun.collect::<Vec<_>>() {
            let is_durable = tokio::select! {
                durable = tenant.durable(receiver) => durable.is_ok(),
                () = self.services.store_failed() => false,
            };
            // If not, the tenant has been closed, and reads its journal again when it opens.
            if is_durable {
                folds.push(fold);
                tenants.push(tenant);
            }
        }
        self.services.store()?;
        if folds.is_empty() {
            return Ok(());
        }
        let fold = move || {
            match fold_together(&*store, &folds, &tenants) {
                // A damaged page must not take the other tenants down, here or on the node that takes over.
                Err(error) if error.code == Code::Damaged && store.folds_in_steps() => {
                    for (fold, tenant) in folds.chunks(1).zip(tenants.chunks(1)) {
                        if let Err(error) = fold_together(&*store, fold, tenant) {
                            tenant[0].close();
                            tenant[0].report(&error);
                        }
                    }
                    Ok(())
                }
                outcome => outcome,
            }
        };
        tokio::task::spawn_blocking(|| without_panic(fold)).await.map_err(|_| self.services.unavailable())??;
        self.services.checkpoints.finished.fetch_add(1, Relaxed);
        Ok(())
    }
}

fn fold_together(store: &dyn Store, folds: &[Fold], tenants: &[Arc<Tenant>]) -> Result<()> {
    store.fold(folds)?;
    tenants.iter().for_each(|tenant| tenant.tell(Engine::end_fold));
    folds.iter().try_for_each(|fold| store.trim(fold.partition, fold.position))
}
