//! Registrations, destinations, and the systems that send to this one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    request::Request,
    routes::{Answer, Deleted},
};
use crate::{
    delivery,
    engine::{Rest, Switch},
    model::{
        Name, Pattern, Result,
        access::{Need, Role},
        error::refuse,
        log::Actor,
        view::Page,
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    reason: Option<String>,
    activate: Option<bool>,
}

fn read_switch(request: &Request, switch: Switch) -> Result<(Switch, Actor)> {
    let Options { reason, activate } = request.json()?;
    let switch = match (switch, activate.or(request.optional("activate")?)) {
        (Switch::Register { .. }, Some(activate)) => Switch::Register { activate },
        (_, Some(_)) => refuse!(BadRequest, "`activate` is for `register` alone"),
        (switch, None) => switch,
    };
    Ok((switch, request.actor(reason)?))
}

pub async fn list_registrations(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.tenant.query(|engine| engine.list_registrations()).await?))
}

pub async fn show_registration(request: Request) -> Result<impl Answer> {
    let pattern = request.required("pattern")?;
    request.tenant.query(|engine| engine.registration_view(&pattern)).await
}

pub async fn put_registration(request: Request, rest: Rest) -> Result<impl Answer> {
    let (pattern, actor, by_owner) =
        (request.required("pattern")?, request.actor(None)?, request.token.rights.role.meets(Need::Own));
    request
        .tenant
        .execute(|engine| engine.put_registration(&pattern, request.json_text(), rest, by_owner, &actor))
        .await?;
    show_registration(request).await
}

pub async fn switch_registration(request: Request, switch: Switch) -> Result<impl Answer> {
    let (pattern, (switch, actor)) = (request.required("pattern")?, read_switch(&request, switch)?);
    request.tenant.execute(|engine| engine.switch_registration(&pattern, switch, &actor)).await?;
    show_registration(request).await
}

#[derive(Serialize, JsonSchema)]
pub struct DeletedRegistration {
    pattern: Pattern,
    deleted: bool,
}

pub async fn delete_registration(request: Request) -> Result<impl Answer> {
    let (pattern, actor): (Pattern, _) = (request.required("pattern")?, request.actor_with_reason()?);
    let by_owner = request.token.rights.role.meets(Need::Own);
    request.tenant.execute(|engine| engine.delete_registration(&pattern, by_owner, &actor)).await?;
    Ok(DeletedRegistration { pattern, deleted: true })
}

pub async fn list_destinations(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.tenant.query(|engine| engine.list_destinations()).await?))
}

pub async fn show_destination(request: Request) -> Result<impl Answer> {
    let name = request.required("name")?;
    request.tenant.query(|engine| engine.destination_view(&name)).await
}

pub async fn put_destination(request: Request, rest: Rest) -> Result<impl Answer> {
    let (name, actor, by_admin) =
        (request.required("name")?, request.actor(None)?, request.token.rights.role == Role::Admin);
    let (settings, moves) =
        request.tenant.query(|engine| engine.plan_destination(&name, request.json_text(), rest)).await?;
    delivery::check(&settings)?;
    // This gives the refusal early. What counts is the check at each delivery.
    if moves && !by_admin {
        delivery::check_grant(&settings, &request.tenant.terms()).await?;
    }
    request.tenant.execute(|engine| engine.put_destination(&name, request.json_text(), rest, by_admin, &actor)).await?;
    show_destination(request).await
}

pub async fn switch_destination(request: Request, switch: Switch) -> Result<impl Answer> {
    let (name, (switch, actor)) = (request.required("name")?, read_switch(&request, switch)?);
    request.tenant.execute(|engine| engine.switch_destination(&name, switch, &actor)).await?;
    show_destination(request).await
}

pub async fn accept_destination(request: Request) -> Result<impl Answer> {
    let (name, actor) = (request.required("name")?, request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.accept_destination(&name, &actor)).await?;
    show_destination(request).await
}

pub async fn test_destination(request: Request) -> Result<impl Answer> {
    request.tenant.test_destination(&request.required("name")?).await
}

pub async fn delete_destination(request: Request) -> Result<impl Answer> {
    let (name, actor): (Name, _) = (request.required("name")?, request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.delete_destination(&name, &actor)).await?;
    Ok(Deleted::named(name))
}

pub async fn list_senders(request: Request) -> Result<impl Answer> {
    request.page(|engine, cursor, limit| engine.list_senders(cursor, limit)).await
}

#[derive(Serialize, JsonSchema)]
pub struct AcceptedSender {
    number: u64,
    stopped: bool,
}

pub async fn accept_sender(request: Request) -> Result<impl Answer> {
    let (number, actor): (u64, _) = (request.required("number")?, request.actor_with_reason()?);
    request.tenant.execute(|engine| engine.accept_sender(number, &actor)).await?;
    Ok(AcceptedSender { number, stopped: false })
}
