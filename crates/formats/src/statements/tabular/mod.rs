//! A statement as a table: a date, and an amount that is signed, flagged, or in one of two columns.

mod balances;
mod columns;
mod signs;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::reference::plain_words;
use oncebook_core::statement::{BatchItem, Details, Format, Line, Statement, Status};
use oncebook_core::text::{Text, quoted};

use self::columns::*;
use self::signs::Flags;
use super::{BankFile, MAX_LINES, first_reference, too_many_lines};
use crate::fault::Cause;
use crate::table::{Row, Source, Table};
use crate::text::{append, joined, one_line};
use crate::{Malformed, ReadOptions};

/// How the status of a row that moved no money begins.
const UNBOOKED: [(Status, &str); 3] = [
    (
        Status::Pending,
        "pending pdng authori processing scheduled incomplete requires vorgemerkt ausstehend pendent enattente insospeso inattesa inbehandeling",
    ),
    (
        Status::Failed,
        "fail unsuccess blocked removed declin denied cancel reject revert void expired abgelehnt fehlgeschlagen refus annul rechaz rifiut",
    ),
    (Status::Info, "memo"),
];
/// Some banks give their balances as rows.
const OPENINGS: &str = "openingbalance beginningbalance startingbalance balancebroughtforward balanceatstartofperiod \
    anfangssaldo saldovortrag altersaldo beginsaldo soldeinitial saldoinicial saldoiniziale saldoanterior";
const CLOSINGS: &str = "closingbalance endingbalance balancecarriedforward balanceatendofperiod endsaldo \
    schlusssaldo neuersaldo eindsaldo soldefinal saldofinal saldofinale";

/// The rows of one bank account in one currency, all of one status.
struct Group {
    statement: Statement,
    /// For each of its lines.
    notes: Vec<Note>,
}

/// What a row says besides its line, before the whole table has shown how to take it.
#[derive(Clone, Copy)]
struct Note {
    /// Whether it stands in the column for money out.
    is_debit: bool,
    flags: Flags,
    balance_minor: Option<i64>,
}

#[derive(Default)]
struct Pass {
    groups: Vec<Group>,
    places: BTreeMap<(Text, Currency, Status), usize>,
    /// The group of the last row, and its account as the table spells it.
    last: Option<(usize, String)>,
    rows: usize,
    left_out: u64,
    /// The rows that give an opening balance and those that give a closing one, with their lines.
    balances: [Vec<(u64, Decimal)>; 2],
    flag_places: Vec<usize>,
}

pub(super) fn read(source: Source<'_>, options: &ReadOptions) -> Result<BankFile, Malformed> {
    let mut table = Table::new(source, &LINES, options)?;
    drop_doubtful_columns(&mut table);
    let (mut pass, totals) = table.settle(|table| {
        let mut pass = Pass { flag_places: signs::flag_places(table), ..Pass::default() };
        let totals = table.read(|row| pass.take(table, row))?;
        Ok((pass, totals))
    })?;
    if pass.rows > MAX_LINES {
        return Err(Malformed::whole_file(too_many_lines().0));
    }
    let mut file = BankFile { left_out: pass.left_out, ..BankFile::new(table.source.format()) };
    let as_written = balances::ColumnSums::of(&pass.groups);
    let debit_sign =
        signs::apply(&mut table, &pass.flag_places, &mut pass.groups, options.debit_sign)?;
    pass.groups.sort_by(|a, b| sort_key(&a.statement).cmp(&sort_key(&b.statement)));
    if let Some(totals) = &totals {
        as_written.check(&table, table.row(totals), &pass.groups, &mut file);
    }
    balances::check_fees(&mut pass.groups, &mut file);
    balances::check_stated(&pass.balances, &pass.groups, &mut file);
    balances::check_running(&mut pass.groups, &mut file);
    file.statements.extend(pass.groups.into_iter().map(|group| group.statement));
    file.unused_columns = table.header.unused();
    file.understood = Some(ReadOptions { debit_sign, ..table.understood(options) });
    Ok(file)
}

/// Leaves unread what its header alone does not settle.
fn drop_doubtful_columns(table: &mut Table<'_>) {
    let header = &table.header;
    // "Valuta" is a value date in German, and a currency in Italian and Dutch.
    if table.has(CURRENCY) && header.places[CURRENCY] == header.places[VALUE_DATE] {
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
    // Without a gross amount, nothing says whether the amount is before or after the fee.
    let header = &table.header;
    if !table.has(GROSS) && !header.chosen[FEE] && header.preset.is_none() {
        table.header.places[FEE].clear();
    }
    let unread: &[usize] =
        if has_two_columns(table) { &[AMOUNT, DIRECTION] } else { &[MONEY_OUT, MONEY_IN] };
    unread.iter().for_each(|column| table.header.places[*column].clear());
}

fn sort_key(statement: &Statement) -> (Status, &Text, Currency) {
    (statement.status, &statement.bank_account, statement.currency)
}

fn has_two_columns(table: &Table<'_>) -> bool {
    table.has(MONEY_OUT) && table.has(MONEY_IN) && !table.header.chosen[AMOUNT]
}

impl Pass {
    fn take(&mut self, table: &Table<'_>, row: Row<'_>) -> Result<ControlFlow<()>, Cause> {
        let amount_columns: &[usize] =
            if has_two_columns(table) { &[MONEY_OUT, MONEY_IN] } else { &[AMOUNT] };
        let has_amount = amount_columns.iter().any(|column| !row.text(*column).is_empty());
        let date = row.text(DATE);
        // A word may stand in place of the date, such as "Pending" or "Opening balance".
        let word = date
            .starts_with(char::is_alphabetic)
            .then_some(date)
            .filter(|word| status(word) != Status::Booked || balance_side(word).is_some());
        let (status, label) =
            (status(word.unwrap_or(row.text(STATUS))), word.unwrap_or(row.text(DESCRIPTION)));
        if let Some(side) = balance_side(label) {
            let stated = [BALANCE, AMOUNT]
                .into_iter()
                .find_map(|column| row.money_if_any(column, CURRENCY).ok()?);
            self.balances[side].extend(stated.map(|(amount, _)| (row.line, amount)));
        } else if status != Status::Booked && (date.is_empty() || word.is_some() || !has_amount) {
            self.left_out += 1;
        } else if !has_amount
            && (date.is_empty() && row.is_split() || !row.text(BATCH_AMOUNT).is_empty())
        {
            self.continue_line(row);
        } else if !has_amount && !row.text(BALANCE).is_empty() {
            // It only gives the balance, which the other rows are checked against.
            row.whole()?;
        } else {
            self.add_line(table, row.whole()?, status)?;
        }
        Ok(if self.rows > MAX_LINES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// A row that moves nothing itself: more text for the line above, or a payment of its batch.
    fn continue_line(&mut self, row: Row<'_>) {
        let Some(line) =
            self.last.as_ref().and_then(|(at, _)| self.groups[*at].statement.lines.last_mut())
        else {
            return;
        };
        let description = joined(row.texts(DESCRIPTION));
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

    fn add_line(&mut self, table: &Table<'_>, row: Row<'_>, status: Status) -> Result<(), Cause> {
        let booked_on = row.date(DATE)?;
        let ((mut amount, currency), is_debit) = if has_two_columns(table) {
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
        let figure =
            |column| Ok::<_, Cause>(row.money_if_any(column, CURRENCY)?.map(|(amount, _)| amount));
        let (gross, fee) = match figure(EXTRA_FEE)? {
            Some(fee) => {
                let net = amount.plus(-fee).ok_or("the fee is too large; check it")?;
                (Some(std::mem::replace(&mut amount, net)), Some(fee))
            }
            None => (figure(GROSS)?, figure(FEE)?),
        };
        let details = Details {
            original_reference: first_reference(row.texts(ORIGINAL_REFERENCE)),
            batch_id: first_reference(row.texts(BATCH_ID)),
            charges: fee.filter(|fee| !fee.is_zero()).map(|fee| as_a_cost(fee, gross, amount)),
            gross,
            ..Details::default()
        };
        let line = Line {
            file_line: row.line,
            booked_on,
            value_on: (!row.text(VALUE_DATE).is_empty())
                .then(|| row.date(VALUE_DATE))
                .transpose()?,
            amount_minor: currency.to_minor(amount)?,
            is_reversal: false,
            reference: first_reference(row.texts(REFERENCE).chain(row.texts(END_TO_END_ID))),
            end_to_end_id: first_reference(row.texts(END_TO_END_ID)),
            bank_reference: first_reference(row.texts(BANK_REFERENCE)),
            counterparty: one_line(row.text(COUNTERPARTY)),
            counterparty_account: one_line(row.text(COUNTERPARTY_ACCOUNT)),
            description: joined(row.texts(DESCRIPTION)),
            details: details.boxed(),
        };
        // A balance is only a check, so one that cannot be read stops nothing.
        let balance_minor =
            figure(BALANCE).ok().flatten().and_then(|balance| currency.to_minor(balance).ok());
        let note = Note { is_debit, flags: Flags::of(row, &self.flag_places), balance_minor };
        let group = self.group(table.source.format(), row.text(BANK_ACCOUNT), currency, status);
        group.statement.lines.push(line);
        group.notes.push(note);
        self.rows += 1;
        Ok(())
    }

    fn group(
        &mut self,
        format: Format,
        account: &str,
        currency: Currency,
        status: Status,
    ) -> &mut Group {
        let is_same = |(at, spelled): &&(usize, String)| {
            let last = &self.groups[*at].statement;
            (last.currency, last.status) == (currency, status) && spelled == account
        };
        if let Some((at, _)) = self.last.as_ref().filter(is_same) {
            return &mut self.groups[*at];
        }
        let statement = Statement {
            status,
            is_advice: status != Status::Booked,
            ..Statement::new(format, account, currency)
        };
        let at = *self
            .places
            .entry((statement.bank_account.clone(), currency, status))
            .or_insert(self.groups.len());
        if at == self.groups.len() {
            self.groups.push(Group { statement, notes: Vec::new() });
        }
        self.last = Some((at, account.into()));
        &mut self.groups[at]
    }
}

/// Some reports write a fee as what it does to the amount, and so with a minus.
fn as_a_cost(fee: Decimal, gross: Option<Decimal>, net: Decimal) -> Decimal {
    if gross.and_then(|gross| gross.plus(fee)) == Some(net) { -fee } else { fee }
}

fn status(cell: &str) -> Status {
    if cell.is_empty() {
        return Status::Booked;
    }
    let words = plain_words(cell).concat();
    let fits = |(_, starts): &&(Status, &str)| {
        starts.split_whitespace().any(|start| words.starts_with(start))
    };
    UNBOOKED.iter().find(fits).map_or(Status::Booked, |(status, _)| *status)
}

/// 0 for a row that gives the opening balance, and 1 for the closing one.
fn balance_side(label: &str) -> Option<usize> {
    let has = |word: &[u8]| {
        label.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word))
    };
    if label.len() > 48 || !(has(b"balance") || has(b"aldo") || has(b"solde")) {
        return None;
    }
    // A date may follow, as in "Beginning balance as of 01/01/2027".
    let words = plain_words(label);
    let name =
        words.iter().take_while(|word| !word.starts_with(|letter: char| letter.is_ascii_digit()));
    let name: String = name
        .filter(|word| !["as", "on", "am", "per", "au", "al"].contains(&word.as_str()))
        .map(Text::as_str)
        .collect();
    let name = name.strip_suffix("of").unwrap_or(&name);
    [OPENINGS, CLOSINGS]
        .iter()
        .position(|names| names.split_whitespace().any(|known| known == name))
}
