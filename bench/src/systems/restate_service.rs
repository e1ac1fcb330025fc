//! The ledger as a virtual object on Restate's Rust SDK. Restate calls code over HTTP/2,
//! so this runs in a process of its own: the benchmark's binary, started again.

use std::net::Ipv4Addr;

use restate_sdk::prelude::*;
use tokio::net::TcpSocket;

use crate::workload::Record;

const RECORD: &str = "record";

struct Ledger;

#[object]
impl Ledger {
    #[handler]
    async fn post(&self, ctx: ObjectContext<'_>, amount: u64) -> Result<u64, TerminalError> {
        let Json(old) = ctx.get::<Json<Record>>(RECORD).await?.unwrap_or_default();
        let new = Record { balance: old.balance + amount, postings: old.postings + 1 };
        ctx.set(RECORD, Json(new));
        Ok(new.balance)
    }

    #[handler]
    async fn record(&self, ctx: SharedObjectContext<'_>) -> Result<Json<Record>, TerminalError> {
        Ok(ctx.get(RECORD).await?.unwrap_or_default())
    }
}

pub fn serve(port: u16) -> anyhow::Result<()> {
    // One thread: the handler is tiny, and the server needs the other cores more.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let socket = TcpSocket::new_v4()?;
        // Accepted connections inherit this. The SDK leaves Nagle's algorithm on, which delays small frames.
        socket.set_nodelay(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        HttpServer::new(Endpoint::builder().bind(Ledger).build()).serve(socket.listen(1024)?).await;
        Ok(())
    })
}
