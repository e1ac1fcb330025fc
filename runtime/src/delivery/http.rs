//! The destination kind `http`: one request for each unit, with its TID as the `Idempotency-Key`.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    header::{self, HeaderName, HeaderValue},
};
use serde_json::json;

use super::{Courier, Way, connections::Broken, label, media, uri};
use crate::{
    document::text,
    engine::{Consignment, Failure, Landing},
    model::{Code, Result, Span, destination::Destination, error::refuse, text::shorten},
};

/// What common services allow.
const LONGEST_KEY: usize = 240;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);
const SET_BY_US: [&str; 6] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "idempotency-key"];

fn request(settings: &Destination, body: Bytes, usual_type: &str) -> Result<Request<Full<Bytes>>> {
    let bad = |what: &str| Code::BadRequest.because(format!("{what} holds a character that HTTP does not allow"));
    let value = |text: &str, what| HeaderValue::from_bytes(text.as_bytes()).map_err(|_| bad(what));
    let mut request = Request::new(Full::new(body));
    let method = settings.method.as_deref().unwrap_or("POST").to_ascii_uppercase();
    *request.method_mut() = method.parse().map_err(|_| bad("`method`"))?;
    *request.uri_mut() = uri(settings)?;
    let headers = request.headers_mut();
    headers.insert(header::USER_AGENT, HeaderValue::from_static(concat!("tidegate/", env!("CARGO_PKG_VERSION"))));
    headers
        .insert(header::CONTENT_TYPE, value(settings.content_type.as_deref().unwrap_or(usual_type), "`content_type`")?);
    if let Some(token) = &settings.token {
        headers.insert(header::AUTHORIZATION, value(&format!("Bearer {token}"), "`token`")?);
    }
    for (name, text) in settings.headers.iter().flatten() {
        let name: HeaderName = name.parse().map_err(|_| bad("the name of a header"))?;
        if SET_BY_US.contains(&name.as_str()) {
            refuse!(BadRequest, "the header `{name}` is set by Tidegate");
        }
        let is_taken = headers.try_insert(name, value(text, "the value of a header")?);
        is_taken.map_err(|_| Code::TooLarge.because("there are too many `headers`"))?;
    }
    Ok(request)
}

pub fn check(settings: &Destination) -> Result<()> {
    // The answer to TRACE would put the secret headers in the unit's result.
    if [Method::CONNECT, Method::TRACE].contains(request(settings, Bytes::new(), "text/plain")?.method()) {
        refuse!(BadRequest, "`method` cannot be CONNECT or TRACE");
    }
    if let Some(status) = settings.commit_on.iter().flatten().find(|status| !(200..600).contains(*status)) {
        refuse!(BadRequest, "`commit_on` takes statuses from 200 to 599, not {status}");
    }
    Ok(())
}

fn retry_after(headers: &HeaderMap) -> Option<Span> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let pause = text.parse().ok().map(Duration::from_secs).or_else(until_date)?;
    Some(Span(pause.min(LONGEST_RETRY_AFTER).as_millis() as u64))
}

/// The body as text, by the charset that the answer names.
fn body_text(answer: &Response<Option<Bytes>>) -> Option<String> {
    let content_type = answer.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let charset =
        content_type.split(';').find_map(|part| Some(part.trim().strip_prefix("charset=")?.trim_matches('"')));
    text::decode(answer.body().as_ref()?, charset).ok().map(Into::into)
}

fn is_outage(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 407 | 429 | 502 | 503)
}

fn landing(answer: &Response<Option<Bytes>>, settings: &Destination) -> Landing {
    let (status, text, retry_after) = (answer.status(), body_text(answer), retry_after(answer.headers()));
    if status.is_success() || settings.commit_on.iter().flatten().any(|code| status == *code) {
        let (result, reply) = match (text, answer.body()) {
            (Some(text), _) => (json!([{"status": status.as_u16(), "body": text}]), text.into()),
            (None, Some(bytes)) => {
                (json!([{"status": status.as_u16(), "body": "", "body_base64": BASE64.encode(bytes)}]), bytes.clone())
            }
            (None, None) => return Landing::unanswered(format!("the answer, {status}, broke off or was too long")),
        };
        return Landing::Taken { results: Some(result.to_string().into()), reply };
    }
    let excerpt = text.filter(|text| !text.trim().is_empty()).map(|text| format!(": {}", shorten(text.trim(), 1000)));
    let error = format!("the endpoint answered {status}{}", excerpt.unwrap_or_default());
    match status.as_u16() {
        _ if is_outage(status) => {
            Landing::Down { error, retry_after, may_have_arrived: status == StatusCode::BAD_GATEWAY }
        }
        code @ (408 | 409 | 500..) => {
            Landing::Refused { failure: Failure::retry(error), retry_after, may_have_arrived: code == 504 }
        }
        _ => Landing::refused(Failure::fail(error)),
    }
}

impl Courier {
    pub(super) async fn post(&self, way: Way<'_>, unit: &Consignment) -> Landing {
        let mut request = match request(way.settings, unit.call.args.clone(), media(&unit.call).0) {
            Ok(request) => request,
            Err(error) => return Landing::down(error, false),
        };
        let key = label(unit, b"!\"#$&'()*+,./:;<=>?@[\\]^`{|}", LONGEST_KEY);
        request.headers_mut().extend(key.parse().ok().map(|key| (HeaderName::from_static("idempotency-key"), key)));
        let trace = unit.traceparent.as_ref().and_then(|trace| trace.parse().ok());
        request.headers_mut().extend(trace.map(|trace| (HeaderName::from_static("traceparent"), trace)));
        match self.round_trip(way, request, way.settings.timeout.into(), self.longest_reply).await {
            Ok(answer) => landing(&answer, way.settings),
            Err(Broken::NotSent(error)) => Landing::down(error, false),
            // That is how a proxy or load balancer shows that nothing is behind it.
            Err(Broken::Cut(error)) => Landing::down(error, true),
            Err(Broken::Late) => {
                Landing::unanswered(format!("no answer came within the `timeout` of {}", way.settings.timeout))
            }
        }
    }

    /// `OPTIONS` has no effect on any endpoint, and one that does not know it has still answered.
    pub(super) async fn ask_options(&self, way: Way<'_>) -> Result<String, String> {
        let mut request = request(way.settings, Bytes::new(), "text/plain").map_err(|error| error.message)?;
        *request.method_mut() = Method::OPTIONS;
        let status = match self.round_trip(way, request, way.settings.timeout.into(), 1 << 20).await {
            Ok(answer) => answer.status(),
            Err(Broken::NotSent(error) | Broken::Cut(error)) => return Err(error),
            Err(Broken::Late) => return Err("no answer came in time".into()),
        };
        let finding = format!("the endpoint answered OPTIONS with {status}");
        if is_outage(status) { Err(finding) } else { Ok(finding) }
    }
}
