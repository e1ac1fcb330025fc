//! Shorthands for units, for what a server shows of them, and for a source linked to a target.

use serde_json::{Value, json};

use super::proxy::Proxy;
use crate::support::{Api, Server, eventually, until};

pub const FAR_FUTURE: &str = "2100-01-01T00:00:00Z";
/// The error of a [`broken`] unit.
pub const BROKEN: &str = "calls[0] probe.need: flag fixed is not set";

pub trait Document {
    /// With these fields added or replaced.
    fn with(self, fields: Value) -> Value;
    fn queued(self, queues: &[&str]) -> Value;
    /// To the destination `T`, which runs it at once.
    fn outbound(self, queue: &str) -> Value;
    /// To the destination `T`, which stores it in a queue of the same name.
    fn forwarded(self, queue: &str) -> Value;
    /// Checks these fields, at any depth, and ignores the others.
    fn has(&self, fields: Value);
}

fn holds(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, field)| holds(&found[name], field)),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| holds(found, wanted))
        }
        _ => found == wanted,
    }
}

impl Document for Value {
    fn with(mut self, fields: Value) -> Value {
        fields.as_object().unwrap().iter().for_each(|(name, value)| self[name] = value.clone());
        self
    }

    fn queued(self, queues: &[&str]) -> Value {
        self.with(json!({"queues": queues}))
    }

    fn outbound(self, queue: &str) -> Value {
        self.with(json!({"queues": [queue], "destinations": ["T"]}))
    }

    fn forwarded(self, queue: &str) -> Value {
        self.outbound(queue).with(json!({"inbound_queues": [queue]}))
    }

    #[track_caller]
    fn has(&self, fields: Value) {
        assert!(holds(self, &fields), "wanted {fields}\n found {self}");
    }
}

pub fn unit(tid: &str, function: &str, args: Value) -> Value {
    json!({"tid": tid, "calls": [{"function": function, "args": args}]})
}

/// Leaves its TID in the [`trail`](Watch::trail).
pub fn mark(tid: &str) -> Value {
    unit(tid, "probe.append", json!({"list": "trail", "item": tid}))
}

/// Fails until the flag `fixed` is set, and then leaves its TID in the trail.
pub fn broken(tid: &str) -> Value {
    let need = json!({"function": "probe.need", "args": {"key": "fixed"}});
    json!({"tid": tid, "calls": [need, mark(tid)["calls"][0]]})
}

/// Runs until it is cancelled.
pub fn endless(tid: &str) -> Value {
    unit(tid, "probe.busy", json!({"rounds": u64::MAX}))
}

/// The `n`th of a series whose count and order the table `counters` keeps.
pub fn numbered(series: &str, n: u64) -> Value {
    unit(&format!("{series}-{n}"), "probe.record", json!({"list": series, "n": n}))
}

pub fn column(items: &[Value], field: &str) -> Value {
    items.iter().map(|item| item[field].clone()).collect()
}

pub trait Watch {
    /// A commit that must be stored.
    fn commit(&self, units: impl IntoIterator<Item = Value>);
    /// A POST that must succeed, with a reason.
    fn order(&self, path: &str) -> Value;
    fn show(&self, path: &str) -> Value;
    /// Waits until what is at `path` has these fields.
    fn reaches(&self, path: &str, fields: Value) -> Value;
    fn becomes(&self, tid: &str, status: &str) -> Value;
    /// The TIDs of the marks that took effect, in their order.
    fn trail(&self) -> Value;
    fn fix(&self);
    /// Gives whatever could wrongly run the chance to, by running a unit after it.
    fn let_scheduler_pass(&self);
}

impl Watch for Api {
    #[track_caller]
    fn commit(&self, units: impl IntoIterator<Item = Value>) {
        let answer = self.submit(units);
        assert!(matches!(answer.status, 200 | 202), "{:.2000}", answer.text);
    }

    #[track_caller]
    fn order(&self, path: &str) -> Value {
        self.post(path, json!({"reason": "a test"})).expect(200)
    }

    #[track_caller]
    fn show(&self, path: &str) -> Value {
        self.get(path).expect(200)
    }

    #[track_caller]
    fn reaches(&self, path: &str, fields: Value) -> Value {
        let mut last = Value::Null;
        eventually(&format!("{path} has {fields}"), || {
            let found = self.get(path).body;
            if found != last {
                // The harness shows this only if the test fails.
                println!("{path}: {:.600}", found.to_string());
                last = found.clone();
            }
            holds(&found, &fields).then_some(found)
        })
    }

    #[track_caller]
    fn becomes(&self, tid: &str, status: &str) -> Value {
        self.reaches(&format!("units/{tid}"), json!({"status": status}))
    }

    fn trail(&self) -> Value {
        let answer = self.get("tables/lists/trail");
        if answer.status == 404 { json!([]) } else { answer.expect(200) }
    }

    fn fix(&self) {
        self.call("probe.put", json!({"table": "flags", "key": "fixed", "value": ""}));
    }

    fn let_scheduler_pass(&self) {
        self.call("probe.shout", json!({"text": ""}));
    }
}

/// A server with the module `probe`.
pub fn system(name: &str) -> Server {
    let server = Server::with_config(&format!("name = '{name}'\nlimits.unit_run_time = '10m'"));
    server.upload("probe");
    server
}

pub fn token(api: &Api, principal: &str, role: &str) -> String {
    api.post("tokens", json!({"principal": principal, "role": role})).expect(201)["token"].as_str().unwrap().into()
}

/// A source without modules, whose destination `T` leads through a proxy to a target with `probe`.
pub struct Pair {
    pub source: Server,
    pub proxy: Proxy,
    pub target: Server,
}

impl Pair {
    pub fn start() -> Self {
        Self::with(json!({}))
    }

    pub fn with(settings: Value) -> Self {
        Self::from(Server::with_config("name = 'source'"), settings)
    }

    pub fn from(source: Server, settings: Value) -> Self {
        let target = system("target");
        let proxy = Proxy::before(&target);
        let link =
            json!({"url": proxy.url, "token": token(&target, "link", "caller"), "pause": "10ms", "max_pause": "100ms"});
        source.put("destinations/T", link.with(settings)).expect(200);
        Self { source, proxy, target }
    }

    pub fn wait_for_confirmation(&self, tid: &str) {
        let confirms = |request: &Value| request["confirm"].as_array().unwrap().iter().any(|pair| pair[0] == tid);
        until("the unit is confirmed", || self.proxy.requests().iter().any(confirms));
        self.source.reaches("destinations/T", json!({"connections": 0}));
    }
}
