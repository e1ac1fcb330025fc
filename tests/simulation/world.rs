//! Two systems that deliver to each other, their callers and operators, and the wire between them, all moved by one
//! seeded source of chance. After the faults comes a calm, in which everything that can must finish.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use fastrand::Rng;
use serde_json::json;
use tidegate::{
    engine::{Engine, Rest, Signal, Trouble},
    model::{Pattern, Result, Span, Tid, Time, tenant::Terms},
};

use super::{
    callers::Submission,
    mix::{Mix, Step, happens, one_of},
    model::{Delivery, Event},
    network::Message,
    operator::operator,
    outside,
    plan::{DESTINATIONS, MODULE, Plans, functions},
    system::System,
    tally::Tally,
};

const BOTH: [usize; 2] = [0, 1];
/// Far longer than any pause or delay of a run.
const PATIENCE: Span = Span::seconds(20);
const MOST_ROUNDS: usize = 20_000;

pub struct World {
    pub random: Rng,
    pub mix: Mix,
    pub now: Time,
    pub systems: [System; 2],
    pub wire: Vec<Message>,
    pub plans: Plans,
    pub submissions: [Vec<Submission>; 2],
    /// An operator has given up their promises, by `force` or `resend`.
    pub excused: BTreeSet<Delivery>,
    /// What the web service has seen, and whether it took it.
    pub seen_outside: BTreeMap<Delivery, bool>,
    pub is_calm: bool,
    pub tally: Tally,
}

/// Two runs that are the same in this have written the same bytes to their journals.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub tally: Tally,
    digests: [u64; 2],
}

fn set_up(name: &'static str, mix: &Mix, now: Time, random: &mut Rng) -> Result<System> {
    let max_running = Some(one_of(random, &[1, 3, 8]));
    let terms = Terms { max_running, max_backlog: mix.max_backlog, ..Terms::unlimited() };
    let mut system = System::new(name, terms, now, random);
    let (engine, actor) = (&mut system.process.engine, &operator());
    engine.upload(&MODULE.parse()?, &Bytes::new(), [0; 32], &functions(), None, actor)?;
    engine.change_settings(json!({"history": mix.history}).to_string().as_bytes(), actor)?;
    let pace = json!({"attempts": mix.attempts, "pause": "10ms", "max_pause": "50ms", "time_slice": random.u8(..2)});
    let (mut registration, mut link) = (pace.clone(), pace);
    registration["max_parallel"] = json!(one_of(random, &[None, None, Some(1), Some(2)]));
    engine.put_registration(&Pattern::ALL, registration.to_string().as_bytes(), Rest::Defaults, true, actor)?;
    link["url"] = json!("http://peer.invalid");
    link["max_connections"] = json!(random.u8(1..4));
    link["schedule_unqueued"] = json!(random.bool());
    link["timeout"] = json!(one_of(random, &["40ms", "30m"]));
    for name in &DESTINATIONS[..mix.destinations()] {
        engine.put_destination(&name.parse()?, link.to_string().as_bytes(), Rest::Defaults, true, actor)?;
    }
    if mix.has_web() {
        outside::set_up(engine, link)?;
    }
    while system.has_unsaved_work() {
        system.journal()?;
    }
    Ok(system)
}

impl World {
    /// With `is_traced` it prints what happens.
    pub fn run(seed: u64, is_traced: bool) -> Outcome {
        let (mut random, now) = (Rng::with_seed(seed), Time(1_000_000));
        let mix = Mix::new(seed, &mut random);
        let mut systems = ["east", "west"].map(|name| set_up(name, &mix, now, &mut random).unwrap());
        systems.iter_mut().for_each(|system| system.is_traced = is_traced);
        let (wire, plans, submissions, excused, seen_outside, tally) = Default::default();
        let mut world =
            Self { random, mix, now, systems, wire, plans, submissions, excused, seen_outside, is_calm: false, tally };
        (0..world.mix.length).for_each(|_| world.step());
        world.calm_down();
        Outcome { tally: world.tally, digests: world.systems.each_ref().map(|system| system.digest) }
    }

    pub fn engine(&mut self, at: usize) -> &mut Engine {
        &mut self.systems[at].process.engine
    }

    pub fn note(&mut self, at: usize, event: Event) {
        self.systems[at].note(event, self.now);
    }

    fn set_time(&mut self, now: Time) {
        self.now = now;
        BOTH.into_iter().for_each(|at| self.engine(at).set_time(now));
    }

    fn step(&mut self) {
        let step = self.mix.step(&mut self.random);
        let pause = self.random.u64(..if matches!(step, Step::Leap) { 1500 } else { 3 });
        self.set_time(self.now + Span(pause));
        let with_callers = usize::from(!happens(&mut self.random, self.mix.first_system));
        let at = if self.mix.remote > 0.0 { self.random.usize(..2) } else { with_callers };
        match step {
            Step::Submit => self.submit(with_callers),
            Step::Confirm => self.confirm(with_callers),
            Step::Work => self.work(at),
            Step::Journal => self.write(at, System::journal, "crash: during an append"),
            Step::Checkpoint => self.write(at, System::checkpoint, "crash: during a fold"),
            Step::Attend | Step::Leap => self.attend(at),
            Step::Receive => self.receive(),
            Step::Land => self.land_by_chance(at),
            Step::EndWait => {
                let process = &mut self.systems[at].process;
                self.random.choice(process.waits.keys()).inspect(|id| process.engine.end_wait(**id).unwrap());
            }
            Step::Repair => self.repair(at, false),
            Step::Act => self.act_by_chance(at),
            Step::Steer => self.steer(at),
            Step::SwitchPipeline => self.switch_step_by_chance(at),
            Step::SwitchTimer => self.set_or_delete_timer(at),
            Step::Audit => self.audit(at),
            Step::Crash => self.crash(at),
            Step::Weaken => self.systems[at].disk.lose_power_after(Some(self.random.u32(..20))),
        }
        self.pass_on();
    }

    fn write(&mut self, at: usize, write: fn(&mut System) -> Result<()>, if_the_power_goes: &str) {
        if let Err(error) = write(&mut self.systems[at]) {
            assert!(self.systems[at].disk.is_without_power(), "{error}");
            self.tally.count(if_the_power_goes);
            self.crash(at);
        }
    }

    fn crash(&mut self, at: usize) {
        // Those who wait for its answers see their connections break.
        for call in std::mem::take(&mut self.systems[at].process.waits).into_values().flatten() {
            let answer = Err(Trouble::Unanswered("the connection broke".into()));
            self.wire.push(Message::Answer { to: 1 - at, call, answer });
        }
        self.systems[at].crash(self.mix.crash_again, self.now, &mut self.random, &mut self.tally);
        for unit in self.new_units(at) {
            assert!(self.systems[at].model.units.contains_key(&unit.tid), "{} is back from a lost commit", unit.tid);
        }
        self.audit(at);
    }

    /// Turns the ends of waits into answers, and lets out what has become durable.
    fn pass_on(&mut self) {
        for (at, system) in self.systems.iter_mut().enumerate() {
            let mut signals = Vec::from_iter(std::iter::from_fn(|| system.process.engine.next_signal()));
            // The engine gives them in no set order.
            signals.sort_by_key(Signal::wait);
            for signal in signals {
                match (system.process.waits.remove(&signal.wait()).expect("a wait ends once"), signal) {
                    (Some(call), Signal::Answered(_, answer)) => {
                        system.hold_back(Some(Message::Answer { to: 1 - at, call, answer: Ok(answer) }))
                    }
                    _ => {
                        self.tally.count("caller: wait ended");
                        system.hold_back(None);
                    }
                }
            }
            system.release(&mut self.wire);
        }
    }

    /// No restart comes before the end, since one would find the units that a scheduler has lost sight of.
    fn calm_down(&mut self) {
        self.is_calm = true;
        (self.mix.guest_failure, self.mix.loss, self.mix.copy, self.mix.timeout) = (0.0, 0.0, 0.0, 0.0);
        for system in &mut self.systems {
            system.disk.lose_power_after(None);
            system.terms = Arc::new(Terms { max_backlog: None, ..Terms::clone(&system.terms) });
            system.process.engine.set_terms(system.terms.clone());
        }
        BOTH.into_iter().for_each(|at| self.set_or_delete_timer(at));
        self.run_what_can();
        self.tally.count_if(self.has_backlog(), "queue: stood still while others drained");
        // A unit may enqueue one that is held, and so may that one.
        for _ in 0..10 {
            for at in BOTH {
                self.open_up(at);
                self.repair(at, true);
            }
            self.run_what_can();
        }
        assert!(!self.has_backlog(), "units are left that no operator can set going");
        for at in BOTH {
            let is_waiting = self.systems[at].process.waits.values().any(Option::is_none);
            assert!(!is_waiting, "a caller still waits though every unit has finished");
            self.audit(at);
        }
    }

    fn has_backlog(&self) -> bool {
        self.systems.iter().any(|system| system.model.unfinished().next().is_some())
    }

    /// A unit that nothing keeps back but time.
    fn runnable(&self) -> Option<&Tid> {
        self.systems.iter().find_map(|System { model, .. }| {
            let mut legs = model.unfinished().map(|(tid, leg)| (tid, &leg.route));
            let runnable =
                legs.find(|(tid, route)| model.ahead_of(tid, route).is_empty() && model.obstacle(tid, route).is_none());
            runnable.map(|(tid, _)| tid)
        })
    }

    /// Does only what the engines ask for, so that a lost wake-up strands a unit as it would in the server.
    fn run_what_can(&mut self) {
        let deadline = self.now + PATIENCE;
        for _ in 0..MOST_ROUNDS {
            let is_busy = BOTH.map(|at| self.serve(at)).contains(&true) || !self.wire.is_empty();
            while !self.wire.is_empty() {
                self.receive();
                self.land_by_chance(0);
                self.pass_on();
            }
            if is_busy {
                continue;
            }
            let unanswered =
                BOTH.into_iter().find_map(|at| Some((at, self.systems[at].process.calls.first()?.clone())));
            if let Some((at, call)) = unanswered {
                self.land(at, &call, Err(Trouble::Unanswered("no answer came in time".into())));
                continue;
            }
            let Some(tid) = self.runnable().cloned() else { return };
            let next = self.engine(0).next_tick().min(self.engine(1).next_tick());
            assert!(next < deadline, "{tid} is stranded: nothing keeps it back, and it does not run");
            self.set_time(next.max(self.now));
        }
        panic!("the systems are busy for ever, and {:?} is left", self.runnable());
    }

    /// Says whether there was anything to do.
    fn serve(&mut self, at: usize) -> bool {
        for round in 0..MOST_ROUNDS {
            let process = &self.systems[at].process;
            if process.engine.wants_worker() || !process.guests.is_empty() {
                self.work(at);
            } else if process.engine.wants_courier() || process.engine.next_tick() <= self.now {
                self.attend(at);
            } else if self.systems[at].has_unsaved_work() {
                self.systems[at].journal().unwrap();
            } else {
                self.pass_on();
                return round > 0;
            }
            self.pass_on();
        }
        panic!("{} is busy for ever", self.systems[at].name);
    }
}
