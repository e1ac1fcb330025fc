//! `xsl:for-each` and `xsl:apply-templates`, with their sorting and their `position()`.

use std::collections::BTreeSet;

use super::rules::{Dispatch, Target};
use super::{Callee, Rewriter};
use crate::Result;
use crate::sheet::Element;
use crate::sort::{self, ANSWER, END_OF_KEY, QUESTION, RANK_WIDTH};

impl Rewriter<'_> {
    pub fn for_each(&mut self, element: &Element) -> Result {
        let needs_position = element.elements().any(|child| self.uses_position(child, &mut BTreeSet::new()));
        let rule = self.frame.rule.take();
        self.each_selected(element, needs_position, |this| this.body(element))?;
        self.frame.rule = rule;
        Ok(())
    }

    pub fn apply_templates(&mut self, element: &Element) -> Result {
        let target = Target::of(&self.parse(element.get("select").unwrap_or("node()"))?, element)?;
        let callee = Callee::Dispatch(Dispatch::new(element.expanded("mode")?, target));
        let arguments = self.arguments(element)?;
        self.each_selected(element, self.needs_position(&callee), |this| this.call(callee, &arguments))
    }

    pub fn each(&mut self, nodes: &str, needs_position: bool, body: impl FnOnce(&mut Self) -> Result) -> Result {
        self.within("xsl:for-each", &[("select", nodes)], |this| {
            if needs_position {
                this.set_position("position()");
            }
            body(this)
        })
    }

    fn set_position(&mut self, code: &str) {
        self.empty("xsl:variable", &[("name", "position"), ("select", code)]);
        self.empty("xsl:variable", &[("name", "last"), ("select", "last()")]);
    }

    fn each_selected(
        &mut self,
        element: &Element,
        needs_position: bool,
        body: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        let nodes = self.evaluate(element.get("select").unwrap_or("node()"))?;
        let nodes = self.nodes(nodes)?;
        let sorts: Vec<_> = element.elements().filter(|child| child.is("sort")).collect();
        let Some(first) = sorts.first() else { return self.each(&nodes.code, needs_position, body) };
        if self.frame.captured {
            return first.refuse(format!("`xsl:sort` {}", super::instructions::NOT_WHEN_CAPTURED));
        }
        let nodes = self.stored(nodes).code;
        let keys = self.capture(|this| {
            this.literal_text(&sorts.iter().map(|it| sort::letter(it)).chain([END_OF_KEY]).collect::<String>());
            this.each(&nodes, true, |this| {
                for sort in &sorts {
                    this.frame.site = (*sort).clone();
                    let key = this.evaluate(sort.get("select").unwrap_or("."))?;
                    let is_number = sort.get("data-type") == Some("number");
                    let key = if is_number { key.number() } else { this.text(&key)? };
                    this.empty("xsl:value-of", &[("select", &format!("concat({key}, '{END_OF_KEY}')"))]);
                }
                Ok(())
            })
        })?;
        let key_list = format!("{{{keys}}}");
        let mut position = None;
        if needs_position {
            let answer = format!("substring-after($ranks, concat('{QUESTION}', {keys}, '{ANSWER}'))");
            let ranks = self.store(&format!("substring({answer}, 1, {RANK_WIDTH} * count({nodes}))"));
            self.open("xsl:choose", &[]);
            self.start("xsl:when", &[("test", &format!("{nodes} and not({ranks})"))]);
            self.empty("ask", &[("v", &key_list)]);
            self.end("xsl:when");
            self.open("xsl:otherwise", &[]);
            position = Some(format!("number(substring({ranks}, (position() - 1) * {RANK_WIDTH} + 1, {RANK_WIDTH}))"));
        }
        self.open("sorted", &[("v", &key_list)]);
        self.each(&nodes, false, |this| {
            position.inspect(|position| this.set_position(position));
            this.within("i", &[], body)
        })
    }

    pub(super) fn needs_position(&self, callee: &Callee) -> bool {
        let of_template =
            |index: usize| self.uses_position(&self.sheet.declarations[index].element, &mut [index].into());
        match callee {
            Callee::Template(index) => of_template(*index),
            Callee::Dispatch(it) => it.candidates(&self.rules).iter().any(|(rule, _)| of_template(rule.declaration)),
        }
    }

    /// May say yes wrongly, which costs only time.
    fn uses_position(&self, element: &Element, templates_seen: &mut BTreeSet<usize>) -> bool {
        let calls = |text: &str, name| text.split(name).skip(1).any(|rest| rest.trim_start().starts_with('('));
        let called = element.expanded("name").ok().filter(|_| element.is("call-template"));
        let called = called.and_then(|name| self.named_templates.get(&name)).filter(|it| templates_seen.insert(**it));
        element.is("apply-imports")
            || element.attributes.iter().any(|(_, value)| calls(value, "position") || calls(value, "last"))
            || called.is_some_and(|index| self.uses_position(&self.sheet.declarations[*index].element, templates_seen))
            || (!element.is("for-each") && element.elements().any(|child| self.uses_position(child, templates_seen)))
    }
}
