//! Writes a definition as a WIT interface: a record for the IDoc, its control record and each segment.
//! A field is an `option<string>`; a segment is a `list` if it may repeat, and otherwise an `option`.

use std::fmt::Write;

use crate::definition::{Definition, Layout};
use crate::names::{self, Keys, to_wit};

pub fn wit(definition: &Definition) -> String {
    let mut records = Records::default();
    let name = records.new_name(&names::to_xml(&definition.name));
    let control = records.segment(&Layout::control());
    records.add(&name, vec![format!("edi-dc40: {control},")], &definition.idoc);
    format!("/// The IDoc type {}.\ninterface {name} {{{}}}\n", definition.name, records.text)
}

#[derive(Default)]
struct Records {
    text: String,
    names: Keys,
}

impl Records {
    fn new_name(&mut self, name: &str) -> String {
        to_wit(&self.names.add(name))
    }

    /// Adds the segment's record, and gives its name.
    fn segment(&mut self, layout: &Layout) -> String {
        let name = self.new_name(&layout.name);
        let fields = layout.fields().iter().map(|field| format!("{}: option<string>,", to_wit(field.key())));
        self.add(&name, fields.collect(), layout);
        name
    }

    fn add(&mut self, name: &str, mut members: Vec<String>, layout: &Layout) {
        for child in &layout.children {
            let container = if child.repeats { "list" } else { "option" };
            members.push(format!("{}: {container}<{}>,", to_wit(&child.key), self.segment(child)));
        }
        if members.is_empty() {
            members = vec!["/// WIT has no empty record.".into(), "unused: option<string>,".into()];
        }
        _ = writeln!(self.text, "\n  record {name} {{\n    {}\n  }}", members.join("\n    "));
    }
}
