//! SWIFT MT940 statements, with or without their envelope.

use std::iter::Peekable;

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::statement::{Details, Format, Line, StatedBalance, Statement, looks_like_iban};
use oncebook_core::text::quoted;
use smallvec::SmallVec;

use super::mt_details::{Information, charges};
use super::{BankFile, first_reference, full_year};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::{joined, numbered_lines, one_line};

/// In free text these are no tags but the minutes of a time that was wrapped, as in `16` `:20:37`.
const MINUTE_LIKE: &[&str] = &["20", "21", "25", "28"];

pub(super) struct Field<'a> {
    pub line: u64,
    pub tag: &'a str,
    pub first: &'a str,
    continued: SmallVec<[&'a str; 8]>,
}

/// A statement from its `:20:` up to its closing balance.
#[derive(Default)]
struct Draft<'a> {
    began: u64,
    account: &'a str,
    number: &'a str,
    opening: Option<(Currency, StatedBalance)>,
    lines: Vec<Line>,
    /// Its lines cannot be judged once its start was faulty.
    spoiled: bool,
}

pub(super) fn recognises(head: &str) -> bool {
    let has = |wanted: &[&str]| {
        numbered_lines(head)
            .any(|(_, line)| tagged(line).is_some_and(|(tag, _)| wanted.contains(&tag)))
    };
    has(&["25", "25P"]) && has(&["60F", "60M", "61", "34F"])
}

fn tagged(line: &str) -> Option<(&str, &str)> {
    let line = match line.as_bytes().first()? {
        b':' => line,
        b'{' | b'-' => line.split_once("{4:")?.1,
        ..b' ' | 0xef => {
            line.trim_start_matches(|letter: char| letter.is_control() || letter == '\u{feff}')
        }
        _ => return None,
    };
    let length = match line.as_bytes() {
        [b':', _, _, b':', ..] => 2,
        [b':', _, _, _, b':', ..] => 3,
        _ => return None,
    };
    let tag = line.get(1..=length)?;
    let is_known = matches!(
        tag,
        "61" | "86"
            | "20"
            | "21"
            | "25"
            | "25P"
            | "28"
            | "28C"
            | "60F"
            | "60M"
            | "62F"
            | "62M"
            | "64"
            | "65"
            | "NS"
            | "13D"
            | "34F"
            | "90C"
            | "90D"
    );
    is_known.then(|| (tag, &line[length + 2..]))
}

pub(super) fn fields(text: &str) -> impl Iterator<Item = Field<'_>> {
    let mut lines =
        numbered_lines(text).map(|(number, line)| (number, line, tagged(line))).peekable();
    let (mut among_lines, mut has_balances) = (false, false);
    // A statement's lines end at its closing balance, but a report's may run into the next report.
    let has_seconds = |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count() == 2;
    std::iter::from_fn(move || {
        let (line, (tag, first)) = lines.find_map(|(number, _, tagged)| Some((number, tagged?)))?;
        has_balances |= tag.starts_with("60");
        among_lines = tag == "61" || among_lines && matches!(tag, "86" | "NS");
        let mut continued = SmallVec::new();
        while let Some((_, line, _)) = lines.next_if(|(.., tagged)| {
            tagged.is_none_or(|(tag, rest)| {
                among_lines && MINUTE_LIKE.contains(&tag) && (has_balances || has_seconds(rest))
            })
        }) {
            // An interim report can end with a line, and then only this mark tells.
            let ends_message = line
                .strip_prefix('-')
                .is_some_and(|rest| rest.trim_end().is_empty() || rest.starts_with('}'));
            among_lines &= !ends_message;
            continued.extend((!ends_message).then_some(line));
        }
        Some(Field { line, tag, first, continued })
    })
}

pub(super) fn read(text: &str) -> Result<BankFile, Malformed> {
    const CUT_OFF: &str =
        "the statement that starts here has no closing balance (:62F:); export it again";
    let (mut file, mut faults) = (BankFile::new(Format::Mt940), Malformed::default());
    let mut open: Option<Draft<'_>> = None;
    let mut fields = fields(text).peekable();
    while let Some(field) = fields.next() {
        if matches!(field.tag, "34F" | "90C" | "90D") {
            return Err(Malformed::whole_file(
                "has an interim report (MT942) among its statements; export them apart",
            ));
        }
        let starts_anew = matches!(field.tag, "20" | "25" | "25P" | "60F" | "60M");
        if let Some(unclosed) = open.take_if(|draft| starts_anew && draft.opening.is_some()) {
            faults.add(unclosed.began, CUT_OFF);
        }
        if !starts_anew && !matches!(field.tag, "28" | "28C" | "61" | "62F" | "62M") {
            continue;
        }
        let draft = open.get_or_insert_with(|| Draft { began: field.line, ..Draft::default() });
        match (field.tag, draft.opening) {
            ("25" | "25P", _) => draft.account = field.first.trim(),
            ("28" | "28C", _) => draft.number = field.first.trim(),
            ("60F" | "60M", _) => {
                draft.opening = faults.note(field.line, balance(field.first));
                draft.spoiled = draft.opening.is_none();
            }
            ("61", Some((currency, _))) => {
                draft
                    .lines
                    .extend(faults.note(field.line, movement(&field, &mut fields, currency)));
            }
            ("62F" | "62M", Some(opening)) => {
                if let Some(closing) = faults.note(field.line, balance(field.first)) {
                    std::mem::take(draft).close(field.line, opening, closing, &mut file);
                }
                open = None;
            }
            ("61" | "62F" | "62M", None) => {
                if !std::mem::replace(&mut draft.spoiled, true) {
                    faults.add(field.line, "no opening balance (:60F:) comes before this line; export the statement again");
                }
                open.take_if(|_| field.tag != "61");
            }
            _ => {}
        }
    }
    if let Some(unclosed) = open {
        faults.add(unclosed.began, CUT_OFF);
    }
    faults.or(file)
}

impl Draft<'_> {
    fn close(
        self,
        line: u64,
        (currency, opening): (Currency, StatedBalance),
        closing: (Currency, StatedBalance),
        file: &mut BankFile,
    ) {
        if closing.0 != currency {
            file.fail_control(
                line,
                format!("the statement opens in {currency} and closes in {}", closing.0),
            );
        }
        let (number, opening, closing) = (one_line(self.number), Some(opening), Some(closing.1));
        let empty = Statement::new(Format::Mt940, self.account, currency);
        file.add(line, Statement { number, opening, closing, lines: self.lines, ..empty });
    }
}

/// `C270104EUR1234,56`
fn balance(field: &str) -> Result<(Currency, StatedBalance), Cause> {
    let parts = (|| {
        let (mark, rest) = field.trim().split_at_checked(1)?;
        let (day, rest) = rest.split_at_checked(6)?;
        let (code, rest) = rest.split_at_checked(3)?;
        let (size, rest) = amount(rest.trim_start())?;
        let signed = if mark == "D" { -size } else { size };
        (matches!(mark, "C" | "D") && (rest.is_empty() || rest.starts_with('-'))).then_some((
            date(day)?,
            code,
            signed,
        ))
    })();
    let (on, code, amount) = parts.ok_or_else(|| {
        format!(
            "{} is not a balance like C270104EUR1234,56; export the statement again",
            quoted(field)
        )
    })?;
    // The format is older than the euro, and so are some archives.
    let is_retired = ["ATS", "DEM", "FIM", "FRF", "IEP", "NLG"].contains(&code);
    let retired =
        CurrencyCode::new(code).filter(|_| is_retired).and_then(|code| Currency::new(code, 2));
    let currency = retired.map_or_else(|| code.parse(), Ok)?;
    Ok((currency, StatedBalance { on, amount_minor: currency.to_minor(amount)? }))
}

/// `2701040104DR12,50NTRFINV-7//BANKREF`: value date, entry date, mark, funds code, amount, type,
/// the customer's reference and the bank's.
pub(super) fn movement<'a>(
    field: &Field<'a>,
    following: &mut Peekable<impl Iterator<Item = Field<'a>>>,
    currency: Currency,
) -> Result<Line, Cause> {
    let mut notes = SmallVec::<[&str; 8]>::new();
    while let Some(note) = following.next_if(|next| matches!(next.tag, "86" | "NS")) {
        notes.push(note.first);
        notes.extend(note.continued);
    }
    let parts = (|| {
        let (value_on, rest) = field.first.trim().split_at_checked(6)?;
        let value_on = date(value_on)?;
        let (booked_on, rest) = match rest.starts_with(|letter: char| letter.is_ascii_digit()) {
            true => (nearest_date(rest.get(..4)?, value_on)?, &rest[4..]),
            false => (value_on, rest.trim_start()),
        };
        // The reversal of a credit takes money out.
        let marks =
            [("RC", true), ("RD", false), ("C", false), ("D", true), ("EC", false), ("ED", true)];
        let is_reversal = rest.starts_with('R');
        let (rest, is_out) =
            marks.iter().find_map(|(mark, is_out)| Some((rest.strip_prefix(mark)?, *is_out)))?;
        let (size, rest) =
            amount(rest.strip_prefix(|funds: char| funds.is_ascii_uppercase()).unwrap_or(rest))?;
        let typed = rest.trim_start();
        // A few banks leave the type out.
        let references =
            if typed.starts_with("//") { typed } else { typed.get(4..).unwrap_or_default() };
        let has_type = typed.starts_with(|letter: char| letter.is_ascii_uppercase())
            || typed.starts_with("//");
        has_type.then_some((
            value_on,
            booked_on,
            if is_out { -size } else { size },
            is_reversal,
            references,
        ))
    })();
    let (value_on, booked_on, amount, is_reversal, references) = parts.ok_or_else(|| {
        format!(
            "{} is not a line like 2701040104D12,50NTRFNONREF; export the statement again",
            quoted(field.first)
        )
    })?;
    let split = |text: &'a str, byte: u8| {
        let at = text.as_bytes().windows(2).position(|pair| pair == [byte, byte]);
        at.map_or((text, ""), |at| (&text[..at], &text[at + 2..]))
    };
    let (ours, banks) = split(references, b'/');
    // Some banks pad the reference to its 16 places and go on with a name.
    let (ours, _) = split(ours.trim(), b' ');
    let Information { mut line, mut details } = Information::read(&notes, currency);
    // These words only point into the details, one character is filler, and an IBAN here is the
    // other party's.
    let is_pointer = ["EREF", "KREF", "MARF", "PREF"].contains(&ours.trim_end_matches('+'));
    if looks_like_iban(ours) && line.counterparty_account.is_empty() {
        line.counterparty_account = ours.into();
    }
    if line.reference.is_empty() && !is_pointer && ours.len() > 1 && !looks_like_iban(ours) {
        line.reference = first_reference([ours]);
    }
    if notes.is_empty() {
        line.description = joined(field.continued.iter().copied());
    }
    details.charges =
        field.continued.iter().find_map(|text| charges(text, currency)).or(details.charges);
    Ok(Line {
        file_line: field.line,
        booked_on,
        value_on: Some(value_on),
        amount_minor: currency.to_minor(amount)?,
        is_reversal,
        bank_reference: first_reference([banks]),
        details: Details::boxed(details),
        ..line
    })
}

/// The amount at the start of `text`, and what follows it. A few banks write a point for the comma.
pub(super) fn amount(text: &str) -> Option<(Decimal, &str)> {
    let is_mark = |byte| matches!(byte, b',' | b'.');
    let end = text
        .bytes()
        .position(|byte| !byte.is_ascii_digit() && !is_mark(byte))
        .unwrap_or(text.len());
    let (whole, fraction) = match text[..end].bytes().position(is_mark) {
        Some(comma) => (&text[..comma], &text[comma + 1..end]),
        None => (&text[..end], ""),
    };
    Some((Decimal::from_digits(whole, fraction)?, &text[end..]))
}

fn date(yymmdd: &str) -> Option<Date> {
    let (year, rest) = yymmdd.split_at_checked(2)?;
    day_in(full_year(year.parse::<u8>().ok()?.into()), rest)
}

/// The entry date has no year, and may lie across New Year from the value date.
fn nearest_date(mmdd: &str, value_on: Date) -> Option<Date> {
    if let Some(near) =
        day_in(value_on.year(), mmdd).filter(|day| day.month().abs_diff(value_on.month()) < 5)
    {
        return Some(near);
    }
    let candidates = (-1..=1).filter_map(|years| day_in(value_on.year() + years, mmdd));
    candidates.min_by_key(|day| day.duration_since(value_on).abs())
}

/// Banks that count 30 days in every month write 30 February for its last day.
fn day_in(year: i16, mmdd: &str) -> Option<Date> {
    let (month, day) = mmdd.split_at_checked(2)?;
    let (first, day): (Date, i8) =
        (Date::new(year, month.parse().ok()?, 1).ok()?, day.parse().ok()?);
    Date::new(year, first.month(), if day <= 31 { day.min(first.days_in_month()) } else { day })
        .ok()
}
