//! Registrations: the scheduler settings of inbound queues, by pattern.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Engine,
    keys::{self, Parts, Space},
    lanes::LaneId,
    log::about_queue,
};
use crate::model::{
    Pattern, Principal, Result,
    error::refuse,
    log::Actor,
    settings::{Registration, patched},
    unit::Unit,
    view::SchedulerStatus,
};

const MOST_REGISTRATIONS: usize = 10_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub settings: Registration,
    /// Registered without activation: the backlog waits for the next unit, or for `activate`.
    pub dormant: bool,
}

/// What becomes of the settings that a change does not name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rest {
    /// But for `registered`, which stays as the operator has set it.
    Defaults,
    Unchanged,
}

/// What an operator does to a registration or a destination.
#[derive(Clone, Copy, Debug)]
pub enum Switch {
    Register { activate: bool },
    Deregister,
    Activate,
}

impl Switch {
    /// Sets the two switches, and says what was done as an action and in words.
    pub(super) fn apply(self, registered: &mut bool, dormant: &mut bool) -> Result<(&'static str, &'static str)> {
        let (switches, words) = match self {
            Self::Register { activate: true } => ((true, false), ("register", "registered")),
            // One that is at work already stays so.
            Self::Register { activate: false } => {
                ((true, *dormant || !*registered), ("register", "registered, without activating,"))
            }
            Self::Deregister => ((false, false), ("deregister", "deregistered")),
            Self::Activate if *registered => ((true, false), ("activate", "activated")),
            Self::Activate => refuse!(WrongState, "it is not registered: register it, or activate one of its queues"),
        };
        (*registered, *dormant) = switches;
        Ok(words)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct RegistrationView {
    pattern: Pattern,
    status: SchedulerStatus,
    /// Registered, and waiting for `activate` or the next unit.
    dormant: bool,
    running: u32,
    #[serde(flatten)]
    settings: Registration,
}

/// An operator schedules queues, but does not choose whom their units run as.
fn check_run_as(before: Option<&Stored>, after: Option<&Principal>, by_owner: bool) -> Result<()> {
    if !by_owner && before.and_then(|stored| stored.settings.run_as.as_ref()) != after {
        refuse!(Forbidden, "this would change `run_as` for some queues, which only an owner may do");
    }
    Ok(())
}

impl Engine {
    pub(super) fn load_registrations(&mut self) -> Result<()> {
        for (key, stored) in self.read_all_json(Space::Registration)? {
            self.registrations.insert(keys::name_at(&key, 0)?, stored);
        }
        Ok(())
    }

    pub(super) fn register_everything(&mut self) -> Result<()> {
        self.store_registration(&Pattern::ALL, Stored::default())
    }

    pub(super) fn is_registered(&self, queue: &str) -> bool {
        self.registrations.matching(queue).next().is_some_and(|(_, stored)| stored.settings.registered)
    }

    /// The pattern's own registration, or the one that its queues fall under.
    fn governing(&self, pattern: &Pattern) -> Option<&Stored> {
        let wider = || {
            self.registrations.matching(pattern.stem()).find(|(other, _)| !other.is_exact()).map(|(_, stored)| stored)
        };
        self.registrations.get(pattern).or_else(wider)
    }

    fn store_registration(&mut self, pattern: &Pattern, stored: Stored) -> Result<()> {
        if self.registrations.get(pattern).is_none() && self.registrations.iter().len() >= MOST_REGISTRATIONS {
            refuse!(TooLarge, "a tenant can have {MOST_REGISTRATIONS} registrations: use a pattern such as ORDER_*");
        }
        self.write_json(Space::Registration.key().raw(&**pattern), &stored)?;
        self.registrations.insert(pattern.clone(), stored);
        self.sweep_lanes(&None);
        self.survey_soon();
        Ok(())
    }

    pub fn put_registration(
        &mut self,
        pattern: &Pattern,
        json: &[u8],
        rest: Rest,
        by_owner: bool,
        actor: &Actor,
    ) -> Result<()> {
        // For a new pattern, what stays unchanged is what its queues have had so far.
        let old = if rest == Rest::Unchanged { self.governing(pattern) } else { self.registrations.get(pattern) };
        let old = old.cloned().unwrap_or_default();
        let defaults = Registration { registered: old.settings.registered, ..Registration::default() };
        let settings = patched(if rest == Rest::Defaults { &defaults } else { &old.settings }, json)?;
        settings.check()?;
        check_run_as(self.governing(pattern), settings.run_as.as_ref(), by_owner)?;
        self.check_alert(settings.alert.as_ref())?;
        self.store_registration(pattern, Stored { dormant: old.dormant && settings.registered, settings })?;
        self.audit(actor, "configure", format!("set the registration {pattern}"), about_queue(&None, pattern))
    }

    /// A pattern without a registration gets one, with the settings that its queues have had so far.
    pub fn switch_registration(&mut self, pattern: &Pattern, switch: Switch, actor: &Actor) -> Result<()> {
        let unregistered =
            || Stored { settings: Registration { registered: false, ..Registration::default() }, dormant: false };
        let mut stored = self.governing(pattern).cloned().unwrap_or_else(unregistered);
        let (action, done) =
            switch.apply(&mut stored.settings.registered, &mut stored.dormant).map_err(|error| error.at(pattern))?;
        self.store_registration(pattern, stored)?;
        self.audit(actor, action, format!("{done} the queues {pattern}"), about_queue(&None, pattern))
    }

    pub fn delete_registration(&mut self, pattern: &Pattern, by_owner: bool, actor: &Actor) -> Result<()> {
        self.registration_view(pattern)?;
        let fallback =
            self.registrations.matching(pattern.stem()).find(|(other, _)| !other.is_exact() && *other != pattern);
        check_run_as(
            self.registrations.get(pattern),
            fallback.and_then(|(_, stored)| stored.settings.run_as.as_ref()),
            by_owner,
        )?;
        self.registrations.remove(pattern);
        self.db.delete(Space::Registration.key().raw(&**pattern))?;
        self.lanes.forget(&LaneId::Inbound(pattern.clone()));
        self.sweep_lanes(&None);
        self.audit(actor, "delete", format!("deleted the registration {pattern}"), about_queue(&None, pattern))
    }

    /// A new unit activates whatever was registered without activation.
    pub(super) fn activate_on_arrival(&mut self, unit: &Unit, leg: usize) -> Result<()> {
        if let Some(name) = &unit.legs[leg].route {
            return self.activate_destination_on_arrival(name);
        }
        for queue in unit.queues.iter().filter(|_| !unit.is_alert()) {
            let dormant = self.registrations.matching(queue).next().filter(|(_, stored)| stored.dormant);
            if let Some((pattern, stored)) = dormant.map(|(pattern, stored)| (pattern.clone(), stored.clone())) {
                self.store_registration(&pattern, Stored { dormant: false, ..stored })?;
            }
        }
        Ok(())
    }

    pub fn registration_view(&self, pattern: &Pattern) -> Result<RegistrationView> {
        let Some(Stored { settings, dormant }) = self.registrations.get(pattern).cloned() else {
            refuse!(NotFound, "there is no registration `{pattern}`");
        };
        let lane = LaneId::Inbound(pattern.clone());
        let status = self.scheduler_status(&lane, settings.registered && !dormant);
        Ok(RegistrationView {
            pattern: pattern.clone(),
            status,
            dormant,
            running: self.lanes.get(&lane).map_or(0, |lane| lane.busy),
            settings,
        })
    }

    pub fn list_registrations(&self) -> Result<Vec<RegistrationView>> {
        self.registrations.iter().map(|(pattern, _)| self.registration_view(pattern)).collect()
    }
}
