//! Tables of loans and of their receipts.

use std::fs::File;
use std::marker::PhantomData;
use std::ops::ControlFlow;

use oncebook_core::decimal::{Amount, Decimal};
use oncebook_core::loan::{DayCount, NewLoan, NewReceipt};
use oncebook_core::money::CurrencyCode;
use oncebook_core::reference::letters_and_digits;
use oncebook_core::text::quoted;

use self::sealed::Layout;
use crate::fault::Cause;
use crate::input::Input;
use crate::table::{Opened, Row, Shape, Table, names};
use crate::{Malformed, ReadOptions};

/// Both tables have these.
const LOAN: usize = 0;
const BORROWER: usize = 1;
const CURRENCY: usize = 2;
const AMOUNT: usize = 3;
const DATE: usize = 4;

const KEY: usize = 5;
const REFERENCE: usize = 6;

const ANNUAL_RATE: usize = 5;
const INSTALMENTS: usize = 6;
const PRODUCT: usize = 7;
const DAY_COUNT: usize = 8;
const FIRST_DUE_ON: usize = 9;
const GRACE_DAYS: usize = 10;
const BALANCES_ON: usize = 11;
const FIRST_OTHER_AMOUNT: usize = 12;

const LOAN_NAMES: &str = "* loanid loannumber loanno darlehen darlehensnummer";
const BORROWER_NAMES: &str = "* borrowerid customerid customernumber";

static LOANS: Shape = Shape {
    columns: &[
        ("loan", LOAN_NAMES),
        ("borrower", BORROWER_NAMES),
        ("currency", names!(currency)),
        ("principal", concat!(names!(amount), " loanamount")),
        ("opened_on", "* opened startdate disbursedon date"),
        ("annual_rate", "* rate interestrate zinssatz"),
        ("instalments", "* installments months termmonths"),
        ("product", "*"),
        ("day_count", "*"),
        ("first_due_on", "* firstduedate"),
        ("grace_days", "* graceperiod grace"),
        ("balances_on", "*"),
        ("instalment_amount", "* installmentamount"),
        ("escrow", "*"),
        ("late_fee", "* latefees latecharge"),
        ("principal_owed", "* outstanding outstandingprincipal principalbalance balance"),
        ("interest_owed", "*"),
        ("fees_owed", "*"),
        ("escrow_held", "*"),
        ("arrears", "*"),
    ],
    joined_column: None,
    presets: &[],
    telling_column: DATE,
    required: &[&[LOAN, AMOUNT, ANNUAL_RATE, DATE, INSTALMENTS]],
    example_header: "loan,currency,principal,annual_rate,opened_on,instalments",
};

static RECEIPTS: Shape = Shape {
    columns: &[
        ("loan", LOAN_NAMES),
        ("borrower", BORROWER_NAMES),
        ("currency", names!(currency)),
        ("amount", names!(amount)),
        ("effective_on", "* effectivedate receivedon date datum fecha data"),
        ("key", "* receipt receiptid paymentid transactionid id"),
        ("reference", names!(reference)),
    ],
    joined_column: None,
    presets: &[],
    telling_column: DATE,
    required: &[&[KEY, LOAN, DATE, AMOUNT], &[KEY, BORROWER, DATE, AMOUNT]],
    example_header: "key,loan,effective_on,amount",
};

/// A loan or a receipt.
pub trait Item: Send + Sized {
    #[doc(hidden)]
    const LAYOUT: Layout<Self>;
}

mod sealed {
    use super::{Cause, Decimal, Row, Shape};

    #[derive(Debug)]
    pub struct Layout<T> {
        pub(super) shape: &'static Shape,
        /// Also gives what a row of totals adds up.
        pub(super) read: fn(Row<'_>) -> Result<(T, Decimal), Cause>,
    }
}

impl Item for NewLoan {
    const LAYOUT: Layout<Self> = Layout { shape: &LOANS, read: loan };
}

impl Item for NewReceipt {
    const LAYOUT: Layout<Self> = Layout { shape: &RECEIPTS, read: receipt };
}

/// A file whose every row is well formed. It is read in memory that does not grow with it.
#[derive(Debug)]
pub struct ItemFile<T>(Table<'static>, PhantomData<T>);

impl<T: Item> ItemFile<T> {
    pub fn checked(file: File, options: &ReadOptions) -> Result<Self, Malformed> {
        let source = Opened::new(Input::of_file(file)?.only_member()?, options)?.into_source()?;
        let mut table = Table::new(source, T::LAYOUT.shape, options)?;
        table.settle(|table| {
            let (mut sum, mut count) = (Decimal::ZERO, 0);
            let totals = table.read(|row| {
                (sum, count) = (
                    sum.plus((T::LAYOUT.read)(row.whole()?)?.1)
                        .ok_or("the amounts are too large")?,
                    count + 1,
                );
                Ok(ControlFlow::Continue(()))
            })?;
            match table.check_totals(&totals, (AMOUNT, CURRENCY), &[sum], count) {
                Some(Err((line, cause))) => {
                    Err(Malformed::at(line, format!("{cause}; correct or remove that row")))
                }
                _ => Ok(()),
            }
        })?;
        Ok(Self(table, PhantomData))
    }

    pub fn unused_columns(&self) -> Vec<String> {
        self.0.header.unused()
    }

    /// Gives `take` the rows with their lines, so many at a time, for as long as it returns true.
    pub fn read_in(
        self,
        size: usize,
        mut take: impl FnMut(Vec<(u64, T)>) -> bool,
    ) -> Result<(), Malformed> {
        let mut rows = Vec::new();
        self.0.read(|row| {
            rows.push((row.line, (T::LAYOUT.read)(row.whole()?)?.0));
            let goes_on = rows.len() < size || take(std::mem::take(&mut rows));
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        take(rows);
        Ok(())
    }
}

fn not_negative(amount: Decimal) -> Result<Amount, Cause> {
    match amount.is_negative() {
        true => {
            Err(format!("the amount {amount} is negative; to take a receipt back, return it")
                .into())
        }
        false => Ok(Amount::of(amount)),
    }
}

fn money(row: Row<'_>) -> Result<(Amount, Option<CurrencyCode>), Cause> {
    let (amount, currency) = row.money(AMOUNT, CURRENCY)?;
    Ok((not_negative(amount)?, currency.map(|currency| currency.code)))
}

fn receipt(row: Row<'_>) -> Result<(NewReceipt, Decimal), Cause> {
    let ((amount, currency), [loan, borrower, reference]) =
        (money(row)?, [LOAN, BORROWER, REFERENCE].map(|column| row.text(column).into()));
    let receipt = NewReceipt {
        key: row.required(KEY)?.into(),
        loan,
        borrower,
        effective_on: row.date(DATE)?,
        amount,
        currency,
        reference,
    };
    receipt.check_form()?;
    Ok((receipt, amount.get()))
}

fn loan(row: Row<'_>) -> Result<(NewLoan, Decimal), Cause> {
    let (principal, currency) = money(row)?;
    let date = |column| (!row.text(column).is_empty()).then(|| row.date(column)).transpose();
    let count = |text: &str| {
        let whole = text
            .replace(',', ".")
            .parse::<Decimal>()
            .ok()
            .filter(|_| !text.ends_with("000"))
            .and_then(|number| number.at_scale(0));
        whole
            .and_then(|whole| u16::try_from(whole).ok())
            .ok_or_else(|| format!("{} is no count of months or days", quoted(text)))
    };
    let mut others = [None; 8];
    for (column, amount) in (FIRST_OTHER_AMOUNT..).zip(&mut others) {
        *amount = row
            .money_if_any(column, CURRENCY)?
            .map(|(amount, _)| not_negative(amount))
            .transpose()?;
    }
    let [
        instalment_amount,
        escrow,
        late_fee,
        principal_owed,
        interest_owed,
        fees_owed,
        escrow_held,
        arrears,
    ] = others;
    let loan = NewLoan {
        loan: row.required(LOAN)?.into(),
        borrower: row.text(BORROWER).into(),
        product: row.text(PRODUCT).into(),
        currency,
        principal,
        // No rate reaches a thousand, so a comma can only be a decimal mark.
        annual_rate: row.required(ANNUAL_RATE)?.replace(',', ".").parse()?,
        day_count: match letters_and_digits(row.text(DAY_COUNT)).as_str() {
            "" | "actual365" | "act365" => DayCount::Actual365,
            "actual360" | "act360" => DayCount::Actual360,
            "30360" | "30e360" => DayCount::Thirty360,
            _ => {
                return Err(format!(
                    "the day count {} is not actual/365, actual/360 or 30/360",
                    quoted(row.text(DAY_COUNT))
                )
                .into());
            }
        },
        opened_on: row.date(DATE)?,
        instalments: count(row.required(INSTALMENTS)?)?,
        first_due_on: date(FIRST_DUE_ON)?,
        instalment_amount,
        escrow,
        late_fee,
        grace_days: Some(row.text(GRACE_DAYS))
            .filter(|text| !text.is_empty())
            .map_or(Ok(0), count)?,
        balances_on: date(BALANCES_ON)?,
        principal_owed,
        interest_owed,
        fees_owed,
        escrow_held,
        arrears,
    };
    loan.check_form()?;
    Ok((loan, principal.get()))
}
