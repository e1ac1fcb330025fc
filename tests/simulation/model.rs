//! What one system should hold, by the manual: units, queues as plain lists, and rows that one unit at a time
//! changes. It shares no logic with the engine. It is the sum of its events, so a crash is a cut in their list.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use tidegate::{
    engine::Switch,
    model::{
        Name, Principal, QueueName, Span, Tid, Time,
        unit::{Action, Route},
    },
};

use super::plan::{Operation, Plan};

pub type Rows = BTreeMap<String, usize>;

/// A unit on its way to the other system: its TID at the source, its plan and the destination.
pub type Delivery = (Tid, usize, Name);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// Queued or retrying.
    Open,
    Held,
    Failed,
    Parked,
    Succeeded,
    Discarded,
}

#[derive(Clone, Debug)]
pub struct Leg {
    pub route: Route,
    pub state: State,
    /// When it joined its queues, if it is in them.
    place: Option<u64>,
    pub attempts: u32,
    /// Since an operator last gave it a fresh start.
    pub tries: u32,
}

#[derive(Clone, Debug)]
pub struct Unit {
    pub plan: Rc<Plan>,
    pub edition: u32,
    pub principal: Option<Principal>,
    /// If it came from the other system.
    pub delivery: Option<Delivery>,
    pub legs: Vec<Leg>,
    pub actions: usize,
    pub is_confirmed: bool,
    pub is_purged: bool,
    has_replied: bool,
    stored_at: Time,
    finished_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Caller(Principal),
    /// What [`Model::owed`] holds first.
    Owed,
    Peer {
        delivery: Delivery,
        edition: u32,
    },
}

#[derive(Clone, Debug)]
pub enum Event {
    Stored(Tid, Rc<Plan>, Source),
    Succeeded(Tid, Route),
    BackedOut { tid: Tid, route: Route, is_final: bool, is_in_doubt: bool },
    Acted(Tid, Route, Action),
    Confirmed(Tid),
    ConfirmedBefore(Time),
    Locked { route: Route, pattern: &'static str, drain: bool },
    Unlocked(Route, &'static str),
    Switched(Route, &'static str, Switch),
    Stepped(Route, QueueName, Option<usize>),
    StepSwitched { step: &'static str, is_stopped: bool },
    TimerSet(Option<(Span, Rc<Plan>)>),
    Ticked,
}

#[derive(Clone, Copy, PartialEq)]
enum Scheduler {
    On,
    UntilArrival,
    Off,
}

pub struct Timer {
    pub every: Span,
    pub next: Time,
    plan: Rc<Plan>,
}

#[derive(Default)]
pub struct Model {
    pub units: BTreeMap<Tid, Unit>,
    pub queues: BTreeMap<(Route, QueueName), Vec<Tid>>,
    pub rows: Rows,
    /// The units that must appear, in this order, in the same commit as what has just happened. Each has its parent.
    pub owed: Vec<(Option<Tid>, Rc<Plan>)>,
    pub timer: Option<Timer>,
    pub stopped_steps: BTreeSet<&'static str>,
    /// The plans that callers have handed over.
    pub submitted: BTreeSet<usize>,
    /// The latest unit here that each delivery has become.
    pub copies: BTreeMap<Delivery, Tid>,
    /// With the last place that each lets through.
    pub locks: BTreeMap<(Route, &'static str), u64>,
    schedulers: BTreeMap<(Route, &'static str), Scheduler>,
    stepped_through: BTreeMap<(Route, QueueName), u64>,
    last_place: u64,
}

fn matches(pattern: &str, queue: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == queue, |stem| queue.starts_with(stem))
}

/// Runs a plan alone, and returns what each of its operations read.
pub fn run_alone(plan: &Plan, rows: &mut Rows) -> Vec<Rows> {
    let run = |operation: &Operation| {
        let pick = |wanted: &dyn Fn(&str) -> bool, limit| {
            rows.iter().filter(|(key, _)| wanted(key)).take(limit).map(|(key, value)| (key.clone(), *value)).collect()
        };
        match *operation {
            Operation::Get(wanted) => return pick(&|key| key == wanted, 1),
            Operation::Scan { prefix, after, limit } => {
                return pick(&|key| key.starts_with(prefix) && Some(key) > after, limit);
            }
            Operation::Set(key) => rows.insert(key.into(), plan.id),
            Operation::Delete(key) => rows.remove(key),
        };
        Rows::new()
    };
    plan.operations.iter().map(run).collect()
}

impl State {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Discarded)
    }
}

impl Unit {
    pub fn queues(&self) -> &[QueueName] {
        if self.delivery.is_some() { &self.plan.inbound_queues } else { &self.plan.queues }
    }

    /// Its sender waits for it and keeps the only copy that may run again.
    pub fn is_awaited(&self) -> bool {
        self.delivery.is_some() && self.queues().is_empty()
    }

    pub fn due(&self) -> Time {
        self.stored_at + self.plan.delay.filter(|_| self.delivery.is_none()).unwrap_or_default()
    }

    pub fn leg(&self, route: &Route) -> &Leg {
        self.legs.iter().find(|leg| leg.route == *route).expect("the unit goes there")
    }

    pub fn may_have_expired(&self, history: Span, now: Time) -> bool {
        self.finished_at.is_some_and(|finished_at| finished_at + history <= now)
    }
}

impl Model {
    pub fn apply(&mut self, event: &Event, now: Time) {
        match event {
            Event::Stored(tid, plan, source) => self.store(tid, plan, source, now),
            Event::Succeeded(tid, route) => {
                let Unit { plan, has_replied, .. } = &self.units[tid];
                let owed = |plan: &Rc<Plan>| (Some(tid.clone()), plan.clone());
                if route.is_none() {
                    run_alone(plan, &mut self.rows);
                    self.owed.extend(plan.children.iter().map(owed));
                }
                self.owed.extend(plan.handed_on.iter().filter(|_| !has_replied).map(owed));
                self.leg_mut(tid, route).attempts += 1;
                self.set_state(tid, route, State::Succeeded, now);
            }
            Event::BackedOut { tid, route, is_final, is_in_doubt } => {
                let leg = self.leg_mut(tid, route);
                (leg.attempts, leg.tries) = (leg.attempts + 1, leg.tries + 1);
                let unit = &self.units[tid];
                let state = if *is_final { State::Failed } else { State::Open };
                let state = if unit.is_awaited() { State::Discarded } else { state };
                if state == State::Failed && unit.plan.unqueues && !is_in_doubt {
                    self.leave(tid, route);
                }
                self.set_state(tid, route, state, now);
            }
            Event::Acted(tid, route, action) => self.act(tid, route, *action, now),
            Event::Confirmed(tid) => self.units.get_mut(tid).unwrap().is_confirmed = true,
            Event::ConfirmedBefore(time) => {
                self.units.values_mut().for_each(|unit| unit.is_confirmed |= unit.stored_at < *time)
            }
            Event::Locked { route, pattern, drain } => {
                self.locks.insert((route.clone(), pattern), if *drain { self.last_place } else { 0 });
            }
            Event::Unlocked(route, pattern) => drop(self.locks.remove(&(route.clone(), *pattern))),
            Event::Switched(route, pattern, switch) => {
                let scheduler = match (switch, self.scheduler(route, pattern).1) {
                    (Switch::Deregister, _) => Scheduler::Off,
                    (Switch::Register { activate: false }, before) if before != Scheduler::On => {
                        Scheduler::UntilArrival
                    }
                    _ => Scheduler::On,
                };
                self.schedulers.insert((route.clone(), pattern), scheduler);
            }
            Event::StepSwitched { step, is_stopped: true } => drop(self.stopped_steps.insert(step)),
            Event::StepSwitched { step, .. } => drop(self.stopped_steps.remove(step)),
            Event::TimerSet(timer) => {
                self.timer = timer.clone().map(|(every, plan)| Timer { every, next: now + every, plan })
            }
            Event::Ticked => {
                let timer = self.timer.as_mut().unwrap();
                self.owed.push((None, timer.plan.clone()));
                while timer.next <= now {
                    timer.next = timer.next + timer.every;
                }
            }
            Event::Stepped(route, queue, count) => {
                let key = (route.clone(), queue.clone());
                let before = self.stepped_through.get(&key).copied().unwrap_or(0);
                let places = self.queues[&key].iter().filter_map(|tid| self.units[tid].leg(route).place);
                let through = places.filter(|place| *place > before).take(count.unwrap_or(usize::MAX)).last();
                self.stepped_through.insert(key, through.unwrap_or(before));
            }
        }
    }

    fn store(&mut self, tid: &Tid, plan: &Rc<Plan>, source: &Source, now: Time) {
        let (mut principal, mut delivery, mut edition) = (None, None, 0);
        let (mut routes, mut hold) = (Vec::from_iter(plan.destinations.iter().cloned().map(Some)), plan.hold);
        match source {
            Source::Caller(caller) => {
                principal = Some(caller.clone());
                self.submitted.insert(plan.id);
            }
            Source::Owed => drop(self.owed.remove(0)),
            Source::Peer { delivery: sent, edition: sent_edition } => {
                (delivery, edition, routes, hold) = (Some(sent.clone()), *sent_edition, vec![], plan.hold_inbound);
                self.copies.insert(sent.clone(), tid.clone());
            }
        }
        routes.resize(routes.len().max(1), None);
        let state = if hold { State::Held } else { State::Open };
        let unit = Unit {
            plan: plan.clone(),
            edition,
            is_confirmed: principal.is_none(),
            principal,
            delivery,
            legs: routes
                .iter()
                .cloned()
                .map(|route| Leg { route, state, place: None, attempts: 0, tries: 0 })
                .collect(),
            actions: 0,
            is_purged: false,
            has_replied: false,
            stored_at: now,
            finished_at: None,
        };
        self.units.insert(tid.clone(), unit);
        for route in routes {
            self.enter(tid, &route);
            for (pattern, scheduler) in self.schedulers_of(&route, self.units[tid].queues()) {
                if scheduler == Scheduler::UntilArrival {
                    self.schedulers.insert((route.clone(), pattern), Scheduler::On);
                }
            }
        }
    }

    fn act(&mut self, tid: &Tid, route: &Route, action: Action, now: Time) {
        let unit = self.units.get_mut(tid).unwrap();
        unit.actions += 1;
        match action {
            Action::Edit => unit.edition += 1,
            Action::Purge => unit.is_purged = true,
            Action::Cancel => {}
            Action::Park => self.set_state(tid, route, State::Parked, now),
            Action::Discard => self.set_state(tid, route, State::Discarded, now),
            Action::Retry | Action::Release | Action::Requeue | Action::Resend => {
                if matches!(action, Action::Requeue | Action::Resend) {
                    self.leave(tid, route);
                    self.enter(tid, route);
                }
                if (action, self.leg_mut(tid, route).state) != (Action::Requeue, State::Held) {
                    self.leg_mut(tid, route).tries = 0;
                    self.set_state(tid, route, State::Open, now);
                }
            }
        }
    }

    fn leg_mut(&mut self, tid: &Tid, route: &Route) -> &mut Leg {
        self.units.get_mut(tid).unwrap().legs.iter_mut().find(|leg| leg.route == *route).unwrap()
    }

    fn set_state(&mut self, tid: &Tid, route: &Route, state: State, now: Time) {
        self.leg_mut(tid, route).state = state;
        if state.is_finished() || state == State::Parked {
            self.leave(tid, route);
        }
        let unit = self.units.get_mut(tid).unwrap();
        unit.finished_at = unit.legs.iter().all(|leg| leg.state.is_finished()).then_some(now);
        let has_succeeded = unit.finished_at.is_some() && unit.legs.iter().any(|leg| leg.state == State::Succeeded);
        if has_succeeded && unit.delivery.is_none() && !std::mem::replace(&mut unit.has_replied, true) {
            self.owed.extend(unit.plan.reply.clone().map(|reply| (Some(tid.clone()), reply)));
        }
    }

    fn enter(&mut self, tid: &Tid, route: &Route) {
        self.last_place += 1;
        self.leg_mut(tid, route).place = Some(self.last_place);
        for queue in self.units[tid].queues() {
            self.queues.entry((route.clone(), queue.clone())).or_default().push(tid.clone());
        }
    }

    fn leave(&mut self, tid: &Tid, route: &Route) {
        self.leg_mut(tid, route).place = None;
        self.queues.retain(|(own, _), tids| {
            tids.retain(|other| own != route || other != tid);
            !tids.is_empty()
        });
    }

    /// The exact name wins over `*`.
    fn scheduler(&self, route: &Route, queue: &str) -> (&'static str, Scheduler) {
        let fitting = self.schedulers.iter().filter(|((own, pattern), _)| own == route && matches(pattern, queue));
        fitting.map(|((_, pattern), scheduler)| (*pattern, *scheduler)).next_back().unwrap_or(("*", Scheduler::On))
    }

    fn schedulers_of(&self, route: &Route, queues: &[QueueName]) -> Vec<(&'static str, Scheduler)> {
        match route {
            Some(_) => vec![self.scheduler(route, "")],
            None => queues.iter().map(|queue| self.scheduler(route, queue)).collect(),
        }
    }

    pub fn schedulers_that_are_off(&self) -> Vec<(Route, &'static str)> {
        self.schedulers
            .iter()
            .filter(|(_, scheduler)| **scheduler != Scheduler::On)
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// The units that are before it in any of its queues.
    pub fn ahead_of(&self, tid: &Tid, route: &Route) -> Vec<&Tid> {
        let own = self.queues.iter().filter(|((own, _), tids)| own == route && tids.contains(tid));
        own.flat_map(|(_, tids)| tids.iter().take_while(|other| *other != tid)).collect()
    }

    /// What keeps it from starting, other than time and the units ahead of it.
    pub fn obstacle(&self, tid: &Tid, route: &Route) -> Option<&'static str> {
        let (unit, leg) = (&self.units[tid], self.units[tid].leg(route));
        let (queues, place) = leg.place.map_or((&[][..], 0), |place| (unit.queues(), place));
        let is_stepped =
            queues.iter().any(|queue| self.stepped_through.get(&(route.clone(), queue.clone())) >= Some(&place));
        let is_locked = self.locks.iter().any(|((own, pattern), through)| {
            own == route && place > *through && queues.iter().any(|queue| matches(pattern, queue))
        });
        let is_off = self.schedulers_of(route, queues).iter().any(|(_, scheduler)| *scheduler != Scheduler::On);
        let is_stopped = unit.plan.step.is_some_and(|(step, _)| self.stopped_steps.contains(step));
        match leg.state {
            State::Succeeded | State::Discarded => Some("it is finished"),
            State::Failed => Some("it has failed"),
            State::Parked => Some("it is parked"),
            State::Held if !is_stepped => Some("it is held"),
            _ if is_locked => Some("its queue is locked"),
            _ if is_stopped && !is_stepped => Some("its step is stopped"),
            _ if is_off && !is_stepped => Some("its scheduler is off"),
            _ => None,
        }
    }

    pub fn unfinished(&self) -> impl Iterator<Item = (&Tid, &Leg)> {
        let legs = self.units.iter().flat_map(|(tid, unit)| unit.legs.iter().map(move |leg| (tid, leg)));
        legs.filter(|(_, leg)| !leg.state.is_finished())
    }

    /// Whether the delivery is stored here, or for one that is awaited, has committed.
    pub fn has_taken(&self, delivery: &Delivery) -> bool {
        let copy = self.copies.get(delivery).map(|tid| &self.units[tid]);
        copy.is_some_and(|copy| !copy.is_awaited() || copy.legs[0].state == State::Succeeded)
    }

    /// Or still could.
    pub fn may_take(&self, delivery: &Delivery) -> bool {
        self.has_taken(delivery)
            || self.copies.get(delivery).is_some_and(|tid| !self.units[tid].legs[0].state.is_finished())
    }
}
