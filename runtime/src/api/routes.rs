//! The table of requests: for each its method and path, what it needs of a token, what it takes and gives, and its
//! handler. The gate checks requests against it, and the OpenAPI document is made from it.

mod answer;
mod openapi;
mod parameters;
mod setup;
mod work;

use std::pin::Pin;

use futures_util::TryFutureExt;
use hyper::{Method, StatusCode};
use schemars::{JsonSchema, SchemaGenerator};

pub(super) use self::{
    answer::{Answer, Content, Created, Deleted},
    parameters::{IDEMPOTENCY_KEY, TRACEPARENT},
};
use super::{reply::Reply, request::Request};
use crate::model::{Result, access::Need, limits::Limits};

type Handler = Box<dyn Fn(Request) -> Pin<Box<dyn Future<Output = Result<Reply>> + Send>> + Send + Sync>;

pub struct Route {
    pub method: Method,
    pub path: String,
    pub need: Need,
    /// It is about the node that was asked, and is never passed on to the tenant's owner.
    pub is_local: bool,
    pub(super) query: Vec<String>,
    pub(super) body: BodyLimit,
    pub(super) handler: Handler,
    summary: String,
    takes: Vec<Content>,
    gives: Option<Content>,
    status: StatusCode,
    /// Each with its meaning.
    headers: &'static [(&'static str, &'static str)],
    stores_units: bool,
}

impl Route {
    /// A body of this kind, besides any that it takes already.
    pub(super) fn takes_content(&mut self, content: Content) -> &mut Self {
        self.takes.push(content);
        self
    }

    pub(super) fn takes<T: JsonSchema>(&mut self) -> &mut Self {
        self.takes_content(Content::json::<T>())
    }

    pub(super) fn takes_changes_to<T: JsonSchema>(&mut self) -> &mut Self {
        self.takes_content(Content::Changes(SchemaGenerator::subschema_for::<T>))
    }

    /// For a handler that makes its own [`Reply`].
    pub(super) fn gives<T: JsonSchema>(&mut self) -> &mut Self {
        self.gives = Some(Content::json::<T>());
        self
    }

    pub(super) fn gives_bytes(&mut self, media_type: &'static str) -> &mut Self {
        self.gives = Some(Content::Bytes(media_type));
        self
    }

    /// It answers 202 while they are not finished.
    pub(super) fn stores_units(&mut self, headers: &'static [(&'static str, &'static str)]) -> &mut Self {
        (self.stores_units, self.headers, self.body) = (true, headers, BodyLimit::Request);
        self
    }
}

#[derive(Clone, Copy)]
pub(super) enum BodyLimit {
    Request,
    Module,
    /// A unit as large as a request, in Base64 and with others.
    Exchange,
    Settings,
}

impl BodyLimit {
    pub fn of(self, limits: &Limits) -> (&'static str, u64) {
        match self {
            Self::Request => ("the limit `request_body`", limits.request_body.0),
            Self::Module => ("the limit `module`", limits.module.0),
            Self::Exchange => ("twice the limit `request_body`", 2 * limits.request_body.0),
            Self::Settings => ("the limit for settings", 256 << 10),
        }
    }
}

#[derive(Default)]
pub(super) struct Table(Vec<Route>);

impl Table {
    /// `line` is `METHOD /path?parameter&parameter - Summary`.
    pub fn add<A: Answer + 'static, F>(
        &mut self,
        line: &str,
        need: Need,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> &mut Route
    where
        F: Future<Output = Result<A>> + Send + 'static,
    {
        let (line, summary) = line.split_once(" - ").unwrap_or((line, ""));
        let (method, target) = line.split_once(' ').expect("a method and a path");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        self.0.push(Route {
            method: method.parse().expect("a method"),
            path: path.into(),
            need,
            is_local: false,
            query: query.split_terminator('&').map(Into::into).collect(),
            body: BodyLimit::Settings,
            handler: Box::new(move |request| Box::pin(handler(request).map_ok(A::into_reply))),
            summary: summary.into(),
            takes: Vec::new(),
            gives: A::content(),
            status: A::STATUS,
            headers: &[],
            stores_units: false,
        });
        self.0.last_mut().expect("it was just added")
    }
}

/// All but `GET /healthz`, which needs no token.
pub fn routes() -> Vec<Route> {
    let mut table = Table::default();
    for add_routes in [
        work::add_units,
        work::add_queues,
        work::add_schedulers,
        super::pull::add_routes,
        super::pipelines::add_routes,
        super::timers::add_routes,
        setup::add_modules,
        setup::add_tenants,
        super::overview::add_routes,
        super::cluster::add_routes,
        super::backups::add_routes,
        openapi::add_routes,
    ] {
        add_routes(&mut table);
    }
    table.0
}
