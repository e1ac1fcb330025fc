//! Holds the engine against the model, through what users can see: views of units and listings.

use tidegate::{
    engine::{QueueFilter, Side, UnitFilter},
    model::{
        Code, Pattern, Tid,
        unit::{Route, Status},
        view::{CallView, Detail, UnitRecord, UnitView},
    },
};

use super::{
    guest::{results_of, row_value},
    model::{Delivery, Event, Rows, Source, State, Unit},
    plan::{TABLE, read_call},
    world::World,
};

/// A unit shows no more of its attempts and actions than about this.
const NOTES_SHOWN: usize = 100;
const PAGE: usize = 100;

pub struct LegView {
    pub status: Status,
    pub attempts: u32,
    pub is_in_doubt: bool,
}

fn leg_view(status: Status, record: &UnitRecord, route: &Route) -> Option<LegView> {
    if route.is_none() {
        return Some(LegView { status, attempts: record.attempt_count, is_in_doubt: false });
    }
    let delivery = record.deliveries.iter().find(|delivery| Some(&delivery.destination) == route.as_ref())?;
    Some(LegView { status: delivery.status, attempts: delivery.attempt_count, is_in_doubt: delivery.in_doubt })
}

fn fits(status: Status, state: State) -> bool {
    match status {
        Status::Running => matches!(state, State::Open | State::Held),
        Status::Queued | Status::Retrying => state == State::Open,
        Status::Held => state == State::Held,
        Status::Failed => state == State::Failed,
        Status::Parked => state == State::Parked,
        Status::Done | Status::Delivered => state == State::Succeeded,
        Status::Discarded => state == State::Discarded,
    }
}

fn job_of(record: &UnitRecord) -> Option<(usize, u32)> {
    if let CallView::Whole(call) = &record.calls[0] { read_call(call) } else { None }
}

impl World {
    pub fn view(&mut self, at: usize, tid: &Tid, detail: Detail) -> Option<UnitView> {
        match self.engine(at).look_up(tid, None) {
            Err(error) if error.code == Code::NotFound => None,
            found => self.engine(at).show(vec![found.unwrap()], detail).unwrap().pop(),
        }
    }

    pub fn leg_view(&mut self, at: usize, tid: &Tid, route: &Route) -> Option<LegView> {
        let view = self.view(at, tid, Detail::Summary)?;
        leg_view(view.status, &*view.record?, route)
    }

    /// The leg, if it has had an attempt that the model does not know of yet.
    pub fn attempted(&mut self, at: usize, tid: &Tid, route: &Route) -> Option<LegView> {
        let leg = self.leg_view(at, tid, route)?;
        let known = self.systems[at].model.units[tid].legs.iter().find(|leg| leg.route == *route)?.attempts;
        assert!((known..=known + 1).contains(&leg.attempts), "{tid} had {known} attempts, and has {}", leg.attempts);
        (leg.attempts > known).then_some(leg)
    }

    /// A unit is about to run or be sent, in one batch behind `companions`.
    pub fn check_start(&self, at: usize, tid: &Tid, route: &Route, companions: &[Tid]) {
        let model = &self.systems[at].model;
        assert!(model.units.contains_key(tid), "{tid} starts, and was never stored");
        assert!(!self.systems[at].terms.suspended, "{tid} starts though its tenant is suspended");
        if let Some(obstacle) = model.obstacle(tid, route) {
            panic!("{tid} starts though {obstacle}");
        }
        assert!(model.units[tid].due() <= self.now, "{tid} starts before it is due");
        if let Some(other) = model.ahead_of(tid, route).into_iter().find(|other| !companions.contains(other)) {
            panic!("{tid} overtakes {other}");
        }
    }

    /// A delivery arrives at its target, or commits there while its sender waits.
    pub fn check_taking(&mut self, target: usize, delivery: &Delivery, edition: u32) {
        if self.excused.contains(delivery) {
            return;
        }
        let ((tid, plan, destination), source) = (delivery, &self.systems[1 - target].model);
        let route = Some(destination.clone());
        let unit = source.units.get(tid).filter(|unit| unit.plan.id == *plan);
        let unit = unit.unwrap_or_else(|| panic!("{delivery:?} takes effect, and its source does not have it"));
        let state = unit.leg(&route).state;
        assert!(!state.is_finished() && state != State::Parked, "{delivery:?} takes effect though it is {state:?}");
        assert_eq!(edition, unit.edition, "{delivery:?} takes effect with arguments from before an edit");
        for other in source.ahead_of(tid, &route) {
            let other = (other.clone(), source.units[other].plan.id, destination.clone());
            let is_through = self.excused.contains(&other) || self.systems[target].model.has_taken(&other);
            assert!(is_through, "{delivery:?} overtakes {other:?} at the target");
        }
        let is_in_doubt = self.leg_view(1 - target, tid, &route).is_some_and(|leg| leg.is_in_doubt);
        assert!(is_in_doubt, "{delivery:?} takes effect while its source is sure that it cannot");
    }

    /// The units that have been stored since the last call.
    pub fn new_units(&mut self, at: usize) -> Vec<UnitView> {
        let process = &mut self.systems[at].process;
        let list = |cursor: &Option<String>, limit| {
            process.engine.list_units(&UnitFilter::default(), cursor.as_deref(), limit).unwrap()
        };
        let (mut units, mut page) = (Vec::new(), list(&process.cursor, PAGE));
        while page.next.is_some() {
            units.append(&mut page.items);
            process.cursor = page.next;
            page = list(&process.cursor, PAGE);
        }
        // A listing has no cursor for its end, so the last unit is listed again next time.
        if page.items.len() > 1 {
            process.cursor = list(&process.cursor, page.items.len() - 1).next;
        }
        units.append(&mut page.items);
        let seq = |unit: &UnitView| unit.record.as_ref().map_or(0, |record| record.seq);
        units.retain(|unit| seq(unit) > process.last_seq);
        process.last_seq = units.last().map_or(process.last_seq, seq);
        units
    }

    /// After a command that may have made units: each needs a cause, and each cause its unit.
    pub fn find_new_units(&mut self, at: usize) {
        for UnitView { tid, record, .. } in self.new_units(at) {
            let record = record.unwrap();
            let event = if let Some(origin) = record.origin {
                let (plan, edition) = job_of(&self.view(at, &tid, Detail::Full).unwrap().record.unwrap()).unwrap();
                let delivery = (origin.tid, plan, record.principal.parse().unwrap());
                let model = &self.systems[at].model;
                assert!(!model.may_take(&delivery) || self.excused.contains(&delivery), "{delivery:?} arrives twice");
                self.tally.count_if(model.copies.contains_key(&delivery), "exchange: arrived again after a failure");
                self.check_taking(at, &delivery, edition);
                Event::Stored(tid, self.plans.0[plan].clone(), Source::Peer { delivery, edition })
            } else {
                let owed = self.systems[at].model.owed.first();
                let (parent, plan) = owed.unwrap_or_else(|| panic!("{tid} comes from nowhere: {record:?}")).clone();
                assert!(plan.step.is_some() || record.enqueued_by == parent, "{tid} should come from {parent:?}");
                self.tally.count_if(parent.is_some(), "run: enqueued a unit or a reply");
                Event::Stored(tid, plan, Source::Owed)
            };
            self.note(at, event);
        }
        let owed = &self.systems[at].model.owed;
        assert!(owed.is_empty(), "these units are missing from the commit that makes them: {owed:?}");
    }

    /// Compares everything: rows, queues, totals and each unit.
    pub fn audit(&mut self, at: usize) {
        let system = &mut self.systems[at];
        let (engine, model, table) = (&mut system.process.engine, &system.model, TABLE.parse().unwrap());
        let listed = engine.list_rows(&table, "", None, PAGE).unwrap().items;
        let stored = |key: &String| Some((key.clone(), row_value(&engine.row(&table, key).ok()?)));
        assert_eq!(Rows::from_iter(model.rows.keys().filter_map(stored)), model.rows, "the rows");
        assert_eq!(listed.len(), model.rows.len(), "the number of rows");

        let mut queues = Vec::new();
        for side in [Side::Inbound, Side::Outbound(None)] {
            let filter = QueueFilter { side, pattern: Pattern::ALL, status: None };
            for queue in engine.list_queues(&filter, None, PAGE).unwrap().items {
                let list = |cursor: Option<&str>| {
                    engine.list_queue_units(&queue.destination, &queue.name, cursor, PAGE).unwrap()
                };
                let pages = std::iter::successors(Some(list(None)), |page| Some(list(Some(page.next.as_ref()?))));
                let units = Vec::from_iter(pages.flat_map(|page| page.items));
                assert_eq!(queue.depth, units.len() as u64, "the depth of {}", queue.name);
                queues.push(((queue.destination, queue.name), Vec::from_iter(units.into_iter().map(|unit| unit.tid))));
            }
        }
        assert_eq!(queues, Vec::from_iter(model.queues.clone()), "the queues");
        assert_eq!(engine.usage().backlog, model.unfinished().count() as u64, "the backlog");
        assert_eq!(engine.list_locks().len(), model.locks.len(), "the number of locks");
        for (tid, unit) in model.units.clone() {
            self.audit_unit(at, &tid, &unit);
        }
    }

    fn audit_unit(&mut self, at: usize, tid: &Tid, unit: &Unit) {
        let may_have_expired = unit.may_have_expired(self.mix.history, self.now);
        let Some(UnitView { status, record, .. }) = self.view(at, tid, Detail::Full) else {
            assert!(may_have_expired && unit.is_confirmed, "{tid} has vanished: {unit:?}");
            return self.tally.count("history: TID forgotten");
        };
        let Some(record) = record else {
            assert!(may_have_expired, "the history of {tid} has gone early");
            assert!(unit.legs.iter().any(|leg| fits(status, leg.state)), "{tid} is remembered as {status}: {unit:?}");
            return self.tally.count("history: TID remembered");
        };
        for leg in &unit.legs {
            let shown = leg_view(status, &record, &leg.route).unwrap();
            assert!(fits(shown.status, leg.state), "{tid} is {} and should be {:?}", shown.status, leg.state);
            assert_eq!(shown.attempts, leg.attempts, "the attempts of {tid}");
        }
        assert!(job_of(&record).is_none_or(|job| job == (unit.plan.id, unit.edition)), "{tid} has other arguments");
        assert_eq!(record.purged, unit.is_purged, "whether {tid} is purged");
        if unit.legs[0].route.is_none() {
            let expected = (status == Status::Done && !unit.is_purged).then(|| results_of(&unit.plan));
            assert_eq!(record.results.map(|json| json.0), expected, "the results of {tid}");
        }
        if unit.actions + unit.legs.len() * record.attempt_count as usize <= NOTES_SHOWN {
            let explained = record.actions.iter().filter(|action| action.reason.is_some()).count();
            assert_eq!(explained, unit.actions, "the recorded actions on {tid}");
        }
    }

    /// What `tidegate check` does: the indexes and totals must agree with the units.
    pub fn check_store(&mut self, at: usize) {
        assert_eq!(self.engine(at).check().unwrap().listed, [], "the findings of a check");
    }

    pub fn is_forgotten(&mut self, at: usize, tid: &Tid) -> bool {
        self.engine(at).look_up(tid, None).is_err()
    }
}
