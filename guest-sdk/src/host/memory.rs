//! The host that tests run against: one unit's view of tables, log and enqueued units,
//! held in a thread-local so that tests can run in parallel.

use std::{cell::RefCell, collections::BTreeMap};

use serde_json::Value;

/// Values by table and key.
pub(crate) type Tables = BTreeMap<(String, String), Vec<u8>>;

pub(crate) struct Run {
    pub tid: String,
    pub attempt: u32,
    pub principal: String,
    pub origin: Option<String>,
    pub tables: Tables,
    pub enqueued: Vec<Value>,
    pub log: Vec<String>,
}

thread_local! {
    pub(crate) static RUN: RefCell<Option<Run>> = const { RefCell::new(None) };
}

fn with<T>(action: impl FnOnce(&mut Run) -> T) -> T {
    RUN.with_borrow_mut(|run| action(run.as_mut().expect("no unit is running: call this inside `testing::Host::run`")))
}

pub(crate) mod imports {
    use super::{Value, with};

    pub fn tid() -> String {
        with(|run| run.tid.clone())
    }

    pub fn attempt() -> u32 {
        with(|run| run.attempt)
    }

    pub fn principal() -> String {
        with(|run| run.principal.clone())
    }

    pub fn origin() -> Option<String> {
        with(|run| run.origin.clone())
    }

    pub fn log(message: &str) {
        with(|run| run.log.push(message.to_owned()));
    }

    pub fn enqueue(unit: &str) -> Result<String, String> {
        let unit: Value = serde_json::from_str(unit).map_err(|error| format!("the unit is not JSON: {error}"))?;
        super::check(&unit)?;
        with(|run| {
            let derived = || format!("{}-{}", run.tid, run.enqueued.len() + 1);
            let tid = unit["tid"].as_str().map_or_else(derived, str::to_owned);
            run.enqueued.push(unit);
            Ok(tid)
        })
    }

    pub fn get(table: &str, key: &str) -> Option<Vec<u8>> {
        with(|run| run.tables.get(&(table.to_owned(), key.to_owned())).cloned())
    }

    pub fn put(table: &str, key: &str, value: &[u8]) {
        with(|run| run.tables.insert((table.to_owned(), key.to_owned()), value.to_vec()));
    }

    pub fn delete(table: &str, key: &str) {
        with(|run| run.tables.remove(&(table.to_owned(), key.to_owned())));
    }

    pub fn scan(table: &str, prefix: &str, after: Option<&str>, limit: u32) -> Vec<(String, Vec<u8>)> {
        let start = (table.to_owned(), prefix.max(after.unwrap_or_default()).to_owned());
        with(|run| {
            let rows = run.tables.range(start..);
            rows.take_while(|((name, key), _)| name == table && key.starts_with(prefix))
                .filter(|((_, key), _)| Some(key.as_str()) != after)
                .take(limit as usize)
                .map(|((_, key), value)| (key.clone(), value.clone()))
                .collect()
        })
    }
}

/// Those of the server's checks that need no other module. Queue names are often built from
/// arguments, so a test should notice a bad one.
fn check(unit: &Value) -> Result<(), String> {
    const LONGEST_NAME: usize = 128;

    if unit["pipeline"].is_string() {
        return if unit["document"] == "" { Err("the document is empty".to_owned()) } else { Ok(()) };
    }
    if unit["calls"].as_array().is_none_or(Vec::is_empty) {
        return Err("a unit needs at least one call".to_owned());
    }
    let lists = [&unit["queues"], &unit["inbound_queues"], &unit["reply_to"]["queues"]];
    for name in lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str) {
        if name.is_empty() || name.len() > LONGEST_NAME || name.contains(|c: char| "*/".contains(c) || c.is_control()) {
            return Err(format!("{name:?} is not a queue name"));
        }
    }
    Ok(())
}
