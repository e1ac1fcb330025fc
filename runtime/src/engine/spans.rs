//! Spans: one for each attempt of a sampled unit. A span's id follows from the unit and the attempt's number, so
//! whatever the attempt enqueues or sends can name it as its parent before it has ended.

use compact_str::CompactString;

use super::Engine;
use crate::model::{
    QueueName, Tid, Time,
    text::shorten,
    trace::Trace,
    unit::{Attempt, Route, Unit},
};

/// Until they are taken. Later ones are dropped.
const MOST_SPANS: usize = 16_384;
const LONGEST_TEXT: usize = 200;

pub struct AttemptSpan {
    pub trace: Trace,
    pub id: [u8; 8],
    /// The unit's first.
    pub function: CompactString,
    pub tid: Tid,
    pub queue: Option<QueueName>,
    pub destination: Route,
    pub attempt: u32,
    pub started_at: Time,
    pub ended_at: Time,
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Spans {
    pub kept: Vec<AttemptSpan>,
    pub dropped: u64,
}

impl Engine {
    /// Only for a node that takes them. Any other passes each trace on unchanged, so that it has no gaps.
    pub fn keep_spans(&mut self, are_wanted: bool) {
        self.spans = are_wanted.then(Spans::default);
    }

    pub fn has_spans(&self) -> bool {
        self.spans.as_ref().is_some_and(|spans| !spans.kept.is_empty())
    }

    pub fn take_spans(&mut self) -> Spans {
        self.spans.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn span_id(&self, unit: &Unit, leg: usize, attempt: u32) -> [u8; 8] {
        let numbers = [unit.seq, leg as u64, attempt.into()].map(u64::to_le_bytes);
        let hash = xxhash_rust::xxh3::xxh3_64(&[&self.me.incarnation.0, numbers.as_flattened()].concat());
        hash.max(1).to_be_bytes()
    }

    /// The trace of what follows from the leg's attempt with this number.
    pub(super) fn trace_after(&self, unit: &Unit, leg: usize, attempt: u32) -> Option<Trace> {
        let trace = **unit.trace.as_ref()?;
        let has_span = trace.is_sampled && self.spans.is_some();
        Some(if has_span { Trace { parent: self.span_id(unit, leg, attempt), ..trace } } else { trace })
    }

    /// The same for the attempt that is under way, or about to be.
    pub(super) fn onward_trace(&self, unit: &Unit, leg: usize) -> Option<Trace> {
        self.trace_after(unit, leg, unit.legs[leg].attempts.saturating_add(1))
    }

    pub(super) fn note_span(&mut self, unit: &Unit, leg: usize, attempt: &Attempt) {
        let Some(trace) = unit.trace.as_deref().filter(|trace| trace.is_sampled) else { return };
        let id = self.span_id(unit, leg, attempt.number);
        match &mut self.spans {
            None => {}
            Some(spans) if spans.kept.len() >= MOST_SPANS => spans.dropped += 1,
            Some(spans) => spans.kept.push(AttemptSpan {
                trace: *trace,
                id,
                function: unit
                    .calls
                    .first()
                    .map(|call| shorten(&call.function, LONGEST_TEXT).into())
                    .unwrap_or_default(),
                tid: unit.tid.clone(),
                queue: unit.queues.first().cloned(),
                destination: unit.legs[leg].route.clone(),
                attempt: attempt.number,
                started_at: attempt.started_at,
                ended_at: attempt.ended_at,
                error: attempt.error.as_deref().map(|error| shorten(error, LONGEST_TEXT).into()),
            }),
        }
    }
}
