//! Alerts. A survey walks the failed and parked units and the queue heads, a stretch at a time, and compares what it
//! found with the alerts that are out: a new cause gets one unit, and one more when it has gone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Engine, ROWS_AT_ONCE,
    journal::decode,
    keys::{self, Parts, Space},
    lanes::LaneId,
    queues::Queue,
    submit::Birth,
};
use crate::{
    model::{
        Name, Principal, QueueName, Result, Span, Tid, Time,
        call::{Call, check_function_name},
        draft::{Draft, OnFailure, check_offer},
        log::{Entry, Level},
        settings::AlertTarget,
        text::{count, shorten},
        unit::{Source, Status, Unit},
    },
    store::{Key, after},
};

const FIELDS: [&str; 8] = ["cause", "scope", "count", "recovered", "message", "tid", "system", "tenant"];
/// There they obey locks like any unit, so they must not stand before the target's own alerts.
const QUEUE_AT_TARGET: &str = "tidegate.remote-alerts";
const SHORTEST_PAUSE: Span = Span(500);
/// Keeps a survey of very many queues to a small share of the time.
const ROWS_PER_MILLISECOND_OF_PAUSE: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Failed,
    Parked,
    OldHead,
    Unreachable,
    Quota,
}

/// What an alert's function is offered, and the record of an alert that is out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Alert {
    cause: Cause,
    scope: String,
    count: u64,
    recovered: bool,
    message: String,
    /// One of the units concerned.
    tid: Option<Tid>,
    system: Name,
    tenant: Name,
}

#[derive(Default)]
pub struct Survey {
    pub next: Time,
    stage: usize,
    from: Key,
    rows: u64,
    found: BTreeMap<Key, (Alert, AlertTarget)>,
}

impl Engine {
    pub(super) fn check_alert(&self, target: Option<&AlertTarget>) -> Result<()> {
        let checked = match target {
            None => Ok(()),
            Some(AlertTarget { function, destination: None }) => check_offer(function, &FIELDS, &self.modules),
            Some(AlertTarget { function, destination }) => {
                check_function_name(function).and(self.check_route(destination))
            }
        };
        checked.map_err(|error| error.at("alert"))
    }

    pub(super) fn alert_targets(&self) -> impl Iterator<Item = &AlertTarget> {
        let of_registrations = self.registrations.iter().map(|(_, stored)| &stored.settings.alert);
        let of_destinations = self.destinations.values().map(|link| &link.settings().alert);
        of_registrations.chain(of_destinations).chain([&self.settings.alert]).flatten()
    }

    pub(super) fn survey_soon(&mut self) {
        self.survey.next = self.survey.next.min(self.now + SHORTEST_PAUSE);
    }

    /// A lane's scope, and where its alerts go and after how long.
    pub(super) fn alerting(&self, lane: Option<&LaneId>) -> (String, Option<&AlertTarget>, Span) {
        let (scope, own) = match lane {
            None => ("tenant".into(), None),
            Some(LaneId::Inbound(pattern)) => (
                format!("registration {pattern}"),
                self.registrations.get(pattern).map(|stored| (&stored.settings.alert, stored.settings.alert_after)),
            ),
            Some(LaneId::Outbound(name) | LaneId::Unscheduled(name)) => (
                format!("destination {name}"),
                self.destinations.get(name).map(|link| (&link.settings().alert, link.settings().alert_after)),
            ),
        };
        let (target, after) = own.unwrap_or((&None, None));
        (scope, target.as_ref().or(self.settings.alert.as_ref()), after.unwrap_or(self.settings.alert_after))
    }

    fn find_cause(
        &mut self,
        lane: Option<&LaneId>,
        cause: Cause,
        count: u64,
        tid: Option<&Tid>,
        detail: impl FnOnce() -> String,
    ) {
        let (scope, Some(target), _) = self.alerting(lane) else { return };
        let (key, target) = (Space::Alert.key().text(&scope).raw([cause as u8]), target.clone());
        let (system, tenant) = (self.me.system.clone(), self.me.tenant.clone());
        let new = || {
            (
                Alert {
                    cause,
                    scope,
                    count: 0,
                    recovered: false,
                    message: detail(),
                    tid: tid.cloned(),
                    system,
                    tenant,
                },
                target,
            )
        };
        self.survey.found.entry(key).or_insert_with(new).0.count += count;
    }

    /// A leg that has left its queues still counts under the registration of the first.
    fn find_in_unit(&mut self, unit: &Unit, status: Status, cause: Cause) {
        for leg in unit.legs.iter().filter(|leg| leg.status == status && !unit.is_alert()) {
            let lane = self.lane_for(&leg.route, unit.queues.first().map_or("", |queue| queue));
            let error = leg.error.as_deref().map_or(String::new(), |error| format!(": {}", shorten(error, 500)));
            self.find_cause(Some(&lane), cause, 1, Some(&unit.tid), || format!("{} is {status}{error}", unit.tid));
        }
    }

    fn find_in_queue(&mut self, key: &Key, queue: &Queue) -> Result<()> {
        let (unit, name) = (self.unit(queue.head.seq)?, keys::text_at(key, 1));
        let lane = self.lane_for(&keys::route_of(key), name);
        let since = Self::waiting_since(&unit);
        if !unit.is_alert() && self.now.since(since) > self.alerting(Some(&lane)).2 {
            self.find_cause(Some(&lane), Cause::OldHead, 1, Some(&unit.tid), || {
                format!("the head of {name} has waited since {since}")
            });
        }
        Ok(())
    }

    pub(super) fn survey_for_alerts(&mut self) -> Result<()> {
        if self.survey.next > self.now {
            return Ok(());
        }
        let stages = [keys::with_status(Status::Failed), keys::with_status(Status::Parked), Space::Queue.key()];
        let is_wanted = self.alert_targets().next().is_some();
        while let Some(prefix) = stages.get(self.survey.stage).filter(|_| is_wanted) {
            let rows = self.db.rows(prefix, &self.survey.from, ROWS_AT_ONCE)?;
            self.survey.rows += rows.len() as u64;
            for (key, value) in &rows {
                if self.survey.stage == 2 {
                    self.find_in_queue(key, &decode(value)?)?;
                } else {
                    let unit = self.unit(keys::number_at(key, 0))?;
                    self.find_in_unit(&unit, Status::Failed, Cause::Failed);
                    self.find_in_unit(&unit, Status::Parked, Cause::Parked);
                }
            }
            if let Some((last, _)) = rows.get(ROWS_AT_ONCE - 1) {
                self.survey.from = after(last);
                return Ok(());
            }
            (self.survey.stage, self.survey.from) = (self.survey.stage + 1, Key::new());
        }
        let outages: Vec<_> =
            self.destinations.iter().filter_map(|(name, link)| Some((name.clone(), link.outage()?.0))).collect();
        for (name, error) in outages {
            let backlog = self.meta.backlog_of(&Some(name.clone()));
            self.find_cause(Some(&LaneId::Outbound(name)), Cause::Unreachable, backlog, None, || error);
        }
        if let Err(full) = self.check_quotas(1, 0) {
            self.find_cause(None, Cause::Quota, self.meta.backlog(), None, || full.message);
        }
        let pause = SHORTEST_PAUSE.max(Span(self.survey.rows / ROWS_PER_MILLISECOND_OF_PAUSE));
        let next = if is_wanted { self.now + pause } else { Time::NEVER };
        let Survey { found, .. } = std::mem::replace(&mut self.survey, Survey { next, ..Survey::default() });
        self.raise_and_clear(found)
    }

    /// After a restart, an outage is not over until the destination has answered.
    fn awaits_first_contact(&self, alert: &Alert) -> bool {
        alert.cause == Cause::Unreachable
            && self.destinations.iter().any(|(name, link)| {
                !link.is_up
                    && self.meta.backlog_of(&Some(name.clone())) > 0
                    && self.alerting(Some(&LaneId::Outbound(name.clone()))).0 == alert.scope
            })
    }

    fn raise_and_clear(&mut self, mut found: BTreeMap<Key, (Alert, AlertTarget)>) -> Result<()> {
        for (key, (alert, target)) in self.read_all_json::<(Alert, AlertTarget)>(Space::Alert)? {
            if found.remove(&key).is_none() && !self.awaits_first_contact(&alert) {
                self.db.delete(key)?;
                let message = format!("recovered from: {}", alert.message);
                // Once the setting that named it has gone, the target wants no more news.
                if self.alert_targets().any(|current| *current == target) {
                    self.send_alert(&Alert { count: 0, recovered: true, message, ..alert }, target)?;
                }
            }
        }
        for (key, (mut alert, target)) in found {
            if alert.tid.is_some() && alert.count > 1 {
                alert.message = format!("{} (and {})", alert.message, count(alert.count - 1, "other"));
            }
            self.write_json(key, &(&alert, &target))?;
            self.send_alert(&alert, target)?;
        }
        Ok(())
    }

    /// Alerts share a queue, so that a recovery follows its alert, and one that fails leaves it.
    fn send_alert(&mut self, alert: &Alert, target: AlertTarget) -> Result<()> {
        let draft = Draft {
            calls: vec![Call::offering(&target.function, alert)],
            inbound_queues: if target.destination.is_some() { vec![QUEUE_AT_TARGET.parse()?] } else { Vec::new() },
            queues: vec![QueueName::ALERTS],
            destinations: target.destination.into_iter().collect(),
            on_failure: OnFailure::Unqueue,
            ..Draft::default()
        };
        let tid = self.create(draft, Birth::internal(Principal::SYSTEM, Source::Alert, 0))?.tid.clone();
        let level = if alert.recovered { Level::Info } else { Level::Warning };
        self.log(
            level,
            format!("alert for the {}: {}", alert.scope, alert.message),
            Entry { tid: Some(tid), ..Entry::default() },
        )
    }
}
