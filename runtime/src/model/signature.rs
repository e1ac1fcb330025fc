//! What a module's functions take and return: the WIT types that JSON can carry.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::names::snake_case;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Bool,
    Integer {
        signed: bool,
        bits: u8,
    },
    F32,
    F64,
    Char,
    String,
    /// `list<u8>`.
    Bytes,
    List(Box<Type>),
    Tuple(Vec<Type>),
    Record(Vec<Field>),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Option(Box<Type>),
    Variant(Vec<Case>),
    /// The cases `ok` and `err`.
    Result(Vec<Case>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub payload: Option<Type>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub params: Vec<Field>,
    pub result: Option<Type>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The export that holds it, such as `acme:shop/orders@1.0.0`.
    pub export: Option<String>,
    pub name: String,
    /// Or why it cannot be called.
    pub signature: Result<Signature, String>,
}

impl Function {
    /// The interface without its package and version.
    pub fn interface(&self) -> Option<&str> {
        let unversioned = self.export.as_deref()?.split('@').next()?;
        unversioned.rsplit('/').next()
    }

    /// `function` or `interface.function`.
    pub fn path(&self) -> String {
        self.interface().map_or_else(|| self.name.clone(), |interface| format!("{interface}.{}", self.name))
    }
}

impl Signature {
    pub fn takes_raw_body(&self) -> bool {
        matches!(&self.params[..], [Field { ty: Type::Bytes | Type::String, .. }])
    }

    /// Whether it has one of the simple shapes for which the sandbox copies a `list<u8>` in one piece.
    /// Any other function gets it as one value for each byte.
    pub fn takes_bytes_whole(&self) -> bool {
        let is_plain = |ty: Option<&Type>| {
            matches!(ty, None | Some(Type::Bytes | Type::String | Type::Integer { signed: false, bits: 32 | 64 }))
                || matches!(ty, Some(Type::List(item)) if **item == Type::String)
        };
        matches!(&self.params[..], [Field { ty: Type::Bytes, .. }])
            && match &self.result {
                Some(Type::Result(cases)) => {
                    is_plain(cases[0].payload.as_ref())
                        && cases[1].payload.as_ref().is_some_and(|error| *error == Type::String || error.is_failure())
                }
                plain => is_plain(plain.as_ref()),
            }
    }

    /// Arguments that would pass the check.
    pub fn example(&self) -> Json {
        example_object(&self.params)
    }
}

fn example_object(fields: &[Field]) -> Json {
    fields.iter().map(|field| (snake_case(&field.name).into_string(), field.ty.example())).collect()
}

impl Type {
    /// Whether it is the host's `failure`.
    pub fn is_failure(&self) -> bool {
        let is = |case: &Case, name| case.name == name && case.payload == Some(Self::String);
        matches!(self, Self::Variant(cases) if matches!(&cases[..], [retry, fail] if is(retry, "retry") && is(fail, "fail")))
    }

    fn example(&self) -> Json {
        match self {
            Self::Bool => json!(true),
            Self::Integer { .. } => json!(1),
            Self::F32 | Self::F64 => json!(1.5),
            Self::Char => json!("a"),
            Self::String => json!("text"),
            Self::Bytes => json!("Ynl0ZXM="),
            Self::List(item) => json!([item.example()]),
            Self::Tuple(items) => items.iter().map(Self::example).collect(),
            Self::Record(fields) => example_object(fields),
            Self::Enum(names) => json!(names.first().map(|name| snake_case(name))),
            Self::Flags(names) => names.iter().take(1).map(|name| snake_case(name).into_string()).collect(),
            Self::Option(inner) if matches!(**inner, Self::Option(_)) => json!({"some": inner.example()}),
            Self::Option(inner) => inner.example(),
            Self::Variant(cases) | Self::Result(cases) => match cases.first() {
                Some(Case { name, payload: Some(payload) }) => json!({snake_case(name): payload.example()}),
                case => json!(case.map(|case| snake_case(&case.name))),
            },
        }
    }
}

fn join<T: fmt::Display>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Integer { signed, bits } => write!(f, "{}{bits}", if *signed { 's' } else { 'u' }),
            Self::F32 => f.write_str("f32"),
            Self::F64 => f.write_str("f64"),
            Self::Char => f.write_str("char"),
            Self::String => f.write_str("string"),
            Self::Bytes => f.write_str("list<u8>"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Tuple(items) => write!(f, "tuple<{}>", join(items)),
            Self::Record(fields) => write!(f, "record {{ {} }}", join(fields)),
            Self::Enum(names) => write!(f, "enum {{ {} }}", join(names)),
            Self::Flags(names) => write!(f, "flags {{ {} }}", join(names)),
            Self::Option(inner) => write!(f, "option<{inner}>"),
            Self::Variant(cases) => write!(f, "variant {{ {} }}", join(cases)),
            Self::Result(cases) => {
                let side = |case: &Case| case.payload.as_ref().map_or("_".into(), Self::to_string);
                write!(f, "result<{}>", join(&cases.iter().map(side).collect::<Vec<_>>()))
            }
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        self.payload.iter().try_for_each(|payload| write!(f, "({payload})"))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "func({})", join(&self.params))?;
        self.result.iter().try_for_each(|result| write!(f, " -> {result}"))
    }
}
