//! The functions that a stylesheet may call. Whatever is not listed here is refused.

use super::Rewriter;
use super::expressions::{Kind, OTHER_SPACES, Value};
use crate::syntax::Expr;
use crate::{Result, source};

/// The types of the parameters, as one letter each (text, number, boolean, set of nodes), how many of them are
/// required, and the type of the result.
fn signature(name: &str) -> Option<(&'static str, usize, Kind)> {
    Some(match name {
        "position" | "last" => ("", 0, Kind::Integer),
        "current" => ("", 0, Kind::Nodes { at_most_one: true, may_be_attributes: true }),
        "count" => ("s", 1, Kind::Integer),
        "sum" => ("s", 1, Kind::Number),
        "name" | "local-name" | "namespace-uri" => ("s", 0, Kind::Text),
        "string" | "normalize-space" => ("t", 0, Kind::Text),
        "string-length" => ("t", 0, Kind::Integer),
        "concat" | "substring-before" | "substring-after" => ("tt", 2, Kind::Text),
        "starts-with" | "contains" => ("tt", 2, Kind::Boolean),
        "substring" => ("tnn", 2, Kind::Text),
        "translate" => ("ttt", 3, Kind::Text),
        "lang" => ("t", 1, Kind::Boolean),
        "true" | "false" => ("", 0, Kind::Boolean),
        "boolean" | "not" => ("b", 1, Kind::Boolean),
        "number" => ("n", 0, Kind::Number),
        "floor" | "ceiling" | "round" => ("n", 1, Kind::Integer),
        "format-number" => ("ntt", 2, Kind::Text),
        _ => return None,
    })
}

impl Rewriter<'_> {
    pub fn function(&mut self, name: &str, arguments: &[Expr]) -> Result<Value> {
        let Some((types, required, kind)) = signature(name) else {
            return self.refuse(format!("the function `{name}()` is not supported"));
        };
        if arguments.len() < required || (arguments.len() > types.len() && name != "concat") {
            return self.refuse(format!("`{name}()` cannot take {} arguments", arguments.len()));
        }
        if name == "format-number" {
            return Ok(Value::new(self.format_number(arguments)?, kind));
        }
        let context = [self.parse(".")?];
        let arguments = if arguments.is_empty() && !types.is_empty() { &context[..] } else { arguments };
        let mut codes = Vec::new();
        for (argument, wanted) in arguments.iter().zip(types.chars().cycle()) {
            let value = self.expression(argument)?;
            codes.push(match wanted {
                't' => self.text(&value)?,
                'n' => value.number(),
                'b' => value.boolean(),
                _ => self.nodes(value)?.code,
            });
        }
        let list = codes.join(", ");
        let code = match name {
            // The engine's own would be wrong in a sorted loop, and inside the loops that `paths` adds.
            "position" | "last" if !self.frame.in_predicate => format!("${name}"),
            "current" => self.store("."),
            "number" => list,
            "normalize-space" => {
                let stand_ins: String = source::RESERVED.take(OTHER_SPACES.chars().count()).collect();
                let hidden = format!("translate({list}, '{OTHER_SPACES}', '{stand_ins}')");
                format!("translate(normalize-space({hidden}), '{stand_ins}', '{OTHER_SPACES}')")
            }
            "sum" => {
                // Adds NaN if a node has what only the engine reads as a number.
                let all = format!("translate(str:concat({list}), 'EiI{OTHER_SPACES}', 'e{}')", "x".repeat(30));
                let is_odd = format!("contains({all}, 'x') or contains({all}, '+') and not(contains({all}, 'e+'))");
                format!("(sum({list}) + 0 div not({is_odd}))")
            }
            _ => format!("{name}({list})"),
        };
        Ok(Value::new(code, kind))
    }
}
