//! What can go wrong between Oncebook and its database.

use std::error::Error as _;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadLocation(String),
    #[error("there is no book at {0}; check the name, or create one with `oncebook init`")]
    NoBook(String),
    #[error("{0} holds something other than a book; choose another place")]
    NotABook(String),
    #[error(
        "the book has format {found}, and this program knows formats up to {known}; \
         upgrade Oncebook"
    )]
    NewerBook { found: i64, known: i64 },
    /// The transaction did not commit.
    #[error("the store failed: {0}")]
    Failed(String),
    /// Another system that the work needs has failed.
    #[error("{0}")]
    Outside(String),
    /// The commit was asked for and not confirmed.
    #[error(
        "the store did not confirm the commit, which may or may not have happened ({0}); \
         repeat the same request to find out safely"
    )]
    OutcomeUnknown(String),
    /// A stored value is not one that Oncebook writes.
    #[error("the book is damaged: {0}")]
    Damaged(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        Self::Failed(match error.source() {
            Some(cause) => format!("{error}: {cause}"),
            None => error.to_string(),
        })
    }
}

impl Error {
    /// A stable name for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Self::BadLocation(_) => "bad_location",
            Self::NoBook(_) => "no_book",
            Self::NotABook(_) => "not_a_book",
            Self::NewerBook { .. } => "newer_book",
            Self::Failed(_) => "store_failed",
            Self::Outside(_) => "outside_failed",
            Self::OutcomeUnknown(_) => "outcome_unknown",
            Self::Damaged(_) => "damaged",
        }
    }

    /// Whether the place that was named is at fault, so that trying again cannot help.
    pub fn is_about_the_place(&self) -> bool {
        matches!(
            self,
            Self::BadLocation(_) | Self::NoBook(_) | Self::NotABook(_) | Self::NewerBook { .. }
        )
    }
}
