//! Entries and holds that belong to something else, such as a payment or a saga, and that only it can undo.

use foldhash::HashMap;
use oncebook_core::account::AccountName;
use oncebook_core::entry::NewEntry;
use oncebook_core::money::Currency;
use oncebook_core::posting::Limits;
use oncebook_core::refusal::Code;
use oncebook_store::{Transaction, values};

use super::entries::{Details, POSTINGS_OF_ENTRIES};
use super::posting::{self, Outcome, Sender, Submission};
use super::states::Accounts;
use crate::Result;
use crate::book::keys::Scope;
use crate::book::{Actor, Authority, Commit};
use crate::error::damaged;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origination<'a> {
    Approved(&'a Actor),
    /// It has happened, so no limit or status of an account stops it.
    Fact,
    /// A caller wants it done, under all the rules for that caller's entries.
    Asked(Authority<'a>),
    /// A caller says that it has happened.
    Reported(Authority<'a>),
}

/// Posts all or is refused, and gives their positions. It opens the accounts that are missing.
pub(crate) fn post_bound(
    commit: &mut Commit<'_>,
    origination: Origination<'_>,
    owner: &str,
    entries: Vec<NewEntry>,
) -> Result<Vec<i64>> {
    let actor = &Actor::oncebook();
    let (by, is_fact) = match origination {
        Origination::Approved(approver) => (Authority { actor, approver: Some(approver) }, false),
        Origination::Fact => (Authority::of(actor), true),
        Origination::Asked(by) => (by, false),
        Origination::Reported(by) => (by, true),
    };
    let sender = Sender {
        opens_accounts: true,
        may_precede_opening: matches!(origination, Origination::Fact),
        ..Sender::new(by, Scope::of_source("", owner))
    };
    let details = Details { bound_to: Some(owner.into()), is_fact, ..Details::default() };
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

/// What such entries have debited to each account, by its id.
pub(crate) fn bound_sums(sql: &mut Transaction<'_>, owner: &str) -> Result<HashMap<i64, i128>> {
    let (scope_id, mut sums) = (Scope::of_source("", owner).find(sql)?, HashMap::default());
    let amounts =
        format!("SELECT p.account_id, p.amount {POSTINGS_OF_ENTRIES} WHERE e.scope_id = ?1");
    sql.for_each(&amounts, &values![scope_id], |row| {
        *sums.entry(row.get(0)?).or_default() += i128::from(row.get::<i64>(1)?);
        Ok(())
    })?;
    Ok(sums)
}

/// Opens those that are missing, so that nobody can pay more out of them than they hold.
pub(crate) fn open_without_overdraft<'a>(
    commit: &mut Commit<'_>,
    wanted: impl Iterator<Item = (&'a AccountName, Currency)> + Clone,
) -> Result<()> {
    let (actor, limits) = (&Actor::oncebook(), Limits { credit_limit: Some(0), ceiling: None });
    Accounts::using(commit, wanted.clone().map(|(name, _)| name), |commit, accounts, _| {
        for (name, currency) in wanted {
            if accounts.slot(name).is_none() {
                accounts.open(commit, actor, name, currency, limits)?;
            }
        }
        Ok(())
    })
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
