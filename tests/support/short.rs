//! Shorthand for tests of modules, units and tenants.

use std::process::Command;

use serde_json::{Value, json};

use super::{Api, Server};

/// A fresh server with these guests uploaded.
pub fn serving(config: &str, guests: &[&str]) -> Server {
    let server = Server::with_config(config);
    guests.iter().for_each(|guest| drop(server.upload(guest)));
    server
}

/// A unit of one call. An empty `tid` is left to the server.
pub fn unit(tid: &str, queues: &[&str], function: &str, args: Value) -> Value {
    json!({"tid": (!tid.is_empty()).then_some(tid), "queues": queues, "calls": [{"function": function, "args": args}]})
}

pub fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}

/// Runs an unqueued unit that must fail with `words` in its error, and returns its record.
#[track_caller]
pub fn fails(api: &Api, function: &str, args: Value, words: &str) -> Value {
    api.post(&format!("call/{function}?wait=100s"), args).refused(424, "unit_failed", words)["units"][0].take()
}

#[track_caller]
pub fn row(api: &Api, table: &str, key: &str) -> Value {
    api.get(&format!("tables/{table}/{key}")).expect(200)
}

#[track_caller]
pub fn status(api: &Api, path: &str) -> String {
    api.get(path).expect(200)["status"].as_str().unwrap().into()
}

/// The owner of a new tenant.
#[track_caller]
pub fn tenant(admin: &Api, name: &str, terms: Value) -> Api {
    admin.with_token(admin.post("tenants", with(terms, "name", name)).expect(201)["token"].as_str().unwrap())
}

#[track_caller]
pub fn holder(owner: &Api, rights: Value) -> Api {
    owner.with_token(owner.post("tokens", rights).expect(201)["token"].as_str().unwrap())
}

fn run(command: &mut Command, should_succeed: bool) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert_eq!(output.status.success(), should_succeed, "{command:?}\n{stdout}\n{stderr}");
    (stdout, stderr)
}

/// The stdout of a command that must succeed.
pub fn printed(command: &mut Command) -> String {
    run(command, true).0
}

/// The stderr of a command that must fail.
pub fn complaint(command: &mut Command) -> String {
    run(command, false).1
}

#[track_caller]
pub fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in {text:.3000}");
}

/// The most memory that the server has had resident.
pub fn peak_mib(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    kib.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

/// A component that imports nothing and exports `run: func() -> u32`, with `body` as its code.
pub fn component(declarations: &str, body: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(component
            (core module $m {declarations} (func (export "run") (result i32) {body}))
            (core instance $i (instantiate $m))
            (func (export "run") (result u32) (canon lift (core func $i "run"))))"#
    ))
    .unwrap()
}

/// The text of each block of Markdown that is marked `sh`.
pub fn shell_blocks(markdown: &str) -> Vec<&str> {
    markdown.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// A bash that stops at the first error, in which `tidegate` is a client of `server`.
pub fn shell_beside(server: &Server, path: &str, script: &str) -> Command {
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_tidegate")).parent().unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-exc", script]).current_dir(&server.folder).env("PATH", format!("{}:{path}", binaries.display()));
    bash.envs([("TIDEGATE_URL", &*server.url), ("TIDEGATE_TOKEN", &server.token), ("no_proxy", "127.0.0.1")]);
    bash.env_remove("TIDEGATE_TENANT").env_remove("TIDEGATE_CA");
    bash
}
