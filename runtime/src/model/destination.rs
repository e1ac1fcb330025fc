//! A destination's settings. Each kind takes some of them, and refuses the others.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Component, Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    Code, Result, Span,
    error::refuse,
    is_default,
    settings::{AlertTarget, Pace, Registration},
};

const MOST_RECIPIENTS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Tidegate,
    Http,
    File,
    Mail,
    Pull,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Destination {
    pub kind: Kind,
    #[serde(skip_serializing_if = "is_default")]
    pub url: String,
    /// Secret. Sent as a bearer token.
    #[serde(skip_serializing_if = "is_default")]
    pub token: Option<String>,
    /// PEM certificates to trust instead of the system's.
    pub ca: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    /// Secret.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub content_type: Option<String>,
    /// Statuses that commit besides 2xx, such as the 402 of a declined card.
    #[serde(skip_serializing_if = "is_default")]
    pub commit_on: Option<Vec<u16>>,
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub extension: Option<String>,
    /// Of the files, if not the document's own.
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "one_or_many")]
    pub to: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub subject: Option<String>,
    /// The file name under which the body is attached to the mail, instead of being its text.
    #[serde(skip_serializing_if = "is_default")]
    pub attachment: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub username: Option<String>,
    /// Secret.
    #[serde(skip_serializing_if = "is_default")]
    pub password: Option<String>,
    pub registered: bool,
    pub max_connections: u32,
    pub time_slice: Span,
    pub timeout: Span,
    pub attempts: u32,
    pub pause: Span,
    pub max_pause: Span,
    pub schedule_unqueued: bool,
    pub alert: Option<AlertTarget>,
    pub alert_after: Option<Span>,
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "an address or a list of addresses")]
    enum Addresses {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Addresses::deserialize(deserializer)? {
        Addresses::One(address) => vec![address],
        Addresses::Many(addresses) => addresses,
    })
}

impl Default for Destination {
    fn default() -> Self {
        Self::new(Kind::Tidegate)
    }
}

impl Destination {
    pub fn new(kind: Kind) -> Self {
        let Registration { time_slice, attempts, pause, max_pause, .. } = Registration::default();
        Self {
            kind,
            url: String::new(),
            token: None,
            ca: None,
            method: None,
            headers: None,
            content_type: None,
            commit_on: None,
            path: None,
            extension: None,
            encoding: None,
            from: None,
            to: Vec::new(),
            subject: None,
            attachment: None,
            username: None,
            password: None,
            registered: true,
            max_connections: 10,
            time_slice,
            timeout: Span::seconds(if kind == Kind::Tidegate { 1800 } else { 30 }),
            attempts,
            pause,
            max_pause,
            schedule_unqueued: true,
            alert: None,
            alert_after: None,
        }
    }

    pub fn pace(&self) -> Pace {
        let Self { max_connections, time_slice, attempts, pause, max_pause, .. } = *self;
        Pace { slots: Some(max_connections), time_slice, attempts, pause, max_pause }
    }

    pub fn without_secrets(&self) -> Self {
        Self { token: None, headers: None, password: None, ..self.clone() }
    }

    /// Takes from `old` the secrets that a change has left out. One that it sets to `null` is gone.
    pub fn keep_secrets(&mut self, old: &Self, is_named: impl Fn(&str) -> bool) {
        if !is_named("token") {
            self.token = old.token.clone();
        }
        if !is_named("headers") {
            self.headers = old.headers.clone();
        }
        if !is_named("password") && self.username.is_some() {
            self.password = old.password.clone();
        }
    }

    /// Whoever chooses the certificates to trust chooses who gets the secrets, so they count as part of the address.
    pub fn has_address_of(&self, other: &Self) -> bool {
        (self.kind, &self.url, &self.ca, &self.path) == (other.kind, &other.url, &other.ca, &other.path)
    }

    /// For the log. A URL's path and query may hold a key.
    pub fn place(&self) -> String {
        match (self.kind, &self.path, self.address()) {
            (Kind::Http, _, Ok(address)) => address.origin().ascii_serialization(),
            (Kind::Pull, ..) => "be pulled from".into(),
            (_, Some(path), _) => path.display().to_string(),
            _ => self.url.clone(),
        }
    }

    pub fn address(&self) -> Result<url::Url> {
        let (schemes, example, secrets) = match self.kind {
            Kind::Mail => (["smtp", "smtps"], "smtp://host:587", "`username` and `password`"),
            Kind::Http => (["http", "https"], "https://host/path", "`token` or `headers`"),
            _ => (["http", "https"], "https://host:7420", "`token`"),
        };
        let address = match url::Url::parse(&self.url) {
            Ok(address) if schemes.contains(&address.scheme()) && address.has_host() => address,
            _ => refuse!(BadRequest, "`url` must be the target's address, such as {example}"),
        };
        let has_query = address.query().is_some() && self.kind != Kind::Http;
        if address.authority().contains('@') || has_query || address.fragment().is_some() {
            let query = if self.kind == Kind::Http { "" } else { ", query" };
            refuse!(
                BadRequest,
                "`url` must hold no user name, password{query} or fragment; credentials go in {secrets}"
            );
        }
        Ok(address)
    }

    pub fn check(&self) -> Result<()> {
        if !(1..=Pace::MOST_CONNECTIONS).contains(&self.max_connections) {
            refuse!(BadRequest, "`max_connections` must be between 1 and {}", Pace::MOST_CONNECTIONS);
        }
        if self.token.as_ref().is_some_and(|token| token.is_empty() || !token.bytes().all(|c| c.is_ascii_graphic())) {
            refuse!(BadRequest, "`token` must be printable ASCII without spaces");
        }
        if self.timeout.0 == 0 {
            refuse!(BadRequest, "`timeout` must be at least 1ms");
        }
        self.check_that_settings_suit_kind()?;
        match self.kind {
            Kind::Tidegate | Kind::Http => drop(self.address()?),
            Kind::File => self.check_file()?,
            Kind::Mail => self.check_mail()?,
            Kind::Pull => {}
        }
        self.pace().check()
    }

    fn check_that_settings_suit_kind(&self) -> Result<()> {
        use Kind::{File, Http, Mail, Tidegate};
        let settings: [(&str, bool, &[Kind]); 16] = [
            ("url", !self.url.is_empty(), &[Tidegate, Http, Mail]),
            ("token", self.token.is_some(), &[Tidegate, Http]),
            ("ca", self.ca.is_some(), &[Tidegate, Http, Mail]),
            ("method", self.method.is_some(), &[Http]),
            ("headers", self.headers.is_some(), &[Http]),
            ("content_type", self.content_type.is_some(), &[Http, Mail]),
            ("commit_on", self.commit_on.is_some(), &[Http]),
            ("path", self.path.is_some(), &[File]),
            ("extension", self.extension.is_some(), &[File]),
            ("encoding", self.encoding.is_some(), &[File]),
            ("from", self.from.is_some(), &[Mail]),
            ("to", !self.to.is_empty(), &[Mail]),
            ("subject", self.subject.is_some(), &[Mail]),
            ("attachment", self.attachment.is_some(), &[Mail]),
            ("username", self.username.is_some(), &[Mail]),
            ("password", self.password.is_some(), &[Mail]),
        ];
        match settings.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&self.kind)) {
            Some((name, _, kinds)) => {
                refuse!(BadRequest, "`{name}` is a setting of the kind `{}`, and `kind` is `{}`", kinds[0], self.kind)
            }
            None => Ok(()),
        }
    }

    fn check_file(&self) -> Result<()> {
        check_folder("path", self.path.as_deref().unwrap_or(Path::new("")))?;
        let is_plain =
            |text: &String| (1..=16).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_alphanumeric());
        if !self.extension.iter().all(is_plain) {
            refuse!(BadRequest, "`extension` must be up to 16 letters and digits, without a dot");
        }
        let known = self.encoding.iter().try_for_each(|label| crate::document::text::check_label(label));
        known.map_err(|why| Code::BadRequest.because(why).at("encoding"))
    }

    fn check_mail(&self) -> Result<()> {
        self.address()?;
        if self.from.is_none() || !(1..=MOST_RECIPIENTS).contains(&self.to.len()) {
            refuse!(BadRequest, "a mail needs `from`, and 1 to {MOST_RECIPIENTS} addresses in `to`");
        }
        if self.username.is_some() != self.password.is_some() {
            refuse!(BadRequest, "`username` and `password` go together");
        }
        Ok(())
    }
}

pub fn check_folder(setting: &str, path: &Path) -> Result<()> {
    let has_control = path.to_string_lossy().contains(char::is_control);
    if !path.is_absolute() || has_control || path.components().any(|part| part == Component::ParentDir) {
        refuse!(BadRequest, "`{setting}` needs the absolute path of a folder on the server, without `..`");
    }
    Ok(())
}
