//! Timers.

use super::{reply::Reply, request::Request, routes::Table};
use crate::{
    engine::{Engine, TimerAction},
    model::{
        Name, Result,
        access::Need::{Operate, Own, Read},
        view::{Detail, Page},
    },
};

pub fn add_routes(table: &mut Table) {
    table.add("GET /v1/timers", Read, list);
    table.add("GET /v1/timers/{name}", Read, show);
    table.add("PUT /v1/timers/{name}", Own, put);
    table.add("DELETE /v1/timers/{name}", Own, delete);
    for (name, action) in [("stop", TimerAction::Stop), ("start", TimerAction::Start), ("fire", TimerAction::Fire)] {
        table.add(&format!("POST /v1/timers/{{name}}/{name}"), Operate, move |request| act(request, action));
    }
}

async fn list(request: Request) -> Result<Reply> {
    Ok(Reply::json(&Page::whole(request.tenant.query(Engine::list_timers).await?)))
}

async fn show(request: Request) -> Result<Reply> {
    let name = request.required("name")?;
    Ok(Reply::json(&request.tenant.query(|engine| engine.timer_view(&name, Detail::Outcome)).await?))
}

async fn put(request: Request) -> Result<Reply> {
    let (name, actor) = (request.required("name")?, request.actor(None)?);
    request.tenant.execute(|engine| engine.put_timer(&name, request.json_text(), &actor)).await?;
    show(request).await
}

async fn delete(request: Request) -> Result<Reply> {
    let (name, actor): (Name, _) = (request.required("name")?, request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.delete_timer(&name, &actor)).await?;
    Ok(Reply::json(&serde_json::json!({"name": name, "deleted": true})))
}

async fn act(request: Request, action: TimerAction) -> Result<Reply> {
    let (name, actor) = (request.required("name")?, request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.act_on_timer(&name, action, &actor)).await?;
    show(request).await
}
