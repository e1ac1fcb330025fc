//! The destination kind `mail`: one message for each unit over SMTP, with a `Message-ID` made from its TID.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use lettre::{
    Message,
    message::{
        Mailbox, MultiPart, SinglePart,
        header::{ContentDisposition, ContentTransferEncoding, ContentType, HeaderName, HeaderValue},
    },
    transport::smtp::{
        self,
        authentication::{Credentials, DEFAULT_MECHANISMS},
        client::{AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters},
        extension::ClientId,
    },
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{Way, label, media, uri};
use crate::{
    document::text,
    engine::{Consignment, Failure, Landing},
    model::{
        Code, Result,
        destination::Destination,
        error::refuse,
        text::{printable, without_bom},
    },
    net,
};

const LONGEST_LABEL: usize = 200;
const SERVICE_NOT_AVAILABLE: u16 = 421;
const AUTHENTICATION_REQUIRED: u16 = 530;

fn mailbox(setting: &str, address: &str) -> Result<Mailbox> {
    let parsed = address.parse::<Mailbox>().ok().filter(|_| !address.contains(char::is_control));
    parsed.ok_or_else(|| Code::BadRequest.because(format!("{setting}: {address:?} is no mail address")))
}

fn content_type(text: &str) -> Result<ContentType> {
    text.parse().map_err(|_| Code::BadRequest.because(format!("content_type: {text:?} is no media type")))
}

pub fn check(settings: &Destination) -> Result<()> {
    settings.from.iter().try_for_each(|from| mailbox("from", from).map(drop))?;
    settings.to.iter().try_for_each(|to| mailbox("to", to).map(drop))?;
    settings.content_type.iter().try_for_each(|text| content_type(text).map(drop))?;
    if settings.subject.iter().chain(&settings.attachment).any(|text| text.contains(char::is_control)) {
        refuse!(BadRequest, "`subject` and `attachment` must hold no control characters");
    }
    Ok(())
}

/// Lettre leaves ASCII as it is, so a reader would decode a subject that looks like an encoded word.
fn subject_header(subject: &str) -> HeaderValue {
    const NAME: HeaderName = HeaderName::new_from_ascii_str("Subject");
    // At four bytes each, so many fit a line.
    const CHARACTERS_IN_WORD: usize = 10;
    if !subject.contains("=?") {
        return HeaderValue::new(NAME, subject.into());
    }
    let word = |characters: &[char]| format!("=?utf-8?b?{}?=", BASE64.encode(String::from_iter(characters)));
    let words = Vec::from_iter(Vec::from_iter(subject.chars()).chunks(CHARACTERS_IN_WORD).map(word));
    HeaderValue::dangerous_new_pre_encoded(NAME, subject.into(), words.join("\r\n "))
}

/// Encoded, like an attachment, because servers change or refuse a line that does not end in CRLF.
fn text_part(text: String, media: Option<&str>) -> Result<SinglePart> {
    let media = media.unwrap_or("text/plain").split(';').map(str::trim);
    let media = Vec::from_iter(media.filter(|part| !part.is_empty() && !part.to_lowercase().starts_with("charset=")));
    let part = SinglePart::builder().header(content_type(&format!("{}; charset=utf-8", media.join("; ")))?);
    Ok(part.header(ContentTransferEncoding::QuotedPrintable).body(text))
}

fn compose(settings: &Destination, unit: &Consignment) -> Result<Message> {
    let from = mailbox("from", settings.from.as_deref().unwrap_or_default())?;
    // In one pass, so that a TID which looks like a placeholder stays as it is.
    let fill = |template: &str| {
        let parts: Vec<_> =
            template.split("{tid}").map(|part| part.replace("{function}", &unit.call.function)).collect();
        printable(&parts.join(&unit.tid)).into_owned()
    };
    let id = format!("<{}@{}>", label(unit, b"", LONGEST_LABEL), from.email.domain());
    let subject = fill(settings.subject.as_deref().unwrap_or("{function} {tid}"));
    let mut builder = Message::builder().message_id(Some(id)).from(from).raw_header(subject_header(&subject));
    for to in &settings.to {
        builder = builder.to(mailbox("to", to)?);
    }
    let (usual_type, extension) = media(&unit.call);
    let as_text = text::decode(&unit.call.args, None).ok().filter(|_| settings.attachment.is_none());
    let message = match as_text {
        Some(text) => builder.singlepart(text_part(text.into_owned(), settings.content_type.as_deref())?),
        None => {
            let name = settings.attachment.as_deref().map_or(format!("document.{extension}"), fill);
            let file = SinglePart::builder()
                .header(ContentDisposition::attachment(&name.replace(['/', '\\'], "_")))
                .header(content_type(settings.content_type.as_deref().unwrap_or(usual_type))?)
                .header(ContentTransferEncoding::Base64)
                .body(unit.call.args.to_vec());
            builder.multipart(MultiPart::mixed().singlepart(text_part(subject, None)?).singlepart(file))
        }
    };
    message.map_err(|error| Code::BadRequest.because(format!("the mail cannot be made: {error}")))
}

fn tls(host: &str, ca: Option<&str>) -> Result<TlsParameters, smtp::Error> {
    let mut builder = TlsParameters::builder(host.into());
    for certificate in ca.iter().flat_map(|ca| CertificateDer::pem_slice_iter(without_bom(ca.as_bytes()))).flatten() {
        let certificate = Certificate::from_der(certificate.to_vec())?;
        builder = builder.certificate_store(CertificateStore::None).add_root_certificate(certificate);
    }
    builder.build_rustls()
}

/// Takes TLS wherever the server offers it. A password never crosses a network without.
async fn connect(way: Way<'_>) -> Result<AsyncSmtpConnection, String> {
    let Destination { ca, username, password, .. } = &**way.settings;
    let uri = uri(way.settings).map_err(|error| error.message)?;
    let addresses = net::resolve(&uri, way.reach()).await.map_err(|error| error.message)?;
    let failed = |error: smtp::Error| format!("{}: {error}", way.settings.url);
    let (tls, me) = (|| tls(net::host(&uri), ca.as_deref()).map_err(failed), ClientId::default());
    let from_the_start = (uri.scheme_str() == Some("smtps")).then(tls).transpose()?;
    let connected =
        AsyncSmtpConnection::connect_tokio1(&addresses[..], Some(net::CONNECT_TIMEOUT), &me, from_the_start, None);
    let mut connection = connected.await.map_err(failed)?;
    if connection.can_starttls() {
        connection.starttls(tls()?, &me).await.map_err(failed)?;
    }
    let is_safe =
        connection.is_encrypted() || (ca.is_none() && addresses.iter().all(|address| address.ip().is_loopback()));
    if !is_safe && (ca.is_some() || password.is_some()) {
        return Err(format!("{} offers no STARTTLS, which `ca` and `password` need", way.settings.url));
    }
    if let Some((username, password)) = username.clone().zip(password.clone()) {
        connection.auth(DEFAULT_MECHANISMS, &Credentials::new(username, password)).await.map_err(failed)?;
    }
    Ok(connection)
}

async fn connect_in_time(way: Way<'_>) -> Result<AsyncSmtpConnection, String> {
    let late = |_| format!("{} did not greet us within the `timeout`", way.settings.url);
    tokio::time::timeout(way.settings.timeout.into(), connect(way)).await.map_err(late)?
}

fn say_goodbye(mut connection: AsyncSmtpConnection) {
    tokio::spawn(tokio::time::timeout(net::CONNECT_TIMEOUT, async move { connection.quit().await }));
}

pub async fn send(way: Way<'_>, unit: &Consignment) -> Landing {
    let message = match compose(way.settings, unit) {
        Ok(message) => message,
        Err(error) => return Landing::refused(Failure::fail(error.message)),
    };
    let mut connection = match connect_in_time(way).await {
        Ok(connection) => connection,
        Err(error) => return Landing::down(error, false),
    };
    let sent =
        tokio::time::timeout(way.settings.timeout.into(), connection.send(message.envelope(), &message.formatted()))
            .await;
    say_goodbye(connection);
    match sent {
        Err(_) => Landing::unanswered(format!("no answer came within the `timeout` of {}", way.settings.timeout)),
        Ok(Ok(reply)) => {
            let result = serde_json::json!([{"status": u16::from(reply.code()), "body": reply.first_line()}]);
            Landing::Taken { results: Some(result.to_string().into()), reply: Default::default() }
        }
        Ok(Err(error)) => match error.status().map(u16::from) {
            Some(SERVICE_NOT_AVAILABLE | AUTHENTICATION_REQUIRED) => Landing::down(error, false),
            None if !error.is_client() => Landing::down(error, true),
            _ => Landing::refused(Failure {
                retry: error.is_transient(),
                ..Failure::fail(format!("the mail server: {error}"))
            }),
        },
    }
}

pub async fn test(way: Way<'_>) -> Result<String, String> {
    let connection = connect_in_time(way).await?;
    let manner = if connection.is_encrypted() { "with" } else { "without" };
    let finding = format!("the mail server {} answered, {manner} TLS", connection.server_info().name());
    say_goodbye(connection);
    Ok(finding)
}
