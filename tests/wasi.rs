//! What a guest gets of WASI. Python takes long to compile, so one test uploads it and goes through the topics.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::json;

use crate::support::{Server, short::*, until};

/// Answers every request with `hello`, and tells its first line. Returns its port.
fn web_server() -> (u16, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            sender.send(Vec::from_iter(head).into_iter().next().unwrap_or_default()).unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello").unwrap();
            std::io::copy(&mut stream, &mut std::io::sink()).ok();
        }
    });
    (port, requests)
}

#[test]
fn a_guest_gets_of_wasi_only_what_it_was_granted() {
    let limits = "workers = 1\n[limits]\nunit_run_time = \"3s\"\nunit_memory = \"64MiB\"\ncompile_time = \"10m\"";
    let mut server = serving(limits, &["wasi-probe"]);
    what_it_prints_goes_to_the_log(&server);
    it_has_no_files_and_no_name_lookup(&server);
    http_needs_a_grant_of_the_address_and_method(&server);
    a_sleeper_holds_no_worker_and_meets_the_time_limit(&server);
    leaked_handles_fail_the_unit(&server);
    settings_are_its_environment_and_secrets_are_never_shown(&mut server);
}

fn what_it_prints_goes_to_the_log(server: &Server) {
    let done =
        server.post("call/wasi-probe.say?wait=100s", json!({"out": "to stdout", "err": "to stderr"})).expect(200);
    assert_eq!(done["attempts"][0]["log"], json!(["to stdout", "to stderr"]));
}

fn it_has_no_files_and_no_name_lookup(server: &Server) {
    let file = server.folder.path().join("tidegate.toml");
    fails(server, "wasi-probe.read-file", json!({"path": file}), "No such file");
    let (port, requests) = web_server();
    fails(server, "wasi-probe.connect", json!({"host": "127.0.0.1", "port": port}), "Non-recoverable error");
    assert!(requests.try_recv().is_err());
}

fn http_needs_a_grant_of_the_address_and_method(server: &Server) {
    let ((port, requests), (other_port, _)) = (web_server(), web_server());
    let fetch = |method, host| json!({"method": method, "url": format!("http://{host}:{port}/path?query")});
    let grant = |hosts: &[String]| server.patch("tenants/default", json!({"hosts": hosts})).expect(200);
    let denied =
        |args, why| assert_has(&fails(server, "wasi-probe.fetch", args, "Denied")["attempts"].to_string(), why);

    denied(fetch("GET", "127.0.0.1"), "has not granted");
    grant(&[format!("127.0.0.1:{other_port}")]);
    denied(fetch("GET", "127.0.0.1"), "has not granted");
    grant(&["localhost".into(), "*".into()]);
    denied(fetch("GET", "localhost"), "no public address");
    denied(fetch("GET", "127.0.0.1"), "no public address");
    grant(&[format!("127.0.0.1:{port}")]);
    denied(fetch("POST", "127.0.0.1"), "for POST");
    assert!(requests.try_recv().is_err());

    assert_eq!(server.call("wasi-probe.fetch", fetch("GET", "127.0.0.1")), json!([200, "hello"]));
    grant(&[format!("127.0.0.1:{port} POST")]);
    assert_eq!(server.call("wasi-probe.fetch", fetch("POST", "localhost")), json!([200, "hello"]));
    assert_eq!(Vec::from_iter(requests.try_iter()), ["GET /path?query HTTP/1.1", "POST /path?query HTTP/1.1"]);
}

fn a_sleeper_holds_no_worker_and_meets_the_time_limit(server: &Server) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    server.patch("tenants/default", json!({"hosts": [address]})).expect(200);
    let fetcher =
        unit("fetcher", &[], "wasi-probe.fetch", json!({"method": "GET", "url": format!("http://{address}/")}));
    server.submit([unit("sleeper", &[], "wasi-probe.sleep", json!({"millis": 3_600_000})), fetcher]).expect(202);
    until("it sleeps", || status(server, "units/sleeper") != "queued");
    let beside = server.post("call/wasi-probe.sleep?wait=100s", json!({"millis": 1})).expect(200);
    for stuck in [server.settled("sleeper"), server.settled("fetcher")] {
        assert_has(stuck["error"].as_str().unwrap(), "`unit_run_time`");
        assert!(beside["finished_at"].as_str() < stuck["attempts"][0]["ended_at"].as_str());
    }
}

fn leaked_handles_fail_the_unit(server: &Server) {
    fails(server, "wasi-probe.leak-handles", json!({}), "open handles");
    fails(server, "wasi-probe.leak-headers", json!({}), "`unit_memory`");
}

fn settings_are_its_environment_and_secrets_are_never_shown(server: &mut Server) {
    let change = json!({"env": {"PLANT": "1000", "OLD": "x"}, "secrets": {"KEY": "hunter2"}});
    server.patch("modules/wasi-probe", change).expect(200);
    let module = server.patch("modules/wasi-probe", json!({"env": {"OLD": null}})).expect(200);
    assert_eq!((&module["env"], &module["secrets"]), (&json!({"PLANT": "1000"}), &json!(["KEY"])));
    let shown = printed(server.cli().args(["module", "show", "wasi-probe"]));
    let shown = [shown, server.get("modules").text, server.get("log").text, server.log()].concat();
    assert!(!shown.contains("hunter2"));
    server.kill_and_restart();
    let seen = ["PLANT", "KEY", "OLD", "PATH"].map(|name| server.call("wasi-probe.env", json!({"name": name})));
    assert_eq!(json!(seen), json!(["1000", "hunter2", null, null]));
}

#[test]
fn a_guest_cannot_open_a_socket_whatever_hosts_are_granted() {
    let server = Server::start();
    server.patch("tenants/default", json!({"hosts": ["127.0.0.1 *"]})).expect(200);
    let codes = "unknown access-denied not-supported invalid-argument out-of-memory timeout concurrency-conflict \
        not-in-progress would-block invalid-state new-socket-limit address-not-bindable address-in-use \
        remote-unreachable connection-refused connection-reset connection-aborted datagram-too-large \
        name-unresolvable temporary-resolver-failure permanent-resolver-failure";
    let codes = String::from_iter(codes.split(' ').map(|code| format!(" {code:?}")));
    for kind in ["tcp", "udp"] {
        // Returns the result's case and its payload.
        let module = wat::parse_str(format!(
            r#"(component
                (import "wasi:sockets/{kind}@0.2.0" (instance $sockets (export "{kind}-socket" (type (sub resource)))))
                (alias export $sockets "{kind}-socket" (type $socket))
                (import "wasi:sockets/{kind}-create-socket@0.2.0" (instance $create
                    (export "{kind}-socket" (type $own (eq $socket)))
                    (type $f (enum "ipv4" "ipv6")) (export "ip-address-family" (type $family (eq $f)))
                    (type $c (enum {codes})) (export "error-code" (type $code (eq $c)))
                    (export "create-{kind}-socket"
                        (func (param "address-family" $family) (result (result (own $own) (error $code)))))))
                (core module $heap (memory (export "memory") 1))
                (core instance $heap (instantiate $heap))
                (core func $create (canon lower (func $create "create-{kind}-socket") (memory (core memory $heap "memory"))))
                (core module $m (import "" "create" (func $create (param i32 i32)))
                    (func (export "run") (result i32) (call $create (i32.const 0) (i32.const 0)) i32.const 0))
                (core instance $i (instantiate $m (with "" (instance (export "create" (func $create))))))
                (func (export "run") (result (tuple u32 u32))
                    (canon lift (core func $i "run") (memory (core memory $heap "memory")))))"#
        ));
        server.upload_bytes(kind, module.unwrap()).expect(200);
        assert_eq!(server.call(&format!("{kind}.run"), json!({})), json!([1, 1]), "{kind}: err(access-denied)");
    }
}
