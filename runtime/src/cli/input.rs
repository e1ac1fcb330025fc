//! What the command line reads: files or stdin, and settings written as `NAME=VALUE`.

use std::io::Read;

use anyhow::Context;
use clap::Args;
use serde_json::{Map, Value};

use crate::model::text::without_bom;

/// `-` is stdin.
pub fn read_file(path: &str) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == "-" { std::io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { std::fs::read(path) };
    read.with_context(|| format!("cannot read {path}"))
}

/// The argument itself, or for `@FILE` what is in the file.
pub fn read_argument(argument: &str) -> anyhow::Result<Vec<u8>> {
    argument.strip_prefix('@').map_or(Ok(argument.into()), read_file)
}

/// `NAME=VALUE` or `NAME=@FILE`, which keeps a secret out of the shell's history.
pub fn read_pair(pair: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = pair.split_once('=').context("a setting is written NAME=VALUE")?;
    let bytes = read_argument(value)?;
    let text = str::from_utf8(without_bom(&bytes)).with_context(|| format!("the value of {name} is not UTF-8"))?;
    Ok((name.into(), if value.starts_with('@') { text.trim_end() } else { text }.into()))
}

#[derive(Args)]
pub struct Settings {
    /// A value is JSON, plain text, or @FILE; null takes a setting away
    #[arg(value_name = "NAME=VALUE")]
    pub settings: Vec<String>,
}

impl Settings {
    pub fn to_json(&self) -> anyhow::Result<Value> {
        let setting = |pair: &String| {
            let (name, text) = read_pair(pair)?;
            let is_text = matches!(
                name.as_str(),
                "token" | "run_as" | "password" | "username" | "subject" | "attachment" | "extension" | "encoding"
            ) && text != "null";
            Ok((
                name.replace('-', "_"),
                serde_json::from_str(&text).ok().filter(|_| !is_text).unwrap_or(Value::String(text)),
            ))
        };
        self.settings.iter().map(setting).collect::<anyhow::Result<Map<_, _>>>().map(Value::Object)
    }
}

#[derive(Args)]
pub struct Reason {
    /// Why, for the audit log
    #[arg(long)]
    pub reason: Option<String>,
}
