//! The way into a pipeline: what has arrived becomes units of the first step, each with its TID and ordering key.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use percent_encoding::percent_encode_byte;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{IDOC_TID, Pipeline, Pipelines, document_of};
use crate::{
    document::{idoc, text},
    model::{
        Code, Error, Name, Result, Tid,
        draft::{Basis, Checked, Draft},
        error::refuse,
        fingerprint,
        limits::{Limits, at_most},
        module::Modules,
        text::from_json,
        unit::Passage,
    },
};

/// With the longest names of a pipeline and a step, a queue's name then has the 128 bytes that the API allows.
const LONGEST_KEY: usize = 46;
const LONGEST_IDOC_TID: usize = 128;

/// What a guest or a timer gives instead of a unit.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Posted {
    pipeline: Name,
    document: Box<RawValue>,
    tid: Option<Tid>,
}

fn bad(why: String) -> Error {
    Code::BadArguments.because(why).at("the document")
}

/// Different texts stay different, and none holds what a name may not.
fn as_name(text: &str, longest: usize) -> String {
    let mut name = String::new();
    for c in text.chars().take(longest + 1) {
        if c.is_control() || matches!(c, '*' | '/' | '%') {
            name.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
        } else {
            name.push(c);
        }
    }
    if name.len() > longest {
        name.truncate(name.floor_char_boundary(longest - 25));
        name += &format!("~{:024x}", fingerprint::of_bytes(b'k', text.as_bytes()) >> 32);
    }
    name
}

impl Pipelines {
    /// The units that a guest's or timer's JSON stands for: a unit, or a document for a pipeline. There is at least one.
    pub fn units_of(&self, json: &[u8], modules: &Arc<Modules>, limits: &Limits) -> Result<Vec<Checked>> {
        #[derive(Deserialize)]
        struct NamesPipeline {
            #[serde(rename = "pipeline")]
            _name: serde::de::IgnoredAny,
        }
        let Posted { pipeline, document, tid } = match from_json::<Draft>(json) {
            Err(_) if serde_json::from_slice::<NamesPipeline>(json).is_ok() => from_json(json)?,
            draft => return Ok(vec![draft?.check(modules, limits)?]),
        };
        self.get(&pipeline)?.take_text(document_of(&document), tid, limits)
    }
}

impl Pipeline {
    /// The units for a request's body or a file. There is at least one.
    pub fn take(&self, body: Bytes, tid: Option<Tid>, limits: &Limits) -> Result<Vec<Checked>> {
        let body =
            match self.encoding.as_deref().map(|label| text::decode(&body, Some(label))).transpose().map_err(bad)? {
                Some(Cow::Owned(text)) => text.into(),
                _ => body,
            };
        self.take_text(body, tid, limits)
    }

    fn take_text(&self, body: Bytes, tid: Option<Tid>, limits: &Limits) -> Result<Vec<Checked>> {
        tid.iter().try_for_each(|tid| limits.check_name("TID", tid))?;
        if body.is_empty() {
            refuse!(BadArguments, "the document is empty");
        }
        if !self.splits_idocs && self.order_by.is_none() {
            return Ok(vec![self.entrant(tid, "", &body, body.clone())?]);
        }
        let text = text::decode(&body, None).map_err(bad)?;
        if !self.splits_idocs || !idoc::is_idoc(&text) {
            return Ok(vec![self.entrant(tid, &self.key(&text)?, &body, body.clone())?]);
        }
        let idocs = idoc::split(&text).map_err(bad)?;
        at_most(idocs.len(), "IDocs", "queues_in_commit", limits.queues_in_commit)?;
        if idocs.is_empty() {
            refuse!(BadArguments, "the document holds no IDoc");
        }
        let entrant = |(index, idoc): (usize, idoc::Idoc)| {
            let tid = match (idoc.identity(), &tid) {
                (Some(identity), _) => {
                    Some(as_name(&format!("{IDOC_TID}{}:{identity}", self.name), LONGEST_IDOC_TID).parse()?)
                }
                (None, Some(tid)) if index > 0 => Some(format!("{tid}#{}", index + 1).parse()?),
                (None, tid) => tid.clone(),
            };
            let key = self.key(&idoc.text).map_err(|error| error.at(format_args!("IDoc {}", index + 1)))?;
            let document = Bytes::from(idoc.text);
            self.entrant(tid, &key, without_control_record(&document), document.clone())
        };
        idocs.into_iter().enumerate().map(entrant).collect()
    }

    fn key(&self, text: &str) -> Result<String> {
        let Some(selector) = &self.order_by else { return Ok(String::new()) };
        match selector.select(text).map_err(bad)? {
            Some(key) => Ok(as_name(&key, LONGEST_KEY)),
            None => refuse!(BadArguments, "the document has no {selector}, by which the pipeline orders it"),
        }
    }

    /// A repeat must have the same `content`.
    fn entrant(&self, tid: Option<Tid>, key: &str, content: &[u8], document: Bytes) -> Result<Checked> {
        let first = &self.steps[0];
        let passage =
            Passage { places: vec![first.place.clone()], key: key.into(), parent: None, first: None, handed_to: None };
        let hashes = [self.name.as_bytes(), content].map(|bytes| fingerprint::of_bytes(b'p', bytes));
        Ok(Checked {
            draft: Draft { tid, ..first.draft(passage, document)? },
            fingerprint: fingerprint::chain(hashes[0], hashes[1]),
            basis: Basis::Pipeline(self.version),
        })
    }
}

/// The status and the time in a control record may differ when an IDoc is sent again.
fn without_control_record(idoc: &[u8]) -> &[u8] {
    let end: &[u8] = if idoc.starts_with(b"<") { b"</EDI_DC40" } else { b"\n" };
    &idoc[memchr::memmem::find(idoc, end).unwrap_or(0)..]
}
