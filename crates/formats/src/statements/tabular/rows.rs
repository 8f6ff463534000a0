//! One pass over a table: each row's figures, with its texts left to a [`Keeper`].

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::statement::{Format, Statement, Status};
use oncebook_core::text::{Text, quoted};

use super::columns::*;
use super::labels::{self, Balance};
use super::signs::Flags;
use crate::Fault;
use crate::fault::Cause;
use crate::table::{Row, Table, is_a_total};

/// Keeps as much of each row's text as its reader needs.
pub(crate) trait Keeper {
    const MAX_ROWS: usize;

    /// `rows` is a guess.
    fn for_a_file_of(bytes: usize, rows: usize) -> Self;
    fn keep(&mut self, row: Row<'_>, fees: Option<&Fees>) -> Result<(), Cause>;
    /// For a row that moves nothing itself: more text for the last one, or a payment of its batch.
    fn continue_last(&mut self, row: Row<'_>);
    fn forget_last(&mut self);
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Fees {
    pub gross: Option<Decimal>,
    /// Positive for a cost.
    pub fee: Option<Decimal>,
}

#[derive(Clone, Copy)]
pub(crate) struct Figure {
    /// As it is written, until the whole table has shown which way it goes.
    pub amount_minor: i64,
    pub file_line: u32,
    pub booked_on: Date,
    /// The place of its statement.
    pub statement: u32,
    /// Whether it stands in the column for money out.
    pub(super) is_debit: bool,
}

/// A row that gives a balance and no amount.
pub(super) struct BalanceRow {
    pub file_line: u64,
    pub kind: Option<Balance>,
    pub on: Option<Date>,
    pub amount: Decimal,
}

#[derive(Default)]
pub(super) struct Rows {
    pub figures: Vec<Figure>,
    /// For each figure, if the table has a running balance.
    pub balances: Vec<Option<i64>>,
    /// For each figure, if the table has `flag_places`.
    pub flags: Vec<Flags>,
    pub flag_places: Vec<usize>,
    /// One for each account, currency and status, with no lines.
    pub statements: Vec<Statement>,
    pub balance_rows: Vec<BalanceRow>,
    pub left_out: u64,
    pub failed_fees: Vec<Fault>,
    /// The last figure's description, if it could be a word such as "Total".
    last_label: String,
    places: BTreeMap<(Text, Currency, Status), u32>,
    /// The last row's account and status as the table spells them, and what that status means.
    spelled: (String, String, Option<Status>),
    /// The last row's currency cell, if its amount was plain cents and it had no fees.
    plain_in: Option<Text>,
}

impl Rows {
    pub fn new(flag_places: Vec<usize>, rows: usize) -> Self {
        Self { flag_places, figures: Vec::with_capacity(rows), ..Self::default() }
    }

    pub fn take<K: Keeper>(
        &mut self,
        table: &Table<'_>,
        row: Row<'_>,
        keeper: &mut K,
    ) -> Result<ControlFlow<()>, Cause> {
        let has_amount = !(row.text(AMOUNT).is_empty()
            && row.text(MONEY_OUT).is_empty()
            && row.text(MONEY_IN).is_empty());
        let (date, description) = (row.text(DATE), row.text(DESCRIPTION));
        // A word may stand in place of the date, such as "Pending" or "Opening balance".
        let word = date.starts_with(char::is_alphabetic).then_some(date);
        let unbooked = word.and_then(labels::status).filter(|status| *status != Status::Booked);
        let status = unbooked.map_or_else(|| self.status(row.text(STATUS)), Ok)?;
        let kind = word.and_then(labels::balance).or_else(|| labels::balance(description));
        if status != Status::Booked && (date.is_empty() || unbooked.is_some() || !has_amount) {
            self.left_out += 1;
        } else if kind.is_none()
            && !has_amount
            && (date.is_empty() && row.is_split() || !row.text(BATCH_AMOUNT).is_empty())
        {
            keeper.continue_last(row);
        } else if kind.is_some() || !has_amount && !row.text(BALANCE).is_empty() {
            let stated = [BALANCE, AMOUNT]
                .into_iter()
                .find_map(|column| row.money_if_any(column, CURRENCY).ok()?);
            let on =
                if kind.is_some() { row.date(DATE).ok() } else { Some(row.whole()?.date(DATE)?) };
            self.balance_rows.extend(stated.map(|(amount, _)| BalanceRow {
                file_line: row.line,
                kind,
                on,
                amount,
            }));
        } else {
            self.add(table, row.whole()?, status, keeper)?;
            self.last_label.clear();
            if description.len() < 16 && description.starts_with(['T', 't', 'S', 's', 'G']) {
                self.last_label.push_str(description);
            }
        }
        Ok(if self.figures.len() > K::MAX_ROWS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    #[inline]
    fn status(&mut self, cell: &str) -> Result<Status, Cause> {
        if cell.is_empty() {
            return Ok(Status::Booked);
        }
        if self.spelled.1 != cell {
            (self.spelled.1, self.spelled.2) = (cell.into(), labels::status(cell));
        }
        self.spelled.2.ok_or_else(|| {
            let remedy = "write booked, pending or failed there, or pass --columns status= if all rows count";
            format!("the status {} is not known; {remedy}", quoted(cell)).into()
        })
    }

    #[inline(always)]
    fn add(
        &mut self,
        table: &Table<'_>,
        row: Row<'_>,
        status: Status,
        keeper: &mut impl Keeper,
    ) -> Result<(), Cause> {
        let booked_on = row.date(DATE)?;
        let (amount_minor, is_debit, statement) = match self.like_the_last(row, status) {
            Some((cents, statement)) => {
                keeper.keep(row, None)?;
                (cents, false, statement)
            }
            None => self.read_money(table, row, status, keeper)?,
        };
        let file_line = row.line.try_into().map_err(|_| "the file has too many lines; split it")?;
        if table.has(BALANCE) {
            // A balance is only a check, so one that cannot be read stops nothing.
            let balance = row.money_if_any(BALANCE, CURRENCY).ok().flatten();
            let currency = self.statements[statement as usize].currency;
            self.balances.push(balance.and_then(|(balance, _)| currency.to_minor(balance).ok()));
        }
        if !self.flag_places.is_empty() {
            self.flags.push(Flags::of(row, &self.flag_places));
        }
        self.figures.push(Figure { amount_minor, file_line, booked_on, statement, is_debit });
        Ok(())
    }

    /// The cents and the statement of a row that differs from the last in nothing that decides them.
    #[inline(always)]
    fn like_the_last(&self, row: Row<'_>, status: Status) -> Option<(i64, u32)> {
        let is =
            |cell: &str, known: &str| cell.len() == known.len() && cell.bytes().eq(known.bytes());
        let statement = self.figures.last()?.statement;
        let is_alike = is(row.text(CURRENCY), self.plain_in.as_ref()?)
            && is(row.text(BANK_ACCOUNT), &self.spelled.0)
            && self.statements[statement as usize].status == status;
        Some((row.plain_cents(AMOUNT).filter(|_| is_alike)?, statement))
    }

    /// Its amount, whether that stands in the column for money out, and its statement.
    #[inline(never)]
    fn read_money(
        &mut self,
        table: &Table<'_>,
        row: Row<'_>,
        status: Status,
        keeper: &mut impl Keeper,
    ) -> Result<(i64, bool, u32), Cause> {
        self.plain_in = None;
        let ((mut amount, currency), is_debit) = if table.has(AMOUNT) {
            (row.money(AMOUNT, CURRENCY)?, false)
        } else {
            match (row.money_if_any(MONEY_OUT, CURRENCY)?, row.money_if_any(MONEY_IN, CURRENCY)?) {
                (Some(out), Some(zero)) if zero.0.is_zero() => (out, true),
                (Some(out), Some(_)) if !out.0.is_zero() => {
                    return Err("the row has money both out and in; split it in two".into());
                }
                (_, Some(money_in)) => (money_in, false),
                (Some(out), None) => (out, true),
                (None, None) => return Err("the row has no amount; fill one in".into()),
            }
        };
        let currency = currency.ok_or_else(|| {
            format!(
                "{} has no currency; add a currency column or pass --currency",
                quoted(&amount.to_string())
            )
        })?;
        let has_fees = table.has(FEE) || table.has(GROSS) || table.has(EXTRA_FEE);
        let fees = has_fees.then(|| self.fees(row, &mut amount, status)).transpose()?;
        let amount_minor = currency.to_minor(amount)?;
        keeper.keep(row, fees.as_ref())?;
        // A zero shows too little of how the column is written.
        if !has_fees && amount_minor != 0 && row.plain_cents(AMOUNT) == Some(amount_minor) {
            self.plain_in = Some(row.text(CURRENCY).into());
        }
        let account = row.text(BANK_ACCOUNT);
        Ok((
            amount_minor,
            is_debit,
            self.statement(table.source.format(), account, currency, status),
        ))
    }

    /// A fee that comes on top is taken off `amount`.
    fn fees(&mut self, row: Row<'_>, amount: &mut Decimal, status: Status) -> Result<Fees, Cause> {
        let figure =
            |column| Ok::<_, Cause>(row.money_if_any(column, CURRENCY)?.map(|(amount, _)| amount));
        if let Some(fee) = figure(EXTRA_FEE)? {
            let net = amount.plus(-fee).ok_or("the fee is too large; check it")?;
            return Ok(Fees { gross: Some(std::mem::replace(amount, net)), fee: Some(fee) });
        }
        let (Some(gross), Some(fee), net) = (figure(GROSS)?, figure(FEE)?, *amount) else {
            return Ok(Fees { gross: figure(GROSS)?, fee: figure(FEE)? });
        };
        // Some reports write a fee as what it does to the amount, and so with a minus.
        let fee = if gross.plus(fee) == Some(net) { -fee } else { fee };
        if net.plus(fee) != Some(gross)
            && status == Status::Booked
            && self.failed_fees.len() < crate::MAX_LISTED_FAULTS
        {
            self.failed_fees.push(Fault::new(
                Some(row.line),
                format!("the gross of {gross} less the fee of {fee} is not the net of {net}"),
            ));
        }
        Ok(Fees { gross: Some(gross), fee: Some(fee) })
    }

    fn statement(
        &mut self,
        format: Format,
        account: &str,
        currency: Currency,
        status: Status,
    ) -> u32 {
        if let Some(&Figure { statement: at, .. }) = self.figures.last() {
            let last = &self.statements[at as usize];
            if (last.currency, last.status) == (currency, status)
                && (account.is_empty() && self.spelled.0.is_empty() || self.spelled.0 == account)
            {
                return at;
            }
        }
        self.spelled.0 = account.into();
        let statement = Statement {
            status,
            is_advice: status != Status::Booked,
            ..Statement::new(format, account, currency)
        };
        *self.places.entry((statement.bank_account.clone(), currency, status)).or_insert_with(
            || {
                self.statements.push(statement);
                self.statements.len() as u32 - 1
            },
        )
    }

    /// For a figure's statement, the one of the same account with its pending rows.
    pub fn pending_beside(&self, booked: &Statement) -> Option<u32> {
        self.places.get(&(booked.bank_account.clone(), booked.currency, Status::Pending)).copied()
    }

    pub fn ends_like_a_total(&self) -> bool {
        is_a_total(&self.last_label)
    }

    pub fn is_booked(&self, figure: &Figure) -> bool {
        self.statements[figure.statement as usize].status == Status::Booked
    }

    /// Whatever their currencies.
    pub fn sum(&self, counts: impl Fn(&Figure) -> bool) -> Decimal {
        let mut sums = vec![0_i128; self.statements.len()];
        for figure in self.figures.iter().filter(|figure| counts(figure)) {
            sums[figure.statement as usize] += i128::from(figure.amount_minor);
        }
        let sums = self
            .statements
            .iter()
            .zip(sums)
            .map(|(statement, minor)| statement.currency.amount(minor));
        sums.fold(Decimal::ZERO, |sum, part| sum.plus(part).unwrap_or(sum))
    }
}
