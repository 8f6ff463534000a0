//! Dates that a book accepts, and distances in business days.

use jiff::civil::{Date, date};

use crate::refusal::{Code, Refusal};

pub const FIRST_DATE: Date = date(1900, 1, 1);
pub const LAST_DATE: Date = date(2999, 12, 31);

/// Refuses a date that can only be a typing error, such as one in the year 226.
pub fn check_date(day: Date) -> Result<Date, Refusal> {
    if (FIRST_DATE..=LAST_DATE).contains(&day) {
        return Ok(day);
    }
    Err(Code::Invalid.because(format!("{day} is not between 1900 and 2999; correct the year")))
}

/// Numbers the days from Monday to Friday consecutively. A weekend counts as the Monday after it,
/// the first day on which a bank could book it.
pub fn business_day_number(day: Date) -> i64 {
    // The first date is a Monday.
    let days = day.duration_since(FIRST_DATE).as_hours() / 24;
    days.div_euclid(7) * 5 + days.rem_euclid(7).min(5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weekend_adds_no_business_day() {
        let friday = business_day_number(date(2027, 1, 8));
        let after = [9, 10, 11, 12].map(|day| business_day_number(date(2027, 1, day)) - friday);
        assert_eq!(after, [1, 1, 1, 2]);
    }
}
