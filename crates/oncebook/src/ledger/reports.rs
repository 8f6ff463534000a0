//! Roll-ups, the trial balance, the balance sheet and the income statement.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::account::AccountType::{self, Assets, Equity, Expenses, Income, Liabilities};
use oncebook_core::calendar::LAST_DATE;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::refusal::Code;
use oncebook_core::wire::Strict;
use oncebook_store::Transaction;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::balances::{states_under, sums};
use super::periods::closed_at;
use crate::Result;
use crate::book::{Actor, Engine, Page, Permission, Query, Role, known_position, page_size};

/// Read a report. A closed period shows the figures that it was closed with.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetReport {
    pub kind: ReportKind,
    /// The first day of an income statement or a roll-up. By default, the start of the book.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub from: Option<Date>,
    /// The last day. By default every entry counts.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub to: Option<Date>,
    #[serde(default, with = "Strict::<Option<Timestamp>>")]
    pub known_at: Option<Timestamp>,
    /// Count adjustments on their effective dates, instead of in the period that was open.
    #[serde(default)]
    pub corrected: bool,
    /// Only this account and those under it.
    pub prefix: Option<AccountName>,
    /// Add accounts up by their first so many segments.
    #[schemars(range(min = 1))]
    pub depth: Option<u8>,
    pub after: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReportKind {
    /// Every account, with a total for each type.
    RollUp,
    TrialBalance,
    BalanceSheet,
    IncomeStatement,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Report {
    pub kind: ReportKind,
    /// Whether these are a closed period's figures, which never change.
    pub closed: bool,
    /// By type, then by name. An account with nothing to show has no row.
    #[serde(flatten)]
    pub rows: Page<ReportRow>,
    /// Over all pages, for each currency.
    pub totals: Vec<ReportTotal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ReportRow {
    pub account: AccountName,
    pub currency: CurrencyCode,
    /// Positive on the account's normal side.
    pub amount: Decimal,
    /// The same amount, on the side where it stands.
    pub debit: Option<Decimal>,
    pub credit: Option<Decimal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ReportTotal {
    /// An account type, or `debits`, `credits`, `earnings` or `net_income`.
    pub name: &'static str,
    pub currency: CurrencyCode,
    pub amount: Decimal,
}

/// Debits less credits, by type, name and currency.
type Figures = BTreeMap<(AccountType, AccountName, Currency), i128>;

impl GetReport {
    pub fn new(kind: ReportKind) -> Self {
        Self {
            kind,
            from: None,
            to: None,
            known_at: None,
            corrected: false,
            prefix: None,
            depth: None,
            after: None,
            limit: None,
        }
    }

    /// Also says whether they are a closed period's.
    fn figures(
        &self,
        sql: &mut Transaction<'_>,
        actor: &Actor,
        known_to: i64,
    ) -> Result<(Figures, bool)> {
        let mut states =
            states_under(sql, actor, self.prefix.as_ref(), known_to, (None, usize::MAX))?;
        states.retain(|state| {
            self.kind != ReportKind::IncomeStatement
                || matches!(state.name.account_type(), Income | Expenses)
        });
        let mut at_end_of = |day: Date| {
            let closed_at = if self.corrected { None } else { closed_at(sql, day, known_to)? };
            Ok::<_, crate::Error>((
                sums(sql, &states, day, closed_at.unwrap_or(known_to))?,
                closed_at.is_some(),
            ))
        };
        let (mut moved, is_closed) = at_end_of(self.to.unwrap_or(LAST_DATE))?;
        if let Some(day_before) = self.from.and_then(|day| day.yesterday().ok()) {
            moved
                .iter_mut()
                .zip(at_end_of(day_before)?.0)
                .for_each(|(moved, before)| *moved -= before);
        }
        let mut figures = Figures::new();
        for (state, sum) in states.iter().zip(moved) {
            let name = state.name.at_depth(self.depth.map_or(usize::MAX, usize::from));
            *figures.entry((name.account_type(), name, state.currency)).or_default() += sum;
        }
        figures.retain(|_, sum| *sum != 0);
        Ok((figures, is_closed))
    }
}

impl Query for GetReport {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Report;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Report> {
        let is_of_one_day =
            matches!(self.kind, ReportKind::TrialBalance | ReportKind::BalanceSheet);
        if self.depth == Some(0)
            || self.from.is_some_and(|from| is_of_one_day || from > self.to.unwrap_or(LAST_DATE))
        {
            let detail = "a depth is 1 or more, and only an income statement or a roll-up has a first day, which is not after its last";
            return Err(Code::Invalid.because(detail).into());
        }
        let cursor = engine.settings.read_cursor(self.after.as_deref())?;
        let (known_to, (mut figures, closed)) = engine.read(|sql| {
            let known_to = cursor.map_or_else(
                || known_position(sql, self.known_at),
                |[known_to, _]| Ok(known_to as i64),
            )?;
            Ok((known_to, self.figures(sql, actor, known_to)?))
        })?;
        let totals = totals(self.kind, &figures);
        // Income and expenses stand in a balance sheet only as its earnings.
        figures.retain(|(kind, ..), _| {
            self.kind != ReportKind::BalanceSheet || !matches!(kind, Income | Expenses)
        });

        let (skipped, size) =
            (cursor.map_or(0, |[_, skipped]| skipped as usize), page_size(self.limit));
        let shown = skipped.saturating_add(size);
        let next = (figures.len() > shown)
            .then(|| engine.settings.cursor(&[known_to.into(), shown as i128]));
        let row = |((kind, account, currency), sum): ((AccountType, _, Currency), i128)| {
            let [debit, credit] =
                [sum > 0, sum < 0].map(|is_side| is_side.then(|| currency.amount(sum.abs())));
            ReportRow {
                account,
                currency: currency.code,
                amount: currency.amount(kind.on_normal_side(sum)),
                debit,
                credit,
            }
        };
        Ok(Report {
            kind: self.kind,
            closed,
            rows: Page {
                items: figures.into_iter().skip(skipped).take(size).map(row).collect(),
                next,
            },
            totals,
        })
    }
}

fn totals(kind: ReportKind, figures: &Figures) -> Vec<ReportTotal> {
    let mut by_currency: BTreeMap<Currency, ([i128; 5], [i128; 2])> = BTreeMap::new();
    for ((of_type, _, currency), sum) in figures {
        let (by_type, by_side) = by_currency.entry(*currency).or_default();
        by_type[*of_type as usize] += of_type.on_normal_side(*sum);
        by_side[usize::from(*sum < 0)] += sum.abs();
    }
    let of_currency =
        |(currency, (by_type, [debits, credits])): (Currency, ([i128; 5], [i128; 2]))| {
            let [assets, liabilities, equity, income, expenses] =
                [Assets, Liabilities, Equity, Income, Expenses]
                    .map(|of_type| by_type[of_type as usize]);
            let (stocks, flows) = (
                [("assets", assets), ("liabilities", liabilities), ("equity", equity)],
                [("income", income), ("expenses", expenses)],
            );
            let totals = match kind {
                ReportKind::RollUp => [&stocks[..], &flows].concat(),
                ReportKind::TrialBalance => vec![("debits", debits), ("credits", credits)],
                ReportKind::BalanceSheet => {
                    [&stocks[..], &[("earnings", income - expenses)]].concat()
                }
                ReportKind::IncomeStatement => {
                    [&flows[..], &[("net_income", income - expenses)]].concat()
                }
            };
            totals.into_iter().map(move |(name, minor)| ReportTotal {
                name,
                currency: currency.code,
                amount: currency.amount(minor),
            })
        };
    by_currency.into_iter().flat_map(of_currency).collect()
}
