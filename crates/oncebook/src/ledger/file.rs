//! Posting a file: once through for form, then again in batches that a rerun resumes.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, check_name};
use oncebook_formats::entries::EntryFile;
use oncebook_formats::{Malformed, ReadOptions};
use oncebook_store::Error as StoreError;
use serde::Serialize;

use super::Ledger;
use super::keyless::KeylessRows;
use super::posting::{self, Outcome, Sender, Submission};
use crate::book::Actor;
use crate::book::keys::Scope;
use crate::{Error, Result};

/// A batch closes at this many postings, where a hundred bytes of text count as one more.
const BATCH_WEIGHT: usize = 32_768;

#[derive(Clone, Debug)]
pub struct PostOptions {
    /// The scope of the file's keys: the system that made it, whoever loads it under whatever name.
    pub source: String,
    /// Open the accounts that do not exist.
    pub open_accounts: bool,
    /// Take keyless rows that the source has already posted for repeats, although others are new.
    pub allow_overlap: bool,
    pub read: ReadOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PostReport {
    pub posted: u64,
    pub repeats: u64,
    pub refused: u64,
    pub accounts_opened: u64,
    /// The headers of columns that were not read.
    pub unused_columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RefusedRow {
    pub line: u64,
    pub key: Text,
    #[serde(flatten)]
    pub refusal: Refusal,
}

/// Each entry with its line.
type Batch = Vec<(u64, Submission)>;

impl Default for PostOptions {
    fn default() -> Self {
        Self {
            source: "default".into(),
            open_accounts: false,
            allow_overlap: false,
            read: ReadOptions::default(),
        }
    }
}

impl Ledger {
    /// Posts a CSV or JSON Lines file. If any line is malformed, nothing is written. A row that the
    /// ledger refuses goes to `on_refusal`, and the rest go on. After any failure, run it again.
    pub fn post_file(
        &self,
        actor: &Actor,
        path: &Path,
        options: &PostOptions,
        mut on_refusal: impl FnMut(RefusedRow),
    ) -> Result<PostReport> {
        check_name("the source", &options.source)?;
        let in_file = |malformed| Error::in_file(path, malformed);
        let input = rereadable(path).map_err(|error| in_file(error.into()))?;
        let mut file = EntryFile::open(input, &options.read).map_err(in_file)?;
        let keyless = file.check(KeylessRows::count).map_err(in_file)?;

        let sender = Sender {
            actor: actor.clone(),
            scope: Scope {
                caller: options.source.as_str().into(),
                operation: "file",
                replays_refusals: false,
            },
            opens_accounts: options.open_accounts,
            currency: options.read.currency,
        };
        let mut admission =
            self.engine.read(|sql| keyless.judge(sql, &sender.scope, options.allow_overlap))?;
        let mut report =
            PostReport { unused_columns: file.unused_columns(), ..PostReport::default() };

        let reread = std::thread::scope(|threads| {
            let (batches, ready) = sync_channel(1);
            let reader = threads.spawn(|| read_batches(file, keyless, batches));
            for batch in ready {
                let requests: Vec<_> =
                    batch.iter().map(|(_, submission)| (&sender, submission)).collect();
                let (posted, position) = self.engine.write(|commit| {
                    let began_at = commit.position();
                    let mut posted = posting::post(commit, &requests)?;
                    admission.review(commit, &sender, began_at, &batch, &mut posted.outcomes)?;
                    Ok((posted, commit.position()))
                })?;
                self.indexer.keep_up_in_bulk(position);
                report.accounts_opened += posted.accounts_opened;
                for ((line, submission), outcome) in batch.iter().zip(posted.outcomes) {
                    if let Some(refusal) = report.count(outcome, options) {
                        on_refusal(RefusedRow {
                            line: *line,
                            key: submission.entry.key.clone(),
                            refusal,
                        });
                    }
                }
            }
            Ok::<_, Error>(reader.join().expect("the reader does not panic"))
        })?;
        // Not `Malformed`, which promises that nothing was written.
        reread.map_err(|malformed| {
            let faults = malformed.describe(&path.display().to_string());
            StoreError::Failed(format!(
                "the file changed while it was being posted; post it again\n{faults}"
            ))
        })?;
        self.indexer.catch_up()?;
        Ok(report)
    }
}

impl PostReport {
    fn count(&mut self, outcome: Outcome, options: &PostOptions) -> Option<Refusal> {
        match outcome {
            Outcome::Posted(_) => self.posted += 1,
            Outcome::Repeat(_) => self.repeats += 1,
            Outcome::Refused { mut refusal, .. } => {
                self.refused += 1;
                if refusal.code == Code::AccountNotFound && !options.open_accounts {
                    refusal.detail.push_str(", or pass --open-accounts");
                }
                return Some(refusal);
            }
        }
        None
    }
}

/// A pipe can be read only once, so it is copied first.
fn rereadable(path: &Path) -> std::io::Result<File> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    std::io::copy(&mut file, &mut copy)?;
    Ok(copy)
}

/// Parses and hashes on its own thread while the writer commits.
fn read_batches(
    mut file: EntryFile<File>,
    keyless: KeylessRows,
    batches: SyncSender<Batch>,
) -> Result<(), Malformed> {
    let mut keys = keyless.into_keys();
    let (mut batch, mut weight) = (Batch::new(), 0);
    file.read(|line, entry| {
        let metadata_bytes: usize =
            entry.metadata.iter().map(|(name, value)| 50 + name.len() + value.len()).sum();
        weight += entry.postings.len() + (entry.description.len() + metadata_bytes) / 100;
        batch.push((line, keys.submission(entry)));
        if weight < BATCH_WEIGHT {
            return ControlFlow::Continue(());
        }
        weight = 0;
        let next = Batch::with_capacity(batch.len());
        match batches.send(std::mem::replace(&mut batch, next)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    })?;
    if !batch.is_empty() {
        // The writer is gone only if it failed, and it reports that itself.
        let _ = batches.send(batch);
    }
    Ok(())
}
