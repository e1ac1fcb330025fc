//! End-to-end tests of the real binary with real Wasm, as one executable. `cargo xtask test` builds the guests first.

mod support;

// Modules, units and durability.
mod arguments;
mod command_line;
mod conflicts;
mod durability;
mod manual;
mod modules;
mod recovery;
mod tids;
mod units;

// Queues, schedulers and the exchange between systems.
mod qrfc;

// Tenants and the sandbox.
mod languages;
mod limits;
mod odd_input;
mod roles;
mod serving;
mod tenants;
mod wasi;

// The engine and the store on virtual time.
mod simulation;
