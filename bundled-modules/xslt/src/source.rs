//! Parses XML text, and brings a document into the shape that XPath expects.

use std::ops::RangeInclusive;

use uppsala::{Document, NodeId, NodeKind, Parser};

use crate::Result;
use crate::sheet::Sheet;

pub const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
pub const XML: &str = "http://www.w3.org/XML/1998/namespace";

/// Unicode keeps these for a program's own use. The rewritten stylesheet uses them as marks in text.
pub const RESERVED: RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

pub fn is_blank(text: &str) -> bool {
    text.trim_start_matches(SPACE).is_empty()
}

/// Blanks out the byte-order mark and the declaration, whose encoding no longer holds. Lines keep their numbers.
pub fn without_declaration(text: &str) -> String {
    let text = text.trim_start_matches('\u{FEFF}');
    let declaration = text.trim_start_matches(SPACE).strip_prefix("<?xml").filter(|rest| rest.starts_with(SPACE));
    let rest = declaration.and_then(|rest| rest.split_once("?>")).map_or(text, |(_, rest)| rest);
    "\n".repeat(text[..text.len() - rest.len()].matches('\n').count()) + rest
}

/// The parser reads no external entities, and bounds the nesting of elements and the expansion of entities.
pub fn parse(text: &str) -> Result<Document<'_>> {
    let document = Parser::new().parse(text).map_err(|error| error.to_string())?;
    let doctype = document.doctype.as_deref().unwrap_or("");
    if doctype.contains("<!ATTLIST") {
        return Err("`<!ATTLIST` is not supported, as its defaults would not be applied".into());
    }
    if doctype.split("<!ENTITY").skip(1).any(holds_markup) {
        return Err("an `<!ENTITY` that holds markup is not supported".into());
    }
    texts(&document).try_for_each(check_characters)?;
    Ok(document)
}

/// The parser would take markup in an entity's value for text.
fn holds_markup(declaration: &str) -> bool {
    let quoted = declaration.trim_start_matches(|c| c != '"' && c != '\'');
    let value = quoted.chars().next().and_then(|quote| quoted.split(quote).nth(1)).unwrap_or("").to_lowercase();
    ["<", "&#60;", "&#x3c;", "&#38;", "&#x26;"].iter().any(|start| value.contains(start))
}

pub fn check_characters(text: &str) -> Result {
    let is_barred =
        |c: &char| RESERVED.contains(c) || matches!(c, '\u{FFFE}' | '\u{FFFF}') || (*c < ' ' && !SPACE.contains(c));
    text.chars().find(is_barred).map_or(Ok(()), |c| Err(format!("the character U+{:04X} is not allowed", c as u32)))
}

/// Every text and attribute value.
pub fn texts<'d>(document: &'d Document) -> impl Iterator<Item = &'d str> {
    document.descendants(document.root()).into_iter().flat_map(|node| {
        let attributes = document.element(node).into_iter().flat_map(|element| &element.attributes);
        attributes.map(|attribute| &*attribute.value).chain(text_of(document, node))
    })
}

pub fn text_of<'d>(document: &'d Document, node: NodeId) -> Option<&'d str> {
    match document.node_kind(node)? {
        NodeKind::Text(text) | NodeKind::CData(text) => Some(text),
        _ => None,
    }
}

/// Joins neighbouring texts and CDATA sections, and applies `xsl:strip-space`.
pub fn tidy(document: &mut Document, parent: NodeId, sheet: &Sheet, inherited_preserve: bool) {
    let preserve = document.get_attribute_ns(parent, XML, "space").map_or(inherited_preserve, |how| how == "preserve");
    let strip = document.element(parent).is_none_or(|element| {
        !preserve && sheet.strips(element.name.namespace_uri.as_deref().unwrap_or(""), &element.name.local_name)
    });
    let children: Vec<_> = document.children_iter(parent).map(|c| (c, text_of(document, c).is_some())).collect();
    for run in children.chunk_by(|(_, a_is_text), (_, b_is_text)| *a_is_text && *b_is_text) {
        let (first, is_text) = run[0];
        if !is_text {
            if document.element(first).is_some() {
                tidy(document, first, sheet, preserve);
            }
            continue;
        }
        let text: String = run.iter().filter_map(|(node, _)| text_of(document, *node)).collect();
        let goes = text.is_empty() || (strip && is_blank(&text));
        if goes || run.len() > 1 {
            if !goes {
                let joined = document.create_text(text);
                document.insert_before(parent, joined, first);
            }
            run.iter().for_each(|(node, _)| document.detach(*node));
        }
    }
}
