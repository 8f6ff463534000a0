//! The rule that admits an entry: it balances in each currency and keeps each account in bounds.

use smallvec::SmallVec;

use crate::account::AccountName;
use crate::entry::NewPosting;
use crate::money::Currency;
use crate::refusal::{Code, Refusal};

/// What the rule needs to know of an account.
#[derive(Clone, Debug)]
pub struct AccountState {
    pub id: i64,
    pub name: AccountName,
    pub currency: Currency,
    pub no_overdraft: bool,
    /// Debits less credits.
    pub balance_minor: i64,
    /// How many postings the account has had.
    pub version: i64,
}

/// Gives each posting's amount in minor units, or the first rule that the entry breaks.
/// `accounts` holds the account of each posting, in the same order.
pub fn admit(
    postings: &[NewPosting],
    accounts: &[&AccountState],
) -> Result<SmallVec<[i64; 2]>, Refusal> {
    let mut amounts = SmallVec::new();
    for (posting, account) in postings.iter().zip(accounts) {
        check_currency(posting, account)?;
        amounts.push(account.currency.to_minor(posting.amount)?);
    }
    let mut moves: SmallVec<[(&AccountState, i64); 4]> =
        accounts.iter().copied().zip(amounts.iter().copied()).collect();
    moves.sort_unstable_by_key(|(account, _)| (account.currency, account.id));
    for in_currency in moves.chunk_by(|(a, _), (b, _)| a.currency == b.currency) {
        check_balanced(in_currency)?;
    }
    for of_account in moves.chunk_by(|(a, _), (b, _)| a.id == b.id) {
        check_bounds(of_account[0].0, of_account.iter().map(|(_, minor)| minor).sum())?;
    }
    Ok(amounts)
}

pub fn check_currency(posting: &NewPosting, account: &AccountState) -> Result<(), Refusal> {
    match posting.currency {
        Some(stated) if stated != account.currency && stated.code() != account.currency.code() => {
            let AccountState { name, currency, .. } = account;
            let detail =
                format!("{name} is in {currency}, not {stated}; use an account in {stated}");
            Err(Code::CurrencyMismatch.because(detail))
        }
        _ => Ok(()),
    }
}

/// Also bounds each side's total, so that no later sum over one entry can overflow.
fn check_balanced(moves: &[(&AccountState, i64)]) -> Result<(), Refusal> {
    let currency = moves[0].0.currency;
    let total =
        |sign: i128| moves.iter().map(|(_, minor)| (i128::from(*minor) * sign).max(0)).sum();
    let (debits, credits): (i128, i128) = (total(1), total(-1));
    if debits != credits {
        let (debits, credits) = (currency.amount(debits), currency.amount(credits));
        let detail = format!("debits of {debits} {currency} must equal credits of {credits}");
        return Err(Code::Unbalanced.because(detail));
    }
    currency.to_minor(currency.amount(debits)).map(drop)
}

/// Judges the entry's net effect, so the order of its postings does not matter.
fn check_bounds(account: &AccountState, net_minor: i64) -> Result<(), Refusal> {
    let AccountState { name, currency, .. } = account;
    if account.balance_minor.checked_add(net_minor).is_none() {
        let largest = currency.amount(i64::MAX);
        let detail = format!("the balance of {name} would pass {largest} {currency}");
        return Err(Code::AmountOverflow.because(detail));
    }
    if account.no_overdraft {
        let held = name.account_type().on_normal_side(account.balance_minor);
        let taken = -name.account_type().on_normal_side(net_minor);
        if taken > held {
            let (held, taken) = (currency.amount(held), currency.amount(taken));
            let detail =
                format!("{name} has {held} {currency} and may not be overdrawn by taking {taken}");
            return Err(Code::InsufficientFunds.because(detail));
        }
    }
    Ok(())
}
