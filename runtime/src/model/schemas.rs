//! JSON Schemas of the types that have their own way in and out of JSON. All others derive theirs.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{
    Name, Pattern, Principal, QueueName, Span, Tid, Time,
    call::{Call, Document, Json},
    exchange::PeerId,
    grant::Grant,
    names::TableName,
};

macro_rules! inline_schemas {
    ($($type:ident: $schema:expr),+ $(,)?) => {$(
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let schema: fn(&mut SchemaGenerator) -> Schema = $schema;
                schema(generator)
            }
        }
    )+};
}

inline_schemas! {
    Name: String::json_schema,
    Pattern: String::json_schema,
    Principal: String::json_schema,
    QueueName: String::json_schema,
    TableName: String::json_schema,
    Tid: String::json_schema,
    Grant: String::json_schema,
    PeerId: |_| json_schema!({"type": "string", "pattern": "^[0-9a-f]{32}$"}),
    Time: |_| json_schema!({"type": "string", "format": "date-time"}),
    Span: |generator| match generator.contract().is_serialize() {
        true => json_schema!({"type": "string", "examples": ["1m 30s"]}),
        false => json_schema!({"type": ["string", "number"], "examples": ["500ms", "7d", 30]}),
    },
    Json: |_| json_schema!({}),
    Call: Document::<Json>::json_schema,
}
