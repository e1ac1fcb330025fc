//! The source's side of the exchange: acting on a request's answer, or on the lack of one.

use super::{
    Engine, Failure, keys,
    lanes::Turn,
    log::about_destination,
    send::{Batch, Flight},
};
use crate::model::{
    Name, Result, Tid,
    exchange::{Answer, Outcome},
    log::Level,
    unit::{Attempt, Seq, Status},
};
use crate::pipeline::Reply;

/// Why a request has no answer.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// No byte of it left.
    NotSent(String),
    /// It may have arrived, or may yet.
    Unanswered(String),
    TooLarge(String),
    /// The target takes it for a late copy.
    Stale(String),
}

impl Trouble {
    pub fn into_message(self) -> String {
        let (Self::NotSent(message) | Self::Unanswered(message) | Self::TooLarge(message) | Self::Stale(message)) =
            self;
        message
    }
}

impl Engine {
    /// Takes the answer to a [`Dispatch`](super::Dispatch), or the news that there will be none.
    pub fn land(&mut self, name: &Name, number: u64, answer: Result<Answer, Trouble>) -> Result<()> {
        let Some(flight) = self.destinations.get_mut(name).and_then(|link| link.flights.remove(&number)) else {
            return Ok(());
        };
        self.lanes.lane(&flight.lane).busy -= 1;
        let units: usize = flight.batches.iter().map(|batch| batch.legs.len()).sum();
        let (mut outcomes, mut never_arrived, mut is_accepted) = (Vec::new(), false, false);
        match answer {
            Ok(answer) if self.link_answered(name, &answer.receiver)? => {
                self.link_is_up(name, number, units)?;
                (outcomes, is_accepted) = (answer.batches, true);
            }
            Ok(_) => {}
            // No copy of this request gets in, though an earlier request with the same units may have.
            Err(Trouble::TooLarge(error)) if units > 0 => {
                never_arrived = true;
                match units {
                    1 => outcomes = vec![vec![Outcome::Failed { tid: None, error, retry: false }]],
                    _ => self.link_mut(name).one_by_one = units,
                }
            }
            Err(trouble) => {
                never_arrived = matches!(trouble, Trouble::NotSent(_));
                // No floor of ours lies above a request that we wait for, unless a later self of ours has set it.
                if matches!(trouble, Trouble::Stale(_)) && self.link(name)?.is_up {
                    self.reincarnate(name)?;
                }
                self.link_failed(name, number == 0, trouble.into_message())?;
            }
        }
        let mut finished = Vec::new();
        let mut outcomes = outcomes.into_iter();
        for batch in &flight.batches {
            self.land_batch(&flight, number, batch, outcomes.next().unwrap_or_default(), never_arrived, &mut finished)?;
        }
        if is_accepted {
            flight.confirms.into_iter().try_for_each(|key| self.db.delete(key))?;
        } else if let Some(first) = flight.confirms.first() {
            let link = self.link_mut(name);
            link.confirm_from = link.confirm_from.min(keys::number_at(first, 0));
        }
        self.store_confirmations(name, number, &finished)?;
        self.list_lanes_of(name);
        Ok(())
    }

    pub(super) fn link_is_up(&mut self, name: &Name, number: u64, units: usize) -> Result<()> {
        let link = self.link_mut(name);
        link.is_up = true;
        link.one_by_one = link.one_by_one.saturating_sub(units);
        // A target may answer probes and still refuse units, so only those shorten the pause again.
        if number > 0 {
            link.failures = 0;
        }
        match link.error.take() {
            Some(_) => self.log(Level::Info, format!("the destination {name} answers again"), about_destination(name)),
            None => Ok(()),
        }
    }

    fn land_batch(
        &mut self,
        flight: &Flight,
        number: u64,
        batch: &Batch,
        outcomes: Vec<Outcome>,
        never_arrived: bool,
        finished: &mut Vec<(Tid, Seq)>,
    ) -> Result<()> {
        let Some(name) = flight.lane.destination() else { return Ok(()) };
        let turn = batch.slice_start.map_or(Turn::Next, |start| self.turn_after(&flight.lane, start));
        let mut outcomes = outcomes.into_iter();
        // No copy of this request gets past a unit that has failed.
        let mut is_stopped = false;
        let mut is_first_left = true;
        for &(id, was_in_doubt) in &batch.legs {
            let outcome = outcomes.next().filter(|_| !is_stopped);
            let slow_since = self.link_mut(name).slow.remove(&id);
            if self.busy.get(&id) != Some(&number) {
                continue;
            }
            self.busy.remove(&id);
            let (mut unit, index) = (self.open_unit(id.seq)?, id.index());
            let attempt = Attempt { started_at: slow_since.unwrap_or(flight.sent_at), ..Attempt::default() };
            let leg = &mut unit.legs[index];
            let (status, tid, results) = match outcome {
                Some(Outcome::Stored { tid }) => (Status::Delivered, tid, None),
                Some(Outcome::Done { tid, results }) => (Status::Done, tid, results.map(|json| json.0)),
                Some(Outcome::Failed { tid, error, retry }) => {
                    is_stopped = true;
                    (leg.in_doubt, leg.remote_tid) = (never_arrived && was_in_doubt, tid);
                    leg.generation = leg.generation.saturating_add(1);
                    self.fail(&mut unit, index, Failure { retry, ..Failure::fail(error) }, attempt)?;
                    continue;
                }
                Some(Outcome::Pending) if self.now.since(attempt.started_at) >= self.link(name)?.settings().timeout => {
                    let failure = Failure::retry(format!("`{name}` is still running it after the `timeout`"));
                    self.fail(&mut unit, index, failure, attempt)?;
                    continue;
                }
                open => {
                    match open {
                        Some(Outcome::Pending) => drop(self.link_mut(name).slow.insert(id, attempt.started_at)),
                        Some(Outcome::Stale { generation }) => {
                            leg.generation = leg.generation.max(generation.saturating_add(1))
                        }
                        _ => leg.in_doubt = !is_stopped && (was_in_doubt || !never_arrived),
                    }
                    self.save(&mut unit)?;
                    if std::mem::take(&mut is_first_left) {
                        self.offer(&unit, index, turn);
                    }
                    continue;
                }
            };
            (leg.in_doubt, leg.remote_tid) = (false, Some(tid));
            finished.push((unit.tid.clone(), unit.seq));
            if unit.passage().is_some() {
                // A step to another system has no `commit_if`, since its success is final there.
                self.hand_on_reply(&mut unit, Reply::of_json(results.as_deref()))?.ok();
            }
            self.succeed(&mut unit, index, status, results, attempt, turn)?;
        }
        Ok(())
    }
}
