//! A trial balance from another system: a row per account, with its debit or credit balance.

use std::ops::ControlFlow;

use oncebook_core::decimal::Decimal;
use oncebook_core::entry::NewPosting;

use crate::fault::Cause;
use crate::input::Input;
use crate::table::{Opened, Row, Shape, Table, names};
use crate::{Malformed, ReadOptions};

const ACCOUNT: usize = 0;
const DEBIT: usize = 1;
const CREDIT: usize = 2;
const CURRENCY: usize = 3;

static BALANCES: Shape = Shape {
    columns: &[
        ("account", "* accountname konto compte cuenta conta conto rekening"),
        ("debit", concat!(names!(debit), " debitbalance dr")),
        ("credit", concat!(names!(credit), " creditbalance cr")),
        ("currency", names!(currency)),
    ],
    joined_column: None,
    presets: &[],
    telling_column: ACCOUNT,
    required: &[&[ACCOUNT, DEBIT, CREDIT]],
    example_header: "account,debit,credit,currency",
};

/// A posting for each account whose balance is not zero.
pub fn read(bytes: &[u8], options: &ReadOptions) -> Result<Vec<NewPosting>, Malformed> {
    let source = Opened::new(Input::Borrowed(bytes).only_member()?, options)?.into_source()?;
    Table::new(source, &BALANCES, options)?.settle(|table| {
        let mut postings = Vec::new();
        let (mut sums, mut rows) = ([Decimal::ZERO; 2], 0);
        let totals = table.read(|row| {
            postings.extend(balance(row.whole()?, &mut sums)?);
            rows += 1;
            Ok(ControlFlow::Continue(()))
        })?;
        for (column, sum) in [DEBIT, CREDIT].into_iter().zip(sums) {
            if let Some(Err((line, cause))) =
                table.check_totals(&totals, (column, CURRENCY), &[sum], rows)
            {
                return Err(Malformed::at(line, format!("{cause}; correct or remove that row")));
            }
        }
        if postings.is_empty() {
            return Err(Malformed::whole_file("has no balances; export it again"));
        }
        Ok(postings)
    })
}

/// Also adds its cells to `sums`.
fn balance(row: Row<'_>, sums: &mut [Decimal; 2]) -> Result<Option<NewPosting>, Cause> {
    let mut posting = NewPosting::new(row.required(ACCOUNT)?.parse()?, Decimal::ZERO);
    for (column, total) in [DEBIT, CREDIT].into_iter().zip(sums) {
        if let Some((amount, currency)) = row.money_if_any(column, CURRENCY)? {
            if amount.is_negative() {
                return Err(format!("the balance {amount} is negative; write it without a sign, under debit or under credit").into());
            }
            let sum = posting.amount.plus(if column == DEBIT { amount } else { -amount });
            posting.amount = sum.ok_or("the balance is too large; check it")?;
            *total = total.plus(amount).unwrap_or(*total);
            posting.currency = currency.map(|currency| currency.code);
        }
    }
    Ok(Some(posting).filter(|posting| !posting.amount.is_zero()))
}
