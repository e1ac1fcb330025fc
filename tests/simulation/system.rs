//! One simulated system: the real engine on the real redb store, driven a step at a time as the node would.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use tidegate::{
    engine::{Config, Engine, Failure, Halt, Report},
    model::{Principal, Result, Time, limits::Limits, log::Actor, tenant::Terms},
    store::{Fold, Partition, Position, RedbStore, Store},
};

use super::{disk::Disk, guest::Guest};

const TENANT: u64 = 1;

pub const OPERATOR: Actor = Actor { principal: Principal::ADMIN, reason: None };

pub struct System<News> {
    name: &'static str,
    disks: [Disk; 2],
    store: Arc<dyn Store>,
    pub engine: Engine,
    durable: Position,
    held_back: Vec<(Position, News)>,
    guests: Vec<Guest>,
    fold: Option<Fold>,
    /// Folded, and not trimmed yet.
    folded: Option<Position>,
}

fn databases(disks: &[Disk; 2]) -> Result<[redb::Database; 2]> {
    let [journal, tables] = disks.clone().map(|disk| redb::Database::builder().create_with_backend(disk));
    Ok([journal?, tables?])
}

impl<News> System<News> {
    pub fn new(name: &'static str, now: Time, random: &mut Rng) -> Self {
        let disks = [Disk::default(), Disk::default()];
        let [journal, tables] = databases(&disks).unwrap();
        RedbStore::format(&journal, &tables, random.u128(..)).unwrap();
        drop((journal, tables));
        let mut system = Self::boot(name, disks, now, random).unwrap();
        let (module, functions) = ("simulation".parse().unwrap(), super::guest::functions());
        assert!(system.engine.upload(&module, &Bytes::new(), [0; 32], &functions, None, &OPERATOR).unwrap());
        system
    }

    fn boot(name: &'static str, disks: [Disk; 2], now: Time, random: &mut Rng) -> Result<Self> {
        let [journal, tables] = databases(&disks)?;
        let store: Arc<dyn Store> = Arc::new(RedbStore::new(journal, tables)?);
        let db = Partition::recover(store.clone(), TENANT)?;
        let durable = db.position();
        let (limits, terms) =
            (Arc::new(Limits::default()), Arc::new(Terms { max_running: Some(6), ..Terms::unlimited() }));
        let config = Config { system: name.parse()?, tenant: "default".parse()?, limits, terms };
        let engine = Engine::open(db, config, now, random.u128(..))?;
        Ok(Self {
            name,
            disks,
            store,
            engine,
            durable,
            held_back: Vec::new(),
            guests: Vec::new(),
            fold: None,
            folded: None,
        })
    }

    /// The power goes during one of the next writes.
    pub fn weaken(&self, random: &mut Rng) {
        self.disks[random.usize(..2)].lose_power_after(random.u32(..12));
    }

    /// The power goes now, and perhaps again during recovery.
    pub fn crash(&mut self, now: Time, random: &mut Rng) {
        let mut disks = self.disks.clone();
        loop {
            disks.iter().for_each(|disk| disk.lose_power_after(0));
            disks = disks.map(|disk| disk.after_crash(random));
            if random.u8(..4) > 0 {
                break;
            }
            disks.iter().for_each(|disk| disk.lose_power_after(random.u32(..6)));
            Self::boot(self.name, disks.clone(), now, random).ok();
        }
        *self = Self::boot(self.name, disks, now, random).expect("the store opens after a power loss");
    }

    /// `news` may leave once all that the engine has done so far is durable.
    pub fn hold_back(&mut self, news: News) {
        self.held_back.push((self.engine.position(), news));
    }

    pub fn release(&mut self) -> Vec<News> {
        self.held_back.extract_if(.., |(position, _)| *position <= self.durable).map(|(_, news)| news).collect()
    }

    pub fn flush(&mut self) -> Result<()> {
        let groups = self.engine.take_groups()?;
        if let Some(last) = groups.last() {
            self.store.append(&groups)?;
            self.durable = last.position;
        }
        Ok(())
    }

    /// The next of a checkpoint's three stages.
    pub fn checkpoint(&mut self) -> Result<()> {
        if let Some(position) = self.folded.take() {
            self.engine.end_fold();
            self.store.trim(TENANT, position)?;
        } else if let Some(fold) = self.fold.take_if(|fold| fold.position <= self.durable) {
            self.folded = Some(fold.position);
            self.store.fold(&[fold])?;
        } else if self.fold.is_none() {
            self.fold = self.engine.begin_fold()?;
        }
        Ok(())
    }

    /// Starts a unit or takes one a step further, and says whether a run was lost to a conflict.
    pub fn work(&mut self, may_fail: bool, random: &mut Rng) -> Result<bool> {
        if self.guests.is_empty() || random.u8(..4) == 0 {
            self.guests.extend(self.engine.start_run()?.map(Guest::new));
            return Ok(false);
        }
        let index = random.usize(..self.guests.len());
        let stepped = match random.u8(..120) {
            0 if may_fail => Err(Halt::Failed(Failure::fail("by chance"))),
            1 | 2 if may_fail => Err(Halt::Failed(Failure::retry("by chance"))),
            _ => self.guests[index].step(&mut self.engine),
        };
        if matches!(stepped, Ok(false)) {
            return Ok(false);
        }
        let Guest { run, transaction, .. } = self.guests.swap_remove(index);
        let was_void = matches!(stepped, Err(Halt::Void));
        let outcome = stepped.map(|_| (transaction, Bytes::from_static(b"[null]")));
        self.engine.finish_run(run.id, Report { outcome, versions: Default::default(), log: Vec::new() })?;
        Ok(was_void)
    }
}
