//! Dates that a book accepts, business days, and cut-offs.

use std::collections::BTreeSet;

use jiff::civil::{Date, Time, Weekday, date};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::refusal::{Code, Refusal};

pub const FIRST_DATE: Date = date(1900, 1, 1);
pub const LAST_DATE: Date = date(2999, 12, 31);

/// Refuses a date that can only be a typing error, such as one in the year 226.
#[inline]
pub fn check_date(day: Date) -> Result<Date, Refusal> {
    if (FIRST_DATE..=LAST_DATE).contains(&day) {
        return Ok(day);
    }
    Err(Code::Invalid.because(format!("{day} is not between 1900 and 2999; correct the year")))
}

/// Calendar days, negative if `last` is the earlier.
pub fn days_between(first: Date, last: Date) -> i64 {
    last.duration_since(first).as_hours() / 24
}

/// Numbers a calendar's business days consecutively. A day on which it is closed counts as the next
/// on which it is open, the first on which a bank could book it.
#[derive(Clone, Debug)]
pub struct BusinessDays {
    first_year: i16,
    /// For each day of 13 months of 32, which spares a look-up any arithmetic on dates.
    numbers: Vec<i32>,
}

impl BusinessDays {
    /// It serves the years of `days`. Without a calendar, business is done from Monday to Friday.
    pub fn new(calendar: Option<&Calendar>, days: impl Iterator<Item = Date>) -> Self {
        let weekdays = Calendar { days: Days::Weekdays, ..Calendar::default() };
        let (first, last) = days
            .fold((LAST_DATE, FIRST_DATE), |(first, last), day| (first.min(day), last.max(day)));
        let (mut table, mut number) = (Self { first_year: first.year(), numbers: Vec::new() }, 0);
        for day in first.first_of_year().series(1.day()).take_while(|day| day.year() <= last.year())
        {
            table.numbers.resize(table.place(day) + 1, number);
            number += i32::from(calendar.unwrap_or(&weekdays).is_business_day(day));
        }
        table
    }

    #[inline]
    pub fn number(&self, day: Date) -> i32 {
        self.numbers[self.place(day)]
    }

    #[inline]
    fn place(&self, day: Date) -> usize {
        ((day.year() - self.first_year) as usize * 13 + day.month() as usize) * 32
            + day.day() as usize
    }
}

/// The days on which business is done, and when each one ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Calendar")]
pub struct Calendar {
    pub days: Days,
    /// Further days on which it is closed.
    #[schemars(with = "Vec<crate::wire::Strict<Date>>")]
    pub holidays: BTreeSet<Date>,
    /// From this time of day on, in the book's zone, work belongs to the next business day.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub cut_off: Option<Time>,
}

crate::serde_as_object!(Calendar);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Days {
    #[default]
    EveryDay,
    /// Monday to Friday.
    Weekdays,
    /// The days of the euro area's payment system.
    Target,
    /// The days of the US Federal Reserve Banks.
    FederalReserve,
}

impl Calendar {
    pub fn is_business_day(&self, day: Date) -> bool {
        let is_closed = match self.days {
            Days::EveryDay => false,
            _ if matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday) => true,
            Days::Weekdays => false,
            Days::Target => is_target_holiday(day),
            Days::FederalReserve => is_federal_reserve_holiday(day),
        };
        !is_closed && !self.holidays.contains(&day)
    }

    /// The business day to which work that arrives at `instant` belongs.
    pub fn business_date(&self, instant: Timestamp, zone: &TimeZone) -> Date {
        let today = zone.to_datetime(instant).date();
        // As an instant, so that an hour which daylight saving repeats has only one cut-off.
        let cut_off = self.cut_off.and_then(|time| zone.to_timestamp(today.to_datetime(time)).ok());
        let is_open =
            self.is_business_day(today) && cut_off.is_none_or(|cut_off| instant < cut_off);
        if is_open { today } else { self.add(today, 1) }
    }

    /// The day that lies `count` business days after `day`, or before it if `count` is negative.
    pub fn add(&self, day: Date, count: i16) -> Date {
        let business_days =
            day.series(count.signum().days()).skip(1).filter(|day| self.is_business_day(*day));
        business_days.take(count.unsigned_abs().into()).last().unwrap_or(day)
    }
}

fn is_target_holiday(day: Date) -> bool {
    let easter = easter(day.year());
    matches!((day.month(), day.day()), (1 | 5, 1) | (12, 25 | 26))
        || day == easter - 2.days()
        || day == easter + 1.day()
}

/// A holiday on a Sunday closes the Monday. One on a Saturday closes nothing.
fn is_federal_reserve_holiday(day: Date) -> bool {
    let is_fixed = |day: Date| match (day.month(), day.day()) {
        (6, 19) => day.year() >= 2021,
        date => matches!(date, (1, 1) | (7, 4) | (11, 11) | (12, 25)),
    };
    match (day.weekday(), day.month(), day.day()) {
        (Weekday::Monday, 1 | 2, 15..=21)
        | (Weekday::Monday, 5, 25..)
        | (Weekday::Monday, 9, ..=7)
        | (Weekday::Monday, 10, 8..=14) => true,
        (Weekday::Thursday, 11, 22..=28) => true,
        (weekday, ..) => is_fixed(day) || weekday == Weekday::Monday && is_fixed(day - 1.day()),
    }
}

/// Western Easter Sunday: the Sunday after the Paschal full moon of the Gregorian tables.
fn easter(year: i16) -> Date {
    let (golden, century) = (i32::from(year) % 19, i32::from(year) / 100);
    let drift = century - century / 4 - (8 * century + 13) / 25;
    let days_to_full_moon = match (19 * golden + 15 + drift) % 30 {
        29 => 28,
        28 if golden > 10 => 27,
        days => days,
    };
    let full_moon = date(year, 3, 21) + days_to_full_moon.days();
    full_moon + (7 - full_moon.weekday().to_sunday_zero_offset()).days()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closed_weekdays(days: Days, year: i16) -> String {
        let calendar = Calendar { days, ..Calendar::default() };
        let weekdays = date(year, 1, 1)
            .series(1.day())
            .take_while(|day| day.year() == year)
            .filter(|day| day.weekday().to_monday_one_offset() <= 5);
        weekdays
            .filter(|day| !calendar.is_business_day(*day))
            .map(|day| day.strftime("%m-%d ").to_string())
            .collect()
    }

    #[test]
    fn the_calendars_close_on_their_published_days() {
        assert_eq!(
            closed_weekdays(Days::FederalReserve, 2027),
            "01-01 01-18 02-15 05-31 07-05 09-06 10-11 11-11 11-25 "
        );
        assert_eq!(closed_weekdays(Days::Target, 2027), "01-01 03-26 03-29 ");
        assert_eq!(closed_weekdays(Days::Target, 2028), "04-14 04-17 05-01 12-25 12-26 ");
    }

    #[test]
    fn easter_is_right_in_its_extreme_and_its_exceptional_years() {
        let known = [
            (1954, 4, 18),
            (1981, 4, 19),
            (2008, 3, 23),
            (2038, 4, 25),
            (2049, 4, 18),
            (2285, 3, 22),
        ];
        for (year, month, day) in known {
            assert_eq!(easter(year), date(year, month, day));
        }
    }

    #[test]
    fn a_weekend_adds_no_business_day() {
        let days = BusinessDays::new(None, [date(2027, 1, 8)].into_iter());
        let friday = days.number(date(2027, 1, 8));
        let after = [9, 10, 11, 12].map(|day| days.number(date(2027, 1, day)) - friday);
        assert_eq!(after, [1, 1, 1, 2]);
    }
}
