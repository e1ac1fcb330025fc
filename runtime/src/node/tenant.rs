//! A tenant's engine behind its lock. Every command goes through [`Tenant::with`], which afterwards wakes whoever
//! has something to do, and holds back each answer until the position that it depends on is durable.

use std::{
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::{Notify, oneshot};

use super::{
    Services,
    cluster::Door,
    now,
    outbox::{Letter, Outbox},
    random, without_panic,
};
use crate::{
    budget::{Account, Reservation},
    delivery::Courier,
    engine::{self, Engine, Signal, WaitId},
    model::{Code, Error, Name, Result, Time, error::refuse, module::Modules, tenant::Terms},
    sandbox::{Room, Tenancy},
    store::{Partition, PartitionId, Store},
};

const LONG_COMMAND: Duration = Duration::from_millis(1);

pub struct Tenant {
    pub name: Name,
    pub(super) id: PartitionId,
    pub(super) services: Arc<Services>,
    me: Weak<Self>,
    /// `None` while it or the store is being reopened, while another node has it, and once it is deleted.
    state: Mutex<Option<State>>,
    pub(super) door: Door,
    pub(super) outbox: Arc<Outbox>,
    /// Copies of the engine's, for work outside the lock.
    terms: RwLock<Arc<Terms>>,
    modules: RwLock<Arc<Modules>>,
    room: Room,
    pub(super) courier: Courier,
    pub(super) attention: Notify,
    pub log_grew: Notify,
    pub(super) share: super::workers::Share,
    /// One change of modules at a time.
    pub(super) module_turn: tokio::sync::Mutex<()>,
    requests: Arc<Account>,
    /// When it will have paid for its requests so far.
    rate_debt: Mutex<Instant>,
}

pub(super) struct State {
    pub engine: Engine,
    /// The one that the engine was opened on.
    store: Arc<dyn Store>,
    outbox: Arc<Outbox>,
    /// The running command has left a letter that waits for the journal.
    is_awaited: bool,
    pub waits: HashMap<WaitId, oneshot::Sender<Signal>>,
    /// How urgently, since the journal last fetched its groups.
    pub asked_journal: Flush,
    /// When the attendant wakes by itself.
    pub planned_tick: Time,
    /// What the node's total holds for this tenant.
    pub unfolded_bytes: usize,
    last_log_id: u64,
    last_command_at: Time,
}

/// When a command's writes go to the journal.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Flush {
    /// Only if it waits for them. Otherwise they share the fsync of what follows.
    Later,
    /// With those of the units that are ready to run next.
    Soon,
    Now,
}

impl State {
    /// Resolves when all that the engine has done so far is durable.
    pub fn when_durable(&mut self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.post(Letter::Durable(sender));
        receiver
    }

    fn post(&mut self, letter: Letter) {
        self.is_awaited |= self.outbox.post(self.engine.position(), letter);
    }
}

impl Tenant {
    pub(super) fn new(services: Arc<Services>, id: PartitionId, name: Name, terms: Terms) -> Arc<Self> {
        let tenant = Arc::new_cyclic(|me| Self {
            name,
            id,
            me: me.clone(),
            state: Mutex::new(None),
            door: Door::default(),
            outbox: Arc::default(),
            terms: RwLock::new(Arc::new(terms)),
            modules: RwLock::default(),
            room: services.sandbox.room(id),
            courier: Courier::new(&services.limits),
            attention: Notify::new(),
            log_grew: Notify::new(),
            share: Default::default(),
            module_turn: tokio::sync::Mutex::new(()),
            requests: services.requests.account(),
            rate_debt: Mutex::new(Instant::now()),
            services,
        });
        tokio::spawn(super::attendant::attend(Arc::downgrade(&tenant)));
        tenant
    }

    pub(super) fn engine(&self, db: Partition) -> Result<Engine> {
        let Services { config, limits, .. } = &*self.services;
        let config = engine::Config {
            system: config.name.clone(),
            tenant: self.name.clone(),
            limits: limits.clone(),
            terms: self.engine_terms(),
        };
        Engine::open(db, config, now(), u128::from_le_bytes(random()))
    }

    pub(super) fn open(&self, store: &Arc<dyn Store>) -> Result<()> {
        let db = Partition::recover(store.clone(), self.id)?;
        self.outbox.release_through(db.position());
        let mut engine = self.engine(db)?;
        engine.keep_spans(self.services.config.otlp_endpoint.is_some());
        *self.lock() = Some(State {
            last_log_id: engine.last_log_id(),
            engine,
            store: store.clone(),
            outbox: self.outbox.clone(),
            is_awaited: false,
            waits: HashMap::default(),
            asked_journal: Flush::Later,
            planned_tick: Time::NEVER,
            unfolded_bytes: 0,
            last_command_at: Time(0),
        });
        self.with(Flush::Now, |_| Ok(()))
    }

    /// Voids its runs, and fails those who wait.
    pub(super) fn close(&self) {
        self.void(self.lock());
    }

    /// Has the tenant, or the whole store, read anew from the disk. The tenant must be closed.
    pub(super) fn report(&self, fault: &Error) {
        if fault.code == Code::Storage {
            return self.services.fail(fault);
        }
        tracing::error!("the tenant `{}`: {fault}; reopening it", self.name);
        self.services.tenant_closed.notify_one();
    }

    pub(super) fn is_open(&self) -> bool {
        self.lock().is_some()
    }

    fn void(&self, mut guard: MutexGuard<Option<State>>) {
        let state = guard.take();
        self.outbox.drop_letters();
        drop(guard);
        self.services.checkpoints.count(state.map_or(0, |state| state.unfolded_bytes), 0, &self.services.config);
        self.attention.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Option<State>> {
        // Behind a large commit, a network thread hands its other tenants' connections to another thread.
        self.state.try_lock_for(2 * LONG_COMMAND).unwrap_or_else(|| tokio::task::block_in_place(|| self.state.lock()))
    }

    pub(super) fn with<T>(&self, flush: Flush, command: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.with_locked(self.lock(), flush, command)
    }

    /// For a command that writes nothing and cannot fail.
    pub(super) fn tell(&self, command: impl FnOnce(&mut Engine)) {
        let command = |state: &mut State| {
            command(&mut state.engine);
            Ok(())
        };
        self.with(Flush::Later, command).ok();
    }

    /// For threads that all tenants share: `None` if this one is in a long command.
    pub(super) fn try_with<T>(&self, flush: Flush, command: impl FnOnce(&mut State) -> Result<T>) -> Option<Result<T>> {
        Some(self.with_locked(self.state.try_lock_for(LONG_COMMAND)?, flush, command))
    }

    fn with_locked<T>(
        &self,
        mut guard: MutexGuard<Option<State>>,
        flush: Flush,
        command: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let Some(state) = &mut *guard else { return Err(self.services.unavailable()) };
        let time = now();
        let is_new_millisecond = std::mem::replace(&mut state.last_command_at, time) != time;
        state.engine.set_time(time);
        let outcome = without_panic(|| command(state));
        // Afterwards, since the process may have been frozen at any point of the command.
        let outcome = state.store.check_lease().and(outcome);
        if let Some(error) = outcome.as_ref().err().filter(|error| error.is_fault()) {
            // The command may have stopped halfway, and that must never reach the journal.
            self.void(guard);
            self.report(error);
            return outcome;
        }
        while let Some(signal) = state.engine.next_signal() {
            if let Some(sender) = state.waits.remove(&signal.wait()) {
                state.post(Letter::Signal(sender, signal));
            }
        }
        let wants_worker = state.engine.wants_worker();
        let flush = match (flush, std::mem::take(&mut state.is_awaited)) {
            (Flush::Later, true) => Flush::Now,
            (Flush::Soon, _) if !wants_worker => Flush::Now,
            (flush, _) => flush,
        };
        let wants_journal = flush > state.asked_journal && state.engine.has_groups();
        if wants_journal {
            state.asked_journal = flush;
        }
        let wants_attendant = state.planned_tick > Time(0)
            && (state.engine.wants_courier() || state.engine.next_tick() < state.planned_tick);
        if wants_attendant {
            state.planned_tick = Time(0);
        }
        let log_grew = std::mem::replace(&mut state.last_log_id, state.engine.last_log_id()) != state.last_log_id;
        let unfolded = state.engine.unfolded_bytes();
        self.services.checkpoints.count(
            std::mem::replace(&mut state.unfolded_bytes, unfolded),
            unfolded,
            &self.services.config,
        );
        if !Arc::ptr_eq(&self.modules.read(), state.engine.modules()) {
            *self.modules.write() = state.engine.modules().clone();
        }
        // The lock is not fair by itself, so a worker with a backlog would keep every request out. Handing it over
        // each time would cost a thread switch for each unit.
        if is_new_millisecond {
            MutexGuard::unlock_fair(guard)
        } else {
            drop(guard)
        }

        if wants_worker {
            self.services.workers.offer(self);
        }
        if wants_journal {
            self.services.journal.request(self.shared(), flush == Flush::Now);
        }
        if wants_attendant {
            self.attention.notify_one();
        }
        if log_grew {
            self.log_grew.notify_waiters();
        }
        outcome
    }

    pub(super) fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("a tenant is only ever used through its Arc")
    }

    pub fn is_closing(&self) -> bool {
        self.services.is_closing.load(Relaxed) || self.door.has_left()
    }

    pub fn modules(&self) -> Arc<Modules> {
        self.modules.read().clone()
    }

    pub fn terms(&self) -> Arc<Terms> {
        self.terms.read().clone()
    }

    pub(super) fn set_terms(&self, terms: Terms) {
        *self.terms.write() = Arc::new(terms);
        self.tell(|engine| engine.set_terms(self.engine_terms()));
    }

    /// On a full disk the engine does nothing by itself, which leaves the last room to operators.
    fn engine_terms(&self) -> Arc<Terms> {
        let terms = self.terms();
        if self.services.disk.is_full() { Arc::new(Terms { suspended: true, ..(*terms).clone() }) } else { terms }
    }

    /// Counts a request against the tenant's share of connections and memory.
    pub fn admit_request(&self) -> Result<Reservation> {
        let config = &self.services.config;
        match self.requests.try_reserve(config.request_memory.0 / config.max_connections as u64) {
            Some(reservation) => Ok(reservation),
            None => refuse!(
                QuotaExceeded,
                "the tenant has its share of `max_connections` in requests under way: try again shortly"
            ),
        }
    }

    /// Lets a second's worth of requests through at once.
    pub fn check_rate(&self, per_second: Option<u32>) -> Result<()> {
        let Some(per_second) = per_second else { return Ok(()) };
        let (mut debt, now) = (self.rate_debt.lock(), Instant::now());
        let paid_at = (*debt).max(now) + Duration::from_secs(1) / per_second;
        if paid_at > now + Duration::from_secs(1) {
            refuse!(QuotaExceeded, "the quota `max_requests_per_second` of {per_second} is used up: try again shortly");
        }
        *debt = paid_at;
        Ok(())
    }
}

#[async_trait::async_trait]
impl Tenancy for Tenant {
    fn room(&self) -> &Room {
        &self.room
    }

    fn terms(&self) -> Arc<Terms> {
        Tenant::terms(self)
    }

    fn read(&self, look: &mut dyn FnMut(&mut Engine)) {
        self.lock().iter_mut().for_each(|state| look(&mut state.engine));
    }

    async fn durable(&self) -> Result<()> {
        self.execute(|_| Ok(())).await
    }
}
