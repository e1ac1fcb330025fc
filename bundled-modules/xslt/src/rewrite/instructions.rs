//! Rewrites the content of templates. What makes a part of the result becomes a marker, which `result` reads.

use std::mem::replace;
use std::rc::Rc;

use super::expressions::{Kind, Value};
use super::paths::IS_ATTRIBUTE;
use super::rules::Dispatch;
use super::{Callee, Rewriter};
use crate::sheet::{Child, Element, Expanded, XSLT};
use crate::{Result, output, result};

pub const NOT_WHEN_CAPTURED: &str = "is not supported inside a variable, parameter, attribute, comment or message, \
                                     nor in a template that may be called from there";

impl Rewriter<'_> {
    pub fn body(&mut self, parent: &Element) -> Result {
        let (variables, open) = (self.frame.variables.len(), self.frame.open.len());
        for child in &parent.children {
            match child {
                Child::Text(text) => self.literal_text(text),
                Child::Element(element) if element.is("param") || element.is("sort") => {}
                Child::Element(element) if element.is("variable") => {
                    let value = self.bound_value(element)?;
                    self.frame.variables.push((element.expanded("name")?, value));
                }
                Child::Element(element) => {
                    let (outer, open) = (replace(&mut self.frame.site, element.clone()), self.frame.open.len());
                    self.instruction(element)?;
                    self.close_to(open);
                    self.frame.site = outer;
                }
            }
        }
        self.close_to(open);
        self.frame.variables.truncate(variables);
        Ok(())
    }

    fn instruction(&mut self, element: &Rc<Element>) -> Result {
        let get = |attribute| element.get(attribute).unwrap_or("");
        let body = |this: &mut Self| this.body(element);
        if get("disable-output-escaping") == "yes" && element.xslt_name().is_some() {
            self.open("unescaped", &[]);
        }
        match element.xslt_name() {
            None => self.literal_element(element),
            Some("text") => self.body(element),
            Some("value-of") => self.evaluate(get("select")).and_then(|value| self.value_of(&value)),
            Some("copy-of") => self.copy_of(get("select")),
            Some("copy") => {
                self.open("xsl:choose", &[]);
                self.start("xsl:when", &[("test", &format!("{IS_ATTRIBUTE} or .. and not(self::*)"))]);
                self.empty("xsl:call-template", &[("name", "copy-of")]);
                self.end("xsl:when");
                self.open("xsl:otherwise", &[]);
                self.open("c", &[("root", "{not(..)}")]);
                self.empty("xsl:copy", &[]);
                self.body(element)
            }
            Some("if") => {
                let test = self.evaluate(get("test"))?.boolean();
                self.within("xsl:if", &[("test", &test)], body)
            }
            Some("choose") => self.choose(element),
            Some("for-each") => self.for_each(element),
            Some("apply-templates") => self.apply_templates(element),
            Some("apply-imports") => {
                let Some(rule) = self.frame.rule.map(|index| &self.sheet.declarations[index]) else {
                    return self.refuse("`xsl:apply-imports` must be in a template with `match`, outside any loop");
                };
                self.call(Callee::Dispatch(Dispatch::of_imports(rule.element.expanded("mode")?, &rule.imported)), &[])
            }
            Some("call-template") => {
                let Some(&index) = self.named_templates.get(&element.expanded("name")?) else {
                    return self.refuse(format!("there is no template named `{}`", get("name")));
                };
                let arguments = self.arguments(element)?;
                self.call(Callee::Template(index), &arguments)
            }
            Some("element" | "attribute") => self.computed(element),
            Some("comment") => {
                let text = self.capture(body)?;
                self.within("xsl:comment", &[], |this| this.value_of(&Value::new(text, Kind::Text)))
            }
            Some("processing-instruction") => {
                let (name, text) = (self.value_template(get("name"))?, self.capture(body)?);
                self.open("xsl:processing-instruction", &[("name", &name)]);
                self.value_of(&Value::new(text, Kind::Text))
            }
            Some("message") => self.message(element),
            Some(name) => self.refuse(format!("`xsl:{name}` is not supported")),
        }
    }

    /// The value of a variable or parameter, in a variable.
    pub fn bound_value(&mut self, binding: &Rc<Element>) -> Result<Value> {
        let outer = replace(&mut self.frame.site, binding.clone());
        let value = if binding.children.is_empty() {
            let value = self.evaluate(binding.get("select").unwrap_or("''"))?;
            // A loop inside the variable's scope would give these another value.
            let code =
                if ["$position", "$last"].contains(&&*value.code) { self.store(&value.code) } else { value.code };
            self.stored(Value { code, ..value })
        } else {
            Value::new(self.capture(|this| this.body(binding))?, Kind::Fragment)
        };
        self.frame.site = outer;
        Ok(value)
    }

    pub fn arguments(&mut self, call: &Element) -> Result<Vec<(Expanded, Value)>> {
        let passed = call.elements().filter(|child| child.is("with-param"));
        passed.map(|binding| Ok((binding.expanded("name")?, self.bound_value(binding)?))).collect()
    }

    pub fn literal_text(&mut self, text: &str) {
        self.frame.out.extend(["<xsl:text>", &output::escape(text, false), "</xsl:text>"]);
    }

    fn value_of(&mut self, value: &Value) -> Result {
        let text = self.text(value)?;
        self.empty("xsl:value-of", &[("select", &text)]);
        Ok(())
    }

    fn copy_of(&mut self, select: &str) -> Result {
        let value = self.evaluate(select)?;
        match value.kind {
            Kind::Fragment => self.empty("xsl:copy-of", &[("select", &value.code)]),
            Kind::Nodes { .. } => {
                self.open("xsl:for-each", &[("select", &value.code)]);
                self.empty("xsl:call-template", &[("name", "copy-of")]);
            }
            _ => self.value_of(&value)?,
        }
        Ok(())
    }

    fn choose(&mut self, choose: &Element) -> Result {
        let mut tests = Vec::new();
        for (index, branch) in choose.elements().enumerate() {
            self.frame.site = branch.clone();
            if branch.is("otherwise") && index + 1 < choose.children.len() {
                return self.refuse("`xsl:otherwise` must come last");
            }
            tests.push(self.evaluate(branch.get("test").unwrap_or("true()"))?.boolean());
        }
        self.open("xsl:choose", &[]);
        let mut branches = choose.elements().zip(tests);
        branches.try_for_each(|(branch, test)| self.within("xsl:when", &[("test", &test)], |this| this.body(branch)))
    }

    fn message(&mut self, message: &Element) -> Result {
        let text = self.capture(|this| this.body(message))?;
        if message.get("terminate") == Some("yes") {
            self.program.can_stop = true;
            let fallback = super::expressions::literal(&format!("{}: the stylesheet stopped", message.place));
            let text = format!("concat({text}, substring({fallback}, 1 div not(normalize-space({text}))))");
            let spelled = self.store(&format!("translate({text}, $alphabet, $letters)"));
            self.empty("xsl:element", &[("name", &format!("stop.{{{spelled}}}:now"))]);
        } else if self.frame.captured {
            return self.refuse(format!("`xsl:message` without `terminate` {NOT_WHEN_CAPTURED}"));
        } else {
            self.empty("log", &[("v", &format!("{{{text}}}"))]);
        }
        Ok(())
    }

    fn site(&mut self, element: &Rc<Element>) -> String {
        self.program.sites.push(element.clone());
        (self.program.sites.len() - 1).to_string()
    }

    fn literal_element(&mut self, element: &Rc<Element>) -> Result {
        if output::is_html(self.sheet, &element.name) {
            return self.refuse(output::NO_HTML);
        }
        let at = self.site(element);
        self.open("e", &[("at", &at)]);
        for (name, value) in element.attributes.iter().filter(|(name, _)| name.uri != XSLT) {
            let open = self.frame.open.len();
            let value = self.value_template(value)?;
            self.empty("a", &[("n", &name.to_string()), ("u", &doubled_braces(&name.uri)), ("v", &value)]);
            self.close_to(open);
        }
        self.body(element)
    }

    /// `xsl:element` and `xsl:attribute`.
    fn computed(&mut self, element: &Rc<Element>) -> Result {
        let (written, is_attribute) = (element.get("name").unwrap_or(""), element.is("attribute"));
        if !written.contains('{') {
            result::computed_name(element, written, element.get("namespace"), is_attribute)?;
        }
        let (at, name) = (self.site(element), self.value_template(written)?);
        let uri = element.get("namespace").map(|uri| self.value_template(uri)).transpose()?;
        let mut attributes = vec![("at", &*at), ("n", &*name)];
        attributes.extend(uri.as_deref().map(|uri| ("u", uri)));
        if !is_attribute {
            return self.within("e", &attributes, |this| this.body(element));
        }
        let value = format!("{{{}}}", self.capture(|this| this.body(element))?);
        attributes.push(("v", &value));
        self.empty("a", &attributes);
        Ok(())
    }

    /// Rewrites the expressions in an attribute value template.
    fn value_template(&mut self, template: &str) -> Result<String> {
        let (mut rest, mut rewritten) = (template, String::new());
        while let Some(brace) = rest.find(['{', '}']) {
            rewritten += &rest[..brace];
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                rewritten += &rest[..2];
                rest = &rest[2..];
                continue;
            }
            let Some(end) = closing_brace(rest).filter(|end| *end > 0) else {
                return self.refuse(format!("`{template}` has a brace without a partner: write it twice"));
            };
            let value = self.evaluate(&rest[1..end])?;
            let code = self.text(&value)?;
            // The engine ends an expression at a brace even inside quotes.
            rewritten += &format!("{{{}}}", if code.contains('}') { self.store(&code) } else { code });
            rest = &rest[end + 1..];
        }
        Ok(rewritten + rest)
    }
}

fn doubled_braces(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

/// Where the first `}` outside quotes is.
fn closing_brace(text: &str) -> Option<usize> {
    let mut quote = None;
    for (index, c) in text.char_indices() {
        match quote {
            None if c == '}' => return Some(index),
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
    }
    None
}
