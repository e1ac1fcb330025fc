//! Imports the parser export of transaction WE60: lines of a key and a value, in blocks from `BEGIN_X` to `END_X`.

use std::str::{FromStr, SplitTerminator};

use super::{Definition, Draft, HEADER_WIDTH, MAX_DEPTH};
use crate::text::{content, excerpt};

pub fn import(text: &str) -> Result<Vec<Definition>, String> {
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let (mut lines, mut definitions) = (Lines { rest: text.split_terminator(line_end), number: 0 }, Vec::new());
    while let Some((key, name)) = lines.next() {
        if key == "BEGIN_IDOC" {
            let segments = lines.block("END_IDOC", 0).map_err(|error| format!("line {}: {error}", lines.number))?;
            definitions.push(Definition::new(name, name, segments.children)?);
        }
    }
    if definitions.is_empty() {
        return Err("the definition is neither XML (an XSD or a WSDL) nor a WE60 parser export with BEGIN_IDOC".into());
    }
    Ok(definitions)
}

struct Lines<'a> {
    rest: SplitTerminator<'a, char>,
    number: usize,
}

impl<'a> Lines<'a> {
    fn next(&mut self) -> Option<(String, &'a str)> {
        let line = content(self.rest.next()?).trim_end();
        self.number += 1;
        let (key, value) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        Some((key.to_ascii_uppercase(), value.trim_start()))
    }

    /// The next line of the block that `end` closes.
    fn inside(&mut self, end: &str) -> Result<Option<(String, &'a str)>, String> {
        match self.next() {
            None => Err(format!("the export ends before {end}")),
            Some((key, _)) if key == end => Ok(None),
            Some((key, _)) if key.starts_with("END_") => Err(format!("{} stands where {end} belongs", excerpt(&key))),
            line => Ok(line),
        }
    }

    /// An IDoc, a group or a segment, which have the same keys.
    fn block(&mut self, end: &str, depth: usize) -> Result<Draft, String> {
        if depth > MAX_DEPTH {
            return Err(format!("segments are nested more than {MAX_DEPTH} deep"));
        }
        let (mut block, is_segment) = (Draft::default(), end == "END_SEGMENT");
        while let Some((key, value)) = self.inside(end)? {
            match &*key {
                "SEGMENTTYPE" => block.name = value.into(),
                "LEVEL" => block.level = Some(number(&key, value)?),
                "LOOPMAX" => block.repeats = number::<u64>(&key, value)? > 1,
                "BEGIN_FIELDS" if is_segment && block.fields.is_empty() => block.fields = self.fields()?,
                "BEGIN_SEGMENT" if !is_segment => {
                    let mut segment = self.block("END_SEGMENT", depth + 1)?;
                    if segment.name.is_empty() {
                        return Err(format!("the segment {} has no SEGMENTTYPE", excerpt(value)));
                    }
                    segment.flat_name = Some(value.into());
                    block.children.push(segment);
                }
                "BEGIN_GROUP" if !is_segment => {
                    let group = self.block("END_GROUP", depth + 1)?;
                    let mut members = group.children.into_iter();
                    let mut parent = members.next().ok_or("the group has no segment")?;
                    parent.repeats |= group.repeats;
                    parent.children.extend(members);
                    block.children.push(parent);
                }
                _ if key.starts_with("BEGIN_") => return Err(format!("{} comes before {end}", excerpt(&key))),
                _ => {}
            }
        }
        Ok(block)
    }

    fn fields(&mut self) -> Result<Vec<(String, usize, usize)>, String> {
        let mut listed: Vec<Listed> = Vec::new();
        while let Some((key, value)) = self.inside("END_FIELDS")? {
            // Releases before Unicode count bytes, which are then characters.
            match (&*key, listed.last_mut()) {
                ("NAME", _) => listed.push(Listed { name: value, ..Listed::default() }),
                ("LENGTH", Some(field)) => field.length = Some(number(&key, value)?),
                ("CHARACTER_FIRST" | "BYTE_FIRST", Some(field)) => field.first = Some(number(&key, value)?),
                ("CHARACTER_LAST" | "BYTE_LAST", Some(field)) => field.last = Some(number(&key, value)?),
                _ => {}
            }
        }
        listed.sort_by_key(|field| field.first);
        let mut free = HEADER_WIDTH + 1;
        let place = |field: Listed| {
            let (name, first) = (excerpt(field.name), usize::from(field.first.unwrap_or_default()));
            let gap = first.checked_sub(free).ok_or_else(|| {
                format!("the field {name} needs a CHARACTER_FIRST of {free} or more, to follow what is before it")
            })?;
            let width = field.last.map(|last| (usize::from(last) + 1).saturating_sub(first));
            let width = width.or(field.length.map(usize::from)).unwrap_or_default();
            free = first + width;
            Ok((field.name.into(), gap, width))
        };
        listed.into_iter().map(place).collect()
    }
}

#[derive(Default)]
struct Listed<'a> {
    name: &'a str,
    length: Option<u16>,
    first: Option<u16>,
    last: Option<u16>,
}

fn number<T: FromStr>(key: &str, value: &str) -> Result<T, String> {
    value.parse().map_err(|_| format!("{key} is {}, which is not a number in its range", excerpt(value)))
}
