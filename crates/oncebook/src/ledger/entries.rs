//! Posted entries, and reading them back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::compose::ExchangeRate;
use oncebook_core::decimal::Decimal;
use oncebook_core::entry::{Fingerprint, Metadata, NewEntry, NewPosting};
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::origins::{Origin, origin_of};
use super::posting::{POST_ENTRY, Receipt};
use super::reversal::reversal_of;
use crate::Result;
use crate::book::keys::Scope;
use crate::book::{
    Actor, Commit, Engine, Permission, Query, Role, Settings, currency_at, from_json, not_found,
};
use crate::error::damaged;

/// A posted entry. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub id: String,
    /// Its place in the book's feed, which has no gaps and follows the order of commits.
    pub position: i64,
    pub key: Text,
    /// The day to which it belongs.
    #[serde(with = "Strict::<Date>")]
    pub effective_on: Date,
    /// Whether that day was in a closed period when it was posted.
    pub adjustment: bool,
    /// The day on which reports count it: for an adjustment, the first of the open period.
    #[serde(with = "Strict::<Date>")]
    pub booked_on: Date,
    /// The book's date when it was posted.
    #[serde(with = "Strict::<Date>")]
    pub posted_on: Date,
    #[serde(with = "Strict::<Timestamp>")]
    pub recorded_at: Timestamp,
    pub posted_by: Text,
    pub reference: Text,
    pub description: Text,
    pub metadata: Metadata,
    pub postings: Vec<Posting>,
    #[serde(flatten)]
    pub details: Details,
}

/// What only some entries have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<Text>,
    /// The id of the entry that it reverses. Its description is the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverses: Option<String>,
    /// The id of the hold that it captures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// What alone can undo it, such as `payment`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound_to: Option<Text>,
    /// It records what has happened, so no limit or status of an account could stop it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_fact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<ExchangeRate>,
    /// The request, if it had a template, splits, an exchange or expected versions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<NewEntry>,
}

/// One side of an entry: it has either a debit or a credit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Posting {
    pub account: AccountName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debit: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credit: Option<Decimal>,
    pub currency: CurrencyCode,
    /// The account's version after this posting. A hold's postings have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
}

/// Read an entry.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetEntry {
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct EntryDetail {
    #[serde(flatten)]
    pub entry: Entry,
    /// The id of its reversal.
    pub reversed_by: Option<String>,
    /// The file that it was posted from.
    pub origin: Option<Origin>,
}

impl Query for GetEntry {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = EntryDetail;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<EntryDetail> {
        engine.read(|sql| {
            let entry = find(sql, &engine.settings, actor, &self.id)?;
            let reversed_by =
                reversal_of(sql, entry.position)?.map(|position| engine.settings.id_of(position));
            Ok(EntryDetail { origin: origin_of(sql, entry.position)?, entry, reversed_by })
        })
    }
}

impl Entry {
    /// Gives what [`load`] will give once the commit is done.
    pub(super) fn just_posted(
        commit: &Commit<'_>,
        actor: &Actor,
        request: &NewEntry,
        receipt: Receipt,
    ) -> Self {
        let Receipt { position, effective_on, booked_on, legs, composed, details } = receipt;
        let request = composed.as_deref().unwrap_or(request);
        let postings = request.postings.iter().zip(legs);
        Self {
            id: commit.settings.id_of(position),
            position,
            key: request.key.clone(),
            effective_on,
            adjustment: booked_on.is_some(),
            booked_on: booked_on.unwrap_or(effective_on),
            posted_on: commit.today,
            recorded_at: commit.now,
            posted_by: actor.name().into(),
            reference: request.reference.clone(),
            description: request.description.clone(),
            metadata: request.metadata.clone(),
            postings: postings
                .map(|(posting, leg)| {
                    Posting::new(
                        posting.account.clone(),
                        leg.currency,
                        leg.amount_minor,
                        Some(leg.version),
                    )
                })
                .collect(),
            details: details.map(|details| *details).unwrap_or_default(),
        }
    }

    /// The request that made this entry, stating the currencies that `other` states.
    pub(super) fn as_request(&self, fingerprint: Fingerprint, other: &NewEntry) -> NewEntry {
        let posting = |(at, posting): (usize, &Posting)| NewPosting {
            currency: other
                .postings
                .get(at)
                .and_then(|other| other.currency)
                .and(Some(posting.currency)),
            ..NewPosting::new(posting.account.clone(), posting.amount())
        };
        let undated = self.details.request.clone().unwrap_or_else(|| NewEntry {
            key: self.key.clone(),
            reference: self.reference.clone(),
            description: self.description.clone(),
            metadata: self.metadata.clone(),
            postings: self.postings.iter().enumerate().map(posting).collect(),
            ..NewEntry::default()
        });
        // Only the fingerprint remembers whether the date was given or left to its default.
        if undated.fingerprint() == fingerprint {
            undated
        } else {
            NewEntry { effective_on: Some(self.effective_on), ..undated }
        }
    }

    pub(super) fn posts_to(&self, name: &AccountName) -> bool {
        self.postings.iter().any(|posting| posting.account == *name)
    }

    pub(super) fn is_visible_to(&self, actor: &Actor) -> bool {
        actor.may_see(self.postings.iter().map(|posting| &posting.account))
    }

    /// What an approver agrees to. A date that was left to its default may move on.
    pub(super) fn effect(&self) -> Json {
        json!({"postings": Posting::unversioned(&self.postings), "adjustment": self.adjustment, "description": self.description})
    }
}

impl Posting {
    pub(super) fn new(
        account: AccountName,
        currency: Currency,
        amount_minor: i64,
        version: Option<i64>,
    ) -> Self {
        let size = currency.amount(amount_minor).abs();
        let (debit, credit) =
            ((amount_minor >= 0).then_some(size), (amount_minor < 0).then_some(size));
        Self { account, debit, credit, currency: currency.code, version }
    }

    /// Positive for a debit, negative for a credit.
    pub fn amount(&self) -> Decimal {
        self.debit.or(self.credit.map(|credit| -credit)).unwrap_or(Decimal::ZERO)
    }

    pub(super) fn unversioned(postings: &[Self]) -> Vec<Self> {
        postings.iter().map(|posting| Self { version: None, ..posting.clone() }).collect()
    }
}

pub(super) const POSTINGS_OF_ENTRIES: &str = "FROM entry e JOIN posting p ON p.id BETWEEN e.position * 100000 AND e.position * 100000 + 99999";

pub(super) fn find(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    actor: &Actor,
    id: &str,
) -> Result<Entry> {
    let position = sql.number(
        "SELECT position FROM entry WHERE position = ?1",
        &values![settings.position_of(id)],
    )?;
    let found =
        load(sql, settings, position)?.into_values().find(|entry| entry.is_visible_to(actor));
    Ok(found.ok_or_else(|| not_found("entry", id))?)
}

pub(super) fn position_under(
    sql: &mut Transaction<'_>,
    scope: &Scope,
    key: &str,
) -> Result<Option<i64>> {
    let scope_id = scope.find(sql)?;
    Ok(sql.number(
        "SELECT position FROM entry WHERE scope_id = ?1 AND key = ?2",
        &values![scope_id, key],
    )?)
}

/// The entry that a caller has posted under a key.
pub(crate) fn entry_under_key(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    actor: &Actor,
    key: &str,
) -> Result<Option<Entry>> {
    let position = position_under(sql, &Scope::of_caller(actor, POST_ENTRY), key)?;
    Ok(load(sql, settings, position)?.into_values().find(|entry| entry.is_visible_to(actor)))
}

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
    let heads = "SELECT e.position, e.key, e.effective_on, e.booked_on, e.posted_on, e.recorded_at,
            (SELECT name FROM actor WHERE id = e.actor_id), e.reference, e.description, e.metadata, e.details
        FROM entry e WHERE e.position = ANY(?1)";
    sql.for_each_of(heads, &[], &positions, |row| {
        let (position, effective_on, booked_on): (i64, Date, Option<Date>) =
            (row.get(0)?, row.get(2)?, row.get(3)?);
        let entry = Entry {
            id: settings.id_of(position),
            position,
            key: row.text(1)?.into(),
            effective_on,
            adjustment: booked_on.is_some(),
            booked_on: booked_on.unwrap_or(effective_on),
            posted_on: row.get(4)?,
            recorded_at: row.get(5)?,
            posted_by: row.text(6)?.into(),
            reference: row.text(7)?.into(),
            description: row.text(8)?.into(),
            metadata: row.get::<Option<&str>>(9)?.map(from_json).transpose()?.unwrap_or_default(),
            postings: Vec::new(),
            details: row.get::<Option<&str>>(10)?.map(from_json).transpose()?.unwrap_or_default(),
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
        postings.push((
            row.get::<i64>(0)?,
            row.get(1)?,
            Posting::new(row.parse(2)?, currency_at(row, 3)?, row.get(5)?, row.get(6)?),
        ));
        Ok(())
    })?;
    postings.sort_unstable_by_key(|(id, ..)| *id);
    for (_, position, posting) in postings {
        entries.entry(position).and_modify(|entry| entry.postings.push(posting));
    }
    Ok(entries)
}
