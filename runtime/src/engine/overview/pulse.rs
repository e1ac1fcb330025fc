//! Counts of a tenant's work since it was opened, and their recent history. A step is sampled only if something
//! happened in it, so an idle tenant needs neither a timer nor memory. None of it is stored.

use std::collections::VecDeque;

use crate::model::{
    Span, Time,
    unit::{Attempt, Status},
    view::{Point, Series},
};

const STEP: Span = Span::seconds(5);
const STEPS_KEPT: u64 = 360;

/// The upper ends of the buckets that attempts are counted in, but for the last, which has none.
pub const DURATIONS: [Span; 7] = [Span(1), Span(5), Span(25), Span(100), Span(1000), Span(5000), Span(30_000)];

/// A unit counts once for each destination.
#[derive(Clone, Default)]
pub struct Counts {
    pub submitted: u64,
    /// In the order of [`Status::FINISHED`].
    pub finished: [u64; Status::FINISHED.len()],
    pub backed_out: u64,
    pub attempts_by_duration: [u64; DURATIONS.len() + 1],
    pub attempt_milliseconds: u64,
}

/// The counts so far, and the state, at the end of a step.
#[derive(Clone, Copy, Default)]
struct Sample {
    at: Time,
    submitted: u64,
    finished: u64,
    backed_out: u64,
    backlog: u64,
    /// [`Time::NEVER`] if no unit waits.
    oldest: Time,
}

#[derive(Default)]
pub struct Pulse {
    pub(super) counts: Counts,
    /// When the next sample is due.
    pub next: Time,
    /// The first only gives the state from which the history starts.
    samples: VecDeque<Sample>,
}

fn start_of_step(time: Time) -> Time {
    Time(time.0 - time.0 % STEP.0)
}

impl Pulse {
    /// A leg has been made, or has changed its status.
    #[inline]
    pub fn note_status(&mut self, now: Time, is_new: bool, status: Status) {
        self.counts.submitted += u64::from(is_new);
        if let Some(index) = Status::FINISHED.iter().position(|finished| *finished == status) {
            self.counts.finished[index] += 1;
        }
        self.stir(now);
    }

    #[inline]
    pub fn note_attempt(&mut self, attempt: &Attempt) {
        let took = attempt.ended_at.since(attempt.started_at);
        self.counts.attempts_by_duration[DURATIONS.iter().take_while(|end| took > **end).count()] += 1;
        self.counts.attempt_milliseconds += took.0;
        self.counts.backed_out += u64::from(attempt.error.is_some());
        self.stir(attempt.ended_at);
    }

    fn stir(&mut self, now: Time) {
        if self.next == Time::NEVER {
            self.next = start_of_step(now) + STEP;
        }
    }

    pub(super) fn sample(&mut self, now: Time, backlog: u64, oldest: Option<Time>) {
        let at = start_of_step(now);
        // The clock may have been set back.
        while self.samples.pop_back_if(|last| last.at >= at).is_some() {}
        while self.samples.get(1).is_some_and(|second| second.at <= at.minus(Span(STEPS_KEPT * STEP.0))) {
            self.samples.pop_front();
        }
        let Counts { submitted, finished, backed_out, .. } = self.counts;
        let (finished, oldest) = (finished.iter().sum(), oldest.unwrap_or(Time::NEVER));
        self.samples.push_back(Sample { at, submitted, finished, backed_out, backlog, oldest });
        self.next = Time::NEVER;
    }

    /// Between two samples nothing happened, except that the oldest unit grew older.
    pub(super) fn series(&self, now: Time) -> Series {
        let mut samples = self.samples.iter().copied().peekable();
        let mut before = samples.next().unwrap_or(Sample { at: now, ..Sample::default() });
        let start = before.at.max(start_of_step(now).minus(Span(STEPS_KEPT * STEP.0)));
        while let Some(sample) = samples.next_if(|sample| sample.at <= start) {
            before = sample;
        }
        let point = |at: Time| {
            let then = samples.next_if(|sample| sample.at <= at).unwrap_or(before);
            let before = std::mem::replace(&mut before, then);
            Point {
                at,
                submitted: then.submitted - before.submitted,
                finished: then.finished - before.finished,
                failed: then.backed_out - before.backed_out,
                backlog: then.backlog,
                oldest_age_seconds: at.since(then.oldest).0 as f64 / 1000.0,
            }
        };
        let ends = (start.0 + STEP.0..=now.0).step_by(STEP.0 as usize).map(Time);
        Series { step_seconds: STEP.0 / 1000, points: ends.map(point).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPENED: Time = Time(1_000_000_000);

    fn opened() -> Pulse {
        let mut pulse = Pulse::default();
        pulse.sample(OPENED, 0, None);
        pulse
    }

    #[test]
    fn quiet_steps_keep_the_backlog_and_need_no_timer() {
        let (mut pulse, submitted_at) = (opened(), OPENED + Span(6000));
        assert_eq!(pulse.next, Time::NEVER);
        pulse.note_status(submitted_at, true, Status::Queued);
        assert_eq!(pulse.next, OPENED + Span(10_000));
        pulse.sample(pulse.next + Span(3), 1, Some(submitted_at));
        assert_eq!(pulse.next, Time::NEVER);
        let points = pulse.series(OPENED + Span(19_999)).points;
        let shown: Vec<_> = points.iter().map(|at| (at.submitted, at.backlog, at.oldest_age_seconds)).collect();
        assert_eq!(shown, [(0, 0, 0.0), (1, 1, 4.0), (0, 1, 9.0)]);
    }

    #[test]
    fn the_history_is_bounded_even_if_the_clock_jumps() {
        let (mut pulse, mut now) = (opened(), OPENED);
        for _ in 0..3 * STEPS_KEPT {
            pulse.note_status(now, false, Status::Done);
            now = pulse.next;
            pulse.sample(now, 0, None);
        }
        let finished = |pulse: &Pulse, now| Vec::from_iter(pulse.series(now).points.iter().map(|point| point.finished));
        assert_eq!(pulse.samples.len() as u64, STEPS_KEPT + 1);
        assert_eq!(finished(&pulse, now), [1; STEPS_KEPT as usize]);
        assert_eq!(finished(&pulse, now + Span::seconds(86_400)), [0; STEPS_KEPT as usize]);
        pulse.sample(OPENED, 0, None);
        assert_eq!(finished(&pulse, OPENED + STEP), [0]);
    }
}
