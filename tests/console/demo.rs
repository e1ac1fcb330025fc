//! `tidegate demo` on a pseudo-terminal, where it leaves both systems up.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use reqwest::Method;

use crate::support::{Answer, Api};

const ON_A_TERMINAL: &str = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

fn explore_and_press(key: &[u8]) {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = Command::new("python3");
    command.args(["-c", ON_A_TERMINAL, env!("CARGO_BIN_EXE_tidegate"), "demo"]).env("TMPDIR", scratch.path());
    let mut demo = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let story: Vec<_> = lines.by_ref().take_while(|line| !line.contains("Press Enter")).collect();
    let links = story.iter().filter_map(|line| line.split_whitespace().last()?.split_once("/#token="));
    let systems: Vec<_> = links.map(|(url, token)| Api::new(url, token)).collect();
    let names: Vec<_> = systems.iter().map(|system| system.get("whoami").expect(200)["system"].take()).collect();
    assert_eq!(names, ["source", "target"], "{story:#?}");
    assert_eq!(systems[1].get("tables/carriers/XX").expect(200)["name"], "XX AIRLINES");

    let mut keyboard = demo.stdin.take().unwrap();
    keyboard.write_all(key).unwrap();
    lines.for_each(drop);
    assert!(demo.wait().unwrap().success());
    for system in systems {
        // Another test's server may have taken the port since.
        assert!(Answer::try_from(system.request(Method::GET, "whoami")).is_none_or(|answer| answer.status != 200));
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn in_a_terminal_the_demo_leaves_both_systems_up_until_enter() {
    explore_and_press(b"\n");
}

#[test]
fn ctrl_c_ends_the_demo_as_cleanly() {
    explore_and_press(b"\x03");
}
