//! The book's background work.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use oncebook_core::rules::Config;
use oncebook_core::spelling::hex;
use serde::Serialize;

use super::Book;
use crate::book::jobs::{Job, LEASE};
use crate::book::keys::EXPIRE_ANSWERS;
use crate::book::{Actor, random};
use crate::breaks::ESCALATE_BREAKS;
use crate::imports::Folder;
use crate::ledger::EXPIRE_HOLDS;
use crate::reconcile::run_scheduled;
use crate::{Result, datasets};

static JOBS: [&Job; 3] = [&EXPIRE_HOLDS, &EXPIRE_ANSWERS, &ESCALATE_BREAKS];

const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_ROUND: u32 = 5;
const TICKS_PER_LONG_ROUND: u32 = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct WorkReport {
    /// How many things each job dealt with. `None` if another process is doing it.
    pub jobs: BTreeMap<&'static str, Option<u64>>,
}

type LongJob = (&'static str, fn(&Book) -> Result<u64>);

/// They plan outside the book's lock, and need no lease: done twice, they have one effect.
static LONG_JOBS: [LongJob; 3] = [
    ("collect_files", Book::collect_files),
    ("derive_tables", |book| datasets::rebuild_stale(&book.engine, &Actor::oncebook())),
    ("run_reconciliations", |book| run_scheduled(&book.engine, &Actor::oncebook())),
];

impl Book {
    /// Makes the background work import from the folders of this config's sources and datasets. They are relative to `base`.
    pub fn watch(&self, config: &Config, base: &Path) -> Result<()> {
        let mut folders = Folder::of_sources(config, base)?;
        folders.extend(datasets::folders(config, base)?);
        *self.folders.lock().unwrap_or_else(PoisonError::into_inner) = folders;
        Ok(())
    }

    fn collect_files(&self) -> Result<u64> {
        let mut folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        folders.iter_mut().map(|folder| folder.collect(&self.engine, &Actor::oncebook())).sum()
    }

    /// Does all that is due. It waits out the lease of a process that has died.
    pub fn work_once(&self) -> Result<WorkReport> {
        let (holder, mut report) = (hex(&random::<8>()), WorkReport::default());
        for (name, job) in LONG_JOBS {
            report.jobs.insert(name, Some(job(self)?));
        }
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
        let rest = |ticks| {
            (0..ticks).take_while(|_| !should_stop()).for_each(|_| std::thread::sleep(TICK))
        };
        std::thread::scope(|threads| {
            // A long run must not keep holds from expiring.
            threads.spawn(|| {
                while !should_stop() {
                    LONG_JOBS.iter().for_each(|(name, job)| log(name, job(self).map(Some)));
                    rest(TICKS_PER_LONG_ROUND);
                }
            });
            while !should_stop() {
                JOBS.iter()
                    .for_each(|job| log(job.name, job.run(&self.engine, &holder, &should_stop)));
                self.ledger.indexer.keep_up();
                rest(TICKS_PER_ROUND);
            }
        });
    }
}

fn log(job: &str, outcome: Result<Option<u64>>) {
    match outcome {
        Ok(Some(done @ 1..)) => tracing::info!(job, done, "did background work"),
        Ok(_) => {}
        Err(error) => tracing::warn!(job, %error, "background work failed"),
    }
}
