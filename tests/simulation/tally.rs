//! How often the rare things happened. A simulation that never reaches one proves nothing about it.

use std::{collections::BTreeMap, fmt};

const EXPECTED: &[&str] = &[
    "action: cancel",
    "action: discard",
    "action: edit",
    "action: park",
    "action: purge",
    "action: release",
    "action: requeue",
    "action: resend",
    "action: retry",
    "action: by force",
    "action: refused as in doubt",
    "caller: lost commit sent again",
    "caller: refused by quota",
    "caller: repeat",
    "caller: repeat after the history expired",
    "caller: repeat after an edit or discard",
    "caller: reuse refused",
    "caller: reuse of a forgotten TID",
    "caller: wait ended",
    "crash: any",
    "crash: during an append",
    "crash: during a fold",
    "crash: between fold and trim",
    "crash: during recovery",
    "crash: dropped a write",
    "crash: tore a write",
    "crash: undid a commit",
    "crash: kept a commit that nobody knew of",
    "exchange: batch of several units",
    "exchange: delivery succeeded",
    "exchange: delivery backed out",
    "exchange: arrived again after a failure",
    "exchange: copy of a request",
    "exchange: late copy refused",
    "exchange: overtaken request",
    "exchange: request lost",
    "exchange: answer lost",
    "exchange: still running at the target",
    "exchange: target full",
    "exchange: too large",
    "exchange: confirmation",
    "history: TID forgotten",
    "history: TID remembered",
    "history: nothing left after expiry",
    "outside: down",
    "outside: lease ran out",
    "outside: pulled",
    "outside: refused",
    "outside: repeat",
    "outside: too late for its lease",
    "pipeline: document split",
    "pipeline: passed the last step",
    "pipeline: step stopped",
    "queue: locked",
    "queue: unlocked",
    "queue: destination switched",
    "queue: registration switched",
    "queue: stepped",
    "queue: stood still while others drained",
    "run: committed",
    "run: committed in several queues",
    "run: committed after a delay",
    "run: enqueued a unit or a reply",
    "run: stopped by a conflict",
    "run: commit lost to a conflict",
    "run: retried",
    "run: attempts used up",
    "run: left its queues by failing",
    "tenant: suspended",
    "timer: tick",
    "timer: missed ticks fired as one",
];

#[derive(Debug, PartialEq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Default for Tally {
    fn default() -> Self {
        Self(EXPECTED.iter().map(|event| (*event, 0)).collect())
    }
}

impl Tally {
    pub fn count(&mut self, event: &str) {
        *self.0.get_mut(event).unwrap_or_else(|| panic!("`{event}` is not in the list")) += 1;
    }

    pub fn count_if(&mut self, has_happened: bool, event: &str) {
        if has_happened {
            self.count(event);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.0.values_mut().zip(other.0.values()).for_each(|(own, other)| *own += other);
    }

    pub fn missing(&self) -> Vec<&str> {
        self.0.iter().filter(|(_, count)| **count == 0).map(|(event, _)| *event).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(formatter, "{count:>9}  {event}"))
    }
}
