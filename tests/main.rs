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

// Pipelines, timers, the other kinds of destination and the bundled modules.
mod destinations;
mod idoc;
mod pipelines;
mod xslt;

// The console, and what machines read.
mod console;
mod monitoring;

// Several nodes on PostgreSQL.
mod cluster;

// Disks, backups and stored data.
mod trust;

// The engine and the store on virtual time, and generated input.
mod properties;
mod simulation;
