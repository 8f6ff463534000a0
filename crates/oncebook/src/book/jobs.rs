//! Background work, done by one process at a time under a lease.
//!
//! Each step checks the lease in its own commit, so a process that has lost it can change nothing.

use jiff::Timestamp;
use oncebook_store::Transaction;

use super::lease::Lease;
use super::{Actor, Commit, Engine, Settings, Shift};
use crate::Result;

#[derive(Debug)]
pub(crate) struct Job {
    pub name: &'static str,
    /// Asked on a snapshot, so that an idle book is never written to. It gets the book's time.
    pub is_due: fn(&mut Transaction<'_>, &Settings, Timestamp) -> Result<bool>,
    /// Does a bounded part of what is due, and says how much.
    pub step: fn(&mut Commit<'_>, &Actor) -> Result<u64>,
}

impl Job {
    /// Does what is due, unless told to stop. `None` if another process has the lease.
    pub fn run(&self, engine: &Engine, shift: Shift<'_>) -> Result<Option<u64>> {
        let (actor, lease, mut done) = (Actor::oncebook(), Lease::on(self.name), 0);
        let mut is_due = engine.read(|sql| {
            let now = super::clock::now(sql)?;
            (self.is_due)(sql, &engine.settings, now)
        })?;
        while is_due {
            let step = engine.write(|commit| {
                if !lease.take(commit)? {
                    return Ok(None);
                }
                let count = (self.step)(commit, &actor)?;
                let goes_on = !shift.is_over()
                    && (self.is_due)(&mut commit.sql, commit.settings, commit.now)?;
                if !goes_on {
                    lease.release(commit)?;
                }
                Ok(Some((count, goes_on)))
            })?;
            let Some((count, goes_on)) = step else { return Ok(None) };
            (done, is_due) = (done + count, goes_on);
        }
        Ok(Some(done))
    }
}
