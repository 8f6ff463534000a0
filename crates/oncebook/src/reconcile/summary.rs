//! Counts and values: what has matched by each rule, what is open, and how that explains the difference.

use std::collections::BTreeMap;

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::matching::Class;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::wire::Strict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Counts are of items, over all that the two sides have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReconcileReport {
    #[serde(with = "Strict::<Date>")]
    pub as_of: Date,
    pub matched: SideCounts,
    pub timing: u64,
    pub breaks: u64,
    pub currencies: Vec<Summary>,
    /// What keeps it from being all clear although no item shows it, such as a statement that is late.
    pub alerts: Vec<String>,
    /// In a book, what this run changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// Of the reconciliation.
    pub name: String,
    pub new_matches: u64,
    pub ended_matches: u64,
    /// Posted or reversed for tolerated differences, charges and bookings.
    pub entries: u64,
    /// In a dry run, the first 100 matches that it would make.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preview: Vec<super::Match>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SideCounts {
    pub left: u64,
    pub right: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub currency: CurrencyCode,
    /// A row for each rule that has matched, then for each class of open items.
    pub rows: Vec<SummaryRow>,
    /// Its difference equals the next three together.
    pub total: SummaryRow,
    /// The differences within matches that no entry has posted.
    pub tolerated: Decimal,
    pub in_timing: Decimal,
    pub in_breaks: Decimal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SummaryRow {
    /// Of a rule or a class.
    pub name: String,
    pub is_matched: bool,
    pub left_items: u64,
    pub left_amount: Decimal,
    pub right_items: u64,
    pub right_amount: Decimal,
    /// The left amount less the right.
    pub difference: Decimal,
}

/// Each side's count and sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tally(pub [(i64, i128); 2]);

impl Tally {
    #[inline]
    pub fn add(&mut self, side: usize, amount_minor: i64) {
        self.0[side] = (self.0[side].0 + 1, self.0[side].1 + i128::from(amount_minor));
    }

    pub fn add_all(&mut self, side: usize, amounts: impl Iterator<Item = i64>) {
        let add = |(count, sum), amount_minor| (count + 1, sum + i128::from(amount_minor));
        self.0[side] = amounts.fold(self.0[side], add);
    }

    pub fn remove(&mut self, side: usize, amount_minor: i64) {
        self.0[side] = (self.0[side].0 - 1, self.0[side].1 - i128::from(amount_minor));
    }

    pub fn plus(self, other: Self) -> Self {
        Self(
            [0, 1].map(|side| (self.0[side].0 + other.0[side].0, self.0[side].1 + other.0[side].1)),
        )
    }

    pub fn difference(self) -> i128 {
        self.0[0].1 - self.0[1].1
    }

    fn row(self, name: &str, is_matched: bool, currency: Currency) -> SummaryRow {
        let [(left_items, left), (right_items, right)] = self.0;
        SummaryRow {
            name: name.into(),
            is_matched,
            left_items: left_items.unsigned_abs(),
            left_amount: currency.amount(left),
            right_items: right_items.unsigned_abs(),
            right_amount: currency.amount(right),
            difference: currency.amount(left - right),
        }
    }
}

impl Summary {
    pub(super) fn new(
        currency: Currency,
        matched: &[(String, Tally)],
        open: &BTreeMap<Class, Tally>,
    ) -> Self {
        let matched = matched.iter().filter(|(_, tally)| *tally != Tally::default());
        let sum = |tallies: &mut dyn Iterator<Item = &Tally>| {
            tallies.fold(Tally::default(), |sum, tally| sum.plus(*tally))
        };
        let (settled, unsettled) =
            (sum(&mut matched.clone().map(|(_, tally)| tally)), sum(&mut open.values()));
        let in_timing = open.get(&Class::Timing).map_or(0, |tally| tally.difference());
        let of_classes = open.iter().map(|(class, tally)| tally.row(class.name(), false, currency));
        Self {
            currency: currency.code,
            rows: matched
                .map(|(name, tally)| tally.row(name, true, currency))
                .chain(of_classes)
                .collect(),
            total: settled.plus(unsettled).row("all", false, currency),
            tolerated: currency.amount(settled.difference()),
            in_timing: currency.amount(in_timing),
            in_breaks: currency.amount(unsettled.difference() - in_timing),
        }
    }
}

impl ReconcileReport {
    pub(super) fn new(as_of: Date, currencies: Vec<Summary>, alerts: Vec<String>) -> Self {
        let mut report = Self {
            as_of,
            matched: SideCounts::default(),
            timing: 0,
            breaks: 0,
            currencies: Vec::new(),
            alerts,
            run: None,
        };
        for row in currencies.iter().flat_map(|summary| &summary.rows) {
            match (row.is_matched, row.name == Class::Timing.name()) {
                (true, _) => {
                    report.matched = SideCounts {
                        left: report.matched.left + row.left_items,
                        right: report.matched.right + row.right_items,
                    }
                }
                (false, true) => report.timing += row.left_items + row.right_items,
                (false, false) => report.breaks += row.left_items + row.right_items,
            }
        }
        Self { currencies, ..report }
    }

    /// Whether nothing needs a person.
    pub fn is_clear(&self) -> bool {
        self.breaks == 0 && self.alerts.is_empty()
    }
}

/// Which items an open one nearly matched, and why each failed. `name` says how an item is called.
pub(super) fn nearest(
    open: &oncebook_core::matching::Open,
    name: impl Fn(u32) -> String,
) -> String {
    let mut parts: Vec<String> =
        open.candidates.iter().map(|near| name(near.at) + ": " + near.obstacle.reason()).collect();
    if !open.suggestion.is_empty() {
        parts.push(format!(
            "{} add up to it, perhaps by chance",
            open.suggestion.iter().map(|at| name(*at)).collect::<Vec<_>>().join(" + ")
        ));
    }
    parts.join("; ")
}

pub(super) const SIGNS_LOOK_REVERSED: &str =
    "most open items have their opposite on the other side, so one side's signs look reversed";
