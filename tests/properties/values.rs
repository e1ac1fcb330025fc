//! Generated WIT types, values of them, and the many ways to write one value in JSON.

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use proptest::{option, prelude::*, sample::subsequence};
use serde_json::{Value as Json, json};
use tidegate::model::{
    arguments::Value,
    signature::{Case, Field, Type},
};

const NAMES: [&str; 7] = ["id", "carrier-id", "some", "ok", "line2-total", "a", "http-URL"];
const CHARACTERS: [char; 12] = ['a', 'Z', ' ', '"', '\\', '/', '\0', '\n', 'ß', '\u{feff}', '\u{ffff}', '🌊'];
/// The last changes if its text is rounded to an `f64` first.
const SINGLES: [f32; 7] = [0.1, -0.0, f32::MAX, f32::MIN_POSITIVE, f32::NAN, f32::NEG_INFINITY, 7.038531e-26];
const DOUBLES: [f64; 7] = [0.1, -0.0, f64::MIN, 5e-324, f64::NAN, f64::INFINITY, 9007199254740992.0];

fn names() -> impl Strategy<Value = Vec<String>> {
    subsequence(NAMES.map(String::from).to_vec(), 1..=4).prop_shuffle()
}

pub fn fields(ty: impl Strategy<Value = Type>) -> impl Strategy<Value = Vec<Field>> {
    let pair = |(names, types): (Vec<_>, Vec<_>)| names.into_iter().zip(types).map(|(name, ty)| Field { name, ty });
    (names(), prop::collection::vec(ty, 1..=4)).prop_map(move |both| pair(both).collect())
}

pub fn types() -> BoxedStrategy<Type> {
    let plain = vec![Type::Bool, Type::F32, Type::F64, Type::Char, Type::String, Type::Bytes];
    let leaf = prop_oneof![
        3 => prop::sample::select(plain),
        2 => (any::<bool>(), 0..4u8).prop_map(|(signed, size)| Type::Integer { signed, bits: 8 << size }),
        1 => names().prop_map(Type::Enum),
        1 => names().prop_map(Type::Flags),
    ];
    let cases = |names: Vec<String>, payloads: Vec<Option<Type>>| {
        names.into_iter().zip(payloads).map(|(name, payload)| Case { name, payload }).collect()
    };
    let list =
        |ty| if ty == (Type::Integer { signed: false, bits: 8 }) { Type::Bytes } else { Type::List(Box::new(ty)) };
    let nest = move |inner: BoxedStrategy<Type>| {
        let payloads = |count| prop::collection::vec(option::of(inner.clone()), count);
        prop_oneof![
            inner.clone().prop_map(list),
            inner.clone().prop_map(|ty| Type::Option(Box::new(ty))),
            inner.clone().prop_map(|ty| Type::Option(Box::new(Type::Option(Box::new(ty))))),
            prop::collection::vec(inner.clone(), 1..4).prop_map(Type::Tuple),
            fields(inner.clone()).prop_map(Type::Record),
            (names(), payloads(4)).prop_map(move |(names, payloads)| Type::Variant(cases(names, payloads))),
            payloads(2).prop_map(move |payloads| Type::Result(cases(vec!["ok".into(), "err".into()], payloads))),
        ]
    };
    leaf.prop_recursive(4, 24, 3, nest).boxed()
}

pub fn range(signed: bool, bits: u8) -> (i128, i128) {
    if signed { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) }
}

pub fn text(random: &mut Rng) -> String {
    (0..random.u8(..5)).map(|_| random.choice(CHARACTERS).unwrap()).collect()
}

pub fn value(ty: &Type, random: &mut Rng) -> Value {
    match ty {
        Type::Bool => Value::Bool(random.bool()),
        &Type::Integer { signed, bits } => {
            let (least, most) = range(signed, bits);
            Value::Integer([least, most, 0, random.i128(least..=most)][random.usize(..4)])
        }
        Type::F32 if random.bool() => Value::Float(random.choice(SINGLES).unwrap().into()),
        Type::F32 => Value::Float(f32::from_bits(random.u32(..)).into()),
        Type::F64 if random.bool() => Value::Float(random.choice(DOUBLES).unwrap()),
        Type::F64 => Value::Float(f64::from_bits(random.u64(..))),
        Type::Char => Value::Char(if random.bool() { random.char(..) } else { random.choice(CHARACTERS).unwrap() }),
        Type::String => Value::String(text(random)),
        Type::Bytes => Value::Bytes((0..random.u8(..8)).map(|_| random.u8(..)).collect()),
        Type::List(ty) => Value::Items((0..random.u8(..4)).map(|_| value(ty, random)).collect()),
        Type::Tuple(types) => Value::Items(types.iter().map(|ty| value(ty, random)).collect()),
        Type::Record(fields) => Value::Items(fields.iter().map(|field| value(&field.ty, random)).collect()),
        Type::Enum(names) => Value::Case(random.usize(..names.len()), None),
        Type::Flags(names) => Value::Flags((0..names.len()).filter(|_| random.bool()).collect()),
        Type::Option(ty) => Value::Option((random.u8(..3) > 0).then(|| Box::new(value(ty, random)))),
        Type::Variant(cases) | Type::Result(cases) => {
            let index = random.usize(..cases.len());
            Value::Case(index, cases[index].payload.as_ref().map(|ty| Box::new(value(ty, random))))
        }
    }
}

pub fn snake_case(name: &str) -> String {
    name.replace('-', "_").to_lowercase()
}

pub fn in_any_case(name: &str, random: &mut Rng) -> String {
    let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
    match random.u8(..4) {
        0 => name.into(),
        1 => snake_case(name),
        2 => snake_case(name).to_uppercase(),
        _ => name.split('-').map(capital).collect(),
    }
}

/// By the manual's table. With `liberties` it takes those that input may take, and without it is what output must be.
pub fn to_json(ty: &Type, value: &Value, liberties: &mut Option<Rng>) -> Json {
    let mut name = |name: &str| liberties.as_mut().map_or_else(|| snake_case(name), |random| in_any_case(name, random));
    match (ty, value) {
        (_, Value::Bool(value)) => json!(value),
        (_, Value::Integer(number)) => json!(number),
        (_, Value::Float(number)) if number.is_nan() => json!("NaN"),
        (_, Value::Float(number)) if number.is_infinite() => {
            json!(if *number > 0.0 { "Infinity" } else { "-Infinity" })
        }
        (Type::F32, Value::Float(number)) => format!("{:?}", *number as f32).parse().unwrap(),
        (_, Value::Float(number)) => json!(number),
        (_, Value::Char(character)) => json!(character),
        (_, Value::String(text)) => json!(text),
        (_, Value::Bytes(bytes)) => json!(BASE64_STANDARD.encode(bytes)),
        (Type::List(ty), Value::Items(items)) => items.iter().map(|item| to_json(ty, item, liberties)).collect(),
        (Type::Tuple(types), Value::Items(items)) => {
            types.iter().zip(items).map(|(ty, item)| to_json(ty, item, liberties)).collect()
        }
        (Type::Record(fields), Value::Items(items)) => {
            let names = Vec::from_iter(fields.iter().map(|field| name(&field.name)));
            let members = names.into_iter().zip(fields).zip(items).filter_map(|((name, field), item)| {
                let is_left_out = *item == Value::Option(None) && liberties.as_mut().is_some_and(Rng::bool);
                (!is_left_out).then(|| (name, to_json(&field.ty, item, liberties)))
            });
            members.collect()
        }
        (Type::Enum(names), Value::Case(index, _)) => json!(name(&names[*index])),
        (Type::Flags(names), Value::Flags(set)) => set.iter().map(|index| name(&names[*index])).collect(),
        (_, Value::Option(None)) => Json::Null,
        (Type::Option(ty), Value::Option(Some(value))) if matches!(**ty, Type::Option(_)) => {
            json!({"some": to_json(ty, value, liberties)})
        }
        (Type::Option(ty), Value::Option(Some(value))) => to_json(ty, value, liberties),
        (Type::Variant(cases) | Type::Result(cases), Value::Case(index, payload)) => {
            let name = name(&cases[*index].name);
            match cases[*index].payload.as_ref().zip(payload.as_ref()) {
                Some((ty, payload)) => json!({name: to_json(ty, payload, liberties)}),
                None => json!(name),
            }
        }
        _ => panic!("{value:?} is no {ty}"),
    }
}

/// With spacing, escapes and the order of keys left to chance.
pub fn spell(json: &Json, random: &mut Rng) -> String {
    let text = match json {
        Json::String(text) => {
            let escape = |character: char| match random.bool() {
                true => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
                false => json!(character).to_string().strip_prefix('"').unwrap().strip_suffix('"').unwrap().to_owned(),
            };
            format!("\"{}\"", String::from_iter(text.chars().map(escape)))
        }
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(|item| spell(item, random))).join(",")),
        Json::Object(members) => {
            let member = |(key, value)| format!("{}:{}", spell(&json!(key), random), spell(value, random));
            let mut members = Vec::from_iter(members.iter().map(member));
            random.shuffle(&mut members);
            format!("{{{}}}", members.join(","))
        }
        plain => plain.to_string(),
    };
    let [before, after] = [(); 2].map(|()| random.choice(["", "", " ", "\r\n", "\t"]).unwrap());
    format!("{before}{text}{after}")
}
