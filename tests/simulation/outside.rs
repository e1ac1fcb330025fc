//! What is built on units: a pipeline, a timer, and deliveries to a web service outside Tidegate. That service may see
//! a unit more than once, but never first out of turn.

use std::{rc::Rc, sync::Arc};

use serde_json::json;
use tidegate::{
    engine::{self, Consignment, Engine, Failure, Landing, Rest, StepAction},
    model::{Result, Span, unit::Place},
    pipeline::Pipeline,
};

use super::{
    mix::{happens, one_of},
    model::{Event, State},
    network::Message,
    operator::operator,
    plan::{PIPELINE, STEPS, WEB, read_call},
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

/// `link` holds the settings that all destinations share.
pub fn set_up(engine: &mut Engine, mut link: serde_json::Value) -> Result<()> {
    link["kind"] = json!("http");
    engine.put_destination(&WEB.parse()?, link.to_string().as_bytes(), Rest::Defaults, true, &operator())?;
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
        let timer = self.systems[at].model.timer.as_ref();
        let late_by =
            timer.filter(|timer| timer.next <= self.now).map(|timer| (self.now.since(timer.next), timer.every));
        if self.engine(at).next_tick() <= self.now {
            self.engine(at).tick().unwrap();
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

    pub fn consign(&mut self, at: usize, consignment: Consignment) {
        let tid = &consignment.tid;
        self.check_start(at, tid, &Some(consignment.destination.clone()), &[]);
        let unit = &self.systems[at].model.units[tid];
        assert_eq!(read_call(&consignment.call), Some((unit.plan.id, unit.edition)), "what {tid} sends");
        assert_eq!(consignment.revision, unit.edition, "the revision of {tid}");
        let consignment = Rc::new(consignment);
        self.systems[at].process.consignments.push(consignment.clone());
        self.systems[at].hold_back(Some(Message::Consignment { from: at, consignment }));
    }

    /// The web service gets it, or does not. A sender that has crashed or given up is not told.
    pub fn post(&mut self, at: usize, consignment: &Rc<Consignment>) {
        if happens(&mut self.random, self.mix.loss) {
            self.tally.count("web: down");
            return self.land_consignment(at, consignment, Landing::down("no connection", false));
        }
        let (tid, route) = (&consignment.tid, Some(consignment.destination.clone()));
        let plan = self.plans.0[read_call(&consignment.call).unwrap().0].clone();
        let delivery = (tid.clone(), plan.id, consignment.destination.clone());
        let is_awaited = self.systems[at].process.consignments.iter().any(|other| Rc::ptr_eq(other, consignment));
        let is_first = !self.seen_outside.contains_key(&delivery);
        if is_first && !self.excused.contains(&delivery) {
            let model = &self.systems[at].model;
            let state = model.units.get(tid).map(|unit| unit.leg(&route).state);
            assert!(
                matches!(state, Some(State::Open | State::Held | State::Failed)),
                "{tid} first arrives as {state:?}"
            );
            assert!(model.ahead_of(tid, &route).is_empty(), "{tid} first arrives out of turn");
        }
        self.tally.count_if(!is_first, "web: repeat");
        let is_taken = self.seen_outside.entry(delivery).or_default();
        let landing = if !*is_taken && happens(&mut self.random, self.mix.guest_failure * 2.0) {
            self.tally.count("web: refused");
            let failure = Failure { retry: self.random.bool(), ..Failure::fail("by chance") };
            Landing::Refused { failure, retry_after: self.random.bool().then_some(Span(80)), may_have_arrived: false }
        } else {
            *is_taken = true;
            self.tally.count_if(is_awaited && plan.step.is_some(), "pipeline: reply handed on");
            let reply = plan.handed_on.first().map(|next| next.call(0).args).unwrap_or_default();
            Landing::Taken { results: None, reply }
        };
        let is_lost = happens(&mut self.random, self.mix.loss + self.mix.timeout);
        self.land_consignment(at, consignment, if is_lost { Landing::unanswered("no answer") } else { landing });
    }

    fn land_consignment(&mut self, at: usize, consignment: &Rc<Consignment>, landing: Landing) {
        let under_way = &mut self.systems[at].process.consignments;
        let Some(index) = under_way.iter().position(|other| Rc::ptr_eq(other, consignment)) else { return };
        under_way.remove(index);
        let Consignment { destination, number, tid, .. } = &**consignment;
        self.systems[at].trace(self.now, format_args!("the delivery of {tid} ends with {landing:?}"));
        self.engine(at).land_consignment(destination, *number, landing).unwrap();
        self.note_delivery(at, tid, &Some(destination.clone()));
        self.find_new_units(at);
    }
}
