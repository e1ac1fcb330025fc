//! Gathers what is uploaded with a pipeline: its IDoc definitions, its stylesheets, and all that those include.

use std::{collections::btree_map::Entry, path::Path};

use anyhow::{Context, anyhow, ensure};
use quick_xml::{Reader, events::Event};
use serde_json::{Value, json};

use crate::{
    document::text,
    model::Name,
    pipeline::{Files, Pipeline},
};

/// More than the server takes.
const MOST_FILES: usize = 1000;

fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    text::decode(&bytes, None).map(Into::into).map_err(|why| anyhow!("{}: {why}", path.display()))
}

/// What is wrong with a stylesheet is for the server to say.
fn included(stylesheet: &str) -> Vec<String> {
    let (mut reader, mut hrefs) = (Reader::from_str(stylesheet), Vec::new());
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag) | Event::Empty(tag)) if matches!(tag.local_name().as_ref(), "include" | "import") => {
                hrefs.extend(tag.try_get_attribute("href").ok().flatten().map(|href| href.value.into_owned()));
            }
            Ok(Event::Eof) | Err(_) => return hrefs,
            Ok(_) => {}
        }
    }
}

/// The name of the file that `href` means in the file called `from`.
fn beside(from: &str, href: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in from.rsplit_once('/').into_iter().flat_map(|(folder, _)| folder.split('/')).chain(href.split('/')) {
        match part {
            "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

pub fn gather(name: &Name, file: &Path) -> anyhow::Result<Value> {
    let toml = read_text(file)?;
    let pipeline = Pipeline::parse(name, 0, &toml).with_context(|| file.display().to_string())?;
    let (folder, mut files) = (file.with_file_name(""), Files::new());
    for definition in pipeline.definitions() {
        files.insert(definition.into(), read_text(&folder.join(definition))?);
    }
    let mut stylesheets: Vec<String> = pipeline.stylesheets().map(Into::into).collect();
    while let Some(name) = stylesheets.pop() {
        ensure!(files.len() < MOST_FILES, "the stylesheets include more than {MOST_FILES} files");
        if let Entry::Vacant(entry) = files.entry(name.clone()) {
            let hrefs = included(entry.insert(read_text(&folder.join(&name))?));
            stylesheets.extend(hrefs.iter().map(|href| beside(&name, href)).filter(|name| folder.join(name).is_file()));
        }
    }
    Ok(json!({"toml": toml, "files": files}))
}
