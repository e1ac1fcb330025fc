//! The command line, as an operator uses it on a stuck queue.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::json;

use super::kit::*;
use crate::support::Server;

/// Runs a line whose words hold no spaces, and checks its success and that it prints `words`.
#[track_caller]
fn run(server: &Server, line: &str, succeeds: bool, words: &str) {
    let output = server.cli().args(line.split(' ')).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() == succeeds && printed.contains(words), "`{line}` printed:\n{printed}");
}

#[test]
fn an_operator_unsticks_an_inbound_queue() {
    let server = system("here");
    run(&server, r#"call probe.need {"key":"typo"} -q Q --tid 1 --wait 100s"#, false, "flag typo is not set");
    server.commit([mark("2").queued(&["Q"])]);
    server.fix();
    for (line, succeeds, words) in [
        ("queue list --status failed", true, "flag typo is not set"),
        ("queue show Q", true, "blocked_by"),
        ("queue step Q", false, "retry, park or discard"),
        ("unit discard 1", false, "reason"),
        ("unit release --queue Q", false, "applies to none"),
        ("unit park --status failed --dry-run", true, "would apply to 1 of 1"),
        ("queue lock Q* --reason repair", true, "Q* is locked"),
        ("queue locks", true, "repair"),
        (r#"unit edit 1 {"key":"fixed"}"#, true, "`tidegate unit retry`"),
        ("queue retry Q", true, "locked"),
        ("queue unlock Q", false, "`Q*`"),
        ("queue unlock Q* --dry-run", false, "queue locks"),
        ("queue unlock Q*", true, "Q* is unlocked"),
        ("unit show 2 --wait 100s", true, "done"),
        ("registration set Q max_parallel=2 run_as=batch", true, "batch"),
        ("log --audit --tid 1", true, "admin edited 1"),
    ] {
        run(&server, line, succeeds, words);
    }
}

#[test]
fn an_operator_who_forgets_the_destination_is_told() {
    let Pair { source, proxy: _proxy, target: _target } = Pair::with(json!({"registered": false}));
    source.commit([mark("1").forwarded("OUT")]);
    for (line, succeeds, words) in [
        ("queue show OUT", true, "--destination T"),
        ("queue step OUT", false, "--destination T"),
        ("queue lock OUT", true, "--destination T"),
        ("destination delete T", false, "backlog of 1 unit"),
        ("destination test T", true, "system target"),
        ("unit remote 1", false, "has not answered"),
        ("queue step OUT -d T", true, "OUT is empty"),
        ("unit remote 1", true, "origin"),
    ] {
        run(&source, line, succeeds, words);
    }
}

#[test]
fn the_log_is_followed_from_its_latest_entries_on() {
    let server = Server::start();
    server.order("queues/inbound/BEFORE/lock");
    let mut follower =
        server.cli().args(["log", "--follow", "--action", "lock"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first = lines.next();
    server.order("queues/inbound/BEFORE/unlock");
    server.order("queues/inbound/AFTER/lock");
    let second = lines.next();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert!(first.unwrap().ends_with("admin locked BEFORE (reason: a test)"));
    assert!(second.unwrap().ends_with("admin locked AFTER (reason: a test)"));
}
