//! Export of spans as OTLP/HTTP in JSON. One task gathers what the tenants have made durable, and another sends it,
//! with a bounded buffer between them: if the collector is down or slow, spans are dropped and no unit waits.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::Context;
use bytes::Bytes;
use http_body_util::Full;
use hyper::{Request, StatusCode, Uri, header};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::Node;
use crate::{
    engine::{AttemptSpan, Engine},
    model::{Name, Time, text::count},
    net::{self, Reach},
};

const GATHER_EVERY: Duration = Duration::from_millis(250);
const MOST_BUFFERED: usize = 32_768;
const SPANS_IN_REQUEST: usize = 512;
const PATIENCE: Duration = Duration::from_secs(10);
/// Before each try of one request. After the last, its spans are dropped.
const PAUSES_IN_SECONDS: [u64; 7] = [0, 1, 2, 4, 8, 16, 30];
const WARN_EVERY: Duration = Duration::from_secs(60);

/// From OTLP's `SpanKind` and `StatusCode`.
const CLIENT: u8 = 3;
const CONSUMER: u8 = 5;
const ERROR: u8 = 2;

/// With its tenant.
type Span = (Name, AttemptSpan);

pub fn start(node: &Arc<Node>) -> anyhow::Result<()> {
    let config = &node.services.config;
    let Some(endpoint) = config.otlp_endpoint.as_deref() else { return Ok(()) };
    let base = endpoint.trim_end_matches('/').trim_end_matches("/v1/traces");
    let address = format!("{base}/v1/traces").parse::<Uri>().ok().filter(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none() && !base.contains('@')
    });
    let address =
        address.context("`otlp_endpoint` must be a URL such as http://localhost:4318, with no user or query")?;
    let (buffer, buffered) = mpsc::channel(MOST_BUFFERED);
    tokio::spawn(gather(Arc::downgrade(node), buffer));
    tokio::spawn(export(buffered, address, config.name.clone()));
    Ok(())
}

async fn gather(node: Weak<Node>, buffer: mpsc::Sender<Span>) {
    let (mut dropped, mut warned_at) = (0, None::<tokio::time::Instant>);
    while let Some(tenants) = node.upgrade().map(|node| node.tenants()) {
        for tenant in tenants {
            tokio::task::consume_budget().await;
            if tenant.peek(|engine: &Engine| Ok(engine.has_spans())) != Ok(true) {
                continue;
            }
            // This returns once they are durable, and fails if they may not be.
            let spans = tenant.execute(|engine| Ok(engine.take_spans())).await.unwrap_or_default();
            dropped += spans.dropped;
            for span in spans.kept {
                dropped += u64::from(buffer.try_send((tenant.name.clone(), span)).is_err());
            }
        }
        if dropped > 0 && warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            let dropped = count(std::mem::take(&mut dropped), "span");
            tracing::warn!("{dropped} dropped, since the collector does not keep up");
            warned_at = Some(tokio::time::Instant::now());
        }
        tokio::time::sleep(GATHER_EVERY).await;
    }
}

async fn export(mut buffered: mpsc::Receiver<Span>, address: Uri, system: Name) {
    let (mut spans, mut was_failing) = (Vec::new(), false);
    while buffered.recv_many(&mut spans, SPANS_IN_REQUEST).await > 0 {
        let body = Bytes::from(document(&system, &std::mem::take(&mut spans)).to_string());
        for pause in PAUSES_IN_SECONDS {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            let outcome = tokio::time::timeout(PATIENCE, post(&address, body.clone())).await;
            let (trouble, may_pass) = match outcome.unwrap_or_else(|late| Err(late.into())) {
                Ok(status) if status.is_success() => (None, false),
                Ok(status) => (Some(format!("it answered {status}")), matches!(status.as_u16(), 429 | 502..=504)),
                Err(error) => (Some(format!("{error:#}")), true),
            };
            match (std::mem::replace(&mut was_failing, trouble.is_some()), trouble) {
                (false, Some(trouble)) => tracing::warn!("the collector does not take spans: {trouble}"),
                (true, None) => tracing::info!("the collector takes spans again"),
                _ => {}
            }
            if !may_pass {
                break;
            }
        }
    }
}

async fn post(address: &Uri, body: Bytes) -> anyhow::Result<StatusCode> {
    let (mut sender, connection) = net::connect(address, Reach::Anywhere, None).await?;
    let mut request = Request::post(address).header(header::CONTENT_TYPE, "application/json").body(Full::new(body))?;
    net::to_origin_form(&mut request);
    tokio::spawn(tokio::time::timeout(PATIENCE, connection));
    Ok(sender.send_request(request).await?.status())
}

fn attribute(key: &str, text: &str) -> Value {
    json!({"key": key, "value": {"stringValue": text}})
}

/// OTLP writes ids in hex, enums as numbers, and 64-bit numbers as text.
fn span_document((tenant, span): &Span) -> Value {
    let nanoseconds = |time: Time| (u128::from(time.0) * 1_000_000).to_string();
    let texts = [
        ("messaging.system", Some("tidegate")),
        ("messaging.message.id", Some(&*span.tid)),
        ("messaging.destination.name", span.queue.as_deref()),
        ("tidegate.tenant", Some(&**tenant)),
        ("tidegate.destination", span.destination.as_deref()),
    ];
    let attempt = json!({"key": "tidegate.attempt", "value": {"intValue": span.attempt.to_string()}});
    let attributes = texts.into_iter().filter_map(|(key, text)| Some(attribute(key, text?))).chain([attempt]);
    json!({
        "traceId": hex::encode(span.trace.id),
        "spanId": hex::encode(span.id),
        "parentSpanId": hex::encode(span.trace.parent),
        "name": span.function,
        "kind": if span.destination.is_some() { CLIENT } else { CONSUMER },
        "startTimeUnixNano": nanoseconds(span.started_at),
        "endTimeUnixNano": nanoseconds(span.ended_at),
        "attributes": Value::from_iter(attributes),
        "status": span.error.as_ref().map_or(json!({}), |error| json!({"code": ERROR, "message": error})),
    })
}

fn document(system: &Name, spans: &[Span]) -> Value {
    let scope = json!({"name": "tidegate", "version": env!("CARGO_PKG_VERSION")});
    json!({"resourceSpans": [{
        "resource": {"attributes": [attribute("service.name", system)]},
        "scopeSpans": [{"scope": scope, "spans": Value::from_iter(spans.iter().map(span_document))}],
    }]})
}
