//! `tidegate pipeline new`: writes one of the two ready pipelines into a folder, makes its destination, and saves it.

use std::{fs, path::PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum};
use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use crate::{
    cli::{input::Settings, output::Session},
    client::Request,
    model::Name,
};

macro_rules! bundled {
    ($($path:literal),+) => { &[$(($path, include_str!(concat!("../../../bundled/pipelines/", $path)))),+] };
}

const INBOUND: &[(&str, &str)] =
    bundled!("inbound/pipeline.toml", "inbound/to-idoc.xsl", "inbound/sample.xml", "ZORDER01.xsd");
const OUTBOUND: &[(&str, &str)] =
    bundled!("outbound/pipeline.toml", "outbound/from-idoc.xsl", "outbound/sample.txt", "ZORDER01.xsd");

const TO_FLAT: &str = "[[step]]\nname = \"to-flat\"\nfunction = \"idoc.to-flat\"\n";
const TO_XML: &str = "[[step]]\nname = \"check\"               # against the definition\nfunction = \"idoc.to-xml\"\n";
const JUDGED: &str =
    "commit_if = { path = \"xml://MESSAGE/NO\", one_of = [\"4\", \"5\"], message = \"xml://MESSAGE/TEXT\" }\n";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Direction {
    /// A partner's XML, through a stylesheet, to an IDoc
    Inbound,
    /// A flat IDoc, to XML, through a stylesheet, to a partner
    Outbound,
}

#[derive(Args)]
pub struct New {
    direction: Direction,
    /// The folder to make. Its name is the pipeline's, and that of its destination
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// Deliver to this function instead of a destination
    #[arg(long, conflicts_with = "settings")]
    function: Option<String>,
    /// Of the destination, such as kind=http url=https://host/path [default: files in NAME/out]
    #[arg(value_name = "SETTING=VALUE")]
    settings: Vec<String>,
}

impl New {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let name: Name = self.folder.file_name().unwrap_or_default().to_string_lossy().parse()?;
        ensure!(!self.folder.exists(), "{} exists already", self.folder.display());
        for path in ["pipelines/{}", "destinations/{}"] {
            match session.client.send(Request::get(path, &[&name])).await? {
                answer if answer.status == StatusCode::NOT_FOUND => {}
                answer => answer.success().and_then(|_| bail!("a pipeline or destination `{name}` exists already"))?,
            }
        }
        let folder = std::path::absolute(&self.folder)?;
        let mut destination = Settings { settings: self.settings.clone() }.to_json()?;
        if self.settings.is_empty() {
            destination = json!({"kind": "file", "path": folder.join("out")});
        }
        if self.direction == Direction::Inbound
            && destination["kind"] == "http"
            && destination["content_type"].is_null()
        {
            destination["content_type"] = json!("application/x-sap.idoc");
        }
        self.write(&name, &folder, &destination).with_context(|| format!("cannot write to {}", folder.display()))?;
        let started = self.start(session, &name, &destination).await;
        if started.is_err() {
            session.client.send(Request::new(Method::DELETE, "destinations/{}", &[&name])).await.ok();
            fs::remove_dir_all(&folder).ok();
        }
        started?;
        let (folder, sample) =
            (self.folder.display(), if self.direction == Direction::Inbound { "xml" } else { "txt" });
        eprintln!("Try it:             tidegate pipeline send {name} {folder}/sample.{sample}");
        eprintln!("After a change:     tidegate pipeline save {name} {folder}/pipeline.toml");
        Ok(())
    }

    fn write(&self, name: &Name, folder: &std::path::Path, destination: &Value) -> anyhow::Result<()> {
        let is_file = self.function.is_none() && destination["kind"] == "file";
        let has_reply = self.function.is_some() || destination["kind"] == "http";
        let mut delivery = match &self.function {
            Some(function) => format!("function = {}\n", json!(function)),
            None => format!("destination = \"{name}\"\n"),
        };
        if has_reply && self.direction == Direction::Outbound {
            delivery += JUDGED;
        }
        fs::create_dir_all(folder.join("in"))?;
        if is_file && self.settings.is_empty() {
            fs::create_dir(folder.join("out"))?;
        }
        for (path, text) in if self.direction == Direction::Inbound { INBOUND } else { OUTBOUND } {
            let text = text
                .replace("{{convert}}\n", if is_file { TO_FLAT } else { TO_XML })
                .replace("{{deliver}}\n", &delivery);
            let text = text.replace("{{in}}", &json!(folder.join("in").to_string_lossy()).to_string());
            fs::write(folder.join(path.rsplit('/').next().unwrap_or(path)), text)?;
        }
        Ok(())
    }

    async fn start(&self, session: &mut Session, name: &Name, destination: &Value) -> anyhow::Result<()> {
        if self.function.is_none() {
            session.client.json(Request::new(Method::PUT, "destinations/{}", &[name]).json(destination)).await?;
        }
        super::save(session, name, &self.folder.join("pipeline.toml")).await
    }
}
