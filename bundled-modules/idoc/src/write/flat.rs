//! Writes a flat file: a line for each record, not padded on the right, with segments numbered from 1 in each IDoc.
//! What does not fit is an error, and one error names all that does not fit in the IDoc, up to a limit.

use std::fmt::Write;
use std::iter::repeat_n;

use super::Writer;
use crate::catalogue::Catalogue;
use crate::definition::{Definition, Layout, MAX_SEGNUM};
use crate::tree::{Idoc, Segment};

const MAX_PROBLEMS: usize = 10;

pub struct Flat;

impl Writer for Flat {
    fn write(&mut self, idoc: &Idoc, catalogue: &Catalogue, out: &mut String) -> Result<(), String> {
        let definition = catalogue.require(&idoc.type_name).map_err(|error| idoc.control.place.error(&error))?;
        let [client, number] = ["MANDT", "DOCNUM"].map(|name| idoc.control.field(name).unwrap_or_default());
        let owner = format!("{client:3}{number:16}");
        let mut records = Records { out, definition: &definition, owner, count: 0, problems: Vec::new() };
        records.finish_record(&with_type(&idoc.control, &definition), &Layout::control());
        records.segments(&idoc.segments, &definition.idoc, 0);
        if records.count > MAX_SEGNUM {
            return Err(idoc.control.place.error(&format!("SEGNUM cannot count its {} segments", records.count)));
        }
        if records.problems.is_empty() { Ok(()) } else { Err(records.problems.join("; ")) }
    }
}

/// XML may name the type only in its root, of which a flat file has none.
fn with_type<'a>(control: &Segment<'a>, definition: &Definition) -> Segment<'a> {
    let mut control = Segment { fields: control.fields.clone(), ..Segment::new(control.name.clone(), control.place) };
    if control.field("IDOCTYP").is_none() {
        control.add_field(&"IDOCTYP".into(), definition.basic_type.clone().into());
        if definition.name != definition.basic_type && control.field("CIMTYP").is_none() {
            control.add_field(&"CIMTYP".into(), definition.name.clone().into());
        }
    }
    control
}

struct Records<'r> {
    out: &'r mut String,
    definition: &'r Definition,
    /// MANDT and DOCNUM, as each data record repeats them.
    owner: String,
    count: usize,
    problems: Vec<String>,
}

impl Records<'_> {
    fn segments(&mut self, segments: &[Segment], parent: &Layout, parent_number: usize) {
        for segment in segments {
            if self.problems.len() == MAX_PROBLEMS {
                return;
            }
            let Some(layout) = parent.child(&segment.name) else {
                let type_name = &self.definition.name;
                self.problems.push(segment.error(format!("{type_name} has no such segment at this place")));
                continue;
            };
            self.count += 1;
            let (number, Layout { flat_name, level, .. }) = (self.count, layout);
            _ = write!(self.out, "{flat_name:30}{}{number:06}{parent_number:06}{level:02}", self.owner);
            self.finish_record(segment, layout);
            self.segments(&segment.children, layout, number);
        }
    }

    fn finish_record(&mut self, segment: &Segment, layout: &Layout) {
        let (fields, mut next) = (layout.fields(), 0);
        let mut values = vec![""; fields.len()];
        for (name, value) in &segment.fields {
            let problem = match (layout.find_field(name, next), value.chars().count()) {
                (None, _) => format!("the definition of {} has no such field", self.definition.name),
                (Some(index), length) if length > fields[index].width => {
                    format!("its {length} characters do not fit in {}", fields[index].width)
                }
                _ if value.contains(['\n', '\r']) => "a flat file cannot carry a line break".into(),
                (Some(index), _) => {
                    (values[index], next) = (value, index + 1);
                    continue;
                }
            };
            if self.problems.len() < MAX_PROBLEMS {
                self.problems.push(segment.field_error(name, problem));
            }
        }
        let mut padding = 0;
        for (field, value) in fields.iter().zip(values) {
            padding += field.gap;
            if !value.is_empty() {
                self.out.extend(repeat_n(' ', std::mem::take(&mut padding)));
                self.out.push_str(value);
            }
            padding += field.width - value.chars().count();
        }
        self.out.push('\n');
    }
}
