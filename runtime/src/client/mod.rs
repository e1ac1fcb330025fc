//! A small client of the HTTP API, for the CLI.

use std::{fmt::Write, path::Path};

use anyhow::{Context, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, StatusCode, body::Incoming, client::conn::http1::SendRequest, header};
use serde_json::Value;

use crate::{
    model::text::{shorten, with_causes},
    net::{self, Reach},
    node::ADMIN_TOKEN_FILE,
};

/// In a server's data folder, for the CLI beside it.
pub const URL_FILE: &str = "url";

pub struct Client {
    pub url: String,
    pub token: String,
    pub tenant: Option<String>,
    /// PEM certificates to trust instead of the system's.
    pub ca: Option<String>,
    connection: Option<SendRequest<Full<Bytes>>>,
}

#[derive(Clone)]
pub struct Request {
    method: Method,
    target: String,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
}

pub struct Response {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Request {
    /// Each of `names` takes the place of one `{}` in `path`, which is below `/v1/`.
    pub fn new(method: Method, path: &str, names: &[&str]) -> Self {
        let names = names.iter().map(|name| net::escape(name).to_string()).chain(std::iter::repeat(String::new()));
        let path: String = path.split("{}").zip(names).flat_map(|(part, name)| [part.into(), name]).collect();
        Self { method, target: format!("/v1/{path}"), headers: Vec::new(), body: Bytes::new() }
    }

    pub fn get(path: &str, names: &[&str]) -> Self {
        Self::new(Method::GET, path, names)
    }

    pub fn post(path: &str, names: &[&str]) -> Self {
        Self::new(Method::POST, path, names)
    }

    /// Adds the parameter once for each value.
    pub fn query(mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        for value in values {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            write!(self.target, "{separator}{name}={}", net::escape(&value.to_string())).ok();
        }
        self
    }

    pub fn flag(self, name: &str, is_set: bool) -> Self {
        self.query(name, is_set.then_some(true))
    }

    pub fn header(mut self, name: &'static str, value: Option<impl Into<String>>) -> Self {
        self.headers.extend(value.map(|value| (name, value.into())));
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.header("content-type", Some(content_type)) }
    }

    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }
}

fn no_answer(error: hyper::Error) -> anyhow::Error {
    anyhow::anyhow!("no answer came, so the outcome is unknown: {}", with_causes(&error))
}

impl Response {
    async fn gather(response: hyper::Response<Incoming>) -> anyhow::Result<Self> {
        let status = response.status();
        Ok(Self { status, body: response.into_body().collect().await.map_err(no_answer)?.to_bytes() })
    }

    pub fn json(&self) -> anyhow::Result<Value> {
        serde_json::from_slice(&self.body).with_context(|| {
            format!(
                "the answer ({}) is not Tidegate's: {}",
                self.status,
                shorten(&String::from_utf8_lossy(&self.body), 200)
            )
        })
    }

    /// Turns a problem document into an error.
    pub fn success(self) -> anyhow::Result<Self> {
        if !self.status.is_success() {
            bail!("{}", self.json()?["detail"].as_str().unwrap_or(self.status.as_str()));
        }
        Ok(self)
    }
}

fn remedy(failure: &str) -> &'static str {
    if failure.contains("certificate") { "for a private CA, give --ca" } else { "is `tidegate serve` running?" }
}

impl Client {
    pub fn new(url: &str, token: &str) -> Self {
        Self {
            url: url.trim().trim_end_matches('/').into(),
            token: token.trim().into(),
            tenant: None,
            ca: None,
            connection: None,
        }
    }

    /// What is not given comes from the data folder of a local server, whose admin token goes to no other address.
    pub fn find(url: Option<&str>, token: Option<&str>, data: &Path) -> anyhow::Result<Self> {
        let read = |file| std::fs::read_to_string(data.join(file)).ok();
        let local = Self::new(
            &read(URL_FILE).unwrap_or("http://127.0.0.1:7420".into()),
            &read(ADMIN_TOKEN_FILE).unwrap_or_default(),
        );
        let client = Self::new(url.unwrap_or(&local.url), token.unwrap_or(&local.token));
        if client.token.is_empty() || (token.is_none() && client.url != local.url) {
            bail!(
                "no token for {}: set TIDEGATE_TOKEN, or run this beside the server's data folder (--data, now {})",
                client.url,
                data.display()
            );
        }
        Ok(client)
    }

    pub async fn send(&mut self, request: Request) -> anyhow::Result<Response> {
        Response::gather(self.begin(request).await?).await
    }

    /// Passes a successful answer on to `out` as it arrives.
    pub async fn download(&mut self, request: Request, mut out: impl std::io::Write) -> anyhow::Result<()> {
        let mut response = self.begin(request).await?;
        if !response.status().is_success() {
            return Response::gather(response).await?.success().map(drop);
        }
        while let Some(frame) = response.frame().await {
            let frame = frame.map_err(|error| anyhow::anyhow!("the answer broke off: {}", with_causes(&error)))?;
            out.write_all(frame.data_ref().map_or(&[], |data| data))?;
        }
        Ok(())
    }

    async fn begin(&mut self, request: Request) -> anyhow::Result<hyper::Response<Incoming>> {
        let Request { method, target, headers, body } = request.header("tidegate-tenant", self.tenant.clone());
        let builder = hyper::Request::builder().method(method).uri(format!("{}{target}", self.url));
        let builder =
            headers.into_iter().fold(builder, |builder, (name, value)| builder.header(name, value.as_bytes()));
        let request = builder.header(header::AUTHORIZATION, format!("Bearer {}", self.token)).body(Full::new(body));
        let mut request = request.ok().filter(|request| request.uri().scheme().is_some()).with_context(|| {
            format!(
                "{} is no URL such as http://127.0.0.1:7420, or the token or TID holds a control character",
                self.url
            )
        })?;
        let kept = match self.connection.take() {
            Some(mut sender) => sender.ready().await.is_ok().then_some(sender),
            None => None,
        };
        let sender = match kept {
            Some(sender) => self.connection.insert(sender),
            None => {
                let connected = net::connect(request.uri(), Reach::Anywhere, self.ca.as_deref()).await;
                let (sender, connection) =
                    connected.map_err(|error| anyhow::anyhow!("{error}; {}", remedy(&error.message)))?;
                tokio::spawn(connection);
                self.connection.insert(sender)
            }
        };
        net::to_origin_form(&mut request);
        sender.send_request(request).await.map_err(no_answer)
    }

    pub async fn json(&mut self, request: Request) -> anyhow::Result<Value> {
        self.send(request).await?.success()?.json()
    }
}
