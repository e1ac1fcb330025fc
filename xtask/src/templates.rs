//! Assembles the projects that `tidegate new` writes from `guest-sdk/templates`, adding what
//! they need to build outside this repository: `host.wit`, and for Rust a copy of the SDK.

use anyhow::{Context, Result};

use crate::files::{self, Tree, root};

/// `{language: {path: text}}`, with the placeholders still in it.
pub fn json() -> Result<String> {
    let all = serde_json::json!({ "js": template("js")?, "python": template("python")?, "rust": template("rust")? });
    Ok(serde_json::to_string_pretty(&all)? + "\n")
}

/// The project that `tidegate new example` writes.
pub fn example(language: &str) -> Result<Tree> {
    let fill = |text: String| text.replace("{{name}}", "example").replace("{{name_snake}}", "example");
    Ok(template(language)?.into_iter().map(|(path, text)| (path, fill(text))).collect())
}

fn template(language: &str) -> Result<Tree> {
    let sdk = root().join("guest-sdk");
    // The suffix hides files from cargo and git, which would otherwise act on them here.
    let sources = files::read_tree(&sdk.join("templates").join(language))?.into_iter();
    let mut tree: Tree = sources.map(|(path, text)| (path.trim_end_matches(".tmpl").to_owned(), text)).collect();
    if language == "rust" {
        let mut copy = files::read_parts(&sdk, &["build.rs", "src", "wit"])?;
        copy.insert("Cargo.toml".into(), standalone(&files::read_text(&sdk.join("Cargo.toml"))?)?);
        copy.insert("LICENSE".into(), files::read_text(&root().join("LICENSE"))?);
        tree.extend(files::under("tidegate-guest", copy));
    } else {
        tree.insert("wit/deps/host.wit".into(), files::read_text(&sdk.join("wit/host.wit"))?);
    }
    Ok(tree)
}

/// The SDK's manifest, with what it inherits from this workspace written out.
fn standalone(manifest: &str) -> Result<String> {
    let inherited = files::manifest_tables("[workspace.package]")?;
    let mut written = String::new();
    for line in manifest.replace("[lints]\nworkspace = true\n\n", "").split_inclusive('\n') {
        written += match line.strip_suffix(".workspace = true\n") {
            Some(key) => inherited
                .split_inclusive('\n')
                .find(|line| line.starts_with(&format!("{key} =")))
                .with_context(|| format!("the root manifest's [workspace.package] has no `{key}`"))?,
            None => line,
        };
    }
    Ok(written)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_copy_of_the_sdk_inherits_nothing() -> Result<()> {
        let manifest = &example("rust")?["tidegate-guest/Cargo.toml"];
        assert!(!manifest.contains("workspace"), "{manifest}");
        assert!(manifest.contains(concat!("\nversion = \"", env!("CARGO_PKG_VERSION"), "\"\n")), "{manifest}");
        Ok(())
    }

    #[test]
    fn templates_pin_the_tools_that_the_tests_use() -> Result<()> {
        let tools = files::read_tree(&root().join("xtask/tools"))?;
        assert!(tools["python/requirements.txt"].contains(&example("python")?["requirements.txt"]));
        let jco = |package: &str| {
            serde_json::from_str(package)
                .map(|package: Value| package["devDependencies"]["@bytecodealliance/jco"].clone())
        };
        assert_eq!(jco(&example("js")?["package.json"])?, jco(&tools["js/package.json"])?);
        Ok(())
    }
}
