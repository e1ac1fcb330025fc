//! An HTTP proxy between two systems that records each request and does to it what a test's rule says.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::support::{Answer, Api};

#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    DropRequest,
    DropAnswer,
    /// Until the rule changes, which then decides.
    Hold,
    Refuse(u16),
    Repeat,
    DelayAnswer(Duration),
    /// The sender loses its connection at once, and the request arrives later.
    ArriveLate(Duration),
}

type Rule = Box<dyn FnMut(&Value) -> Fate + Send>;

struct State {
    rule: Rule,
    requests: Vec<Value>,
    token: String,
    connections: usize,
    held: usize,
    disguised: Option<String>,
    is_closed: bool,
}

struct Shared {
    target: Api,
    state: Mutex<State>,
    rule_changed: Condvar,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
}

/// The source's TIDs of the units in a request.
pub fn tids(request: &Value) -> Vec<&str> {
    let batches = request["batches"].as_array().into_iter().flatten();
    batches.flat_map(|batch| batch.as_array().unwrap()).map(|parcel| parcel["tid"].as_str().unwrap()).collect()
}

impl Proxy {
    pub fn before(target: &Api) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = State {
            rule: Box::new(|_| Fate::Pass),
            requests: Vec::new(),
            token: String::new(),
            connections: 0,
            held: 0,
            disguised: None,
            is_closed: false,
        };
        let shared = Arc::new(Shared { target: target.clone(), state: state.into(), rule_changed: Condvar::new() });
        let accepting = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !accepting.state().is_closed) {
                accepting.state().connections += 1;
                let (shared, mut stream) = (accepting.clone(), BufReader::new(stream));
                thread::spawn(move || while shared.serve(&mut stream).is_some() {});
            }
        });
        Self { url, shared }
    }

    pub fn rule(&self, rule: impl FnMut(&Value) -> Fate + Send + 'static) {
        self.shared.state().rule = Box::new(rule);
        self.shared.rule_changed.notify_all();
    }

    /// The fate of each request with units in it. The others pass.
    pub fn units(&self, fate: Fate) {
        self.rule(move |request| if tids(request).is_empty() { Fate::Pass } else { fate });
    }

    pub fn requests(&self) -> Vec<Value> {
        self.shared.state().requests.clone()
    }

    pub fn requests_with(&self, tid: &str) -> Vec<Value> {
        self.requests().into_iter().filter(|request| tids(request).contains(&tid)).collect()
    }

    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }

    pub fn held(&self) -> usize {
        self.shared.state().held
    }

    /// Sends the target a copy of an earlier request.
    pub fn replay(&self, request: &Value) -> Answer {
        let token = self.shared.state().token.clone();
        self.shared.target.with_token(&token).post("exchange", request.clone())
    }

    /// From now on the other side sees the tenant with this incarnation as one that was restored.
    pub fn disguise(&self, incarnation: &Value) {
        self.shared.state().disguised = incarnation.as_str().map(Into::into);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().is_closed = true;
        self.rule(|_| Fate::DropRequest);
        // Wakes the thread that accepts.
        TcpStream::connect(self.url.trim_start_matches("http://")).ok();
    }
}

struct Message {
    method: reqwest::Method,
    path: String,
    token: String,
    body: String,
}

fn read_message(stream: &mut BufReader<TcpStream>) -> Option<Message> {
    let head: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |start| head.iter().find_map(|line| line.strip_prefix(start));
    let mut words = head.first()?.split(' ');
    let mut body = vec![0; header("content-length: ").map_or(Ok(0), str::parse).ok()?];
    stream.read_exact(&mut body).ok()?;
    Some(Message {
        method: words.next()?.parse().ok()?,
        path: words.next()?.strip_prefix("/v1/")?.into(),
        token: header("authorization: Bearer ").unwrap_or_default().into(),
        body: String::from_utf8(body).ok()?,
    })
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Swaps the real incarnation and a made-up one.
    fn disguise(&self, text: &str) -> String {
        let Some(real) = self.state().disguised.clone() else { return text.into() };
        let made_up = "0123456789abcdef".repeat(2);
        text.split(&real).map(|part| part.replace(&made_up, &real)).collect::<Vec<_>>().join(&made_up)
    }

    fn forward(&self, message: &Message) -> Option<(u16, String)> {
        let request = self.target.with_token(&message.token).request(message.method.clone(), &message.path);
        let request = request.header("content-type", "application/json").body(self.disguise(&message.body));
        Answer::try_from(request).map(|answer| (answer.status, self.disguise(&answer.text)))
    }

    fn decide(&self, message: &Message) -> Fate {
        let request: Value = serde_json::from_str(&message.body).unwrap_or_default();
        let mut state = self.state();
        state.token.clone_from(&message.token);
        state.requests.push(request.clone());
        loop {
            match (state.rule)(&request) {
                Fate::Hold => state.held += 1,
                fate => return fate,
            }
            state = self.rule_changed.wait(state).unwrap();
            state.held -= 1;
        }
    }

    /// `None` closes the connection.
    fn serve(&self, stream: &mut BufReader<TcpStream>) -> Option<()> {
        let message = read_message(stream)?;
        let (status, body) = match self.decide(&message) {
            Fate::Pass => self.forward(&message),
            Fate::DropRequest | Fate::Hold => None,
            Fate::DropAnswer => self.forward(&message).and(None),
            Fate::Refuse(status) => Some((status, String::new())),
            Fate::Repeat => thread::scope(|scope| {
                scope.spawn(|| self.forward(&message));
                self.forward(&message)
            }),
            Fate::DelayAnswer(delay) => self.forward(&message).inspect(|_| thread::sleep(delay)),
            Fate::ArriveLate(delay) => {
                stream.get_ref().shutdown(std::net::Shutdown::Both).ok();
                thread::sleep(delay);
                self.forward(&message).and(None)
            }
        }?;
        let answer = format!("HTTP/1.1 {status} Proxied\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.get_mut().write_all(answer.as_bytes()).ok()
    }
}
