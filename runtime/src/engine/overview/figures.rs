//! A tenant's numbers for metrics and charts. None takes longer to get with a larger backlog.

use super::pulse::Counts;
use crate::{
    engine::{
        Engine,
        journal::decode,
        keys::{self, Space},
        lanes::LegId,
    },
    model::{
        Name, Result, Span, Time,
        unit::Status,
        view::{QuotaUse, Series, Usage},
    },
};

/// Of each index, in the search for the oldest waiting unit.
const UNITS_TRIED: usize = 128;

pub struct Figures {
    pub usage: Usage,
    pub counts: Counts,
    pub oldest_age: Span,
    pub quotas: Vec<QuotaUse>,
    pub destinations: Vec<DestinationFigures>,
}

pub struct DestinationFigures {
    pub name: Name,
    pub backlog: u64,
    pub is_reachable: bool,
}

impl Engine {
    /// Since when the oldest unit that is queued, retrying or failed has been due, which may lie ahead. Where very
    /// many older units are not due yet, it is the oldest of some that are ready.
    pub(super) fn oldest_waiting(&self) -> Result<Option<Time>> {
        let mut oldest = Time::NEVER;
        for (status, count) in self.meta.by_status() {
            if count == 0 || !matches!(status, Status::Queued | Status::Retrying | Status::Failed) {
                continue;
            }
            for (key, _) in self.db.rows(&keys::with_status(status), &[], UNITS_TRIED)? {
                let unit = self.unit(keys::number_at(&key, 0))?;
                if unit.submitted_at >= oldest {
                    break;
                }
                oldest = oldest.min(Self::waiting_since(&unit));
            }
        }
        if oldest > self.now && oldest < Time::NEVER {
            for (_, leg) in self.db.rows(&Space::Ready.key(), &[], UNITS_TRIED)? {
                oldest = oldest.min(Self::waiting_since(&self.unit(decode::<LegId>(&leg)?.seq)?));
            }
        }
        Ok(Some(oldest).filter(|oldest| *oldest < Time::NEVER))
    }

    pub(super) fn quotas(&mut self) -> Vec<QuotaUse> {
        let (bytes, terms) = (self.stored_bytes(), &self.config.terms);
        let quotas = [
            ("max_backlog", self.meta.backlog(), terms.max_backlog),
            ("max_bytes", bytes, terms.max_bytes.map(|size| size.0)),
        ];
        let view = |(name, used, limit): (_, _, Option<u64>)| {
            limit.map(|limit| QuotaUse { name, used, limit, full: used >= limit })
        };
        quotas.into_iter().filter_map(view).collect()
    }

    /// Ends the step of the time series, if that is due.
    pub fn take_pulse(&mut self) -> Result<()> {
        if self.pulse.next <= self.now {
            self.pulse.sample(self.now, self.meta.backlog(), self.oldest_waiting()?);
        }
        Ok(())
    }

    pub fn series(&mut self) -> Result<Series> {
        self.take_pulse().map(|()| self.pulse.series(self.now))
    }

    pub fn figures(&mut self) -> Result<Figures> {
        let destinations = self.destinations.iter().map(|(name, link)| DestinationFigures {
            name: name.clone(),
            backlog: self.meta.backlog_of(&Some(name.clone())),
            is_reachable: link.outage().is_none(),
        });
        Ok(Figures {
            destinations: destinations.collect(),
            oldest_age: self.now.since(self.oldest_waiting()?.unwrap_or(self.now)),
            counts: self.pulse.counts.clone(),
            quotas: self.quotas(),
            usage: self.usage(),
        })
    }
}
