//! A backup's bytes: a mark, then frames. Each frame's checksum covers all before it and the last frame is an end
//! mark, so a file that is cut, changed or pieced together is refused.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    model::{Name, Time, access::Token},
    node::catalogue::Stored,
};

/// Its line ends show a transfer that changed them.
const MARK: &[u8] = b"Tidegate backup\r\n\0";
/// Of the frames and of the records in them.
const FORMAT: u32 = 1;
const FRAME_BYTES: usize = 256 << 10;

/// Kinds of frame.
const HEADER: u8 = b'H';
const TENANT: u8 = b'T';
const ROWS: u8 = b'R';
const FAILURE: u8 = b'F';
const END: u8 = b'E';

#[derive(Serialize, Deserialize)]
pub struct Header {
    format: u32,
    pub version: String,
    /// `None` for what was salvaged from a store, which a restore has to mend.
    pub system: Option<Name>,
    pub taken_at: Time,
}

impl Header {
    pub fn new(system: Option<Name>, taken_at: Time) -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), system, taken_at }
    }
}

/// What the catalogue holds of a tenant. Its rows follow, in key order.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub(in crate::node) tenant: Stored,
    pub tokens: BTreeMap<String, Token>,
}

pub struct Writer<W> {
    out: W,
    sum: u64,
    rows: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn start(mut out: W, header: &Header) -> io::Result<Self> {
        out.write_all(MARK)?;
        let mut file = Self { out, sum: 0, rows: Vec::new() };
        file.frame(HEADER, &serde_json::to_vec(header)?)?;
        Ok(file)
    }

    /// Kind and length, then the content, each followed by the checksum so far: no damaged length is acted on.
    fn frame(&mut self, kind: u8, content: &[u8]) -> io::Result<()> {
        let head = [&[kind][..], &(content.len() as u64).to_le_bytes()].concat();
        [&head, content].into_iter().try_for_each(|bytes| {
            self.sum = xxh3_64_with_seed(bytes, self.sum);
            self.out.write_all(bytes)?;
            self.out.write_all(&self.sum.to_le_bytes())
        })
    }

    fn flush_rows(&mut self) -> io::Result<()> {
        let rows = std::mem::take(&mut self.rows);
        if rows.is_empty() { Ok(()) } else { self.frame(ROWS, &rows) }
    }

    pub fn tenant(&mut self, part: &Part) -> io::Result<()> {
        self.flush_rows()?;
        self.frame(TENANT, &serde_json::to_vec(part)?)
    }

    pub fn row(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        postcard::to_io(&(Bytes::new(key), Bytes::new(value)), &mut self.rows).map_err(io::Error::other)?;
        if self.rows.len() < FRAME_BYTES { Ok(()) } else { self.flush_rows() }
    }

    pub fn end(mut self) -> io::Result<()> {
        self.flush_rows()?;
        self.frame(END, &[])?;
        self.out.flush()
    }

    pub fn fail(mut self, why: &str) -> io::Result<()> {
        self.frame(FAILURE, why.as_bytes())?;
        self.out.flush()
    }
}

/// The writer's own reason for a file that has no end.
#[derive(Debug, thiserror::Error)]
#[error("the backup broke off: {0}")]
pub struct BrokeOff(String);

pub enum Item<'a> {
    Tenant(Box<Part>),
    Row(&'a [u8], &'a [u8]),
}

pub struct Reader<R> {
    input: R,
    sum: u64,
    offset: u64,
}

pub fn is_backup(mut input: impl Read) -> bool {
    let mut mark = [0; MARK.len()];
    input.read_exact(&mut mark).is_ok() && mark == MARK
}

impl<R: Read> Reader<R> {
    pub fn start(mut input: R) -> anyhow::Result<(Self, Header)> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        ensure!(is_backup(&mut input), "it is no backup of Tidegate");
        let mut file = Self { input, sum: 0, offset: MARK.len() as u64 };
        let (_, header) = file.frame()?;
        let Format { format } = serde_json::from_slice(&header)?;
        ensure!(format <= FORMAT, "it has format {format} and this Tidegate reads up to {FORMAT}: use a newer one");
        Ok((file, serde_json::from_slice(&header)?))
    }

    fn checked(&mut self, length: u64) -> anyhow::Result<Vec<u8>> {
        let (mut bytes, with_sum) = (Vec::new(), length.saturating_add(8));
        let read = (&mut self.input).take(with_sum).read_to_end(&mut bytes)? as u64;
        ensure!(read == with_sum, "it is cut short after {} bytes", self.offset + read);
        let sum = bytes.split_off(bytes.len() - 8);
        self.sum = xxh3_64_with_seed(&bytes, self.sum);
        ensure!(
            sum == self.sum.to_le_bytes(),
            "it is damaged between bytes {} and {}",
            self.offset,
            self.offset + read
        );
        self.offset += read;
        Ok(bytes)
    }

    fn frame(&mut self) -> anyhow::Result<(u8, Vec<u8>)> {
        let head = self.checked(9)?;
        Ok((head[0], self.checked(u64::from_le_bytes(head[1..].try_into()?))?))
    }

    /// Succeeds only if the whole file is as it was written.
    pub fn read(mut self, mut take: impl FnMut(Item) -> anyhow::Result<()>) -> anyhow::Result<()> {
        loop {
            match self.frame()? {
                (TENANT, part) => take(Item::Tenant(serde_json::from_slice(&part)?))?,
                (ROWS, rows) => {
                    let mut rows = &rows[..];
                    while !rows.is_empty() {
                        let ((key, value), rest): ((&Bytes, &Bytes), _) = postcard::take_from_bytes(rows)?;
                        take(Item::Row(key, value))?;
                        rows = rest;
                    }
                }
                (FAILURE, why) => bail!(BrokeOff(String::from_utf8_lossy(&why).into())),
                (END, _) => break,
                (kind, _) => bail!("it has a frame of the unknown kind {kind}"),
            }
        }
        ensure!(self.input.read(&mut [0])? == 0, "it goes on after its end at byte {}", self.offset);
        Ok(())
    }
}

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub header: Header,
    pub tenants: Vec<Size>,
}

#[derive(Serialize)]
pub struct Size {
    pub name: Name,
    rows: u64,
    bytes: u64,
}

/// Reads all of a backup.
pub fn verify(input: impl Read) -> anyhow::Result<Summary> {
    let (file, header) = Reader::start(input)?;
    let (mut tenants, mut last_key) = (Vec::<Size>::new(), Vec::new());
    file.read(|item| {
        match item {
            Item::Tenant(part) => {
                ensure!(tenants.last().is_none_or(|last| last.name < part.tenant.name), "its tenants are out of order");
                tenants.push(Size { name: part.tenant.name, rows: 0, bytes: 0 });
                last_key.clear();
            }
            Item::Row(key, value) => {
                let size = tenants.last_mut().filter(|_| key > &last_key[..]).context("its rows are out of order")?;
                (size.rows, size.bytes) = (size.rows + 1, size.bytes + (key.len() + value.len()) as u64);
                key.clone_into(&mut last_key);
            }
        }
        Ok(())
    })?;
    Ok(Summary { header, tenants })
}
