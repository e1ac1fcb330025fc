//! A unit's log: what its guest logs and prints, up to a limit.

use std::sync::{Arc, atomic::AtomicBool};

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};

use crate::model::text::shorten;

/// So that empty lines fill the log too.
const BYTES_PER_LINE: usize = 8;
const LONGEST_LAST_WORDS: usize = 2000;

#[derive(Default)]
pub struct Log {
    lines: Vec<String>,
    room: usize,
    is_cut: bool,
    /// What stdout and stderr have printed since their last line break.
    unfinished: [Vec<u8>; 2],
    /// The last line that is not blank, even in a full log, since it may explain a trap.
    pub last_words: String,
}

impl Log {
    pub fn new(room: usize) -> Self {
        Self { room, ..Self::default() }
    }

    pub fn add(&mut self, line: &str) {
        if !line.trim().is_empty() {
            self.last_words = shorten(line, LONGEST_LAST_WORDS).into();
        }
        if !self.is_cut {
            self.lines.push(shorten(line, self.room).into());
            self.is_cut = line.len() + BYTES_PER_LINE > self.room;
            self.room = self.room.saturating_sub(line.len() + BYTES_PER_LINE);
        }
    }

    fn print(&mut self, stream: usize, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let space = (self.room + LONGEST_LAST_WORDS).saturating_sub(self.unfinished[stream].len());
            self.unfinished[stream].extend(piece.iter().take(space));
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&mut self, stream: usize) {
        let line = std::mem::take(&mut self.unfinished[stream]);
        if !line.is_empty() {
            self.add(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']));
        }
    }

    pub fn end_lines(&mut self) {
        self.end_line(0);
        self.end_line(1);
    }

    pub fn into_lines(mut self) -> Vec<String> {
        if self.is_cut {
            self.lines.push("(the rest is past the limit `unit_log`)".into());
        }
        self.lines
    }
}

/// What an instance shares with those who cannot reach into its store while it runs.
#[derive(Default)]
pub struct Shared {
    pub log: Mutex<Log>,
    /// It has given up its worker, and waits for nothing else.
    pub has_yielded: AtomicBool,
}

/// Stdout with 0, stderr with 1.
#[derive(Clone)]
pub struct Printer(pub Arc<Shared>, pub usize);

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    /// Only WASI 0.3 asks for this, which is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.log.lock().print(self.1, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}
