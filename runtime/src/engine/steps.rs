//! Documents in the steps of pipelines: handing them on, counting them, and an operator's stop, start and step.

use std::collections::BTreeMap;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Engine, Failure, ROWS_AT_ONCE,
    journal::decode,
    keys::{self, Parts, Space},
    log::about_queue,
    queues::Queue,
    schedule::Gate,
    submit::Birth,
};
use crate::{
    model::{
        QueueName, Result, Tid, Time,
        draft::Draft,
        error::refuse,
        limits::at_most,
        log::Actor,
        unit::{Passage, Place, Source, Status, Unit},
    },
    pipeline::{Reply, Step},
    store::Key,
};

const MOST_STEPPED: usize = 100;
/// Among so many of a step's queues, `step` looks for the oldest documents.
const QUEUES_SEARCHED: usize = 8 * ROWS_AT_ONCE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepAction {
    Stop,
    Start,
    Step(usize),
}

#[derive(Default, Serialize, Deserialize)]
pub struct StepState {
    /// In the order of [`Status::WAITING`], with the documents inside its child pipeline.
    pub waiting: [u64; Status::WAITING.len()],
    pub passed: u64,
    pub last_error: Option<StepError>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct StepError {
    pub at: Time,
    pub tid: Tid,
    pub message: String,
}

impl StepState {
    pub fn depth(&self) -> u64 {
        self.waiting.iter().sum()
    }

    pub fn with(&self, status: Status) -> u64 {
        Status::WAITING.iter().zip(self.waiting).find(|(own, _)| **own == status).map_or(0, |(_, count)| count)
    }

    pub fn count(&mut self, status: Option<Status>, change: i64) {
        for (_, count) in Status::WAITING.iter().zip(&mut self.waiting).filter(|(own, _)| Some(**own) == status) {
            *count = count.saturating_add_signed(change);
        }
    }
}

pub fn step_key(place: &Place) -> Key {
    Space::Step.key().text(&place.pipeline).raw(&*place.step)
}

impl Engine {
    pub(super) fn step_state(&self, place: &Place) -> Result<StepState> {
        Ok(self.read(&step_key(place))?.unwrap_or_default())
    }

    /// A finished unit may be sent again after its step has gone.
    fn change_steps(&mut self, passage: &Passage, change: impl Fn(&mut StepState, &Place)) -> Result<()> {
        for place in &passage.places {
            if self.pipelines().step_at(place).is_ok() {
                let mut state = self.step_state(place)?;
                change(&mut state, place);
                self.write(step_key(place), &state)?;
            }
        }
        Ok(())
    }

    /// The unit's status has changed.
    pub(super) fn count_in_steps(&mut self, unit: &Unit, passage: &Passage, before: Option<Status>) -> Result<()> {
        self.change_steps(passage, |state, place| {
            state.count(before, -1);
            state.count(Some(unit.status()), 1);
            state.passed += u64::from(unit.status().is_success() && place == passage.place());
        })
    }

    pub(super) fn note_step_error(&mut self, unit: &Unit, message: String) -> Result<()> {
        let Some(passage) = unit.passage() else { return Ok(()) };
        let error = StepError { at: self.now, tid: unit.tid.clone(), message };
        self.change_steps(passage, |state, _| state.last_error = Some(error.clone()))
    }

    /// Gives a step's unit the function and settings that the step has now.
    pub(super) fn catch_up_with_step(&self, unit: &mut Unit) -> Result<()> {
        let Some(passage) = unit.passage() else { return Ok(()) };
        let step = self.pipelines().step_at(passage.place()).ok().filter(|step| step.route() == unit.legs[0].route);
        let Some(mut now) = step.map(|step| step.draft(passage.clone(), Bytes::new())).transpose()? else {
            return Ok(());
        };
        unit.calls[0].function = now.calls.swap_remove(0).function;
        (unit.inbound_queues, unit.on_failure) = (now.inbound_queues, now.on_failure);
        Ok(())
    }

    /// The units that a step's output becomes.
    pub(super) fn next_steps(&self, unit: &Unit, documents: Vec<Bytes>) -> Result<Vec<Draft>> {
        let Some(passage) = unit.passage() else { return Ok(Vec::new()) };
        let Some((step, places)) = self.pipelines().step_after(passage)? else { return Ok(Vec::new()) };
        let first = Some(passage.first.as_ref().unwrap_or(&unit.tid).clone());
        let next = Passage { places, key: passage.key.clone(), parent: None, first, handed_to: None };
        documents.into_iter().map(|document| step.draft(next.clone(), document)).collect()
    }

    /// In the commit that finishes `unit`.
    pub(super) fn hand_on(&mut self, unit: &mut Unit, next_steps: Vec<Draft>) -> Result<()> {
        let trace = self.onward_trace(unit, 0);
        let Source::Pipeline(passage) = &mut unit.source else { return Ok(()) };
        let first = self.meta.last_seq + 1;
        for (index, draft) in (1 << 32..).zip(next_steps) {
            let draft = Draft { tid: Some(self.derive_tid(&unit.tid, index)?), trace, ..draft };
            let source = Source::Unit(unit.tid.clone());
            self.create(draft, Birth::internal(unit.principal.clone(), source, unit.chain_length))?;
        }
        passage.handed_to = Some(first..self.meta.last_seq + 1);
        Ok(())
    }

    /// Judges a destination's reply, and hands the document on unless that has been done. The inner error backs out.
    pub(super) fn hand_on_reply(&mut self, unit: &mut Unit, reply: Reply) -> Result<Result<(), Failure>> {
        let Some(passage) = unit.passage().filter(|passage| passage.handed_to.is_none()) else { return Ok(Ok(())) };
        let step = self.pipelines().step_at(passage.place())?;
        match step.verdict(self.blob(&unit.calls[0].args)?, reply) {
            Ok(documents) => self.hand_on(unit, self.next_steps(unit, documents)?).map(Ok),
            Err(rejection) => Ok(Err(Failure::retry(rejection))),
        }
    }

    pub fn act_on_step(&mut self, place: &Place, action: StepAction, actor: &Actor) -> Result<()> {
        let step = self.pipelines().step_at(place)?.clone();
        let mut saved = self.saved_pipeline(&place.pipeline)?.clone();
        let (action, done, _) = match action {
            StepAction::Stop => ("stop", "stopped", saved.stopped.insert(place.step.clone())),
            StepAction::Start => ("start", "started", saved.stopped.remove(&place.step)),
            StepAction::Step(count) => return self.let_through(&step, count, actor),
        };
        self.store_pipeline(&place.pipeline, saved)?;
        let message = format!("{done} the step {} of the pipeline {}", place.step, place.pipeline);
        self.audit(actor, action, message, about_queue(&step.route(), &(step.queue_stem() + "*")))
    }

    /// Lets the oldest documents of a stopped step run.
    fn let_through(&mut self, step: &Step, count: usize, actor: &Actor) -> Result<()> {
        let (route, name) = (step.route(), &step.place.step);
        at_most(count, "documents", "count", MOST_STEPPED)?;
        if count == 0 {
            refuse!(BadRequest, "`count` must be at least 1");
        }
        if !self.is_stopped(&step.place) {
            refuse!(WrongState, "the step `{name}` is not stopped, so its documents pass by themselves");
        }
        let mut oldest = BTreeMap::<u64, QueueName>::new();
        for (key, queue) in
            self.db.rows(&Space::Queue.key().route(&route).raw(step.queue_stem()), &[], QUEUES_SEARCHED)?
        {
            let (name, queue): (QueueName, Queue) = (keys::name_at(&key, 1)?, decode(&queue)?);
            let from = queue.head_counter.max(queue.stepped_through + 1);
            if oldest.len() == count && oldest.last_key_value().is_some_and(|(last, _)| *last < from) {
                continue;
            }
            let head = self.unit(queue.head.seq)?;
            if head.status() != Status::Failed && !matches!(self.gate(&head, queue.head.index())?, Gate::Locked(_)) {
                oldest.extend(self.entries(&route, &name, from, count)?.iter().map(|entry| (entry.0, name.clone())));
                oldest = oldest.into_iter().take(count).collect();
            }
        }
        if oldest.is_empty() {
            refuse!(WrongState, "the step `{name}` has no document that could run");
        }
        let mut by_queue = BTreeMap::<QueueName, usize>::new();
        oldest.into_values().for_each(|queue| *by_queue.entry(queue).or_default() += 1);
        by_queue.iter().try_for_each(|(queue, count)| self.step_queue(&route, queue, Some(*count), actor, false))
    }
}
