//! One call of a unit: a function's name and its arguments, kept as the bytes that were submitted.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use bytes::Bytes;
use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer, ser::Error as _};
use serde_json::value::RawValue;

use super::{
    Error, Result,
    error::refuse,
    fingerprint, is_default,
    limits::Limits,
    names::{LONGEST_NAME, has_control},
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Document<Box<RawValue>>")]
pub struct Call {
    pub function: CompactString,
    pub form: Form,
    pub args: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// A JSON object by parameter name.
    Json,
    /// The value of the only parameter.
    Raw,
    /// A JSON object made by Tidegate, of which the function takes the fields that it declares.
    Offered,
}

/// A call in JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Document<Json> {
    #[schemars(with = "String")]
    function: CompactString,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Json>,
    /// Raw arguments, in Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    offered: bool,
}

impl Call {
    pub const NO_ARGS: Bytes = Bytes::from_static(b"{}");

    pub fn offering(function: &str, fields: &impl Serialize) -> Self {
        let args = serde_json::to_vec(fields).expect("plain structs are valid JSON");
        Self { function: function.into(), form: Form::Offered, args: args.into() }
    }

    /// Checks what can be checked without knowing the function.
    pub fn fingerprint(&self, limits: &Limits) -> Result<u128> {
        check_function_name(&self.function)?;
        let args = match self.form {
            Form::Raw => fingerprint::of_bytes(b'r', &self.args),
            Form::Json | Form::Offered => fingerprint::of_json(&self.args, limits.json_depth)?,
        };
        Ok(fingerprint::chain(fingerprint::of_bytes(b'c', self.function.as_bytes()), args))
    }
}

pub fn payload_bytes(calls: &[Call]) -> usize {
    calls.iter().map(|call| call.args.len()).sum()
}

pub fn check_function_name(function: &str) -> Result<()> {
    if function.is_empty() || function.len() > LONGEST_NAME || has_control(function) {
        refuse!(BadRequest, "a function's name is 1 to {LONGEST_NAME} bytes without control characters");
    }
    Ok(())
}

impl TryFrom<Document<Box<RawValue>>> for Call {
    type Error = Error;

    fn try_from(Document { function, args, body, offered }: Document<Box<RawValue>>) -> Result<Self> {
        let form = if offered { Form::Offered } else { Form::Json };
        let (form, args) = match (args, body.map(|body| BASE64.decode(body))) {
            (None, None) => (form, Self::NO_ARGS),
            (Some(json), None) => (form, Box::<str>::from(json).into_boxed_bytes().into()),
            (None, Some(Ok(body))) => (Form::Raw, body.into()),
            (None, Some(Err(error))) => refuse!(BadRequest, "`body` must be Base64: {error}"),
            (Some(_), Some(_)) => refuse!(BadRequest, "a call has `args` or `body`, not both"),
        };
        Ok(Self { function, form, args })
    }
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (args, body) = match self.form {
            Form::Raw => (None, Some(BASE64.encode(&self.args))),
            _ => (Some(serde_json::from_slice::<&RawValue>(&self.args).map_err(S::Error::custom)?), None),
        };
        Document { function: self.function.clone(), args, body, offered: self.form == Form::Offered }
            .serialize(serializer)
    }
}

/// JSON text that is passed on as it is, so that no number loses a digit.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub struct Json(pub Bytes);

impl From<Box<RawValue>> for Json {
    fn from(json: Box<RawValue>) -> Self {
        Self(Box::<str>::from(json).into_boxed_bytes().into())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_slice::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}
