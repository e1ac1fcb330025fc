//! Where each record lives. A key is a [`Space`] and then parts: text ended by a zero byte, or big-endian numbers.

use crate::{
    model::{
        Name, Result, Time,
        unit::{Route, Seq, Status, Unit},
    },
    store::{Key, damaged},
};

/// The numbers are part of the store's format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Identity = 0,
    Meta = 1,
    Settings = 2,
    /// TID
    Tid = 3,
    /// seq
    Unit = 4,
    /// number
    Blob = 5,
    /// seq, index
    Note = 6,
    /// status, time of finishing or 0, seq. The finished ones are also the order of expiry.
    Status = 7,
    /// route, queue
    Queue = 8,
    /// route, queue, counter
    Entry = 9,
    /// route, first queue or nothing, seq: the legs that head all their queues and are due
    Ready = 10,
    /// time, seq, leg: the legs that head all their queues and are not due yet
    Due = 11,
    /// table, key
    Row = 12,
    /// module
    Module = 13,
    /// module, version
    Version = 14,
    /// module, version
    Wasm = 15,
    /// pattern
    Registration = 16,
    /// name
    Destination = 17,
    /// destination or nothing, pattern
    Lock = 18,
    /// id
    Log = 19,
    /// sender's id, principal
    Sender = 20,
    /// sender's number, TID
    Receipt = 21,
    /// time, number: receipts that their sender has confirmed
    ReceiptExpiry = 22,
    /// destination, request number: delivered units that are still to be confirmed
    Unconfirmed = 23,
    /// scope, cause
    Alert = 24,
    Confirmations = 25,
    /// name
    Pipeline = 26,
    /// name
    PipelineFiles = 27,
    /// pipeline, step
    Step = 28,
    /// name
    Timer = 29,
}

impl Space {
    pub const ALL: [Self; 30] = [
        Self::Identity,
        Self::Meta,
        Self::Settings,
        Self::Tid,
        Self::Unit,
        Self::Blob,
        Self::Note,
        Self::Status,
        Self::Queue,
        Self::Entry,
        Self::Ready,
        Self::Due,
        Self::Row,
        Self::Module,
        Self::Version,
        Self::Wasm,
        Self::Registration,
        Self::Destination,
        Self::Lock,
        Self::Log,
        Self::Sender,
        Self::Receipt,
        Self::ReceiptExpiry,
        Self::Unconfirmed,
        Self::Alert,
        Self::Confirmations,
        Self::Pipeline,
        Self::PipelineFiles,
        Self::Step,
        Self::Timer,
    ];

    pub fn key(self) -> Key {
        Key::from_slice(&[self as u8])
    }
}

pub trait Parts: Sized {
    /// Bytes with no end mark: a last part, or the start of one.
    fn raw(self, bytes: impl AsRef<[u8]>) -> Self;

    fn text(self, text: &str) -> Self;

    fn number(self, number: u64) -> Self {
        self.raw(number.to_be_bytes())
    }

    fn route(self, route: &Route) -> Self {
        self.text(route.as_deref().unwrap_or(""))
    }
}

impl Parts for Key {
    #[inline]
    fn raw(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.extend_from_slice(bytes.as_ref());
        self
    }

    #[inline]
    fn text(mut self, text: &str) -> Self {
        if !text.is_empty() {
            self.extend_from_slice(text.as_bytes());
        }
        self.push(0);
        self
    }
}

pub fn tid(tid: &str) -> Key {
    Space::Tid.key().raw(tid)
}

pub fn unit(seq: Seq) -> Key {
    Space::Unit.key().number(seq)
}

pub fn with_status(status: Status) -> Key {
    Space::Status.key().raw([status as u8])
}

pub fn status(status: Status, finished_at: Option<Time>, seq: Seq) -> Key {
    with_status(status).number(finished_at.unwrap_or_default().0).number(seq)
}

pub fn queue(route: &Route, queue: &str) -> Key {
    Space::Queue.key().route(route).text(queue)
}

pub fn entries(route: &Route, queue: &str) -> Key {
    Space::Entry.key().route(route).text(queue)
}

pub fn ready(unit: &Unit, leg: usize) -> Key {
    let first_queue = unit.queues_of(leg).first().map_or("", |queue| queue);
    Space::Ready.key().route(&unit.legs[leg].route).text(first_queue).number(unit.seq)
}

pub fn due(time: Time, seq: Seq, leg: usize) -> Key {
    Space::Due.key().number(time.0).number(seq).number(leg as u64)
}

pub fn row(table: &str, key: &str) -> Key {
    Space::Row.key().text(table).raw(key)
}

/// The number that ends a key, or with `from_end` above 0 one before it.
pub fn number_at(key: &[u8], from_end: usize) -> u64 {
    key.rchunks_exact(8).nth(from_end).and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_be_bytes)
}

/// The text part of a key at `index`, if all before it are text too.
pub fn text_at(key: &[u8], index: usize) -> &str {
    key[1..].split(|&byte| byte == 0).nth(index).and_then(|text| str::from_utf8(text).ok()).unwrap_or("")
}

pub fn name_at<T: std::str::FromStr>(key: &[u8], index: usize) -> Result<T> {
    text_at(key, index).parse().map_err(|_| damaged(format!("a bad name in the key {}", key.escape_ascii())))
}

pub fn route_of(key: &[u8]) -> Route {
    text_at(key, 0).parse::<Name>().ok()
}

/// Where a listing goes on. Users get it as opaque text.
pub fn cursor(key: &[u8]) -> String {
    hex::encode(key)
}

pub fn from_cursor(cursor: Option<&str>) -> Result<Key> {
    let bytes = hex::decode(cursor.unwrap_or_default());
    bytes
        .map(Key::from_vec)
        .map_err(|_| crate::model::Code::BadRequest.because("`cursor` must be the `next` of an earlier page"))
}
