//! `tidegate log`.

use clap::Args;
use serde_json::{Value, json};

use super::output::{Limit, Session, items, say, text};
use crate::client::Request;

#[derive(Args)]
pub struct Log {
    /// Keep printing new entries
    #[arg(long, short)]
    follow: bool,
    /// Only what people did
    #[arg(long)]
    audit: bool,
    /// This or worse
    #[arg(long, value_parser = ["info", "warning", "error"])]
    level: Option<String>,
    /// Only this action, such as discard
    #[arg(long)]
    action: Option<String>,
    /// Only actions of this principal
    #[arg(long)]
    principal: Option<String>,
    /// Only about this unit
    #[arg(long)]
    tid: Option<String>,
    /// Only about these queues
    #[arg(long, short, value_name = "PATTERN")]
    queue: Option<String>,
    /// Only about this destination
    #[arg(long, short)]
    destination: Option<String>,
    /// Such as 2027-01-02T08:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only messages that hold this
    #[arg(long)]
    text: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

fn say_entry(entry: &Value) -> std::io::Result<()> {
    let reason =
        if entry["reason"].is_null() { String::new() } else { format!(" (reason: {})", text(&entry["reason"])) };
    say(format_args!("{}  {:7}  {}{reason}", text(&entry["at"]), text(&entry["level"]), text(&entry["message"])))
}

impl Log {
    /// Prints the latest entries, oldest first. When following, `--json` prints one entry to a line.
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let request = Request::get("log", &[])
            .flag("audit", self.audit)
            .query("level", self.level)
            .query("action", self.action)
            .query("principal", self.principal)
            .query("tid", self.tid)
            .query("queue", self.queue)
            .query("destination", self.destination)
            .query("since", self.since)
            .query("text", self.text);
        let (mut entries, next) = session.gather(request.clone(), self.limit).await?;
        entries.reverse();
        if !self.follow {
            return session.print(&json!({"items": entries, "next": next}), |_| entries.iter().try_for_each(say_entry));
        }
        let mut after = entries.last().map_or("0".into(), |entry| entry["id"].to_string());
        loop {
            entries.iter().try_for_each(|entry| session.print(entry, say_entry))?;
            let page = session.client.json(request.clone().query("after", [&after]).query("wait", ["20s"])).await?;
            (entries, after) = (items(&page["items"]).into(), text(&page["next"]));
        }
    }
}
