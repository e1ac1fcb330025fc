//! The engine's side of the store: typed records, the running totals, and the groups and folds that it hands over.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Engine, ROWS_AT_ONCE,
    keys::{self, Space},
};
use crate::{
    model::{
        Result,
        unit::{Route, Seq, Status},
        view::Page,
    },
    store::{Fold, Group, Key, Position, damaged},
};

/// Changed by nearly every command, and so written once for each group.
#[derive(Default, Serialize, Deserialize)]
pub struct Meta {
    /// The last unit's seq or queue counter.
    pub last_seq: Seq,
    /// The last number given to a blob, a request or a sender.
    pub last_number: u64,
    pub last_log_id: u64,
    pub bytes: u64,
    /// Unfinished legs for each route, in the order of [`Status::WAITING`].
    tallies: std::collections::BTreeMap<Route, [u64; Status::WAITING.len()]>,
}

impl Meta {
    pub fn count(&mut self, route: &Route, status: Status, change: i64) {
        let Some(index) = Status::WAITING.iter().position(|waiting| *waiting == status) else { return };
        let tally = &mut self.tallies.entry(route.clone()).or_default()[index];
        *tally = tally.saturating_add_signed(change);
    }

    pub fn backlog(&self) -> u64 {
        self.tallies.values().flatten().sum()
    }

    pub fn backlog_of(&self, route: &Route) -> u64 {
        self.tallies.get(route).map_or(0, |tally| tally.iter().sum())
    }

    pub fn by_status(&self) -> impl Iterator<Item = (Status, u64)> {
        let total = |index: usize| self.tallies.values().map(|tally| tally[index]).sum();
        Status::WAITING.into_iter().enumerate().map(move |(index, status)| (status, total(index)))
    }
}

pub fn encode(record: &impl Serialize) -> bytes::Bytes {
    postcard::to_stdvec(record).expect("every record has a known length").into_boxed_slice().into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| damaged(format!("a record cannot be read: {error}")))
}

pub fn decode_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| damaged(format!("a record cannot be read: {error}")))
}

impl Engine {
    pub(super) fn read<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.db.read(key, |bytes| decode(bytes))?.transpose()
    }

    pub(super) fn write(&mut self, key: Key, record: &impl Serialize) -> Result<()> {
        self.write_record(&key, record, false)
    }

    /// For a key that is known not to exist.
    pub(super) fn insert(&mut self, key: Key, record: &impl Serialize) -> Result<()> {
        self.write_record(&key, record, true)
    }

    fn write_record(&mut self, key: &[u8], record: &impl Serialize, is_new: bool) -> Result<()> {
        match postcard::to_slice(record, &mut [0; 512]) {
            Ok(small) => self.db.copy_in(key, small, is_new),
            Err(_) => self.db.copy_in(key, &encode(record), is_new),
        }
    }

    /// Settings and log entries are JSON, which can gain fields without a new store format.
    pub(super) fn read_json<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.db.read(key, |bytes| decode_json(bytes))?.transpose()
    }

    pub(super) fn write_json(&mut self, key: Key, record: &impl Serialize) -> Result<()> {
        self.db.put(key, serde_json::to_vec(record).expect("every map key is text").into())
    }

    pub(super) fn read_all_json<T: DeserializeOwned>(&self, space: Space) -> Result<Vec<(Key, T)>> {
        let rows = self.db.rows(&space.key(), &[], usize::MAX)?;
        rows.into_iter().map(|(key, bytes)| Ok((key, decode_json(&bytes)?))).collect()
    }

    /// Up to `limit` items made of the rows under `prefix`, from at most [`ROWS_AT_ONCE`] rows.
    pub(super) fn page<T>(
        &self,
        prefix: &[u8],
        from: &[u8],
        limit: usize,
        mut item: impl FnMut(&Key, &bytes::Bytes) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let (mut page, mut seen, mut outcome) = (Page::whole([]), 0, Ok(()));
        self.db.scan(prefix, from, |key, value| {
            if page.items.len() >= limit || seen == ROWS_AT_ONCE {
                page.next = Some(keys::cursor(key));
                return ControlFlow::Break(());
            }
            seen += 1;
            outcome = item(key, value).map(|item| page.items.extend(item));
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome.map(|()| page)
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.meta.last_number += 1;
        self.meta.last_number
    }

    pub(super) fn stored_bytes(&mut self) -> u64 {
        self.meta.bytes = self.meta.bytes.saturating_add_signed(self.db.take_growth());
        self.meta.bytes
    }

    pub(super) fn write_meta(&mut self) -> Result<()> {
        self.stored_bytes();
        self.meta.tallies.retain(|route, tally| route.is_none() || tally.iter().any(|&count| count > 0));
        self.db.put(Space::Meta.key(), encode(&self.meta))?;
        self.db.take_growth();
        Ok(())
    }

    fn close_group(&mut self) -> Result<()> {
        if self.db.has_open_group() { self.write_meta() } else { Ok(()) }
    }

    /// What must be durable before anything that the engine has said so far may leave the process.
    pub fn position(&self) -> Position {
        self.db.position()
    }

    /// Whether [`take_groups`](Self::take_groups) has any.
    pub fn has_groups(&self) -> bool {
        self.db.has_groups()
    }

    pub fn unfolded_bytes(&self) -> usize {
        self.db.unfolded_bytes()
    }

    pub fn take_groups(&mut self) -> Result<Vec<Group>> {
        self.close_group()?;
        Ok(self.db.take_groups())
    }

    pub fn begin_fold(&mut self) -> Result<Option<Fold>> {
        self.close_group()?;
        Ok(self.db.begin_fold())
    }

    pub fn end_fold(&mut self) {
        self.db.end_fold();
    }
}
