//! One process of a system. It drives each tenant's engine, and connects it to the store, the sandbox and delivery.

mod attendant;
pub mod backup;
mod catalogue;
mod catalogue_turn;
mod checkpoint;
mod cluster;
mod commands;
mod config;
mod deliveries;
mod disk;
mod folders;
mod journal;
mod outbox;
mod pipelines;
mod spans;
mod stores;
mod tenant;
mod tokens;
mod uploads;
mod workers;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use self::stores::Folder;
pub use self::{
    catalogue::TenantView,
    cluster::{Place, Visit},
    config::{Config, LogFormat},
    outbox::{Letter, Outbox},
    stores::Offline,
    tenant::Tenant,
    tokens::ADMIN_TOKEN_FILE,
};
use crate::{
    budget::Budget,
    model::{Code, Error, Result, Time, error::refuse, limits::Limits},
    sandbox::{self, Sandbox},
    store::Store,
};

const REOPEN_PAUSE: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_secs(10);

pub fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64))
}

fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system has random numbers");
    bytes
}

/// A bug is then handled like a damaged record, and the other work of the process goes on.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(Code::Damaged.because("an internal error occurred: see the server's log")))
}

/// What all tenants share.
pub struct Services {
    pub config: Config,
    pub limits: Arc<Limits>,
    /// Or why there is none now.
    store: watch::Sender<Result<Arc<dyn Store>>>,
    tenant_closed: Notify,
    disk: disk::Disk,
    sandbox: Sandbox,
    journal: journal::Journal,
    workers: workers::Workers,
    checkpoints: checkpoint::Checkpoints,
    /// Requests under way, with their bodies and answers.
    requests: Arc<Budget>,
    is_closing: AtomicBool,
}

impl Services {
    /// The files stay locked while anyone holds this, so work begun on one store never ends on the next.
    fn store(&self) -> Result<Arc<dyn Store>> {
        self.store.borrow().clone()
    }

    fn unavailable(&self) -> Error {
        self.store().err().unwrap_or_else(|| Code::Unavailable.because("the tenant is not open now: try again"))
    }

    /// What is in memory may now differ from what is on disk. Nothing more is written until both are read anew.
    fn fail(&self, error: &Error) {
        self.store.send_if_modified(|store| {
            let was_open = store.is_ok();
            if let Ok(open) = store {
                open.shared().inspect(|postgres| postgres.cut());
                tracing::error!("{error}; reopening the store");
                *store = Err(Code::Unavailable.because(format!("{error}; send the request again with the same TIDs")));
            }
            was_open
        });
    }

    /// For new work. Operators can act whatever it says.
    pub fn check_space(&self) -> Result<()> {
        self.disk.check()
    }

    async fn store_failed(&self) {
        self.store.subscribe().wait_for(Result::is_err).await.ok();
    }
}

pub struct Node {
    pub services: Arc<Services>,
    catalogue: RwLock<catalogue::Catalogue>,
    /// Held for each change to the catalogue.
    catalogue_turn: tokio::sync::Mutex<()>,
    cluster: cluster::Cluster,
    folder: Folder,
    /// Takes the place of the store that the settings name.
    given_store: Option<Arc<dyn Store>>,
}

impl Node {
    /// Needs a multi-threaded tokio runtime.
    pub async fn start(config: Config, admin_token: Option<String>) -> anyhow::Result<Arc<Self>> {
        Self::start_on(None, config, admin_token).await
    }

    /// With a store of the caller's, such as one on a simulated disk.
    pub async fn start_on(
        given_store: Option<Arc<dyn Store>>,
        config: Config,
        admin_token: Option<String>,
    ) -> anyhow::Result<Arc<Self>> {
        config.check()?;
        let (folder, cache) = (Folder::lock(&config)?, config.data.join("cache"));
        if config.store.is_some() {
            config.check_node_url(config.advertise.as_deref().unwrap_or_default())?;
        }
        let limits = Arc::new(config.limits.clone());
        // On Linux this still leads to our own code after an upgrade has replaced the file.
        let compiler = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let sandbox =
            Sandbox::new(sandbox::Options { cache, compiler, memory: config.guest_memory.0, limits: limits.clone() })?;
        let services = Arc::new(Services {
            store: watch::Sender::new(Err(Code::Unavailable.because("the store is not open yet"))),
            tenant_closed: Notify::new(),
            disk: disk::Disk::new(&config),
            journal: journal::Journal::default(),
            workers: workers::Workers::default(),
            checkpoints: checkpoint::Checkpoints::default(),
            requests: Budget::new(config.request_memory.0),
            is_closing: AtomicBool::new(false),
            sandbox,
            limits,
            config,
        });
        journal::start(&services)?;
        workers::start(&services)?;
        let node = Arc::new(Self {
            services,
            catalogue: RwLock::default(),
            catalogue_turn: tokio::sync::Mutex::new(()),
            cluster: cluster::Cluster::default(),
            folder,
            given_store,
        });
        let begin = async {
            node.open_store().await?;
            node.bootstrap(admin_token).await?;
            if node.is_in_cluster() {
                node.join_cluster().await?;
            }
            spans::start(&node)
        };
        begin.await.inspect_err(|_| node.close_store())?;
        tokio::spawn(node.clone().look_after_store());
        if !node.is_in_cluster() && node.given_store.is_none() {
            tokio::spawn(node.clone().watch_disk());
        }
        Ok(node)
    }

    async fn open_store(&self) -> Result<()> {
        let (_moving, turn) = (self.cluster.moving.lock().await, self.catalogue_turn.lock().await);
        self.close_tenants();
        if self.is_in_cluster() {
            self.tenants().iter().for_each(|tenant| self.renew_tenant(tenant));
        }
        self.catalogue.write().position = None;
        let open = || match self.is_in_cluster() {
            true => self.folder.open_store(&self.services.config, Some(self.url())),
            false => self.services.disk.open_store(),
        };
        let store = self.given_store.clone().map_or_else(|| tokio::task::block_in_place(open), Ok)?;
        self.services.store.send_replace(Ok(store.clone())).ok();
        let loaded = match store.shared() {
            Some(_) => self.among_nodes(turn).await.map(drop),
            None => tokio::task::block_in_place(|| self.load_catalogue(&store)),
        };
        loaded.inspect_err(|error| self.services.fail(error))
    }

    /// In a cluster they may never come back to this node.
    fn close_tenants(&self) {
        self.tenants().iter().for_each(|tenant| if self.is_in_cluster() { tenant.abandon() } else { tenant.close() });
    }

    fn close_store(&self) {
        self.close_tenants();
        let store = self.services.store.send_replace(Err(Code::Unavailable.because("the server is shutting down")));
        store.iter().filter_map(|store| store.shared()).for_each(|postgres| postgres.leave());
    }

    /// Writes checkpoints, and after a failure voids all that is in memory and recovers from the disk.
    async fn look_after_store(self: Arc<Self>) {
        let services = &self.services;
        let mut tidy = tokio::time::interval_at(tokio::time::Instant::now() + TIDY_EVERY, TIDY_EVERY);
        tidy.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !services.is_closing.load(Relaxed) {
            if services.store().is_err() {
                self.close_tenants();
                tokio::time::sleep(REOPEN_PAUSE).await;
                match self.open_store().await {
                    Ok(()) => tracing::info!("the store is open again"),
                    Err(error) => tracing::error!("{error}"),
                }
                continue;
            }
            tokio::select! {
                () = services.store_failed() => continue,
                () = services.tenant_closed.notified() => {
                    tokio::spawn(self.clone().reopen_tenants());
                    continue;
                }
                () = services.checkpoints.wanted.notified() => {}
                _ = tidy.tick() => {
                    services.sandbox.unload_unused();
                    self.tenants().iter().for_each(|tenant| tenant.courier.close_idle());
                }
            }
            self.checkpoint().await.ok();
        }
    }

    /// Those that a damaged record or a bug has closed. The other tenants go on meanwhile.
    async fn reopen_tenants(self: Arc<Self>) {
        tokio::time::sleep(REOPEN_PAUSE).await;
        let services = &self.services;
        let _turns = (self.catalogue_turn.lock().await, services.checkpoints.turn.lock().await);
        let Ok(store) = services.store() else { return };
        tokio::task::block_in_place(|| {
            for tenant in self.tenants().iter().filter(|tenant| tenant.is_here() && !tenant.is_open()) {
                // A group from before it closed may be on its way, and its position must not be used again.
                drop(services.journal.appending.lock());
                without_panic(|| tenant.open(&store)).unwrap_or_else(|error| tenant.report(&error));
            }
        });
    }

    pub fn health(&self) -> Result<()> {
        if self.is_draining() {
            refuse!(Unavailable, "this node is shutting down");
        }
        self.services.store()?.check_lease()?;
        if self.services.disk.is_full() { self.services.check_space() } else { Ok(()) }
    }

    /// Starts no more work, and answers those who wait.
    pub fn begin_closing(&self) {
        self.services.is_closing.store(true, Relaxed);
        self.tenants().iter().for_each(|tenant| tenant.end_waits());
    }

    /// Units that are still running have had no effect, and run again after the next start.
    pub async fn close(self: &Arc<Self>) -> Result<()> {
        let _moving = self.cluster.moving.lock().await;
        let folded = if self.services.disk.is_full() { Ok(()) } else { self.checkpoint().await };
        let _turn = self.services.checkpoints.turn.lock().await;
        self.close_store();
        folded.map(drop)
    }
}
