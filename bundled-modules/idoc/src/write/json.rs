//! Writes an IDoc as the JSON object that the server takes for the records of `wit.rs`, and several as an array.
//! What XML holds beyond the definition is kept, so a typed function refuses it by name and nothing is lost.

use std::collections::BTreeMap;
use std::fmt::Write;

use tidegate_guest::log;

use super::Writer;
use crate::catalogue::Catalogue;
use crate::definition::Layout;
use crate::idoc::CONTROL;
use crate::names;
use crate::tree::{Idoc, Segment};

#[derive(Default)]
pub struct Json {
    count: usize,
}

impl Writer for Json {
    fn write(&mut self, idoc: &Idoc, catalogue: &Catalogue, out: &mut String) -> Result<(), String> {
        let (definition, undefined) = (catalogue.find(&idoc.type_name)?, Layout::default());
        self.count += 1;
        match self.count {
            1 if definition.is_none() => log!("{} is not defined, so each segment is an array", idoc.type_name),
            1 => {}
            2 => *out = format!("[{out},"),
            _ => out.push(','),
        }
        out.push('{');
        push_key(out, CONTROL);
        write(&idoc.control, &Layout::control(), out)?;
        write_children(&idoc.segments, definition.as_ref().map_or(&undefined, |found| &found.idoc), out)?;
        out.push('}');
        Ok(())
    }

    fn finish(&self, out: &mut String) {
        if self.count > 1 {
            out.push(']');
        }
    }
}

fn write(segment: &Segment, layout: &Layout, out: &mut String) -> Result<(), String> {
    out.push('{');
    let mut next = 0;
    for (name, value) in &segment.fields {
        if let Some(index) = layout.find_field(name, next) {
            push_key(out, layout.fields()[index].key());
            next = index + 1;
        } else if layout.child(name).is_some() {
            return Err(segment.field_error(name, "the definition has a segment of this name, not a field"));
        } else {
            push_key(out, &names::to_sap(name));
        }
        push_string(out, value);
    }
    write_children(&segment.children, layout, out)?;
    out.push('}');
    Ok(())
}

fn write_children(children: &[Segment], parent: &Layout, out: &mut String) -> Result<(), String> {
    let mut groups: BTreeMap<&str, Vec<&Segment>> = BTreeMap::new();
    for child in children {
        groups.entry(&child.name).or_default().push(child);
    }
    for layout in &parent.children {
        match (&groups.remove(&*layout.name).unwrap_or_default()[..], layout.repeats) {
            (group, true) => write_array(&layout.key, group, layout, out)?,
            ([], false) => {}
            ([only], false) => {
                push_key(out, &layout.key);
                write(only, layout, out)?;
            }
            ([_, second, ..], false) => return Err(second.error("the definition allows it only once here")),
        }
    }
    for (name, group) in groups {
        if parent.find_field(name, 0).is_some() {
            return Err(group[0].error("the definition has a field of this name, not a segment"));
        }
        write_array(&names::to_sap(name), &group, &Layout::default(), out)?;
    }
    Ok(())
}

fn write_array(key: &str, segments: &[&Segment], layout: &Layout, out: &mut String) -> Result<(), String> {
    push_key(out, key);
    out.push('[');
    for segment in segments {
        if !out.ends_with('[') {
            out.push(',');
        }
        write(segment, layout, out)?;
    }
    out.push(']');
    Ok(())
}

/// Names have no character that JSON escapes.
fn push_key(out: &mut String, key: &str) {
    out.push_str(if out.ends_with('{') { "\"" } else { ",\"" });
    out.push_str(key);
    out.push_str("\":");
}

fn push_string(out: &mut String, text: &str) {
    if text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        _ = write!(out, "{}", serde_json::Value::from(text));
    } else {
        out.extend(["\"", text, "\""]);
    }
}
