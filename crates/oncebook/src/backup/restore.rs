//! Fills a new book from a backup. It is one transaction, which commits only once the book has been verified.

use std::path::Path;

use jiff::Timestamp;
use oncebook_core::refusal::Code;
use oncebook_core::wire::Strict;
use oncebook_store::{Connection, Error as StoreError, Location, tables_of};
use serde::Serialize;
use serde_json::json;

use super::file;
use crate::book::pause::Pause;
use crate::book::{Actor, Authority, Engine, Head, Schema, Settings, Violation};
use crate::datasets::rebuild_view_definitions;
use crate::ledger::rereadable;
use crate::monitors::check_whole;
use crate::payments::doubt_unfinished;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct RestoreOptions {
    /// Restore a book that was not sound when it was backed up.
    pub accept_violations: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Restored {
    #[serde(with = "Strict::<Timestamp>")]
    pub backed_up_at: Timestamp,
    /// Of the backup.
    pub head: Head,
    pub entries: u64,
    /// Those that were on their way, and may have been paid since.
    pub unknown_runs: u64,
    /// Drafts, which may have been approved since.
    pub canceled_runs: u64,
    pub violations: Vec<Violation>,
}

pub(crate) fn restore(
    location: &Location,
    schema: &'static Schema,
    path: &Path,
    options: RestoreOptions,
    actor: &Actor,
) -> Result<Restored> {
    let opened = rereadable(path).map_err(Into::into).and_then(file::open);
    let (backup, mut rows) = opened.map_err(|malformed| Error::in_file(path, malformed))?;
    let known = schema.format();
    let its_own = schema
        .migrations
        .get(..backup.format as usize)
        .ok_or(StoreError::NewerBook { found: backup.format, known })?;
    let occupied = || {
        Error::from(
            Code::WrongState
                .because(format!("there is already a book at {location}; restore into a new one")),
        )
    };
    let mut connection = Connection::create(location)?;
    if connection.format()? != 0 {
        return Err(occupied());
    }
    let mut restored = None;
    connection.migrate(its_own, |mut sql, _| {
        sql.load(tables_of(its_own), &mut rows)?;
        sql.apply_migrations(schema.migrations, backup.format)?;
        sql.execute("DELETE FROM lease", &[])?;
        rebuild_view_definitions(&mut sql)?;
        let settings = Settings::read(&mut sql)?;
        let (violations, entries) = check_whole(&mut sql, schema, &settings)?;
        if let Some(first) = violations.0.first().filter(|_| !options.accept_violations) {
            let detail = format!("the backup is of a book that is not sound: {}; to restore it as it is, accept violations", first.detail);
            return Err(Code::WrongState.because(detail).into());
        }
        Engine::begin_epoch(sql, schema, settings, |commit| {
            commit.audit(Authority::of(actor), "book.restored", &json!({"backed_up_at": backup.taken_at, "head": backup.head}))?;
            let earlier = Pause::of(&mut commit.sql)?.filter(|earlier| !earlier.has_ended);
            let (backed_up_at, kept_to) = earlier.map_or((backup.taken_at, backup.head.position), |earlier| (earlier.backed_up_at, earlier.kept_to));
            Pause { backed_up_at, restored_at: commit.now, kept_to, position: commit.position(), has_ended: false }.save(commit)?;
            let [unknown_runs, canceled_runs] = doubt_unfinished(commit, Authority::of(actor))?;
            restored = Some(Restored { backed_up_at: backup.taken_at, head: backup.head, entries, unknown_runs, canceled_runs, violations: violations.0 });
            Ok(())
        })
    })?;
    restored.ok_or_else(occupied)
}
