//! BAI2 balance reports. A file holds groups, a group accounts, and each has a trailer of totals.

use std::collections::HashMap;

use jiff::civil::Date;
use oncebook_core::money::Currency;
use oncebook_core::statement::{Format, Line, StatedBalance, Statement};
use oncebook_core::text::{Text, quoted};

use super::{BankFile, first_reference, short_date};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::{joined, numbered_lines};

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
    /// The open group's day, and a statement with what else the group says.
    group: Option<(Date, Statement)>,
    /// The opening and the closing ledger balance of each statement.
    balances: Vec<[Option<StatedBalance>; 2]>,
    /// An account can come in several parts, whose lines are all its own, however alike.
    statement_of: HashMap<(Text, Currency, Date, [bool; 2]), usize>,
    open_statement: usize,
}

pub(super) fn recognises(head: &str) -> bool {
    let mut records = records(head).map(|(_, code, _)| code).filter(|code| *code != CONTINUATION);
    head.trim_start().starts_with("01,") && matches!(records.nth(1), Some("02" | "99"))
}

fn coded(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let code = text.get(..2).filter(|_| text.as_bytes().get(2) == Some(&b','))?;
    matches!(code, "16" | "88" | "01" | "02" | "03" | "49" | "98" | "99")
        .then(|| (code, &text[3..]))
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
            let end = memchr::memchr_iter(b'/', content.as_bytes()).find(|at| {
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
        balances: Vec::new(),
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
    for (statement, [opening, closing]) in reader.file.statements.iter_mut().zip(reader.balances) {
        (statement.opening, statement.closing) =
            (opening.filter(|_| closing.is_some()), closing.filter(|_| opening.is_some()));
        // A bank may report some lines only as a sum, and then its balances are not these lines'.
        if statement.imbalance().is_some() {
            (statement.opening, statement.closing) = (None, None);
        }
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
        if !matches!(status, "1" | "3" | "") {
            self.file
                .hinder("it is marked as a deletion or a test; withdraw the import that it means");
        }
        let currency = if currency.is_empty() { "USD" } else { currency }.parse()?;
        let (is_advice, is_correction) = (matches!(modifier, "1" | "3"), status == "3");
        let model =
            Statement { is_advice, is_correction, ..Statement::new(Format::Bai2, "", currency) };
        self.group = Some((short_date(day)?, model));
        Ok(())
    }

    /// Gives the sum of its balances and summaries. The details need not add up to those.
    fn open_account(&mut self, fields: &mut Fields<'_, '_>) -> Result<i128, Cause> {
        let (account, (on, model)) = (fields.text(), self.group.as_ref().expect("a group is open"));
        let currency = match fields.text() {
            "" => model.currency,
            own => own.parse()?,
        };
        let Statement { is_advice, is_correction, .. } = *model;
        let statement = Statement {
            is_advice,
            is_correction,
            ..Statement::new(Format::Bai2, account, currency)
        };
        let key = (statement.bank_account.clone(), currency, *on, [is_advice, is_correction]);
        self.open_statement = *self.statement_of.entry(key).or_insert_with(|| {
            self.file.statements.push(statement);
            self.balances.push([None; 2]);
            self.balances.len() - 1
        });
        let mut sum = 0;
        // Some banks end each record with a comma too many.
        while let Some(type_code) = fields.find(|code| !code.is_empty()) {
            let amount_minor = fields.number()?;
            sum += i128::from(amount_minor);
            if let Some(side) = ["010", "015"].iter().position(|ledger| *ledger == type_code) {
                self.balances[self.open_statement][side] =
                    Some(StatedBalance { on: *on, amount_minor });
            }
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
            booked_on: self.group.as_ref().expect("a group is open").0,
            amount_minor,
            is_reversal: matches!(type_code, 252 | 258 | 395 | 552 | 558 | 694),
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
        // Fields are too short for a search to pay off.
        let comma = piece.bytes().position(|byte| byte == b',');
        self.current = comma.map(|at| &piece[at + 1..]);
        Some(piece[..comma.unwrap_or(piece.len())].trim_ascii())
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
            "V" => (Some(short_date(self.text())?), 1),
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
        joined(self.current.into_iter().chain(self.later.copied()))
    }
}
