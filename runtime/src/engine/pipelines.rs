//! Saving and deleting pipelines.
//!
//! A document under way goes on from the step that it is in, by the pipeline as it is now. So a change is refused if
//! it would strand a document, or let one overtake another.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    Engine, Submitted,
    keys::{self, Parts, Space},
    steps::step_key,
    submit::Birth,
};
use crate::{
    model::{
        Name, Principal, Result, Tid, Time,
        call::Call,
        destination::Kind,
        draft::Draft,
        error::refuse,
        log::{Actor, Entry, Level},
        text::count,
        unit::{Place, Source},
    },
    pipeline::{Files, Pipeline, Pipelines, STYLESHEET_TABLE, Step, Work},
    store::{Key, damaged},
};

const MOST_PIPELINES: usize = 1000;
/// Of all of a tenant's pipeline files, which stay in memory.
const TOML_BYTES: usize = 8 << 20;
const DEEPEST_NESTING: usize = 8;
/// With those of its children, each as often as it is used.
const MOST_STEPS_IN_ALL: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    pub toml: String,
    pub version: u64,
    pub saved_at: Time,
    pub saved_by: Principal,
    /// The admin chose the watched folder, so it needs no grant.
    pub trusted: bool,
    pub stopped: BTreeSet<Name>,
    /// What is wrong with the watched folder.
    #[serde(skip)]
    pub watch_error: Option<String>,
}

#[derive(Default)]
pub struct Installed {
    pub parsed: Arc<Pipelines>,
    pub saved: BTreeMap<Name, Saved>,
}

/// A pipeline that is about to be saved.
pub struct Plan {
    pub pipeline: Arc<Pipeline>,
    pub toml: String,
    pub files: Files,
    pub trusted: bool,
}

fn key(space: Space, name: &Name) -> Key {
    space.key().raw(&**name)
}

/// Checks the pipelines below `pipeline`, and counts their steps off `room`.
fn check_nesting(all: &Pipelines, pipeline: &Pipeline, above: &mut Vec<Name>, room: &mut usize) -> Result<()> {
    if above.contains(&pipeline.name) {
        refuse!(BadRequest, "the pipeline `{}` would contain itself", pipeline.name);
    }
    if above.len() > DEEPEST_NESTING || *room < pipeline.steps.len() {
        refuse!(BadRequest, "child pipelines can go {DEEPEST_NESTING} deep, with {MOST_STEPS_IN_ALL} steps in all");
    }
    *room -= pipeline.steps.len();
    above.push(pipeline.name.clone());
    pipeline.children().try_for_each(|child| check_nesting(all, all.get(child)?, above, room))?;
    above.pop();
    Ok(())
}

impl Engine {
    pub(super) fn load_pipelines(&mut self) -> Result<()> {
        for (key, saved) in self.read_all_json::<Saved>(Space::Pipeline)? {
            let name: Name = keys::name_at(&key, 0)?;
            let pipeline = Pipeline::parse(&name, saved.version, &saved.toml).map_err(damaged)?;
            Arc::make_mut(&mut self.pipelines.parsed).0.insert(name.clone(), Arc::new(pipeline));
            self.pipelines.saved.insert(name, saved);
        }
        Ok(())
    }

    pub fn pipelines(&self) -> &Arc<Pipelines> {
        &self.pipelines.parsed
    }

    pub fn saved_pipeline(&self, name: &Name) -> Result<&Saved> {
        self.pipelines().get(name).map(|_| &self.pipelines.saved[name])
    }

    pub fn pipeline_files(&self, name: &Name) -> Result<Files> {
        Ok(self.read(&key(Space::PipelineFiles, name))?.unwrap_or_default())
    }

    pub(super) fn store_pipeline(&mut self, name: &Name, saved: Saved) -> Result<()> {
        self.write_json(key(Space::Pipeline, name), &saved)?;
        self.pipelines.saved.insert(name.clone(), saved);
        self.sweep_all_lanes();
        Ok(())
    }

    pub fn next_pipeline_version(&mut self) -> Result<u64> {
        let version = self.next_number();
        self.write_meta().map(|()| version)
    }

    /// Everything about a pipeline that depends on the tenant's state.
    pub fn check_pipeline(&mut self, plan: &Plan) -> Result<()> {
        let Plan { pipeline, toml, files, .. } = plan;
        let others = self.pipelines.saved.iter().filter(|(name, _)| **name != pipeline.name);
        let (number, bytes) = (others.clone().count(), others.map(|(_, saved)| saved.toml.len()).sum::<usize>());
        if number >= MOST_PIPELINES || bytes + toml.len() > TOML_BYTES {
            refuse!(TooLarge, "a tenant can have {MOST_PIPELINES} pipelines, with {TOML_BYTES} bytes of TOML in all");
        }
        self.check_quotas(0, files.values().map(|text| text.len() as u64).sum())?;
        let mut all = (**self.pipelines()).clone();
        let old = all.0.insert(pipeline.name.clone(), pipeline.clone());
        for step in &pipeline.steps {
            step.check_function(&self.modules, &self.config.limits)?;
            self.check_target(step, &all).map_err(|error| step.mistake(error))?;
        }
        for other in all.0.values().filter(|other| other.children().next().is_some()) {
            check_nesting(&all, other, &mut Vec::new(), &mut { MOST_STEPS_IN_ALL })?;
        }
        old.map_or(Ok(()), |old| self.check_change(&old, pipeline))
    }

    fn check_target(&self, step: &Step, all: &Pipelines) -> Result<()> {
        match &step.work {
            Work::Pipeline(child) => {
                check_nesting(all, all.get(child)?, &mut vec![step.place.pipeline.clone()], &mut { MOST_STEPS_IN_ALL })
            }
            Work::Destination { name, function, inbound_queue } => {
                self.check_suits(name, 1, inbound_queue.is_some())?;
                match self.link(name)?.settings().kind {
                    Kind::Tidegate if function.is_none() => {
                        refuse!(
                            BadRequest,
                            "`{name}` is another system, so the step needs the `function` to call there"
                        )
                    }
                    kind @ (Kind::Tidegate | Kind::File | Kind::Mail) if step.commit_if.is_some() => {
                        refuse!(
                            BadRequest,
                            "`commit_if` cannot take back what a destination of the kind `{kind}` has taken"
                        )
                    }
                    _ => Ok(()),
                }
            }
            Work::Function { .. } | Work::Xslt { .. } => Ok(()),
        }
    }

    fn documents_in(&self, pipeline: &Pipeline) -> Result<u64> {
        pipeline.steps.iter().map(|step| Ok(self.step_state(&step.place)?.depth())).sum()
    }

    fn check_change(&self, old: &Pipeline, new: &Pipeline) -> Result<()> {
        let way = |step: &Step| {
            (step.route(), if let Work::Pipeline(child) = &step.work { Some(child.clone()) } else { None })
        };
        for step in &old.steps {
            let depth = self.step_state(&step.place)?.depth();
            if depth > 0 && !new.step(&step.place.step).is_ok_and(|kept| way(kept) == way(step)) {
                refuse!(
                    InUse,
                    "the step `{}` holds {}, so it must stay, with the same destination or child: let them pass first",
                    step.place.step,
                    count(depth, "document")
                );
            }
        }
        let shared = |one: &Pipeline, other: &Pipeline| -> Vec<Name> {
            one.steps.iter().map(|step| step.place.step.clone()).filter(|name| other.step(name).is_ok()).collect()
        };
        let key = |pipeline: &Pipeline| pipeline.order_by.as_ref().map(ToString::to_string);
        let under_way = self.documents_in(old)?;
        if under_way > 0 && (shared(old, new) != shared(new, old) || key(old) != key(new)) {
            let documents = count(under_way, "document");
            refuse!(InUse, "with {documents} under way, `order_by` and the order of the steps cannot change");
        }
        Ok(())
    }

    /// Submits a call that loads one of a pipeline's files.
    pub fn load_pipeline_file(&mut self, call: Call, principal: &Principal) -> Result<Submitted> {
        self.check_quotas(0, call.args.len() as u64)?;
        let draft = Draft { calls: vec![call], ..Draft::default() };
        Ok(Submitted::New(self.create(draft, Birth::internal(principal.clone(), Source::Setup, 0))?.seq))
    }

    /// Its files have been loaded.
    pub fn put_pipeline(&mut self, plan: &Plan, actor: &Actor) -> Result<()> {
        self.check_pipeline(plan)?;
        let Plan { pipeline, toml, files, trusted } = plan;
        let name = &pipeline.name;
        let mut stopped = self.pipelines.saved.get(name).map(|saved| saved.stopped.clone()).unwrap_or_default();
        stopped.retain(|step| pipeline.step(step).is_ok());
        let saved = Saved {
            toml: toml.clone(),
            version: pipeline.version,
            saved_at: self.now,
            saved_by: actor.principal.clone(),
            trusted: *trusted,
            stopped,
            watch_error: None,
        };
        self.store_pipeline(name, saved)?;
        self.write(key(Space::PipelineFiles, name), files)?;
        Arc::make_mut(&mut self.pipelines.parsed).0.insert(name.clone(), pipeline.clone());
        self.runs.spoil_steps();
        self.tidy_pipeline(name)?;
        self.audit(actor, "configure", format!("saved the pipeline {name}"), Entry::default())
    }

    pub fn delete_pipeline(&mut self, name: &Name, actor: &Actor) -> Result<()> {
        let under_way = self.documents_in(self.pipelines().get(name)?)?;
        if under_way > 0 {
            refuse!(InUse, "`{name}` has {} under way: let them pass, or discard them", count(under_way, "document"));
        }
        if let Some(parent) = self.pipelines().0.values().find(|other| other.children().any(|child| child == name)) {
            refuse!(InUse, "`{name}` is a step of the pipeline `{}`: change that first", parent.name);
        }
        Arc::make_mut(&mut self.pipelines.parsed).0.remove(name);
        self.pipelines.saved.remove(name);
        self.db.delete(key(Space::Pipeline, name))?;
        self.db.delete(key(Space::PipelineFiles, name))?;
        self.tidy_pipeline(name)?;
        self.audit(actor, "delete", format!("deleted the pipeline {name}"), Entry::default())
    }

    /// Deletes the stylesheets and counts that belong to no step of the pipeline as it is saved now.
    pub fn tidy_pipeline(&mut self, name: &Name) -> Result<()> {
        let steps = self.pipelines().0.get(name).into_iter().flat_map(|pipeline| &pipeline.steps);
        let keys_of = |step: &Arc<Step>| {
            let row =
                if let Work::Xslt { row, .. } = &step.work { Some(keys::row(STYLESHEET_TABLE, row)) } else { None };
            row.into_iter().chain([step_key(&step.place)])
        };
        let used: BTreeSet<Key> = steps.flat_map(keys_of).collect();
        for prefix in [keys::row(STYLESHEET_TABLE, &format!("{name}/")), Space::Step.key().text(name)] {
            let rows = self.db.rows(&prefix, &[], usize::MAX)?;
            rows.into_iter().filter(|(key, _)| !used.contains(key)).try_for_each(|(key, _)| self.db.delete(key))?;
        }
        Ok(())
    }

    pub(super) fn is_stopped(&self, place: &Place) -> bool {
        self.pipelines.saved.get(&place.pipeline).is_some_and(|saved| saved.stopped.contains(&place.step))
    }

    /// The pipelines whose folders are to be looked at now.
    pub(super) fn has_stopped_steps(&self) -> bool {
        self.pipelines.saved.values().any(|saved| !saved.stopped.is_empty())
    }

    pub fn watching_pipelines(&self) -> impl Iterator<Item = (&Arc<Pipeline>, &Saved)> {
        let all = self.pipelines().0.values().zip(self.pipelines.saved.values());
        all.filter(|(pipeline, _)| pipeline.watch.is_some())
    }

    /// Notes how a pipeline's watched folder is, and logs a change.
    pub fn report_on_folder(&mut self, name: &Name, error: Option<String>) -> Result<()> {
        let Some(saved) = self.pipelines.saved.get_mut(name).filter(|saved| saved.watch_error != error) else {
            return Ok(());
        };
        saved.watch_error.clone_from(&error);
        let (level, news) = match error {
            Some(error) => (Level::Error, format!("takes no files: {error}")),
            None => (Level::Info, "takes files again".into()),
        };
        self.log(level, format!("the pipeline {name} {news}"), Entry::default())
    }

    /// Whether the quotas leave room for a document.
    pub fn check_room_for_document(&mut self) -> Result<()> {
        self.check_quotas(1, 0)
    }

    /// A watched file is gone for good, so the TIDs that its documents got from it will not come again.
    pub fn confirm_file(&mut self, tid: &Tid) -> Result<()> {
        for (key, _) in self.db.rows(&keys::tid(tid), &[], usize::MAX)? {
            self.confirm(&keys::name_at(&key, 0)?, None)?;
        }
        Ok(())
    }

    pub fn report_rejected_file(&mut self, name: &Name, file: &str, why: &str) -> Result<()> {
        self.log(Level::Error, format!("the pipeline {name} has rejected the file {file}: {why}"), Entry::default())
    }
}
