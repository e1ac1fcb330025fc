//! A `traceparent` follows its units, and their attempts reach a collector as spans.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, Ordering::SeqCst},
    },
};

use reqwest::Method;
use serde_json::json;

use super::*;
use crate::support::{Answer, Api, Server, eventually, tidegate, until};

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const CALLER: &str = "00000000000000a1";

fn header(parent: &str, flags: &str) -> String {
    format!("00-{TRACE}-{parent}-{flags}")
}

fn submit(api: &Api, traceparent: &str, unit: Value) -> Value {
    let request = api.json(Method::POST, "units?wait=100s", &json!({"units": [unit]}));
    Answer::of(request.header("traceparent", traceparent)).body["units"][0].take()
}

/// An HTTP server that keeps the head and body of each request that it accepts.
#[derive(Clone)]
struct Sink {
    url: String,
    status: Arc<AtomicU16>,
    taken: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Sink {
    fn answering(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let sink = Self { url, status: Arc::new(status.into()), taken: Arc::default() };
        let serving = sink.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serving.answer(&stream))));
        sink
    }

    fn answer(&self, mut stream: &TcpStream) -> std::io::Result<()> {
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while reader.read_line(&mut head)? > "\r\n".len() {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (body, status) = (serde_json::from_reader(reader.take(length.unwrap_or(0)))?, self.status.load(SeqCst));
        self.taken.lock().unwrap().extend((status == 200).then_some((head, body)));
        write!(stream, "HTTP/1.1 {status} Status\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{{}}")
    }

    /// Each with the name of its system as `service`.
    fn spans(&self) -> Vec<Value> {
        let taken = self.taken.lock().unwrap();
        let of_request = |(head, body): &(String, Value)| {
            assert!(head.starts_with("POST /v1/traces ") && head.contains("content-type: application/json"), "{head}");
            let service = &body["resourceSpans"][0]["resource"]["attributes"][0]["value"]["stringValue"];
            let spans = body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
            Vec::from_iter(spans.iter().map(|span| with(span.clone(), "service", service.clone())))
        };
        taken.iter().flat_map(of_request).collect()
    }

    fn span(&self, service: &str, name: &str) -> Value {
        let is_it = |span: &Value| span["service"] == service && span["name"] == name;
        eventually(&format!("{service} has sent {name}"), || self.spans().into_iter().find(is_it))
    }

    fn system(&self, name: &str) -> Server {
        serving(&format!("name = '{name}'\notlp_endpoint = '{}'", self.url), &["probe"])
    }
}

#[test]
fn one_trace_leads_through_two_systems_to_an_http_endpoint() {
    let (collector, endpoint) = (Sink::answering(200), Sink::answering(200));
    let (source, target) = (collector.system("source"), collector.system("target"));
    source.put("destinations/T", json!({"url": target.url, "token": target.token})).expect(200);
    target.put("destinations/WEB", json!({"kind": "http", "url": endpoint.url})).expect(200);
    let last = with(unit("", &["OUT"], "notify", json!({})), "destinations", json!(["WEB"]));
    let first = unit("first", &["OUT"], "probe.enqueue", json!({"unit": last.to_string()}));
    let first = with(with(first, "destinations", json!(["T"])), "reply_to", json!({"function": "probe.reply"}));
    assert_eq!(submit(&source, &header(CALLER, "01"), first)["traceparent"], header(CALLER, "01"));

    let delivery = collector.span("source", "probe.enqueue");
    let (run, posting) = (collector.span("target", "probe.enqueue"), collector.span("target", "notify"));
    assert_eq!(delivery["parentSpanId"], CALLER);
    assert_eq!(run["parentSpanId"], delivery["spanId"]);
    assert_eq!(posting["parentSpanId"], run["spanId"]);
    assert_eq!(collector.span("source", "probe.reply")["parentSpanId"], delivery["spanId"]);
    assert_has(&endpoint.taken.lock().unwrap()[0].0, &header(posting["spanId"].as_str().unwrap(), "01"));
    assert_eq!(column(&collector.spans().into(), "traceId"), Value::from([TRACE; 4]));
    assert_eq!([&delivery["kind"], &run["kind"]], [3, 5]);
    assert_has(
        &delivery["attributes"].to_string(),
        r#"{"key":"messaging.message.id","value":{"stringValue":"first"}}"#,
    );
}

#[test]
fn work_goes_on_while_the_collector_is_down_and_each_attempt_arrives_later() {
    let collector = Sink::answering(503);
    let server = collector.system("only");
    server.patch("registrations/*", json!({"pause": "1ms"})).expect(200);
    assert_eq!(submit(&server, &header(CALLER, "00"), fine("unsampled", &[]))["traceparent"], header(CALLER, "00"));
    let retried = unit("", &["Q"], "probe.retry-until", json!({"attempt": 2}));
    assert_eq!(submit(&server, &header(CALLER, "01"), retried)["status"], "done");
    until("the server has noticed", || server.log().contains("the collector does not take spans"));
    server.call("probe.shout", json!({"text": "untraced"}));
    collector.status.store(200, SeqCst);
    let spans = eventually("both attempts have arrived", || Some(collector.spans()).filter(|spans| spans.len() >= 2));
    assert_eq!(column(&spans.clone().into(), "name"), Value::from(["probe.retry-until"; 2]));
    assert_eq!([&spans[0]["status"]["code"], &spans[1]["status"]], [&json!(2), &json!({})]);
    assert_ne!(spans[0]["spanId"], spans[1]["spanId"]);
}

#[test]
fn without_a_collector_a_trace_is_stored_and_passed_on_unchanged() {
    let (mut server, traced) = (serving("", &["probe"]), header(CALLER, "01"));
    submit(&server, &traced, fine("traced", &[]));
    assert_eq!(submit(&server, &header(CALLER, "0g"), fine("malformed", &[])).get("traceparent"), None);
    server.kill_and_restart();
    let repeat = submit(&server, &header("00000000000000b2", "01"), fine("traced", &[]));
    assert_eq!([&repeat["duplicate"], &repeat["traceparent"]], [&json!(true), &json!(traced)]);

    server.put("destinations/P", json!({"kind": "pull"})).expect(200);
    let toml = "[[step]]\nname = 'shout'\nfunction = 'probe.shout'\n[[step]]\nname = 'out'\ndestination = 'P'";
    server.put("pipelines/p", json!({"toml": toml})).expect(200);
    let document = server.request(Method::POST, "pipelines/p/documents").header("idempotency-key", "paper");
    Answer::of(document.header("traceparent", &traced).body("text"));
    let leased = server.post("destinations/P/fetch?wait=100s", json!({})).expect(200)["items"][0].take();
    assert_eq!(leased["traceparent"], traced);
    let record = server.get(&format!("units/{}", leased["tid"].as_str().unwrap())).expect(200);
    assert_eq!(record["pipeline"], json!({"name": "p", "step": "out", "document": "paper", "key": ""}));
    assert_eq!(record["enqueued_by"], "paper");
}

#[test]
fn an_endpoint_that_is_no_url_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["serve", "--listen", "127.0.0.1:0", "--otlp-endpoint", "not a url"];
    assert_has(&complaint(tidegate().current_dir(&folder).args(arguments)), "`otlp_endpoint` must be a URL");
}
