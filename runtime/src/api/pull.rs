//! What the consumer of a `pull` destination asks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    request::Request,
    routes::{Answer, BodyLimit, Table},
    units::{observe, only_one},
};
use crate::{
    engine::{Engine, Failure, Landing},
    model::{
        Result, Span, Time,
        access::Need::Operate,
        view::{Detail, Page},
    },
    pipeline,
};

pub fn add_routes(table: &mut Table) {
    table.add("POST /v1/destinations/{name}/fetch?limit&lease&wait - Lease the heads of queues", Operate, fetch);
    table.add("POST /v1/destinations/{name}/commit - Finish a leased unit", Operate, commit).takes::<Commit>().body =
        BodyLimit::Request;
    table.add("POST /v1/destinations/{name}/back-out - Give a leased unit back", Operate, back_out).takes::<BackOut>();
    table.add("POST /v1/destinations/{name}/extend - Make a lease last longer", Operate, extend).takes::<Extend>();
}

async fn fetch(request: Request) -> Result<impl Answer> {
    /// A setting in the body would be a mistake that nobody noticed.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Empty {}
    let Empty {} = request.json()?;
    let (name, lease) = (request.required("name")?, request.optional("lease")?);
    let limit = if request.parameters.text("limit")?.is_some() { request.limit()? } else { 1 };
    let leased = request.tenant.wait(request.wait(Span(0))?, |engine| engine.fetch(&name, limit, lease)).await?;
    Ok(Page::whole(leased))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    lease: String,
    /// Becomes the unit's result.
    result: Option<Box<RawValue>>,
}

async fn commit(request: Request) -> Result<impl Answer> {
    let Commit { lease, result } = request.json()?;
    let results = format!("[{}]", result.as_deref().map_or("null", RawValue::get));
    let reply = result.as_deref().map(pipeline::document_of).unwrap_or_default();
    end_lease(&request, &lease, Landing::Taken { results: Some(results.into()), reply }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BackOut {
    lease: String,
    error: Option<String>,
    /// With `false` the unit fails, and waits for an operator.
    retry: Option<bool>,
    retry_after: Option<Span>,
}

async fn back_out(request: Request) -> Result<impl Answer> {
    let BackOut { lease, error, retry, retry_after } = request.json()?;
    let failure = Failure {
        retry: retry.unwrap_or(true),
        ..Failure::fail(error.as_deref().unwrap_or("the consumer backed out"))
    };
    end_lease(&request, &lease, Landing::Refused { failure, retry_after, may_have_arrived: false }).await
}

async fn end_lease(request: &Request, lease: &str, landing: Landing) -> Result<impl Answer + use<>> {
    let name = request.required("name")?;
    let end = |engine: &mut Engine| Ok(vec![engine.end_lease(&name, lease, landing)?]);
    observe(request, Span(0), Detail::Summary, end).await.map(only_one)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Extend {
    lease: String,
    /// From now. The destination's `timeout` if left out.
    by: Option<Span>,
}

#[derive(Serialize, JsonSchema)]
pub struct Extended {
    lease: String,
    lease_ends: Time,
}

async fn extend(request: Request) -> Result<impl Answer> {
    let (name, Extend { lease, by }) = (request.required("name")?, request.json()?);
    let lease_ends = request.tenant.execute(|engine| engine.extend_lease(&name, &lease, by)).await?;
    Ok(Extended { lease, lease_ends })
}
