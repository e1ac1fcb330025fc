//! Running units. A guest takes one operation of its plan at a time, and other things happen in between. Whatever it
//! reads must be what it would read if it ran alone at that moment.

use std::rc::Rc;

use bytes::Bytes;
use tidegate::{
    engine::{Engine, Failure, Halt, Report, Run, Transaction},
    model::unit::Status,
};

use super::{
    mix::happens,
    model::{Event, Model, Rows, run_alone},
    plan::{Operation, Plan, TABLE, read_call},
    world::World,
};

pub struct Guest {
    pub run: Run,
    pub is_cancelled: bool,
    transaction: Transaction,
    plan: Rc<Plan>,
    /// For each operation so far.
    read: Vec<Rows>,
}

pub fn row_value(bytes: &[u8]) -> usize {
    str::from_utf8(bytes).unwrap().parse().unwrap()
}

pub fn results_of(plan: &Plan) -> Bytes {
    format!("[{}]", plan.id).into()
}

impl Guest {
    /// Says whether that was the last step.
    fn step(&mut self, engine: &mut Engine, model: &Model) -> Result<bool, Halt> {
        let transaction = &mut self.transaction;
        let Some(&operation) = self.plan.operations.get(self.read.len()) else {
            for child in &self.plan.children {
                let unit = transaction.prepare(&child.document(None))?.unwrap();
                transaction.enqueue(engine, unit)?.unwrap();
            }
            transaction.handed_on = self.plan.handed_on.iter().map(|next| next.call(0).args).collect();
            return Ok(true);
        };
        let rows = match operation {
            Operation::Get(key) => Vec::from_iter(transaction.get(engine, TABLE, key)?.map(|row| (key.into(), row))),
            Operation::Scan { prefix, after, limit } => transaction.scan(engine, TABLE, prefix, after, limit)?.0,
            Operation::Set(key) => {
                transaction.set(TABLE, key, Some(self.plan.id.to_string().into())).map(|()| vec![])?
            }
            Operation::Delete(key) => transaction.set(TABLE, key, None).map(|()| vec![])?,
        };
        self.read.push(rows.into_iter().map(|(key, row)| (key, row_value(&row))).collect());
        if matches!(operation, Operation::Scan { after: None, .. }) {
            check_reads(&self.run, &self.plan, &self.read, model);
        }
        Ok(false)
    }
}

fn check_reads(run: &Run, plan: &Plan, read: &[Rows], model: &Model) {
    let alone = run_alone(plan, &mut model.rows.clone());
    let (tid, operations) = (&run.tid, &plan.operations);
    assert!(alone.starts_with(read), "not serializable: {tid} read {read:?} and not {alone:?} in {operations:?}");
}

impl World {
    /// Starts a unit or takes one a step further.
    pub fn work(&mut self, at: usize) {
        let system = &mut self.systems[at];
        let process = &mut system.process;
        if process.engine.wants_worker() && (process.guests.is_empty() || self.random.bool()) {
            return self.start_run(at);
        }
        let Some(index) = self.random.choice(0..process.guests.len()) else { return };
        let stepped = match happens(&mut self.random, self.mix.guest_failure) {
            true if self.random.u8(..3) == 0 => Err(Halt::Failed(Failure::fail("by chance"))),
            true => Err(Halt::Failed(Failure::retry("by chance"))),
            false => process.guests[index].step(&mut process.engine, &system.model),
        };
        if !matches!(stepped, Ok(false)) {
            let guest = process.guests.swap_remove(index);
            self.finish_run(at, guest, stepped.err());
        }
    }

    fn start_run(&mut self, at: usize) {
        let Some(run) = self.engine(at).start_run().unwrap() else { return };
        let (tid, guests) = (&run.tid, &self.systems[at].process.guests);
        assert!(guests.iter().all(|other| other.run.tid != *tid), "{tid} runs twice at once");
        self.check_start(at, tid, &None, &[]);
        let unit = &self.systems[at].model.units[tid];
        let is_reply = run.calls[0].function.ends_with("reply");
        assert!(
            is_reply || read_call(&run.calls[0]) == Some((unit.plan.id, unit.edition)),
            "{tid} has other arguments"
        );
        assert_eq!(run.attempt, unit.legs[0].attempts + 1, "the attempt of {tid}");
        let (transaction, plan) = (Transaction::new(&run), unit.plan.clone());
        self.systems[at].process.guests.push(Guest { run, is_cancelled: false, transaction, plan, read: Vec::new() });
    }

    fn finish_run(&mut self, at: usize, guest: Guest, halt: Option<Halt>) {
        let Guest { run, is_cancelled, transaction, plan, read } = guest;
        let outcome = halt.clone().map_or(Ok((transaction, results_of(&plan))), Err);
        let log = Vec::from_iter((self.random.u8(..8) == 0).then(|| "a line".into()));
        let report = Report { outcome, versions: Default::default(), log };
        let has_committed = self.engine(at).finish_run(run.id, report).unwrap();
        let (tid, unit) = (&run.tid, self.systems[at].model.units[&run.tid].clone());
        if has_committed {
            assert!(halt.is_none() && !is_cancelled, "{tid} has committed though it failed or was cancelled");
            check_reads(&run, &plan, &read, &self.systems[at].model);
            assert!(self.systems[at].model.ahead_of(tid, &None).is_empty(), "{tid} commits out of order");
            if let Some(delivery) = unit.delivery.as_ref().filter(|_| unit.is_awaited()) {
                self.check_taking(at, delivery, unit.edition);
            }
            self.tally.count("run: committed");
            self.tally.count_if(plan.handed_on.len() > 1, "pipeline: document split");
            self.tally.count_if(matches!(plan.step, Some(("book", _))), "pipeline: passed the last step");
            self.tally.count_if(unit.queues().len() > 1, "run: committed in several queues");
            self.tally.count_if(plan.delay.is_some(), "run: committed after a delay");
            self.note(at, Event::Succeeded(tid.clone(), None));
        } else if let Some(leg) = self.attempted(at, tid, &None) {
            // A guest that ends well backs out only if a quota has no room for what it enqueues.
            let may_pass = !is_cancelled && !matches!(&halt, Some(Halt::Failed(failure)) if !failure.retry);
            let has_cause = is_cancelled || matches!(halt, Some(Halt::Failed(_))) || self.mix.max_backlog.is_some();
            assert!(has_cause, "a conflict has cost {tid} an attempt");
            let is_final = !may_pass || unit.legs[0].tries + 1 >= self.mix.attempts;
            let expected = if is_final { Status::Failed } else { Status::Retrying };
            assert_eq!(leg.status, if unit.is_awaited() { Status::Discarded } else { expected }, "{tid} backed out");
            self.tally.count_if(!is_final, "run: retried");
            self.tally.count_if(is_final && may_pass, "run: attempts used up");
            self.tally.count_if(is_final && plan.unqueues, "run: left its queues by failing");
            self.note(at, Event::BackedOut { tid: tid.clone(), route: None, is_final, is_in_doubt: false });
        } else {
            assert!(!is_cancelled, "{tid} was cancelled and runs again");
            self.tally.count_if(matches!(halt, Some(Halt::Void)), "run: stopped by a conflict");
            self.tally.count_if(halt.is_none(), "run: commit lost to a conflict");
            return;
        }
        self.find_new_units(at);
    }
}
