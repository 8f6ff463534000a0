//! SWIFT MT940 statements, with or without their envelope.

use std::iter::Peekable;

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::statement::{
    Line, StatedBalance, Statement, looks_like_iban, tidy_bank_account,
};
use oncebook_core::text::{Text, quoted};

use super::mt_details::Details;
use super::{BankFile, Format, first_reference, full_year};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::{numbered_lines, one_line};

const TAGS: &[&str] = &[
    "20", "21", "25", "25P", "28", "28C", "60F", "60M", "61", "86", "62F", "62M", "64", "65", "NS",
    "13D", "34F", "90C", "90D",
];

/// In free text these are no tags but the minutes of a time that was wrapped, as in `16` `:20:37`.
const MINUTE_LIKE: &[&str] = &["20", "21", "25", "28"];

pub(super) struct Field<'a> {
    pub line: u64,
    pub tag: &'a str,
    pub first: &'a str,
    continued: Vec<&'a str>,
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
    let line = line.trim_start_matches(|letter: char| letter.is_control() || letter == '\u{feff}');
    let line = if line.starts_with(['{', '-']) { line.split_once("{4:")?.1 } else { line };
    line.strip_prefix(':')?.split_once(':').filter(|(tag, _)| TAGS.contains(tag))
}

pub(super) fn fields(text: &str) -> impl Iterator<Item = Field<'_>> {
    let mut lines = numbered_lines(text).peekable();
    let mut among_lines = false;
    std::iter::from_fn(move || {
        let (line, (tag, first)) =
            lines.find_map(|(number, line)| Some((number, tagged(line)?)))?;
        among_lines = tag == "61" || among_lines && matches!(tag, "86" | "NS");
        let mut continued = Vec::new();
        while let Some((_, line)) = lines.next_if(|(_, line)| {
            tagged(line).is_none_or(|(tag, _)| among_lines && MINUTE_LIKE.contains(&tag))
        }) {
            // An interim report can end with a line, and then only this mark tells.
            let ends_message = line.trim_end() == "-" || line.starts_with("-}");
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
        let (bank_account, number) =
            (tidy_bank_account(&one_line(self.account), currency), one_line(self.number));
        let (opening, closing) = (Some(opening), Some(closing.1));
        file.add(
            line,
            Statement { bank_account, currency, number, opening, closing, lines: self.lines },
        );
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
    let currency: Currency = code.parse()?;
    Ok((currency, StatedBalance { on, amount_minor: currency.to_minor(amount)? }))
}

/// `2701040104DR12,50NTRFINV-7//BANKREF`: value date, entry date, mark, funds code, amount, type,
/// the customer's reference and the bank's.
pub(super) fn movement<'a>(
    field: &Field<'a>,
    following: &mut Peekable<impl Iterator<Item = Field<'a>>>,
    currency: Currency,
) -> Result<Line, Cause> {
    let mut notes = Vec::new();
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
        let marks = [("RC", true), ("RD", false), ("C", false), ("D", true)];
        let (rest, is_out) =
            marks.iter().find_map(|(mark, is_out)| Some((rest.strip_prefix(mark)?, *is_out)))?;
        let (size, rest) =
            amount(rest.strip_prefix(|funds: char| funds.is_ascii_uppercase()).unwrap_or(rest))?;
        let typed = rest.trim_start();
        let references = typed.get(4..).unwrap_or_default();
        let has_type = typed.starts_with(|letter: char| letter.is_ascii_uppercase());
        has_type.then_some((value_on, booked_on, if is_out { -size } else { size }, references))
    })();
    let (value_on, booked_on, amount, references) = parts.ok_or_else(|| {
        format!(
            "{} is not a line like 2701040104D12,50NTRFNONREF; export the statement again",
            quoted(field.first)
        )
    })?;
    let (ours, banks) = references.split_once("//").unwrap_or((references, ""));
    // Some banks pad the reference to its 16 places and go on with a name.
    let ours = ours.trim().split("  ").next().unwrap_or_default();
    let mut details = Details::read(&notes);
    // These words only point into the details, one character is filler, and an IBAN here is the
    // other party's.
    let is_pointer = ["EREF", "KREF", "MARF", "PREF"].contains(&ours.trim_end_matches('+'));
    if looks_like_iban(ours) && details.counterparty_account.is_empty() {
        details.counterparty_account = ours.into();
    }
    let ours = if is_pointer || ours.len() < 2 || looks_like_iban(ours) { "" } else { ours };
    let description: Text =
        if notes.is_empty() { one_line(&field.continued.join(" ")) } else { details.description };
    Ok(Line {
        file_line: field.line,
        booked_on,
        value_on: Some(value_on),
        amount_minor: currency.to_minor(amount)?,
        reference: first_reference([details.reference.as_str(), ours]),
        bank_reference: first_reference([banks]),
        counterparty: details.counterparty,
        counterparty_account: details.counterparty_account,
        description,
    })
}

/// The amount at the start of `text`, and what follows it.
pub(super) fn amount(text: &str) -> Option<(Decimal, &str)> {
    let end =
        text.find(|letter: char| !letter.is_ascii_digit() && letter != ',').unwrap_or(text.len());
    let (whole, fraction) = text[..end].split_once(',').unwrap_or((&text[..end], ""));
    Some((Decimal::from_digits(whole, fraction)?, &text[end..]))
}

fn date(yymmdd: &str) -> Option<Date> {
    let (year, rest) = yymmdd.split_at_checked(2)?;
    day_in(full_year(year.parse::<u8>().ok()?.into()), rest)
}

/// The entry date has no year, and may lie across New Year from the value date.
fn nearest_date(mmdd: &str, value_on: Date) -> Option<Date> {
    let candidates = (-1..=1).filter_map(|years| day_in(value_on.year() + years, mmdd));
    candidates.min_by_key(|day| day.duration_since(value_on).abs())
}

/// Banks that count 30 days in every month write 30 February for its last day.
fn day_in(year: i16, mmdd: &str) -> Option<Date> {
    let (month, day) = mmdd.split_at_checked(2)?;
    let (first, day): (Date, i8) =
        (Date::new(year, month.parse().ok()?, 1).ok()?, day.parse().ok()?);
    first.with().day(if day <= 30 { day.min(first.days_in_month()) } else { day }).build().ok()
}
