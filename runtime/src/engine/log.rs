//! Writing and reading the tenant's log. Its ids have no gaps, so it can be read backwards by key.

use super::{
    Engine, ROWS_AT_ONCE,
    keys::{Parts, Space},
};
use crate::{
    model::{
        Code, Result,
        log::{Actor, Entry, Level, LogFilter},
        unit::{Route, Unit},
        view::Page,
    },
    store::Key,
};

/// An entry names no more of a unit's queues than this.
const QUEUES_NAMED: usize = 16;

pub fn about(unit: &Unit, leg: Option<usize>) -> Entry {
    Entry {
        tid: Some(unit.tid.clone()),
        queues: unit.queues.iter().take(QUEUES_NAMED).map(ToString::to_string).collect(),
        destination: leg.and_then(|leg| unit.legs[leg].route.clone()),
        ..Entry::default()
    }
}

pub fn about_queue(route: &Route, queue: &str) -> Entry {
    Entry { queues: vec![queue.into()], destination: route.clone(), ..Entry::default() }
}

pub fn about_destination(name: &crate::model::Name) -> Entry {
    Entry { destination: Some(name.clone()), ..Entry::default() }
}

fn key(id: u64) -> Key {
    Space::Log.key().number(id)
}

impl Engine {
    pub(super) fn log(&mut self, level: Level, message: String, subject: Entry) -> Result<()> {
        self.meta.last_log_id += 1;
        let id = self.meta.last_log_id;
        self.write_json(key(id), &Entry { id, at: self.now, level, message, ..subject })
    }

    pub fn audit(&mut self, actor: &Actor, action: &str, done: String, subject: Entry) -> Result<()> {
        let Actor { principal, reason } = actor.clone();
        let message = format!("{principal} {done}");
        self.log(
            Level::Info,
            message,
            Entry { action: Some(action.into()), principal: Some(principal), reason, ..subject },
        )
    }

    pub fn last_log_id(&self) -> u64 {
        self.meta.last_log_id
    }

    /// Newest first.
    pub fn list_log(&self, filter: &LogFilter, cursor: Option<&str>, limit: usize) -> Result<Page<Entry>> {
        let cursor = cursor
            .map(str::parse::<u64>)
            .transpose()
            .map_err(|_| Code::BadRequest.because("`cursor` must be the `next` of an earlier page"))?;
        let newest = cursor.unwrap_or(u64::MAX).min(self.meta.last_log_id);
        let mut items = Vec::new();
        for (seen, id) in (1..=newest).rev().enumerate() {
            let Some(entry) =
                self.read_json::<Entry>(&key(id))?.filter(|entry| filter.since.is_none_or(|since| entry.at >= since))
            else {
                break;
            };
            if items.len() >= limit || seen == ROWS_AT_ONCE {
                return Ok(Page { items, next: Some(id.to_string()) });
            }
            items.extend(filter.accepts(&entry).then_some(entry));
        }
        Ok(Page::whole(items))
    }

    /// Oldest first, and the last id looked at.
    pub fn log_after(&self, filter: &LogFilter, after: u64, limit: usize) -> Result<(Vec<Entry>, u64)> {
        let mut last = after;
        let page = self.page(&Space::Log.key(), &key(after.saturating_add(1)), limit, |_, entry| {
            let entry: Entry = super::journal::decode_json(entry)?;
            last = entry.id;
            Ok(filter.accepts(&entry).then_some(entry))
        })?;
        Ok((page.items, if page.next.is_some() { last } else { last.max(self.meta.last_log_id) }))
    }
}
