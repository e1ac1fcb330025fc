//! One IDoc between its reader and its writer, whatever their formats. It keeps each segment's place, for errors.

use std::borrow::Cow;
use std::fmt::Display;
use std::rc::Rc;

use crate::idoc::{CONTROL, Record, unpadded};
use crate::names;
use crate::text::line_at;

pub struct Idoc<'a> {
    /// The name of its extension, or else of its basic type.
    pub type_name: String,
    pub control: Segment<'a>,
    pub segments: Vec<Segment<'a>>,
}

pub struct Segment<'a> {
    pub name: Rc<str>,
    pub place: Place<'a>,
    /// Those that are not blank, without their padding.
    pub fields: Vec<(Rc<str>, Cow<'a, str>)>,
    pub children: Vec<Segment<'a>>,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Record(Record<'a>),
    /// The text before it, whose lines are counted only if there is an error.
    After(&'a str),
}

impl<'a> Idoc<'a> {
    /// `root` names the type if the control record does not.
    pub fn new(mut control: Segment<'a>, root: Option<&str>) -> Result<Self, String> {
        let named = control.field("CIMTYP").or(control.field("IDOCTYP")).map(|name| name.trim().into());
        let type_name: String =
            named.or(root.map(names::to_sap)).ok_or_else(|| control.field_error("IDOCTYP", "it is blank"))?;
        names::check(&type_name).map_err(|error| control.error(format!("the IDoc type {error}")))?;
        control.name = CONTROL.into();
        control.fields.retain(|(name, _)| &**name != "TABNAM");
        control.fields.insert(0, ("TABNAM".into(), CONTROL.into()));
        Ok(Self { type_name, control, segments: Vec::new() })
    }
}

impl<'a> Segment<'a> {
    pub fn new(name: Rc<str>, place: Place<'a>) -> Self {
        Self { name, place, fields: Vec::new(), children: Vec::new() }
    }

    pub fn add_field(&mut self, name: &Rc<str>, mut value: Cow<'a, str>) {
        match &mut value {
            Cow::Borrowed(value) => *value = unpadded(value),
            Cow::Owned(value) => value.truncate(unpadded(value).len()),
        }
        if !value.trim_ascii().is_empty() {
            self.fields.push((name.clone(), value));
        }
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(field, _)| &**field == name).map(|(_, value)| &**value)
    }

    /// Refuses a field that has the name of another field or of a child.
    pub fn check_no_field_repeats(&self) -> Result<(), String> {
        let mut sorted: Vec<&str> = self.fields.iter().map(|(name, _)| &**name).collect();
        sorted.sort_unstable();
        let mut children = self.children.iter().map(|child| &*child.name);
        let repeated = sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        let repeated = repeated.or_else(|| children.find(|name| sorted.binary_search(name).is_ok()));
        repeated.map_or(Ok(()), |name| Err(self.field_error(name, "it is given twice")))
    }

    pub fn error(&self, message: impl Display) -> String {
        self.place.error(&format!("segment {}: {message}", shown(&self.name)))
    }

    pub fn field_error(&self, field: &str, message: impl Display) -> String {
        self.place.error(&format!("segment {}, field {}: {message}", shown(&self.name), shown(field)))
    }
}

impl Place<'_> {
    pub fn error(&self, message: &str) -> String {
        match self {
            Self::Record(record) => record.error(message),
            Self::After(text) => {
                let column = text.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
                format!("line {}, column {column}: {message}", line_at(text, text.len()))
            }
        }
    }
}

/// A name from the document, fit for a message.
fn shown(name: &str) -> String {
    names::to_sap(name).escape_debug().take(60).collect()
}
