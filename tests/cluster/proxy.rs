//! A TCP proxy between a node and PostgreSQL, which counts reads and can spoil one commit of the journal.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use crate::support::until;

/// The message that ends a statement, and so commits it.
const SYNC: &[u8] = b"S\0\0\0\x04";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// The statement runs, and its transaction stays open with its locks.
    Stall,
    CutBefore,
    /// It is durable, and the node never learns that.
    CutAfter,
}

#[derive(Default)]
struct Shared {
    next: Mutex<Option<Mishap>>,
    reads: AtomicUsize,
    is_closed: AtomicBool,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn before(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for node in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(SeqCst)) {
                let (shared, Ok(database)) = (shared.clone(), TcpStream::connect(("127.0.0.1", target))) else {
                    continue;
                };
                thread::spawn(move || shared.relay(&node, &database));
            }
        });
        proxy
    }

    /// Returns when it has happened.
    pub fn spoil_next_commit(&self, mishap: Mishap) {
        *self.shared.next.lock().unwrap() = Some(mishap);
        until("the node commits", || self.shared.next.lock().unwrap().is_none());
    }

    /// Round trips so far.
    pub fn reads(&self) -> usize {
        self.shared.reads.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}

/// Passes on as much of each chunk as `judge` says, until it says `None`. Then it cuts both connections.
fn pump(mut from: &TcpStream, mut to: &TcpStream, mut judge: impl FnMut(&[u8]) -> Option<usize>) {
    to.set_nodelay(true).ok();
    let mut chunk = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut chunk) {
        if judge(&chunk[..length]).is_none_or(|length| to.write_all(&chunk[..length]).is_err()) {
            break;
        }
    }
    for stream in [from, to] {
        stream.shutdown(Shutdown::Both).ok();
    }
}

impl Shared {
    fn relay(&self, node: &TcpStream, database: &TcpStream) {
        let cuts_answer = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| pump(database, node, |chunk| (!cuts_answer.load(SeqCst)).then_some(chunk.len())));
            // The first message holds the connection's `application_name`.
            let (mut greeting, mut is_stalled) = (None, false);
            pump(node, database, |chunk| {
                let greeting = greeting.get_or_insert_with(|| String::from_utf8_lossy(chunk).into_owned());
                let is_statement = chunk.starts_with(b"B") && chunk.ends_with(SYNC);
                self.reads.fetch_add(usize::from(is_statement && greeting.contains("reads\0")), SeqCst);
                let is_commit = is_statement && !is_stalled && greeting.contains("tidegate journal");
                match is_commit.then(|| self.next.lock().unwrap().take()).flatten() {
                    None => Some(if is_stalled { 0 } else { chunk.len() }),
                    Some(Mishap::CutAfter) => {
                        cuts_answer.store(true, SeqCst);
                        Some(chunk.len())
                    }
                    Some(Mishap::CutBefore) => {
                        let mut database = database;
                        database.write_all(&chunk[..chunk.len() - SYNC.len()]).ok();
                        None
                    }
                    Some(Mishap::Stall) => {
                        is_stalled = true;
                        Some(chunk.len() - SYNC.len())
                    }
                }
            });
        });
    }
}
