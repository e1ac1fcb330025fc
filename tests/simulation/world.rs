//! Two systems that deliver to each other, their callers and operators, and the wire between them, all moved by one
//! seeded source of chance.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;
use serde_json::json;
use tidegate::{
    engine::{Engine, Rest, Signal, Trouble},
    model::{Pattern, Result, Span, Time, tenant::Terms},
};

use super::{
    callers::Submission,
    mix::{Mix, Step, happens, one_of},
    model::{Delivery, Event},
    network::Message,
    operator::operator,
    pipeline::put_pipeline,
    plan::{DESTINATIONS, MODULE, Plans, WEB, functions},
    system::{System, Wait},
    tally::Tally,
};

pub const BOTH: [usize; 2] = [0, 1];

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
        link["kind"] = json!(if mix.is_pulled { "pull" } else { "http" });
        if mix.is_pulled {
            link["url"] = json!("");
        }
        engine.put_destination(&WEB.parse()?, link.to_string().as_bytes(), Rest::Defaults, true, actor)?;
        put_pipeline(engine)?;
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

    pub fn set_time(&mut self, now: Time) {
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
            Step::Receive if self.may_fetch(at) && self.random.bool() => self.fetch(at),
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
            Step::Suspend => {
                let suspended = self.random.u8(..4) == 0;
                self.tally.count_if(suspended, "tenant: suspended");
                self.systems[at].set_terms(Terms { suspended, ..Terms::clone(&self.systems[at].terms) });
            }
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
        for wait in std::mem::take(&mut self.systems[at].process.waits).into_values() {
            let Wait::Peer(call) = wait else { continue };
            let answer = Err(Trouble::Unanswered("the connection broke".into()));
            self.wire.push(Message::Answer { to: 1 - at, call, answer });
        }
        self.systems[at].crash(self.mix.crash_again, self.now, &mut self.random, &mut self.tally);
        for unit in self.new_units(at) {
            assert!(self.systems[at].model.units.contains_key(&unit.tid), "{} is back from a lost commit", unit.tid);
        }
        self.audit(at);
        if self.random.u8(..4) == 0 {
            self.check_store(at);
        }
    }

    /// Turns the ends of waits into answers, and lets out what has become durable.
    pub fn pass_on(&mut self) {
        for at in BOTH {
            let mut signals = Vec::from_iter(std::iter::from_fn(|| self.engine(at).next_signal()));
            // The engine gives them in no set order.
            signals.sort_by_key(Signal::wait);
            for signal in signals {
                match (self.systems[at].process.waits.remove(&signal.wait()), signal) {
                    (Some(Wait::Peer(call)), Signal::Answered(_, answer)) => {
                        self.systems[at].hold_back(Some(Message::Answer { to: 1 - at, call, answer: Ok(answer) }))
                    }
                    (Some(Wait::Consumer), Signal::Fetched(_, leased)) => self.hand_to_consumer(at, leased),
                    (Some(Wait::Caller), Signal::Settled(..)) => {
                        self.tally.count("caller: wait ended");
                        self.systems[at].hold_back(None);
                    }
                    _ => panic!("a signal ends no wait of its kind"),
                }
            }
            self.systems[at].release(&mut self.wire);
        }
    }
}
