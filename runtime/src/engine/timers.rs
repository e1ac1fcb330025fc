//! Timers. A tick's unit and the time of the next tick are one commit, so each tick fires exactly once.
//! A sweep retries failed units a stretch at a time, and goes on after a restart where it was.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Engine, Order, UnitFilter,
    keys::{self, Parts, Space},
    units::{TidRecord, note_key},
};
use crate::{
    model::{
        Name, Principal, Result, Tid, Time,
        call::Json,
        draft::Checked,
        error::{keep_refusal, refuse},
        log::{Actor, Entry, Level},
        text::{count, from_json},
        unit::{Action, Note, Seq, Status},
        view::Detail,
    },
    pipeline::timer::{Sweep, Timer},
};

const MOST_TIMERS: usize = 1000;
/// Of all of a tenant's timers, whose units stay in memory.
const UNIT_BYTES: usize = 8 << 20;
const SWEPT_AT_ONCE: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimerAction {
    Stop,
    Start,
    Fire,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    settings: Timer,
    /// Who saved it, and so whose units it submits.
    principal: Principal,
    stopped: bool,
    next_at: Option<Time>,
    last: Option<Firing>,
    /// Where a sweep that is under way goes on. It starts with the empty cursor.
    sweeping: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
struct Firing {
    at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<Tid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retried: Option<u64>,
    /// Of its unit or sweep, as it now stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    results: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct TimerView {
    name: Name,
    #[serde(flatten)]
    settings: Timer,
    stopped: bool,
    pub next_at: Option<Time>,
    last: Option<Firing>,
}

pub struct Timers {
    all: BTreeMap<Name, Stored>,
    next: Time,
}

impl Default for Timers {
    fn default() -> Self {
        Self { all: BTreeMap::new(), next: Time::NEVER }
    }
}

impl Timers {
    fn plan(&mut self) {
        self.next = self.all.values().map(Stored::due).min().unwrap_or(Time::NEVER);
    }
}

impl Stored {
    fn due(&self) -> Time {
        match self.sweeping {
            Some(_) => Time(0),
            None => self.next_at.filter(|_| !self.stopped).unwrap_or(Time::NEVER),
        }
    }
}

fn key(name: &Name) -> crate::store::Key {
    Space::Timer.key().raw(&**name)
}

impl Engine {
    pub(super) fn load_timers(&mut self) -> Result<()> {
        for (key, stored) in self.read_all_json(Space::Timer)? {
            self.timers.all.insert(keys::name_at(&key, 0)?, stored);
        }
        self.timers.plan();
        Ok(())
    }

    pub(super) fn next_timer(&self) -> Time {
        self.timers.next
    }

    fn timer(&self, name: &Name) -> Result<&Stored> {
        match self.timers.all.get(name) {
            Some(stored) => Ok(stored),
            None => refuse!(NotFound, "there is no timer `{name}`"),
        }
    }

    fn store_timer(&mut self, name: &Name, stored: Stored) -> Result<()> {
        self.write_json(key(name), &stored)?;
        self.timers.all.insert(name.clone(), stored);
        self.timers.plan();
        Ok(())
    }

    fn units_of_timer(&self, unit: &Json) -> Result<Vec<Checked>> {
        self.pipelines().units_of(&unit.0, &self.modules, &self.config.limits).map_err(|error| error.at("unit"))
    }

    /// One whose ticks stay the same keeps its next one.
    pub fn put_timer(&mut self, name: &Name, json: &[u8], actor: &Actor) -> Result<()> {
        let settings: Timer = from_json(json)?;
        settings.check(self.now)?;
        let others = self.timers.all.iter().filter(|(other, _)| *other != name).map(|(_, stored)| &stored.settings);
        let bytes: usize =
            others.clone().chain([&settings]).flat_map(|timer| &timer.unit).map(|unit| unit.0.len()).sum();
        if others.count() >= MOST_TIMERS || bytes > UNIT_BYTES {
            refuse!(TooLarge, "a tenant can have {MOST_TIMERS} timers, with {UNIT_BYTES} bytes of units in all");
        }
        for unit in settings.unit.as_ref().map(|unit| self.units_of_timer(unit)).transpose()?.unwrap_or_default() {
            if unit.draft.tid.is_some() {
                refuse!(BadRequest, "unit: each tick gives the unit a TID of its own, so it can have none");
            }
            self.judge(&unit, &actor.principal).map_err(|error| error.at("unit"))?;
        }
        settings.sweep.iter().try_for_each(|sweep| self.check_route(&sweep.destination))?;
        let old = self.timers.all.get(name);
        let kept = old.filter(|old| old.settings.has_ticks_of(&settings));
        let stored = Stored {
            next_at: kept.map_or_else(|| settings.first_tick(self.now), |old| old.next_at),
            principal: actor.principal.clone(),
            stopped: old.is_some_and(|old| old.stopped),
            last: old.and_then(|old| old.last.clone()),
            sweeping: None,
            settings,
        };
        self.store_timer(name, stored)?;
        self.audit(actor, "configure", format!("set the timer {name}"), Entry::default())
    }

    pub fn delete_timer(&mut self, name: &Name, actor: &Actor) -> Result<()> {
        self.timer(name)?;
        self.timers.all.remove(name);
        self.timers.plan();
        self.db.delete(key(name))?;
        self.audit(actor, "delete", format!("deleted the timer {name}"), Entry::default())
    }

    pub fn act_on_timer(&mut self, name: &Name, action: TimerAction, actor: &Actor) -> Result<()> {
        let mut stored = self.timer(name)?.clone();
        let (action, done) = match action {
            TimerAction::Stop => {
                (stored.stopped, stored.sweeping) = (true, None);
                ("stop", "stopped")
            }
            TimerAction::Start => {
                // Ticks that passed while it was stopped are not made up for, but for its only one.
                if let Some(missed) = stored.next_at.filter(|tick| stored.stopped && *tick <= self.now) {
                    stored.next_at = stored.settings.at.or(stored.settings.tick_after(missed, self.now));
                }
                stored.stopped = false;
                ("start", "started")
            }
            TimerAction::Fire => {
                self.fire(name, &mut stored, self.now)?;
                ("fire", "fired")
            }
        };
        self.store_timer(name, stored)?;
        self.audit(actor, action, format!("{done} the timer {name}"), Entry::default())
    }

    /// Sees to the timer that has been due longest, and to one sweep.
    pub(super) fn fire_timers(&mut self) -> Result<()> {
        if self.timers.next > self.now {
            return Ok(());
        }
        for is_sweeping in [false, true] {
            let among = self.timers.all.iter().filter(|(_, stored)| stored.sweeping.is_some() == is_sweeping);
            let first = among.filter(|(_, stored)| stored.due() <= self.now).min_by_key(|(_, stored)| stored.due());
            let Some((name, mut stored)) = first.map(|(name, stored)| (name.clone(), stored.clone())) else { continue };
            if is_sweeping {
                self.sweep_on(&name, &mut stored)?;
            } else {
                let tick = stored.due();
                stored.next_at = stored.settings.tick_after(tick, self.now);
                self.fire(&name, &mut stored, tick)?;
            }
            self.store_timer(&name, stored)?;
        }
        Ok(())
    }

    fn fire(&mut self, name: &Name, stored: &mut Stored, tick: Time) -> Result<()> {
        let mut firing = Firing { at: self.now, ..Firing::default() };
        match &stored.settings.unit {
            None => (stored.sweeping, firing.retried) = (Some(String::new()), Some(0)),
            Some(unit) => match keep_refusal(self.submit_for_timer(name, unit, &stored.principal, tick))? {
                Ok(tid) => firing.tid = tid,
                Err(refusal) => {
                    let message = format!("the timer {name} could not submit its unit: {refusal}");
                    self.log(Level::Error, message, Entry::default())?;
                    firing.error = Some(refusal.message);
                }
            },
        }
        stored.last = Some(firing);
        Ok(())
    }

    fn submit_for_timer(&mut self, name: &Name, unit: &Json, principal: &Principal, tick: Time) -> Result<Option<Tid>> {
        let mut units = self.units_of_timer(unit)?;
        let parent = format!("timer {name} {tick}").parse()?;
        for (index, unit) in (0..).zip(&mut units) {
            unit.draft.tid = Some(self.derive_tid(&parent, index)?);
        }
        let tids: Vec<_> = units.iter().filter_map(|unit| unit.draft.tid.clone()).collect();
        self.submit(units, principal)?;
        tids.iter().try_for_each(|tid| self.confirm(tid, None))?;
        Ok(tids.into_iter().next())
    }

    fn sweep_on(&mut self, name: &Name, stored: &mut Stored) -> Result<()> {
        let Stored { settings: Timer { sweep: Some(sweep), .. }, last: Some(firing), .. } = stored else {
            stored.sweeping = None;
            return Ok(());
        };
        let Sweep { queue, function, destination, max_failures } = sweep.clone();
        let order =
            Order { destination: destination.clone(), status: Some(Status::Failed), ..Order::new(Action::Retry) };
        let by_delivery = destination.is_some();
        let filter = UnitFilter {
            statuses: vec![Status::Failed],
            by_delivery,
            queue,
            function,
            destination,
            ..Default::default()
        };
        let actor = Actor { principal: Principal::SYSTEM, reason: Some(format!("the timer {name}")) };
        let page =
            self.list_units(&filter, stored.sweeping.as_deref().filter(|cursor| !cursor.is_empty()), SWEPT_AT_ONCE)?;
        let retried = firing.retried.get_or_insert(0);
        for seq in page.items.iter().filter_map(|unit| Some(unit.record.as_ref()?.seq)) {
            if max_failures.map_or(Ok(true), |most| self.has_failed_at_most(seq, most))? {
                *retried += u64::from(keep_refusal(self.act(seq, &order, &actor))?.is_ok());
            }
        }
        stored.sweeping = page.next;
        if stored.sweeping.is_none() && *retried > 0 {
            self.log(
                Level::Info,
                format!("the timer {name} has retried {}", count(*retried, "unit")),
                Entry::default(),
            )?;
        }
        Ok(())
    }

    /// A failed unit has failed once more than it has been given a fresh start.
    fn has_failed_at_most(&self, seq: Seq, most: u32) -> Result<bool> {
        let mut failures = 1;
        for index in 0..self.unit(seq)?.notes {
            let note = self.read(&note_key(seq, index))?;
            failures += u32::from(matches!(note, Some(Note::Action { action: Action::Retry | Action::Requeue, .. })));
            if failures > most {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The results of its last unit may be large, so a listing has none.
    pub fn timer_view(&self, name: &Name, detail: Detail) -> Result<TimerView> {
        let Stored { settings, stopped, next_at, mut last, sweeping, .. } = self.timer(name)?.clone();
        if let Some(sweep) = last.as_mut().filter(|last| last.retried.is_some()) {
            sweep.status = Some(if sweeping.is_some() { Status::Running } else { Status::Done });
        }
        if let Some(last) = &mut last
            && let Some(TidRecord::Unit(seq)) = last.tid.as_ref().map(|tid| self.tid_record(tid)).transpose()?.flatten()
        {
            let unit = self.view(&self.unit(seq)?, detail)?;
            last.status = Some(unit.status);
            (last.results, last.error) = unit.record.map(|record| (record.results, record.error)).unwrap_or_default();
        }
        Ok(TimerView { name: name.clone(), settings, stopped, next_at: next_at.filter(|_| !stopped), last })
    }

    /// Those that are not stopped and whose last tick could not submit its unit, with the reason.
    pub(super) fn failing_timers(&self) -> impl Iterator<Item = (&Name, &String)> {
        let running = self.timers.all.iter().filter(|(_, stored)| !stored.stopped);
        running.filter_map(|(name, stored)| Some((name, stored.last.as_ref()?.error.as_ref()?)))
    }

    pub fn list_timers(&self) -> Result<Vec<TimerView>> {
        self.timers.all.keys().map(|name| self.timer_view(name, Detail::Summary)).collect()
    }
}
