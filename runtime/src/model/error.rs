//! The one error type that reaches users: a stable code, and a message that says what to do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadRequest,
    BadArguments,
    BadModule,
    NotCallable,
    Unauthorized,
    Forbidden,
    TenantSuspended,
    HostNotGranted,
    FolderNotGranted,
    NotFound,
    UnknownFunction,
    UnknownDestination,
    MethodNotAllowed,
    RequestTimeout,
    WrongState,
    AlreadyExists,
    InDoubt,
    LeaseEnded,
    InUse,
    PeerChanged,
    StaleRequest,
    TooLarge,
    TidReused,
    UnitFailed,
    QuotaExceeded,
    DestinationUnreachable,
    Unavailable,
    /// The store itself has failed, for every tenant.
    Storage,
    /// One tenant's record cannot be read, or a bug has shown.
    Damaged,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }

    pub fn http_status(self) -> u16 {
        match self {
            Self::BadRequest | Self::BadArguments | Self::BadModule | Self::NotCallable => 400,
            Self::Unauthorized => 401,
            Self::Forbidden | Self::TenantSuspended | Self::HostNotGranted | Self::FolderNotGranted => 403,
            Self::NotFound | Self::UnknownFunction | Self::UnknownDestination => 404,
            Self::MethodNotAllowed => 405,
            Self::RequestTimeout => 408,
            Self::WrongState | Self::AlreadyExists | Self::InDoubt | Self::InUse => 409,
            Self::PeerChanged | Self::StaleRequest | Self::LeaseEnded => 409,
            Self::TooLarge => 413,
            Self::TidReused => 422,
            Self::UnitFailed => 424,
            Self::QuotaExceeded => 429,
            Self::DestinationUnreachable => 502,
            Self::Unavailable | Self::Storage | Self::Damaged => 503,
        }
    }
}

impl Error {
    /// Whether it is no refusal, and so may have stopped a command halfway.
    pub fn is_fault(&self) -> bool {
        matches!(self.code, Code::Storage | Code::Damaged)
    }

    /// Says where the fault lies, such as `units[3]`.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { code: self.code, message: format!("{place}: {}", self.message) }
    }
}

/// Lets only a fault through as an error.
pub fn keep_refusal<T>(outcome: Result<T>) -> Result<Result<T>> {
    match outcome {
        Err(error) if error.is_fault() => Err(error),
        outcome => Ok(outcome),
    }
}

/// Returns early with an [`Error`] of the given [`Code`].
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::model::Code::$code.because(format!($($message)+)).into())
    };
}
pub(crate) use refuse;
