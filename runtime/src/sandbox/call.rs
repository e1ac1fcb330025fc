//! One call into an instance, and the verdict of its outermost `result`.
//!
//! wasmtime's dynamic values spend 48 bytes on each byte of a `list<u8>`. So the shapes in which documents travel,
//! bytes in or out and little else, go through static types, which copy the list in one piece.

use std::io::{self, Write};

use serde::Serialize;
use wasmtime::{
    Store,
    component::{ComponentNamedList, ComponentType, Func, Lift, Lower, Val},
};

use super::{
    guest::Guest,
    values::{Base64, Typed, to_val},
};
use crate::{
    engine::Failure,
    model::{
        arguments::Value,
        signature::{Signature, Type},
    },
};

/// The JSON array of a unit's results, as it grows.
pub struct Results {
    json: Vec<u8>,
    /// `request_body`. A converted document may well be larger than the request that brought it.
    limit: bytesize::ByteSize,
}

impl Results {
    pub fn new(limit: bytesize::ByteSize) -> Self {
        Self { json: Vec::with_capacity(32), limit }
    }

    pub fn len(&self) -> usize {
        self.json.len()
    }

    fn add(&mut self, result: &impl Serialize) -> Verdict {
        self.json.push(if self.json.is_empty() { b'[' } else { b',' });
        serde_json::to_writer(&mut *self, result).map_err(|error| Failure::fail(error.to_string()))
    }

    pub fn finish(mut self) -> bytes::Bytes {
        self.json.push(b']');
        self.json.into()
    }
}

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.json.len() + bytes.len()) as u64 > 2 * self.limit.0 {
            return Err(io::Error::other(format!(
                "the unit's results are larger than twice the limit `request_body` of {}",
                self.limit
            )));
        }
        self.json.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Verdict = Result<(), Failure>;

/// The outer error is a trap.
pub async fn call(
    store: &mut Store<Guest>,
    func: Func,
    signature: &Signature,
    mut values: Vec<Value>,
    results: &mut Results,
) -> wasmtime::Result<Verdict> {
    let returns_bytes = match &signature.result {
        Some(Type::Result(cases)) => cases[0].payload == Some(Type::Bytes),
        plain => *plain == Some(Type::Bytes),
    };
    let is_document = signature.takes_bytes_whole() || (returns_bytes && matches!(&values[..], [Value::String(_)]));
    if is_document && let Some(verdict) = Box::pin(call_with_document(store, func, &values[0], results)).await? {
        return Ok(verdict);
    }
    let params: Vec<_> =
        signature.params.iter().zip(values.drain(..)).map(|(param, value)| to_val(&param.ty, value)).collect();
    let mut returned = [Val::Bool(false)];
    func.call_async(store, &params, &mut returned[..signature.result.iter().len()]).await?;
    Ok(match (&signature.result, &returned[0]) {
        (None, _) => results.add(&()),
        (Some(Type::Result(cases)), Val::Result(Ok(value))) => {
            results.add(&cases[0].payload.as_ref().zip(value.as_deref()).map(|(ty, value)| Typed(ty, value)))
        }
        (Some(Type::Result(cases)), Val::Result(Err(error))) => Err(match (&cases[1].payload, error.as_deref()) {
            (_, Some(Val::String(message))) => Failure::fail(message),
            (Some(ty), Some(Val::Variant(case, Some(payload))))
                if let (true, Val::String(message)) = (ty.is_failure(), &**payload) =>
            {
                if case == "retry" {
                    Failure::retry(message)
                } else {
                    Failure::fail(message)
                }
            }
            (Some(ty), Some(error)) => Failure::fail(serde_json::to_string(&Typed(ty, error)).unwrap_or_default()),
            _ => Failure::fail("the function returned an error without a message"),
        }),
        (Some(ty), value) => results.add(&Typed(ty, value)),
    })
}

#[derive(ComponentType, Lift)]
#[component(variant)]
enum GuestFailure {
    #[component(name = "retry")]
    Retry(String),
    #[component(name = "fail")]
    Fail(String),
}

impl From<GuestFailure> for Failure {
    fn from(failure: GuestFailure) -> Self {
        match failure {
            GuestFailure::Retry(message) => Self::retry(message),
            GuestFailure::Fail(message) => Self::fail(message),
        }
    }
}

trait Returned {
    fn judge(self, results: &mut Results) -> Verdict;
}

macro_rules! returned_as_json {
    ($($type:ty),+) => {$(
        impl Returned for $type {
            fn judge(self, results: &mut Results) -> Verdict {
                results.add(&self)
            }
        }
    )+};
}
returned_as_json!((), u32, u64, String, Vec<String>);

impl Returned for Vec<u8> {
    fn judge(self, results: &mut Results) -> Verdict {
        results.add(&Base64(&self))
    }
}

impl<T: Returned> Returned for (T,) {
    fn judge(self, results: &mut Results) -> Verdict {
        self.0.judge(results)
    }
}

impl<T: Returned> Returned for Result<T, GuestFailure> {
    fn judge(self, results: &mut Results) -> Verdict {
        self?.judge(results)
    }
}

impl<T: Returned> Returned for Result<T, String> {
    fn judge(self, results: &mut Results) -> Verdict {
        self.map_err(Failure::fail)?.judge(results)
    }
}

async fn call_as<P, R>(
    store: &mut Store<Guest>,
    func: Func,
    param: P,
    results: &mut Results,
) -> wasmtime::Result<Option<Verdict>>
where
    P: Lower,
    R: ComponentNamedList + Lift + Returned + 'static,
{
    let Ok(typed) = func.typed::<(P,), R>(&*store) else { return Ok(None) };
    Ok(Some(typed.call_async(store, (param,)).await?.judge(results)))
}

/// `None` if the function has none of these shapes.
async fn call_with_document(
    store: &mut Store<Guest>,
    func: Func,
    document: &Value,
    results: &mut Results,
) -> wasmtime::Result<Option<Verdict>> {
    macro_rules! try_shapes {
        ($param:expr; $($plain:ty),+; $($ok:ty),+) => {{
            $(try_shapes!($param, $plain);)+
            $(try_shapes!($param, (Result<$ok, GuestFailure>,)); try_shapes!($param, (Result<$ok, String>,));)+
        }};
        ($param:expr, $returned:ty) => {
            if let Some(verdict) = call_as::<_, $returned>(store, func, $param, results).await? {
                return Ok(Some(verdict));
            }
        };
    }
    match document {
        Value::Bytes(bytes) => {
            try_shapes!(&bytes[..]; (), (u32,), (u64,), (String,), (Vec<u8>,), (Vec<String>,); (), u32, u64, String, Vec<u8>, Vec<String>)
        }
        Value::String(text) => try_shapes!(&text[..]; (Vec<u8>,); Vec<u8>),
        _ => {}
    }
    Ok(None)
}
