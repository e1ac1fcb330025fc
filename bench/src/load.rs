//! The load generator: one thread that keeps one request in flight on each of its connections.
//! It shares the cores with the server, so a request costs it one write, one read and no allocation.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::{Events, Interest, Poll, Token};

use crate::process;
use crate::systems::Ledger;
use crate::workload::{Posting, Workload};

/// Longer than the `wait` of a Tidegate request, so that its own answer is the one reported.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What a server has acknowledged since it started.
pub struct Tally {
    pub postings_by_account: Vec<u64>,
    /// The earliest and the latest request, to be sent again.
    pub first: Vec<Posting>,
    pub last: Vec<Posting>,
}

pub struct Generator<'a> {
    pub ledger: &'a dyn Ledger,
    pub workload: Workload,
    poll: Poll,
    connections: Vec<Connection>,
    rng: fastrand::Rng,
    pub tally: Tally,
}

impl<'a> Generator<'a> {
    pub fn connect(ledger: &'a dyn Ledger, workload: Workload, connections: usize) -> Result<Self> {
        let poll = Poll::new()?;
        let open = |index| {
            let stream = ledger.connect()?;
            stream.set_nonblocking(true)?;
            let mut stream = mio::net::TcpStream::from_std(stream);
            poll.registry().register(&mut stream, Token(index), Interest::READABLE | Interest::WRITABLE)?;
            let sent_at = Instant::now();
            Ok(Connection { stream, postings: Vec::new(), unsent: Vec::new(), answer: Vec::new(), sent_at })
        };
        let connections = (0..connections).map(open).collect::<Result<_>>()?;
        let tally = Tally { postings_by_account: vec![0; workload.accounts()], first: Vec::new(), last: Vec::new() };
        Ok(Self { ledger, workload, poll, connections, rng: fastrand::Rng::new(), tally })
    }

    /// Sends requests for `duration`, waits for the last answers, and returns each request's latency.
    pub fn run(&mut self, duration: Duration) -> Result<Vec<Duration>> {
        let mut events = Events::with_capacity(self.connections.len());
        let mut buffer = vec![0; 64 * 1024];
        let mut latencies = Vec::new();
        let deadline = Instant::now() + duration;

        let mut in_flight = self.connections.len();
        for index in 0..in_flight {
            self.send(index)?;
        }
        while in_flight > 0 {
            process::check_interrupt()?;
            match self.poll.poll(&mut events, Some(PATIENCE)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                other => other?,
            }
            ensure!(!events.is_empty(), "{in_flight} requests got no answer in {PATIENCE:?}");
            for event in &events {
                let index = event.token().0;
                let connection = &mut self.connections[index];
                connection.flush()?;
                if !event.is_readable() {
                    continue;
                }
                connection.receive(&mut buffer)?;
                if !self.ledger.is_acknowledged(&connection.answer)? {
                    ensure!(!event.is_read_closed(), "the server closed a connection");
                    continue;
                }
                let now = Instant::now();
                latencies.push(now - connection.sent_at);
                connection.answer.clear();
                self.tally.add(&connection.postings);
                if now < deadline {
                    self.send(index)?;
                } else {
                    in_flight -= 1;
                }
            }
        }
        Ok(latencies)
    }

    fn send(&mut self, index: usize) -> Result<()> {
        let connection = &mut self.connections[index];
        connection.postings.clear();
        for _ in 0..self.workload.postings_per_request() {
            connection.postings.push(Posting::random(&mut self.rng, self.workload));
        }
        self.ledger.encode(&connection.postings, &mut connection.unsent);
        connection.sent_at = Instant::now();
        connection.flush()
    }
}

impl Tally {
    fn add(&mut self, request: &Vec<Posting>) {
        for posting in request {
            self.postings_by_account[posting.account.0] += 1;
        }
        if self.first.is_empty() {
            self.first.clone_from(request);
        }
        self.last.clone_from(request);
    }
}

struct Connection {
    stream: mio::net::TcpStream,
    postings: Vec<Posting>,
    unsent: Vec<u8>,
    answer: Vec<u8>,
    sent_at: Instant,
}

impl Connection {
    fn flush(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error).context("sending a request"),
            }
        }
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Result<()> {
        loop {
            match self.stream.read(buffer) {
                Ok(0) => bail!("the server closed a connection"),
                Ok(read) => {
                    self.answer.extend_from_slice(&buffer[..read]);
                    // A short read has emptied the socket, which saves the read that would say so.
                    if read < buffer.len() {
                        return Ok(());
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error).context("reading an answer"),
            }
        }
    }
}

/// Opens a blocking connection to a port on loopback.
pub fn connect(port: u16) -> Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).with_context(|| format!("connecting to {port}"))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// One blocking request, for set-up and checks. Reads until `is_complete` accepts the answer.
pub fn exchange(
    stream: &mut TcpStream,
    request: &[u8],
    is_complete: impl Fn(&[u8]) -> Result<bool>,
) -> Result<Vec<u8>> {
    process::check_interrupt()?;
    stream.write_all(request).context("sending a request")?;
    let mut answer = Vec::new();
    let mut buffer = [0; 64 * 1024];
    while !is_complete(&answer)? {
        let read = stream.read(&mut buffer).context("waiting for an answer")?;
        ensure!(read > 0, "the server closed a connection");
        answer.extend_from_slice(&buffer[..read]);
    }
    Ok(answer)
}

/// Appends the pieces of a hand-built request.
pub fn append(out: &mut Vec<u8>, pieces: &[&[u8]]) {
    for piece in pieces {
        out.extend_from_slice(piece);
    }
}
