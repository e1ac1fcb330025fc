//! The `postgres://` URL of a store. It may hold a password, so nothing here shows it, not even in an error.

use std::{convert::Infallible, fmt, net::IpAddr, str::FromStr};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    model::{Code, Result, error::refuse, text::with_causes},
    net,
};

const LONGEST_SCHEMA: usize = 63;

/// It is checked only when it is used, since the parsers of flags and files would quote a bad one.
#[derive(Clone, Deserialize)]
pub struct StoreUrl(String);

impl FromStr for StoreUrl {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("postgres://…")
    }
}

/// All that it takes to connect.
#[derive(Clone)]
pub struct Target {
    pub config: tokio_postgres::Config,
    pub tls: MakeRustlsConnect,
    /// Letters, digits and underscores, so it can stand in SQL.
    pub schema: String,
}

fn is_on_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        Host::Unix(_) => true,
    }
}

impl StoreUrl {
    pub(super) fn target(&self) -> Result<Target> {
        let url = self.0.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            refuse!(BadRequest, "the store must be a URL such as postgres://user:password@host/database");
        }
        let (credentials, place) = url.split_at(url.find('@').unwrap_or(0));
        if place.matches('@').count() > 1 {
            refuse!(BadRequest, "the store's URL has more than one `@`: write one in a name or password as %40");
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let (mut schema, mut mode, mut ca_file, mut others) = (String::from("tidegate"), None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "schema" => schema = value.to_ascii_lowercase(),
                "sslmode" => mode = Some(value.to_ascii_lowercase()),
                "sslrootcert" => ca_file = Some(value),
                _ => others.push(pair),
            }
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if !(1..=LONGEST_SCHEMA).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            refuse!(BadRequest, "`schema` in the store's URL takes 1 to {LONGEST_SCHEMA} letters, digits and `_`");
        }
        let mut config: tokio_postgres::Config = format!("{credentials}{place}?{}", others.join("&"))
            .parse()
            .map_err(|error| Code::BadRequest.because(format!("the store's URL: {}", with_causes(&error))))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let is_near =
            config.get_hosts().iter().all(is_on_this_machine) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(match mode.as_deref() {
            None if is_near && ca_file.is_none() => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            Some("prefer") => SslMode::Prefer,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => refuse!(BadRequest, "`sslmode` takes disable, prefer, require, verify-ca or verify-full"),
        });
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let tls = MakeRustlsConnect::new(trust(config.get_ssl_mode(), ca_file)?);
        Ok(Target { config, tls, schema })
    }
}

/// Wherever there is TLS, the certificate and the host's name are verified.
fn trust(mode: SslMode, ca_file: Option<String>) -> Result<rustls::ClientConfig> {
    if mode == SslMode::Disable {
        // A machine without certificates of its own must still be able to connect.
        let builder = rustls::ClientConfig::builder_with_provider(net::crypto()).with_safe_default_protocol_versions();
        let builder = builder.expect("the default provider supports the default versions");
        return Ok(builder.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth());
    }
    let read = |path: String| {
        std::fs::read_to_string(&path).map_err(|error| Code::BadRequest.because(format!("cannot read {path}: {error}")))
    };
    let ca = ca_file.filter(|path| path != "system").map(read).transpose()?;
    Ok((*net::tls_client(ca.as_deref())?).clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(url: &str) -> Result<Target> {
        StoreUrl(url.into()).target()
    }

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        for (url, mode) in [
            ("postgres://u@localhost/d", SslMode::Disable),
            ("postgres://u@[::1]:5/d", SslMode::Disable),
            ("postgres:///d?host=/run/postgresql", SslMode::Disable),
            ("postgres://u@db.example/d", SslMode::Require),
            ("postgres://u@localhost,db.example/d", SslMode::Require),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u@db.example/d?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(target(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn no_refusal_shows_the_password() {
        for url in [
            "mysql://u:secret@h/d",
            "postgres://u:a@secret@h/d",
            "postgres://u:secret@h:port/d",
            "postgres://u:?secret@h/d?colour=red",
            "postgres://u:secret@h/d?schema=a;b",
        ] {
            let refusal = target(url).err().expect(url);
            assert!(!refusal.message.contains("secret"), "{refusal}");
        }
    }
}
