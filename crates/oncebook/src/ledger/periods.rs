//! Closing periods. A closed period is what was effective by its end as known at its close, so its
//! figures cannot change. What arrives late keeps its date, and counts in the open period.

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::refusal::Code;
use oncebook_core::rules::Control;
use oncebook_core::spelling::{Spelling, hex};
use oncebook_core::wire::Strict;
use oncebook_store::{Rows, Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::balances::sums;
use super::states::{SELECT_STATE, read_state};
use super::tables::PERIOD_CLOSE;
use crate::Result;
use crate::book::{Actor, Authority, Commit, Engine, Page, Permission, Query, Role, Violations};
use crate::rules::Rules;

/// Close every day up to and including this one, for good. Closing the same day again does nothing.
/// Those days must have been reconciled, and every open break of theirs carried.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClosePeriod {
    #[serde(with = "Strict::<Date>")]
    pub ends_on: Date,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    #[serde(with = "Strict::<Date>")]
    pub ends_on: Date,
    #[serde(with = "Strict::<Timestamp>")]
    pub closed_at: Timestamp,
    /// Of every balance on its last day.
    pub digest: String,
}

/// List the closed periods, oldest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListPeriods {
    pub after: Option<String>,
    pub limit: Option<u32>,
}

/// `None` until a period has been closed.
#[derive(Clone, Copy, Debug)]
struct ClosedThrough(Option<Date>);

impl ClosePeriod {
    pub(crate) fn close(
        &self,
        commit: &mut Commit<'_>,
        by: Authority<'_>,
        check_is_ready: impl FnOnce(&mut Commit<'_>) -> Result<()>,
    ) -> Result<Period> {
        let Self { ends_on } = *self;
        if let Some((_, closed)) =
            periods(&mut commit.sql)?.into_iter().find(|(_, period)| period.ends_on >= ends_on)
        {
            if closed.ends_on == ends_on {
                return Ok(closed);
            }
            return Err(Code::PeriodNotClosable
                .because(format!(
                    "{ends_on} is in the period that was closed through {}",
                    closed.ends_on
                ))
                .into());
        }
        if ends_on >= commit.today {
            return Err(Code::PeriodNotClosable
                .because(format!("{ends_on} is not over yet in the book's time zone"))
                .into());
        }
        check_is_ready(commit)?;
        Rules::of(commit)?.check_person(by, Control::PeriodClose, "closing a period")?;
        let period = Period {
            ends_on,
            closed_at: commit.now,
            digest: digest(&mut commit.sql, ends_on, i64::MAX)?,
        };
        let position = commit.audit(by, "period.closed", &period)?;
        commit.append(&Rows::one(
            &PERIOD_CLOSE,
            values![position, ends_on, commit.now, period.digest.as_str()],
        ))?;
        commit.forget::<ClosedThrough>();
        Ok(period)
    }
}

impl Query for ListPeriods {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Page<Period>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Page<Period>> {
        let mut all: std::collections::BTreeMap<i64, Period> =
            engine.read(periods)?.into_iter().collect();
        engine.settings.page_by_position(
            &mut all,
            (self.after.as_deref(), self.limit),
            |all, after, limit| {
                Ok(all
                    .keys()
                    .copied()
                    .filter(|position| *position > after)
                    .take(limit as usize)
                    .collect())
            },
            |all, position| Ok(all.remove(&position)),
        )
    }
}

pub(super) fn closed_through(commit: &mut Commit<'_>) -> Result<Option<Date>> {
    let last = "SELECT max(ends_on) FROM period_close";
    let ClosedThrough(day) = commit.remembered(|commit| {
        Ok(ClosedThrough(commit.sql.one(last, &[], |row| row.get(0))?.flatten()))
    })?;
    Ok(day)
}

/// The position of the close that fixed the figures of `day`, if there was one by `known_to`.
pub(super) fn closed_at(
    sql: &mut Transaction<'_>,
    day: Date,
    known_to: i64,
) -> Result<Option<i64>> {
    let first = "SELECT position FROM period_close WHERE ends_on >= ?1 ORDER BY ends_on LIMIT 1";
    Ok(sql.number(first, &values![day])?.filter(|position| *position <= known_to))
}

pub(crate) fn check_periods(sql: &mut Transaction<'_>, violations: &mut Violations) -> Result<()> {
    for (position, period) in periods(sql)? {
        if digest(sql, period.ends_on, position)? != period.digest {
            violations.add(
                "periods",
                format_args!("the balances on {} are not those that were closed", period.ends_on),
            );
        }
    }
    Ok(())
}

fn periods(sql: &mut Transaction<'_>) -> Result<Vec<(i64, Period)>> {
    Ok(sql.all(
        "SELECT position, ends_on, closed_at, digest FROM period_close ORDER BY position",
        &[],
        |row| {
            Ok((
                row.get(0)?,
                Period {
                    ends_on: row.get(1)?,
                    closed_at: row.get(2)?,
                    digest: row.text(3)?.into(),
                },
            ))
        },
    )?)
}

fn digest(sql: &mut Transaction<'_>, ends_on: Date, known_to: i64) -> Result<String> {
    let states = sql.all(&format!("{SELECT_STATE} ORDER BY a.id"), &[], read_state)?;
    let mut digest = Spelling::new("period 1");
    for (state, sum) in
        states.iter().zip(sums(sql, &states, ends_on, known_to)?).filter(|(_, sum)| *sum != 0)
    {
        digest.text(state.name.as_str()).decimal(state.currency.amount(sum));
    }
    Ok(hex(&digest.finish()))
}
