//! Debits that a bank marks as returns. One that fits no single receipt waits, with a break.

use std::collections::BTreeMap;

use oncebook_core::calendar::days_between;
use oncebook_core::posting::AccountState;
use oncebook_core::statement::Line;
use oncebook_core::text::Text;
use oncebook_store::{Transaction, Value};

use super::batch::{BREAK_KIND, Batch};
use super::debtors::Debtor;
use super::directory::Directory;
use super::lines::{directory_for, payer_named, references_of};
use super::receipts::{Return, StoredReceipt};
use super::rows::LoanReport;
use crate::Result;
use crate::book::{Authority, Commit};
use crate::breaks::{Alarm, open_in};
use crate::imports::StoredLine;

const CLASS: &str = "unmatched_return";
/// For a return that names only the payer, who may pay the same every month.
const WITHIN_DAYS: i64 = 10;

pub(super) fn has_waiting(sql: &mut Transaction<'_>) -> Result<bool> {
    Ok(!open_in(sql, BREAK_KIND, CLASS)?.is_empty())
}

/// The receipts that a line names by key or by reference, and else those of the payer that it names.
/// Each comes with whether the name is that receipt's own.
fn named_by(
    sql: &mut Transaction<'_>,
    directory: &Directory,
    account: &AccountState,
    line: &Line,
) -> Result<BTreeMap<i64, (StoredReceipt, bool)>> {
    let (mut named, mut found) = (Vec::new(), BTreeMap::new());
    for reference in references_of(line) {
        for wanted in ["r.key = ANY(?1)", "r.reference = ANY(?1)"] {
            StoredReceipt::each_of(sql, wanted, &[Value::Text(reference)], |receipt| {
                named.extend(
                    (receipt.key == *reference || receipt.own_reference().is_some())
                        .then_some(receipt),
                );
            })?;
        }
    }
    for receipt in named {
        let counted = receipt.counted(sql)?;
        found.insert(counted.id, (counted, true));
    }
    let payer = payer_named(directory, line).and_then(|(loan, borrower)| {
        directory.payer((&loan, &borrower), account.currency, line.booked_on).ok()
    });
    if let Some(payer) = payer.filter(|_| found.is_empty()) {
        let receipts = Debtor::load(sql, &[payer.debtor_id].into())?
            .into_values()
            .flat_map(|debtor| debtor.receipts);
        let is_for_it = |receipt: &StoredReceipt| {
            payer.loan_id.is_none()
                || receipt.standing.payer.is_some_and(|own| own.loan_id.is_none() || own == payer)
        };
        found.extend(receipts.filter(is_for_it).map(|receipt| (receipt.id, (receipt, false))));
    }
    found.retain(|_, (receipt, _)| {
        receipt.account_id == account.id && receipt.standing.is_counted()
    });
    Ok(found)
}

pub(super) fn take_back(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    account: &AccountState,
    lines: &[(u64, (Text, &StoredLine))],
) -> Result<LoanReport> {
    let lines = lines.iter().map(|(_, (_, stored))| *stored);
    let (directory, mut report) = (
        directory_for(&mut commit.sql, lines.clone().map(|stored| &stored.line))?,
        LoanReport::default(),
    );
    for StoredLine { id, first_id, line, .. } in lines {
        let named = named_by(&mut commit.sql, &directory, account, line)?;
        let is_known = named.values().any(|(receipt, _)| {
            receipt.standing.returned.is_some_and(|returned| returned.line == Some(*first_id))
        });
        if is_known || named.is_empty() && payer_named(&directory, line).is_none() {
            continue;
        }
        let is_near = |day| days_between(day, line.booked_on).abs() <= WITHIN_DAYS;
        let equal = || {
            named.values().filter(|(receipt, _)| {
                receipt.amount_minor == -line.amount_minor && receipt.received_on <= line.booked_on
            })
        };
        // Somebody may have told us before the bank did.
        let told = equal().find_map(|(receipt, is_own)| {
            Some((
                receipt,
                receipt.standing.returned.filter(|returned| {
                    returned.line.is_none() && (*is_own || is_near(returned.on))
                })?,
            ))
        });
        let standing = |only_near: bool| {
            let mut fitting = equal().filter(|(receipt, is_own)| {
                receipt.standing.returned.is_none()
                    && (is_near(receipt.received_on) || *is_own && !only_near)
            });
            fitting.next().filter(|_| fitting.next().is_none()).map(|(receipt, _)| {
                (receipt, Return { on: line.booked_on, fee_minor: 0, line: None })
            })
        };
        let subject = format!("line-{first_id}");
        let alarm = Alarm { kind: BREAK_KIND, origin: CLASS, subject: &subject };
        let Some((receipt, returned)) = told.or_else(|| standing(false)).or_else(|| standing(true))
        else {
            let description = format!(
                "{subject} of {} returns a loan's money, and fits no single receipt; return the right one",
                line.booked_on
            );
            alarm.raise_once(commit, CLASS, &description, None)?;
            report.doubted += 1;
            continue;
        };
        let mut batch = Batch { claims: vec![(*id, -receipt.id)], ..Batch::default() };
        batch.take_back(
            receipt.clone(),
            Return { line: Some(*first_id), ..returned },
            line.details.as_ref().map_or("", |details| &details.return_reason),
        );
        report.returned += u64::from(told.is_none());
        report.adjustments += batch.write(commit, Some(by))?;
        alarm.clear(commit, by.actor, "cause_gone")?;
    }
    Ok(report)
}
