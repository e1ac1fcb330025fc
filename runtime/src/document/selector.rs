//! Picks one value out of a document: a field of an IDoc's control record, or the end of a JSON or XML path.

use std::collections::HashMap;
use std::fmt;

use serde_json::value::RawValue;

use super::idoc;
use super::text::{content, excerpt};
use super::xml::{self, Cursor};

/// The steps of an XML path that match so far are the bits of a `u64`.
const MAX_STEPS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    source: String,
    path: Path,
}

#[derive(Clone, Debug, PartialEq)]
enum Path {
    Idoc(&'static str),
    Json(Vec<String>),
    Xml { steps: Vec<Step>, attribute: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
struct Step {
    /// A local name, or `*`.
    name: String,
    any_depth: bool,
}

impl Selector {
    pub fn parse(source: &str) -> Result<Self, String> {
        let source = source.trim();
        let path = match source.split_once(':') {
            _ if source.matches('/').count() > MAX_STEPS => Err(format!("it has more than {MAX_STEPS} steps")),
            Some(("idoc", field)) => idoc::control_field(field).map(Path::Idoc).ok_or_else(|| {
                format!("the control record's fields are {}", idoc::CONTROL_FIELDS.map(|(name, _)| name).join(", "))
            }),
            Some(("json", pointer)) => parse_pointer(pointer),
            Some(("xml", path)) => parse_xml_path(path),
            _ => Err("write it like idoc:SNDPRN, json:/job/id or xml:/Order/Customer".into()),
        };
        let path = path.map_err(|cause| format!("{} is not a valid path: {cause}", excerpt(source)))?;
        Ok(Self { source: source.into(), path })
    }

    /// The first match, trimmed. A blank control field and JSON's `null` are no match.
    pub fn select(&self, text: &str) -> Result<Option<String>, String> {
        let found = match &self.path {
            Path::Idoc(field) => idoc::split(text)?.first().and_then(|idoc| idoc.field(field)).map(String::from),
            Path::Json(keys) => select_json(keys, text)?,
            Path::Xml { steps, attribute } => select_xml(steps, attribute.as_deref(), text)?,
        };
        Ok(found.map(|value| value.trim().into()))
    }

    pub fn is_idoc(&self) -> bool {
        matches!(self.path, Path::Idoc(_))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.source)
    }
}

fn parse_pointer(pointer: &str) -> Result<Path, String> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err("a JSON pointer starts with /".into());
    }
    if !pointer.split('~').skip(1).all(|after| after.starts_with(['0', '1'])) {
        return Err("a JSON pointer writes ~ as ~0 and / as ~1".into());
    }
    Ok(Path::Json(pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect()))
}

fn parse_xml_path(path: &str) -> Result<Path, String> {
    let mut parts = path.strip_prefix('/').ok_or("an XML path starts with / or //")?.split('/').peekable();
    let mut steps = Vec::new();
    while parts.peek().is_some() {
        let any_depth = parts.next_if_eq(&"").is_some();
        let part = parts.next().unwrap_or_default();
        match part.strip_prefix('@') {
            Some(name) if parts.peek().is_none() && !any_depth && !steps.is_empty() => {
                return Ok(Path::Xml { steps, attribute: Some(local_name(name)?) });
            }
            Some(_) => return Err("an attribute comes last, straight after its element, as in //*/@id".into()),
            None if part == "*" => steps.push(Step { name: part.into(), any_depth }),
            None => steps.push(Step { name: local_name(part)?, any_depth }),
        }
    }
    Ok(Path::Xml { steps, attribute: None })
}

fn local_name(step: &str) -> Result<String, String> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(|letter| !letter.is_ascii() || letter.is_alphanumeric() || "_-.".contains(letter))
    };
    if step.splitn(2, ':').all(is_name) {
        return Ok(xml::local(step).into());
    }
    Err(format!("the step {} is not a name; predicates, functions and axes are not supported", excerpt(step)))
}

/// Works on raw values, so that a number keeps its digits and no tree is built.
fn select_json(keys: &[String], text: &str) -> Result<Option<String>, String> {
    let not_json = |error: serde_json::Error| format!("the document is not JSON: {error}");
    let mut value: &RawValue = serde_json::from_str(content(text)).map_err(not_json)?;
    for key in keys {
        let inner = if value.get().starts_with('{') {
            serde_json::from_str::<HashMap<String, &RawValue>>(value.get()).map_err(not_json)?.remove(key)
        } else if let (true, Ok(index)) = (value.get().starts_with('['), key.parse::<usize>()) {
            serde_json::from_str::<Vec<&RawValue>>(value.get()).map_err(not_json)?.get(index).copied()
        } else {
            None
        };
        let Some(inner) = inner else { return Ok(None) };
        value = inner;
    }
    match value.get().as_bytes() {
        b"null" => Ok(None),
        [b'"', ..] => serde_json::from_str(value.get()).map_err(not_json),
        [b'{' | b'[', ..] => Err("the path leads to an object or array, not to a single value".into()),
        _ => Ok(Some(value.get().into())),
    }
}

fn select_xml(steps: &[Step], attribute: Option<&str>, text: &str) -> Result<Option<String>, String> {
    let (mut cursor, root) = Cursor::open(text)?;
    // For each open element, bit N says that one of its children may match step N.
    let (mut open, mut next) = (vec![1u64], Some(root));
    while cursor.depth() > 0 {
        if let Some(element) = next {
            open.truncate(cursor.depth());
            let (parent, mut own) = (open.last().copied().unwrap_or_default(), 0);
            for (index, step) in steps.iter().enumerate().filter(|(index, _)| parent >> index & 1 == 1) {
                own |= u64::from(step.any_depth) << index;
                own |= u64::from(step.name == "*" || step.name == element.name()) << (index + 1);
            }
            if own >> steps.len() == 1 {
                let Some(attribute) = attribute else { return cursor.rest().map(Some) };
                if let Some(value) = element.attribute(attribute).map_err(|error| cursor.error(error))? {
                    return Ok(Some(value.into_owned()));
                }
            }
            open.push(own);
        }
        next = cursor.step()?.1;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(selector: &str, text: &str) -> Option<String> {
        Selector::parse(selector).unwrap().select(text).unwrap()
    }

    #[test]
    fn an_xml_path_finds_its_first_match_whatever_the_namespaces() {
        let text = "\u{feff}\r\n<o:Order xmlns:o='urn:o' xmlns:id='x' id='7'><Note><NO>1</NO></Note>\
            <Line/><Line n='2'/><MESSAGE><MESSAGE><X/><NO> 4 </NO></MESSAGE><NO>5</NO></MESSAGE>\
            <To>A &amp; <b><![CDATA[<ü>]]></b></To></o:Order>";
        for (selector, expected) in [
            ("xml://MESSAGE/NO", Some("4")),
            ("xml:/Order/MESSAGE/NO", Some("5")),
            ("xml:/p:Order//NO", Some("1")),
            ("xml:/Order/@id", Some("7")),
            ("xml://*/@n", Some("2")),
            ("xml:/*/To", Some("A & <ü>")),
            ("xml:/Order/Line", Some("")),
            ("xml:/Order/NO", None),
            ("xml:/NO", None),
        ] {
            assert_eq!(select(selector, text).as_deref(), expected, "{selector}");
        }
    }

    #[test]
    fn a_json_pointer_gives_scalars_as_they_are_written() {
        let text = r#"{"job": {"id": 123456789012345678901, "a/b": [true, " é "], "none": null}}"#;
        assert_eq!(select("json:/job/id", text).unwrap(), "123456789012345678901");
        assert_eq!(select("json:/job/a~1b/0", text).unwrap(), "true");
        assert_eq!(select("json:/job/a~1b/1", text).unwrap(), "é");
        for missing in ["json:/job/none", "json:/job/id/0", "json:/job/a~1b/2", "json:/other"] {
            assert_eq!(select(missing, text), None);
        }
    }

    #[test]
    fn a_control_field_is_found_in_both_formats() {
        assert_eq!(select("idoc:mandt", "EDI_DC40  100\r\n").unwrap(), "100");
        assert_eq!(select("idoc:MANDT", "<A><IDOC><EDI_DC40><MANDT>100</MANDT></EDI_DC40></IDOC></A>").unwrap(), "100");
        assert_eq!(select("idoc:SNDPRN", "EDI_DC40  100"), None);
    }

    #[test]
    fn damaged_paths_and_documents_give_a_value_or_an_error() {
        let pairs = [
            ("xml://a/*/@n", "<r><a><b n='1 &lt;'>é</b></a><!-- c --></r>"),
            ("xml:/r//b", "<r><a><b>é&#65;<![CDATA[x]]></b></a></r>"),
            ("json:/a~1/1/b", r#"{"a/": [0, {"b": "\u00e9"}]}"#),
            ("idoc:MANDT", "EDI_DC40  100\nE1A"),
        ];
        let (mut rng, mut outcomes) = (fastrand::Rng::with_seed(1), [0; 2]);
        let mut damage = |text: &str| {
            let mut letters: Vec<char> = text.chars().collect();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..letters.len());
                letters.splice(
                    at..at + rng.usize(..2),
                    rng.choice("/@*:~<>&;\"'[]{},\\ é0\n".chars().collect::<Vec<_>>()),
                );
            }
            String::from_iter(letters)
        };
        for (selector, text) in pairs.into_iter().cycle().take(20_000) {
            let outcome = Selector::parse(&damage(selector)).and_then(|selector| selector.select(&damage(text)));
            outcomes[usize::from(matches!(outcome, Ok(Some(_))))] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 2000), "{outcomes:?}");
    }

    #[test]
    fn what_cannot_be_selected_is_refused_with_the_cause() {
        for (selector, text, cause) in [
            ("SNDPRN", "", "write it like"),
            ("idoc:SENDER", "", "SNDPRN"),
            ("json:job", "", "starts with /"),
            ("xml:/a[1]", "", "predicates"),
            ("xml:/a/text()", "", "functions"),
            ("xml:/a/", "", "not a name"),
            ("xml:/a/@b/c", "", "comes last"),
            ("xml:/a/b", "<a>\n<c></a>", "line 2: the XML is malformed"),
            ("xml:/a/b", "<a><b>1", "ends before"),
            ("xml:/a", "{}", "not XML"),
            ("json:/a", "<a/>", "not JSON"),
            ("json:/a", r#"{"a": []}"#, "single value"),
            ("idoc:MANDT", "hello", "starts with the control record"),
        ] {
            let error = Selector::parse(selector).and_then(|selector| selector.select(text)).unwrap_err();
            assert!(error.contains(cause), "{selector}: {error}");
        }
    }
}
