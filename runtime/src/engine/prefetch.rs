//! Which keys a command will need, so that a remote store can fetch them before the engine is locked.

use super::keys;
use crate::{model::draft::Checked, store::Key};

/// Callers choose TIDs at random, so each may be on a page of its own. All else that a submit reads is in constant use.
pub fn for_submit(units: &[Checked]) -> impl Iterator<Item = Key> {
    units.iter().filter_map(|unit| unit.draft.tid.as_ref()).map(|tid| keys::tid(tid))
}
