//! Rewrites location paths. The engine can start one only at the context node or the root, so for `$v/item` or
//! `(//item)[1]` the nodes are found again by a path, which the rest is then appended to.

use std::mem::replace;

use super::Rewriter;
use super::expressions::{Kind, Value, literal};
use crate::Result;
use crate::syntax::{Expr, Start, Step, Test};

pub const IS_ATTRIBUTE: &str = "set:has-same-node(../@*, .)";
const ROOT: &str = "/self::node()";

const AXES: &str = "ancestor ancestor-or-self attribute child descendant descendant-or-self following \
                    following-sibling parent preceding preceding-sibling self";

#[derive(Default)]
pub struct Predicates {
    pub code: String,
    pub positional: bool,
    picks_one: bool,
}

fn union_of(paths: Vec<String>, kind: Kind) -> Value {
    let code = if let [path] = &paths[..] { path.clone() } else { format!("({})", paths.join(" | ")) };
    Value { paths, ..Value::new(code, kind) }
}

fn facts(kind: Kind) -> (bool, bool) {
    (!kind.may_be_several(), matches!(kind, Kind::Nodes { may_be_attributes: true, .. }))
}

impl Rewriter<'_> {
    pub fn path(&mut self, start: &Start, steps: &[Step]) -> Result<Value> {
        let one = |may_be_attributes| Kind::Nodes { at_most_one: true, may_be_attributes };
        let Start::Filter(primary, predicates) = start else {
            let from_root = matches!(start, Start::Root) || (self.frame.global && !self.frame.in_predicate);
            let (steps, kind) = self.steps(steps, one(!from_root))?;
            let path = if steps.is_empty() { ROOT } else { &steps[usize::from(!from_root)..] };
            return Ok(union_of(vec![path.into()], kind));
        };
        let is_current = matches!(&**primary, Expr::Call(name, arguments) if name == "current" && arguments.is_empty());
        let nodes =
            if is_current { union_of(vec!["self::node()".into()], one(true)) } else { self.expression(primary)? };
        let nodes = self.nodes(nodes)?;
        let predicates = self.predicates(predicates)?;
        let (at_most_one, may_be_attributes) = facts(nodes.kind);
        let filtered = Kind::Nodes { at_most_one: at_most_one || predicates.picks_one, may_be_attributes };
        let (steps, kind) = self.steps(steps, filtered)?;
        let value = self.continued(&nodes, &(predicates.code + &steps), predicates.positional, kind)?;
        // Stored, it stays right inside a predicate, where the context is another node.
        Ok(if is_current { self.stored(value) } else { value })
    }

    pub fn union(&mut self, left: Value, right: Value) -> Result<Value> {
        let sides = [self.nodes(left)?, self.nodes(right)?];
        let kind = Kind::Nodes { at_most_one: false, may_be_attributes: sides.iter().any(|side| facts(side.kind).1) };
        if sides.iter().all(|side| !side.is_variable() && !side.paths.is_empty()) {
            return Ok(union_of(sides.into_iter().flat_map(|side| side.paths).collect(), kind));
        }
        Ok(Value::new(format!("({} | {})", sides[0].code, sides[1].code), kind))
    }

    /// The nodes that pass a test.
    pub fn those(&mut self, nodes: &Value, test: &str) -> Result<String> {
        Ok(self.continued(nodes, &format!("[{test}]"), false, nodes.kind)?.code)
    }

    /// Applies predicates and steps to nodes. `positional` says that the first predicates count those nodes.
    fn continued(&mut self, nodes: &Value, rest: &str, positional: bool, kind: Kind) -> Result<Value> {
        let (at_most_one, may_be_attributes) = facts(nodes.kind);
        let append = |paths: &[String]| paths.iter().map(|path| format!("{path}{rest}")).collect::<Vec<_>>();
        let has_paths = !nodes.paths.is_empty() && (at_most_one || !positional);
        if has_paths && (!nodes.is_variable() || self.frame.global) {
            return Ok(union_of(append(&nodes.paths), kind));
        }
        self.require_steady(nodes, "a position or a step after parentheses")?;
        if positional && may_be_attributes && !at_most_one {
            return self.refuse("a position in a variable or in parentheses that may hold attributes is not supported");
        }
        let nodes = self.stored(nodes.clone());
        let set = &nodes.code;
        let member = format!("[set:has-same-node({set}, .)]");
        let mut anywhere = vec![format!("/descendant-or-self::node(){member}")];
        anywhere.extend(may_be_attributes.then(|| format!("/descendant::*/@*{member}")));
        if self.frame.global {
            return Ok(union_of(append(&anywhere), kind));
        }

        // Step to the first node, and look from there in the cheapest way that finds them all. The variable made
        // there lives only inside the loop, so the rest of the instruction goes there too, back in its own context.
        let context = self.store(".");
        self.open("xsl:for-each", &[("select", &format!("{set} | {ROOT}[not({set})]"))]);
        let mut ways = vec![format!("self::node()[count({set}) = 1]")];
        if !at_most_one {
            self.open("xsl:if", &[("test", "position() = 1")]);
            let several = self.store("last() > 1");
            let name = self.store("name()");
            let namesakes = self.store(&format!("parent::node()[{several}]/*[name() = {name}]"));
            let are_siblings = self.store(&format!("{several} and not(set:difference({set}, ../node()))"));
            let are_namesakes = self.store(&format!(
                "count({namesakes}) = last() and {several} and not(set:difference({set}, {namesakes}))"
            ));
            ways.push(format!("parent::node()[{are_namesakes}]/*[name() = {name}]"));
            ways.push(format!("parent::node()[{are_siblings} and not({are_namesakes})]/node(){member}"));
            let far = if has_paths { &nodes.paths } else { &anywhere };
            ways.extend(far.iter().map(|path| format!("{ROOT}[{several} and not({are_siblings})]{path}")));
        }
        let found = append(&ways).join(" | ");
        self.check_depth(&found)?;
        let found = self.store(&found);
        self.open("xsl:for-each", &[("select", &context)]);
        Ok(Value::new(found, kind))
    }

    /// Each step comes after a `/`.
    fn steps(&mut self, steps: &[Step], start: Kind) -> Result<(String, Kind)> {
        let (mut at_most_one, mut may_be_attributes) = facts(start);
        let mut code = String::new();
        let mut after_descent = None;
        for step in steps {
            let mut axis = &*step.axis;
            if !AXES.split_whitespace().any(|known| known == axis) {
                return self.refuse(format!("the axis `{axis}::` is not supported"));
            }
            let mut test = self.node_test(&step.test)?;
            let predicates = self.predicates(&step.predicates)?;
            let by_name = matches!(&step.test, Test::Name(_));
            if by_name && may_be_attributes && axis.ends_with("self") {
                // The engine lets a name match an attribute on any axis.
                test += &format!("[not({IS_ATTRIBUTE})]");
            }
            if let Some(length) = after_descent.filter(|_| axis == "child" && !predicates.positional) {
                // One walk visits half as many nodes.
                code.truncate(length);
                axis = "descendant";
            }
            after_descent = step.is_descent().then_some(code.len());
            code += &format!("/{axis}::{test}{}", predicates.code);
            let names_one = axis == "attribute" && matches!(&step.test, Test::Name(name) if !name.ends_with('*'));
            at_most_one &= names_one || predicates.picks_one || ["self", "parent"].contains(&axis);
            may_be_attributes = axis == "attribute" || (may_be_attributes && axis.ends_with("self") && !by_name);
        }
        Ok((code, Kind::Nodes { at_most_one, may_be_attributes }))
    }

    pub fn node_test(&mut self, test: &Test) -> Result<String> {
        let (uri, local) = match test {
            Test::Name(name) => self.frame.site.expand(name)?,
            Test::Node => return Ok("node()".into()),
            Test::Text => return Ok("text()".into()),
            Test::Comment => return Ok("comment()".into()),
            Test::Instruction(None) => return Ok("processing-instruction()".into()),
            Test::Instruction(Some(name)) => {
                return Ok(format!("processing-instruction()[name() = {}]", literal(name)));
            }
        };
        // The engine cannot read these names.
        if !local.is_ascii() || ["and", "or", "div", "mod"].contains(&&*local) {
            return Ok(format!("*[local-name() = '{local}' and namespace-uri() = {}]", literal(&uri)));
        }
        match &*uri {
            "" => return Ok(local),
            crate::source::XML => return Ok(format!("xml:{local}")),
            _ => {}
        }
        let index = self.uris.iter().position(|known| *known == uri).unwrap_or(self.uris.len());
        self.uris.extend((index == self.uris.len()).then_some(uri));
        Ok(format!("n{index}:{local}"))
    }

    pub fn predicates(&mut self, predicates: &[Expr]) -> Result<Predicates> {
        let outer = replace(&mut self.frame.in_predicate, true);
        let mut all = Predicates::default();
        for predicate in predicates {
            let value = self.expression(predicate)?;
            let is_index = value.kind.is_number();
            all.code += &format!("[{}]", if is_index { value.number() } else { value.boolean() });
            all.positional |= is_index || predicate.uses_position();
            all.picks_one |= is_index && (!value.varies || value.code == "last()");
        }
        self.frame.in_predicate = outer;
        Ok(all)
    }
}
