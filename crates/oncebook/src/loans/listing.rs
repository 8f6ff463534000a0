//! Loans as they stand on a day, their schedules, and their arrears.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::calendar::{check_date, days_between};
use oncebook_core::decimal::Decimal;
use oncebook_core::loan::{DayCount, Part, Position, Rate, Waterfall, schedule};
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::accounts::account_of;
use super::debtors::{Debtor, StoredLoan};
use crate::book::{Actor, Engine, Page, Permission, Query, Role, Settings, clock};
use crate::ledger::{find_account, sums};
use crate::{Error, Result};

/// Each with the most days past due that it takes.
const BANDS: [(&str, i64); 5] =
    [("current", 0), ("1-30", 30), ("31-60", 60), ("61-90", 90), ("over 90", i64::MAX)];

/// Read a loan as it stands at the end of a day, with its interest to that day, posted or not.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetLoan {
    pub name: String,
    /// By default, today.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub as_of: Option<Date>,
}

/// List loans, in the order in which they came.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListLoans {
    pub borrower: Option<String>,
    /// Only those that are at least this many days past due.
    pub past_due: Option<u32>,
    #[serde(with = "Strict::<Option<Date>>")]
    pub as_of: Option<Date>,
    pub after: Option<String>,
    pub limit: Option<u32>,
}

/// Read a loan's instalments as its contract has them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSchedule {
    pub name: String,
}

/// Add up the loans by the age of their oldest unpaid instalment.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GetArrears {
    #[serde(with = "Strict::<Option<Date>>")]
    pub as_of: Option<Date>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Loan {
    pub loan: Text,
    pub borrower: Option<Text>,
    pub currency: CurrencyCode,
    #[serde(with = "Strict::<Date>")]
    pub as_of: Date,
    pub principal: Decimal,
    pub interest: Decimal,
    pub fees: Decimal,
    /// What was paid beyond the payoff, less refunds.
    pub credit: Decimal,
    /// What was paid into escrow, less payouts.
    pub escrow: Decimal,
    /// Receipts that do not yet make an instalment.
    pub held: Decimal,
    /// The receipt that would end the loan on that day.
    pub payoff: Decimal,
    pub arrears: Decimal,
    pub days_past_due: i64,
    pub overdue: Vec<OverdueInstalment>,
    #[serde(with = "Strict::<Option<Date>>")]
    pub next_due_on: Option<Date>,
    pub next_amount: Option<Decimal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct OverdueInstalment {
    #[serde(with = "Strict::<Date>")]
    pub due_on: Date,
    /// What is unpaid of it.
    pub amount: Decimal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Schedule {
    pub loan: Text,
    pub currency: CurrencyCode,
    pub principal: Decimal,
    pub annual_rate: Rate,
    pub day_count: DayCount,
    #[serde(with = "Strict::<Date>")]
    pub opened_on: Date,
    pub late_fee: Decimal,
    pub grace_days: i64,
    pub waterfall: Waterfall,
    pub instalments: Vec<ScheduledInstalment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ScheduledInstalment {
    pub number: u32,
    #[serde(with = "Strict::<Date>")]
    pub due_on: Date,
    pub amount: Decimal,
    pub interest: Decimal,
    pub principal: Decimal,
    pub escrow: Decimal,
    pub principal_after: Decimal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Arrears {
    #[serde(with = "Strict::<Date>")]
    pub as_of: Date,
    pub bands: Vec<ArrearsBand>,
}

/// A loan on which nothing is owed is in none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ArrearsBand {
    pub currency: CurrencyCode,
    pub days_past_due: &'static str,
    pub loans: u64,
    pub arrears: Decimal,
    pub principal: Decimal,
}

pub(super) fn day_or_today(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    day: Option<Date>,
) -> Result<Date> {
    day.map_or_else(|| Ok(settings.date_at(clock::now(sql)?)), |day| Ok(check_date(day)?))
}

/// The arrears, and the days since the oldest of them fell due.
fn arrears_of(position: &Position<'_>, day: Date) -> (i64, i64) {
    let overdue = position.overdue();
    (
        overdue.iter().map(|unpaid| unpaid.amount).sum(),
        overdue.first().map_or(0, |oldest| days_between(oldest.due_on, day)),
    )
}

/// Only the ledger knows what has been paid out of it.
fn left_in(sql: &mut Transaction<'_>, account: &AccountName, day: Date) -> Result<i128> {
    let state = Error::split(find_account(sql, &Actor::oncebook(), account))?;
    state.map_or(Ok(0), |state| Ok(-sums(sql, &[state], day, i64::MAX)?[0]))
}

impl Loan {
    fn of(sql: &mut Transaction<'_>, stored: &StoredLoan, as_of: Date) -> Result<Self> {
        let (debtor, currency) = (Debtor::of(sql, stored)?, stored.currency);
        let history = debtor.history();
        let (_, position) = history
            .on(as_of)
            .find(|(loan, _)| loan.id == stored.id)
            .expect("a loan is its debtor's");
        let ((arrears, days_past_due), next) =
            (arrears_of(&position, as_of), position.next_instalment());
        let overdue = position.overdue().into_iter().map(|unpaid| OverdueInstalment {
            due_on: unpaid.due_on,
            amount: currency.amount(unpaid.amount),
        });
        Ok(Self {
            loan: stored.name.clone(),
            borrower: Some(stored.borrower.clone()).filter(|name| !name.is_empty()),
            currency: currency.code,
            as_of,
            principal: currency.amount(position.balances[Part::Principal]),
            interest: currency.amount(position.balances[Part::Interest]),
            fees: currency.amount(position.balances[Part::Fees]),
            credit: currency.amount(left_in(sql, &account_of(Part::Credit, &stored.name)?, as_of)?),
            escrow: currency.amount(left_in(sql, &account_of(Part::Escrow, &stored.name)?, as_of)?),
            held: currency.amount(-position.balances[Part::Held]),
            payoff: currency.amount(position.payoff()),
            arrears: currency.amount(arrears),
            days_past_due,
            overdue: overdue.collect(),
            next_due_on: next.map(|(day, _)| day),
            next_amount: next.map(|(_, amount)| currency.amount(amount)),
        })
    }
}

impl Query for GetLoan {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Loan;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Loan> {
        engine.read(|sql| {
            let (stored, day) = (
                StoredLoan::find(sql, &self.name)?,
                day_or_today(sql, &engine.settings, self.as_of)?,
            );
            Loan::of(sql, &stored, day)
        })
    }
}

impl Query for ListLoans {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Page<Loan>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Page<Loan>> {
        let day = engine.read(|sql| day_or_today(sql, &engine.settings, self.as_of))?;
        let ids = |sql: &mut Transaction<'_>, after: i64, limit: i64| {
            let Some(borrower) = &self.borrower else {
                return Ok(sql.all(
                    "SELECT id FROM loan WHERE id > ?1 ORDER BY id LIMIT ?2",
                    &values![after, limit],
                    |row| row.get(0),
                )?);
            };
            let directory = super::directory::Directory::read(sql, [], [&borrower.into()])?;
            let own = directory
                .of_borrowers_like(borrower)
                .iter()
                .filter(|loan| loan.borrower == *borrower && loan.id > after);
            Ok(own
                .map(|loan| loan.id)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .take(limit as usize)
                .collect())
        };
        engine.read_page((self.after.as_deref(), self.limit), ids, |sql, id| {
            let mut stored = None;
            StoredLoan::each_of(sql, "id = ANY(?1)", &values![id], |loan| stored = Some(loan))?;
            let loan = stored.map(|stored| Loan::of(sql, &stored, day)).transpose()?;
            Ok(loan.filter(|loan| loan.days_past_due >= self.past_due.unwrap_or(0).into()))
        })
    }
}

impl Query for GetSchedule {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Schedule;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Schedule> {
        let StoredLoan { name, currency, terms, .. } =
            engine.read(|sql| StoredLoan::find(sql, &self.name))?;
        let instalments = (1..).zip(schedule(&terms)).map(|(number, due)| ScheduledInstalment {
            number,
            due_on: due.due_on,
            amount: currency.amount(due.interest + due.principal + due.escrow),
            interest: currency.amount(due.interest),
            principal: currency.amount(due.principal),
            escrow: currency.amount(due.escrow),
            principal_after: currency.amount(due.principal_after),
        });
        Ok(Schedule {
            loan: name,
            currency: currency.code,
            principal: currency.amount(terms.principal),
            annual_rate: terms.rate,
            day_count: terms.day_count,
            opened_on: terms.opened_on,
            late_fee: currency.amount(terms.late_fee),
            grace_days: terms.grace_days,
            waterfall: terms.waterfall,
            instalments: instalments.collect(),
        })
    }
}

impl Query for GetArrears {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Arrears;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Arrears> {
        let mut sums = BTreeMap::<Currency, [(u64, i128, i128); BANDS.len()]>::new();
        let as_of = engine.read(|sql| {
            let day = day_or_today(sql, &engine.settings, self.as_of)?;
            Debtor::walk(sql, |debtor| {
                for (loan, position) in
                    debtor.history().on(day).filter(|(_, position)| position.payoff() > 0)
                {
                    let (arrears, days) = arrears_of(&position, day);
                    let band = &mut sums.entry(loan.currency).or_default()
                        [BANDS.partition_point(|(_, most)| *most < days)];
                    *band = (
                        band.0 + 1,
                        band.1 + i128::from(arrears),
                        band.2 + i128::from(position.balances[Part::Principal]),
                    );
                }
                Ok(())
            })
            .map(|()| day)
        })?;
        let bands = sums.into_iter().flat_map(|(currency, sums)| {
            BANDS.into_iter().zip(sums).map(
                move |((days_past_due, _), (loans, arrears, principal))| ArrearsBand {
                    currency: currency.code,
                    days_past_due,
                    loans,
                    arrears: currency.amount(arrears),
                    principal: currency.amount(principal),
                },
            )
        });
        Ok(Arrears { as_of, bands: bands.collect() })
    }
}
