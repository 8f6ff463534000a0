//! Opening accounts, and changing their limits and status.

use oncebook_core::account::AccountName;
use oncebook_core::account::AccountStatus::{self, Closed, Frozen, Open};
use oncebook_core::decimal::{Amount, Decimal};
use oncebook_core::lifecycle::Lifecycle;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::posting::{Held, Limits};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{MAX_PROSE_BYTES, check_prose};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Account;
use super::index::{Key, Reader, Term};
use super::states::Accounts;
use crate::Result;
use crate::book::lifecycle::Subject;
use crate::book::{Authority, Brief, Command, Commit, Permission, Role};
use crate::rules::Rules;

pub static ACCOUNT_LIFECYCLE: Lifecycle<AccountStatus> = Lifecycle {
    name: "account",
    initial: Open,
    moves: &[
        (Open, "frozen", Frozen),
        (Frozen, "unfrozen", Open),
        (Open, "closed", Closed),
        (Frozen, "closed", Closed),
    ],
};

/// Open an account, or do nothing if it is open on the same terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(example = serde_json::json!({"name": "assets:cash", "currency": "EUR"}))]
pub struct OpenAccount {
    pub name: AccountName,
    pub currency: CurrencyCode,
    /// The same as a credit limit of zero.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_overdraft: bool,
    /// How far the balance may go below zero. By default there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credit_limit: Option<Amount>,
    /// How high the balance may go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Amount>,
}

/// Replace both of an account's limits. Each must be given, as an amount or as null for none.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["name", "credit_limit", "ceiling"]))]
pub struct SetLimits {
    pub name: AccountName,
    // Naming a function makes the field required: forgetting one must not lift a limit.
    #[serde(deserialize_with = "Option::deserialize")]
    pub credit_limit: Option<Amount>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub ceiling: Option<Amount>,
}

impl OpenAccount {
    pub fn new(name: AccountName, currency: CurrencyCode) -> Self {
        Self { name, currency, no_overdraft: false, credit_limit: None, ceiling: None }
    }
}

impl Brief for OpenAccount {}

impl Command for OpenAccount {
    const OPERATION: &'static str = "account.open";
    const NEEDS: Permission = Role::Poster.on_its_accounts();
    type Reply = Account;

    fn check_form(&self) -> Result<(), Refusal> {
        if self.no_overdraft && self.credit_limit.is_some_and(|limit| !limit.get().is_zero()) {
            return Err(Code::Invalid.because(
                "an account with no overdraft has no credit limit; give one or the other",
            ));
        }
        Ok(())
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Account> {
        by.actor.check_account(&self.name)?;
        let currency = self.currency.resolve(&Rules::of(commit)?.units)?;
        let limits = limits_in(
            currency,
            self.credit_limit.or(self.no_overdraft.then(|| Amount::of(Decimal::ZERO))),
            self.ceiling,
        )?;
        Accounts::using(commit, [&self.name].into_iter(), |commit, accounts, slots| {
            let slot = slots[0].map_or_else(
                || accounts.open(commit, by.actor, &self.name, currency, limits),
                Ok,
            )?;
            let (state, name) = (&accounts[slot], &self.name);
            match state.status {
                Closed => Err(Code::AccountClosed
                    .because(format!("{name} has been closed; choose another name"))
                    .into()),
                _ if (state.currency, state.limits) == (currency, limits) => {
                    Ok(Account::now(state))
                }
                _ => Err(Code::AccountConflict
                    .because(format!(
                        "{name} is already open in {}, on other terms; choose another name",
                        state.currency
                    ))
                    .into()),
            }
        })
    }
}

impl Command for SetLimits {
    const OPERATION: &'static str = "account.limit";
    const NEEDS: Permission = Role::Operator.on_its_accounts();
    type Reply = Account;

    /// A limit that the account is already past is refused, so no account is ever past its limit.
    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Account> {
        Accounts::using_one(commit, by.actor, &self.name, |commit, state| {
            let limits = limits_in(state.currency, self.credit_limit, self.ceiling)?;
            state.check_within(limits)?;
            if std::mem::replace(&mut state.limits, limits) != limits {
                commit.audit(by, "account.limited", self)?;
            }
            Ok(Account::now(state))
        })
    }
}

macro_rules! status_command {
    ($(#[$doc:meta])* $command:ident, $operation:literal, $transition:literal, $to:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $command {
            pub name: AccountName,
            #[serde(default)]
            pub reason: String,
        }

        impl Command for $command {
            const OPERATION: &'static str = $operation;
            const NEEDS: Permission = Role::Operator.on_its_accounts();
            type Reply = Account;

            fn check_form(&self) -> Result<(), Refusal> {
                check_prose("the reason", &self.reason, MAX_PROSE_BYTES)
            }

            fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Account> {
                change_status(commit, by, &self.name, ($transition, $to), self)
            }
        }
    };
}

status_command!(
    /// Stop all entries and new holds on an account, in and out.
    FreezeAccount, "account.freeze", "frozen", Frozen
);
status_command!(
    /// Let a frozen account be used again.
    UnfreezeAccount, "account.unfreeze", "unfrozen", Open
);
status_command!(
    /// Close an account for good. It must have no balance, no open hold and no entry dated ahead.
    CloseAccount, "account.close", "closed", Closed
);

/// Does nothing if the account has that status already.
fn change_status(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    name: &AccountName,
    (transition, to): (&str, AccountStatus),
    detail: &impl Serialize,
) -> Result<Account> {
    Accounts::using_one(commit, by.actor, name, |commit, state| {
        if to == Closed && (state.balance_minor, state.held) != (0, Held::default()) {
            return Err(Code::AccountNotEmpty
                .because(format!("{name} has a balance or an open hold; empty it first"))
                .into());
        }
        if to == Closed && has_later_entries(commit, state.id)? {
            return Err(Code::AccountNotEmpty
                .because(format!(
                    "{name} has entries that are not effective yet; close it once they are"
                ))
                .into());
        }
        if std::mem::replace(&mut state.status, to) != to {
            let position = Subject(&ACCOUNT_LIFECYCLE, state.id)
                .advance(commit, by.actor, transition, detail)?;
            commit.enter_in_audit_log(by, position)?;
        }
        Ok(Account::now(state))
    })
}

fn has_later_entries(commit: &mut Commit<'_>, account_id: i64) -> Result<bool> {
    let today = Rules::of(commit)?.business_date(commit.settings, commit.now);
    let term = Term::account(account_id);
    let later = Key::end_of_day(term, today)..=Key::last_of(term);
    Ok(!Reader::new(&mut commit.sql, i64::MAX)?.scan(&mut commit.sql, later, 1)?.is_empty())
}

fn limits_in(
    currency: Currency,
    credit_limit: Option<Amount>,
    ceiling: Option<Amount>,
) -> Result<Limits, Refusal> {
    let minor =
        |limit: Option<Amount>| limit.map(|limit| currency.to_minor(limit.get())).transpose();
    Ok(Limits { credit_limit: minor(credit_limit)?, ceiling: minor(ceiling)? })
}
