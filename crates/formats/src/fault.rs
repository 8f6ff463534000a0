//! What is wrong with a file, line by line.

use std::fmt;

use oncebook_core::refusal::Refusal;
use serde::{Deserialize, Serialize};

pub const MAX_LISTED_FAULTS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Fault {
    /// The file within an archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// Counted from 1. `None` if the fault lies with the whole file.
    pub line: Option<u64>,
    /// The cause, then the remedy.
    pub detail: String,
}

/// A file that cannot be read as it stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Malformed {
    /// The first [`MAX_LISTED_FAULTS`].
    pub faults: Vec<Fault>,
    /// How many there are in all.
    pub count: u64,
}

/// Why a line cannot be read: the cause, then the remedy.
#[derive(Debug)]
pub(crate) struct Cause(pub String);

impl Fault {
    pub fn new(line: Option<u64>, detail: impl Into<String>) -> Self {
        Self { member: None, line, detail: detail.into() }
    }

    pub(crate) fn place_in(&mut self, member: &str) {
        self.member = Some(member.to_owned()).filter(|member| !member.is_empty());
    }
}

impl Malformed {
    pub fn whole_file(detail: impl Into<String>) -> Self {
        Self { faults: vec![Fault::new(None, detail)], count: 1 }
    }

    pub(crate) fn at(line: u64, cause: impl Into<Cause>) -> Self {
        let mut malformed = Self::default();
        malformed.add(line, cause);
        malformed
    }

    pub(crate) fn add(&mut self, line: u64, cause: impl Into<Cause>) {
        self.count += 1;
        if self.faults.len() < MAX_LISTED_FAULTS {
            self.faults.push(Fault::new(Some(line), cause.into().0));
        }
    }

    /// Keeps the fault, if there is one, so that reading can go on.
    pub(crate) fn note<T>(&mut self, line: u64, result: Result<T, Cause>) -> Option<T> {
        result.map_err(|cause| self.add(line, cause)).ok()
    }

    pub(crate) fn within(mut self, member: &str) -> Self {
        self.faults.iter_mut().for_each(|fault| fault.place_in(member));
        self
    }

    pub(crate) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.count == 0 { Ok(value) } else { Err(self) }
    }

    /// A line for each fault, which starts with `file` and the line's number.
    pub fn describe(&self, file: &str) -> String {
        let mut lines: Vec<String> = (self.faults.iter())
            .map(|Fault { member, line, detail }| {
                let member = member.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                format!("{file}{member}{line}: {detail}")
            })
            .collect();
        if let unlisted @ 1.. = self.count - self.faults.len() as u64 {
            lines.push(format!("{file}: {unlisted} more lines are faulty"));
        }
        lines.join("\n")
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe("file"))
    }
}

impl std::error::Error for Malformed {}

impl From<Vec<Fault>> for Malformed {
    fn from(faults: Vec<Fault>) -> Self {
        Self { count: faults.len() as u64, faults }
    }
}

impl From<std::io::Error> for Malformed {
    fn from(error: std::io::Error) -> Self {
        Self::whole_file(format!("cannot be read: {error}"))
    }
}

impl From<String> for Cause {
    fn from(detail: String) -> Self {
        Self(detail)
    }
}

impl From<&str> for Cause {
    fn from(detail: &str) -> Self {
        Self(detail.into())
    }
}

impl From<Refusal> for Cause {
    fn from(refusal: Refusal) -> Self {
        Self(refusal.detail)
    }
}
