//! Telling a target which units will never be sent again, so that it can forget them. Units are confirmed only below
//! a request's floor, so a late copy of a confirmed unit is refused with its whole request.

use super::{
    Engine,
    journal::decode,
    keys::{self, Parts, Space},
};
use crate::{
    model::{
        Name, Result, Span, Tid,
        destination::Kind,
        exchange::Request,
        unit::{Seq, Unit},
    },
    store::Key,
};

const CONFIRMATIONS_IN_REQUEST: usize = 4096;
const CONFIRM_AFTER: Span = Span::seconds(1);

impl Engine {
    /// For a leg that ends without an answer of success.
    pub(super) fn confirm_later(&mut self, unit: &Unit, leg: usize) -> Result<()> {
        match &unit.legs[leg].route {
            Some(name) if unit.legs[leg].in_doubt || unit.legs[leg].attempts > 0 => {
                let number = self.next_number();
                self.store_confirmations(name, number, &[(unit.tid.clone(), unit.seq)])
            }
            _ => Ok(()),
        }
    }

    /// No request numbered above `number` carried these units.
    pub(super) fn store_confirmations(&mut self, name: &Name, number: u64, units: &[(Tid, Seq)]) -> Result<()> {
        let Some(link) =
            self.destinations.get_mut(name).filter(|link| !units.is_empty() && link.settings().kind == Kind::Tidegate)
        else {
            return Ok(());
        };
        link.confirm_at = self.now + CONFIRM_AFTER;
        self.lanes.next_contact = self.lanes.next_contact.min(link.confirm_at);
        self.write(Space::Unconfirmed.key().text(name).number(number), &units)
    }

    pub(super) fn forget_confirmations(&mut self, name: &Name) -> Result<()> {
        let rows = self.db.rows(&Space::Unconfirmed.key().text(name), &[], usize::MAX)?;
        rows.into_iter().try_for_each(|(key, _)| self.db.delete(key))
    }

    pub(super) fn has_confirmations_due(&mut self, name: &Name) -> Result<bool> {
        let link = self.link(name)?;
        if link.confirm_at > self.now || !link.flights.is_empty() || !link.settings().registered {
            return Ok(false);
        }
        let prefix = Space::Unconfirmed.key().text(name);
        Ok(!self.db.rows(&prefix, &prefix.clone().number(link.confirm_from), 1)?.is_empty())
    }

    pub(super) fn take_confirmations(&mut self, name: &Name, request: &mut Request) -> Result<Vec<Key>> {
        let prefix = Space::Unconfirmed.key().text(name);
        let mut taken = Vec::new();
        for (key, units) in self.db.rows(&prefix, &prefix.clone().number(self.link(name)?.confirm_from), 64)? {
            let number = keys::number_at(&key, 0);
            if number >= request.floor || request.confirm.len() >= CONFIRMATIONS_IN_REQUEST {
                break;
            }
            request.confirm.extend(decode::<Vec<(Tid, Seq)>>(&units)?);
            self.link_mut(name).confirm_from = number + 1;
            taken.push(key);
        }
        Ok(taken)
    }
}
