//! Writes the result as `xsl:output` asks, always in UTF-8, and laid out as `xsltproc` does it.

use crate::Result;
use crate::result::{Built, Item};
use crate::sheet::{Name, Namespaces, Sheet};
use crate::source::XML;

const MAX_INDENT: usize = 30;

pub fn write(sheet: &Sheet, items: &[Item]) -> Result<String> {
    let mut writer = Writer { out: String::new(), scope: Vec::new() };
    if sheet.output("method") == Some("text") {
        writer.text_only(items);
        return Ok(writer.out);
    }
    if items.is_empty() {
        return Ok(writer.out);
    }
    if sheet.output("omit-xml-declaration") != Some("yes") {
        let standalone = sheet.output("standalone").map(|value| format!(" standalone=\"{value}\""));
        writer.push(&["<?xml version=\"1.0\" encoding=\"UTF-8\"", &standalone.unwrap_or_default(), "?>\n"]);
    }
    let root = items.iter().find_map(|item| if let Item::Element(root) = item { Some(&root.name) } else { None });
    if root.is_some_and(|root| is_html(sheet, root)) {
        return Err(NO_HTML.into());
    }
    let line_end = if sheet.output("indent") == Some("no") { "" } else { "\n" };
    if let (Some(root), Some(system)) = (root, sheet.output("doctype-system")) {
        let kind = sheet.output("doctype-public").map_or("SYSTEM".into(), |public| format!("PUBLIC \"{public}\""));
        writer.push(&[&format!("<!DOCTYPE {root} {kind} \"{system}\">"), line_end]);
    }
    for (index, item) in items.iter().enumerate() {
        writer.item(item, (sheet.output("indent") == Some("yes")).then_some(0))?;
        if matches!(item, Item::Comment(_)) || index + 1 == items.len() {
            writer.push(&[line_end]);
        }
    }
    Ok(writer.out)
}

pub const NO_HTML: &str = "`html` selects the HTML output method, which is not supported: set `method=\"xml\"`";

pub fn is_html(sheet: &Sheet, root: &Name) -> bool {
    root.uri.is_empty() && root.local.eq_ignore_ascii_case("html") && sheet.output("method").is_none()
}

pub fn escape(text: &str, in_attribute: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\r' => escaped.push_str("&#13;"),
            '"' if in_attribute => escaped.push_str("&quot;"),
            '\n' if in_attribute => escaped.push_str("&#10;"),
            '\t' if in_attribute => escaped.push_str("&#9;"),
            _ => escaped.push(c),
        }
    }
    escaped
}

struct Writer {
    out: String,
    /// What the open elements have declared, the outermost first.
    scope: Namespaces,
}

impl Writer {
    fn push(&mut self, parts: &[&str]) {
        self.out.extend(parts.iter().copied());
    }

    fn text_only(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Text(text) | Item::Unescaped(text) => self.push(&[text]),
                Item::Element(element) => self.text_only(&element.children),
                _ => {}
            }
        }
    }

    /// `level` is that of indentation, if there is any.
    fn item(&mut self, item: &Item, level: Option<usize>) -> Result {
        match item {
            Item::Text(text) => self.push(&[&escape(text, false)]),
            Item::Unescaped(text) => self.push(&[text]),
            Item::Comment(text) => self.push(&["<!--", text, "-->"]),
            Item::Instruction(target, data) => {
                self.push(&["<?", target, if data.is_empty() { "" } else { " " }, data, "?>"])
            }
            Item::Attribute(attribute) => {
                return Err(format!("the attribute `{}` is outside any element", attribute.0));
            }
            Item::Element(element) => return self.element(element, level),
        }
        Ok(())
    }

    fn element(&mut self, element: &Built, level: Option<usize>) -> Result {
        let outer = self.scope.len();
        self.start_tag(element);
        if element.children.is_empty() {
            self.push(&["/>"]);
        } else {
            let has_text = element.children.iter().any(|child| matches!(child, Item::Text(_) | Item::Unescaped(_)));
            let level = level.filter(|_| !has_text);
            let inner = level.map(|level| level + 1);
            self.push(&[">"]);
            for child in &element.children {
                self.new_line(inner);
                self.item(child, inner)?;
            }
            self.new_line(level);
            self.push(&["</", &element.name.to_string(), ">"]);
        }
        self.scope.truncate(outer);
        Ok(())
    }

    fn new_line(&mut self, level: Option<usize>) {
        if let Some(level) = level {
            self.push(&["\n", &"  ".repeat(level.min(MAX_INDENT))]);
        }
    }

    fn start_tag(&mut self, Built { name, namespaces, attributes, .. }: &Built) {
        self.push(&["<", &name.to_string()]);
        let mut bound: Namespaces = Vec::new();
        for (prefix, uri) in namespaces.iter().map(|(prefix, uri)| (prefix, uri)).chain([(&name.prefix, &name.uri)]) {
            if lookup(&bound, prefix).is_none() {
                bound.push((prefix.clone(), if *prefix == name.prefix { &name.uri } else { uri }.clone()));
            }
        }
        let names: Vec<_> = attributes.iter().map(|(name, _)| self.bind_attribute(name, &mut bound)).collect();
        for (prefix, uri) in bound {
            if prefix != "xml" && lookup(&self.scope, &prefix).unwrap_or("") != uri {
                let colon = if prefix.is_empty() { "" } else { ":" };
                self.push(&[" xmlns", colon, &prefix, "=\"", &escape(&uri, true), "\""]);
                self.scope.push((prefix, uri));
            }
        }
        for (name, (_, value)) in names.iter().zip(attributes) {
            self.push(&[" ", name, "=\"", &escape(value, true), "\""]);
        }
    }

    /// The name to write. An attribute gets another prefix if it has none, or if the element uses it otherwise.
    fn bind_attribute(&self, name: &Name, bound: &mut Namespaces) -> String {
        match &*name.uri {
            "" => return name.local.clone(),
            XML => return format!("xml:{}", name.local),
            _ => {}
        }
        let in_scope = bound.iter().chain(&self.scope).filter(|(_, uri)| *uri == name.uri).map(|(prefix, _)| prefix);
        let prefixes = [&name.prefix].into_iter().chain(in_scope).cloned();
        let is_free = |prefix: &String| !prefix.is_empty() && lookup(bound, prefix).is_none_or(|uri| uri == name.uri);
        let prefix = prefixes.chain((1..).map(|n| format!("ns_{n}"))).find(is_free).unwrap_or_default();
        let written = format!("{prefix}:{}", name.local);
        bound.push((prefix, name.uri.clone()));
        written
    }
}

fn lookup<'n>(namespaces: &'n Namespaces, prefix: &str) -> Option<&'n str> {
    namespaces.iter().rev().find(|(declared, _)| declared == prefix).map(|(_, uri)| &**uri)
}
