//! The OpenAPI documents describe every route, and real requests and answers fit them.

use reqwest::Method;
use serde_json::json;

use super::{schema::check, *};
use crate::support::{Answer, Api, Server, guest};

fn operations(document: &Value) -> Vec<(&str, &str, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    let methods = paths.flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |method| (path, method)));
    methods.map(|(path, (method, operation))| (method.as_str(), path.as_str(), operation)).collect()
}

/// Sends `METHOD path`, which must give `status`, and holds the request and the answer against the document.
#[track_caller]
fn exchange(api: &Api, document: &Value, line: &str, body: Value, status: u16) -> Value {
    let (method, target) = line.split_once(' ').unwrap();
    let path = format!("/v1/{}", target.split('?').next().unwrap());
    let fits = |template: &str| {
        template.split('/').count() == path.split('/').count()
            && template.split('/').zip(path.split('/')).all(|(own, given)| own == given || own.starts_with('{'))
    };
    let found = operations(document).into_iter().find(|(own, path, _)| own.eq_ignore_ascii_case(method) && fits(path));
    let (.., operation) = found.expect(line);
    let method: Method = method.parse().unwrap();
    let request = if body.is_null() { api.request(method, target) } else { api.json(method, target, &body) };
    let answer = Answer::of(request).expect(status);
    let (response, media_type) = match status {
        ..300 => (&operation["responses"][status.to_string()], "application/json"),
        _ => (&document["components"]["responses"]["Problem"], "application/problem+json"),
    };
    let mut parts = vec![(&response["content"][media_type]["schema"], &answer)];
    parts.extend(
        (!body.is_null()).then_some((&operation["requestBody"]["content"]["application/json"]["schema"], &body)),
    );
    for (schema, value) in parts {
        assert!(schema.is_object(), "{line} has no schema for {value}");
        check(document, schema, value).unwrap_or_else(|error| panic!("{line}{error}"));
    }
    answer
}

#[test]
fn every_route_is_described() {
    let document = Server::start().get("openapi.json").expect(200);
    let operations = operations(&document);
    assert_eq!(operations.len(), tidegate::api::routes().len());
    let mut ids = std::collections::BTreeSet::new();
    for (method, path, operation) in operations {
        assert_ne!(operation["summary"], "", "{method} {path}: add ` - A summary` to its line");
        let success = operation["responses"].as_object().unwrap().values().next().unwrap();
        assert!(success["content"].is_object(), "{method} {path}: say what it gives");
        let mut parameters = operation["parameters"].as_array().unwrap().iter();
        let unexplained = parameters.find(|parameter| parameter["description"] == "");
        assert_eq!(unexplained, None, "{method} {path}: explain it in api/routes/parameters.rs");
        assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{method} {path}");
    }
}

#[test]
fn real_requests_and_answers_fit_their_schemas() {
    let server = Server::start();
    let document = server.get("openapi.json").expect(200);
    let ask = |line: &str, body, status| exchange(&server, &document, line, body, status);
    server.upload_bytes("x", guest("probe")).expect(200);
    ask("POST tenants", json!({"name": "x", "max_backlog": 5}), 201);
    ask("PATCH tenants/default", json!({"max_backlog": 1000, "hosts": ["example.com"]}), 200);
    ask("POST tokens", json!({"principal": "p", "role": "caller", "queues": ["A*"]}), 201);
    ask("PATCH settings", json!({"history": "1d"}), 200);
    ask("PATCH modules/x", json!({"env": {"A": "b"}}), 200);
    ask("PUT registrations/x", json!({"max_parallel": 2, "pause": 1}), 200);
    ask("PUT destinations/x", json!({"url": server.url, "token": server.token}), 200);
    ask("POST destinations/x/test", json!(null), 200);
    ask("PUT destinations/pulled", json!({"kind": "pull"}), 200);
    ask("PUT pipelines/x", json!({"toml": "[[step]]\nname = 'x'\nfunction = 'x.shout'"}), 200);
    ask("PUT timers/x", json!({"every": "1h", "unit": unit("", &[], "x.shout", json!({"text": ""}))}), 200);
    ask("POST timers/x/fire", json!({"reason": "now"}), 200);

    ask("POST call/x.put?wait=100s", json!({"table": "x", "key": "x", "value": "1"}), 200);
    ask("POST call/x.shout?wait=0&queue=x&hold=true", json!({"text": ""}), 202);
    ask("POST call/x.fail?queue=BAD&wait=100s", json!({"message": "no"}), 424);
    ask("POST call/x.absent", json!({}), 404);
    let sent = |tid, destination| {
        let sent = with(unit(tid, &["x"], "x.log", json!({"message": "hello"})), "destinations", json!([destination]));
        json!({"units": [sent]})
    };
    ask("POST units?wait=100s", sent("sent", "x"), 200);
    ask("GET units/sent", json!(null), 200);
    ask("POST units", sent("pulled", "pulled"), 202);
    let lease = ask("POST destinations/pulled/fetch?wait=100s", json!(null), 200)["items"][0]["lease"].take();
    ask("POST destinations/pulled/extend", json!({"lease": lease, "by": "1m"}), 200);
    ask("POST destinations/pulled/commit", json!({"lease": lease, "result": {"any": 1}}), 200);
    let posted = server.request(Method::POST, "pipelines/x/documents?wait=100s").header("idempotency-key", "x");
    Answer::of(posted.body("text")).expect(200);
    ask("POST pipelines/x/documents?wait=100s", json!(null), 400);
    let bad = server.get("queues/inbound/BAD").expect(200)["head"].take();
    let edit = json!({"calls": [{"function": "x.shout", "args": {"text": ""}}], "reason": "mended"});
    ask(&format!("POST units/{}/edit", bad.as_str().unwrap()), edit, 200);
    ask("POST bulk/units/retry", json!({"status": "failed", "dry_run": true}), 200);
    ask("POST bulk/units/confirm", json!({"older_than": "1d"}), 200);
    ask("POST queues/inbound/x/lock", json!({"drain": true}), 200);
    ask("POST queues/inbound/B*/lock", json!({}), 200);

    let mut read = 0;
    for (method, path, operation) in operations(&document) {
        let is_json = operation["responses"]["200"]["content"].get("application/json").is_some();
        if method == "get" && is_json && !path.ends_with("/remote") {
            let parts = path.split('/').skip(2).map(|part| if part.starts_with('{') { "x" } else { part });
            ask(&format!("GET {}", Vec::from_iter(parts).join("/")), json!(null), 200);
            read += 1;
        }
    }
    assert!(read > 30);
    for path in ["timers/x", "pipelines/x", "registrations/x", "destinations/x", "tenants/x"] {
        ask(&format!("DELETE {path}"), json!({"reason": "done"}), 200);
    }
}

#[test]
fn each_function_of_a_module_takes_and_returns_what_its_document_says() {
    let server = serving("", &["probe"]);
    let document = server.get("modules/probe/openapi.json").expect(200);
    let (mut echoes, paths) = (0, &document["paths"]);
    for (_, path, operation) in operations(&document).into_iter().filter(|(_, path, _)| path.contains(".echo-")) {
        let example = operation["requestBody"]["content"]["application/json"]["example"].clone();
        exchange(&server, &document, &format!("POST {}?wait=100s", &path["/v1/".len()..]), example, 200);
        echoes += 1;
    }
    assert!(echoes > 15 && paths.get("/v1/call/probe.handles.open").is_none());
    exchange(&server, &document, "POST call/probe.append?wait=100s", json!({"list": "a", "item": "b"}), 200);
    for (function, args) in [("echo-u8", json!({"value": 256})), ("echo-enum", json!({"value": "pink"}))] {
        let body = &paths[format!("/v1/call/probe.types.{function}")]["post"]["requestBody"];
        check(&document, &body["content"]["application/json"]["schema"], &args).unwrap_err();
        server.post(&format!("call/probe.{function}"), args).expect(400);
    }
    server.get("modules/absent/openapi.json").expect(404);
}
