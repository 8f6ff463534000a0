//! The ledger as other capabilities need it: postings one by one, and entries of the book's own.

use jiff::civil::Date;
use oncebook_core::entry::{Metadata, NewEntry};
use oncebook_core::money::Currency;
use oncebook_core::posting::AccountState;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_store::{Row, Transaction, Value, values};

use super::batch::answer;
use super::entries::{self, Details, Entry};
use super::posting::{Sender, Submission};
use super::reversal::ReverseEntry;
use super::states::{SELECT_STATE, read_state};
use super::tables::{first_posting_id, position_of_posting};
use crate::book::keys::Scope;
use crate::book::{Actor, Authority, Command, Commit, Settings, from_json};
use crate::{Error, Result};

const SELECT_MOVEMENT: &str =
    "SELECT p.id, e.effective_on, p.amount, e.reference, e.description, e.metadata, e.details
    FROM posting p JOIN entry e ON e.position = p.position";

#[derive(Debug)]
pub(crate) struct Movement<'a> {
    pub posting_id: i64,
    pub effective_on: Date,
    /// Positive for a debit.
    pub amount_minor: i64,
    pub reference: &'a str,
    /// From the metadata of that name.
    pub counterparty: &'a str,
    pub description: &'a str,
    /// The posting that it undoes.
    pub reverses: Option<i64>,
}

fn read_movement(
    row: Row<'_>,
    settings: &Settings,
    take: &mut impl FnMut(Movement<'_>),
) -> oncebook_store::Result<()> {
    let (posting_id, metadata, details): (i64, _, _) = (row.get(0)?, row.text(5)?, row.text(6)?);
    let metadata = metadata
        .contains("counterparty")
        .then(|| from_json::<Metadata>(metadata))
        .transpose()?
        .unwrap_or_default();
    let original = details
        .contains("reverses")
        .then(|| from_json::<Details>(details))
        .transpose()?
        .and_then(|details| details.reverses);
    let place = posting_id - first_posting_id(position_of_posting(posting_id));
    take(Movement {
        posting_id,
        effective_on: row.get(1)?,
        amount_minor: row.get(2)?,
        reference: row.text(3)?,
        counterparty: metadata.get("counterparty").map_or("", String::as_str),
        description: row.text(4)?,
        reverses: original.map(|id| first_posting_id(settings.position_of(&id)) + place),
    });
    Ok(())
}

/// The postings to `accounts` after a position, in the order of posting.
pub(crate) fn movements_after(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    accounts: &[AccountState],
    after: i64,
    mut take: impl FnMut(Movement<'_>),
) -> Result<()> {
    let ids: Vec<String> = accounts.iter().map(|account| account.id.to_string()).collect();
    let query = format!(
        "{SELECT_MOVEMENT} WHERE p.id >= ?1 AND p.account_id IN ({}) ORDER BY p.id",
        ids.join(",")
    );
    Ok(sql.for_each(&query, &values![first_posting_id(after + 1)], |row| {
        read_movement(row, settings, &mut take)
    })?)
}

pub(crate) fn movements_by_id(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    posting_ids: &[Value<'_>],
    mut take: impl FnMut(Movement<'_>),
) -> Result<()> {
    Ok(sql.for_each_of(
        &format!("{SELECT_MOVEMENT} WHERE p.id = ANY(?1)"),
        &[],
        posting_ids,
        |row| read_movement(row, settings, &mut take),
    )?)
}

pub(crate) fn entries_of_postings(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    posting_ids: &[i64],
) -> Result<Vec<Entry>> {
    let positions: std::collections::BTreeSet<i64> =
        posting_ids.iter().copied().map(position_of_posting).collect();
    Ok(entries::load(sql, settings, positions)?.into_values().collect())
}

pub(crate) fn accounts_within(
    sql: &mut Transaction<'_>,
    parent: &str,
    currency: Currency,
) -> Result<Vec<AccountState>> {
    let within = format!(
        "{SELECT_STATE} WHERE (a.name = ?1 OR substr(a.name, 1, length(?2)) = ?2) AND a.currency = ?3 ORDER BY a.id"
    );
    Ok(sql.all(
        &within,
        &values![parent, format!("{parent}:").as_str(), currency.code()],
        read_state,
    )?)
}

/// Posts all or is refused, and gives the id of each entry's first posting.
pub(crate) fn post_own(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    purpose: &str,
    entries: Vec<NewEntry>,
) -> Result<Vec<i64>> {
    let sender = Sender::new(by, Scope::of_source("", purpose));
    let submissions: Vec<Submission> = entries.into_iter().map(Submission::new).collect();
    let mut ids = Vec::new();
    for some in submissions.chunks(super::MAX_BATCH_ENTRIES) {
        for posted in answer(
            commit,
            &some.iter().map(|submission| (&sender, submission)).collect::<Vec<_>>(),
        )? {
            ids.push(first_posting_id(posted.result?.position));
        }
    }
    Ok(ids)
}

/// Gives each its own outcome. Their forms must have been checked.
pub(crate) fn post_each(
    commit: &mut Commit<'_>,
    entries: Vec<(&Actor, Scope, NewEntry)>,
) -> Result<Vec<Result<Entry, Refusal>>> {
    let request =
        |(actor, scope, entry)| (Sender::new(Authority::of(actor), scope), Submission::new(entry));
    let requests: Vec<_> = entries.into_iter().map(request).collect();
    let requests: Vec<_> =
        requests.iter().map(|(sender, submission)| (sender, submission)).collect();
    Ok(answer(commit, &requests)?.into_iter().map(|answer| answer.result).collect())
}

/// The entries after one position and up to another, in order.
pub(crate) fn entries_between(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    after: i64,
    end: i64,
) -> Result<impl Iterator<Item = Entry> + use<>> {
    let between = "SELECT position FROM entry WHERE position > ?1 AND position <= ?2";
    let positions: Vec<i64> = sql.all(between, &values![after, end], |row| row.get(0))?;
    Ok(entries::load(sql, settings, positions)?.into_values())
}

/// Reverses what [`post_own`] posted, on its own day. `None` if somebody already has.
pub(crate) fn reverse_own(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    (posting_id, on): (i64, Date),
    reason: &str,
) -> Result<Option<i64>> {
    let id = commit.settings.id_of(position_of_posting(posting_id));
    match (ReverseEntry { id, reason: reason.into(), effective_on: Some(on) }).apply(commit, by) {
        Err(Error::Refused(refusal)) if refusal.code == Code::AlreadyReversed => Ok(None),
        reversal => Ok(Some(first_posting_id(reversal?.position))),
    }
}
