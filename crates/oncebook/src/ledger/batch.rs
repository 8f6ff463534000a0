//! A caller's entries: one at a time through the queue, or many in one commit.

use oncebook_core::controls::{ControlTotals, Tally};
use oncebook_core::entry::NewEntry;
use oncebook_core::refusal::{Code, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::posting::{self, Outcome, POST_ENTRY, Sender, Submission};
use super::{Entry, Ledger, entries};
use crate::Result;
use crate::book::{Actor, Answer, Authority, Command, Commit, Pending, Permission, Role};

pub const MAX_BATCH_ENTRIES: usize = 10_000;

/// Entries that are posted in one commit, each under its own key.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// An item that could not be read keeps its place, as its refusal.
    pub entries: Vec<Result<NewEntry, Refusal>>,
    /// If any item is refused, post none.
    pub atomic: bool,
    pub control: ControlTotals,
    pub dry_run: bool,
}

/// Post one entry under its own key. This is its form in a proposal.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct PostEntry(pub NewEntry);

impl Command for PostEntry {
    const OPERATION: &'static str = POST_ENTRY;
    const NEEDS: Permission = Role::Poster.on_its_accounts();
    type Reply = Entry;

    fn check_form(&self) -> Result<(), Refusal> {
        check_keyed(&self.0)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Entry> {
        post_one(commit, &Sender::caller(by), &Submission::new(self.0.clone()))
    }

    fn effect(entry: &Entry) -> Json {
        entry.effect()
    }
}

impl Ledger {
    pub fn submit(
        &self,
        actor: &Actor,
        entry: NewEntry,
        waits_for_room: bool,
    ) -> Pending<Answer<Entry>> {
        if let Err(refusal) = actor.require(PostEntry::NEEDS).and_then(|()| check_keyed(&entry)) {
            return Pending::ready(Ok(Answer::fresh(Err(refusal))));
        }
        let request = (Sender::caller(Authority::of(actor)), Submission::new(entry));
        if waits_for_room { self.queue.submit(request) } else { self.queue.try_submit(request) }
    }

    pub fn post_batch(
        &self,
        actor: &Actor,
        Batch { entries, atomic, control, dry_run }: Batch,
    ) -> Result<Vec<Answer<Entry>>> {
        actor.require(PostEntry::NEEDS)?;
        if entries.len() > MAX_BATCH_ENTRIES {
            return Err(Code::TooLarge
                .because(format!("a batch has at most {MAX_BATCH_ENTRIES} entries; split it"))
                .into());
        }
        let mut tally = Tally::default();
        entries.iter().for_each(|entry| count(&mut tally, entry.as_ref().ok()));
        check_controls(control, &tally)?;

        let sender = Sender::caller(Authority::of(actor));
        let items: Vec<Result<Submission, Refusal>> = entries
            .into_iter()
            .map(|entry| {
                entry.and_then(|entry| check_keyed(&entry).map(|()| Submission::new(entry)))
            })
            .collect();
        let requests: Vec<_> =
            items.iter().flatten().map(|submission| (&sender, submission)).collect();
        let is_aborted = |answers: &Vec<Answer<Entry>>| {
            atomic && answers.iter().any(|answer| answer.result.is_err())
        };
        let (mut answers, began_at) = self.engine.write(|commit| {
            commit.check_token(actor)?;
            let began_at = commit.position();
            let post = |commit: &mut Commit<'_>| {
                let mut answers = answer(commit, &requests)?.into_iter();
                let in_place = |item: &Result<_, Refusal>| {
                    item.as_ref().map_or_else(
                        |refusal| Some(Answer::fresh(Err(refusal.clone()))),
                        |_| answers.next(),
                    )
                };
                Ok(items.iter().filter_map(in_place).collect())
            };
            Ok((commit.undo_if(post, |answers| dry_run || is_aborted(answers))?, began_at))
        })?;
        if is_aborted(&answers) {
            let undone = answers.iter_mut().filter(|answer| {
                answer.result.as_ref().is_ok_and(|entry| entry.position > began_at)
            });
            undone.for_each(|answer| {
                *answer = Answer::fresh(Err(Code::BatchAborted
                    .because("another entry of the atomic batch was refused, so none was posted")))
            });
        }
        self.indexer.keep_up();
        Ok(answers)
    }
}

/// `None` stands for an entry that cannot be read.
pub(super) fn count(tally: &mut Tally, entry: Option<&NewEntry>) {
    tally.add(entry.and_then(NewEntry::stated_debits), entry.map_or("", |entry| &entry.reference));
}

pub(super) fn check_controls(stated: ControlTotals, found: &Tally) -> Result<(), Refusal> {
    match stated.mismatches(found).join("; ") {
        none if none.is_empty() => Ok(()),
        detail => Err(Code::ControlTotalsMismatch.because(format!("{detail}; nothing was posted"))),
    }
}

fn check_keyed(entry: &NewEntry) -> Result<(), Refusal> {
    if entry.key.is_empty() {
        return Err(
            Code::KeyMissing.because("the entry has no key; give it one that a retry would repeat")
        );
    }
    entry.check_form()
}

pub(super) fn post_one(
    commit: &mut Commit<'_>,
    sender: &Sender,
    submission: &Submission,
) -> Result<Entry> {
    Ok(answer(commit, &[(sender, submission)])?.remove(0).result?)
}

/// Posts, and gives each request its entry or its refusal.
pub(super) fn answer(
    commit: &mut Commit<'_>,
    requests: &[(&Sender, &Submission)],
) -> Result<Vec<Answer<Entry>>> {
    let outcomes = posting::post(commit, requests)?.outcomes;
    let repeated = outcomes.iter().filter_map(|outcome| {
        if let Outcome::Repeat(position) = outcome { Some(*position) } else { None }
    });
    let earlier = entries::load(&mut commit.sql, commit.settings, repeated)?;
    let answer = |(outcome, (sender, submission)): (Outcome, &(&Sender, &Submission))| match outcome
    {
        Outcome::Posted(receipt) => {
            Answer::fresh(Ok(Entry::just_posted(commit, &sender.actor, &submission.entry, receipt)))
        }
        Outcome::Repeat(position) if earlier[&position].is_visible_to(&sender.actor) => {
            Answer { result: Ok(earlier[&position].clone()), replayed: true }
        }
        Outcome::Repeat(_) => Answer::fresh(Err(Code::Forbidden
            .because("the token does not reach the accounts of the entry under this key"))),
        Outcome::Refused { refusal, replayed } => Answer { result: Err(refusal), replayed },
    };
    Ok(outcomes.into_iter().zip(requests).map(answer).collect())
}
