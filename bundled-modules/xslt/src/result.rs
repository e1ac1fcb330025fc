//! Reads the engine's draft of the result. The engine loses namespaces and repeats attributes in trees that it builds,
//! so the rewritten stylesheet has it describe the result instead, in the elements that `Reader::marker` lists.

use std::collections::BTreeSet;

use uppsala::{Document, NodeId, NodeKind, Parser};

use crate::rewrite::Program;
use crate::sheet::{self, Element, Name, Namespaces, XSLT};
use crate::{Result, sort, syntax};

/// Of the draft and of the rewritten stylesheet, which are walked by recursion.
pub const MAX_DEPTH: u32 = 1000;

pub enum Item {
    Text(String),
    Unescaped(String),
    Comment(String),
    Instruction(String, String),
    Attribute(Box<(Name, String)>),
    Element(Box<Built>),
}

pub struct Built {
    pub name: Name,
    /// What to declare unless it is in scope. For a prefix that is listed twice, the first entry holds.
    pub namespaces: Namespaces,
    pub attributes: Vec<(Name, String)>,
    pub children: Vec<Item>,
}

pub enum Outcome {
    Done(Vec<Item>),
    /// The key lists of the sorted loops that could not run yet.
    NeedsRanks(BTreeSet<String>),
}

pub fn read(draft: String, program: &Program) -> Result<Outcome> {
    // The engine does not escape it, and a parser would make it a line feed.
    let draft = if draft.contains('\r') { draft.replace('\r', "&#13;") } else { draft };
    let draft = Parser::new().with_max_depth(MAX_DEPTH).parse(&draft);
    let draft = draft.map_err(|error| format!("the result cannot be built: {error}"))?;
    let mut reader = Reader { draft: &draft, program, questions: BTreeSet::new(), log: Vec::new() };
    let mut items = Vec::new();
    reader.all(draft.children_iter(draft.root()), false, &mut items)?;
    if !reader.questions.is_empty() {
        return Ok(Outcome::NeedsRanks(reader.questions));
    }
    reader.log.into_iter().for_each(tidegate_guest::log);
    Ok(Outcome::Done(items))
}

struct Reader<'d> {
    draft: &'d Document<'d>,
    program: &'d Program,
    questions: BTreeSet<String>,
    log: Vec<&'d str>,
}

impl Reader<'_> {
    /// `copied` says that the nodes are copies from the document, and so no markers.
    fn all(&mut self, nodes: impl Iterator<Item = NodeId>, copied: bool, items: &mut Vec<Item>) -> Result {
        for node in nodes {
            if self.draft.element_qname_parts(node).is_some() {
                if copied {
                    items.push(Item::Element(self.copy(node)?.into()));
                } else {
                    self.marker(node, items)?;
                }
                continue;
            }
            items.extend(match self.draft.node_kind(node) {
                Some(NodeKind::Text(text)) => Some(Item::Text(text.to_string())),
                Some(NodeKind::Comment(text)) => Some(Item::Comment(text.to_string())),
                Some(NodeKind::ProcessingInstruction(it)) => {
                    Some(Item::Instruction(it.target.to_string(), it.data.as_deref().unwrap_or("").into()))
                }
                _ => None,
            });
        }
        Ok(())
    }

    fn marker(&mut self, node: NodeId, items: &mut Vec<Item>) -> Result {
        let draft = self.draft;
        let get = |attribute| draft.get_attribute(node, attribute);
        let value = get("v").unwrap_or("");
        let site = get("at").and_then(|at| self.program.sites.get(at.parse::<usize>().ok()?));
        let mut children = draft.children_iter(node);
        match (draft.element_qname_parts(node).map_or("", |(_, _, local)| local), site) {
            // An element that the stylesheet makes at a site, and an attribute that it makes or copies.
            ("e", Some(site)) => {
                let (name, namespaces) = match get("n") {
                    Some(name) => (computed_name(site, name, get("u"), false)?, Vec::new()),
                    None => (site.name.clone(), literal_namespaces(site)),
                };
                let built = Built { name, namespaces, attributes: Vec::new(), children: Vec::new() };
                items.push(self.fill(built, children)?);
            }
            ("a", _) => {
                let name = computed_name(site.unwrap_or(&Default::default()), get("n").unwrap_or(""), get("u"), true)?;
                items.push(Item::Attribute((name, value.into()).into()));
            }
            // `xsl:copy`: an empty copy of the element, and then its new content.
            ("c", _) if get("root") != Some("true") => {
                if let Some(original) = children.next() {
                    let built = self.copy(original)?;
                    items.push(self.fill(built, children)?);
                }
            }
            // `xsl:copy-of`: empty copies of the ancestors, for their namespaces, and then the whole element.
            ("d", _) => {
                if let Some(original) = children.next_back() {
                    let mut built = self.copy(original)?;
                    let ancestors = children.rev().filter_map(|ancestor| draft.element(ancestor));
                    built.namespaces.extend(ancestors.flat_map(sheet::declared_on));
                    items.push(Item::Element(built.into()));
                }
            }
            ("unescaped", _) => {
                let text = draft.text_content_deep(node);
                items.extend((!text.is_empty()).then_some(Item::Unescaped(text)));
            }
            ("log", _) => self.log.push(value),
            ("ask", _) => drop(self.questions.insert(value.into())),
            ("sorted", _) => {
                let pieces: Vec<_> = children.collect();
                self.all(sort::order(value).into_iter().filter_map(|index| pieces.get(index).copied()), false, items)?;
            }
            _ => self.all(children, false, items)?,
        }
        Ok(())
    }

    fn copy(&mut self, node: NodeId) -> Result<Built> {
        let element = self.draft.element(node).ok_or("the engine copied something other than an element")?;
        let attributes = element.attributes.iter().map(|it| ((&it.name).into(), it.value.to_string())).collect();
        let mut children = Vec::new();
        self.all(self.draft.children_iter(node), true, &mut children)?;
        Ok(Built { name: (&element.name).into(), namespaces: sheet::declared_on(element), attributes, children })
    }

    fn fill(&mut self, mut built: Built, content: impl Iterator<Item = NodeId>) -> Result<Item> {
        let mut items = Vec::new();
        self.all(content, false, &mut items)?;
        for item in items {
            let Item::Attribute(attribute) = item else {
                built.children.push(item);
                continue;
            };
            let name = &attribute.0;
            if !built.children.is_empty() {
                return Err(format!("the attribute `{name}` is added to `{}` after its children", built.name));
            }
            match built.attributes.iter_mut().find(|(old, _)| old.local == name.local && old.uri == name.uri) {
                Some(old) => *old = *attribute,
                None => built.attributes.push(*attribute),
            }
        }
        built.children.shrink_to_fit();
        Ok(Item::Element(built.into()))
    }
}

/// The name that `xsl:element` or `xsl:attribute` gives, with the value of its `namespace` if it has one.
pub fn computed_name(site: &Element, text: &str, uri: Option<&str>, of_attribute: bool) -> Result<Name> {
    let (prefix, local) = text.split_once(':').unwrap_or(("", text));
    // A copied attribute has no site, and the parser has checked its name.
    if !site.place.is_empty() && (!syntax::is_qualified_name(text) || text == "xmlns" || prefix == "xmlns") {
        return site.refuse(format!("`{text}` is not a valid name for `{}`", site.name));
    }
    let uri = match uri {
        Some(uri) => uri.to_owned(),
        None if of_attribute && prefix.is_empty() => String::new(),
        None => site.uri(prefix)?,
    };
    Ok(Name { prefix: if uri.is_empty() { "" } else { prefix }.into(), local: local.into(), uri })
}

fn literal_namespaces(site: &Element) -> Namespaces {
    let is_copied = |(_, uri): &&(String, String)| uri != XSLT && !site.excluded.contains(uri);
    let (own, inherited) = site.namespaces.split_at(site.declared_here);
    let of_name = (site.name.prefix.clone(), site.name.uri.clone());
    own.iter().filter(is_copied).chain([&of_name]).chain(inherited.iter().filter(is_copied)).cloned().collect()
}
