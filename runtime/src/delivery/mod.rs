//! Transport to destinations, with one file for each kind. What an answer means for a unit is the engine's business.
//! The kind `pull` has no transport: its consumer calls the API.

mod connections;
mod file;
mod http;
mod mail;
mod tidegate;

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use self::file::{granted_folder, sync_folder};
use crate::{
    engine::{Consignment, Landing},
    model::{
        Code, Result,
        call::{Call, Form},
        destination::{Destination, Kind},
        fingerprint,
        limits::Limits,
        tenant::Terms,
        text::without_bom,
    },
    net::{self, Reach},
};

/// One tenant's connections.
pub struct Courier {
    idle: connections::Idle,
    longest_reply: usize,
}

/// A destination, and what lets the tenant reach it.
#[derive(Clone, Copy)]
pub struct Way<'a> {
    pub settings: &'a Arc<Destination>,
    /// Needs no grant.
    pub trusted: bool,
    pub terms: &'a Arc<Terms>,
}

impl Way<'_> {
    fn reach(&self) -> Reach<'_> {
        if self.trusted { Reach::Anywhere } else { Reach::Granted(&self.terms.hosts, None) }
    }
}

fn uri(settings: &Destination) -> Result<hyper::Uri> {
    settings.address()?.as_str().parse().map_err(|error| Code::BadRequest.because(format!("url: {error}")))
}

/// What only the transport can tell about settings.
pub fn check(settings: &Destination) -> Result<()> {
    settings.ca.iter().try_for_each(|ca| net::tls_client(Some(ca)).map(drop))?;
    match settings.kind {
        Kind::Http => http::check(settings),
        Kind::Mail => mail::check(settings),
        Kind::Tidegate | Kind::File | Kind::Pull => Ok(()),
    }
}

/// Refuses a host or folder that the tenant has not been granted.
pub async fn check_grant(settings: &Destination, terms: &Terms) -> Result<()> {
    let reached = match &settings.path {
        _ if settings.kind == Kind::Pull => Ok(()),
        Some(path) => tokio::task::block_in_place(|| granted_folder(path, Some(terms)).map(drop)),
        None => net::resolve(&uri(settings)?, Reach::Granted(&terms.hosts, None)).await.map(drop),
    };
    reached
        .err()
        .filter(|error| matches!(error.code, Code::HostNotGranted | Code::FolderNotGranted))
        .map_or(Ok(()), Err)
}

impl Courier {
    pub fn new(limits: &Limits) -> Self {
        Self { idle: connections::Idle::default(), longest_reply: limits.request_body.0 as usize }
    }

    pub async fn deliver(&self, unit: &Consignment, terms: &Arc<Terms>) -> Landing {
        let way = Way { settings: &unit.settings, trusted: unit.trusted, terms };
        match unit.settings.kind {
            Kind::Http => self.post(way, unit).await,
            Kind::File => file::write(way, unit).await,
            Kind::Mail => mail::send(way, unit).await,
            kind @ (Kind::Tidegate | Kind::Pull) => {
                Landing::down(format!("the kind `{kind}` takes no single units"), false)
            }
        }
    }

    /// Delivers nothing, and says what it found. Another system is tested with an empty exchange instead.
    pub async fn test(&self, way: Way<'_>) -> Result<String, String> {
        match way.settings.kind {
            Kind::Http => self.ask_options(way).await,
            Kind::File => file::test(way).await,
            Kind::Mail => mail::test(way).await,
            Kind::Tidegate | Kind::Pull => Ok("units wait here for their consumer to fetch them".into()),
        }
    }
}

/// The TID, with the revision after an edit, in characters that are safe in a header and a file's name.
fn label(unit: &Consignment, also_plain: &[u8], longest: usize) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    let mut label = String::new();
    for character in unit.tid.split_inclusive(|_| true) {
        match character.as_bytes() {
            [byte] if also_plain.contains(byte) => label += character,
            _ => label.extend(utf8_percent_encode(character, ESCAPED)),
        }
    }
    if label.len() > longest {
        label.truncate(longest - 33);
        label += &format!("~{:032x}", fingerprint::of_bytes(b'l', unit.tid.as_bytes()));
    }
    if unit.revision > 0 { format!("{label}~r{}", unit.revision) } else { label }
}

/// A body's media type and file extension, where the settings name none.
fn media(call: &Call) -> (&'static str, &'static str) {
    let body = without_bom(&call.args).trim_ascii_start();
    let is_json = || serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok();
    match body.first() {
        _ if call.form != Form::Raw => ("application/json", "json"),
        Some(b'<') => ("application/xml", "xml"),
        Some(b'{' | b'[') if is_json() => ("application/json", "json"),
        _ if str::from_utf8(body).is_ok() => ("text/plain; charset=utf-8", "txt"),
        _ => ("application/octet-stream", "bin"),
    }
}
