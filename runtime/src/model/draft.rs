//! A unit as it is submitted, and the checks that need no stored state.

use std::sync::Arc;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Error, Name, QueueName, Result, Span, Tid, Time,
    call::{Call, check_function_name},
    error::refuse,
    fingerprint,
    limits::{Limits, at_most},
    module::Modules,
    trace::Trace,
    unit::Passage,
};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    pub tid: Option<Tid>,
    pub calls: Vec<Call>,
    #[serde(default)]
    pub queues: Vec<QueueName>,
    #[serde(default)]
    pub destinations: Vec<Name>,
    #[serde(default)]
    pub inbound_queues: Vec<QueueName>,
    #[serde(default)]
    pub hold: bool,
    #[serde(default)]
    pub hold_inbound: bool,
    #[serde(default)]
    pub on_failure: OnFailure,
    pub not_before: Option<Time>,
    /// `not_before`, counted from the commit, for guests without a clock.
    pub delay: Option<Span>,
    pub reply_to: Option<Box<ReplyTo>>,
    /// For a pipeline's step. Its one call then holds the document, whatever the function takes.
    #[serde(skip)]
    pub passage: Option<Box<Passage>>,
    /// No part of its content, since a repeat may come in another trace.
    #[serde(skip)]
    pub trace: Option<Trace>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Block,
    Unqueue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplyTo {
    #[schemars(with = "String")]
    pub function: CompactString,
    #[serde(default)]
    pub queues: Vec<QueueName>,
}

/// A draft with all the work done on it that can be done outside the engine's lock.
#[derive(Debug)]
pub struct Checked {
    pub draft: Draft,
    pub fingerprint: u128,
    pub basis: Basis,
}

/// What a draft was checked against, which may have changed by the time that it is stored.
#[derive(Debug)]
pub enum Basis {
    /// A fault is held back until the TID has been looked up, since a repeat is answered whatever the modules are now.
    Modules(Arc<Modules>, Option<Error>),
    /// A version of its pipeline.
    Pipeline(u64),
}

impl Checked {
    /// Whether the calls fit `modules`.
    pub fn fits(&self, modules: &Arc<Modules>, limits: &Limits) -> Result<()> {
        match &self.basis {
            Basis::Modules(known, fault) if Arc::ptr_eq(modules, known) => fault.clone().map_or(Ok(()), Err),
            Basis::Modules(..) => self.draft.check_calls(modules, limits),
            Basis::Pipeline(_) => Ok(()),
        }
    }
}

impl Draft {
    /// How many places in queues it takes.
    pub fn entries(&self) -> usize {
        self.queues.len().max(1).saturating_mul(self.destinations.len().max(1))
    }

    pub fn is_delayed(&self, now: Time) -> bool {
        self.delay.is_some_and(|delay| delay.0 > 0) || self.not_before.is_some_and(|time| time > now)
    }

    pub fn check(mut self, modules: &Arc<Modules>, limits: &Limits) -> Result<Checked> {
        let fingerprint = self.check_shape(limits)?;
        let fault = self.check_calls(modules, limits).err();
        Ok(Checked { draft: self, fingerprint, basis: Basis::Modules(modules.clone(), fault) })
    }

    /// Checks all but the functions' signatures, drops repeated names, and returns the fingerprint.
    pub fn check_shape(&mut self, limits: &Limits) -> Result<u128> {
        if self.calls.is_empty() {
            refuse!(BadRequest, "a unit needs at least one call in `calls`");
        }
        at_most(self.calls.len(), "calls", "calls_in_unit", limits.calls_in_unit)?;
        let entries = self.entries();
        let reply_queues = self.reply_to.as_mut().map(|reply| &mut reply.queues);
        at_most(entries, "queue entries", "queues_in_unit", limits.queues_in_unit)?;
        for queues in [&mut self.queues, &mut self.inbound_queues].into_iter().chain(reply_queues) {
            at_most(queues.len(), "queues", "queues_in_unit", limits.queues_in_unit)?;
            queues.iter().try_for_each(|queue| limits.check_name("queue name", queue))?;
            if queues.contains(&QueueName::ALERTS) {
                refuse!(BadRequest, "the queue `{}` is reserved for alerts", QueueName::ALERTS);
            }
            drop_repeats(queues);
        }
        drop_repeats(&mut self.destinations);
        self.tid.iter().try_for_each(|tid| limits.check_name("TID", tid))?;
        self.reply_to.iter().try_for_each(|reply| check_function_name(&reply.function))?;
        if self.destinations.is_empty() && !self.inbound_queues.is_empty() {
            refuse!(BadRequest, "`inbound_queues` are queues at a destination; for this system's queues use `queues`");
        }
        if self.hold_inbound && self.inbound_queues.is_empty() {
            refuse!(BadRequest, "`hold_inbound` needs `inbound_queues`, in which the target holds the unit");
        }
        if self.not_before.is_some() && self.delay.is_some() {
            refuse!(BadRequest, "give `not_before` or `delay`, not both");
        }
        self.fingerprint(limits)
    }

    fn fingerprint(&self, limits: &Limits) -> Result<u128> {
        let Self {
            tid: _,
            calls,
            queues,
            destinations,
            inbound_queues,
            hold,
            hold_inbound,
            on_failure,
            not_before,
            delay,
            reply_to,
            passage: _,
            trace: _,
        } = self;
        let options =
            (queues, destinations, inbound_queues, hold, hold_inbound, on_failure, not_before, delay, reply_to);
        let options =
            postcard::to_extend(&options, Vec::with_capacity(64)).expect("a vector takes any number of bytes");
        let add = |hash, call: &Call| Ok(fingerprint::chain(hash, call.fingerprint(limits)?));
        calls.iter().try_fold(fingerprint::of_bytes(b'u', &options), add)
    }

    /// Calls for a destination are checked there, where the function lives.
    fn check_calls(&self, modules: &Modules, limits: &Limits) -> Result<()> {
        if self.destinations.is_empty() {
            check_calls(&self.calls, modules, limits)?;
        }
        match &self.reply_to {
            Some(reply) => {
                check_offer(&reply.function, &["tid", "results"], modules).map_err(|error| error.at("reply_to"))
            }
            None => Ok(()),
        }
    }
}

pub fn check_calls(calls: &[Call], modules: &Modules, limits: &Limits) -> Result<()> {
    calls.iter().enumerate().try_for_each(|(index, call)| {
        let place = |error: Error| if calls.len() > 1 { error.at(format_args!("calls[{index}]")) } else { error };
        modules.check(call, limits).map_err(place)
    })
}

/// Checks that `function` needs no parameter but the `offered` ones.
pub fn check_offer(function: &str, offered: &[&str], modules: &Modules) -> Result<()> {
    use super::{names::find_name, signature::Type};
    for param in &modules.resolve(function)?.signature.params {
        if !matches!(param.ty, Type::Option(_)) && find_name(offered.iter().copied(), &param.name).is_none() {
            refuse!(BadArguments, "`{function}` needs `{}`, but can be given only: {}", param.name, offered.join(", "));
        }
    }
    Ok(())
}

fn drop_repeats<T: Clone + Ord>(names: &mut Vec<T>) {
    if names.len() > 1 {
        let mut seen = std::collections::BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
    }
}
