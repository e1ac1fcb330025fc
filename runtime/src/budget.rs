//! A node-wide number of bytes that tenants draw on. A tenant may hold no more than it leaves free, so however many
//! take all that they can, there is room left for one that has taken little.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub struct Budget {
    state: Mutex<State>,
    freed: Notify,
}

struct State {
    free: u64,
    has_waiters: bool,
}

/// One tenant's use of a budget.
pub struct Account {
    budget: Arc<Budget>,
    /// Changed only under the budget's lock.
    held: AtomicU64,
    /// First come, first served, or small reservations would keep a large one waiting for ever.
    turn: tokio::sync::Mutex<()>,
    /// How many have the turn or want it.
    waiting: AtomicU64,
}

struct Waiting<'a>(&'a Account);

impl<'a> Waiting<'a> {
    fn at(account: &'a Account) -> Self {
        account.waiting.fetch_add(1, Relaxed);
        Self(account)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

/// Given back when dropped.
pub struct Reservation {
    account: Arc<Account>,
    bytes: u64,
}

impl Budget {
    pub fn new(bytes: u64) -> Arc<Self> {
        Arc::new(Self { state: Mutex::new(State { free: bytes, has_waiters: false }), freed: Notify::new() })
    }

    pub fn account(self: &Arc<Self>) -> Arc<Account> {
        Arc::new(Account {
            budget: self.clone(),
            held: AtomicU64::new(0),
            turn: tokio::sync::Mutex::new(()),
            waiting: AtomicU64::new(0),
        })
    }
}

impl Account {
    pub fn try_reserve(self: &Arc<Self>, bytes: u64) -> Option<Reservation> {
        let mut reservation = Reservation { account: self.clone(), bytes: 0 };
        reservation.grow_to(bytes).then_some(reservation)
    }

    /// `bytes` must be at most half the budget.
    pub async fn reserve(self: &Arc<Self>, bytes: u64) -> Reservation {
        // Two threads that met at the turn would form a line there that never ends, so only those who must wait take it.
        if let Some(reservation) = (self.waiting.load(Relaxed) == 0).then(|| self.try_reserve(bytes)).flatten() {
            return reservation;
        }
        let _waiting = Waiting::at(self);
        let _turn = self.turn.lock().await;
        loop {
            let freed = self.budget.freed.notified();
            if let Some(reservation) = self.try_reserve(bytes) {
                return reservation;
            }
            freed.await;
        }
    }
}

impl Reservation {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Says whether it now holds at least `bytes`.
    pub fn grow_to(&mut self, bytes: u64) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        if more > 0 {
            let mut state = self.account.budget.state.lock();
            if self.account.held.load(Relaxed) + more > state.free.saturating_sub(more) {
                state.has_waiters = true;
                return false;
            }
            state.free -= more;
            self.account.held.fetch_add(more, Relaxed);
            self.bytes = bytes;
        }
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let mut state = self.account.budget.state.lock();
            state.free += self.bytes;
            self.account.held.fetch_sub(self.bytes, Relaxed);
            if std::mem::take(&mut state.has_waiters) {
                drop(state);
                self.account.budget.freed.notify_waiters();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_reservation_is_not_overtaken_by_small_ones() {
        let account = Budget::new(100).account();
        let mut held = vec![account.try_reserve(20), account.try_reserve(20)];
        let (mut large, mut small) = (std::pin::pin!(account.reserve(30)), std::pin::pin!(account.reserve(5)));
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(large.as_mut().poll(&mut context).is_pending() && small.as_mut().poll(&mut context).is_pending());
        held.pop();
        assert!(large.as_mut().poll(&mut context).is_ready());
    }

    #[test]
    fn greedy_tenants_leave_room_for_a_modest_one() {
        let budget = Budget::new(1000);
        let greedy = [budget.account(), budget.account(), budget.account()];
        let take_all = |account: &Arc<Account>| std::iter::from_fn(|| account.try_reserve(10)).collect::<Vec<_>>();
        let taken = greedy.each_ref().map(take_all);
        assert_eq!(taken.each_ref().map(Vec::len), [50, 25, 12]);
        assert!(budget.account().try_reserve(10).is_some());
        drop(taken);
        assert_eq!(take_all(&greedy[2]).len(), 50);
    }
}
