//! One tenant's queues, TIDs, scheduling and exchange. It has no I/O, threads, clock or Wasm: commands go in, and
//! writes, runs, requests and [`Signal`]s come out, so that a simulation can drive it as the server does.
//!
//! A command that refuses changes nothing. One that meets a storage error may stop halfway, and then the engine
//! must be dropped and opened again from what is durable.

mod actions;
mod alerts;
mod confirmations;
mod consign;
mod destinations;
mod expiry;
mod journal;
mod keys;
mod land;
mod lanes;
mod locks;
mod log;
mod modules;
mod outcome;
pub mod overview;
mod patterns;
mod pipeline_views;
mod pipelines;
pub mod prefetch;
mod pull;
mod queue_control;
mod queue_views;
mod queues;
mod receive;
mod registrations;
pub mod restore;
mod runs;
mod schedule;
mod send;
mod spans;
mod steps;
mod submit;
mod tables;
mod timers;
mod transaction;
mod unit_views;
mod units;
mod watch;

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

pub use self::{
    actions::Order,
    consign::{Consignment, Landing},
    destinations::DestinationView,
    land::Trouble,
    modules::{Misfits, ModuleView},
    outcome::Failure,
    pipeline_views::{PipelineView, Trail},
    pipelines::{Plan, Saved},
    pull::Leased,
    queue_control::QueueAction,
    queue_views::{QueueFilter, Side},
    receive::{Received, SenderView},
    registrations::{RegistrationView, Rest, Switch},
    runs::{Halt, Report, Run, RunId},
    send::{Departure, Dispatch},
    spans::AttemptSpan,
    steps::StepAction,
    submit::Submitted,
    tables::RowView,
    timers::{TimerAction, TimerView},
    transaction::Transaction,
    unit_views::UnitFilter,
    watch::{WaitId, Watched},
};
use self::{journal::Meta, keys::Space, lanes::LegId};
use crate::{
    model::{
        Name, Result, Time,
        exchange::{Answer, Peer, PeerId},
        limits::Limits,
        module::Modules,
        settings::TenantSettings,
        tenant::Terms,
        view::UnitView,
    },
    store::Partition,
};

/// How many rows a command that works through many looks at before it lets other commands in.
const ROWS_AT_ONCE: usize = 512;

/// What the engine is told from outside.
#[derive(Clone)]
pub struct Config {
    pub system: Name,
    pub tenant: Name,
    pub limits: Arc<Limits>,
    pub terms: Arc<Terms>,
}

/// The end of a wait. It must not be passed on until the engine's position is durable.
pub enum Signal {
    Settled(WaitId, Vec<UnitView>),
    Answered(WaitId, Box<Answer>),
    Fetched(WaitId, Vec<Leased>),
}

impl Signal {
    pub fn wait(&self) -> WaitId {
        let (Self::Settled(id, _) | Self::Answered(id, _) | Self::Fetched(id, _)) = self;
        *id
    }
}

impl TryFrom<Signal> for Vec<UnitView> {
    type Error = ();

    fn try_from(signal: Signal) -> Result<Self, ()> {
        if let Signal::Settled(_, units) = signal { Ok(units) } else { Err(()) }
    }
}

impl TryFrom<Signal> for Box<Answer> {
    type Error = ();

    fn try_from(signal: Signal) -> Result<Self, ()> {
        if let Signal::Answered(_, answer) = signal { Ok(answer) } else { Err(()) }
    }
}

impl TryFrom<Signal> for Vec<Leased> {
    type Error = ();

    fn try_from(signal: Signal) -> Result<Self, ()> {
        if let Signal::Fetched(_, units) = signal { Ok(units) } else { Err(()) }
    }
}

pub struct Engine {
    db: Partition,
    config: Config,
    now: Time,
    random: fastrand::Rng,
    me: Peer,
    meta: Meta,
    settings: TenantSettings,
    modules: Arc<Modules>,
    registrations: patterns::Patterns<registrations::Stored>,
    destinations: BTreeMap<Name, destinations::Link>,
    pipelines: pipelines::Installed,
    timers: timers::Timers,
    locks: locks::Locks,
    lanes: lanes::Lanes,
    /// The legs that are running or being sent, each with the number of its run or request.
    busy: HashMap<LegId, u64>,
    runs: runs::Runs,
    watches: watch::Watches,
    receptions: receive::Receptions,
    signals: Vec<Signal>,
    /// No leg is due before this.
    next_due: Time,
    expiry: expiry::Expiry,
    survey: alerts::Survey,
    pulse: overview::Pulse,
    spans: Option<spans::Spans>,
}

impl Engine {
    /// `entropy` becomes the id of a new tenant, and seeds TIDs and jitter.
    pub fn open(db: Partition, config: Config, now: Time, entropy: u128) -> Result<Self> {
        let mut random =
            fastrand::Rng::with_seed(crate::model::fingerprint::of_bytes(b'e', &entropy.to_le_bytes()) as u64);
        let (system, tenant) = (config.system.clone(), config.tenant.clone());
        let me = Peer {
            system,
            tenant,
            id: PeerId(entropy.to_le_bytes()),
            incarnation: PeerId(random.u128(..).to_le_bytes()),
        };
        let mut engine = Self {
            runs: runs::Runs::new(&mut random),
            db,
            config,
            now,
            random,
            me,
            meta: Meta::default(),
            settings: TenantSettings::default(),
            modules: modules::bundled(),
            registrations: patterns::Patterns::default(),
            destinations: BTreeMap::new(),
            pipelines: pipelines::Installed::default(),
            timers: timers::Timers::default(),
            locks: locks::Locks::default(),
            lanes: lanes::Lanes::default(),
            busy: HashMap::default(),
            watches: watch::Watches::default(),
            receptions: receive::Receptions::default(),
            signals: Vec::new(),
            next_due: Time(0),
            expiry: expiry::Expiry::default(),
            survey: alerts::Survey::default(),
            pulse: overview::Pulse::default(),
            spans: None,
        };
        match engine.read(&Space::Identity.key())? {
            Some(identity) => {
                (engine.me.id, engine.me.incarnation) = identity;
                engine.load()?;
            }
            None => {
                engine.write(Space::Identity.key(), &(engine.me.id, engine.me.incarnation))?;
                engine.register_everything()?;
            }
        }
        Ok(engine)
    }

    /// Reads the settings. The backlog stays in the store, where the lanes look for it as they go.
    fn load(&mut self) -> Result<()> {
        self.meta = self.read(&Space::Meta.key())?.unwrap_or_default();
        self.settings = self.read_json(&Space::Settings.key())?.unwrap_or_default();
        self.load_modules()?;
        self.load_registrations()?;
        self.load_destinations()?;
        self.load_pipelines()?;
        self.load_timers()?;
        self.load_locks()?;
        self.load_expiry()?;
        self.sweep_all_lanes();
        Ok(())
    }

    /// Called before each command.
    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn set_terms(&mut self, terms: Arc<Terms>) {
        self.config.terms = terms;
    }

    /// When [`tick`](Self::tick) has something to do.
    pub fn next_tick(&self) -> Time {
        if self.config.terms.suspended {
            return Time::NEVER;
        }
        let chores = self.expiry.next.min(self.survey.next).min(self.pulse.next);
        self.next_due.min(self.lanes.next_contact).min(self.next_timer()).min(chores)
    }

    /// Does a bounded amount of the work that time brings. For a suspended tenant, time stands still.
    pub fn tick(&mut self) -> Result<()> {
        if self.config.terms.suspended {
            return Ok(());
        }
        self.take_pulse()?;
        self.wake_due_legs()?;
        self.wake_links()?;
        self.fire_timers()?;
        self.expire()?;
        self.survey_for_alerts()
    }

    pub fn next_signal(&mut self) -> Option<Signal> {
        self.signals.pop()
    }
}
