//! `tidegate status`: the overview, for people.

use std::io;

use clap::Args;
use serde_json::Value;

use super::{
    output::{Columns, Session, items, say, table, text},
    queues,
};
use crate::{client::Request, model::text::count};

const FAILURES: &Columns = &[
    ("STATUS", "/status"),
    ("UNITS", "/count"),
    ("FUNCTION", "/function"),
    ("DESTINATION", "/destination"),
    ("OLDEST", "/tid"),
    ("ITS QUEUE", "/queue"),
    ("ERROR", "/error"),
];
const OUTAGES: &Columns =
    &[("DESTINATION", "/name"), ("BACKLOG", "/backlog"), ("NEXT TRY", "/retry_at"), ("ERROR", "/error")];
const SOURCES: &Columns = &[("KIND", "/kind"), ("NAME", "/name"), ("ERROR", "/error")];
const QUOTAS: &Columns = &[("QUOTA", "/name"), ("USED", "/used"), ("LIMIT", "/limit")];

#[derive(Args)]
pub struct Status {
    /// Exit with 1 if anything needs attention
    #[arg(long)]
    check: bool,
}

fn say_totals(totals: &Value) -> io::Result<()> {
    let number = |name: &str| totals[name].as_u64().unwrap_or(0);
    let statuses = totals["by_status"].as_object().into_iter().flatten().filter(|(_, count)| **count != 0);
    let statuses: Vec<_> = statuses.map(|(status, count)| format!("{count} {status}")).collect();
    let statuses = if statuses.is_empty() { String::new() } else { format!(" ({})", statuses.join(", ")) };
    say(format_args!(
        "Backlog: {}{statuses} in {}; {} running; {} stored",
        count(number("backlog"), "unit"),
        count(number("queues"), "queue"),
        number("running"),
        bytesize::ByteSize(number("bytes"))
    ))?;
    match &totals["oldest_waiting_since"] {
        Value::Null => Ok(()),
        since => say(format_args!("The oldest unit has waited since {}", text(since))),
    }
}

fn say_overview(overview: &Value) -> io::Result<()> {
    if overview["needs_attention"] == false {
        say("Nothing needs attention.\n")?;
    }
    for (field, heading, columns) in [
        ("failures", "Failed and parked units", FAILURES),
        ("destinations", "Unreachable destinations", OUTAGES),
        ("sources", "Failing timers and watched folders", SOURCES),
        ("quotas", "Quotas that are full or nearly so", QUOTAS),
        ("queues", "Blocked or old queues", queues::COLUMNS),
        ("locks", "Locks", queues::LOCK_COLUMNS),
    ] {
        if !items(&overview[field]).is_empty() {
            say(heading)?;
            table(items(&overview[field]), columns)?;
            say("")?;
        }
    }
    say_totals(&overview["totals"])?;
    if overview["complete"] == false {
        say("(there was too much to look at: groups and queues may be more than shown)")?;
    }
    Ok(())
}

impl Status {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let overview = session.client.json(Request::get("overview", &[])).await?;
        session.print(&overview, say_overview)?;
        anyhow::ensure!(!self.check || overview["needs_attention"] == false, "something needs attention");
        Ok(())
    }
}
