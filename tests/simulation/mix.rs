//! What one seed mixes. Each seed leaves some things out and overdoes others, which reaches states that an even mix
//! of everything does not: deep queues where nobody works, long fights over a row where nothing crashes.

use fastrand::Rng;
use tidegate::model::{Span, unit::Action};

/// One seed in so many is a long run.
const LONG_EVERY: u64 = 100;
/// And one in so many is all about the exchange.
const STORM_EVERY: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Submit,
    Confirm,
    Work,
    Journal,
    Checkpoint,
    Attend,
    Receive,
    Land,
    EndWait,
    Repair,
    Act,
    Steer,
    SwitchPipeline,
    SwitchTimer,
    Suspend,
    Audit,
    Leap,
    Crash,
    Weaken,
}

/// A number from 0 to 1 is how often something happens.
#[derive(Debug)]
pub struct Mix {
    pub length: usize,
    /// Each as often as its weight.
    steps: Vec<Step>,
    /// How often the first system is the one that callers use.
    pub first_system: f64,
    pub queues: usize,
    pub unqueued: f64,
    pub keys: usize,
    pub most_operations: u8,
    pub remote: f64,
    pub stored_remotely: f64,
    pub second_destination: f64,
    pub web: f64,
    pub pipeline: f64,
    /// The service outside pulls its units.
    pub is_pulled: bool,
    pub hold: f64,
    pub delay: f64,
    pub unqueue: f64,
    pub child: f64,
    pub reply: f64,
    pub large: f64,
    pub repeat: f64,
    pub reuse: f64,
    pub guest_failure: f64,
    pub loss: f64,
    pub copy: f64,
    pub timeout: f64,
    pub actions: Vec<Action>,
    pub force: f64,
    pub crash_again: f64,
    pub history: Span,
    pub attempts: u32,
    pub max_backlog: Option<u64>,
}

pub fn one_of<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

pub fn happens(random: &mut Rng, how_often: f64) -> bool {
    random.f64() < how_often
}

impl Mix {
    pub fn new(seed: u64, random: &mut Rng) -> Self {
        let weights: [(Step, &[usize]); 19] = [
            (Step::Submit, &[4, 8, 16]),
            (Step::Confirm, &[0, 2, 6]),
            (Step::Work, &[40, 120, 200]),
            (Step::Journal, &[20, 50]),
            (Step::Checkpoint, &[0, 4, 12]),
            (Step::Attend, &[30, 60]),
            (Step::Receive, &[20, 60]),
            (Step::Land, &[20, 60]),
            (Step::EndWait, &[0, 2, 10]),
            (Step::Repair, &[2, 12]),
            (Step::Act, &[0, 8, 30]),
            (Step::Steer, &[0, 0, 8]),
            (Step::SwitchPipeline, &[0, 2]),
            (Step::SwitchTimer, &[0, 0, 2]),
            (Step::Suspend, &[0, 0, 0, 4]),
            (Step::Audit, &[0, 1]),
            (Step::Leap, &[0, 1, 4]),
            (Step::Crash, &[0, 0, 1]),
            (Step::Weaken, &[0, 1, 2]),
        ];
        let steps = weights.iter().flat_map(|(step, weights)| vec![*step; one_of(random, weights)]).collect();
        let mut actions: Vec<_> = Action::ALL.into_iter().filter(|_| random.bool()).collect();
        actions.push(one_of(random, &Action::ALL));
        let (web, pipeline) = (one_of(random, &[0.0, 0.0, 0.0, 0.4]), one_of(random, &[0.0, 0.0, 0.0, 0.5]));
        let mix = Self {
            length: if seed % LONG_EVERY == LONG_EVERY - 1 { 6000 } else { random.usize(150..1000) },
            steps,
            first_system: one_of(random, &[0.5, 1.0, 1.0]),
            queues: random.usize(1..=4),
            unqueued: one_of(random, &[0.0, 0.15, 0.7]),
            keys: one_of(random, &[2, 4, 9]),
            most_operations: one_of(random, &[1, 4, 8]),
            remote: one_of(random, &[0.0, 0.5, 1.0]),
            stored_remotely: one_of(random, &[0.0, 0.5, 1.0]),
            second_destination: one_of(random, &[0.0, 0.0, 0.4]),
            web,
            pipeline,
            is_pulled: web + pipeline > 0.0 && random.bool(),
            hold: one_of(random, &[0.0, 0.0, 0.15]),
            delay: one_of(random, &[0.0, 0.0, 0.2]),
            unqueue: one_of(random, &[0.0, 0.5]),
            child: one_of(random, &[0.0, 0.25]),
            reply: one_of(random, &[0.0, 0.25]),
            large: one_of(random, &[0.0, 0.2]),
            repeat: one_of(random, &[0.05, 0.4]),
            reuse: one_of(random, &[0.0, 0.3]),
            guest_failure: one_of(random, &[0.0, 0.03, 0.15]),
            loss: one_of(random, &[0.0, 0.0, 0.15]),
            copy: one_of(random, &[0.0, 0.2, 0.7]),
            timeout: one_of(random, &[0.002, 0.03, 0.15]),
            actions,
            force: one_of(random, &[0.0, 0.0, 0.5]),
            crash_again: one_of(random, &[0.0, 0.4]),
            history: Span(one_of(random, &[20, 300, 3_600_000])),
            attempts: random.u32(1..=3),
            max_backlog: one_of(random, &[None, None, None, Some(5)]),
        };
        if !seed.is_multiple_of(STORM_EVERY) {
            return mix;
        }
        // A late copy gets in only while a lost request keeps the floor low, and matters only for units that keep failing.
        Self {
            remote: 1.0,
            stored_remotely: 0.2,
            web: 0.0,
            pipeline: 0.0,
            is_pulled: false,
            guest_failure: 0.4,
            loss: 0.05,
            copy: 0.85,
            timeout: 0.005,
            max_backlog: None,
            ..mix
        }
    }

    /// How many a system needs.
    pub fn destinations(&self) -> usize {
        if self.remote == 0.0 { 0 } else { 1 + usize::from(self.second_destination > 0.0) }
    }

    pub fn has_web(&self) -> bool {
        self.web + self.pipeline > 0.0
    }

    pub fn step(&self, random: &mut Rng) -> Step {
        one_of(random, &self.steps)
    }
}
