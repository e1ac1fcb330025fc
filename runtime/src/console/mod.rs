//! The web console.

use bytes::Bytes;
use hyper::{Response, http::request::Parts};

/// `None` unless the request is for one of the console's files, which need no token.
pub fn answer(_request: &Parts) -> Option<Response<Bytes>> {
    None
}
