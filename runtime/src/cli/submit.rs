//! `tidegate call` and `tidegate submit`.

use std::{
    borrow::Cow,
    io::{self, IsTerminal, Write},
};

use anyhow::{Context, bail};
use clap::Args;
use hyper::StatusCode;
use serde_json::{Value, value::RawValue};

use super::{
    input::{read_argument, read_file},
    output::{Session, items, say, table, text, with_progress},
};
use crate::{
    client::Request,
    model::{
        Span,
        text::{printable, without_bom},
    },
};

#[derive(Args)]
pub struct Call {
    /// module.function
    function: String,
    /// A JSON object by parameter name, or @FILE, or @- for stdin
    #[arg(default_value = "{}")]
    args: String,
    /// Send ARGS as they are, to a function whose only parameter is a string or list<u8>
    #[arg(long)]
    raw: bool,
    /// Write the result to a file, and a string as its text; - for stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<String>,
    /// Makes it safe to run this command again
    #[arg(long)]
    tid: Option<String>,
    /// A queue to run it in; with --destination, an outbound one
    #[arg(long, short)]
    queue: Vec<String>,
    /// Deliver it there instead of running it here
    #[arg(long, short)]
    destination: Vec<String>,
    /// A queue at the destination
    #[arg(long, value_name = "QUEUE")]
    inbound_queue: Vec<String>,
    /// Keep it here until it is released
    #[arg(long)]
    hold: bool,
    /// Keep it at the destination until it is released there
    #[arg(long)]
    hold_inbound: bool,
    /// Whether a failure stops its queues
    #[arg(long, value_parser = ["block", "unqueue"])]
    on_failure: Option<String>,
    /// Such as 2027-01-02T08:00:00Z
    #[arg(long, value_name = "TIME")]
    not_before: Option<String>,
    /// Such as 5m
    #[arg(long, value_name = "DURATION")]
    delay: Option<Span>,
    /// A function to call with the TID and the results
    #[arg(long, value_name = "FUNCTION")]
    reply_to: Option<String>,
    /// A queue for that call
    #[arg(long, value_name = "QUEUE")]
    reply_queue: Vec<String>,
    /// How long to wait for it to finish; 0 returns once it is stored [default: 10s, or 0 if it is held or delayed]
    #[arg(long, value_name = "DURATION")]
    wait: Option<Span>,
}

impl Call {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let is_put_off = self.hold || self.not_before.is_some() || self.delay.is_some();
        let wait = self.wait.unwrap_or(Span::seconds(if is_put_off { 0 } else { 10 }));
        let request = Request::post("call/{}", &[&self.function])
            .header("idempotency-key", self.tid)
            .query("queue", self.queue)
            .query("destination", self.destination)
            .query("inbound_queue", self.inbound_queue)
            .flag("hold", self.hold)
            .flag("hold_inbound", self.hold_inbound)
            .query("on_failure", self.on_failure)
            .query("not_before", self.not_before)
            .query("delay", self.delay)
            .query("reply_to", self.reply_to)
            .query("reply_queue", self.reply_queue)
            .body(if self.raw { "application/octet-stream" } else { "application/json" }, read_argument(&self.args)?);
        commit(session, request, wait, |unit| match (unit["status"].as_str(), unit["results"].get(0)) {
            (Some("done"), Some(result)) if let Some(path) = &self.output => write_result(path, result),
            (Some("done"), Some(result)) if !result.is_null() => say(printable(&result.to_string())),
            _ => say(format_args!("{} {}", text(&unit["tid"]), text(&unit["status"]))),
        })
        .await
    }
}

/// A terminal still gets nothing that could steer it.
fn write_result(path: &str, result: &Value) -> io::Result<()> {
    let text = result.as_str().map_or_else(|| result.to_string().into(), Cow::Borrowed);
    match path {
        "-" if io::stdout().is_terminal() => text.lines().try_for_each(|line| say(printable(line))),
        "-" => io::stdout().write_all(text.as_bytes()),
        _ => std::fs::write(path, &*text).map_err(|error| io::Error::other(format!("cannot write {path}: {error}"))),
    }
}

#[derive(Args)]
pub struct Submit {
    /// {"units": […]}, an array of units, or units one after another as in JSON Lines; - for stdin
    file: String,
    /// How long to wait for them to finish
    #[arg(long, default_value = "0s", value_name = "DURATION")]
    wait: Span,
}

impl Submit {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let file = read_file(&self.file)?;
        let documents = serde_json::Deserializer::from_slice(without_bom(&file)).into_iter::<&RawValue>();
        let documents: Vec<_> = documents
            .map(|document| document.map(RawValue::get))
            .collect::<Result<_, _>>()
            .with_context(|| format!("{} is not JSON in UTF-8", self.file))?;
        let is_commit = |document| {
            serde_json::from_str::<std::collections::HashMap<String, &RawValue>>(document)
                .is_ok_and(|fields| fields.contains_key("units"))
        };
        let body = match documents[..] {
            [document] if is_commit(document) => document.into(),
            [document] if document.starts_with('[') => format!(r#"{{"units":{document}}}"#),
            _ => format!(r#"{{"units":[{}]}}"#, documents.join(",")),
        };
        let columns = [
            ("TID", "/tid"),
            ("STATUS", "/status"),
            ("REPEAT", "/duplicate"),
            ("RESULTS", "/results"),
            ("ERROR", "/error"),
        ];
        commit(session, Request::post("units", &[]).body("application/json", body), self.wait, |answer| {
            table(items(&answer["units"]), &columns)
        })
        .await
    }
}

/// Fails unless every unit has succeeded or, with no `wait`, is on its way.
async fn commit(
    session: &mut Session,
    request: Request,
    wait: Span,
    for_people: impl FnOnce(&Value) -> io::Result<()>,
) -> anyhow::Result<()> {
    let response = with_progress("Waiting", session.client.send(request.query("wait", [wait]))).await?;
    if response.status == StatusCode::FAILED_DEPENDENCY && session.json {
        say(response.json()?)?;
    }
    let answer = response.success()?.json()?;
    session.print(&answer, for_people)?;
    let units = answer.get("units").map_or(std::slice::from_ref(&answer), items);
    for unit in units {
        let tid = text(&unit["tid"]);
        match unit["status"].as_str().unwrap_or_default() {
            "done" | "delivered" => {}
            status @ ("failed" | "parked" | "discarded") => bail!("`{tid}` is {status}: see `tidegate unit show`"),
            status if wait > Span(0) => {
                bail!("`{tid}` is stored, and still {status} after {wait}: `tidegate queue list` says why")
            }
            _ => {}
        }
    }
    Ok(())
}
