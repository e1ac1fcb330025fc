//! Sends a document into a pipeline.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Failure, Result, raw};

/// A document for a pipeline's first step. It enters only if the running unit commits.
#[derive(Clone, Debug)]
#[must_use = "a document goes nowhere until `send` is called"]
pub struct Document {
    /// An error waits here, so that only `send` needs a `?`.
    content: Result<Value>,
    tid: Option<String>,
}

impl Document {
    /// A string is the document's text, such as XML or a flat IDoc. Any other value is written as JSON.
    pub fn new(content: impl Serialize) -> Self {
        let unwritable = |error| Failure::Fail(format!("cannot write the document: {error}"));
        Self { content: serde_json::to_value(content).map_err(unwritable), tid: None }
    }

    /// Chooses the TID. Without one, it is derived from the running unit's.
    pub fn tid(self, tid: &str) -> Self {
        Self { tid: Some(tid.to_owned()), ..self }
    }

    /// Hands the document to `pipeline` and returns its TID. Fails if the server refuses it.
    pub fn send(self, pipeline: &str) -> Result<String> {
        let mut fields = json!({ "pipeline": pipeline, "document": self.content? });
        if let Some(tid) = self.tid {
            fields["tid"] = tid.into();
        }
        raw::enqueue(&fields.to_string())
    }
}
