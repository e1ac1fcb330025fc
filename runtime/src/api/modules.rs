//! Modules, and the tables that they write.

use super::{
    reply::Reply,
    request::{Request, make_room_for_answer},
    routes::{Answer, Deleted},
};
use crate::model::{Name, Result, view::Page};

pub async fn list(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.tenant.query(|engine| engine.list_modules()).await?))
}

pub async fn show(request: Request) -> Result<impl Answer> {
    let name = request.required("name")?;
    request.tenant.query(|engine| engine.module_view(&name)).await
}

pub async fn upload(request: Request) -> Result<impl Answer> {
    let (name, force, actor) = (request.required("name")?, request.flag("force")?, request.actor(None)?);
    request.tenant.upload_module(&name, request.body.clone(), force, &actor).await
}

pub async fn change(request: Request) -> Result<impl Answer> {
    let (name, force, actor) = (request.required("name")?, request.flag("force")?, request.actor(None)?);
    request.tenant.change_module(&name, &request.json()?, force, &actor).await
}

pub async fn remove(request: Request) -> Result<impl Answer> {
    let name: Name = request.required("name")?;
    request.tenant.remove_module(&name, request.flag("force")?, &request.actor_with_reason()?).await?;
    Ok(Deleted::named(name))
}

pub async fn list_tables(request: Request) -> Result<impl Answer> {
    request.page(|engine, cursor, limit| engine.list_tables(cursor, limit)).await
}

pub async fn list_rows(request: Request) -> Result<impl Answer> {
    let (table, prefix) = (request.required("table")?, request.parameters.text("prefix")?.unwrap_or(""));
    request.page(|engine, cursor, limit| engine.list_rows(&table, prefix, cursor, limit)).await
}

pub async fn row(request: Request) -> Result<Reply> {
    let (table, key) = (request.required("table")?, request.parameters.text("key")?.unwrap_or(""));
    // A large row is counted before it waits to be durable.
    let (row, mut reservation) =
        (request.tenant.peek(|engine| engine.row(&table, key)), request.tenant.admit_request()?);
    make_room_for_answer(&mut reservation, row.as_ref().map_or(0, |row| row.len() as u64))?;
    request.tenant.query(|_| row).await.map(Reply::bytes)
}
