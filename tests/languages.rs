//! The samples in Python and JavaScript, and the projects that `tidegate new` makes.

use std::{fs, process::Command};

use serde_json::json;

use crate::support::{Server, repository, short::*, until};

const PATIENT: &str = "[limits]\ncompile_time = \"10m\"";

#[test]
fn the_python_sample_reserves_stock_and_reorders_it() {
    let server = serving(PATIENT, &["inventory"]);
    let reserve = |item, quantity: u32| json!({"order": "4711", "lines": [{"item": item, "quantity": quantity}]});
    assert_eq!(server.call("inventory.receive", json!({"item": "bolt", "quantity": 10})), 10);
    assert_eq!(server.call("inventory.reserve", reserve("bolt", 11)), "out_of_stock");
    assert_eq!(server.call("inventory.reserve", reserve("bolt", 7)), "reserved");
    server.drained();
    assert_eq!(server.call("inventory.purchases", json!({})), json!([["bolt", 17]]));
    fails(&server, "inventory.reserve", reserve("nut", 1), "the unknown item nut");
}

#[test]
fn the_javascript_sample_retries_an_early_payment_and_schedules_a_reminder() {
    let server = serving(PATIENT, &["invoices"]);
    server.submit([unit("early", &[], "invoices.pay", json!({"invoice": "R1", "cents": 30}))]).expect(202);
    until("it has backed out", || status(&server, "units/early") == "retrying");
    let invoice = json!({"invoice": "R1", "cents": 100, "due_in": "10ms"});
    server.call("invoices.issue", invoice.clone());
    server.drained();
    assert_eq!(server.settled("early")["results"], json!([70]));
    assert_eq!(server.call("invoices.overdue", json!({})), json!(["R1"]));
    fails(&server, "invoices.issue", invoice, "already exists");
}

/// Runs its README but for "Set up": `cargo xtask guests` has installed the same tools.
fn a_new_project_works_by_its_readme(language: &str, prepare: &str) {
    let server = Server::with_config(PATIENT);
    printed(server.cli().args(["new", "price-list", "--lang", language]));
    assert_has(&complaint(server.cli().args(["new", "price-list"])), "exists already");
    let project = server.folder.path().join("price-list");
    let readme = fs::read_to_string(project.join("README.md")).unwrap();
    let blocks = shell_blocks(&readme[readme.find("## Test").unwrap()..]).concat();
    let tools = std::env::var("TIDEGATE_TEST_TOOLS_PATH")
        .or_else(|_| fs::read_to_string(repository().join("target/guests/tools-path")));
    let mut shell: Command = shell_beside(&server, &tools.unwrap(), &format!("{prepare}\n{blocks}"));
    shell.current_dir(project).env_remove("CARGO_TARGET_DIR").env("KEPT", env!("CARGO_TARGET_TMPDIR"));
    printed(&mut shell);
    let greeting = server.settled(server.items("units")[0]["tid"].as_str().unwrap());
    assert_eq!(greeting["queues"], json!(["GREETINGS"]));
    assert_has(greeting["results"][0].as_str().unwrap(), "Ada");
}

#[test]
fn a_new_rust_project_works_by_its_readme() {
    // Its dependencies take a minute to build, so they are kept between runs.
    a_new_project_works_by_its_readme("rust", r#"mkdir -p "$KEPT/new-project"; ln -s "$KEPT/new-project" target"#);
}

#[test]
fn a_new_python_project_works_by_its_readme() {
    a_new_project_works_by_its_readme("python", "");
}

#[test]
fn a_new_javascript_project_works_by_its_readme() {
    a_new_project_works_by_its_readme("js", "");
}
