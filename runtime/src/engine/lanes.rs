//! Whose turn it is. A lane is the scheduler of one registration or destination. It holds a bounded number of
//! *candidates*, which are only hints: the stored ready keys are the truth, and a sweep over them finds whatever did
//! not fit, was shut out, or waited through a restart.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    model::{
        Name, Pattern, Time,
        unit::{Seq, Unit},
    },
    store::Key,
};

/// Of each kind in a lane.
const MOST_CANDIDATES: usize = 4096;
/// From this many waiting arrivals on, the newest gets a turn too, so that a flood of queues cannot bury a new one.
const FLOOD: usize = 512;
/// The place in a lane's rotation of the queues that have had a turn.
const OTHERS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LegId {
    pub seq: Seq,
    leg: u16,
}

impl LegId {
    pub fn of(unit: &Unit, leg: usize) -> Self {
        Self { seq: unit.seq, leg: leg as u16 }
    }

    pub fn index(self) -> usize {
        self.leg.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LaneId {
    Inbound(Pattern),
    Outbound(Name),
    /// The unqueued units of a destination that does not schedule them.
    Unscheduled(Name),
}

impl LaneId {
    pub fn destination(&self) -> Option<&Name> {
        match self {
            Self::Inbound(_) => None,
            Self::Outbound(name) | Self::Unscheduled(name) => Some(name),
        }
    }
}

/// How a leg comes to be ready.
#[derive(Clone, Copy, Debug)]
pub enum Turn {
    /// Its queue was not moving before.
    Arrival,
    /// Its queue has had a turn, and goes to the back.
    Next,
    /// Its queue keeps the slot that it has had since then.
    Keep(Time),
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub leg: LegId,
    pub slice_start: Option<Time>,
    /// Runs lost to conflicts in a row.
    pub conflicts: u32,
}

impl From<LegId> for Candidate {
    fn from(leg: LegId) -> Self {
        Self { leg, slice_start: None, conflicts: 0 }
    }
}

#[derive(Default)]
pub struct Lane {
    /// Go before all others.
    pub keepers: VecDeque<Candidate>,
    pub arrivals: VecDeque<Candidate>,
    others: VecDeque<Candidate>,
    pub swept: VecDeque<Candidate>,
    /// Where the sweep goes on.
    pub sweep: Option<Key>,
    pub needs_sweep: bool,
    /// Runs or requests under way.
    pub busy: u32,
    is_listed: bool,
    rotation: usize,
}

impl Lane {
    pub fn len(&self) -> usize {
        self.keepers.len() + self.arrivals.len() + self.others.len() + self.swept.len()
    }

    pub fn is_sweeping(&self) -> bool {
        self.sweep.is_some() || self.needs_sweep
    }

    pub fn is_idle(&self) -> bool {
        self.len() == 0 && !self.is_sweeping()
    }

    pub fn pop(&mut self) -> Option<Candidate> {
        self.keepers.pop_front().or_else(|| {
            (0..4).find_map(|_| {
                self.rotation = (self.rotation + 1) % 4;
                match self.rotation {
                    0 if self.arrivals.len() >= FLOOD => self.arrivals.pop_back(),
                    0 => None,
                    1 => self.arrivals.pop_front(),
                    OTHERS => self.others.pop_front(),
                    _ => self.swept.pop_front(),
                }
            })
        })
    }
}

pub struct Lanes {
    by_id: HashMap<LaneId, Lane>,
    /// The lanes that may have work, in turn: those for workers, and those for destinations.
    listed: [VecDeque<LaneId>; 2],
    /// When a destination next wants contact without a new unit asking for it.
    pub next_contact: Time,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { by_id: HashMap::default(), listed: Default::default(), next_contact: Time(0) }
    }
}

impl Lanes {
    pub fn get(&self, id: &LaneId) -> Option<&Lane> {
        self.by_id.get(id)
    }

    pub fn lane(&mut self, id: &LaneId) -> &mut Lane {
        self.by_id.entry(id.clone()).or_default()
    }

    /// Gives the lane a turn.
    pub fn list(&mut self, id: &LaneId) -> &mut Lane {
        let lane = self.by_id.entry(id.clone()).or_default();
        if !std::mem::replace(&mut lane.is_listed, true) {
            self.listed[usize::from(id.destination().is_some())].push_back(id.clone());
        }
        lane
    }

    pub fn list_unless_idle(&mut self, id: &LaneId) {
        if !self.lane(id).is_idle() {
            self.list(id);
        }
    }

    pub fn any_listed(&self, outbound: bool) -> bool {
        !self.listed[usize::from(outbound)].is_empty()
    }

    /// The lane whose turn it is. It has no other until it is listed again.
    pub fn take_listed(&mut self, outbound: bool) -> Option<LaneId> {
        let id = self.listed[usize::from(outbound)].pop_front()?;
        self.lane(&id).is_listed = false;
        Some(id)
    }

    pub fn offer(&mut self, id: &LaneId, mut candidate: Candidate, turn: Turn) {
        let lane = self.list(id);
        if matches!(turn, Turn::Next) && lane.others.is_empty() {
            // Or the queue that has just had its turn could be the very next.
            lane.rotation = OTHERS;
        }
        let candidates = match turn {
            Turn::Arrival => &mut lane.arrivals,
            Turn::Next => &mut lane.others,
            Turn::Keep(since) => {
                candidate.slice_start = Some(since);
                &mut lane.keepers
            }
        };
        candidates.push_back(candidate);
        if candidates.len() > MOST_CANDIDATES {
            candidates.pop_front();
            lane.needs_sweep = true;
        }
    }

    /// Drops what is known of a lane whose settings have gone, unless it is still at work.
    pub fn forget(&mut self, id: &LaneId) {
        self.listed.iter_mut().for_each(|listed| listed.retain(|other| other != id));
        let busy = self.by_id.remove(id).map_or(0, |lane| lane.busy);
        if busy > 0 {
            self.lane(id).busy = busy;
        }
    }
}
