//! OpenAPI 3.1 documents: one made from the table of routes, and one from the signatures of a module.

use std::sync::LazyLock;

use bytes::Bytes;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{Route, answer::Content, parameters, routes};
use crate::{
    api::{
        reply::{Problem, Reply},
        request::Request,
    },
    model::{
        Name, Result,
        access::{Need, Role},
        error::refuse,
        module::Module,
        signature::Signature,
        view::UnitView,
    },
};

const CALL: &str = "/v1/call/{function}";
const JSON: &str = "application/json";
const ROLES: [Role; 5] = [Role::Caller, Role::Viewer, Role::Operator, Role::Owner, Role::Admin];

/// Gathers the schemas that the operations of a document refer to.
struct Writer {
    answers: SchemaGenerator,
    /// A type may be read in another shape than it is written, so these schemas stand in place and have no names.
    requests: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Writer {
    fn new() -> Self {
        let settings = SchemaSettings::draft2020_12;
        Self {
            answers: settings().for_serialize().with(|it| it.definitions_path = "/components/schemas".into()).into(),
            requests: settings().for_deserialize().with(|it| it.inline_subschemas = true).into(),
            paths: Map::new(),
        }
    }

    fn refer_to<T: JsonSchema>(&mut self) -> Value {
        self.answers.subschema_for::<T>().to_value()
    }

    fn operation(&mut self, route: &Route) -> Value {
        let words = route.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !matches!(*word, "" | "v1"));
        let mut id = format!("{}_{}", route.method.as_str().to_lowercase(), Vec::from_iter(words.clone()).join("_"));
        id.extend(route.path.ends_with('/').then_some("_empty"));
        let roles = ROLES.iter().filter(|role| role.meets(route.need)).map(Role::to_string);
        let mut operation = json!({
            "operationId": id,
            "summary": route.summary,
            "description": format!("Roles: {}.", Vec::from_iter(roles).join(", ")),
            "tags": Vec::from_iter(words.filter(|word| *word != "bulk").take(1)),
            "parameters": parameters::of(route, &mut self.requests),
        });
        if !route.takes.is_empty() {
            let content = content(&route.takes, &mut self.requests);
            let is_required = content.get(JSON).is_none_or(|json| json["schema"].get("required").is_some());
            operation["requestBody"] = json!({"required": is_required, "content": content});
        }
        let answer = route.gives.map(|answer| content(&[answer], &mut self.answers));
        let responses = &mut operation["responses"];
        responses[route.status.as_str()] = json!({"description": route.status.canonical_reason(), "content": answer});
        if route.stores_units {
            responses["200"]["description"] = "Every unit has succeeded".into();
            responses["202"] = json!({"description": "Stored, and not finished", "content": answer});
        }
        responses["default"] = json!({"$ref": "#/components/responses/Problem"});
        operation
    }

    fn add(&mut self, route: &Route, path: String, operation: Value) {
        self.paths.entry(path).or_insert(json!({}))[route.method.as_str().to_lowercase()] = operation;
    }

    fn finish(mut self, info: Value) -> Value {
        let problem = json!({
            "description": "An RFC 9457 problem document. With 424 the units are stored; after 5xx the outcome is unknown",
            "content": {"application/problem+json": {"schema": self.refer_to::<Problem>()}},
        });
        json!({
            "openapi": "3.1.0",
            "info": info,
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "responses": {"Problem": problem},
                "schemas": self.answers.take_definitions(true),
            },
        })
    }
}

fn content(kinds: &[Content], generator: &mut SchemaGenerator) -> Value {
    let describe = |kind: &Content| match *kind {
        Content::Json(schema) => (JSON, json!({"schema": schema(generator)})),
        Content::Changes(schema) => {
            let mut schema = schema(generator);
            schema.remove("required");
            // A client that filled in the defaults would undo what it did not mean to change.
            let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
            fields.for_each(|(_, field)| drop(field.as_object_mut().map(|field| field.remove("default"))));
            (JSON, json!({"schema": schema}))
        }
        Content::Bytes(media_type) => (media_type, json!({})),
    };
    kinds.iter().map(describe).collect()
}

fn api_document() -> Value {
    let mut writer = Writer::new();
    for route in routes() {
        let operation = writer.operation(&route);
        writer.add(&route, route.path.replace("{*", "{"), operation);
    }
    let description = "The admin acts in another tenant than `default` by naming it in the header `Tidegate-Tenant`.";
    writer.finish(json!({"title": "Tidegate", "version": env!("CARGO_PKG_VERSION"), "description": description}))
}

/// `call` is the operation of [`CALL`].
fn function_operation(mut call: Value, name: &str, signature: &Signature, unit: &Value) -> Value {
    call["operationId"] = name.into();
    call["summary"] = format!("Call {name}").into();
    call["description"] = format!("`{signature}`").into();
    call["parameters"].as_array_mut().into_iter().for_each(|all| all.retain(|parameter| parameter["in"] != "path"));
    call["requestBody"]["required"] = (!signature.params.is_empty()).into();
    if !signature.takes_raw_body() {
        call["requestBody"]["content"] = json!({});
    }
    call["requestBody"]["content"][JSON] =
        json!({"schema": signature.arguments_schema(), "example": signature.example()});
    let results = json!({"type": "object", "properties": {"results": signature.results_schema()}});
    call["responses"]["200"]["content"][JSON]["schema"] = json!({"allOf": [unit, results]});
    call
}

fn module_document(module: &Module) -> Value {
    let mut writer = Writer::new();
    let route = routes().into_iter().find(|route| route.path == CALL).expect("functions can be called");
    let (call, unit) = (writer.operation(&route), writer.refer_to::<UnitView>());
    for function in &module.version.functions {
        let Ok(signature) = &function.signature else { continue };
        let name = format!("{}.{}", module.name, function.path());
        let path = CALL.replace("{function}", &format!("{}.{}", crate::net::escape(&module.name), function.path()));
        writer.add(&route, path, function_operation(call.clone(), &name, signature, &unit));
    }
    writer.finish(json!({"title": module.name, "version": module.version.number.to_string()}))
}

pub fn add_routes(table: &mut super::Table) {
    table.add("GET /v1/openapi.json - Describe this API", Need::Token, of_api).gives::<Map<String, Value>>();
    table
        .add("GET /v1/modules/{name}/openapi.json - Describe the functions of a module", Need::Read, of_module)
        .gives::<Map<String, Value>>();
}

async fn of_api(_: Request) -> Result<Reply> {
    static DOCUMENT: LazyLock<Bytes> = LazyLock::new(|| api_document().to_string().into());
    Ok(Reply::bytes(DOCUMENT.clone()).with_content_type(JSON))
}

async fn of_module(request: Request) -> Result<Reply> {
    const MOST_FUNCTIONS: usize = 1000;
    let name: Name = request.required("name")?;
    let module = request.tenant.query(|engine| Ok(engine.modules().0.get(&name).cloned())).await?;
    let Some(module) = module else { refuse!(NotFound, "there is no module `{name}`") };
    if module.version.functions.len() > MOST_FUNCTIONS {
        refuse!(TooLarge, "a module is described only if it has at most {MOST_FUNCTIONS} functions");
    }
    Ok(tokio::task::block_in_place(|| Reply::json(&module_document(&module))))
}
