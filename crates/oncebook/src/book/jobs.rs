//! Background work, done by one process at a time under a lease.
//!
//! Each step checks the lease in its own commit, so a process that has lost it can change nothing.

use jiff::{SignedDuration, Timestamp};
use oncebook_store::{Transaction, values};

use super::{Actor, Commit, Engine};
use crate::Result;

/// A holder that is silent for this long has lost the job.
pub(crate) const LEASE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Job {
    pub name: &'static str,
    /// Asked on a snapshot, so that an idle book is never written to. It gets the book's time.
    pub is_due: fn(&mut Transaction<'_>, Timestamp) -> Result<bool>,
    /// Does a bounded part of what is due, and says how much.
    pub step: fn(&mut Commit<'_>, &Actor) -> Result<u64>,
}

impl Job {
    /// Does what is due, unless told to stop. `None` if another process has the lease.
    pub fn run(
        &self,
        engine: &Engine,
        holder: &str,
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Option<u64>> {
        let (actor, mut done) = (Actor::oncebook(), 0);
        let mut is_due = engine.read(|sql| {
            let now = super::clock::now(sql)?;
            (self.is_due)(sql, now)
        })?;
        while is_due {
            let step = engine.write(|commit| {
                if !self.take_lease(commit, holder)? {
                    return Ok(None);
                }
                let count = (self.step)(commit, &actor)?;
                let goes_on = !should_stop() && (self.is_due)(&mut commit.sql, commit.now)?;
                if !goes_on {
                    commit.sql.execute("DELETE FROM lease WHERE job = ?1", &values![self.name])?;
                }
                Ok(Some((count, goes_on)))
            })?;
            let Some((count, goes_on)) = step else { return Ok(None) };
            (done, is_due) = (done + count, goes_on);
        }
        Ok(Some(done))
    }

    /// Leases run on the database's own clock, which a sandbox cannot set.
    fn take_lease(&self, commit: &mut Commit<'_>, holder: &str) -> Result<bool> {
        let take = "INSERT INTO lease VALUES (?1, ?2, ?3) ON CONFLICT (job) DO UPDATE
            SET holder = excluded.holder, expires_at = excluded.expires_at
            WHERE lease.holder = excluded.holder OR lease.expires_at <= ?4";
        Ok(commit
            .sql
            .execute(take, &values![self.name, holder, commit.real_now + LEASE, commit.real_now])?
            > 0)
    }
}
