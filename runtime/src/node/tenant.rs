//! A tenant's engine behind its lock. Every command goes through [`Tenant::with`], which afterwards wakes whoever
//! has something to do, and holds back each answer until the position that it depends on is durable.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::{Notify, oneshot};

use super::{Services, now, random, without_panic};
use crate::{
    budget::{Account, Reservation},
    delivery::Courier,
    engine::{self, Engine, Signal, WaitId, Watched},
    model::{Code, Name, Result, Span, Time, error::refuse, module::Modules, tenant::Terms},
    sandbox::{Room, Tenancy},
    store::{Partition, PartitionId, Position, Store},
};

pub struct Tenant {
    pub name: Name,
    pub(super) id: PartitionId,
    pub(super) services: Arc<Services>,
    me: Weak<Self>,
    /// `None` while the store is being reopened, and once the tenant is deleted.
    state: Mutex<Option<State>>,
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
    durable: Position,
    /// By rising position.
    held_back: VecDeque<(Position, Waiter)>,
    waits: HashMap<WaitId, oneshot::Sender<Signal>>,
    /// How urgently, since the journal last fetched its groups.
    pub asked_journal: Flush,
    /// When the attendant wakes by itself.
    pub planned_tick: Time,
    /// What the node's total holds for this tenant.
    pub unfolded_bytes: usize,
    last_log_id: u64,
}

enum Waiter {
    Position(oneshot::Sender<()>),
    Signal(oneshot::Sender<Signal>, Signal),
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
    /// `None` if all so far is durable.
    pub fn when_durable(&mut self) -> Option<oneshot::Receiver<()>> {
        (self.engine.position() > self.durable).then(|| {
            let (sender, receiver) = oneshot::channel();
            self.held_back.push_back((self.engine.position(), Waiter::Position(sender)));
            receiver
        })
    }
}

/// Ends a wait whose request has gone away.
struct EndWait<'a>(&'a Tenant, WaitId);

impl Drop for EndWait<'_> {
    fn drop(&mut self) {
        self.0.with(Flush::Now, |state| state.engine.end_wait(self.1)).ok();
    }
}

impl Tenant {
    pub(super) fn new(services: Arc<Services>, id: PartitionId, name: Name, terms: Terms) -> Arc<Self> {
        let tenant = Arc::new_cyclic(|me| Self {
            name,
            id,
            me: me.clone(),
            state: Mutex::new(None),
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

    pub(super) fn open(&self, store: &Arc<dyn Store>) -> Result<()> {
        let db = Partition::recover(store.clone(), self.id)?;
        let durable = db.position();
        let Services { config, limits, .. } = &*self.services;
        let config = engine::Config {
            system: config.name.clone(),
            tenant: self.name.clone(),
            limits: limits.clone(),
            terms: self.terms(),
        };
        let engine = Engine::open(db, config, now(), u128::from_le_bytes(random()))?;
        *self.lock() = Some(State {
            last_log_id: engine.last_log_id(),
            engine,
            durable,
            held_back: VecDeque::new(),
            waits: HashMap::default(),
            asked_journal: Flush::Later,
            planned_tick: Time::NEVER,
            unfolded_bytes: 0,
        });
        self.with(Flush::Now, |_| Ok(()))
    }

    /// Voids its runs, and fails those who wait.
    pub(super) fn close(&self) {
        self.void(self.lock());
    }

    fn void(&self, mut guard: MutexGuard<Option<State>>) {
        let state = guard.take();
        drop(guard);
        self.services.checkpoints.count(state.map_or(0, |state| state.unfolded_bytes), 0, &self.services.config);
        self.attention.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, Option<State>> {
        // Behind a large commit, a network thread hands its other tenants' connections to another thread.
        self.state
            .try_lock_for(Duration::from_millis(2))
            .unwrap_or_else(|| tokio::task::block_in_place(|| self.state.lock()))
    }

    pub(super) fn with<T>(&self, flush: Flush, command: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut guard = self.lock();
        let Some(state) = &mut *guard else { return Err(self.services.unavailable()) };
        state.engine.set_time(now());
        let held_before = state.held_back.len();
        let outcome = without_panic(|| command(state));
        if let Err(error @ crate::model::Error { code: Code::Storage, .. }) = &outcome {
            // The command may have stopped halfway, and that must never reach the journal.
            self.services.fail(error);
            self.void(guard);
            return outcome;
        }
        let position = state.engine.position();
        for signal in state.engine.take_signals() {
            let (Signal::Settled(id, _) | Signal::Answered(id, _)) = &signal;
            match state.waits.remove(id) {
                Some(sender) if position > state.durable => {
                    state.held_back.push_back((position, Waiter::Signal(sender, signal)))
                }
                Some(sender) => drop(sender.send(signal)),
                None => {}
            }
        }
        let wants_worker = state.engine.wants_worker();
        let flush = match flush {
            Flush::Later if state.held_back.len() > held_before => Flush::Now,
            Flush::Soon if !wants_worker => Flush::Now,
            flush => flush,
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
        drop(guard);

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

    pub(super) fn mark_durable(&self, position: Position) {
        let released: Vec<_> = self
            .lock()
            .iter_mut()
            .flat_map(|state| {
                state.durable = position;
                let count = state.held_back.partition_point(|(wanted, _)| *wanted <= position);
                state.held_back.drain(..count)
            })
            .collect();
        for (_, waiter) in released {
            match waiter {
                Waiter::Position(sender) => drop(sender.send(())),
                Waiter::Signal(sender, signal) => drop(sender.send(signal)),
            }
        }
    }

    pub(super) async fn durable(&self, receiver: Option<oneshot::Receiver<()>>) -> Result<()> {
        match receiver {
            Some(receiver) => receiver.await.map_err(|_| self.services.unavailable()),
            None => Ok(()),
        }
    }

    /// Runs a command. Its outcome, even a refusal, is returned once the state that it saw is durable.
    pub async fn execute<T>(&self, command: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let (outcome, receiver) =
            self.with(Flush::Now, |state| Ok((keep_refusal(command(&mut state.engine))?, state.when_durable())))?;
        self.durable(receiver).await.and(outcome)
    }

    /// Like `execute`. Since it changes nothing, a damaged record fails this request alone.
    pub async fn query<T>(&self, look: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
        self.execute(|engine| Ok(look(engine))).await?
    }

    /// A look whose outcome must not be passed on before a later `query` or `execute` has returned.
    pub fn peek<T>(&self, look: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
        self.with(Flush::Later, |state| Ok(look(&state.engine)))?
    }

    /// Runs a command that may start a wait, which lasts at most `patience`.
    pub async fn wait<T>(&self, patience: Span, command: impl FnOnce(&mut Engine) -> Result<Watched<T>>) -> Result<T>
    where
        Signal: TryInto<T>,
    {
        enum Started<T> {
            Ended(Result<T>, Option<oneshot::Receiver<()>>),
            Waiting(WaitId, oneshot::Receiver<Signal>),
        }
        let started = self.with(Flush::Later, |state| {
            Ok(match keep_refusal(command(&mut state.engine))? {
                Ok(Watched::Now(value)) => Started::Ended(Ok(value), state.when_durable()),
                Err(refusal) => Started::Ended(Err(refusal), state.when_durable()),
                Ok(Watched::Later(id)) => {
                    let (sender, receiver) = oneshot::channel();
                    state.waits.insert(id, sender);
                    Started::Waiting(id, receiver)
                }
            })
        })?;
        let (id, mut receiver) = match started {
            Started::Ended(outcome, receiver) => return self.durable(receiver).await.and(outcome),
            Started::Waiting(id, receiver) => (id, receiver),
        };
        let end_wait = EndWait(self, id);
        let patience = if self.is_closing() { Span(0) } else { patience };
        let signal = match tokio::time::timeout(patience.into(), &mut receiver).await {
            Ok(signal) => {
                std::mem::forget(end_wait);
                signal
            }
            Err(_) => {
                drop(end_wait);
                receiver.await
            }
        };
        signal.ok().and_then(|signal| signal.try_into().ok()).ok_or_else(|| self.services.unavailable())
    }

    pub(super) fn end_waits(&self) {
        self.with(Flush::Now, |state| state.waits.keys().try_for_each(|id| state.engine.end_wait(*id))).ok();
        self.log_grew.notify_waiters();
    }

    pub fn is_closing(&self) -> bool {
        self.services.is_closing.load(Relaxed)
    }

    pub fn modules(&self) -> Arc<Modules> {
        self.modules.read().clone()
    }

    pub fn terms(&self) -> Arc<Terms> {
        self.terms.read().clone()
    }

    pub(super) fn set_terms(&self, terms: Terms) {
        let terms = Arc::new(terms);
        *self.terms.write() = terms.clone();
        self.with(Flush::Later, |state| Ok(state.engine.set_terms(terms))).ok();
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

/// Lets only a storage error through as an error.
fn keep_refusal<T>(outcome: Result<T>) -> Result<Result<T>> {
    match outcome {
        Err(error) if error.code == Code::Storage => Err(error),
        outcome => Ok(outcome),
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
