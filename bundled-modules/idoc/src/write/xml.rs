//! Writes IDoc-XML with a line for each segment, and blank fields left out.

use super::Writer;
use crate::catalogue::Catalogue;
use crate::idoc::XML_DECLARATION;
use crate::names;
use crate::tree::{Idoc, Segment};
use crate::xml::push_escaped;

#[derive(Default)]
pub struct Xml {
    /// That of the first IDoc, which names the root.
    type_name: String,
}

impl Writer for Xml {
    fn write(&mut self, idoc: &Idoc, _: &Catalogue, out: &mut String) -> Result<(), String> {
        if self.type_name.is_empty() {
            self.type_name = idoc.type_name.clone();
            out.extend([XML_DECLARATION, "<", &names::to_xml(&self.type_name), ">\n"]);
        } else if self.type_name != idoc.type_name {
            let (first, own) = (&self.type_name, &idoc.type_name);
            return Err(idoc.control.error(format!("{own} follows {first}, but XML holds one type: split the file")));
        }
        out.push_str("<IDOC BEGIN=\"1\">\n");
        [&idoc.control].into_iter().chain(&idoc.segments).try_for_each(|segment| write(segment, out))?;
        out.push_str("</IDOC>\n");
        Ok(())
    }

    fn finish(&self, out: &mut String) {
        out.extend(["</", &names::to_xml(&self.type_name), ">\n"]);
    }
}

fn write(segment: &Segment, out: &mut String) -> Result<(), String> {
    out.extend(["<", &segment.name, " SEGMENT=\"1\">"]);
    for (name, value) in &segment.fields {
        out.push('<');
        out.push_str(name);
        out.push('>');
        push_escaped(out, value).map_err(|letter| segment.field_error(name, format!("XML cannot carry {letter:?}")))?;
        out.push_str("</");
        out.push_str(name);
        out.push('>');
    }
    if !segment.children.is_empty() {
        out.push('\n');
    }
    segment.children.iter().try_for_each(|child| write(child, out))?;
    out.extend(["</", &segment.name, ">\n"]);
    Ok(())
}
