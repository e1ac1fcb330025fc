//! A request that has passed the gate, and how handlers read its parameters and body.

use std::{fmt::Display, str::FromStr, sync::Arc};

use bytes::Bytes;
use compact_str::CompactString;
use hyper::{
    HeaderMap,
    header::{self, HeaderName},
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, value},
};
use smallvec::SmallVec;

use crate::{
    budget::Reservation,
    engine::Engine,
    model::{
        Code, Result, Span, Tid,
        access::Token,
        error::refuse,
        log::Actor,
        text::{from_json, shorten},
        trace::Trace,
        view::Page,
    },
    node::{Node, Tenant},
};

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 10_000;
/// A filter that passes few rows ends its page after this many stretches of them, which take about a millisecond each.
const STRETCHES_IN_PAGE: usize = 40;
/// A page also ends with the stretch that takes it past this.
const PAGE_BYTES: u64 = 4 << 20;
const LONGEST_WAIT: Span = Span::seconds(3600);
const LONGEST_REASON: usize = 2000;
/// Work on a larger body takes long enough to hold up the other connections of a thread.
const HEAVY: usize = 128 << 10;

/// Those of the path and of the query.
pub struct Parameters(SmallVec<[(CompactString, CompactString); 4]>);

fn unescape(text: &str) -> Result<CompactString> {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8();
    decoded.map(CompactString::new).map_err(|_| Code::BadRequest.because(format!("{} is not UTF-8", shorten(text, 80))))
}

impl Parameters {
    pub fn from_path<'a>(segments: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        segments.map(|(name, value)| Ok((name.into(), unescape(value)?))).collect::<Result<_>>().map(Self)
    }

    pub fn add_query(&mut self, query: &str, known: &[String]) -> Result<()> {
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if !known.iter().any(|known| known == name) {
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                refuse!(BadRequest, "unknown query parameter `{}`; this request takes: {known}", shorten(name, 80));
            }
            self.0.push((
                name.into(),
                if value.contains('+') { unescape(&value.replace('+', " "))? } else { unescape(value)? },
            ));
        }
        Ok(())
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        let mut values = self.values(name);
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => refuse!(BadRequest, "`{name}` is given twice"),
        }
    }
}

pub struct Request {
    pub node: Arc<Node>,
    pub tenant: Arc<Tenant>,
    pub token: Arc<Token>,
    pub parameters: Parameters,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The body of an action that takes nothing else.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    reason: Option<String>,
}

/// Counts the bytes that are written to it.
struct Size(u64);

impl std::io::Write for Size {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn make_room_for_answer(reservation: &mut Reservation, bytes: u64) -> Result<()> {
    if !reservation.grow_to(bytes) {
        refuse!(Unavailable, "the tenant has its share of `request_memory` in answers under way: ask again shortly");
    }
    Ok(())
}

fn parse<T: FromStr<Err: Display>>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|error| Code::BadRequest.because(format!("{name}: {error}")))
}

impl Request {
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.parameters.text(name)?.map(|value| parse(name, value)).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        parse(name, self.parameters.text(name)?.unwrap_or(""))
    }

    pub fn repeated<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>> {
        self.parameters.values(name).map(|value| parse(name, value)).collect()
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    /// One of the words of an enum.
    pub fn word<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = |word| T::deserialize(value::StrDeserializer::<value::Error>::new(word));
        self.parameters
            .text(name)?
            .map(read)
            .transpose()
            .map_err(|error| Code::BadRequest.because(format!("{name}: {error}")))
    }

    pub fn wait(&self, default: Span) -> Result<Span> {
        match self.optional("wait")?.unwrap_or(default) {
            wait if wait > LONGEST_WAIT => refuse!(BadRequest, "`wait` can be at most {LONGEST_WAIT}"),
            wait => Ok(wait),
        }
    }

    pub fn idempotency_key(&self) -> Result<Option<Tid>> {
        let Some(key) = self.headers.get("idempotency-key") else { return Ok(None) };
        let key =
            str::from_utf8(key.as_bytes()).map_err(|_| Code::BadRequest.because("the Idempotency-Key is not UTF-8"));
        key?.parse().map(Some)
    }

    /// A header that is malformed or given twice is ignored, as its standard says.
    pub fn trace(&self) -> Option<Trace> {
        let mut headers = self.headers.get_all(const { HeaderName::from_static("traceparent") }).into_iter();
        Trace::parse(headers.next().filter(|_| headers.next().is_none())?.as_bytes())
    }

    pub fn says_json(&self) -> bool {
        let content_type = self.headers.get(header::CONTENT_TYPE);
        let media_type = content_type.and_then(|value| value.as_bytes().split(|&byte| byte == b';').next());
        media_type.is_some_and(|media_type| media_type.trim_ascii().eq_ignore_ascii_case(b"application/json"))
    }

    /// No body counts as an empty object.
    pub fn json_text(&self) -> &[u8] {
        if self.body.trim_ascii().is_empty() { b"{}" } else { &self.body }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.with_body(|| from_json(self.json_text()))
    }

    /// For work whose time grows with the body.
    pub fn with_body<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.body.len() < HEAVY { work() } else { tokio::task::block_in_place(work) }
    }

    pub fn actor(&self, reason: Option<String>) -> Result<Actor> {
        if reason.as_ref().is_some_and(|reason| reason.len() > LONGEST_REASON) {
            refuse!(TooLarge, "a `reason` can be {LONGEST_REASON} bytes long");
        }
        Ok(Actor {
            principal: self.token.rights.principal.clone(),
            reason: reason.filter(|reason| !reason.trim().is_empty()),
        })
    }

    pub fn actor_with_reason(&self) -> Result<Actor> {
        self.actor(self.json::<Reason>()?.reason)
    }

    pub fn limit(&self) -> Result<usize> {
        match self.optional("limit")?.unwrap_or(DEFAULT_PAGE) {
            limit @ 1..=LARGEST_PAGE => Ok(limit),
            _ => refuse!(BadRequest, "`limit` must be between 1 and {LARGEST_PAGE}"),
        }
    }

    /// The page that `cursor` and `limit` ask for. Other commands get the engine between its stretches.
    pub async fn page<T: Serialize>(
        &self,
        list: impl Fn(&Engine, Option<&str>, usize) -> Result<Page<T>>,
    ) -> Result<Page<T>> {
        let limit = self.limit()?;
        let mut page = Page { items: Vec::new(), next: self.optional("cursor")? };
        let (mut size, mut reservation) = (Size(0), self.tenant.admit_request()?);
        for _ in 0..STRETCHES_IN_PAGE {
            let stretch = self.tenant.peek(|engine| list(engine, page.next.as_deref(), limit - page.items.len()))?;
            serde_json::to_writer(&mut size, &stretch.items).ok();
            make_room_for_answer(&mut reservation, size.0)?;
            page.items.extend(stretch.items);
            page.next = stretch.next;
            if page.next.is_none() || page.items.len() >= limit || size.0 >= PAGE_BYTES {
                break;
            }
            tokio::task::yield_now().await;
        }
        self.tenant.query(|_| Ok(page)).await
    }

    /// Something of every item of a listing, for an action in bulk.
    pub async fn collect<T, U>(
        &self,
        list: impl Fn(&Engine, Option<&str>, usize) -> Result<Page<T>>,
        keep: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>> {
        let (mut kept, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let stretch = self.tenant.peek(|engine| list(engine, cursor.as_deref(), LARGEST_PAGE))?;
            kept.extend(stretch.items.into_iter().filter_map(&keep));
            cursor = stretch.next;
            if cursor.is_none() {
                return Ok(kept);
            }
            tokio::task::yield_now().await;
        }
    }
}
