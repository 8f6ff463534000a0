//! The one function that posts: it reads in bulk, decides in memory, and writes in bulk.

use std::collections::hash_map::Entry as Slot;

use foldhash::HashMap;
use oncebook_core::entry::{Fingerprint, NewEntry};
use oncebook_core::money::Currency;
use oncebook_core::posting::{AccountState, admit, check_currency};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_store::{Rows, Value, values};
use serde_json::json;
use smallvec::SmallVec;

use super::accounts::{Accounts, NewAccount, no_such_account};
use super::entries;
use super::keys::{Keys, Use};
use super::tables::{ENTRY, POSTING, first_posting_id};
use crate::Result;
use crate::book::keys::{Scope, StoredRefusal, key_reused, store_refusals};
use crate::book::{Actor, Commit, from_json, to_json};

/// Who posts, and on what terms.
#[derive(Clone, Debug)]
pub(super) struct Sender {
    pub actor: Actor,
    pub scope: Scope,
    pub opens_accounts: bool,
    /// For an account that is opened by an entry that names no currency.
    pub currency: Option<Currency>,
}

#[derive(Debug)]
pub(super) struct Submission {
    pub entry: NewEntry,
    pub fingerprint: Fingerprint,
    /// The key was made from the entry, so finding it is proof enough of a repeat.
    pub key_is_derived: bool,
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
    pub legs: SmallVec<[Leg; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Leg {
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

/// The rows that a batch will write.
struct Journal<'a> {
    entries: Rows<'a>,
    postings: Rows<'a>,
    accounts_opened: u64,
}

impl Sender {
    pub fn caller(actor: &Actor) -> Self {
        let scope =
            Scope { caller: actor.name().into(), operation: "entry", replays_refusals: true };
        Self { actor: actor.clone(), scope, opens_accounts: false, currency: None }
    }
}

impl Submission {
    /// The entry's form must have been checked.
    pub fn new(entry: NewEntry) -> Self {
        Self { fingerprint: entry.fingerprint(), entry, key_is_derived: false }
    }
}

/// Decides the requests in order. One that is refused leaves no trace on the others.
pub(super) fn post(commit: &mut Commit<'_>, requests: &[(&Sender, &Submission)]) -> Result<Posted> {
    let mut keys = Keys::read(
        commit,
        requests.iter().map(|(sender, submission)| (&sender.scope, submission.entry.key.as_str())),
    )?;
    let metadata: Vec<String> = (requests.iter().map(|(_, submission)| &submission.entry.metadata))
        .map(|metadata| if metadata.is_empty() { String::new() } else { to_json(metadata) })
        .collect();
    let mut journal = Journal {
        entries: Rows::with_capacity(&ENTRY, requests.len()),
        postings: Rows::with_capacity(&POSTING, requests.len() * 2),
        accounts_opened: 0,
    };
    let mut outcomes = Vec::with_capacity(requests.len());
    let (mut reused, mut newly_refused) = (Vec::new(), Vec::new());

    let names = requests
        .iter()
        .flat_map(|(_, submission)| &submission.entry.postings)
        .map(|posting| &posting.account);
    Accounts::using(commit, names, |commit, accounts, mut slots| {
        for (at, (&(sender, submission), metadata)) in requests.iter().zip(&metadata).enumerate() {
            let Submission { entry, fingerprint, key_is_derived } = submission;
            let slots = slots.split_off(..entry.postings.len()).expect("each posting has a slot");
            let earlier = keys.of(at);
            outcomes.push(match earlier {
                Use::Posted { position, fingerprint: first } => {
                    if first != fingerprint && !key_is_derived {
                        reused.push((at, *position));
                    }
                    repeat(entry, *position, accounts)
                }
                Use::Refused(stored) => replay_refusal(stored, submission)?,
                Use::Never => match journal
                    .try_to_add(commit, accounts, slots, sender, submission, metadata)?
                {
                    Ok(receipt) => {
                        *earlier =
                            Use::Posted { position: receipt.position, fingerprint: *fingerprint };
                        Outcome::Posted(receipt)
                    }
                    Err(refusal) => {
                        if sender.scope.replays_refusals {
                            let stored = StoredRefusal {
                                fingerprint: *fingerprint,
                                request: to_json(entry),
                                refusal: refusal.clone(),
                            };
                            *earlier = Use::Refused(stored.into());
                            newly_refused.push((at, &sender.scope, entry.key.as_str()));
                        }
                        Outcome::Refused { refusal, replayed: false }
                    }
                },
            });
        }
        Ok(())
    })?;

    commit.append(&journal.entries)?;
    commit.append(&journal.postings)?;
    let refusals = newly_refused
        .into_iter()
        .filter_map(|(at, scope, key)| Some((scope, key, keys.refusal(at)?)));
    store_refusals(commit, &refusals.collect::<Vec<_>>())?;
    // Only now, since the first entry under a reused key may be one of this batch.
    let firsts = entries::load(
        &mut commit.sql,
        commit.settings,
        reused.iter().map(|(_, position)| *position),
    )?;
    for (at, position) in reused {
        let second = &requests[at].1.entry;
        let refusal =
            key_reused(&second.key, &json!(firsts[&position].as_request(second)), &json!(second));
        outcomes[at] = Outcome::Refused { refusal, replayed: false };
    }
    Ok(Posted { outcomes, accounts_opened: journal.accounts_opened })
}

/// The fingerprint leaves out stated currencies, so they are checked even for a repeat.
fn repeat(entry: &NewEntry, position: i64, accounts: &Accounts) -> Outcome {
    let checked = entry.postings.iter().try_for_each(|posting| {
        accounts
            .slot(&posting.account)
            .map_or(Ok(()), |slot| check_currency(posting, &accounts[slot]))
    });
    checked.map_or_else(
        |refusal| Outcome::Refused { refusal, replayed: false },
        |()| Outcome::Repeat(position),
    )
}

fn replay_refusal(stored: &StoredRefusal, submission: &Submission) -> Result<Outcome> {
    let (entry, replayed) = (&submission.entry, stored.fingerprint == submission.fingerprint);
    let refusal = match replayed {
        true => stored.refusal.clone(),
        false => key_reused(&entry.key, &from_json(&stored.request)?, &json!(entry)),
    };
    Ok(Outcome::Refused { refusal, replayed })
}

impl<'a> Journal<'a> {
    fn try_to_add(
        &mut self,
        commit: &mut Commit<'_>,
        accounts: &mut Accounts,
        slots: &[Option<usize>],
        sender: &Sender,
        submission: &'a Submission,
        metadata: &'a str,
    ) -> Result<Result<Receipt, Refusal>> {
        let entry = &submission.entry;
        // An account may have been opened since the batch began.
        let find = |accounts: &Accounts| -> Option<SmallVec<[usize; 2]>> {
            entry
                .postings
                .iter()
                .zip(slots)
                .map(|(posting, slot)| slot.or_else(|| accounts.slot(&posting.account)))
                .collect()
        };
        let slots = match find(accounts) {
            Some(slots) => slots,
            None => {
                let unopened = match accounts_to_open(sender, entry, accounts) {
                    Ok(unopened) => unopened,
                    Err(refusal) => return Ok(Err(refusal)),
                };
                for account in &unopened {
                    accounts.open(commit, &sender.actor, account)?;
                    self.accounts_opened += 1;
                }
                find(accounts).expect("the missing accounts were opened")
            }
        };
        let states: SmallVec<[&AccountState; 2]> =
            slots.iter().map(|slot| &accounts[*slot]).collect();
        let amounts = match admit(&entry.postings, &states) {
            Ok(amounts) => amounts,
            Err(refusal) => return Ok(Err(refusal)),
        };
        drop(states);

        let position = commit.take_position();
        self.entries.push(values![
            position,
            commit.scope_id(&sender.scope)?,
            entry.key.as_str(),
            &submission.fingerprint[..],
            commit.actor_id(&sender.actor)?,
            entry.effective_on.unwrap_or(commit.today),
            commit.today,
            commit.now,
            Value::unless_empty(&entry.reference),
            Value::unless_empty(&entry.description),
            Value::unless_empty(metadata),
        ]);
        let mut legs = SmallVec::new();
        for ((slot, amount_minor), id) in
            slots.into_iter().zip(amounts).zip(first_posting_id(position)..)
        {
            let account = accounts.change(slot);
            // The rule has bounded the balance after the whole entry, not after each posting.
            account.balance_minor = account.balance_minor.wrapping_add(amount_minor);
            account.version += 1;
            self.postings.push(values![id, position, account.id, amount_minor, account.version]);
            legs.push(Leg { amount_minor, currency: account.currency, version: account.version });
        }
        Ok(Ok(Receipt { position, legs }))
    }
}

/// The accounts that the entry needs opened, provided that it would then be admitted.
fn accounts_to_open(
    sender: &Sender,
    entry: &NewEntry,
    accounts: &Accounts,
) -> Result<Vec<NewAccount>, Refusal> {
    let existing = |posting: &oncebook_core::entry::NewPosting| {
        accounts.slot(&posting.account).map(|slot| &accounts[slot])
    };
    let mut currencies = entry.postings.iter().filter_map(|posting| {
        existing(posting).map(|account| account.currency).or(posting.currency)
    });
    let only_currency = match currencies.next() {
        Some(first) => currencies.all(|other| other == first).then_some(first),
        None => sender.currency,
    };
    let (mut unopened, mut drafts) = (Vec::new(), HashMap::default());
    for posting in entry.postings.iter().filter(|posting| existing(posting).is_none()) {
        let name = &posting.account;
        if !sender.opens_accounts {
            return Err(no_such_account(name));
        }
        if let Slot::Vacant(draft) = drafts.entry(name) {
            let currency = posting.currency.or(only_currency).ok_or_else(|| {
                Code::AccountNotFound.because(format!("{name} cannot be opened without a currency; name one in the entry or with --currency"))
            })?;
            let account = NewAccount::new(name.clone(), currency);
            draft.insert(account.unopened(-1 - unopened.len() as i64));
            unopened.push(account);
        }
    }
    let states: Vec<&AccountState> = entry
        .postings
        .iter()
        .map(|posting| existing(posting).unwrap_or_else(|| &drafts[&posting.account]))
        .collect();
    admit(&entry.postings, &states).map(|_| unopened)
}
