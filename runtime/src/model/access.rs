//! Roles, what each may do, and the limits that a caller's token can carry.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Name, Pattern, Principal, Result, Time, draft::Draft, error::refuse, module::Modules, names::same_letters,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Caller,
    Viewer,
    Operator,
    Owner,
    Admin,
}

/// What a request asks of its token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Any at all.
    Token,
    Submit,
    /// A caller sees only its own.
    ReadUnits,
    Read,
    Operate,
    Own,
    Administer,
}

impl Role {
    pub fn meets(self, need: Need) -> bool {
        match need {
            Need::Submit => self != Self::Viewer,
            Need::Token | Need::ReadUnits => true,
            Need::Read => self != Self::Caller,
            Need::Operate => matches!(self, Self::Operator | Self::Owner | Self::Admin),
            Need::Own => matches!(self, Self::Owner | Self::Admin),
            Need::Administer => self == Self::Admin,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What a token's holder is and may do. A list of patterns that is left out allows everything, except that a
/// token which names `pipelines` must name its functions too, and one that is limited in other ways its pipelines.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub principal: Principal,
    pub role: Role,
    pub functions: Option<Vec<Pattern>>,
    pub queues: Option<Vec<Pattern>>,
    pub destinations: Option<Vec<Pattern>>,
    pub pipelines: Option<Vec<Pattern>>,
    #[serde(default)]
    pub deny_hold: bool,
    #[serde(default)]
    pub deny_not_before: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// Names the token in listings and for revoking; it is no secret.
    pub id: String,
    pub tenant: Name,
    pub rights: Rights,
    pub created_at: Time,
}

impl Rights {
    pub fn new(principal: Principal, role: Role) -> Self {
        Self {
            principal,
            role,
            functions: None,
            queues: None,
            destinations: None,
            pipelines: None,
            deny_hold: false,
            deny_not_before: false,
        }
    }

    pub fn is_limited(&self) -> bool {
        self.functions.is_some()
            || self.queues.is_some()
            || self.destinations.is_some()
            || self.pipelines.is_some()
            || self.deny_hold
            || self.deny_not_before
    }

    /// Whose units alone the holder may see, if not all.
    pub fn sees_only(&self) -> Option<&Principal> {
        (self.role == Role::Caller).then_some(&self.principal)
    }

    pub fn permit(&self, draft: &Draft, modules: &Modules) -> Result<()> {
        let here = draft.destinations.is_empty().then_some(modules);
        draft.calls.iter().try_for_each(|call| self.permit_function(&call.function, here))?;
        draft.reply_to.iter().try_for_each(|reply| self.permit_function(&reply.function, Some(modules)))?;
        let reply_queues = draft.reply_to.iter().flat_map(|reply| &reply.queues);
        if let Some(queue) = draft
            .queues
            .iter()
            .chain(&draft.inbound_queues)
            .chain(reply_queues)
            .find(|queue| !allows(&self.queues, queue))
        {
            refuse!(Forbidden, "this token may not use the queue `{queue}`");
        }
        if let Some(destination) = draft.destinations.iter().find(|name| !allows(&self.destinations, name)) {
            refuse!(Forbidden, "this token may not use the destination `{destination}`");
        }
        if self.deny_hold && (draft.hold || draft.hold_inbound) {
            refuse!(Forbidden, "this token may not use `hold` or `hold_inbound`");
        }
        if self.deny_not_before && (draft.not_before.is_some() || draft.delay.is_some()) {
            refuse!(Forbidden, "this token may not use `not_before` or `delay`");
        }
        Ok(())
    }

    /// A pipeline's steps reach functions, queues and destinations that the token's other limits know nothing of.
    pub fn permit_pipeline(&self, name: &Name) -> Result<()> {
        if self.is_limited() && !(self.pipelines.is_some() && allows(&self.pipelines, name)) {
            refuse!(Forbidden, "this token may not send documents to the pipeline `{name}`");
        }
        Ok(())
    }

    /// Patterns are held against the function's own name, so that no other spelling reaches another function.
    fn permit_function(&self, given: &str, modules: Option<&Modules>) -> Result<()> {
        let Some(patterns) = self.functions.as_deref().or(self.pipelines.as_ref().map(|_| &[][..])) else {
            return Ok(());
        };
        let target = modules.and_then(|modules| modules.resolve(given).ok());
        let own_name = target.map(|target| format!("{}.{}", target.module.name, target.function().path()));
        let name = own_name.as_deref().unwrap_or(given);
        let names_it = |pattern: &Pattern| match modules.and_then(|modules| modules.resolve(pattern).ok()) {
            Some(target) => format!("{}.{}", target.module.name, target.function().path()) == name,
            None => pattern.matches(name) || (own_name.is_none() && same_letters(pattern, name)),
        };
        if !patterns.iter().any(names_it) {
            refuse!(Forbidden, "this token may not call `{name}`");
        }
        Ok(())
    }
}

fn allows(patterns: &Option<Vec<Pattern>>, name: &str) -> bool {
    patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(name)))
}
