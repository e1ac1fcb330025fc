//! A tenant's rows outside a running engine: checking them, mending what damage has left, and what a restore changes.

mod check;
mod check_queues;
mod check_units;
mod stand_ins;

pub use self::check::{Finding, Findings, check};
use super::{Config, Engine, journal::encode, keys::Space};
use crate::{
    model::{
        Result, Time,
        exchange::PeerId,
        log::{Entry, Level},
    },
    store::Partition,
};

impl Engine {
    /// Opens a tenant that has come out of a backup, under a new incarnation: its peers then stop until their
    /// operators have looked. `notes` go to its log.
    pub fn open_restored(
        mut db: Partition,
        config: Config,
        now: Time,
        entropy: u128,
        notes: &[String],
    ) -> Result<Self> {
        let fresh = PeerId(entropy.to_le_bytes());
        let identity: Option<(PeerId, PeerId)> =
            db.read(&Space::Identity.key(), super::journal::decode)?.transpose()?;
        db.put(Space::Identity.key(), encode(&(identity.map_or(fresh, |(id, _)| id), fresh)))?;
        let mut engine = Self::open(db, config, now, entropy)?;
        notes.iter().try_for_each(|note| engine.log(Level::Warning, note.clone(), Entry::default()))?;
        Ok(engine)
    }

    /// [`check`] on the state as it is now.
    pub fn check(&mut self) -> Result<Findings> {
        if self.db.has_open_group() {
            self.write_meta()?;
        }
        check(&self.db)
    }
}
