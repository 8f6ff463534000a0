//! OFX and QFX, versions 1 and 2. Version 1 is SGML, whose leaves need no end tag, and many files
//! that claim version 2 are no better. So one lenient scanner reads both.

use std::borrow::Cow;

use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::statement::{Details, Format, Line, Statement, Status};
use oncebook_core::text::{Text, quoted};

use super::{BankFile, first_reference, leading_date};
use crate::fault::Cause;
use crate::table::fit;
use crate::text::{LineCounter, one_line};
use crate::{Malformed, ReadOptions};

#[derive(Default)]
struct Draft<'a> {
    currency: &'a str,
    bank: &'a str,
    account: &'a str,
    lines: Vec<(Decimal, Line)>,
    pending: Vec<(Decimal, Line)>,
}

/// The leaves of a `STMTTRN`, or of a pending `STMTTRNP`.
struct Transaction<'a> {
    is_pending: bool,
    line: u64,
    leaves: Vec<(&'a str, &'a str)>,
}

pub(super) fn recognises(head: &str) -> bool {
    let head = head.trim_start();
    let is_before_the_root = |start: &str| head.starts_with(start) && head.contains("<OFX>");
    head.starts_with("OFXHEADER") || is_before_the_root("<") || is_before_the_root("DATA:OFX")
}

/// Each tag, with where it starts and the text that follows it.
fn tags(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    // A bare `<` in a memo starts no tag, as no name and `>` follow it.
    let next_tag = move |from: usize| {
        memchr::memchr_iter(b'<', &text.as_bytes()[from..]).map(|at| from + at).find_map(|start| {
            let rest = &text.as_bytes()[start + 1..];
            let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"./_ ".contains(byte);
            let length = rest.iter().take(64).take_while(|byte| is_of_name(byte)).count();
            let starts_well =
                rest.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'/');
            (starts_well && rest.get(length) == Some(&b'>')).then_some((start, start + length + 2))
        })
    };
    let mut next = next_tag(0);
    std::iter::from_fn(move || {
        let (start, end) = next?;
        let verbatim = text[end..].trim_start().starts_with("<![CDATA[");
        let after =
            if verbatim { text[end..].find("]]>").map_or(text.len(), |at| end + at) } else { end };
        next = next_tag(after);
        let value = &text[end..next.map_or(text.len(), |(start, _)| start)];
        Some((start, &text[start + 1..end - 1], value.trim()))
    })
}

pub(super) fn read(text: &str, options: &ReadOptions) -> Result<BankFile, Malformed> {
    let (mut file, mut faults) = (BankFile::new(Format::Ofx), Malformed::default());
    let (mut draft, mut transaction) = (None::<Draft<'_>>, None::<Transaction<'_>>);
    let (mut lines, mut counted, mut is_whole) = (LineCounter::default(), 0, false);
    for (start, tag, value) in tags(text) {
        let ends_statement = matches!(tag, "/STMTRS" | "/CCSTMTRS" | "/INVSTMTRS" | "/OFX");
        let starts_statement = matches!(tag, "STMTRS" | "CCSTMTRS" | "INVSTMTRS");
        if !ends_statement
            && !starts_statement
            && !matches!(
                tag,
                "STMTTRN"
                    | "/STMTTRN"
                    | "/BANKTRANLIST"
                    | "STMTTRNP"
                    | "/STMTTRNP"
                    | "/BANKTRANLISTP"
            )
        {
            match (&mut transaction, &mut draft, tag) {
                _ if tag.eq_ignore_ascii_case("STMTTRN") => {
                    return Err(Malformed::whole_file(
                        "has tags in lower case, which OFX does not allow; export it again",
                    ));
                }
                (_, _, "CORRECTACTION") => {
                    file.hinder("it corrects earlier transactions; export the whole period anew")
                }
                (_, _, "INVTRAN") => {
                    file.hinder("it holds trades, which are not read; export the cash account")
                }
                (Some(_), ..) if tag.starts_with('/') => {}
                (Some(transaction), ..) => transaction.leaves.push((tag, value)),
                (_, Some(draft), "CURDEF") => draft.currency = value,
                (_, Some(draft), "BANKID") => draft.bank = value,
                (_, Some(draft), "ACCTID") => draft.account = value,
                _ => {}
            }
            continue;
        }
        lines.pass(&text.as_bytes()[std::mem::replace(&mut counted, start)..start]);
        match (transaction.take(), &mut draft) {
            (Some(ended), Some(draft)) => {
                let lines = if ended.is_pending { &mut draft.pending } else { &mut draft.lines };
                lines.extend(faults.note(ended.line, ended.read(draft.currency)))
            }
            (Some(stray), None) => {
                faults.add(stray.line, "the transaction is in no statement; export the file again")
            }
            (None, _) => {}
        }
        if let Some(ended) = draft.take_if(|_| ends_statement || starts_statement) {
            faults.note(lines.line(), ended.finish(&mut file, options));
        }
        draft = draft.or(starts_statement.then(Draft::default));
        transaction = tag.starts_with("STMTTRN").then(|| Transaction {
            is_pending: tag == "STMTTRNP",
            line: lines.line(),
            leaves: Vec::with_capacity(12),
        });
        is_whole = tag == "/OFX";
    }
    match (is_whole, file.statements.is_empty() && faults.count == 0) {
        (false, _) => Err(Malformed::whole_file("is cut off before </OFX>; export it again")),
        (_, true) => Err(Malformed::whole_file("is OFX but holds no statement; export it again")),
        _ => faults.or(file),
    }
}

impl Draft<'_> {
    fn finish(self, file: &mut BankFile, options: &ReadOptions) -> Result<(), Cause> {
        let mut currency = match (self.currency, options.currency) {
            ("", Some(code)) => code.resolve(&options.units)?,
            ("", None) => options
                .unknown_currency
                .ok_or("the statement names no currency; pass --currency")?,
            (code, _) => code.parse()?,
        };
        let amounts = self.lines.iter().chain(&self.pending).map(|(amount, _)| *amount);
        let finest = amounts.max_by_key(|amount| amount.normalized().1).unwrap_or(Decimal::ZERO);
        if let Err(Cause(cause)) = fit(finest, currency, options.round) {
            // It can still be shown, at its own precision.
            file.hinder(&cause);
            currency = Currency::new(currency.code, finest.normalized().1).ok_or(cause)?;
        }
        let line = |(amount, line)| {
            Ok::<_, Cause>(Line {
                amount_minor: currency.to_minor(fit(amount, currency, options.round)?)?,
                ..line
            })
        };
        let name = if self.bank.is_empty() {
            self.account.into()
        } else {
            format!("{}/{}", self.bank, self.account)
        };
        // The ledger balance is that of the moment of download, so it closes nothing.
        let empty = Statement::new(Format::Ofx, &name, currency);
        let lines = self.lines.into_iter().map(line).collect::<Result<_, _>>()?;
        file.statements.push(Statement { lines, ..empty.clone() });
        let pending = self.pending.into_iter().map(|pending| Ok((Status::Pending, line(pending)?)));
        file.add_unbooked(&empty, pending.collect::<Result<_, Cause>>()?);
        Ok(())
    }
}

impl Transaction<'_> {
    fn leaf(&self, wanted: &str) -> Option<&str> {
        self.leaves.iter().find(|(tag, _)| *tag == wanted).map(|(_, value)| *value)
    }

    fn text(&self, tag: &str) -> Text {
        one_line(&unescaped(self.leaf(tag).unwrap_or_default()))
    }

    fn read(&self, currency: &str) -> Result<(Decimal, Line), Cause> {
        // With ORIGCURRENCY the amount has been converted. With CURRENCY it has not.
        if let Some(other) = self
            .leaf("CURRENCY")
            .and(self.leaf("CURSYM"))
            .filter(|other| *other != currency && !currency.is_empty())
        {
            return Err(format!(
                "the amount is in {}, not in its statement's currency; export another format",
                quoted(other)
            )
            .into());
        }
        let stated = self.leaf("TRNAMT").unwrap_or_default();
        let amount = amount(stated)
            .ok_or_else(|| format!("{} is not an amount; export the file again", quoted(stated)))?;
        let date = |text| leading_date(text, "YYYYMMDD");
        let check_number = first_reference([self.text("CHECKNUM").as_str()]);
        let line = Line {
            file_line: self.line,
            booked_on: date(
                self.leaf(if self.is_pending { "DTTRAN" } else { "DTPOSTED" }).unwrap_or_default(),
            )?,
            value_on: self.leaf("DTAVAIL").filter(|day| !day.is_empty()).map(date).transpose()?,
            reference: first_reference([self.text("REFNUM").as_str(), &check_number]),
            details: Details { check_number, ..Details::default() }.boxed(),
            bank_reference: self.text("FITID"),
            counterparty: self.text("NAME"),
            counterparty_account: self.text("ACCTID"),
            description: self.text("MEMO"),
            ..Line::default()
        };
        Ok((amount, line))
    }
}

/// A point or a comma starts the decimals, and nothing groups thousands.
fn amount(text: &str) -> Option<Decimal> {
    let size = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = size.split_once(['.', ',']).unwrap_or((size, ""));
    Decimal::from_digits(whole, fraction)
        .map(|size| if text.starts_with('-') { -size } else { size })
}

/// Text with a bare `&` was never escaped, and stays as it is.
fn unescaped(value: &str) -> Cow<'_, str> {
    match value.strip_prefix("<![CDATA[").and_then(|inner| inner.strip_suffix("]]>")) {
        Some(verbatim) => verbatim.into(),
        None => quick_xml::escape::unescape(value).unwrap_or(value.into()),
    }
}
