//! A trial balance from another system: a row per account, with its debit or credit balance.

use std::ops::ControlFlow;

use oncebook_core::entry::NewPosting;

use crate::fault::Cause;
use crate::input::Input;
use crate::table::{Opened, Row, Shape, Table};
use crate::{Malformed, ReadOptions};

const ACCOUNT: usize = 0;
const DEBIT: usize = 1;
const CREDIT: usize = 2;
const CURRENCY: usize = 3;

static BALANCES: Shape = Shape {
    columns: &[
        ("account", "* accountname konto compte cuenta conta conto rekening"),
        ("debit", "* debits debitbalance dr soll debe dare debet"),
        ("credit", "* credits creditbalance cr haben haber avere"),
        ("currency", "* ccy wahrung waehrung devise moneda moeda divisa valuta"),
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
        table.read(|row| {
            postings.extend(balance(row.whole()?)?);
            Ok(ControlFlow::Continue(()))
        })?;
        if postings.is_empty() {
            return Err(Malformed::whole_file("has no balances; export it again"));
        }
        Ok(postings)
    })
}

fn balance(row: Row<'_>) -> Result<Option<NewPosting>, Cause> {
    let mut posting =
        NewPosting::new(row.required(ACCOUNT)?.parse()?, oncebook_core::decimal::Decimal::ZERO);
    for column in [DEBIT, CREDIT] {
        if let Some((amount, currency)) = row.money_if_any(column, CURRENCY)? {
            if amount.is_negative() {
                return Err(format!("the balance {amount} is negative; write it without a sign, under debit or under credit").into());
            }
            let sum = posting.amount.plus(if column == DEBIT { amount } else { -amount });
            posting.amount = sum.ok_or("the balance is too large; check it")?;
            posting.currency = currency.map(|currency| currency.code);
        }
    }
    Ok(Some(posting).filter(|posting| !posting.amount.is_zero()))
}
