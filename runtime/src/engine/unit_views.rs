//! Showing and listing units.

use std::ops::ControlFlow;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{
    Engine, ROWS_AT_ONCE, Submitted,
    journal::decode,
    keys::{self, Parts, Space},
    lanes::LegId,
    overview::{Gist, UNIT_EFFORT},
    units::{TidRecord, note_key},
};
use crate::model::{
    Name, Pattern, Principal, QueueName, Result, Tid, Time,
    call::Json,
    names::same_letters,
    unit::{Attempt, Blob, Leg, Note, Passage, Place, Route, Seq, Source, Status, StoredCall, Unit},
    view::{ActionView, AttemptView, CallView, DeliveryView, Detail, Page, PassageView, UnitRecord, UnitView, Usage},
};
use crate::store::Key;

/// A unit shows its latest attempts and actions. The log has them all.
const NOTES_SHOWN: u32 = 200;
/// Each may be as large as a request.
const EDITS_SHOWN_WHOLE: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct UnitFilter {
    /// Any of these, or with none any at all.
    pub statuses: Vec<Status>,
    /// The status is that of a delivery, to `destination` if there is one, and not that of the whole unit.
    pub by_delivery: bool,
    pub queue: Option<Pattern>,
    pub function: Option<Pattern>,
    pub destination: Option<Name>,
    pub principal: Option<Principal>,
    pub unqueued: Option<bool>,
    pub submitted_since: Option<Time>,
    pub error: Option<Gist>,
}

impl UnitFilter {
    /// A record holds its names as they are, so one that lacks the name need not be decoded.
    fn name_in_record(&self) -> memchr::memmem::Finder<'_> {
        let name = self.queue.as_ref().map(Pattern::stem).or(self.destination.as_deref());
        memchr::memmem::Finder::new(name.or(self.principal.as_deref()).unwrap_or_default())
    }

    /// A unit is filed under its most urgent delivery, so a wanted one may hide behind a worse one.
    pub(super) fn filed_under(&self) -> impl Iterator<Item = Status> {
        let least_urgent_first = Status::WAITING.into_iter().chain(Status::FINISHED).rev();
        let may_hide = least_urgent_first.skip_while(|status| !self.statuses.contains(status));
        may_hide.filter(|status| self.by_delivery || self.statuses.contains(status))
    }
}

impl UnitView {
    pub(super) fn remembered(tid: Tid, status: Status) -> Self {
        Self { tid, status, duplicate: false, record: None }
    }
}

impl UnitRecord {
    pub(super) fn payload_bytes(&self) -> usize {
        let results = self.results.iter().chain(self.deliveries.iter().flat_map(|delivery| &delivery.results));
        let logs = self.attempts.iter().flatten().flat_map(|attempt| &attempt.log);
        results.map(|json| json.0.len()).chain(logs.map(String::len)).sum()
    }
}

fn attempt_view(destination: Route, attempt: Attempt) -> AttemptView {
    let Attempt { number, started_at, ended_at, versions, error, log } = attempt;
    AttemptView { number, destination, started_at, ended_at, versions, error, log }
}

fn passage_view(passage: &Passage, tid: &Tid) -> PassageView {
    let (Place { pipeline, step }, document) = (passage.place().clone(), passage.first.as_ref().unwrap_or(tid).clone());
    PassageView { name: pipeline, step, document, key: passage.key.clone() }
}

impl Engine {
    fn leg_status(&self, unit: &Unit, leg: usize) -> Status {
        if self.busy.contains_key(&LegId::of(unit, leg)) { Status::Running } else { unit.legs[leg].status }
    }

    fn live_status(&self, unit: &Unit) -> Status {
        let is_running = |leg| self.leg_status(unit, leg) == Status::Running;
        if !unit.status().is_settled() && (0..unit.legs.len()).any(is_running) {
            Status::Running
        } else {
            unit.status()
        }
    }

    fn call_views(&self, calls: &[StoredCall], whole: bool) -> Result<Vec<CallView>> {
        if whole {
            return Ok(self.calls(calls)?.into_iter().map(CallView::Whole).collect());
        }
        Ok(calls.iter().map(|call| CallView::Named { function: call.function.clone() }).collect())
    }

    pub(super) fn view(&self, unit: &Unit, detail: Detail) -> Result<UnitView> {
        let results = |blob: Option<&Blob>| {
            blob.filter(|_| detail > Detail::Summary).map(|blob| self.blob(blob).map(Json)).transpose()
        };
        let counters = |leg: &Leg| -> SmallVec<[(QueueName, u64); 1]> {
            let shown = unit.queues.iter().filter(|_| leg.in_queues || leg.status.is_finished());
            shown.map(|queue| (queue.clone(), leg.counter)).collect()
        };
        let mut deliveries = Vec::new();
        for (index, leg) in unit.legs.iter().enumerate() {
            let Some(destination) = leg.route.clone() else { continue };
            deliveries.push(DeliveryView {
                destination,
                status: self.leg_status(unit, index),
                counters: counters(leg),
                attempt_count: leg.attempts,
                generation: leg.generation,
                in_doubt: leg.in_doubt,
                remote_tid: leg.remote_tid.clone(),
                error: leg.error.clone(),
                results: results(leg.results.as_ref().filter(|_| unit.legs.len() > 1))?,
            });
        }
        let (attempts, actions) = if detail > Detail::Summary {
            self.history(unit, detail).map(|(attempts, actions)| (Some(attempts), actions))?
        } else {
            (None, Vec::new())
        };
        let record = UnitRecord {
            seq: unit.seq,
            counter: unit.legs[0].counter,
            results: results(unit.legs.iter().find_map(|leg| leg.results.as_ref()))?,
            error: unit.legs.iter().find_map(|leg| leg.error.clone()),
            calls: self.call_views(&unit.calls, detail == Detail::Full && !unit.purged)?,
            queues: unit.queues.clone(),
            counters: counters(&unit.legs[0]),
            destinations: unit.legs.iter().filter_map(|leg| leg.route.clone()).collect(),
            inbound_queues: unit.inbound_queues.clone(),
            deliveries,
            principal: unit.principal.clone(),
            submitted_at: unit.submitted_at,
            finished_at: unit.finished_at,
            not_before: unit.not_before,
            retry_at: unit.legs.iter().filter(|leg| leg.status == Status::Retrying).filter_map(|leg| leg.due).min(),
            hold_inbound: unit.hold_inbound,
            on_failure: unit.on_failure,
            reply_to: unit.reply_to.clone(),
            origin: unit.arrival().map(|arrival| arrival.origin.clone()),
            enqueued_by: match &unit.source {
                Source::Unit(parent) => Some(parent.clone()),
                Source::Pipeline(passage) => passage.parent.clone(),
                _ => None,
            },
            pipeline: unit.passage().map(|passage| passage_view(passage, &unit.tid).into()),
            traceparent: unit.trace.as_ref().map(ToString::to_string),
            confirmed: unit.confirmed || self.expiry.confirms(&unit.principal, unit.submitted_at),
            purged: unit.purged,
            attempt_count: unit.legs.iter().map(|leg| leg.attempts).max().unwrap_or(0),
            attempts,
            actions,
        };
        Ok(UnitView {
            tid: unit.tid.clone(),
            status: self.live_status(unit),
            duplicate: false,
            record: Some(Box::new(record)),
        })
    }

    fn history(&self, unit: &Unit, detail: Detail) -> Result<(Vec<AttemptView>, Vec<ActionView>)> {
        let quiet =
            unit.legs.iter().filter_map(|leg| Some(attempt_view(leg.route.clone(), leg.quiet_success.clone()?)));
        let (mut attempts, mut actions) = (quiet.collect::<Vec<_>>(), Vec::new());
        let mut edits = 0;
        for index in (unit.notes.saturating_sub(NOTES_SHOWN)..unit.notes).rev() {
            match self.read(&note_key(unit.seq, index))? {
                Some(Note::Attempt(route, attempt)) => attempts.push(attempt_view(route, attempt)),
                Some(Note::Action { at, principal, action, route, reason, old_calls }) => {
                    edits += usize::from(!old_calls.is_empty());
                    let old_calls =
                        self.call_views(&old_calls, detail == Detail::Full && edits <= EDITS_SHOWN_WHOLE)?;
                    actions.push(ActionView { action, at, principal, destination: route, reason, old_calls });
                }
                None => {}
            }
        }
        attempts.sort_by_key(|attempt| (attempt.number, attempt.ended_at));
        actions.reverse();
        Ok((attempts, actions))
    }

    /// What to [`show`](Self::show) or [`watch`](Self::watch) for a TID.
    pub fn look_up(&self, tid: &Tid, only: Option<&Principal>) -> Result<Submitted> {
        Ok(match self.visible_tid(tid, only)? {
            TidRecord::Unit(seq) => Submitted::Repeat(seq),
            TidRecord::Remembered { status, .. } => Submitted::Remembered(tid.clone(), status),
        })
    }

    fn passes(&self, unit: &Unit, filter: &UnitFilter) -> bool {
        let names = |pattern: &Pattern, call: &StoredCall| {
            pattern.matches(&call.function) || same_letters(pattern, &call.function)
        };
        let is_unqueued = |leg: &Leg| {
            unit.queues.is_empty() || !(leg.in_queues || leg.status.is_finished() || leg.status == Status::Parked)
        };
        let has_status = |status| filter.statuses.is_empty() || filter.statuses.contains(&status);
        let goes_there = |leg: &Leg| filter.destination.is_none() || leg.route == filter.destination;
        let is_wanted = |(index, leg): (usize, &Leg)| match filter.by_delivery {
            true => leg.route.is_some() && goes_there(leg) && has_status(self.leg_status(unit, index)),
            false => goes_there(leg) && has_status(self.live_status(unit)),
        };
        let has_error = |leg: &Leg, gist: &Gist| Gist::of(leg.error.as_deref().unwrap_or_default()) == *gist;
        unit.legs.iter().enumerate().any(is_wanted)
            && filter.error.as_ref().is_none_or(|gist| unit.legs.iter().any(|leg| has_error(leg, gist)))
            && filter.queue.as_ref().is_none_or(|pattern| unit.queues.iter().any(|queue| pattern.matches(queue)))
            && filter.function.as_ref().is_none_or(|pattern| unit.calls.iter().any(|call| names(pattern, call)))
            && filter.principal.as_ref().is_none_or(|principal| *principal == unit.principal)
            && filter.submitted_since.is_none_or(|since| unit.submitted_at >= since)
            && filter.unqueued.is_none_or(|wanted| wanted == unit.legs.iter().any(is_unqueued))
    }

    /// In the order of their commits; for a finished status, in the order in which they finished.
    pub fn list_units(&self, filter: &UnitFilter, cursor: Option<&str>, limit: usize) -> Result<Page<UnitView>> {
        let from = keys::from_cursor(cursor)?;
        let show = |unit: Unit| self.passes(&unit, filter).then(|| self.view(&unit, Detail::Summary)).transpose();
        let item = |seq| show(self.unit(seq)?);
        let mut indexes = match filter.statuses[..] {
            [] => vec![Space::Unit.key()],
            [Status::Running] => {
                let running: std::collections::BTreeSet<Seq> = self.busy.keys().map(|leg| leg.seq).collect();
                let mut running = running.range(keys::number_at(&from, 0)..);
                let items =
                    running.by_ref().filter_map(|seq| item(*seq).transpose()).take(limit).collect::<Result<_>>()?;
                return Ok(Page { items, next: running.next().map(|seq| keys::cursor(&keys::unit(*seq))) });
            }
            _ => filter.filed_under().map(keys::with_status).collect(),
        };
        indexes.sort();
        let mut indexes = indexes.iter().filter(|index| from.starts_with(index) || from < **index);
        let Some(index) = indexes.next() else { return Ok(Page::whole([])) };
        let name = filter.name_in_record();
        let page = self.search(index, &from, limit, |key, record, effort| {
            let is_index = !filter.statuses.is_empty();
            if !is_index && name.find(record).is_none() {
                *effort += 1;
                return Ok(None);
            }
            *effort += UNIT_EFFORT - 1;
            if is_index { item(keys::number_at(key, 0)) } else { show(decode(record)?) }
        })?;
        Ok(Page { next: page.next.or_else(|| indexes.next().map(|next| keys::cursor(next))), ..page })
    }

    /// [`list_units`](Self::list_units) backwards. The cursor is the key that the page ends below.
    pub fn list_newest_units(&self, filter: &UnitFilter, cursor: Option<&str>, limit: usize) -> Result<Page<UnitView>> {
        let end = if cursor.is_some() { keys::from_cursor(cursor)? } else { Key::from_slice(&[u8::MAX]) };
        let mut indexes: Vec<_> = filter.filed_under().map(keys::with_status).filter(|index| *index < end).collect();
        indexes.sort();
        let mut rows = match filter.statuses[..] {
            [] => self.last_rows(&Space::Unit.key(), 8, &end)?,
            [Status::Running] => {
                let running: std::collections::BTreeSet<_> = self.busy.keys().map(|leg| keys::unit(leg.seq)).collect();
                running.into_iter().filter(|key| *key < end).map(|key| (key, Bytes::new())).collect()
            }
            _ => Vec::new(),
        };
        while let Some(index) = indexes.pop().filter(|_| rows.is_empty()) {
            rows = self.last_rows(&index, 16, &end)?;
        }
        let (mut items, mut last, name) = (Vec::new(), None, filter.name_in_record());
        while let Some((key, record)) = rows.pop().filter(|_| items.len() < limit) {
            let unit = match &record[..] {
                [] => Some(self.unit(keys::number_at(&key, 0))?),
                record => name.find(record).map(|_| decode(record)).transpose()?,
            };
            let wanted = unit.filter(|unit| self.passes(unit, filter));
            items.extend(wanted.map(|unit| self.view(&unit, Detail::Summary)).transpose()?);
            last = Some(key);
        }
        Ok(Page { items, next: last.map(|key| keys::cursor(&key)) })
    }

    /// The last few rows below `end` of an index in which a number of `width` bytes follows `prefix`. Keys can only be
    /// scanned upwards, so it steps back ever further, and then halves its way to a place from which few are left.
    fn last_rows(&self, prefix: &Key, width: usize, end: &Key) -> Result<Vec<(Key, Bytes)>> {
        let number =
            |key: &Key| key[prefix.len()..].iter().take(width).fold(0, |sum, &byte| sum << 8 | u128::from(byte));
        let (mut low, mut high) =
            (0, if end.starts_with(prefix) { number(end) } else { u128::MAX >> (128 - 8 * width) });
        let (mut step, mut best) = (ROWS_AT_ONCE as u128, Vec::new());
        loop {
            let from = u128::midpoint(low, high).max(high.saturating_sub(step));
            step = step.saturating_mul(16);
            let (start, mut found) = (prefix.clone().raw(&from.to_be_bytes()[16 - width..]), Vec::new());
            self.db.scan(prefix, &start, |key, value| {
                found.extend((key < end).then(|| (key.clone(), value.clone())));
                if key < end && found.len() <= ROWS_AT_ONCE {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
            match found.last().filter(|_| found.len() > ROWS_AT_ONCE) {
                Some((last, _)) => low = number(last),
                None => (high, best) = (from, found),
            }
            if best.len() > ROWS_AT_ONCE / 4 || high <= low {
                return Ok(best);
            }
        }
    }

    /// In the queue's order.
    pub fn list_queue_units(
        &self,
        route: &Route,
        name: &QueueName,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<UnitView>> {
        let Some(queue) = self.queue(route, name)? else { return Ok(Page::whole([])) };
        let prefix = keys::entries(route, name);
        let from = keys::from_cursor(cursor)?.max(prefix.clone().number(queue.head_counter));
        self.page(&prefix, &from, limit, |_, leg| {
            self.view(&self.unit(decode::<LegId>(leg)?.seq)?, Detail::Summary).map(Some)
        })
    }

    pub fn usage(&mut self) -> Usage {
        Usage {
            bytes: self.stored_bytes(),
            backlog: self.meta.backlog(),
            running: self.runs.len() as u64,
            by_status: self.meta.by_status().map(|(status, count)| (status.to_string(), count)).collect(),
        }
    }

    /// When a unit could first have run.
    pub(super) fn waiting_since(unit: &Unit) -> Time {
        unit.submitted_at.max(unit.not_before.unwrap_or_default())
    }
}
