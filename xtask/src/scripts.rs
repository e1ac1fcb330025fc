//! Builds, tests and lints the modules in Python and JavaScript. Each is laid over its language's
//! template in a scratch folder, so the repository holds one copy of `host.wit` and of each fake host.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::files::{self, Tree, root};
use crate::process::{Run, cargo, command};
use crate::{guests, templates, tools};

#[derive(Clone, Copy)]
enum Language {
    Python,
    Js,
}

impl Language {
    const ALL: [Self; 2] = [Self::Python, Self::Js];

    fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    /// The file that marks a folder as a module in this language, and the file of its tests.
    fn sources(self) -> [&'static str; 2] {
        match self {
            Self::Python => ["app.py", "test_app.py"],
            Self::Js => ["app.js", "app.test.js"],
        }
    }
}

pub struct Project {
    name: String,
    language: Language,
    files: Tree,
}

impl Project {
    /// The samples and test guests.
    pub fn guests() -> Result<Vec<Self>> {
        let mut projects = Vec::new();
        for workspace in guests::WORKSPACES {
            for name in files::list(&root().join(workspace))? {
                let folder = root().join(workspace).join(&name);
                if let Some(language) = Language::ALL.into_iter().find(|it| folder.join(it.sources()[0]).exists()) {
                    projects.push(Self::new(name, language, files::read_tree(&folder)?)?);
                }
            }
        }
        Ok(projects)
    }

    /// Those and the templates.
    pub fn all() -> Result<Vec<Self>> {
        let mut projects = Self::guests()?;
        for language in Language::ALL {
            projects.push(Self::new("template".into(), language, templates::example(language.name())?)?);
        }
        Ok(projects)
    }

    fn new(name: String, language: Language, own: Tree) -> Result<Self> {
        let world = own.get("wit/world.wit").with_context(|| format!("{name} has no wit/world.wit"))?;
        let mut files =
            if world.contains("tidegate:host") { templates::example(language.name())? } else { Tree::new() };
        files.retain(|path, _| !language.sources().contains(&path.as_str()));
        // The linters' settings, and the pins, so that new tools mean a new build.
        files.extend(files::read_tree(&root().join("xtask/tools").join(language.name()))?);
        if world.contains("import wasi:") {
            files.extend(files::under("wit/deps", wasi_definitions()?));
        }
        files.extend(own);
        Ok(Self { name, language, files })
    }

    /// Writes `<name>.wasm` in `output`, unless that was built from the same files.
    pub fn build(&self, output: &Path) -> Result<()> {
        let module = output.join(format!("{}.wasm", self.name));
        let (stamp, hash) = (module.with_extension("stamp"), files::hash_tree(&self.files));
        if module.exists() && files::holds(&stamp, &hash) {
            return Ok(());
        }
        let tool = self.stage("Building")?;
        files::write(&stamp, "")?;
        let line = match self.language {
            Language::Python => "componentize-py --quiet --wit-path wit componentize app --output",
            Language::Js => "jco componentize app.js --wit wit --bundle --bundle-config rolldown.config.js --out",
        };
        tool(line).arg(&module).run()?;
        files::write(&stamp, hash)
    }

    /// Runs its unit tests. A test guest has none: the end-to-end tests are what run it.
    pub fn test(&self) -> Result<()> {
        if !self.files.contains_key(self.language.sources()[1]) {
            return Ok(());
        }
        let tool = self.stage("Testing")?;
        match self.language {
            Language::Python => {
                tool("componentize-py --quiet --wit-path wit bindings bindings").run()?;
                tool("python -m unittest").env("PYTHONPATH", "bindings").run()
            }
            Language::Js => tool("node --import ./fake-host.js --test app.test.js").run(),
        }
    }

    pub fn lint(&self) -> Result<()> {
        let tool = self.stage("Linting")?;
        let lines: &[&str] = match self.language {
            Language::Python => &[
                "ruff format --diff --quiet --no-respect-gitignore",
                "ruff check --no-respect-gitignore",
                "componentize-py --quiet --wit-path wit bindings bindings",
                "mypy",
            ],
            Language::Js => &["eslint --max-warnings 0", "jco guest-types wit --quiet --out-dir bindings", "tsc"],
        };
        lines.iter().try_for_each(|line| tool(line).run())
    }

    /// Writes the project out afresh, and returns a maker of commands that run in it.
    fn stage(&self, activity: &str) -> Result<impl Fn(&str) -> Command> {
        let programs = match self.language {
            Language::Python => tools::python()?,
            Language::Js => tools::js()?,
        };
        eprintln!("{activity} {} ({})", self.name, self.language.name());
        // Below the tools, where Node finds their packages.
        let folder = root().join(".tools").join(self.language.name()).join("projects").join(&self.name);
        files::remove_folder(&folder)?;
        files::write_tree(&folder, &self.files)?;
        let path = tools::path_with([programs])?;
        Ok(move |line: &str| {
            let mut words = line.split(' ');
            let mut tool = command(words.next().unwrap_or_default());
            tool.args(words).env("PATH", &path).current_dir(&folder);
            tool
        })
    }
}

/// WASI's WIT files, from the crate with which the server implements them.
fn wasi_definitions() -> Result<Tree> {
    let metadata = cargo().args(["metadata", "--format-version", "1", "--filter-platform", "host-tuple"]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == "wasmtime-wasi-http");
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    let manifest = PathBuf::from(manifest.context("the server no longer depends on wasmtime-wasi-http")?);
    files::read_tree(&manifest.with_file_name("wit").join("deps"))
}
