//! Checked arguments to wasmtime's values, and wasmtime's values to JSON.

use base64::{display::Base64Display, engine::general_purpose::STANDARD as BASE64};
use serde::{Serialize, Serializer, ser::Error as _};
use wasmtime::component::Val;

use crate::model::{
    arguments::Value,
    names::snake_case,
    signature::{Case, Type},
};

/// `value` has been decoded against `ty`.
pub fn to_val(ty: &Type, value: Value) -> Val {
    let boxed =
        |ty: Option<&Type>, value: Option<Box<Value>>| ty.zip(value).map(|(ty, value)| Box::new(to_val(ty, *value)));
    match (ty, value) {
        (_, Value::Bool(value)) => Val::Bool(value),
        (&Type::Integer { signed, bits }, Value::Integer(number)) => match (signed, bits) {
            (true, 8) => Val::S8(number as i8),
            (true, 16) => Val::S16(number as i16),
            (true, 32) => Val::S32(number as i32),
            (true, _) => Val::S64(number as i64),
            (false, 8) => Val::U8(number as u8),
            (false, 16) => Val::U16(number as u16),
            (false, 32) => Val::U32(number as u32),
            (false, _) => Val::U64(number as u64),
        },
        (Type::F32, Value::Float(number)) => Val::Float32(number as f32),
        (_, Value::Float(number)) => Val::Float64(number),
        (_, Value::Char(character)) => Val::Char(character),
        (_, Value::String(text)) => Val::String(text),
        (_, Value::Bytes(bytes)) => Val::List(bytes.iter().copied().map(Val::U8).collect()),
        (Type::List(ty), Value::Items(items)) => Val::List(items.into_iter().map(|item| to_val(ty, item)).collect()),
        (Type::Tuple(types), Value::Items(items)) => {
            Val::Tuple(types.iter().zip(items).map(|(ty, item)| to_val(ty, item)).collect())
        }
        (Type::Record(fields), Value::Items(items)) => Val::Record(
            fields.iter().zip(items).map(|(field, item)| (field.name.clone(), to_val(&field.ty, item))).collect(),
        ),
        (Type::Flags(names), Value::Flags(set)) => {
            Val::Flags(set.into_iter().map(|index| names[index].clone()).collect())
        }
        (Type::Enum(names), Value::Case(index, _)) => Val::Enum(names[index].clone()),
        (Type::Option(ty), Value::Option(value)) => Val::Option(boxed(Some(ty), value)),
        (Type::Variant(cases), Value::Case(index, payload)) => {
            Val::Variant(cases[index].name.clone(), boxed(cases[index].payload.as_ref(), payload))
        }
        (Type::Result(cases), Value::Case(index, payload)) => {
            let payload = boxed(cases[index].payload.as_ref(), payload);
            Val::Result(if index == 0 { Ok(payload) } else { Err(payload) })
        }
        (ty, value) => unreachable!("{value:?} was not decoded as {ty}"),
    }
}

pub struct Base64<'a>(pub &'a [u8]);

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &BASE64))
    }
}

/// A value as JSON. The type tells an empty `list<u8>` from other empty lists.
pub struct Typed<'a>(pub &'a Type, pub &'a Val);

fn case<S: Serializer>(serializer: S, case: Option<&Case>, payload: Option<&Val>) -> Result<S::Ok, S::Error> {
    let Case { name, payload: ty } = case.ok_or_else(|| S::Error::custom("an unknown case"))?;
    match ty.as_ref().zip(payload) {
        Some((ty, payload)) => serializer.collect_map([(snake_case(name), Typed(ty, payload))]),
        None => snake_case(name).serialize(serializer),
    }
}

/// JSON has no number for these, and `null` would lose which it was.
fn not_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.1) {
            (_, Val::Bool(value)) => value.serialize(serializer),
            (_, Val::S8(number)) => number.serialize(serializer),
            (_, Val::U8(number)) => number.serialize(serializer),
            (_, Val::S16(number)) => number.serialize(serializer),
            (_, Val::U16(number)) => number.serialize(serializer),
            (_, Val::S32(number)) => number.serialize(serializer),
            (_, Val::U32(number)) => number.serialize(serializer),
            (_, Val::S64(number)) => number.serialize(serializer),
            (_, Val::U64(number)) => number.serialize(serializer),
            (_, Val::Float32(number)) if number.is_finite() => number.serialize(serializer),
            (_, Val::Float64(number)) if number.is_finite() => number.serialize(serializer),
            (_, Val::Float32(number)) => not_finite((*number).into()).serialize(serializer),
            (_, Val::Float64(number)) => not_finite(*number).serialize(serializer),
            (_, Val::Char(character)) => character.serialize(serializer),
            (_, Val::String(text)) => text.serialize(serializer),
            (Type::Bytes, Val::List(items)) => {
                let bytes: Vec<_> =
                    items.iter().filter_map(|item| if let Val::U8(byte) = item { Some(*byte) } else { None }).collect();
                Base64(&bytes).serialize(serializer)
            }
            (Type::List(ty), Val::List(items)) => serializer.collect_seq(items.iter().map(|item| Typed(ty, item))),
            (Type::Tuple(types), Val::Tuple(items)) => {
                serializer.collect_seq(types.iter().zip(items).map(|(ty, item)| Typed(ty, item)))
            }
            (Type::Record(fields), Val::Record(items)) => serializer.collect_map(
                fields.iter().zip(items).map(|(field, (name, item))| (snake_case(name), Typed(&field.ty, item))),
            ),
            (_, Val::Flags(names)) => serializer.collect_seq(names.iter().map(|name| snake_case(name))),
            (_, Val::Enum(name)) => snake_case(name).serialize(serializer),
            (_, Val::Option(None)) => serializer.serialize_none(),
            (Type::Option(ty), Val::Option(Some(value))) if matches!(**ty, Type::Option(_)) => {
                serializer.collect_map([("some", Typed(ty, value))])
            }
            (Type::Option(ty), Val::Option(Some(value))) => Typed(ty, value).serialize(serializer),
            (Type::Variant(cases), Val::Variant(name, payload)) => {
                case(serializer, cases.iter().find(|case| case.name == *name), payload.as_deref())
            }
            (Type::Result(cases), Val::Result(Ok(payload))) => case(serializer, cases.first(), payload.as_deref()),
            (Type::Result(cases), Val::Result(Err(payload))) => case(serializer, cases.last(), payload.as_deref()),
            (ty, _) => Err(S::Error::custom(format!("a value that is no {ty}"))),
        }
    }
}
