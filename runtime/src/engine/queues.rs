//! The order of units. A queue is its entries by counter and one record with its head and depth; an empty one is
//! nothing. A leg that heads all its queues and may run is *placed*: it has a key among the ready or the due.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Engine, ROWS_AT_ONCE,
    journal::decode,
    keys::{self, Parts, Space},
    lanes::{LegId, Turn},
};
use crate::{
    model::{
        Result, Time,
        unit::{Route, Status, Unit},
    },
    store::damaged,
};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Queue {
    pub depth: u64,
    pub head: LegId,
    pub head_counter: u64,
    /// An operator has let the units up to this counter run, registered or not and held or not.
    pub stepped_through: u64,
}

impl Engine {
    pub(super) fn queue(&self, route: &Route, name: &str) -> Result<Option<Queue>> {
        self.read(&keys::queue(route, name))
    }

    /// Up to `limit` entries from the counter `from` on, as counters and legs.
    pub(super) fn entries(&self, route: &Route, name: &str, from: u64, limit: usize) -> Result<Vec<(u64, LegId)>> {
        let prefix = keys::entries(route, name);
        let rows = self.db.rows(&prefix, &prefix.clone().number(from), limit)?;
        rows.iter().map(|(key, leg)| Ok((keys::number_at(key, 0), decode(leg)?))).collect()
    }

    /// Adds a leg with a new counter to the tail of its unit's queues, and says whether it heads them all.
    pub(super) fn enter_queues(&mut self, unit: &mut Unit, leg: usize) -> Result<bool> {
        unit.legs[leg].in_queues = !unit.queues.is_empty();
        let (id, route, counter) = (LegId::of(unit, leg), &unit.legs[leg].route, unit.legs[leg].counter);
        let mut heads_all = true;
        for name in &unit.queues {
            self.insert(keys::entries(route, name).number(counter), &id)?;
            let key = keys::queue(route, name);
            match self.read::<Queue>(&key)? {
                Some(queue) => {
                    heads_all = false;
                    self.write(key, &Queue { depth: queue.depth + 1, ..queue })?;
                }
                None => self.insert(key, &Queue { depth: 1, head: id, head_counter: counter, stepped_through: 0 })?,
            }
        }
        Ok(heads_all)
    }

    /// Takes a leg out of wherever it waits, and places those that it was keeping back.
    pub(super) fn leave_queues(&mut self, unit: &mut Unit, leg: usize, turn: Turn) -> Result<()> {
        self.unplace(unit, leg)?;
        let (route, counter) = (&unit.legs[leg].route, unit.legs[leg].counter);
        let mut new_heads = SmallVec::<[LegId; 1]>::new();
        for name in unit.queues_of(leg) {
            self.db.delete(keys::entries(route, name).number(counter))?;
            let broken = || damaged(format!("the queue `{name}` has lost an entry"));
            let mut queue = self.queue(route, name)?.ok_or_else(broken)?;
            queue.depth -= 1;
            if queue.depth == 0 {
                self.db.delete(keys::queue(route, name))?;
                continue;
            }
            if queue.head_counter == counter {
                (queue.head_counter, queue.head) =
                    self.entries(route, name, counter + 1, 1)?.pop().ok_or_else(broken)?;
                if !new_heads.contains(&queue.head) {
                    new_heads.push(queue.head);
                }
            }
            self.write(keys::queue(route, name), &queue)?;
        }
        for id in new_heads {
            let next = self.unit(id.seq)?;
            // Only the queue whose slice it is may keep the slot.
            let turn = if next.queues.first() == unit.queues.first() { turn } else { Turn::Next };
            if next.queues.len() == 1 {
                self.place_head(&next, id.index(), turn)?
            } else {
                self.place(&next, id.index(), turn)?
            }
        }
        unit.legs[leg].in_queues = false;
        Ok(())
    }

    /// The first of the leg's queues in which another unit is ahead of it.
    pub(super) fn queue_ahead<'a>(&self, unit: &'a Unit, leg: usize) -> Result<Option<&'a crate::model::QueueName>> {
        for name in unit.queues_of(leg) {
            if self
                .queue(&unit.legs[leg].route, name)?
                .is_some_and(|queue| queue.head_counter != unit.legs[leg].counter)
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    pub(super) fn is_stepped(&self, unit: &Unit, leg: usize) -> Result<bool> {
        for name in unit.queues_of(leg) {
            if self
                .queue(&unit.legs[leg].route, name)?
                .is_some_and(|queue| queue.stepped_through >= unit.legs[leg].counter)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the leg's own status lets it run once it is due.
    pub(super) fn is_willing(&self, unit: &Unit, leg: usize) -> Result<bool> {
        match unit.legs[leg].status {
            Status::Queued | Status::Retrying => Ok(true),
            Status::Held => self.is_stepped(unit, leg),
            _ => Ok(false),
        }
    }

    /// For a leg that is not placed.
    pub(super) fn place(&mut self, unit: &Unit, leg: usize, turn: Turn) -> Result<()> {
        if self.queue_ahead(unit, leg)?.is_none() { self.place_head(unit, leg, turn) } else { Ok(()) }
    }

    /// For a leg that is not placed and heads all its queues.
    pub(super) fn place_head(&mut self, unit: &Unit, leg: usize, turn: Turn) -> Result<()> {
        if !self.is_willing(unit, leg)? {
            return Ok(());
        }
        let id = LegId::of(unit, leg);
        if let Some(due) = unit.legs[leg].due.filter(|due| *due > self.now) {
            self.next_due = self.next_due.min(due);
            return self.insert(keys::due(due, unit.seq, leg), &id);
        }
        self.insert(keys::ready(unit, leg), &id)?;
        self.offer(unit, leg, turn);
        Ok(())
    }

    /// Comes before any change to the leg's status, due time or queues.
    pub(super) fn unplace(&mut self, unit: &Unit, leg: usize) -> Result<()> {
        if let Some(due) = unit.legs[leg].due {
            self.db.delete(keys::due(due, unit.seq, leg))?;
        }
        self.db.delete(keys::ready(unit, leg))
    }

    pub(super) fn wake_due_legs(&mut self) -> Result<()> {
        if self.next_due > self.now {
            return Ok(());
        }
        let from = Space::Due.key().number(self.next_due.0);
        let rows = self.db.rows(&Space::Due.key(), &from, ROWS_AT_ONCE)?;
        let is_all = rows.len() < ROWS_AT_ONCE;
        for (key, id) in rows {
            self.next_due = Time(keys::number_at(&key, 2));
            if self.next_due > self.now {
                return Ok(());
            }
            let id: LegId = decode(&id)?;
            self.db.delete(key)?;
            self.place_head(&self.unit(id.seq)?, id.index(), Turn::Next)?;
        }
        if is_all {
            self.next_due = Time::NEVER;
        }
        Ok(())
    }
}
