//! Guards against examples in the manual for module authors that no longer compile:
//! each must be an excerpt of a file that `cargo xtask test` builds and runs.

use std::{fs, path::Path};

const SOURCES: &[&str] = &[
    "guest-sdk/templates/js/app.js",
    "guest-sdk/templates/python/app.py",
    "guest-sdk/templates/rust/src/lib.rs",
    "guest-sdk/templates/rust/wit/world.wit",
    "sample-modules/work-orders/src/lib.rs",
];

fn read_unindented(path: &str) -> String {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap();
    text.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

#[test]
fn each_example_is_an_excerpt_of_tested_code() {
    let sources: String = SOURCES.iter().copied().map(read_unindented).collect();
    let manual = read_unindented("docs/guest-sdk.md");
    let blocks = manual.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let examples: Vec<_> = blocks.filter(|(language, _)| *language != "sh").collect();
    assert!(!examples.is_empty());
    for (_, example) in examples {
        assert!(sources.contains(example), "this example is in none of the sources:\n{example}");
    }
}
