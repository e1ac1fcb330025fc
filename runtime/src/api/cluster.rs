//! The nodes of a system.

use super::{
    request::Request,
    routes::{Answer, Table},
};
use crate::model::{Result, access::Need};

pub fn add_routes(table: &mut Table) {
    table.add("GET /v1/cluster - List the nodes and their tenants", Need::Administer, show).is_local = true;
}

async fn show(request: Request) -> Result<impl Answer> {
    request.node.cluster_view().await
}
