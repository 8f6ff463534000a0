//! Runs the monitors on schedule, in one process at a time.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use oncebook_store::{Transaction, values};
use parking_lot::Mutex;

use super::Verification;
use super::pass::{INTEGRITY, Pass};
use super::status::keep_figures;
use crate::book::lease::Lease;
use crate::book::{Engine, Head, clock};
use crate::ledger::TwinSweep;
use crate::{Error, Result};

pub(super) const CYCLE: SignedDuration = SignedDuration::from_secs(60);

/// What a process keeps between passes.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    twins: Mutex<TwinSweep>,
    pub head_file: Mutex<Option<PathBuf>>,
}

fn is_due(sql: &mut Transaction<'_>) -> Result<bool> {
    let ran_at =
        sql.one("SELECT ran_at FROM monitor_run WHERE name = ?1", &values![INTEGRITY], |row| {
            row.get::<Timestamp>(0)
        })?;
    let now = clock::now(sql)?;
    Ok(ran_at.is_none_or(|then| then + CYCLE <= now))
}

impl Watch {
    /// Returns how much a pass has found, if one was due.
    pub fn run_if_due(&self, engine: &Engine) -> Result<u64> {
        if !engine.read(is_due)? {
            return Ok(0);
        }
        let found = Lease::on("monitors").hold(engine, || {
            // If the pass fails, the next must meet the same entries again.
            let mut twins = std::mem::take(&mut *self.twins.lock());
            let verification = self.against_the_kept_head(|kept| {
                let pass = Pass::as_due(engine, kept, &mut twins)?;
                engine.write(|commit| pass.record(commit)).map(|()| pass.verification)
            })?;
            *self.twins.lock() = twins;
            keep_figures(engine)
                .map(|()| (verification.violations.len() + verification.findings.len()) as u64)
        });
        Ok(found?.unwrap_or(0))
    }

    /// Gives `verify` the head in the file, and replaces it only by one that follows from it.
    pub fn against_the_kept_head(
        &self,
        verify: impl FnOnce(Option<Head>) -> Result<Verification>,
    ) -> Result<Verification> {
        let Some(path) = &self.head_file.lock().clone() else { return verify(None) };
        let kept = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            text => Some(text.map_err(|error| Error::in_file(path, error))?.parse()?),
        };
        let verification = verify(kept)?;
        if Some(verification.head) != kept
            && !verification
                .violations
                .iter()
                .any(|violation| ["head", "chain"].contains(&violation.check.as_str()))
        {
            replace(path, verification.head).map_err(|error| {
                Error::outside(format!("{} cannot be written: {error}", path.display()))
            })?;
        }
        Ok(verification)
    }
}

fn replace(path: &Path, head: Head) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
    writeln!(file, "{head}").and_then(|()| file.as_file().sync_all())?;
    Ok(file.persist(path).map(drop)?)
}
