//! The check of units against their queues, and against the indexes of what is ready and due, in both directions.

use super::check::{Check, each_row};
use crate::{
    engine::{
        journal::{decode, encode},
        keys::{self, Parts},
        lanes::LegId,
        queues::Queue,
    },
    model::{
        Result,
        unit::{Status, Unit},
    },
    store::Key,
};

impl Check<'_> {
    pub fn leg(&mut self, unit: &Unit, index: usize) -> Result<()> {
        let (leg, id, tid) = (&unit.legs[index], encode(&LegId::of(unit, index)), &unit.tid);
        for name in unit.queues_of(index) {
            let key = keys::entries(&leg.route, name).number(leg.counter);
            self.expect(&key, id.clone(), || format!("`{tid}` is missing from the queue `{name}`"))?;
            let key = keys::queue(&leg.route, name);
            if self.find::<Queue>(&key)?.is_none() {
                let (head, head_counter) = (LegId::of(unit, index), leg.counter);
                let queue = encode(&Queue { depth: 1, head, head_counter, stepped_through: 0 });
                self.wrong(format!("the queue `{name}`, which holds `{tid}`, has no record"), &key, Some(queue));
            }
        }
        let places = self.places(unit, index)?;
        let taken = places.iter().map(|key| self.has(key).map(usize::from)).sum::<Result<usize>>()?;
        match places.first() {
            Some(key) if taken == 0 => self.wrong(format!("`{tid}` could run and is never picked"), key, Some(id)),
            Some(key) if taken > 1 => self.wrong(format!("`{tid}` is both ready and not yet due"), key, None),
            _ => {}
        }
        Ok(())
    }

    /// The keys of which the leg has exactly one: none, unless it heads all its queues and may run.
    fn places(&self, unit: &Unit, index: usize) -> Result<Vec<Key>> {
        let Some(leg) = unit.legs.get(index) else { return Ok(Vec::new()) };
        let mut may_run = matches!(leg.status, Status::Queued | Status::Retrying);
        for name in unit.queues_of(index) {
            match self.find::<Queue>(&keys::queue(&leg.route, name))? {
                Some(queue) if queue.head_counter == leg.counter => {
                    may_run |= leg.status == Status::Held && queue.stepped_through >= leg.counter
                }
                _ => return Ok(Vec::new()),
            }
        }
        let due = leg.due.map(|due| keys::due(due, unit.seq, index));
        Ok(due.into_iter().chain([keys::ready(unit, index)]).filter(|_| may_run).collect())
    }

    pub fn placed(&mut self, key: &Key, id: LegId) -> Result<()> {
        let route = key.starts_with(&keys::Space::Ready.key()).then(|| keys::route_of(key));
        if let Some(unit) = self.unit_or_trace(id.seq, |traces| traces.add_route(route))?
            && !self.places(&unit, id.index())?.contains(key)
        {
            self.wrong(format!("`{}` would be picked out of its turn", unit.tid), key, None);
        }
        Ok(())
    }

    pub fn entry(&mut self, key: &Key, id: LegId) -> Result<()> {
        let (route, name, counter) = (keys::route_of(key), keys::text_at(key, 1), keys::number_at(key, 0));
        let Some(unit) = self.unit_or_trace(id.seq, |traces| traces.add_entry(&route, name, counter))? else {
            return Ok(());
        };
        // A wrong leg's number in an entry that the unit should have is mended from the unit's side.
        let belongs = unit.legs.iter().any(|leg| leg.in_queues && leg.route == route && leg.counter == counter);
        if !belongs || !unit.queues.iter().any(|queue| **queue == *name) {
            self.wrong(format!("the queue `{name}` holds `{}`, which is not in it", unit.tid), key, None);
        }
        Ok(())
    }

    pub fn queue(&mut self, key: &Key, stored: Queue) -> Result<()> {
        let name = keys::text_at(key, 1);
        let mut counted = None::<Queue>;
        each_row(self.db, &keys::entries(&keys::route_of(key), name), |key, id| {
            if let Ok(head) = decode(id) {
                let head_counter = keys::number_at(key, 0);
                counted.get_or_insert(Queue { depth: 0, head, head_counter, ..stored }).depth += 1;
            }
            Ok(())
        })?;
        let counted = counted.as_ref().map(encode);
        if counted != Some(encode(&stored)) {
            self.wrong(format!("the head or depth of the queue `{name}` is not that of its entries"), key, counted);
        }
        Ok(())
    }
}
