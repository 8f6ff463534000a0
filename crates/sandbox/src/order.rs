//! A payment file, as the bank reads it.

use oncebook_core::decimal::Decimal;
use oncebook_core::statement::Format;
use oncebook_core::text::Text;
use oncebook_formats::payments::pain001;
use oncebook_formats::{ReadOptions, statements};

#[derive(Debug)]
pub struct Order {
    /// The message's id, or what tells NACHA files apart.
    pub id: String,
    /// Empty for NACHA.
    pub batch_id: Text,
    /// The IBAN, or for NACHA the company's id.
    pub account: Text,
    pub currency: Text,
    pub payments: Vec<Payment>,
}

#[derive(Debug)]
pub struct Payment {
    pub id: Text,
    pub name: Text,
    pub account: Text,
    /// Negative for a reversal.
    pub amount: Decimal,
    pub trace: Text,
}

impl Order {
    pub fn is_nacha(&self) -> bool {
        self.batch_id.is_empty()
    }

    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(bytes).map_err(|error| error.to_string())?;
        if text.starts_with('<') {
            let order = pain001::read(text).map_err(|malformed| malformed.describe("it"))?;
            let currency = order.transfers[0].currency.clone();
            let payment = |pain001::ReceivedTransfer { id, amount, name, iban, .. }| {
                Ok(Payment {
                    id,
                    name,
                    account: iban,
                    amount: amount.parse().map_err(|_| "an amount is no number")?,
                    trace: Text::default(),
                })
            };
            let payments =
                order.transfers.into_iter().map(payment).collect::<Result<_, String>>()?;
            return Ok(Self {
                id: order.message_id.into(),
                batch_id: order.batch_id,
                account: order.iban,
                currency,
                payments,
            });
        }
        let file = statements::read(bytes, &ReadOptions::default())
            .map_err(|malformed| malformed.describe("it"))?;
        let (Format::Nacha, Some(first), []) =
            (file.format, file.statements.first(), &file.failed_controls[..])
        else {
            return Err("it is neither a pain.001 nor a NACHA file with the right totals".into());
        };
        let payments =
            file.lines().filter(|line| line.counterparty != "OFFSET").map(|line| Payment {
                id: line.reference.clone(),
                name: line.counterparty.clone(),
                account: line.counterparty_account.clone(),
                amount: first.currency.amount(line.amount_minor),
                trace: line.bank_reference.clone(),
            });
        let id = text.chars().skip(3).take(31).collect();
        Ok(Self {
            id,
            batch_id: Text::default(),
            account: first.bank_account.clone(),
            currency: "USD".into(),
            payments: payments.collect(),
        })
    }
}
