//! The end of a run. The faults stop, and then whatever can run must run, an operator must be able to set the rest
//! going, and when the history has expired, nothing of any unit may be left in the store.

use tidegate::{
    engine::Trouble,
    model::{Span, Tid, tenant::Terms},
};

use super::{
    model::Event,
    operator::operator,
    system::{System, Wait},
    world::{BOTH, World},
};

/// Far longer than any pause or delay of a run.
const PATIENCE: Span = Span::seconds(20);
const MOST_ROUNDS: usize = 20_000;
/// For confirmations to reach the target, and what they confirm to expire there.
const TIME_TO_FORGET: Span = Span::seconds(3);
/// The key spaces of the store's format: TIDs, units, payloads, notes, statuses, queues and the schedulers' indexes.
const SPACES_OF_UNITS: std::ops::RangeInclusive<u8> = 3..=11;
/// Receipts, their expiry, and confirmations that are still to be sent.
const SPACES_OF_EXCHANGE: std::ops::RangeInclusive<u8> = 21..=23;

impl World {
    /// No restart comes before the end, since one would find the units that a scheduler has lost sight of.
    pub fn calm_down(&mut self) {
        self.is_calm = true;
        (self.mix.guest_failure, self.mix.loss, self.mix.copy, self.mix.timeout) = (0.0, 0.0, 0.0, 0.0);
        for system in &mut self.systems {
            system.disk.lose_power_after(None);
            system.set_terms(Terms { max_backlog: None, suspended: false, ..Terms::clone(&system.terms) });
        }
        BOTH.into_iter().for_each(|at| self.set_or_delete_timer(at));
        BOTH.into_iter().for_each(|at| self.check_store(at));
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
            let is_waiting = self.systems[at].process.waits.values().any(|wait| matches!(wait, Wait::Caller));
            assert!(!is_waiting, "a caller still waits though every unit has finished");
            self.audit(at);
        }
        if self.mix.history < Span::seconds(1) {
            self.forget_everything();
        }
    }

    fn forget_everything(&mut self) {
        let end = self.now + TIME_TO_FORGET;
        self.set_time(self.now + Span(1));
        for at in BOTH {
            let before = self.engine(at).confirm_older(Span(0), None, &operator()).unwrap();
            self.note(at, Event::ConfirmedBefore(before));
        }
        while self.now < end {
            self.set_time(self.now + Span(500));
            self.run_what_can();
        }
        for system in &self.systems {
            let stored = system.stored();
            for space in SPACES_OF_UNITS.chain(SPACES_OF_EXCHANGE) {
                if let Some((key, _)) = stored.rows(&[space], &[], 1).unwrap().first() {
                    panic!("{} keeps the row {} of space {space} for ever", system.name, key.escape_ascii());
                }
            }
        }
        self.tally.count("history: nothing left after expiry");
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
            } else if self.may_fetch(at) {
                self.fetch(at);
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
