//! The book's background work.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::PoisonError;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use oncebook_core::rules::Config;
use serde::Serialize;

use super::Book;
use crate::book::jobs::Job;
use crate::book::keys::EXPIRE_ANSWERS;
use crate::book::lease::Patience;
use crate::book::{Actor, LOOK_EVERY, Shift};
use crate::breaks::ESCALATE_BREAKS;
use crate::events::{REPORT_GAPS, drain_inlets, relay};
use crate::imports::Folder;
use crate::ledger::EXPIRE_HOLDS;
use crate::loans::{ACCRUE_LOANS, collect_configured};
use crate::reconcile::run_scheduled;
use crate::sagas::run_sagas;
use crate::{Result, datasets};

static JOBS: [&Job; 5] =
    [&ACCRUE_LOANS, &EXPIRE_HOLDS, &EXPIRE_ANSWERS, &REPORT_GAPS, &ESCALATE_BREAKS];

const ROUND: Duration = Duration::from_millis(500);
const LONG_ROUND: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct WorkReport {
    /// How many things each job dealt with. `None` if another process is doing it.
    pub jobs: BTreeMap<&'static str, Option<u64>>,
}

type LongJob = (&'static str, fn(&Book) -> Result<u64>);

/// They plan outside the book's lock, and need no lease: done twice, they have one effect.
static LONG_JOBS: [LongJob; 4] = [
    ("collect_files", Book::collect_files),
    ("collect_receipts", |book| collect_configured(&book.engine)),
    ("derive_tables", |book| datasets::rebuild_stale(&book.engine, &Actor::oncebook())),
    ("run_reconciliations", |book| run_scheduled(&book.engine, &Actor::oncebook())),
];

type Service = (&'static str, fn(&Book, Shift<'_>) -> Result<u64>);

/// They wait for other systems or read the whole book, on threads of their own. Each makes work for the next.
static SERVICES: [Service; 5] = [
    ("fetch_messages", |book, shift| drain_inlets(&book.engine, shift)),
    ("run_sagas", |book, shift| run_sagas(&book.engine, shift)),
    ("deal_with_banks", Book::deal_with_banks),
    ("run_monitors", |book, _| {
        let found = book.watch.run_if_due(&book.engine)?;
        if found > 0 { book.ledger.indexer.catch_up().map(|()| found) } else { Ok(0) }
    }),
    ("deliver_events", |book, shift| relay(&book.engine, shift)),
];

impl Book {
    /// Makes the background work use the folders of this config's sources, datasets and banks. They are relative to `base`.
    pub fn watch(&self, config: &Config, base: &Path) -> Result<()> {
        let mut folders = Folder::of_sources(config, base)?;
        folders.extend(datasets::folders(config, base)?);
        *self.bases.lock() = config.banks.keys().map(|name| (name.clone(), base.into())).collect();
        *self.folders.lock().unwrap_or_else(PoisonError::into_inner) = folders;
        Ok(())
    }

    /// Stands in for an environment variable that gives another system's address or secret, such as `ONCEBOOK_NATS_MAIN`.
    pub fn set_variable(&self, variable: &str, value: &str) {
        self.engine.settings.environment.set(variable, value);
    }

    fn collect_files(&self) -> Result<u64> {
        let mut folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        folders.iter_mut().map(|folder| folder.collect(&self.engine, &Actor::oncebook())).sum()
    }

    /// Does all that is due. It waits out the lease of a process that has died. A job that fails
    /// does not keep the others from being done.
    pub fn work_once(&self) -> Result<WorkReport> {
        let mut outcomes: Vec<_> =
            LONG_JOBS.iter().map(|(name, job)| (*name, job(self).map(Some))).collect();
        for job in JOBS {
            let done = Patience::during(Shift::Once).retry(|| job.run(&self.engine, Shift::Once));
            outcomes.push((job.name, done));
        }
        outcomes.extend(
            SERVICES.iter().map(|(name, service)| (*name, service(self, Shift::Once).map(Some))),
        );
        self.ledger.indexer.catch_up()?;
        Ok(WorkReport {
            jobs: outcomes
                .into_iter()
                .map(|(name, done)| Ok((name, done?)))
                .collect::<Result<_>>()?,
        })
    }

    /// Does work as it comes due, until `stop` is set. A failure is logged, and tried again.
    pub fn work(&self, stop: &AtomicBool) {
        let (engine, shift) = (&*self.engine, Shift::Until(stop));
        let repeat = |pause, work: &dyn Fn()| {
            while !shift.is_over() {
                work();
                shift.rest(pause);
            }
        };
        std::thread::scope(|threads| {
            // A long run must not keep holds from expiring.
            threads.spawn(|| {
                repeat(LONG_ROUND, &|| {
                    LONG_JOBS.iter().for_each(|(name, job)| log(name, job(self).map(Some)))
                })
            });
            for (name, service) in SERVICES {
                threads.spawn(move || {
                    repeat(LONG_ROUND, &|| log(name, service(self, shift).map(|_| None)))
                });
            }
            // The other jobs log a store that is down.
            threads.spawn(|| {
                repeat(LOOK_EVERY, &|| {
                    _ = engine.look_for_waiters().inspect_err(|_| shift.rest(ROUND))
                })
            });
            repeat(ROUND, &|| {
                JOBS.iter().for_each(|job| log(job.name, job.run(engine, shift)));
                self.ledger.indexer.keep_up();
            });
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
