//! `tidegate pipeline`.

mod files;
mod ready;

use std::{io, path::PathBuf};

use anyhow::bail;
use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Value, json};

use super::{
    input::{Reason, read_file},
    output::{Session, items, say, table, text, with_progress},
    schedulers::Named,
};
use crate::{
    client::Request,
    model::{Name, Span},
};

#[derive(Args)]
pub struct AtStep {
    name: String,
    step: String,
    #[command(flatten)]
    reason: Reason,
}

#[derive(Subcommand)]
pub enum Pipeline {
    /// Make a ready IDoc pipeline in a new folder, and start it
    New(ready::New),
    /// Create or change one from its TOML file, with the files that it names
    Save { name: Name, file: PathBuf },
    /// List them
    List,
    /// Show each step's status, depth and last error
    Show { name: String },
    /// Send a document through one
    Send {
        name: String,
        /// - for stdin
        file: String,
        /// Makes it safe to run this command again
        #[arg(long)]
        tid: Option<String>,
        /// How long to wait for it to pass every step; 0 returns once it is stored
        #[arg(long, default_value = "10s", value_name = "DURATION")]
        wait: Span,
    },
    /// Follow one document through the steps
    Trail { name: String, tid: String },
    /// Keep documents waiting before a step
    Stop(AtStep),
    /// Let them go on
    Start(AtStep),
    /// Let the oldest through a stopped step
    Step {
        #[command(flatten)]
        at: AtStep,
        #[arg(long, default_value_t = 1)]
        count: usize,
    },
    /// Delete one that holds no documents
    Delete(Named),
}

/// A child's steps follow the step that calls it, indented.
fn flatten(steps: &Value, depth: usize, rows: &mut Vec<Value>) {
    for step in items(steps) {
        let mut row = step.clone();
        row["name"] = json!(format!("{}{}", "  ".repeat(depth), text(&step["name"])));
        rows.push(row);
        flatten(&step["steps"], depth + 1, rows);
    }
}

fn print_steps(pipeline: &Value) -> io::Result<()> {
    let mut rows = Vec::new();
    flatten(&pipeline["steps"], 0, &mut rows);
    let columns = [
        ("STEP", "/name"),
        ("KIND", "/kind"),
        ("TARGET", "/target"),
        ("STATUS", "/status"),
        ("DEPTH", "/depth"),
        ("PASSED", "/passed"),
        ("OUTAGE", "/outage"),
        ("LAST ERROR", "/last_error/message"),
        ("IN", "/last_error/tid"),
    ];
    table(&rows, &columns)?;
    match (text(&pipeline["watch"]["path"]), text(&pipeline["watch"]["error"])) {
        (path, _) if path.is_empty() => Ok(()),
        (path, error) if error.is_empty() => say(format_args!("It watches {path}")),
        (_, error) => say(format_args!("It takes no files: {error}")),
    }
}

async fn save(session: &mut Session, name: &Name, file: &std::path::Path) -> anyhow::Result<()> {
    let request = Request::new(Method::PUT, "pipelines/{}", &[name]).json(&files::gather(name, file)?);
    session.ask(request, print_steps).await.map_err(|error| error.context(file.display().to_string()))
}

async fn send(session: &mut Session, request: Request, name: &str, wait: Span) -> anyhow::Result<()> {
    let receipt = with_progress("Waiting", session.client.json(request.query("wait", [wait]))).await?;
    session
        .print(&receipt, |receipt| table(items(&receipt["documents"]), &[("TID", "/tid"), ("REPEAT", "/duplicate")]))?;
    match text(&receipt["status"]).as_str() {
        "done" | "" => Ok(()),
        status if wait == Span(0) && !matches!(status, "failed" | "parked" | "discarded") => Ok(()),
        status => bail!("the document is stored, and is {status}: `tidegate pipeline show {name}` says where"),
    }
}

impl Pipeline {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let at_step = |action, AtStep { name, step, reason }| {
            Request::post("pipelines/{}/steps/{}/{}", &[&name, &step, action]).json(&json!({"reason": reason.reason}))
        };
        match self {
            Self::New(new) => new.run(session).await,
            Self::Save { name, file } => save(session, &name, &file).await,
            Self::List => {
                let columns =
                    [("NAME", "/name"), ("STATUS", "/status"), ("DEPTH", "/depth"), ("WATCHES", "/watch/path")];
                session.list(Request::get("pipelines", &[]), None, &columns).await
            }
            Self::Show { name } => session.ask(Request::get("pipelines/{}", &[&name]), print_steps).await,
            Self::Send { name, file, tid, wait } => {
                let request = Request::post("pipelines/{}/documents", &[&name]).header("idempotency-key", tid);
                send(session, request.body("application/octet-stream", read_file(&file)?), &name, wait).await
            }
            Self::Trail { name, tid } => {
                let columns = [
                    ("PIPELINE", "/pipeline"),
                    ("STEP", "/step"),
                    ("TID", "/unit/tid"),
                    ("STATUS", "/unit/status"),
                    ("FINISHED", "/unit/finished_at"),
                    ("ERROR", "/unit/error"),
                ];
                let request = Request::get("pipelines/{}/documents/{}", &[&name, &tid]);
                session.ask(request, |trail| table(items(&trail["steps"]), &columns)).await
            }
            Self::Stop(at) => session.ask(at_step("stop", at), print_steps).await,
            Self::Start(at) => session.ask(at_step("start", at), print_steps).await,
            Self::Step { at, count } => session.ask(at_step("step", at).query("count", [count]), print_steps).await,
            Self::Delete(Named { name, reason }) => {
                session
                    .show(
                        Request::new(Method::DELETE, "pipelines/{}", &[&name]).json(&json!({"reason": reason.reason})),
                    )
                    .await
            }
        }
    }
}
