//! Lets requests in to a tenant that this node has, and tells when the last of them has left.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::RwLock;
use tokio::sync::watch;

use crate::node::Tenant;

/// Held by a request for as long as it works on the tenant.
pub type Visit = watch::Receiver<()>;

#[derive(Default)]
pub struct Door {
    /// `None` while it is shut.
    visits: RwLock<Option<watch::Sender<()>>>,
    /// For good: a tenant that comes back to this node is a new [`Tenant`], so nothing of the old one reaches it.
    has_left: AtomicBool,
}

impl Door {
    pub fn enter(&self) -> Option<Visit> {
        self.visits.read().as_ref().map(watch::Sender::subscribe)
    }

    /// What it returns is closed when the last visit ends.
    pub fn shut(&self) -> Option<watch::Sender<()>> {
        self.visits.write().take()
    }

    pub fn has_left(&self) -> bool {
        self.has_left.load(SeqCst)
    }
}

impl Tenant {
    /// Whether it is this node's to run.
    pub fn is_here(&self) -> bool {
        self.services.config.store.is_none() || self.door.visits.read().is_some()
    }

    pub(super) fn let_requests_in(&self) {
        *self.door.visits.write() = Some(watch::Sender::new(()));
        // It may have been deleted while it was being opened.
        if self.door.has_left() {
            self.abandon();
        }
    }

    /// Starts no more work, and answers those who wait.
    pub(super) fn begin_leaving(&self) {
        self.door.has_left.store(true, SeqCst);
        self.end_waits();
    }

    /// Closes it for good.
    pub(in crate::node) fn abandon(&self) {
        self.door.has_left.store(true, SeqCst);
        self.door.shut();
        self.close();
    }
}
