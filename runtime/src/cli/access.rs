//! `tidegate tenant`, `token` and `settings`.

use anyhow::ensure;
use clap::Subcommand;
use hyper::Method;
use serde_json::{Value, json};

use super::{
    input::Settings,
    output::{Session, items, say, text},
};
use crate::client::Request;

pub async fn settings(session: &mut Session, change: Settings) -> anyhow::Result<()> {
    let request = if change.settings.is_empty() {
        Request::get("settings", &[])
    } else {
        Request::new(Method::PATCH, "settings", &[]).json(&change.to_json()?)
    };
    session.show(request).await
}

#[derive(Subcommand)]
#[command(after_help = "Settings: max_bytes, max_backlog, max_running, max_requests_per_second, weight")]
pub enum Tenant {
    /// Create a tenant, and print its owner's token
    Create {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the tenants
    List,
    /// Show a tenant's quotas and grants
    Show { name: String },
    /// Show what a tenant stores and has waiting; by default the token's own
    Usage { name: Option<String> },
    /// Change a tenant's quotas
    Set {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Let a tenant reach a host, or a folder on the server
    Grant {
        name: String,
        /// Such as api.example.com, '*.example.com:443 POST,PUT', 10.1.0.0/16 or /srv/exchange
        #[arg(value_name = "HOST_OR_FOLDER")]
        host: String,
    },
    /// Take a grant back
    Ungrant { name: String, host: String },
    /// Stop a tenant's units and refuse its tokens
    Suspend { name: String },
    /// End a suspension
    Resume { name: String },
    /// Delete a tenant with all its data
    Delete {
        name: String,
        /// Confirms that this cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
}

/// The secret alone goes to stdout, for `$(…)`.
fn say_secret(answer: &Value) -> std::io::Result<()> {
    eprintln!("This token is not shown again:");
    say(text(&answer["token"]))
}

fn tenant(method: Method, name: &str) -> Request {
    Request::new(method, "tenants/{}", &[name])
}

async fn change_grants(session: &mut Session, name: &str, host: &str, is_granted: bool) -> anyhow::Result<()> {
    let before = session.client.json(tenant(Method::GET, name)).await?;
    let kind = if host.starts_with('/') { "folders" } else { "hosts" };
    let mut grants: Vec<_> = items(&before[kind]).iter().filter(|grant| *grant != host).cloned().collect();
    ensure!(is_granted || grants.len() < items(&before[kind]).len(), "`{name}` has no grant `{host}`");
    grants.extend(is_granted.then(|| json!(host)));
    session.show(tenant(Method::PATCH, name).json(&json!({kind: grants}))).await
}

impl Tenant {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        match self {
            Self::Create { name, settings } => {
                let mut body = settings.to_json()?;
                body["name"] = json!(name);
                session.ask(Request::post("tenants", &[]).json(&body), say_secret).await
            }
            Self::List => {
                let columns = [
                    ("NAME", "/name"),
                    ("SUSPENDED", "/suspended"),
                    ("WEIGHT", "/weight"),
                    ("MAX BYTES", "/max_bytes"),
                    ("MAX BACKLOG", "/max_backlog"),
                    ("HOSTS", "/hosts"),
                    ("FOLDERS", "/folders"),
                ];
                session.list(Request::get("tenants", &[]), None, &columns).await
            }
            Self::Show { name } => session.show(tenant(Method::GET, &name)).await,
            Self::Usage { name: Some(name) } => session.show(Request::get("tenants/{}/usage", &[&name])).await,
            Self::Usage { name: None } => session.show(Request::get("usage", &[])).await,
            Self::Set { name, settings } => session.show(tenant(Method::PATCH, &name).json(&settings.to_json()?)).await,
            Self::Grant { name, host } => change_grants(session, &name, &host, true).await,
            Self::Ungrant { name, host } => change_grants(session, &name, &host, false).await,
            Self::Suspend { name } => {
                session.show(tenant(Method::PATCH, &name).json(&json!({"suspended": true}))).await
            }
            Self::Resume { name } => {
                session.show(tenant(Method::PATCH, &name).json(&json!({"suspended": false}))).await
            }
            Self::Delete { name, .. } => session.show(tenant(Method::DELETE, &name)).await,
        }
    }
}

#[derive(Subcommand)]
pub enum Token {
    /// Make a token, and print it once
    Create {
        /// Who holds it
        principal: String,
        #[arg(long, value_parser = ["caller", "viewer", "operator", "owner", "admin"])]
        role: String,
        /// Limit a caller to these functions
        #[arg(long, value_name = "PATTERN")]
        function: Option<Vec<String>>,
        /// Limit a caller to these queues
        #[arg(long, value_name = "PATTERN")]
        queue: Option<Vec<String>>,
        /// Limit a caller to these destinations
        #[arg(long, value_name = "PATTERN")]
        destination: Option<Vec<String>>,
        /// Limit a caller to sending documents to these pipelines, and to the functions named
        #[arg(long, value_name = "PATTERN")]
        pipeline: Option<Vec<String>>,
        /// Deny a caller `hold` and `hold_inbound`
        #[arg(long)]
        deny_hold: bool,
        /// Deny a caller `not_before` and `delay`
        #[arg(long)]
        deny_not_before: bool,
    },
    /// List the tenant's tokens
    List,
    /// Revoke a token by its id
    Revoke { id: String },
}

impl Token {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        match self {
            Self::Create { principal, role, function, queue, destination, pipeline, deny_hold, deny_not_before } => {
                let rights = json!({
                    "principal": principal, "role": role, "functions": function, "queues": queue, "destinations": destination,
                    "pipelines": pipeline, "deny_hold": deny_hold, "deny_not_before": deny_not_before,
                });
                session.ask(Request::post("tokens", &[]).json(&rights), say_secret).await
            }
            Self::List => {
                let columns = [
                    ("ID", "/id"),
                    ("PRINCIPAL", "/principal"),
                    ("ROLE", "/role"),
                    ("CREATED", "/created_at"),
                    ("FUNCTIONS", "/functions"),
                    ("QUEUES", "/queues"),
                    ("DESTINATIONS", "/destinations"),
                    ("PIPELINES", "/pipelines"),
                ];
                session.list(Request::get("tokens", &[]), None, &columns).await
            }
            Self::Revoke { id } => session.show(Request::new(Method::DELETE, "tokens/{}", &[&id])).await,
        }
    }
}
