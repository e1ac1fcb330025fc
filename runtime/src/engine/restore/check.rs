//! Reads every row of a tenant, and says where a record does not decode or two of them disagree. Units are the
//! truth; queues, indexes and totals follow from them, so a finding can say how to put them right.

use std::{collections::BTreeMap, ops::ControlFlow};

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::stand_ins::Traces;
use crate::{
    engine::{
        Saved, alerts, destinations, expiry,
        journal::{Meta, decode, decode_json, encode},
        keys::{self, Parts, Space},
        receive, registrations, steps, timers,
    },
    model::{
        Result, Tid,
        exchange::PeerId,
        log::Entry,
        module::{ModuleSettings, Version},
        settings::{AlertTarget, Lock, TenantSettings},
        unit::{Note, Route, Seq, Status},
    },
    store::{KEY_SPACES, Key, Partition},
};

/// More are only counted, and show in the next check after these have been mended.
pub const MOST_FINDINGS: usize = 10_000;

#[derive(Debug, PartialEq)]
pub struct Finding {
    pub text: String,
    /// Something that users stored is gone, and not only what can be worked out again.
    pub is_loss: bool,
    /// The row to write, or with `None` to delete.
    remedy: Option<(Key, Option<Bytes>)>,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub listed: Vec<Finding>,
    pub count: u64,
    pub units: u64,
    /// By key space.
    pub rows: [u64; KEY_SPACES],
}

impl Findings {
    /// One remedy may call for another, so check again afterwards.
    pub fn mend(&self, db: &mut Partition) -> Result<()> {
        self.listed.iter().filter_map(|finding| finding.remedy.clone()).try_for_each(|remedy| match remedy {
            (key, Some(value)) => db.put(key, value),
            (key, None) => db.delete(key),
        })?;
        // The check works the total out itself.
        db.take_growth();
        Ok(())
    }

    /// The kinds of record of which the tenant has none.
    pub fn kinds_absent(&self) -> Vec<String> {
        Space::ALL.iter().filter(|space| self.rows[**space as usize] == 0).map(|space| format!("{space:?}")).collect()
    }
}

pub(super) struct Check<'a> {
    pub db: &'a Partition,
    pub findings: Findings,
    /// What the rows add up to.
    pub totals: Meta,
    pub routes: std::collections::BTreeSet<Route>,
    /// The documents in each step of a pipeline.
    pub steps: BTreeMap<Key, steps::StepState>,
    /// The payload rows that units and notes point to.
    pub blobs: Vec<u64>,
    /// Of units that other rows point to in vain.
    pub lost: BTreeMap<Seq, Traces>,
}

pub fn check(db: &Partition) -> Result<Findings> {
    let (findings, totals, routes, steps, blobs, lost) = Default::default();
    let mut check = Check { db, findings, totals, routes, steps, blobs, lost };
    for number in 0..KEY_SPACES as u8 {
        let space = Space::ALL.into_iter().find(|space| *space as u8 == number);
        if space == Some(Space::Blob) {
            check.blobs.sort_unstable();
        }
        each_row(db, &[number], |key, value| check.row(space, key, value))?;
    }
    check.stand_in_for_lost_units();
    check.compare_totals()?;
    Ok(check.findings)
}

pub(super) fn each_row(db: &Partition, prefix: &[u8], mut visit: impl FnMut(&Key, &Bytes) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    db.scan(prefix, &[], |key, value| {
        outcome = visit(key, value);
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}

impl Check<'_> {
    fn add(&mut self, finding: Finding) {
        self.findings.count += 1;
        if self.findings.listed.len() < MOST_FINDINGS {
            self.findings.listed.push(finding);
        }
    }

    /// A row that follows from others should be `value`, or with `None` should not be.
    pub fn wrong(&mut self, text: String, key: &[u8], value: Option<Bytes>) {
        self.add(Finding { text, is_loss: false, remedy: Some((key.into(), value)) });
    }

    pub fn loss(&mut self, text: String, remedy: Option<(Key, Option<Bytes>)>) {
        self.add(Finding { text, is_loss: true, remedy });
    }

    pub fn expect(&mut self, key: &[u8], value: Bytes, text: impl FnOnce() -> String) -> Result<()> {
        if self.db.get(key)?.as_ref() != Some(&value) {
            self.wrong(text(), key, Some(value));
        }
        Ok(())
    }

    pub fn has(&self, key: &[u8]) -> Result<bool> {
        Ok(self.db.get(key)?.is_some())
    }

    /// One that does not decode counts as missing, and is reported when its own turn comes.
    pub fn find<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        Ok(self.db.get(key)?.and_then(|bytes| decode(&bytes).ok()))
    }

    fn row(&mut self, space: Option<Space>, key: &Key, value: &Bytes) -> Result<()> {
        self.findings.rows[usize::from(key[0])] += 1;
        if space != Some(Space::Meta) {
            self.totals.bytes += (key.len() + value.len()) as u64;
        }
        let unreadable = match space.map(|space| self.record(space, key, value)) {
            Some(Ok(checked)) => return checked,
            Some(Err(error)) => error.message,
            None => "no kind of record has such a key".into(),
        };
        self.loss(format!("the row {}: {unreadable}", key.escape_ascii()), Some((key.clone(), None)));
        Ok(())
    }

    /// The outer error is that of decoding it, the inner one that of reading other rows.
    fn record(&mut self, space: Space, key: &Key, value: &[u8]) -> Result<Result<()>> {
        fn json<T: DeserializeOwned>(value: &[u8]) -> Result<Result<()>> {
            decode_json::<T>(value).map(|_| Ok(()))
        }
        fn binary<T: DeserializeOwned>(value: &[u8]) -> Result<Result<()>> {
            decode::<T>(value).map(|_| Ok(()))
        }
        let number = keys::number_at(key, 0);
        if matches!(space, Space::Blob | Space::ReceiptExpiry | Space::Unconfirmed) {
            self.totals.last_number = self.totals.last_number.max(number);
        }
        match space {
            Space::Identity => binary::<(PeerId, PeerId)>(value),
            Space::Meta => binary::<Meta>(value),
            Space::Settings => json::<TenantSettings>(value),
            Space::Tid => Ok(self.tid(key, decode(value)?)),
            Space::Unit => Ok(self.unit(key, decode(value)?)),
            Space::Blob => Ok(self.blob(key)),
            Space::Note => decode::<Note>(value).map(|_| self.note(key)),
            Space::Status => Ok(self.status(key)),
            Space::Queue => Ok(self.queue(key, decode(value)?)),
            Space::Entry => Ok(self.entry(key, decode(value)?)),
            Space::Ready | Space::Due => Ok(self.placed(key, decode(value)?)),
            Space::Row | Space::Wasm => Ok(Ok(())),
            Space::Module => Ok(self.module(key, decode_json(value)?)),
            Space::Version => binary::<Version>(value),
            Space::Registration => json::<registrations::Stored>(value),
            Space::Destination => json::<destinations::Stored>(value),
            Space::Lock => json::<Lock>(value),
            Space::Log => {
                self.totals.last_log_id = number;
                json::<Entry>(value)
            }
            Space::Sender => {
                self.totals.last_number = self.totals.last_number.max(decode_json::<receive::Sender>(value)?.number);
                Ok(Ok(()))
            }
            Space::Receipt => binary::<receive::Receipt>(value),
            Space::ReceiptExpiry => binary::<(u64, Vec<(Tid, Seq)>)>(value),
            Space::Unconfirmed => binary::<Vec<(Tid, Seq)>>(value),
            Space::Alert => json::<(alerts::Alert, AlertTarget)>(value),
            Space::Confirmations => json::<expiry::Confirmations>(value),
            Space::Pipeline => json::<Saved>(value),
            Space::PipelineFiles => binary::<crate::pipeline::Files>(value),
            Space::Step => Ok(self.step(key, decode(value)?)),
            Space::Timer => json::<timers::Stored>(value),
        }
    }

    fn module(&mut self, key: &Key, settings: ModuleSettings) -> Result<()> {
        let (name, active) = (keys::text_at(key, 0), settings.active_version);
        let of_version = |space: Space| space.key().text(name).number(active.into());
        if self.find::<Version>(&of_version(Space::Version))?.is_none() {
            let text = format!("the module `{name}` has lost its active version {active}: upload it again");
            self.loss(text, Some((key.clone(), None)));
        } else if !self.has(&of_version(Space::Wasm))? {
            self.loss(format!("the module `{name}` has lost the code of version {active}: upload it again"), None);
        }
        Ok(())
    }

    fn step(&mut self, key: &Key, stored: steps::StepState) -> Result<()> {
        let (waiting, pipeline) = (self.steps.remove(key).unwrap_or_default().waiting, keys::text_at(key, 0));
        let text = || format!("the step `{}` of `{pipeline}` miscounts its documents", keys::text_at(key, 1));
        self.expect(key, encode(&steps::StepState { waiting, ..stored }), text)
    }

    fn compare_totals(&mut self) -> Result<()> {
        let stored: Meta = self.find(&Space::Meta.key())?.unwrap_or_default();
        let mut totals = std::mem::take(&mut self.totals);
        let counters = |meta: &Meta| [meta.last_seq, meta.last_number, meta.last_log_id];
        let tallies = |meta: &Meta| {
            let by_route = self.routes.iter().map(|route| meta.backlog_of(route));
            (meta.by_status().collect::<Vec<(Status, u64)>>(), by_route.collect::<Vec<_>>())
        };
        let text = if counters(&stored).iter().zip(counters(&totals)).any(|(stored, used)| *stored < used) {
            "a counter is behind the numbers in use".into()
        } else if tallies(&stored) != tallies(&totals) {
            format!("the backlog is noted as {:?} and is {:?}", tallies(&stored), tallies(&totals))
        } else if stored.bytes != totals.bytes {
            format!("the size is noted as {} bytes and is {}", stored.bytes, totals.bytes)
        } else {
            return Ok(());
        };
        totals.last_seq = totals.last_seq.max(stored.last_seq);
        totals.last_number = totals.last_number.max(stored.last_number);
        totals.last_log_id = totals.last_log_id.max(stored.last_log_id);
        self.wrong(text, &Space::Meta.key(), Some(encode(&totals)));
        Ok(())
    }
}
