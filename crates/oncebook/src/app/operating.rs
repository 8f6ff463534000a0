//! Backups, and the head that is kept outside the book.

use std::io::Write;
use std::path::{Path, PathBuf};

use oncebook_store::Location;

use super::{Book, SCHEMA};
use crate::Result;
use crate::backup::{self, Backup, RestoreOptions, Restored, TakeBackup};
use crate::book::{Actor, Call, Head};
use crate::monitors::{RunMonitors, Verification};

impl Book {
    /// Writes all of the book as it stands at one moment to a new file, without holding up writers.
    pub fn back_up(&self, actor: &Actor, path: &Path) -> Result<Backup> {
        actor.require(TakeBackup::NEEDS)?;
        backup::save_backup(&self.engine, path)
    }

    /// Like [`Book::back_up`], to a stream.
    pub fn write_backup(&self, actor: &Actor, out: impl Write) -> Result<Backup> {
        actor.require(TakeBackup::NEEDS)?;
        backup::write_backup(&self.engine, out)
    }

    /// Makes a new book from a backup of either store. It acts on no other system until [`Resume`](crate::Resume).
    pub fn restore(
        location: &Location,
        path: &Path,
        options: RestoreOptions,
        actor: &Actor,
    ) -> Result<Restored> {
        backup::restore(location, &SCHEMA, path, options, actor)
    }

    /// Makes the monitors check the chain against the head in this file, and then write the new one there.
    /// It belongs on a disk that the database's owner cannot reach.
    pub fn keep_head_in(&self, path: PathBuf) {
        *self.watch.head_file.lock() = Some(path);
    }

    /// [`RunMonitors`], against `head` or else the one that is kept in a file.
    pub fn run_monitors(&self, actor: &Actor, head: Option<Head>) -> Result<Verification> {
        let run = |head| self.execute(Call::by(actor), &RunMonitors { head });
        let verification =
            if head.is_some() { run(head) } else { self.watch.against_the_kept_head(run) }?;
        self.ledger.indexer.catch_up().map(|()| verification)
    }
}
