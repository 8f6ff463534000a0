//! The book's background work.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use oncebook_core::spelling::hex;
use serde::Serialize;

use super::Book;
use crate::Result;
use crate::book::jobs::{Job, LEASE};
use crate::book::keys::EXPIRE_ANSWERS;
use crate::book::random;
use crate::ledger::EXPIRE_HOLDS;

static JOBS: [&Job; 2] = [&EXPIRE_HOLDS, &EXPIRE_ANSWERS];

const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_ROUND: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct WorkReport {
    /// How many things each job dealt with. `None` if another process is doing it.
    pub jobs: BTreeMap<&'static str, Option<u64>>,
}

impl Book {
    /// Does all that is due. It waits out the lease of a process that has died.
    pub fn work_once(&self) -> Result<WorkReport> {
        let (holder, mut report) = (hex(&random::<8>()), WorkReport::default());
        for job in JOBS {
            let give_up_at = Instant::now() + LEASE.unsigned_abs() + TICK * 10;
            let done = loop {
                match job.run(&self.engine, &holder, &|| false)? {
                    None if Instant::now() < give_up_at => std::thread::sleep(TICK),
                    done => break done,
                }
            };
            report.jobs.insert(job.name, done);
        }
        self.ledger.indexer.catch_up().map(|()| report)
    }

    /// Does work as it comes due, until `stop` is set. A failure is logged, and tried again.
    pub fn work(&self, stop: &AtomicBool) {
        let (holder, should_stop) = (hex(&random::<8>()), || stop.load(Ordering::Relaxed));
        while !should_stop() {
            for job in JOBS {
                match job.run(&self.engine, &holder, &should_stop) {
                    Ok(Some(done @ 1..)) => {
                        tracing::info!(job = job.name, done, "did background work")
                    }
                    Ok(_) => {}
                    Err(error) => tracing::warn!(job = job.name, %error, "background work failed"),
                }
            }
            self.ledger.indexer.keep_up();
            (0..TICKS_PER_ROUND)
                .take_while(|_| !should_stop())
                .for_each(|_| std::thread::sleep(TICK));
        }
    }
}
