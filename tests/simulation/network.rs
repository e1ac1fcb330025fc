//! The exchange between the two systems, over a wire that loses, copies, delays and reorders messages.

use std::rc::Rc;

use tidegate::{
    engine::{Departure, Received, Trouble, Watched},
    model::{
        Code, Tid,
        access::{Rights, Role},
        exchange::{Answer, Outcome, Request},
        limits::Limits,
        unit::{Route, Status},
    },
};

use super::{mix::happens, model::Event, outside::Shipment, plan::read_call, system::Wait, world::World};

/// One sending of a request. Its answer is good for no other, even of the same number.
pub type Call = Rc<Request>;

pub enum Message {
    Shipment { from: usize, shipment: Rc<Shipment> },
    Request { from: usize, call: Call, is_copy: bool },
    Answer { to: usize, call: Call, answer: Result<Box<Answer>, Trouble> },
}

impl World {
    /// A round of the node's attendant, if the engine has asked for one.
    pub fn attend(&mut self, at: usize) {
        self.tick(at);
        match self.engine(at).depart().unwrap() {
            Some(Departure::Exchange(dispatch)) => self.send(at, Rc::new(dispatch.request)),
            Some(Departure::Consignment(consignment)) => self.consign(at, consignment),
            None => {}
        }
    }

    fn send(&mut self, at: usize, call: Call) {
        let route = Some(call.destination.clone());
        for batch in &call.batches {
            let tids = Vec::from_iter(batch.iter().map(|parcel| parcel.tid.clone()));
            self.systems[at].trace(self.now, format_args!("request {} to {route:?} has {tids:?}", call.number));
            for (index, parcel) in batch.iter().enumerate() {
                self.check_start(at, &parcel.tid, &route, &tids[..index]);
                let unit = &self.systems[at].model.units[&parcel.tid];
                assert_eq!(
                    read_call(&parcel.calls[0]),
                    Some((unit.plan.id, unit.edition)),
                    "what {} sends",
                    parcel.tid
                );
            }
            self.tally.count_if(batch.len() > 1, "exchange: batch of several units");
        }
        self.tally.count_if(!call.confirm.is_empty(), "exchange: confirmation");
        self.systems[at].process.calls.push(call.clone());
        let refusal = match happens(&mut self.random, self.mix.loss) {
            true if self.random.bool() => Trouble::NotSent("no connection".into()),
            true => Trouble::TooLarge("a proxy refuses it".into()),
            false => return self.systems[at].hold_back(Some(Message::Request { from: at, call, is_copy: false })),
        };
        self.tally.count_if(matches!(refusal, Trouble::TooLarge(_)), "exchange: too large");
        self.systems[at].hold_back(Some(Message::Answer { to: at, call, answer: Err(refusal) }));
    }

    /// Any of the wanted messages, however long the others have been under way.
    fn take_message(&mut self, is_wanted: impl Fn(&Message) -> bool) -> Option<Message> {
        let wanted = Vec::from_iter((0..self.wire.len()).filter(|index| is_wanted(&self.wire[*index])));
        self.random.choice(wanted).map(|index| self.wire.remove(index))
    }

    pub fn receive(&mut self) {
        // Copies linger, so that they come after much else has happened.
        let takes_copies = self.is_calm || self.random.u8(..6) == 0;
        let is_wanted = |message: &Message| match message {
            Message::Request { is_copy, .. } => takes_copies || !is_copy,
            Message::Shipment { .. } => true,
            Message::Answer { .. } => false,
        };
        match self.take_message(is_wanted) {
            Some(Message::Request { from, call, is_copy }) => self.receive_request(from, call, is_copy),
            Some(Message::Shipment { from, shipment }) => self.serve_outside(from, &shipment),
            _ => {}
        }
    }

    fn receive_request(&mut self, from: usize, call: Call, is_copy: bool) {
        if happens(&mut self.random, self.mix.copy) {
            self.wire.push(Message::Request { from, call: call.clone(), is_copy: true });
        }
        if happens(&mut self.random, self.mix.loss) {
            return self.tally.count("exchange: request lost");
        }
        let is_earlier = |other: &Message| match other {
            Message::Request { from: sender, call: other, is_copy: false } => {
                *sender == from && (1..call.number).contains(&other.number)
            }
            _ => false,
        };
        self.tally.count_if(self.wire.iter().any(is_earlier), "exchange: overtaken request");
        self.tally.count_if(is_copy, "exchange: copy of a request");

        let (at, rights) = (1 - from, Rights::new(call.destination.parse().unwrap(), Role::Caller));
        self.systems[at].trace(self.now, format_args!("receives request {}", call.number));
        let engine = self.engine(at);
        let received = Received::new(Request::clone(&call), &rights, engine.modules(), &Limits::default()).unwrap();
        let answer = match engine.receive(received) {
            Ok(Watched::Later(id)) => {
                self.systems[at].process.waits.insert(id, Wait::Peer(call));
                return self.find_new_units(at);
            }
            Ok(Watched::Now(answer)) => Ok(answer),
            Err(error) if error.code == Code::StaleRequest => {
                self.tally.count("exchange: late copy refused");
                Err(Trouble::Stale(error.message))
            }
            Err(error) => {
                assert_eq!(error.code, Code::QuotaExceeded, "{error}");
                self.tally.count("exchange: target full");
                Err(Trouble::Unanswered(error.message))
            }
        };
        self.find_new_units(at);
        self.systems[at].hold_back(Some(Message::Answer { to: from, call, answer }));
    }

    /// An answer arrives or is lost, or a sender gives up on one.
    pub fn land_by_chance(&mut self, at: usize) {
        if happens(&mut self.random, self.mix.timeout) {
            if let Some(call) = self.random.choice(&self.systems[at].process.calls).cloned() {
                self.land(at, &call, Err(Trouble::Unanswered("no answer came in time".into())));
            }
        } else if let Some(Message::Answer { to, call, answer }) =
            self.take_message(|message| matches!(message, Message::Answer { .. }))
        {
            match happens(&mut self.random, self.mix.loss) {
                true => self.tally.count("exchange: answer lost"),
                false => self.land(to, &call, answer.map(|answer| *answer)),
            }
        }
    }

    pub fn land(&mut self, at: usize, call: &Call, answer: Result<Answer, Trouble>) {
        let calls = &mut self.systems[at].process.calls;
        let Some(index) = calls.iter().position(|other| Rc::ptr_eq(other, call)) else { return };
        calls.remove(index);
        let outcomes = answer.as_ref().map(|answer| &answer.batches);
        self.systems[at].trace(self.now, format_args!("request {} ends with {outcomes:?}", call.number));
        let is_pending = outcomes.into_iter().flatten().flatten().any(|outcome| matches!(outcome, Outcome::Pending));
        self.tally.count_if(is_pending, "exchange: still running at the target");
        self.engine(at).land(&call.destination, call.number, answer).unwrap();
        for parcel in call.batches.iter().flatten() {
            self.note_delivery(at, &parcel.tid, &Some(call.destination.clone()));
        }
        self.find_new_units(at);
    }

    /// Tells the model if an attempt at the delivery has ended, and says whether one has.
    pub fn note_delivery(&mut self, at: usize, tid: &Tid, route: &Route) -> bool {
        let Some(leg) = self.attempted(at, tid, route) else { return false };
        let unit = &self.systems[at].model.units[tid];
        let (tid, route) = (tid.clone(), route.clone());
        if leg.status.is_success() {
            let delivery = (tid.clone(), unit.plan.id, route.clone().unwrap());
            let is_there = self.systems[1 - at].model.has_taken(&delivery)
                || self.seen_outside.get(&delivery) == Some(&true)
                || self.excused.contains(&delivery);
            assert!(is_there, "{delivery:?} is {}, and the target has not taken it", leg.status);
            self.tally.count("exchange: delivery succeeded");
            self.note(at, Event::Succeeded(tid, route));
            return true;
        }
        let is_final = leg.status == Status::Failed;
        assert!(is_final || unit.leg(&route).tries + 1 < self.mix.attempts, "{tid} is retried past its attempts");
        self.tally.count("exchange: delivery backed out");
        self.note(at, Event::BackedOut { tid, route, is_final, is_in_doubt: leg.is_in_doubt });
        true
    }
}
