//! A guest that runs into each of the sandbox's limits, so that the end-to-end tests
//! can show that it fails alone. Upload it as `rogue`, the name by which it enqueues itself.

use std::hint::black_box;

use tidegate_guest::{Result, Unit, json, log, raw};

tidegate_guest::module!("test:rogue/rogue");

const MIB: usize = 1024 * 1024;

/// Calls through a pointer that the optimiser cannot see through, and so cannot turn into a loop.
/// The pointer is in a static so that a frame takes only the server's stack and none in linear memory.
fn descend(depth: u64) -> u64 {
    static NEXT: std::sync::OnceLock<fn(u64) -> u64> = std::sync::OnceLock::new();
    NEXT.get_or_init(|| black_box(descend))(depth + 1).rotate_left(1)
}

impl Guest for Module {
    fn spin() {
        loop {
            black_box(());
        }
    }

    fn recurse() {
        black_box(descend(0));
    }

    fn hog() {
        loop {
            black_box(vec![1u8; MIB].leak());
        }
    }

    fn huge_result(megabytes: u32) -> String {
        "x".repeat((megabytes as usize).saturating_mul(MIB))
    }

    fn endless_log() {
        let line = "x".repeat(1024);
        loop {
            log(&line);
        }
    }

    fn endless_writes() {
        for n in 0..u64::MAX {
            raw::put("rogue", &n.to_string(), &[b'x'; 4096]);
        }
    }

    fn endless_reads() {
        let padding = "x".repeat(492);
        for n in 0..u64::MAX {
            raw::get("rogue", &format!("{n:020}{padding}"));
        }
    }

    fn endless_enqueue() -> Result {
        loop {
            Unit::call("rogue.trap", json!({})).enqueue()?;
        }
    }

    fn chain(n: u64) -> Result {
        Unit::call("rogue.chain", json!({ "n": n.wrapping_add(1) })).enqueue()?;
        Ok(())
    }

    fn trap() {
        std::process::abort();
    }
}
