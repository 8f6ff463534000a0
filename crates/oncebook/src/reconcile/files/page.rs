//! The report that a controller would forward: one HTML file, with no script and nothing to fetch.

use askama::Template;
use oncebook_core::calendar::days_between;
use oncebook_core::decimal::Decimal;
use oncebook_core::matching::{Class, Item, Open};
use oncebook_core::money::Currency;

use super::Comparison;
use crate::reconcile::html::filters;
use crate::reconcile::summary::{Summary, SummaryRow};

/// The CSV file has them all.
const MAX_LISTED: usize = 300;
const AGES: [(&str, i64); 5] = [
    ("0 to 3 days", 3),
    ("4 to 7 days", 7),
    ("8 to 30 days", 30),
    ("31 to 90 days", 90),
    ("Older", i64::MAX),
];

#[derive(Template)]
#[template(path = "comparison.html")]
struct Page<'a> {
    of: &'a Comparison,
    /// In tenths of a percent, rounded down, so that only a full match reads 100.
    matched_permille: u64,
    sections: Vec<Section<'a>>,
    open: Vec<Listed<'a>>,
    unlisted: usize,
}

struct Section<'a> {
    summary: &'a Summary,
    by_outcome: Vec<Bar<'a>>,
    by_age: Vec<Bar<'a>>,
}

struct Bar<'a> {
    label: &'a str,
    /// `matched`, `timing` or `break`.
    tone: &'static str,
    value: Decimal,
    percent: i128,
}

struct Listed<'a> {
    open: &'a Open,
    item: Item<'a>,
    currency: Currency,
    amount: Decimal,
    age_days: i64,
    nearest: String,
}

fn bars<'a>(
    values: Vec<(&'a str, &'static str, i128)>,
    shown: impl Fn(i128) -> Decimal,
) -> Vec<Bar<'a>> {
    let most = values.iter().map(|(.., value)| *value).max().unwrap_or(0).max(1);
    values
        .into_iter()
        .map(|(label, tone, value)| Bar {
            label,
            tone,
            value: shown(value),
            percent: (value * 100 + most - 1) / most,
        })
        .collect()
}

impl Comparison {
    pub(super) fn page(&self) -> String {
        let report = &self.report;
        let figures = |open: &Open| {
            let items = &self.items[open.side as usize];
            (items.amount_minor(open.at), days_between(items.on(open.at), report.as_of))
        };
        let sections =
            report.currencies.iter().zip(&self.outcomes).map(|(summary, (currency, outcome))| {
                let tone = |row: &SummaryRow| {
                    if row.is_matched {
                        "matched"
                    } else if row.name == Class::Timing.name() {
                        "timing"
                    } else {
                        "break"
                    }
                };
                let counts = summary.rows.iter().map(|row| {
                    (row.name.as_str(), tone(row), i128::from(row.left_items + row.right_items))
                });
                let mut ages = AGES.map(|(label, _)| (label, "break", 0));
                for (amount_minor, age) in
                    outcome.open.iter().filter(|open| open.class != Class::Timing).map(figures)
                {
                    ages[AGES.partition_point(|(_, most)| *most < age)].2 +=
                        i128::from(amount_minor).abs();
                }
                Section {
                    summary,
                    by_outcome: bars(counts.collect(), |count| Decimal::new(count, 0)),
                    by_age: bars(ages.into(), |minor| currency.amount(minor)),
                }
            });
        let mut open: Vec<_> = self
            .open_items()
            .map(|(currency, open)| {
                (
                    (open.class == Class::Timing, -figures(open).0.abs(), open.side, open.at),
                    *currency,
                    open,
                )
            })
            .collect();
        let unlisted = open.len().saturating_sub(MAX_LISTED);
        if unlisted > 0 {
            open.select_nth_unstable_by_key(MAX_LISTED, |(rank, ..)| *rank);
            open.truncate(MAX_LISTED);
        }
        open.sort_unstable_by_key(|(rank, ..)| *rank);
        let listed = open.into_iter().map(|(_, currency, open)| Listed {
            open,
            item: self.items[open.side as usize].get(open.at),
            currency,
            amount: currency.amount(figures(open).0),
            age_days: figures(open).1,
            nearest: Self::nearest(open),
        });
        let matched = report.matched.left + report.matched.right;
        let matched_permille = matched * 1000 / (matched + report.timing + report.breaks).max(1);
        let page = Page {
            of: self,
            matched_permille,
            sections: sections.collect(),
            open: listed.collect(),
            unlisted,
        };
        page.render().expect("a page is text")
    }
}
