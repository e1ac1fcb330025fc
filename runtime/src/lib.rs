//! Tidegate runs WebAssembly functions from durable queues: each exactly once, in order, in a sandbox, on this
//! system or another. This library is the inside of the `tidegate` binary; the stable interfaces are the HTTP API,
//! the CLI and the guest's WIT.
//!
//! Each module uses only those above it here.

pub mod document;
pub mod model;

mod bundled;
pub mod pipeline;

mod budget;
mod net;

pub mod store;

pub mod engine;

mod delivery;
mod sandbox;

pub mod node;

mod console;

pub mod api;
mod client;

pub mod cli;
