//! Imports the IDoc types of an XML schema, alone or inside a WSDL, with anonymous or named types.
//! An element with a complex type is a segment; any other is a field, and the fields' lengths give their offsets.

use std::cell::Cell;
use std::collections::BTreeMap;

use tidegate_guest::log;

use super::{Definition, Draft, MAX_DEPTH};
use crate::idoc::is_control;
use crate::names;
use crate::text::excerpt;
use crate::xml::{Cursor, Element, local};

/// Bounds the elements that are read, and again those that named types expand to.
const MAX_ELEMENTS: usize = 500_000;

pub fn import(text: &str) -> Result<Vec<Definition>, String> {
    let (mut cursor, root) = Cursor::open(text)?;
    let root = Node::read(&mut cursor, &root, &mut 0)?;
    let embedded = root.all("types").flat_map(|types| types.all("schema"));
    let schemas = embedded.chain((root.kind == "schema").then_some(&root));
    let globals = schemas.flat_map(|schema| &schema.children);
    let named = globals.filter_map(|node| Some(((&*node.kind, node.attribute("name")?), node))).collect();
    let schema = Schema { named, expanded: Cell::new(0) };
    let mut definitions = Vec::new();
    for element in schema.named.values().filter(|node| node.kind == "element") {
        if let Some(idoc) = schema.members(element)?.into_iter().flatten().find(|member| member.name == "IDOC") {
            definitions.push(schema.definition(element.attribute("name").unwrap_or_default(), &idoc)?);
        }
    }
    if definitions.is_empty() {
        let root = excerpt(&root.kind);
        return Err(format!("the XML, whose root is {root}, is not an XSD or WSDL of an element that holds IDOC"));
    }
    Ok(definitions)
}

struct Node {
    kind: String,
    attributes: Vec<(String, String)>,
    children: Vec<Node>,
}

impl Node {
    fn read(cursor: &mut Cursor, element: &Element, count: &mut usize) -> Result<Self, String> {
        *count += 1;
        if *count > MAX_ELEMENTS {
            return Err(format!("the schema has more than {MAX_ELEMENTS} elements"));
        }
        let attributes = element.attributes().map(|found| found.map(|(name, value)| (name.into(), value.into())));
        let attributes = attributes.collect::<Result<_, _>>().map_err(|error| cursor.error(error))?;
        let mut children = Vec::new();
        while let (_, Some(child)) = cursor.step()? {
            match child.name() {
                "annotation" | "attribute" => drop(cursor.rest()?),
                _ => children.push(Self::read(cursor, &child, count)?),
            }
        }
        Ok(Self { kind: element.name().into(), attributes, children })
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.trim())
    }

    fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.kind == kind)
    }

    fn repeats(&self) -> bool {
        self.attribute("maxOccurs").is_some_and(|most| !matches!(most.trim_start_matches('0'), "" | "1"))
    }
}

/// An element inside a complex type, with any `ref` followed.
struct Member<'a> {
    name: String,
    element: &'a Node,
    repeats: bool,
}

struct Schema<'a> {
    /// The top-level declarations, by kind and name.
    named: BTreeMap<(&'a str, &'a str), &'a Node>,
    expanded: Cell<usize>,
}

impl<'a> Schema<'a> {
    fn definition(&self, root: &str, idoc: &Member<'a>) -> Result<Definition, String> {
        let (control, segments): (Vec<_>, Vec<_>) =
            self.members(idoc.element)?.into_iter().flatten().partition(|member| is_control(&member.name));
        let control = control.first().map(|control| self.members(control.element)).transpose()?.flatten();
        let fixed = |name: &str| {
            let field = control.iter().flatten().find(|field| field.name == name)?.element;
            field.attribute("fixed").or(field.attribute("default")).filter(|value| !value.is_empty())
        };
        // SAP's middleware puts the message type before the name, as in ORDERS.ORDERS05.
        let root = names::to_sap(root.rsplit('.').next().unwrap_or(root));
        let name = fixed("CIMTYP").unwrap_or(&root);
        let mut top = Draft { name: "IDOC".into(), ..Draft::default() };
        self.fill(&mut top, segments, 0)?;
        if let Some((field, ..)) = top.fields.first() {
            return Err(format!("{} is directly inside IDOC, but is not a segment", excerpt(field)));
        }
        Definition::new(name, fixed("IDOCTYP").unwrap_or(name), top.children)
    }

    fn fill(&self, draft: &mut Draft, members: Vec<Member<'a>>, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("segment {} is nested more than {MAX_DEPTH} deep", excerpt(&draft.name)));
        }
        for Member { name, element, repeats } in members {
            let place = || format!("segment {}, element {}", excerpt(&draft.name), excerpt(&name));
            let at = |error: String| format!("{}: {error}", place());
            if let Some(inner) = self.members(element).map_err(at)? {
                let mut child = Draft { name, repeats, ..Draft::default() };
                self.fill(&mut child, inner, depth + 1)?;
                draft.children.push(child);
            } else if repeats {
                return Err(at("a field cannot repeat".into()));
            } else {
                let width = self.width(element, place).map_err(at)?;
                draft.fields.push((name, 0, width));
            }
        }
        Ok(())
    }

    /// The type of this `kind` that `node` holds, or names with `attribute`.
    fn type_of(&self, node: &'a Node, kind: &'static str, attribute: &str) -> Option<&'a Node> {
        node.all(kind).next().or_else(|| self.named.get(&(kind, local(node.attribute(attribute)?))).copied())
    }

    /// `None` if the element's type is not complex.
    fn members(&self, element: &'a Node) -> Result<Option<Vec<Member<'a>>>, String> {
        let Some(complex) = self.type_of(element, "complexType", "type") else { return Ok(None) };
        let mut members = Vec::new();
        self.collect(complex, false, &mut members)?;
        Ok(Some(members))
    }

    fn collect(&self, group: &'a Node, repeats: bool, members: &mut Vec<Member<'a>>) -> Result<(), String> {
        for node in &group.children {
            if self.expanded.replace(self.expanded.get() + 1) > MAX_ELEMENTS {
                return Err(format!("the schema's types expand to more than {MAX_ELEMENTS} elements"));
            }
            let repeats = repeats || node.repeats();
            match &*node.kind {
                "sequence" | "all" => self.collect(node, repeats, members)?,
                "element" => {
                    let element = match node.attribute("ref").map(local) {
                        None => node,
                        Some(name) => (self.named.get(&("element", name)))
                            .ok_or_else(|| format!("the element {} is not declared in this file", excerpt(name)))?,
                    };
                    let name = names::to_sap(element.attribute("name").unwrap_or_default());
                    members.push(Member { name, element, repeats });
                }
                "anyAttribute" | "attributeGroup" => {}
                other => return Err(format!("{} has no place in an IDoc's schema", excerpt(other))),
            }
        }
        Ok(())
    }

    fn width(&self, field: &'a Node, place: impl Fn() -> String) -> Result<usize, String> {
        let restriction_of = |simple: Option<&'a Node>| simple?.all("restriction").next();
        let own = restriction_of(self.type_of(field, "simpleType", "type"));
        let chain = std::iter::successors(own, |derived| restriction_of(self.type_of(derived, "simpleType", "base")));
        let facets = || chain.clone().take(MAX_DEPTH).flat_map(|restriction| &restriction.children);
        if let Some(facet) = facets().find(|facet| matches!(&*facet.kind, "maxLength" | "length")) {
            let length = facet.attribute("value").unwrap_or_default();
            return length.parse().map_err(|_| format!("the length {} is not a number", excerpt(length)));
        }
        // For a field with a list of values, SAP writes the list and leaves the length out.
        let values = facets().filter(|facet| facet.kind == "enumeration").filter_map(|facet| facet.attribute("value"));
        let longest = values.chain(field.attribute("fixed")).map(|value| value.chars().count()).max();
        let longest = longest.ok_or("it has no maxLength in this file, so the offsets after it are unknown")?;
        log!("{} has no maxLength: taking {longest}, the length of its longest value", place());
        Ok(longest)
    }
}
