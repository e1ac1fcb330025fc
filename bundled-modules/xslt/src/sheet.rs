//! Reads a stylesheet's files into one list of declarations, following includes and imports.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::rc::Rc;

use uppsala::{Document, NodeId, QName};

use crate::source::{self, XML};
use crate::{Result, vocabulary};

pub const XSLT: &str = uppsala::XSLT_NAMESPACE;

/// Both count a file each time that it is included.
const MAX_FILES: usize = 100;
const MAX_BYTES: usize = 1 << 20;

/// Texts by file name.
pub type Files = BTreeMap<String, String>;

/// Prefixes with their URIs. The default namespace has the empty prefix.
pub type Namespaces = Vec<(String, String)>;

/// A name without its prefix: the namespace's URI and the local part.
pub type Expanded = (String, String);

#[derive(Clone, Default)]
pub struct Name {
    pub prefix: String,
    pub local: String,
    pub uri: String,
}

impl From<&QName<'_>> for Name {
    fn from(name: &QName) -> Self {
        let text = |part: Option<&str>| part.unwrap_or("").to_owned();
        let (prefix, uri) = (text(name.prefix.as_deref()), text(name.namespace_uri.as_deref()));
        Self { prefix, local: name.local_name.to_string(), uri }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.prefix, if self.prefix.is_empty() { "" } else { ":" }, self.local)
    }
}

pub enum Child {
    Text(String),
    Element(Rc<Element>),
}

#[derive(Default)]
pub struct Element {
    /// The file and line, as `order.xsl:12`.
    pub place: String,
    pub name: Name,
    pub attributes: Vec<(Name, String)>,
    pub children: Vec<Child>,
    /// Those in scope. The first `declared_here` are its own, and the nearer come before the further.
    pub namespaces: Namespaces,
    pub declared_here: usize,
    /// The URIs that `exclude-result-prefixes` keeps out of the result.
    pub excluded: Vec<String>,
    preserves_space: bool,
}

impl Element {
    pub fn xslt_name(&self) -> Option<&str> {
        (self.name.uri == XSLT).then_some(&self.name.local)
    }

    pub fn is(&self, xslt_name: &str) -> bool {
        self.xslt_name() == Some(xslt_name)
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.get_in("", attribute)
    }

    fn get_in(&self, uri: &str, local: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name.uri == uri && name.local == local).map(|(_, value)| &**value)
    }

    pub fn elements(&self) -> impl Iterator<Item = &Rc<Element>> {
        self.children.iter().filter_map(|child| if let Child::Element(element) = child { Some(element) } else { None })
    }

    pub fn refuse<T>(&self, why: impl Display) -> Result<T> {
        Err(format!("{}: {why}", self.place))
    }

    pub fn uri(&self, prefix: &str) -> Result<String> {
        match self.namespaces.iter().find(|(declared, _)| declared == prefix) {
            Some((_, uri)) => Ok(uri.clone()),
            None if prefix == "xml" => Ok(XML.into()),
            None if prefix.is_empty() => Ok(String::new()),
            None => self.refuse(format!("the prefix `{prefix}` is not declared")),
        }
    }

    /// A name with no prefix is in no namespace, as in XPath.
    pub fn expand(&self, name: &str) -> Result<Expanded> {
        match name.trim().split_once(':') {
            Some((prefix, local)) => Ok((self.uri(prefix)?, local.into())),
            None => Ok((String::new(), name.trim().into())),
        }
    }

    /// The name in an attribute, or the empty name if there is no such attribute.
    pub fn expanded(&self, attribute: &str) -> Result<Expanded> {
        self.expand(self.get(attribute).unwrap_or(""))
    }

    fn read(file: &str, document: &Document, node: NodeId, parent: &Element) -> Result<Option<Self>> {
        let Some(parsed) = document.element(node) else { return Ok(None) };
        let mut namespaces = declared_on(parsed);
        let declared_here = namespaces.len();
        let inherited = parent.namespaces.iter().filter(|(prefix, _)| namespaces.iter().all(|(own, _)| own != prefix));
        namespaces.extend(inherited.cloned().collect::<Vec<_>>());
        let mut element = Self {
            place: format!("{file}:{}", document.node_line(node)),
            name: (&parsed.name).into(),
            attributes: parsed.attributes.iter().map(|it| ((&it.name).into(), it.value.to_string())).collect(),
            namespaces,
            declared_here,
            ..Self::default()
        };
        element.preserves_space = element.get_in(XML, "space").map_or(parent.preserves_space, |how| how == "preserve");
        let directives = if element.name.uri == XSLT { "" } else { XSLT };
        let prefixes = element.get_in(directives, "exclude-result-prefixes").unwrap_or("").split_whitespace();
        let excluded = prefixes.map(|prefix| element.uri(prefix.trim_start_matches("#default")));
        element.excluded = [excluded.collect::<Result<_>>()?, parent.excluded.clone()].concat();

        let mut children = Vec::new();
        for child in document.children_iter(node) {
            match (source::text_of(document, child), children.last_mut()) {
                (Some(text), Some(Child::Text(before))) => before.push_str(text),
                (Some(text), _) => children.push(Child::Text(text.into())),
                _ => children.extend(Self::read(file, document, child, &element)?.map(Rc::new).map(Child::Element)),
            }
        }
        if !element.preserves_space && !element.is("text") {
            children.retain(|child| !matches!(child, Child::Text(text) if source::is_blank(text)));
        }
        Ok(Some(Self { children, ..element }))
    }
}

pub fn declared_on(element: &uppsala::Element) -> Namespaces {
    element.namespace_declarations.iter().map(|(prefix, uri)| (prefix.to_string(), uri.to_string())).collect()
}

pub struct Declaration {
    pub element: Rc<Element>,
    /// The precedences of what its file imports. The end is its own precedence.
    pub imported: Range<usize>,
}

#[derive(Default)]
pub struct Sheet {
    /// By rising import precedence, and then in the order of the files, so that the last one wins.
    pub declarations: Vec<Declaration>,
    /// Whether white space is stripped in the elements that a name test matches. The last match wins.
    spaces: Vec<(Option<String>, Option<String>, bool)>,
    files_read: usize,
    bytes_read: usize,
    precedence: usize,
}

impl Sheet {
    pub fn load(entry: &str, files: &Files) -> Result<Self> {
        if !files.contains_key(entry) {
            return Err(format!("the stylesheet `{entry}` is not among the files"));
        }
        let mut sheet = Self::default();
        sheet.import(files, &mut vec![entry.to_owned()])?;
        Ok(sheet)
    }

    pub fn all<'s>(&'s self, name: &str) -> impl DoubleEndedIterator<Item = &'s Rc<Element>> {
        self.declarations.iter().map(|declaration| &declaration.element).filter(move |element| element.is(name))
    }

    /// An attribute of `xsl:output`.
    pub fn output(&self, attribute: &str) -> Option<&str> {
        self.all("output").rev().find_map(|output| output.get(attribute))
    }

    pub fn strips(&self, uri: &str, local: &str) -> bool {
        let fits = |test: &Option<String>, part| test.as_ref().is_none_or(|test| test == part);
        self.spaces.iter().rev().find(|rule| fits(&rule.0, uri) && fits(&rule.1, local)).is_some_and(|rule| rule.2)
    }

    /// Adds the last file of `chain`, which lists the files that led to it, above all that it imports.
    fn import(&mut self, files: &Files, chain: &mut Vec<String>) -> Result {
        let lowest = self.precedence;
        let elements = self.include(files, chain)?;
        let mut spaces = Vec::new();
        for element in elements.iter().filter(|element| element.is("strip-space") || element.is("preserve-space")) {
            for test in element.get("elements").unwrap_or("").split_whitespace() {
                let (uri, local) = element.expand(test)?;
                spaces.push(((test != "*").then_some(uri), (local != "*").then_some(local), element.is("strip-space")));
            }
        }
        spaces.sort_by_key(|(uri, local, _)| (uri.is_some(), local.is_some()));
        self.spaces.extend(spaces);
        let imported = lowest..self.precedence;
        self.declarations
            .extend(elements.into_iter().map(|element| Declaration { element, imported: imported.clone() }));
        self.precedence += 1;
        Ok(())
    }

    fn include(&mut self, files: &Files, chain: &mut Vec<String>) -> Result<Vec<Rc<Element>>> {
        let file = chain[chain.len() - 1].clone();
        let mut elements = Vec::new();
        for element in self.read(&file, &files[&file])?.elements() {
            if !element.is("include") && !element.is("import") {
                elements.push(element.clone());
                continue;
            }
            let href = element.get("href").unwrap_or("");
            let wanted = resolve(&file, href);
            let Some(target) = files.keys().find(|name| resolve("", name) == wanted) else {
                return element
                    .refuse(format!("`{}` names `{href}`, but `{wanted}` is not among the files", element.name));
            };
            if chain.contains(target) {
                return element.refuse(format!("`{target}` includes or imports itself"));
            }
            chain.push(target.clone());
            if element.is("import") {
                self.import(files, chain)?;
            } else {
                elements.extend(self.include(files, chain)?);
            }
            chain.pop();
        }
        Ok(elements)
    }

    fn read(&mut self, file: &str, text: &str) -> Result<Element> {
        self.files_read += 1;
        self.bytes_read += text.len();
        if self.files_read > MAX_FILES || self.bytes_read > MAX_BYTES {
            return Err(format!("{file}: a stylesheet may have {MAX_FILES} files and {MAX_BYTES} bytes in all"));
        }
        let text = source::without_declaration(text);
        let document = source::parse(&text).map_err(|error| format!("{file}: {error}"))?;
        let root = document.document_element().unwrap_or(document.root());
        let root = Element::read(file, &document, root, &Element::default())?.unwrap_or_default();
        if !root.is("stylesheet") && !root.is("transform") {
            return root.refuse(format!("`{}` is not `stylesheet` in the namespace {XSLT}", root.name));
        }
        vocabulary::check(&root)?;
        Ok(root)
    }
}

/// The name of the file that `href` means in the file `base`.
fn resolve(base: &str, href: &str) -> String {
    let folder = base.rsplit_once('/').map_or("", |(folder, _)| folder);
    let mut parts = Vec::new();
    for part in folder.split('/').chain(href.split('/')).filter(|part| !["", "."].contains(part)) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    parts.join("/").replace("%20", " ")
}
