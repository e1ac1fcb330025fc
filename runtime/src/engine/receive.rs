//! The target's side of the exchange. A *receipt* for each unit, by sender and TID, holds the latest generation
//! and its outcome, so that every copy of a request gets the same answer and only the first has an effect.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Engine, Signal, WaitId, Watched,
    keys::{self, Parts, Space},
    submit::Birth,
    units::Open,
};
use crate::{
    model::{
        Name, Principal, Result, Tid,
        access::Rights,
        call::Json,
        draft::Draft,
        error::refuse,
        exchange::{Answer, Outcome, Parcel, Peer, PeerId, Request},
        limits::{Limits, at_most},
        log::{Actor, Entry, Level},
        module::Modules,
        trace::Trace,
        unit::{Arrival, Origin, Seq, Source, Status},
        view::Page,
    },
    store::Key,
};

/// The units after this many bytes of results are left for the next request.
const ANSWER_BYTES: usize = 8 << 20;
const MOST_CONFIRMATIONS: usize = 100_000;
const MOST_FLOORS: usize = 1000;

/// A tenant that sends to us with the token of one principal.
#[derive(Serialize, Deserialize)]
pub struct Sender {
    pub number: u64,
    peer: Peer,
    principal: Principal,
    /// Its restored self, which is refused until an operator accepts it.
    challenger: Option<Peer>,
    /// By its names for us.
    floors: BTreeMap<Name, u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct SenderView {
    number: u64,
    #[serde(flatten)]
    peer: Peer,
    principal: Principal,
    stopped: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    incarnation: PeerId,
    source_seq: Seq,
    generation: u32,
    /// Here, unless it was refused.
    unit: Option<(Seq, Tid)>,
    state: State,
}

#[derive(Serialize, Deserialize)]
enum State {
    Running,
    Stored,
    Done,
    Failed { error: String, retry: bool },
}

/// A parcel with the checks done that need no engine.
struct Unpacked {
    origin: Origin,
    source_seq: Seq,
    generation: u32,
    chain_length: u32,
    draft: Result<Draft>,
}

/// A request with its parcels unpacked.
pub struct Received {
    request: Request,
    principal: Principal,
    batches: Vec<VecDeque<Unpacked>>,
}

impl Received {
    /// Arguments are not held against signatures here: a unit with bad ones is stored, and fails where it can be seen.
    pub fn new(mut request: Request, rights: &Rights, modules: &Modules, limits: &Limits) -> Result<Self> {
        at_most(
            request.batches.iter().map(|batch| batch.len().max(1)).sum(),
            "units",
            "units_in_commit",
            limits.units_in_commit,
        )?;
        limits.check_entries_in_commit(
            request.batches.iter().flatten().map(|parcel| parcel.inbound_queues.len()).sum(),
        )?;
        at_most(request.confirm.len(), "confirmations", "confirm", MOST_CONFIRMATIONS)?;
        let batches = std::mem::take(&mut request.batches);
        let unpack = |parcel: Parcel| {
            let Parcel {
                tid,
                seq,
                generation,
                principal,
                queue,
                calls,
                inbound_queues,
                hold,
                on_failure,
                chain_length,
                traceparent,
            } = parcel;
            let mut draft = Draft {
                calls,
                hold: hold && !inbound_queues.is_empty(),
                queues: inbound_queues,
                on_failure,
                trace: traceparent.and_then(|header| Trace::parse(header.as_bytes())),
                ..Draft::default()
            };
            let checked = draft.check_shape(limits).and_then(|_| rights.permit(&draft, modules));
            let origin = Origin {
                system: request.sender.system.clone(),
                tenant: request.sender.tenant.clone(),
                principal,
                queue,
                tid,
            };
            Unpacked {
                origin,
                source_seq: seq,
                generation,
                chain_length: chain_length.min(limits.chain_length),
                draft: checked.map(|()| draft),
            }
        };
        let batches = batches.into_iter().map(|batch| batch.into_iter().map(unpack).collect()).collect();
        Ok(Self { request, principal: rights.principal.clone(), batches })
    }
}

/// A request that is being worked through, one unit at a time.
struct Reception {
    received: Received,
    sender: u64,
    /// The batches that have not ended.
    open: VecDeque<usize>,
    outcomes: Vec<Vec<Outcome>>,
    waits_for: Option<Seq>,
    bytes: usize,
}

#[derive(Default)]
pub struct Receptions(HashMap<WaitId, Reception>);

fn sender_key(id: PeerId, principal: &Principal) -> Key {
    Space::Sender.key().raw(id.0).raw(&**principal)
}

fn receipt_key(sender: u64, tid: &Tid) -> Key {
    Space::Receipt.key().number(sender).raw(&**tid)
}

impl Engine {
    pub fn receive(&mut self, received: Received) -> Result<Watched<Box<Answer>>> {
        let request = &received.request;
        let empty = Box::new(Answer { receiver: self.me.clone(), batches: Vec::new() });
        if request.expects.as_ref().is_some_and(|expected| !expected.is(&self.me)) {
            return Ok(Watched::Now(empty));
        }
        let known = self.known_sender(&request.sender, &received.principal)?;
        if request.number == 0 {
            return Ok(Watched::Now(empty));
        }
        let floor = known.as_ref().and_then(|sender| sender.floors.get(&request.destination).copied());
        if floor.is_some_and(|floor| request.number < floor) {
            refuse!(StaleRequest, "this is a late copy of a request that its sender no longer waits for");
        }
        self.check_room(&received, known.as_ref().map(|sender| sender.number))?;
        let mut sender = known.unwrap_or_else(|| {
            let (peer, principal) = (request.sender.clone(), received.principal.clone());
            Sender { number: self.next_number(), peer, principal, challenger: None, floors: BTreeMap::new() }
        });
        if floor.is_none() && sender.floors.len() >= MOST_FLOORS {
            refuse!(TooLarge, "one sender can have {MOST_FLOORS} destinations that lead here");
        }
        if floor.is_none_or(|floor| floor < request.floor) {
            sender.floors.insert(request.destination.clone(), request.floor);
            sender.peer = request.sender.clone();
            self.write_json(sender_key(sender.peer.id, &sender.principal), &sender)?;
            let is_late = |other: &Reception| {
                let earlier = &other.received.request;
                other.sender == sender.number
                    && earlier.destination == request.destination
                    && earlier.number < request.floor
            };
            let late: Vec<_> =
                self.receptions.0.iter().filter(|(_, other)| is_late(other)).map(|(id, _)| *id).collect();
            late.into_iter().for_each(|id| self.end_reception(id));
        }
        self.forget_receipts_later(sender.number, &request.confirm)?;
        // Units that are only stored do not wait for those that run.
        let is_awaited = |index: &usize| {
            received.batches[*index]
                .iter()
                .any(|parcel| parcel.draft.as_ref().is_ok_and(|draft| draft.queues.is_empty()))
        };
        let mut open: Vec<_> = (0..received.batches.len()).collect();
        open.sort_by_key(is_awaited);
        let outcomes = vec![Vec::new(); open.len()];
        let mut reception =
            Reception { received, sender: sender.number, open: open.into(), outcomes, waits_for: None, bytes: 0 };
        self.advance(&mut reception)?;
        if reception.waits_for.is_none() {
            return Ok(Watched::Now(self.answer(reception)));
        }
        let id = self.watches.next_id();
        self.receptions.0.insert(id, reception);
        Ok(Watched::Later(id))
    }

    /// Refuses a sender that has been restored since it last spoke, and notes that it tried.
    fn known_sender(&mut self, peer: &Peer, principal: &Principal) -> Result<Option<Sender>> {
        let key = sender_key(peer.id, principal);
        let Some(mut sender) = self.read_json::<Sender>(&key)? else { return Ok(None) };
        if sender.peer.is(peer) {
            return Ok(Some(sender));
        }
        let why = format!(
            "{peer} has been restored from a backup and may send units again: the target's operator must accept the sender {}",
            sender.number
        );
        if sender.challenger.replace(peer.clone()).is_none_or(|before| !before.is(peer)) {
            self.write_json(key, &sender)?;
            self.log(Level::Error, why.clone(), Entry::default())?;
        }
        refuse!(PeerChanged, "{why}")
    }

    /// A request that brings nothing new is answered whatever the quotas.
    fn check_room(&mut self, received: &Received, sender: Option<u64>) -> Result<()> {
        let Err(full) = self.check_quotas(1, 0) else { return Ok(()) };
        for parcel in received.batches.iter().filter_map(VecDeque::front) {
            let Some(sender) = sender else { break };
            let runs_anew = |receipt: &Receipt| {
                let is_retry = matches!(receipt.state, State::Failed { .. }) && receipt.generation < parcel.generation;
                let is_reuse = receipt.incarnation == received.request.sender.incarnation
                    && receipt.source_seq != parcel.source_seq;
                is_retry || is_reuse
            };
            if self.read(&receipt_key(sender, &parcel.origin.tid))?.is_some_and(|receipt| !runs_anew(&receipt)) {
                return Ok(());
            }
        }
        if received.batches.is_empty() && sender.is_some() { Ok(()) } else { Err(full) }
    }

    /// Goes on until a unit has to be waited for, or the request is through.
    fn advance(&mut self, reception: &mut Reception) -> Result<()> {
        reception.waits_for = None;
        while let Some(&batch) = reception.open.front().filter(|_| reception.bytes < ANSWER_BYTES) {
            let outcome = self.admit(reception, batch)?;
            if reception.waits_for.is_some() {
                break;
            }
            reception.received.batches[batch].pop_front();
            if !outcome.as_ref().is_some_and(Outcome::is_success) {
                reception.open.pop_front();
            }
            if let Some(Outcome::Done { results: Some(results), .. }) = &outcome {
                reception.bytes += results.0.len();
            }
            reception.outcomes[batch].extend(outcome);
        }
        Ok(())
    }

    /// The outcome of a batch's next unit. There is none at the batch's end, or if a quota leaves no room.
    fn admit(&mut self, reception: &mut Reception, batch: usize) -> Result<Option<Outcome>> {
        let Received { request, principal, batches } = &reception.received;
        let Some(parcel) = batches[batch].front() else { return Ok(None) };
        let (key, incarnation) = (receipt_key(reception.sender, &parcel.origin.tid), request.sender.incarnation);
        let is_reuse =
            |receipt: &Receipt| receipt.incarnation == incarnation && receipt.source_seq != parcel.source_seq;
        let receipt = match self.read::<Receipt>(&key)? {
            Some(receipt) if is_reuse(&receipt) && receipt.source_seq > parcel.source_seq => return Ok(None),
            Some(receipt) if is_reuse(&receipt) && !matches!(receipt.state, State::Running) => None,
            Some(Receipt { generation, .. }) if generation > parcel.generation => {
                return Ok(Some(Outcome::Stale { generation }));
            }
            Some(Receipt { generation, state: State::Failed { .. }, .. }) if generation < parcel.generation => None,
            receipt => receipt,
        };
        let receipt = match receipt {
            Some(receipt) => receipt,
            None => {
                let (unit, state) = match &parcel.draft {
                    Err(error) => (None, State::Failed { error: error.message.clone(), retry: false }),
                    Ok(draft) if self.check_quotas(1, 0).is_ok() => {
                        let awaited = draft.queues.is_empty();
                        let source = Source::System(Box::new(Arrival {
                            origin: parcel.origin.clone(),
                            sender: reception.sender,
                            awaited,
                        }));
                        let unit = self
                            .create(draft.clone(), Birth::internal(principal.clone(), source, parcel.chain_length))?;
                        (Some((unit.seq, unit.tid.clone())), if awaited { State::Running } else { State::Stored })
                    }
                    Ok(_) => return Ok(None),
                };
                let receipt =
                    Receipt { incarnation, source_seq: parcel.source_seq, generation: parcel.generation, unit, state };
                self.write(key, &receipt)?;
                receipt
            }
        };
        Ok(Some(match (receipt.state, receipt.unit) {
            (State::Failed { error, retry }, unit) => Outcome::Failed { tid: unit.map(|(_, tid)| tid), error, retry },
            (State::Stored, Some((_, tid))) => Outcome::Stored { tid },
            (State::Done, Some((seq, tid))) => {
                let results = self.find(seq)?.and_then(|unit| unit.legs[0].results.clone());
                Outcome::Done { tid, results: results.map(|blob| self.blob(&blob).map(Json)).transpose()? }
            }
            (_, unit) => {
                reception.waits_for = unit.map(|(seq, _)| seq);
                Outcome::Pending
            }
        }))
    }

    /// Records the outcome of an awaited unit, in the commit that finishes it.
    pub(super) fn answer_sender(&mut self, unit: &Open) -> Result<()> {
        let Some(arrival) = unit.arrival() else { return Ok(()) };
        let key = receipt_key(arrival.sender, &arrival.origin.tid);
        if let Some(receipt) = self.read::<Receipt>(&key)? {
            let failed =
                || State::Failed { error: unit.legs[0].error.clone().unwrap_or_default(), retry: unit.may_pass };
            self.write(
                key,
                &Receipt { state: if unit.status() == Status::Done { State::Done } else { failed() }, ..receipt },
            )?;
        }
        let mut waiting: Vec<_> =
            self.receptions.0.extract_if(|_, reception| reception.waits_for == Some(unit.seq)).collect();
        waiting.sort_by_key(|(id, _)| *id);
        for (id, mut reception) in waiting {
            self.advance(&mut reception)?;
            let is_through = reception.waits_for.is_none();
            self.receptions.0.insert(id, reception);
            if is_through {
                self.end_reception(id);
            }
        }
        Ok(())
    }

    pub(super) fn end_reception(&mut self, id: WaitId) {
        if let Some(reception) = self.receptions.0.remove(&id) {
            self.signals.push(Signal::Answered(id, self.answer(reception)));
        }
    }

    fn answer(&self, mut reception: Reception) -> Box<Answer> {
        if let Some(&batch) = reception.open.front().filter(|_| reception.waits_for.is_some()) {
            reception.outcomes[batch].push(Outcome::Pending);
        }
        Box::new(Answer { receiver: self.me.clone(), batches: reception.outcomes })
    }

    fn forget_receipts_later(&mut self, sender: u64, units: &[(Tid, Seq)]) -> Result<()> {
        if units.is_empty() {
            return Ok(());
        }
        let key = Space::ReceiptExpiry.key().number(self.now.0).number(self.next_number());
        self.write(key, &(sender, units))
    }

    /// Forgets the receipts that one [`Space::ReceiptExpiry`] row names, and says how many there were.
    pub(super) fn forget_receipts(&mut self, row: &[u8]) -> Result<usize> {
        let (sender, units): (u64, Vec<(Tid, Seq)>) = super::journal::decode(row)?;
        let mut running = Vec::new();
        for (tid, seq) in &units {
            let key = receipt_key(sender, tid);
            match self.read::<Receipt>(&key)?.filter(|receipt| receipt.source_seq == *seq) {
                Some(Receipt { state: State::Running, .. }) => running.push((tid.clone(), *seq)),
                Some(_) => self.db.delete(key)?,
                None => {}
            }
        }
        // Their sender has given them up, and will not confirm them again.
        self.forget_receipts_later(sender, &running)?;
        Ok(units.len())
    }

    pub fn list_senders(&self, cursor: Option<&str>, limit: usize) -> Result<Page<SenderView>> {
        self.page(&Space::Sender.key(), &keys::from_cursor(cursor)?, limit, |_, sender| {
            let Sender { number, peer, principal, challenger, .. } = super::journal::decode_json(sender)?;
            Ok(Some(SenderView { number, peer, principal, stopped: challenger.is_some() }))
        })
    }

    /// Goes on with a sender that has been restored. Its receipts stay, so what it sends again is dropped.
    pub fn accept_sender(&mut self, number: u64, actor: &Actor) -> Result<()> {
        let found =
            self.read_all_json::<Sender>(Space::Sender)?.into_iter().find(|(_, sender)| sender.number == number);
        let Some((key, sender)) = found else { refuse!(NotFound, "there is no sender {number}") };
        let Some(peer) = sender.challenger else { refuse!(WrongState, "the sender {number} is not stopped") };
        let message = format!("accepted {peer} after its restore");
        self.write_json(key, &Sender { peer, challenger: None, floors: BTreeMap::new(), ..sender })?;
        self.audit(actor, "accept", message, Entry::default())
    }
}
