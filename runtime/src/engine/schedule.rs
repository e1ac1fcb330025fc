//! Which lane a leg belongs to, whether locks and registrations let it go, and picking the next one that may.

use super::{
    Engine, ROWS_AT_ONCE,
    journal::decode,
    keys::{self, Parts, Space},
    lanes::{Candidate, LaneId, LegId, Turn},
};
use crate::{
    model::{
        Pattern, Result, Time,
        settings::{Pace, Registration},
        unit::{Route, Unit},
        view::SchedulerStatus,
    },
    store::after,
};

/// What keeps a leg back that could otherwise go. The number is that of the queue among the leg's.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    Open,
    Locked(usize),
    Unregistered(usize),
    NotActivated,
}

impl Engine {
    /// `queue` is empty for an unqueued leg.
    pub(super) fn lane_for(&self, route: &Route, queue: &str) -> LaneId {
        match route {
            None => LaneId::Inbound(
                self.registrations.matching(queue).next().map_or(Pattern::ALL, |(pattern, _)| pattern.clone()),
            ),
            Some(name)
                if queue.is_empty()
                    && self.destinations.get(name).is_some_and(|link| !link.settings().schedule_unqueued) =>
            {
                LaneId::Unscheduled(name.clone())
            }
            Some(name) => LaneId::Outbound(name.clone()),
        }
    }

    pub(super) fn lane_of(&self, unit: &Unit, leg: usize) -> LaneId {
        self.lane_for(&unit.legs[leg].route, unit.queues_of(leg).first().map_or("", |queue| queue))
    }

    pub(super) fn pace(&self, lane: &LaneId) -> Pace {
        let pace = match lane {
            LaneId::Inbound(pattern) => self.registrations.get(pattern).map(|stored| stored.settings.pace()),
            LaneId::Outbound(name) => self.destinations.get(name).map(|link| link.settings().pace()),
            LaneId::Unscheduled(name) => self
                .destinations
                .get(name)
                .map(|link| Pace { slots: Some(Pace::MOST_CONNECTIONS), ..link.settings().pace() }),
        };
        pace.unwrap_or_else(|| Registration::default().pace())
    }

    /// How many more runs or requests the lane may start.
    pub(super) fn free_slots(&self, lane: &LaneId) -> u32 {
        self.pace(lane)
            .slots
            .map_or(u32::MAX, |slots| slots.saturating_sub(self.lanes.get(lane).map_or(0, |lane| lane.busy)))
    }

    /// The turn of the next unit in a queue that got its slot at `slice_start`.
    pub(super) fn turn_after(&self, lane: &LaneId, slice_start: Time) -> Turn {
        let pace = self.pace(lane);
        // Without a limit every queue has a slot, and none needs to keep one.
        let keeps = pace.slots.is_some() && self.now.since(slice_start) < pace.time_slice;
        if keeps { Turn::Keep(slice_start) } else { Turn::Next }
    }

    pub(super) fn offer(&mut self, unit: &Unit, leg: usize, turn: Turn) {
        let id = LegId::of(unit, leg);
        if !self.busy.contains_key(&id) {
            self.lanes.offer(&self.lane_of(unit, leg), id.into(), turn);
        }
    }

    /// After a change that may let waiting legs go, or move them to another lane.
    pub(super) fn sweep_lanes(&mut self, route: &Route) {
        let lanes: Vec<_> = match route {
            None => self
                .registrations
                .iter()
                .map(|(pattern, _)| pattern.clone())
                .chain([Pattern::ALL])
                .map(LaneId::Inbound)
                .collect(),
            Some(name) => vec![LaneId::Outbound(name.clone()), self.lane_for(route, "")],
        };
        for lane in lanes {
            self.lanes.list(&lane).needs_sweep = true;
        }
    }

    pub(super) fn sweep_all_lanes(&mut self) {
        let routes: Vec<_> = self.destinations.keys().cloned().map(Some).chain([None]).collect();
        routes.iter().for_each(|route| self.sweep_lanes(route));
    }

    pub(super) fn gate(&self, unit: &Unit, leg: usize) -> Result<Gate> {
        let (route, counter) = (&unit.legs[leg].route, unit.legs[leg].counter);
        let queues = if unit.is_alert() { &[] } else { unit.queues_of(leg) };
        let stops = |queue: &str| self.locks.covering(route, queue).any(|(_, lock)| counter > lock.drain_through);
        if let Some(index) = queues.iter().position(|queue| stops(queue)) {
            return Ok(Gate::Locked(index));
        }
        let gate = |index, switches: Option<(bool, bool)>| match switches {
            Some((true, false)) => None,
            Some((true, true)) => Some(Gate::NotActivated),
            _ => Some(Gate::Unregistered(index)),
        };
        let shut = match route {
            _ if unit.passage().is_some_and(|passage| self.is_stopped(passage.place())) => Some(Gate::Unregistered(0)),
            Some(name) => {
                gate(0, self.destinations.get(name).map(|link| (link.settings().registered, link.stored.dormant)))
            }
            None => queues.iter().enumerate().find_map(|(index, queue)| {
                gate(
                    index,
                    self.registrations
                        .matching(queue)
                        .next()
                        .map(|(_, stored)| (stored.settings.registered, stored.dormant)),
                )
            }),
        };
        match shut {
            Some(gate) if !self.is_stepped(unit, leg)? => Ok(gate),
            _ => Ok(Gate::Open),
        }
    }

    /// The lane's next leg that may go now. After a bounded search it gives up, and leaves the lane not idle.
    pub(super) fn pick(&mut self, id: &LaneId) -> Result<Option<(Candidate, Unit)>> {
        let mut effort = 0;
        while effort < ROWS_AT_ONCE {
            let lane = self.lanes.lane(id);
            if lane.swept.is_empty() && lane.is_sweeping() {
                effort += self.sweep(id)?;
            }
            let Some(candidate) = self.lanes.lane(id).pop() else { break };
            if let Some(unit) = self.confirm_candidate(id, candidate.leg)? {
                return Ok(Some((candidate, unit)));
            }
            effort += 1;
        }
        Ok(None)
    }

    pub(super) fn confirm_candidate(&self, lane: &LaneId, id: LegId) -> Result<Option<Unit>> {
        if self.busy.contains_key(&id) {
            return Ok(None);
        }
        let Some(unit) = self.find(id.seq)? else { return Ok(None) };
        let leg = id.index();
        let may_go = !unit.legs[leg].status.is_settled()
            && self.db.read(&keys::ready(&unit, leg), |_| ())?.is_some()
            && self.lane_of(&unit, leg) == *lane
            && self.gate(&unit, leg)? == Gate::Open;
        Ok(may_go.then_some(unit))
    }

    /// Takes the next stretch of the lane's ready keys, and says how many it read.
    fn sweep(&mut self, id: &LaneId) -> Result<usize> {
        const STRETCH: usize = ROWS_AT_ONCE / 4;
        let route = id.destination().cloned();
        let prefix = Space::Ready.key().route(&route);
        let prefix = match id {
            LaneId::Inbound(pattern) if pattern.is_exact() => prefix.text(pattern),
            LaneId::Inbound(pattern) => prefix.raw(pattern.stem()),
            LaneId::Outbound(_) => prefix,
            LaneId::Unscheduled(_) => prefix.text(""),
        };
        let lane = self.lanes.lane(id);
        let from = lane.sweep.take().unwrap_or_else(|| {
            lane.needs_sweep = false;
            prefix.clone()
        });
        let rows = self.db.rows(&prefix, &from, STRETCH)?;
        for (key, leg) in &rows {
            if self.lane_for(&route, keys::text_at(key, 1)) == *id {
                self.lanes.lane(id).swept.push_back(decode::<LegId>(leg)?.into());
            }
        }
        self.lanes.lane(id).sweep = rows.get(STRETCH - 1).map(|(key, _)| after(key));
        Ok(rows.len())
    }

    pub(super) fn scheduler_status(&self, id: &LaneId, is_on: bool) -> SchedulerStatus {
        let Some(lane) = self.lanes.get(id).filter(|lane| is_on || lane.busy > 0) else {
            return SchedulerStatus::Inactive;
        };
        let is_full = self.free_slots(id) == 0;
        match (lane.busy > 0, lane.len() > 0) {
            (true, true) if is_full && id.destination().is_some() => SchedulerStatus::WaitingForConnection,
            (true, true) if is_full => SchedulerStatus::Waiting,
            (true, _) => SchedulerStatus::Active,
            (false, true) => SchedulerStatus::Waiting,
            (false, false) if lane.is_sweeping() => SchedulerStatus::Starting,
            (false, false) => SchedulerStatus::Inactive,
        }
    }
}
