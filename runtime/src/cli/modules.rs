//! `tidegate module` and `tidegate table`.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use clap::Subcommand;
use hyper::Method;
use serde_json::{Map, Value, json};

use super::{
    input::{read_file, read_pair},
    output::{Limit, Session, items, outline, say, table, text, with_progress},
};
use crate::{
    client::Request,
    model::text::{count, printable},
};

const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Subcommand)]
pub enum Module {
    /// Upload a new version, which becomes the active one
    Upload {
        name: String,
        /// A component, or a core module built with wit-bindgen
        file: String,
        /// Upload again whenever the file changes
        #[arg(long)]
        watch: bool,
        /// Even if waiting units no longer fit its signatures
        #[arg(long)]
        force: bool,
    },
    /// List the modules
    List,
    /// Show signatures, example arguments, settings and versions
    Show { name: String },
    /// Go back to another version
    Activate {
        name: String,
        version: u32,
        /// Even if waiting units no longer fit its signatures
        #[arg(long)]
        force: bool,
    },
    /// Change a module's settings
    Set {
        name: String,
        /// An environment variable for the guest; the value may be @FILE
        #[arg(long, value_name = "NAME=VALUE")]
        env: Vec<String>,
        /// Like --env, but never shown again
        #[arg(long, value_name = "NAME=VALUE")]
        secret: Vec<String>,
        /// Remove a variable or secret
        #[arg(long, value_name = "NAME")]
        unset: Vec<String>,
        /// Keep an instance for later units: faster, but they share its memory
        #[arg(long, value_name = "BOOL")]
        reuse_instances: Option<bool>,
    },
    /// Remove a module with all its versions
    Delete {
        name: String,
        /// Even if waiting units need it
        #[arg(long)]
        force: bool,
    },
}

fn summarise(module: &Value) -> io::Result<()> {
    let functions = count(items(&module["functions"]).len() as u64, "function");
    say(format_args!("{} is at version {}, with {functions}", text(&module["name"]), module["version"]))
}

fn describe(module: &Value) -> io::Result<()> {
    summarise(module)?;
    for function in items(&module["functions"]) {
        let name = format!("{}.{}", text(&module["name"]), text(&function["name"]));
        if function["callable"] == true {
            say(format_args!(
                "\n{name}: {}\n    tidegate call {name} '{}'",
                text(&function["signature"]),
                function["example"]
            ))?;
        } else {
            say(format_args!("\n{name} is not callable: {}", text(&function["reason"])))?;
        }
    }
    say("")?;
    outline(
        &json!({"reuse_instances": module["reuse_instances"], "env": module["env"], "secrets": module["secrets"]}),
        0,
    )?;
    say("")?;
    table(
        items(&module["versions"]),
        &[
            ("VERSION", "/version"),
            ("UPLOADED", "/uploaded_at"),
            ("BY", "/uploaded_by"),
            ("BYTES", "/size"),
            ("SHA-256", "/digest"),
        ],
    )
}

async fn upload(session: &mut Session, name: &str, file: &str, force: bool) -> anyhow::Result<()> {
    let request = Request::new(Method::PUT, "modules/{}", &[name])
        .flag("force", force)
        .body("application/wasm", read_file(file)?);
    let module = with_progress("Compiling", session.client.json(request)).await?;
    session.print(&module, summarise)
}

/// Uploads a file once it has looked the same twice, so that a build has finished writing it.
async fn watch(session: &mut Session, name: &str, file: &str, force: bool) -> anyhow::Result<()> {
    let look = || std::fs::metadata(file).ok().and_then(|metadata| Some((metadata.modified().ok()?, metadata.len())));
    let (mut seen, mut uploaded) = (look(), None);
    eprintln!("Watching {}; Ctrl-C stops", printable(file));
    loop {
        let before = std::mem::replace(&mut seen, look());
        if seen.is_some() && seen == before && seen != uploaded {
            uploaded = seen;
            if let Err(error) = upload(session, name, file, force).await {
                eprintln!("error: {}", printable(&format!("{error:#}")));
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

impl Module {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let module = |method, name: &str| Request::new(method, "modules/{}", &[name]);
        match self {
            Self::Upload { name, file, watch: true, force } => watch(session, &name, &file, force).await,
            Self::Upload { name, file, watch: false, force } => upload(session, &name, &file, force).await,
            Self::List => {
                let columns = [
                    ("NAME", "/name"),
                    ("VERSION", "/version"),
                    ("REUSES INSTANCES", "/reuse_instances"),
                    ("SHA-256", "/digest"),
                ];
                session.list(Request::get("modules", &[]), None, &columns).await
            }
            Self::Show { name } => session.ask(module(Method::GET, &name), describe).await,
            Self::Activate { name, version, force } => {
                session
                    .ask(
                        module(Method::PATCH, &name).flag("force", force).json(&json!({"active_version": version})),
                        summarise,
                    )
                    .await
            }
            Self::Set { name, env, secret, unset, reuse_instances } => {
                let variables = |pairs: Vec<String>| -> anyhow::Result<Map<_, _>> {
                    pairs.iter().map(|pair| read_pair(pair).map(|(name, value)| (name, Value::String(value)))).collect()
                };
                let mut env = variables(env)?;
                env.extend(unset.into_iter().map(|name| (name, Value::Null)));
                let change = json!({"env": env, "secrets": variables(secret)?, "reuse_instances": reuse_instances});
                session.ask(module(Method::PATCH, &name).json(&change), summarise).await
            }
            Self::Delete { name, force } => session.show(module(Method::DELETE, &name).flag("force", force)).await,
        }
    }
}

#[derive(Subcommand)]
pub enum Table {
    /// List the tables, or the rows of one
    List {
        table: Option<String>,
        /// Only keys that start with this
        #[arg(long, requires = "table")]
        prefix: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print the bytes of one row
    Get { table: String, key: String },
}

impl Table {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        match self {
            Self::List { table: None, limit, .. } => {
                session.list(Request::get("tables", &[]), Some(limit), &[("TABLE", "/name")]).await
            }
            Self::List { table: Some(table), prefix, limit } => {
                let columns = [("KEY", "/key"), ("BYTES", "/size"), ("VALUE", "/value"), ("TEXT", "/text")];
                session.list(Request::get("tables/{}", &[&table]).query("prefix", prefix), Some(limit), &columns).await
            }
            Self::Get { table, key } => {
                let row = session.client.send(Request::get("tables/{}/{}", &[&table, &key])).await?.success()?.body;
                if io::stdout().is_terminal() {
                    return Ok(String::from_utf8_lossy(&row).lines().try_for_each(|line| say(printable(line)))?);
                }
                Ok(io::stdout().write_all(&row).and_then(|()| io::stdout().flush())?)
            }
        }
    }
}
