//! SWIFT MT942 interim reports: the lines of an MT940, with counts and sums in place of balances.

use oncebook_core::statement::{Format, Statement, Status};
use oncebook_core::text::quoted;

use super::BankFile;
use super::mt940::{amount, fields, movement};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::one_line;

pub(super) fn recognises(head: &str) -> bool {
    fields(head)
        .find(|field| matches!(field.tag, "34F" | "60F" | "60M"))
        .is_some_and(|field| field.tag == "34F")
}

pub(super) fn read(text: &str) -> Result<BankFile, Malformed> {
    let (mut file, mut faults) = (BankFile::new(Format::Mt942), Malformed::default());
    let (mut fields, mut account, mut number, mut is_open) =
        (fields(text).peekable(), "", "", false);
    let mut expected = Vec::new();
    while let Some(field) = fields.next() {
        let step = match (field.tag, file.statements.last_mut().filter(|_| is_open)) {
            ("25" | "25P", _) => {
                (account, is_open) = (field.first, false);
                continue;
            }
            ("28" | "28C", _) => {
                number = field.first;
                continue;
            }
            // The floor limit is the first field to name the currency.
            ("34F", None) => {
                field.first.get(..3).unwrap_or_default().parse().map_err(Cause::from).map(
                    |currency| {
                        let empty = Statement::new(Format::Mt942, account, currency);
                        file.statements.push(Statement { number: one_line(number), ..empty });
                        is_open = true;
                    },
                )
            }
            ("34F", Some(report)) if !report.lines.is_empty() => {
                Err("a report starts here that names no account (:25:); export it again".into())
            }
            ("61", Some(report)) => movement(&field, &mut fields, report.currency).map(|line| {
                // EC and ED mark what the bank only expects.
                match field
                    .first
                    .trim_start_matches(|letter: char| !letter.is_ascii_alphabetic())
                    .starts_with('E')
                {
                    true => expected.push(report.beside(Status::Pending, vec![line])),
                    false => report.lines.push(line),
                }
            }),
            ("90C" | "90D", Some(_)) => {
                check_summary(&mut file, field.line, field.first.trim(), field.tag == "90D")
            }
            ("61" | "90C" | "90D", None) => {
                Err("no floor limit (:34F:) comes before this line; export the report again".into())
            }
            ("60F" | "60M" | "62F" | "62M", _) => {
                Err("a statement stands among interim reports; export them apart".into())
            }
            _ => Ok(()),
        };
        faults.note(field.line, step);
    }
    file.statements.extend(expected);
    faults.or(file)
}

/// `3EUR12,50`: a count and a sum.
fn check_summary(
    file: &mut BankFile,
    line: u64,
    text: &str,
    is_of_debits: bool,
) -> Result<(), Cause> {
    let Statement { currency, lines, .. } = file.statements.last().expect("a report is open");
    let stated = text
        .split_once(currency.code())
        .and_then(|(count, sum)| Some((count.parse::<i128>().ok()?, amount(sum)?.0)));
    let (count, sum) = stated.ok_or_else(|| {
        format!("{} is not a summary like 3{currency}12,50; export the report again", quoted(text))
    })?;
    let side =
        lines.iter().filter(|line| line.amount_minor.signum() == if is_of_debits { -1 } else { 1 });
    let total =
        currency.amount(side.clone().map(|line| i128::from(line.amount_minor).abs()).sum::<i128>());
    // A line of no amount may be counted on either side.
    let (found, zeros) =
        (side.count() as i128, lines.iter().filter(|line| line.amount_minor == 0).count() as i128);
    file.control(line, "count", count, count.clamp(found, found + zeros));
    file.control(line, "sum", sum, total);
    Ok(())
}
