//! `tidegate cluster`.

use clap::Args;

use super::output::{Columns, Session, items, say, table, text};
use crate::client::Request;

const COLUMNS: &Columns = &[
    ("NODE", "/id"),
    ("URL", "/url"),
    ("STATUS", "/status"),
    ("VERSION", "/version"),
    ("STARTED", "/started_at"),
    ("COUNT", "/count"),
    ("TENANTS", "/tenants"),
];

#[derive(Args)]
pub struct Cluster {}

impl Cluster {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let for_people = |cluster: &serde_json::Value| {
            let mut nodes = items(&cluster["nodes"]).to_vec();
            // A long list of tenants is cut short in its cell.
            nodes.iter_mut().for_each(|node| node["count"] = items(&node["tenants"]).len().into());
            table(&nodes, COLUMNS)?;
            match text(&cluster["unassigned"]) {
                none if none.is_empty() => Ok(()),
                tenants => say(format_args!("Between nodes: {tenants}")),
            }
        };
        session.ask(Request::get("cluster", &[]), for_people).await
    }
}
