//! `tidegate timer`.

use clap::Subcommand;
use hyper::Method;
use serde_json::json;

use super::{
    input::Settings,
    output::{Columns, Session, table},
    schedulers::Named,
};
use crate::client::Request;

const COLUMNS: &Columns = &[
    ("NAME", "/name"),
    ("CRON", "/cron"),
    ("ZONE", "/time_zone"),
    ("EVERY", "/every"),
    ("AT", "/at"),
    ("STOPPED", "/stopped"),
    ("NEXT", "/next_at"),
    ("LAST", "/last/at"),
    ("STATUS", "/last/status"),
    ("RETRIED", "/last/retried"),
    ("ERROR", "/last/error"),
];

#[derive(Subcommand)]
#[command(after_help = "Settings: one of cron (with time_zone), every and at; and a unit or a sweep, as JSON")]
pub enum Timer {
    /// List them with their next tick and last result
    List,
    /// Show one
    Show { name: String },
    /// Create one, or replace its settings
    Set {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Let its ticks pass
    Stop(Named),
    /// Let it fire again from its next tick on
    Start(Named),
    /// Fire it now, beside its ticks
    Fire(Named),
    /// Delete one
    Delete(Named),
}

impl Timer {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let request = |method, path, Named { name, reason }| {
            Request::new(method, path, &[&name]).json(&json!({"reason": reason.reason}))
        };
        let change = match self {
            Self::List => return session.list(Request::get("timers", &[]), None, COLUMNS).await,
            Self::Show { name } => return session.show(Request::get("timers/{}", &[&name])).await,
            Self::Delete(named) => return session.show(request(Method::DELETE, "timers/{}", named)).await,
            Self::Set { name, settings } => Request::new(Method::PUT, "timers/{}", &[&name]).json(&settings.to_json()?),
            Self::Stop(named) => request(Method::POST, "timers/{}/stop", named),
            Self::Start(named) => request(Method::POST, "timers/{}/start", named),
            Self::Fire(named) => request(Method::POST, "timers/{}/fire", named),
        };
        let timer = session.client.json(change).await?;
        session.print(&timer, |timer| table(std::slice::from_ref(timer), COLUMNS))
    }
}
