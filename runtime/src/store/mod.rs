//! Ordered keys and values that survive power loss. It knows nothing of queues.
//!
//! A [`Partition`] takes writes in memory and seals them into numbered [`Group`]s. A [`Store`] makes groups
//! durable in its journal, and later folds what they changed into its tables.

mod layer;
mod partition;
mod postgres;
mod record;
mod redb_store;

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

pub use layer::Layer;
pub use partition::Partition;
pub use postgres::{Applicant, LONGEST_KEY, Member, NodeId, PostgresStore, Roster, StoreUrl};
pub use redb_store::{Losses, RedbStore};

use crate::model::{Code, Error, Result};

/// The first byte names the key space, and is below [`KEY_SPACES`].
pub type Key = SmallVec<[u8; 40]>;
pub const KEY_SPACES: usize = 32;

/// One for each tenant, and one for the catalogue.
pub type PartitionId = u64;

/// Counts a partition's groups from 1.
pub type Position = u64;

/// Writes that become durable together.
pub struct Group {
    pub partition: PartitionId,
    pub position: Position,
    pub record: Vec<u8>,
}

/// All that changed in a partition from its last fold up to `position`.
pub struct Fold {
    pub partition: PartitionId,
    pub position: Position,
    pub changes: Arc<Layer>,
}

/// After any error the outcome of a write is unknown, and the store must be opened again.
pub trait Store: Send + Sync {
    fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Bytes>>;

    /// Of a value, which is not checked, so that a damaged one can still be replaced or deleted.
    fn length(&self, partition: PartitionId, key: &[u8]) -> Result<Option<usize>>;

    /// The first rows from `from` on that start with `prefix`: at most `limit`, fewer if they are large, and none
    /// only if there are none.
    fn scan(&self, partition: PartitionId, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<(Key, Bytes)>>;

    /// Hands over each record that is not folded yet, in order, and returns the last position.
    fn replay(&self, partition: PartitionId, apply: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<Position>;

    /// Durable on return.
    fn append(&self, groups: &[Group]) -> Result<()>;

    /// Durable on return. Every position must be durable already.
    fn fold(&self, folds: &[Fold]) -> Result<()>;

    /// Whether a crash can leave the tables with a part of a fold. Otherwise a fold is atomic.
    fn folds_in_steps(&self) -> bool {
        false
    }

    /// Frees the journal before a position that has been folded.
    fn trim(&self, partition: PartitionId, folded: Position) -> Result<()>;

    fn erase(&self, partition: PartitionId) -> Result<()>;

    /// All partitions as they are durable now, whatever is written later. It cannot be written to.
    fn snapshot(&self) -> Result<Arc<dyn Store>> {
        Err(Code::WrongState.because("this store takes no snapshots"))
    }

    /// Fails once another process may have taken over, so that what was read may be stale.
    fn check_lease(&self) -> Result<()> {
        Ok(())
    }

    /// For a store that several nodes can share.
    fn shared(&self) -> Option<&PostgresStore> {
        None
    }
}

/// The smallest key above `key`.
pub fn after(key: &[u8]) -> Key {
    let mut next = Key::from_slice(key);
    next.push(0);
    next
}

pub fn damaged(what: impl std::fmt::Display) -> Error {
    Code::Damaged.because(format!("the store is damaged: {what}"))
}
