//! Reads a call's JSON against its function's signature, in one pass and without building a JSON tree.
//! The same code checks a call when it is submitted and feeds it to the guest when it runs.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use bytes::Bytes;
use compact_str::CompactString;
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde_json::value::RawValue;

use super::{
    Code, Result,
    call::{Call, Form},
    error::refuse,
    limits::Limits,
    names::{find_name, snake_case},
    signature::{Case, Field, Signature, Type},
    text::{shorten, without_bom},
};

/// What the host holds for one decoded value, which may have taken two bytes of JSON.
pub const BYTES_PER_VALUE: u64 = 80;
const BYTES_PER_LISTED_BYTE: u64 = 48;

/// A value that fits a known [`Type`], which holds the names.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Char(char),
    String(String),
    Bytes(Bytes),
    /// Of a list, tuple or record.
    Items(Vec<Value>),
    Flags(Vec<usize>),
    /// Of an enum, variant or result.
    Case(usize, Option<Box<Value>>),
    Option(Option<Box<Value>>),
}

pub struct Arguments {
    /// One for each parameter.
    pub values: Vec<Value>,
    /// What the host holds while it hands them to the guest, beyond the call's own bytes.
    pub bytes: u64,
}

pub fn decode(signature: &Signature, call: &Call, limits: &Limits) -> Result<Arguments> {
    let bytes_per_byte = if signature.takes_bytes_whole() { 0 } else { BYTES_PER_LISTED_BYTE };
    let walk = Walk { path: RefCell::default(), bytes: Cell::new(0), limit: limits.unit_memory.0, bytes_per_byte };
    let params = &signature.params[..];
    let values = match (call.form, params) {
        (Form::Json, _) => decode_json(params, &call.args, &walk),
        (Form::Offered, _) => decode_json(params, &select_offered(params, &call.args)?, &walk),
        (Form::Raw, [Field { ty: Type::Bytes, .. }]) => Ok(vec![walk.bytes_value(call.args.clone())]),
        (Form::Raw, [Field { ty: Type::String, name }]) => match str::from_utf8(&call.args) {
            Ok(text) => Ok(vec![Value::String(text.into())]),
            Err(error) => refuse!(BadArguments, "{name} is a string, and the body is not UTF-8: {error}"),
        },
        // Its sender could not know the signature, and did not say that the body is JSON.
        (Form::Raw, _) => decode_json(params, without_bom(&call.args), &walk),
    };
    if walk.bytes.get() > walk.limit {
        refuse!(
            TooLarge,
            "the arguments hold more values than fit the limit `unit_memory` of {}; a large document belongs in a \
             string, or in a function's only parameter",
            limits.unit_memory
        );
    }
    Ok(Arguments { values: values?, bytes: walk.bytes.get() })
}

/// Of the fields that Tidegate offers, keeps those that the function asks for. A `string` gets any of them as JSON text.
fn select_offered(params: &[Field], offered: &[u8]) -> Result<Vec<u8>> {
    let select = || {
        let mut selected = BTreeMap::new();
        for (name, value) in serde_json::from_slice::<BTreeMap<String, Box<RawValue>>>(offered)? {
            let Some(index) = find_name(params.iter().map(|param| &*param.name), &name) else { continue };
            let as_text = params[index].ty == Type::String && !value.get().starts_with('"');
            selected.insert(name, if as_text { serde_json::value::to_raw_value(value.get())? } else { value });
        }
        serde_json::to_vec(&selected)
    };
    select().map_err(|error| Code::BadArguments.because(error.to_string()))
}

fn decode_json(params: &[Field], json: &[u8], walk: &Walk) -> Result<Vec<Value>> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    let decoded = parser.deserialize_map(Fields { fields: params, noun: "parameter", walk });
    decoded.and_then(|values| parser.end().map(|()| values)).map_err(|error| {
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").filter(|_| error.is_data()).map_or(&*text, |(cause, _)| cause);
        let path: String = walk.path.take().into_iter().rev().collect();
        Code::BadArguments.because(format!("args{path}: {}", shorten(cause, 500)))
    })
}

struct Walk {
    /// Filled from the inside out as an error travels up.
    path: RefCell<Vec<String>>,
    bytes: Cell<u64>,
    limit: u64,
    bytes_per_byte: u64,
}

impl Walk {
    fn count_values<E: de::Error>(&self, values: usize) -> Result<(), E> {
        self.bytes.update(|bytes| bytes + values as u64 * BYTES_PER_VALUE);
        if self.bytes.get() > self.limit { Err(E::custom("too many values")) } else { Ok(()) }
    }

    fn bytes_value(&self, bytes: Bytes) -> Value {
        self.bytes.update(|sum| sum + bytes.len() as u64 * self.bytes_per_byte);
        Value::Bytes(bytes)
    }

    fn within<T, E>(&self, step: impl FnOnce() -> String, outcome: Result<T, E>) -> Result<T, E> {
        outcome.inspect_err(|_| self.path.borrow_mut().push(step()))
    }
}

fn index_of<'a, E: de::Error>(
    noun: &str,
    names: impl Iterator<Item = &'a str> + Clone,
    given: &str,
) -> Result<usize, E> {
    find_name(names.clone(), given).ok_or_else(|| {
        let known: Vec<_> = names.map(snake_case).collect();
        let expected = if known.is_empty() { "none".into() } else { known.join(", ") };
        E::custom(format!("unknown {noun} `{}`; expected: {expected}", shorten(given, 80)))
    })
}

struct Fields<'a> {
    fields: &'a [Field],
    noun: &'a str,
    walk: &'a Walk,
}

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Vec<Value>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an object with a value for each {}", self.noun)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Value>, A::Error> {
        let Self { fields, noun, walk } = self;
        // A field that is left out takes room too, and so does the copy of its name.
        walk.bytes.update(|bytes| bytes + fields.iter().map(|field| field.name.len() as u64).sum::<u64>());
        walk.count_values(fields.len())?;
        let mut values = vec![None; fields.len()];
        while let Some(key) = map.next_key::<CompactString>()? {
            let index = index_of(noun, fields.iter().map(|field| &*field.name), &key)?;
            let Field { name, ty } = &fields[index];
            let value = walk.within(|| format!(".{}", snake_case(name)), map.next_value_seed(Typed { ty, walk }))?;
            if values[index].replace(value).is_some() {
                return Err(A::Error::custom(format!("the {noun} `{}` is given twice", snake_case(name))));
            }
        }
        let complete = |(value, Field { name, ty }): (Option<Value>, &Field)| match (value, ty) {
            (Some(value), _) => Ok(value),
            (None, Type::Option(_)) => Ok(Value::Option(None)),
            (None, _) => walk.within(
                || format!(".{}", snake_case(name)),
                Err(A::Error::custom(format!("missing {noun} of type {ty}"))),
            ),
        };
        values.into_iter().zip(fields).map(complete).collect()
    }
}

#[derive(Clone, Copy)]
struct Typed<'a> {
    ty: &'a Type,
    walk: &'a Walk,
}

impl<'de> DeserializeSeed<'de> for Typed<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.walk.count_values(1)?;
        match self.ty {
            Type::Option(_) => deserializer.deserialize_option(self),
            // From the text itself, since rounding to an `f64` first can end at the neighbouring `f32`.
            Type::F32 => {
                let json = <&RawValue>::deserialize(deserializer)?.get();
                match json.parse::<f32>() {
                    Ok(number) if number.is_finite() => Ok(Value::Float(number.into())),
                    _ => serde_json::Deserializer::from_str(json).deserialize_any(self).map_err(D::Error::custom),
                }
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl Typed<'_> {
    fn of<'a>(&'a self, ty: &'a Type) -> Typed<'a> {
        Typed { ty, walk: self.walk }
    }

    fn integer<E: de::Error>(self, number: i128, unexpected: Unexpected) -> Result<Value, E> {
        match *self.ty {
            Type::Integer { signed, bits } => {
                let range = if signed { -(1 << (bits - 1))..1 << (bits - 1) } else { 0..1 << bits };
                if range.contains(&number) { Ok(Value::Integer(number)) } else { Err(self.out_of_range(number)) }
            }
            Type::F32 | Type::F64 => Ok(Value::Float(number as f64)),
            _ => Err(E::invalid_type(unexpected, &self)),
        }
    }

    fn out_of_range<E: de::Error>(self, number: impl fmt::Debug) -> E {
        E::custom(format!("{number:?} is out of range for {}", self.ty))
    }

    fn case<'de, A: MapAccess<'de>>(self, cases: &[Case], mut map: A) -> Result<Value, A::Error> {
        let not_one = || A::Error::custom("expected an object with exactly one case");
        let key = map.next_key::<CompactString>()?.ok_or_else(not_one)?;
        let index = index_of("case", cases.iter().map(|case| &*case.name), &key)?;
        let payload = match &cases[index].payload {
            Some(ty) => map.next_value_seed(self.of(ty)).map(|value| Some(Box::new(value))),
            None => map.next_value::<()>().map(|()| None),
        };
        let payload = self.walk.within(|| format!(".{}", snake_case(&cases[index].name)), payload)?;
        if map.next_key::<de::IgnoredAny>()?.is_some() { Err(not_one()) } else { Ok(Value::Case(index, payload)) }
    }
}

impl<'de> Visitor<'de> for Typed<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.ty {
            Type::Bytes => formatter.write_str("a Base64 string"),
            Type::Char => formatter.write_str("a string of one character"),
            Type::Integer { .. } => write!(formatter, "a whole number in the range of {}", self.ty),
            ty => write!(formatter, "{ty}"),
        }
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        if *self.ty == Type::Bool {
            Ok(Value::Bool(value))
        } else {
            Err(E::invalid_type(Unexpected::Bool(value), &self))
        }
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
        self.integer(number.into(), Unexpected::Unsigned(number))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
        self.integer(number.into(), Unexpected::Signed(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        match self.ty {
            Type::F32 if (number as f32).is_infinite() => Err(self.out_of_range(number)),
            Type::F32 | Type::F64 => Ok(Value::Float(number)),
            // The parser hands over an integer beyond 64 bits as a float.
            Type::Integer { .. } if number.abs() >= 2f64.powi(63) => Err(self.out_of_range(number)),
            _ => Err(E::invalid_type(Unexpected::Float(number), &self)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        match (self.ty, text) {
            (Type::String, _) => Ok(Value::String(text.into())),
            (Type::Char, _) if let Ok(character) = text.parse() => Ok(Value::Char(character)),
            (Type::Bytes, _) => match BASE64.decode(text) {
                Ok(bytes) => Ok(self.walk.bytes_value(bytes.into())),
                Err(error) => Err(E::custom(format!("expected Base64: {error}"))),
            },
            (Type::F32 | Type::F64, "NaN") => Ok(Value::Float(f64::NAN)),
            (Type::F32 | Type::F64, "Infinity") => Ok(Value::Float(f64::INFINITY)),
            (Type::F32 | Type::F64, "-Infinity") => Ok(Value::Float(f64::NEG_INFINITY)),
            (Type::Enum(names), _) => Ok(Value::Case(index_of("case", names.iter().map(|name| &**name), text)?, None)),
            (Type::Variant(cases) | Type::Result(cases), _) => {
                let index = index_of("case", cases.iter().map(|case| &*case.name), text)?;
                match &cases[index].payload {
                    None => Ok(Value::Case(index, None)),
                    Some(ty) => Err(E::custom(format!("the case needs a payload: {{\"{text}\": {ty}}}"))),
                }
            }
            _ => Err(E::invalid_type(Unexpected::Str(&shorten(text, 80)), &self)),
        }
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Option(None))
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let value = match self.ty {
            // `null` alone could not tell `none` from `some(none)`, so the outer one is spelled out.
            Type::Option(inner) if matches!(**inner, Type::Option(_)) => {
                let fields = [Field { name: "some".into(), ty: (**inner).clone() }];
                deserializer.deserialize_map(Fields { fields: &fields, noun: "field (`some`)", walk: self.walk })?.pop()
            }
            Type::Option(inner) => Some(self.of(inner).deserialize(deserializer)?),
            _ => return Err(D::Error::invalid_type(Unexpected::Option, &self)),
        };
        Ok(Value::Option(value.map(Box::new)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        let mut next = |ty, index| self.walk.within(|| format!("[{index}]"), seq.next_element_seed(self.of(ty)));
        match self.ty {
            Type::List(ty) => {
                while let Some(item) = next(ty, items.len())? {
                    items.push(item);
                }
            }
            Type::Tuple(types) => {
                for ty in types {
                    items.push(next(ty, items.len())?.ok_or_else(|| A::Error::invalid_length(items.len(), &self))?);
                }
                if seq.next_element::<de::IgnoredAny>()?.is_some() {
                    return Err(A::Error::custom(format!("too many items for {}", self.ty)));
                }
            }
            Type::Flags(names) => {
                let mut set = Vec::new();
                while let Some(flag) = seq.next_element::<CompactString>()? {
                    let index = index_of("flag", names.iter().map(|name| &**name), &flag)?;
                    if !set.contains(&index) {
                        set.push(index);
                    }
                }
                return Ok(Value::Flags(set));
            }
            _ => return Err(A::Error::invalid_type(Unexpected::Other("array"), &self)),
        }
        Ok(Value::Items(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Value, A::Error> {
        match self.ty {
            Type::Record(fields) => Fields { fields, noun: "field", walk: self.walk }.visit_map(map).map(Value::Items),
            Type::Variant(cases) | Type::Result(cases) => self.case(cases, map),
            _ => Err(A::Error::invalid_type(Unexpected::Other("object"), &self)),
        }
    }
}
