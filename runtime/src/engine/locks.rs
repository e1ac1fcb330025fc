//! Locks on queues, by pattern. A lock holds for queues that do not exist yet.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Engine, Side,
    keys::{self, Parts, Space},
    log::about_queue,
    patterns::Patterns,
};
use crate::{
    model::{Name, Pattern, Result, error::refuse, log::Actor, settings::Lock, unit::Route},
    store::Key,
};

const MOST_LOCKS: usize = 100_000;
const EVERY_DESTINATION: &str = "*";

/// By destination, with the empty name for inbound queues.
#[derive(Default)]
pub struct Locks(BTreeMap<String, Patterns<Lock>>);

#[derive(Serialize, JsonSchema)]
pub struct LockView {
    #[serde(skip_serializing_if = "String::is_empty")]
    destination: String,
    pattern: Pattern,
    drain: bool,
    locked_at: crate::model::Time,
    locked_by: crate::model::Principal,
    reason: Option<String>,
}

impl Locks {
    pub fn covering<'a>(&'a self, route: &Route, queue: &str) -> impl Iterator<Item = (&'a Pattern, &'a Lock)> {
        let scopes = [Some(route.as_deref().unwrap_or("")), route.as_ref().map(|_| EVERY_DESTINATION)];
        scopes.into_iter().filter_map(|scope| self.0.get(scope?)).flat_map(move |locks| locks.matching(queue))
    }
}

impl Side {
    fn scope(&self) -> &str {
        match self {
            Self::Inbound => "",
            Self::Outbound(None) => EVERY_DESTINATION,
            Self::Outbound(Some(name)) => name,
        }
    }

    fn route(&self) -> Route {
        if let Self::Outbound(route) = self { route.clone() } else { None }
    }

    pub fn of(route: &Route) -> Self {
        if route.is_some() { Self::Outbound(route.clone()) } else { Self::Inbound }
    }
}

fn key(scope: &str, pattern: &Pattern) -> Key {
    Space::Lock.key().text(scope).raw(&**pattern)
}

impl Engine {
    pub(super) fn load_locks(&mut self) -> Result<()> {
        for (key, lock) in self.read_all_json(Space::Lock)? {
            self.locks.0.entry(keys::text_at(&key, 0).into()).or_default().insert(keys::name_at(&key, 1)?, lock);
        }
        Ok(())
    }

    pub fn lock(&mut self, side: &Side, pattern: &Pattern, drain: bool, actor: &Actor) -> Result<()> {
        self.check_route(&side.route())?;
        if self.locks.0.values().map(|locks| locks.iter().len()).sum::<usize>() >= MOST_LOCKS {
            refuse!(TooLarge, "a tenant can have {MOST_LOCKS} locks: lock a pattern such as ORDER_* instead");
        }
        let drain_through = if drain { self.meta.last_seq } else { 0 };
        let lock = Lock {
            drain_through,
            locked_at: self.now,
            locked_by: actor.principal.clone(),
            reason: actor.reason.clone(),
        };
        self.write_json(key(side.scope(), pattern), &lock)?;
        let locks = self.locks.0.entry(side.scope().into()).or_default();
        let loosens = drain && locks.get(pattern).is_some();
        locks.insert(pattern.clone(), lock);
        if loosens {
            self.sweep_all_lanes();
        }
        let manner = if drain { ", after the units now in it" } else { "" };
        self.audit(actor, "lock", format!("locked {pattern}{manner}"), about_queue(&side.route(), pattern))
    }

    /// Lifts the lock that was set with this very pattern.
    pub fn unlock(&mut self, side: &Side, pattern: &Pattern, actor: &Actor, dry_run: bool) -> Result<()> {
        let Some(locks) = self.locks.0.get_mut(side.scope()).filter(|locks| locks.get(pattern).is_some()) else {
            match self.locks.covering(&side.route(), pattern.stem()).next() {
                Some((other, _)) => {
                    refuse!(WrongState, "`{pattern}` has no lock of its own; it is covered by the lock `{other}`")
                }
                None => refuse!(NotFound, "there is no lock `{pattern}`"),
            }
        };
        if dry_run {
            return Ok(());
        }
        locks.remove(pattern);
        self.db.delete(key(side.scope(), pattern))?;
        self.sweep_all_lanes();
        self.audit(actor, "unlock", format!("unlocked {pattern}"), about_queue(&side.route(), pattern))
    }

    pub(super) fn remove_locks_of(&mut self, destination: &Name) -> Result<()> {
        let locks = self.locks.0.remove(&**destination).unwrap_or_default();
        locks.iter().try_for_each(|(pattern, _)| self.db.delete(key(destination, pattern)))
    }

    pub fn list_locks(&self) -> Vec<LockView> {
        let view = |scope: &String, (pattern, lock): (&Pattern, &Lock)| {
            let Lock { drain_through, locked_at, locked_by, reason } = lock.clone();
            LockView {
                destination: scope.clone(),
                pattern: pattern.clone(),
                drain: drain_through > 0,
                locked_at,
                locked_by,
                reason,
            }
        };
        self.locks.0.iter().flat_map(|(scope, locks)| locks.iter().map(move |lock| view(scope, lock))).collect()
    }
}
