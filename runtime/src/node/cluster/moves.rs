//! Taking the tenants that the plan gives this node, handing over the others, and erasing deleted ones.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{task::block_in_place, time::timeout};

use super::plan::plan;
use crate::{
    model::Result,
    node::{Node, Tenant, catalogue::CATALOGUE, without_panic},
    store::{PartitionId, PostgresStore},
};

/// For requests under way to get the outcome that they wait for. Then they get their units as they stand.
const TO_FINISH: Duration = Duration::from_secs(1);
const TO_ANSWER: Duration = Duration::from_secs(3);
/// A request that has made a tenant waits so long for it to be open, unless other moves come first.
const TO_SETTLE: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Moves {
    take: Vec<PartitionId>,
    give: Vec<Arc<Tenant>>,
}

impl Node {
    fn moves(&self) -> Moves {
        let (store, tenants, mut moves) = (self.services.store(), self.tenants(), Moves::default());
        let Some(postgres) = store.as_ref().ok().and_then(|store| store.shared()) else { return moves };
        let roster = self.cluster.roster.borrow();
        let plan = plan(&Vec::from_iter(tenants.iter().map(|tenant| tenant.id)), &roster);
        for tenant in tenants {
            match (plan.get(&tenant.id).map(|node| *node == postgres.node()), postgres.holds(tenant.id)) {
                (Some(true), false) if roster.owner(tenant.id).is_none() => moves.take.push(tenant.id),
                // It was taken, and then the catalogue could not be read.
                (Some(true), true) if !tenant.is_here() => moves.take.push(tenant.id),
                (Some(false), true) => moves.give.push(tenant),
                _ => {}
            }
        }
        moves
    }

    pub(super) async fn keep_moving(self: Arc<Self>) {
        let mut looks = self.cluster.roster.subscribe();
        while looks.changed().await.is_ok() {
            let Moves { take, give } = self.moves();
            if !take.is_empty() || !give.is_empty() {
                // What fails is tried again once the store is open anew.
                self.move_tenants().await.ok();
                // A frozen node's transaction may still lock what is to be taken, and asking at once would not help.
                tokio::time::sleep(10 * super::BETWEEN_LOOKS).await;
            }
        }
    }

    /// Finds a new tenant its node now.
    pub(in crate::node) async fn settle(self: &Arc<Self>) {
        if self.is_in_cluster() {
            let node = self.clone();
            timeout(TO_SETTLE, tokio::spawn(async move { node.move_tenants().await })).await.ok();
        }
    }

    /// Must not be dropped halfway.
    pub(super) async fn move_tenants(self: &Arc<Self>) -> Result<()> {
        let _moving = self.cluster.moving.lock().await;
        if self.services.is_closing.load(Relaxed) {
            return Ok(());
        }
        if self.is_draining() {
            self.on_postgres(PostgresStore::begin_draining)?;
        }
        self.catch_up().await?;
        let Moves { take, give } = self.moves();
        if !take.is_empty() {
            self.take_over(&take).await?;
        }
        if !give.is_empty() {
            self.hand_over(&give).await?;
        }
        Ok(())
    }

    async fn take_over(&self, wanted: &[PartitionId]) -> Result<()> {
        let taken: BTreeSet<_> = self.on_postgres(|postgres| {
            postgres.take(wanted)?;
            Ok(wanted.iter().copied().filter(|id| postgres.holds(*id)).collect())
        })?;
        // Their last owner may just have changed their tokens or terms.
        self.catch_up().await?;
        let store = self.services.store()?;
        for tenant in self.tenants().iter().filter(|tenant| taken.contains(&tenant.id)) {
            block_in_place(|| without_panic(|| tenant.open(&store))).unwrap_or_else(|error| tenant.report(&error));
            self.services.store()?;
            tenant.let_requests_in();
            self.cluster.roster.send_modify(|_| ());
            tracing::info!("took over the tenant `{}`", tenant.name);
        }
        Ok(())
    }

    async fn hand_over(self: &Arc<Self>, tenants: &[Arc<Tenant>]) -> Result<()> {
        // While they are still served, so that the next owner has little to replay.
        self.checkpoint().await?;
        let visits = Vec::from_iter(tenants.iter().filter_map(|tenant| tenant.door.shut()));
        let all_left = || join_all(visits.iter().map(|visits| visits.closed()));
        timeout(TO_FINISH, all_left()).await.ok();
        tenants.iter().for_each(|tenant| tenant.begin_leaving());
        timeout(TO_ANSWER, all_left()).await.ok();
        // What has run need not run again.
        join_all(tenants.iter().map(|tenant| tenant.execute(|_| Ok(())))).await;

        let turns = (self.catalogue_turn.lock().await, self.services.checkpoints.turn.lock().await);
        for tenant in tenants {
            tenant.abandon();
            self.renew_tenant(tenant);
        }
        drop(turns);
        block_in_place(|| drop(self.services.journal.appending.lock()));
        self.on_postgres(|postgres| postgres.release(&Vec::from_iter(tenants.iter().map(|tenant| tenant.id))))?;
        tenants.iter().for_each(|tenant| tracing::info!("handed over the tenant `{}`", tenant.name));
        self.catch_up().await
    }

    /// Apart from the moves, since a large tenant takes long to erase.
    pub(super) async fn keep_erasing(self: Arc<Self>) {
        loop {
            self.next_look().await;
            let Ok(store) = self.services.store() else { continue };
            let mut unwanted = BTreeSet::from_iter(store.shared().into_iter().flat_map(PostgresStore::held));
            drop(store);
            // A node takes only what has been in its catalogue, so what is there no more has been deleted.
            for id in self.tenants().iter().map(|tenant| tenant.id).chain([CATALOGUE]) {
                unwanted.remove(&id);
            }
            unwanted.extend(self.deleted_tenants());
            for id in unwanted {
                self.erase(id).await.ok();
            }
        }
    }

    async fn erase(&self, id: PartitionId) -> Result<()> {
        if !self.on_postgres(|postgres| Ok(postgres.holds(id) || !postgres.take(&[id])?.is_empty()))? {
            return Ok(());
        }
        // Behind these, nothing of the closed tenant is on its way to the store any more.
        drop(self.cluster.moving.lock().await);
        drop(self.catalogue_turn.lock().await);
        drop(self.services.checkpoints.turn.lock().await);
        block_in_place(|| drop(self.services.journal.appending.lock()));
        // A hand-over may have let go of it meanwhile.
        if !self.on_postgres(|postgres| Ok(postgres.holds(id)))? {
            return Ok(());
        }
        self.on_store(|store| store.erase(id))?;
        self.forget_deleted_tenant(id).await?;
        self.on_postgres(|postgres| postgres.release(&[id]))
    }
}
