//! Two systems, their callers, an operator and a network, all moved by one seeded source of chance.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;
use tidegate::{
    engine::{Order, Received, Rest, Side, Signal, Submitted, Switch, Trouble, UnitFilter, WaitId, Watched},
    model::{
        Code, Name, Pattern, Principal, Result, Span, Time,
        access::{Rights, Role},
        draft::Draft,
        exchange::Answer,
        limits::Limits,
        log::Actor,
        unit::{Action, Status},
    },
};

use super::{
    guest::{ACCOUNTS, Job},
    ledger::{self, Entry, Ledger},
    system::{OPERATOR, System},
};

const SOURCE: usize = 0;
const TARGET: usize = 1;
const QUEUES: u8 = 3;

/// A request of one life of the source.
type Flight = (u32, u64);

/// What leaves a system.
enum News {
    Stored(Vec<String>),
    Finished(String, String),
    Request(Flight, String),
    Answer(Flight, Result<Box<Answer>>),
}

/// How often the things happened that a run is meant to mix.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub effects: usize,
    pub crashes: usize,
    pub lost_and_sent_again: usize,
    pub conflicts: usize,
    pub late_copies_refused: usize,
    pub edits_and_discards: usize,
}

pub struct World {
    random: Rng,
    now: Time,
    systems: [System<News>; 2],
    ledger: Ledger,
    commits: u64,
    source_life: u32,
    /// Requests stay for a long time, so that copies of them come late.
    requests: Vec<(Flight, String)>,
    answers: Vec<(Flight, Result<Box<Answer>>)>,
    awaited: Vec<u64>,
    receptions: BTreeMap<WaitId, Flight>,
    has_faults: bool,
    tally: Tally,
}

fn destination() -> Name {
    "T".parse().unwrap()
}

/// A refusal is part of the game; a storage error is a crash.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_fault() => Err(error),
        outcome => Ok(outcome.ok()),
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (mut random, now) = (Rng::with_seed(seed), Time(1_000_000));
        let mut systems = ["source", "target"].map(|name| System::new(name, now, &mut random));
        let pace = json!({"attempts": 3, "pause": "20ms", "max_pause": "100ms", "time_slice": random.u8(..2)});
        let (mut registration, mut link) = (pace.clone(), pace);
        registration["max_parallel"] = json!(random.bool().then_some(2));
        (link["url"], link["max_connections"], link["schedule_unqueued"]) =
            (json!("http://target"), json!(random.u8(1..4)), json!(random.bool()));
        systems[SOURCE]
            .engine
            .put_destination(&destination(), link.to_string().as_bytes(), Rest::Defaults, true, &OPERATOR)
            .unwrap();
        // The target soon forgets what is confirmed, so that only the floor stands between it and a late copy.
        systems[TARGET].engine.change_settings(br#"{"history": "200ms"}"#, &OPERATOR).unwrap();
        for system in &mut systems {
            system
                .engine
                .put_registration(&Pattern::ALL, registration.to_string().as_bytes(), Rest::Defaults, true, &OPERATOR)
                .unwrap();
            system.flush().unwrap();
        }
        let (requests, answers, awaited, receptions, ledger, tally) = Default::default();
        Self {
            random,
            now,
            systems,
            ledger,
            commits: 0,
            source_life: 0,
            requests,
            answers,
            awaited,
            receptions,
            has_faults: true,
            tally,
        }
    }

    pub fn run(mut self, steps: usize) -> Tally {
        (0..steps).for_each(|_| self.step());
        self.has_faults = false;
        // A disk that was weakened must not fail later. The locks and registrations are put right after that.
        [SOURCE, TARGET].into_iter().for_each(|index| self.crash(index));
        for (index, side) in
            [(SOURCE, Side::Inbound), (SOURCE, Side::Outbound(Some(destination()))), (TARGET, Side::Inbound)]
        {
            let engine = &mut self.systems[index].engine;
            unless_refused(engine.unlock(&side, &"Q0".parse().unwrap(), &OPERATOR, false)).unwrap();
            engine.switch_registration(&Pattern::ALL, Switch::Register { activate: true }, &OPERATOR).unwrap();
        }
        for _ in 0..400 {
            (0..500).for_each(|_| self.step());
            let [source, target] = &mut self.systems;
            if self.ledger.0.values().all(|entry| entry.is_acknowledged)
                && source.engine.usage().backlog + target.engine.usage().backlog == 0
            {
                return Tally { effects: self.ledger.check_effects(&mut source.engine, &target.engine), ..self.tally };
            }
        }
        panic!("units are stranded: {:?}", self.systems.map(|mut system| system.engine.usage()));
    }

    fn step(&mut self) {
        self.now = self.now + Span(self.random.u64(..4));
        self.systems.iter_mut().for_each(|system| system.engine.set_time(self.now));
        let index = self.random.usize(..2);
        let system = &mut self.systems[index];
        let (index, outcome) = match self.random.u16(..1000) {
            0..3 if self.has_faults => (index, Err(Code::Storage.because("no power"))),
            3..6 if self.has_faults => return system.weaken(&mut self.random),
            6..30 => (index, system.checkpoint()),
            30..130 => (index, system.flush()),
            130..170 => (index, system.engine.tick()),
            170..200 => (SOURCE, self.submit()),
            200..215 => (SOURCE, self.look()),
            215..250 => (index, self.operate(index)),
            250..300 => (SOURCE, self.send()),
            300..370 => (TARGET, self.receive()),
            370..430 => (SOURCE, self.land()),
            _ => (
                index,
                system.work(self.has_faults, &mut self.random).map(|lost| self.tally.conflicts += usize::from(lost)),
            ),
        };
        if let Err(error) = outcome {
            assert!(error.message.contains("no power") || error.message.contains("I/O"), "{error}");
            self.crash(index);
        }
        self.pass_on_news();
    }

    fn crash(&mut self, index: usize) {
        self.tally.crashes += 1;
        self.systems[index].crash(self.now, &mut self.random);
        if index == SOURCE {
            self.source_life += 1;
            self.awaited.clear();
            self.ledger.check_nothing_is_lost(&mut self.systems[SOURCE].engine);
        } else {
            self.receptions.clear();
        }
    }

    fn pass_on_news(&mut self) {
        let target = &mut self.systems[TARGET];
        while let Some(signal) = target.engine.next_signal() {
            let Signal::Answered(id, answer) = signal else { unreachable!("nothing watches a unit") };
            target.hold_back(News::Answer(self.receptions.remove(&id).unwrap(), Ok(answer)));
        }
        for news in self.systems.iter_mut().flat_map(System::release) {
            match news {
                News::Stored(tids) => {
                    tids.iter().for_each(|tid| self.ledger.0.get_mut(tid).unwrap().is_acknowledged = true)
                }
                News::Finished(tid, status) => self.ledger.0.get_mut(&tid).unwrap().outcome = Some(status),
                News::Request(flight, request) => self.requests.push((flight, request)),
                News::Answer(flight, answer) => self.answers.push((flight, answer)),
            }
        }
    }

    fn invent_unit(&mut self) -> String {
        let (tid, random) = (format!("unit {}", self.ledger.0.len()), &mut self.random);
        let mut queues: Vec<_> =
            (0..[0, 1, 1, 1, 1, 2][random.usize(..6)]).map(|_| format!("Q{}", random.u8(..QUEUES))).collect();
        queues.dedup();
        // Units that the target stores keep their order among themselves, and so do those that it runs at once.
        let mode = ["here", "stored", "awaited"][random.usize(..3)];
        let lines = queues.iter().map(|queue| format!("{mode} {queue}")).collect();
        let job = Job {
            name: tid.clone(),
            lines,
            from: random.u8(..ACCOUNTS),
            to: random.u8(..ACCOUNTS),
            amount: random.i64(1..4),
            has_child: random.u8(..5) == 0,
        };
        let document = json!({
            "tid": tid, "calls": [job.call()], "queues": queues, "hold": random.u8(..20) == 0,
            "delay": (random.u8(..20) == 0).then_some("300ms"),
            "destinations": Vec::from_iter((mode != "here").then(destination)),
            "inbound_queues": if mode == "stored" { queues.clone() } else { Vec::new() },
        });
        self.ledger.0.insert(
            tid.clone(),
            Entry { document, is_remote: mode != "here", taken: None, is_acknowledged: false, outcome: None },
        );
        tid
    }

    /// New units, with some that have had no answer and now and then one that has.
    fn submit(&mut self) -> Result<()> {
        let again = self
            .ledger
            .0
            .iter()
            .filter(|(_, entry)| self.random.u8(..if entry.is_acknowledged { 100 } else { 3 }) == 0);
        let mut tids: Vec<_> = again.map(|(tid, _)| tid.clone()).collect();
        if self.has_faults {
            tids.extend((0..self.random.u8(1..3)).map(|_| self.invent_unit()));
        }
        let source = &mut self.systems[SOURCE];
        let check = |tid| {
            serde_json::from_str::<Draft>(&self.ledger.0[tid].document.to_string())
                .unwrap()
                .check(source.engine.modules(), &Limits::default())
        };
        let units = tids.iter().map(check).collect::<Result<_>>()?;
        for (tid, submitted) in tids.iter().zip(source.engine.submit(units, &Principal::ADMIN)?) {
            let entry = self.ledger.0.get_mut(tid).unwrap();
            if matches!(submitted, Submitted::New(_)) {
                assert!(!entry.is_acknowledged, "{tid} was acknowledged, and is taken as new");
                self.commits += 1;
                self.tally.lost_and_sent_again += usize::from(entry.taken.replace(self.commits).is_some());
            }
        }
        source.hold_back(News::Stored(tids));
        Ok(())
    }

    fn look(&mut self) -> Result<()> {
        let source = &mut self.systems[SOURCE];
        if let Some(tid) = self.random.choice(self.ledger.0.keys())
            && let Some(unit) = ledger::unit(&mut source.engine, tid)
            && let Some(status @ ("done" | "delivered" | "discarded")) = unit["status"].as_str()
        {
            source.hold_back(News::Finished(tid.clone(), status.into()));
        }
        Ok(())
    }

    fn operate(&mut self, index: usize) -> Result<()> {
        let (engine, random) = (&mut self.systems[index].engine, &mut self.random);
        let side = if index == SOURCE && random.bool() { Side::Outbound(Some(destination())) } else { Side::Inbound };
        let (queue, actor) = ("Q0".parse().unwrap(), Actor { reason: Some("by chance".into()), ..OPERATOR });
        let (status, mut order) = match random.u8(..if self.has_faults { 40 } else { 20 }) {
            0..14 => (Status::Failed, Order::new(Action::Retry)),
            14..20 => (Status::Held, Order::new(Action::Release)),
            20 => return engine.lock(&side, &queue, random.bool(), &actor),
            21..26 => return unless_refused(engine.unlock(&side, &queue, &actor, false)).map(drop),
            26 => return engine.switch_registration(&Pattern::ALL, Switch::Deregister, &actor),
            27..31 => {
                return engine.switch_registration(&Pattern::ALL, Switch::Register { activate: random.bool() }, &actor);
            }
            31 => return unless_refused(engine.step_queue(&None, &"Q1".parse()?, Some(2), &actor, false)).map(drop),
            32 => (Status::Running, Order::new(Action::Cancel)),
            _ if index == TARGET => return Ok(()),
            choice => (
                [Status::Failed, Status::Queued, Status::Retrying][random.usize(..3)],
                Order::new(if choice < 37 { Action::Edit } else { Action::Discard }),
            ),
        };
        let found = engine.list_units(&UnitFilter { statuses: vec![status], ..UnitFilter::default() }, None, 20)?.items;
        let Some(unit) = random.choice(found) else { return Ok(()) };
        let changes_effect = matches!(order.action, Action::Edit | Action::Discard);
        if changes_effect && !self.ledger.0.contains_key(&*unit.tid) {
            return Ok(());
        }
        if order.action == Action::Edit {
            let job = Job::of_args(&ledger::unit(engine, &unit.tid).unwrap()["calls"][0]["args"]);
            order.calls =
                Some(vec![serde_json::from_str(&Job { amount: job.amount + 10, ..job }.call().to_string()).unwrap()]);
        }
        let acted = unless_refused(engine.act(engine.seq_of(&unit.tid)?, &order, &actor))?;
        self.tally.edits_and_discards += usize::from(changes_effect && acted.is_some());
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        let source = &mut self.systems[SOURCE];
        if let Some(dispatch) = source.engine.dispatch()? {
            self.awaited.push(dispatch.request.number);
            source.hold_back(News::Request(
                (self.source_life, dispatch.request.number),
                serde_json::to_string(&dispatch.request).unwrap(),
            ));
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<()> {
        let target = &mut self.systems[TARGET];
        if let Some(id) = self.random.choice(self.receptions.keys()).filter(|_| self.random.u8(..12) == 0) {
            return target.engine.end_wait(*id);
        }
        let latest = self.requests.len().saturating_sub(if self.random.u8(..4) == 0 { usize::MAX } else { 3 });
        let Some((flight, request)) = self.random.choice(&self.requests[latest..]) else { return Ok(()) };
        let rights = Rights::new(Principal::OWNER, Role::Caller);
        let received = Received::new(
            serde_json::from_str(request).unwrap(),
            &rights,
            target.engine.modules(),
            &Limits::default(),
        )?;
        match target.engine.receive(received) {
            Ok(Watched::Later(id)) => drop(self.receptions.insert(id, *flight)),
            Ok(Watched::Now(answer)) => target.hold_back(News::Answer(*flight, Ok(answer))),
            Err(error) if error.code == Code::StaleRequest => {
                self.tally.late_copies_refused += 1;
                target.hold_back(News::Answer(*flight, Err(error)));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// An answer arrives, is lost, or is given up on.
    fn land(&mut self) -> Result<()> {
        self.answers.retain(|((life, number), _)| *life == self.source_life && self.awaited.contains(number));
        let (number, answer) = match self.random.choice(&self.awaited) {
            Some(number) if self.random.u8(..if self.has_faults { 15 } else { 60 }) == 0 => {
                (*number, Err(Trouble::Unanswered("timed out".into())))
            }
            _ if self.answers.is_empty() => return Ok(()),
            _ => {
                let ((_, number), answer) = self.answers.swap_remove(self.random.usize(..self.answers.len()));
                (number, answer.map(|answer| *answer).map_err(|error| Trouble::Unanswered(error.message)))
            }
        };
        self.awaited.retain(|other| *other != number);
        self.systems[SOURCE].engine.land(&destination(), number, answer)
    }
}
