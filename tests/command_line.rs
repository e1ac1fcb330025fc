//! The commands for modules, calls and tenants, and the files that they read.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Server, guest_path, short::*, until};

#[test]
fn module_show_prints_signatures_and_examples_that_fit() {
    let server = Server::start();
    printed(server.cli().args(["module", "upload", "probe"]).arg(guest_path("probe")));
    let shown = printed(server.cli().args(["module", "show", "probe"]));
    assert_has(&shown, "probe.shout: func(text: string) -> string");
    assert_has(&shown, "probe.handles.open is not callable: it takes or returns a resource");
    let examples = Vec::from_iter(shown.lines().filter(|line| line.trim_start().starts_with("tidegate call ")));
    assert!(examples.len() > 40);
    let script = String::from_iter(examples.iter().map(|example| format!("{example} --hold\n")));
    printed(&mut shell_beside(&server, &std::env::var("PATH").unwrap(), &script));
    assert_eq!(server.items("units?status=held").len(), examples.len());
}

#[test]
fn upload_with_watch_follows_the_file_and_outlives_a_bad_build() {
    struct Watcher(std::process::Child);
    impl Drop for Watcher {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }
    let server = Server::start();
    let [file, errors] = ["m.wasm", "errors"].map(|name| server.folder.path().join(name));
    let mut command = server.cli();
    command.args(["module", "upload", "m", "m.wasm", "--watch"]).stdout(Stdio::null());
    let _watcher = Watcher(command.stderr(fs::File::create(&errors).unwrap()).spawn().unwrap());
    let build = |number: u32| {
        fs::write(&file, component("", &format!("i32.const {number}"))).unwrap();
        until("it is uploaded", || server.post("call/m.run", json!({})).body["results"][0] == number);
    };
    build(1);
    fs::write(&file, "half").unwrap();
    until("it complains", || fs::read_to_string(&errors).unwrap().contains("not a WebAssembly binary"));
    build(2);
}

#[test]
fn files_may_have_a_byte_order_mark_crlf_and_blank_lines() {
    let server = serving("\u{feff}name = \"PLANT\"\r\n\r\n[limits]\r\ncalls_in_unit = 7\r\n", &["ledger"]);
    let system = server.get("system").expect(200);
    assert_eq!((&system["name"], &system["limits"]["calls_in_unit"]), (&json!("PLANT"), &json!(7)));
    let args = json!({"account": "a", "amount": 1});
    let one = unit("", &["Q"], "ledger.post", args.clone());
    let write = |text: String| fs::write(server.folder.path().join("file"), format!("\u{feff}{text}\r\n\r\n")).unwrap();
    for text in
        [format!("{one}\r\n\r\n{one}"), format!("[{one},\r\n{one}]"), format!("\r\n{}", json!({"units": [one, one]}))]
    {
        write(text);
        printed(server.cli().args(["submit", "file", "--wait", "100s"]));
    }
    write(args.to_string());
    assert_eq!(printed(server.cli().args(["call", "ledger.post", "@file", "--wait", "100s"])), "7\n");
    write(format!("{one}\r\n{{oops"));
    assert_has(&complaint(server.cli().args(["submit", "file"])), "line 2");
    write(String::new());
    assert_has(&complaint(server.cli().args(["submit", "file"])), "at least one unit");
    assert_eq!(row(&server, "accounts", "a")["postings"], 7);
}

#[test]
fn a_call_exits_non_zero_unless_it_did_what_was_asked() {
    let server = serving("", &["probe"]);
    let call = |args: &[&str]| {
        let mut command = server.cli();
        command.arg("call").args(args);
        command
    };
    assert_has(&complaint(&mut call(&["probe.fail", r#"{"message": "no stock"}"#, "-q", "Q"])), "no stock");
    assert_has(&complaint(&mut call(&["probe.whoami", "-q", "Q", "--wait", "10ms"])), "still queued");
    assert_has(&complaint(&mut call(&["probe.fail", "{"])), "not valid JSON");
    assert_eq!(printed(&mut call(&["probe.whoami", "--tid", "ä/../? #", "--hold"])), "ä/../? # held\n");
    let shown: Value =
        serde_json::from_str(&printed(server.cli().args(["unit", "show", "ä/../? #", "--json"]))).unwrap();
    assert_eq!(shown["status"], "held");
    assert_eq!(printed(&mut call(&["probe.shout", "--raw", "quiet"])), "\"QUIET\"\n");
    assert_eq!(printed(&mut call(&["probe.echo-u64", r#"{"value": 18446744073709551615}"#])), "18446744073709551615\n");
}

#[test]
fn control_characters_from_a_guest_stay_text() {
    let server = serving("", &["probe"]);
    let text = "\u{1b}[2J\u{9b}\r\u{202e}forged";
    let (message, row) = (json!({"message": text}).to_string(), json!({"table": "t", "key": text, "value": text}));
    server.call("probe.put", row);
    server.patch("modules/probe", json!({"env": {text: text}})).expect(200);
    let mut outputs = vec![complaint(server.cli().args(["call", "probe.panic", &message, "--tid", "t", "-q", "Q"]))];
    for args in [
        &["call", "probe.echo-string", "--raw", text][..],
        &["unit", "show", "t"],
        &["unit", "list"],
        &["queue", "list"],
        &["table", "list", "t"],
        &["module", "show", "probe"],
        &["log"],
    ] {
        outputs.push(printed(server.cli().args(args)));
    }
    for output in outputs {
        assert!(output.contains("[2J") && !output.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']), "{output:?}");
    }
}

#[test]
fn the_local_admin_token_goes_to_no_other_server() {
    let (server, other) = (Server::start(), Server::start());
    assert_has(&complaint(server.cli().args(["module", "list", "--url", &other.url])), "set TIDEGATE_TOKEN");
    printed(server.cli().args(["module", "list", "--url", &other.url, "--token", &other.token]));
}
