//! The one function that posts: it reads in bulk, decides in memory, and writes in bulk.

use std::collections::hash_map::Entry as Slot;

use foldhash::HashMap;
use oncebook_core::entry::{Fingerprint, NewEntry};
use oncebook_core::money::Currency;
use oncebook_core::posting::{AccountState, admit, check_currency};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::Text;
use oncebook_store::{Rows, Transaction, Value, values};
use serde_json::json;
use smallvec::SmallVec;

use super::accounts::{Accounts, NewAccount, no_such_account};
use super::entries;
use super::tables::{ENTRY, POSTING, first_posting_id};
use crate::Result;
use crate::book::keys::{Scope, StoredRefusal, key_reused};
use crate::book::{Actor, Commit, from_json, to_json};

/// Who posts, and on what terms.
#[derive(Clone, Debug)]
pub(super) struct Sender {
    pub actor: Actor,
    pub scope: Scope,
    /// A caller's retry must get its first answer. A file's rows are decided afresh on each run.
    pub replays_refusals: bool,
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

/// What is known of the keys that a batch uses in one scope.
#[derive(Default)]
struct Keys<'a> {
    stores_refusals: bool,
    /// The position and the fingerprint of the entry under each key, if there is one.
    entries: HashMap<&'a str, Option<(i64, Fingerprint)>>,
    refusals: HashMap<Text, StoredRefusal>,
    newly_refused: Vec<&'a str>,
}

/// The rows that a batch will write.
struct Journal<'a> {
    entries: Rows<'a>,
    postings: Rows<'a>,
    accounts_opened: u64,
}

impl Sender {
    pub fn caller(actor: &Actor) -> Self {
        let scope = Scope { caller: actor.name().into(), operation: "entry" };
        Self {
            actor: actor.clone(),
            scope,
            replays_refusals: true,
            opens_accounts: false,
            currency: None,
        }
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
    let mut scopes = read_keys(commit, requests)?;
    let metadata: Vec<String> = (requests.iter().map(|(_, submission)| &submission.entry.metadata))
        .map(|metadata| if metadata.is_empty() { String::new() } else { to_json(metadata) })
        .collect();
    let mut journal = Journal {
        entries: Rows::with_capacity(&ENTRY, requests.len()),
        postings: Rows::with_capacity(&POSTING, requests.len() * 2),
        accounts_opened: 0,
    };
    let mut outcomes = Vec::with_capacity(requests.len());
    let mut reused = Vec::new();

    let names = requests
        .iter()
        .flat_map(|(_, submission)| &submission.entry.postings)
        .map(|posting| &posting.account);
    Accounts::using(commit, names, |commit, accounts| {
        for (&(sender, submission), metadata) in requests.iter().zip(&metadata) {
            let Submission { entry, fingerprint, key_is_derived } = submission;
            let keys = scopes.get_mut(&sender.scope).expect("every scope was read");
            let earlier = keys.entries.get_mut(entry.key.as_str()).expect("every key was read");
            let outcome = if let Some((position, first)) = *earlier {
                if first != *fingerprint && !key_is_derived {
                    reused.push((outcomes.len(), position));
                }
                repeat(entry, position, accounts)
            } else if let Some(stored) = keys.refusals.get(&entry.key) {
                replay_refusal(stored, submission)?
            } else {
                match journal.try_to_add(commit, accounts, sender, submission, metadata)? {
                    Ok(receipt) => {
                        *earlier = Some((receipt.position, *fingerprint));
                        Outcome::Posted(receipt)
                    }
                    Err(refusal) => keys.refuse(submission, refusal),
                }
            };
            outcomes.push(outcome);
        }
        Ok(())
    })?;

    commit.append(&journal.entries)?;
    commit.append(&journal.postings)?;
    for (scope, keys) in &scopes {
        let refusals: Vec<_> =
            keys.newly_refused.iter().map(|key| (*key, &keys.refusals[*key])).collect();
        scope.store_refusals(commit, &refusals)?;
    }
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

fn read_keys<'a>(
    commit: &mut Commit<'_>,
    requests: &[(&'a Sender, &'a Submission)],
) -> Result<HashMap<&'a Scope, Keys<'a>>> {
    let mut distinct: HashMap<&Scope, (Keys<'_>, Vec<Value<'_>>)> = HashMap::default();
    for run in requests.chunk_by(|(a, _), (b, _)| a.scope == b.scope) {
        let (keys, list) = distinct.entry(&run[0].0.scope).or_default();
        keys.stores_refusals = run[0].0.replays_refusals;
        keys.entries.reserve(run.len());
        for (_, submission) in run {
            if let Slot::Vacant(slot) = keys.entries.entry(&submission.entry.key) {
                list.push(Value::Text(slot.key()));
                slot.insert(None);
            }
        }
    }
    let mut scopes = HashMap::default();
    for (scope, (mut keys, list)) in distinct {
        if let Some(scope_id) = commit.find_scope(scope)? {
            find_keys(&mut commit.sql, scope_id, &list, |key, position, fingerprint| {
                if let Some(earlier) = keys.entries.get_mut(key) {
                    *earlier = Some((position, fingerprint));
                }
            })?;
        }
        if keys.stores_refusals {
            keys.refusals = scope.refusals(commit, &list)?;
        }
        scopes.insert(scope, keys);
    }
    Ok(scopes)
}

/// Reports the entry under each of `keys` that has one, and perhaps under some other keys.
pub(super) fn find_keys(
    sql: &mut Transaction<'_>,
    scope_id: i64,
    keys: &[Value<'_>],
    mut found: impl FnMut(&str, i64, Fingerprint),
) -> Result<()> {
    const WORTH_A_PROBE: usize = 256;
    let mut on_row = |row: oncebook_store::Row<'_>| {
        found(row.text(0)?, row.get(1)?, row.get(2)?);
        Ok(())
    };
    let texts =
        keys.iter().filter_map(|key| if let Value::Text(text) = key { Some(*text) } else { None });
    // Keys that rise, as most do, lie in a range that holds little else. Reading that range is
    // cheaper than looking up each key.
    if keys.len() >= WORTH_A_PROBE {
        let [lowest, highest, enough] =
            values![texts.clone().min(), texts.max(), keys.len() as i64];
        let range = "FROM entry WHERE scope_id = ?1 AND key BETWEEN ?2 AND ?3";
        let crowded = format!("SELECT 1 {range} ORDER BY key LIMIT 1 OFFSET ?4");
        if sql.number(&crowded, &values![scope_id, lowest, highest, enough])?.is_none() {
            let all = format!("SELECT key, position, fingerprint {range}");
            return Ok(sql.for_each(&all, &values![scope_id, lowest, highest], on_row)?);
        }
    }
    let each = "SELECT key, position, fingerprint FROM entry WHERE scope_id = ?1 AND key = ANY(?2)";
    Ok(sql.for_each_of(each, &values![scope_id], keys, &mut on_row)?)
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

impl<'a> Keys<'a> {
    fn refuse(&mut self, submission: &'a Submission, refusal: Refusal) -> Outcome {
        if self.stores_refusals {
            let Submission { entry, fingerprint, .. } = submission;
            let stored = StoredRefusal {
                fingerprint: *fingerprint,
                request: to_json(entry),
                refusal: refusal.clone(),
            };
            self.refusals.insert(entry.key.clone(), stored);
            self.newly_refused.push(&entry.key);
        }
        Outcome::Refused { refusal, replayed: false }
    }
}

impl<'a> Journal<'a> {
    fn try_to_add(
        &mut self,
        commit: &mut Commit<'_>,
        accounts: &mut Accounts,
        sender: &Sender,
        submission: &'a Submission,
        metadata: &'a str,
    ) -> Result<Result<Receipt, Refusal>> {
        let entry = &submission.entry;
        let slots = |accounts: &Accounts| -> Option<SmallVec<[usize; 2]>> {
            entry.postings.iter().map(|posting| accounts.slot(&posting.account)).collect()
        };
        let slots = match slots(accounts) {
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
                slots(accounts).expect("the missing accounts were opened")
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
