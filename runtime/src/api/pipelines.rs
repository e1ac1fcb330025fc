//! Pipelines, their steps and their documents.

use std::time::Instant;

use hyper::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    reply::Reply,
    request::{Reason, Request},
    routes::{Answer, BodyLimit, Content, Deleted, IDEMPOTENCY_KEY, TRACEPARENT, Table},
    units::observe,
};
use crate::{
    engine::{Engine, StepAction, Submitted},
    model::{
        Code, Name, Result, Span, Tid,
        access::{
            Need::{Operate, Own, Read, ReadUnits, Submit},
            Role,
        },
        error::refuse,
        unit::{Place, Status},
        view::{Detail, Page, UnitView},
    },
    pipeline::Files,
};

pub fn add_routes(table: &mut Table) {
    table.add("GET /v1/pipelines - List the pipelines", Read, list);
    table.add("GET /v1/pipelines/{name} - Show a pipeline with its TOML and files", Read, show);
    let save = table.add("PUT /v1/pipelines/{name} - Save a pipeline", Own, put);
    save.takes::<Upload>().takes_content(Content::Bytes("application/toml")).body = BodyLimit::Request;
    table.add("DELETE /v1/pipelines/{name} - Delete a pipeline", Own, delete).takes::<Reason>();
    let post = table.add("POST /v1/pipelines/{name}/documents?wait - Send a document through", Submit, post_document);
    post.takes_content(Content::ANY_BYTES).gives::<Receipt>().stores_units(&[IDEMPOTENCY_KEY, TRACEPARENT]);
    table.add("GET /v1/pipelines/{name}/documents/{tid} - Show a document's way through the steps", ReadUnits, trail);
    for (rest, action) in [
        ("stop - Stop a step", StepAction::Stop),
        ("start - Start a stopped step", StepAction::Start),
        ("step?count - Let the oldest documents of a stopped step through", StepAction::Step(1)),
    ] {
        let line = format!("POST /v1/pipelines/{{name}}/steps/{{step}}/{rest}");
        table.add(&line, Operate, move |request| act(request, action)).takes::<Reason>();
    }
}

async fn list(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.tenant.query(Engine::list_pipelines).await?))
}

async fn answer_with_pipeline(request: &Request, with_text: bool) -> Result<impl Answer + use<>> {
    let name = request.required("name")?;
    request.tenant.query(|engine| engine.pipeline_view(&name, with_text)).await
}

async fn show(request: Request) -> Result<impl Answer> {
    answer_with_pipeline(&request, true).await
}

/// A body that is not JSON is the TOML alone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    toml: String,
    /// If left out, the pipeline keeps those that it has.
    files: Option<Files>,
}

async fn put(request: Request) -> Result<impl Answer> {
    let Upload { toml, files } = match crate::document::text::decode(&request.body, None) {
        _ if request.says_json() => request.json()?,
        Ok(toml) => Upload { toml: toml.into(), files: None },
        Err(why) => refuse!(BadRequest, "{why}"),
    };
    let (name, by_admin) = (request.required("name")?, request.token.rights.role == Role::Admin);
    request.tenant.put_pipeline(&name, toml, files, by_admin, &request.actor(None)?).await?;
    answer_with_pipeline(&request, false).await
}

async fn delete(request: Request) -> Result<impl Answer> {
    let (name, actor): (Name, _) = (request.required("name")?, request.actor_with_reason()?);
    request.tenant.delete_pipeline(&name, &actor).await?;
    Ok(Deleted::named(name))
}

async fn act(request: Request, action: StepAction) -> Result<impl Answer> {
    let place = Place { pipeline: request.required("name")?, step: request.required("step")? };
    let (action, actor) = (request.optional("count")?.map_or(action, StepAction::Step), request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.act_on_step(&place, action, &actor)).await?;
    answer_with_pipeline(&request, false).await
}

async fn trail(request: Request) -> Result<impl Answer> {
    let (name, tid, only) = (request.required("name")?, request.required("tid")?, request.token.rights.sees_only());
    request.tenant.query(|engine| engine.trail(&name, &tid, only)).await
}

#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    /// Of the first document.
    tid: Tid,
    /// `done` once all have passed every step. `null` for a repeat whose history has expired, and with it the way to its
    /// later steps.
    status: Option<Status>,
    /// All of them have come before.
    duplicate: bool,
    /// More than one for a file of several IDocs.
    documents: Vec<Document>,
}

#[derive(Serialize, JsonSchema)]
struct Document {
    tid: Tid,
    duplicate: bool,
}

async fn post_document(request: Request) -> Result<Reply> {
    let Request { tenant, token, node, .. } = &request;
    let (name, tid, wait) = (request.required("name")?, request.idempotency_key()?, request.wait(Span(0))?);
    token.rights.permit_pipeline(&name)?;
    let pipeline = match tenant.peek(|engine| engine.pipelines().get(&name).cloned()) {
        Ok(pipeline) => pipeline,
        Err(_) => tenant.query(|engine| engine.pipelines().get(&name).cloned()).await?,
    };
    let mut units = request.with_body(|| pipeline.take(request.body.clone(), tid, &node.services.limits))?;
    let trace = request.trace();
    units.iter_mut().for_each(|unit| unit.draft.trace = trace);
    node.services.check_space()?;
    tenant.prefetch(&units).await;
    tenant.room_to_write().await;
    let began = Instant::now();
    let submit = |engine: &mut Engine| request.with_body(|| engine.submit(units, &token.rights.principal));
    let first = observe(&request, wait, Detail::Summary, submit).await?;
    let documents: Vec<_> =
        first.iter().map(|unit| Document { tid: unit.tid.clone(), duplicate: unit.duplicate }).collect();
    let is_known = first.iter().all(|unit| unit.record.is_some());
    let last = follow(&request, first, || Span(wait.0.saturating_sub(began.elapsed().as_millis() as u64))).await?;
    if let Some(failed) = last.iter().find(|unit| unit.status == Status::Failed).filter(|_| wait > Span(0)) {
        let error = failed.record.as_ref().and_then(|record| record.error.as_deref()).unwrap_or_default();
        let message = format!(
            "the document is stored, and its unit `{}` has failed and waits for an operator: {error}",
            failed.tid
        );
        return Ok(Reply::problem(&Code::UnitFailed.because(message), Some(std::slice::from_ref(failed))));
    }
    let status = Some(Status::most_urgent(last.iter().map(|unit| unit.status)))
        .filter(|status| is_known || *status != Status::Done);
    let (tid, duplicate) = (documents[0].tid.clone(), documents.iter().all(|document| document.duplicate));
    let reply = Reply::json(&Receipt { tid, status, duplicate, documents });
    Ok(if status == Some(Status::Done) { reply } else { reply.with_status(StatusCode::ACCEPTED) })
}

/// Goes from step to step with the documents while all of them succeed, and returns the units where that ends.
async fn follow(request: &Request, mut units: Vec<UnitView>, time_left: impl Fn() -> Span) -> Result<Vec<UnitView>> {
    while !units.is_empty() && units.iter().all(|unit| unit.status.is_success()) {
        let next = |engine: &mut Engine| Ok(engine.steps_after(&units)?.into_iter().map(Submitted::Repeat).collect());
        units = observe(request, time_left(), Detail::Summary, next).await?;
    }
    Ok(units)
}
