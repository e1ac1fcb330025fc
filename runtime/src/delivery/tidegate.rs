//! The destination kind `tidegate`: requests to another system's API, over connections that are kept for a while.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request, StatusCode, client::conn::http1::SendRequest, header};
use parking_lot::Mutex;

use crate::{
    engine::{Dispatch, Trouble},
    model::{
        Tid,
        call::Json,
        exchange::Answer,
        limits::Limits,
        settings::Destination,
        tenant::Terms,
        text::{shorten, with_causes},
    },
    net::{self, Reach},
};

/// On top of the time that the target is allowed to wait for units.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// Shorter than servers and proxies keep an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(4);

/// One tenant's connections.
pub struct Courier {
    idle: Mutex<Vec<Idle>>,
    longest_answer: usize,
}

/// Good only under the very settings and grants that it was made with.
struct Idle {
    sender: SendRequest<Full<Bytes>>,
    settings: Arc<Destination>,
    terms: Arc<Terms>,
    since: Instant,
}

#[derive(serde::Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

impl Courier {
    pub fn new(limits: &Limits) -> Self {
        Self { idle: Mutex::default(), longest_answer: 2 * limits.request_body.0 as usize + (16 << 20) }
    }

    pub async fn exchange(&self, dispatch: &Dispatch, terms: Arc<Terms>) -> Result<Answer, Trouble> {
        let body = serde_json::to_vec(&dispatch.request).map_err(|error| Trouble::NotSent(error.to_string()))?;
        self.send(dispatch, terms, Method::POST, "/v1/exchange", body.into()).await
    }

    /// The target's record of a unit.
    pub async fn fetch_unit(&self, dispatch: &Dispatch, terms: Arc<Terms>, tid: &Tid) -> Result<Json, Trouble> {
        self.send(dispatch, terms, Method::GET, &format!("/v1/units/{}", net::escape(tid)), Bytes::new()).await
    }

    pub fn close_idle(&self) {
        self.idle.lock().retain(|idle| idle.since.elapsed() < KEEP_IDLE && !idle.sender.is_closed());
    }

    async fn send<T: serde::de::DeserializeOwned>(
        &self,
        dispatch: &Dispatch,
        terms: Arc<Terms>,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<T, Trouble> {
        let settings = dispatch.settings.clone();
        let base = settings.address().map_err(|error| Trouble::NotSent(error.message))?;
        let mut request =
            Request::builder().method(method).uri(format!("{}{path}", base.as_str().trim_end_matches('/')));
        if let Some(token) = &settings.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.header(header::CONTENT_TYPE, "application/json").body(Full::new(body));
        let mut request = request.map_err(|error| Trouble::NotSent(error.to_string()))?;
        let mut sender = match self.take_idle(&settings, &terms) {
            Some(sender) => sender,
            None => {
                let reach = if dispatch.trusted { Reach::Anywhere } else { Reach::Granted(&terms.hosts, None) };
                let connected = net::connect(request.uri(), reach, settings.ca.as_deref()).await;
                let (sender, connection) = connected.map_err(|error| Trouble::NotSent(error.message))?;
                tokio::spawn(connection);
                sender
            }
        };
        net::to_origin_form(&mut request);
        let round_trip = async {
            sender.ready().await.map_err(|error| Trouble::NotSent(with_causes(&error)))?;
            let response =
                sender.send_request(request).await.map_err(|error| Trouble::Unanswered(with_causes(&error)))?;
            let status = response.status();
            let body = Limited::new(response.into_body(), self.longest_answer).collect().await;
            Ok((status, body.map_err(|error| Trouble::Unanswered(with_causes(&*error)))?.to_bytes()))
        };
        let patience = Duration::from(dispatch.request.wait) + ANSWER_TIMEOUT.min(settings.timeout.into());
        let late = |_| Trouble::Unanswered("no answer came in time".into());
        let (status, body) = tokio::time::timeout(patience, round_trip).await.map_err(late)??;
        self.idle.lock().push(Idle { sender, settings, terms, since: Instant::now() });
        if status == StatusCode::OK {
            let foreign = |_| Trouble::Unanswered("what answers at this address is not Tidegate".into());
            return serde_json::from_slice(&body).map_err(foreign);
        }
        // Another server's page is not passed on: a tenant could read through it what it should not.
        let problem = serde_json::from_slice::<Problem>(&body).ok();
        let detail = problem.as_ref().map_or(String::new(), |problem| format!(": {}", shorten(&problem.detail, 500)));
        let message = format!("the target answered {status}{detail}");
        Err(match status {
            StatusCode::PAYLOAD_TOO_LARGE => Trouble::TooLarge(message),
            _ if problem.is_some_and(|problem| problem.code == "stale_request") => Trouble::Stale(message),
            // Even after a refusal the request is in doubt, since something on the way may have made a copy of it.
            _ => Trouble::Unanswered(message),
        })
    }

    fn take_idle(&self, settings: &Arc<Destination>, terms: &Arc<Terms>) -> Option<SendRequest<Full<Bytes>>> {
        self.close_idle();
        let mut idle = self.idle.lock();
        let index =
            idle.iter().rposition(|idle| Arc::ptr_eq(&idle.settings, settings) && Arc::ptr_eq(&idle.terms, terms))?;
        Some(idle.remove(index).sender)
    }
}
