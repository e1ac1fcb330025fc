//! Rewrites expressions, and converts between XPath's types where the engine would do that wrongly.

use uppsala::{Document, XPathEvaluator};

use super::Rewriter;
use crate::Result;
use crate::syntax::{self, Expr};

/// What Unicode counts as white space and XML does not. The engine treats these as it does a space.
pub const OTHER_SPACES: &str = "\u{85}\u{A0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\
                                \u{2008}\u{2009}\u{200A}\u{2028}\u{2029}\u{202F}\u{205F}\u{3000}";

const MAX_CODE_BYTES: usize = 256 << 10;
const TOO_COMPLEX: &str = "the expression is too complex: put parts of it in variables";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Nodes {
        at_most_one: bool,
        may_be_attributes: bool,
    },
    /// The content of a variable. The engine takes it for its text, except in `xsl:copy-of`.
    Fragment,
    Text,
    Boolean,
    Integer,
    Number,
}

impl Kind {
    pub fn is_nodes(self) -> bool {
        matches!(self, Self::Nodes { .. })
    }

    pub fn may_be_several(self) -> bool {
        matches!(self, Self::Nodes { at_most_one: false, .. })
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Number)
    }
}

#[derive(Clone)]
pub struct Value {
    /// An expression for the engine, which can be an operand as it stands.
    pub code: String,
    pub kind: Kind,
    /// If `code` is a union of location paths, those paths. For a variable, they are kept if they are absolute.
    pub paths: Vec<String>,
    /// Whether it depends on the node that a predicate is testing. If not, it can be worked out beforehand.
    pub varies: bool,
}

impl Value {
    pub fn new(code: String, kind: Kind) -> Self {
        Self { code, kind, paths: Vec::new(), varies: false }
    }

    pub fn is_variable(&self) -> bool {
        self.code.starts_with('$')
    }

    pub fn boolean(&self) -> String {
        match self.kind {
            Kind::Boolean => self.code.clone(),
            Kind::Fragment => "true()".into(),
            _ => format!("boolean({})", self.code),
        }
    }

    pub fn number(&self) -> String {
        match self.kind {
            Kind::Integer | Kind::Number => self.code.clone(),
            Kind::Boolean => format!("number({})", self.code),
            _ => strict_number(&self.code),
        }
    }
}

/// The engine also reads `inf`, `+1`, and a number beside one of the other spaces. Each must be NaN.
pub fn strict_number(text: &str) -> String {
    let (barred, crosses) = (format!("iI{OTHER_SPACES}"), "x".repeat(2 + OTHER_SPACES.chars().count()));
    format!("(translate({text},'{barred}','{crosses}') + 0 div not(starts-with(normalize-space({text}),'+')))")
}

pub fn literal(text: &str) -> String {
    match (text.contains('\''), text.contains('"')) {
        (false, _) => format!("'{text}'"),
        (true, false) => format!("\"{text}\""),
        (true, true) => format!("concat('{}')", text.replace('\'', "',\"'\",'")),
    }
}

impl Rewriter<'_> {
    pub fn parse(&self, text: &str) -> Result<Expr> {
        syntax::parse(text).or_else(|error| self.refuse(format!("in `{text}`: {error}")))
    }

    pub fn evaluate(&mut self, text: &str) -> Result<Value> {
        let value = self.expression(&self.parse(text)?)?;
        self.check_depth(&value.code).map(|()| value)
    }

    /// The engine takes 32 levels and chains of 32. Parsing here, with room for a conversion, names the line.
    pub fn check_depth(&self, code: &str) -> Result {
        let may_be_deep = code.matches(['(', '[', ' ']).count() > 24;
        let (document, unevaluated) = (Document::new(), format!("false() and boolean(((({code}))))"));
        if may_be_deep && XPathEvaluator::new().evaluate(&document, document.root(), &unevaluated).is_err() {
            return self.refuse(TOO_COMPLEX);
        }
        Ok(())
    }

    pub fn expression(&mut self, expr: &Expr) -> Result<Value> {
        let outer = self.frame.in_predicate;
        let varies = outer && expr.uses_context();
        self.frame.in_predicate = varies;
        let value = match expr {
            Expr::Text(text) => Value::new(literal(text), Kind::Text),
            Expr::Number(n) => Value::new(n.to_string(), if n.fract() == 0.0 { Kind::Integer } else { Kind::Number }),
            Expr::Variable(name) => self.variable(name)?,
            Expr::Call(name, arguments) => self.function(name, arguments)?,
            Expr::Path(start, steps) => self.path(start, steps)?,
            Expr::Negated(inner) => {
                let inner = self.expression(inner)?;
                Value::new(format!("(-{})", inner.number()), number_kind(inner.kind == Kind::Integer))
            }
            Expr::Binary(operator, left, right) => self.binary(operator, left, right)?,
        };
        self.frame.in_predicate = outer;
        if value.code.len() > MAX_CODE_BYTES {
            return self.refuse(TOO_COMPLEX);
        }
        Ok(Value { varies, ..value })
    }

    fn binary(&mut self, operator: &str, left_expr: &Expr, right: &Expr) -> Result<Value> {
        let (left, right) = (self.expression(left_expr)?, self.expression(right)?);
        // A chain of one operator shares its parentheses, to stay within the engine's depth.
        let is_chain = matches!(left_expr, Expr::Binary(inner, ..) if *inner == operator);
        let join = |left: String, right: String| {
            // The engine takes `and (` for a call of a function `and`.
            let conversion = match operator {
                "and" | "or" if right.starts_with('(') => "boolean",
                "div" | "mod" if right.starts_with('(') => "number",
                _ => "",
            };
            format!("({} {operator} {conversion}{right})", if is_chain { &left[1..left.len() - 1] } else { &left })
        };
        Ok(match operator {
            "or" | "and" => Value::new(join(left.boolean(), right.boolean()), Kind::Boolean),
            "+" | "-" | "*" | "div" | "mod" => {
                let is_whole = operator != "div" && left.kind == Kind::Integer && right.kind == Kind::Integer;
                Value::new(join(left.number(), right.number()), number_kind(is_whole))
            }
            "|" => self.union(left, right)?,
            _ => Value::new(self.compare(operator, &left, &right)?, Kind::Boolean),
        })
    }

    /// The engine prints `0.1 + 0.2` with all its binary noise, so a fraction goes through the library.
    pub fn text(&mut self, value: &Value) -> Result<String> {
        match value.kind {
            Kind::Number => self.library("number", "a fraction that is used as text", value, &[]),
            _ => Ok(value.code.clone()),
        }
    }

    /// Calls a template of the library on a number, and returns the variable that holds its text.
    pub fn library(&mut self, name: &str, what: &str, number: &Value, more: &[(&str, String)]) -> Result<String> {
        self.require_steady(number, what)?;
        self.capture(|this| {
            this.within("xsl:call-template", &[("name", name)], |this| {
                for (name, code) in [("n", number.number())].iter().chain(more) {
                    this.empty("xsl:with-param", &[("name", name), ("select", code)]);
                }
                Ok(())
            })
        })
    }

    pub fn require_steady(&self, value: &Value, what: &str) -> Result {
        if value.varies {
            return self.refuse(format!("inside a predicate, {what} is not supported on the node being tested"));
        }
        Ok(())
    }

    /// A parameter that was not passed holds its default, and a template may well be guarded against that. So for a
    /// variable this is an error only when it runs.
    pub fn nodes(&mut self, value: Value) -> Result<Value> {
        const PROBLEM: &str = "nodes are needed here, and the value is text, a number or a boolean";
        match value.kind {
            Kind::Nodes { .. } => Ok(value),
            Kind::Fragment => self.refuse("the content of a variable cannot be used as nodes: only `select` can"),
            _ if value.is_variable() => {
                let path = format!("/self::node()[fail.{}()]", self.program.failures.len());
                self.program.failures.push(format!("{}: {PROBLEM}", self.frame.site.place));
                let kind = Kind::Nodes { at_most_one: true, may_be_attributes: false };
                Ok(Value { paths: vec![path.clone()], ..Value::new(path, kind) })
            }
            _ => self.refuse(PROBLEM),
        }
    }

    /// Puts the value in a variable, unless it is one.
    pub fn stored(&mut self, mut value: Value) -> Value {
        if !value.is_variable() {
            value.code = self.store(&value.code);
            if !value.paths.iter().all(|path| path.starts_with('/')) {
                value.paths.clear();
            }
        }
        value
    }
}

fn number_kind(is_whole: bool) -> Kind {
    if is_whole { Kind::Integer } else { Kind::Number }
}
