//! Reads and writes the repository's files. Source trees are held as text with LF endings and `/`
//! in their paths, so that hashes and generated files are the same on every checkout.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_128;

/// Text by relative path.
pub type Tree = BTreeMap<String, String>;

/// What builds and editors leave beside sources.
const LITTER: &[&str] = &["target", "node_modules", "__pycache__", ".mypy_cache", ".ruff_cache", ".venv", ".DS_Store"];

/// `cargo run` sets the variable, which stays right if the checkout has moved since this was compiled.
pub fn root() -> PathBuf {
    let mut path = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()));
    path.pop();
    path
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(read(path)?).with_context(|| format!("{} is not text", path.display()))?;
    Ok(text.replace("\r\n", "\n"))
}

/// Whether the file exists and has this text.
pub fn holds(path: &Path, text: &str) -> bool {
    read_text(path).is_ok_and(|found| found == text)
}

/// Leaves a file that is already right untouched, so that nothing is rebuilt for it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, contents)).with_context(|| format!("cannot write {}", path.display()))
}

pub fn remove_folder(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_dir_all(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

/// The names in a folder, sorted.
pub fn list(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !LITTER.contains(&name.as_str()));
    names.sort();
    Ok(names)
}

/// Every file under `base`.
pub fn read_tree(base: &Path) -> Result<Tree> {
    read_parts(base, &list(base)?)
}

/// The named files and folders under `base`.
pub fn read_parts(base: &Path, parts: &[impl AsRef<str>]) -> Result<Tree> {
    let mut tree = Tree::new();
    for part in parts.iter().map(AsRef::as_ref) {
        let path = base.join(part);
        if path.is_dir() {
            tree.extend(under(part, read_tree(&path)?));
        } else {
            tree.insert(part.to_owned(), read_text(&path)?);
        }
    }
    Ok(tree)
}

pub fn under(folder: &str, tree: Tree) -> Tree {
    tree.into_iter().map(|(path, text)| (format!("{folder}/{path}"), text)).collect()
}

pub fn write_tree(base: &Path, tree: &Tree) -> Result<()> {
    tree.iter().try_for_each(|(path, text)| write(&base.join(path), text))
}

pub fn hash(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}

pub fn hash_tree(tree: &Tree) -> String {
    hash(tree.iter().map(|(path, text)| format!("{path}\0{text}\0")).collect::<String>().as_bytes())
}

/// The lines of the root manifest's tables whose header starts with `header`, headers included.
pub fn manifest_tables(header: &str) -> Result<String> {
    let mut inside = false;
    let manifest = read_text(&root().join("Cargo.toml"))?;
    let lines = manifest.split_inclusive('\n').filter(|line| {
        if line.starts_with('[') {
            inside = line.starts_with(header);
        }
        inside
    });
    Ok(lines.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trees_hash_follows_its_text_and_not_its_line_endings() -> Result<()> {
        let folder = std::env::temp_dir().join(format!("tidegate-xtask-{}", std::process::id()));
        let hash_of = |text| {
            write(&folder.join("src/lib.rs"), text)?;
            read_tree(&folder).map(|tree| hash_tree(&tree))
        };
        assert_eq!(hash_of("a\nb\n")?, hash_of("a\r\nb\r\n")?);
        assert_ne!(hash_of("a\nb\n")?, hash_of("a\nc\n")?);
        remove_folder(&folder)
    }
}
