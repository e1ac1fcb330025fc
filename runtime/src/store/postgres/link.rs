//! Connections to PostgreSQL, for callers that block. A thread of their own drives them, so a caller may hold any
//! lock while it waits. The links of one store share a [`Fuse`]: after any failure, all of them are cut.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, LazyLock},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Handle, Runtime, RuntimeFlavor},
    sync::{Notify, watch},
};
use tokio_postgres::{AsyncMessage, Client, Row, Statement, types::ToSql};

use super::url::Target;
use crate::model::{Code, Error, Result, text::with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A statement gets a second more for each so many bytes that it writes.
const BYTES_A_SECOND: usize = 8 << 20;

/// Every statement is a walk along a primary key, and its plan must not depend on how small a table once was.
const SESSION: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
    SET lock_timeout = 0; SET idle_session_timeout = 0;
    SELECT set_config('synchronous_commit', current_setting('synchronous_commit'), false);";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build();
    runtime.expect("a thread can be started")
});

pub type Parameters<'a> = [&'a (dyn ToSql + Sync)];

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        failure(error.as_db_error().map_or_else(|| with_causes(&error), |error| error.message().into()))
    }
}

pub fn failure(cause: impl std::fmt::Display) -> Error {
    Code::Storage.because(format!("the store failed: PostgreSQL: {cause}"))
}

/// Holds the first failure.
#[derive(Clone, Default)]
pub struct Fuse(watch::Sender<Option<Error>>);

impl Fuse {
    /// Returns the first failure, of which later ones are mere consequences.
    pub fn blow(&self, error: Error) -> Error {
        self.0.send_modify(|first| _ = first.get_or_insert(error));
        self.check().expect_err("it has just blown")
    }

    pub fn check(&self) -> Result<()> {
        self.0.borrow().clone().map_or(Ok(()), Err)
    }

    pub async fn blown(&self) {
        self.0.subscribe().wait_for(Option::is_some).await.ok();
    }
}

pub struct Link {
    client: Client,
    statements: Mutex<HashMap<&'static str, Statement>>,
    fuse: Fuse,
    /// After this the database ends a transaction, and after twice this we give up on the database.
    timeout: Duration,
    /// Time spent behind another large write does not count.
    writing: Mutex<()>,
    /// For a channel that the link listens to.
    pub news: Arc<Notify>,
}

/// `transaction_timeout` is new in PostgreSQL 17.
pub fn set_timeouts(timeout: Duration) -> String {
    format!(
        "SELECT set_config(name, '{}', false) FROM pg_settings
         WHERE name IN ('transaction_timeout', 'statement_timeout', 'idle_in_transaction_session_timeout')",
        timeout.as_millis()
    )
}

impl Link {
    pub fn open(target: &Target, purpose: &str, timeout: Duration, fuse: &Fuse) -> Result<Self> {
        let Target { mut config, tls, schema } = target.clone();
        config.application_name(format!("tidegate {purpose}"));
        // Short enough for the next host to be tried, if the first does not answer.
        let for_each_host = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config.connect_timeout(for_each_host);
        let patience = for_each_host.saturating_mul(config.get_hosts().len() as u32 + 1);
        let connecting = RUNTIME.spawn(async move { tokio::time::timeout(patience, config.connect(tls)).await });
        let (client, mut connection) = match wait(patience, connecting) {
            Some(Ok(Ok(connected))) => connected?,
            _ => return Err(failure("the connection timed out")),
        };
        let link = Self {
            client,
            statements: Mutex::default(),
            fuse: fuse.clone(),
            timeout,
            writing: Mutex::new(()),
            news: Arc::default(),
        };
        let (fuse, news) = (fuse.clone(), link.news.clone());
        let converse = async move {
            loop {
                match poll_fn(|context| connection.poll_message(context)).await {
                    Some(Ok(AsyncMessage::Notification(_))) => news.notify_one(),
                    Some(Ok(_)) => {}
                    Some(Err(error)) => return error.into(),
                    None => return failure("the connection is closed"),
                }
            }
        };
        RUNTIME.spawn(async move {
            tokio::select! {
                error = converse => drop(fuse.blow(error)),
                () = fuse.blown() => {}
            }
        });
        link.run(&format!("SET search_path = \"{schema}\"; {SESSION} {}", set_timeouts(timeout)))?;
        Ok(link)
    }

    fn finish<T>(&self, extra: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = wait(2 * (self.timeout + extra), work).unwrap_or_else(|| Err(failure("no answer came in time")));
        outcome.map_err(|error| self.fuse.blow(error))
    }

    /// Several statements without parameters.
    pub fn run(&self, sql: &str) -> Result<()> {
        self.finish(Duration::ZERO, async { Ok(self.client.batch_execute(sql).await?) })
    }

    /// One statement, which is a transaction of its own.
    pub fn query(&self, sql: &'static str, parameters: &Parameters) -> Result<Vec<Row>> {
        self.finish(Duration::ZERO, self.ask(sql, parameters))
    }

    /// For a statement that always gives one row.
    pub fn row(&self, sql: &'static str, parameters: &Parameters) -> Result<Row> {
        self.query(sql, parameters)?.pop().ok_or_else(|| failure("a table of the store has lost its row"))
    }

    /// A statement that writes or deletes about so many `bytes`.
    pub fn write(&self, bytes: usize, sql: &'static str, parameters: &Parameters) -> Result<Vec<Row>> {
        let (_turn, extra) = (self.writing.lock(), Duration::from_secs((bytes / BYTES_A_SECOND) as u64));
        if extra.is_zero() {
            return self.query(sql, parameters);
        }
        self.run(&set_timeouts(self.timeout + extra))?;
        let rows = self.finish(extra, self.ask(sql, parameters))?;
        self.run(&set_timeouts(self.timeout)).map(|()| rows)
    }

    /// Like `query`, without blocking and without a deadline.
    pub async fn ask(&self, sql: &'static str, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        let known = self.statements.lock().get(sql).cloned();
        let statement = match known {
            Some(statement) => statement,
            None => {
                let statement = self.client.prepare(sql).await?;
                self.statements.lock().entry(sql).or_insert(statement).clone()
            }
        };
        Ok(self.client.query(&statement, parameters).await?)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls `work` on this thread, whichever it is. Tokio's own `block_on` refuses a thread that runs a runtime.
fn wait<T>(patience: Duration, work: impl Future<Output = T>) -> Option<T> {
    let deadline = Instant::now() + patience;
    blocking(|| {
        let (mut work, waker) =
            (pin!(tokio::task::unconstrained(work)), Waker::from(Arc::new(Unpark(thread::current()))));
        loop {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(outcome);
            }
            thread::park_timeout(deadline.checked_duration_since(Instant::now())?);
        }
    })
}

/// A network thread first hands its other connections to another thread.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
