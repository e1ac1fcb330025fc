//! Why a function backs its unit out, and how other errors become that.
//! `?` gives `Fail`, since retrying an unknown error would only hide it from the operator.

use std::{error::Error, fmt};

/// The result of a function that may back its unit out.
pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// The WIT type `failure`. `?` turns any error or string into [`Failure::Fail`].
// It must not implement `Error`, or the conversion from every error would overlap with `From<T> for T`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Passing trouble: try the unit again later.
    Retry(String),
    /// Trying again will not help: wait for an operator.
    Fail(String),
}

impl Failure {
    /// Backs the unit out, to be tried again after a pause.
    pub fn retry(message: impl Into<String>) -> Self {
        Self::Retry(message.into())
    }

    /// Backs the unit out and blocks its queues until an operator acts.
    pub fn fail(message: impl Into<String>) -> Self {
        Self::Fail(message.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Retry(message) | Self::Fail(message)) = self;
        f.write_str(message)
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error), |&error| error.source());
        Self::Fail(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

/// Marks an error as passing trouble: `rates.get(day)?.ok_or("no rate yet").or_retry()?`.
pub trait OrRetry<T> {
    /// Turns the error, if any, into [`Failure::Retry`].
    fn or_retry(self) -> Result<T>;
}

impl<T, E: Into<Failure>> OrRetry<T> for Result<T, E> {
    fn or_retry(self) -> Result<T> {
        self.map_err(|error| {
            let (Failure::Retry(message) | Failure::Fail(message)) = error.into();
            Failure::Retry(message)
        })
    }
}
