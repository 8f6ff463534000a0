//! Accounts, entries and balances.
//!
//! Every entry is written by [`posting::post`], and every balance is a sum of postings.

mod accounts;
mod balances;
mod checks;
mod entries;
mod file;
mod index;
mod keyless;
mod keys;
mod posting;
pub(crate) mod tables;

use std::sync::Arc;

use oncebook_core::entry::NewEntry;
use oncebook_core::refusal::Code;

pub use self::accounts::NewAccount;
pub(crate) use self::accounts::find_account;
pub use self::balances::{Account, AsOf};
pub(crate) use self::checks::check_ledger;
pub(crate) use self::entries::movements_of;
pub use self::entries::{Entry, EntryQuery, Posting};
pub use self::file::{PostOptions, PostReport, RefusedRow};
use self::index::Indexer;
pub(crate) use self::index::check_index;
use self::posting::{Outcome, Sender, Submission};
use crate::Result;
use crate::book::{Actor, Answer, Commit, Engine, Pending, Queue};

/// A book's accounts, entries and balances.
#[derive(Debug)]
pub struct Ledger {
    // Declared first, so that it has drained before the indexer stops.
    queue: Queue<(Sender, Submission), Answer<Entry>>,
    indexer: Arc<Indexer>,
    engine: Arc<Engine>,
}

impl Ledger {
    pub(crate) fn start(engine: Arc<Engine>) -> Self {
        let indexer = Arc::new(Indexer::start(engine.clone()));
        let queue = Queue::start("oncebook-writer", {
            let (engine, indexer) = (engine.clone(), indexer.clone());
            move |requests| {
                let (answers, position) =
                    engine.write(|commit| Ok((answer(commit, requests)?, commit.position())))?;
                indexer.keep_up(position);
                Ok(answers)
            }
        });
        Self { queue, indexer, engine }
    }

    /// Posts an entry once, however often it is called with the same key by an actor of the same
    /// name. A repeat returns the first entry, or the first refusal.
    pub fn post(&self, actor: &Actor, entry: NewEntry) -> Result<Entry> {
        Ok(self.submit(actor, entry).wait()?.result?)
    }

    /// Like [`Ledger::post`], without waiting. Entries that wait together share one commit.
    pub fn submit(&self, actor: &Actor, entry: NewEntry) -> Pending<Answer<Entry>> {
        let form = match entry.key.is_empty() {
            true => Err(Code::KeyMissing
                .because("the entry has no key; give it one that a retry would repeat")),
            false => entry.check_form(),
        };
        match form {
            Ok(()) => self.queue.submit((Sender::caller(actor), Submission::new(entry))),
            Err(refusal) => Pending::ready(Ok(Answer { result: Err(refusal), replayed: false })),
        }
    }

    /// Builds the read index again from the journal.
    pub fn reindex(&self) -> Result<()> {
        self.indexer.rebuild()
    }
}

fn answer(
    commit: &mut Commit<'_>,
    requests: &[(Sender, Submission)],
) -> Result<Vec<Answer<Entry>>> {
    let requests: Vec<_> =
        requests.iter().map(|(sender, submission)| (sender, submission)).collect();
    let outcomes = posting::post(commit, &requests)?.outcomes;
    let repeated = outcomes.iter().filter_map(|outcome| {
        if let Outcome::Repeat(position) = outcome { Some(*position) } else { None }
    });
    let earlier = entries::load(&mut commit.sql, commit.settings, repeated)?;
    let answer = |(outcome, (sender, submission)): (Outcome, &(&Sender, &Submission))| match outcome
    {
        Outcome::Posted(receipt) => Answer {
            result: Ok(Entry::just_posted(commit, &sender.actor, &submission.entry, &receipt)),
            replayed: false,
        },
        Outcome::Repeat(position) => {
            Answer { result: Ok(earlier[&position].clone()), replayed: true }
        }
        Outcome::Refused { refusal, replayed } => Answer { result: Err(refusal), replayed },
    };
    Ok(outcomes.into_iter().zip(&requests).map(answer).collect())
}
