//! The comparisons that look at all of both sides each time: balances and populations.

use std::collections::BTreeMap;

use oncebook_core::matching::{Class, Item, Side};
use oncebook_core::spelling::Spelling;
use oncebook_store::Transaction;

use super::changes::Changes;
use super::items::{Facts, ItemId, Kind, OpenItems, Record, Unmatched};
use super::matches::histories;
use super::query;
use super::sides::Reader;
use super::summary::Tally;
use crate::Result;
use crate::breaks::EXPLAINED;
use oncebook_core::refusal::Code;

const CAUSE_GONE: &str = "cause_gone";

fn balance_of(
    sql: &mut Transaction<'_>,
    changes: &mut Changes,
    reader: &Reader<'_>,
) -> Result<i128> {
    if let Some(stated) = reader.stated_balance(sql, changes.as_of)? {
        return Ok(stated);
    }
    if !reader.feed.is_selected() {
        return reader.summed_balance(sql, changes.as_of);
    }
    let rows = everything(sql, changes, reader)?;
    reader.balance_of(
        rows.iter().map(|row| (row.facts.id, row.on, row.facts.amount_minor)),
        changes.as_of,
    )
}

/// A difference is one open item on the left. It keeps its break for as long as it stays the same.
pub(super) fn compare_balances(
    sql: &mut Transaction<'_>,
    changes: &mut Changes,
    readers: &[Reader<'_>; 2],
) -> Result<()> {
    let [left, right] =
        [balance_of(sql, changes, &readers[0])?, balance_of(sql, changes, &readers[1])?];
    let amount_minor = i64::try_from(left - right).map_err(|_| {
        Code::AmountOverflow.because("the two balances are too far apart to compare")
    })?;
    let agreeing = i64::from(amount_minor == 0);
    changes.tally = vec![("balance".into(), Tally([(agreeing, right); 2]))];
    let before = changes.open.pop_first().map(|(_, before)| before);
    if let Some(before) = &before {
        changes.closed_because.insert(
            before.record.facts.id,
            if amount_minor == 0 { CAUSE_GONE } else { "difference_changed" },
        );
    }
    let unchanged =
        before.clone().filter(|before| before.record.facts.amount_minor == amount_minor);
    let open = unchanged.unwrap_or_else(|| {
        let facts = Facts {
            id: ItemId::new(Kind::Finding, changes.known_to),
            amount_minor,
            reverses: None,
        };
        let description = format!("{} less {}", readers[0].title(), readers[1].title());
        let item = Item {
            on: before.map_or(changes.as_of, |before| before.record.on),
            amount_minor,
            description: &description,
            ..Item::default()
        };
        Unmatched {
            record: Record::new(Side::Left, facts, item),
            class: Class::Amount,
            nearest: String::new(),
        }
    });
    changes.open.extend((amount_minor != 0).then_some((open.record.facts.id, open)));
    Ok(())
}

/// References compare without case, and otherwise exactly.
pub(super) fn compare_populations(
    sql: &mut Transaction<'_>,
    changes: &mut Changes,
    readers: &[Reader<'_>; 2],
) -> Result<()> {
    let mut members = BTreeMap::<String, [Vec<Record>; 2]>::new();
    for reader in readers {
        for record in everything(sql, changes, reader)? {
            members.entry(record.reference.trim().to_lowercase().to_string()).or_default()
                [reader.side as usize]
                .push(record);
        }
    }
    let (mut matched, mut open) = (Tally::default(), OpenItems::new());
    for (reference, sides) in members {
        let is_on_both = !reference.is_empty() && sides.iter().all(|side| !side.is_empty());
        for (copy, record) in sides.into_iter().flat_map(|side| (0..).zip(side)) {
            if is_on_both && copy == 0 {
                matched.add(record.side as usize, 0);
                continue;
            }
            let id = ItemId::of_content(
                Kind::Finding,
                Spelling::new("member 1").number(record.side as i64).text(&reference).number(copy),
            );
            let on = changes.was_open.get(&id).map_or(changes.as_of, |before| before.record.on);
            let record = Record {
                facts: Facts { id, amount_minor: 0, reverses: None },
                on,
                matching_minor: 0,
                ..record
            };
            open.insert(
                id,
                Unmatched {
                    record,
                    class: if copy > 0 && !reference.is_empty() {
                        Class::Duplicate
                    } else {
                        Class::Missing
                    },
                    nearest: String::new(),
                },
            );
        }
    }
    let mut explained = Tally::default();
    for (id, _) in histories(sql, changes.of.id(), open.keys().copied())?
        .into_iter()
        .filter(|(_, history)| history.standing.is_some())
    {
        open.remove(&id).into_iter().for_each(|open| explained.add(open.record.side as usize, 0));
    }
    changes.closed_because.extend(changes.was_open.keys().map(|id| (*id, CAUSE_GONE)));
    (changes.open, changes.tally) =
        (open, vec![("reference".into(), matched), (EXPLAINED.into(), explained)]);
    Ok(())
}

/// A side's items up to the day of the run.
fn everything(
    sql: &mut Transaction<'_>,
    changes: &mut Changes,
    reader: &Reader<'_>,
) -> Result<Vec<Record>> {
    let mut records = query::select(sql, reader, changes.as_of)?;
    let pool = reader.news(sql, 0, &OpenItems::new())?.pool;
    records.extend(
        (0..)
            .zip(&pool.facts)
            .map(|(at, facts)| Record::new(reader.side, *facts, pool.items.get(at))),
    );
    records.retain(|record| record.on <= changes.as_of && reader.fits_filters(record.item()));
    changes.alerts.extend(reader.alert_if_empty(records.len()));
    Ok(records)
}
