//! Balances: now, on a day, and as they were known at an instant.

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::{AccountName, AccountType};
use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::posting::AccountState;
use oncebook_store::values;
use serde::Serialize;

use super::Ledger;
use super::accounts::{SELECT_STATE, find_account, read_state};
use super::index::Reader;
use crate::Result;
use crate::book::position_known_at;

/// An account with its balance, which is positive on the account's normal side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Account {
    pub name: AccountName,
    #[serde(rename = "type")]
    pub account_type: AccountType,
    pub currency: Currency,
    pub balance: Decimal,
    /// What can be taken out.
    pub available: Decimal,
    pub no_overdraft: bool,
    /// How many postings the account has had up to now.
    pub version: i64,
}

/// The two clocks. The default counts every entry, those of future dates included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AsOf {
    /// Count only entries that are effective on or before this day.
    pub effective_on: Option<Date>,
    /// Count only what had been recorded at this instant.
    pub known_at: Option<Timestamp>,
}

impl Ledger {
    pub fn account(&self, name: &AccountName) -> Result<Account> {
        let state = self.engine.read(|sql| find_account(sql, name))?;
        Ok(Account::new(state.balance_minor.into(), state))
    }

    /// The account named `prefix` and those under it, by name. An empty prefix gives all.
    pub fn balances(&self, prefix: &str, as_of: AsOf) -> Result<Vec<Account>> {
        let prefix = prefix.trim_end_matches(':');
        let prefix = prefix
            .parse::<AccountName>()
            .map_or_else(|_| prefix.replace('\0', " "), |name| name.to_string());
        // The character after the colon ends the range of names that go on with one.
        let end = if prefix.is_empty() { "~".into() } else { format!("{prefix};") };
        self.engine.read(|sql| {
            let known_to = as_of.known_at.map(|instant| position_known_at(sql, instant)).transpose()?;
            let query = format!("{SELECT_STATE} WHERE a.name >= ?1 AND a.name < ?2 AND a.position <= ?3 ORDER BY a.name");
            let mut states = sql.all(&query, &values![prefix.as_str(), end.as_str(), known_to.unwrap_or(i64::MAX)], read_state)?;
            states.retain(|state| prefix.is_empty() || matches!(state.name.as_str().as_bytes().get(prefix.len()), None | Some(b':')));
            let sums = if as_of == AsOf::default() {
                states.iter().map(|state| state.balance_minor.into()).collect()
            } else {
                let ids: Vec<i64> = states.iter().map(|state| state.id).collect();
                Reader::new(sql, known_to)?.sums(sql, &ids, as_of.effective_on.unwrap_or(Date::MAX))?
            };
            Ok(sums.into_iter().zip(states).map(|(sum, state)| Account::new(sum, state)).collect())
        })
    }
}

impl Account {
    fn new(debits_less_credits: i128, state: AccountState) -> Self {
        let AccountState { name, currency, no_overdraft, version, .. } = state;
        let account_type = name.account_type();
        let balance = currency.amount(account_type.on_normal_side(debits_less_credits));
        Self { name, account_type, currency, balance, available: balance, no_overdraft, version }
    }
}
