//! Payments as `verify` and reconciliations need them.

use std::collections::BTreeMap;

use oncebook_core::money::Currency;
use oncebook_core::payment::{Fact, IdKind};
use oncebook_core::reconciliation::Stage;
use oncebook_store::{Selection, Transaction, values};

use super::stored::{StoredRun, accounts_of};
use crate::Result;
use crate::book::Violations;
use crate::ledger::bound_sums;

/// What payments have posted to each clearing account is what their facts say.
pub(crate) fn check_payments(sql: &mut Transaction<'_>, violations: &mut Violations) -> Result<()> {
    let mut expected = BTreeMap::<_, i128>::new();
    for id in sql.all("SELECT run_id FROM payment_file", &[], |row| row.get(0))? {
        let run = StoredRun::known(sql, id)?;
        let payments = run.payments(sql)?;
        let in_flight =
            payments.iter().filter(|payment| payment.standing.is_in_flight()).count() as i64;
        let total: i64 = payments.iter().map(|payment| payment.amount_minor).sum();
        if run.reverses.is_none()
            && (total != run.total_minor
                || run.is_reserved() && in_flight != run.dispatch.in_flight)
        {
            violations.add(
                "payments",
                format_args!(
                    "the payments of the run {} do not add up to what was approved",
                    run.name
                ),
            );
        }
        let clearing = payments.iter().map(|payment| {
            i128::from(
                payment.standing.footprint(run.is_reserved()).clearing * payment.amount_minor,
            )
        });
        *expected.entry((run.bank_name.clone(), run.currency)).or_default() +=
            clearing.sum::<i128>();
    }
    let sums = bound_sums(sql, "payment")?;
    for ((bank, currency), expected) in expected {
        let [account, _] = accounts_of(&bank);
        let id =
            sql.number("SELECT id FROM account WHERE name = ?1", &values![account.as_str()])?;
        let posted = id.and_then(|id| sums.get(&id).copied()).unwrap_or(0);
        if posted != expected {
            let [posted, expected] = [posted, expected].map(|minor| currency.amount(-minor));
            violations.add(
                "payments",
                format_args!(
                    "payments have left {posted} in {account}, and their states give {expected}"
                ),
            );
        }
    }
    Ok(())
}

/// A row for each of a bank's payments that has reached a stage and has not come back, and for each time that it was paid.
pub(crate) fn items_at(
    sql: &mut Transaction<'_>,
    bank: &str,
    stage: Stage,
    currency: Currency,
) -> Result<Selection> {
    let mut selection = Selection {
        columns: ["date", "amount", "reference", "description"].map(String::from).into(),
        rows: Vec::new(),
    };
    for id in sql.all(
        "SELECT run_id FROM payment_file WHERE bank = ?1 ORDER BY position",
        &values![bank],
        |row| row.get(0),
    )? {
        let run = StoredRun::known(sql, id)?;
        let Some(file) = run.file.as_ref().filter(|_| run.currency == currency) else { continue };
        for payment in run.payments(sql)? {
            let standing = payment.standing;
            let stands = run.is_reserved()
                && !standing.has(Fact::Rejected)
                && (standing.is_in_flight() || standing.times_paid() > 0);
            let times = match stage {
                Stage::Approved => stands.into(),
                Stage::Acknowledged => (stands && standing.has(Fact::Accepted)).into(),
                Stage::Paid => standing.times_paid(),
            };
            let (amount, id) =
                (currency.amount(-payment.amount_minor), run.id_of(IdKind::EndToEnd, payment.id));
            let row = vec![
                file.execute_on.to_string(),
                amount.to_string(),
                id.to_string(),
                format!("{} of the run {}", payment.reference, run.name),
            ];
            selection.rows.extend(std::iter::repeat_n(row, times as usize));
        }
    }
    Ok(selection)
}
