//! What the monitors look for, beyond the book's own soundness.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::AccountName;
use crate::decimal::Decimal;
use crate::money::Currency;
use crate::posting::AccountState;
use crate::refusal::{Code, Refusal};
use crate::text::check_name;

const USUAL_CLEARING_DAYS: u16 = 14;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Monitors")]
pub struct Monitors {
    /// Of their breaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Two entries or payments that look alike are suspect if they are at most this far apart.
    pub duplicate_days: u16,
    /// How many days money may stay in an account and those under it.
    pub clearing: BTreeMap<AccountName, u16>,
}

/// Bounds on what some accounts hold together, in each currency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Invariant")]
pub struct Invariant {
    /// With all under them. The sum is positive on the normal side of the first.
    pub accounts: Vec<AccountName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

crate::serde_as_object!(Monitors, Invariant);

impl Default for Monitors {
    fn default() -> Self {
        Self { owner: None, duplicate_days: 3, clearing: BTreeMap::new() }
    }
}

impl Monitors {
    pub fn check_form(&self) -> Result<(), Refusal> {
        self.owner.iter().try_for_each(|owner| check_name("the monitors' owner", owner))
    }

    /// The nearest setting holds. Without one, an account's name says whether it must clear.
    pub fn days_to_clear(&self, account: &AccountName) -> Option<u16> {
        let stated = self
            .clearing
            .iter()
            .rfind(|(parent, _)| account.is_within(parent))
            .map(|(_, days)| *days);
        stated.or_else(|| {
            account
                .as_str()
                .split(':')
                .any(|segment| matches!(segment, "suspense" | "clearing"))
                .then_some(USUAL_CLEARING_DAYS)
        })
    }
}

impl Invariant {
    pub fn check_form(&self) -> Result<(), Refusal> {
        if self.accounts.is_empty() || self.min.or(self.max).is_none() {
            return Err(Code::Invalid.because("it needs accounts, and a min or a max"));
        }
        self.owner.iter().try_for_each(|owner| check_name("its owner", owner))
    }

    /// How it fails in each currency. A name that no account has fails too, since it would guard nothing.
    pub fn failures(&self, all: &[AccountState]) -> Vec<(String, String)> {
        let (mut sums, kind) = (BTreeMap::<Currency, i128>::new(), self.accounts[0].account_type());
        for account in all
            .iter()
            .filter(|account| self.accounts.iter().any(|parent| account.name.is_within(parent)))
        {
            *sums.entry(account.currency).or_default() +=
                kind.on_normal_side(account.balance_minor);
        }
        let exceeds = |a: Decimal, b: Decimal| a.plus(-b).is_none_or(Decimal::is_positive);
        let failure = |(currency, minor): (Currency, i128)| {
            let sum = currency.amount(minor);
            let below = self.min.filter(|min| exceeds(*min, sum)).map(|min| format!("below {min}"));
            let bound = below.or_else(|| {
                self.max.filter(|max| exceeds(sum, *max)).map(|max| format!("above {max}"))
            })?;
            Some((
                currency.to_string(),
                format!("its accounts hold {sum} {currency}, which is {bound}"),
            ))
        };
        let unknown = self
            .accounts
            .iter()
            .filter(|parent| !all.iter().any(|account| account.name.is_within(parent)));
        sums.into_iter()
            .filter_map(failure)
            .chain(unknown.map(|name| (name.to_string(), format!("there is no account {name}"))))
            .collect()
    }
}
