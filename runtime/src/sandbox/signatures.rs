//! Reads the functions that a component exports, in the model's types.

use wasmtime::component::{
    Component, Type as Wit,
    types::{ComponentFunc, ComponentItem},
};

use crate::model::signature::{Case, Field, Function, Signature, Type};

/// A few type definitions that use each other twice spell out to millions, and all of them would stay in memory.
const MOST_TYPES: usize = 50_000;
const MOST_NAME_BYTES: usize = 2 << 20;
/// Functions, and the fields or cases of a type, are searched one by one for each name in a call.
const MOST_MEMBERS: usize = 1000;
/// Each value that crosses into or out of a guest gets its own copy of its field's or case's name.
const LONGEST_MEMBER: usize = 128;

pub fn of(component: &Component) -> Result<Vec<Function>, String> {
    let wasmtime = component.engine();
    let mut reader = Reader::default();
    let mut functions = Vec::new();
    for (export, item) in component.component_type().exports(wasmtime) {
        match item.ty {
            ComponentItem::ComponentFunc(func) => functions.push(reader.function(None, export, &func)),
            ComponentItem::ComponentInstance(instance) => {
                for (name, item) in instance.exports(wasmtime) {
                    if let ComponentItem::ComponentFunc(func) = item.ty {
                        functions.push(reader.function(Some(export), name, &func));
                    }
                }
            }
            _ => {}
        }
    }
    if functions.len() > MOST_MEMBERS {
        return Err(format!("the module exports more than {MOST_MEMBERS} functions"));
    }
    reader.check().map(|()| functions)
}

fn check_members(ty: &Wit) -> Result<(), String> {
    let names: Vec<_> = match ty {
        Wit::Record(record) => record.fields().map(|field| field.name).collect(),
        Wit::Variant(variant) => variant.cases().map(|case| case.name).collect(),
        Wit::Enum(cases) => cases.names().collect(),
        Wit::Flags(flags) => flags.names().collect(),
        _ => return Ok(()),
    };
    if names.len() > MOST_MEMBERS || names.iter().any(|name| name.len() > LONGEST_MEMBER) {
        return Err(format!(
            "one of its types has more than {MOST_MEMBERS} fields or cases, or a name longer than {LONGEST_MEMBER} bytes"
        ));
    }
    Ok(())
}

#[derive(Default)]
struct Reader {
    types: usize,
    name_bytes: usize,
}

impl Reader {
    fn check(&self) -> Result<(), String> {
        if self.types > MOST_TYPES || self.name_bytes > MOST_NAME_BYTES {
            return Err(format!(
                "the signatures, spelled out, come to more than {MOST_TYPES} types or {MOST_NAME_BYTES} bytes of names"
            ));
        }
        Ok(())
    }

    fn name(&mut self, name: &str) -> String {
        self.types += 1;
        self.name_bytes += name.len();
        name.into()
    }

    fn function(&mut self, export: Option<&str>, name: &str, func: &ComponentFunc) -> Function {
        let mut signature = || {
            let params = func.params().map(|(name, ty)| self.field(name, &ty)).collect::<Result<_, _>>()?;
            Ok(Signature { params, result: func.results().next().map(|ty| self.ty(&ty)).transpose()? })
        };
        Function { signature: signature(), export: export.map(|export| self.name(export)), name: self.name(name) }
    }

    fn field(&mut self, name: &str, ty: &Wit) -> Result<Field, String> {
        Ok(Field { name: self.name(name), ty: self.ty(ty)? })
    }

    fn case(&mut self, name: &str, payload: Option<Wit>) -> Result<Case, String> {
        Ok(Case { name: self.name(name), payload: payload.map(|ty| self.ty(&ty)).transpose()? })
    }

    fn ty(&mut self, ty: &Wit) -> Result<Type, String> {
        self.types += 1;
        self.check()?;
        check_members(ty)?;
        let integer = |signed, bits| Type::Integer { signed, bits };
        let uncarried = |what| Err(format!("it takes or returns {what}, which JSON cannot carry"));
        Ok(match ty {
            Wit::Bool => Type::Bool,
            Wit::S8 => integer(true, 8),
            Wit::U8 => integer(false, 8),
            Wit::S16 => integer(true, 16),
            Wit::U16 => integer(false, 16),
            Wit::S32 => integer(true, 32),
            Wit::U32 => integer(false, 32),
            Wit::S64 => integer(true, 64),
            Wit::U64 => integer(false, 64),
            Wit::Float32 => Type::F32,
            Wit::Float64 => Type::F64,
            Wit::Char => Type::Char,
            Wit::String => Type::String,
            Wit::List(list) if list.ty() == Wit::U8 => Type::Bytes,
            Wit::List(list) => Type::List(Box::new(self.ty(&list.ty())?)),
            Wit::Tuple(tuple) => Type::Tuple(tuple.types().map(|ty| self.ty(&ty)).collect::<Result<_, _>>()?),
            Wit::Record(record) => {
                Type::Record(record.fields().map(|field| self.field(field.name, &field.ty)).collect::<Result<_, _>>()?)
            }
            Wit::Enum(cases) => Type::Enum(cases.names().map(|name| self.name(name)).collect()),
            Wit::Flags(flags) => Type::Flags(flags.names().map(|name| self.name(name)).collect()),
            Wit::Option(option) => Type::Option(Box::new(self.ty(&option.ty())?)),
            Wit::Variant(variant) => {
                Type::Variant(variant.cases().map(|case| self.case(case.name, case.ty)).collect::<Result<_, _>>()?)
            }
            Wit::Result(result) => Type::Result(vec![self.case("ok", result.ok())?, self.case("err", result.err())?]),
            Wit::Own(_) | Wit::Borrow(_) => return uncarried("a resource"),
            Wit::Stream(_) | Wit::Future(_) => return uncarried("a stream or future"),
            Wit::Map(_) | Wit::FixedLengthList(_) | Wit::ErrorContext => {
                return uncarried("a type that is newer than WASI 0.2");
            }
        })
    }
}
