//! Walks an XML document from tag to tag, with entities resolved and namespaces ignored, and builds no tree.

use std::borrow::Cow;
use std::fmt::Display;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::text::{content, excerpt, line_at};

const MAX_DEPTH: usize = 256;

pub struct Element<'a>(BytesStart<'a>);

impl Element<'_> {
    /// The name without its prefix.
    pub fn name(&self) -> &str {
        self.0.local_name().into_inner()
    }

    pub fn full_name(&self) -> &str {
        self.0.name().into_inner()
    }

    /// Each attribute's full name and value.
    pub fn attributes(&self) -> impl Iterator<Item = Result<(&str, Cow<'_, str>), String>> {
        self.0.attributes().map(|attribute| {
            let bad = |error: &dyn Display| format!("an attribute of {} is malformed: {error}", excerpt(self.name()));
            let attribute = attribute.map_err(|error| bad(&error))?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| bad(&error))?;
            Ok((attribute.key.into_inner(), value))
        })
    }

    pub fn attribute(&self, name: &str) -> Result<Option<Cow<'_, str>>, String> {
        for attribute in self.attributes() {
            let (full_name, value) = attribute?;
            if local(full_name) == name && !full_name.starts_with("xmlns:") {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}

pub struct Cursor<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    depth: usize,
}

impl<'a> Cursor<'a> {
    /// Enters the root element.
    pub fn open(text: &'a str) -> Result<(Self, Element<'a>), String> {
        if !content(text).starts_with('<') {
            return Err(format!("the document is not XML: it starts with {}", excerpt(content(text))));
        }
        let text = text.trim_start_matches('\u{feff}');
        let mut cursor = Self { text, reader: Reader::from_str(text), depth: 0 };
        cursor.reader.config_mut().expand_empty_elements = true;
        let root = cursor.child()?.ok_or("the XML has no element")?;
        Ok((cursor, root))
    }

    /// Passes the next tag. Gives the text before it, and the element if the tag opens one.
    pub fn step(&mut self) -> Result<(Cow<'a, str>, Option<Element<'a>>), String> {
        let mut text = Cow::Borrowed("");
        loop {
            let event = self.reader.read_event().map_err(|error| self.malformed(error))?;
            let piece = match event {
                Event::Start(_) if self.depth == MAX_DEPTH => {
                    return Err(self.error(format!("the XML is nested more than {MAX_DEPTH} deep")));
                }
                Event::Start(start) => {
                    self.depth += 1;
                    return Ok((text, Some(Element(start))));
                }
                Event::Eof if self.depth > 0 => return Err(self.error("the XML ends before its elements are closed")),
                Event::End(_) | Event::Eof => {
                    self.depth = self.depth.saturating_sub(1);
                    return Ok((text, None));
                }
                Event::Text(piece) => piece.xml10_content(),
                Event::CData(piece) => piece.xml10_content(),
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|error| self.malformed(error))? {
                    Some(letter) => Cow::Owned(letter.into()),
                    None => quick_xml::escape::resolve_xml_entity(&name)
                        .ok_or_else(|| self.error(format!("the entity {} is not one of XML's own", excerpt(&name))))?
                        .into(),
                },
                _ => continue,
            };
            if text.is_empty() { text = piece } else { text.to_mut().push_str(&piece) }
        }
    }

    /// Enters the next child, or leaves the current element if it has no more. Text between children is an error.
    pub fn child(&mut self) -> Result<Option<Element<'a>>, String> {
        let (text, element) = self.step()?;
        self.expect_blank(&text)?;
        Ok(element)
    }

    pub fn expect_blank(&self, text: &str) -> Result<(), String> {
        match text.trim_ascii() {
            "" => Ok(()),
            text => Err(self.error(format!("the text {} stands where only elements belong", excerpt(text)))),
        }
    }

    /// Leaves the current element, and gives all the text that was left in it.
    pub fn rest(&mut self) -> Result<String, String> {
        let (depth, mut text) = (self.depth.max(1), String::new());
        while self.depth >= depth {
            text.push_str(&self.step()?.0);
        }
        Ok(text)
    }

    /// How many elements are open.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The text up to the cursor.
    pub fn passed(&self) -> &'a str {
        self.text.get(..self.reader.buffer_position() as usize).unwrap_or(self.text)
    }

    /// Puts the current line before `message`.
    pub fn error(&self, message: impl Display) -> String {
        format!("line {}: {message}", line_at(self.text, self.passed().len()))
    }

    fn malformed(&self, error: quick_xml::Error) -> String {
        let cause: String = error.to_string().chars().filter(|letter| !letter.is_control()).take(200).collect();
        self.error(format!("the XML is malformed: {cause}"))
    }
}

pub fn local(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

/// Appends `text` as character data. Fails with the first character that XML cannot carry.
pub fn push_escaped(out: &mut String, text: &str) -> Result<(), char> {
    let mut done = 0;
    for (at, byte) in text.bytes().enumerate() {
        let entity = match byte {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'\r' => "&#13;",
            b'\t' | b'\n' => continue,
            ..b' ' => return Err(byte.into()),
            0xEF if text[at..].starts_with('\u{fffe}') => return Err('\u{fffe}'),
            0xEF if text[at..].starts_with('\u{ffff}') => return Err('\u{ffff}'),
            _ => continue,
        };
        out.push_str(&text[done..at]);
        out.push_str(entity);
        done = at + 1;
    }
    out.push_str(&text[done..]);
    Ok(())
}
