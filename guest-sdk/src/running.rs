//! The unit that the running function belongs to: who it is, and its log.

use crate::host;

/// The unit's TID, which is the same on every attempt.
pub fn tid() -> String {
    host::tid()
}

/// 1 on the first try.
pub fn attempt() -> u32 {
    host::attempt()
}

/// Who the unit runs as.
pub fn principal() -> String {
    host::principal()
}

/// The name of the system that sent the unit, if another one did.
pub fn origin() -> Option<String> {
    host::origin()
}

/// Adds a line to the unit's log, which is kept even if the unit backs out. [`log!`](crate::log!) formats one.
pub fn log(message: &str) {
    host::log(message);
}
