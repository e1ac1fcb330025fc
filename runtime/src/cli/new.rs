//! `tidegate new`: a module project from a bundled template.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, ensure};
use clap::Args;

use super::output::say;

/// By language, the text of each file by its path.
const TEMPLATES: &str = include_str!("../../bundled/templates.json");

#[derive(Args)]
pub struct New {
    /// The folder to make. Its name, such as price-list, is the module's
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    #[arg(long, default_value = "rust", value_parser = ["rust", "python", "js"])]
    lang: String,
}

impl New {
    pub fn run(self) -> anyhow::Result<()> {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy().replace('_', "-");
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        ensure!(
            name.split('-').all(is_word),
            "a module's name is lower-case words joined by `-`, such as price-list; {name:?} is not"
        );
        let is_free = fs::read_dir(&self.folder).map_or(!self.folder.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{} exists already", self.folder.display());
        let mut templates: BTreeMap<String, BTreeMap<String, String>> = serde_json::from_str(TEMPLATES)?;
        let fill = |text: &str| text.replace("{{name}}", &name).replace("{{name_snake}}", &name.replace('-', "_"));
        for (path, text) in templates.remove(&self.lang).context("this build has no such template")? {
            let path = self.folder.join(fill(&path));
            let write = || fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, fill(&text)));
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(say(format_args!("Made {0}. {0}/README.md says how to test, build and upload it.", self.folder.display()))?)
    }
}
