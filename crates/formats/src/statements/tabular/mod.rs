//! A statement as a table: a date, and an amount that is signed, flagged, or in one of two columns.

mod balances;
pub(super) mod columns;
mod labels;
mod rows;
mod signs;

use std::ops::ControlFlow;

use oncebook_core::statement::{BatchItem, Details, Line};

use self::columns::*;
pub(super) use self::rows::{Fees, Keeper};
use self::rows::{Figure, Rows};
use super::{BankFile, MAX_LINES, first_reference};
use crate::fault::Cause;
use crate::table::{Row, Source, Table};
use crate::text::{append, joined, one_line};
use crate::{Malformed, ReadOptions};

pub(super) fn read(source: Source<'_>, options: &ReadOptions) -> Result<BankFile, Malformed> {
    let (mut file, figures, mut lines) = read_rows::<Vec<Line>>(source, options)?;
    for (line, figure) in lines.iter_mut().zip(&figures) {
        (line.booked_on, line.amount_minor) = (figure.booked_on, figure.amount_minor);
        if let Some(Details { charges: Some(fee), gross: gross @ None, .. }) =
            line.details.as_deref_mut()
        {
            *gross = file.statements[figure.statement as usize]
                .currency
                .amount(figure.amount_minor)
                .plus(*fee);
        }
    }
    match &mut file.statements[..] {
        [only] => only.lines = lines,
        several => lines
            .into_iter()
            .zip(&figures)
            .for_each(|(line, figure)| several[figure.statement as usize].lines.push(line)),
    }
    file.statements.sort_by_cached_key(|statement| {
        (statement.status, statement.bank_account.clone(), statement.currency)
    });
    Ok(file)
}

/// The file's statements have no lines. Each figure names its statement, and has its texts in the keeper.
pub(super) fn read_rows<K: Keeper>(
    source: Source<'_>,
    options: &ReadOptions,
) -> Result<(BankFile, Vec<Figure>, K), Malformed> {
    let mut table = Table::new(source, &LINES, options)?;
    drop_doubtful_columns(&mut table);
    let (mut rows, mut keeper, totals) = table.settle(|table| {
        let (bytes, guess) = table.source.size();
        let guess = guess.min(K::MAX_ROWS);
        let (mut rows, mut keeper) =
            (Rows::new(signs::flag_places(table), guess), K::for_a_file_of(bytes, guess));
        let totals = table.read(|row| rows.take(table, row, &mut keeper))?;
        Ok((rows, keeper, totals))
    })?;
    if rows.figures.len() > K::MAX_ROWS {
        return Err(super::too_many_lines(K::MAX_ROWS));
    }
    let mut file = BankFile { left_out: rows.left_out, ..BankFile::new(table.source.format()) };
    file.failed_controls = std::mem::take(&mut rows.failed_fees);
    if balances::drop_dated_total(&mut rows) {
        keeper.forget_last();
        file.has_controls = true;
    }
    let as_written = (!totals.is_empty()).then(|| balances::ColumnSums::of(&rows));
    let debit_sign = signs::apply(&mut table, &mut rows, options.debit_sign)?;
    as_written.into_iter().for_each(|sums| sums.check(&table, &totals, &rows, &mut file));
    // Only an amount's own sign leaves open which way it goes.
    let knows_signs = debit_sign.is_some() || !table.has(AMOUNT) || table.has(DIRECTION);
    balances::check(&mut rows, knows_signs, &mut file)?;
    file.unused_columns = table.header.unused();
    file.understood = Some(ReadOptions { debit_sign, ..table.understood(options) });
    file.statements = rows.statements;
    Ok((file, rows.figures, keeper))
}

/// Leaves unread what its header alone does not settle.
fn drop_doubtful_columns(table: &mut Table<'_>) {
    // "Valuta" is a value date in German, and a currency in Italian and Dutch.
    if table.has(CURRENCY) && table.header.places[CURRENCY] == table.header.places[VALUE_DATE] {
        let mut is_a_date = false;
        // The faults of this look come up again in the real pass.
        let _ = table.read(|row| {
            is_a_date = row.text(CURRENCY).starts_with(|letter: char| letter.is_ascii_digit());
            Ok(if row.text(CURRENCY).is_empty() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        });
        table.header.places[if is_a_date { CURRENCY } else { VALUE_DATE }].clear();
    }
    let is_guessed = |table: &Table<'_>, column: usize| {
        !table.header.chosen[column] && table.header.preset.is_none()
    };
    // A net is before tax or after fees, and only the second is what moved.
    if is_guessed(table, AMOUNT)
        && !table.has(FEE)
        && table.header.place_of("vat tax mwst ust tva iva btw").is_some()
    {
        let whole = table.header.place_of("amount gross grossamount");
        table.header.places[AMOUNT] =
            whole.map_or(table.header.places[AMOUNT].clone(), |place| vec![place]);
    }
    // Without a gross amount, nothing says whether the amount is before or after the fee.
    if is_guessed(table, FEE) && !table.has(GROSS) {
        table.header.places[FEE].clear();
    }
    let has_two = table.has(MONEY_OUT)
        && table.has(MONEY_IN)
        && !(table.header.chosen[AMOUNT] && table.has(AMOUNT));
    let unread: &[usize] = if has_two { &[AMOUNT, DIRECTION] } else { &[MONEY_OUT, MONEY_IN] };
    unread.iter().for_each(|column| table.header.places[*column].clear());
}

/// Lines that still lack their date and their amount.
impl Keeper for Vec<Line> {
    const MAX_ROWS: usize = MAX_LINES;

    fn for_a_file_of(_: usize, rows: usize) -> Self {
        Self::with_capacity(rows)
    }

    fn keep(&mut self, row: Row<'_>, fees: Option<&Fees>) -> Result<(), Cause> {
        let Fees { gross, fee } = fees.copied().unwrap_or_default();
        let details = Details {
            original_reference: first_reference(row.texts(ORIGINAL_REFERENCE)),
            batch_id: first_reference(row.texts(BATCH_ID)),
            charges: fee.filter(|fee| !fee.is_zero()),
            gross,
            ..Details::default()
        };
        self.push(Line {
            file_line: row.line,
            value_on: (!row.text(VALUE_DATE).is_empty())
                .then(|| row.date(VALUE_DATE))
                .transpose()?,
            reference: first_reference(row.texts(REFERENCE).chain(row.texts(END_TO_END_ID))),
            end_to_end_id: first_reference(row.texts(END_TO_END_ID)),
            bank_reference: first_reference(row.texts(BANK_REFERENCE)),
            counterparty: one_line(row.text(COUNTERPARTY)),
            counterparty_account: one_line(row.text(COUNTERPARTY_ACCOUNT)),
            description: joined(row.texts(DESCRIPTION)),
            details: details.boxed(),
            ..Line::default()
        });
        Ok(())
    }

    fn continue_last(&mut self, row: Row<'_>) {
        let (Some(line), description) = (self.last_mut(), joined(row.texts(DESCRIPTION))) else {
            return;
        };
        if row.text(BATCH_AMOUNT).is_empty() {
            return append(&mut line.description, &description);
        }
        let (amount, currency) = row.money(BATCH_AMOUNT, CURRENCY).ok().unzip();
        line.details.get_or_insert_default().batch.push(BatchItem {
            amount,
            currency: currency.flatten().map(|currency| currency.code),
            reference: first_reference(row.texts(REFERENCE)),
            counterparty: one_line(row.text(COUNTERPARTY)),
            description,
            ..BatchItem::default()
        });
    }

    fn forget_last(&mut self) {
        self.pop();
    }
}
