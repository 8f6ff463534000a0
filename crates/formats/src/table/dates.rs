//! Dates as people spell them. A time after the date is dropped: the day is the one written.

use std::cell::Cell;

use jiff::civil::Date;
use oncebook_core::calendar::check_date;
use oncebook_core::text::quoted;

use super::Convention;
use crate::DateOrder;
use crate::fault::Cause;

/// How month names begin in English, German, French, Spanish, Portuguese, Italian and Dutch.
const MONTHS: [&str; 12] = [
    "jan jän ene gen",
    "feb fév fev",
    "mar mär mrz maa mrt",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aoû aou ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez déc dic",
];

/// Watches dates such as 27/01/04: the first and the last part of the first one, and whether each has varied.
#[derive(Debug, Default)]
pub(super) struct ShortYears(Cell<Option<([i8; 2], [bool; 2])>>);

impl ShortYears {
    fn note(&self, ends: [i8; 2]) {
        let (first, varied) = self.0.get().unwrap_or((ends, [false; 2]));
        self.0.set(Some((first, [0, 1].map(|at| varied[at] || first[at] != ends[at]))));
    }

    /// A table seldom has one day of the month in several years.
    pub fn may_come_first(&self) -> bool {
        self.0.get().is_some_and(|(_, varied)| varied == [false, true])
    }
}

#[inline(always)]
pub(super) fn read(
    cell: &str,
    order: &Convention<DateOrder>,
    short_years: &ShortYears,
) -> Result<Date, Cause> {
    let pair = |tens: u8, ones: u8| {
        let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
        (tens < 10 && ones < 10).then(|| (tens * 10 + ones) as i8)
    };
    if let &[a, b, c, d, b'-', e, f, b'-', g, h] = cell.as_bytes()
        && let (Some(century @ 19..=29), Some(year), Some(month), Some(day)) =
            (pair(a, b), pair(c, d), pair(e, f), pair(g, h))
        && let Ok(date) = Date::new(i16::from(century) * 100 + i16::from(year), month, day)
    {
        return Ok(date);
    }
    read_any(cell, order, short_years)
}

fn read_any(
    cell: &str,
    order: &Convention<DateOrder>,
    short_years: &ShortYears,
) -> Result<Date, Cause> {
    if cell.len() == 5 && cell.starts_with(['3', '4', '5']) && cell.parse::<u16>().is_ok() {
        return Err(format!(
            "{} may be a spreadsheet's number for a day; format the column as dates and save again",
            quoted(cell)
        )
        .into());
    }
    let unreadable = || Cause(format!("{} is not a date; write it as 2027-01-31", quoted(cell)));
    let (parts, dotted) = split(cell).ok_or_else(unreadable)?;
    let number = |part: &str| part.parse::<i8>().ok();
    let (year, month, day) = match parts {
        [year, month, day]
            if (year.len() == 4 || order.settled == Some(DateOrder::YearFirst))
                && !is_word(year) =>
        {
            (year, month_number(month), number(day))
        }
        [month, day, year] if is_word(month) => (year, month_number(month), number(day)),
        [day, month, year] if is_word(month) => (year, month_number(month), number(day)),
        [first, second, year] => {
            // With dashes, two digits at each end leave even the place of the year in doubt.
            let year_is_last =
                year.len() == 4 || dotted || cell.contains('/') || order.settled.is_some();
            let both = number(first).zip(number(second)).filter(|_| year_is_last);
            let (first, second) = both.ok_or_else(unreadable)?;
            if let Some(year) = number(year).filter(|_| year.len() == 2 && !dotted) {
                short_years.note([first, year]);
            }
            match which_is_the_day(first, second, dotted, order) {
                Some(DateOrder::DayFirst) => (year, Some(second), Some(first)),
                Some(DateOrder::MonthFirst) => (year, Some(first), Some(second)),
                Some(DateOrder::YearFirst) | None => {
                    let remedy = "pass --date-order dmy or --date-order mdy";
                    return Err(format!(
                        "{} may have the day or the month first; {remedy}",
                        quoted(cell)
                    )
                    .into());
                }
            }
        }
    };
    let year = match (year.len(), year.parse::<i16>()) {
        (4, Ok(year)) => Some(year),
        (2, Ok(year)) => Some(crate::statements::full_year(year)),
        _ => None,
    };
    let date = (|| Date::new(year?, month?, day?).ok())().ok_or_else(unreadable)?;
    Ok(check_date(date)?)
}

fn which_is_the_day(
    first: i8,
    second: i8,
    dotted: bool,
    order: &Convention<DateOrder>,
) -> Option<DateOrder> {
    let shown = match (first, second) {
        _ if order.settled.is_some() => return order.settled,
        // Nobody writes the month first with dots.
        _ if dotted => return Some(DateOrder::DayFirst),
        (13.., ..=12) => DateOrder::DayFirst,
        (..=12, 13..) => DateOrder::MonthFirst,
        (..=12, ..=12) if first != second => return order.need(),
        _ => return Some(DateOrder::DayFirst),
    };
    order.show(shown);
    Some(shown)
}

/// The three parts of a date, and whether a dot follows the first.
fn split(cell: &str) -> Option<([&str; 3], bool)> {
    let digits = cell.bytes().take_while(u8::is_ascii_digit).count();
    if digits == 8 || digits == 14 {
        let timed = digits == 14 || is_time(&cell[8..]);
        return timed.then(|| ([&cell[..4], &cell[4..6], &cell[6..8]], false));
    }
    let (mut parts, mut rest) = ([""; 3], cell);
    for part in &mut parts {
        rest = rest.trim_start_matches(['-', '/', '.', ',', ' ', '\u{a0}']);
        let is_alike = if is_word(rest) {
            char::is_alphabetic
        } else {
            |letter: char| letter.is_ascii_digit()
        };
        (*part, rest) = rest.split_at(rest.find(|letter| !is_alike(letter)).unwrap_or(rest.len()));
    }
    is_time(rest).then(|| (parts, cell[digits..].starts_with('.')))
}

/// Whether `rest` is nothing, or starts as a time of day does.
fn is_time(rest: &str) -> bool {
    let time = rest.trim_start_matches(['T', ' ', ',']);
    let after_hour = time.trim_start_matches(|letter: char| letter.is_ascii_digit());
    rest.is_empty()
        || time.len() < rest.len() && after_hour.len() < time.len() && after_hour.starts_with(':')
}

fn is_word(part: &str) -> bool {
    part.starts_with(char::is_alphabetic)
}

pub(super) fn month_number(part: &str) -> Option<i8> {
    if !is_word(part) {
        return part.parse().ok();
    }
    let name = part.to_lowercase();
    MONTHS
        .iter()
        .zip(1..)
        .find(|(starts, _)| starts.split(' ').any(|start| name.starts_with(start)))
        .map(|(_, number)| number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unaided(cell: &str) -> Option<String> {
        read(cell, &Convention::new(None), &ShortYears::default()).ok().map(|day| day.to_string())
    }

    #[test]
    fn the_usual_spellings_give_one_date() {
        let spellings = "2027-03-14|2027/3/14|20270314|14.03.2027|14.3.27|14/03/2027|3/14/2027|14-03-2027|\
            14 Mar 2027|14-Mar-27|March 14, 2027|14. März 2027|2027-03-14T23:30:00-05:00|14/03/2027 9:15";
        for cell in spellings.split('|') {
            assert_eq!(unaided(cell).as_deref(), Some("2027-03-14"), "{cell}");
        }
    }

    #[test]
    fn a_doubtful_or_impossible_date_is_refused() {
        for cell in [
            "03/04/2027",
            "27-03-14",
            "2027-02-30",
            "46460",
            "0227-03-14",
            "2027-03-14x",
            "é",
            "2027-03",
        ] {
            assert_eq!(unaided(cell), None, "{cell}");
        }
    }
}
