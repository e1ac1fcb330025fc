//! Who may write what. A process has a row in `nodes` for as long as it renews its lease, by the database's clock.
//! A partition belongs to one such row. Each change of hands gives it a new epoch, which every write must show.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::RwLock;
use rustix::time::{ClockId, clock_gettime};

use super::{
    PostgresStore,
    link::{Fuse, Link, Parameters, RUNTIME, failure},
    schema,
    url::Target,
};
use crate::{
    model::{Error, Result, Time, error::refuse},
    store::PartitionId,
};

const LONGEST_RENEWAL_PAUSE: Duration = Duration::from_secs(1);

/// Never given out twice: a process that connects anew gets another.
pub type NodeId = i64;

/// How a process introduces itself.
pub struct Applicant<'a> {
    /// No two living processes have the same, so one that had it before is dead and need not be waited for.
    pub seat: &'a str,
    pub system: &'a str,
    /// `None` for one that serves nothing and needs the store to itself.
    pub url: Option<&'a str>,
    pub started_at: Time,
    pub lease: Duration,
}

pub struct Lease {
    pub node: NodeId,
    /// For taking, giving and looking, so that none of it holds up a renewal.
    pub link: Link,
    /// On [`uptime`], in milliseconds. Before this, no other node can have found the lease expired.
    certain_until: Arc<AtomicU64>,
    epochs: RwLock<BTreeMap<PartitionId, i64>>,
    /// A process that is alone takes each partition when it first writes to it.
    is_alone: bool,
    /// After which we end a stalled transaction ourselves, if the database is too old to.
    pub stalled_after: Option<Duration>,
}

/// Unlike `Instant`, it goes on while the machine is suspended.
fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// Counted from before the request left, less a tenth for clocks that run at different speeds.
fn certain_until(asked_at: Duration, lease: Duration) -> u64 {
    (asked_at + lease * 9 / 10).as_millis() as u64
}

fn lapsed() -> Error {
    failure("this node could not renew its lease in time")
}

/// A transaction that a frozen node has left open is over before its lease is.
pub fn transaction_timeout(lease: Duration) -> Duration {
    lease * 4 / 5
}

pub fn numbers(partitions: impl IntoIterator<Item = PartitionId>) -> Vec<i64> {
    partitions.into_iter().map(|id| id as i64).collect()
}

impl Lease {
    pub fn begin(target: &Target, applicant: &Applicant, fuse: &Fuse) -> Result<Self> {
        let Applicant { seat, system, url, started_at, lease } = *applicant;
        let link = Link::open(target, "leases", transaction_timeout(lease), fuse)?;
        schema::begin_joining(&link, &target.schema)?;
        let renewals = Link::open(target, "renewals", transaction_timeout(lease), fuse)?;
        link.query("DELETE FROM nodes WHERE seat = $1 OR lease_ends < clock_timestamp()", &[&seat])?;
        for other in link.query("SELECT url, system FROM nodes", &[])? {
            match (other.try_get::<_, Option<&str>>(0)?, other.try_get::<_, &str>(1)?) {
                (None, _) => refuse!(InUse, "another Tidegate has the store to itself, to restore or check it"),
                (Some(other), _) if url.is_none() => {
                    refuse!(InUse, "another Tidegate is using the store: stop the node at {other}")
                }
                (Some(other), name) if name != system => {
                    refuse!(InUse, "the node at {other} calls this system `{name}`: give every node the same `name`")
                }
                _ => {}
            }
        }
        let asked_at = uptime();
        let joined = link.row(
            "INSERT INTO nodes (seat, system, url, version, started_at, lease_ends)
             VALUES ($1, $2, $3, $4, $5, clock_timestamp() + make_interval(secs => $6)) RETURNING id",
            &[&seat, &system, &url, &env!("CARGO_PKG_VERSION"), &(started_at.0 as i64), &lease.as_secs_f64()],
        )?;
        link.run(&format!("LISTEN \"{0}\"; NOTIFY \"{0}\"; COMMIT", target.schema))?;
        let (node, until) = (joined.try_get(0)?, Arc::new(AtomicU64::new(certain_until(asked_at, lease))));
        let (fuse, certain_until) = (fuse.clone(), until.clone());
        RUNTIME.spawn(async move {
            loop {
                let left = Duration::from_millis(until.load(Relaxed)).saturating_sub(uptime());
                let renewed = tokio::time::timeout(left, renew(&renewals, node, lease)).await;
                match renewed.unwrap_or_else(|_| Err(lapsed())) {
                    Ok(renewed) => until.store(renewed, Relaxed),
                    Err(error) => break drop(fuse.blow(error)),
                }
            }
        });
        let is_old =
            link.row("SELECT current_setting('transaction_timeout', true) IS NULL", &[])?.try_get::<_, bool>(0)?;
        let stalled_after = is_old.then(|| transaction_timeout(lease));
        Ok(Self { node, link, certain_until, stalled_after, epochs: RwLock::default(), is_alone: url.is_none() })
    }

    pub fn check(&self) -> Result<()> {
        if (uptime().as_millis() as u64) < self.certain_until.load(Relaxed) { Ok(()) } else { Err(lapsed()) }
    }

    /// Tells the other nodes to look.
    fn announce(&self, sql: &'static str, parameters: &Parameters) -> Result<()> {
        self.link.query(sql, parameters)?;
        self.link.query("SELECT pg_notify(current_schema(), '')", &[]).map(drop)
    }
}

/// An expired row is deleted before its partitions are taken, so a row that is still there has lost nothing.
async fn renew(link: &Link, node: NodeId, lease: Duration) -> Result<u64> {
    const RENEW: &str =
        "UPDATE nodes SET lease_ends = clock_timestamp() + make_interval(secs => $2) WHERE id = $1 RETURNING id";
    tokio::time::sleep((lease / 10).min(LONGEST_RENEWAL_PAUSE)).await;
    schema::refuse_unsafe(&link.ask(schema::UNSAFE_SETTING, &[]).await?)?;
    let asked_at = uptime();
    let renewed = link.ask(RENEW, &[&node, &lease.as_secs_f64()]).await?;
    if renewed.is_empty() { Err(lapsed()) } else { Ok(certain_until(asked_at, lease)) }
}

/// Makes a statement for [`PostgresStore::write_fenced`]. Its own parameters start at `$3`, and each of its parts must
/// have the condition `(TABLE fence)`. The row locks keep the partitions from changing hands until it has committed.
macro_rules! fenced {
    ($parts:literal) => {
        concat!(
            "WITH fence AS (
                SELECT count(*) = cardinality($1::bigint[]) FROM (
                    SELECT FROM unnest($1::bigint[], $2::bigint[]) mine (id, epoch) JOIN partitions USING (id, epoch)
                    FOR SHARE OF partitions
                ) held
            ), ",
            $parts,
            " TABLE fence"
        )
    };
}
pub(super) use fenced;

impl PostgresStore {
    /// Writes all or nothing, and nothing unless all of `partitions` are still this node's.
    pub(super) fn write_fenced(
        &self,
        link: &Link,
        partitions: &[i64],
        bytes: usize,
        sql: &'static str,
        parameters: &Parameters,
    ) -> Result<()> {
        let mut ids = partitions.to_vec();
        ids.sort_unstable();
        ids.dedup();
        let lost = || self.fuse.blow(failure("a tenant has passed to another node"));
        let epoch = |id: &i64| {
            let id = *id as PartitionId;
            if self.lease.is_alone && !self.holds(id) {
                self.take(&[id])?;
            }
            self.lease.epochs.read().get(&id).copied().ok_or_else(lost)
        };
        let epochs = ids.iter().map(epoch).collect::<Result<Vec<_>>>()?;
        match link.write(bytes, sql, &[&[&ids as _, &epochs as _], parameters].concat())?.first() {
            Some(fence) if fence.try_get(0)? => Ok(()),
            _ => Err(lost()),
        }
    }

    pub fn node(&self) -> NodeId {
        self.lease.node
    }

    pub fn holds(&self, partition: PartitionId) -> bool {
        self.lease.epochs.read().contains_key(&partition)
    }

    pub fn held(&self) -> Vec<PartitionId> {
        self.lease.epochs.read().keys().copied().collect()
    }

    /// Takes those that no living node has, and returns them. No write of an earlier owner can land afterwards.
    pub fn take(&self, partitions: &[PartitionId]) -> Result<Vec<PartitionId>> {
        let (link, ids) = (&self.lease.link, numbers(partitions.iter().copied()));
        link.query(
            "INSERT INTO partitions (id) SELECT id FROM unnest($1::bigint[]) wanted (id)
             WHERE NOT EXISTS (SELECT FROM partitions WHERE id = wanted.id) ORDER BY id ON CONFLICT DO NOTHING",
            &[&ids],
        )?;
        // The epoch is compared once more under the lock, in case another node has been quicker.
        let taken = link.query(
            "WITH free AS MATERIALIZED (
                SELECT id, epoch FROM partitions
                WHERE id = ANY($2) AND NOT EXISTS (SELECT FROM nodes WHERE nodes.id = partitions.node)
            ), locked AS MATERIALIZED (
                SELECT id FROM free JOIN partitions USING (id, epoch) FOR UPDATE OF partitions SKIP LOCKED
            )
            UPDATE partitions SET node = $1, epoch = nextval('epochs') WHERE id IN (TABLE locked)
            RETURNING id, epoch, pg_notify(current_schema(), '')::text",
            &[&self.lease.node, &ids],
        )?;
        let hold = |row: &tokio_postgres::Row| {
            let id = row.try_get::<_, i64>(0)? as PartitionId;
            self.tables.cache.forget(id);
            self.lease.epochs.write().insert(id, row.try_get(1)?);
            Ok(id)
        };
        taken.iter().map(hold).collect()
    }

    /// No write to them may be under way.
    pub fn release(&self, partitions: &[PartitionId]) -> Result<()> {
        for id in partitions {
            self.lease.epochs.write().remove(id);
            self.tables.cache.forget(*id);
        }
        self.lease.announce(
            "UPDATE partitions SET node = NULL, epoch = nextval('epochs') WHERE node = $1 AND id = ANY($2)",
            &[&self.lease.node, &numbers(partitions.iter().copied())],
        )
    }

    /// A number by which a partition's owner tells the other nodes that something in it has changed. It is a hint.
    pub fn stamp(&self, partition: PartitionId, stamp: i64) -> Result<()> {
        self.lease.announce(
            "INSERT INTO stamps SELECT id, $3 FROM partitions WHERE id = $1 AND node = $2
             ON CONFLICT (partition) DO UPDATE SET stamp = excluded.stamp",
            &[&(partition as i64), &self.lease.node, &stamp],
        )
    }

    pub fn begin_draining(&self) -> Result<()> {
        self.lease.announce("UPDATE nodes SET is_draining = true WHERE id = $1", &[&self.lease.node])
    }

    /// Gives up the lease, so that nobody has to wait for its end, and cuts the connections.
    pub fn leave(&self) {
        self.lease.certain_until.store(0, Relaxed);
        if self.fuse.check().is_ok() {
            self.lease.announce("DELETE FROM nodes WHERE id = $1", &[&self.lease.node]).ok();
        }
        self.cut();
    }

    /// Whatever waits for the database fails at once.
    pub fn cut(&self) {
        self.fuse.blow(failure("the connections have been closed"));
    }
}
