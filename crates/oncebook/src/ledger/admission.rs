//! From a request to postings that the ledger admits. Entries and holds both come through here.

use std::collections::hash_map::Entry as Slot;

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::compose::{ExchangeRate, compose, is_exchange_account};
use oncebook_core::entry::{NewEntry, NewPosting};
use oncebook_core::money::Currency;
use oncebook_core::posting::{AccountState, Effect, Limits, admit};
use oncebook_core::refusal::{Code, Refusal};
use smallvec::SmallVec;

use super::opening::Openings;
use super::posting::Sender;
use super::states::{Accounts, no_such_account, unopened};
use crate::book::Commit;
use crate::rules::Rules;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Admitted {
    /// The plain entry and its rate, unless the request was plain already.
    pub composed: Option<Box<(NewEntry, Option<ExchangeRate>)>>,
    /// Each posting's account, and its amount in minor units.
    pub moves: SmallVec<[(usize, i64); 2]>,
    pub accounts_opened: usize,
}

/// Opens accounts only for an entry that it admits, so a refusal leaves nothing behind. `slots` are
/// those of the request's own postings, as far as they were known.
pub(super) fn decide(
    commit: &mut Commit<'_>,
    accounts: &mut Accounts,
    rules: &Rules,
    sender: &Sender,
    (request, slots): (&NewEntry, &[Option<usize>]),
    effect: Effect,
    backdated_to: Option<Date>,
) -> Result<Admitted> {
    let composed = (!request.is_plain())
        .then(|| spell_out(commit, accounts, rules, sender, request))
        .transpose()?;
    let (entry, fetched);
    let slots = match &composed {
        Some(composed) => {
            entry = &composed.0;
            fetched = accounts
                .fetch(&mut commit.sql, entry.postings.iter().map(|posting| &posting.account))?;
            &fetched
        }
        None => {
            entry = request;
            slots
        }
    };
    if let Some(day) = backdated_to {
        Openings::of(commit)?.check(entry, day)?;
    }
    // An account may have been opened since the slots were looked up.
    let find = |accounts: &Accounts| -> Option<SmallVec<[usize; 2]>> {
        entry
            .postings
            .iter()
            .zip(slots)
            .map(|(posting, slot)| slot.or_else(|| accounts.slot(&posting.account)))
            .collect()
    };
    let mut accounts_opened = 0;
    let slots = match find(accounts) {
        Some(slots) => slots,
        None => {
            let may_open = |name: &AccountName| {
                sender.opens_accounts || request.exchange.is_some() && is_exchange_account(name)
            };
            for (name, currency) in
                accounts_to_open(entry, accounts, (rules, sender), may_open, effect)?
            {
                accounts.open(commit, &sender.actor, name, currency, Limits::default())?;
                accounts_opened += 1;
            }
            find(accounts).expect("the missing accounts were opened")
        }
    };
    let states: SmallVec<[&AccountState; 2]> = slots.iter().map(|slot| &accounts[*slot]).collect();
    let moves = slots.iter().copied().zip(admit(&entry.postings, &states, effect)?).collect();
    Ok(Admitted { composed, moves, accounts_opened })
}

fn spell_out(
    commit: &mut Commit<'_>,
    accounts: &mut Accounts,
    rules: &Rules,
    sender: &Sender,
    request: &NewEntry,
) -> Result<Box<(NewEntry, Option<ExchangeRate>)>> {
    let mut currency_of = |name: &AccountName| {
        sender.actor.check_account(name)?;
        match (
            accounts.fetch(&mut commit.sql, [name].into_iter())?[0],
            sender.currency.filter(|_| sender.opens_accounts),
        ) {
            (Some(slot), _) => Ok(accounts[slot].currency),
            (None, Some(code)) => Ok(code.resolve(&rules.units)?),
            (None, None) => Err(Error::from(no_such_account(name))),
        }
    };
    compose(request, &rules.config.templates, &mut currency_of).map(Box::new)
}

/// The accounts that the entry needs opened, provided that it would then be admitted.
fn accounts_to_open<'e>(
    entry: &'e NewEntry,
    accounts: &Accounts,
    (rules, sender): (&Rules, &Sender),
    may_open: impl Fn(&AccountName) -> bool,
    effect: Effect,
) -> Result<Vec<(&'e AccountName, Currency)>, Refusal> {
    let existing =
        |posting: &NewPosting| accounts.slot(&posting.account).map(|slot| &accounts[slot]);
    let mut codes = entry.postings.iter().filter_map(|posting| {
        existing(posting).map(|account| account.currency.code).or(posting.currency)
    });
    let only_code = match codes.next() {
        Some(first) => codes.all(|other| other == first).then_some(first),
        None => sender.currency,
    };
    let (mut to_open, mut drafts) = (Vec::new(), HashMap::default());
    for posting in entry.postings.iter().filter(|posting| existing(posting).is_none()) {
        let name = &posting.account;
        if !may_open(name) {
            return Err(no_such_account(name));
        }
        if let Slot::Vacant(draft) = drafts.entry(name) {
            let code = posting.currency.or(only_code).ok_or_else(|| {
                Code::AccountNotFound.because(format!("{name} cannot be opened without a currency; name one in the entry or with --currency"))
            })?;
            let currency = code.resolve(&rules.units)?;
            draft.insert(unopened(-1 - to_open.len() as i64, name, currency));
            to_open.push((name, currency));
        }
    }
    let states: Vec<&AccountState> = entry
        .postings
        .iter()
        .map(|posting| existing(posting).unwrap_or_else(|| &drafts[&posting.account]))
        .collect();
    admit(&entry.postings, &states, effect).map(|_| to_open)
}
