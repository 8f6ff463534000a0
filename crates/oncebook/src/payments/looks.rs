//! What an approver should see before agreeing to a run.

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::calendar::days_between;
use oncebook_core::payment::{Fact, Payee, Standing, masked};
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Transaction, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::creation::Checked;
use super::stored::Runs;
use crate::Result;
use crate::book::from_json;

const MAX_LISTED: usize = 1000;
/// Shorter than any pay period but a week.
const RECENT_DAYS: i64 = 12;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Look {
    pub reference: Text,
    /// `changed_details`, `outdated_details` or `possible_duplicate`.
    pub kind: Text,
    pub detail: String,
}

/// A payment's id, run and amount, with its payee and how it stands.
type Earlier = (i64, i64, i64, Payee, Standing);

/// The first few, and how many there are. Each payee is compared with its last few payments.
pub(super) fn looks_at(
    sql: &mut Transaction<'_>,
    payees: &[Checked],
    today: Date,
) -> Result<(Vec<Look>, u64)> {
    let mut earlier: HashMap<&str, Vec<Earlier>> =
        payees.iter().map(|checked| (checked.identity.as_str(), Vec::new())).collect();
    // Drafts must not push the last payment that was sent out of sight.
    for (wanted, limit) in
        [("", 4), ("AND (SELECT sends FROM dispatch WHERE run_id = p.run_id) > 0", 1)]
    {
        let last_few = format!(
            "SELECT p.identity, p.id, p.run_id, p.amount, p.payee,
                (SELECT standing FROM payment_step WHERE payment_id = p.id ORDER BY position DESC LIMIT 1)
            FROM payment p WHERE p.identity = ANY(?1) {wanted} ORDER BY p.id DESC LIMIT {limit}"
        );
        let asked = earlier.iter().filter(|(_, known)| wanted.is_empty() || known.len() == 4);
        let identities: Vec<Value<'_>> = asked.map(|(identity, _)| Value::Text(identity)).collect();
        sql.for_each_of(&last_few, &[], &identities, |row| {
            let standing = Standing::from_number(row.get::<Option<i64>>(5)?.unwrap_or(0));
            let payment =
                (row.get(1)?, row.get(2)?, row.get(3)?, from_json(row.text(4)?)?, standing);
            earlier.get_mut(row.text(0)?).into_iter().for_each(|known| known.push(payment.clone()));
            Ok(())
        })?;
    }
    let (mut runs, mut looks, mut twins) = (Runs::default(), Vec::new(), HashMap::default());
    for (_, run_id, ..) in earlier.values().flatten() {
        runs.known(sql, *run_id)?;
    }
    for Checked { payee, identity, amount_minor, .. } in payees {
        let (destination, mut look) = (payee.destination(), |kind: &str, detail| {
            looks.push(Look { reference: payee.reference.clone(), kind: kind.into(), detail })
        });
        let real = || {
            earlier[identity.as_str()]
                .iter()
                .filter(|(_, run_id, ..)| runs.0[run_id].state != super::RunState::Canceled)
        };
        match real()
            .filter(|(.., last, _)| !last.destination().is_empty())
            // The last that a second person approved, or else the first that is known.
            .max_by_key(|(id, run_id, ..)| if runs.0[run_id].is_reserved() { *id } else { -id })
        {
            Some((.., last, _)) if last.destination() != destination => {
                look(
                    "changed_details",
                    format!(
                        "it goes to {}, and {} went to {}",
                        masked(&destination),
                        quoted(&last.reference),
                        masked(&last.destination())
                    ),
                );
            }
            Some((.., last, standing)) if standing.has(Fact::Corrected) => {
                look(
                    "outdated_details",
                    format!(
                        "the payee's bank gave other details after {}",
                        quoted(&last.reference)
                    ),
                );
            }
            _ => {}
        }
        let is_twin = |(_, run_id, amount, _, standing): &&(i64, i64, i64, Payee, Standing)| {
            amount == amount_minor
                && (standing.is_in_flight() || standing.times_paid() > 0)
                && days_between(runs.0[run_id].terms.created_on, today) <= RECENT_DAYS
        };
        let in_this_run = twins.insert((destination, *amount_minor), &payee.reference);
        if let Some(other) =
            in_this_run.or(real().find(is_twin).map(|(.., other, _)| &other.reference))
        {
            look(
                "possible_duplicate",
                format!("{} pays the same amount to the same payee", quoted(other)),
            );
        }
    }
    let count = looks.len() as u64;
    looks.sort_by_key(|look| look.kind == "possible_duplicate");
    looks.truncate(MAX_LISTED);
    Ok((looks, count))
}
