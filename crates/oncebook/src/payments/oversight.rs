//! Payments as monitors and a restore need them.

use jiff::ToSpan;
use jiff::civil::Date;
use oncebook_core::payment::PaymentState;
use oncebook_core::text::Text;
use oncebook_store::{Transaction, Value, values};
use serde_json::json;

use super::stored::{Runs, StoredPayment, StoredRun};
use super::{CancelRun, RUN_LIFECYCLE, RunState};
use crate::Result;
use crate::book::lifecycle::subjects;
use crate::book::{Authority, Command, Commit};

/// The references of each payment that has been approved after a position, and of an earlier one
/// with its payee and its amount.
pub(crate) fn twin_payments(
    sql: &mut Transaction<'_>,
    after: i64,
    (first_day, within_days): (Date, i64),
    limit: i64,
) -> Result<Vec<[Text; 2]>> {
    let twins = "SELECT p.id, q.id FROM payment_file f JOIN payment p ON p.run_id = f.run_id
        JOIN payment q ON q.identity = p.identity AND q.amount = p.amount AND q.reference_key <> p.reference_key
        JOIN payment_file g ON g.run_id = q.run_id AND (g.position < f.position OR g.position = f.position AND q.id < p.id)
        WHERE f.position > ?1 AND f.created_on >= ?2 AND g.created_on >= ?3 LIMIT ?4";
    let terms = values![after, first_day, first_day.saturating_sub(within_days.days()), limit];
    let (mut found, mut runs) = (Vec::new(), Runs::default());
    for ids in sql.all(twins, &terms, |row| Ok([row.get(0)?, row.get(1)?]))? {
        let mut standing = Vec::new();
        for id in ids {
            for payment in StoredPayment::each_of(sql, "p.id = ANY(?1)", &[Value::Int(id)])? {
                let run = runs.known(sql, payment.run_id)?;
                let has_failed = matches!(
                    run.state_of(payment.standing),
                    PaymentState::Rejected | PaymentState::Returned
                );
                standing.extend(
                    run.file
                        .as_ref()
                        .filter(|_| run.is_reserved() && !has_failed)
                        .map(|file| (payment.reference, file.created_on)),
                );
            }
        }
        if let Ok([(later, later_on), (first, first_on)]) = <[_; 2]>::try_from(standing)
            && later_on <= first_on.saturating_add(within_days.days())
        {
            found.push([later, first]);
        }
    }
    Ok(found)
}

/// How many payments may or may not have reached their bank.
pub(crate) fn unknown_payments(sql: &mut Transaction<'_>) -> Result<u64> {
    let runs = subjects(sql, &RUN_LIFECYCLE, Some(RunState::Unknown), 0, i64::MAX)?;
    runs.into_iter().map(|id| Ok(StoredRun::known(sql, id)?.dispatch.in_flight as u64)).sum()
}

/// After a restore, whatever had yet to be sent may have been. Returns how many runs are now unknown, and how many canceled.
pub(crate) fn doubt_unfinished(commit: &mut Commit<'_>, by: Authority<'_>) -> Result<[u64; 2]> {
    let mut counts = [0; 2];
    for id in subjects(&mut commit.sql, &RUN_LIFECYCLE, None, 0, i64::MAX)? {
        let mut run = StoredRun::known(&mut commit.sql, id)?;
        match run.state {
            // Approving it now could give the bank other bytes under ids that it has seen.
            RunState::Loading | RunState::Draft if run.terms.from.is_some() => {
                CancelRun {
                    name: run.name.to_string(),
                    reason: "the book has been restored".into(),
                }
                .apply(commit, by)?;
                counts[1] += 1;
            }
            RunState::Approved | RunState::Unknown | RunState::Submitted => {
                run.advance(commit, by.actor, "restored", json!({}))?;
                (run.dispatch.sends, run.dispatch.must_send) = (run.dispatch.sends.max(1), false);
                run.set_back(commit, "the book has been restored")?;
                run.save_dispatch(commit)?;
                counts[0] += 1;
            }
            _ => {}
        }
    }
    Ok(counts)
}
