//! One node among several on PostgreSQL: what it knows of the others, and where a tenant is. No node leads. Each
//! looks at the same roster, works out the same [`plan`], and does its own part of it in [`moves`].

mod door;
mod moves;
mod plan;
mod standby;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use schemars::JsonSchema;
use serde::Serialize;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep_until, timeout, timeout_at},
};

pub use self::door::{Door, Visit};
use super::{Node, catalogue::CATALOGUE};
use crate::{
    model::{Name, Result, Time, error::refuse},
    store::{Member, NodeId, PostgresStore, Roster},
};

/// All news but the end of a lease is announced, so this is how late a death is noticed.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Anyone can cause a look, with a wrong token.
const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Cluster {
    roster: watch::Sender<Roster>,
    /// When the look began that found the roster.
    looked_at: Mutex<Option<Instant>>,
    /// Held while tenants are taken or given.
    pub(super) moving: Mutex<()>,
    is_draining: AtomicBool,
}

pub enum Place {
    Here(Visit),
    At(Member),
}

#[derive(Serialize, JsonSchema)]
pub struct ClusterView {
    store: &'static str,
    nodes: Vec<NodeView>,
    /// Tenants on their way from one node to another.
    unassigned: Vec<Name>,
}

#[derive(Serialize, JsonSchema)]
struct NodeView {
    id: NodeId,
    url: String,
    status: &'static str,
    version: String,
    started_at: Time,
    /// It made this answer.
    answering: bool,
    tenants: Vec<Name>,
}

impl Node {
    /// Whether other nodes may share its store.
    pub fn is_in_cluster(&self) -> bool {
        self.services.config.store.is_some()
    }

    pub fn is_draining(&self) -> bool {
        self.cluster.is_draining.load(Relaxed)
    }

    pub(super) fn url(&self) -> &str {
        self.services.config.advertise.as_deref().unwrap_or_default()
    }

    fn on_postgres<T>(&self, work: impl FnOnce(&PostgresStore) -> Result<T>) -> Result<T> {
        self.on_store(|store| work(store.shared().expect("a cluster is on PostgreSQL")))
    }

    pub(super) async fn join_cluster(self: &Arc<Self>) -> Result<()> {
        self.move_tenants().await?;
        tokio::spawn(self.clone().keep_looking());
        tokio::spawn(self.clone().keep_moving());
        tokio::spawn(self.clone().keep_erasing());
        tokio::spawn(self.clone().keep_stamping());
        tokio::spawn(self.clone().keep_compiling());
        Ok(())
    }

    async fn keep_looking(self: Arc<Self>) {
        let mut stores = self.services.store.subscribe();
        while let Ok(Ok(store)) = stores.wait_for(Result::is_ok).await.map(|store| store.clone()) {
            // After a failure the store is opened anew, which this loop waits for.
            self.catch_up().await.ok();
            let Some(postgres) = store.shared() else { return };
            timeout(LOOK_EVERY, postgres.news()).await.ok();
        }
    }

    /// Afterwards this node knows of all that had happened to nodes, tenants and tokens before the call.
    pub async fn catch_up(&self) -> Result<()> {
        if !self.is_in_cluster() {
            return Ok(());
        }
        let asked_at = Instant::now();
        let mut looked_at = self.cluster.looked_at.lock().await;
        if looked_at.is_none_or(|looked_at| looked_at <= asked_at) {
            if let Some(next) = looked_at.map(|at| at + BETWEEN_LOOKS).filter(|next| *next > Instant::now()) {
                sleep_until(next).await;
            }
            let began = Instant::now();
            self.cluster.roster.send_replace(self.on_postgres(|postgres| postgres.look(CATALOGUE))?);
            *looked_at = Some(began);
        }
        drop(looked_at);
        let position = self.cluster.roster.borrow().position;
        if self.catch_up_with_catalogue(position).await? {
            self.cluster.roster.send_modify(|_| ());
        }
        Ok(())
    }

    /// How long a request waits for its tenant to have a node.
    pub fn patience(&self) -> Duration {
        3 * Duration::from(self.services.config.lease)
    }

    /// Waits out a hand-over, or the rest of a dead node's lease.
    pub async fn locate(&self, name: &str, deadline: Instant) -> Result<Place> {
        let mut changes = None;
        loop {
            let tenant = self.tenant(name)?;
            if let Some(visit) = tenant.door.enter() {
                return Ok(Place::Here(visit));
            }
            let owner = self.cluster.roster.borrow().owner(tenant.id).cloned();
            if let Some(owner) = owner.filter(|owner| owner.url != self.url()) {
                return Ok(Place::At(owner));
            }
            match &mut changes {
                // Only now, since most requests need not wait. One more look closes the gap.
                None => changes = Some(self.cluster.roster.subscribe()),
                Some(changes) if !self.services.is_closing.load(Relaxed) => {
                    if timeout_at(deadline, changes.changed()).await.is_err() {
                        self.services.store()?;
                        refuse!(Unavailable, "no node has the tenant `{name}` now: send the request again");
                    }
                }
                Some(_) => refuse!(Unavailable, "the server is shutting down"),
            }
        }
    }

    /// Resolves when the node has left or its lease has ended.
    pub async fn gone(&self, node: NodeId) {
        self.cluster.roster.subscribe().wait_for(|roster| roster.node(node).is_none()).await.ok();
    }

    /// Resolves after the next look.
    pub async fn next_look(&self) {
        self.cluster.roster.subscribe().changed().await.ok();
    }

    /// Gives its tenants to the other nodes, and passes requests on until a load balancer has noticed.
    pub async fn drain(self: Arc<Self>) {
        if !self.is_in_cluster() {
            return;
        }
        let until = Instant::now() + self.services.config.drain_time.into();
        self.cluster.is_draining.store(true, Relaxed);
        if self.move_tenants().await.is_ok() && self.cluster.roster.borrow().nodes.iter().any(|node| !node.is_draining)
        {
            sleep_until(until).await;
        }
    }

    pub async fn cluster_view(&self) -> Result<ClusterView> {
        self.catch_up().await?;
        let (tenants, roster) = (self.tenants(), self.cluster.roster.borrow());
        let of = |node: Option<NodeId>| {
            let is_there = |id| !self.is_in_cluster() || roster.owner(id).map(|owner| owner.id) == node;
            tenants.iter().filter(|tenant| is_there(tenant.id)).map(|tenant| tenant.name.clone()).collect()
        };
        let view = |Member { id, url, version, started_at, is_draining }| NodeView {
            answering: url == self.url(),
            status: if is_draining { "draining" } else { "active" },
            tenants: of(Some(id)),
            id,
            url,
            version,
            started_at,
        };
        if self.is_in_cluster() {
            let nodes = roster.nodes.iter().cloned().map(view).collect();
            return Ok(ClusterView { store: "postgresql", nodes, unassigned: of(None) });
        }
        let (url, version, started_at) = (self.url().into(), env!("CARGO_PKG_VERSION").into(), self.folder.locked_at);
        let only = Member { id: 1, url, version, started_at, is_draining: false };
        Ok(ClusterView { store: "redb", nodes: vec![view(only)], unassigned: Vec::new() })
    }
}
