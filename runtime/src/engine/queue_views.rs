//! Showing queues: why each one's head is or is not moving, and what is at the root of the wait.

use super::{Engine, keys, overview::UNIT_EFFORT, queues::Queue, schedule::Gate};
use crate::{
    model::{
        Name, Pattern, QueueName, Result,
        error::refuse,
        unit::{Route, Status, Unit},
        view::{Blocker, QueueStatus, QueueView},
    },
    store::{Key, damaged},
};

/// Counters fall along a wait, so it ends; this bounds the time that a very long one takes to follow.
const LONGEST_WAIT: usize = 1000;

#[derive(Clone, Debug)]
pub enum Side {
    Inbound,
    /// Of one destination, or of all.
    Outbound(Option<Name>),
}

#[derive(Clone, Debug)]
pub struct QueueFilter {
    pub side: Side,
    pub pattern: Pattern,
    pub status: Option<QueueStatus>,
}

enum Standing {
    Moving(QueueStatus),
    Stopped(Blocker),
    Behind(QueueName),
}

impl Engine {
    fn standing(&self, name: &QueueName, queue: &Queue, unit: &Unit) -> Result<Standing> {
        let (index, leg) = (queue.head.index(), &unit.legs[queue.head.index()]);
        let by_queue =
            |queue: &QueueName, status| Blocker { queue: queue.clone(), status, unit: None, error: None, until: None };
        let by_unit = |status| Blocker {
            unit: Some(unit.tid.clone()),
            error: leg.error.clone(),
            until: leg.due,
            ..by_queue(name, status)
        };
        let own_lock =
            self.locks.covering(&leg.route, name).any(|(_, lock)| leg.counter > lock.drain_through) && !unit.is_alert();
        let outage = leg.route.as_ref().and_then(|name| self.destinations.get(name)?.outage());
        Ok(Standing::Stopped(match self.gate(unit, index)? {
            _ if self.busy.contains_key(&queue.head) => return Ok(Standing::Moving(QueueStatus::Running)),
            _ if own_lock => by_queue(name, QueueStatus::Locked),
            _ if leg.status == Status::Failed => by_unit(QueueStatus::Failed),
            _ if !self.is_willing(unit, index)? => by_unit(QueueStatus::Held),
            _ if let Some(other) = self.queue_ahead(unit, index)? => return Ok(Standing::Behind(other.clone())),
            Gate::Locked(other) => by_queue(&unit.queues[other], QueueStatus::Locked),
            Gate::Unregistered(_) if leg.route.is_some() || !self.is_registered(name) => {
                by_queue(name, QueueStatus::Unregistered)
            }
            Gate::Unregistered(other) => by_queue(&unit.queues[other], QueueStatus::Unregistered),
            _ if leg.due.is_some_and(|due| due > self.now) => {
                by_unit(if leg.status == Status::Retrying { QueueStatus::Retrying } else { QueueStatus::Scheduled })
            }
            _ if let Some((error, until)) = outage => {
                Blocker { error: Some(error), until, ..by_queue(name, QueueStatus::Retrying) }
            }
            _ if leg.route.is_none() && self.has_run_away() => {
                let error = "the tenant stores far more than its quota `max_bytes`: raise that, or purge history";
                Blocker { error: Some(error.into()), ..by_queue(name, QueueStatus::Waiting) }
            }
            Gate::Open | Gate::NotActivated => return Ok(Standing::Moving(QueueStatus::Ready)),
        }))
    }

    fn root_of_wait(&self, route: &Route, mut name: QueueName, effort: &mut usize) -> Result<Blocker> {
        let (mut status, mut head) = (QueueStatus::Waiting, None);
        for _ in 0..LONGEST_WAIT {
            *effort += 3 * UNIT_EFFORT;
            let queue = self.queue(route, &name)?.ok_or_else(|| damaged(format!("the queue `{name}` is missing")))?;
            let unit = self.unit(queue.head.seq)?;
            match self.standing(&name, &queue, &unit)? {
                Standing::Stopped(blocker) => return Ok(blocker),
                Standing::Behind(other) => name = other,
                Standing::Moving(moving) => {
                    (status, head) = (moving, Some(unit.tid));
                    break;
                }
            }
        }
        Ok(Blocker { queue: name, status, unit: head, error: None, until: None })
    }

    /// `None` if it has another status than the one `wanted`.
    pub(super) fn describe_queue(
        &self,
        key: &Key,
        queue: &Queue,
        wanted: Option<QueueStatus>,
        effort: &mut usize,
    ) -> Result<Option<QueueView>> {
        let (route, name, unit) = (&keys::route_of(key), keys::name_at(key, 1)?, self.unit(queue.head.seq)?);
        *effort += 2 * UNIT_EFFORT;
        let standing = self.standing(&name, queue, &unit)?;
        let status = match &standing {
            Standing::Moving(status) => *status,
            Standing::Stopped(blocker) if blocker.queue == name => blocker.status,
            Standing::Stopped(_) | Standing::Behind(_) => QueueStatus::Waiting,
        };
        if wanted.is_some_and(|wanted| wanted != status) {
            return Ok(None);
        }
        let blocked_by = match standing {
            Standing::Moving(_) => None,
            Standing::Stopped(blocker) => Some(blocker),
            Standing::Behind(other) => Some(self.root_of_wait(route, other, effort)?),
        };
        let lock = self.locks.covering(route, &name).next().map(|(pattern, _)| pattern.clone());
        Ok(Some(QueueView {
            lock,
            name,
            destination: route.clone(),
            depth: queue.depth,
            status,
            blocked_by,
            head: Some(unit.tid),
            head_submitted_at: Some(unit.submitted_at),
            inbound_queues: unit.inbound_queues,
        }))
    }

    /// Queues need no declaration, so any name has a view. That of an empty queue has the depth 0.
    pub fn queue_view(&self, route: &Route, name: &QueueName) -> Result<QueueView> {
        self.check_route(route)?;
        if let Some(queue) = self.queue(route, name)?
            && let Some(view) = self.describe_queue(&keys::queue(route, name), &queue, None, &mut 0)?
        {
            return Ok(view);
        }
        let lock = self.locks.covering(route, name).next().map(|(pattern, _)| pattern.clone());
        let is_registered =
            route.as_ref().map_or(self.is_registered(name), |name| self.destinations[name].settings().registered);
        let status = match lock {
            Some(_) => QueueStatus::Locked,
            None if is_registered => QueueStatus::Ready,
            None => QueueStatus::Unregistered,
        };
        let (name, destination) = (name.clone(), route.clone());
        Ok(QueueView {
            name,
            destination,
            depth: 0,
            status,
            blocked_by: None,
            head: None,
            head_submitted_at: None,
            inbound_queues: Vec::new(),
            lock,
        })
    }

    pub(super) fn check_route(&self, route: &Route) -> Result<()> {
        match route {
            Some(name) if !self.destinations.contains_key(name) => {
                refuse!(UnknownDestination, "there is no destination `{name}`")
            }
            _ => Ok(()),
        }
    }
}
