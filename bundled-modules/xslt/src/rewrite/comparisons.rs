//! Rewrites comparisons. The engine takes `!=` for `not(=)`, looks only at the first node for `<` and `>`,
//! and calls numbers equal that are merely close.

use super::Rewriter;
use super::expressions::{Kind, Value, strict_number};
use crate::Result;

fn equal_numbers(a: &str, b: &str) -> String {
    format!("({a} <= {b} and number({a}) >= {b})")
}

impl Rewriter<'_> {
    pub fn compare(&mut self, operator: &str, left: &Value, right: &Value) -> Result<String> {
        let has_boolean = left.kind == Kind::Boolean || right.kind == Kind::Boolean;
        if !["=", "!="].contains(&operator) {
            let (of_left, of_right) = if operator.starts_with('<') { ("min", "max") } else { ("max", "min") };
            let (left, right) =
                (self.extreme(of_left, left, has_boolean)?, self.extreme(of_right, right, has_boolean)?);
            return Ok(format!("({left} {operator} {right})"));
        }
        if has_boolean {
            return Ok(format!("({} {operator} {})", left.boolean(), right.boolean()));
        }
        match (left.kind.is_number(), right.kind.is_number()) {
            (_, true) => self.compare_with_number(operator == "=", left, right),
            (true, _) => self.compare_with_number(operator == "=", right, left),
            _ if operator == "=" => Ok(format!("({} = {})", left.code, right.code)),
            _ => {
                // Some pair differs if there is a pair at all, and not all texts are the same.
                let sides = [left, right];
                let present =
                    sides.iter().filter(|side| side.kind.is_nodes()).map(|side| format!("{} and ", side.boolean()));
                let several = sides.iter().filter(|side| side.kind.may_be_several());
                let mixed = several.map(|side| format!(" or count(set:distinct({})) > 1", side.code));
                let (present, mixed) = (present.collect::<String>(), mixed.collect::<String>());
                Ok(format!("({present}boolean(not({} = {}){mixed}))", left.code, right.code))
            }
        }
    }

    /// Some node is less than another exactly if the least is less than the greatest.
    fn extreme(&mut self, which: &str, value: &Value, beside_boolean: bool) -> Result<String> {
        if beside_boolean && (value.kind.is_nodes() || value.kind == Kind::Fragment) {
            return Ok(format!("number({})", value.boolean()));
        }
        if !value.kind.may_be_several() {
            return Ok(value.number());
        }
        let numbers = self.those(value, &format!("{} >= -1 div 0", strict_number(".")))?;
        Ok(format!("math:{which}({numbers})"))
    }

    fn compare_with_number(&mut self, equal: bool, value: &Value, number: &Value) -> Result<String> {
        let test = |a: &str, b: &str| format!("{}({})", if equal { "boolean" } else { "not" }, equal_numbers(a, b));
        let (code, n) = (&value.code, &number.code);
        Ok(match value.kind {
            Kind::Integer if number.kind == Kind::Integer => format!("({code} {} {n})", if equal { "=" } else { "!=" }),
            Kind::Nodes { at_most_one: true, .. } => format!("({code} and {})", test(&value.number(), n)),
            Kind::Nodes { .. } => {
                self.require_steady(number, "`=` or `!=` between elements and a computed number")?;
                let n = if n.parse::<f64>().is_ok() { n.clone() } else { self.stored(number.clone()).code };
                format!("boolean({})", self.those(value, &test(&strict_number("."), &n))?)
            }
            _ => test(&value.number(), n),
        })
    }
}
