//! `tidegate unit`.

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{
    input::{Reason, read_argument},
    output::{Columns, Limit, Session, say, text},
};
use crate::{
    client::Request,
    model::{Span, text::without_bom, unit::Action},
};

pub const COLUMNS: &Columns = &[
    ("TID", "/tid"),
    ("STATUS", "/status"),
    ("FUNCTION", "/calls/0/function"),
    ("QUEUES", "/queues"),
    ("DESTINATIONS", "/destinations"),
    ("INBOUND QUEUES", "/inbound_queues"),
    ("FROM", "/origin/system"),
    ("ITS QUEUE", "/origin/queue"),
    ("ERROR", "/error"),
];

#[derive(Subcommand)]
pub enum Unit {
    /// List units, oldest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// Newest first
        #[arg(long)]
        newest: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a unit with its arguments, attempts, logs and results
    Show {
        tid: String,
        /// Wait this long for it to finish or fail
        #[arg(long, value_name = "DURATION")]
        wait: Option<Span>,
    },
    /// Ask the destination what became of a delivered unit
    Remote {
        tid: String,
        #[arg(long, short)]
        destination: Option<String>,
    },
    /// Try failed or retrying units again now
    Retry(Selection),
    /// Let held units go
    Release(Selection),
    /// Set units aside, so that their queues move on
    Park(Selection),
    /// Put units at the tail of their queues
    Requeue(Selection),
    /// Give a unit new arguments; a failed one then needs `retry`
    Edit {
        tid: String,
        /// New arguments for its one call, or an array of whole calls; JSON or @FILE
        args: String,
        /// Take ARGS as they are: a document, or the body of a raw call
        #[arg(long)]
        raw: bool,
        /// Even if a delivery is in doubt
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        reason: Reason,
    },
    /// Give units up; needs --reason
    Discard(Selection),
    /// Erase the payload, results and log of finished units
    Purge(Selection),
    /// Fail running units
    Cancel(Selection),
    /// Deliver units again from history
    Resend(Selection),
    /// Promise never to send a TID again, so that it can be forgotten
    Confirm {
        #[arg(required_unless_present = "older_than")]
        tid: Option<String>,
        /// All that were submitted longer ago than this
        #[arg(long, conflicts_with = "tid", value_name = "DURATION")]
        older_than: Option<Span>,
    },
}

#[derive(Args)]
pub struct Filter {
    /// queued, held, running, retrying, failed, parked, done, delivered or discarded
    #[arg(long, short)]
    status: Option<String>,
    /// A name, or a pattern such as 'ORDER_*'
    #[arg(long, short, value_name = "PATTERN")]
    queue: Option<String>,
    /// A name, or a pattern such as 'ledger.*'
    #[arg(long, short, value_name = "PATTERN")]
    function: Option<String>,
    /// Only what goes there
    #[arg(long, short)]
    destination: Option<String>,
    /// Only units with this error, whatever its numbers, as `tidegate status` groups them
    #[arg(long, value_name = "TEXT")]
    error: Option<String>,
    /// Only units that are in no queue
    #[arg(long)]
    unqueued: bool,
}

/// One unit by its TID, or all that pass the filters.
#[derive(Args)]
pub struct Selection {
    #[arg(conflicts_with_all = ["status", "queue", "function", "error", "unqueued", "since", "dry_run"])]
    tid: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// Only units submitted since this time
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only count
    #[arg(long)]
    dry_run: bool,
    /// Even if a delivery is in doubt
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reason: Reason,
}

fn say_status(unit: &Value) -> std::io::Result<()> {
    say(format_args!("{} is {}", text(&unit["tid"]), text(&unit["status"])))
}

impl Selection {
    async fn act(self, session: &mut Session, action: Action) -> anyhow::Result<()> {
        let Self {
            tid,
            filter: Filter { status, queue, function, destination, error, unqueued },
            since,
            dry_run,
            force,
            reason: Reason { reason },
        } = self;
        if let Some(tid) = tid {
            let body = json!({"reason": reason, "force": force, "destination": destination});
            return session.ask(Request::post(&format!("units/{{}}/{action}"), &[&tid]).json(&body), say_status).await;
        }
        let body = json!({
            "status": status, "queue": queue, "function": function, "destination": destination, "unqueued": unqueued.then_some(true),
            "since": since, "error": error, "dry_run": dry_run, "force": force, "reason": reason,
        });
        session
            .bulk(Request::post(&format!("bulk/units/{action}"), &[]).json(&body), "units", &action.to_string())
            .await
    }
}

impl Unit {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        match self {
            Self::List { filter: Filter { status, queue, function, destination, error, unqueued }, newest, limit } => {
                let request = Request::get("units", &[])
                    .query("status", status)
                    .query("queue", queue)
                    .query("function", function)
                    .query("error", error)
                    .query("order", newest.then_some("newest"));
                session
                    .list(request.query("destination", destination).flag("unqueued", unqueued), Some(limit), COLUMNS)
                    .await
            }
            Self::Show { tid, wait } => session.show(Request::get("units/{}", &[&tid]).query("wait", wait)).await,
            Self::Remote { tid, destination } => {
                session.show(Request::get("units/{}/remote", &[&tid]).query("destination", destination)).await
            }
            Self::Retry(selection) => selection.act(session, Action::Retry).await,
            Self::Release(selection) => selection.act(session, Action::Release).await,
            Self::Park(selection) => selection.act(session, Action::Park).await,
            Self::Requeue(selection) => selection.act(session, Action::Requeue).await,
            Self::Discard(selection) => selection.act(session, Action::Discard).await,
            Self::Purge(selection) => selection.act(session, Action::Purge).await,
            Self::Cancel(selection) => selection.act(session, Action::Cancel).await,
            Self::Resend(selection) => selection.act(session, Action::Resend).await,
            Self::Edit { tid, args, raw, force, reason: Reason { reason } } => {
                let args = read_argument(&args)?;
                // Kept as text, so that the server judges the very numbers and keys that were written.
                let (field, value) = match serde_json::from_slice::<&serde_json::value::RawValue>(without_bom(&args)) {
                    _ if raw => ("body", json!(BASE64_STANDARD.encode(&args)).to_string()),
                    json => ("args", json.context("the arguments are not JSON (a document needs --raw)")?.to_string()),
                };
                let calls = if value.starts_with('[') {
                    value
                } else {
                    let unit = session.client.json(Request::get("units/{}", &[&tid])).await?;
                    ensure!(unit["calls"].get(1).is_none(), "`{tid}` has several calls: give an array of all of them");
                    format!(r#"[{{"function":{},"{field}":{value}}}]"#, unit["calls"][0]["function"])
                };
                let body = format!(r#"{{"calls":{calls},"force":{force},"reason":{}}}"#, json!(reason));
                let report = |unit: &Value| match unit["status"].as_str() {
                    Some("failed") => {
                        say(format_args!("{} is edited: `tidegate unit retry` runs it", text(&unit["tid"])))
                    }
                    _ => say_status(unit),
                };
                session.ask(Request::post("units/{}/edit", &[&tid]).body("application/json", body), report).await
            }
            Self::Confirm { tid: Some(tid), .. } => session.show(Request::post("units/{}/confirm", &[&tid])).await,
            Self::Confirm { older_than, .. } => {
                session.show(Request::post("bulk/units/confirm", &[]).json(&json!({"older_than": older_than}))).await
            }
        }
    }
}
