//! What a handler returns. Its type both writes the answer and describes it in the OpenAPI document, so the two
//! cannot differ.

use hyper::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use crate::{api::reply::Reply, model::Name};

pub type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// The body of a request or an answer.
#[derive(Clone, Copy)]
pub enum Content {
    Json(SchemaOf),
    /// Any of the fields of that object.
    Changes(SchemaOf),
    /// Of this media type.
    Bytes(&'static str),
}

impl Content {
    pub const ANY_BYTES: Self = Self::Bytes("application/octet-stream");

    pub fn json<T: JsonSchema>() -> Self {
        Self::Json(SchemaGenerator::subschema_for::<T>)
    }
}

pub trait Answer {
    const STATUS: StatusCode = StatusCode::OK;

    fn content() -> Option<Content>;

    fn into_reply(self) -> Reply;
}

impl<T: Serialize + JsonSchema> Answer for T {
    fn content() -> Option<Content> {
        Some(Content::json::<T>())
    }

    fn into_reply(self) -> Reply {
        Reply::json(&self)
    }
}

/// Its route must say what it gives.
impl Answer for Reply {
    fn content() -> Option<Content> {
        None
    }

    fn into_reply(self) -> Reply {
        self
    }
}

pub struct Created<T>(pub T);

impl<T: Answer> Answer for Created<T> {
    const STATUS: StatusCode = StatusCode::CREATED;

    fn content() -> Option<Content> {
        T::content()
    }

    fn into_reply(self) -> Reply {
        self.0.into_reply().with_status(Self::STATUS)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    name: Name,
    deleted: bool,
}

impl Deleted {
    pub fn named(name: Name) -> Self {
        Self { name, deleted: true }
    }
}
