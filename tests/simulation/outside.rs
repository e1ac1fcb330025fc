//! Deliveries to a service outside Tidegate, which is posted to or pulls. It may see a unit more than once, but never
//! first out of turn.

use std::{cell::Cell, rc::Rc};

use tidegate::{
    engine::{Consignment, Failure, Landing, Leased, Watched},
    model::{Code, Name, Span, Tid, call::Call},
};

use super::{
    mix::happens,
    model::State,
    network::Message,
    plan::{WEB, read_call},
    system::Wait,
    world::World,
};

/// One sending of a unit.
pub struct Shipment {
    tid: Tid,
    plan: usize,
    ticket: Ticket,
    /// The unit has been sent again since.
    is_superseded: Cell<bool>,
}

enum Ticket {
    Number(u64),
    Lease(String),
}

fn web() -> Name {
    WEB.parse().unwrap()
}

impl World {
    pub fn consign(&mut self, at: usize, Consignment { tid, call, revision, number, .. }: Consignment) {
        self.ship(at, tid, &call, revision, Ticket::Number(number));
    }

    pub fn may_fetch(&self, at: usize) -> bool {
        self.mix.is_pulled && !self.systems[at].process.waits.values().any(|wait| matches!(wait, Wait::Consumer))
    }

    pub fn fetch(&mut self, at: usize) {
        let (limit, lease) = (self.random.usize(1..4), Span(self.random.u64(5..200)));
        // The API lets no request through to a suspended tenant.
        if self.systems[at].terms.suspended {
            return;
        }
        match self.engine(at).fetch(&web(), limit, Some(lease)).unwrap() {
            Watched::Now(leased) => self.hand_to_consumer(at, leased),
            Watched::Later(id) => drop(self.systems[at].process.waits.insert(id, Wait::Consumer)),
        }
    }

    pub fn hand_to_consumer(&mut self, at: usize, leased: Vec<Leased>) {
        for Leased { tid, call, revision, lease, .. } in leased {
            self.tally.count("outside: pulled");
            self.ship(at, tid, &call, revision, Ticket::Lease(lease));
        }
    }

    fn ship(&mut self, at: usize, tid: Tid, call: &Call, revision: u32, ticket: Ticket) {
        self.check_start(at, &tid, &Some(web()), &[]);
        let system = &mut self.systems[at];
        let unit = &system.model.units[&tid];
        assert_eq!((read_call(call), revision), (Some((unit.plan.id, unit.edition)), unit.edition), "what {tid} sends");
        system.process.shipments.iter().filter(|old| old.tid == tid).for_each(|old| old.is_superseded.set(true));
        let shipment = Rc::new(Shipment { tid, plan: unit.plan.id, ticket, is_superseded: Cell::new(false) });
        system.process.shipments.push(shipment.clone());
        system.hold_back(Some(Message::Shipment { from: at, shipment }));
    }

    /// The service gets it, or does not. A sender that has crashed is not told.
    pub fn serve_outside(&mut self, at: usize, shipment: &Rc<Shipment>) {
        if happens(&mut self.random, self.mix.loss) {
            self.tally.count("outside: down");
            return self.end_shipment(at, shipment, Landing::down("no connection", false));
        }
        let (tid, route, plan) = (&shipment.tid, Some(web()), self.plans.0[shipment.plan].clone());
        let delivery = (tid.clone(), plan.id, web());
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
        self.tally.count_if(!is_first, "outside: repeat");
        // The sender goes by the answer to its latest sending, so the service must not contradict that one.
        let is_latest = !shipment.is_superseded.get()
            && self.systems[at].process.shipments.iter().any(|other| Rc::ptr_eq(other, shipment));
        let is_taken = self.seen_outside.entry(delivery).or_default();
        let refuses = (!is_first && !is_latest) || happens(&mut self.random, self.mix.guest_failure * 2.0);
        let landing = if refuses && !*is_taken {
            self.tally.count("outside: refused");
            let failure = Failure { retry: self.random.bool(), ..Failure::fail("by chance") };
            Landing::Refused { failure, retry_after: self.random.bool().then_some(Span(80)), may_have_arrived: false }
        } else {
            *is_taken = true;
            let reply = plan.handed_on.first().map(|next| next.call(0).args).unwrap_or_default();
            Landing::Taken { results: None, reply }
        };
        let is_lost = happens(&mut self.random, self.mix.loss + self.mix.timeout);
        self.end_shipment(at, shipment, if is_lost { Landing::unanswered("no answer") } else { landing });
    }

    fn end_shipment(&mut self, at: usize, shipment: &Rc<Shipment>, landing: Landing) {
        let under_way = &self.systems[at].process.shipments;
        let Some(index) = under_way.iter().position(|other| Rc::ptr_eq(other, shipment)) else { return };
        self.systems[at].trace(self.now, format_args!("the delivery of {} ends with {landing:?}", shipment.tid));
        match (&shipment.ticket, landing) {
            (Ticket::Number(number), landing) => self.engine(at).land_consignment(&web(), *number, landing).unwrap(),
            // A consumer that has died says nothing, and its lease runs out.
            (Ticket::Lease(_), Landing::Down { .. } | Landing::Refused { may_have_arrived: true, .. }) => return,
            (Ticket::Lease(lease), landing) => {
                if let Err(refusal) = self.engine(at).end_lease(&web(), lease, landing) {
                    assert_eq!(refusal.code, Code::LeaseEnded, "{refusal}");
                    return self.tally.count("outside: too late for its lease");
                }
            }
        }
        self.systems[at].process.shipments.remove(index);
        self.note_delivery(at, &shipment.tid, &Some(web()));
        self.find_new_units(at);
    }

    pub fn note_lapsed_leases(&mut self, at: usize) {
        for shipment in self.systems[at].process.shipments.clone() {
            if self.mix.is_pulled
                && !shipment.is_superseded.get()
                && self.note_delivery(at, &shipment.tid, &Some(web()))
            {
                self.tally.count("outside: lease ran out");
            }
        }
    }
}
