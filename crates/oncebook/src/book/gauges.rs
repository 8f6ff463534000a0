//! What the write path counts.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::Serialize;

use super::Commit;
use crate::Result;

const BOUNDS_MICROS: [u64; 9] =
    [500, 1000, 2500, 5000, 10_000, 25_000, 100_000, 1_000_000, 10_000_000];

#[derive(Debug, Default)]
pub(crate) struct Stopwatch {
    /// The last is for what is beyond all bounds.
    counts: [AtomicU64; BOUNDS_MICROS.len() + 1],
    micros: AtomicU64,
}

/// How long this process's commits have taken, with the wait for the book's lock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct CommitTimes {
    pub count: u64,
    pub total_micros: u64,
    /// Each bound in microseconds, with how many were within it.
    pub within: Vec<(u64, u64)>,
}

impl Stopwatch {
    pub fn note(&self, time: Duration) {
        let micros = time.as_micros() as u64;
        self.counts[BOUNDS_MICROS.partition_point(|bound| *bound < micros)]
            .fetch_add(1, Ordering::Relaxed);
        self.micros.fetch_add(micros, Ordering::Relaxed);
    }

    pub fn read(&self) -> CommitTimes {
        let mut count = 0;
        let sums = self.counts.each_ref().map(|own| {
            count += own.load(Ordering::Relaxed);
            count
        });
        CommitTimes {
            count,
            total_micros: self.micros.load(Ordering::Relaxed),
            within: BOUNDS_MICROS.into_iter().zip(sums).collect(),
        }
    }
}

impl Commit<'_> {
    /// Requests, rows and messages that came again, and had no second effect.
    pub(crate) fn count_repeats(&mut self, count: u64) -> Result<()> {
        if count > 0 {
            self.sql.execute("UPDATE head SET repeats = repeats + ?1", &values![count as i64])?;
        }
        Ok(())
    }
}

pub(crate) fn repeats(sql: &mut Transaction<'_>) -> Result<u64> {
    Ok(sql.number("SELECT repeats FROM head", &[])?.unwrap_or(0) as u64)
}
