//! Showing pipelines with the state of each step, and the trail of one document through them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Engine, steps::StepError, units::TidRecord};
use crate::{
    model::{
        Name, Principal, Result, Tid, Time,
        error::refuse,
        unit::{Seq, Status, Unit},
        view::{Detail, UnitView},
    },
    pipeline::{Files, Pipeline, Step, Work},
};

/// A document that was split into more is shown in part.
const UNITS_IN_TRAIL: usize = 1000;

#[derive(Serialize, JsonSchema)]
pub struct PipelineView {
    name: Name,
    version: u64,
    saved_at: Time,
    saved_by: Principal,
    order_by: Option<String>,
    watch: Option<WatchView>,
    depth: u64,
    status: StepStatus,
    steps: Vec<StepView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    toml: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Files>,
}

#[derive(Serialize, JsonSchema)]
struct WatchView {
    path: PathBuf,
    error: Option<String>,
}

/// A pipeline has the last that any of its steps has.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum StepStatus {
    #[default]
    Ready,
    Running,
    Stopped,
    Retrying,
    Failed,
}

#[derive(Serialize, JsonSchema)]
struct StepView {
    name: Name,
    kind: &'static str,
    /// The function, stylesheet, destination or child pipeline.
    target: String,
    status: StepStatus,
    stopped: bool,
    /// The documents that have not passed it yet, parked ones too.
    depth: u64,
    failed: u64,
    parked: u64,
    passed: u64,
    last_error: Option<StepError>,
    /// Why its destination cannot be reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    outage: Option<String>,
    /// The pattern of its queues.
    queues: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steps: Vec<StepView>,
}

#[derive(Serialize, JsonSchema)]
pub struct Trail {
    /// Of the earliest unit that is still known.
    pub tid: Tid,
    /// That of the unit which most needs attention, or `done`.
    pub status: Status,
    /// Whether `steps` holds every unit.
    pub complete: bool,
    pub steps: Vec<Stop>,
}

#[derive(Serialize, JsonSchema)]
pub struct Stop {
    pipeline: Name,
    step: Name,
    /// How many steps came before.
    depth: usize,
    pub unit: UnitView,
}

impl Engine {
    fn step_views(&self, pipeline: &Pipeline) -> Result<Vec<StepView>> {
        pipeline.steps.iter().map(|step| self.step_view(step)).collect()
    }

    fn step_view(&self, step: &Step) -> Result<StepView> {
        let (state, stopped) = (self.step_state(&step.place)?, self.is_stopped(&step.place));
        let (kind, target, steps) = match &step.work {
            Work::Function { name, .. } => ("function", name.clone(), Vec::new()),
            Work::Xslt { file, .. } => ("xslt", file.clone(), Vec::new()),
            Work::Destination { name, .. } => ("destination", name.to_string(), Vec::new()),
            Work::Pipeline(child) => ("pipeline", child.to_string(), self.step_views(self.pipelines().get(child)?)?),
        };
        let outage = step.route().and_then(|name| Some(self.destinations.get(&name)?.outage()?.0));
        let status = match () {
            () if stopped => StepStatus::Stopped,
            () if state.with(Status::Failed) > 0 => StepStatus::Failed,
            () if state.with(Status::Retrying) > 0 || (outage.is_some() && state.depth() > 0) => StepStatus::Retrying,
            () if state.with(Status::Queued) > 0 => StepStatus::Running,
            () => StepStatus::Ready,
        };
        Ok(StepView {
            name: step.place.step.clone(),
            kind,
            target,
            status: steps.iter().map(|inner| inner.status).filter(|_| state.depth() > 0).fold(status, Ord::max),
            stopped,
            depth: state.depth(),
            failed: state.with(Status::Failed),
            parked: state.with(Status::Parked),
            passed: state.passed,
            last_error: state.last_error,
            outage,
            queues: step.queue_stem() + "*",
            steps,
        })
    }

    pub fn pipeline_view(&self, name: &Name, with_text: bool) -> Result<PipelineView> {
        let (pipeline, saved) = (self.pipelines().get(name)?, self.saved_pipeline(name)?);
        let steps = self.step_views(pipeline)?;
        let watch = pipeline.watch.as_ref().map(|watch| watch.path.clone());
        Ok(PipelineView {
            name: name.clone(),
            version: saved.version,
            saved_at: saved.saved_at,
            saved_by: saved.saved_by.clone(),
            order_by: pipeline.order_by.as_ref().map(ToString::to_string),
            watch: watch.map(|path| WatchView { path, error: saved.watch_error.clone() }),
            depth: steps.iter().map(|step| step.depth).sum(),
            status: steps.iter().map(|step| step.status).max().unwrap_or_default(),
            steps,
            toml: with_text.then(|| saved.toml.clone()),
            files: with_text.then(|| self.pipeline_files(name)).transpose()?,
        })
    }

    pub fn list_pipelines(&self) -> Result<Vec<PipelineView>> {
        self.pipelines().0.keys().map(|name| self.pipeline_view(name, false)).collect()
    }

    /// The unit of the step before, unless its history has expired.
    fn step_before(&self, unit: &Unit) -> Result<Option<Unit>> {
        let parent =
            unit.passage().filter(|passage| passage.first.is_some()).and_then(|passage| passage.parent.as_ref());
        let Some(TidRecord::Unit(seq)) = parent.map(|tid| self.tid_record(tid)).transpose()?.flatten() else {
            return Ok(None);
        };
        let is_ours = |parent: &Unit| handed_to(parent).contains(&unit.seq);
        Ok(self.find(seq)?.filter(is_ours))
    }

    /// The units that `units` have been handed on to.
    pub fn steps_after(&self, units: &[UnitView]) -> Result<Vec<Seq>> {
        let mut next = Vec::new();
        for seq in units.iter().filter_map(|unit| Some(unit.record.as_ref()?.seq)) {
            for after in self.find(seq)?.iter().flat_map(handed_to) {
                next.extend(self.find(after)?.map(|unit| unit.seq));
            }
        }
        Ok(next)
    }

    /// `tid` may be that of any of the document's units.
    pub fn trail(&self, pipeline: &Name, tid: &Tid, only: Option<&Principal>) -> Result<Trail> {
        let TidRecord::Unit(seq) = self.visible_tid(tid, only)? else {
            refuse!(
                WrongState,
                "the history of `{tid}` has expired: if the document is still under way, give the TID of a later step"
            );
        };
        let mut first = self.unit(seq)?;
        if !first.passage().is_some_and(|passage| passage.places.iter().any(|place| place.pipeline == *pipeline)) {
            refuse!(NotFound, "`{tid}` is no document of the pipeline `{pipeline}`");
        }
        while let Some(before) = self.step_before(&first)? {
            first = before;
        }
        let (mut steps, mut pending) = (Vec::new(), vec![(first.seq..first.seq + 1, 0)]);
        while let Some((seqs, depth)) = pending.last_mut().filter(|_| steps.len() < UNITS_IN_TRAIL) {
            let (Some(seq), depth) = (seqs.next(), *depth) else {
                pending.pop();
                continue;
            };
            let Some(unit) = self.find(seq)? else { continue };
            let Some(place) = unit.passage().map(|passage| passage.place().clone()) else { continue };
            steps.push(Stop {
                pipeline: place.pipeline,
                step: place.step,
                depth,
                unit: self.view(&unit, Detail::Summary)?,
            });
            pending.push((handed_to(&unit), depth + 1));
        }
        let status = Status::most_urgent(steps.iter().map(|stop| stop.unit.status));
        Ok(Trail { tid: first.tid, status, complete: pending.iter().all(|(seqs, _)| seqs.is_empty()), steps })
    }
}

fn handed_to(unit: &Unit) -> std::ops::Range<Seq> {
    unit.passage().and_then(|passage| passage.handed_to.clone()).unwrap_or_default()
}
