//! End-to-end tests of the real binary with real Wasm, as one executable. `cargo xtask test` builds the guests first.

mod support;

// Modules, units and durability.

// Queues, schedulers and the exchange between systems.

// Tenants and the sandbox.

// The engine and the store on virtual time.
mod simulation;
