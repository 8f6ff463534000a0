//! Entries and holds that belong to something else, such as a payment or a saga, and that only it can undo.

use oncebook_core::account::AccountName;
use oncebook_core::entry::NewEntry;
use oncebook_core::refusal::Code;
use oncebook_store::{Transaction, values};

use super::entries::{Details, POSTINGS_OF_ENTRIES};
use super::posting::{self, Outcome, Sender, Submission};
use crate::Result;
use crate::book::keys::Scope;
use crate::book::{Actor, Authority, Commit};
use crate::error::damaged;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origination<'a> {
    Approved(&'a Actor),
    /// It has happened, so no limit or status of an account stops it.
    Fact,
}

/// Posts all or is refused, and gives their positions. It opens the accounts that are missing.
pub(crate) fn post_bound(
    commit: &mut Commit<'_>,
    origination: Origination<'_>,
    owner: &str,
    entries: Vec<NewEntry>,
) -> Result<Vec<i64>> {
    let (actor, approver) = (
        &Actor::oncebook(),
        if let Origination::Approved(approver) = origination { Some(approver) } else { None },
    );
    let sender = Sender {
        opens_accounts: true,
        may_precede_opening: approver.is_none(),
        ..Sender::new(Authority { actor, approver }, Scope::of_source("", owner))
    };
    let details =
        Details { bound_to: Some(owner.into()), is_fact: approver.is_none(), ..Details::default() };
    // What they follow is what keeps them from being posted twice.
    let keyed = |(entry, number): (NewEntry, i64)| Submission {
        details: Some(details.clone().into()),
        ..Submission::new(NewEntry { key: format!("{number:012}").into(), ..entry })
    };
    let submissions: Vec<Submission> =
        entries.into_iter().zip(commit.position() + 1..).map(keyed).collect();
    let posted = posting::post(
        commit,
        &submissions.iter().map(|submission| (&sender, submission)).collect::<Vec<_>>(),
    )?;
    let position = |outcome| match outcome {
        Outcome::Posted(receipt) => Ok(receipt.position),
        Outcome::Refused { refusal, .. } => Err(refusal.into()),
        Outcome::Repeat(_) => Err(damaged("a position has been used twice").into()),
    };
    posted.outcomes.into_iter().map(position).collect()
}

/// What such entries have debited to an account.
pub(crate) fn bound_sum(
    sql: &mut Transaction<'_>,
    owner: &str,
    account: &AccountName,
) -> Result<i128> {
    let (scope_id, mut sum) = (Scope::of_source("", owner).find(sql)?, 0);
    let amounts = format!(
        "SELECT p.amount {POSTINGS_OF_ENTRIES} WHERE e.scope_id = ?1 AND p.account_id = (SELECT id FROM account WHERE name = ?2)"
    );
    sql.for_each(&amounts, &values![scope_id, account.as_str()], |row| {
        row.get::<i64>(0).map(|minor| sum += i128::from(minor))
    })?;
    Ok(sum)
}

/// Keeps an entry from being reversed, or a hold from being ended. With no `holder`, it frees it.
pub(crate) fn pledge(commit: &mut Commit<'_>, id: &str, holder: Option<&str>) -> Result<()> {
    let position = commit.settings.position_of(id);
    match holder {
        Some(holder) => {
            commit.sql.execute("INSERT INTO pledge VALUES (?1, ?2)", &values![position, holder])?
        }
        None => commit.sql.execute("DELETE FROM pledge WHERE position = ?1", &values![position])?,
    };
    Ok(())
}

pub(super) fn check_unpledged(commit: &mut Commit<'_>, id: &str) -> Result<()> {
    let holder = "SELECT holder FROM pledge WHERE position = ?1";
    match commit
        .sql
        .one(holder, &values![commit.settings.position_of(id)], |row| Ok(row.text(0)?.to_owned()))?
    {
        Some(holder) => Err(Code::WrongState
            .because(format!("{holder} relies on it; cancel that, or wait for its end"))
            .into()),
        None => Ok(()),
    }
}
