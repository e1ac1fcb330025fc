//! What is built on units: a pipeline and a timer.

use std::sync::Arc;

use tidegate::{
    engine::{self, Engine, StepAction},
    model::{Result, Span, unit::Place},
    pipeline::Pipeline,
};

use super::{
    mix::one_of,
    model::Event,
    operator::operator,
    plan::{PIPELINE, STEPS},
    world::World,
};

const TIMER: &str = "clock";
const PIPELINE_FILE: &str = r#"
    order_by = "json:/key"
    step = [
        { name = "split", function = "simulation.work" },
        { name = "post", destination = "web" },
        { name = "book", function = "simulation.work" },
    ]"#;

pub fn put_pipeline(engine: &mut Engine) -> Result<()> {
    let pipeline = Arc::new(Pipeline::parse(&PIPELINE.parse()?, engine.next_pipeline_version()?, PIPELINE_FILE)?);
    let plan = engine::Plan { pipeline, toml: PIPELINE_FILE.into(), files: Default::default(), trusted: true };
    engine.put_pipeline(&plan, &operator())
}

impl World {
    /// A tick that meets a full quota is only logged, so a run has a timer or a quota.
    pub fn set_or_delete_timer(&mut self, at: usize) {
        if self.systems[at].model.timer.is_some() {
            self.engine(at).delete_timer(&TIMER.parse().unwrap(), &operator()).unwrap();
            self.note(at, Event::TimerSet(None));
        } else if self.mix.max_backlog.is_none() && !self.is_calm {
            let (every, plan) = (Span(self.random.u64(100..200)), self.plans.invent(&self.mix, &mut self.random, 1));
            let timer = format!(r#"{{"every": "{every}", "unit": {}}}"#, plan.document(None));
            self.engine(at).put_timer(&TIMER.parse().unwrap(), timer.as_bytes(), &operator()).unwrap();
            self.note(at, Event::TimerSet(Some((every, plan))));
        }
    }

    pub fn tick(&mut self, at: usize) {
        let timer = self.systems[at].model.timer.as_ref().filter(|_| !self.systems[at].terms.suspended);
        let late_by =
            timer.filter(|timer| timer.next <= self.now).map(|timer| (self.now.since(timer.next), timer.every));
        if self.engine(at).next_tick() <= self.now {
            self.engine(at).tick().unwrap();
            self.note_lapsed_leases(at);
        }
        if let Some((late_by, every)) = late_by {
            self.tally.count(if late_by >= every { "timer: missed ticks fired as one" } else { "timer: tick" });
            self.note(at, Event::Ticked);
        }
        if self.systems[at].model.timer.is_some() {
            self.find_new_units(at);
        }
    }

    pub fn switch_step(&mut self, at: usize, step: &'static str, is_stopped: bool) {
        let place = Place { pipeline: PIPELINE.parse().unwrap(), step: step.parse().unwrap() };
        let action = if is_stopped { StepAction::Stop } else { StepAction::Start };
        self.engine(at).act_on_step(&place, action, &operator()).unwrap();
        self.tally.count_if(is_stopped, "pipeline: step stopped");
        self.note(at, Event::StepSwitched { step, is_stopped });
    }

    pub fn switch_step_by_chance(&mut self, at: usize) {
        if self.mix.has_web() {
            let step = one_of(&mut self.random, &STEPS);
            self.switch_step(at, step, !self.systems[at].model.stopped_steps.contains(step));
        }
    }
}
