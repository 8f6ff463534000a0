//! A statement as a table: a date, and an amount that is signed, flagged, or in one of two columns.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use oncebook_core::money::Currency;
use oncebook_core::reference::letters_and_digits;
use oncebook_core::statement::{Line, Statement};
use oncebook_core::text::{Text, quoted};

use super::{BankFile, Format, first_reference};
use crate::fault::Cause;
use crate::table::{Row, Shape, Table};
use crate::text::one_line;
use crate::{Malformed, ReadOptions};

const DATE: usize = 0;
const VALUE_DATE: usize = 1;
const AMOUNT: usize = 2;
const MONEY_OUT: usize = 3;
const MONEY_IN: usize = 4;
const DIRECTION: usize = 5;
const CURRENCY: usize = 6;
const STATUS: usize = 7;
const REFERENCE: usize = 8;
const COUNTERPARTY: usize = 9;
const COUNTERPARTY_ACCOUNT: usize = 10;
const DESCRIPTION: usize = 11;

static LINES: Shape = Shape {
    columns: &[
        "date bookingdate bookedon posteddate postingdate buchungstag buchungsdatum buchung boekdatum \
         datecomptable transactiondate datum fecha data dateopération created valuedate",
        "valuedate valueon wertstellung valutadatum datedevaleur fechavalor rentedatum",
        "amount: net netamount amount transactionamount betrag umsatz montant importe importo bedrag",
        "debit debits debitamount withdrawal withdrawals moneyout paidout soll lastschrift belastung débit debe debet",
        "credit credits creditamount deposit deposits moneyin paidin haben gutschrift crédit haber",
        "direction debitcredit creditdebit debitcreditindicator creditdebitindicator cdtdbtind dc cd drcr crdr \
         sollhaben sh afbij sens type transactiontype",
        "currency ccy währung waehrung devise moneda divisa munt",
        "status state",
        "reference endtoendid ref paymentreference referenz référence referencia riferimento referentie betalingskenmerk",
        "counterpartyname partnername payee name counterparty auftraggeberempfänger naam contrepartie",
        "counterpartyaccount counterpartyiban partneriban tegenrekening",
        "description details memo narrative desc text verwendungszweck buchungstext avisierungstext libellé \
         concepto descrizione omschrijving mededelingen",
    ],
    date_column: DATE,
    required: &[&[DATE, AMOUNT], &[DATE, MONEY_OUT, MONEY_IN]],
    example_header: "date,amount,currency,reference,counterparty,description",
};

const OUT_FLAGS: &[&str] =
    &["d", "dr", "db", "debit", "dbit", "débit", "debet", "out", "withdrawal", "s", "soll", "af"];
const IN_FLAGS: &[&str] =
    &["c", "cr", "credit", "crdt", "crédit", "in", "deposit", "h", "haben", "bij"];
const UNBOOKED: &[&str] =
    &["pending", "pdng", "vorgemerkt", "failed", "declined", "canceled", "cancelled", "rejected"];

/// A booked row, before the whole table has shown whether its amounts carry their own signs.
struct Movement {
    currency: Currency,
    line: Line,
    /// What the direction column says, if that is a direction.
    is_out: Option<bool>,
}

pub(super) fn read(head: &[u8], text: &[u8], options: &ReadOptions) -> Result<BankFile, Malformed> {
    let mut table = Table::new(head, &LINES, options)?;
    let in_two_columns = table.has(MONEY_OUT) && table.has(MONEY_IN);
    let (mut movements, unbooked) = table.settle(|table| {
        let (mut movements, mut unbooked) = (Vec::new(), 0);
        table.read(text, |row| {
            if UNBOOKED.contains(&letters_and_digits(row.text(STATUS)).as_str()) {
                unbooked += 1;
            } else {
                movements.push(movement(row, in_two_columns)?);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((movements, unbooked))
    })?;
    if in_two_columns {
        sign_by_column(&mut movements);
    } else {
        sign_by_flag(&mut movements)?;
    }

    let mut by_currency: BTreeMap<Currency, Vec<Line>> = BTreeMap::new();
    for Movement { currency, line, .. } in movements {
        by_currency.entry(currency).or_default().push(line);
    }
    let statement = |(currency, lines)| {
        let (bank_account, number) = (Text::default(), Text::default());
        Statement { bank_account, currency, number, opening: None, closing: None, lines }
    };
    Ok(BankFile {
        statements: by_currency.into_iter().map(statement).collect(),
        unbooked,
        ..BankFile::new(Format::Csv)
    })
}

fn movement(row: Row<'_>, in_two_columns: bool) -> Result<Movement, Cause> {
    let booked_on = row.date(DATE)?;
    let ((amount, currency), is_out) = if in_two_columns {
        let filled = |column| {
            (!matches!(row.text(column), "" | "-")).then(|| row.money(column, CURRENCY)).transpose()
        };
        match (filled(MONEY_OUT)?, filled(MONEY_IN)?) {
            (Some(out), Some(zero)) if zero.0.is_zero() => (out, Some(true)),
            (Some(out), Some(_)) if !out.0.is_zero() => {
                return Err("the row has money both out and in; split it in two".into());
            }
            (_, Some(money_in)) => (money_in, Some(false)),
            (Some(out), None) => (out, Some(true)),
            (None, None) => return Err("the row has no amount; fill one in".into()),
        }
    } else {
        let flag = letters_and_digits(row.text(DIRECTION));
        let is_out = OUT_FLAGS.contains(&flag.as_str());
        (
            row.money(AMOUNT, CURRENCY)?,
            (is_out || IN_FLAGS.contains(&flag.as_str())).then_some(is_out),
        )
    };
    let currency = currency.ok_or_else(|| {
        format!(
            "{} has no currency; add a currency column or pass --currency",
            quoted(&amount.to_string())
        )
    })?;
    let line = Line {
        file_line: row.line,
        booked_on,
        value_on: (!row.text(VALUE_DATE).is_empty()).then(|| row.date(VALUE_DATE)).transpose()?,
        amount_minor: currency.to_minor(amount)?,
        reference: first_reference([row.text(REFERENCE)]),
        bank_reference: Text::default(),
        counterparty: one_line(row.text(COUNTERPARTY)),
        counterparty_account: one_line(row.text(COUNTERPARTY_ACCOUNT)),
        description: one_line(row.text(DESCRIPTION)),
    };
    Ok(Movement { currency, line, is_out })
}

/// Some banks write money out as negative in its own column. Where others are positive, a negative
/// one is a reversal.
fn sign_by_column(movements: &mut [Movement]) {
    let is_out = |movement: &&mut Movement| movement.is_out == Some(true);
    if movements.iter_mut().filter(is_out).any(|out| out.line.amount_minor > 0) {
        movements.iter_mut().filter(is_out).for_each(|out| out.line.amount_minor *= -1);
    }
}

/// Amounts that carry signs keep them. Otherwise the flags give the direction, if any says "out".
fn sign_by_flag(movements: &mut [Movement]) -> Result<(), Malformed> {
    if !movements.iter().any(|movement| movement.is_out == Some(true)) {
        return Ok(());
    }
    let signed = movements.iter().any(|movement| movement.line.amount_minor < 0);
    let mut faults = Malformed::default();
    for Movement { line, is_out, .. } in movements {
        match (signed, *is_out) {
            (false, Some(true)) => line.amount_minor *= -1,
            (false, None) => faults.add(line.file_line, "the amount has no sign and no direction; flag it debit or credit, as other rows are"),
            (true, Some(true)) if line.amount_minor > 0 => faults.add(line.file_line, "the amount is flagged as money out but is positive, while others carry a minus; use either signs or flags"),
            _ => {}
        }
    }
    faults.or(())
}
