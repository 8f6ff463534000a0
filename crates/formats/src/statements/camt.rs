//! ISO 20022 camt.053 statements, camt.052 reports and camt.054 notifications, in every version.

use jiff::civil::Date;
use oncebook_core::calendar::check_date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::statement::{Line, StatedBalance, Statement, tidy_bank_account};
use oncebook_core::text::{Text, quoted};

use super::{ADVICE, BankFile, Format, first_reference};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::one_line;
use crate::xml::{self, Element};

/// The format, and the path below its statement, if `path` leads into one.
fn within_statement(path: &str) -> Option<(Format, &str)> {
    let (_, message) = path.split_once("/BkToCstmr")?;
    let (_, below) = message.split_once('/')?;
    let (name, rest) = below.split_at(below.find('/').unwrap_or(below.len()));
    match name {
        "Stmt" => Some((Format::Camt053, rest)),
        "Rpt" => Some((Format::Camt052, rest)),
        "Ntfctn" => Some((Format::Camt054, rest)),
        _ => None,
    }
}

/// The texts of a balance or an entry, gathered until it ends. Their order varies.
#[derive(Default)]
struct Figure {
    amount: Text,
    currency: Text,
    direction: Text,
    date: Text,
    /// A balance's type, or an entry's status.
    code: Text,
}

#[derive(Default)]
struct Entry {
    figure: Figure,
    value_date: Text,
    is_reversal: bool,
    bank_reference: Text,
    info: Text,
    batch_id: Text,
    transactions: usize,
    /// Those of the first transaction, which speak for the entry only if it has no other.
    end_to_end_id: Text,
    creditor_reference: Text,
    remittance: String,
    debtor: Party,
    creditor: Party,
}

#[derive(Default)]
struct Party {
    name: Text,
    account: Text,
}

#[derive(Default)]
struct Draft {
    account: Text,
    currency: Option<Currency>,
    number: Text,
    /// With each one's type, line and currency.
    balances: Vec<(Text, u64, Currency, StatedBalance)>,
    lines: Vec<(Currency, Line)>,
    /// The summary's counts and sums: their paths, lines and texts.
    summary: Vec<(Text, u64, Text)>,
    /// The count and the sum of credits, then of debits, booked or not.
    totals: [(i128, i128); 2],
    balance: Figure,
    entry: Entry,
}

pub(super) fn read(xml: &str) -> Result<BankFile, Malformed> {
    let (mut file, mut faults) = (BankFile::new(Format::Camt053), Malformed::default());
    let (mut draft, mut found) = (Draft::default(), false);
    xml::walk(xml, |element| {
        let Some((format, path)) = within_statement(element.path) else { return };
        if format != Format::Camt053 {
            file.format = format;
            file.hinder(ADVICE);
        }
        let step = match path {
            "" => {
                found = true;
                std::mem::take(&mut draft).finish(element.line, &mut file);
                Ok(())
            }
            "/Ntry" => draft.finish_entry(element.line, &mut file),
            "/Bal" => draft.finish_balance(element.line),
            _ => draft.note(path, &element),
        };
        faults.note(element.line, step);
    })?;
    if !found {
        return Err(Malformed::whole_file(
            "is XML but holds no camt statement; export the bank's end-of-day statement",
        ));
    }
    faults.or(file)
}

impl Draft {
    fn note(&mut self, path: &str, element: &Element<'_>) -> Result<(), Cause> {
        let text = element.text;
        if let Some(path) = path.strip_prefix("/Ntry/") {
            self.entry.note(path, element);
        } else if let Some(path) = path.strip_prefix("/Bal/") {
            match path {
                "Tp/CdOrPrtry/Cd" | "Tp/Cd" => self.balance.code = text.into(),
                "Dt/Dt" | "Dt/DtTm" => self.balance.date = text.into(),
                _ => self.balance.note(path, element),
            }
        } else if let Some(path) = path.strip_prefix("/TxsSummry/") {
            self.summary.push((path.into(), element.line, text.into()));
        } else {
            match path {
                "/Acct/Id/IBAN" | "/Acct/Id/Othr/Id" | "/Acct/Id/PrtryAcct/Id" => {
                    self.account = one_line(text)
                }
                // XXX marks an account that holds several currencies.
                "/Acct/Ccy" if text != "XXX" => self.currency = Some(text.parse()?),
                "/ElctrncSeqNb" => self.number = one_line(text),
                _ => {}
            }
        }
        Ok(())
    }

    fn finish_balance(&mut self, line: u64) -> Result<(), Cause> {
        let figure = std::mem::take(&mut self.balance);
        if matches!(figure.code.as_str(), "OPBD" | "PRCD" | "CLBD") {
            let (currency, amount_minor) = figure.money(self.currency)?;
            let balance = StatedBalance { on: date(&figure.date)?, amount_minor };
            self.balances.push((figure.code, line, currency, balance));
        }
        Ok(())
    }

    fn finish_entry(&mut self, line: u64, file: &mut BankFile) -> Result<(), Cause> {
        let entry = std::mem::take(&mut self.entry);
        let (currency, amount_minor) = entry.figure.money(self.currency)?;
        let (count, sum) = &mut self.totals[usize::from(entry.figure.direction == "DBIT")];
        (*count, *sum) = (*count + 1, *sum + i128::from(amount_minor.abs()));
        match entry.figure.code.as_str() {
            "BOOK" | "" => self.lines.push((currency, entry.into_line(line, amount_minor)?)),
            _ => {
                file.unbooked += 1;
                file.pending.push((currency, amount_minor));
            }
        }
        Ok(())
    }

    fn finish(mut self, line: u64, file: &mut BankFile) {
        let balance = |code: &str| {
            self.balances.iter().find(|balance| balance.0 == code).map(|b| (b.1, b.2, b.3))
        };
        let (opening, closing) = (balance("OPBD").or(balance("PRCD")), balance("CLBD"));
        let stated = opening.or(closing).map(|(_, currency, _)| currency);
        let Some(currency) =
            stated.or(self.lines.first().map(|(currency, _)| *currency)).or(self.currency)
        else {
            return;
        };

        let of_lines = self.lines.iter().map(|(other, line)| (line.file_line, *other));
        let mut currencies = of_lines.chain(closing.map(|(line, other, _)| (line, other)));
        if let Some((line, other)) = currencies.find(|(_, other)| *other != currency) {
            file.fail_control(
                line,
                format!("this amount is in {other}, but its statement is in {currency}"),
            );
        }
        self.check_summary(currency, file);
        let statement = Statement {
            bank_account: tidy_bank_account(&self.account, currency),
            currency,
            number: std::mem::take(&mut self.number),
            opening: opening.map(|(_, _, balance)| balance),
            closing: closing.map(|(_, _, balance)| balance),
            lines: self.lines.into_iter().map(|(_, line)| line).collect(),
        };
        file.add(closing.map_or(line, |(line, ..)| line), statement);
    }

    fn check_summary(&self, currency: Currency, file: &mut BankFile) {
        let [credits, debits] = self.totals;
        let net = currency.amount((credits.1 - debits.1).abs());
        for (path, line, text) in &self.summary {
            let computed = match path.as_str() {
                "TtlNtries/NbOfNtries" => Decimal::new(credits.0 + debits.0, 0),
                "TtlCdtNtries/NbOfNtries" => Decimal::new(credits.0, 0),
                "TtlDbtNtries/NbOfNtries" => Decimal::new(debits.0, 0),
                "TtlNtries/Sum" => currency.amount(credits.1 + debits.1),
                "TtlCdtNtries/Sum" => currency.amount(credits.1),
                "TtlDbtNtries/Sum" => currency.amount(debits.1),
                "TtlNtries/TtlNetNtryAmt" | "TtlNtries/TtlNetNtry/Amt" => net,
                _ => continue,
            };
            file.has_controls = true;
            // Some banks sign their sums, and give the net as the sum of all entries.
            let stated = number(text.trim_start_matches('-'));
            if stated != Some(computed) && !(path == "TtlNtries/Sum" && stated == Some(net)) {
                file.fail_control(
                    *line,
                    format!(
                        "the summary's {path} is {}, but the entries give {computed}",
                        one_line(text)
                    ),
                );
            }
        }
    }
}

impl Figure {
    fn note(&mut self, path: &str, element: &Element<'_>) {
        match path {
            "Amt" => (self.amount, self.currency) = (element.text.into(), element.currency.into()),
            "CdtDbtInd" => self.direction = element.text.into(),
            _ => {}
        }
    }

    /// Signed by the direction alone: neither a reversal nor the details change what moved.
    fn money(&self, account_currency: Option<Currency>) -> Result<(Currency, i64), Cause> {
        let currency = match account_currency {
            Some(currency) if self.currency.is_empty() => currency,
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
    fn note(&mut self, path: &str, element: &Element<'_>) {
        let text = element.text;
        match path {
            _ if path == "NtryDtls/TxDtls" => self.transactions += 1,
            _ if text.is_empty() => {}
            "Sts" | "Sts/Cd" | "Sts/Prtry" => self.figure.code = text.into(),
            "BookgDt/Dt" | "BookgDt/DtTm" => self.figure.date = text.into(),
            "ValDt/Dt" | "ValDt/DtTm" => self.value_date = text.into(),
            "RvslInd" => self.is_reversal = matches!(text, "true" | "1"),
            "AcctSvcrRef" => self.bank_reference = first_reference([text]),
            "AddtlNtryInf" => self.info = one_line(text),
            "NtryDtls/Btch/PmtInfId" => self.batch_id = text.into(),
            _ => match path.strip_prefix("NtryDtls/TxDtls/") {
                Some(path) if self.transactions == 0 => self.note_transaction(path, text),
                Some(_) => {}
                None => self.figure.note(path, element),
            },
        }
    }

    fn note_transaction(&mut self, path: &str, text: &str) {
        let field = match path {
            "Refs/EndToEndId" => &mut self.end_to_end_id,
            "Refs/PmtInfId" if self.batch_id.is_empty() => &mut self.batch_id,
            "RmtInf/Strd/CdtrRefInf/Ref" => &mut self.creditor_reference,
            "RltdPties/Dbtr/Nm" | "RltdPties/Dbtr/Pty/Nm" => &mut self.debtor.name,
            "RltdPties/Cdtr/Nm" | "RltdPties/Cdtr/Pty/Nm" => &mut self.creditor.name,
            "RltdPties/DbtrAcct/Id/IBAN" | "RltdPties/DbtrAcct/Id/Othr/Id" => {
                &mut self.debtor.account
            }
            "RltdPties/CdtrAcct/Id/IBAN" | "RltdPties/CdtrAcct/Id/Othr/Id" => {
                &mut self.creditor.account
            }
            "RmtInf/Ustrd" => return self.remittance.extend([text, " "]),
            "AddtlTxInf" if self.info.is_empty() => &mut self.info,
            _ => return,
        };
        *field = one_line(text);
    }

    fn into_line(self, file_line: u64, amount_minor: i64) -> Result<Line, Cause> {
        let value_on = (!self.value_date.is_empty()).then(|| date(&self.value_date)).transpose()?;
        let booked_on = match value_on {
            Some(value_on) if self.figure.date.is_empty() => value_on,
            _ => date(&self.figure.date)?,
        };
        let mut line = Line {
            file_line,
            booked_on,
            value_on,
            amount_minor,
            bank_reference: self.bank_reference,
            ..Line::default()
        };
        if self.transactions > 1 {
            line.reference = first_reference([self.batch_id.as_str()]);
            line.description = self.info;
            return Ok(line);
        }
        // A reversal keeps the parties of the payment that it undoes.
        let other = if (self.figure.direction == "CRDT") != self.is_reversal {
            self.debtor
        } else {
            self.creditor
        };
        (line.counterparty, line.counterparty_account) = (other.name, other.account);
        let references =
            [&self.creditor_reference, &self.end_to_end_id, &self.batch_id].map(Text::as_str);
        // The payee chose the creditor reference, and the payer the end-to-end id: ours goes first.
        line.reference = first_reference(if amount_minor > 0 && !self.is_reversal {
            references
        } else {
            [references[1], references[0], references[2]]
        });
        line.description =
            if self.remittance.is_empty() { self.info } else { one_line(&self.remittance) };
        Ok(line)
    }
}

/// An unsigned `xs:decimal`, in which `.5` and `5.` are numbers.
fn number(text: &str) -> Option<Decimal> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    Decimal::from_digits(whole.strip_prefix('+').unwrap_or(whole), fraction)
}

/// The day as the bank wrote it, whatever time and zone follow.
fn date(text: &str) -> Result<Date, Cause> {
    let day = text.get(.."YYYY-MM-DD".len()).and_then(|day| day.parse().ok());
    Ok(check_date(
        day.ok_or_else(|| format!("{} is not a date; export the statement again", quoted(text)))?,
    )?)
}
