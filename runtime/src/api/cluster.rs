//! The nodes of a system.

use super::{reply::Reply, request::Request, routes::Table};
use crate::model::{Result, access::Need};

pub fn add_routes(table: &mut Table) {
    table.add("GET /v1/cluster", Need::Administer, show).is_local = true;
}

async fn show(request: Request) -> Result<Reply> {
    Ok(Reply::json(&request.node.cluster_view().await?))
}
