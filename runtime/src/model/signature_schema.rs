//! WIT types as JSON Schema, with names as Tidegate writes them. It reads other spellings too.

use serde_json::{Map, Value, json};

use super::{
    names::snake_case,
    signature::{Case, Field, Signature, Type},
};

fn object<'a>(fields: impl Iterator<Item = (&'a str, Value, bool)>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, schema, is_required) in fields {
        required.extend(is_required.then(|| snake_case(name)));
        properties.insert(snake_case(name).into(), schema);
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn record(fields: &[Field]) -> Value {
    object(fields.iter().map(|Field { name, ty }| (&**name, ty.schema(), !matches!(ty, Type::Option(_)))))
}

fn wrapped(name: &str, payload: &Type) -> Value {
    object([(name, payload.schema(), true)].into_iter())
}

fn words(names: &[String]) -> Value {
    json!({"type": "string", "enum": Vec::from_iter(names.iter().map(|name| snake_case(name)))})
}

impl Type {
    fn schema(&self) -> Value {
        match self {
            Self::Bool => json!({"type": "boolean"}),
            &Self::Integer { signed: true, bits } => {
                json!({"type": "integer", "minimum": i64::MIN >> (64 - bits), "maximum": i64::MAX >> (64 - bits)})
            }
            &Self::Integer { signed: false, bits } => {
                json!({"type": "integer", "minimum": 0, "maximum": u64::MAX >> (64 - bits)})
            }
            Self::F32 | Self::F64 => json!({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}),
            Self::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            Self::String => json!({"type": "string"}),
            Self::Bytes => json!({"type": "string", "contentEncoding": "base64"}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Tuple(items) => exactly(items.iter().map(Self::schema).collect()),
            Self::Record(fields) => record(fields),
            Self::Enum(names) => words(names),
            Self::Flags(names) => json!({"type": "array", "items": words(names)}),
            Self::Option(inner) => {
                let some = if matches!(**inner, Self::Option(_)) { wrapped("some", inner) } else { inner.schema() };
                json!({"anyOf": [some, {"type": "null"}]})
            }
            Self::Variant(cases) | Self::Result(cases) => {
                let case = |Case { name, payload }: &Case| {
                    payload.as_ref().map_or_else(|| json!({"const": snake_case(name)}), |ty| wrapped(name, ty))
                };
                json!({"oneOf": Vec::from_iter(cases.iter().map(case))})
            }
        }
    }
}

fn exactly(items: Vec<Value>) -> Value {
    json!({"type": "array", "minItems": items.len(), "maxItems": items.len(), "prefixItems": items})
}

impl Signature {
    pub fn arguments_schema(&self) -> Value {
        record(&self.params)
    }

    /// Of the `results` of a unit with this one call. The outermost `result` decides the unit, and is not shown.
    pub fn results_schema(&self) -> Value {
        let shown = match &self.result {
            Some(Type::Result(cases)) => cases.first().and_then(|ok| ok.payload.as_ref()),
            plain => plain.as_ref(),
        };
        exactly(vec![shown.map_or(json!({"type": "null"}), Type::schema)])
    }
}
