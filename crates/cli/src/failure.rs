//! How a command ends.

use oncebook::{Code, Error, StoreError};
use serde_json::json;

use crate::options::Global;
use crate::output::warn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Clean = 0,
    NeedsPerson = 1,
    Refused = 2,
    Failed = 3,
}

pub type Outcome<T = Status> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    Book(Error),
    /// The command's own reading or writing failed.
    Io(std::io::Error),
}

impl Status {
    pub fn clean_if(is_clean: bool) -> Self {
        if is_clean { Self::Clean } else { Self::NeedsPerson }
    }
}

impl Failure {
    pub fn report(self, global: &Global) -> Status {
        let (status, code) = match &self {
            Self::Book(Error::Refused(refusal)) => (Status::Refused, refusal.code.to_string()),
            Self::Book(Error::Malformed { .. }) => (Status::Refused, "malformed".into()),
            Self::Book(Error::Store(error)) => {
                let status =
                    if error.is_about_the_place() { Status::Refused } else { Status::Failed };
                (status, error.code().into())
            }
            Self::Io(_) => (Status::Failed, "io_failed".into()),
        };
        let detail = match &self {
            Self::Book(error) => error.to_string(),
            Self::Io(error) => error.to_string(),
        };
        let mut problem = json!({"code": code, "detail": detail});
        if let Self::Book(Error::Malformed { malformed, .. }) = &self {
            problem["faults"] = json!(malformed.faults);
            warn(format_args!("{detail}\nNothing was written."));
        } else {
            warn(format_args!("error: {detail}"));
        }
        // If standard output is what failed, the line above has said so.
        let _ = global.show(&json!({"error": problem}), |_| Ok(()));
        status
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Book(error)
    }
}

impl From<oncebook::Refusal> for Failure {
    fn from(refusal: oncebook::Refusal) -> Self {
        Self::Book(refusal.into())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Book(error.into())
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error)
    }
}

pub fn invalid(detail: impl Into<String>) -> Failure {
    Code::Invalid.because(detail).into()
}
