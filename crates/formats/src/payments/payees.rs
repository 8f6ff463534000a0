//! A table of payees, a row for each payment.

use std::ops::ControlFlow;

use oncebook_core::decimal::{Amount, Decimal};
use oncebook_core::payment::{AccountKind, Payee};
use oncebook_core::text::quoted;

use crate::fault::Cause;
use crate::input::Input;
use crate::table::{Opened, Row, Shape, Table, names};
use crate::{Malformed, ReadOptions};

const REFERENCE: usize = 0;
const NAME: usize = 1;
const AMOUNT: usize = 2;
const CURRENCY: usize = 3;
const IBAN: usize = 4;
const BIC: usize = 5;
const ROUTING: usize = 6;
const ACCOUNT: usize = 7;
const ACCOUNT_TYPE: usize = 8;
const DESCRIPTION: usize = 9;
const PAYEE_ID: usize = 10;

static PAYEES: Shape = Shape {
    columns: &[
        ("reference", names!(reference)),
        ("name", "* payee payeename beneficiary empfanger empfaenger beneficiaire nom nombre naam"),
        ("amount", concat!(names!(amount), " netpay")),
        ("currency", names!(currency)),
        ("iban", "*"),
        ("bic", "* swift"),
        ("routing", "* routingnumber aba"),
        ("account", "* accountnumber"),
        ("account_type", "*"),
        ("description", concat!(names!(description), " remittance verwendungszweck")),
        ("payee_id", "* employeeid staffnumber personalnummer supplierid"),
    ],
    joined_column: None,
    presets: &[],
    telling_column: NAME,
    required: &[&[REFERENCE, NAME, AMOUNT]],
    example_header: "reference,name,iban,amount",
};

#[derive(Debug, Default)]
pub struct PayeeFile {
    pub payees: Vec<Payee>,
    /// Where each stands.
    pub lines: Vec<u64>,
    pub unused_columns: Vec<String>,
}

pub fn read(bytes: &[u8], options: &ReadOptions) -> Result<PayeeFile, Malformed> {
    let source = Opened::new(Input::Borrowed(bytes).only_member()?, options)?.into_source()?;
    Table::new(source, &PAYEES, options)?.settle(|table| {
        let (mut file, mut sum) = (
            PayeeFile { unused_columns: table.header.unused(), ..PayeeFile::default() },
            Decimal::ZERO,
        );
        let totals = table.read(|row| {
            let payee = payee(row.whole()?)?;
            sum = sum.plus(payee.amount.get()).ok_or("the amounts are too large")?;
            file.payees.push(payee);
            file.lines.push(row.line);
            Ok(ControlFlow::Continue(()))
        })?;
        match table.check_totals(&totals, (AMOUNT, CURRENCY), &[sum], file.payees.len() as u64) {
            Some(Err((line, cause))) => {
                Err(Malformed::at(line, format!("{cause}; correct or remove that row")))
            }
            _ if file.payees.is_empty() => {
                Err(Malformed::whole_file("has no payees; export it again"))
            }
            _ => Ok(file),
        }
    })
}

fn payee(row: Row<'_>) -> Result<Payee, Cause> {
    let (amount, currency) = row.money(AMOUNT, CURRENCY)?;
    if amount.is_negative() {
        return Err(
            format!("the amount {amount} is negative; a payment takes no money back").into()
        );
    }
    let account_type = match row.text(ACCOUNT_TYPE).to_lowercase().as_str() {
        "" => None,
        "checking" | "c" => Some(AccountKind::Checking),
        "savings" | "saving" | "s" => Some(AccountKind::Savings),
        other => {
            return Err(format!(
                "the account type {} is neither checking nor savings",
                quoted(other)
            )
            .into());
        }
    };
    let [iban, bic, routing, account, description, payee_id] =
        [IBAN, BIC, ROUTING, ACCOUNT, DESCRIPTION, PAYEE_ID].map(|column| row.text(column).into());
    Ok(Payee {
        reference: row.required(REFERENCE)?.into(),
        name: row.required(NAME)?.into(),
        amount: Amount::of(amount),
        currency: currency.map(|currency| currency.code),
        iban,
        bic,
        routing,
        account,
        account_type,
        description,
        payee_id,
    })
}
