//! What an IDoc type is made of, and its form as a table row: a line for each segment, in the order of the tree.
//! Each fresh instance loads the row again, so a segment's fields are parsed only once a document has that segment.

mod we60;
mod xsd;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::rc::Rc;

use crate::idoc::{CONTROL, CONTROL_FIELDS, DATA_WIDTH};
use crate::names::{self, Keys};
use crate::text::content;

/// A data record's fields follow its header.
pub const HEADER_WIDTH: usize = 63;
pub const MAX_SEGNUM: usize = 999_999;
/// Each level is an array and an object in JSON, of which the server takes 64.
const MAX_DEPTH: usize = 30;
const MAX_SEGMENTS: usize = 999;
const ROW_FORMAT: &str = "1";

pub struct Definition {
    pub name: String,
    pub basic_type: String,
    /// Has no fields. Its children are the segments of the top level.
    pub idoc: Layout,
}

/// A segment type, at its place in the tree.
#[derive(Default)]
pub struct Layout {
    pub name: Rc<str>,
    pub key: String,
    /// What a flat file calls it.
    pub flat_name: String,
    /// For HLEVEL.
    pub level: usize,
    pub repeats: bool,
    pub children: Vec<Layout>,
    stored_fields: String,
    fields: OnceCell<Vec<Field>>,
}

pub struct Field {
    pub name: Rc<str>,
    /// Its name in JSON, if that is another.
    key: Option<String>,
    /// The unused characters before it.
    pub gap: usize,
    pub width: usize,
}

/// A segment as an importer finds it, with SAP's names and nothing checked.
#[derive(Default)]
struct Draft {
    name: String,
    flat_name: Option<String>,
    level: Option<usize>,
    repeats: bool,
    /// Name, gap and width.
    fields: Vec<(String, usize, usize)>,
    children: Vec<Draft>,
}

pub fn import(text: &str) -> Result<Vec<Definition>, String> {
    if content(text).starts_with('<') { xsd::import(text) } else { we60::import(text) }
}

impl Definition {
    fn new(name: &str, basic_type: &str, segments: Vec<Draft>) -> Result<Self, String> {
        names::check(name).and(names::check(basic_type)).map_err(|error| format!("the IDoc type {error}"))?;
        let mut keys = Keys::default();
        keys.add(CONTROL);
        let children = Layout::all(segments, 1, &mut keys).map_err(|error| format!("IDoc type {name}, {error}"))?;
        let idoc = Layout { children, ..Layout::default() };
        if !(1..=MAX_SEGMENTS).contains(&idoc.descendants()) {
            return Err(format!("IDoc type {name} has {} segments, not 1 to {MAX_SEGMENTS}", idoc.descendants()));
        }
        Ok(Self { name: name.into(), basic_type: basic_type.into(), idoc })
    }

    pub fn to_row(&self) -> String {
        let mut row = format!("{ROW_FORMAT} {} {}\n", self.name, self.basic_type);
        self.idoc.write_children(1, &mut row);
        row
    }

    pub fn from_row(row: &str) -> Option<Self> {
        let mut lines = row.lines();
        let (name, basic_type) = lines.next()?.strip_prefix(ROW_FORMAT)?.trim_start().split_once(' ')?;
        let mut idoc = Layout::default();
        for line in lines {
            let mut words = line.splitn(7, ' ');
            let mut next = || words.next();
            let depth = next()?.parse().ok().filter(|&depth| depth <= MAX_DEPTH)?;
            let parent = (1..depth).try_fold(&mut idoc, |parent, _| parent.children.last_mut())?;
            parent.children.push(Layout {
                name: next()?.into(),
                key: next()?.into(),
                flat_name: next()?.into(),
                level: next()?.parse().ok()?,
                repeats: next()? == "many",
                stored_fields: next()?.into(),
                fields: OnceCell::new(),
                children: Vec::new(),
            });
        }
        Some(Self { name: name.into(), basic_type: basic_type.into(), idoc })
    }
}

impl Layout {
    pub fn control() -> Rc<Self> {
        thread_local!(static LAYOUT: Rc<Layout> = {
            let fields = CONTROL_FIELDS.map(|(name, width)| Field { name: name.into(), key: None, gap: 0, width });
            let fields = Vec::from(fields).into();
            Rc::new(Layout { name: CONTROL.into(), key: CONTROL.into(), fields, ..Layout::default() })
        });
        LAYOUT.with(Rc::clone)
    }

    pub fn fields(&self) -> &[Field] {
        self.fields.get_or_init(|| self.stored_fields.split(' ').filter_map(Field::parse).collect())
    }

    /// The index of the field `name`. Fields mostly come in order, so the search starts at `from`.
    pub fn find_field(&self, name: &str, from: usize) -> Option<usize> {
        let fields = self.fields();
        (from..fields.len()).chain(0..from).find(|&index| &*fields[index].name == name)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| &*child.name == name)
    }

    pub fn descendants(&self) -> usize {
        self.children.iter().map(|child| 1 + child.descendants()).sum()
    }

    fn all(drafts: Vec<Draft>, depth: usize, keys: &mut Keys) -> Result<Vec<Self>, String> {
        check_names(drafts.iter().map(|draft| &*draft.name)).map_err(|error| format!("segment {error}"))?;
        drafts.into_iter().map(|draft| Self::new(draft, depth, keys)).collect()
    }

    fn new(draft: Draft, depth: usize, sibling_keys: &mut Keys) -> Result<Self, String> {
        let flat_name = draft.flat_name.clone().unwrap_or_else(|| draft.name.clone());
        let level = draft.level.unwrap_or(depth);
        draft.check(&flat_name, level).map_err(|error| format!("segment {}: {error}", draft.name))?;
        let (name, mut keys) = (names::to_xml(&draft.name), Keys::default());
        let stored = draft.fields.iter().map(|(name, gap, width)| {
            let name = names::to_xml(name);
            let key = Some(keys.add(&name)).filter(|key| *key != name).unwrap_or_default();
            let gap = if *gap == 0 { String::new() } else { gap.to_string() };
            format!("{name},{width},{key},{gap}").trim_end_matches(',').to_owned()
        });
        Ok(Self {
            stored_fields: stored.collect::<Vec<_>>().join(" "),
            children: Self::all(draft.children, depth + 1, &mut keys)?,
            key: sibling_keys.add(&name),
            name: name.into(),
            flat_name,
            level,
            repeats: draft.repeats,
            fields: OnceCell::new(),
        })
    }

    fn write_children(&self, depth: usize, row: &mut String) {
        for child in &self.children {
            let Self { name, key, flat_name, level, stored_fields, .. } = child;
            let count = if child.repeats { "many" } else { "one" };
            _ = writeln!(row, "{depth} {name} {key} {flat_name} {level} {count} {stored_fields}");
            child.write_children(depth + 1, row);
        }
    }
}

impl Field {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.name)
    }

    fn parse(stored: &str) -> Option<Self> {
        let mut parts = stored.split(',');
        let (name, width) = (parts.next()?.into(), parts.next()?.parse::<u16>().ok()?.into());
        let key = parts.next().filter(|key| !key.is_empty()).map(String::from);
        Some(Self { name, width, key, gap: parts.next().map_or(Ok(0), str::parse::<u16>).ok()?.into() })
    }
}

impl Draft {
    fn check(&self, flat_name: &str, level: usize) -> Result<(), String> {
        const ROOM: usize = DATA_WIDTH - HEADER_WIDTH;
        names::check(flat_name)?;
        if [&self.name, flat_name].iter().any(|name| name.starts_with(CONTROL)) {
            return Err("the name is that of the control record".into());
        }
        if level > 99 {
            return Err(format!("the level {level} does not fit HLEVEL"));
        }
        let mut end = 0usize;
        for (name, gap, width) in &self.fields {
            names::check(name)?;
            end = end.saturating_add(*gap).saturating_add(*width);
            if *width == 0 || end > ROOM {
                return Err(format!("field {name} has no length, or ends past the {ROOM} characters of a segment"));
            }
        }
        let fields = self.fields.iter().map(|(name, ..)| &**name);
        check_names(fields.chain(self.children.iter().map(|child| &*child.name)))
    }
}

fn check_names<'a>(members: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for name in members {
        names::check(name)?;
        if !seen.insert(name) {
            return Err(format!("{name} is listed twice"));
        }
    }
    Ok(())
}
