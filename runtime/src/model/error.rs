//! The one error type that reaches users: a stable code, and a message that says what to do.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    NotFound,
    UnknownFunction,
    UnknownDestination,
    MethodNotAllowed,
    RequestTimeout,
    WrongState,
    AlreadyExists,
    InDoubt,
    InUse,
    PeerChanged,
    StaleRequest,
    TooLarge,
    TidReused,
    UnitFailed,
    QuotaExceeded,
    DestinationUnreachable,
    Unavailable,
    Storage,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }

    pub fn http_status(self) -> u16 {
        match self {
            Self::BadRequest | Self::BadArguments | Self::BadModule | Self::NotCallable => 400,
            Self::Unauthorized => 401,
            Self::Forbidden | Self::TenantSuspended | Self::HostNotGranted => 403,
            Self::NotFound | Self::UnknownFunction | Self::UnknownDestination => 404,
            Self::MethodNotAllowed => 405,
            Self::RequestTimeout => 408,
            Self::WrongState | Self::AlreadyExists | Self::InDoubt | Self::InUse => 409,
            Self::PeerChanged | Self::StaleRequest => 409,
            Self::TooLarge => 413,
            Self::TidReused => 422,
            Self::UnitFailed => 424,
            Self::QuotaExceeded => 429,
            Self::DestinationUnreachable => 502,
            Self::Unavailable | Self::Storage => 503,
        }
    }
}

impl Error {
    /// Says where the fault lies, such as `units[3]`.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { code: self.code, message: format!("{place}: {}", self.message) }
    }
}

/// Returns early with an [`Error`] of the given [`Code`].
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::model::Code::$code.because(format!($($message)+)).into())
    };
}
pub(crate) use refuse;
