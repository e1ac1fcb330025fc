//! The open connections. One that is not at work on an authenticated request is closed after a while, and sooner
//! when a new one needs its place, so that slow and idle ones cannot use up the server.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

/// For a connection that has shown a token, to send its next request or to read its answer.
const KEEP_ALIVE: Duration = Duration::from_secs(120);

pub struct Connection {
    opened_at: Instant,
    is_at_work: AtomicBool,
    /// Milliseconds from its opening to the end of its last request, or 0 if it has made none with a token.
    last_request: AtomicU64,
}

pub struct AtWork<'a>(&'a Connection);

impl Connection {
    pub fn begin_request(&self) -> AtWork<'_> {
        self.is_at_work.store(true, Relaxed);
        AtWork(self)
    }

    /// When it is to be closed, unless it is at work.
    fn expiry(&self, first_request_within: Duration) -> Option<Instant> {
        (!self.is_at_work.load(Relaxed)).then(|| match self.last_request.load(Relaxed) {
            0 => self.opened_at + first_request_within,
            millis => self.opened_at + Duration::from_millis(millis) + KEEP_ALIVE,
        })
    }
}

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        self.0.last_request.store(self.0.opened_at.elapsed().as_millis() as u64 + 1, Relaxed);
        self.0.is_at_work.store(false, Relaxed);
    }
}

type ById = BTreeMap<u64, (Arc<Connection>, AbortHandle)>;

pub struct Connections {
    /// With the last id that was given out.
    open: Mutex<(u64, ById)>,
    most: usize,
    first_request_within: Duration,
}

impl Connections {
    pub fn new(most: usize, first_request_within: Duration) -> Arc<Self> {
        Arc::new(Self { open: Mutex::default(), most, first_request_within })
    }

    /// Serves a new connection, unless all places are taken by connections at work.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, serve: impl FnOnce(Arc<Connection>) -> F) {
        let (last_id, open) = &mut *self.open.lock();
        if open.len() >= self.most {
            let expiries = open
                .iter()
                .filter_map(|(id, (connection, _))| Some((connection.expiry(self.first_request_within)?, *id)));
            let Some((_, task)) = expiries.min().and_then(|(_, id)| open.remove(&id)) else { return };
            task.abort();
        }
        *last_id += 1;
        let connection = Arc::new(Connection {
            opened_at: Instant::now(),
            is_at_work: AtomicBool::new(false),
            last_request: AtomicU64::new(0),
        });
        let (id, all, serving) = (*last_id, self.clone(), serve(connection.clone()));
        let task = tokio::spawn(async move {
            serving.await;
            all.open.lock().1.remove(&id);
        });
        open.insert(id, (connection, task.abort_handle()));
    }

    pub fn close_expired(&self) {
        let now = Instant::now();
        self.open.lock().1.retain(|_, (connection, task)| {
            if connection.expiry(self.first_request_within).is_some_and(|expiry| expiry <= now) {
                task.abort();
            }
            !task.is_finished()
        });
    }
}
