//! The right to do a job, which one process has at a time. It runs on the database's own clock,
//! which a sandbox cannot set.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use oncebook_core::spelling::hex;
use oncebook_store::values;

use super::{Commit, Engine, Shift, random};
use crate::Result;

/// A holder that is silent for this long has lost the job.
const LEASE: SignedDuration = SignedDuration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const TRY_EVERY: Duration = Duration::from_millis(100);

/// Lets work that is done once wait out the leases of processes that have died.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience<'a> {
    shift: Shift<'a>,
    ends_at: Instant,
}

impl<'a> Patience<'a> {
    pub fn during(shift: Shift<'a>) -> Self {
        Self { shift, ends_at: Instant::now() + LEASE.unsigned_abs() + Duration::from_secs(1) }
    }

    /// `attempt` gives `None` while another holder has the lease.
    pub fn retry<T>(self, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        loop {
            // Decided first, so that a stall cannot use up the attempt that would succeed.
            let is_the_last = !self.shift.is_once() || Instant::now() >= self.ends_at;
            match attempt()? {
                None if !is_the_last => self.shift.rest(TRY_EVERY),
                done => return Ok(done),
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Lease<'a> {
    job: &'a str,
    holder: String,
}

impl<'a> Lease<'a> {
    pub fn on(job: &'a str) -> Self {
        Self { job, holder: hex(&random::<8>()) }
    }

    /// False if another holder has it.
    pub fn take(&self, commit: &mut Commit<'_>) -> Result<bool> {
        let take = "INSERT INTO lease VALUES (?1, ?2, ?3) ON CONFLICT (job) DO UPDATE
            SET holder = excluded.holder, expires_at = excluded.expires_at
            WHERE lease.holder = excluded.holder OR lease.expires_at <= ?4";
        let terms =
            values![self.job, self.holder.as_str(), commit.real_now + LEASE, commit.real_now];
        Ok(commit.sql.execute(take, &terms)? > 0)
    }

    /// False if anyone else has had it since it was taken. Then nothing may be written.
    pub fn renew(&self, commit: &mut Commit<'_>) -> Result<bool> {
        let renew = "UPDATE lease SET expires_at = ?3 WHERE job = ?1 AND holder = ?2";
        let terms = values![self.job, self.holder.as_str(), commit.real_now + LEASE];
        Ok(commit.sql.execute(renew, &terms)? > 0)
    }

    /// Makes sure that a holder who has been silent cannot go on. False if it is held.
    pub fn end_if_lapsed(&self, commit: &mut Commit<'_>) -> Result<bool> {
        Ok(self.take(commit)? && self.release(commit).map(|()| true)?)
    }

    pub fn release(&self, commit: &mut Commit<'_>) -> Result<()> {
        let release = "DELETE FROM lease WHERE job = ?1 AND holder = ?2";
        Ok(commit.sql.execute(release, &values![self.job, self.holder.as_str()]).map(drop)?)
    }

    /// Keeps it while `work` waits for the outside world. `None` if another holder has it.
    pub fn hold<T>(&self, engine: &Engine, work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let is_held = engine.read(|sql| {
            let (held, now) =
                ("SELECT 1 FROM lease WHERE job = ?1 AND expires_at > ?2", sql.clock()?);
            Ok(sql.number(held, &values![self.job, now])?.is_some())
        })?;
        if is_held || !engine.write(|commit| self.take(commit))? {
            return Ok(None);
        }
        let done = std::thread::scope(|threads| {
            let (_working, ended) = channel::<()>();
            threads.spawn(move || {
                while ended.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout) {
                    // The work finds out by itself, when it next writes.
                    let _ = engine.write(|commit| self.renew(commit));
                }
            });
            work()
        });
        let released = engine.write(|commit| self.release(commit));
        done.and_then(|done| released.map(|()| Some(done)))
    }
}
