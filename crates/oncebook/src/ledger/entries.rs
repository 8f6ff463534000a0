//! Reading entries back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Decimal;
use oncebook_core::entry::{Metadata, NewEntry, NewPosting};
use oncebook_core::money::Currency;
use oncebook_core::text::Text;
use oncebook_store::{Transaction, Value, values};
use serde::Serialize;

use super::Ledger;
use super::accounts::find_account;
use super::index::{Key, Reader, Term};
use super::posting::{Leg, Receipt};
use crate::Result;
use crate::book::{Actor, Commit, Settings, currency_at, from_json};
use crate::error::damaged;

/// A posted entry. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    pub id: String,
    /// Its place in the book's feed, which has no gaps and follows the order of commits.
    pub position: i64,
    pub key: Text,
    /// The day to which it belongs.
    pub effective_on: Date,
    /// The book's date when it was posted.
    pub posted_on: Date,
    pub recorded_at: Timestamp,
    pub posted_by: Text,
    pub reference: Text,
    pub description: Text,
    pub metadata: Metadata,
    pub postings: Vec<Posting>,
}

/// One side of an entry: it has either a debit or a credit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Posting {
    pub account: AccountName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debit: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credit: Option<Decimal>,
    pub currency: Currency,
    /// The account's version after this posting.
    pub version: i64,
}

/// Which entries to list. All that is given must hold.
#[derive(Clone, Debug, Default)]
pub struct EntryQuery {
    pub account: Option<AccountName>,
    pub reference: Option<String>,
    /// The most entries to return.
    pub limit: Option<usize>,
}

/// A posting, with what its entry says about it.
#[derive(Debug)]
pub(crate) struct Movement {
    pub posting_id: i64,
    pub effective_on: Date,
    /// Positive for a debit.
    pub amount_minor: i64,
    pub reference: Text,
    pub description: Text,
}

impl Ledger {
    /// In order of effective date, then of posting.
    pub fn entries(&self, query: &EntryQuery) -> Result<Vec<Entry>> {
        const PER_READ: usize = 256;
        let wanted = |entry: &Entry| {
            query.reference.as_ref().is_none_or(|reference| entry.reference == reference)
                && query.account.as_ref().is_none_or(|name| {
                    entry.postings.iter().any(|posting| posting.account == *name)
                })
        };
        self.engine.read(|sql| {
            let account = query.account.as_ref().map(|name| find_account(sql, name)).transpose()?;
            let by_account = account.map_or(Term::EVERY_ENTRY, |account| Term::account(account.id));
            let term = query.reference.as_deref().map_or(by_account, Term::reference);
            let (index, limit) = (Reader::new(sql, None)?, query.limit.unwrap_or(usize::MAX));
            let (mut found, mut from) = (Vec::new(), Key::first_of(term));
            while found.len() < limit {
                let records = index.scan(sql, from..=Key::last_of(term), PER_READ)?;
                let mut entries = load(
                    sql,
                    &self.engine.settings,
                    records.iter().map(|record| record.key.position()),
                )?;
                found.extend(
                    records
                        .iter()
                        .filter_map(|record| entries.remove(&record.key.position()))
                        .filter(wanted),
                );
                match records.last() {
                    Some(last) if records.len() == PER_READ => from = last.key.next(),
                    _ => break,
                }
            }
            found.truncate(limit);
            Ok(found)
        })
    }
}

impl Entry {
    /// Gives what [`load`] will give once the commit is done.
    pub(super) fn just_posted(
        commit: &Commit<'_>,
        actor: &Actor,
        request: &NewEntry,
        receipt: &Receipt,
    ) -> Self {
        let postings = request.postings.iter().zip(&receipt.legs);
        Self {
            id: commit.settings.id_of(receipt.position),
            position: receipt.position,
            key: request.key.clone(),
            effective_on: request.effective_on.unwrap_or(commit.today),
            posted_on: commit.today,
            recorded_at: commit.now,
            posted_by: actor.name().into(),
            reference: request.reference.clone(),
            description: request.description.clone(),
            metadata: request.metadata.clone(),
            postings: postings
                .map(|(posting, leg)| Posting::new(posting.account.clone(), *leg))
                .collect(),
        }
    }

    /// The request that made this entry, leaving out what `other` leaves to a default.
    pub(super) fn as_request(&self, other: &NewEntry) -> NewEntry {
        let posting = |(at, posting): (usize, &Posting)| NewPosting {
            account: posting.account.clone(),
            amount: posting.amount(),
            currency: other
                .postings
                .get(at)
                .and_then(|other| other.currency)
                .and(Some(posting.currency)),
        };
        let mut request = NewEntry {
            key: self.key.clone(),
            effective_on: Some(self.effective_on)
                .filter(|day| other.effective_on.is_some() || *day != self.posted_on),
            reference: self.reference.clone(),
            description: self.description.clone(),
            metadata: self.metadata.clone(),
            postings: self.postings.iter().enumerate().map(posting).collect(),
        };
        // Then the one difference left is that one request named the day and the other did not.
        if request == *other {
            request.effective_on = other.effective_on.xor(Some(self.effective_on));
        }
        request
    }
}

impl Posting {
    fn new(account: AccountName, Leg { amount_minor, currency, version }: Leg) -> Self {
        let size = currency.amount(amount_minor).abs();
        let (debit, credit) =
            ((amount_minor >= 0).then_some(size), (amount_minor < 0).then_some(size));
        Self { account, debit, credit, currency, version }
    }

    /// Positive for a debit, negative for a credit.
    pub fn amount(&self) -> Decimal {
        self.debit.or(self.credit.map(|credit| -credit)).unwrap_or(self.currency.amount(0))
    }
}

const POSTINGS_OF_ENTRIES: &str = "FROM entry e JOIN posting p ON p.id BETWEEN e.position * 100000 AND e.position * 100000 + 99999";

/// The entries at `positions`, each of which must hold one.
pub(super) fn load(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    positions: impl IntoIterator<Item = i64>,
) -> Result<BTreeMap<i64, Entry>> {
    let mut positions: Vec<i64> = positions.into_iter().collect();
    positions.sort_unstable();
    positions.dedup();
    let positions: Vec<Value<'_>> = positions.into_iter().map(Value::Int).collect();

    let mut entries = BTreeMap::new();
    let heads = "SELECT e.position, e.key, e.effective_on, e.posted_on, e.recorded_at,
            (SELECT name FROM actor WHERE id = e.actor_id), e.reference, e.description, e.metadata
        FROM entry e WHERE e.position = ANY(?1)";
    sql.for_each_of(heads, &[], &positions, |row| {
        let position = row.get(0)?;
        let entry = Entry {
            id: settings.id_of(position),
            position,
            key: row.text(1)?.into(),
            effective_on: row.get(2)?,
            posted_on: row.get(3)?,
            recorded_at: row.get(4)?,
            posted_by: row.text(5)?.into(),
            reference: row.text(6)?.into(),
            description: row.text(7)?.into(),
            metadata: row.get::<Option<&str>>(8)?.map(from_json).transpose()?.unwrap_or_default(),
            postings: Vec::new(),
        };
        entries.insert(position, entry);
        Ok(())
    })?;
    if entries.len() < positions.len() {
        return Err(damaged("an entry is missing from the journal").into());
    }

    let mut postings = Vec::new();
    let of_entries = format!(
        "SELECT p.id, e.position, a.name, a.currency, a.decimals, p.amount, p.version
         {POSTINGS_OF_ENTRIES} LEFT JOIN account a ON a.id = p.account_id WHERE e.position = ANY(?1)"
    );
    sql.for_each_of(&of_entries, &[], &positions, |row| {
        let leg =
            Leg { currency: currency_at(row, 3)?, amount_minor: row.get(5)?, version: row.get(6)? };
        postings.push((row.get::<i64>(0)?, row.get(1)?, Posting::new(row.parse(2)?, leg)));
        Ok(())
    })?;
    postings.sort_unstable_by_key(|(id, ..)| *id);
    for (_, position, posting) in postings {
        entries.entry(position).and_modify(|entry| entry.postings.push(posting));
    }
    Ok(entries)
}

/// Every posting of an account, in the order of posting.
pub(crate) fn movements_of(sql: &mut Transaction<'_>, account_id: i64) -> Result<Vec<Movement>> {
    let term = Term::account(account_id);
    let records =
        Reader::new(sql, None)?.scan(sql, Key::first_of(term)..=Key::last_of(term), usize::MAX)?;
    let positions: Vec<Value<'_>> =
        records.iter().map(|record| record.key.position().into()).collect();
    let mut movements = Vec::with_capacity(positions.len());
    let query = format!(
        "SELECT p.id, e.effective_on, p.amount, e.reference, e.description
         {POSTINGS_OF_ENTRIES} WHERE p.account_id = ?1 AND e.position = ANY(?2)"
    );
    sql.for_each_of(&query, &values![account_id], &positions, |row| {
        let (reference, description) = (row.text(3)?.into(), row.text(4)?.into());
        movements.push(Movement {
            posting_id: row.get(0)?,
            effective_on: row.get(1)?,
            amount_minor: row.get(2)?,
            reference,
            description,
        });
        Ok(())
    })?;
    movements.sort_unstable_by_key(|movement| movement.posting_id);
    Ok(movements)
}
