//! Timers.

use super::{
    request::{Reason, Request},
    routes::{Answer, Deleted, Table},
};
use crate::{
    engine::{Engine, TimerAction},
    model::{
        Name, Result,
        access::Need::{Operate, Own, Read},
        view::{Detail, Page},
    },
    pipeline::timer::Timer,
};

pub fn add_routes(table: &mut Table) {
    table.add("GET /v1/timers - List the timers", Read, list);
    table.add("GET /v1/timers/{name} - Show a timer and its last result", Read, show);
    table.add("PUT /v1/timers/{name} - Set a timer", Own, put).takes::<Timer>();
    table.add("DELETE /v1/timers/{name} - Delete a timer", Own, delete).takes::<Reason>();
    for (rest, action) in [
        ("stop - Stop a timer", TimerAction::Stop),
        ("start - Start a stopped timer", TimerAction::Start),
        ("fire - Fire a timer now", TimerAction::Fire),
    ] {
        let line = format!("POST /v1/timers/{{name}}/{rest}");
        table.add(&line, Operate, move |request| act(request, action)).takes::<Reason>();
    }
}

async fn list(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.tenant.query(Engine::list_timers).await?))
}

async fn show(request: Request) -> Result<impl Answer> {
    let name = request.required("name")?;
    request.tenant.query(|engine| engine.timer_view(&name, Detail::Outcome)).await
}

async fn put(request: Request) -> Result<impl Answer> {
    let (name, actor) = (request.required("name")?, request.actor(None)?);
    request.tenant.execute(|engine| engine.put_timer(&name, request.json_text(), &actor)).await?;
    show(request).await
}

async fn delete(request: Request) -> Result<impl Answer> {
    let (name, actor): (Name, _) = (request.required("name")?, request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.delete_timer(&name, &actor)).await?;
    Ok(Deleted::named(name))
}

async fn act(request: Request, action: TimerAction) -> Result<impl Answer> {
    let (name, actor) = (request.required("name")?, request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.act_on_timer(&name, action, &actor)).await?;
    show(request).await
}
