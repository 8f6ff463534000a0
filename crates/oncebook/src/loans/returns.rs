//! Debits that a bank marks as returns. One that fits no single receipt waits, with a break.

use std::collections::BTreeMap;

use oncebook_core::calendar::days_between;
use oncebook_core::posting::AccountState;
use oncebook_core::statement::Line;
use oncebook_core::text::Text;
use oncebook_store::{Transaction, Value, values};

use super::batch::{BREAK_KIND, Batch};
use super::debtors::Debtor;
use super::directory::Directory;
use super::lines::{directory_for, payer_named, references_of};
use super::receipts::{Counting, Return, StoredReceipt};
use super::rows::LoanReport;
use crate::Result;
use crate::book::{Authority, Commit};
use crate::breaks::{Alarm, open_in};
use crate::imports::StoredLine;
use crate::reconcile::matched_lines;

const CLASS: &str = "unmatched_return";
/// For a return that names only the payer, who may pay the same every month.
const WITHIN_DAYS: i64 = 10;

/// The position at which the oldest return that still waits has come.
pub(super) fn waiting_since(sql: &mut Transaction<'_>) -> Result<Option<i64>> {
    let waiting = open_in(sql, BREAK_KIND, CLASS)?;
    let oldest = waiting
        .keys()
        .filter_map(|subject| subject.strip_prefix("line-")?.parse::<i64>().ok())
        .min();
    Ok(sql.number("SELECT position FROM statement_line WHERE id = ?1", &values![oldest])?)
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
        let debtors = Debtor::load(sql, &[payer.debtor_id].into())?;
        let mut receipts: Vec<_> =
            debtors.into_values().flat_map(|debtor| debtor.receipts).collect();
        StoredReceipt::each_of(
            sql,
            "r.debtor_id = ANY(?1)",
            &[Value::Int(payer.debtor_id)],
            |receipt| {
                receipts
                    .extend((receipt.standing.counting == Counting::Doubted).then_some(receipt));
            },
        )?;
        let is_for_it = |receipt: &StoredReceipt| {
            payer.loan_id.is_none()
                || receipt.standing.payer.is_some_and(|own| own.loan_id.is_none() || own == payer)
        };
        found.extend(
            receipts.into_iter().filter(is_for_it).map(|receipt| (receipt.id, (receipt, false))),
        );
    }
    found.retain(|_, (receipt, _)| receipt.account_id == account.id);
    Ok(found)
}

/// The one receipt that a line takes back. Recent ones come first, and a doubted one is a rival.
fn only_fit<'a>(
    named: &'a BTreeMap<i64, (StoredReceipt, bool)>,
    line: &Line,
) -> Option<&'a StoredReceipt> {
    let days_off = |receipt: &StoredReceipt| {
        let day = receipt.standing.returned.map_or(receipt.received_on, |returned| returned.on);
        days_between(day, line.booked_on).abs()
    };
    let equal = named.values().filter(|(receipt, _)| {
        receipt.amount_minor == -line.amount_minor
            && receipt.received_on <= line.booked_on
            && receipt.standing.returned.is_none_or(|returned| returned.line.is_none())
    });
    let is_near = |receipt| days_off(receipt) <= WITHIN_DAYS;
    let has_near = equal.clone().any(|(receipt, _)| is_near(receipt));
    let fitting =
        equal.filter(|(receipt, is_own)| if has_near { is_near(receipt) } else { *is_own });
    // Somebody may have told us before the bank did.
    let (told, standing): (Vec<_>, Vec<_>) = fitting
        .map(|(receipt, _)| receipt)
        .partition(|receipt| receipt.standing.returned.is_some());
    match (told.into_iter().min_by_key(|receipt| days_off(receipt)), &standing[..]) {
        (Some(told), _) if standing.is_empty() || days_off(told) == 0 => Some(told),
        (None, [only]) if only.standing.is_counted() => Some(only),
        _ => None,
    }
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
    let matched = matched_lines(&mut commit.sql, lines.clone())?;
    for StoredLine { id, first_id, content_id, line, .. } in lines {
        let named = named_by(&mut commit.sql, &directory, account, line)?;
        let is_known = named.values().any(|(receipt, _)| {
            receipt.standing.returned.is_some_and(|returned| returned.line == Some(*first_id))
        });
        let subject = format!("line-{first_id}");
        let alarm = Alarm { kind: BREAK_KIND, origin: CLASS, subject: &subject };
        let is_no_loans = || {
            matched.contains(content_id)
                && named.is_empty()
                && payer_named(&directory, line).is_none()
        };
        if is_known || is_no_loans() {
            alarm.clear(commit, by.actor, "cause_gone")?;
            continue;
        }
        let Some(receipt) = only_fit(&named, line) else {
            let description = format!(
                "{subject} of {} is a return that fits no single receipt; return the right one, or explain it",
                line.booked_on
            );
            alarm.raise_once(commit, CLASS, &description, None)?;
            report.doubted += 1;
            continue;
        };
        let told = receipt.standing.returned;
        let returned = told.unwrap_or(Return { on: line.booked_on, fee_minor: 0, line: None });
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
