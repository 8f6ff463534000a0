//! NACHA files of ACH entries, with returns and notifications of change.
//!
//! An amount is signed as its receiver sees it, which is how the control records count.

use jiff::civil::Date;
use oncebook_core::controls::HASH_MODULUS;
use oncebook_core::statement::{Format, Line, Statement};
use oncebook_core::text::quoted;

use super::{BankFile, first_reference, short_date};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::{append, joined, numbered_lines, one_line};

const RECORD_CHARS: usize = 94;

#[derive(Clone, Copy)]
struct Record<'a>(&'a str);

/// The count of entries and addenda, the entry hash, the debits and the credits.
type Tally = [i128; 4];

struct Batch<'a> {
    header: Record<'a>,
    effective_on: Date,
    lines: Vec<Line>,
    tally: Tally,
}

#[derive(Default)]
struct Reader<'a> {
    /// The day on which the open file was made.
    made_on: Option<Date>,
    batch: Option<Batch<'a>>,
    batches: i128,
    tally: Tally,
}

pub(super) fn recognises(head: &str) -> bool {
    let header = records(head).next().map(|(_, header)| header);
    header.is_some_and(|header| header.field(1, 1) == "1" && header.field(35, 40) == "094101")
}

/// Some files have no line breaks, and some have lost the spaces at the end of their lines.
fn records(text: &str) -> impl Iterator<Item = (u64, Record<'_>)> {
    numbered_lines(text).flat_map(|(number, mut rest)| {
        std::iter::from_fn(move || {
            let record;
            (record, rest) = rest.split_at(Record(rest).offset(RECORD_CHARS));
            (!record.is_empty()).then_some((number, Record(record)))
        })
        .filter(|(_, record)| !record.0.trim_matches([' ', '\u{1a}']).is_empty())
    })
}

pub(super) fn read(text: &str) -> Result<BankFile, Malformed> {
    let (mut file, mut reader) = (BankFile::new(Format::Nacha), Reader::default());
    for (line, record) in records(text) {
        reader.take(line, record, &mut file).map_err(|cause| Malformed::at(line, cause))?;
    }
    match reader.made_on {
        Some(_) => {
            Err(Malformed::whole_file("is cut off before its control record (9); get it again"))
        }
        None => Ok(file),
    }
}

impl<'a> Reader<'a> {
    fn take(&mut self, line: u64, record: Record<'a>, file: &mut BankFile) -> Result<(), Cause> {
        match (record.field(1, 1), self.made_on, &mut self.batch) {
            ("1", None, _) => {
                self.made_on = Some(short_date(record.field(24, 29))?);
            }
            ("5", Some(_), None) if record.field(51, 53) == "ADV" => {
                return Err("a batch of accounting advices (ADV) is not read".into());
            }
            ("5", Some(made_on), None) => {
                // A batch of returns may leave its date empty.
                let effective_on = short_date(record.field(70, 75)).unwrap_or(made_on);
                self.batch = Some(Batch {
                    header: record,
                    effective_on,
                    lines: Vec::new(),
                    tally: Tally::default(),
                });
            }
            ("6", _, Some(batch)) => batch.add_entry(line, record)?,
            ("7", _, Some(batch)) => batch.add_addenda(record)?,
            ("8", _, batch @ Some(_)) => {
                let Batch { header, lines, tally, .. } = batch.take().expect("it is open");
                record.check([(5, 10), (11, 20), (21, 32), (33, 44)], tally, line, file)?;
                self.tally = std::array::from_fn(|at| self.tally[at] + tally[at]);
                self.batches += 1;
                let (company, number) = (header.field(41, 50), one_line(header.field(88, 94)));
                file.statements.push(Statement {
                    number,
                    lines,
                    ..Statement::new(Format::Nacha, company, "USD".parse()?)
                });
            }
            ("9", Some(_), None) => {
                file.control(line, "count of batches", record.number(2, 7)?.into(), self.batches);
                record.check([(14, 21), (22, 31), (32, 43), (44, 55)], self.tally, line, file)?;
                let hash = (self.tally[1] % i128::from(HASH_MODULUS)) as u64;
                file.own_hash = Some((file.own_hash.unwrap_or(0) + hash) % HASH_MODULUS);
                *self = Self::default();
            }
            ("9", None, _) if record.0.trim_end().bytes().all(|byte| byte == b'9') => {}
            _ => return Err("the record is unknown or out of place; get the file again".into()),
        }
        Ok(())
    }
}

impl Batch<'_> {
    fn add_entry(&mut self, file_line: u64, entry: Record<'_>) -> Result<(), Cause> {
        let amount = entry.number(30, 39)?;
        let is_debit = match entry.number(2, 3)? % 10 {
            1..=4 => false,
            5..=9 => true,
            _ => {
                return Err(
                    "the transaction code is neither a credit nor a debit; get the file again"
                        .into(),
                );
            }
        };
        self.tally[0] += 1;
        self.tally[1] += i128::from(entry.number(4, 11)?);
        self.tally[if is_debit { 2 } else { 3 }] += i128::from(amount);
        // An international entry has its name in an addenda, and a corporate one counts its addenda first.
        let [account, reference, name] = match self.header.field(51, 53) {
            "IAT" => [entry.field(40, 74), "", ""],
            "CTX" => [entry.field(13, 29), entry.field(40, 54), entry.field(59, 74)],
            _ => [entry.field(13, 29), entry.field(40, 54), entry.field(55, 76)],
        };
        self.lines.push(Line {
            file_line,
            booked_on: self.effective_on,
            amount_minor: if is_debit { -amount } else { amount },
            reference: first_reference([reference]),
            bank_reference: one_line(entry.field(80, 94)),
            counterparty: one_line(name),
            counterparty_account: one_line(account),
            description: one_line(self.header.field(54, 63)),
            is_reversal: self.header.field(54, 63) == "REVERSAL",
            ..Line::default()
        });
        Ok(())
    }

    fn add_addenda(&mut self, addenda: Record<'_>) -> Result<(), Cause> {
        self.tally[0] += 1;
        let line =
            self.lines.last_mut().ok_or("the addenda follows no entry; get the file again")?;
        let (reason, trace) = (addenda.field(4, 6), addenda.field(7, 21));
        let of_return = || format!("R{} under {}", addenda.field(57, 58), addenda.field(39, 53));
        let (text, information) = match (addenda.field(2, 3), reason) {
            ("05", _) => {
                append(&mut line.description, &one_line(addenda.field(4, 83)));
                return Ok(());
            }
            ("10", _) => {
                line.counterparty = one_line(addenda.field(47, 81));
                return Ok(());
            }
            ("98", _) if ("C61"..="C69").contains(&reason) => (
                format!("Refusal {reason} of the change {}:", addenda.field(65, 67)),
                addenda.field(36, 64),
            ),
            ("98", _) => (format!("Change {reason}:"), addenda.field(36, 70)),
            ("99", "R61" | "R62" | "R67" | "R68" | "R69" | "R70") => {
                (format!("Dishonour {reason} of the return {}", of_return()), addenda.field(59, 79))
            }
            ("99", _) if ("R71"..="R77").contains(&reason) => {
                let dishonour =
                    format!("R{} under {}", addenda.field(77, 78), addenda.field(59, 73));
                (
                    format!(
                        "Contest {reason} of the dishonour {dishonour} of the return {}",
                        of_return()
                    ),
                    "",
                )
            }
            ("99", _) => (format!("Return {reason}"), addenda.field(36, 79)),
            _ => return Ok(()),
        };
        line.description = joined([&text, information]);
        let details = line.details.get_or_insert_default();
        (details.return_reason, details.original_reference) = (one_line(reason), one_line(trace));
        Ok(())
    }
}

impl<'a> Record<'a> {
    /// Where the text goes on after so many characters.
    fn offset(self, chars: usize) -> usize {
        match self.0.get(..chars) {
            Some(start) if start.is_ascii() => chars,
            _ => self.0.char_indices().nth(chars).map_or(self.0.len(), |(at, _)| at),
        }
    }

    /// Positions count from 1 and include the last, as in the rules.
    fn field(self, first: usize, last: usize) -> &'a str {
        self.0[self.offset(first - 1)..self.offset(last)].trim()
    }

    fn number(self, first: usize, last: usize) -> Result<i64, Cause> {
        let text = self.field(first, last);
        let number = text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()));
        number.ok_or_else(|| {
            format!("{} at position {first} is not a number; get the file again", quoted(text))
                .into()
        })
    }

    fn check(
        self,
        places: [(usize, usize); 4],
        mut tally: Tally,
        line: u64,
        file: &mut BankFile,
    ) -> Result<(), Cause> {
        tally[1] %= i128::from(HASH_MODULUS);
        let names = [
            "count of entries and addenda",
            "entry hash",
            "total of debits in cents",
            "total of credits in cents",
        ];
        for ((what, (first, last)), computed) in names.into_iter().zip(places).zip(tally) {
            file.control(line, what, self.number(first, last)?.into(), computed);
        }
        Ok(())
    }
}
