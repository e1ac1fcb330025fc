//! Looking at the living nodes and their partitions, which also ends the leases of dead ones.

use std::collections::BTreeMap;

use super::{PostgresStore, lease::NodeId};
use crate::{
    model::{Result, Time},
    store::{PartitionId, Position},
};

/// Before PostgreSQL 17, no timeout covers the moment between a statement and the message that commits it.
const END_STALLED: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name LIKE 'tidegate %'
    AND backend_xid IS NOT NULL AND wait_event = 'ClientRead' AND state = 'active'
    AND xact_start < clock_timestamp() - make_interval(secs => $1)";

#[derive(Clone)]
pub struct Member {
    pub id: NodeId,
    pub url: String,
    pub version: String,
    pub started_at: Time,
    pub is_draining: bool,
}

/// The living nodes, and what they have.
#[derive(Default)]
pub struct Roster {
    pub nodes: Vec<Member>,
    pub owners: BTreeMap<PartitionId, NodeId>,
    /// See [`PostgresStore::stamp`].
    pub stamps: BTreeMap<PartitionId, i64>,
    /// Of the partition that was asked about.
    pub position: Position,
}

impl Roster {
    pub fn node(&self, id: NodeId) -> Option<&Member> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn owner(&self, partition: PartitionId) -> Option<&Member> {
        self.node(*self.owners.get(&partition)?)
    }
}

impl PostgresStore {
    /// Resolves when another look may show something new.
    pub async fn news(&self) {
        tokio::select! {
            () = self.lease.link.news.notified() => {}
            () = self.fuse.blown() => {}
        }
    }

    /// Ends the leases that have expired, and says how things stand.
    pub fn look(&self, position_of: PartitionId) -> Result<Roster> {
        let link = &self.lease.link;
        if let Some(stalled_after) = self.lease.stalled_after {
            link.query(END_STALLED, &[&stalled_after.as_secs_f64()])?;
        }
        let nodes = link.query(
            "WITH expired AS (
                DELETE FROM nodes
                WHERE id IN (SELECT id FROM nodes WHERE lease_ends < clock_timestamp() FOR UPDATE SKIP LOCKED)
                RETURNING id
            )
            SELECT id, coalesce(url, ''), version, started_at, is_draining FROM nodes
            WHERE id NOT IN (TABLE expired) ORDER BY id",
            &[],
        )?;
        let member = |row: &tokio_postgres::Row| {
            Ok(Member {
                id: row.try_get(0)?,
                url: row.try_get(1)?,
                version: row.try_get(2)?,
                started_at: Time(row.try_get::<_, i64>(3)? as u64),
                is_draining: row.try_get(4)?,
            })
        };
        let owned = link.row(
            "SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(node), '{}'), greatest(
                (SELECT max(position) FROM journal WHERE partition = $1),
                (SELECT position FROM folded WHERE partition = $1),
                0
            ), coalesce(array_agg(coalesce(stamp, 0)), '{}')
            FROM partitions LEFT JOIN stamps ON partition = id WHERE node IS NOT NULL",
            &[&(position_of as i64)],
        )?;
        let by_partition = |column: usize| -> Result<_> {
            let (ids, values): (Vec<i64>, Vec<i64>) = (owned.try_get(0)?, owned.try_get(column)?);
            Ok(ids.into_iter().map(|id| id as PartitionId).zip(values).collect())
        };
        Ok(Roster {
            nodes: nodes.iter().map(member).collect::<Result<_>>()?,
            owners: by_partition(1)?,
            stamps: by_partition(3)?,
            position: owned.try_get::<_, i64>(2)? as Position,
        })
    }
}
