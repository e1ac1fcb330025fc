//! Backups, streamed from a snapshot as fast as the client takes them.

use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
};

use super::{reply::Reply, request::Request, routes::Table};
use crate::{
    model::{Result, access::Need::Administer, error::refuse},
    node::backup,
};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 4;
/// A snapshot keeps the store from using old pages again, so a client that stalls loses it.
const LONGEST_STALL: Duration = Duration::from_secs(60);
/// Lets the reason reach the client before the connection breaks.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Each holds a copy of the journal.
static UNDER_WAY: Semaphore = Semaphore::const_new(2);

pub fn add_routes(table: &mut Table) {
    for (line, is_of_one) in
        [("GET /v1/backup - Copy the whole system", false), ("GET /v1/backup/{tenant} - Copy one tenant", true)]
    {
        let route = table.add(line, Administer, move |request| back_up(request, is_of_one));
        // Any node reads all of the store.
        route.is_local = true;
        route.gives_bytes("application/octet-stream");
    }
}

struct Chunks(mpsc::Sender<io::Result<Bytes>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let sent = Handle::current().block_on(self.0.send_timeout(Ok(Bytes::copy_from_slice(chunk)), LONGEST_STALL));
        sent.map(|()| chunk.len()).map_err(|_| io::Error::other("the client takes no more"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn back_up(Request { node, tenant, token, .. }: Request, is_of_one: bool) -> Result<Reply> {
    let only = is_of_one.then(|| tenant.name.clone());
    let Ok(turn) = UNDER_WAY.try_acquire() else {
        refuse!(Unavailable, "two backups are under way: try again when one has ended")
    };
    let (header, snapshot) = tokio::task::block_in_place(|| node.snapshot())?;
    let (sender, mut receiver) = mpsc::channel(CHUNKS_AHEAD);
    let writing = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let what = only.as_ref().map_or("all tenants".into(), |name| format!("the tenant `{name}`"));
        let written =
            backup::write(&snapshot, &header, only.as_ref(), BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender)));
        match &written {
            Ok(()) => tracing::info!("{} took a backup of {what}", token.rights.principal),
            Err(error) => tracing::warn!("a backup of {what} broke off: {error:#}"),
        }
        written.is_ok()
    });
    let chunks = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    // No client must take what has broken off for a whole answer.
    let end = futures_util::stream::once(async move {
        if writing.await.unwrap_or(false) {
            return Ok(Bytes::new());
        }
        tokio::time::sleep(LAST_WORDS).await;
        Err(io::Error::other("the backup broke off"))
    });
    Ok(Reply::stream(futures_util::StreamExt::chain(chunks, end)))
}
