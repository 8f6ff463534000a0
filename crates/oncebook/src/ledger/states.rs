//! The writer's working copy of the accounts that it posts to.

use foldhash::{HashMap, HashSet};
use oncebook_core::account::{AccountName, AccountStatus};
use oncebook_core::money::Currency;
use oncebook_core::posting::{AccountState, Held, Limits};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_store::{Row, Rows, Transaction, Value, values};
use serde_json::json;

use super::ACCOUNT_LIFECYCLE;
use super::tables::{ACCOUNT, ACCOUNT_LIMITS, BALANCE, RESERVATION};
use crate::Result;
use crate::book::lifecycle::state_named;
use crate::book::{Actor, Commit, currency_at};

const MAX_CACHED: usize = 250_000;

pub(super) const SELECT_STATE: &str = "SELECT a.id, a.name, a.currency, a.decimals,
        (SELECT state FROM lifecycle_state WHERE kind = 'account' AND subject = a.id),
        l.credit_limit, l.ceiling, b.amount, b.held_debits, b.held_credits, b.version
    FROM account a LEFT JOIN balance b ON b.account_id = a.id
    LEFT JOIN account_limits l ON l.id = (SELECT max(id) FROM account_limits WHERE account_id = a.id)";

/// The accounts that this writer has met, as they stand in the current commit.
#[derive(Debug, Default)]
pub(super) struct Accounts {
    states: Vec<AccountState>,
    slots: HashMap<AccountName, usize>,
    /// The slots opened in this commit, with their positions.
    opened: Vec<(usize, i64)>,
    /// The slots changed in this commit, with their limits and holds before.
    changed: Vec<(usize, Limits, Held)>,
    is_changed: Vec<bool>,
}

impl Accounts {
    /// Reads the named accounts, runs `work`, and writes what it changed. `work` also gets each
    /// name's slot, if the account existed. A change needs a place in the feed by the time it ends.
    pub fn using<'n, T>(
        commit: &mut Commit<'_>,
        names: impl Iterator<Item = &'n AccountName> + Clone,
        work: impl FnOnce(&mut Commit<'_>, &mut Self, &[Option<usize>]) -> Result<T>,
    ) -> Result<T> {
        commit.with_cache(|commit, accounts: &mut Self| {
            if accounts.states.len() > MAX_CACHED {
                *accounts = Self::default();
            }
            let slots = accounts.fetch(&mut commit.sql, names)?;
            let result = work(commit, accounts, &slots)?;
            accounts.save(commit)?;
            Ok(result)
        })
    }

    /// Like [`Accounts::using`], for one account that must exist and be within the actor's reach.
    pub fn using_one<T>(
        commit: &mut Commit<'_>,
        actor: &Actor,
        name: &AccountName,
        work: impl FnOnce(&mut Commit<'_>, &mut AccountState) -> Result<T>,
    ) -> Result<T> {
        actor.check_account(name)?;
        Self::using(commit, [name].into_iter(), |commit, accounts, slots| {
            work(commit, accounts.change(slots[0].ok_or_else(|| no_such_account(name))?))
        })
    }

    /// Each name's slot, if the account exists. It reads those that it has not met.
    pub fn fetch<'n>(
        &mut self,
        sql: &mut Transaction<'_>,
        names: impl Iterator<Item = &'n AccountName> + Clone,
    ) -> Result<Vec<Option<usize>>> {
        let mut slots: Vec<Option<usize>> = names.clone().map(|name| self.slot(name)).collect();
        let unmet: HashSet<&AccountName> = names
            .clone()
            .zip(&slots)
            .filter(|(_, slot)| slot.is_none())
            .map(|(name, _)| name)
            .collect();
        if !unmet.is_empty() {
            let unmet: Vec<Value<'_>> = unmet.iter().map(|name| name.as_str().into()).collect();
            let find = format!("{SELECT_STATE} WHERE a.name = ANY(?1)");
            sql.for_each_of(&find, &[], &unmet, |row| {
                read_state(row).map(|state| _ = self.add(state))
            })?;
            names.zip(&mut slots).for_each(|(name, slot)| *slot = slot.or_else(|| self.slot(name)));
        }
        Ok(slots)
    }

    /// Where the account stands in this cache, if it has been met.
    pub fn slot(&self, name: &AccountName) -> Option<usize> {
        self.slots.get(name).copied()
    }

    pub fn open(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        name: &AccountName,
        currency: Currency,
        limits: Limits,
    ) -> Result<usize> {
        let slot = self.add(unopened(
            commit.next_id(&ACCOUNT)? + self.opened.len() as i64,
            name,
            currency,
        ));
        let [credit_limit, ceiling] = [limits.credit_limit, limits.ceiling]
            .map(|limit| limit.map(|minor| currency.amount(minor)));
        let event = json!({"name": name, "currency": currency.code, "credit_limit": credit_limit, "ceiling": ceiling});
        self.opened.push((slot, commit.record(actor, "account.opened", &event)?));
        self.change(slot).limits = limits;
        Ok(slot)
    }

    pub fn change(&mut self, slot: usize) -> &mut AccountState {
        let state = &mut self.states[slot];
        if !std::mem::replace(&mut self.is_changed[slot], true) {
            self.changed.push((slot, state.limits, state.held));
        }
        state
    }

    fn add(&mut self, state: AccountState) -> usize {
        let slot = self.states.len();
        self.slots.insert(state.name.clone(), slot);
        self.states.push(state);
        self.is_changed.push(false);
        slot
    }

    fn save(&mut self, commit: &mut Commit<'_>) -> Result<()> {
        let mut opened = Rows::new(&ACCOUNT);
        for (slot, position) in self.opened.drain(..) {
            let AccountState { id, name, currency, .. } = &self.states[slot];
            opened.push(values![
                *id,
                position,
                name.as_str(),
                currency.code(),
                currency.decimals()
            ]);
        }
        commit.append(&opened)?;

        // In key order, each page is visited once.
        self.changed.sort_by_cached_key(|(slot, ..)| self.states[*slot].id);
        let mut balances = Rows::with_capacity(&BALANCE, self.changed.len());
        let (mut new_limits, mut reservations) =
            (Rows::new(&ACCOUNT_LIMITS), Rows::new(&RESERVATION));
        for (slot, limits_before, held_before) in self.changed.drain(..) {
            let AccountState { id, limits, balance_minor, held, version, .. } = self.states[slot];
            balances.push(values![
                id,
                balance_minor,
                held.debits_minor,
                held.credits_minor,
                version
            ]);
            if limits != limits_before {
                let row_id = commit.next_id(&ACCOUNT_LIMITS)? + new_limits.iter().len() as i64;
                new_limits.push(values![
                    row_id,
                    commit.position(),
                    id,
                    limits.credit_limit,
                    limits.ceiling
                ]);
            }
            if held != held_before {
                let row_id = commit.next_id(&RESERVATION)? + reservations.iter().len() as i64;
                reservations.push(values![
                    row_id,
                    commit.position(),
                    id,
                    held.debits_minor,
                    held.credits_minor
                ]);
            }
            self.is_changed[slot] = false;
        }
        commit.append(&new_limits)?;
        commit.append(&reservations)?;
        Ok(commit.sql.upsert(&balances, 1)?)
    }
}

impl std::ops::Index<usize> for Accounts {
    type Output = AccountState;

    fn index(&self, slot: usize) -> &AccountState {
        &self.states[slot]
    }
}

pub(super) fn unopened(id: i64, name: &AccountName, currency: Currency) -> AccountState {
    let (limits, held) = (Limits::default(), Held::default());
    AccountState {
        id,
        name: name.clone(),
        currency,
        status: AccountStatus::Open,
        limits,
        balance_minor: 0,
        held,
        version: 0,
    }
}

pub(crate) fn find_account(
    sql: &mut Transaction<'_>,
    actor: &Actor,
    name: &AccountName,
) -> Result<AccountState> {
    actor.check_account(name)?;
    let found =
        sql.one(&format!("{SELECT_STATE} WHERE a.name = ?1"), &values![name.as_str()], read_state)?;
    Ok(found.ok_or_else(|| no_such_account(name))?)
}

pub(super) fn no_such_account(name: &AccountName) -> Refusal {
    Code::AccountNotFound
        .because(format!("there is no account {name}; check the name, or open it first"))
}

pub(super) fn read_state(row: Row<'_>) -> oncebook_store::Result<AccountState> {
    Ok(AccountState {
        id: row.get(0)?,
        name: row.parse(1)?,
        currency: currency_at(row, 2)?,
        status: state_named(&ACCOUNT_LIFECYCLE, row.text(4)?)?,
        limits: Limits { credit_limit: row.get(5)?, ceiling: row.get(6)? },
        balance_minor: row.get(7)?,
        held: Held { debits_minor: row.get(8)?, credits_minor: row.get(9)? },
        version: row.get(10)?,
    })
}
