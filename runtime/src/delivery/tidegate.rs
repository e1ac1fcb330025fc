//! The destination kind `tidegate`: requests to another system's API.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, Request, StatusCode, header};

use super::{Courier, Way, connections::Broken};
use crate::{
    engine::{Dispatch, Trouble},
    model::{Tid, call::Json, exchange::Answer, tenant::Terms, text::shorten},
    net,
};

/// On top of the time that the target is allowed to wait for units.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(serde::Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

impl Courier {
    pub async fn exchange(&self, dispatch: &Dispatch, terms: Arc<Terms>) -> Result<Answer, Trouble> {
        let body = serde_json::to_vec(&dispatch.request).map_err(|error| Trouble::NotSent(error.to_string()))?;
        self.send(dispatch, terms, Method::POST, "/v1/exchange", body.into()).await
    }

    /// The target's record of a unit.
    pub async fn fetch_unit(&self, dispatch: &Dispatch, terms: Arc<Terms>, tid: &Tid) -> Result<Json, Trouble> {
        self.send(dispatch, terms, Method::GET, &format!("/v1/units/{}", net::escape(tid)), Bytes::new()).await
    }

    async fn send<T: serde::de::DeserializeOwned>(
        &self,
        dispatch: &Dispatch,
        terms: Arc<Terms>,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<T, Trouble> {
        let settings = &dispatch.settings;
        let base = settings.address().map_err(|error| Trouble::NotSent(error.message))?;
        let mut request =
            Request::builder().method(method).uri(format!("{}{path}", base.as_str().trim_end_matches('/')));
        if let Some(token) = &settings.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.header(header::CONTENT_TYPE, "application/json").body(Full::new(body));
        let request = request.map_err(|error| Trouble::NotSent(error.to_string()))?;
        let patience = Duration::from(dispatch.request.wait) + ANSWER_TIMEOUT.min(settings.timeout.into());
        let way = Way { settings, trusted: dispatch.trusted, terms: &terms };
        let answer = self.round_trip(way, request, patience, 2 * self.longest_reply + (16 << 20)).await;
        let (status, body) = match answer.map(|answer| (answer.status(), answer.into_body())) {
            Ok((status, Some(body))) => (status, body),
            Ok((_, None)) => return Err(Trouble::Unanswered("the answer broke off, or was too long".into())),
            Err(Broken::NotSent(error)) => return Err(Trouble::NotSent(error)),
            Err(Broken::Cut(error)) => return Err(Trouble::Unanswered(error)),
            Err(Broken::Late) => return Err(Trouble::Unanswered("no answer came in time".into())),
        };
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
}
