//! Reads what `to-json` writes, and what the server writes for the generated WIT types: any letter case, and nulls.
//! It takes one level apart at a time, which keeps each value's place and builds no JSON tree.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Visit;
use crate::catalogue::Catalogue;
use crate::definition::Layout;
use crate::idoc::CONTROL;
use crate::names::letters;
use crate::tree::{Idoc, Place, Segment};

type Members<'a> = Vec<(String, &'a RawValue)>;

pub fn read<'a>(text: &'a str, catalogue: &Catalogue, visit: Visit<'_, 'a>) -> Result<(), String> {
    let document = Document(text);
    for value in items(serde_json::from_str(text).map_err(malformed)?)? {
        let mut whole = Segment::new("IDOC".into(), document.place(value));
        let mut members = members(value, &whole)?;
        let control = members.iter().position(|(key, _)| is_same(key, CONTROL));
        let control = control.ok_or_else(|| whole.place.error("the IDoc has no control record EDI_DC40"))?;
        let idoc = Idoc::new(document.segment(members.remove(control).1, &Layout::control())?, None)?;
        let definition = catalogue.require(&idoc.type_name).map_err(|error| whole.place.error(&error))?;
        document.fill(&mut whole, members, &definition.idoc)?;
        visit(Idoc { segments: whole.children, ..idoc })?;
    }
    Ok(())
}

struct Document<'a>(&'a str);

impl<'a> Document<'a> {
    fn place(&self, value: &RawValue) -> Place<'a> {
        Place::After(&self.0[..value.get().as_ptr().addr() - self.0.as_ptr().addr()])
    }

    fn segment(&self, value: &'a RawValue, layout: &Layout) -> Result<Segment<'a>, String> {
        let mut segment = Segment::new(layout.name.clone(), self.place(value));
        let members = members(value, &segment)?;
        self.fill(&mut segment, members, layout)?;
        Ok(segment)
    }

    /// An object's keys have no order, so fields and segments take that of the definition.
    fn fill(&self, segment: &mut Segment<'a>, members: Members<'a>, layout: &Layout) -> Result<(), String> {
        let (fields, children) = (layout.fields(), &layout.children);
        let keys = || fields.iter().map(|field| field.key()).chain(children.iter().map(|child| &*child.key));
        let mut values = vec![None; fields.len() + children.len()];
        for (key, value) in members.into_iter().filter(|(_, value)| value.get() != "null") {
            let index = keys().position(|known| is_same(known, &key));
            let index =
                index.ok_or_else(|| segment.field_error(&key, "the definition has no such field or segment"))?;
            if values[index].replace(value).is_some() {
                return Err(segment.field_error(&key, "it is given twice"));
            }
        }
        for (field, value) in fields.iter().zip(&values).filter_map(|(field, value)| Some((field, (*value)?))) {
            let text = match value.get().as_bytes() {
                [b'-' | b'0'..=b'9', ..] => Ok(value.get().into()),
                _ => serde_json::from_str::<String>(value.get()).map(Into::into),
            };
            let text = text.map_err(|_| segment.field_error(&field.name, "it is not a string or a number"))?;
            segment.add_field(&field.name, text);
        }
        for (child, value) in children.iter().zip(&values[fields.len()..]) {
            for item in value.map(items).transpose()?.unwrap_or_default() {
                segment.children.push(self.segment(item, child)?);
            }
        }
        Ok(())
    }
}

fn is_same(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

fn malformed(error: serde_json::Error) -> String {
    format!("the JSON is malformed: {error}")
}

/// The items of an array, or else the value itself.
fn items(value: &RawValue) -> Result<Vec<&RawValue>, String> {
    if value.get().starts_with('[') { serde_json::from_str(value.get()).map_err(malformed) } else { Ok(vec![value]) }
}

/// A map would hide a key that is given twice.
fn members<'a>(value: &'a RawValue, of: &Segment) -> Result<Members<'a>, String> {
    struct Pairs;

    impl<'a> Visitor<'a> for Pairs {
        type Value = Members<'a>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    serde_json::Deserializer::from_str(value.get()).deserialize_map(Pairs).map_err(|_| of.error("it is not an object"))
}
