//! Starting from another system's trial balance.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;
use oncebook_core::account::{AccountName, AccountType};
use oncebook_core::controls::{ControlTotals, Tally};
use oncebook_core::decimal::Decimal;
use oncebook_core::entry::{NewEntry, NewPosting};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_formats::{ReadOptions, trial_balance};
use oncebook_store::values;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::balances::sums;
use super::batch::{check_controls, post_one};
use super::entries::{self, Entry, position_under};
use super::posting::{Sender, Submission};
use super::reversal::reversal_of;
use super::states::Accounts;
use crate::book::keys::Scope;
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::{Error, Result};

/// Post a trial balance as one entry, and open its accounts. An account gets an opening balance once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenBalances {
    /// The day at whose end the accounts had these balances.
    #[serde(with = "Strict::<Date>")]
    pub effective_on: Date,
    /// They balance in each currency. An account that is not open needs its currency.
    pub balances: Vec<NewPosting>,
}

impl OpenBalances {
    /// Reads a table with the columns `account,debit,credit,currency`.
    /// Its control totals count the accounts that have a balance, add up the debits, and hash the
    /// accounts' names.
    pub fn from_file(
        path: &Path,
        effective_on: Date,
        options: &ReadOptions,
        stated: ControlTotals,
    ) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::in_file(path, error))?;
        let balances = trial_balance::read(&bytes, options)
            .map_err(|malformed| Error::in_file(path, malformed))?;
        let mut tally = Tally::default();
        for NewPosting { account, amount, .. } in &balances {
            tally.add(
                Some(if amount.is_positive() { *amount } else { Decimal::ZERO }),
                account.as_str(),
            );
        }
        check_controls(stated, &tally)?;
        Ok(Self { effective_on, balances })
    }

    /// Its key is its content, in any order.
    fn entry(&self) -> NewEntry {
        let mut postings = self.balances.clone();
        postings.sort_by(|a, b| a.account.cmp(&b.account));
        let entry = NewEntry {
            effective_on: Some(self.effective_on),
            description: "Opening balances".into(),
            postings: postings.into(),
            ..NewEntry::default()
        };
        NewEntry { key: oncebook_core::spelling::hex(&entry.fingerprint()).into(), ..entry }
    }

    /// Equity is exempt, since it balances each part of a trial balance that comes in parts.
    fn check_is_first(&self, commit: &mut Commit<'_>, earlier: &[Entry]) -> Result<()> {
        let names = self
            .balances
            .iter()
            .map(|posting| &posting.account)
            .filter(|name| name.account_type() != AccountType::Equity);
        let opened: HashSet<_> = earlier
            .iter()
            .flat_map(|entry| &entry.postings)
            .map(|posting| &posting.account)
            .collect();
        let states: Vec<_> = Accounts::using(commit, names, |_, accounts, slots| {
            Ok(slots.iter().flatten().map(|slot| accounts[*slot].clone()).collect())
        })?;
        for (state, sum) in
            states.iter().zip(sums(&mut commit.sql, &states, self.effective_on, i64::MAX)?)
        {
            if sum != 0 || opened.contains(&state.name) {
                let detail = format!(
                    "{} has an opening balance or earlier entries already; reverse those first, or post a correction",
                    state.name
                );
                return Err(Code::AlreadyOpened.because(detail).into());
            }
        }
        Ok(())
    }
}

impl Command for OpenBalances {
    const OPERATION: &'static str = "balances.open";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Entry;

    fn check_form(&self) -> Result<(), Refusal> {
        let entry = self.entry();
        match entry.postings.windows(2).find(|pair| pair[0].account == pair[1].account) {
            Some(twins) => Err(Code::Invalid
                .because(format!("{} has two balances; give it one", twins[0].account))),
            None => entry.check_form(),
        }
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Entry> {
        let (mut entry, (standing, count)) = (self.entry(), standing(commit)?);
        if let Some(same) =
            standing.iter().find(|earlier| earlier.key.starts_with(entry.key.as_str()))
        {
            return Ok(same.clone());
        }
        self.check_is_first(commit, &standing)?;
        // The count lets the same balances be opened again after a reversal.
        entry.key = Text::from(format!("{}-{}", entry.key, count));
        let sender =
            Sender { opens_accounts: true, may_precede_opening: true, ..Sender::new(by, scope()) };
        post_one(commit, &sender, &Submission::new(entry)).inspect(|_| Openings::forget(commit))
    }

    fn effect(entry: &Entry) -> Json {
        entry.effect()
    }
}

fn scope() -> Scope {
    Scope::of_source("", "opening")
}

pub(super) fn is_opening(commit: &mut Commit<'_>, entry: &Entry) -> Result<bool> {
    Ok(position_under(&mut commit.sql, &scope(), &entry.key)? == Some(entry.position))
}

/// The opening entries that are not reversed, and how many there have been in all.
fn standing(commit: &mut Commit<'_>) -> Result<(Vec<Entry>, usize)> {
    let scope_id = commit.find_scope(&scope())?;
    let all: Vec<i64> = commit.sql.all(
        "SELECT position FROM entry WHERE scope_id = ?1",
        &values![scope_id],
        |row| row.get(0),
    )?;
    let mut standing = Vec::new();
    for position in &all {
        standing.extend(reversal_of(&mut commit.sql, *position)?.is_none().then_some(*position));
    }
    Ok((
        entries::load(&mut commit.sql, commit.settings, standing)?.into_values().collect(),
        all.len(),
    ))
}

/// The day of each account's opening balance, which already holds all that happened by then.
#[derive(Debug, Default)]
pub(super) struct Openings(HashMap<AccountName, Date>);

impl Openings {
    pub fn of(commit: &mut Commit<'_>) -> Result<Arc<Self>> {
        commit.remembered(|commit| {
            let mut days = HashMap::default();
            for Entry { postings, effective_on, .. } in standing(commit)?.0 {
                days.extend(postings.into_iter().map(|posting| (posting.account, effective_on)));
            }
            days.retain(|name, _| name.account_type() != AccountType::Equity);
            Ok(Arc::new(Self(days)))
        })
    }

    pub fn forget(commit: &mut Commit<'_>) {
        commit.forget::<Arc<Self>>();
    }

    pub fn check(&self, entry: &NewEntry, day: Date) -> Result<(), Refusal> {
        let opened_by_then = |posting: &NewPosting| {
            self.0.get_key_value(&posting.account).filter(|(_, opened_on)| day <= **opened_on)
        };
        match entry.postings.iter().find_map(opened_by_then) {
            Some((name, opened_on)) => Err(Code::AlreadyOpened.because(format!(
                "the opening balance of {name} already covers the days through {opened_on}; date a correction later, or close that period first"
            ))),
            None => Ok(()),
        }
    }
}
