//! The rule that admits an entry or a hold: it balances in each currency, and keeps each account
//! within its limits with every open hold counted against it.

use smallvec::SmallVec;

use crate::account::{AccountName, AccountStatus};
use crate::entry::NewPosting;
use crate::money::Currency;
use crate::refusal::{Code, Refusal};

/// What the rule needs to know of an account.
#[derive(Clone, Debug)]
pub struct AccountState {
    pub id: i64,
    pub name: AccountName,
    pub currency: Currency,
    pub status: AccountStatus,
    pub limits: Limits,
    /// Debits less credits.
    pub balance_minor: i64,
    pub held: Held,
    /// How many postings the account has had.
    pub version: i64,
}

/// In minor units, on the account's normal side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// How far the balance may go below zero.
    pub credit_limit: Option<i64>,
    pub ceiling: Option<i64>,
}

/// What open holds would debit and credit. The two never offset each other, since either may be voided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    pub debits_minor: i64,
    pub credits_minor: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Post,
    Reserve,
    /// It has happened, so it is posted whatever an account's limits and status.
    Record,
}

impl Held {
    /// Adds a posting of a hold, or with a `sign` of -1 takes it away.
    pub fn change(&mut self, amount_minor: i64, sign: i64) {
        *if amount_minor > 0 { &mut self.debits_minor } else { &mut self.credits_minor } +=
            amount_minor.abs() * sign;
    }
}

impl AccountState {
    /// The lowest and the highest that its holds can take the balance, on the normal side.
    pub fn reach(&self) -> [i128; 2] {
        self.reach_after(0, [0, 0])
    }

    /// Says how the account is past `limits`, if it is.
    pub fn check_within(&self, limits: Limits) -> Result<(), Refusal> {
        let Self { name, currency, .. } = self;
        let [lowest, highest] = self.reach();
        if limits.credit_limit.is_some_and(|limit| lowest < -i128::from(limit)) {
            let detail = format!(
                "{name} stands at {} {currency}, which is past that credit limit",
                currency.amount(lowest)
            );
            return Err(Code::InsufficientFunds.because(detail));
        }
        if limits.ceiling.is_some_and(|ceiling| highest > ceiling.into()) {
            let detail = format!(
                "{name} stands at {} {currency}, which is past that ceiling",
                currency.amount(highest)
            );
            return Err(Code::CeilingExceeded.because(detail));
        }
        Ok(())
    }

    fn reach_after(&self, posted: i128, [debits, credits]: [i128; 2]) -> [i128; 2] {
        let balance = i128::from(self.balance_minor) + posted;
        let ends = [
            balance - i128::from(self.held.credits_minor) - credits,
            balance + i128::from(self.held.debits_minor) + debits,
        ];
        let [a, b] = ends.map(|end| self.name.account_type().on_normal_side(end));
        [a.min(b), a.max(b)]
    }
}

/// Gives each posting's amount in minor units, or the first rule that the postings break.
/// `accounts` holds the account of each posting, in the same order.
pub fn admit(
    postings: &[NewPosting],
    accounts: &[&AccountState],
    effect: Effect,
) -> Result<SmallVec<[i64; 2]>, Refusal> {
    let mut amounts = SmallVec::new();
    for (posting, account) in postings.iter().zip(accounts) {
        if effect == Effect::Record {
            check_currency(posting, account)
        } else {
            check_account(posting, account)
        }?;
        amounts.push(account.currency.to_minor(posting.amount)?);
    }
    let mut moves: SmallVec<[(&AccountState, i64); 4]> =
        accounts.iter().copied().zip(amounts.iter().copied()).collect();
    moves.sort_unstable_by_key(|(account, _)| (account.currency, account.id));
    for in_currency in moves.chunk_by(|(a, _), (b, _)| a.currency == b.currency) {
        check_balanced(in_currency[0].0.currency, sides(in_currency))?;
    }
    for of_account in moves.chunk_by(|(a, _), (b, _)| a.id == b.id) {
        check_bounds(of_account[0].0, sides(of_account), effect)?;
    }
    Ok(amounts)
}

pub fn check_currency(posting: &NewPosting, account: &AccountState) -> Result<(), Refusal> {
    match posting.currency {
        Some(stated) if stated != account.currency.code => {
            let AccountState { name, currency, .. } = account;
            let detail =
                format!("{name} is in {currency}, not {stated}; use an account in {stated}");
            Err(Code::CurrencyMismatch.because(detail))
        }
        _ => Ok(()),
    }
}

fn check_account(posting: &NewPosting, account: &AccountState) -> Result<(), Refusal> {
    let AccountState { name, version, .. } = account;
    match (account.status, posting.expected_version) {
        (AccountStatus::Frozen, _) => Err(Code::AccountFrozen.because(format!("{name} is frozen"))),
        (AccountStatus::Closed, _) => Err(Code::AccountClosed.because(format!("{name} is closed"))),
        (_, Some(expected)) if expected != *version => Err(Code::VersionConflict.because(format!(
            "{name} is at version {version}, not {expected}; read it again, and use a new key"
        ))),
        _ => check_currency(posting, account),
    }
}

/// The debits and the credits.
fn sides(moves: &[(&AccountState, i64)]) -> [i128; 2] {
    [1, -1].map(|sign| moves.iter().map(|(_, minor)| (i128::from(*minor) * sign).max(0)).sum())
}

/// Also bounds each side's total, so that no later sum over one entry can overflow.
fn check_balanced(currency: Currency, [debits, credits]: [i128; 2]) -> Result<(), Refusal> {
    if debits != credits {
        let (debits, credits) = (currency.amount(debits), currency.amount(credits));
        let detail = format!("debits of {debits} {currency} must equal credits of {credits}");
        return Err(Code::Unbalanced.because(detail));
    }
    currency.to_minor(currency.amount(debits)).map(drop)
}

/// An entry is judged by its net effect, so the order of its postings does not matter.
fn check_bounds(
    account: &AccountState,
    [debits, credits]: [i128; 2],
    effect: Effect,
) -> Result<(), Refusal> {
    let AccountState { name, currency, limits, .. } = account;
    let [lowest, highest] = match effect {
        Effect::Post | Effect::Record => account.reach_after(debits - credits, [0, 0]),
        Effect::Reserve => account.reach_after(0, [debits, credits]),
    };
    let largest = i128::from(i64::MAX);
    if lowest < -largest || highest > largest || highest - lowest > largest {
        let detail = format!(
            "the balance of {name}, with its holds, would pass {} {currency}",
            currency.amount(largest)
        );
        return Err(Code::AmountOverflow.because(detail));
    }
    if effect == Effect::Record {
        return Ok(());
    }
    // An account that a bank has taken past a limit can be brought back step by step.
    if let Some(limit) = limits
        .credit_limit
        .map(i128::from)
        .filter(|limit| lowest < -limit && lowest < account.reach()[0])
    {
        let [was, _] = account.reach();
        let (free, taken) = (currency.amount(was + limit), currency.amount(was - lowest));
        return Err(Code::InsufficientFunds
            .because(format!("{name} has {free} {currency} to draw on, and this takes {taken}")));
    }
    if let Some(ceiling) = limits
        .ceiling
        .filter(|ceiling| highest > i128::from(*ceiling) && highest > account.reach()[1])
    {
        let (highest, ceiling) = (currency.amount(highest), currency.amount(ceiling));
        return Err(Code::CeilingExceeded.because(format!(
            "{name} would reach {highest} {currency}, and its ceiling is {ceiling}"
        )));
    }
    Ok(())
}
