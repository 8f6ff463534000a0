//! Payments as monitors and a restore need them.

use jiff::ToSpan;
use jiff::civil::Date;
use oncebook_core::payment::PaymentState;
use oncebook_core::text::Text;
use oncebook_store::{Transaction, Value, values};
use serde_json::json;

use super::stored::{StoredPayment, StoredRun};
use super::{CancelRun, RUN_LIFECYCLE, RunState};
use crate::Result;
use crate::book::lifecycle::subjects;
use crate::book::{Authority, Command, Commit};

/// The ids of each payment that has been approved after a position, and of an earlier one with its
/// payee and its amount. The latest come first.
pub(crate) fn twin_payments(
    sql: &mut Transaction<'_>,
    after: i64,
    (first_day, within_days): (Date, i64),
    limit: i64,
) -> Result<Vec<[i64; 2]>> {
    let twins = "SELECT p.id, q.id FROM payment_file f JOIN payment p ON p.run_id = f.run_id
        JOIN payment q ON q.identity = p.identity AND q.amount = p.amount AND q.reference_key <> p.reference_key
        JOIN payment_file g ON g.run_id = q.run_id AND (g.position < f.position OR g.position = f.position AND q.id < p.id)
        WHERE f.position = ?1 AND g.created_on >= ?2 LIMIT ?3";
    let files = "SELECT position, created_on FROM payment_file WHERE position > ?1 AND created_on >= ?2 ORDER BY position DESC";
    let mut found = Vec::new();
    for (file, day) in sql.all(files, &values![after, first_day], |row| {
        Ok((row.get::<i64>(0)?, row.get::<Date>(1)?))
    })? {
        let terms = values![file, day.saturating_sub(within_days.days()), limit];
        found.extend(sql.all(twins, &terms, |row| Ok([row.get(0)?, row.get(1)?]))?);
    }
    Ok(found)
}

/// Its reference, unless it has been canceled or has come back.
pub(crate) fn standing_payment(sql: &mut Transaction<'_>, id: i64) -> Result<Option<Text>> {
    let Some(payment) = StoredPayment::each_of(sql, "p.id = ANY(?1)", &[Value::Int(id)])?.pop()
    else {
        return Ok(None);
    };
    let run = StoredRun::known(sql, payment.run_id)?;
    let has_failed =
        matches!(run.state_of(payment.standing), PaymentState::Rejected | PaymentState::Returned);
    Ok((run.is_reserved() && !has_failed).then_some(payment.reference))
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
