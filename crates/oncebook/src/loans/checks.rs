//! Ties the loans to the ledger.

use foldhash::HashMap;
use oncebook_core::account::AccountName;
use oncebook_core::loan::Part;
use oncebook_store::{Transaction, values};

use super::OWNER;
use super::accounts::{Shared, account_of, control_of, is_payable};
use super::debtors::{Debtor, last_loan_id};
use super::receipts::{ReceiptState, StoredReceipt};
use crate::Result;
use crate::book::{Violations, currency_at};
use crate::ledger::bound_sums;

/// Each account under a control account holds what a replay gives, and suspense what fits no loan.
/// Only a payout may come on top.
pub(crate) fn check_loans(sql: &mut Transaction<'_>, violations: &mut Violations) -> Result<()> {
    let mut expected = HashMap::<AccountName, i128>::default();
    Debtor::walk(sql, |debtor| {
        let (history, last_event) =
            (debtor.history(), debtor.history().events.last().map(|event| event.on));
        let Some(day) = debtor.posted_through.filter(|day| Some(*day) >= last_event) else {
            violations.add(
                "loans",
                format_args!("the loan {} has not been posted in full", debtor.loans[0].name),
            );
            return Ok(());
        };
        if history.on(day).any(|(_, position)| position.accrues()) && !debtor.accrues {
            violations.add(
                "loans",
                format_args!("the loan {} is not marked as accruing", debtor.loans[0].name),
            );
        }
        for (loan, position) in history.on(day) {
            for part in Part::ALL.into_iter().filter(|part| position.balances[*part] != 0) {
                expected.insert(account_of(part, &loan.name)?, position.balances[part].into());
            }
        }
        Ok(())
    })?;
    StoredReceipt::each_unplaced(sql, |receipt| {
        if receipt.standing.state() == ReceiptState::Suspense {
            *expected.entry(Shared::Suspense.account(receipt.currency)).or_default() -=
                i128::from(receipt.amount_minor);
        }
    })?;
    // A book without loans may use these names for something else.
    if expected.is_empty() && last_loan_id(sql)? == 0 {
        return Ok(());
    }
    let posted = bound_sums(sql, OWNER)?;
    let controls = Part::ALL.map(|part| (control_of(part), is_payable(part)));
    for (control, is_payable) in controls.into_iter().chain([(Shared::SUSPENSE, false)]) {
        let under = "SELECT a.id, a.name, a.currency, a.decimals, b.amount FROM account a JOIN balance b ON b.account_id = a.id
            WHERE a.name >= ?1 AND a.name < ?2";
        sql.for_each(under, &values![control, format!("{control};").as_str()], |row| {
            let (name, currency): (AccountName, _) = (row.parse(1)?, currency_at(row, 2)?);
            let stands = if is_payable {
                posted.get(&row.get(0)?).copied().unwrap_or(0)
            } else {
                row.get::<i64>(4)?.into()
            };
            let replayed = expected.remove(&name).unwrap_or(0);
            if stands != replayed && name.at_depth(3).as_str() == control {
                let [stands, replayed] = [stands, replayed]
                    .map(|minor| currency.amount(name.account_type().on_normal_side(minor)));
                violations.add(
                    "loans",
                    format_args!(
                        "{name} has {stands}, and the loans and their receipts give {replayed}"
                    ),
                );
            }
            Ok(())
        })?;
    }
    expected.keys().for_each(|name| {
        violations.add("loans", format_args!("nothing has been posted to {name}"))
    });
    Ok(())
}
