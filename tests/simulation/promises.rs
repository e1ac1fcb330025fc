//! `docs/promises.md` names the tests of each promise. A test that is renamed or removed must not stay on that page.

use std::{fs, path::Path};

use crate::support::repository;

fn read_sources(folder: &Path, text: &mut String) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.ends_with("target") {
            read_sources(&path, text);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            *text += &fs::read_to_string(path).unwrap();
        }
    }
}

#[test]
fn every_test_that_the_page_of_promises_names_exists() {
    let (page, mut sources) = (fs::read_to_string(repository().join("docs/promises.md")).unwrap(), String::new());
    read_sources(&repository().join("tests"), &mut sources);
    // No setting or field has a name of so many words.
    let is_test = |code: &&str| code.split('_').count() > 4 && code.chars().all(|c| c.is_alphanumeric() || c == '_');
    let named = Vec::from_iter(page.split('`').filter(is_test));
    let missing = Vec::from_iter(named.iter().filter(|name| !sources.contains(&format!("#[test]\nfn {name}()"))));
    assert!(!named.is_empty() && missing.is_empty(), "these tests do not exist: {missing:?}");
}
