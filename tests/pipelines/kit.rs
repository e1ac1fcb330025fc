//! Shorthand for tests of pipelines.

use std::{
    fs,
    path::{Path, PathBuf},
};

use reqwest::{Method, blocking::RequestBuilder};
use serde_json::{Value, json};

use crate::support::{Answer, Api, Server};

/// A `[[step]]` with these lines after its name.
pub fn step(name: &str, lines: &str) -> String {
    format!("[[step]]\nname = \"{name}\"\n{lines}\n")
}

pub fn calling(name: &str, function: &str) -> String {
    step(name, &format!("function = \"{function}\""))
}

pub fn delivering(name: &str, destination: &str) -> String {
    step(name, &format!("destination = \"{destination}\""))
}

#[track_caller]
pub fn save(api: &Api, name: &str, toml: &str) -> Answer {
    Answer::of(api.request(Method::PUT, &format!("pipelines/{name}")).body(toml.to_owned()))
}

pub fn posting(api: &Api, name: &str, tid: &str, query: &str, document: impl Into<Vec<u8>>) -> RequestBuilder {
    let request = api.request(Method::POST, &format!("pipelines/{name}/documents{query}")).body(document.into());
    if tid.is_empty() { request } else { request.header("idempotency-key", tid) }
}

/// Does not wait. An empty `tid` is left to the server.
#[track_caller]
pub fn post(api: &Api, name: &str, tid: &str, document: impl Into<Vec<u8>>) -> Answer {
    Answer::of(posting(api, name, tid, "", document))
}

/// Waits until the document has passed every step, or has failed.
#[track_caller]
pub fn pass(api: &Api, name: &str, tid: &str, document: impl Into<Vec<u8>>) -> Answer {
    Answer::of(posting(api, name, tid, "?wait=100s", document))
}

#[track_caller]
pub fn steps(api: &Api, name: &str) -> Vec<Value> {
    api.get(&format!("pipelines/{name}")).expect(200)["steps"].as_array().unwrap().clone()
}

/// One field of each step.
#[track_caller]
pub fn of_steps(api: &Api, name: &str, field: &str) -> Value {
    steps(api, name).iter().map(|step| step[field].clone()).collect()
}

#[track_caller]
pub fn act(api: &Api, name: &str, step: &str, action: &str) -> Answer {
    api.post(&format!("pipelines/{name}/steps/{step}/{action}"), json!({}))
}

/// The folder of a new `file` destination.
pub fn folder_destination(server: &Server, name: &str) -> PathBuf {
    let path = server.folder.path().join(name);
    fs::create_dir(&path).unwrap();
    server.put(&format!("destinations/{name}"), json!({"kind": "file", "path": path})).expect(200);
    path
}

/// The names of a folder's visible files, sorted.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().into_string().unwrap()));
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

/// What has been delivered to a folder, in order.
pub fn delivered(folder: &Path) -> Vec<String> {
    names(folder).iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect()
}

pub fn stylesheet(body: &str) -> String {
    format!(
        "<xsl:stylesheet version=\"1.0\" xmlns:xsl=\"http://www.w3.org/1999/XSL/Transform\">\n{body}\n</xsl:stylesheet>\n"
    )
}
