//! The web console: the files in `web`, served as they are. They hold no data and so need no token; the page
//! calls the API with one, like any other client.

mod files;

use bytes::Bytes;
use hyper::{
    Method, Response, StatusCode,
    header::{self, HeaderValue},
    http::request::Parts,
};
use xxhash_rust::xxh3::xxh3_64;

/// Only our own files run, nothing turns text into markup, nothing is sent elsewhere, and no page can frame ours.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// `None` unless the request is for one of the console's files.
pub fn answer(request: &Parts) -> Option<Response<Bytes>> {
    if !matches!(request.method, Method::GET | Method::HEAD) {
        return None;
    }
    let name = match request.uri.path() {
        "/" => "index.html",
        path => path.strip_prefix("/console/")?,
    };
    let (_, content) = files::ALL.iter().find(|(known, _)| *known == name)?;
    let tag = HeaderValue::try_from(format!("\"{:x}\"", xxh3_64(content.as_bytes()))).ok()?;
    let (status, body) = match request.headers.get(header::IF_NONE_MATCH) {
        Some(cached) if cached == tag => (StatusCode::NOT_MODIFIED, ""),
        _ => (StatusCode::OK, *content),
    };
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, content_type(name))
        .header(header::ETAG, tag)
        // Asked for again each time, so that an upgrade never leaves a mixture of old and new files.
        .header(header::CACHE_CONTROL, "no-cache")
        .header(header::CONTENT_SECURITY_POLICY, POLICY)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::REFERRER_POLICY, "no-referrer")
        .header("cross-origin-opener-policy", "same-origin")
        .body(Bytes::from_static(body.as_bytes()))
        .ok()
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}

/// A link that signs in. The token is in the fragment, which a browser sends to no server.
pub fn link(url: &str, token: &str, tenant: Option<&str>) -> String {
    let mut fragment = url::form_urlencoded::Serializer::new(String::new());
    fragment.append_pair("token", token).extend_pairs(tenant.map(|tenant| ("tenant", tenant)));
    format!("{url}/#{}", fragment.finish())
}
