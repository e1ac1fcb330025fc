//! An operator who tries every action on any unit, fitting or not, and locks, steps and switches queues.

use tidegate::{
    engine::{Order, Side, Switch},
    model::{
        Code, Principal, Tid,
        error::keep_refusal,
        log::Actor,
        unit::{Action, Route},
    },
};

use super::{
    mix::{happens, one_of},
    model::{Event, State},
    plan::{DESTINATIONS, WEB},
    world::World,
};

const LOCKS: [&str; 4] = ["Q1", "Q2", "Q1*", "*"];
const REGISTRATIONS: [&str; 2] = ["*", "Q1"];

pub fn operator() -> Actor {
    Actor { principal: Principal::ADMIN, reason: Some("by chance".into()) }
}

/// The table of actions in the manual.
fn applies(action: Action, state: State) -> bool {
    match action {
        Action::Retry => matches!(state, State::Failed | State::Open),
        Action::Release => state == State::Held,
        Action::Cancel => matches!(state, State::Open | State::Held),
        Action::Park => !state.is_finished() && state != State::Parked,
        Action::Requeue | Action::Edit | Action::Discard => !state.is_finished(),
        Action::Purge => state.is_finished(),
        Action::Resend => state == State::Succeeded,
    }
}

impl World {
    pub fn act_by_chance(&mut self, at: usize) {
        let (action, is_blind) = (one_of(&mut self.random, &self.mix.actions), self.random.u8(..5) == 0);
        let units = self.systems[at].model.units.iter();
        let legs = units.flat_map(|(tid, unit)| unit.legs.iter().map(move |leg| (tid, leg)));
        let legs = Vec::from_iter(legs.filter(|(_, leg)| is_blind || applies(action, leg.state)));
        if let Some((tid, route)) = self.random.choice(legs).map(|(tid, leg)| (tid.clone(), leg.route.clone())) {
            let force = happens(&mut self.random, self.mix.force);
            self.act(at, &tid, &route, action, force);
        }
    }

    /// Sets a unit going that waits for an operator, or with `all` each one.
    pub fn repair(&mut self, at: usize, all: bool) {
        let remedies = self.systems[at].model.unfinished().filter_map(|(tid, leg)| {
            let action = match leg.state {
                State::Failed => Action::Retry,
                State::Held => Action::Release,
                State::Parked => Action::Requeue,
                _ => return None,
            };
            Some((tid.clone(), leg.route.clone(), action))
        });
        let remedies = Vec::from_iter(remedies);
        for (tid, route, action) in if all { remedies } else { Vec::from_iter(self.random.choice(remedies)) } {
            // Only force gets a unit that was parked in doubt back into its queues.
            self.act(at, &tid, &route, action, action == Action::Requeue);
        }
    }

    fn act(&mut self, at: usize, tid: &Tid, route: &Route, action: Action, force: bool) {
        let Ok(seq) = self.engine(at).seq_of(tid) else { return };
        let unit = self.systems[at].model.units[tid].clone();
        let is_for_all = matches!(action, Action::Edit | Action::Purge);
        let legs = Vec::from_iter(unit.legs.iter().filter(|leg| is_for_all || leg.route == *route));
        let mut is_in_doubt = |route| force && self.leg_view(at, tid, route).is_some_and(|leg| leg.is_in_doubt);
        let forced = Vec::from_iter(legs.iter().map(|leg| is_in_doubt(&leg.route)));
        let order = Order {
            destination: route.clone().filter(|_| !is_for_all),
            calls: (action == Action::Edit).then(|| vec![unit.plan.call(unit.edition + 1)]),
            force,
            ..Order::new(action)
        };
        if let Err(refusal) = keep_refusal(self.engine(at).act(seq, &order, &operator())).unwrap() {
            assert!(matches!(refusal.code, Code::WrongState | Code::InDoubt), "{action} of {tid}: {refusal}");
            return self.tally.count_if(refusal.code == Code::InDoubt, "action: refused as in doubt");
        }
        let fitting = legs.iter().filter(|leg| applies(action, leg.state)).count();
        assert!(fitting >= if action == Action::Purge { legs.len() } else { 1 }, "{action} of {tid}: {legs:?}");
        self.tally.count(&format!("action: {action}"));

        let takes_back = matches!(action, Action::Park | Action::Requeue | Action::Edit | Action::Discard);
        for (leg, is_forced) in legs.iter().zip(forced).filter(|(leg, _)| applies(action, leg.state)) {
            let Some(destination) = leg.route.clone() else { continue };
            let delivery = (tid.clone(), unit.plan.id, destination);
            self.tally.count_if(takes_back && is_forced, "action: by force");
            if action == Action::Resend || (takes_back && is_forced) {
                self.excused.insert(delivery);
            } else if takes_back && !self.excused.contains(&delivery) {
                let is_there =
                    self.systems[1 - at].model.may_take(&delivery) || self.seen_outside.get(&delivery) == Some(&true);
                assert!(!is_there, "{action} of {delivery:?} needed no force, though the target has it");
            }
        }
        self.note(at, Event::Acted(tid.clone(), route.clone(), action));
        if action == Action::Cancel && route.is_some() {
            self.note_delivery(at, tid, route);
        } else if action == Action::Cancel {
            let guest = self.systems[at].process.guests.iter_mut().find(|guest| guest.run.tid == *tid);
            guest.expect("only a running unit can be cancelled").is_cancelled = true;
        }
        self.find_new_units(at);
        self.systems[at].hold_back(None);
    }

    pub fn steer(&mut self, at: usize) {
        let random = &mut self.random;
        let destinations = DESTINATIONS[..self.mix.destinations()].iter().chain(self.mix.has_web().then_some(&WEB));
        let route =
            random.choice(Vec::from_iter(destinations)).filter(|_| random.bool()).map(|name| name.parse().unwrap());
        let model = &self.systems[at].model;
        let event = match random.u8(..10) {
            0 | 1 => Event::Locked { route, pattern: one_of(random, &LOCKS), drain: random.bool() },
            2 | 3 if let Some((route, pattern)) = random.choice(model.locks.keys()) => {
                Event::Unlocked(route.clone(), pattern)
            }
            4..7 if let Some((route, queue)) = random.choice(model.queues.keys()) => {
                Event::Stepped(route.clone(), queue.clone(), one_of(random, &[None, Some(1), Some(2)]))
            }
            _ => {
                let register = Switch::Register { activate: random.bool() };
                let switch = one_of(random, &[Switch::Deregister, Switch::Activate, register]);
                let pattern = if route.is_some() { "*" } else { one_of(random, &REGISTRATIONS) };
                Event::Switched(route, pattern, switch)
            }
        };
        self.bring_about(at, event);
    }

    /// Lifts every lock, starts every step and registers everything.
    pub fn open_up(&mut self, at: usize) {
        for (route, pattern) in self.systems[at].model.locks.clone().into_keys() {
            self.bring_about(at, Event::Unlocked(route, pattern));
        }
        for step in self.systems[at].model.stopped_steps.clone() {
            self.switch_step(at, step, false);
        }
        for (route, pattern) in self.systems[at].model.schedulers_that_are_off() {
            self.bring_about(at, Event::Switched(route, pattern, Switch::Register { activate: true }));
        }
    }

    fn bring_about(&mut self, at: usize, event: Event) {
        let (engine, actor) = (self.engine(at), &operator());
        let (outcome, what) = match &event {
            Event::Locked { route, pattern, drain } => {
                (engine.lock(&Side::of(route), &pattern.parse().unwrap(), *drain, actor), "queue: locked")
            }
            Event::Unlocked(route, pattern) => {
                (engine.unlock(&Side::of(route), &pattern.parse().unwrap(), actor, false), "queue: unlocked")
            }
            Event::Stepped(route, queue, count) => {
                (engine.step_queue(route, queue, *count, actor, false), "queue: stepped")
            }
            Event::Switched(Some(name), _, switch) => {
                (engine.switch_destination(name, *switch, actor), "queue: destination switched")
            }
            Event::Switched(None, pattern, switch) => {
                (engine.switch_registration(&pattern.parse().unwrap(), *switch, actor), "queue: registration switched")
            }
            _ => unreachable!("no operator brings about {event:?}"),
        };
        match outcome {
            Ok(()) => {
                self.tally.count(what);
                self.note(at, event);
                self.systems[at].hold_back(None);
            }
            Err(refusal) => assert_eq!(refusal.code, Code::WrongState, "{event:?}: {refusal}"),
        }
    }
}
