//! What the tests share: a server process, a client of its API, and waiting for a condition.

mod api;
mod server;
pub mod short;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use api::{Answer, Api};
pub use server::{Server, tidegate};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn guest_path(name: &str) -> PathBuf {
    repository().join(format!("target/guests/{name}.wasm"))
}

pub fn guest(name: &str) -> Vec<u8> {
    std::fs::read(guest_path(name))
        .unwrap_or_else(|error| panic!("the guest {name}: {error}; run `cargo xtask guests`"))
}

/// Asks until `look` has an answer.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
