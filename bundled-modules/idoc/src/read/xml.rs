//! Reads IDoc-XML, which names its own segments and fields and so needs no definition.

use std::rc::Rc;

use super::Visit;
use crate::idoc::{IdocXml, is_control};
use crate::text::excerpt;
use crate::tree::{Idoc, Place, Segment};
use crate::xml::{Cursor, Element};

pub fn read<'a>(text: &'a str, visit: Visit<'_, 'a>) -> Result<(), String> {
    let mut xml = IdocXml::open(text)?;
    while xml.next_idoc()?.is_some() {
        let mut whole = Segment::new("IDOC".into(), Place::After(xml.cursor.passed()));
        let first = xml.cursor.child()?;
        fill(&mut xml.cursor, first, &mut whole)?;
        if let Some((field, _)) = whole.fields.first() {
            return Err(whole.field_error(field, "it stands outside any segment"));
        }
        let controls: Vec<_> = whole.children.extract_if(.., |child| is_control(&child.name)).collect();
        let Ok([control]) = <[_; 1]>::try_from(controls) else {
            return Err(whole.place.error("an IDoc needs exactly one control record EDI_DC40"));
        };
        if let Some(inner) = control.children.first() {
            return Err(inner.error("it stands inside the control record"));
        }
        visit(Idoc { segments: whole.children, ..Idoc::new(control, Some(xml.root.name()))? })?;
    }
    Ok(())
}

/// Reads the rest of a segment, of which `next` is the first child.
fn fill<'a>(cursor: &mut Cursor<'a>, mut next: Option<Element<'a>>, segment: &mut Segment<'a>) -> Result<(), String> {
    while let Some(element) = next {
        let (name, place) = (Rc::<str>::from(element.name()), Place::After(cursor.passed()));
        if !is_name(&name) {
            return Err(cursor.error(format!("{} is not the name of a segment or field", excerpt(&name))));
        }
        let is_marked = element.attribute("SEGMENT").map_err(|error| cursor.error(error))?.is_some();
        let (text, inner) = cursor.step()?;
        if is_marked || inner.is_some() {
            cursor.expect_blank(&text)?;
            let mut child = Segment::new(name, place);
            fill(cursor, inner, &mut child)?;
            segment.children.push(child);
        } else {
            segment.add_field(&name, text);
        }
        next = cursor.child()?;
    }
    segment.check_no_field_repeats()
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}
