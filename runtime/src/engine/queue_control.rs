//! An operator's `step`, `activate` and `retry` on a queue.

use serde::Deserialize;

use super::{Engine, Order, Submitted, keys, lanes::Turn, log::about_queue, queues::Queue, schedule::Gate};
use crate::model::{
    QueueName, Result,
    error::refuse,
    limits::at_most,
    log::Actor,
    text::count,
    unit::{Action, Route, Status},
};

const MOST_STEPS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueAction {
    Lock,
    Unlock,
    Step,
    Activate,
    Retry,
}

impl Engine {
    fn queue_to_move(&self, route: &Route, name: &QueueName) -> Result<Queue> {
        self.check_route(route)?;
        match self.queue(route, name)? {
            Some(queue) => Ok(queue),
            None => refuse!(NotFound, "the queue `{name}` is empty"),
        }
    }

    /// Lets the next `steps` units run, or with `None` all that are in the queue now.
    pub fn step_queue(
        &mut self,
        route: &Route,
        name: &QueueName,
        steps: Option<usize>,
        actor: &Actor,
        dry_run: bool,
    ) -> Result<()> {
        let queue = self.queue_to_move(route, name)?;
        let (head, leg) = (self.unit(queue.head.seq)?, queue.head.index());
        if let Gate::Locked(index) = self.gate(&head, leg)? {
            refuse!(WrongState, "the queue `{}` is locked: unlock it first", head.queues[index]);
        }
        if head.legs[leg].status == Status::Failed {
            refuse!(WrongState, "the first unit of `{name}`, `{}`, has failed: retry, park or discard it", head.tid);
        }
        let (action, through, what) = match steps {
            None => ("activate", self.meta.last_seq, count(queue.depth, "unit")),
            Some(0) => refuse!(BadRequest, "`count` must be at least 1"),
            Some(steps) => {
                at_most(steps, "steps", "count", MOST_STEPS)?;
                let next = self.entries(route, name, queue.head_counter.max(queue.stepped_through + 1), steps)?;
                (
                    "step",
                    next.last().map_or(queue.stepped_through, |(counter, _)| *counter),
                    count(next.len() as u64, "unit"),
                )
            }
        };
        if dry_run {
            return Ok(());
        }
        self.write(keys::queue(route, name), &Queue { stepped_through: through, ..queue })?;
        self.unplace(&head, leg)?;
        self.place(&head, leg, Turn::Arrival)?;
        self.audit(actor, action, format!("let {what} of the queue {name} run"), about_queue(route, name))
    }

    /// The queue's head, if it has been let run and waiting for it makes sense.
    pub fn stepped_head(&self, route: &Route, name: &QueueName) -> Result<Option<Submitted>> {
        use crate::model::view::QueueStatus::{Ready, Running};
        let Some(queue) = self.queue(route, name)?.filter(|queue| queue.head_counter <= queue.stepped_through) else {
            return Ok(None);
        };
        let is_moving = matches!(self.queue_view(route, name)?.status, Ready | Running)
            && !self.unit(queue.head.seq)?.status().is_settled();
        Ok(is_moving.then_some(Submitted::Repeat(queue.head.seq)))
    }

    /// Tries the head again now, or the destination if that is what the queue waits for.
    pub fn retry_queue(&mut self, route: &Route, name: &QueueName, actor: &Actor, dry_run: bool) -> Result<()> {
        let head = self.queue_to_move(route, name)?.head;
        let has_backed_out =
            matches!(self.unit(head.seq)?.legs[head.index()].status, Status::Failed | Status::Retrying);
        match route.as_ref().filter(|name| !has_backed_out && self.destinations[*name].outage().is_some()) {
            None => {
                self.act(head.seq, &Order { destination: route.clone(), dry_run, ..Order::new(Action::Retry) }, actor)
            }
            Some(_) if dry_run => Ok(()),
            Some(destination) => {
                self.contact_now(destination);
                self.audit(
                    actor,
                    "retry",
                    format!("tried {destination} again for the queue {name}"),
                    about_queue(route, name),
                )
            }
        }
    }
}
