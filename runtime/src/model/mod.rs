//! The words that every other part speaks: names, units, settings, signatures and errors.
//! Nothing here does I/O or keeps state.

pub mod access;
pub mod arguments;
pub mod call;
pub mod destination;
pub mod draft;
pub mod error;
pub mod exchange;
pub mod fingerprint;
pub mod grant;
pub mod limits;
pub mod log;
pub mod module;
pub mod names;
mod schemas;
pub mod settings;
pub mod signature;
mod signature_schema;
pub mod tenant;
pub mod text;
pub mod time;
pub mod trace;
pub mod unit;
pub mod view;

pub use error::{Code, Error, Result};
pub use names::{Name, Pattern, Principal, QueueName, Tid};
pub use time::{Span, Time};

/// For `skip_serializing_if`: leaves out what is false, zero or empty.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
