//! Template rules. The engine knows neither modes nor imports, so choosing a rule becomes a template of its own,
//! which tries the patterns from the best to the worst.

use std::ops::Range;
use std::rc::Rc;

use super::expressions::Value;
use super::paths::IS_ATTRIBUTE;
use super::{Callee, Rewriter};
use crate::Result;
use crate::sheet::{Element, Expanded, Sheet};
use crate::syntax::{self, Expr, Start, Step, Test};

/// One alternative of a template's pattern.
pub struct Rule {
    pub declaration: usize,
    template: Rc<Element>,
    mode: Expanded,
    precedence: usize,
    priority: f64,
    absolute: bool,
    steps: Vec<Step>,
}

/// What is known beforehand about the nodes, which spares trying some rules.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Root,
    Element(Expanded),
    Child,
    Any,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dispatch {
    mode: Expanded,
    target: Target,
    /// The bounds of the import precedences to look in.
    precedences: (usize, usize),
}

impl Dispatch {
    pub fn new(mode: Expanded, target: Target) -> Self {
        Self { mode, target, precedences: (0, usize::MAX) }
    }

    pub fn of_root() -> Self {
        Self::new(Expanded::default(), Target::Root)
    }

    pub fn of_imports(mode: Expanded, imported: &Range<usize>) -> Self {
        Self { mode, target: Target::Any, precedences: (imported.start, imported.end) }
    }

    /// The rules that may match, up to the first that is sure to, which is marked.
    pub fn candidates<'r>(&self, rules: &'r [Rule]) -> Vec<(&'r Rule, bool)> {
        let precedences = self.precedences.0..self.precedences.1;
        let mut candidates = Vec::new();
        for rule in rules.iter().filter(|rule| rule.mode == self.mode && precedences.contains(&rule.precedence)) {
            if rule.may_match(&self.target) {
                let is_plain = !rule.absolute && matches!(&rule.steps[..], [step] if step.predicates.is_empty());
                let is_sure = self.target == Target::Root || (is_plain && matches!(self.target, Target::Element(_)));
                candidates.push((rule, is_sure));
                if is_sure {
                    break;
                }
            }
        }
        candidates
    }
}

impl Target {
    pub fn of(select: &Expr, site: &Element) -> Result<Self> {
        Ok(match select {
            Expr::Path(_, steps) => match steps.last().filter(|step| ["child", "descendant"].contains(&&*step.axis)) {
                Some(Step { test: Test::Name(name), .. }) if !name.ends_with('*') => Self::Element(site.expand(name)?),
                Some(_) => Self::Child,
                None => Self::Any,
            },
            _ => Self::Any,
        })
    }
}

impl Rule {
    fn may_match(&self, target: &Target) -> bool {
        match (target, self.steps.last()) {
            (Target::Any, _) | (Target::Root, None) => true,
            (Target::Root, _) | (_, None) => false,
            (_, Some(step)) if step.axis == "attribute" => false,
            (Target::Child, _) => true,
            (Target::Element((uri, local)), Some(step)) => match &step.test {
                Test::Name(name) if name == "*" => true,
                Test::Name(name) => {
                    self.template.expand(name).is_ok_and(|it| it.0 == *uri && ["*", local].contains(&&*it.1))
                }
                test => *test == Test::Node,
            },
        }
    }
}

/// All rules, the best first.
pub fn read(sheet: &Sheet) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for (index, declaration) in sheet.declarations.iter().enumerate().filter(|(_, it)| it.element.is("template")) {
        let template = &declaration.element;
        let Some(pattern) = template.get("match") else {
            if template.get("name").is_none() {
                return template.refuse("`xsl:template` needs `match` or `name`");
            }
            continue;
        };
        let priority = match template.get("priority").map(|text| (text, text.trim().parse::<f64>())) {
            Some((_, Ok(priority))) if priority.is_finite() => Some(priority + 0.0),
            Some((text, _)) => return template.refuse(format!("the priority `{text}` is not a number")),
            None => None,
        };
        let mut parts =
            vec![syntax::parse(pattern).or_else(|error| template.refuse(format!("in `{pattern}`: {error}")))?];
        let is_downward = |step: &Step| ["child", "attribute"].contains(&&*step.axis) || step.is_descent();
        while let Some(part) = parts.pop() {
            match part {
                Expr::Binary("|", left, right) => parts.extend([*left, *right]),
                Expr::Path(start @ (Start::Context | Start::Root), steps)
                    if steps.iter().all(is_downward) && !steps.last().is_some_and(Step::is_descent) =>
                {
                    let absolute = matches!(start, Start::Root);
                    rules.push(Rule {
                        declaration: index,
                        template: template.clone(),
                        mode: template.expanded("mode")?,
                        precedence: declaration.imported.end,
                        priority: priority.unwrap_or_else(|| default_priority(absolute, &steps)),
                        absolute,
                        steps,
                    });
                }
                _ => return template.refuse(format!("the pattern `{pattern}` is not supported")),
            }
        }
    }
    rules.sort_by(|a, b| a.precedence.cmp(&b.precedence).then(a.priority.total_cmp(&b.priority)));
    rules.reverse();
    Ok(rules)
}

fn default_priority(absolute: bool, steps: &[Step]) -> f64 {
    match steps {
        [step] if !absolute && step.predicates.is_empty() => match &step.test {
            Test::Name(name) if name.ends_with(":*") => -0.25,
            Test::Name(name) if name != "*" => 0.0,
            Test::Instruction(Some(_)) => 0.0,
            _ => -0.5,
        },
        _ => 0.5,
    }
}

impl Rewriter<'_> {
    pub(super) fn dispatch(&mut self, dispatch: &Dispatch, arguments: &[(Expanded, Value)]) -> Result {
        let rules = self.rules.clone();
        let candidates = dispatch.candidates(&rules);
        let is_attribute = if dispatch.target == Target::Any { self.store(IS_ATTRIBUTE) } else { "false()".into() };
        let tests = candidates.iter().map(|(rule, _)| self.matches(rule, &is_attribute)).collect::<Result<Vec<_>>>()?;
        self.open("xsl:choose", &[]);
        for ((rule, is_sure), test) in candidates.iter().zip(&tests) {
            let test = if *is_sure { "true()" } else { test };
            self.within("xsl:when", &[("test", test)], |this| {
                this.call(Callee::Template(rule.declaration), arguments)
            })?;
            if *is_sure {
                return Ok(());
            }
        }
        // The built-in rules.
        self.within("xsl:when", &[("test", &format!("{is_attribute} or self::text()"))], |this| {
            this.empty("xsl:value-of", &[("select", ".")]);
            Ok(())
        })?;
        self.open("xsl:otherwise", &[]);
        let children = Callee::Dispatch(Dispatch::new(dispatch.mode.clone(), Target::Child));
        self.each("node()", self.needs_position(&children), |this| this.call(children, arguments))
    }

    /// A test of the context node, which reads the pattern from right to left.
    pub(super) fn matches(&mut self, rule: &Rule, is_attribute: &str) -> Result<String> {
        self.frame.site = rule.template.clone();
        let Some(last) = rule.steps.last() else { return Ok("not(..)".into()) };
        let mut path = Vec::new();
        let mut axis = "self";
        for step in rule.steps.iter().rev() {
            if step.is_descent() {
                axis = "ancestor";
                continue;
            }
            let (test, predicates) = (self.node_test(&step.test)?, self.predicates(&step.predicates)?);
            let filter = match &predicates.code {
                code if predicates.positional => format!("[set:has-same-node(../{}::{test}{code}, .)]", step.axis),
                code => code.clone(),
            };
            // The root is no child, and nothing is below an attribute.
            let guard = if step.test == Test::Node { "[..]" } else { "" };
            let guard = if step.axis == "attribute" && axis != "self" { "[false()]" } else { guard };
            path.push(format!("{axis}::{test}{guard}{filter}"));
            axis = "parent";
        }
        path.extend(rule.absolute.then(|| format!("{axis}::node()[not(..)]")));
        let test =
            format!("{}({is_attribute}) and {}", if last.axis == "attribute" { "" } else { "not" }, path.join("/"));
        self.check_depth(&test).map(|()| test)
    }
}
