//! What a bank file says, as it is understood. It needs no book.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::text::Text;
use oncebook_formats::statements::{self, BankFile, Format, PaymentStatuses};
use oncebook_formats::{Fault, MAX_LISTED_FAULTS, ReadOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::read_file;
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub format: Format,
    /// Its lines, with a camt file's pending ones. In a pain.002, its transactions.
    pub entries: u64,
    /// Of those same lines.
    pub totals: Vec<Totals>,
    pub controls: Controls,
    pub failed_controls: Vec<Fault>,
    /// Lines that an import would leave out.
    pub unbooked: u64,
    pub unused_columns: Vec<String>,
    /// Why an import would refuse it.
    pub not_importable: Option<String>,
    #[serde(flatten)]
    pub statuses: Option<PaymentStatuses>,
    /// The first booked ones.
    pub lines: Vec<InspectedLine>,
}

/// Whether the file's own balances, counts and totals agree with its lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Controls {
    Ok,
    Mismatch,
    /// It has none that is checked.
    None,
}

oncebook_core::display_as_serialized!(Controls);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InspectedLine {
    /// Where in the file it starts.
    pub line: u64,
    pub account: Text,
    pub booked_on: Date,
    pub value_on: Option<Date>,
    pub amount: Decimal,
    pub currency: CurrencyCode,
    pub reference: Text,
    pub bank_reference: Text,
    pub counterparty: Text,
    pub counterparty_account: Text,
    pub description: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub currency: CurrencyCode,
    /// Money in.
    pub credits: Decimal,
    /// Money out.
    pub debits: Decimal,
}

/// Reads a file as an import would, and gives up to `max_lines` of its lines. A table that names no
/// currency is shown in `XXX`.
pub fn inspect(path: &Path, options: &ReadOptions, max_lines: usize) -> Result<Inspection> {
    // XXX is ISO 4217's code for no currency.
    let unknown_currency = CurrencyCode::new("XXX").and_then(|code| Currency::new(code, 2));
    let options = &ReadOptions { unknown_currency, ..options.clone() };
    let mut file = read_file(path)
        .and_then(|bytes| statements::read(&bytes, options))
        .map_err(|malformed| Error::in_file(path, malformed))?;
    if file.statements.iter().any(|statement| Some(statement.currency) == unknown_currency) {
        file.not_importable = Some("it does not name its currency; pass --currency".into());
    }
    let lines = file.statements.iter().flat_map(|statement| {
        statement.lines.iter().map(|line| InspectedLine {
            line: line.file_line,
            account: statement.bank_account.clone(),
            booked_on: line.booked_on,
            value_on: line.value_on,
            amount: statement.currency.amount(line.amount_minor),
            currency: statement.currency.code,
            reference: line.reference.clone(),
            bank_reference: line.bank_reference.clone(),
            counterparty: line.counterparty.clone(),
            counterparty_account: line.counterparty_account.clone(),
            description: line.description.clone(),
        })
    });
    let booked: usize = file.statements.iter().map(|statement| statement.lines.len()).sum();
    file.failed_controls.truncate(MAX_LISTED_FAULTS);
    Ok(Inspection {
        format: file.format,
        entries: file
            .statuses
            .as_ref()
            .map_or((booked + file.pending.len()) as u64, |statuses| statuses.transactions),
        totals: totals(&file, &file.pending),
        lines: lines.take(max_lines).collect(),
        controls: match (file.failed_controls.is_empty(), file.has_controls) {
            (false, _) => Controls::Mismatch,
            (true, true) => Controls::Ok,
            (true, false) => Controls::None,
        },
        failed_controls: file.failed_controls,
        unbooked: file.unbooked,
        unused_columns: file.unused_columns,
        not_importable: file.not_importable,
        statuses: file.statuses,
    })
}

/// What the booked lines and `others` add up to.
pub(super) fn totals(file: &BankFile, others: &[(Currency, i64)]) -> Vec<Totals> {
    let mut sums: BTreeMap<Currency, [i128; 2]> = BTreeMap::new();
    let add =
        |sums: &mut [i128; 2], minor: i64| sums[usize::from(minor < 0)] += i128::from(minor).abs();
    for statement in &file.statements {
        let sums = sums.entry(statement.currency).or_default();
        statement.lines.iter().for_each(|line| add(sums, line.amount_minor));
    }
    others.iter().for_each(|(currency, minor)| add(sums.entry(*currency).or_default(), *minor));
    sums.into_iter()
        .map(|(currency, [credits, debits])| Totals {
            currency: currency.code,
            credits: currency.amount(credits),
            debits: currency.amount(debits),
        })
        .collect()
}
