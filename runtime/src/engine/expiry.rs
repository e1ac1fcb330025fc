//! Forgetting: finished units, log entries and confirmed receipts go when their history has expired. An unconfirmed
//! TID stays as a small record until it is confirmed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Engine, ROWS_AT_ONCE,
    journal::{decode, decode_json},
    keys::{self, Space},
    units::{TidRecord, note_key},
};
use crate::{
    model::{
        Principal, Result, Span, Tid, Time,
        log::{Actor, Entry},
        settings::{TenantSettings, patched},
        unit::{Status, Unit},
    },
    store::{Key, after},
};

/// Erasing so much payload takes about as long as erasing a row.
const BYTES_PER_EFFORT: u64 = 8 << 10;
/// Twice the units of the largest commit by default.
const MOST_EFFORT: u64 = 20_000;

/// TIDs confirmed in bulk: all that were submitted up to a time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Confirmations {
    of_everyone: Time,
    by_principal: BTreeMap<Principal, Time>,
    /// Remembered TIDs that they cover may still be stored.
    needs_sweep: bool,
}

#[derive(Default)]
pub struct Expiry {
    pub next: Time,
    confirmations: Confirmations,
    sweep_from: Key,
    /// More was confirmed after the sweep had begun. Starting it over each time, it might never reach its end.
    sweeps_again: bool,
    /// How many units and log entries there had been at the last round.
    made: u64,
    /// The last round left work undone.
    is_behind: bool,
    /// Where each index was left, to skip what has been deleted but not yet folded.
    cursors: [Key; 5],
}

impl Expiry {
    pub fn confirms(&self, principal: &Principal, submitted_at: Time) -> bool {
        let Confirmations { of_everyone, by_principal, .. } = &self.confirmations;
        submitted_at < *of_everyone || by_principal.get(principal).is_some_and(|before| submitted_at < *before)
    }
}

impl Engine {
    pub(super) fn load_expiry(&mut self) -> Result<()> {
        self.expiry.confirmations = self.read_json(&Space::Confirmations.key())?.unwrap_or_default();
        Ok(())
    }

    pub fn settings(&self) -> &TenantSettings {
        &self.settings
    }

    pub fn change_settings(&mut self, json: &[u8], actor: &Actor) -> Result<()> {
        let settings = patched(&self.settings, json)?;
        if settings.alert != self.settings.alert {
            self.check_alert(settings.alert.as_ref())?;
        }
        self.write_json(Space::Settings.key(), &settings)?;
        self.settings = settings;
        self.expiry.next = self.now;
        self.survey_soon();
        self.audit(actor, "configure", "changed the tenant's settings".into(), Entry::default())
    }

    /// The caller will not send this TID again.
    pub fn confirm(&mut self, tid: &Tid, only: Option<&Principal>) -> Result<()> {
        match self.visible_tid(tid, only)? {
            TidRecord::Remembered { .. } => self.db.delete(keys::tid(tid)),
            TidRecord::Unit(seq) => self.rewrite_unit(&Unit { confirmed: true, ..self.unit(seq)? }),
        }
    }

    /// Confirms the TIDs of one principal, or of all, that were submitted more than `age` ago. Returns that time.
    pub fn confirm_older(&mut self, age: Span, principal: Option<&Principal>, actor: &Actor) -> Result<Time> {
        let before = self.now.minus(age);
        let mut confirmations = std::mem::take(&mut self.expiry.confirmations);
        let mark = match principal {
            Some(principal) => confirmations.by_principal.entry(principal.clone()).or_default(),
            None => &mut confirmations.of_everyone,
        };
        *mark = before.max(*mark);
        confirmations.needs_sweep = true;
        self.write_json(Space::Confirmations.key(), &confirmations)?;
        (self.expiry.confirmations, self.expiry.next) = (confirmations, self.now);
        self.expiry.sweeps_again = !self.expiry.sweep_from.is_empty();
        let whose = principal.map_or("all".into(), |principal| format!("{principal}'s"));
        self.audit(actor, "confirm", format!("confirmed {whose} TIDs from before {before}"), Entry::default())?;
        Ok(before)
    }

    pub(super) fn expire(&mut self) -> Result<()> {
        if self.expiry.next > self.now {
            return Ok(());
        }
        // A round comes once for each round of requests, however much those have brought, so it must outdo them.
        let made = self.meta.last_seq + self.meta.last_log_id;
        let news = made - std::mem::replace(&mut self.expiry.made, made);
        let effort = (if self.expiry.is_behind { 2 * news.min(MOST_EFFORT / 2) } else { 0 } as usize).max(ROWS_AT_ONCE);
        let mut has_more = self.sweep_confirmed(effort)?;
        for (index, status) in Status::FINISHED.into_iter().enumerate() {
            let finished_at = |key: &Key, _: &[u8]| Ok(Time(keys::number_at(key, 1)));
            has_more |= self.expire_rows(index, effort, keys::with_status(status), finished_at, |engine, key, _| {
                engine.forget_unit(keys::number_at(key, 0))
            })?;
        }
        has_more |= self.expire_rows(
            3,
            effort,
            Space::Log.key(),
            |_, entry| Ok(decode_json::<Entry>(entry)?.at),
            |_, _, _| Ok(1),
        )?;
        has_more |= self.expire_rows(
            4,
            effort,
            Space::ReceiptExpiry.key(),
            |key, _| Ok(Time(keys::number_at(key, 1))),
            |engine, _, row| engine.forget_receipts(row),
        )?;
        let pause = Span((self.settings.history.0 / 4).clamp(100, 60_000));
        self.expiry.is_behind = has_more;
        self.expiry.next = if has_more { self.now } else { self.now + pause };
        Ok(())
    }

    /// Deletes the expired rows at the start of an index, and says whether more may follow.
    fn expire_rows(
        &mut self,
        cursor: usize,
        most_effort: usize,
        prefix: Key,
        time_of: impl Fn(&Key, &[u8]) -> Result<Time>,
        mut forget: impl FnMut(&mut Self, &Key, &[u8]) -> Result<usize>,
    ) -> Result<bool> {
        const STRETCH: usize = 64;
        let mut effort = 0;
        while effort < most_effort {
            let rows = self.db.rows(&prefix, &self.expiry.cursors[cursor], if effort == 0 { 1 } else { STRETCH })?;
            for (key, value) in &rows {
                if time_of(key, value)? + self.settings.history >= self.now {
                    return Ok(false);
                }
                effort += forget(self, key, value)?.max(1);
                self.db.delete(key.clone())?;
                self.expiry.cursors[cursor] = after(key);
                if effort >= most_effort {
                    break;
                }
            }
            if rows.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn forget_unit(&mut self, seq: u64) -> Result<usize> {
        let (mut unit, bytes_before) = (self.unit(seq)?, self.stored_bytes());
        self.erase_payload(&mut unit)?;
        (0..unit.notes).try_for_each(|index| self.db.delete(note_key(seq, index)))?;
        self.db.delete(keys::unit(seq))?;
        if unit.confirmed || self.expiry.confirms(&unit.principal, unit.submitted_at) {
            self.db.delete(keys::tid(&unit.tid))?;
        } else {
            let (status, Unit { fingerprint, principal, submitted_at, .. }) = (unit.status(), unit.clone());
            self.write(keys::tid(&unit.tid), &TidRecord::Remembered { fingerprint, principal, status, submitted_at })?;
        }
        Ok(1 + unit.notes as usize + (bytes_before.saturating_sub(self.stored_bytes()) / BYTES_PER_EFFORT) as usize)
    }

    fn sweep_confirmed(&mut self, effort: usize) -> Result<bool> {
        if !self.expiry.confirmations.needs_sweep {
            return Ok(false);
        }
        let rows = self.db.rows(&Space::Tid.key(), &self.expiry.sweep_from, effort)?;
        for (key, record) in &rows {
            if matches!(decode(record)?, TidRecord::Remembered { principal, submitted_at, .. } if self.expiry.confirms(&principal, submitted_at))
            {
                self.db.delete(key.clone())?;
            }
        }
        if let Some((last, _)) = rows.last() {
            self.expiry.sweep_from = after(last);
            return Ok(true);
        }
        self.expiry.sweep_from.clear();
        if std::mem::take(&mut self.expiry.sweeps_again) {
            return Ok(true);
        }
        self.expiry.confirmations.needs_sweep = false;
        let confirmations = self.expiry.confirmations.clone();
        self.write_json(Space::Confirmations.key(), &confirmations).map(|()| false)
    }
}
