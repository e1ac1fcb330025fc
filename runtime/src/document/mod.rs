//! What the server knows about documents without running a module: their text encoding, where one IDoc ends and
//! the next begins, and how to pick a value out of one. Errors are sentences for the user.
//!
//! The bundled `idoc` module compiles `idoc.rs`, `text.rs` and `xml.rs` too, so they name each other only as `super::`.

pub mod idoc;
mod selector;
pub mod text;
mod xml;

pub use selector::Selector;
