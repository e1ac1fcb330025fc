//! The console in real Chromium. Each test starts its servers here, and then runs the script of the same name in
//! `browser`, which clicks and asserts.

mod demo;

use std::{process::Command, sync::Mutex};

use reqwest::{Method, blocking::Client};
use serde_json::{Value, json};

use crate::support::{
    Server, repository,
    short::{assert_has, complaint, printed, serving, tenant},
};

/// A browser keeps two cores busy by itself.
static ONE_BROWSER: Mutex<()> = Mutex::new(());

fn in_browser(script: &str, servers: &[&Server]) {
    let describe = |server: &&Server| json!({"url": server.url, "token": server.token, "link": printed(server.cli().arg("console")).trim()});
    let mut node = Command::new("node");
    node.arg(format!("tests/console/browser/{script}.js")).current_dir(repository());
    node.env("SYSTEMS", Value::from_iter(servers.iter().map(describe)).to_string());
    let _turn = ONE_BROWSER.lock();
    let output = node.output().expect("the console's tests need `node` on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_flight_walk_through_works_by_clicks_alone() {
    in_browser("walk_through", &[&Server::with_config("name = 'source'"), &Server::with_config("name = 'target'")]);
}

#[test]
fn a_failure_is_found_edited_retried_and_drained_with_every_digit_kept() {
    in_browser("mending", &[&serving("", &["flights", "ledger", "probe"])]);
}

#[test]
fn actions_in_bulk_ask_first_and_touch_only_what_was_chosen() {
    in_browser("bulk", &[&serving("", &["probe"])]);
}

#[test]
fn a_pipelines_step_is_stopped_stepped_and_started() {
    in_browser("pipeline", &[&serving("", &["probe"])]);
}

#[test]
fn the_forms_of_settings_store_what_was_typed_and_keep_the_rest() {
    in_browser("settings", &[&serving("", &["ledger", "ledger"])]);
}

#[test]
fn markup_in_names_arguments_errors_and_logs_stays_text() {
    in_browser("markup", &[&serving("", &["probe"])]);
}

#[test]
fn neither_another_origin_nor_a_viewer_can_act_and_no_link_holds_a_token() {
    in_browser("access", &[&serving("", &["probe"])]);
}

#[test]
fn refreshing_can_be_paused_and_does_not_disturb_typing_or_the_keyboard() {
    in_browser("refreshing", &[&serving("", &["probe"])]);
}

#[test]
fn every_page_opens_without_an_error_and_fits_a_phone() {
    in_browser("pages", &[&serving("", &["flights", "ledger", "probe", "work-orders"])]);
}

#[test]
fn the_files_need_no_token_come_with_a_strict_policy_and_are_cached_until_they_change() {
    let server = Server::start();
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let ask = |method, path: &str| client.request(method, format!("{}{path}", server.url));
    let page = ask(Method::GET, "/").send().unwrap();
    let header = |name| page.headers()[name].to_str().unwrap();
    for rule in ["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"] {
        assert_has(header("content-security-policy"), rule);
    }
    assert_eq!(header("x-content-type-options"), "nosniff");
    let again = |path| ask(Method::GET, path).header("if-none-match", header("etag")).send().unwrap().status();
    assert_eq!([again("/"), again("/console/app.js")], [304, 200]);
    for (method, path) in [(Method::POST, "/"), (Method::GET, "/console/..%2Fmod.rs")] {
        assert_eq!(ask(method, path).send().unwrap().status(), 401);
    }
}

#[test]
fn the_command_prints_a_link_only_for_a_token_that_works() {
    let server = Server::start();
    tenant(&server, "acme", json!({}));
    let link = printed(server.cli().args(["console", "--tenant", "acme"]));
    assert_eq!(link.trim(), format!("{}/#token={}&tenant=acme", server.url, server.token));
    assert_has(&complaint(server.cli().args(["console", "--token", "wrong"])), "token is unknown");
}
