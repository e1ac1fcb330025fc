//! The commands that the README and the pages of `docs/` show are run as written.

use std::fs;

use crate::support::{Server, guest_path, repository, short::*};

/// Their commands build things, and `cargo xtask` covers them.
const NOT_RUN: [&str; 2] = ["guest-sdk.md", "performance.md"];

fn run(blocks: &[&str]) {
    let (server, target) = (Server::start(), Server::start());
    let folder = server.folder.path();
    for sample in ["flights", "ledger", "work-orders"] {
        fs::copy(guest_path(sample), folder.join(format!("{sample}.wasm"))).unwrap();
    }
    let bundled = "runtime/bundled/flights.wasm";
    fs::create_dir_all(folder.join(bundled).parent().unwrap()).unwrap();
    fs::copy(repository().join(bundled), folder.join(bundled)).unwrap();
    let mut shell = shell_beside(&server, &std::env::var("PATH").unwrap(), &blocks.concat());
    printed(shell.envs([("TARGET_URL", &target.url), ("TARGET_TOKEN", &target.token)]));
}

#[test]
fn the_commands_of_each_page_run_in_order() {
    let mut blocks_run = 0;
    for page in fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path()) {
        if page.extension().is_some_and(|extension| extension == "md")
            && !NOT_RUN.iter().any(|name| page.ends_with(name))
        {
            println!("{}", page.display());
            let text = fs::read_to_string(page).unwrap();
            run(&shell_blocks(&text));
            blocks_run += shell_blocks(&text).len();
        }
    }
    assert!(blocks_run > 0);
}

#[test]
fn the_readmes_client_commands_run_in_order() {
    let text = fs::read_to_string(repository().join("README.md")).unwrap();
    let mut blocks = shell_blocks(&text);
    blocks.retain(|block| block.starts_with("tidegate ") && !block.starts_with("tidegate serve"));
    assert!(!blocks.is_empty());
    run(&blocks);
}
