//! One entry of a camt file, with the transactions that it books.

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::statement::{BatchItem, Details, Line};
use oncebook_core::text::{Text, quoted};

use super::{first_reference, leading_date};
use crate::fault::Cause;
use crate::text::{append, one_line};
use crate::xml::Element;

/// The texts of a balance or an entry, gathered until it ends. Their order varies.
#[derive(Default)]
pub(super) struct Figure {
    amount: Text,
    currency: Text,
    pub direction: Text,
    pub date: Text,
    /// A balance's type, or an entry's status.
    pub code: Text,
}

#[derive(Default)]
pub(super) struct Entry {
    pub figure: Figure,
    value_date: Text,
    is_reversal: bool,
    bank_reference: Text,
    info: Text,
    batch_id: Text,
    batch_size: Option<u64>,
    charges: Charges,
    ended: Vec<Transaction>,
    open: Transaction,
}

#[derive(Default)]
struct Transaction {
    figure: Figure,
    end_to_end_id: Text,
    bank_reference: Text,
    creditor_reference: Text,
    mandate_id: Text,
    check_number: Text,
    remittance: Text,
    info: Text,
    is_return: bool,
    return_reason: Text,
    charges: Charges,
    debtor: Party,
    creditor: Party,
}

#[derive(Default)]
struct Party {
    name: Text,
    account: Text,
}

/// A total, or the records that it sums. Which of them a file gives depends on its version.
#[derive(Default)]
struct Charges {
    total: Option<(Decimal, Text)>,
    records: Vec<(Decimal, Text)>,
}

impl Figure {
    pub fn note(&mut self, path: &str, element: &Element<'_>) {
        match path {
            "Amt" => (self.amount, self.currency) = (element.text.into(), element.currency.into()),
            "CdtDbtInd" => self.direction = element.text.into(),
            _ => {}
        }
    }

    /// Signed by the direction alone: neither a reversal nor the details change what moved.
    pub fn money(&self, account_currency: Option<Currency>) -> Result<(Currency, i64), Cause> {
        let currency = match account_currency {
            Some(currency) if self.currency.is_empty() || self.currency == currency.code() => {
                currency
            }
            _ => self.currency.parse()?,
        };
        let size = number(&self.amount).ok_or_else(|| {
            format!("{} is not an amount; export the statement again", quoted(&self.amount))
        })?;
        match self.direction.as_str() {
            "CRDT" => Ok((currency, currency.to_minor(size)?)),
            "DBIT" => Ok((currency, currency.to_minor(-size)?)),
            other => Err(format!(
                "the direction {} is neither CRDT nor DBIT; export the statement again",
                quoted(other)
            )
            .into()),
        }
    }
}

impl Entry {
    pub fn note(&mut self, path: &str, element: &Element<'_>) {
        let text = element.text;
        if let Some(path) = path.strip_prefix("NtryDtls/TxDtls") {
            return match path {
                "" => self.ended.push(std::mem::take(&mut self.open)),
                _ if text.is_empty() => {}
                "/Refs/PmtInfId" if self.batch_id.is_empty() => self.batch_id = text.into(),
                _ => self.open.note(path.strip_prefix('/').unwrap_or_default(), element),
            };
        }
        match path {
            _ if text.is_empty() => {}
            "Sts" | "Sts/Cd" | "Sts/Prtry" => self.figure.code = text.into(),
            "BookgDt/Dt" | "BookgDt/DtTm" => self.figure.date = text.into(),
            "ValDt/Dt" | "ValDt/DtTm" => self.value_date = text.into(),
            "RvslInd" => self.is_reversal = matches!(text, "true" | "1"),
            "AcctSvcrRef" => self.bank_reference = first_reference([text]),
            "AddtlNtryInf" => self.info = one_line(text),
            "NtryDtls/Btch/PmtInfId" => self.batch_id = text.into(),
            "NtryDtls/Btch/NbOfTxs" => {
                self.batch_size = text
                    .parse()
                    .ok()
                    .map(|size: u64| size.saturating_add(self.batch_size.unwrap_or(0)))
            }
            _ => {
                self.charges.note(path, element);
                self.figure.note(path, element);
            }
        }
    }

    /// `made_on` stands in for a date that the entry lacks.
    pub fn into_line(
        mut self,
        file_line: u64,
        (currency, amount_minor): (Currency, i64),
        made_on: Option<Date>,
    ) -> Result<Line, Cause> {
        let value_on = (!self.value_date.is_empty()).then(|| date(&self.value_date)).transpose()?;
        let booked_on = match value_on.or(made_on) {
            Some(day) if self.figure.date.is_empty() => day,
            _ => date(&self.figure.date)?,
        };
        let of_transactions =
            self.ended.iter().filter_map(|transaction| transaction.charges.sum_in(currency));
        let mut details = Details {
            charges: self
                .charges
                .sum_in(currency)
                .or_else(|| of_transactions.reduce(|a, b| a.plus(b).unwrap_or(a))),
            batch_id: first_reference([self.batch_id.as_str()]),
            batch_size: self.batch_size.filter(|size| *size > 1),
            ..Details::default()
        };
        details.charges.take_if(|charges| charges.is_zero());
        let Self { is_reversal, bank_reference, .. } = self;
        let mut line = Line {
            file_line,
            booked_on,
            value_on,
            amount_minor,
            is_reversal,
            bank_reference,
            ..Line::default()
        };
        if self.ended.len() == 1 && details.batch_size.is_none() {
            let mut only = self.ended.remove(0);
            if line.bank_reference.is_empty() {
                line.bank_reference = first_reference([only.bank_reference.as_str()]);
            }
            details.creditor_reference = first_reference([only.creditor_reference.as_str()]);
            (details.mandate_id, details.check_number) =
                (std::mem::take(&mut only.mandate_id), std::mem::take(&mut only.check_number));
            let item = only.into_item(&self.figure.direction, is_reversal, &self.info);
            (line.reference, line.end_to_end_id, line.description) =
                (item.reference, item.end_to_end_id, item.description);
            (line.counterparty, line.counterparty_account) =
                (item.counterparty, item.counterparty_account);
            details.return_reason = item.return_reason;
        } else {
            let item = |transaction: Transaction| {
                transaction.into_item(&self.figure.direction, is_reversal, "")
            };
            (details.batch, line.description) =
                (self.ended.into_iter().map(item).collect(), self.info);
        }
        if line.reference.is_empty() {
            line.reference.clone_from(&details.batch_id);
        }
        Ok(Line { details: details.boxed(), ..line })
    }
}

impl Transaction {
    fn note(&mut self, path: &str, element: &Element<'_>) {
        let text = element.text;
        self.is_return |= path.starts_with("RtrInf/");
        let field = match path {
            "Refs/EndToEndId" => &mut self.end_to_end_id,
            "Refs/AcctSvcrRef" => &mut self.bank_reference,
            "Refs/MndtId" => &mut self.mandate_id,
            "Refs/ChqNb" => &mut self.check_number,
            // A payment of several invoices.
            "RmtInf/Strd/CdtrRefInf/Ref" if !self.creditor_reference.is_empty() => {
                return append(&mut self.remittance, &one_line(text));
            }
            "RmtInf/Strd/CdtrRefInf/Ref" | "RmtInf/Strd/CdtrRefInf/CdtrRef" => {
                &mut self.creditor_reference
            }
            "RltdPties/Dbtr/Nm" | "RltdPties/Dbtr/Pty/Nm" => &mut self.debtor.name,
            "RltdPties/Cdtr/Nm" | "RltdPties/Cdtr/Pty/Nm" => &mut self.creditor.name,
            "RltdPties/DbtrAcct/Id/IBAN" | "RltdPties/DbtrAcct/Id/Othr/Id" => {
                &mut self.debtor.account
            }
            "RltdPties/CdtrAcct/Id/IBAN" | "RltdPties/CdtrAcct/Id/Othr/Id" => {
                &mut self.creditor.account
            }
            "RtrInf/Rsn/Cd" | "RtrInf/Rsn/Prtry" | "RtrInf/RtrRsn/Cd" => &mut self.return_reason,
            "AddtlTxInf" => &mut self.info,
            "RmtInf/Ustrd" | "RmtInf/Strd/AddtlRmtInf" | "RmtInf/Strd/RfrdDocInf/Nb" => {
                return append(&mut self.remittance, &one_line(text));
            }
            // Before version 3 a transaction has no amount of its own but these.
            "AmtDtls/TxAmt/Amt" | "AmtDtls/InstdAmt/Amt" if self.figure.amount.is_empty() => {
                return self.figure.note("Amt", element);
            }
            _ => {
                self.charges.note(path, element);
                return self.figure.note(path, element);
            }
        };
        *field = one_line(text);
    }

    fn into_item(self, entry_direction: &str, is_reversal: bool, entry_info: &str) -> BatchItem {
        let is_in =
            if self.figure.direction.is_empty() { entry_direction } else { &self.figure.direction }
                == "CRDT";
        // A reversal or a return keeps the parties of the payment that it undoes.
        let was_in = is_in != (is_reversal || self.is_return);
        let other = if was_in { self.debtor } else { self.creditor };
        let [theirs, ours] = [&self.creditor_reference, &self.end_to_end_id].map(Text::as_str);
        // The payee chose the creditor reference, and the payer the end-to-end id: ours goes first.
        let references = if is_in && was_in { [theirs, ours] } else { [ours, theirs] };
        let texts = [self.remittance, entry_info.into(), self.info];
        BatchItem {
            amount: number(&self.figure.amount).map(|size| if is_in { size } else { -size }),
            currency: CurrencyCode::new(&self.figure.currency),
            reference: first_reference(references.into_iter().chain([self.check_number.as_str()])),
            end_to_end_id: first_reference([ours]),
            counterparty: other.name,
            counterparty_account: other.account,
            description: texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default(),
            return_reason: self.return_reason,
        }
    }
}

impl Charges {
    fn note(&mut self, path: &str, element: &Element<'_>) {
        let Some(path) = path.strip_prefix("Chrgs/") else { return };
        let money = number(element.text).map(|amount| (amount, element.currency.into()));
        match (path, self.records.last_mut()) {
            ("TtlChrgsAndTaxAmt", _) => self.total = money,
            ("Amt" | "Rcrd/Amt", _) => self.records.extend(money),
            ("CdtDbtInd" | "Rcrd/CdtDbtInd", Some((amount, _))) if element.text == "CRDT" => {
                *amount = -*amount
            }
            _ => {}
        }
    }

    fn sum_in(&self, currency: Currency) -> Option<Decimal> {
        let parts = if self.records.is_empty() { self.total.as_slice() } else { &self.records };
        let mut amounts =
            parts.iter().filter(|(_, code)| code == currency.code()).map(|(amount, _)| *amount);
        amounts.next().and_then(|first| amounts.try_fold(first, Decimal::plus))
    }
}

/// An unsigned `xs:decimal`, in which `.5` and `5.` are numbers.
pub(super) fn number(text: &str) -> Option<Decimal> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    Decimal::from_digits(whole.strip_prefix('+').unwrap_or(whole), fraction)
}

pub(super) fn date(text: &str) -> Result<Date, Cause> {
    leading_date(text, "YYYY-MM-DD")
}
