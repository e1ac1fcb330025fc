//! Parses XPath 1.0 into a tree for `rewrite`. The engine keeps its own parser private, and it lacks part of the
//! grammar.

use crate::Result;
use crate::source::SPACE;

/// Bounds the depth of the tree, which is walked by recursion.
const MAX_OPERANDS: usize = 200;

/// From the loosest to the tightest. A longer operator comes before one that it starts with.
const OPERATORS: [&[&str]; 7] =
    [&["or"], &["and"], &["=", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "div", "mod"], &["|"]];

pub enum Expr {
    Text(String),
    Number(f64),
    Variable(String),
    Call(String, Vec<Expr>),
    Negated(Box<Expr>),
    Binary(&'static str, Box<Expr>, Box<Expr>),
    Path(Start, Vec<Step>),
}

pub enum Start {
    Context,
    Root,
    /// An expression with its predicates.
    Filter(Box<Expr>, Vec<Expr>),
}

pub struct Step {
    pub axis: String,
    pub test: Test,
    pub predicates: Vec<Expr>,
}

#[derive(PartialEq)]
pub enum Test {
    /// As written: `item`, `erp:item`, `erp:*` or `*`.
    Name(String),
    Node,
    Text,
    Comment,
    Instruction(Option<String>),
}

impl Step {
    fn any(axis: &str) -> Self {
        Self { axis: axis.into(), test: Test::Node, predicates: Vec::new() }
    }

    /// Whether this is what `//` stands for.
    pub fn is_descent(&self) -> bool {
        self.axis == "descendant-or-self" && self.test == Test::Node && self.predicates.is_empty()
    }
}

impl Expr {
    /// Whether `holds` for this or a part of it. Predicates, which have a context of their own, do not count.
    fn any(&self, holds: fn(&Self) -> bool) -> bool {
        holds(self)
            || match self {
                Self::Call(_, arguments) => arguments.iter().any(|argument| argument.any(holds)),
                Self::Negated(inner) | Self::Path(Start::Filter(inner, _), _) => inner.any(holds),
                Self::Binary(_, left, right) => left.any(holds) || right.any(holds),
                _ => false,
            }
    }

    pub fn uses_position(&self) -> bool {
        self.any(|part| matches!(part, Self::Call(name, _) if name == "position" || name == "last"))
    }

    pub fn uses_context(&self) -> bool {
        self.any(|part| match part {
            Self::Call(name, _) if name == "lang" => true,
            Self::Call(name, arguments) => arguments.is_empty() && !["true", "false", "current"].contains(&&**name),
            _ => matches!(part, Self::Path(Start::Context, _)),
        })
    }
}

pub fn parse(text: &str) -> Result<Expr> {
    let mut parser = Parser { rest: text, operands: 0 };
    let expr = parser.binary(0)?;
    if parser.peek().is_empty() { Ok(expr) } else { parser.unexpected() }
}

fn is_name_start(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || (!c.is_ascii() && c.is_alphabetic())
}

fn is_name_part(c: char) -> bool {
    is_name_start(c) || c.is_numeric() || matches!(c, '-' | '.' | '·' | '\u{300}'..='\u{36F}' | '\u{900}'..='\u{1FFF}')
}

/// The name without a colon that `text` starts with, or else the empty text.
fn name_at(text: &str) -> &str {
    let rest = if text.starts_with(is_name_start) { text.trim_start_matches(is_name_part) } else { text };
    &text[..text.len() - rest.len()]
}

pub fn is_qualified_name(text: &str) -> bool {
    text.splitn(2, ':').all(|part| !part.is_empty() && name_at(part) == part)
}

struct Parser<'t> {
    rest: &'t str,
    operands: usize,
}

impl<'t> Parser<'t> {
    fn peek(&mut self) -> &'t str {
        self.rest = self.rest.trim_start_matches(SPACE);
        self.rest
    }

    fn take(&mut self, length: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek().starts_with(token);
        self.take(if found { token.len() } else { 0 });
        found
    }

    fn expect(&mut self, token: &str) -> Result {
        if self.eat(token) { Ok(()) } else { self.unexpected() }
    }

    fn unexpected<T>(&mut self) -> Result<T> {
        match self.peek() {
            "" => Err("the expression ends too early".into()),
            rest => Err(format!("`{rest}` is not XPath 1.0")),
        }
    }

    fn binary(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = OPERATORS.get(level) else { return self.path() };
        if operators[0] == "|" {
            self.operands += 1;
            if self.operands > MAX_OPERANDS {
                return Err(format!("an expression may have {MAX_OPERANDS} operands"));
            }
            if self.eat("-") {
                return Ok(Expr::Negated(self.binary(level)?.into()));
            }
        }
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat_operator(operator)) {
            let next = if *operator == "|" { level } else { level + 1 };
            left = Expr::Binary(operator, left.into(), self.binary(next)?.into());
        }
        Ok(left)
    }

    fn eat_operator(&mut self, operator: &str) -> bool {
        ["", operator].contains(&name_at(self.peek())) && self.eat(operator)
    }

    /// A name that may have a prefix, and may be `prefix:*`.
    fn name(&mut self) -> Result<&'t str> {
        let text = self.peek();
        let first = name_at(text).len();
        let second =
            text[first..].strip_prefix(':').map(|rest| name_at(rest).len() + usize::from(rest.starts_with('*')));
        match (first, second) {
            (0, _) => self.unexpected(),
            (_, None | Some(0)) => Ok(self.take(first)),
            (_, Some(second)) => Ok(self.take(first + 1 + second)),
        }
    }

    fn literal(&mut self) -> Option<String> {
        let quote = self.peek().chars().next().filter(|c| matches!(c, '"' | '\''))?;
        let (text, rest) = self.rest[1..].split_once(quote)?;
        self.rest = rest;
        Some(text.into())
    }

    fn primary(&mut self) -> Result<Option<Expr>> {
        let text = self.peek();
        if let Some(literal) = self.literal() {
            return Ok(Some(Expr::Text(literal)));
        }
        let digits = text.len() - text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').len();
        if let Some(number) = text[..digits].parse().ok().filter(|number: &f64| number.is_finite()) {
            self.take(digits);
            return Ok(Some(Expr::Number(number)));
        }
        if self.eat("$") {
            return Ok(Some(Expr::Variable(self.name()?.into())));
        }
        if self.eat("(") {
            let inner = self.binary(0)?;
            return self.expect(")").map(|()| Some(inner));
        }
        let function = self.name().ok().filter(|name| node_type(name).is_none() && self.eat("("));
        let Some(function) = function else {
            self.rest = text;
            return Ok(None);
        };
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.binary(0)?);
        }
        Ok(Some(Expr::Call(function.into(), arguments)))
    }

    fn path(&mut self) -> Result<Expr> {
        let mut steps = Vec::new();
        let start = if let Some(primary) = self.primary()? {
            if !self.peek().starts_with(['[', '/']) {
                return Ok(primary);
            }
            Start::Filter(primary.into(), self.predicates()?)
        } else if let Some(rest) = self.peek().strip_prefix('/') {
            if !rest.trim_start_matches(SPACE).starts_with(|c| is_name_start(c) || "/.@*".contains(c)) {
                self.rest = rest;
            }
            Start::Root
        } else {
            steps.push(self.step()?);
            Start::Context
        };
        while self.eat("/") {
            if self.rest.starts_with('/') && self.eat("/") {
                steps.push(Step::any("descendant-or-self"));
            }
            steps.push(self.step()?);
        }
        Ok(Expr::Path(start, steps))
    }

    fn step(&mut self) -> Result<Step> {
        if self.eat("..") {
            return Ok(Step::any("parent"));
        }
        if self.eat(".") {
            return Ok(Step::any("self"));
        }
        let text = self.peek();
        let mut axis = self.take(name_at(text).len());
        if axis.is_empty() || !self.eat("::") {
            self.rest = text;
            axis = if self.eat("@") { "attribute" } else { "child" };
        }
        let name = if self.eat("*") { "*" } else { self.name()? };
        let test = match node_type(name).filter(|_| self.eat("(")) {
            Some(Test::Instruction(_)) => Test::Instruction(self.literal()),
            Some(test) => test,
            None => Test::Name(name.into()),
        };
        if !matches!(test, Test::Name(_)) {
            self.expect(")")?;
        }
        Ok(Step { axis: axis.into(), test, predicates: self.predicates()? })
    }

    fn predicates(&mut self) -> Result<Vec<Expr>> {
        let mut predicates = Vec::new();
        while self.eat("[") {
            predicates.push(self.binary(0)?);
            self.expect("]")?;
        }
        Ok(predicates)
    }
}

fn node_type(name: &str) -> Option<Test> {
    match name {
        "node" => Some(Test::Node),
        "text" => Some(Test::Text),
        "comment" => Some(Test::Comment),
        "processing-instruction" => Some(Test::Instruction(None)),
        _ => None,
    }
}
