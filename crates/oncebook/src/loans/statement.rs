//! A loan's statement: every change as it is now known, and what had to be corrected on the way.

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::loan::{Balances, Cause, Part};
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::debtors::{Debtor, StoredLoan};
use super::drafts::kind_of;
use super::listing::day_or_today;
use crate::Result;
use crate::book::{Actor, Engine, Permission, Query, Role, Settings};

/// Read every change to a loan, with the split of each receipt, and the corrections that were posted.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetLoanStatement {
    pub name: String,
    /// Its last day. By default, today.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub as_of: Option<Date>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct LoanStatement {
    pub loan: Text,
    pub currency: CurrencyCode,
    /// They add up to the loan, and already hold the corrections. Refunds and payouts are not among them.
    pub lines: Vec<LoanStatementLine>,
    /// In the order in which they were posted.
    pub corrections: Vec<LoanStatementLine>,
}

/// An amount is positive if it adds to what the borrower owes. The six parts add up to `amount`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct LoanStatementLine {
    #[serde(with = "Strict::<Date>")]
    pub on: Date,
    /// `opened`, `interest`, `late_fee`, `receipt`, `returned` or `return_fee`.
    pub kind: Text,
    /// The receipt's key.
    pub receipt: Option<Text>,
    pub amount: Decimal,
    pub fees: Decimal,
    pub interest: Decimal,
    pub principal: Decimal,
    pub escrow: Decimal,
    pub held: Decimal,
    pub credit: Decimal,
    /// Only in `lines`.
    pub principal_after: Option<Decimal>,
    /// The receipt or the loan whose news last changed it after it had been posted.
    pub corrected_by: Option<Text>,
    /// For a receipt, the entry of its cash. For a correction, its own.
    pub entry: Option<String>,
}

impl LoanStatementLine {
    fn new(on: Date, kind: &str, currency: Currency, change: Balances) -> Self {
        let [principal, interest, fees, escrow, held, credit] =
            change.0.map(|minor| currency.amount(minor));
        Self {
            on,
            kind: kind.into(),
            receipt: None,
            amount: currency.amount(change.total()),
            fees,
            interest,
            principal,
            escrow,
            held,
            credit,
            principal_after: None,
            corrected_by: None,
            entry: None,
        }
    }
}

fn corrections_of(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    loan: &StoredLoan,
    last_day: Date,
) -> Result<Vec<LoanStatementLine>> {
    let query = "SELECT principal, interest, fees, escrow, held, credit, effective_on, corrects, because, entry,
        (SELECT key FROM receipt WHERE id = receipt_id) FROM loan_adjustment WHERE loan_id = ?1 AND effective_on <= ?2 ORDER BY id";
    Ok(sql.all(query, &values![loan.id, last_day], |row| {
        let mut change = Balances::default();
        for (column, minor) in change.0.iter_mut().enumerate() {
            *minor = row.get(column)?;
        }
        Ok(LoanStatementLine {
            corrected_by: Some(row.text(8)?.into()),
            entry: Some(settings.id_of(row.get(9)?)),
            receipt: row.get::<Option<&str>>(10)?.map(Text::from),
            ..LoanStatementLine::new(row.get(6)?, row.text(7)?, loan.currency, change)
        })
    })?)
}

fn lines_of(
    debtor: &Debtor,
    settings: &Settings,
    loan: &StoredLoan,
    last_day: Date,
) -> Vec<LoanStatementLine> {
    let (history, mut lines) = (debtor.history(), Vec::new());
    let receipts: HashMap<i64, _> =
        debtor.receipts.iter().map(|receipt| (receipt.id, receipt)).collect();
    let line = |on, kind, change, id: Option<i64>| LoanStatementLine {
        receipt: id.map(|id| receipts[&id].key.clone()),
        entry: id
            .filter(|_| kind != "return_fee")
            .and_then(|id| receipts[&id].standing.entry)
            .map(|position| settings.id_of(position)),
        ..LoanStatementLine::new(on, kind, loan.currency, change)
    };
    let own = history
        .events
        .iter()
        .filter(|event| event.loan.is_none_or(|at| history.loans[at].id == loan.id));
    let mut stops: Vec<Date> =
        own.map(|event| event.on).filter(|day| *day < last_day).chain([last_day]).collect();
    stops.dedup();
    history.replay(&stops, |step| {
        let id = if let Cause::Receipt(id) | Cause::ReturnFee(id) = step.cause {
            Some(id)
        } else {
            None
        };
        if history.loans[step.loan].id == loan.id {
            lines.push((
                line(step.on, kind_of(step.cause), step.change, id),
                step.change[Part::Principal],
            ));
        }
    });
    let is_own = |loan_id: Option<i64>| loan_id.is_none_or(|id| id == loan.id);
    for receipt in debtor.receipts.iter().filter(|receipt| {
        receipt.standing.returned.is_some() && receipt.standing.effective_on <= last_day
    }) {
        if receipt.standing.payer.is_some_and(|payer| is_own(payer.loan_id)) {
            lines.push((
                line(
                    receipt.standing.effective_on,
                    "returned",
                    Balances::default(),
                    Some(receipt.id),
                ),
                0,
            ));
        }
    }
    lines.sort_by_key(|(line, _)| line.on);
    let with_balance = |principal: &mut i64, (line, change): (LoanStatementLine, i64)| {
        *principal += change;
        Some(LoanStatementLine { principal_after: Some(loan.currency.amount(*principal)), ..line })
    };
    lines.into_iter().scan(0, with_balance).collect()
}

impl Query for GetLoanStatement {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = LoanStatement;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<LoanStatement> {
        engine.read(|sql| {
            let (loan, last_day) = (
                StoredLoan::find(sql, &self.name)?,
                day_or_today(sql, &engine.settings, self.as_of)?,
            );
            let mut lines = lines_of(&Debtor::of(sql, &loan)?, &engine.settings, &loan, last_day);
            let corrections = corrections_of(sql, &engine.settings, &loan, last_day)?;
            let interest_days: Vec<Date> =
                lines.iter().filter(|line| line.kind == "interest").map(|line| line.on).collect();
            // A line of interest covers the days since the one before.
            let place = |line: &LoanStatementLine| match line.kind.as_str() {
                "interest" => (
                    interest_days.get(interest_days.partition_point(|day| *day < line.on)).copied(),
                    line.kind.clone(),
                    None,
                ),
                "returned" => (Some(line.on), "receipt".into(), line.receipt.clone()),
                _ => (Some(line.on), line.kind.clone(), line.receipt.clone()),
            };
            let causes: HashMap<_, _> = corrections
                .iter()
                .map(|correction| (place(correction), &correction.corrected_by))
                .collect();
            lines.iter_mut().for_each(|line| {
                line.corrected_by = causes.get(&place(line)).and_then(|cause| (*cause).clone())
            });
            Ok(LoanStatement { loan: loan.name, currency: loan.currency.code, lines, corrections })
        })
    }
}
