//! The one way in. Each request is checked here for its token, role, tenant, quotas, parameters and size, and only
//! then reaches its handler, which is given the tenant and never chooses one.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Either};
use hyper::{
    Method,
    body::{Body, Incoming},
    header,
    http::request::Parts,
};
use tokio::time::{Instant, timeout_at};

use super::{
    connections::Connection,
    forward::{Peers, Reached},
    reply::{Reply, Response},
    request::{Parameters, Request, make_room_for_answer},
    routes::{Route, routes},
};
use crate::{
    budget::Reservation,
    model::{
        Code, Name, Result,
        access::{Need, Role, Token},
        error::refuse,
        text::shorten,
    },
    node::{Node, Tenant},
};

/// A body that comes more slowly than this, after `request_timeout`, is given up.
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
/// Lets the sender of a refused body finish, since many clients read no answer before they have.
const DRAIN_FOR: Duration = Duration::from_secs(5);
/// Smaller bodies and answers are within what every request is counted for.
const SMALL: u64 = 64 << 10;

pub struct Gate {
    node: Arc<Node>,
    router: matchit::Router<Vec<Route>>,
    peers: Peers,
}

struct Caller {
    tenant: Arc<Tenant>,
    token: Arc<Token>,
}

impl Caller {
    fn check_terms(&self, route: &Route) -> Result<()> {
        let Self { tenant, token } = self;
        let terms = tenant.terms();
        if terms.suspended && token.rights.role != Role::Admin {
            let why = terms.suspended_because.as_ref().map_or(String::new(), |why| format!(" ({why})"));
            refuse!(TenantSuspended, "the tenant `{}` is suspended{why}: ask the admin", tenant.name);
        }
        if route.need == Need::Submit { tenant.check_rate(terms.max_requests_per_second) } else { Ok(()) }
    }
}

/// The tenant whose node answers. A tenant's deletion goes into the log of `default`.
fn home(route: &Route, tenant: &Tenant) -> Name {
    let deletes_it = route.method == Method::DELETE && route.path == "/v1/tenants/{tenant}";
    if deletes_it { Name::DEFAULT_TENANT } else { tenant.name.clone() }
}

impl Gate {
    pub fn new(node: Arc<Node>) -> Self {
        let mut by_path = std::collections::BTreeMap::<String, Vec<Route>>::new();
        routes().into_iter().for_each(|route| by_path.entry(route.path.clone()).or_default().push(route));
        let mut router = matchit::Router::new();
        by_path.into_iter().for_each(|(path, routes)| router.insert(path, routes).expect("no two paths clash"));
        Self { peers: Peers::new(node.clone()), node, router }
    }

    pub async fn answer(&self, request: hyper::Request<Incoming>, connection: &Arc<Connection>) -> Response {
        let (head, mut body) = request.into_parts();
        let waits_for_leave = head.headers.contains_key(header::EXPECT);
        let mut response =
            self.pass(head, &mut body, connection).await.unwrap_or_else(|error| Reply::from(error).into_response(None));
        if !body.is_end_stream() && !waits_for_leave {
            tokio::spawn(tokio::time::timeout(DRAIN_FOR, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
        if self.node.is_draining() {
            // So that the caller's next request does not meet a connection that is just being closed.
            response.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
        }
        response.map(|body| match body {
            Either::Left(whole) => Either::Left(whole),
            Either::Right(stream) => {
                // A connection is not idle while a long answer flows.
                let connection = connection.clone();
                Either::Right(stream.inspect_frame(move |_| drop(connection.begin_request())).boxed_unsync())
            }
        })
    }

    async fn pass(&self, head: Parts, body: &mut Incoming, connection: &Connection) -> Result<Response> {
        if head.uri.path() == "/healthz" && matches!(head.method, Method::GET | Method::HEAD) {
            return self.node.health().map(|()| Reply::json(&serde_json::json!({"status": "ok"})).into_response(None));
        }
        if let Some(page) = crate::console::answer(&head) {
            return Ok(page.map(|body| Either::Left(body.into())));
        }
        let (route, mut parameters, mut caller) = match self.recognize(&head) {
            Ok(known) if known.0.need != Need::Administer || !self.node.is_in_cluster() => known,
            Err(error) if !matches!(error.code, Code::Unauthorized | Code::NotFound) => return Err(error),
            // Another node may just have made the token or the tenant, or changed what an admin asks about.
            _ => self.node.catch_up().await.and_then(|()| self.recognize(&head))?,
        };
        // What a node says of itself is for the admin. Others ask about their tenant, wherever it is.
        let is_local = route.is_local && caller.token.rights.role == Role::Admin;
        let is_here = is_local || caller.tenant.is_here();
        if is_here {
            caller.check_terms(route)?;
        }
        let mut reservation = caller.tenant.admit_request()?;
        let _at_work = connection.begin_request();
        parameters.add_query(head.uri.query().unwrap_or(""), &route.query)?;
        let body = self.read_body(body, route, &mut reservation).await?;
        let mut _visit = None;
        if self.node.is_in_cluster() && !is_local {
            match self.peers.reach(&home(route, &caller.tenant), &head, &body).await? {
                Reached::Elsewhere(response) => return Ok(response),
                Reached::Here(visit) => _visit = Some(visit),
            }
            // The tenant has come to this node meanwhile, and with it what its last owner changed.
            if !is_here || caller.tenant.is_closing() {
                caller = self.recognize(&head)?.2;
                caller.check_terms(route)?;
            }
        }
        let Caller { tenant, token } = caller;
        let request = Request { node: self.node.clone(), tenant, token, parameters, headers: head.headers, body };
        let reply = (route.handler)(request).await?;
        if reply.len() <= SMALL {
            return Ok(reply.into_response(None));
        }
        make_room_for_answer(&mut reservation, reply.len())?;
        Ok(reply.into_response(Some(reservation)))
    }

    fn recognize(&self, head: &Parts) -> Result<(&Route, Parameters, Caller)> {
        let token = self.authenticate(head)?;
        let (route, parameters) = self.route(head)?;
        if !token.rights.role.meets(route.need) {
            refuse!(Forbidden, "the role `{}` may not {} {}", token.rights.role, route.method, route.path);
        }
        let tenant = self.tenant(head, &parameters, &token)?;
        Ok((route, parameters, Caller { tenant, token }))
    }

    fn authenticate(&self, head: &Parts) -> Result<Arc<Token>> {
        let credentials =
            head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = match credentials {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => self.node.authenticate(secret.trim()),
            // For senders that know nothing else, such as SAP's HTTP port: the token is the password.
            Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
                let pair = BASE64_STANDARD.decode(pair.trim()).unwrap_or_default();
                String::from_utf8_lossy(&pair).split_once(':').and_then(|(_, secret)| self.node.authenticate(secret))
            }
            _ => refuse!(Unauthorized, "send a token in the header `Authorization: Bearer …`"),
        };
        token.ok_or_else(|| Code::Unauthorized.because("the token is unknown or has been revoked"))
    }

    fn route(&self, head: &Parts) -> Result<(&Route, Parameters)> {
        let path = head.uri.path();
        let Ok(found) = self.router.at(path) else { refuse!(NotFound, "the API has no path {}", shorten(path, 200)) };
        let Some(route) = found.value.iter().find(|route| route.method == head.method) else {
            let methods: Vec<_> = found.value.iter().map(|route| route.method.as_str()).collect();
            refuse!(MethodNotAllowed, "this path takes {}", methods.join(", "));
        };
        Ok((route, Parameters::from_path(found.params.iter())?))
    }

    fn tenant(&self, head: &Parts, parameters: &Parameters, token: &Token) -> Result<Arc<Tenant>> {
        let in_header = head.headers.get("tidegate-tenant").map(|name| String::from_utf8_lossy(name.as_bytes()));
        let name = parameters.text("tenant")?.or(in_header.as_deref()).unwrap_or(&token.tenant);
        if name != &*token.tenant && token.rights.role != Role::Admin {
            refuse!(Forbidden, "this token is for the tenant `{}` alone", token.tenant);
        }
        self.node.tenant(name)
    }

    async fn read_body(&self, body: &mut Incoming, route: &Route, reservation: &mut Reservation) -> Result<Bytes> {
        let (limit_name, limit) = route.body.of(&self.node.services.limits);
        let mut make_room = |bytes: u64| -> Result<()> {
            if bytes > limit {
                refuse!(TooLarge, "the body is larger than {limit_name} of {}", bytesize::ByteSize(limit));
            }
            // Once as it arrives, and once more as what is parsed from it.
            if bytes > SMALL && !reservation.grow_to(2 * bytes) {
                refuse!(
                    QuotaExceeded,
                    "the tenant has its share of `request_memory` in requests under way: try again shortly"
                );
            }
            Ok(())
        };
        let announced = body.size_hint().lower();
        make_room(announced)?;
        let deadline = Instant::now() + self.node.services.config.request_timeout.into();
        let mut whole = Vec::with_capacity(announced as usize);
        while !body.is_end_stream() {
            let allowance = Duration::from_secs(whole.len() as u64 / SLOWEST_BYTES_PER_SECOND);
            match timeout_at(deadline + allowance, body.frame()).await {
                Err(_) => refuse!(RequestTimeout, "the body came too slowly (see the setting `request_timeout`)"),
                Ok(Some(Err(error))) => refuse!(BadRequest, "the body broke off: {error}"),
                Ok(Some(Ok(frame))) => whole.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
                Ok(None) => break,
            }
            make_room(whole.len() as u64)?;
        }
        Ok(whole.into())
    }
}
