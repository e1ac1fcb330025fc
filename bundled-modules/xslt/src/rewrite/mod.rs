//! Rewrites a stylesheet into the part of XSLT that the engine gets right: named templates, loops, conditions and
//! variables. A template is written once for each way that it is called, so that every value has a known type.

mod comparisons;
mod expressions;
mod functions;
mod instructions;
mod loops;
mod paths;
mod pictures;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::mem::{replace, take};
use std::rc::Rc;

use self::expressions::{Kind, Value};
use self::rules::{Dispatch, Rule};
use crate::output::escape;
use crate::sheet::{Element, Expanded, Sheet, XSLT};
use crate::{Result, source};

const MAX_PROGRAM_BYTES: usize = 8 << 20;
/// Of global variables that are defined by each other.
const MAX_GLOBAL_CHAIN: usize = 100;

#[derive(Default)]
pub struct Program {
    pub text: String,
    /// The values of the stylesheet's parameters, under their names in `text`.
    pub parameters: Vec<(String, String)>,
    /// The elements that the attribute `at` of a marker refers to.
    pub sites: Vec<Rc<Element>>,
    /// The message for each call of the unknown function `fail.N()`, which is how an expression fails.
    pub failures: Vec<String>,
    pub can_stop: bool,
}

/// A template of the rewritten stylesheet.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    callee: Callee,
    /// The parameters that are passed, each with its type.
    arguments: Vec<(Expanded, Kind)>,
    /// Whether its output goes into a variable or a text, and not straight to the result.
    captured: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Callee {
    /// An index into the declarations.
    Template(usize),
    Dispatch(Dispatch),
}

/// The state while one template or global variable is written.
#[derive(Default)]
struct Frame {
    out: String,
    /// The end tags that are due at the end of the current instruction, or of the scope of its variable.
    open: Vec<&'static str>,
    variables: Vec<(Expanded, Value)>,
    /// What is being rewritten, for its namespaces and its place.
    site: Rc<Element>,
    /// The declaration that `xsl:apply-imports` refers to.
    rule: Option<usize>,
    captured: bool,
    /// In the `select` of a global variable, where nothing but other variables can be written.
    global: bool,
    in_predicate: bool,
}

struct Rewriter<'s> {
    sheet: &'s Sheet,
    given: &'s [(String, String)],
    /// The best first.
    rules: Rc<[Rule]>,
    /// The declarations that hold for each name.
    named_templates: BTreeMap<Expanded, usize>,
    named_globals: BTreeMap<Expanded, usize>,
    globals: BTreeMap<usize, Value>,
    globals_under_way: Vec<usize>,
    calls: BTreeMap<Call, usize>,
    unwritten: Vec<Call>,
    /// The URI at index N has the prefix `nN`.
    uris: Vec<String>,
    variables_made: usize,
    frame: Frame,
    program: Program,
}

/// With `vet`, what can never run is rewritten as well, so that it is checked.
pub fn rewrite(sheet: &Sheet, given: &[(String, String)], vet: bool) -> Result<Program> {
    let mut rewriter = Rewriter {
        sheet,
        given,
        rules: rules::read(sheet)?.into(),
        named_templates: by_name(sheet, &["template"])?,
        named_globals: by_name(sheet, &["variable", "param"])?,
        globals: BTreeMap::new(),
        globals_under_way: Vec::new(),
        calls: BTreeMap::new(),
        unwritten: Vec::new(),
        uris: Vec::new(),
        variables_made: 0,
        frame: Frame::default(),
        program: Program::default(),
    };
    rewriter.start("xsl:template", &[("match", "/")]);
    rewriter.start("result", &[]);
    rewriter.call(Callee::Dispatch(Dispatch::of_root()), &[])?;
    rewriter.end("result");
    rewriter.end("xsl:template");
    rewriter.program.text = take(&mut rewriter.frame.out);
    for index in rewriter.named_globals.values().copied().collect::<Vec<_>>() {
        rewriter.global(index)?;
    }
    rewriter.write_templates()?;
    if vet {
        rewriter.vet_the_rest()?;
    }
    let uris = rewriter.uris.iter().enumerate().map(|(n, uri)| format!(" xmlns:n{n}=\"{}\"", escape(uri, true)));
    let (uris, library, text) = (uris.collect::<String>(), include_str!("library.xml"), &rewriter.program.text);
    let text = format!("<xsl:stylesheet version=\"1.0\" xmlns:xsl=\"{XSLT}\"{uris}>{library}{text}</xsl:stylesheet>");
    Ok(Program { text, ..rewriter.program })
}

fn by_name(sheet: &Sheet, kinds: &[&str]) -> Result<BTreeMap<Expanded, usize>> {
    let mut named = BTreeMap::new();
    for (index, declaration) in sheet.declarations.iter().enumerate() {
        let element = &declaration.element;
        if let Some(name) = element.get("name").filter(|_| kinds.iter().any(|kind| element.is(kind))) {
            let earlier = named.insert(element.expand(name)?, index).map(|earlier| &sheet.declarations[earlier]);
            if let Some(earlier) = earlier.filter(|earlier| earlier.imported == declaration.imported) {
                return element.refuse(format!("`{name}` is already defined at {}", earlier.element.place));
            }
        }
    }
    Ok(named)
}

impl Rewriter<'_> {
    fn write_templates(&mut self) -> Result {
        while let Some(call) = self.unwritten.pop() {
            self.frame = Frame { captured: call.captured, ..Frame::default() };
            self.start("xsl:template", &[("name", &format!("t{}", self.calls[&call]))]);
            let mut arguments = Vec::new();
            for (index, (name, kind)) in call.arguments.into_iter().enumerate() {
                self.empty("xsl:param", &[("name", &format!("a{index}"))]);
                arguments.push((name, Value::new(format!("$a{index}"), kind)));
            }
            if self.needs_position(&call.callee) {
                self.empty("xsl:param", &[("name", "position")]);
                self.empty("xsl:param", &[("name", "last")]);
            }
            match call.callee {
                Callee::Template(index) => self.template(index, &arguments)?,
                Callee::Dispatch(dispatch) => self.dispatch(&dispatch, &arguments)?,
            }
            self.close_to(0);
            self.end("xsl:template");
            self.program.text += &self.frame.out;
            if self.program.text.len() > MAX_PROGRAM_BYTES {
                return Err("the stylesheet is too large: its templates are called in too many ways".into());
            }
        }
        Ok(())
    }

    fn template(&mut self, index: usize, arguments: &[(Expanded, Value)]) -> Result {
        let template = self.sheet.declarations[index].element.clone();
        self.frame.rule = template.get("match").map(|_| index);
        for parameter in template.elements().filter(|child| child.is("param")) {
            let name = parameter.expanded("name")?;
            let value = match arguments.iter().find(|(passed, _)| *passed == name) {
                Some((_, value)) => value.clone(),
                None => self.bound_value(parameter)?,
            };
            self.frame.variables.push((name, value));
        }
        self.body(&template)
    }

    fn vet_the_rest(&mut self) -> Result {
        let is_template = |call: &Call| if let Callee::Template(index) = call.callee { Some(index) } else { None };
        let written: BTreeSet<_> = self.calls.keys().filter_map(is_template).collect();
        for (index, declaration) in self.sheet.declarations.iter().enumerate() {
            if declaration.element.is("template") && !written.contains(&index) {
                self.frame = Frame::default();
                self.call(Callee::Template(index), &[])?;
            } else if declaration.element.is("variable") || declaration.element.is("param") {
                self.global(index)?;
            }
        }
        self.frame = Frame::default();
        self.rules.clone().iter().try_for_each(|rule| self.matches(rule, "false()").map(drop))?;
        self.write_templates()
    }

    /// Calls a template, for the current node and position.
    fn call(&mut self, callee: Callee, arguments: &[(Expanded, Value)]) -> Result {
        let mut arguments: Vec<_> = arguments.iter().collect();
        arguments.sort_by_key(|(name, _)| name);
        if let Callee::Template(index) = callee {
            let declared = self.sheet.declarations[index].element.elements().filter(|child| child.is("param"));
            let declared = declared.map(|parameter| parameter.expanded("name")).collect::<Result<Vec<_>>>()?;
            arguments.retain(|(name, _)| declared.contains(name));
        }
        let needs_position = self.needs_position(&callee);
        let types = arguments.iter().map(|(name, value)| (name.clone(), value.kind)).collect();
        let next = self.calls.len();
        let call = self.calls.entry(Call { callee, arguments: types, captured: self.frame.captured });
        let number = *call.or_insert_with_key(|call| {
            self.unwritten.push(call.clone());
            next
        });
        self.start("xsl:call-template", &[("name", &format!("t{number}"))]);
        for (index, (_, value)) in arguments.into_iter().enumerate() {
            let name = format!("a{index}");
            if value.kind == Kind::Fragment {
                // With `select`, the engine would pass on only its text.
                self.start("xsl:with-param", &[("name", &name)]);
                self.empty("xsl:copy-of", &[("select", &value.code)]);
                self.end("xsl:with-param");
            } else {
                self.empty("xsl:with-param", &[("name", &name), ("select", &value.code)]);
            }
        }
        if needs_position {
            self.empty("xsl:with-param", &[("name", "position"), ("select", "$position")]);
            self.empty("xsl:with-param", &[("name", "last"), ("select", "$last")]);
        }
        self.end("xsl:call-template");
        Ok(())
    }

    fn variable(&mut self, written: &str) -> Result<Value> {
        let name = self.frame.site.expand(written)?;
        if let Some((_, value)) = self.frame.variables.iter().rev().find(|(declared, _)| *declared == name) {
            return Ok(value.clone());
        }
        match self.named_globals.get(&name) {
            Some(index) => self.global(*index),
            None => self.refuse(format!("the variable `${written}` is not declared")),
        }
    }

    fn global(&mut self, index: usize) -> Result<Value> {
        if let Some(value) = self.globals.get(&index) {
            return Ok(value.clone());
        }
        let element = self.sheet.declarations[index].element.clone();
        let name = element.get("name").unwrap_or("");
        if self.globals_under_way.contains(&index) || self.globals_under_way.len() > MAX_GLOBAL_CHAIN {
            return element.refuse(format!("`${name}` depends on itself, or on a chain of {MAX_GLOBAL_CHAIN} others"));
        }
        self.globals_under_way.push(index);
        let outer = replace(&mut self.frame, Frame { global: true, ..Frame::default() });
        let value = match self.given.iter().rfind(|(given, _)| given == name && element.is("param")) {
            Some((_, text)) => {
                source::check_characters(text).map_err(|error| format!("the parameter `{name}`: {error}"))?;
                let name = self.new_name();
                self.empty("xsl:param", &[("name", &name)]);
                self.program.parameters.push((name.clone(), text.clone()));
                Value::new(format!("${name}"), Kind::Text)
            }
            None => self.bound_value(&element)?,
        };
        self.program.text += &replace(&mut self.frame, outer).out;
        self.globals_under_way.pop();
        self.globals.insert(index, value.clone());
        Ok(value)
    }

    fn refuse<T>(&self, why: impl Display) -> Result<T> {
        self.frame.site.refuse(why)
    }

    fn new_name(&mut self) -> String {
        self.variables_made += 1;
        format!("v{}", self.variables_made)
    }

    /// Stores the value of `code` in a new variable, and returns the reference to it.
    fn store(&mut self, code: &str) -> String {
        let name = self.new_name();
        self.empty("xsl:variable", &[("name", &name), ("select", code)]);
        format!("${name}")
    }

    /// The same for whatever `write` puts out.
    fn capture(&mut self, write: impl FnOnce(&mut Self) -> Result) -> Result<String> {
        let name = self.new_name();
        let outer = (replace(&mut self.frame.captured, true), take(&mut self.frame.global));
        self.within("xsl:variable", &[("name", &name)], write)?;
        (self.frame.captured, self.frame.global) = outer;
        Ok(format!("${name}"))
    }

    fn within(&mut self, tag: &str, attributes: &[(&str, &str)], write: impl FnOnce(&mut Self) -> Result) -> Result {
        let open = self.frame.open.len();
        self.start(tag, attributes);
        write(self)?;
        self.close_to(open);
        self.end(tag);
        Ok(())
    }

    fn start(&mut self, tag: &str, attributes: &[(&str, &str)]) {
        self.frame.out.extend(["<", tag]);
        for (name, value) in attributes {
            self.frame.out.extend([" ", name, "=\"", &escape(value, true), "\""]);
        }
        self.frame.out.push('>');
    }

    fn end(&mut self, tag: &str) {
        self.frame.out.extend(["</", tag, ">"]);
    }

    fn empty(&mut self, tag: &str, attributes: &[(&str, &str)]) {
        self.start(tag, attributes);
        self.frame.out.insert(self.frame.out.len() - 1, '/');
    }

    /// Starts an element that holds the rest of the instruction.
    fn open(&mut self, tag: &'static str, attributes: &[(&str, &str)]) {
        self.start(tag, attributes);
        self.frame.open.push(tag);
    }

    fn close_to(&mut self, length: usize) {
        self.frame.open.split_off(length).into_iter().rev().for_each(|tag| self.end(tag));
    }
}
