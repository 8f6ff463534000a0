//! Posts interest and late fees as days pass. A run is a day, and a partition of it is one commit
//! that also marks its debtors, so no day is posted twice.

use jiff::civil::Date;
use oncebook_core::calendar::check_date;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::batch::Batch;
use crate::Result;
use crate::book::jobs::Job;
use crate::book::{
    Actor, Answer, Authority, Command, Commit, Permission, Role, Settings, Turn, crash_point,
};

const PARTITION: i64 = 2000;

/// Post interest and late fees through a day. The background work does so through yesterday.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AccrueLoans {
    /// Today at the latest. By default, yesterday.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub through: Option<Date>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Accrual {
    #[serde(with = "Strict::<Date>")]
    pub through: Date,
    /// Those that were not yet posted through that day. A loan without a borrower counts as one.
    pub borrowers: u64,
}

pub(crate) static ACCRUE_LOANS: Job = Job {
    name: "accrue_loans",
    is_due: |sql, settings, now| Ok(!behind(sql, yesterday(settings, now), 1)?.is_empty()),
    step: |commit, actor| accrue_partition(commit, actor, yesterday(commit.settings, commit.now)),
};

fn yesterday(settings: &Settings, now: jiff::Timestamp) -> Date {
    settings.date_at(now).yesterday().expect("a book's clock is within the calendar")
}

fn behind(sql: &mut Transaction<'_>, day: Date, limit: i64) -> Result<Vec<i64>> {
    let behind = "SELECT debtor_id FROM debtor_mark WHERE accrues = 1 AND posted_through < ?1 ORDER BY posted_through, debtor_id LIMIT ?2";
    Ok(sql.all(behind, &values![day, limit], |row| row.get(0))?)
}

fn accrue_partition(commit: &mut Commit<'_>, actor: &Actor, through: Date) -> Result<u64> {
    let debtors = behind(&mut commit.sql, through, PARTITION)?;
    let (Some(&partition), count) = (debtors.first(), debtors.len() as u64) else { return Ok(0) };
    commit.record(
        actor,
        "loans.accrued",
        &json!({"through": through, "partition": partition, "borrowers": count}),
    )?;
    Batch { accrual: Some((through, debtors)), ..Batch::default() }.write(commit, None)?;
    crash_point(format_args!("loans.accruing {partition}"));
    Ok(count)
}

/// Interest that is posted after its period has closed would count in the next.
pub(crate) fn check_accrued(sql: &mut Transaction<'_>, ends_on: Date) -> Result<()> {
    match behind(sql, ends_on, 1)?.is_empty() {
        true => Ok(()),
        false => Err(Code::PeriodNotClosable
            .because(format!("loans have not accrued through {ends_on}; run `loan accrue` first"))
            .into()),
    }
}

impl AccrueLoans {
    /// Does up to `partitions`.
    fn accrue(&self, commit: &mut Commit<'_>, actor: &Actor, partitions: usize) -> Result<Accrual> {
        let mut done = Accrual {
            through: self.through.unwrap_or(yesterday(commit.settings, commit.now)),
            borrowers: 0,
        };
        if done.through > commit.today {
            return Err(Code::Invalid.because(format!("{} has not come yet", done.through)).into());
        }
        for _ in 0..partitions {
            let count @ 1.. = accrue_partition(commit, actor, done.through)? else { break };
            done.borrowers += count;
        }
        Ok(done)
    }
}

impl Command for AccrueLoans {
    const OPERATION: &'static str = "loans.accrue";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Accrual;

    fn check_form(&self) -> Result<(), Refusal> {
        self.through.map(check_date).transpose().map(drop)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Accrual> {
        self.accrue(commit, by.actor, usize::MAX)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<Accrual>> {
        let (engine, actor, mut earlier) = (turn.engine(), turn.call.actor, 0);
        let mut one_of_many = |commit: &mut Commit<'_>| {
            let through = self.through.unwrap_or(yesterday(commit.settings, commit.now));
            let has_more = through <= commit.today
                && behind(&mut commit.sql, through, PARTITION + 1)?.len() as i64 > PARTITION;
            if has_more {
                commit.check_token(actor)?;
                earlier += self.accrue(commit, actor, 1)?.borrowers;
            }
            Ok(has_more)
        };
        if !turn.call.dry_run && !turn.has_used_key::<Self>()? {
            while engine.write(&mut one_of_many)? {}
        }
        let the_rest = |commit: &mut Commit<'_>| {
            self.apply(commit, Authority::of(actor))
                .map(|last| Accrual { borrowers: earlier + last.borrowers, ..last })
        };
        engine.write(|commit| turn.settle::<Self>(commit, the_rest))
    }
}
