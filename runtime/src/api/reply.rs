//! Answers: JSON, stored bytes, and errors as RFC 9457 problem documents.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http_body_util::{BodyExt, Either, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    StatusCode,
    body::Frame,
    header::{self, HeaderValue},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    budget::Reservation,
    model::{Code, Error, view::UnitView},
};

/// Whole, or made while it is sent.
pub type Response = hyper::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, std::io::Error>>>;

pub struct Reply {
    status: StatusCode,
    content_type: &'static str,
    body: Bytes,
    /// In the place of `body`.
    stream: Option<UnsyncBoxBody<Bytes, std::io::Error>>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Problem<'a> {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    code: Code,
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    units: Option<&'a [UnitView]>,
}

/// Counts against its tenant until a slow reader has taken the last byte.
struct Counted {
    body: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Reply {
    pub fn json(value: &impl Serialize) -> Self {
        let mut body = Vec::with_capacity(512);
        match serde_json::to_writer(&mut body, value) {
            Ok(()) => Self { content_type: "application/json", ..Self::bytes(body.into()) },
            Err(error) => crate::store::damaged(error).into(),
        }
    }

    pub fn bytes(body: Bytes) -> Self {
        Self { status: StatusCode::OK, content_type: "application/octet-stream", body, stream: None }
    }

    /// An error among the chunks breaks the connection.
    pub fn stream(chunks: impl Stream<Item = std::io::Result<Bytes>> + Send + 'static) -> Self {
        Self { stream: Some(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()), ..Self::bytes(Bytes::new()) }
    }

    pub fn problem(error: &Error, units: Option<&[UnitView]>) -> Self {
        let status = StatusCode::from_u16(error.code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let title = status.canonical_reason().unwrap_or_default();
        let problem = Problem {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            code: error.code,
            detail: &error.message,
            units,
        };
        Self { status, content_type: "application/problem+json", ..Self::json(&problem) }
    }

    pub fn with_content_type(self, content_type: &'static str) -> Self {
        Self { content_type, ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status: if self.status.is_success() { status } else { self.status }, ..self }
    }

    pub fn len(&self) -> u64 {
        self.body.len() as u64
    }

    pub fn into_response(self, reservation: Option<Reservation>) -> Response {
        let body = match reservation {
            Some(reservation) => Bytes::from_owner(Counted { body: self.body, _reservation: reservation }),
            None => self.body,
        };
        let mut response = Response::new(self.stream.map_or(Either::Left(Full::new(body)), Either::Right));
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        };
        headers.insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self::problem(&error, None)
    }
}
