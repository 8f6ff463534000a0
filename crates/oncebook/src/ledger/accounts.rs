//! Opening accounts, and the writer's working copy of the ones that it posts to.

use foldhash::{HashMap, HashSet};
use oncebook_core::account::AccountName;
use oncebook_core::money::Currency;
use oncebook_core::posting::AccountState;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_store::{Row, Rows, Transaction, Value, values};
use serde::{Deserialize, Serialize};

use super::Ledger;
use super::tables::{ACCOUNT, BALANCE};
use crate::Result;
use crate::book::{Actor, Commit, currency_at};

const MAX_CACHED: usize = 250_000;

pub(super) const SELECT_STATE: &str =
    "SELECT a.id, a.name, a.currency, a.decimals, a.no_overdraft, b.amount, b.version
    FROM account a LEFT JOIN balance b ON b.account_id = a.id";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewAccount {
    pub name: AccountName,
    pub currency: Currency,
    /// Refuse any entry that would take the balance below zero.
    #[serde(default)]
    pub no_overdraft: bool,
}

impl NewAccount {
    pub fn new(name: AccountName, currency: Currency) -> Self {
        Self { name, currency, no_overdraft: false }
    }

    pub(super) fn unopened(&self, id: i64) -> AccountState {
        let Self { name, currency, no_overdraft } = self.clone();
        AccountState { id, name, currency, no_overdraft, balance_minor: 0, version: 0 }
    }
}

impl Ledger {
    /// Returns whether the account is new. Opening it again on the same terms does nothing.
    pub fn open_account(&self, actor: &Actor, account: &NewAccount) -> Result<bool> {
        self.engine.write(|commit| {
            Accounts::using(commit, [&account.name].into_iter(), |commit, accounts, slots| {
                let Some(existing) = slots[0].map(|slot| &accounts[slot]) else {
                    return accounts.open(commit, actor, account).map(|_| true);
                };
                if (existing.currency, existing.no_overdraft)
                    == (account.currency, account.no_overdraft)
                {
                    return Ok(false);
                }
                let AccountState { name, currency, no_overdraft, .. } = existing;
                let rule = if *no_overdraft { "without" } else { "with" };
                let detail = format!(
                    "{name} is already open in {currency}, {rule} overdraft; choose another name"
                );
                Err(Code::AccountConflict.because(detail).into())
            })
        })
    }
}

/// The accounts that this writer has met, as they stand in the current commit.
#[derive(Debug, Default)]
pub(super) struct Accounts {
    states: Vec<AccountState>,
    slots: HashMap<AccountName, usize>,
    /// The slots opened in this commit, with their positions.
    opened: Vec<(usize, i64)>,
    changed: Vec<usize>,
    is_changed: Vec<bool>,
}

impl Accounts {
    /// Reads the named accounts, runs `work`, and writes what it changed. `work` also gets each
    /// name's slot, if the account existed.
    pub fn using<'n, T>(
        commit: &mut Commit<'_>,
        names: impl Iterator<Item = &'n AccountName> + Clone,
        work: impl FnOnce(&mut Commit<'_>, &mut Self, &[Option<usize>]) -> Result<T>,
    ) -> Result<T> {
        commit.with_cache(|commit, accounts: &mut Self| {
            if accounts.states.len() > MAX_CACHED {
                *accounts = Self::default();
            }
            let mut slots: Vec<Option<usize>> =
                names.clone().map(|name| accounts.slot(name)).collect();
            let unmet: HashSet<&AccountName> = names
                .clone()
                .zip(&slots)
                .filter(|(_, slot)| slot.is_none())
                .map(|(name, _)| name)
                .collect();
            if !unmet.is_empty() {
                let unmet: Vec<Value<'_>> = unmet.iter().map(|name| name.as_str().into()).collect();
                let find = format!("{SELECT_STATE} WHERE a.name = ANY(?1)");
                commit.sql.for_each_of(&find, &[], &unmet, |row| {
                    read_state(row).map(|state| _ = accounts.add(state))
                })?;
                names
                    .zip(&mut slots)
                    .for_each(|(name, slot)| *slot = slot.or_else(|| accounts.slot(name)));
            }
            let result = work(commit, accounts, &slots)?;
            accounts.save(commit)?;
            Ok(result)
        })
    }

    /// Where the account stands in this cache, if it exists.
    pub fn slot(&self, name: &AccountName) -> Option<usize> {
        self.slots.get(name).copied()
    }

    pub fn open(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        account: &NewAccount,
    ) -> Result<usize> {
        let id = commit.next_id(&ACCOUNT)? + self.opened.len() as i64;
        let slot = self.add(account.unopened(id));
        self.opened.push((slot, commit.record(actor, "account.opened", account)?));
        self.change(slot);
        Ok(slot)
    }

    pub fn change(&mut self, slot: usize) -> &mut AccountState {
        if !std::mem::replace(&mut self.is_changed[slot], true) {
            self.changed.push(slot);
        }
        &mut self.states[slot]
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
            let AccountState { id, name, currency, no_overdraft, .. } = &self.states[slot];
            opened.push(values![
                *id,
                position,
                name.as_str(),
                currency.code(),
                currency.decimals(),
                *no_overdraft
            ]);
        }
        commit.append(&opened)?;

        // In key order, each page is visited once.
        self.changed.sort_by_cached_key(|slot| self.states[*slot].id);
        let mut balances = Rows::with_capacity(&BALANCE, self.changed.len());
        for slot in self.changed.drain(..) {
            let state = &self.states[slot];
            balances.push(values![state.id, state.balance_minor, state.version]);
            self.is_changed[slot] = false;
        }
        Ok(commit.sql.upsert(&balances)?)
    }
}

impl std::ops::Index<usize> for Accounts {
    type Output = AccountState;

    fn index(&self, slot: usize) -> &AccountState {
        &self.states[slot]
    }
}

pub(crate) fn find_account(sql: &mut Transaction<'_>, name: &AccountName) -> Result<AccountState> {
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
        no_overdraft: row.get(4)?,
        balance_minor: row.get(5)?,
        version: row.get(6)?,
    })
}
