//! The state of a tenant at a glance. A [`Census`] walks the failed and parked units and the queues, a stretch at a
//! time, and the [`Overview`] is made of what it found.

mod figures;
mod pulse;
mod search;

use std::cmp::Reverse;

use compact_str::CompactString;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

pub(super) use self::search::UNIT_EFFORT;
pub use self::{
    figures::Figures,
    pulse::{DURATIONS, Pulse},
    search::Ranking,
};
use super::{Engine, QueueFilter, Side, keys, locks::LockView, queues::Queue};
use crate::{
    model::{
        Pattern, Result, Time,
        text::shorten,
        unit::{Route, Status, Unit},
        view::{FailureGroup, Outage, QueueOrder, QueueStatus, QueueView, QuotaUse, SourceTrouble, Totals, Usage},
    },
    store::Key,
};

/// Of each list in the overview.
const SHOWN: usize = 20;
const TROUBLES: [Status; 2] = [Status::Failed, Status::Parked];
/// Of each of those statuses.
const MOST_UNITS: usize = 5000;
const MOST_QUEUES: usize = 200_000;
/// Of each side, the queues with the oldest heads are looked at, besides those of failed units.
const OLDEST_QUEUES: usize = 256;
const ERROR_SHOWN: usize = 500;
const NEARLY_FULL_PERCENT: u128 = 90;

/// What needs attention. Each list has the 20 most urgent at most.
#[derive(Serialize, JsonSchema)]
pub struct Overview {
    at: Time,
    needs_attention: bool,
    failures: Vec<FailureGroup>,
    /// Those that are blocked, or whose head is older than `alert_after`.
    queues: Vec<QueueView>,
    destinations: Vec<Outage>,
    sources: Vec<SourceTrouble>,
    locks: Vec<LockView>,
    /// Those that are at least 90% used.
    quotas: Vec<QuotaUse>,
    totals: Totals,
    /// If not, there was too much to look at, and the counts of groups and queues are lower bounds.
    complete: bool,
}

pub struct Census {
    /// The index into [`TROUBLES`], and after that into `sides`.
    stage: usize,
    cursor: Option<String>,
    units_seen: usize,
    groups: HashMap<(Status, CompactString, Route, Gist), FailureGroup>,
    failed_queues: Vec<Key>,
    sides: [Ranking; 2],
    is_complete: bool,
}

/// An error without what varies from unit to unit: each word that holds a digit becomes `#`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gist(String);

impl Gist {
    pub fn of(error: &str) -> Self {
        let mut gist = String::new();
        for piece in shorten(error, ERROR_SHOWN).split_inclusive(|c: char| !c.is_alphanumeric() && c != '-') {
            let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
            gist.push_str(if word.contains(|c: char| c.is_ascii_digit()) { "#" } else { word });
            gist.push_str(&piece[word.len()..]);
        }
        // Numbers of different lengths move the place where a long error was cut.
        gist.truncate(gist.floor_char_boundary(ERROR_SHOWN / 2));
        Self(gist)
    }
}

/// The error of a unit of several calls starts with the index of the one that failed.
fn failed_function(unit: &Unit, error: Option<&str>) -> CompactString {
    let index = error.and_then(|error| error.strip_prefix("calls[")?.split_once(']')?.0.parse::<usize>().ok());
    let call = index.and_then(|index| unit.calls.get(index)).or(unit.calls.first());
    call.map(|call| call.function.clone()).unwrap_or_default()
}

impl Census {
    pub fn new() -> Result<Self> {
        let oldest = |side| {
            let filter = QueueFilter { side, pattern: Pattern::ALL, status: None };
            Ranking::new(filter, QueueOrder::Age, None, OLDEST_QUEUES)
        };
        Ok(Self {
            stage: 0,
            cursor: None,
            units_seen: 0,
            groups: HashMap::default(),
            failed_queues: Vec::new(),
            sides: [oldest(Side::Inbound)?, oldest(Side::Outbound(None))?],
            is_complete: true,
        })
    }

    fn count(&mut self, unit: &Unit) {
        self.units_seen += 1;
        for (index, leg) in unit.legs.iter().enumerate().filter(|(_, leg)| TROUBLES.contains(&leg.status)) {
            let error = leg.error.as_deref().map(|error| shorten(error, ERROR_SHOWN));
            let function = failed_function(unit, error.as_deref());
            let key = (leg.status, function.clone(), leg.route.clone(), Gist::of(error.as_deref().unwrap_or_default()));
            let first = || FailureGroup {
                status: leg.status,
                error: error.map(Into::into),
                function,
                destination: leg.route.clone(),
                count: 0,
                tid: unit.tid.clone(),
                queue: unit.queues.first().cloned(),
                since: unit.submitted_at,
            };
            self.groups.entry(key).or_insert_with(first).count += 1;
            let blocked = unit.queues_of(index).iter().take(SHOWN - self.failed_queues.len());
            self.failed_queues.extend(blocked.map(|queue| keys::queue(&leg.route, queue)));
        }
    }

    fn queues_seen(&self) -> usize {
        self.sides.iter().map(|side| side.seen).sum()
    }
}

impl Engine {
    /// Takes the census a stretch further, and says whether it has more to do.
    pub fn take_census(&self, census: &mut Census) -> Result<bool> {
        let (has_more, is_enough) = if let Some(status) = TROUBLES.get(census.stage) {
            let (index, from) = (keys::with_status(*status), keys::from_cursor(census.cursor.as_deref())?);
            let units = self.page(&index, &from, usize::MAX, |key, _| self.unit(keys::number_at(key, 0)).map(Some))?;
            units.items.iter().for_each(|unit| census.count(unit));
            census.cursor = units.next;
            (census.cursor.is_some(), census.units_seen >= MOST_UNITS)
        } else if let Some(side) = census.sides.get_mut(census.stage - TROUBLES.len()) {
            (self.rank_queues(side)?, census.queues_seen() >= MOST_QUEUES)
        } else {
            return Ok(false);
        };
        if !has_more || is_enough {
            census.is_complete &= !has_more;
            (census.stage, census.cursor, census.units_seen) = (census.stage + 1, None, 0);
        }
        Ok(true)
    }

    fn if_troubled(&self, key: &Key, effort: &mut usize) -> Result<Option<QueueView>> {
        let Some(queue) = self.read::<Queue>(key)? else { return Ok(None) };
        let Some(view) = self.describe_queue(key, &queue, None, effort)? else { return Ok(None) };
        let is_troubled = match view.blocked_by.as_ref().map_or(view.status, |blocker| blocker.status) {
            QueueStatus::Scheduled => false,
            QueueStatus::Ready | QueueStatus::Running => {
                let patience = self.alerting(Some(&self.lane_for(&view.destination, &view.name))).2;
                self.now.since(Self::waiting_since(&self.unit(queue.head.seq)?)) > patience
            }
            _ => true,
        };
        Ok(is_troubled.then_some(view))
    }

    fn troubled_queues(&self, failed: Vec<Key>, sides: [Ranking; 2]) -> Result<Vec<QueueView>> {
        let mut oldest: Vec<_> = sides.into_iter().flat_map(|side| side.finish().ranks).collect();
        oldest.retain(|(_, key)| !failed.contains(key));
        oldest.sort_unstable();
        let (mut troubled, mut effort) = (Vec::new(), 0);
        for key in failed.into_iter().chain(oldest.into_iter().map(|(_, key)| key)) {
            troubled.extend(self.if_troubled(&key, &mut effort)?);
            if troubled.len() == SHOWN || effort > 2 * search::STRETCH_EFFORT {
                break;
            }
        }
        Ok(troubled)
    }

    fn outages(&self) -> Vec<Outage> {
        let outages = self.destinations.iter().filter_map(|(name, link)| {
            let ((error, retry_at), backlog) = (link.outage()?, self.meta.backlog_of(&Some(name.clone())));
            Some(Outage { name: name.clone(), error, retry_at, backlog })
        });
        let mut outages: Vec<_> = outages.collect();
        outages.sort_by_key(|outage| Reverse(outage.backlog));
        outages
    }

    fn troubled_sources(&self) -> Vec<SourceTrouble> {
        let folders = self.watching_pipelines();
        let folders =
            folders.filter_map(|(pipeline, saved)| Some(("pipeline", (&pipeline.name, saved.watch_error.as_ref()?))));
        let all = self.failing_timers().map(|timer| ("timer", timer)).chain(folders).take(SHOWN);
        all.map(|(kind, (name, error))| SourceTrouble { kind, name: name.clone(), error: error.clone() }).collect()
    }

    pub fn overview(&mut self, census: Census) -> Result<Overview> {
        let queue_count = census.queues_seen() as u64;
        let mut failures: Vec<_> = census.groups.into_values().collect();
        let urgency = |group: &FailureGroup| (group.status != Status::Failed, Reverse(group.count), group.since);
        failures.sort_unstable_by(|one, other| (urgency(one), &one.tid).cmp(&(urgency(other), &other.tid)));
        let queues = self.troubled_queues(census.failed_queues, census.sides)?;
        let (mut destinations, mut locks, mut quotas) = (self.outages(), self.list_locks(), self.quotas());
        quotas.retain(|quota| u128::from(quota.used) * 100 >= u128::from(quota.limit) * NEARLY_FULL_PERCENT);
        let Usage { by_status, backlog, running, bytes } = self.usage();
        let totals = Totals {
            by_status,
            backlog,
            running,
            bytes,
            queues: queue_count,
            locks: locks.len() as u64,
            failure_groups: failures.len() as u64,
            oldest_waiting_since: self.oldest_waiting()?.filter(|since| *since <= self.now),
        };
        failures.truncate(SHOWN);
        destinations.truncate(SHOWN);
        locks.truncate(SHOWN);
        let sources = self.troubled_sources();
        let needs_attention = failures.len() + queues.len() + destinations.len() + sources.len() + quotas.len() > 0;
        let (at, complete) = (self.now, census.is_complete);
        Ok(Overview { at, needs_attention, failures, queues, destinations, sources, locks, quotas, totals, complete })
    }
}

#[cfg(test)]
mod tests {
    use super::Gist;

    #[test]
    fn errors_that_differ_only_in_numbers_and_ids_have_one_gist() {
        assert_eq!(Gist::of("order A-17 (0193-4f2a) is über limit: 3.5").0, "order # (#) is über limit: #.#");
        assert_ne!(Gist::of("no such carrier"), Gist::of("no such airport"));
    }
}
