//! What a loan's contract says. Amounts are in minor units.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{DayCount, Rate, Waterfall};
use crate::decimal::divide_half_even;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub principal: i64,
    pub rate: Rate,
    pub day_count: DayCount,
    pub opened_on: Date,
    pub first_due_on: Date,
    /// Later instalments are due on this day of the month, or on its last.
    pub due_day: i8,
    pub instalments: i64,
    /// Of interest and principal.
    pub instalment: i64,
    /// It is due with each instalment.
    pub escrow: i64,
    pub late_fee: i64,
    pub grace_days: i64,
    pub waterfall: Waterfall,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub brought_in: Option<BroughtIn>,
}

/// Where a loan stood at the end of a day, in the system that had it before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BroughtIn {
    pub on: Date,
    pub principal: i64,
    pub interest: i64,
    pub fees: i64,
    pub escrow: i64,
    /// What was unpaid of the instalments that were due by then.
    pub arrears: i64,
}

fn month_number(day: Date) -> i64 {
    i64::from(day.year()) * 12 + i64::from(day.month()) - 1
}

impl Terms {
    /// The day on which the book first has it.
    pub fn starts_on(&self) -> Date {
        self.brought_in.map_or(self.opened_on, |brought_in| brought_in.on)
    }

    /// Balances that were brought in already hold the receipts of their day.
    pub fn takes_receipts_of(&self, day: Date) -> bool {
        self.brought_in.map_or(day >= self.opened_on, |brought_in| day > brought_in.on)
    }

    /// Instalments count from 1.
    pub fn due_on(&self, number: i64) -> Date {
        let month = month_number(self.first_due_on) + number - 1;
        let first = jiff::civil::date((month / 12) as i16, (month % 12 + 1) as i8, 1);
        jiff::civil::date(first.year(), first.month(), self.due_day.min(first.days_in_month()))
    }

    pub(super) fn due_before(&self, day: Date) -> i64 {
        let has_passed = self.due_day.min(day.days_in_month()) < day.day();
        (month_number(day) - month_number(self.first_due_on) + i64::from(has_passed))
            .clamp(0, self.instalments)
    }

    /// The instalment that is due on the day or next, or else the last.
    pub(super) fn current_on(&self, day: Date) -> i64 {
        (self.due_before(day) + 1).min(self.instalments)
    }

    /// The instalment that repays the principal if each is paid on its day, under the loan's own day count.
    pub(super) fn level_instalment(&self) -> i64 {
        const ONE: i128 = 10_i128.pow(20);
        let (whole, mut discount, mut annuity, mut from) =
            (self.day_count.denominator(), ONE, 0, self.opened_on);
        for due_on in (1..=self.instalments).map(|number| self.due_on(number)) {
            discount = discount * whole / (whole + self.rate.over(self.day_count, from, due_on));
            (annuity, from) = (annuity + discount, due_on);
        }
        (divide_half_even(i128::from(self.principal) * ONE, annuity) as i64).max(1)
    }
}
