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
use super::receipts::{Counting, Return, StoredReceipt};
use crate::Result;

/// One payer's equal amounts this many days apart are one payment: a long weekend lies between.
const MATCHES_WITHIN_DAYS: i64 = 4;
const DOUBTED_WITHIN_DAYS: i64 = 10;
/// A cheque may take so long to reach the bank.
const REFERENCE_HOLDS_DAYS: i64 = 62;
const MAX_NAMED: usize = 3;

/// The receipts that a batch's arrivals could be.
#[derive(Default)]
struct Candidates {
    all: BTreeMap<i64, StoredReceipt>,
    /// By date within each. A receipt that has been moved stands under both debtors.
    by_payer: HashMap<(i64, Option<i64>), Vec<i64>>,
    by_amount: HashMap<i64, Vec<i64>>,
    by_debtor: HashMap<i64, Vec<i64>>,
    by_name: HashMap<Text, Vec<i64>>,
    /// Only a person matches these: a part is matched already, or the line has been withdrawn.
    reserved: HashSet<i64>,
}

/// How sure a match is. The surest are made first, so that they cannot be taken by others.
#[derive(Clone, Copy)]
enum Likeness {
    Named,
    SameDay,
    Near,
}

const SUREST_FIRST: [Likeness; 3] = [Likeness::Named, Likeness::SameDay, Likeness::Near];

/// What the other route may call it.
fn names_of(receipt: &StoredReceipt) -> impl Iterator<Item = &Text> {
    receipt.line_id.is_none().then_some(&receipt.key).into_iter().chain(receipt.own_reference())
}

/// A key is this money's alone, while a reference may come again.
fn is_keyed_by(a: &StoredReceipt, b: &StoredReceipt) -> bool {
    a.key == b.reference || b.key == a.reference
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
    for likeness in SUREST_FIRST {
        arrivals.retain(|id| {
            let twin = candidates
                .twin_of(&batch.receipts[id].receipt, likeness, Counting::Counted)
                .and_then(|twin| candidates.all.remove(&twin));
            twin.map(|twin| join(batch, *id, twin)).is_none()
        });
    }
    for id in arrivals {
        let change = batch.receipts.get_mut(&id).expect("it has arrived");
        let doubts = candidates.doubts_about(&change.receipt);
        if !doubts.is_empty() {
            let note =
                format!("is not posted, since it may be the same money as {}", doubts.join(" or "));
            (change.receipt.standing.counting, change.word, change.note) =
                (Counting::Doubted, Some("doubted"), note.into());
        }
    }
    Ok(())
}

/// A receipt that a person has found to be new may have its twin among those that wait in doubt.
pub(super) fn pair_doubted(sql: &mut Transaction<'_>, batch: &mut Batch, id: i64) -> Result<()> {
    let (mut candidates, new) =
        (Candidates::read(sql, batch, Vec::new())?, batch.receipts[&id].receipt.clone());
    let twin = SUREST_FIRST
        .into_iter()
        .find_map(|likeness| candidates.twin_of(&new, likeness, Counting::Doubted));
    if let Some((twin_id, twin)) = twin.and_then(|id| candidates.all.remove_entry(&id)) {
        batch.change(twin);
        join(batch, twin_id, new);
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
    let arrival = arrival.clone();
    let Change { receipt: counted, note, .. } = batch.change(counted);
    counted.standing.twin_id = Some(arrival_id);
    let (told, known) = (&arrival.standing, &counted.standing);
    // Then the recorded one is in suspense for its date, and the line's later date must not get it out.
    let names_the_same = !(arrival.loan.is_empty() && arrival.borrower.is_empty())
        && arrival.loan == counted.loan
        && (!arrival.loan.is_empty() || arrival.borrower == counted.borrower);
    let takes_over = match arrival.line_id {
        None if told.payer.is_none() => names_the_same && known.payer == counted.first_payer,
        None => known.payer.is_none() || known.debtor_id() == told.debtor_id(),
        Some(_) => told.payer.is_some() && known.payer.is_none() && !names_the_same,
    };
    if takes_over && known.booked_to.is_none() {
        (counted.standing.payer, counted.standing.effective_on) = (told.payer, told.effective_on);
        *note = arrival.misfit("its recorded date is too early");
    }
}

impl Candidates {
    fn read(sql: &mut Transaction<'_>, batch: &Batch, orphans: Vec<StoredReceipt>) -> Result<Self> {
        let (mut found, arrivals) =
            (Self::default(), || batch.receipts.values().map(|change| &change.receipt));
        let Some(first) = arrivals().next() else { return Ok(found) };
        let route =
            if first.line_id.is_some() { "r.line_id IS NULL" } else { "r.line_id IS NOT NULL" };
        let any = format!("SELECT id FROM receipt r WHERE {route} ORDER BY received_on LIMIT 1");
        if sql.number(&any, &[])?.is_some() {
            let amounts: HashSet<i64> = arrivals().map(|arrival| arrival.amount_minor).collect();
            let debtors: HashSet<i64> =
                arrivals().filter_map(|arrival| arrival.standing.debtor_id()).collect();
            let days: BTreeSet<_> = arrivals().map(|arrival| arrival.received_on).collect();
            let near = days.iter().flat_map(|day| {
                (-DOUBTED_WITHIN_DAYS..=DOUBTED_WITHIN_DAYS).map(|offset| *day + offset.days())
            });
            let near: Vec<_> = near.collect::<BTreeSet<_>>().into_iter().map(Value::Date).collect();
            let names: Vec<_> = arrivals()
                .flat_map(names_of)
                .map(Text::as_str)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(Value::Text)
                .collect();
            for (column, values) in
                [("r.received_on", &near), ("r.key", &names), ("r.reference", &names)]
            {
                StoredReceipt::each_of(
                    sql,
                    &format!("{route} AND {column} = ANY(?1)"),
                    values,
                    |other| {
                        let is_alike = amounts.contains(&other.amount_minor)
                            || other.standing.debtor_id().is_some_and(|id| debtors.contains(&id));
                        if (is_alike || column != "r.received_on")
                            && other.account_id == first.account_id
                            && other.standing.twin_id.is_none()
                        {
                            found.all.insert(other.id, other);
                        }
                    },
                )?;
            }
        }
        let parts = StoredReceipt::joined_to(sql, found.all.keys().copied())?;
        let wholes = parts.iter().filter_map(|part| part.standing.twin_id);
        found.reserved = wholes.chain(orphans.iter().map(|orphan| orphan.id)).collect();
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
            other
                .standing
                .debtor_id()
                .into_iter()
                .for_each(|debtor| found.by_debtor.entry(debtor).or_default().push(other.id));
            names_of(other)
                .for_each(|name| found.by_name.entry(name.clone()).or_default().push(other.id));
        }
        Ok(found)
    }

    fn among<'a>(&'a self, ids: Option<&'a Vec<i64>>) -> impl Iterator<Item = &'a StoredReceipt> {
        ids.into_iter().flatten().filter_map(|id| self.all.get(id))
    }

    fn named<'a>(&'a self, arrival: &'a StoredReceipt) -> impl Iterator<Item = &'a StoredReceipt> {
        names_of(arrival).flat_map(|name| self.among(self.by_name.get(name)))
    }

    fn twin_of(
        &self,
        arrival: &StoredReceipt,
        likeness: Likeness,
        counting: Counting,
    ) -> Option<i64> {
        let debtor = arrival.standing.debtor_id();
        let is_free = |other: &&StoredReceipt| {
            // After a return, a payer usually pays the same again.
            let may_be_anew = |returned: Return| {
                days_apart(other, arrival) > 0
                    && !(is_keyed_by(other, arrival) && arrival.received_on <= returned.on)
            };
            other.standing.counting == counting
                && !self.reserved.contains(&other.id)
                && !other.standing.returned.is_some_and(may_be_anew)
        };
        let agrees = |other: &&StoredReceipt| {
            // Two loans of one borrower may have the same instalment.
            let loan_of =
                |receipt: &StoredReceipt| receipt.standing.payer.and_then(|payer| payer.loan_id);
            other.standing.debtor_id() == debtor
                && loan_of(other).zip(loan_of(arrival)).is_none_or(|(a, b)| a == b)
                && other.own_reference().zip(arrival.own_reference()).is_none_or(|(a, b)| a == b)
        };
        let of_the_payer = self
            .among(self.by_payer.get(&(arrival.amount_minor, debtor)))
            .filter(is_free)
            .filter(agrees);
        match likeness {
            Likeness::Named => {
                let fits = |other: &&StoredReceipt| {
                    other.amount_minor == arrival.amount_minor
                        && other.standing.debtor_id().zip(debtor).is_none_or(|(a, b)| a == b)
                        && (is_keyed_by(other, arrival)
                            || days_apart(other, arrival) <= MATCHES_WITHIN_DAYS)
                };
                of_one_day(self.named(arrival).filter(is_free).filter(fits))
            }
            _ if debtor.is_none() => None,
            Likeness::SameDay => {
                of_one_day(of_the_payer.filter(|other| days_apart(other, arrival) == 0))
            }
            Likeness::Near => of_one_day(
                of_the_payer.filter(|other| days_apart(other, arrival) <= MATCHES_WITHIN_DAYS),
            ),
        }
    }

    /// The keys of the first few that it could be, or could be a part or the sum of.
    fn doubts_about(&self, arrival: &StoredReceipt) -> Vec<String> {
        let (amount, debtor) = (arrival.amount_minor, arrival.standing.debtor_id());
        let within = |days| move |other: &&StoredReceipt| days_apart(other, arrival) <= days;
        let named = self.named(arrival).filter(|other| {
            (other.amount_minor == amount
                || debtor.is_some() && other.standing.debtor_id() == debtor)
                && (is_keyed_by(other, arrival) || within(REFERENCE_HOLDS_DAYS)(other))
        });
        let lists = match debtor {
            Some(_) => [self.by_payer.get(&(amount, debtor)), self.by_payer.get(&(amount, None))],
            None => [self.by_amount.get(&amount), None],
        };
        let equal =
            lists.into_iter().flat_map(|ids| self.among(ids)).filter(within(DOUBTED_WITHIN_DAYS));
        let unequal = self
            .among(debtor.and_then(|id| self.by_debtor.get(&id)))
            .filter(within(MATCHES_WITHIN_DAYS));
        let keys: BTreeSet<_> = named
            .chain(equal)
            .chain(unequal)
            .take(MAX_NAMED)
            .map(|other| quoted(&other.key))
            .collect();
        keys.into_iter().collect()
    }
}

/// The id of the first, unless there is a rival of another day.
fn of_one_day<'a>(mut receipts: impl Iterator<Item = &'a StoredReceipt>) -> Option<i64> {
    receipts
        .next()
        .filter(|first| receipts.all(|other| other.received_on == first.received_on))
        .map(|first| first.id)
}
