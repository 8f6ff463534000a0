//! The book's clock. It is the database's, and only a sandbox can put it forward.

use jiff::{SignedDuration, Timestamp};
use oncebook_core::calendar::check_date;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Authority, Command, Commit, Permission, Role};
use crate::Result;

/// An offset so far back that only the time of the last commit shows.
const STOPPED: i64 = -5000 * 365 * 86_400_000_000;

/// Put a sandbox book's clock forward. It runs on from there, unless it has been stopped.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SetClock {
    #[serde(with = "Strict::<Option<Timestamp>>", skip_serializing_if = "Option::is_none")]
    pub to: Option<Timestamp>,
    /// Instead of `to`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advance_seconds: Option<u32>,
    /// From now on it moves only when it is set, so that a test is the same on any machine.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stop: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Clock {
    #[serde(with = "Strict::<Timestamp>")]
    pub now: Timestamp,
}

impl Command for SetClock {
    const OPERATION: &'static str = "clock.set";
    const NEEDS: Permission = Role::Admin.on_the_whole_book();
    type Reply = Clock;

    fn check_form(&self) -> Result<(), Refusal> {
        match (self.to, self.advance_seconds, self.stop) {
            (Some(_), Some(_), _) | (None, None, false) => {
                Err(Code::Invalid.because("give either an instant or the seconds to advance"))
            }
            _ => Ok(()),
        }
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Clock> {
        if !commit.settings.is_sandbox {
            return Err(Code::NotASandbox
                .because("only a book made with `init --sandbox` has a clock that can be set")
                .into());
        }
        let now = self.to.unwrap_or(
            commit.now + SignedDuration::from_secs(self.advance_seconds.unwrap_or(0).into()),
        );
        check_date(commit.settings.date_at(now))?;
        if now < commit.now {
            return Err(Code::WrongState
                .because(format!("the clock stands at {}, and never goes back", commit.now))
                .into());
        }
        let is_stopped =
            self.stop || commit.sql.number("SELECT clock_offset FROM head", &[])? == Some(STOPPED);
        let offset = if is_stopped { STOPPED } else { offset(commit.real_now, now) };
        commit.sql.execute("UPDATE head SET clock_offset = ?1", &values![offset])?;
        (commit.now, commit.today) = (now, commit.settings.date_at(now));
        commit.audit(by, "clock.set", &Clock { now })?;
        Ok(Clock { now })
    }
}

/// In microseconds.
pub(super) fn offset(real: Timestamp, shown: Timestamp) -> i64 {
    shown.as_microsecond() - real.as_microsecond()
}

pub(super) fn shown(real: Timestamp, offset: i64) -> Timestamp {
    Timestamp::from_microsecond(real.as_microsecond().saturating_add(offset)).unwrap_or(real)
}

/// It never goes back, so each commit is later than the one before.
pub(super) fn after(last_at: Timestamp, real: Timestamp, offset: i64) -> Timestamp {
    shown(real, offset).max(last_at + SignedDuration::from_micros(1))
}

/// The book's time, for a reader.
pub(crate) fn now(sql: &mut Transaction<'_>) -> Result<Timestamp> {
    let real = sql.clock()?;
    let head = sql.one("SELECT recorded_at, clock_offset FROM head", &[], |row| {
        Ok(after(row.get(0)?, real, row.get(1)?))
    })?;
    Ok(head.unwrap_or(real))
}
