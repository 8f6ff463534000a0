//! Accounts with their balances: now, on a day, and as they were known at an instant.

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::{AccountName, AccountStatus, AccountType};
use oncebook_core::decimal::Decimal;
use oncebook_core::money::CurrencyCode;
use oncebook_core::posting::{AccountState, Held};
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::index::Reader;
use super::states::{SELECT_STATE, find_account, read_state};
use crate::Result;
use crate::book::{
    Actor, Engine, Page, Permission, Query, Role, Settings, known_position, page_size,
};

/// An account with its balance, which is positive on the account's normal side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    pub name: AccountName,
    #[serde(rename = "type")]
    pub account_type: AccountType,
    pub currency: CurrencyCode,
    pub balance: Decimal,
    /// The balance less the open holds that would lower it.
    pub available: Decimal,
    /// This and what follows are always as they are now.
    pub status: AccountStatus,
    pub no_overdraft: bool,
    pub credit_limit: Option<Decimal>,
    pub ceiling: Option<Decimal>,
    /// How many postings the account has had.
    pub version: i64,
}

/// Read an account. With neither clock, its balance counts every entry, those of future dates too.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetAccount {
    pub name: AccountName,
    /// Count only entries that are effective on or before this day.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub effective_on: Option<Date>,
    /// Count only what had been recorded at this instant.
    #[serde(default, with = "Strict::<Option<Timestamp>>")]
    pub known_at: Option<Timestamp>,
}

/// List accounts by name, with their balances.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListAccounts {
    /// Only this account and those under it.
    pub prefix: Option<AccountName>,
    #[serde(with = "Strict::<Option<Date>>")]
    pub effective_on: Option<Date>,
    #[serde(with = "Strict::<Option<Timestamp>>")]
    pub known_at: Option<Timestamp>,
    pub after: Option<AccountName>,
    pub limit: Option<u32>,
}

impl GetAccount {
    pub fn named(name: AccountName) -> Self {
        Self { name, effective_on: None, known_at: None }
    }
}

impl Query for GetAccount {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Account;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Account> {
        engine.read(|sql| {
            let state = find_account(sql, actor, &self.name)?;
            let known_to =
                self.known_at.map(|instant| known_position(sql, Some(instant))).transpose()?;
            Ok(as_of(sql, &engine.settings, vec![state], self.effective_on, known_to)?.remove(0))
        })
    }
}

impl Query for ListAccounts {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Page<Account>;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Page<Account>> {
        engine.read(|sql| {
            let known_to =
                self.known_at.map(|instant| known_position(sql, Some(instant))).transpose()?;
            let size = page_size(self.limit);
            let mut states = states_under(
                sql,
                actor,
                self.prefix.as_ref(),
                known_to.unwrap_or(i64::MAX),
                (self.after.as_ref(), size + 1),
            )?;
            let next = (states.len() > size).then(|| states[size - 1].name.to_string());
            states.truncate(size);
            Ok(Page {
                items: as_of(sql, &engine.settings, states, self.effective_on, known_to)?,
                next,
            })
        })
    }
}

/// The accounts under `prefix` that the actor reaches and that were open by `known_to`, by name.
/// It gives the first `limit` after `after`, and perhaps some more.
pub(super) fn states_under(
    sql: &mut Transaction<'_>,
    actor: &Actor,
    prefix: Option<&AccountName>,
    known_to: i64,
    (after, limit): (Option<&AccountName>, usize),
) -> Result<Vec<AccountState>> {
    let roots: Vec<Option<&AccountName>> = match prefix {
        Some(prefix) if actor.may_touch(prefix) => vec![Some(prefix)],
        None if actor.identity().accounts.is_empty() => vec![None],
        _ => actor
            .identity()
            .accounts
            .iter()
            .filter(|root| prefix.is_none_or(|prefix| root.is_within(prefix)))
            .map(Some)
            .collect(),
    };
    let (after, limit) =
        (after.map_or("", AccountName::as_str), i64::try_from(limit).unwrap_or(i64::MAX));
    let query = format!(
        "{SELECT_STATE} WHERE a.name >= ?1 AND a.name < ?2 AND a.name <> ?3 AND a.position <= ?4 ORDER BY a.name LIMIT ?5"
    );
    let mut states = Vec::new();
    for root in roots {
        // The root itself, then the names that go on with a colon. No name has a control character.
        let ranges = match root {
            Some(root) => vec![
                [root.to_string(), format!("{root}\u{1}")],
                [format!("{root}:"), format!("{root};")],
            ],
            None => vec![[String::new(), "~".into()]],
        };
        for [from, to] in &ranges {
            states.extend(sql.all(
                &query,
                &values![after.max(from.as_str()), to.as_str(), after, known_to, limit],
                read_state,
            )?);
        }
    }
    states.sort_by(|a, b| a.name.cmp(&b.name));
    states.dedup_by_key(|state| state.id);
    Ok(states)
}

/// Each account's debits less credits, over what was effective by a day and known by a position.
pub(crate) fn sums(
    sql: &mut Transaction<'_>,
    states: &[AccountState],
    last_day: Date,
    known_to: i64,
) -> Result<Vec<i128>> {
    let ids: Vec<i64> = states.iter().map(|state| state.id).collect();
    Reader::new(sql, known_to)?.sums(sql, &ids, last_day)
}

fn as_of(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    mut states: Vec<AccountState>,
    effective_on: Option<Date>,
    known_to: Option<i64>,
) -> Result<Vec<Account>> {
    if effective_on.is_none() && known_to.is_none() {
        return Ok(states.iter().map(Account::now).collect());
    }
    // A hold has no effective date, so a day's holds are those that were open when it ended.
    let day_ended =
        effective_on.map(|day| known_position(sql, settings.end_of(day))).transpose()?;
    if let Some(known_to) = known_to.into_iter().chain(day_ended).min() {
        let then = "SELECT account_id, held_debits, held_credits FROM reservation
            WHERE position <= ?1 AND account_id = ANY(?2) ORDER BY position DESC, id DESC LIMIT 1";
        let ids: Vec<Value<'_>> = states.iter().map(|state| state.id.into()).collect();
        let mut held = foldhash::HashMap::default();
        sql.for_each_of(then, &values![known_to], &ids, |row| {
            held.insert(
                row.get::<i64>(0)?,
                Held { debits_minor: row.get(1)?, credits_minor: row.get(2)? },
            );
            Ok(())
        })?;
        states
            .iter_mut()
            .for_each(|state| state.held = held.get(&state.id).copied().unwrap_or_default());
    }
    let sums = sums(sql, &states, effective_on.unwrap_or(Date::MAX), known_to.unwrap_or(i64::MAX))?;
    Ok(states.iter().zip(sums).map(|(state, sum)| Account::new(state, sum)).collect())
}

impl Account {
    pub(super) fn now(state: &AccountState) -> Self {
        Self::new(state, state.balance_minor.into())
    }

    fn new(state: &AccountState, debits_less_credits: i128) -> Self {
        let AccountState { currency, status, limits, version, .. } = *state;
        let account_type = state.name.account_type();
        let balance = account_type.on_normal_side(debits_less_credits);
        let held = account_type.on_normal_side(state.balance_minor) - state.reach()[0];
        Self {
            name: state.name.clone(),
            account_type,
            currency: currency.code,
            balance: currency.amount(balance),
            available: currency.amount(balance - held),
            status,
            no_overdraft: limits.credit_limit == Some(0),
            credit_limit: limits.credit_limit.map(|minor| currency.amount(minor)),
            ceiling: limits.ceiling.map(|minor| currency.amount(minor)),
            version,
        }
    }
}
