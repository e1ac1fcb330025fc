//! Waiting for units: until all have settled, or one has failed. The answer is made at that moment, so that it
//! needs no later position to be durable than the commit that ended the wait.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Engine, Signal, Submitted};
use crate::model::{
    Result,
    unit::{Seq, Status, Unit},
    view::{Detail, UnitView},
};

/// Past this many bytes of results and logs, the other units of an answer are shown without theirs.
const ANSWER_BYTES: usize = 64 << 20;
/// What a watch may hold of them while it waits for other units, since no budget counts it.
const WAITING_BYTES: usize = 64 << 10;

/// Names a watch or a reception.
pub type WaitId = u64;

pub enum Watched<T> {
    Now(T),
    /// A [`Signal`] with this id will follow.
    Later(WaitId),
}

struct Watch {
    units: Vec<Submitted>,
    views: Vec<Option<UnitView>>,
    detail: Detail,
    unsettled: usize,
    bytes: usize,
    /// Settled units whose results are read again at the end.
    abridged: Vec<(usize, Seq)>,
}

#[derive(Default)]
pub struct Watches {
    last_id: WaitId,
    by_id: HashMap<WaitId, Watch>,
    /// The watches that wait for a unit, and its place in each.
    by_unit: HashMap<Seq, SmallVec<[(WaitId, usize); 1]>>,
}

impl Watches {
    pub fn next_id(&mut self) -> WaitId {
        self.last_id += 1;
        self.last_id
    }
}

impl Watch {
    fn new(units: Vec<Submitted>, detail: Detail) -> Self {
        Self { views: vec![None; units.len()], unsettled: units.len(), units, detail, bytes: 0, abridged: Vec::new() }
    }

    fn show(&mut self, engine: &Engine, index: usize, unit: &Unit) -> Result<()> {
        let detail = if self.bytes < ANSWER_BYTES { self.detail } else { Detail::Summary };
        let view = engine.view(unit, detail)?;
        self.bytes += view.record.as_ref().map_or(0, |record| record.payload_bytes());
        self.set(index, view);
        Ok(())
    }

    /// For a unit that has settled before the wait is over.
    fn note(&mut self, engine: &Engine, index: usize, unit: &Unit) -> Result<()> {
        let before = self.bytes;
        if self.abridged.is_empty() {
            self.show(engine, index, unit)?;
            if self.unsettled == 0 || self.bytes <= WAITING_BYTES {
                return Ok(());
            }
            (self.bytes, self.unsettled) = (before, self.unsettled + 1);
        }
        self.set(index, engine.view(unit, Detail::Summary)?);
        self.abridged.push((index, unit.seq));
        Ok(())
    }

    fn set(&mut self, index: usize, view: UnitView) {
        // Whoever asks for the full record has not sent the unit again.
        let duplicate = self.detail != Detail::Full && !matches!(self.units[index], Submitted::New(_));
        self.views[index] = Some(UnitView { duplicate, ..view });
        self.unsettled -= 1;
    }
}

impl Engine {
    /// The units as they stand.
    pub fn show(&mut self, units: Vec<Submitted>, detail: Detail) -> Result<Vec<UnitView>> {
        self.complete(Watch::new(units, detail), None)
    }

    pub fn watch(&mut self, units: Vec<Submitted>, detail: Detail) -> Result<Watched<Vec<UnitView>>> {
        let mut watch = Watch::new(units, detail);
        let mut has_failed = false;
        for index in 0..watch.units.len() {
            match watch.units[index].clone() {
                Submitted::New(_) => {}
                Submitted::Remembered(tid, status) => watch.set(index, UnitView::remembered(tid, status)),
                Submitted::Repeat(seq) => {
                    let unit = self.unit(seq)?;
                    has_failed |= unit.status() == Status::Failed;
                    if unit.status().is_settled() {
                        watch.note(self, index, &unit)?;
                    }
                }
            }
        }
        if has_failed || watch.unsettled == 0 {
            return self.complete(watch, None).map(Watched::Now);
        }
        let id = self.watches.next_id();
        for (index, unit) in watch.units.iter().enumerate().filter(|(index, _)| watch.views[*index].is_none()) {
            if let Submitted::New(seq) | Submitted::Repeat(seq) = unit {
                self.watches.by_unit.entry(*seq).or_default().push((id, index));
            }
        }
        self.watches.by_id.insert(id, watch);
        Ok(Watched::Later(id))
    }

    /// Ends a wait early, unless its signal has been given.
    pub fn end_wait(&mut self, id: WaitId) -> Result<()> {
        if let Some(watch) = self.watches.by_id.remove(&id) {
            let views = self.complete(watch, Some(id))?;
            self.signals.push(Signal::Settled(id, views));
        }
        self.end_reception(id);
        self.end_fetch(id);
        Ok(())
    }

    fn complete(&mut self, mut watch: Watch, id: Option<WaitId>) -> Result<Vec<UnitView>> {
        for (index, seq) in std::mem::take(&mut watch.abridged) {
            if let Some(unit) = self.find(seq)? {
                watch.unsettled += 1;
                watch.show(self, index, &unit)?;
            }
        }
        for index in 0..watch.units.len() {
            match watch.units[index].clone() {
                _ if watch.views[index].is_some() => {}
                Submitted::Remembered(tid, status) => watch.set(index, UnitView::remembered(tid, status)),
                Submitted::New(seq) | Submitted::Repeat(seq) => {
                    watch.show(self, index, &self.unit(seq)?)?;
                    if let Some(watchers) = self.watches.by_unit.get_mut(&seq) {
                        watchers.retain(|(other, _)| Some(*other) != id);
                        if watchers.is_empty() {
                            self.watches.by_unit.remove(&seq);
                        }
                    }
                }
            }
        }
        Ok(watch.views.into_iter().flatten().collect())
    }

    pub(super) fn tell_watchers(&mut self, unit: &Unit) -> Result<()> {
        for (id, index) in self.watches.by_unit.remove(&unit.seq).unwrap_or_default() {
            let Some(mut watch) = self.watches.by_id.remove(&id) else { continue };
            watch.note(self, index, unit)?;
            let is_over = watch.unsettled == 0 || unit.status() == Status::Failed;
            self.watches.by_id.insert(id, watch);
            if is_over {
                self.end_wait(id)?;
            }
        }
        Ok(())
    }
}
