//! An operator's actions on a unit. Each is noted on the unit and in the audit log, with who, when and why.

use super::{
    Engine, Failure,
    lanes::{LegId, Turn},
    log::about,
    units::Open,
};
use crate::model::{
    Code, Result,
    call::Call,
    draft::check_calls,
    error::refuse,
    limits::at_most,
    log::Actor,
    unit::{Action, Attempt, Note, Route, Seq, Status, Unit},
};
use crate::pipeline;

#[derive(Clone, Debug)]
pub struct Order {
    pub action: Action,
    /// Only the delivery to this destination. Otherwise, each that the action applies to.
    pub destination: Route,
    /// Only the deliveries that have this status now.
    pub status: Option<Status>,
    /// For `edit`.
    pub calls: Option<Vec<Call>>,
    /// Even if a delivery is in doubt.
    pub force: bool,
    /// Only say whether it would be refused.
    pub dry_run: bool,
}

impl Order {
    pub fn new(action: Action) -> Self {
        Self { action, destination: None, status: None, calls: None, force: false, dry_run: false }
    }

    /// What can be said without a unit.
    pub fn check(&self, actor: &Actor) -> Result<()> {
        match self.action {
            Action::Discard if actor.reason.is_none() && !self.dry_run => {
                refuse!(BadRequest, "`discard` needs a `reason`")
            }
            Action::Edit if self.calls.as_ref().is_none_or(Vec::is_empty) => {
                refuse!(BadRequest, "`edit` needs the new `calls`")
            }
            Action::Edit | Action::Purge if self.destination.is_some() => {
                refuse!(BadRequest, "`{}` takes no `destination`: a unit's destinations share its payload", self.action)
            }
            action if action != Action::Edit && self.calls.is_some() => {
                refuse!(BadRequest, "only `edit` takes `calls`")
            }
            _ => Ok(()),
        }
    }
}

/// What the action is for, and how it is told afterwards.
fn words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Retry => ("one that has failed or is retrying (a parked one needs `requeue`)", "retried"),
        Action::Release => ("a held one", "released"),
        Action::Park => ("a waiting one (a running one needs `cancel` first)", "parked"),
        Action::Requeue => ("a parked or waiting one", "requeued"),
        Action::Edit => ("one that is neither running nor finished", "edited"),
        Action::Discard => ("one that is neither running nor finished", "discarded"),
        Action::Purge => ("a finished one", "purged"),
        Action::Cancel => ("a running one", "cancelled"),
        Action::Resend => ("one that a destination has taken, and that is not purged", "resent"),
    }
}

impl Engine {
    pub fn act(&mut self, seq: Seq, order: &Order, actor: &Actor) -> Result<()> {
        order.check(actor)?;
        let Some(mut unit) = self.find(seq)?.map(Open::stored) else {
            refuse!(NotFound, "the unit's history has expired")
        };
        let legs = self.legs_for(&unit, order)?;
        if let Some(calls) = &order.calls {
            let limits = &self.config.limits;
            at_most(calls.len(), "calls", "calls_in_unit", limits.calls_in_unit)?;
            calls.iter().try_for_each(|call| call.fingerprint(limits).map(drop))?;
            unit.legs
                .iter()
                .flat_map(|leg| &leg.route)
                .try_for_each(|name| self.check_suits(name, calls.len(), false))?;
            match unit.passage() {
                Some(_) if calls.len() > 1 => {
                    refuse!(BadRequest, "a step's unit has one call, which holds the document")
                }
                None if unit.legs[0].route.is_none() => check_calls(calls, &self.modules, limits)?,
                _ => {}
            }
        }
        if order.dry_run {
            return Ok(());
        }
        let as_given = |call: &Call| if unit.passage().is_some() { pipeline::as_document(call) } else { call.clone() };
        let old_calls = match order.calls.as_ref().map(|calls| calls.iter().map(as_given).collect()) {
            Some(calls) => std::mem::replace(&mut unit.calls, self.store_calls(calls)?).into_vec(),
            None => Vec::new(),
        };
        if matches!(order.action, Action::Retry | Action::Requeue) {
            self.catch_up_with_step(&mut unit)?;
        }
        let Actor { principal, reason } = actor.clone();
        let note = Note::Action {
            at: self.now,
            principal,
            action: order.action,
            route: order.destination.clone(),
            reason,
            old_calls,
        };
        self.add_note(&mut unit, &note)?;
        let forced = if order.force && legs.iter().any(|&leg| unit.legs[leg].in_doubt) { ", by force" } else { "" };
        let message = format!("{} {}{forced}", words(order.action).1, unit.tid);
        self.audit(actor, &order.action.to_string(), message, about(&unit, Some(legs[0]).filter(|_| legs.len() == 1)))?;
        if order.action == Action::Purge {
            self.erase_payload(&mut unit)?;
        }
        legs.into_iter().try_for_each(|leg| self.act_on_leg(&mut unit, leg, order.action, actor))?;
        self.save(&mut unit)
    }

    fn legs_for(&self, unit: &Unit, order: &Order) -> Result<Vec<usize>> {
        let Order { action, destination, force, .. } = order;
        let tid = &unit.tid;
        let named =
            || (0..unit.legs.len()).filter(|&leg| destination.is_none() || unit.legs[leg].route == *destination);
        let is_busy = |leg| self.busy.contains_key(&LegId::of(unit, leg));
        let applies = |&index: &usize| {
            let leg = &unit.legs[index];
            let runs_here = is_busy(index) && leg.route.is_none();
            let is_waiting = !leg.status.is_finished() && !runs_here;
            let status = if is_busy(index) { Status::Running } else { leg.status };
            match action {
                _ if order.status.is_some_and(|wanted| wanted != status) => false,
                Action::Retry => matches!(leg.status, Status::Failed | Status::Retrying) && !is_busy(index),
                Action::Release => leg.status == Status::Held && !is_busy(index),
                Action::Park => is_waiting && leg.status != Status::Parked,
                Action::Requeue | Action::Edit | Action::Discard => is_waiting,
                Action::Purge => unit.status().is_finished(),
                Action::Cancel => is_busy(index),
                Action::Resend => leg.status.is_success() && leg.route.is_some() && !unit.purged,
            }
        };
        if *action == Action::Resend {
            named().filter(applies).try_for_each(|leg| self.check_route(&unit.legs[leg].route))?;
        }
        let Some(first) = named().next() else { refuse!(NotFound, "`{tid}` does not go to that destination") };
        let legs: Vec<_> = named().filter(applies).collect();
        if legs.is_empty() {
            let status = if is_busy(first) { Status::Running } else { unit.legs[first].status };
            refuse!(WrongState, "`{tid}` is {status}, and `{action}` is for {}", words(*action).0);
        }
        let loses_track = matches!(action, Action::Park | Action::Requeue | Action::Edit | Action::Discard);
        if loses_track && unit.is_awaited() && *action != Action::Discard {
            refuse!(WrongState, "the sender of `{tid}` waits for its outcome and keeps the unit: act on it there");
        }
        match legs.iter().find_map(|&leg| unit.legs[leg].route.as_ref().filter(|_| unit.legs[leg].in_doubt)) {
            Some(name) if loses_track && !force => Err(Code::InDoubt.because(format!(
                "`{tid}` was sent to `{name}` and no answer has come, so it may have taken effect there: \
                 wait for the answer, or use `force`"
            ))),
            _ => Ok(legs),
        }
    }

    fn act_on_leg(&mut self, unit: &mut Open, leg: usize, action: Action, actor: &Actor) -> Result<()> {
        let id = LegId::of(unit, leg);
        let by = || {
            format!(
                "by {}{}",
                actor.principal,
                actor.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"))
            )
        };
        if unit.legs[leg].route.is_some() {
            // If it is being sent, the answer no longer counts.
            self.busy.remove(&id);
        }
        match action {
            Action::Purge => return Ok(()),
            Action::Cancel => {
                let failure = Failure::fail(format!("cancelled {}", by()));
                if unit.legs[leg].route.is_some() {
                    return self.fail(unit, leg, failure, Attempt { started_at: self.now, ..Attempt::default() });
                }
                self.runs.cancel(id, failure);
                return Ok(());
            }
            Action::Retry | Action::Release | Action::Edit => self.unplace(unit, leg)?,
            Action::Park | Action::Requeue | Action::Discard | Action::Resend => {
                self.leave_queues(unit, leg, Turn::Arrival)?
            }
        }
        let (not_before, is_awaited) = (unit.not_before, unit.is_awaited());
        let changed = &mut unit.legs[leg];
        match action {
            Action::Edit => changed.generation = changed.generation.saturating_add(1),
            Action::Park => changed.status = Status::Parked,
            Action::Discard => {
                changed.status = Status::Discarded;
                changed.error =
                    if is_awaited { Some(format!("discarded at the target {}", by())) } else { changed.error.take() };
            }
            Action::Requeue if changed.status == Status::Held => {}
            _ => {
                (changed.status, changed.due, changed.attempts_forgiven) =
                    (Status::Queued, not_before, changed.attempts)
            }
        }
        match action {
            Action::Discard => return self.confirm_later(unit, leg),
            Action::Requeue | Action::Resend => {
                if let Some(attempt) = unit.legs[leg].quiet_success.take() {
                    let note = Note::Attempt(unit.legs[leg].route.clone(), attempt);
                    self.add_note(unit, &note)?;
                }
                unit.legs[leg].counter = self.next_counter();
                self.enter_queues(unit, leg)?;
            }
            _ => {}
        }
        self.place(unit, leg, Turn::Arrival)
    }
}
