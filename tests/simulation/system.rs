//! One simulated system: the real engine on the real redb store, driven a step at a time as the node would, and beside
//! it the model of what it should hold.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use fastrand::Rng;
use tidegate::{
    engine::{Config, Engine, WaitId},
    model::{Result, Time, limits::Limits, tenant::Terms, unit::Seq},
    node::{Letter, Outbox},
    store::{Fold, Group, Partition, Position, Store},
};
use tokio::sync::oneshot;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    disk::Disk,
    guest::Guest,
    mix::happens,
    model::{Event, Model},
    network::{Call, Message},
    outside::Shipment,
    tally::Tally,
};

const TENANT: u64 = 1;

pub struct System {
    pub name: &'static str,
    pub terms: Arc<Terms>,
    pub disk: Disk,
    pub process: Process,
    pub model: Model,
    /// Each with the position that makes it durable.
    events: Vec<(Position, Time, Event)>,
    /// How many of them someone outside may know of.
    events_shown: usize,
    /// Of every byte that went to the journal.
    pub digest: u64,
    pub is_traced: bool,
}

/// All that a crash takes away.
pub struct Process {
    pub engine: Engine,
    pub guests: Vec<Guest>,
    pub waits: BTreeMap<WaitId, Wait>,
    /// The requests that it has sent and still waits for.
    pub calls: Vec<Call>,
    pub shipments: Vec<Rc<Shipment>>,
    /// Of the listing of units, up to which the model knows them.
    pub cursor: Option<String>,
    pub last_seq: Seq,
    store: Arc<dyn Store>,
    durable: Position,
    outbox: Outbox,
    /// Each waits for its letter in the outbox, and has the number of events that it may show.
    held_back: Vec<(oneshot::Receiver<()>, usize, Option<Message>)>,
    appending: Vec<Group>,
    checkpoint: Checkpoint,
}

pub enum Wait {
    Caller,
    Peer(Call),
    Consumer,
}

enum Checkpoint {
    Idle,
    Begun(Fold),
    Folded(Position),
    Evicted(Position),
}

impl Process {
    fn start(name: &str, disk: &Disk, terms: &Arc<Terms>, now: Time, random: &mut Rng) -> Result<Self> {
        let store = disk.open_store()?;
        let db = Partition::recover(store.clone(), TENANT)?;
        let (durable, limits) = (db.position(), Arc::new(Limits::default()));
        let config = Config { system: name.parse()?, tenant: "default".parse()?, limits, terms: terms.clone() };
        let outbox = Outbox::default();
        outbox.release_through(durable);
        Ok(Self {
            engine: Engine::open(db, config, now, random.u128(..))?,
            guests: Vec::new(),
            waits: BTreeMap::new(),
            calls: Vec::new(),
            shipments: Vec::new(),
            cursor: None,
            last_seq: 0,
            store,
            durable,
            outbox,
            held_back: Vec::new(),
            appending: Vec::new(),
            checkpoint: Checkpoint::Idle,
        })
    }
}

impl System {
    pub fn new(name: &'static str, terms: Terms, now: Time, random: &mut Rng) -> Self {
        let (disk, terms) = (Disk::formatted(), Arc::new(terms));
        let process = Process::start(name, &disk, &terms, now, random).unwrap();
        let (model, events) = Default::default();
        Self { name, terms, disk, process, model, events, events_shown: 0, digest: 0, is_traced: false }
    }

    pub fn set_terms(&mut self, terms: Terms) {
        self.terms = Arc::new(terms);
        self.process.engine.set_terms(self.terms.clone());
    }

    /// All that is durable, as a restart would find it.
    pub fn stored(&self) -> Partition {
        Partition::recover(self.process.store.clone(), TENANT).unwrap()
    }

    /// Tells the model what the engine has just done.
    pub fn note(&mut self, event: Event, now: Time) {
        self.trace(now, format_args!("{event:?}"));
        self.model.apply(&event, now);
        self.events.push((self.process.engine.position(), now, event));
    }

    pub fn trace(&self, now: Time, what: std::fmt::Arguments) {
        if self.is_traced {
            println!("{} {}: {what}", now.0, self.name);
        }
    }

    /// A message, or an answer to a caller or operator, leaves once all that the engine has done so far is durable.
    pub fn hold_back(&mut self, message: Option<Message>) {
        let (sender, receiver) = oneshot::channel();
        self.process.outbox.post(self.process.engine.position(), Letter::Durable(sender));
        self.process.held_back.push((receiver, self.events.len(), message));
    }

    pub fn release(&mut self, wire: &mut Vec<Message>) {
        let held_back = &mut self.process.held_back;
        while held_back.first_mut().is_some_and(|(letter, ..)| letter.try_recv().is_ok()) {
            let (_, events, message) = held_back.remove(0);
            self.events_shown = events;
            wire.extend(message);
        }
    }

    pub fn has_unsaved_work(&self) -> bool {
        self.process.engine.has_groups() || !self.process.appending.is_empty()
    }

    /// Takes the groups that have gathered, or appends those taken before.
    pub fn journal(&mut self) -> Result<()> {
        let process = &mut self.process;
        let groups = std::mem::take(&mut process.appending);
        match groups.last() {
            Some(last) => {
                self.digest = groups.iter().fold(self.digest, |seed, group| xxh3_64_with_seed(&group.record, seed));
                process.store.append(&groups)?;
                process.durable = last.position;
                process.outbox.release_through(last.position);
            }
            None => process.appending = process.engine.take_groups()?,
        }
        Ok(())
    }

    /// The next of a checkpoint's stages.
    pub fn checkpoint(&mut self) -> Result<()> {
        let Process { engine, store, checkpoint, durable, .. } = &mut self.process;
        *checkpoint = match std::mem::replace(checkpoint, Checkpoint::Idle) {
            Checkpoint::Idle => engine.begin_fold()?.map_or(Checkpoint::Idle, Checkpoint::Begun),
            Checkpoint::Begun(fold) if fold.position > *durable => Checkpoint::Begun(fold),
            Checkpoint::Begun(fold) => {
                store.fold(std::slice::from_ref(&fold))?;
                Checkpoint::Folded(fold.position)
            }
            Checkpoint::Folded(position) => {
                engine.end_fold();
                Checkpoint::Evicted(position)
            }
            Checkpoint::Evicted(position) => {
                store.trim(TENANT, position)?;
                Checkpoint::Idle
            }
        };
        Ok(())
    }

    /// The power goes, and perhaps again during recovery. The model goes back to where the journal now ends.
    pub fn crash(&mut self, again: f64, now: Time, random: &mut Rng, tally: &mut Tally) {
        tally.count("crash: any");
        let is_untrimmed = matches!(self.process.checkpoint, Checkpoint::Folded(_) | Checkpoint::Evicted(_));
        tally.count_if(is_untrimmed, "crash: between fold and trim");
        let process = loop {
            self.disk.lose_power_after(Some(0));
            let (disk, damage) = self.disk.after_crash(random);
            tally.count_if(damage.dropped, "crash: dropped a write");
            tally.count_if(damage.torn, "crash: tore a write");
            self.disk = disk;
            self.disk.lose_power_after(happens(random, again).then(|| random.u32(..12)));
            match Process::start(self.name, &self.disk, &self.terms, now, random) {
                Ok(process) => break process,
                Err(_) if self.disk.is_without_power() => tally.count("crash: during recovery"),
                Err(error) => panic!("the store does not open after a power loss: {error}"),
            }
        };
        self.disk.lose_power_after(None);
        let (known, found) = (self.process.durable, process.durable);
        self.process = process;
        self.trace(now, format_args!("crashed with position {known} durable, and found {found}"));
        assert!(found >= known, "position {known} was durable, and the journal ends at {found}");
        let kept = self.events.partition_point(|(position, ..)| *position <= found);
        assert!(kept >= self.events_shown, "this was shown and is lost: {:?}", self.events[kept].2);
        tally.count_if(found > known, "crash: kept a commit that nobody knew of");
        tally.count_if(kept < self.events.len(), "crash: undid a commit");
        self.events.truncate(kept);
        self.model = Model::default();
        self.events.iter().for_each(|(_, at, event)| self.model.apply(event, *at));
    }
}

impl Drop for System {
    /// Saves the time that redb would take to close its files.
    fn drop(&mut self) {
        self.disk.lose_power_after(Some(0));
    }
}
