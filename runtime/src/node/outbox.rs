//! A tenant's answers, held back until the journal position that each depends on is durable. It has a lock of its
//! own, so that the journal, which all tenants share, never waits for one tenant's long command.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{engine::Signal, store::Position};

#[derive(Default)]
pub struct Outbox(Mutex<Held>);

#[derive(Default)]
struct Held {
    durable: Position,
    /// By rising position.
    letters: VecDeque<(Position, Letter)>,
}

pub enum Letter {
    Durable(oneshot::Sender<()>),
    Signal(oneshot::Sender<Signal>, Signal),
}

impl Letter {
    /// Its receiver may have gone away.
    fn send(self) {
        match self {
            Self::Durable(sender) => sender.send(()).ok(),
            Self::Signal(sender, signal) => sender.send(signal).ok(),
        };
    }
}

impl Outbox {
    /// Sends the letter now if `position` is durable, and says whether it has to wait.
    pub fn post(&self, position: Position, letter: Letter) -> bool {
        let mut held = self.0.lock();
        let waits = position > held.durable;
        if waits {
            held.letters.push_back((position, letter))
        } else {
            letter.send()
        }
        waits
    }

    pub fn release_through(&self, durable: Position) {
        let mut held = self.0.lock();
        held.durable = durable;
        let count = held.letters.partition_point(|(position, _)| *position <= durable);
        let released: Vec<_> = held.letters.drain(..count).collect();
        drop(held);
        released.into_iter().for_each(|(_, letter)| letter.send());
    }

    /// Those who wait learn that the outcome is unknown.
    pub fn drop_letters(&self) {
        self.0.lock().letters.clear();
    }
}
