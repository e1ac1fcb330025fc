//! The state of a tenant at a glance, and who is asking.

mod metrics;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    request::Request,
    routes::{Answer, Table},
};
use crate::{
    engine::{Engine, overview::Census},
    model::{
        Name, Principal, Result,
        access::{Need, Role},
    },
};

pub fn add_routes(table: &mut Table) {
    let started_at = crate::node::now();
    table.add("GET /v1/whoami - Show whose token this is", Need::Token, whoami);
    table.add("GET /v1/overview - Show what needs attention", Need::Read, overview);
    table.add("GET /v1/overview/series - Show the last half hour's throughput and backlog", Need::Read, series);
    let scrape = move |request| metrics::scrape(request, started_at);
    let line = "GET /metrics - Give this node's metrics to Prometheus";
    table.add(line, Need::Read, scrape).gives_bytes("application/openmetrics-text").is_local = true;
}

#[derive(Serialize, JsonSchema)]
struct Identity {
    principal: Principal,
    role: Role,
    /// The one that the request acts in.
    tenant: Name,
    system: Name,
    version: &'static str,
}

async fn whoami(request: Request) -> Result<impl Answer> {
    Ok(Identity {
        principal: request.token.rights.principal.clone(),
        role: request.token.rights.role,
        tenant: request.tenant.name.clone(),
        system: request.node.services.config.name.clone(),
        version: env!("CARGO_PKG_VERSION"),
    })
}

/// Repeats `stretch` while it has more to do, and lets other commands and requests in between.
pub async fn work_through(request: &Request, mut stretch: impl FnMut(&Engine) -> Result<bool>) -> Result<()> {
    while request.tenant.peek(&mut stretch)? {
        tokio::task::yield_now().await;
    }
    Ok(())
}

async fn overview(request: Request) -> Result<impl Answer> {
    let mut census = Census::new()?;
    work_through(&request, |engine| engine.take_census(&mut census)).await?;
    request.tenant.execute(|engine| engine.overview(census)).await
}

async fn series(request: Request) -> Result<impl Answer> {
    request.tenant.execute(Engine::series).await
}
