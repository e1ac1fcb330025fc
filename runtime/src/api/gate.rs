//! The one way in. Each request is checked here for its token, role, tenant, quotas, parameters and size, and only
//! then reaches its handler, which is given the tenant and never chooses one.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{
    Method,
    body::{Body, Incoming},
    header,
    http::request::Parts,
};
use tokio::time::{Instant, timeout_at};

use super::{
    connections::Connection,
    reply::{Reply, Response},
    request::{Parameters, Request, make_room_for_answer},
    routes::{Route, routes},
};
use crate::{
    budget::Reservation,
    model::{
        Code, Result,
        access::{Role, Token},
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
}

impl Gate {
    pub fn new(node: Arc<Node>) -> Self {
        let mut by_path = std::collections::BTreeMap::<String, Vec<Route>>::new();
        routes().into_iter().for_each(|route| by_path.entry(route.path.clone()).or_default().push(route));
        let mut router = matchit::Router::new();
        by_path.into_iter().for_each(|(path, routes)| router.insert(path, routes).expect("no two paths clash"));
        Self { node, router }
    }

    pub async fn answer(&self, request: hyper::Request<Incoming>, connection: &Connection) -> Response {
        let (head, mut body) = request.into_parts();
        let waits_for_leave = head.headers.contains_key(header::EXPECT);
        let response =
            self.pass(head, &mut body, connection).await.unwrap_or_else(|error| Reply::from(error).into_response(None));
        if !body.is_end_stream() && !waits_for_leave {
            tokio::spawn(tokio::time::timeout(DRAIN_FOR, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
        response
    }

    async fn pass(&self, head: Parts, body: &mut Incoming, connection: &Connection) -> Result<Response> {
        if head.uri.path() == "/healthz" && matches!(head.method, Method::GET | Method::HEAD) {
            return self.node.health().map(|()| Reply::json(&serde_json::json!({"status": "ok"})).into_response(None));
        }
        if let Some(page) = crate::console::answer(&head) {
            return Ok(page.map(|body| http_body_util::Either::Left(body.into())));
        }
        let token = self.authenticate(&head)?;
        let (route, mut parameters) = self.route(&head)?;
        if !token.rights.role.meets(route.need) {
            refuse!(Forbidden, "the role `{}` may not {} {}", token.rights.role, route.method, route.path);
        }
        let tenant = self.tenant(&head, &parameters, &token)?;
        let terms = tenant.terms();
        if terms.suspended && token.rights.role != Role::Admin {
            refuse!(TenantSuspended, "the tenant `{}` is suspended: ask the admin", tenant.name);
        }
        if route.need == crate::model::access::Need::Submit {
            tenant.check_rate(terms.max_requests_per_second)?;
        }
        let mut reservation = tenant.admit_request()?;
        let _at_work = connection.begin_request();
        parameters.add_query(head.uri.query().unwrap_or(""), &route.query)?;
        let body = self.read_body(body, route, &mut reservation).await?;
        let request = Request { node: self.node.clone(), tenant, token, parameters, headers: head.headers, body };
        let reply = (route.handler)(request).await?;
        if reply.len() <= SMALL {
            return Ok(reply.into_response(None));
        }
        make_room_for_answer(&mut reservation, reply.len())?;
        Ok(reply.into_response(Some(reservation)))
    }

    fn authenticate(&self, head: &Parts) -> Result<Arc<Token>> {
        let credentials =
            head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, secret)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            refuse!(Unauthorized, "send a token in the header `Authorization: Bearer …`");
        };
        self.node
            .authenticate(secret.trim())
            .ok_or_else(|| Code::Unauthorized.because("the token is unknown or has been revoked"))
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
