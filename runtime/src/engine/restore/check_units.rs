//! The check of units against their TIDs, statuses, payloads and notes, in both directions.

use bytes::Bytes;

use super::{
    check::Check,
    stand_ins::{give_up_payload, lost_note},
};
use crate::{
    engine::{
        journal::encode,
        keys::{self, Parts, Space},
        steps::step_key,
        units::{TidRecord, note_key, status_key},
    },
    model::{
        Result, Time,
        unit::{Blob, Note, Status, Unit},
    },
    store::Key,
};

impl Check<'_> {
    pub fn unit(&mut self, key: &Key, unit: Unit) -> Result<()> {
        let tid = &unit.tid;
        if *key != keys::unit(unit.seq) || unit.legs.is_empty() {
            self.loss(format!("the record of `{tid}` makes no sense"), Some((key.clone(), None)));
            return Ok(());
        }
        self.findings.units += 1;
        self.expect(&keys::tid(tid), encode(&TidRecord::Unit(unit.seq)), || {
            format!("`{tid}` is not found by its TID")
        })?;
        self.expect(&status_key(&unit), Bytes::new(), || format!("`{tid}` is not listed as {}", unit.status()))?;
        for (index, leg) in unit.legs.iter().enumerate() {
            self.totals.last_seq = self.totals.last_seq.max(unit.seq).max(leg.counter);
            self.totals.count(&leg.route, leg.status, 1);
            self.leg(&unit, index)?;
            if let Some(name) = leg.route.as_ref().filter(|_| !leg.status.is_finished())
                && self.routes.insert(leg.route.clone())
                && !self.has(&Space::Destination.key().raw(&**name))?
            {
                self.loss(format!("units wait for the destination `{name}`, which is lost: set it again"), None);
            }
        }
        for place in unit.passage().iter().flat_map(|passage| &passage.places) {
            self.steps.entry(step_key(place)).or_default().count(Some(unit.status()), 1);
        }
        let results = unit.legs.iter().filter_map(|leg| leg.results.as_ref());
        if !self.has_blobs(unit.calls.iter().map(|call| &call.args).chain(results))? {
            let mended = encode(&give_up_payload(unit.clone()));
            self.loss(format!("`{tid}` has lost its arguments or results"), Some((key.clone(), Some(mended))));
        }
        for key in (0..unit.notes).map(|index| note_key(unit.seq, index)) {
            let is_whole = match self.find(&key)? {
                Some(Note::Action { old_calls, .. }) => self.has_blobs(old_calls.iter().map(|call| &call.args))?,
                note => note.is_some(),
            };
            if !is_whole {
                self.loss(format!("`{tid}` has lost a part of its history"), Some((key, Some(encode(&lost_note())))));
            }
        }
        Ok(())
    }

    fn has_blobs<'a>(&mut self, blobs: impl Iterator<Item = &'a Blob>) -> Result<bool> {
        let mut has_all = true;
        for blob in blobs {
            if let Blob::Row(number) = blob {
                self.blobs.push(*number);
                has_all &= self.has(&Space::Blob.key().number(*number))?;
            }
        }
        Ok(has_all)
    }

    pub fn blob(&mut self, key: &Key) -> Result<()> {
        let number = keys::number_at(key, 0);
        if self.blobs.binary_search(&number).is_err() {
            self.wrong(format!("the payload number {number} belongs to no unit"), key, None);
        }
        Ok(())
    }

    pub fn note(&mut self, key: &Key) -> Result<()> {
        let (seq, index) = (keys::number_at(key, 1), keys::number_at(key, 0));
        if self.find::<Unit>(&keys::unit(seq))?.is_none_or(|unit| index >= unit.notes.into()) {
            self.wrong(format!("the unit number {seq} has no note {index}"), key, None);
        }
        Ok(())
    }

    pub fn tid(&mut self, key: &Key, record: TidRecord) -> Result<()> {
        let TidRecord::Unit(seq) = record else { return Ok(()) };
        let tid = keys::text_at(key, 0);
        if self.unit_or_trace(seq, |traces| traces.tid = tid.parse().ok())?.is_some_and(|unit| *unit.tid != *tid) {
            self.wrong(format!("the TID `{tid}` leads to another unit"), key, None);
        }
        Ok(())
    }

    pub fn status(&mut self, key: &Key) -> Result<()> {
        let (seq, finished_at) = (keys::number_at(key, 0), Time(keys::number_at(key, 1)));
        let ending = Status::FINISHED.into_iter().find(|status| key.starts_with(&keys::with_status(*status)));
        if let Some(unit) = self.unit_or_trace(seq, |traces| traces.ending = ending.zip(Some(finished_at)))?
            && status_key(&unit) != *key
        {
            self.wrong(format!("`{}` is listed under a status that it does not have", unit.tid), key, None);
        }
        Ok(())
    }
}
