//! Uploading modules, their versions and settings, and their compiled code.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Server, guest, short::*};

fn constant(number: u32) -> Vec<u8> {
    component("", &format!("i32.const {number}"))
}

/// The files of native code, each with its inode, which a new compilation would change.
fn compiled(server: &Server) -> Vec<(PathBuf, u64)> {
    let files = fs::read_dir(server.data().join("cache"))
        .unwrap()
        .flat_map(|tenant| fs::read_dir(tenant.unwrap().path()).unwrap());
    files.map(Result::unwrap).map(|file| (file.path(), file.metadata().unwrap().ino())).collect()
}

#[test]
fn what_cannot_run_is_refused_with_its_cause_and_stores_nothing() {
    let server = Server::start();
    let wat = |text| wat::parse_str(text).unwrap();
    for (wasm, words) in [
        (b"#!/bin/sh".to_vec(), "not a WebAssembly binary"),
        (vec![], "not a WebAssembly binary"),
        (guest("ledger")[..5000].to_vec(), "unexpected end"),
        (wat(r#"(component (import "acme:erp/orders" (instance (export "read" (func)))))"#), "acme:erp/orders"),
        (wat(r#"(module (import "env" "system" (func)))"#), "env"),
        (wat(r#"(module (func (export "add")))"#), "exports no function of a WIT world"),
        (component("(memory 60000)", "i32.const 0"), "`unit_memory`"),
    ] {
        server.upload_bytes("m", wasm).refused(400, "bad_module", words);
    }
    server.upload_bytes("a.b", constant(1)).refused(400, "bad_request", "not a valid name");
    assert!(server.items("modules").is_empty());
    assert_eq!(compiled(&server), []);
}

#[test]
fn each_upload_is_a_version_and_an_older_one_can_be_activated() {
    let mut server = Server::start();
    for number in 1..=2 {
        let module = server.upload_bytes("m", constant(number)).expect(200);
        assert_eq!(module["version"], number);
        assert_eq!(module["digest"], hex::encode(Sha256::digest(constant(number))));
        assert_eq!(server.call("m.run", json!({})), number);
    }
    server.submit([with(unit("waiting", &[], "m.run", json!({})), "hold", true)]).expect(202);
    server.patch("modules/m", json!({"active_version": 3})).refused(404, "not_found", "its latest is 2");
    server.patch("modules/m", json!({"active_version": 1})).expect(200);
    server.kill_and_restart();
    server.post("units/waiting/release", json!({})).expect(200);
    assert_eq!(server.settled("waiting")["results"][0], 1);
    assert_eq!(server.upload_bytes("m", constant(3)).expect(200)["versions"].as_array().unwrap().len(), 3);
    server.upload_bytes("M", constant(1)).refused(409, "already_exists", "`m`");
}

#[test]
fn a_wasip1_core_module_is_made_a_component() {
    // What wit-bindgen would embed for `world w { export run: func() -> u32; }`.
    let world = wat::parse_str(
        r#"(component
            (@custom "wit-component-encoding" "\04\00")
            (type (export "w") (component (export "t:t/w" (component (export "run" (func (result u32))))))))"#,
    );
    let world: String = world.unwrap().iter().map(|byte| format!("\\{byte:02x}")).collect();
    let module = wat::parse_str(format!(
        r#"(module
            (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 0) "\10\00\00\00\06\00\00\00") (data (i32.const 16) "hello\n")
            (func (export "run") (result i32) (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
            (@custom "component-type" "{world}"))"#
    ));
    let server = Server::start();
    server.upload_bytes("old", module.unwrap()).expect(200);
    let done = server.post("call/old.run?wait=100s", json!({})).expect(200);
    assert_eq!((&done["results"], &done["attempts"][0]["log"]), (&json!([0]), &json!(["hello"])));
}

#[test]
fn a_change_that_waiting_units_would_not_fit_needs_force() {
    let server = Server::start();
    server.upload_bytes("m", constant(1)).expect(200);
    server.upload_bytes("m", guest("ledger")).expect(200);
    let held = |tid| with(unit(tid, &[], "m.balance", json!({"account": "a"})), "hold", true);
    server.submit([held("one"), held("two")]).expect(202);
    server.upload_bytes("m", guest("ledger")).expect(200);
    server.upload_bytes("m", constant(1)).refused(409, "in_use", "2 waiting units");
    server.patch("modules/m", json!({"active_version": 1})).refused(409, "in_use", "2 waiting units");
    server.delete("modules/m").refused(409, "in_use", "2 waiting units");
    assert_eq!(server.upload_bytes("m?force=true", constant(1)).expect(200)["version"], 4);
    server.post("units/one/release", json!({})).expect(200);
    assert_has(server.settled("one")["error"].as_str().unwrap(), "no function `balance`");
    server.delete("modules/m?force=true").expect(200);
    server.get("modules/m").expect(404);
    assert_eq!(compiled(&server), []);
}

#[test]
fn a_restart_compiles_nothing_and_lost_native_code_is_made_again() {
    let mut server = serving("", &["ledger"]);
    let before = compiled(&server);
    assert_eq!(before.len(), 1);
    server.kill_and_restart();
    server.call("ledger.balance", json!({"account": "a"}));
    assert_eq!(compiled(&server), before);
    server.kill();
    fs::write(&before[0].0, "damaged").unwrap();
    server.start_again();
    assert_eq!(server.call("ledger.balance", json!({"account": "a"})), 0);
}

#[test]
fn memory_is_fresh_for_each_unit_unless_instances_are_reused() {
    let server = serving("", &["probe"]);
    let other = tenant(&server, "other", json!({}));
    other.upload("probe");
    let remember = |value| server.call("probe.remember", json!({"value": value}));
    assert_eq!([remember("one"), remember("two")], ["", ""]);
    for api in [&*server, &other] {
        api.patch("modules/probe", json!({"reuse_instances": true})).expect(200);
    }
    assert_eq!([remember("one"), remember("two")], ["", "one"]);
    assert_eq!(other.call("probe.remember", json!({"value": "theirs"})), "");
    fails(&server, "probe.fail", json!({"message": "no"}), "no");
    assert_eq!(remember("three"), "");
    server.upload("probe");
    assert_eq!(remember("four"), "");
}

#[test]
fn the_sdks_allocator_uses_freed_memory_again() {
    let server = serving("[limits]\nunit_memory = \"16MiB\"", &["probe"]);
    assert_eq!(server.call("probe.churn", json!({"rounds": 21 * 40})), 40 * ((1 << 21) - 1));
}
