//! The pages that are in memory. A partition's owner is its only writer and puts here what it writes, so none is stale.
//! They are found by range, which no cache crate does, and evicted by a clock hand that goes round in key order.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::RwLock;

use super::page::{END, Page};
use crate::store::{Key, PartitionId};

/// A partition and the start of a page.
type Place = (PartitionId, Key);

pub struct Cache {
    pages: RwLock<Pages>,
    most_bytes: usize,
}

#[derive(Default)]
struct Pages {
    /// With whether it has been used since the hand passed. No two overlap.
    by_place: BTreeMap<Place, (Arc<Page>, AtomicBool)>,
    bytes: usize,
    hand: Place,
    /// Rises whenever the database may have come to differ from a page that is on its way here.
    version: u64,
}

impl Pages {
    /// Says whether any of them was in use.
    fn remove(&mut self, partition: PartitionId, low: &[u8], high: &[u8]) -> bool {
        let overlapping = self.by_place.range(..(partition, high.into())).rev();
        let overlapping = overlapping.take_while(|(_, (page, _))| page.partition == partition && *page.high > *low);
        let mut was_used = false;
        for place in overlapping.map(|(place, _)| place.clone()).collect::<Vec<_>>() {
            let Some((page, is_used)) = self.by_place.remove(&place) else { continue };
            self.bytes -= page.memory();
            was_used |= is_used.into_inner();
        }
        was_used
    }

    fn insert(&mut self, page: Arc<Page>, is_wanted: bool) {
        let is_used = self.remove(page.partition, &page.low, &page.high) || is_wanted;
        self.bytes += page.memory();
        self.by_place.insert((page.partition, page.low.clone()), (page, is_used.into()));
    }

    fn shrink_to(&mut self, most_bytes: usize) {
        while self.bytes > most_bytes {
            let unused = self.by_place.range(&self.hand..).find(|(_, (_, is_used))| !is_used.swap(false, Relaxed));
            match unused.map(|(_, (page, _))| page.clone()) {
                Some(page) => {
                    self.remove(page.partition, &page.low, &page.high);
                    self.hand = (page.partition, page.high.clone());
                }
                None => self.hand = Place::default(),
            }
        }
    }
}

impl Cache {
    pub fn new(most_bytes: usize) -> Self {
        Self { pages: RwLock::default(), most_bytes }
    }

    pub fn get(&self, partition: PartitionId, key: &[u8]) -> Option<Arc<Page>> {
        let pages = self.pages.read();
        let (_, (page, is_used)) = pages.by_place.range(..=(partition, key.into())).next_back()?;
        (page.partition == partition && page.covers(key)).then(|| {
            is_used.store(true, Relaxed);
            page.clone()
        })
    }

    /// To be noted before the database is asked.
    pub fn version(&self) -> u64 {
        self.pages.read().version
    }

    /// Keeps pages that were read, unless they may have been overtaken.
    pub fn offer(&self, version: u64, read: &[Arc<Page>]) {
        let mut pages = self.pages.write();
        if pages.version == version {
            read.iter().for_each(|page| pages.insert(page.clone(), true));
            pages.shrink_to(self.most_bytes);
        }
    }

    pub fn written(&self, written: impl IntoIterator<Item = Page>) {
        let mut pages = self.pages.write();
        pages.version += 1;
        written.into_iter().for_each(|page| pages.insert(Arc::new(page), false));
        pages.shrink_to(self.most_bytes);
    }

    pub fn forget(&self, partition: PartitionId) {
        let mut pages = self.pages.write();
        pages.version += 1;
        pages.remove(partition, &[], END);
    }
}
