//! BAI2 balance reports. A file holds groups, a group accounts, and each has a trailer of totals.

use std::collections::HashMap;

use jiff::civil::Date;
use oncebook_core::money::Currency;
use oncebook_core::statement::{Line, Statement, tidy_bank_account};
use oncebook_core::text::{Text, quoted};

use super::{BankFile, Format, first_reference, short_date};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::{numbered_lines, one_line};

const CONTINUATION: &str = "88";

/// The fields of a record and its continuations. The break between two pieces ends a field.
struct Fields<'a, 'p> {
    current: Option<&'a str>,
    later: std::slice::Iter<'p, &'a str>,
}

/// What a trailer must state.
#[derive(Clone, Copy, Default)]
struct Tally {
    sum: i128,
    members: i128,
    records: i128,
}

struct Reader {
    file: BankFile,
    /// For the file, its open group and that group's open account.
    open: Vec<Tally>,
    group: Option<(Date, Currency)>,
    /// An account can come in several parts, whose lines are all its own, however alike.
    statement_of: HashMap<(Text, Currency, Date), usize>,
    open_statement: usize,
}

pub(super) fn recognises(head: &str) -> bool {
    let mut records = records(head).map(|(_, code, _)| code).filter(|code| *code != CONTINUATION);
    head.trim_start().starts_with("01,") && matches!(records.nth(1), Some("02" | "99"))
}

fn coded(text: &str) -> Option<(&str, &str)> {
    let (code, rest) = text.trim_start().split_at_checked(2)?;
    matches!(code, "01" | "02" | "03" | "16" | "49" | "88" | "98" | "99")
        .then_some((code, rest.strip_prefix(',')?))
}

/// Each physical record's line, code and content. Text that ran on to a new line has no code.
fn records(text: &str) -> impl Iterator<Item = (u64, &str, &str)> {
    let has_line_breaks = text.trim().contains(['\n', '\r']);
    numbered_lines(text).flat_map(move |(number, line)| {
        let mut rest = Some(line.trim_end_matches([' ', '\u{1a}'])).filter(|line| !line.is_empty());
        std::iter::from_fn(move || {
            let whole = rest.take()?;
            let (code, content) = coded(whole).unwrap_or(("", whole));
            // Text can hold a slash, even before digits, so there a space must follow one that ends it.
            let may_be_text = has_line_breaks && matches!(code, "16" | CONTINUATION | "");
            let end = content.match_indices('/').map(|(at, _)| at).find(|at| {
                let next = &content[at + 1..];
                coded(next).is_some() && (!may_be_text || next.starts_with(' '))
            });
            rest = end.map(|end| &content[end + 1..]);
            let content =
                end.map_or(content.strip_suffix('/').unwrap_or(content), |end| &content[..end]);
            Some((number, code, content))
        })
    })
}

pub(super) fn read(text: &str) -> Result<BankFile, Malformed> {
    let mut reader = Reader {
        file: BankFile::new(Format::Bai2),
        open: Vec::new(),
        group: None,
        statement_of: HashMap::new(),
        open_statement: 0,
    };
    let (mut records, mut pieces) = (records(text).peekable(), Vec::new());
    while let Some((line, code, first)) = records.next() {
        pieces.clear();
        let mut count = 1;
        while let Some((_, code, piece)) =
            records.next_if(|(_, next, _)| *next == CONTINUATION || next.is_empty() && code == "16")
        {
            count += i128::from(code == CONTINUATION);
            pieces.push(piece);
        }
        let fields = Fields { current: Some(first), later: pieces.iter() };
        reader.take(line, code, count, fields).map_err(|cause| Malformed::at(line, cause))?;
    }
    if !reader.open.is_empty() {
        return Err(Malformed::whole_file(
            "is cut off before its last trailer (99); export it again",
        ));
    }
    Ok(reader.file)
}

impl Reader {
    fn take(
        &mut self,
        line: u64,
        code: &str,
        records: i128,
        mut fields: Fields<'_, '_>,
    ) -> Result<(), Cause> {
        match (code, self.open.len()) {
            ("01", 0) | ("02", 1) | ("03", 2) => {
                self.open.last_mut().into_iter().for_each(|outer| outer.members += 1);
                self.open.push(Tally::default());
            }
            ("16" | "49", 3) | ("98", 2) | ("99", 1) => {}
            _ => return Err("the record is unknown or out of place; export the file again".into()),
        }
        self.open.iter_mut().for_each(|tally| tally.records += records);
        let sum = match code {
            "01" => {
                self.statement_of.clear();
                0
            }
            "02" => self.open_group(&mut fields).map(|()| 0)?,
            "03" => self.open_account(&mut fields)?,
            "16" => self.add_line(line, fields)?,
            _ => return self.close(line, code, &mut fields),
        };
        self.open.iter_mut().for_each(|tally| tally.sum += sum);
        Ok(())
    }

    fn open_group(&mut self, fields: &mut Fields<'_, '_>) -> Result<(), Cause> {
        let [_, _, status, day, _, currency, modifier] = std::array::from_fn(|_| fields.text());
        if !matches!(status, "1" | "") {
            self.file.hinder(
                "it is marked as a deletion, a correction or a test; export the day's report anew",
            );
        }
        if matches!(modifier, "1" | "3") {
            self.file.hinder("it is an interim report, which the final one repeats; import that");
        }
        self.group =
            Some((date(day)?, if currency.is_empty() { "USD" } else { currency }.parse()?));
        Ok(())
    }

    /// Gives the sum of its balances and summaries. The details need not add up to those.
    fn open_account(&mut self, fields: &mut Fields<'_, '_>) -> Result<i128, Cause> {
        let (account, (day, of_group)) =
            (one_line(fields.text()), self.group.expect("a group is open"));
        let currency = match fields.text() {
            "" => of_group,
            own => own.parse()?,
        };
        let (account, statements) =
            (tidy_bank_account(&account, currency), &mut self.file.statements);
        self.open_statement =
            *self.statement_of.entry((account.clone(), currency, day)).or_insert_with(|| {
                statements.push(Statement::empty(account, currency));
                statements.len() - 1
            });
        let mut sum = 0;
        while fields.next().is_some() {
            sum += i128::from(fields.number()?);
            fields.number().and_then(|_| fields.funds())?;
        }
        Ok(sum)
    }

    fn add_line(&mut self, file_line: u64, mut fields: Fields<'_, '_>) -> Result<i128, Cause> {
        let (type_code, amount) = (fields.number()?, fields.number()?);
        let amount_minor = match type_code {
            100..=399 | 920..=959 => amount,
            400..=699 | 960..=999 => -amount,
            // It only carries text.
            890 => return Ok(amount.into()),
            _ => return Err(format!("the type code {type_code} is neither a credit nor a debit; export the cash accounts alone").into()),
        };
        let line = Line {
            file_line,
            booked_on: self.group.expect("a group is open").0,
            amount_minor,
            value_on: fields.funds()?,
            bank_reference: first_reference([fields.text()]),
            reference: first_reference([fields.text()]),
            description: fields.rest(),
            ..Line::default()
        };
        self.file.statements[self.open_statement].lines.push(line);
        Ok(amount.into())
    }

    fn close(&mut self, line: u64, code: &str, fields: &mut Fields<'_, '_>) -> Result<(), Cause> {
        let Tally { sum, members, records } = self.open.pop().expect("its header came before");
        let members = (code != "49").then_some(("count of accounts or groups", members));
        for (what, computed) in
            [("total", sum)].into_iter().chain(members).chain([("count of records", records)])
        {
            self.file.control(line, what, i128::from(fields.number()?), computed);
        }
        Ok(())
    }
}

impl<'a> Iterator for Fields<'a, '_> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let piece = self.current.take().or_else(|| self.later.next().copied())?;
        let (field, rest) = piece.split_once(',').unzip();
        self.current = rest;
        Some(field.unwrap_or(piece).trim())
    }
}

impl<'a> Fields<'a, '_> {
    /// A field that is left out is empty.
    fn text(&mut self) -> &'a str {
        self.next().unwrap_or_default()
    }

    fn number(&mut self) -> Result<i64, Cause> {
        let text = self.text();
        let number = if text.is_empty() {
            Some(0)
        } else {
            text.parse().ok().filter(|number| *number != i64::MIN)
        };
        number.ok_or_else(|| {
            format!("{} is not a number; export the file again", quoted(text)).into()
        })
    }

    /// Passes the funds type and the fields that it brings, and gives its value date.
    fn funds(&mut self) -> Result<Option<Date>, Cause> {
        let (value_on, further) = match self.text() {
            "" | "Z" | "0" | "1" | "2" => (None, 0),
            "V" => (Some(date(self.text())?), 1),
            "S" => (None, 3),
            "D" => (None, usize::try_from(self.number()?).unwrap_or(0).saturating_mul(2)),
            other => {
                return Err(
                    format!("{} is no funds type; export the file again", quoted(other)).into()
                );
            }
        };
        self.take(further).for_each(drop);
        Ok(value_on)
    }

    /// Text runs to the end of the record, commas and all.
    fn rest(self) -> Text {
        one_line(&self.current.into_iter().chain(self.later.copied()).collect::<Vec<_>>().join(" "))
    }
}

fn date(text: &str) -> Result<Date, Cause> {
    short_date(text)
        .ok_or_else(|| format!("{} is not a date; export the file again", quoted(text)).into())
}
