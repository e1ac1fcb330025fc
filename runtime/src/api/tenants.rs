//! Tenants, their settings and tokens, and the system as a whole.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    request::Request,
    routes::{Answer, Created, Deleted},
};
use crate::{
    model::{
        Code, Name, Result, Time,
        access::{Rights, Token},
        limits::Limits,
        log::Entry,
        settings::patched,
        tenant::Terms,
        text::from_json,
        view::Page,
    },
    node::Tenant,
};

/// The catalogue has no log of its own.
async fn audit(request: &Request, tenant: &Tenant, action: &str, done: String) -> Result<()> {
    let actor = request.actor(None)?;
    tenant.execute(|engine| engine.audit(&actor, action, done, Entry::default())).await
}

pub async fn list(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.node.tenants().iter().map(|tenant| request.node.tenant_view(tenant))))
}

pub async fn show(request: Request) -> Result<impl Answer> {
    Ok(request.node.tenant_view(&request.tenant))
}

/// What [`create`] reads: a name, and any of the terms.
pub fn new_tenant_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = Terms::json_schema(generator);
    schema.ensure_object()["properties"]["name"] = Name::json_schema(generator).to_value();
    schema.insert("required".into(), ["name"].into());
    schema
}

/// With an owner's token.
#[derive(Serialize, JsonSchema)]
pub struct NewTenant {
    name: Name,
    token: Option<String>,
}

pub async fn create(request: Request) -> Result<impl Answer> {
    let mut fields: Map<String, Value> = request.json()?;
    let name = fields.remove("name").ok_or_else(|| Code::BadRequest.because("missing field `name`"))?;
    let name: Name = from_json(name.to_string().as_bytes())?;
    let terms = patched(&Terms::standard(), Value::Object(fields).to_string().as_bytes())?;
    let token = request.node.create_tenant(&name, terms).await?;
    audit(&request, &request.tenant, "create", format!("created the tenant {name}")).await?;
    Ok(Created(NewTenant { name, token }))
}

pub async fn change(request: Request) -> Result<impl Answer> {
    let tenant = request.node.change_tenant(&request.tenant.name, request.json_text()).await?;
    let change = Value::Object(request.json()?);
    audit(&request, &tenant, "configure", format!("changed the tenant {}: {change}", tenant.name)).await?;
    show(request).await
}

pub async fn delete(request: Request) -> Result<impl Answer> {
    let (name, actor) = (&request.tenant.name, request.actor_with_reason()?);
    request.node.delete_tenant(name).await?;
    let done = format!("deleted the tenant {name}");
    request
        .node
        .tenant(&Name::DEFAULT_TENANT)?
        .execute(|engine| engine.audit(&actor, "delete", done, Entry::default()))
        .await?;
    Ok(Deleted::named(name.clone()))
}

pub async fn usage(request: Request) -> Result<impl Answer> {
    request.tenant.execute(|engine| Ok(engine.usage())).await
}

pub async fn settings(request: Request) -> Result<impl Answer> {
    request.tenant.query(|engine| Ok(engine.settings().clone())).await
}

pub async fn change_settings(request: Request) -> Result<impl Answer> {
    let actor = request.actor(None)?;
    request.tenant.execute(|engine| engine.change_settings(request.json_text(), &actor)).await?;
    settings(request).await
}

#[derive(Serialize, JsonSchema)]
struct TokenView {
    id: String,
    /// Shown once.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    created_at: Time,
    #[serde(flatten)]
    rights: Rights,
}

fn token_view(token: &Token, secret: Option<String>) -> TokenView {
    TokenView { id: token.id.clone(), token: secret, created_at: token.created_at, rights: token.rights.clone() }
}

pub async fn list_tokens(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.node.tokens(&request.tenant.name).iter().map(|token| token_view(token, None))))
}

pub async fn create_token(request: Request) -> Result<impl Answer> {
    let (token, secret) =
        request.node.create_token(&request.tenant, request.json()?, request.token.rights.role).await?;
    let Rights { principal, role, .. } = &token.rights;
    audit(&request, &request.tenant, "create", format!("made the token {} for {principal} as {role}", token.id))
        .await?;
    Ok(Created(token_view(&token, Some(secret))))
}

#[derive(Serialize, JsonSchema)]
pub struct Revoked {
    id: String,
    revoked: bool,
}

pub async fn revoke_token(request: Request) -> Result<impl Answer> {
    let id: String = request.required("id")?;
    let token = request.node.revoke_token(&request.tenant.name, &id, request.token.rights.role).await?;
    audit(&request, &request.tenant, "revoke", format!("revoked the token {id} of {}", token.rights.principal)).await?;
    Ok(Revoked { id, revoked: true })
}

#[derive(Serialize, JsonSchema)]
pub struct System {
    name: Name,
    version: &'static str,
    workers: usize,
    checkpoints: u64,
    limits: Limits,
}

pub async fn system(request: Request) -> Result<impl Answer> {
    let (node, config) = (&request.node, &request.node.services.config);
    let (version, checkpoints) = (env!("CARGO_PKG_VERSION"), node.checkpoints_finished());
    Ok(System {
        name: config.name.clone(),
        version,
        workers: config.workers,
        checkpoints,
        limits: config.limits.clone(),
    })
}

pub async fn checkpoint(request: Request) -> Result<impl Answer> {
    request.node.checkpoint().await?;
    system(request).await
}
