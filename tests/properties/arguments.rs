//! The mapping between JSON and WIT, for generated types and values.

use fastrand::Rng;
use proptest::{prelude::*, strategy::ValueTree};
use reqwest::Method;
use serde_json::{Value as Json, json};
use tidegate::model::{
    Code, Result,
    arguments::{self, Value},
    call::{Call, Form},
    limits::Limits,
    signature::{Case, Field, Signature, Type},
};

use super::{for_all, runner, values::*};
use crate::support::{Answer, Server};

/// A function with so many parameters gets them in memory, just as it returns a tuple of them.
const PADDING: usize = 17;

fn decode(params: &[Field], json: String) -> Result<Vec<Value>> {
    let call = Call { function: "m.f".into(), form: Form::Json, args: json.into() };
    let signature = Signature { params: params.into(), result: None };
    Ok(arguments::decode(&signature, &call, &Limits::default())?.values)
}

#[test]
fn a_value_is_read_as_meant_however_its_json_and_names_are_spelled() {
    for_all(1500, (fields(types()), any::<u64>()), |(params, seed)| {
        let (ty, random) = (Type::Record(params.clone()), &mut Rng::with_seed(seed));
        let meant = value(&ty, random);
        let json = spell(&to_json(&ty, &meant, &mut Some(random.fork())), random);
        let read = Value::Items(decode(&params, json.clone()).unwrap());
        // As text, since `NaN` differs from itself and an `f32` is held as an `f64`.
        let [read, meant] = [read, meant].map(|value| to_json(&ty, &value, &mut None).to_string());
        assert_eq!(read, meant, "{json}");
    });
}

#[test]
fn the_example_of_every_signature_fits_it() {
    for_all(500, fields(types()), |params| {
        let example = Signature { params: params.clone(), result: None }.example();
        decode(&params, example.to_string()).unwrap();
    });
}

/// Puts something that does not fit somewhere in `json`, and returns the path of that place.
fn spoil(ty: &Type, json: &mut Json, random: &mut Rng) -> String {
    let goes_deeper = random.u8(..5) > 0;
    match (ty, &mut *json) {
        (Type::Option(inner), Json::Object(members)) if matches!(**inner, Type::Option(_)) => {
            return format!(".some{}", spoil(inner, &mut members["some"], random));
        }
        (Type::Option(inner), json) if !matches!(**inner, Type::Option(_)) => return spoil(inner, json, random),
        (Type::List(_) | Type::Tuple(_), Json::Array(items)) if goes_deeper && !items.is_empty() => {
            let index = random.usize(..items.len());
            let item = match ty {
                Type::Tuple(types) => &types[index],
                Type::List(item) => &**item,
                _ => unreachable!(),
            };
            return format!("[{index}]{}", spoil(item, &mut items[index], random));
        }
        (Type::Record(fields), Json::Object(members)) if goes_deeper => {
            let Field { name, ty } = random.choice(fields).unwrap();
            let name = snake_case(name);
            if !matches!(ty, Type::Option(_)) && random.u8(..5) == 0 {
                members.remove(&name);
                return format!(".{name}");
            }
            return format!(".{name}{}", spoil(ty, &mut members[&name], random));
        }
        (Type::Variant(cases) | Type::Result(cases), Json::Object(members)) if goes_deeper => {
            let (name, payload) = members.iter_mut().next().unwrap();
            let case = cases.iter().find(|case| snake_case(&case.name) == *name).unwrap();
            return format!(".{name}{}", spoil(case.payload.as_ref().unwrap(), payload, random));
        }
        (Type::Record(_) | Type::Variant(_), Json::Object(members)) => drop(members.insert("unheard".into(), json!(1))),
        (Type::Tuple(_) | Type::Flags(_), Json::Array(items)) => items.push(json!("unheard")),
        (&Type::Integer { signed, bits: bits @ ..64 }, _) => {
            let (least, most) = range(signed, bits);
            *json = json!(if random.bool() { least - 1 } else { most + 1 });
        }
        (Type::Integer { .. }, _) => *json = [json!(0.5), json!(2e19), json!("1")][random.usize(..3)].clone(),
        (Type::F32, _) => *json = json!(-3.5e38),
        (Type::String, _) => *json = json!(1),
        _ => *json = json!("not this!"),
    }
    String::new()
}

#[test]
fn a_value_that_does_not_fit_is_refused_with_the_path_of_the_fault() {
    for_all(1500, (fields(types()), any::<u64>()), |(params, seed)| {
        let (ty, random) = (Type::Record(params.clone()), &mut Rng::with_seed(seed));
        let mut json = to_json(&ty, &value(&ty, random), &mut None);
        let path = spoil(&ty, &mut json, random);
        let error = decode(&params, json.to_string()).unwrap_err();
        assert_eq!(error.code, Code::BadArguments);
        assert!(error.message.starts_with(&format!("args{path}: ")), "{path} in {json}: {error}");
    });
}

/// Declares the type in `wat`, and returns how to refer to it.
fn declare(ty: &Type, wat: &mut String) -> String {
    let quoted = |names: &[String]| String::from_iter(names.iter().map(|name| format!(" \"{name}\"")));
    let mut payload = |case: &Case| case.payload.as_ref().map(|ty| declare(ty, wat));
    let definition = match ty {
        Type::Variant(cases) => {
            let case = |case: &Case| format!(" (case \"{}\" {})", case.name, payload(case).unwrap_or_default());
            format!("variant{}", String::from_iter(cases.iter().map(case)))
        }
        Type::Result(cases) => {
            let ok = payload(&cases[0]).unwrap_or_default();
            format!("result {ok} {}", payload(&cases[1]).map_or(String::new(), |ty| format!("(error {ty})")))
        }
        Type::Bytes => "list u8".into(),
        Type::List(ty) => format!("list {}", declare(ty, wat)),
        Type::Option(ty) => format!("option {}", declare(ty, wat)),
        Type::Tuple(types) => format!("tuple {}", Vec::from_iter(types.iter().map(|ty| declare(ty, wat))).join(" ")),
        Type::Record(fields) => {
            let field = |field: &Field| format!(" (field \"{}\" {})", field.name, declare(&field.ty, wat));
            format!("record{}", String::from_iter(fields.iter().map(field)))
        }
        Type::Enum(names) => format!("enum{}", quoted(names)),
        Type::Flags(names) => format!("flags{}", quoted(names)),
        plain => return plain.to_string(),
    };
    let id = wat.len();
    *wat += &format!("(type $d{id} ({definition})) (export $t{id} \"t{id}\" (type $d{id}))\n");
    format!("$t{id}")
}

/// A component with a function `echo-nN` for each type, which returns its arguments as it got them.
fn echoes(types: &[Type], padding: &Type) -> Vec<u8> {
    let mut wat = String::from(
        r#"(component
        (core module $m
            (memory (export "memory") 16)
            (global $free (mut i32) (i32.const 8))
            (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                (global.get $free)
                (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get 3)) (i32.const 7)) (i32.const -8))))
            (func (export "echo") (param i32) (result i32) (local.get 0)))
        (core instance $i (instantiate $m))
        (alias core export $i "memory" (core memory $memory))
        (alias core export $i "realloc" (core func $realloc))
        "#,
    );
    let padding = declare(padding, &mut wat);
    for (index, ty) in types.iter().enumerate() {
        let ty = declare(ty, &mut wat);
        wat += &format!(
            r#"(func (export "echo-n{index}") (param "the-value" {ty}) (param "padding" {padding})
                (result (tuple {ty} {padding})) (canon lift (core func $i "echo") (memory $memory) (realloc $realloc)))
            "#
        );
    }
    wat::parse_str(wat + ")").unwrap()
}

#[test]
fn what_is_accepted_is_what_a_guest_gets_and_returns() {
    let (mut runner, random) = (runner(1), &mut Rng::with_seed(1));
    let mut generated = Vec::from_iter((0..120).map(|_| types().new_tree(&mut runner).unwrap().current()));
    generated.extend([Type::F32, Type::F64].map(|ty| Type::Tuple(vec![ty; 20])));
    let server = Server::start();
    server.upload_bytes("generated", echoes(&generated, &Type::Tuple(vec![Type::Bool; PADDING]))).expect(200);
    for (index, ty) in generated.iter().enumerate() {
        let values = Vec::from_iter((0..10).map(|_| value(ty, random)));
        let call = |value| {
            let json = to_json(ty, value, &mut Some(random.fork()));
            let args = json!({in_any_case("the-value", random): json, "padding": vec![true; PADDING]});
            let function = format!("generated.{}", in_any_case(&format!("echo-n{index}"), random));
            json!({"function": function, "args": args})
        };
        let commit = json!({"units": [{"calls": Json::from_iter(values.iter().map(call))}]});
        let request = server.request(Method::POST, "units?wait=100s").header("content-type", "application/json");
        let answer = Answer::of(request.body(commit.to_string())).expect(200);
        for (index, value) in values.iter().enumerate() {
            let returned = &answer["units"][0]["results"][index][0];
            assert_eq!(returned.to_string(), to_json(ty, value, &mut None).to_string(), "{ty}");
        }
    }
}
