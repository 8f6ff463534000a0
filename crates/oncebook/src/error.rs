//! The three ways in which a call can fail.

use std::path::Path;

use oncebook_core::refusal::Refusal;
use oncebook_formats::Malformed;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A rule said no. The request had no effect.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A file cannot be read as it stands. Nothing was written.
    #[error("{}", malformed.describe(file))]
    Malformed { file: String, malformed: Malformed },
    /// Repeating the request is safe, also after [`OutcomeUnknown`].
    ///
    /// [`OutcomeUnknown`]: crate::StoreError::OutcomeUnknown
    #[error(transparent)]
    Store(#[from] oncebook_store::Error),
}

impl Error {
    /// Tells a refusal, after which a commit can go on, from a failure.
    pub(crate) fn split<T>(result: Result<T>) -> Result<Result<T, Refusal>> {
        match result {
            Err(Self::Refused(refusal)) => Ok(Err(refusal)),
            other => other.map(Ok),
        }
    }

    pub(crate) fn outside(cause: impl ToString) -> Self {
        oncebook_store::Error::Outside(cause.to_string()).into()
    }

    pub(crate) fn unwritable(path: &Path, error: impl std::fmt::Display) -> Self {
        Self::in_file(path, Malformed::whole_file(format!("cannot be written: {error}")))
    }

    pub(crate) fn in_file(path: &Path, malformed: impl Into<Malformed>) -> Self {
        Self::Malformed { file: path.display().to_string(), malformed: malformed.into() }
    }
}

/// A stored value that Oncebook would not have written.
pub(crate) fn damaged(what: impl std::fmt::Display) -> oncebook_store::Error {
    oncebook_store::Error::Damaged(what.to_string())
}

/// A temporary file has failed.
pub(crate) fn no_room(error: std::io::Error) -> oncebook_store::Error {
    oncebook_store::Error::Failed(format!("a temporary file cannot be used: {error}"))
}
