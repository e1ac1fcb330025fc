//! The two messages between systems. Unknown fields are ignored here, so that the two may differ in version.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Name, Principal, QueueName, Span, Tid,
    call::{Call, Json},
    draft::OnFailure,
    is_default,
    unit::Seq,
};

/// Which tenant of which system speaks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Peer {
    pub system: Name,
    pub tenant: Name,
    pub id: PeerId,
    /// Changes when the tenant is restored from a backup.
    pub incarnation: PeerId,
}

/// Random, and written in hex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerId(#[serde(with = "hex")] pub [u8; 16]);

impl Peer {
    pub fn is(&self, other: &Self) -> bool {
        (self.id, self.incarnation) == (other.id, other.incarnation)
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the tenant `{}` of the system `{}`", self.tenant, self.system)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub sender: Peer,
    /// The sender's name for the target.
    pub destination: Name,
    /// Whom the sender spoke to last. Anyone else answers and does nothing.
    pub expects: Option<Peer>,
    /// Rises with each request. A request with no units and no confirmations, a probe, has 0.
    pub number: u64,
    /// The sender waits for no request numbered below this: such a one is a late copy.
    pub floor: u64,
    /// How long the target may wait for units to run.
    pub wait: Span,
    /// Each is in order and stops at its first failure. They do not depend on each other.
    pub batches: Vec<Vec<Parcel>>,
    /// Units that will never be sent again.
    pub confirm: Vec<(Tid, Seq)>,
}

/// A unit on its way.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Parcel {
    pub tid: Tid,
    /// Tells a TID that the sender has forgotten and used again from a repeat.
    pub seq: Seq,
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: u32,
    pub principal: Principal,
    pub queue: Option<QueueName>,
    pub calls: Vec<Call>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub inbound_queues: Vec<QueueName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chain_length: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ExchangeAnswer")]
pub struct Answer {
    pub receiver: Peer,
    /// For each batch, the outcomes up to the first that is no success.
    pub batches: Vec<Vec<Outcome>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Stored {
        tid: Tid,
    },
    Done {
        tid: Tid,
        results: Option<Json>,
    },
    Failed {
        tid: Option<Tid>,
        error: String,
        retry: bool,
    },
    /// Still running when the wait ended.
    Pending,
    /// The target has seen this later generation.
    Stale {
        generation: u32,
    },
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Stored { .. } | Self::Done { .. })
    }
}
