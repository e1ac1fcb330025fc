//! Just enough HTTP/1.1 for Tidegate and Restate, whose answers carry a `Content-Length`:
//! a parser for the load generator, and a blocking client for set-up and checks.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::load;

pub const JSON: Option<&str> = Some("application/json");

/// Whether `input` holds a whole answer. Any status but 200 is an error.
pub fn is_acknowledged(input: &[u8]) -> Result<bool> {
    match parse(input)? {
        None => Ok(false),
        Some((200, _)) => Ok(true),
        Some((status, body)) => bail!("a posting was answered with {status}: {}", excerpt(body)),
    }
}

/// The status and body, once all of the answer is there.
fn parse(input: &[u8]) -> Result<Option<(u16, &[u8])>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = response.parse(input)? else { return Ok(None) };
    let status = response.code.context("an answer has no status")?;
    let length: usize = match response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"))
    {
        Some(header) => str::from_utf8(header.value)?.parse()?,
        None if status == 204 => 0,
        None => bail!("an answer with status {status} has no Content-Length"),
    };
    Ok(input[head..].get(..length).map(|body| (status, body)))
}

fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(&body[..body.len().min(600)]).into_owned()
}

/// Opens a connection for each request, so that none can time out while a run is measured.
#[derive(Clone)]
pub struct Client {
    pub port: u16,
    pub token: Option<String>,
}

impl Client {
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.find(path)?.with_context(|| format!("GET {path} was answered with 404"))
    }

    /// Like `get`, but 404 is `None`.
    pub fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.request("GET", path, None, &[])? {
            (404, _) => Ok(None),
            answer => success("GET", path, answer).map(Some),
        }
    }

    pub fn send_json(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        self.send(method, path, JSON, body.to_string().as_bytes())
    }

    pub fn send(&self, method: &str, path: &str, content_type: Option<&str>, body: &[u8]) -> Result<Value> {
        success(method, path, self.request(method, path, content_type, body)?)
    }

    /// The body of an answer that must have this status. It is not parsed, so that a clock can stop first.
    pub fn expect(
        &self,
        wanted: u16,
        method: &str,
        path: &str,
        content_type: Option<&str>,
        body: &[u8],
    ) -> Result<Vec<u8>> {
        let (status, body) = self.request(method, path, content_type, body)?;
        ensure!(status == wanted, "{method} {path} was answered with {status}, not {wanted}: {}", excerpt(&body));
        Ok(body)
    }

    /// The header lines that every request to this server carries.
    pub fn headers(&self) -> String {
        let authorization = self.token.as_ref().map(|token| format!("Authorization: Bearer {token}\r\n"));
        format!("Host: 127.0.0.1:{}\r\n{}", self.port, authorization.unwrap_or_default())
    }

    fn request(&self, method: &str, path: &str, content_type: Option<&str>, body: &[u8]) -> Result<(u16, Vec<u8>)> {
        let content_type = content_type.map(|name| format!("Content-Type: {name}\r\n")).unwrap_or_default();
        let head = format!(
            "{method} {path} HTTP/1.1\r\n{}{content_type}Content-Length: {}\r\n\r\n",
            self.headers(),
            body.len()
        );
        let request = [head.as_bytes(), body].concat();
        let answer = load::exchange(&mut load::connect(self.port)?, &request, |input| Ok(parse(input)?.is_some()))
            .with_context(|| format!("{method} {path}"))?;
        let (status, body) = parse(&answer)?.expect("the answer is complete");
        Ok((status, body.to_vec()))
    }
}

/// A body that is not JSON, such as a health check's, becomes `null`.
fn success(method: &str, path: &str, (status, body): (u16, Vec<u8>)) -> Result<Value> {
    ensure!((200..300).contains(&status), "{method} {path} was answered with {status}: {}", excerpt(&body));
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}
