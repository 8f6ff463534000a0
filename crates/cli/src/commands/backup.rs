use std::path::PathBuf;

use clap::Args;
use oncebook::{Book, RestoreOptions};

use crate::failure::{Outcome, Status};
use crate::options::{Global, Once};
use crate::output::count;

/// Write the whole book to a new file, which either store can restore; writers go on meanwhile
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook backup book-2027-01-04.backup")]
pub struct Backup {
    file: PathBuf,
}

/// Fill a new book from a backup, and verify it; it starts with payments and deliveries paused
#[derive(Debug, Args)]
#[command(
    after_help = "Example: oncebook restore book-2027-01-04.backup --db postgres://localhost/books"
)]
pub struct Restore {
    file: PathBuf,
    /// Restore a book that was not sound when it was backed up
    #[arg(long)]
    accept_violations: bool,
}

/// Let a restored book send payments and events again
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook resume")]
pub struct Resume {
    /// For a book that was stopped before its backup; it needs approval
    #[arg(long, requires = "reason")]
    without_statements: bool,
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    once: Once,
}

impl Backup {
    pub fn run(self, global: &Global) -> Outcome {
        let session = global.session_without_config()?;
        let backup = session.book.back_up(&session.actor, &self.file)?;
        global.show(&backup, |out| {
            writeln!(out, "Wrote {}\nHead {}", self.file.display(), backup.head)
        })?;
        Ok(Status::Clean)
    }
}

impl Restore {
    pub fn run(self, global: &Global) -> Outcome {
        let options = RestoreOptions { accept_violations: self.accept_violations };
        let restored =
            Book::restore(&global.location()?, &self.file, options, &global.claimed_actor()?)?;
        global.show(&restored, |out| {
            let verdict = if restored.violations.is_empty() {
                "verified".into()
            } else {
                count(restored.violations.len() as u64, "violation")
            };
            writeln!(
                out,
                "Restored {}, {verdict}; the backup is of {}",
                count(restored.entries, "entry"),
                restored.backed_up_at
            )?;
            if restored.unknown_runs + restored.canceled_runs > 0 {
                writeln!(
                    out,
                    "Runs: {} now unknown, {} canceled",
                    restored.unknown_runs, restored.canceled_runs
                )?;
            }
            writeln!(
                out,
                "Payments, sagas, inboxes and deliveries are paused until `oncebook resume`"
            )
        })?;
        Ok(Status::NeedsPerson)
    }
}

impl Resume {
    pub fn run(self, global: &Global) -> Outcome {
        let resume = oncebook::Resume {
            without_statements: self.without_statements,
            reason: self.reason.unwrap_or_default(),
        };
        global.session()?.run_or_propose(&self.once, resume)
    }
}
