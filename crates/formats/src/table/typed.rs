//! Cells as people write them, to the one spelling of their type.

use std::cell::Cell;
use std::fmt::Write;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use oncebook_core::calendar::check_date;
use oncebook_core::dataset::{Column, Kind, normal_text};
use oncebook_core::number;
use oncebook_core::text::quoted;

use super::dates::{self, ShortYears};
use super::{Convention, amounts};
use crate::fault::Cause;
use crate::{DateOrder, DecimalMark, Malformed, ReadOptions};

/// What programs and people write for no value, in a column that is no text.
const MISSING: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None"];

/// The choices that hold for a whole file.
#[derive(Debug)]
pub(crate) struct Conventions {
    date_order: Convention<DateOrder>,
    decimal_mark: Convention<DecimalMark>,
    short_years: ShortYears,
    has_thousandths: bool,
    /// Whether a number such as `1.234` has been taken to have three decimals.
    assumed_point: Cell<bool>,
    /// How earlier files of its feed were read. If they agree, that settles what this one leaves in doubt.
    usual: Vec<ReadOptions>,
}

#[derive(Debug)]
pub(crate) struct Typed {
    pub kind: Kind,
    column: Column,
    zone: Option<TimeZone>,
    /// Nobody has stated its type.
    is_guessed: bool,
    /// The currency sign that its numbers have had.
    sign: Cell<Option<char>>,
}

impl Conventions {
    pub fn new(options: &ReadOptions, usual: &[ReadOptions], has_thousandths: bool) -> Self {
        Self {
            date_order: Convention::new(options.date_order),
            decimal_mark: Convention::new(options.decimal_mark),
            short_years: ShortYears::default(),
            has_thousandths: has_thousandths
                && usual.iter().all(|way| way.decimal_mark != Some(DecimalMark::Comma)),
            usual: usual.into(),
            assumed_point: Cell::new(false),
        }
    }

    /// Whether a pass has shown how to read cells that were in doubt, so that it must be made again.
    pub fn settle(&mut self) -> bool {
        if self.assumed_point.get() && self.decimal_mark.known() == Some(DecimalMark::Comma) {
            self.decimal_mark.need();
        }
        self.date_order.fall_back_on(self.usual.iter().filter_map(|way| way.date_order));
        self.decimal_mark.fall_back_on(self.usual.iter().filter_map(|way| way.decimal_mark));
        self.date_order.settle() | self.decimal_mark.settle()
    }

    /// What a finished pass has left in doubt.
    pub fn check(&self, options: &ReadOptions) -> Result<(), Malformed> {
        if self.decimal_mark.shown_both_ways.get() && self.assumed_point.get() {
            return Err(Malformed::whole_file(
                "has numbers with a decimal point and numbers with a decimal comma; write them all alike",
            ));
        }
        match options.date_order {
            Some(_) => Ok(()),
            None => super::check_dates(&self.date_order, &self.short_years),
        }
    }

    pub fn understood(&self, options: &ReadOptions) -> ReadOptions {
        ReadOptions {
            date_order: self.date_order.known(),
            decimal_mark: self.decimal_mark.known(),
            ..options.clone()
        }
    }
}

impl Typed {
    pub fn new(kind: Kind, column: &Column, is_guessed: bool) -> Self {
        let zone = column.zone.as_deref().and_then(|zone| TimeZone::get(zone).ok());
        Self { kind, column: column.clone(), zone, is_guessed, sign: Cell::new(None) }
    }

    pub fn is_missing(&self, cell: &str) -> bool {
        self.column.missing.iter().any(|missing| missing == cell)
            || self.kind != Kind::Text && MISSING.contains(&cell)
    }

    /// Adds the cell's one spelling. `is_exact` says that the file holds it as a number.
    #[inline]
    pub fn push(
        &self,
        out: &mut String,
        (cell, is_exact): (&str, bool),
        file: &Conventions,
    ) -> Result<(), Cause> {
        if cell.is_empty() || !self.column.missing.is_empty() && self.is_missing(cell) {
            return Ok(());
        }
        let pushed = match self.kind {
            Kind::Text => push_text(out, cell),
            Kind::Number if self.is_guessed && is_a_code(cell) => Err(format!("{} may be a code, which a number would change; give the column a `type` in the config", quoted(cell)).into()),
            Kind::Number => self.push_number(out, cell, is_exact, file),
            _ => self.push_time(out, cell, file),
        };
        pushed.or_else(|cause| if self.is_missing(cell) { Ok(()) } else { Err(cause) })
    }

    fn unreadable(&self, cell: &str) -> Cause {
        Cause(format!("{} is not {}", quoted(cell), self.kind.example()))
    }

    #[inline]
    fn push_number(
        &self,
        out: &mut String,
        cell: &str,
        is_exact: bool,
        file: &Conventions,
    ) -> Result<(), Cause> {
        let (start, mark) = (out.len(), &file.decimal_mark);
        let may_be_thousands = matches!(cell.trim_start_matches('-').as_bytes(), [b'1'..=b'9', whole @ .., b'.', _, _, _] if whole.len() < 3);
        let is_plain = is_exact
            || match mark.settled {
                Some(settled) => settled == DecimalMark::Point,
                None => !may_be_thousands || file.has_thousandths,
            };
        if is_plain && number::push_normal(out, cell) {
            if !is_exact && may_be_thousands {
                file.assumed_point.set(true);
            } else if !is_exact && cell.contains('.') {
                mark.show(DecimalMark::Point);
            }
        } else {
            self.push_written_number(out, cell, file)?;
        }
        if let Some(factor) = self.column.times {
            let product = number::times(&out.split_off(start), factor);
            out.push_str(
                &product.ok_or_else(|| {
                    format!("{} has too many digits to be multiplied", quoted(cell))
                })?,
            );
        }
        Ok(())
    }

    fn push_written_number(
        &self,
        out: &mut String,
        cell: &str,
        file: &Conventions,
    ) -> Result<(), Cause> {
        let (number, sign) = amounts::read(cell, &file.decimal_mark, false).map_err(|cause| {
            if cause.0 == amounts::unreadable(cell).0 { self.unreadable(cell) } else { cause }
        })?;
        match sign.parse() {
            _ if sign.is_empty() => {}
            Ok(sign @ ('€' | '£' | '$' | '¥')) => {
                if let Some(other) = self.sign.replace(Some(sign)).filter(|other| *other != sign) {
                    return Err(format!("some numbers are in {other} and some in {sign}; give the currency a column of its own").into());
                }
            }
            _ => return Err(self.unreadable(cell)),
        }
        number::push_normal(out, &number.to_string());
        Ok(())
    }

    fn push_time(&self, out: &mut String, cell: &str, file: &Conventions) -> Result<(), Cause> {
        let (day, time, offset) = self.parts(cell, file)?;
        let local = DateTime::from_parts(day, time.unwrap_or_default());
        let _ = match (self.kind, offset, &self.zone) {
            (Kind::Date, None | Some(Offset::UTC), _) if local.time() == Time::midnight() => {
                write!(out, "{day}")
            }
            (Kind::LocalTime, None, _) => write!(out, "{local}"),
            (Kind::Instant, Some(offset), _) => {
                write!(out, "{}", offset.to_timestamp(local).map_err(|_| self.unreadable(cell))?)
            }
            (Kind::Instant, None, Some(zone)) => {
                let instant = zone.to_ambiguous_timestamp(local).unambiguous();
                write!(
                    out,
                    "{}",
                    instant.map_err(|_| format!(
                        "{} is no single moment where the clocks change; give its offset",
                        quoted(cell)
                    ))?
                )
            }
            (Kind::Instant, None, None) => {
                return Err(format!(
                    "{} has no offset; add one, or give the column a `zone` in the config",
                    quoted(cell)
                )
                .into());
            }
            _ => return Err(self.unreadable(cell)),
        };
        Ok(())
    }

    fn parts(
        &self,
        cell: &str,
        file: &Conventions,
    ) -> Result<(Date, Option<Time>, Option<Offset>), Cause> {
        if let Some(format) = &self.column.format {
            let read = || {
                let mut found = BrokenDownTime::parse(format, cell)?;
                if let Some(instant) = found.timestamp() {
                    let utc = Offset::UTC.to_datetime(instant);
                    return Ok((utc.date(), Some(utc.time()), Some(Offset::UTC)));
                }
                if found.to_date().is_err() && found.day().is_none() {
                    found.set_day(Some(1))?;
                }
                let time = found.hour().map(|_| found.to_time()).transpose()?;
                Ok::<_, jiff::Error>((found.to_date()?, time, found.offset()))
            };
            return read().map_err(|_| {
                format!("{} does not fit the format {}", quoted(cell), quoted(format)).into()
            });
        }
        let (day, rest) = split_time(cell);
        let day = match day.parse::<Date>() {
            // Observations may be older than any ledger's.
            Ok(iso) if day.len() == 10 && check_date(iso).is_err() && iso.year() > 0 => iso,
            _ => dates::read(day, &file.date_order, &file.short_years)?,
        };
        if rest.is_empty() {
            return Ok((day, None, None));
        }
        let (time, offset) = time_of_day(rest).ok_or_else(|| self.unreadable(cell))?;
        Ok((day, Some(time), offset))
    }
}

#[inline]
fn push_text(out: &mut String, cell: &str) -> Result<(), Cause> {
    match cell.bytes().any(|byte| matches!(byte, 0 | b'\r' | 0xcc..)) {
        false => out.push_str(cell),
        true if cell.contains('\0') => {
            return Err("the cell holds a NUL character; remove it".into());
        }
        true => out.push_str(&normal_text(cell)),
    }
    Ok(())
}

/// The date, and all from the hour on.
fn split_time(cell: &str) -> (&str, &str) {
    let Some(colon) = cell.find(':') else { return (cell, "") };
    let (day, time) =
        cell.split_at(cell[..colon].trim_end_matches(|letter: char| letter.is_ascii_digit()).len());
    (day.trim_end_matches(['T', 't', ' ', ',']), time)
}

fn time_of_day(text: &str) -> Option<(Time, Option<Offset>)> {
    let text = text.to_ascii_uppercase().replace(' ', "");
    if text.ends_with('M') {
        let mut times = ["%I:%M%p", "%I:%M:%S%p"]
            .iter()
            .filter_map(|format| Time::strptime(format, &text).ok());
        return Some((times.next()?, None));
    }
    let zero = if text.find(':')? == 1 { "0" } else { "" };
    let text = format!(
        "2000-01-01T{zero}{}",
        text.strip_suffix("UTC").map_or(text.clone(), |time| format!("{time}Z"))
    );
    let pieces = Pieces::parse(&text).ok()?;
    Some((pieces.time()?, pieces.to_numeric_offset()))
}

/// Such as a postcode with a leading zero, or a telephone number.
#[inline]
pub(crate) fn is_a_code(cell: &str) -> bool {
    match cell.as_bytes() {
        [b'0', digits @ ..] if !digits.is_empty() => digits.iter().all(u8::is_ascii_digit),
        [b'+', digits @ ..] if digits.len() > 7 => digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// The type that a cell shows by itself, whichever way its file writes dates and decimals.
pub(crate) fn shown_kind(cell: (&str, bool), options: &ReadOptions) -> Kind {
    let reads_as = |kind| {
        let ways = [
            (DateOrder::DayFirst, DecimalMark::Point),
            (DateOrder::MonthFirst, DecimalMark::Comma),
        ];
        ways.into_iter().any(|(order, mark)| {
            let way = ReadOptions {
                date_order: options.date_order.or(Some(order)),
                decimal_mark: Some(mark),
                ..ReadOptions::default()
            };
            Typed::new(kind, &Column::default(), true)
                .push(&mut String::new(), cell, &Conventions::new(&way, &[], true))
                .is_ok()
        })
    };
    // So long a whole number is an id.
    let is_an_id = cell.0.len() > 15 && cell.0.bytes().all(|byte| byte.is_ascii_digit());
    let has_time = cell.0.contains(':');
    // A version such as 1.2.10 is no date.
    let is_long = cell.0.len() >= 8 && !cell.0.bytes().all(|byte| byte.is_ascii_digit());
    let kinds = [
        (Kind::Number, !is_an_id && cell.0.matches('.').count() < 3 || cell.0.contains(',')),
        (Kind::Date, is_long && !has_time),
        (Kind::Instant, has_time),
        (Kind::LocalTime, has_time),
    ];
    kinds
        .into_iter()
        .find(|(kind, could_be)| *could_be && reads_as(*kind))
        .map_or(Kind::Text, |(kind, _)| kind)
}
