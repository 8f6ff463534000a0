//! What the index holds, and how the journal gives it.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use oncebook_core::entry::Metadata;
use oncebook_core::spelling::Spelling;
use oncebook_store::{Transaction, values};

use crate::Result;
use crate::book::from_json;
use crate::error::damaged;
use crate::ledger::tables::posting_ids;

/// Something that entries can be found by: an account, or the hash of a text. Two texts can share
/// a hash, so a reader checks the entries that it finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::ledger) struct Term(pub(super) u64);

/// A term, an effective date and a position, ordered in that way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::ledger) struct Key(u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ledger) struct Record {
    pub key: Key,
    /// Under an account, what the entry debits it, net. Otherwise zero.
    pub amount_minor: i64,
}

const HASH_BITS: u32 = 40;
const DAY_BITS: u32 = 24;
const POSITION_BITS: u32 = 56;

impl Term {
    pub const EVERY_ENTRY: Self = Self(0);

    pub fn account(id: i64) -> Self {
        Self(id.cast_unsigned() & ((1 << HASH_BITS) - 1))
    }

    pub fn reference(reference: &str) -> Self {
        Self::hashed(Spelling::new("reference").text(reference))
    }

    pub fn metadata(name: &str, value: &str) -> Self {
        Self::hashed(Spelling::new("metadata").text(name).text(value))
    }

    fn hashed(spelling: &mut Spelling) -> Self {
        Self(
            1 << HASH_BITS
                | (u128::from_be_bytes(spelling.finish_short()) >> (128 - HASH_BITS)) as u64,
        )
    }

    pub fn number(self) -> i128 {
        self.0.into()
    }

    pub(super) fn is_account(self) -> bool {
        (1..1 << HASH_BITS).contains(&self.0)
    }
}

impl Key {
    pub(super) const MAX: Self = Self(u128::MAX);

    pub(super) fn from_parts(term: Term, day: u64, position: u64) -> Self {
        Self(
            (u128::from(term.0) << DAY_BITS | u128::from(day)) << POSITION_BITS
                | u128::from(position),
        )
    }

    pub fn first_of(term: Term) -> Self {
        Self::from_parts(term, 0, 0)
    }

    pub fn last_of(term: Term) -> Self {
        Self::end_of_day(term, Date::MAX)
    }

    pub fn start_of_day(term: Term, day: Date) -> Self {
        Self::from_parts(term, day_number(day), 0)
    }

    /// For a cursor. It says where in its term a key stands, and so can lead to no other term.
    pub fn place(self) -> i128 {
        (self.0 & ((1 << (DAY_BITS + POSITION_BITS)) - 1)).cast_signed()
    }

    pub fn at_place(term: Term, place: i128) -> Self {
        Self(Self::first_of(term).0 | Self(place.cast_unsigned()).place().cast_unsigned())
    }

    pub fn end_of_day(term: Term, day: Date) -> Self {
        Self::from_parts(term, day_number(day), (1 << POSITION_BITS) - 1)
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(super) fn term(self) -> Term {
        Term((self.0 >> (DAY_BITS + POSITION_BITS)) as u64)
    }

    pub(super) fn day(self) -> u64 {
        (self.0 >> POSITION_BITS) as u64 & ((1 << DAY_BITS) - 1)
    }

    pub fn position(self) -> i64 {
        self.0 as i64 & ((1 << POSITION_BITS) - 1)
    }

    /// Sorts as the key does.
    pub(super) fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub(super) fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }
}

/// Rises with the date, and is cheaper than a count of days.
pub(super) fn day_number(day: Date) -> u64 {
    let [year, month, day] = [day.year().max(0), day.month().into(), day.day().into()]
        .map(|part: i16| part.cast_unsigned());
    (u64::from(year) * 13 + u64::from(month)) * 32 + u64::from(day)
}

/// Adds the records of the entries at `positions` to `records`, in no order.
pub(super) fn from_journal(
    sql: &mut Transaction<'_>,
    positions: &RangeInclusive<i64>,
    records: &mut Vec<Record>,
) -> Result<()> {
    let mut days: Vec<(i64, u64)> = Vec::new();
    let entries = "SELECT position, effective_on, reference, metadata FROM entry WHERE position BETWEEN ?1 AND ?2 ORDER BY position";
    sql.for_each(entries, &values![*positions.start(), *positions.end()], |row| {
        let (position, day): (i64, u64) = (row.get(0)?, day_number(row.get(1)?));
        days.push((position, day));
        let mut add = |term| {
            records.push(Record {
                key: Key::from_parts(term, day, position.cast_unsigned()),
                amount_minor: 0,
            })
        };
        add(Term::EVERY_ENTRY);
        if let Some(reference) = row.get(2)? {
            add(Term::reference(reference));
        }
        if let Some(metadata) = row.get(3)? {
            from_json::<Metadata>(metadata)?
                .iter()
                .for_each(|(name, value)| add(Term::metadata(name, value)));
        }
        Ok(())
    })?;

    let mut days = days.into_iter().peekable();
    let [first_id, last_id] = posting_ids(positions);
    let postings =
        "SELECT position, account_id, amount FROM posting WHERE id BETWEEN ?1 AND ?2 ORDER BY id";
    sql.for_each(postings, &values![first_id, last_id], |row| {
        let position: i64 = row.get(0)?;
        while days.next_if(|(earlier, _)| *earlier < position).is_some() {}
        let (_, day) = days.peek().filter(|(at, _)| *at == position).ok_or_else(|| {
            damaged(format_args!("the postings at position {position} have no entry"))
        })?;
        records.push(Record {
            key: Key::from_parts(Term::account(row.get(1)?), *day, position.cast_unsigned()),
            amount_minor: row.get(2)?,
        });
        Ok(())
    })?;
    Ok(())
}

/// Sorts, and nets the postings that one entry makes to one account.
pub(super) fn put_in_order(records: &mut Vec<Record>) {
    records.sort_unstable_by_key(|record| record.key);
    records.dedup_by(|later, kept| {
        if later.key == kept.key {
            kept.amount_minor = kept.amount_minor.wrapping_add(later.amount_minor);
        }
        later.key == kept.key
    });
}
