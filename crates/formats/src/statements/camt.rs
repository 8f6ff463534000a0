//! ISO 20022 camt.053 statements, camt.052 reports and camt.054 notifications, in every version.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::statement::{Format, Line, StatedBalance, Statement, Status};
use oncebook_core::text::Text;

use super::BankFile;
use super::camt_entry::{Entry, Figure, date, number};
use crate::Malformed;
use crate::fault::Cause;
use crate::text::one_line;
use crate::xml::{self, Element};

/// The path below the message, if `path` leads into one.
fn within_message(path: &str) -> Option<&str> {
    let message = path
        .strip_prefix("/Document/BkToCstmr")
        .or_else(|| Some(path.split_once("/BkToCstmr")?.1))?;
    Some(&message[message.bytes().position(|byte| byte == b'/')? + 1..])
}

/// The format, and the path below its statement.
fn within_statement(path: &str) -> Option<(Format, &str)> {
    let names = [("Stmt", Format::Camt053), ("Rpt", Format::Camt052), ("Ntfctn", Format::Camt054)];
    names.into_iter().find_map(|(name, format)| {
        Some((
            format,
            path.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('/'))?,
        ))
    })
}

/// What a message says for all its statements.
#[derive(Default)]
struct Message {
    issued_at: Option<Timestamp>,
    page: Text,
}

#[derive(Default)]
struct Draft {
    account: Text,
    currency: Option<Currency>,
    id: Text,
    number: Text,
    page: Text,
    /// With each one's type, line and currency.
    balances: Vec<(Text, u64, Currency, StatedBalance)>,
    lines: Vec<Line>,
    /// That of `lines`.
    line_currency: Option<Currency>,
    /// The lines that are not booked, or are in another currency.
    others: BTreeMap<Currency, Vec<(Status, Line)>>,
    /// The summary's counts and sums: their paths, lines and texts.
    summary: Vec<(Text, u64, Text)>,
    /// The count and the sum of credits, then of debits, booked or not.
    totals: [(i128, i128); 2],
    balance: Figure,
    entry: Entry,
}

pub(super) fn read(xml: &str) -> Result<BankFile, Malformed> {
    let (mut file, mut faults) = (BankFile::new(Format::Camt053), Malformed::default());
    let (mut message, mut draft, mut found) = (Message::default(), Draft::default(), None);
    xml::walk(xml, |element| {
        let Some(path) = within_message(element.path) else { return };
        let Some((format, path)) = within_statement(path) else {
            match path {
                "GrpHdr/CreDtTm" => {
                    message = Message { issued_at: instant(element.text), page: Text::default() }
                }
                "GrpHdr/MsgPgntn/PgNb" => message.page = one_line(element.text),
                _ => {}
            }
            return;
        };
        let step = match path {
            "" => {
                found = found.filter(|first: &Format| !first.is_advice()).or(Some(format));
                std::mem::take(&mut draft).finish(element.line, (format, &message), &mut file);
                Ok(())
            }
            "/Ntry" => draft.finish_entry(element.line, (format, &message)),
            "/Bal" => draft.finish_balance(element.line),
            _ if path.ends_with("/Ntry") => {
                Err("the entry stands where no camt has one; export the statement again".into())
            }
            _ => draft.note(path, &element),
        };
        faults.note(element.line, step);
    })?;
    file.format = found.ok_or_else(|| {
        Malformed::whole_file(
            "is XML but holds no camt statement; export the bank's end-of-day statement",
        )
    })?;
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
                "/Id" => self.id = one_line(text),
                "/ElctrncSeqNb" => self.number = one_line(text),
                "/LglSeqNb" if self.number.is_empty() => self.number = one_line(text),
                "/StmtPgntn/PgNb" | "/RptPgntn/PgNb" => self.page = one_line(text),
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

    fn finish_entry(
        &mut self,
        line: u64,
        (format, message): (Format, &Message),
    ) -> Result<(), Cause> {
        let entry = std::mem::take(&mut self.entry);
        let (currency, amount_minor) = entry.figure.money(self.currency)?;
        let (count, sum) = &mut self.totals[usize::from(entry.figure.direction == "DBIT")];
        (*count, *sum) = (*count + 1, *sum + i128::from(amount_minor.abs()));
        let status = match entry.figure.code.as_str() {
            "BOOK" | "" => Status::Booked,
            "INFO" => Status::Info,
            _ => Status::Pending,
        };
        // Only a statement's booked line must have a date of its own.
        let made_on = (status != Status::Booked || format.is_advice())
            .then(|| message.issued_at.unwrap_or_default());
        let made_on = made_on.map(|instant| jiff::tz::Offset::UTC.to_datetime(instant).date());
        let line = entry.into_line(line, (currency, amount_minor), made_on)?;
        if status != Status::Booked {
            self.others.entry(currency).or_default().push((status, line));
            return Ok(());
        }
        match *self.line_currency.get_or_insert(currency) == currency {
            true => self.lines.push(line),
            false => self.others.entry(currency).or_default().push((status, line)),
        }
        Ok(())
    }

    fn finish(mut self, line: u64, (format, message): (Format, &Message), file: &mut BankFile) {
        let balance = |code: &str| {
            self.balances.iter().find(|balance| balance.0 == code).map(|b| (b.1, b.2, b.3))
        };
        let (opening, closing) = (balance("OPBD").or(balance("PRCD")), balance("CLBD"));
        let stated = opening.or(closing).map(|(_, currency, _)| currency);
        let of_others = self.others.keys().next().copied();
        let Some(currency) = stated.or(self.line_currency).or(self.currency).or(of_others) else {
            return;
        };
        if let Some(other) = self.line_currency.filter(|other| *other != currency) {
            self.others
                .entry(other)
                .or_default()
                .extend(self.lines.drain(..).map(|line| (Status::Booked, line)));
        }
        let strays = self.others.iter().filter_map(|(other, lines)| {
            Some((lines.iter().find(|(status, _)| *status == Status::Booked)?.1.file_line, *other))
        });
        let mut currencies = strays.chain(closing.map(|(line, other, _)| (line, other)));
        // Without balances, an account may hold several currencies.
        if let Some((line, other)) =
            currencies.find(|(_, other)| *other != currency && stated.is_some())
        {
            file.fail_control(
                line,
                format!("this amount is in {other}, but its statement is in {currency}"),
            );
        }
        self.check_summary(currency, file);
        let mut number =
            if self.number.is_empty() { Text::from("#") + &self.id } else { self.number };
        let page = if self.page.is_empty() { &message.page } else { &self.page };
        if !matches!(page.trim_start_matches('0'), "" | "1") {
            number.extend(["/", page]);
        }
        let empty = Statement {
            number: if number == "#" { Text::default() } else { number },
            issued_at: message.issued_at,
            ..Statement::new(format, &self.account, currency)
        };
        let [opening_balance, closing_balance] =
            [opening, closing].map(|stated| stated.map(|(.., balance)| balance));
        let lines = std::mem::take(&mut self.lines);
        let booked = Statement {
            opening: opening_balance,
            closing: closing_balance,
            lines,
            ..empty.clone()
        };
        file.add(closing.map_or(line, |(line, ..)| line), booked);
        for (currency, lines) in self.others {
            file.add_unbooked(&Statement { currency, ..empty.clone() }, lines);
        }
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

/// Times are compared only within one bank, so one without a zone is taken for UTC.
fn instant(text: &str) -> Option<Timestamp> {
    let as_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let instant: Timestamp = text.parse().ok().or_else(as_utc)?;
    let is_plausible =
        oncebook_core::calendar::check_date(jiff::tz::Offset::UTC.to_datetime(instant).date())
            .is_ok();
    Timestamp::from_microsecond(instant.as_microsecond()).ok().filter(|_| is_plausible)
}
