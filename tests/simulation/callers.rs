//! Callers. They hand over commits of new units, repeats and reused TIDs, wait for some, and confirm TIDs.

use std::rc::Rc;

use tidegate::{
    engine::{Submitted, Watched},
    model::{Code, Principal, Span, Tid, limits::Limits, view::Detail},
};

use super::{
    mix::{happens, one_of},
    model::{Event, Source, State},
    operator::operator,
    plan::Plan,
    system::Wait,
    world::World,
};

#[derive(Clone)]
pub struct Submission {
    tid: Tid,
    plan: Rc<Plan>,
    /// The engine has taken it as new, which a crash may have undone.
    was_stored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    New,
    Repeat,
    Reuse,
}

impl World {
    /// The index of a submission, old or new.
    fn choose_submission(&mut self, at: usize) -> usize {
        let (model, sent) = (&self.systems[at].model, &mut self.submissions[at]);
        let old = self.random.choice(0..sent.len());
        if let Some(index) = old.filter(|_| happens(&mut self.random, self.mix.repeat)) {
            let Submission { tid, plan, .. } = &sent[index];
            // A caller who has confirmed a TID has promised not to send that unit again.
            let is_open = model.units.get(tid).is_some_and(|unit| unit.plan.id == plan.id && !unit.is_confirmed);
            if is_open || !model.submitted.contains(&plan.id) {
                return index;
            }
        }
        let tid = match old.filter(|_| happens(&mut self.random, self.mix.reuse)) {
            Some(index) => sent[index].tid.clone(),
            None => format!("t{}", self.plans.0.len()).parse().unwrap(),
        };
        sent.push(Submission { tid, plan: self.plans.invent(&self.mix, &mut self.random, 0), was_stored: false });
        sent.len() - 1
    }

    fn verdict(&mut self, at: usize, Submission { tid, plan, .. }: &Submission, caller: &Principal) -> Verdict {
        let Some(unit) = self.systems[at].model.units.get(tid) else { return Verdict::New };
        let is_same = unit.plan.id == plan.id && unit.principal.as_ref() == Some(caller);
        if unit.is_confirmed && unit.may_have_expired(self.mix.history, self.now) && self.is_forgotten(at, tid) {
            self.tally.count("caller: reuse of a forgotten TID");
            return Verdict::New;
        }
        if is_same { Verdict::Repeat } else { Verdict::Reuse }
    }

    pub fn submit(&mut self, at: usize) {
        let caller = if happens(&mut self.random, self.mix.reuse / 4.0) { Principal::OWNER } else { Principal::ADMIN };
        let chosen = Vec::from_iter((0..one_of(&mut self.random, &[1, 1, 2, 4])).map(|_| self.choose_submission(at)));
        let commit = Vec::from_iter(chosen.iter().map(|index| self.submissions[at][*index].clone()));
        let judge = |(index, unit): (usize, &Submission)| match commit[..index].iter().find(|one| one.tid == unit.tid) {
            Some(earlier) if earlier.plan.id == unit.plan.id => Verdict::Repeat,
            Some(_) => Verdict::Reuse,
            None => self.verdict(at, unit, &caller),
        };
        let expected = Vec::from_iter(commit.iter().enumerate().map(judge));

        let engine = self.engine(at);
        let check = |Submission { tid, plan, .. }: &Submission| {
            let document = plan.document(Some(tid));
            engine.pipelines().units_of(document.as_bytes(), engine.modules(), &Limits::default()).unwrap().remove(0)
        };
        let mut stored = Vec::new();
        match engine.submit(commit.iter().map(check).collect(), &caller) {
            Err(error) if expected.contains(&Verdict::Reuse) => {
                assert_eq!(error.code, Code::TidReused, "{error}");
                self.tally.count("caller: reuse refused");
            }
            Err(error) => {
                assert!(error.code == Code::QuotaExceeded && expected.contains(&Verdict::New), "{error}");
                self.tally.count("caller: refused by quota");
            }
            Ok(answers) => {
                for ((index, answer), expected) in chosen.into_iter().zip(&answers).zip(expected) {
                    stored.extend(self.check_answer(at, index, answer, expected, &caller));
                }
                self.wait_for(at, answers);
            }
        }
        assert_eq!(Vec::from_iter(self.new_units(at).into_iter().map(|unit| unit.tid)), stored, "what a commit stored");
    }

    /// Returns the TID if the unit is new.
    fn check_answer(
        &mut self,
        at: usize,
        index: usize,
        answer: &Submitted,
        expected: Verdict,
        caller: &Principal,
    ) -> Option<Tid> {
        let Submission { tid, plan, was_stored } = self.submissions[at][index].clone();
        let given = if matches!(answer, Submitted::New(_)) { Verdict::New } else { Verdict::Repeat };
        assert!(given == expected, "{tid} is taken as {given:?} and not as {expected:?}");
        if given == Verdict::New {
            self.tally.count_if(was_stored, "caller: lost commit sent again");
            self.submissions[at][index].was_stored = true;
            self.note(at, Event::Stored(tid.clone(), plan, Source::Caller(caller.clone())));
            return Some(tid);
        }
        let unit = &self.systems[at].model.units[&tid];
        let was_changed = unit.edition > 0 || unit.legs[0].state == State::Discarded;
        self.tally.count("caller: repeat");
        self.tally.count_if(was_changed, "caller: repeat after an edit or discard");
        self.tally.count_if(matches!(answer, Submitted::Remembered(..)), "caller: repeat after the history expired");
        None
    }

    fn wait_for(&mut self, at: usize, units: Vec<Submitted>) {
        let system = &mut self.systems[at];
        match self.random.bool().then(|| system.process.engine.watch(units, Detail::Outcome).unwrap()) {
            Some(Watched::Later(id)) => drop(system.process.waits.insert(id, Wait::Caller)),
            _ => system.hold_back(None),
        }
    }

    pub fn confirm(&mut self, at: usize) {
        if self.random.u8(..4) == 0 {
            let age = Span(self.random.u64(..200));
            let before = self.engine(at).confirm_older(age, None, &operator()).unwrap();
            assert_eq!(before + age, self.now);
            return self.note(at, Event::ConfirmedBefore(before));
        }
        let Some(tid) = self.random.choice(&self.submissions[at]).map(|unit| unit.tid.clone()) else { return };
        if self.engine(at).confirm(&tid, None).is_ok() {
            self.note(at, Event::Confirmed(tid));
        }
    }
}
