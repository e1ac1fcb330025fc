//! Outgoing HTTP/1.1 connections, for destinations, guests and the CLI. A name is resolved once, and the grant is
//! checked on the very address that is then connected to.

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use hyper::{Uri, body::Body, client::conn::http1};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::model::{
    Code, Error, Result,
    error::refuse,
    grant::{self, Grant},
};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// For the characters of a name that is one segment of a path, or one value in a query.
const NOT_PLAIN: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub fn escape(name: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(name, NOT_PLAIN)
}

/// Where a connection may lead.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Anywhere,
    /// With the method of a guest's request.
    Granted(&'a [Grant], Option<&'a str>),
}

pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn unreachable(uri: &Uri, cause: impl std::fmt::Display) -> Error {
    let place = uri.authority().map_or("", |authority| authority.as_str());
    Code::DestinationUnreachable.because(format!("cannot connect to {place}: {cause}"))
}

pub fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn is_tls(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// The addresses of the URI's host that are within `reach`.
pub async fn resolve(uri: &Uri, reach: Reach<'_>) -> Result<Vec<SocketAddr>> {
    let usual_port = match uri.scheme_str() {
        Some("https") => 443,
        Some("smtp") => 25,
        Some("smtps") => 465,
        _ => 80,
    };
    let (name, port) = (host(uri), uri.port_u16().unwrap_or(usual_port));
    if let Reach::Granted(grants, method) = reach
        && !grants.iter().any(|grant| grant.may_cover(name, port, method))
    {
        let purpose = method.map_or(String::new(), |method| format!(" for {method}"));
        refuse!(HostNotGranted, "the admin has not granted this tenant the host {name}:{port}{purpose}");
    }
    let mut addresses: Vec<_> =
        tokio::net::lookup_host((name, port)).await.map_err(|error| unreachable(uri, error))?.collect();
    if let Reach::Granted(grants, method) = reach {
        addresses.retain(|address| grant::permit(grants, name, *address, method));
        if addresses.is_empty() {
            refuse!(
                HostNotGranted,
                "{name} has no public address, and the admin has not granted this tenant its private one"
            );
        }
    }
    Ok(addresses)
}

/// Trusts the certificates in `ca`, or else the system's.
pub fn tls_client(ca: Option<&str>) -> Result<Arc<ClientConfig>> {
    static SYSTEM: OnceLock<Result<Arc<ClientConfig>>> = OnceLock::new();
    let bad = |error: &dyn std::fmt::Display| {
        Code::BadRequest.because(format!("the certificates to trust are of no use: {error}"))
    };
    let builder = || {
        ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().map_err(|error| bad(&error))
    };
    let Some(ca) = ca else {
        let system =
            || Ok(Arc::new(builder()?.with_platform_verifier().map_err(|error| bad(&error))?.with_no_client_auth()));
        return SYSTEM.get_or_init(system).clone();
    };
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(crate::model::text::without_bom(ca.as_bytes())) {
        roots.add(certificate.map_err(|error| bad(&error))?).map_err(|error| bad(&error))?;
    }
    if roots.is_empty() {
        return Err(bad(&"there is no PEM certificate in `ca`"));
    }
    Ok(Arc::new(builder()?.with_root_certificates(roots).with_no_client_auth()))
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub type Connection<B> = http1::Connection<TokioIo<Box<dyn Stream>>, B>;

/// The connection must be polled for the sender to work. After an error, no byte of any request has left.
pub async fn connect<B>(uri: &Uri, reach: Reach<'_>, ca: Option<&str>) -> Result<(http1::SendRequest<B>, Connection<B>)>
where
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + 'static,
{
    let connect = async {
        let tcp = TcpStream::connect(&*resolve(uri, reach).await?).await.map_err(|error| unreachable(uri, error))?;
        tcp.set_nodelay(true).map_err(|error| unreachable(uri, error))?;
        let stream: Box<dyn Stream> = if is_tls(uri) {
            let name = ServerName::try_from(host(uri).to_owned()).map_err(|error| unreachable(uri, error))?;
            Box::new(
                tokio_rustls::TlsConnector::from(tls_client(ca)?)
                    .connect(name, tcp)
                    .await
                    .map_err(|error| unreachable(uri, error))?,
            )
        } else {
            Box::new(tcp)
        };
        http1::handshake(TokioIo::new(stream)).await.map_err(|error| unreachable(uri, error))
    };
    tokio::time::timeout(CONNECT_TIMEOUT, connect).await.map_err(|_| unreachable(uri, "timed out"))?
}

/// On the wire, a request names its host in a header and only its path in the first line.
pub fn to_origin_form<B>(request: &mut hyper::Request<B>) {
    let uri = std::mem::take(request.uri_mut());
    if let Some(host) = uri.authority().and_then(|authority| authority.as_str().parse().ok()) {
        request.headers_mut().insert(hyper::header::HOST, host);
    }
    *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
}
