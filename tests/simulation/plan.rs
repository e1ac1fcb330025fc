//! Invented units. A plan says where a unit goes, and what its function does: a few reads, scans and writes, and
//! perhaps units that it enqueues.

use std::rc::Rc;

use fastrand::Rng;
use serde_json::{Value, json};
use tidegate::model::{
    Name, QueueName, Span,
    call::{Call, Form},
    signature::{Field, Function, Signature, Type},
};

use super::mix::{Mix, happens, one_of};

pub const MODULE: &str = "simulation";
pub const TABLE: &str = "rows";
/// Both lead to the other system, with the tokens of two principals that have the same names.
pub const DESTINATIONS: [&str; 2] = ["near", "far"];
/// A destination of the kind `http`.
pub const WEB: &str = "web";
pub const PIPELINE: &str = "p";
pub const STEPS: [&str; 3] = ["split", "post", "book"];
pub const QUEUES: [&str; 4] = ["Q1", "Q2", "Q10", "R"];
const KEYS: [&str; 9] = ["a", "b1", "a1", "b", "a2", "b2", "a11", "c", ""];
const DEEPEST: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Get(&'static str),
    /// To the plan's id.
    Set(&'static str),
    Delete(&'static str),
    Scan {
        prefix: &'static str,
        after: Option<&'static str>,
        limit: usize,
    },
}

#[derive(Default)]
pub struct Plan {
    pub id: usize,
    pub operations: Vec<Operation>,
    pub children: Vec<Rc<Plan>>,
    pub reply: Option<Rc<Plan>>,
    /// If it is a document in the pipeline: its step and its ordering key.
    pub step: Option<(&'static str, u8)>,
    /// The documents that it becomes for the next step.
    pub handed_on: Vec<Rc<Plan>>,
    pub queues: Vec<QueueName>,
    pub destinations: Vec<Name>,
    pub inbound_queues: Vec<QueueName>,
    pub hold: bool,
    pub hold_inbound: bool,
    pub delay: Option<Span>,
    pub unqueues: bool,
    /// Enough of it moves the arguments into a row of their own.
    padding: usize,
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "plan {}", self.id)
    }
}

pub fn functions() -> Vec<Function> {
    let function = |name: &str, param: &str| {
        let params = vec![Field { name: param.into(), ty: Type::String }];
        Function { export: None, name: name.into(), signature: Ok(Signature { params, result: None }) }
    };
    vec![function("work", "job"), function("reply", "tid")]
}

/// The plan's id and the edition that a call of `work` names.
pub fn read_call(call: &Call) -> Option<(usize, u32)> {
    let mut words = str::from_utf8(&call.args).ok()?.strip_prefix(r#"{"job":""#)?.splitn(3, ' ');
    Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?))
}

impl Plan {
    /// Each edit makes a new edition.
    pub fn call(&self, edition: u32) -> Call {
        let key = self.step.map_or(String::new(), |(_, key)| format!(r#","key":{key}"#));
        let args = format!(r#"{{"job":"{} {edition} {}"{key}}}"#, self.id, ".".repeat(self.padding));
        Call { function: "simulation.work".into(), form: Form::Json, args: args.into() }
    }

    pub fn document(&self, tid: Option<&str>) -> String {
        if self.step.is_some() {
            let document = String::from_utf8(self.call(0).args.into()).unwrap();
            return json!({"tid": tid, "pipeline": PIPELINE, "document": document}).to_string();
        }
        let mut document = json!({"tid": tid, "calls": [self.call(0)], "queues": self.queues});
        let mut add = |is_wanted: bool, field: &str, value: &dyn Fn() -> Value| {
            if is_wanted {
                document[field] = value();
            }
        };
        add(!self.destinations.is_empty(), "destinations", &|| json!(self.destinations));
        add(!self.inbound_queues.is_empty(), "inbound_queues", &|| json!(self.inbound_queues));
        add(self.hold, "hold", &|| json!(true));
        add(self.hold_inbound, "hold_inbound", &|| json!(true));
        add(self.delay.is_some(), "delay", &|| json!(self.delay));
        add(self.unqueues, "on_failure", &|| json!("unqueue"));
        if let Some(reply) = &self.reply {
            document["reply_to"] = json!({"function": "simulation.reply", "queues": reply.queues});
        }
        document.to_string()
    }
}

/// By id.
#[derive(Default)]
pub struct Plans(pub Vec<Rc<Plan>>);

impl Plans {
    pub fn invent(&mut self, mix: &Mix, random: &mut Rng, depth: u8) -> Rc<Plan> {
        if happens(random, mix.pipeline) {
            let key = random.u8(..mix.queues as u8);
            return self.document(mix, random, 0, key);
        }
        let mut plan = plain(mix, random);
        if happens(random, mix.web) {
            plan.destinations = vec![WEB.parse().unwrap()];
        } else if happens(random, mix.remote) {
            let count = 1 + usize::from(happens(random, mix.second_destination));
            plan.destinations = DESTINATIONS[..count].iter().map(|name| name.parse().unwrap()).collect();
            if happens(random, mix.stored_remotely) {
                plan.inbound_queues = queues(mix, random, &[1, 1, 2]);
                plan.hold_inbound = happens(random, mix.hold);
            }
        }
        plan.hold = happens(random, mix.hold);
        plan.delay = happens(random, mix.delay).then(|| Span(random.u64(1..300)));
        plan.unqueues = happens(random, mix.unqueue);
        plan.padding = if happens(random, mix.large) { random.usize(480..3000) } else { 0 };
        if depth < DEEPEST && happens(random, mix.child) {
            plan.children = (0..random.u8(1..=2)).map(|_| self.invent(mix, random, depth + 1)).collect();
        }
        plan.reply = happens(random, mix.reply).then(|| self.keep(plain(mix, random)));
        self.keep(plan)
    }

    /// The first step may drop or split a document, and the second posts it and hands the reply on.
    fn document(&mut self, mix: &Mix, random: &mut Rng, step: usize, key: u8) -> Rc<Plan> {
        let outputs = [one_of(random, &[0, 1, 1, 2]), 1, 0][step];
        let plan = Plan {
            step: Some((STEPS[step], key)),
            handed_on: (0..outputs).map(|_| self.document(mix, random, step + 1, key)).collect(),
            queues: vec![format!("{PIPELINE}.{}:{key}", STEPS[step]).parse().unwrap()],
            destinations: Vec::from_iter((step == 1).then(|| WEB.parse().unwrap())),
            ..plain(mix, random)
        };
        self.keep(plan)
    }

    fn keep(&mut self, plan: Plan) -> Rc<Plan> {
        let plan = Rc::new(Plan { id: self.0.len(), ..plan });
        self.0.push(plan.clone());
        plan
    }
}

fn plain(mix: &Mix, random: &mut Rng) -> Plan {
    let operations = (0..random.u8(..=mix.most_operations)).map(|_| operation(mix, random)).collect();
    let counts: &[usize] = if happens(random, mix.unqueued) { &[0] } else { &[1, 1, 1, 1, 2, 3] };
    Plan { operations, queues: queues(mix, random, counts), ..Plan::default() }
}

fn queues(mix: &Mix, random: &mut Rng, counts: &[usize]) -> Vec<QueueName> {
    let mut names = QUEUES[..mix.queues].to_vec();
    random.shuffle(&mut names);
    names.iter().take(one_of(random, counts)).map(|name| name.parse().unwrap()).collect()
}

fn operation(mix: &Mix, random: &mut Rng) -> Operation {
    let key = one_of(random, &KEYS[..mix.keys]);
    match random.u8(..8) {
        0 | 1 => Operation::Get(key),
        2..=4 => Operation::Set(key),
        5 => Operation::Delete(key),
        _ => Operation::Scan {
            prefix: one_of(random, &["", "", "a", "b", "a1"]),
            after: happens(random, 0.3).then_some(key),
            limit: one_of(random, &[1, 2, 100]),
        },
    }
}
