//! Passing a request to the node that has its tenant. It goes with the caller's own token, and takes one hop at most:
//! a node that gets it by mistake sends it back, and the first node looks again.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::HashMap;
use http_body_util::{BodyExt, Either, Full};
use hyper::{
    StatusCode, Uri,
    body::{Body, Incoming},
    client::conn::http1::SendRequest,
    header::HeaderValue,
    http::request::Parts,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::reply::{Reply, Response};
use crate::{
    model::{Code, Result, error::refuse, text::with_causes},
    net::{self, Reach},
    node::{Node, Place, Visit},
    store::{Member, NodeId},
};

const FORWARDED: &str = "tidegate-forwarded";
/// These describe one connection, and not the request or answer.
const OF_ONE_HOP: [&str; 6] = ["connection", "expect", "keep-alive", "te", "transfer-encoding", "upgrade"];
/// Well before the other node closes an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(60);
/// A longer answer is passed on as it arrives.
const SHORT_ANSWER: u64 = 64 << 10;
/// An answer may still be on its way from a node that has just left.
const LAST_WORDS: Duration = Duration::from_millis(500);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);

type Sender = SendRequest<Full<Bytes>>;

pub enum Reached {
    Here(Visit),
    Elsewhere(Response),
}

enum Miss {
    /// The other node has done nothing.
    Untouched(String),
    Unknown(String),
}

pub struct Peers {
    node: Arc<Node>,
    /// With when each was last used, the oldest first.
    idle: Mutex<HashMap<NodeId, VecDeque<(Instant, Sender)>>>,
}

impl Peers {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, idle: Mutex::default() }
    }

    pub async fn reach(&self, tenant: &str, head: &Parts, body: &Bytes) -> Result<Reached> {
        let deadline = Instant::now() + self.node.patience();
        loop {
            let owner = match self.node.locate(tenant, deadline).await? {
                Place::Here(visit) => return Ok(Reached::Here(visit)),
                Place::At(_) if head.headers.contains_key(FORWARDED) => return Ok(Reached::Elsewhere(misdirected())),
                Place::At(owner) => owner,
            };
            // Boxed, so that requests that stay here do not carry its size.
            let cause = match Box::pin(self.send(&owner, head, body)).await {
                Ok(response) => return Ok(Reached::Elsewhere(response)),
                Err(Miss::Unknown(cause)) if !head.method.is_safe() => refuse!(
                    Unavailable,
                    "the node that has the tenant gave no answer: {cause}; send the request again with the same TIDs"
                ),
                Err(Miss::Unknown(cause) | Miss::Untouched(cause)) => cause,
            };
            if Instant::now() > deadline {
                refuse!(Unavailable, "the node that has the tenant cannot be reached: {cause}");
            }
            timeout(LOOK_AGAIN_AFTER, self.node.next_look()).await.ok();
        }
    }

    async fn send(&self, owner: &Member, head: &Parts, body: &Bytes) -> Result<Response, Miss> {
        // A frozen node neither answers nor hangs up.
        let gone = async {
            self.node.gone(owner.id).await;
            sleep(LAST_WORDS).await;
            String::from("its lease has ended")
        };
        let mut gone = std::pin::pin!(gone);
        let mut sender = tokio::select! {
            biased;
            sender = self.connection(owner) => sender.map_err(|error| Miss::Untouched(error.message))?,
            cause = &mut gone => return Err(Miss::Untouched(cause)),
        };
        let mut request = hyper::Request::from_parts(head.clone(), Full::new(body.clone()));
        OF_ONE_HOP.into_iter().for_each(|name| _ = request.headers_mut().remove(name));
        request.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
        *request.version_mut() = hyper::Version::HTTP_11;
        let exchange = async {
            let response = sender.try_send_request(request).await.map_err(|mut error| {
                let miss = if error.take_message().is_some() { Miss::Untouched } else { Miss::Unknown };
                miss(with_causes(&error.into_error()))
            })?;
            self.pass_on(response, owner.id, sender).await
        };
        let response = tokio::select! {
            biased;
            response = exchange => response?,
            cause = gone => return Err(Miss::Unknown(cause)),
        };
        match response.status() {
            StatusCode::MISDIRECTED_REQUEST => Err(Miss::Untouched("it has handed the tenant on".into())),
            _ => Ok(response),
        }
    }

    async fn pass_on(
        &self,
        response: hyper::Response<Incoming>,
        from: NodeId,
        sender: Sender,
    ) -> Result<Response, Miss> {
        let (mut head, body) = response.into_parts();
        OF_ONE_HOP.into_iter().for_each(|name| _ = head.headers.remove(name));
        if body.size_hint().upper().is_none_or(|bytes| bytes > SHORT_ANSWER) {
            return Ok(Response::from_parts(head, Either::Right(body.map_err(io::Error::other).boxed_unsync())));
        }
        let body = body.collect().await.map_err(|error| Miss::Unknown(with_causes(&error)))?;
        self.idle.lock().entry(from).or_default().push_back((Instant::now(), sender));
        Ok(Response::from_parts(head, Either::Left(Full::new(body.to_bytes()))))
    }

    fn take_idle(&self, node: NodeId) -> Option<Sender> {
        let mut idle = self.idle.lock();
        idle.retain(|_, senders| {
            senders.drain(..senders.partition_point(|(used_at, _)| used_at.elapsed() > KEEP_IDLE));
            !senders.is_empty()
        });
        idle.get_mut(&node)?.pop_back().map(|(_, sender)| sender)
    }

    async fn connection(&self, owner: &Member) -> Result<Sender> {
        while let Some(mut sender) = self.take_idle(owner.id) {
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        let config = &self.node.services.config;
        let uri: Uri =
            config.check_node_url(&owner.url).map_err(|error| Code::Unavailable.because(error.to_string()))?;
        let (sender, connection) = net::connect(&uri, Reach::Anywhere, config.read_cluster_ca()?.as_deref()).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

fn misdirected() -> Response {
    let mut response = Reply::from(Code::Unavailable.because("another node has the tenant")).into_response(None);
    *response.status_mut() = StatusCode::MISDIRECTED_REQUEST;
    response
}
