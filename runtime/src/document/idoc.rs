//! Finds the IDocs in a flat file or in IDoc-XML and reads their control records, for which no definition is needed.

use std::collections::BTreeMap;

use super::text::{content, excerpt};
use super::xml::{Cursor, Element, push_escaped};

pub const CONTROL: &str = "EDI_DC40";
pub const CONTROL_WIDTH: usize = 524;
pub const DATA_WIDTH: usize = 1063;
pub const SEGMENT_NAME_WIDTH: usize = 30;
pub const XML_DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

/// The fields of the control record, in order, with their widths in characters.
#[rustfmt::skip]
pub const CONTROL_FIELDS: [(&str, usize); 36] = [
    ("TABNAM", 10), ("MANDT", 3), ("DOCNUM", 16), ("DOCREL", 4), ("STATUS", 2), ("DIRECT", 1), ("OUTMOD", 1),
    ("EXPRSS", 1), ("TEST", 1), ("IDOCTYP", 30), ("CIMTYP", 30), ("MESTYP", 30), ("MESCOD", 3), ("MESFCT", 3),
    ("STD", 1), ("STDVRS", 6), ("STDMES", 6), ("SNDPOR", 10), ("SNDPRT", 2), ("SNDPFC", 2), ("SNDPRN", 10),
    ("SNDSAD", 21), ("SNDLAD", 70), ("RCVPOR", 10), ("RCVPRT", 2), ("RCVPFC", 2), ("RCVPRN", 10), ("RCVSAD", 21),
    ("RCVLAD", 70), ("CREDAT", 8), ("CRETIM", 6), ("REFINT", 14), ("REFGRP", 14), ("REFMES", 14), ("ARCKEY", 70),
    ("SERIAL", 20),
];

/// Each IDoc of a split repeats the root's tag, so these two bound what a split adds to its input.
const MAX_IDOCS: usize = 100_000;
const MAX_ROOT_TAG_BYTES: usize = 1024;
/// How much of a document `is_idoc` reads.
const GLANCE_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Idoc {
    /// A whole document in the format that the IDoc came in, the same whatever its line ends, padding and indentation.
    pub text: String,
    /// The control record's fields that are not blank.
    control: Vec<(&'static str, String)>,
}

impl Idoc {
    /// A field of the control record, unless it is blank.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.control.iter().find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The sender and number, by which a resent IDoc is known in either format. An IDoc with no number has none.
    pub fn identity(&self) -> Option<String> {
        let number = self.field("DOCNUM").map(|number| number.trim_start_matches('0')).filter(|it| !it.is_empty())?;
        let sender = ["MANDT", "SNDPOR", "SNDPRT", "SNDPRN"].map(|name| self.field(name).unwrap_or_default());
        let parts = sender.into_iter().chain([number]).map(|part| part.replace('%', "%25").replace(':', "%3A"));
        Some(parts.collect::<Vec<_>>().join(":"))
    }

    fn note(&mut self, name: &str, value: &str) {
        if let Some(name) = control_field(name).filter(|name| !value.trim().is_empty() && self.field(name).is_none()) {
            self.control.push((name, value.trim().into()));
        }
    }
}

/// The control record's own spelling of `name`.
pub fn control_field(name: &str) -> Option<&'static str> {
    CONTROL_FIELDS.iter().map(|(field, _)| *field).find(|field| field.eq_ignore_ascii_case(name))
}

pub fn is_idoc(text: &str) -> bool {
    let text = content(text);
    let starts_with_control = |mut xml: IdocXml| -> Result<bool, String> {
        Ok(xml.next_idoc()?.is_some() && xml.cursor.child()?.is_some_and(|first| is_control(first.name())))
    };
    let glance = &text[..text.floor_char_boundary(GLANCE_BYTES)];
    text.starts_with(CONTROL) || IdocXml::open(glance).and_then(starts_with_control) == Ok(true)
}

/// Gives at least one IDoc.
pub fn split(text: &str) -> Result<Vec<Idoc>, String> {
    let idocs = if content(text).starts_with('<') { split_xml(text) } else { split_flat(text) }?;
    if idocs.is_empty() { Err("the document holds no IDoc".into()) } else { Ok(idocs) }
}

fn add(idocs: &mut Vec<Idoc>, idoc: Idoc) -> Result<(), String> {
    idocs.push(idoc);
    if idocs.len() > MAX_IDOCS { Err(format!("the document holds more than {MAX_IDOCS} IDocs")) } else { Ok(()) }
}

fn split_flat(text: &str) -> Result<Vec<Idoc>, String> {
    let mut idocs = Vec::new();
    for_each_record(text, |record| {
        if record.is_control() {
            let (mut idoc, mut rest) = (Idoc::default(), record.text);
            for (name, width) in CONTROL_FIELDS {
                idoc.note(name, take(&mut rest, width));
            }
            add(&mut idocs, idoc)?;
        }
        if let Some(idoc) = idocs.last_mut() {
            idoc.text.extend([record.text, "\n"]);
        }
        Ok(())
    })?;
    Ok(idocs)
}

/// One record of a flat file, without its padding on the right.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub text: &'a str,
    line: usize,
    /// Its number in the line, where records follow each other with no line ends.
    in_line: Option<usize>,
}

impl<'a> Record<'a> {
    pub fn is_control(&self) -> bool {
        self.text.starts_with(CONTROL)
    }

    pub fn segment_name(&self) -> &'a str {
        unpadded(take(&mut { self.text }, SEGMENT_NAME_WIDTH))
    }

    /// Puts the record's place before `message`.
    pub fn error(&self, message: &str) -> String {
        match self.in_line {
            Some(number) => format!("line {}, record {number}: {message}", self.line),
            None => format!("line {}: {message}", self.line),
        }
    }

    fn check(&self, first: bool) -> Result<(), String> {
        let name = self.segment_name();
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_/-".contains(&byte));
        let expected = match self.is_control() {
            true => return Ok(()),
            false if first => "an IDoc starts with the control record EDI_DC40",
            false if is_name => return Ok(()),
            false if self.in_line.is_some() => "the record before is too long, or this one should start with a name",
            false => "a data record starts with its segment's name",
        };
        Err(self.error(&format!("{expected}, not with {}", excerpt(self.text))))
    }
}

/// Visits the records of a flat file, of which the first is sure to be a control record.
pub fn for_each_record<'a>(
    text: &'a str,
    mut visit: impl FnMut(Record<'a>) -> Result<(), String>,
) -> Result<(), String> {
    // DOS editors end a file with Ctrl-Z.
    let (mut unread, mut line, mut first) = (text.trim_end_matches('\x1a'), 0, true);
    while !unread.is_empty() {
        let (whole, after) = unread.split_at(memchr::memchr2(b'\n', b'\r', unread.as_bytes()).unwrap_or(unread.len()));
        unread = after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default();
        line += 1;
        // Files that were joined have a byte-order mark before each part.
        let mut rest = unpadded(whole.trim_start_matches('\u{feff}'));
        let (may_be_packed, mut count) = (rest.starts_with(CONTROL), 0);
        while !content(rest).is_empty() {
            let width = if rest.starts_with(CONTROL) { CONTROL_WIDTH } else { DATA_WIDTH };
            let text = unpadded(take(&mut rest, width));
            count += 1;
            let record = Record { text, line, in_line: (count > 1).then_some(count) };
            record.check(std::mem::take(&mut first))?;
            if !rest.is_empty() && !may_be_packed {
                let name = record.segment_name();
                return Err(record.error(&format!("segment {name} is longer than {DATA_WIDTH} characters")));
            }
            visit(record)?;
        }
    }
    Ok(())
}

/// Cuts up to `width` characters off the front of `text`.
pub fn take<'a>(text: &mut &'a str, width: usize) -> &'a str {
    let mut end = width.min(text.len());
    if !text.as_bytes()[..end].is_ascii() {
        end = text.char_indices().nth(width).map_or(text.len(), |(at, _)| at);
    }
    let front;
    (front, *text) = text.split_at(end);
    front
}

/// `text` without the spaces on its right, which are most of a flat file and so are passed eight at a time.
pub fn unpadded(text: &str) -> &str {
    let mut bytes = text.as_bytes();
    while let Some((front, b"        ")) = bytes.split_last_chunk() {
        bytes = front;
    }
    while let [front @ .., b' '] = bytes {
        bytes = front;
    }
    &text[..bytes.len()]
}

/// Whether an XML element of this name is a control record.
pub fn is_control(name: &str) -> bool {
    matches!(name, CONTROL | "EDI_DC40_U")
}

/// IDoc-XML, bare or as the body of a SOAP envelope.
pub struct IdocXml<'a> {
    pub cursor: Cursor<'a>,
    pub root: Element<'a>,
    envelope: Vec<Element<'a>>,
}

impl<'a> IdocXml<'a> {
    pub fn open(text: &'a str) -> Result<Self, String> {
        let (mut cursor, root) = Cursor::open(text)?;
        if root.name() != "Envelope" {
            return Ok(Self { cursor, root, envelope: Vec::new() });
        }
        while let Some(part) = cursor.child()? {
            if part.name() == "Body" {
                let inner = cursor.child()?.ok_or_else(|| cursor.error("the SOAP body is empty"))?;
                return Ok(Self { cursor, root: inner, envelope: vec![root, part] });
            }
            cursor.rest()?;
        }
        Err(cursor.error("the SOAP envelope has no body"))
    }

    /// Enters the next `IDOC` element. After the last, checks that nothing follows the root.
    pub fn next_idoc(&mut self) -> Result<Option<Element<'a>>, String> {
        let mut next = self.cursor.child()?;
        if next.as_ref().is_some_and(|element| element.name() == "IDOC") {
            return Ok(next);
        }
        for _ in 0..=self.envelope.len() {
            next = if next.is_none() { self.cursor.child()? } else { next };
        }
        let Some(stray) = next else { return Ok(None) };
        let name = excerpt(stray.name());
        Err(self.cursor.error(format!("IDoc-XML is one root that holds only IDOC elements, but here is {name}")))
    }

    /// The root's start tag, with the namespaces that it inherits from the envelope, SOAP's own aside.
    fn root_tag(&self) -> Result<String, String> {
        let mut attributes = BTreeMap::new();
        for attribute in self.envelope.iter().flat_map(Element::attributes) {
            let (name, value) = attribute?;
            if name.starts_with("xmlns") && !value.contains("soap/envelope") && !value.contains("soap-envelope") {
                attributes.insert(name, value);
            }
        }
        attributes.extend(self.root.attributes().collect::<Result<Vec<_>, _>>()?);
        let mut tag = String::new();
        push_start_tag(&mut tag, self.root.full_name(), attributes.into_iter().map(Ok))?;
        if tag.len() > MAX_ROOT_TAG_BYTES {
            return Err(format!("the root's start tag is longer than {MAX_ROOT_TAG_BYTES} bytes"));
        }
        Ok(tag)
    }
}

fn split_xml(text: &str) -> Result<Vec<Idoc>, String> {
    let (mut xml, mut idocs) = (IdocXml::open(text)?, Vec::new());
    let root_tag = xml.root_tag().map_err(|error| xml.cursor.error(error))?;
    while let Some(element) = xml.next_idoc()? {
        let mut idoc = Idoc { text: [XML_DECLARATION, &root_tag].concat(), control: Vec::new() };
        if !copy(&mut xml.cursor, &element, false, &mut idoc)? {
            return Err(xml.cursor.error(format!("IDoc {} has no control record EDI_DC40", idocs.len() + 1)));
        }
        idoc.text.extend(["</", xml.root.full_name(), ">\n"]);
        add(&mut idocs, idoc)?;
    }
    Ok(idocs)
}

/// Copies an element with no indentation or padding, and tells whether a child was the control record.
fn copy(cursor: &mut Cursor, element: &Element, in_control: bool, idoc: &mut Idoc) -> Result<bool, String> {
    push_start_tag(&mut idoc.text, element.full_name(), element.attributes()).map_err(|error| cursor.error(error))?;
    let (text, mut child) = cursor.step()?;
    if child.is_some() {
        cursor.expect_blank(&text)?;
    } else if !text.trim_ascii().is_empty() {
        push_escaped(&mut idoc.text, unpadded(&text)).map_err(|letter| {
            cursor.error(format!("{} holds {letter:?}, which XML cannot carry", excerpt(element.name())))
        })?;
        if in_control {
            idoc.note(element.name(), &text);
        }
    }
    let mut has_control = false;
    while let Some(inner) = child {
        has_control |= is_control(inner.name());
        copy(cursor, &inner, is_control(element.name()), idoc)?;
        child = cursor.child()?;
    }
    idoc.text.extend(["</", element.full_name(), ">"]);
    Ok(has_control)
}

fn push_start_tag<'a>(
    out: &mut String,
    name: &str,
    attributes: impl Iterator<Item = Result<(&'a str, std::borrow::Cow<'a, str>), String>>,
) -> Result<(), String> {
    out.extend(["<", name]);
    for attribute in attributes {
        let (name, value) = attribute?;
        out.extend([" ", name, "=\"", &quick_xml::escape::escape(value), "\""]);
    }
    out.push('>');
    Ok(())
}
