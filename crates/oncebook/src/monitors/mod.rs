//! Checks that a book is what it claims to be, and finds what needs a person.
//!
//! History is only reported on, never repaired. What is derived from it is rebuilt.

mod integrity;
mod pass;
mod status;
mod sweeps;
mod watch;

use jiff::civil::Date;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::integrity::check_whole;
use self::pass::Pass;
pub use self::status::{AgeBand, DayFigures, Figures, GetStatus, MonitorState, Projection, Status};
pub(crate) use self::sweeps::{missing_statements, undecided_debits};
pub(crate) use self::watch::Watch;
use crate::Result;
use crate::book::{
    Actor, Answer, Authority, Command, Commit, Engine, Head, Permission, Query, Role, Turn,
    Violation,
};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

/// Read the whole book and check it, without holding up writers. It writes nothing.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    /// A head that was kept elsewhere. Only that can show that the newest history was cut off, or
    /// that all of it was rewritten.
    pub head: Option<Head>,
}

/// Verify the book, give each finding its break, and rebuild what has drifted from the journal.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunMonitors {
    /// A head that was kept elsewhere.
    pub head: Option<Head>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    /// There is no violation.
    pub ok: bool,
    /// How many entries the journal holds.
    pub entries: u64,
    /// Keep this somewhere else, and give it to a later verification.
    pub head: Head,
    /// The first few that each check found.
    pub violations: Vec<Violation>,
    /// What needs a person although the book is sound, unless its break has been explained.
    pub findings: Vec<MonitorFinding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MonitorFinding {
    pub monitor: Text,
    /// What it is about. What follows a `#` changes with its figure, so an explanation covers only that figure.
    pub subject: Text,
    pub detail: String,
    /// It has stood at least since this day.
    #[serde(with = "Strict::<Option<Date>>")]
    pub since: Option<Date>,
}

impl Query for Verify {
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Verification;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Verification> {
        Ok(Pass::full(engine, self.head, &mut Default::default())?.verification)
    }
}

impl Command for RunMonitors {
    const OPERATION: &'static str = "monitors.run";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Verification;

    fn apply(&self, _: &mut Commit<'_>, _: Authority<'_>) -> Result<Verification> {
        unreachable!("the book is read outside its lock")
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<Verification>> {
        let engine = turn.engine();
        let pass = Pass::full(engine, self.head, &mut Default::default())?;
        engine.write(|commit| {
            turn.settle::<Self>(commit, |commit| {
                pass.record(commit).map(|()| pass.verification.clone())
            })
        })
    }
}
