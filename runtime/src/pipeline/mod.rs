//! What pipelines and timers mean, in terms of units: their files, how a document becomes the unit of a step, and how
//! a step's reply becomes the next documents. The engine keeps their state; nothing here does.

mod file;
mod intake;
mod step;
pub mod timer;

use std::{collections::BTreeMap, sync::Arc};

pub use self::{
    file::Watch,
    step::{Reply, Step, Work, as_document, document_of},
};
use crate::{
    document::Selector,
    model::{
        Name, Result,
        error::refuse,
        unit::{Passage, Place},
    },
};

/// Where the `xslt` module keeps what it has compiled. A pipeline's rows start with its name and a slash.
pub const STYLESHEET_TABLE: &str = "xslt.stylesheets";

pub const MOST_FILES: usize = 100;
/// What the TID of an IDoc with a number starts with.
pub const IDOC_TID: &str = "idoc:";

/// The text of each file that a pipeline names, by its path from the pipeline's file.
pub type Files = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Pipeline {
    pub name: Name,
    /// Rises with each save of any of the tenant's pipelines.
    pub version: u64,
    pub order_by: Option<Selector>,
    encoding: Option<String>,
    splits_idocs: bool,
    pub watch: Option<Watch>,
    /// The files of IDoc definitions, each with its line.
    definitions: Vec<(String, usize)>,
    /// At least one.
    pub steps: Vec<Arc<Step>>,
}

/// Never changed in place, so that documents are taken in against it without a lock.
#[derive(Clone, Debug, Default)]
pub struct Pipelines(pub BTreeMap<Name, Arc<Pipeline>>);

impl Pipeline {
    pub fn step(&self, name: &Name) -> Result<&Arc<Step>> {
        match self.steps.iter().find(|step| step.place.step == *name) {
            Some(step) => Ok(step),
            None => refuse!(NotFound, "the pipeline `{}` has no step `{name}`", self.name),
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Name> {
        self.steps.iter().filter_map(|step| if let Work::Pipeline(child) = &step.work { Some(child) } else { None })
    }
}

impl Pipelines {
    pub fn get(&self, name: &Name) -> Result<&Arc<Pipeline>> {
        match self.0.get(name) {
            Some(pipeline) => Ok(pipeline),
            None => refuse!(NotFound, "there is no pipeline `{name}`"),
        }
    }

    pub fn step_at(&self, place: &Place) -> Result<&Arc<Step>> {
        self.get(&place.pipeline)?.step(&place.step)
    }

    /// The step that takes the output of the one at `passage`, and the places on the way to it.
    pub fn step_after(&self, passage: &Passage) -> Result<Option<(&Arc<Step>, Vec<Place>)>> {
        let mut places = passage.places.clone();
        let mut next = match &self.step_at(passage.place())?.work {
            Work::Pipeline(child) => self.get(child)?.steps.first(),
            _ => None,
        };
        while let Some(done) = places.pop_if(|_| next.is_none()) {
            next = self.get(&done.pipeline)?.steps.iter().skip_while(|step| step.place != done).nth(1);
        }
        places.extend(next.map(|step| step.place.clone()));
        Ok(next.map(|step| (step, places)))
    }
}
