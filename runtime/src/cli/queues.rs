//! `tidegate queue`.

use anyhow::ensure;
use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Value, json};

use super::{
    input::Reason,
    output::{Columns, Limit, Session, outline, say, table, text},
    units,
};
use crate::client::Request;

pub const COLUMNS: &Columns = &[
    ("DESTINATION", "/destination"),
    ("QUEUE", "/name"),
    ("DEPTH", "/depth"),
    ("STATUS", "/status"),
    ("INBOUND QUEUES", "/inbound_queues"),
    ("BLOCKED IN", "/blocked_by/queue"),
    ("BY UNIT", "/blocked_by/unit"),
    ("ERROR", "/blocked_by/error"),
];

pub const LOCK_COLUMNS: &Columns = &[
    ("DESTINATION", "/destination"),
    ("PATTERN", "/pattern"),
    ("DRAIN", "/drain"),
    ("SINCE", "/locked_at"),
    ("BY", "/locked_by"),
    ("REASON", "/reason"),
];

#[derive(Subcommand)]
pub enum Queue {
    /// List the queues that hold units, inbound and outbound
    List {
        /// A name, or a pattern such as 'ORDER_*'
        pattern: Option<String>,
        /// ready, running, retrying, failed, held, scheduled, waiting, locked or unregistered
        #[arg(long, short)]
        status: Option<String>,
        /// The deepest first, or those with the oldest head; inbound and outbound queues are sorted apart
        #[arg(long, value_parser = ["name", "depth", "age"])]
        sort: Option<String>,
        /// Only inbound queues
        #[arg(long, conflicts_with_all = ["outbound", "destination"])]
        inbound: bool,
        /// Only outbound queues
        #[arg(long)]
        outbound: bool,
        /// Only those of this destination
        #[arg(long, short)]
        destination: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show why a queue is or is not moving
    Show(Place),
    /// List the units in a queue, in their order
    Units {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        limit: Limit,
    },
    /// Stop the queues that match, also those that do not exist yet
    Lock {
        #[command(flatten)]
        selection: Selection,
        /// Let the units that are in them now run first
        #[arg(long)]
        drain: bool,
    },
    /// Lift a lock
    Unlock(Selection),
    /// List the locks
    Locks,
    /// Run the next unit of an unregistered or held queue
    Step {
        #[command(flatten)]
        selection: Selection,
        /// So many units instead of one
        #[arg(long)]
        count: Option<usize>,
    },
    /// Run all that are now in an unregistered or held queue
    Activate(Selection),
    /// Try the first unit again now
    Retry(Selection),
}

#[derive(Args)]
pub struct Place {
    /// The queue; actions also take a pattern such as 'ORDER_*'
    name: String,
    /// For an outbound queue; actions also take '*'
    #[arg(long, short)]
    destination: Option<String>,
}

#[derive(Args)]
pub struct Selection {
    #[command(flatten)]
    place: Place,
    /// Each matching queue that has this status now
    #[arg(long, short)]
    status: Option<String>,
    /// Only count
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: Reason,
}

impl Place {
    /// Any name is an inbound queue, so without this a forgotten `--destination` would look like an empty queue.
    async fn warn_if_outbound(&self, session: &mut Session) -> anyhow::Result<()> {
        if self.destination.is_some() || self.name.ends_with('*') {
            return Ok(());
        }
        if session.client.json(self.request(Method::GET, "")).await?["depth"] == 0 {
            let outbound =
                session.client.json(Request::get("queues/outbound", &[]).query("name", [&self.name])).await?;
            if let Some(queue) = outbound["items"].get(0) {
                let (name, destination) = (text(&queue["name"]), text(&queue["destination"]));
                eprintln!(
                    "note: the inbound queue {name} is empty; for the outbound one, add --destination {destination}"
                );
            }
        }
        Ok(())
    }

    fn request(&self, method: Method, rest: &str) -> Request {
        match &self.destination {
            Some(destination) => {
                Request::new(method, &format!("queues/outbound/{{}}/{{}}{rest}"), &[destination, &self.name])
            }
            None => Request::new(method, &format!("queues/inbound/{{}}{rest}"), &[&self.name]),
        }
    }
}

impl Selection {
    async fn act(self, session: &mut Session, action: &str, mut body: Value) -> anyhow::Result<()> {
        let Self { place, status, dry_run, reason } = self;
        body["reason"] = json!(reason.reason);
        let every_destination = place.destination.as_deref() == Some("*");
        let takes_pattern = matches!(action, "lock" | "unlock");
        ensure!(
            !(action == "unlock" && dry_run && status.is_none() && place.name.ends_with('*')),
            "unlocking a pattern lifts just the one lock of that name: `tidegate queue locks` lists them"
        );
        place.warn_if_outbound(session).await?;
        if status.is_some() || dry_run || (!takes_pattern && (every_destination || place.name.ends_with('*'))) {
            let destination = place.destination.filter(|_| !every_destination);
            let filter = json!({"name": place.name, "status": status, "outbound": every_destination, "destination": destination, "dry_run": dry_run});
            filter.as_object().into_iter().flatten().for_each(|(name, value)| body[name] = value.clone());
            return session
                .bulk(Request::post(&format!("bulk/queues/{action}"), &[]).json(&body), "queues", action)
                .await;
        }
        let answer = super::output::with_progress(
            "Waiting",
            session.client.json(place.request(Method::POST, &format!("/{action}")).json(&body)),
        )
        .await?;
        session.print(&answer, |queue| match queue["depth"].as_u64() {
            _ if takes_pattern && queue["lock"].is_null() => {
                say(format_args!("{} is {action}ed", text(&json!(place.name))))
            }
            Some(0) if !takes_pattern => say(format_args!("{} is empty", text(&queue["name"]))),
            _ => table(std::slice::from_ref(queue), COLUMNS),
        })?;
        ensure!(!matches!(action, "step" | "activate") || answer["status"] != "failed", "a unit has failed");
        Ok(())
    }
}

impl Queue {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        match self {
            Self::List { pattern, status, sort, inbound, outbound, destination, limit } => {
                let outbound = outbound || destination.is_some();
                let sides = [
                    (!outbound).then(|| Request::get("queues/inbound", &[])),
                    (!inbound).then(|| Request::get("queues/outbound", &[]).query("destination", destination)),
                ];
                let requests = sides
                    .into_iter()
                    .flatten()
                    .map(|request| request.query("name", &pattern).query("status", &status).query("sort", &sort));
                session.list_all(requests, limit, COLUMNS).await
            }
            Self::Show(place) => {
                place.warn_if_outbound(session).await?;
                session.ask(place.request(Method::GET, ""), |queue| outline(queue, 0)).await
            }
            Self::Units { place, limit } => {
                place.warn_if_outbound(session).await?;
                session.list(place.request(Method::GET, "/units"), Some(limit), units::COLUMNS).await
            }
            Self::Lock { selection, drain } => selection.act(session, "lock", json!({"drain": drain})).await,
            Self::Unlock(selection) => selection.act(session, "unlock", json!({})).await,
            Self::Locks => session.list(Request::get("locks", &[]), None, LOCK_COLUMNS).await,
            Self::Step { selection, count } => selection.act(session, "step", json!({"count": count})).await,
            Self::Activate(selection) => selection.act(session, "activate", json!({})).await,
            Self::Retry(selection) => selection.act(session, "retry", json!({})).await,
        }
    }
}
