//! Searching rows a stretch at a time, and finding queues by name, status, depth or age. No index is kept for this,
//! since every unit would pay for it. A queue's own record rules out most, and only for the rest is a unit read.

use std::{collections::BinaryHeap, ops::ControlFlow};

use bytes::Bytes;
use foldhash::HashSet;

use crate::{
    engine::{
        Engine, QueueFilter, ROWS_AT_ONCE, Side, UnitFilter,
        journal::decode,
        keys::{self, Parts, Space},
        queues::Queue,
    },
    model::{
        Code, Result,
        unit::{Seq, Status},
        view::{Page, QueueOrder, QueueStatus, QueueView},
    },
    store::{Key, after},
};

/// Reading one unit takes about as long as passing over so many rows.
pub const UNIT_EFFORT: usize = 8;
pub const STRETCH_EFFORT: usize = ROWS_AT_ONCE * UNIT_EFFORT;
/// An index with more units than this is not worth reading anew for each stretch.
const FEW: usize = 256;
/// How many queues a sorted page chooses from, if their status may still rule them out.
const CANDIDATES: usize = 4096;

/// Queues in the order of their depth or age: a number, and then the key.
type Rank = (u64, Key);

/// The queues that come first in some order, from a cursor on. Finding them takes one pass over all that match.
pub struct Ranking {
    filter: QueueFilter,
    order: QueueOrder,
    start: Rank,
    room: usize,
    best: BinaryHeap<Rank>,
    /// Where the pass goes on.
    next: Option<String>,
    /// How many queues it has met, from `start` on.
    pub(super) seen: usize,
}

/// A finished [`Ranking`].
pub struct Ranked {
    filter: QueueFilter,
    pub(super) ranks: Vec<Rank>,
    is_all: bool,
}

fn rank_at(cursor: Option<&str>) -> Result<Rank> {
    let key = keys::from_cursor(cursor)?;
    match key.split_first_chunk() {
        Some((number, key)) => Ok((u64::from_be_bytes(*number), Key::from_slice(key))),
        None if key.is_empty() => Ok(Rank::default()),
        None => Err(Code::BadRequest.because("`cursor` must be the `next` of an earlier page")),
    }
}

fn cursor_at(number: u64, key: &[u8]) -> String {
    keys::cursor(&Key::new().number(number).raw(key))
}

impl Ranking {
    pub fn new(filter: QueueFilter, order: QueueOrder, cursor: Option<&str>, limit: usize) -> Result<Self> {
        let room = if filter.status.is_some() { limit.max(CANDIDATES) } else { limit };
        Ok(Self { filter, order, start: rank_at(cursor)?, room, best: BinaryHeap::new(), next: None, seen: 0 })
    }

    fn offer(&mut self, key: &Key, queue: &Queue) {
        let number = match self.order {
            QueueOrder::Name => 0,
            QueueOrder::Depth => u64::MAX - queue.depth,
            QueueOrder::Age => queue.head.seq,
        };
        if (number, key) < (self.start.0, &self.start.1) {
            return;
        }
        self.seen += 1;
        if self.best.len() < self.room {
            self.best.push((number, key.clone()));
        } else if let Some(mut worst) = self.best.peek_mut().filter(|worst| (number, key) < (worst.0, &worst.1)) {
            *worst = (number, key.clone());
        }
    }

    pub fn finish(self) -> Ranked {
        Ranked { filter: self.filter, is_all: self.seen <= self.room, ranks: self.best.into_sorted_vec() }
    }
}

impl Engine {
    /// Like [`page`](Self::page), for rows of which most take little work. `item` adds what more it does to the effort.
    pub(in crate::engine) fn search<T>(
        &self,
        prefix: &[u8],
        from: &[u8],
        limit: usize,
        mut item: impl FnMut(&Key, &Bytes, &mut usize) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let (mut page, mut effort, mut outcome) = (Page::whole([]), 0, Ok(()));
        self.db.scan(prefix, from, |key, value| {
            if page.items.len() >= limit || effort >= STRETCH_EFFORT {
                page.next = Some(keys::cursor(key));
                return ControlFlow::Break(());
            }
            effort += 1;
            outcome = item(key, value, &mut effort).map(|item| page.items.extend(item));
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome.map(|()| page)
    }

    /// The units of which one must head a queue for it to have the status, if an index has them and they are few.
    fn few_heads(&self, filter: &QueueFilter) -> Result<Option<HashSet<Seq>>> {
        let filed_under = |status| {
            let by_delivery = !matches!(filter.side, Side::Inbound);
            let units = UnitFilter { statuses: vec![status], by_delivery, ..UnitFilter::default() };
            units.filed_under().map(|status| (keys::with_status(status), Key::new(), 0)).collect()
        };
        let indexes: Vec<_> = match filter.status {
            Some(QueueStatus::Failed) => filed_under(Status::Failed),
            Some(QueueStatus::Held) => filed_under(Status::Held),
            Some(QueueStatus::Scheduled | QueueStatus::Retrying) => {
                vec![(Space::Due.key(), Space::Due.key().number(self.now.0), 1)]
            }
            _ => return Ok(None),
        };
        let mut heads = HashSet::default();
        for (prefix, from, place_of_seq) in indexes {
            let rows = self.db.rows(&prefix, &from, FEW)?;
            if rows.len() == FEW {
                return Ok(None);
            }
            heads.extend(rows.iter().map(|(key, _)| keys::number_at(key, place_of_seq)));
        }
        Ok(Some(heads))
    }

    /// `false` only if the queue surely has another status.
    fn may_have(&self, status: QueueStatus, key: &Key, queue: &Queue, heads: Option<&HashSet<Seq>>) -> bool {
        let link = || self.destinations.get(keys::text_at(key, 0));
        match status {
            QueueStatus::Running => self.busy.contains_key(&queue.head),
            QueueStatus::Locked => self.locks.covering(&keys::route_of(key), keys::text_at(key, 1)).next().is_some(),
            QueueStatus::Unregistered => {
                !link().map_or_else(|| self.is_registered(keys::text_at(key, 1)), |link| link.settings().registered)
            }
            QueueStatus::Retrying if link().is_some_and(|link| link.outage().is_some()) => true,
            _ => heads.is_none_or(|heads| heads.contains(&queue.head.seq)),
        }
    }

    /// One stretch of the queues that may pass the filter, by name.
    fn search_queues<T>(
        &self,
        filter: &QueueFilter,
        cursor: Option<&str>,
        limit: usize,
        mut item: impl FnMut(&Key, &Queue, &mut usize) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let QueueFilter { side, pattern, status } = filter;
        let of_route = |route| {
            let prefix = self.check_route(route).map(|()| Space::Queue.key().route(route));
            prefix.map(|prefix| if pattern.is_exact() { prefix.text(pattern) } else { prefix.raw(pattern.stem()) })
        };
        let (prefix, first) = match side {
            Side::Inbound => (of_route(&None)?, None),
            Side::Outbound(route @ Some(_)) => (of_route(route)?, None),
            // The inbound route is the empty name, which sorts before every destination.
            Side::Outbound(None) => (Space::Queue.key(), Some(Space::Queue.key().raw([1]))),
        };
        let (from, heads) = (keys::from_cursor(cursor)?.max(first.unwrap_or_default()), self.few_heads(filter)?);
        // Only its head tells whether a queue is a stopped step's.
        let status = status.filter(|status| *status != QueueStatus::Unregistered || !self.has_stopped_steps());
        let prefix_decides = !matches!(side, Side::Outbound(None));
        self.search(&prefix, &from, limit, |key, queue, effort| {
            let queue = decode(queue)?;
            let may_pass = (prefix_decides || pattern.matches(keys::text_at(key, 1)))
                && status.is_none_or(|status| self.may_have(status, key, &queue, heads.as_ref()));
            if may_pass { item(key, &queue, effort) } else { Ok(None) }
        })
    }

    /// By name.
    pub fn list_queues(&self, filter: &QueueFilter, cursor: Option<&str>, limit: usize) -> Result<Page<QueueView>> {
        self.search_queues(filter, cursor, limit, |key, queue, effort| {
            self.describe_queue(key, queue, filter.status, effort)
        })
    }

    /// Takes the pass a stretch further, and says whether it has more to do.
    pub fn rank_queues(&self, ranking: &mut Ranking) -> Result<bool> {
        let (filter, cursor) = (ranking.filter.clone(), ranking.next.take());
        let offer = |key: &Key, queue: &Queue, _: &mut usize| {
            ranking.offer(key, queue);
            Ok(None::<()>)
        };
        ranking.next = self.search_queues(&filter, cursor.as_deref(), 1, offer)?.next;
        Ok(ranking.next.is_some())
    }

    /// The queues are shown as they are now, and those that have emptied since they were ranked are left out.
    pub fn list_ranked(&self, ranked: &Ranked, cursor: Option<&str>, limit: usize) -> Result<Page<QueueView>> {
        let (start, mut items, mut effort) = (rank_at(cursor)?, Vec::new(), 0);
        for (number, key) in &ranked.ranks[ranked.ranks.partition_point(|rank| *rank < start)..] {
            if items.len() >= limit || effort >= STRETCH_EFFORT {
                return Ok(Page { items, next: Some(cursor_at(*number, key)) });
            }
            effort += UNIT_EFFORT;
            if let Some(queue) = self.read(key)? {
                items.extend(self.describe_queue(key, &queue, ranked.filter.status, &mut effort)?);
            }
        }
        let last = ranked.ranks.last().filter(|_| !ranked.is_all);
        Ok(Page { items, next: last.map(|(number, key)| cursor_at(*number, &after(key))) })
    }
}
