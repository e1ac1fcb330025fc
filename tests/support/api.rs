//! A blocking client of the HTTP API that shares no code with the server. Paths are below `/v1/`.

use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
};
use serde_json::{Value, json};

use super::{PATIENCE, guest, until};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    client: Client,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// `Null` if the text is not JSON.
    pub body: Value,
    pub text: String,
}

impl Answer {
    /// `None` if no whole answer came.
    pub fn try_from(request: RequestBuilder) -> Option<Self> {
        let response = request.send().ok()?;
        let (status, text) = (response.status().as_u16(), response.text().ok()?);
        Some(Self { status, body: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    #[track_caller]
    pub fn of(request: RequestBuilder) -> Self {
        Self::try_from(request).expect("an answer")
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.2000}", self.text);
        self.body
    }

    /// Checks a problem document's status and code, and that its detail holds `words`.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str, words: &str) -> Value {
        let problem = self.expect(status);
        assert_eq!(problem["code"], code, "{problem}");
        assert!(problem["detail"].as_str().unwrap().contains(words), "{words:?} is not in {}", problem["detail"]);
        problem
    }
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Self { url: url.into(), token: token.into(), client }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/v1/{path}", self.url)).bearer_auth(&self.token)
    }

    pub fn json(&self, method: Method, path: &str, body: &Value) -> RequestBuilder {
        self.request(method, path).header("content-type", "application/json").body(body.to_string())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        Answer::of(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Answer {
        Answer::of(self.json(Method::POST, path, &body))
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Answer {
        Answer::of(self.json(Method::PUT, path, &body))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: Value) -> Answer {
        Answer::of(self.json(Method::PATCH, path, &body))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Answer {
        Answer::of(self.request(Method::DELETE, path))
    }

    /// The first page of a listing.
    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).expect(200)["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn upload_bytes(&self, module: &str, wasm: Vec<u8>) -> Answer {
        Answer::of(self.request(Method::PUT, &format!("modules/{module}")).body(wasm))
    }

    /// Uploads a guest under its own name.
    #[track_caller]
    pub fn upload(&self, name: &str) -> Value {
        self.upload_bytes(name, guest(name)).expect(200)
    }

    /// Runs an unqueued unit and returns its result.
    #[track_caller]
    pub fn call(&self, function: &str, args: Value) -> Value {
        self.post(&format!("call/{function}?wait=100s"), args).expect(200)["results"][0].take()
    }

    /// One commit, without waiting.
    #[track_caller]
    pub fn submit(&self, units: impl IntoIterator<Item = Value>) -> Answer {
        self.post("units", json!({"units": Value::from_iter(units)}))
    }

    /// Waits until the unit has finished, failed or been parked.
    #[track_caller]
    pub fn settled(&self, tid: &str) -> Value {
        self.get(&format!("units/{tid}?wait=100s")).expect(200)
    }

    /// Waits until no unit is left unfinished.
    #[track_caller]
    pub fn drained(&self) {
        until("the backlog is gone", || self.get("usage").expect(200)["backlog"] == 0);
    }
}
