//! The one function that posts: it reads in bulk, decides in memory, and writes in bulk.

use jiff::civil::Date;
use oncebook_core::entry::{Fingerprint, NewEntry};
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::posting::{Effect, check_currency};
use oncebook_core::refusal::Refusal;
use oncebook_core::rules::Control;
use oncebook_store::{Rows, Value, values};
use serde_json::json;
use smallvec::SmallVec;

use super::admission::{Admitted, decide};
use super::entries::{self, Details};
use super::keys::{Keys, Use};
use super::periods::closed_through;
use super::states::Accounts;
use super::tables::{ENTRY, POSTING, first_posting_id};
use crate::book::keys::{Scope, StoredAnswer, key_reused, store_answers};
use crate::book::{Actor, Authority, Commit, to_json};
use crate::rules::Rules;
use crate::{Error, Result};

/// The operation under which a caller's entries keep their keys, alone or in a batch.
pub(super) const POST_ENTRY: &str = "entry.post";

/// Who posts, and on what terms.
#[derive(Clone, Debug)]
pub(super) struct Sender {
    pub actor: Actor,
    pub approver: Option<Actor>,
    pub scope: Scope,
    /// The control that applies if a person posts alone.
    pub control: Control,
    pub opens_accounts: bool,
    /// Whether its entries may be effective on days that an opening balance covers.
    pub may_precede_opening: bool,
    /// For an account that is opened by an entry that names no currency.
    pub currency: Option<CurrencyCode>,
}

#[derive(Debug)]
pub(super) struct Submission {
    pub entry: NewEntry,
    pub fingerprint: Fingerprint,
    /// The key was made from the entry, so finding it is proof enough of a repeat.
    pub key_is_derived: bool,
    /// What it is linked to.
    pub details: Option<Box<Details>>,
}

#[derive(Debug)]
pub(super) enum Outcome {
    Posted(Receipt),
    /// With the position of the first entry.
    Repeat(i64),
    Refused {
        refusal: Refusal,
        replayed: bool,
    },
}

/// What posting adds to a request.
#[derive(Debug)]
pub(super) struct Receipt {
    pub position: i64,
    pub effective_on: Date,
    /// For an entry that is effective in a closed period, the first day of the open one.
    pub booked_on: Option<Date>,
    pub legs: SmallVec<[Leg; 2]>,
    /// The entry with its postings spelled out, unless the request was plain.
    pub composed: Option<Box<NewEntry>>,
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Leg {
    pub account_id: i64,
    pub amount_minor: i64,
    pub currency: Currency,
    pub version: i64,
}

#[derive(Debug, Default)]
pub(super) struct Posted {
    /// One for each request, in order.
    pub outcomes: Vec<Outcome>,
    pub accounts_opened: u64,
}

/// What holds for every entry of a commit.
struct Context<'a> {
    rules: &'a Rules,
    business_date: Date,
    closed_through: Option<Date>,
}

impl Sender {
    pub fn new(by: Authority<'_>, scope: Scope) -> Self {
        let (actor, approver) = (by.actor.clone(), by.approver.cloned());
        Self {
            actor,
            approver,
            scope,
            control: Control::ManualEntries,
            opens_accounts: false,
            may_precede_opening: false,
            currency: None,
        }
    }

    pub fn caller(by: Authority<'_>) -> Self {
        Self::new(by, Scope::of_caller(by.actor, POST_ENTRY))
    }

    pub fn check_approved(&self, rules: &Rules) -> Result<(), Refusal> {
        let what = if self.control == Control::Reversals {
            "a person's reversal"
        } else {
            "a person's entry"
        };
        rules.check_person(
            Authority { actor: &self.actor, approver: self.approver.as_ref() },
            self.control,
            what,
        )
    }
}

impl Submission {
    /// The entry's form must have been checked.
    pub fn new(entry: NewEntry) -> Self {
        Self { fingerprint: entry.fingerprint(), entry, key_is_derived: false, details: None }
    }
}

impl Outcome {
    pub fn refused(refusal: Refusal) -> Self {
        Self::Refused { refusal, replayed: false }
    }
}

/// Decides the requests in order. One that is refused leaves no trace on the others.
pub(super) fn post(commit: &mut Commit<'_>, requests: &[(&Sender, &Submission)]) -> Result<Posted> {
    let mut keys = Keys::read(
        commit,
        requests.iter().map(|(sender, submission)| (&sender.scope, submission.entry.key.as_str())),
    )?;
    let rules = Rules::of(commit)?;
    let context = Context {
        business_date: rules.business_date(commit.settings, commit.now),
        closed_through: closed_through(commit)?,
        rules: &rules,
    };
    let mut posted = Posted { outcomes: Vec::with_capacity(requests.len()), accounts_opened: 0 };
    let (mut reused, mut newly_refused) = (Vec::new(), Vec::new());

    let names = requests
        .iter()
        .flat_map(|(_, submission)| &submission.entry.postings)
        .map(|posting| &posting.account);
    Accounts::using(commit, names, |commit, accounts, mut slots| {
        for (at, &(sender, submission)) in requests.iter().enumerate() {
            let Submission { entry, fingerprint, key_is_derived, .. } = submission;
            let slots = slots.split_off(..entry.postings.len()).expect("each posting has a slot");
            let is_allowed = Error::split(commit.check_token(&sender.actor))?
                .and_then(|()| check_reach(sender, submission));
            let earlier = keys.of(at);
            posted.outcomes.push(match (is_allowed, &*earlier) {
                (Err(refusal), _) => Outcome::refused(refusal),
                (_, Use::Posted { position, fingerprint: first }) => {
                    if first != fingerprint && !key_is_derived {
                        reused.push((at, *position, *first));
                    }
                    repeat(entry, *position, accounts)
                }
                (_, Use::Refused(stored)) => {
                    let answer = stored.replay(&sender.actor, &entry.key, *fingerprint, entry)?;
                    Outcome::Refused {
                        refusal: answer.result.expect_err("only refusals are kept apart"),
                        replayed: answer.replayed,
                    }
                }
                (_, Use::Never) => match Error::split(context.add(
                    commit,
                    accounts,
                    sender,
                    submission,
                    slots,
                    &mut posted.accounts_opened,
                ))? {
                    Ok(receipt) => {
                        *earlier =
                            Use::Posted { position: receipt.position, fingerprint: *fingerprint };
                        Outcome::Posted(receipt)
                    }
                    Err(refusal) => {
                        if sender.scope.replays_refusals && refusal.code.is_decision() {
                            *earlier = Use::Refused(
                                StoredAnswer {
                                    fingerprint: *fingerprint,
                                    request: to_json(entry),
                                    outcome: Err(refusal.clone()),
                                    reach: sender.actor.identity().accounts.clone(),
                                }
                                .into(),
                            );
                            newly_refused.push((at, &sender.scope, entry.key.as_str()));
                        }
                        Outcome::refused(refusal)
                    }
                },
            });
        }
        Ok(())
    })?;

    write_journal(commit, requests, &posted.outcomes)?;
    let refusals = newly_refused
        .into_iter()
        .filter_map(|(at, scope, key)| Some((scope, key, keys.refusal(at)?)));
    store_answers(commit, &refusals.collect::<Vec<_>>())?;
    let repeats =
        posted.outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Repeat(_))).count();
    commit.count_repeats(repeats.saturating_sub(reused.len()) as u64)?;
    // Only now, since the first entry under a reused key may be one of this batch.
    let firsts = entries::load(
        &mut commit.sql,
        commit.settings,
        reused.iter().map(|(_, position, _)| *position),
    )?;
    for (at, position, fingerprint) in reused {
        let second = &requests[at].1.entry;
        posted.outcomes[at] = Outcome::refused(key_reused(
            &second.key,
            &json!(firsts[&position].as_request(fingerprint, second)),
            &json!(second),
        ));
    }
    Ok(posted)
}

/// An entry that the book made from a hold or from another entry was checked as that one was found.
fn check_reach(sender: &Sender, submission: &Submission) -> Result<(), Refusal> {
    let mut postings = submission.entry.postings.iter().filter(|_| submission.details.is_none());
    postings.try_for_each(|posting| sender.actor.check_account(&posting.account))
}

/// The fingerprint leaves out stated currencies, so they are checked even for a repeat.
fn repeat(entry: &NewEntry, position: i64, accounts: &Accounts) -> Outcome {
    let checked = entry.postings.iter().try_for_each(|posting| {
        accounts
            .slot(&posting.account)
            .map_or(Ok(()), |slot| check_currency(posting, &accounts[slot]))
    });
    checked.map_or_else(Outcome::refused, |()| Outcome::Repeat(position))
}

impl Context<'_> {
    fn add(
        &self,
        commit: &mut Commit<'_>,
        accounts: &mut Accounts,
        sender: &Sender,
        submission: &Submission,
        slots: &[Option<usize>],
        opened: &mut u64,
    ) -> Result<Receipt> {
        sender.check_approved(self.rules)?;
        let request = &submission.entry;
        // An adjustment is a correction in plain sight, and today's entries are no old history.
        let backdated_to = request.effective_on.filter(|day| {
            *day < self.business_date
                && Some(*day) > self.closed_through
                && !sender.may_precede_opening
        });
        let Admitted { composed, moves, accounts_opened } = decide(
            commit,
            accounts,
            self.rules,
            sender,
            (request, slots),
            if submission.details.as_ref().is_some_and(|details| details.is_fact) {
                Effect::Record
            } else {
                Effect::Post
            },
            backdated_to,
        )?;
        *opened += accounts_opened as u64;

        let mut details = submission.details.clone();
        if request.has_instructions() {
            let details = details.get_or_insert_default();
            (details.request, details.exchange) =
                (Some(request.clone()), composed.as_ref().and_then(|composed| composed.1));
        }
        if let Some(approver) = &sender.approver {
            details.get_or_insert_default().approved_by = Some(approver.name().into());
        }
        let leg = |(slot, amount_minor): (usize, i64)| {
            let account = accounts.change(slot);
            // The rule has bounded the balance after the whole entry, not after each posting.
            account.balance_minor = account.balance_minor.wrapping_add(amount_minor);
            account.version += 1;
            Leg {
                account_id: account.id,
                amount_minor,
                currency: account.currency,
                version: account.version,
            }
        };
        let effective_on = request.effective_on.unwrap_or(self.business_date);
        Ok(Receipt {
            position: commit.take_position(),
            effective_on,
            booked_on: self
                .closed_through
                .filter(|end| effective_on <= *end)
                .and_then(|end| end.tomorrow().ok()),
            legs: moves.into_iter().map(leg).collect(),
            composed: composed.map(|composed| composed.0.into()),
            details,
        })
    }
}

fn write_journal(
    commit: &mut Commit<'_>,
    requests: &[(&Sender, &Submission)],
    outcomes: &[Outcome],
) -> Result<()> {
    let posted = requests.iter().zip(outcomes).filter_map(|(request, outcome)| {
        if let Outcome::Posted(receipt) = outcome { Some((request, receipt)) } else { None }
    });
    let texts: Vec<[Option<String>; 2]> = (posted.clone())
        .map(|((_, Submission { entry, .. }), receipt)| {
            [
                (!entry.metadata.is_empty()).then(|| to_json(&entry.metadata)),
                receipt.details.as_ref().map(to_json),
            ]
        })
        .collect();
    let (mut entries, mut postings) =
        (Rows::with_capacity(&ENTRY, texts.len()), Rows::with_capacity(&POSTING, texts.len() * 2));
    let mut last_sender: Option<(&Sender, i64, i64)> = None;
    for ((&(sender, submission), receipt), [metadata, details]) in posted.zip(&texts) {
        let (_, scope_id, actor_id) = match last_sender {
            Some(ids) if std::ptr::eq(ids.0, sender) => ids,
            _ => *last_sender.insert((
                sender,
                commit.scope_id(&sender.scope)?,
                commit.actor_id(&sender.actor)?,
            )),
        };
        let (entry, position) =
            (receipt.composed.as_deref().unwrap_or(&submission.entry), receipt.position);
        entries.push(values![
            position,
            scope_id,
            entry.key.as_str(),
            &submission.fingerprint[..],
            actor_id,
            receipt.effective_on,
            receipt.booked_on,
            commit.today,
            commit.now,
            Value::unless_empty(&entry.reference),
            Value::unless_empty(&entry.description),
            metadata.as_deref(),
            details.as_deref(),
        ]);
        for (leg, id) in receipt.legs.iter().zip(first_posting_id(position)..) {
            postings.push(values![id, position, leg.account_id, leg.amount_minor, leg.version]);
        }
    }
    commit.append(&entries)?;
    commit.append(&postings)
}
