//! The same money by two routes: as a statement line, and as a receipt that somebody has recorded.
//!
//! What is plainly the same is matched. What only could be is left for a person, and not posted.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use jiff::ToSpan;
use oncebook_core::calendar::days_between;
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Transaction, Value};

use super::batch::{Batch, Change};
use super::receipts::{Counting, StoredReceipt};
use crate::Result;

/// One payer's equal amounts this many days apart are one payment: a long weekend lies between.
const MATCHES_WITHIN_DAYS: i64 = 4;
const DOUBTED_WITHIN_DAYS: i64 = 10;
const MAX_NAMED: usize = 3;

/// The receipts that a batch's arrivals could be.
#[derive(Default)]
struct Candidates {
    all: BTreeMap<i64, StoredReceipt>,
    /// By date within each. A receipt that has been moved stands under both debtors.
    by_payer: HashMap<(i64, Option<i64>), Vec<i64>>,
    by_amount: HashMap<i64, Vec<i64>>,
    /// A recorded receipt under its key, and a line under its reference.
    by_name: HashMap<Text, Vec<i64>>,
    /// Those whose line has been withdrawn, and may have come again.
    orphans: HashSet<i64>,
}

/// How sure a match is. The surest are made first, so that they cannot be taken by others.
#[derive(Clone, Copy)]
enum Likeness {
    Named,
    SameDay,
    Near,
}

fn name_of(receipt: &StoredReceipt) -> &Text {
    if receipt.line_id.is_some() { &receipt.reference } else { &receipt.key }
}

fn days_apart(a: &StoredReceipt, b: &StoredReceipt) -> i64 {
    days_between(a.received_on, b.received_on).abs()
}

/// All of the batch's receipts have come by one route, into one account.
pub(super) fn pair(
    sql: &mut Transaction<'_>,
    batch: &mut Batch,
    orphans: Vec<StoredReceipt>,
) -> Result<()> {
    let mut candidates = Candidates::read(sql, batch, orphans)?;
    let mut arrivals: Vec<i64> =
        batch.receipts.keys().copied().filter(|_| !candidates.all.is_empty()).collect();
    arrivals.sort_by_key(|id| batch.receipts[id].receipt.received_on);
    for likeness in [Likeness::Named, Likeness::SameDay, Likeness::Near] {
        arrivals.retain(|id| {
            let twin = candidates.take_twin(&batch.receipts[id].receipt, likeness);
            twin.map(|twin| join(batch, *id, twin)).is_none()
        });
    }
    for id in arrivals {
        let change = batch.receipts.get_mut(&id).expect("it has arrived");
        // One that was doubted before is here because a person has said that it is none of these.
        let doubts = candidates.doubts_about(&change.receipt);
        if !doubts.is_empty() && change.before.is_none() {
            let note =
                format!("is not posted, since it may be the same money as {}", doubts.join(" or "));
            (change.receipt.standing.counting, change.word, change.note) =
                (Counting::Doubted, Some("doubted"), note.into());
        }
    }
    Ok(())
}

/// What was recorded says more about the date and the loan than a statement does, whichever came first.
pub(super) fn join(batch: &mut Batch, arrival_id: i64, counted: StoredReceipt) {
    let Change { receipt: arrival, word, note, .. } =
        batch.receipts.get_mut(&arrival_id).expect("it has arrived");
    (arrival.standing.counting, arrival.standing.twin_id) = (Counting::Twin, Some(counted.id));
    (*word, *note) =
        (Some("matched"), format!("it is the same money as {}", quoted(&counted.key)).into());
    let (told, is_recorded) = (arrival.standing.clone(), arrival.line_id.is_none());
    let standing = &mut batch.change(counted).receipt.standing;
    standing.twin_id = Some(arrival_id);
    let is_open =
        standing.payer.is_none() || is_recorded && standing.debtor_id() == told.debtor_id();
    if told.payer.is_some() && is_open && standing.booked_to.is_none() {
        (standing.payer, standing.effective_on) = (told.payer, told.effective_on);
    }
}

impl Candidates {
    fn read(sql: &mut Transaction<'_>, batch: &Batch, orphans: Vec<StoredReceipt>) -> Result<Self> {
        let (mut found, arrivals) =
            (Self::default(), || batch.receipts.values().map(|change| &change.receipt));
        let Some(first) = arrivals().next() else { return Ok(found) };
        let (route, name) = if first.line_id.is_some() {
            ("r.line_id IS NULL", "r.key")
        } else {
            ("r.line_id IS NOT NULL", "r.reference")
        };
        let any = format!("SELECT id FROM receipt r WHERE {route} ORDER BY received_on LIMIT 1");
        if sql.number(&any, &[])?.is_some() {
            let amounts: HashSet<i64> = arrivals().map(|arrival| arrival.amount_minor).collect();
            let days: BTreeSet<_> = arrivals().map(|arrival| arrival.received_on).collect();
            let near = days.iter().flat_map(|day| {
                (-DOUBTED_WITHIN_DAYS..=DOUBTED_WITHIN_DAYS).map(|offset| *day + offset.days())
            });
            let near: Vec<_> = near.collect::<BTreeSet<_>>().into_iter().map(Value::Date).collect();
            let names: Vec<_> = arrivals()
                .map(|arrival| name_of(arrival).as_str())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(Value::Text)
                .collect();
            for (column, values) in [("r.received_on", near), (name, names)] {
                StoredReceipt::each_of(
                    sql,
                    &format!("{route} AND {column} = ANY(?1)"),
                    &values,
                    |other| {
                        let could_be = column == name || amounts.contains(&other.amount_minor);
                        if could_be
                            && other.account_id == first.account_id
                            && other.standing.twin_id.is_none()
                        {
                            found.all.insert(other.id, other);
                        }
                    },
                )?;
            }
        }
        found.orphans = orphans.iter().map(|orphan| orphan.id).collect();
        found.all.extend(orphans.into_iter().map(|orphan| (orphan.id, orphan)));
        let mut by_date: Vec<&StoredReceipt> = found.all.values().collect();
        by_date.sort_by_key(|other| other.received_on);
        for other in by_date {
            let debtors = BTreeSet::from_iter(
                other
                    .first_payer
                    .map(|payer| Some(payer.debtor_id))
                    .into_iter()
                    .chain([other.standing.debtor_id()]),
            );
            debtors.into_iter().for_each(|debtor| {
                found.by_payer.entry((other.amount_minor, debtor)).or_default().push(other.id)
            });
            found.by_amount.entry(other.amount_minor).or_default().push(other.id);
            found.by_name.entry(name_of(other).clone()).or_default().push(other.id);
        }
        found.by_name.remove("");
        Ok(found)
    }

    fn among<'a>(&'a self, ids: Option<&'a Vec<i64>>) -> impl Iterator<Item = &'a StoredReceipt> {
        ids.into_iter().flatten().filter_map(|id| self.all.get(id))
    }

    fn take_twin(&mut self, arrival: &StoredReceipt, likeness: Likeness) -> Option<StoredReceipt> {
        let debtor = arrival.standing.debtor_id();
        let is_free = |other: &&StoredReceipt| {
            other.standing.is_counted() && !self.orphans.contains(&other.id)
        };
        let of_the_payer = || {
            let same =
                self.among(self.by_payer.get(&(arrival.amount_minor, debtor))).filter(is_free);
            // Two loans of one borrower may have the same instalment.
            let loan_of =
                |receipt: &StoredReceipt| receipt.standing.payer.and_then(|payer| payer.loan_id);
            same.filter(move |other| {
                other.standing.debtor_id() == debtor
                    && loan_of(other).zip(loan_of(arrival)).is_none_or(|(a, b)| a == b)
            })
        };
        let twin = match likeness {
            Likeness::Named => {
                self.among(self.by_name.get(name_of(arrival))).filter(is_free).find(|other| {
                    other.amount_minor == arrival.amount_minor
                        && other.standing.debtor_id().zip(debtor).is_none_or(|(a, b)| a == b)
                })
            }
            _ if debtor.is_none() => None,
            Likeness::SameDay => {
                of_the_payer().find(|other| other.received_on == arrival.received_on)
            }
            Likeness::Near => {
                let mut near = of_the_payer()
                    .filter(|other| days_apart(other, arrival) <= MATCHES_WITHIN_DAYS);
                near.next().filter(|first| near.all(|other| other.received_on == first.received_on))
            }
        };
        let id = twin?.id;
        self.all.remove(&id)
    }

    /// The keys of the first few that it could be.
    fn doubts_about(&self, arrival: &StoredReceipt) -> Vec<String> {
        let (amount, debtor) = (arrival.amount_minor, arrival.standing.debtor_id());
        let named = self.among(self.by_name.get(name_of(arrival)));
        let named = named.filter(|other| {
            other.amount_minor == amount || debtor.is_some() && other.standing.debtor_id() == debtor
        });
        let lists = match debtor {
            Some(_) => [self.by_payer.get(&(amount, debtor)), self.by_payer.get(&(amount, None))],
            None => [self.by_amount.get(&amount), None],
        };
        let near = lists
            .into_iter()
            .flat_map(|ids| self.among(ids))
            .filter(|other| days_apart(other, arrival) <= DOUBTED_WITHIN_DAYS);
        let keys: BTreeSet<_> =
            named.chain(near).take(MAX_NAMED).map(|other| quoted(&other.key)).collect();
        keys.into_iter().collect()
    }
}
