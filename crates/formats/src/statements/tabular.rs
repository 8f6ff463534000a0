//! A statement as a table: a date, and an amount that is signed, flagged, or in one of two columns.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use oncebook_core::money::Currency;
use oncebook_core::reference::letters_and_digits;
use oncebook_core::statement::{Line, Statement, tidy_bank_account};
use oncebook_core::text::{Text, quoted};

use super::{BankFile, Format, first_reference};
use crate::fault::Cause;
use crate::table::{Row, Shape, Table};
use crate::text::one_line;
use crate::{DebitSign, Malformed, ReadOptions};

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
const BANK_ACCOUNT: usize = 12;

static LINES: Shape = Shape {
    columns: &[
        "date bookingdate bookedon posteddate postingdate buchungstag buchungsdatum buchung boekdatum \
         datecomptable transactiondate datum fecha data dateopération created valuedate",
        "valuedate valueon wertstellung valutadatum datedevaleur fechavalor rentedatum",
        "amount: net netamount amount transactionamount betrag umsatz montant importe importo bedrag",
        "debit debits debitamount withdrawal withdrawals moneyout paidout soll lastschrift belastung débit debe debet",
        "credit credits creditamount deposit deposits moneyin paidin haben gutschrift crédit haber",
        "direction debitcredit creditdebit debitcreditindicator creditdebitindicator cdtdbtind dc cd drcr crdr \
         debitorcredit sollhaben sollhabenkennzeichen sh afbij sens",
        "currency ccy währung waehrung devise moneda divisa munt",
        "status state",
        "reference endtoendid ref paymentreference referenz référence referencia riferimento referentie betalingskenmerk",
        "counterpartyname partnername payee name counterparty auftraggeberempfänger naam contrepartie",
        "counterpartyaccount counterpartyiban partneriban tegenrekening",
        "description details memo narrative desc text verwendungszweck buchungstext avisierungstext libellé \
         concepto descrizione omschrijving mededelingen",
        "account bankaccount accountnumber auftragskonto ibanauftragskonto rekening",
    ],
    telling_column: DATE,
    required: &[&[DATE, AMOUNT], &[DATE, MONEY_OUT, MONEY_IN]],
    example_header: "date,amount,currency,reference,counterparty,description",
};

const OUT_FLAGS: &str = "d dr db debit dbit débit debet out outgoing withdrawal s soll af";
const IN_FLAGS: &str = "c cr credit crdt crédit in incoming deposit h haben bij";
/// How the status of a row that moved no money begins.
const UNBOOKED: &str =
    "pending pdng vorgemerkt authori fail declin denied cancel reject revert void expired";
/// Some banks give their balances as rows with a date.
const BALANCES: &str = "openingbalance closingbalance beginningbalance endingbalance balancebroughtforward \
    balancecarriedforward anfangssaldo endsaldo schlusssaldo beginsaldo eindsaldo soldeinitial soldefinal";

/// A booked row, before the whole table has shown whether its amounts carry their own signs.
struct Movement {
    bank_account: Text,
    currency: Currency,
    line: Line,
    /// Whether it stands in the column for money out.
    is_debit: bool,
    /// A bit for each of the first 64 cells that says "out", and for each that says "in".
    flags: [u64; 2],
}

pub(super) fn read(head: &[u8], text: &[u8], options: &ReadOptions) -> Result<BankFile, Malformed> {
    let mut table = Table::new(head, &LINES, options)?;
    let in_two_columns = table.has(MONEY_OUT) && table.has(MONEY_IN);
    // A direction can stand under any header, so every column that is not read may hold it.
    let is_taken = |place: &usize| {
        table.header.places.contains(&Some(*place))
            && table.header.places[DIRECTION] != Some(*place)
    };
    let flag_places: Vec<usize> =
        (0..table.header.cells.len().min(64)).filter(|place| !is_taken(place)).collect();
    let (mut movements, unbooked) = table.settle(|table| {
        let (mut movements, mut unbooked) = (Vec::new(), 0);
        table.read(text, |row| {
            if moves_money(row) {
                movements.push(movement(row, in_two_columns, &flag_places)?);
            } else {
                unbooked += 1;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((movements, unbooked))
    })?;
    let mut unused_columns = table.header.unused();
    if in_two_columns {
        sign_by_column(&mut movements, options.debit_sign)?;
    } else if let Some(place) = direction_column(&table, &flag_places, &movements) {
        unused_columns.retain(|heading| *heading != table.header.cells[place]);
        sign_by_flag(&mut movements, place, &table.header.cells[place])?;
    }

    let mut by_account: BTreeMap<(Text, Currency), Vec<Line>> = BTreeMap::new();
    for Movement { bank_account, currency, line, .. } in movements {
        by_account.entry((bank_account, currency)).or_default().push(line);
    }
    let statement = |((bank_account, currency), lines)| Statement {
        bank_account,
        currency,
        number: Text::default(),
        opening: None,
        closing: None,
        lines,
    };
    Ok(BankFile {
        statements: by_account.into_iter().map(statement).collect(),
        unbooked,
        unused_columns,
        ..BankFile::new(Format::Csv)
    })
}

fn is_one_of(words: &str, cell: &str) -> bool {
    let cell = (1..32).contains(&cell.len()).then(|| letters_and_digits(cell));
    cell.is_some_and(|cell| words.split(' ').any(|word| word == cell))
}

fn moves_money(row: Row<'_>) -> bool {
    let status = letters_and_digits(row.text(STATUS));
    let is_unbooked =
        !status.is_empty() && UNBOOKED.split(' ').any(|start| status.starts_with(start));
    !is_unbooked && !is_one_of(BALANCES, row.text(DESCRIPTION))
}

fn movement(row: Row<'_>, in_two_columns: bool, flag_places: &[usize]) -> Result<Movement, Cause> {
    let booked_on = row.date(DATE)?;
    let ((amount, currency), is_debit) = if in_two_columns {
        match (row.money_if_any(MONEY_OUT, CURRENCY)?, row.money_if_any(MONEY_IN, CURRENCY)?) {
            (Some(out), Some(zero)) if zero.0.is_zero() => (out, true),
            (Some(out), Some(_)) if !out.0.is_zero() => {
                return Err("the row has money both out and in; split it in two".into());
            }
            (_, Some(money_in)) => (money_in, false),
            (Some(out), None) => (out, true),
            (None, None) => return Err("the row has no amount; fill one in".into()),
        }
    } else {
        (row.money(AMOUNT, CURRENCY)?, false)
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
    let flags = [OUT_FLAGS, IN_FLAGS].map(|words| {
        flag_places
            .iter()
            .filter(|place| is_one_of(words, row.cell(**place)))
            .map(|place| 1 << place)
            .sum()
    });
    let bank_account = tidy_bank_account(&one_line(row.text(BANK_ACCOUNT)), currency);
    Ok(Movement { bank_account, currency, line, is_debit, flags })
}

fn sign_by_column(movements: &mut [Movement], stated: Option<DebitSign>) -> Result<(), Malformed> {
    let first_with = |sign| {
        movements
            .iter()
            .find(|debit| debit.is_debit && debit.line.amount_minor.signum() == sign)
            .map(|debit| debit.line.file_line)
    };
    let sign = match (stated, first_with(1), first_with(-1)) {
        (Some(stated), ..) => stated,
        (None, Some(positive), Some(negative)) => {
            let remedy = "pass --debit-sign positive or negative to say which is money out";
            return Err(Malformed::at(
                negative,
                format!("this debit is negative and that of line {positive} is positive; {remedy}"),
            ));
        }
        (None, Some(_), None) => DebitSign::Positive,
        (None, None, _) => DebitSign::Negative,
    };
    if sign == DebitSign::Positive {
        movements
            .iter_mut()
            .filter(|movement| movement.is_debit)
            .for_each(|debit| debit.line.amount_minor *= -1);
    }
    Ok(())
}

/// The column that is headed as a direction, or else the one in which most rows give one.
fn direction_column(table: &Table, places: &[usize], movements: &[Movement]) -> Option<usize> {
    let flagged = |place: &usize| {
        movements
            .iter()
            .filter(|movement| (movement.flags[0] | movement.flags[1]) >> place & 1 == 1)
            .count()
    };
    // A stray "C" in a column of categories is no direction.
    let is_one =
        |place: &usize| match letters_and_digits(&table.header.cells[*place]).ends_with("type") {
            true => flagged(place) > 0,
            false => flagged(place) == movements.len(),
        };
    let headed = table.header.places[DIRECTION].filter(|place| places.contains(place));
    headed.or_else(|| places.iter().copied().filter(is_one).max_by_key(flagged))
}

/// Amounts that carry signs keep them. Otherwise every row must say which way it goes.
fn sign_by_flag(movements: &mut [Movement], place: usize, heading: &str) -> Result<(), Malformed> {
    let signed = movements.iter().any(|movement| movement.line.amount_minor < 0);
    let (mut faults, heading) = (Malformed::default(), quoted(heading));
    for Movement { line, flags, .. } in movements {
        match (signed, flags.map(|bits| bits >> place & 1 == 1)) {
            (false, [true, _]) => line.amount_minor *= -1,
            (false, [false, false]) => faults.add(line.file_line, format!("no amount has a sign, and {heading} does not say whether this one goes in or out; write debit or credit there, or remove the column if all is money in")),
            (true, [true, _]) if line.amount_minor > 0 => faults.add(line.file_line, format!("{heading} says money out, but the amount is positive while others carry a minus; use either signs or flags")),
            _ => {}
        }
    }
    faults.or(())
}
