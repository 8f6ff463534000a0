//! ISO 20022 pain.002: what a bank says of payment orders. It moves no money.

use std::collections::BTreeMap;

use jiff::civil::Date;
use oncebook_core::money::Currency;
use oncebook_core::payment::{StatusReport, Verdict};
use oncebook_core::statement::{Details, Format, Line, Statement, Status};
use oncebook_core::text::Text;
use schemars::JsonSchema;
use serde::Serialize;

use super::camt_entry::{date, number};
use super::{BankFile, first_reference};
use crate::text::{append, one_line};
use crate::xml::Element;
use crate::{Malformed, xml};

/// Codes such as `ACCP` and `RJCT`, in file order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct PaymentStatuses {
    pub group_status: Option<Text>,
    pub batch_statuses: Vec<Text>,
    pub tx_statuses: Vec<Text>,
}

#[derive(Default)]
struct Transaction {
    line: Line,
    verdict: Verdict,
    amount: (Text, Text),
    due_on: Option<Date>,
    is_collection: bool,
    /// The name and the account of the debtor, then of the creditor.
    parties: [[Text; 2]; 2],
}

#[derive(Default)]
struct Reader {
    statuses: PaymentStatuses,
    made_on: Option<Date>,
    report: StatusReport,
    open: Transaction,
    lines: BTreeMap<(Text, Currency), Vec<(Status, Line)>>,
}

impl PaymentStatuses {
    pub(super) fn absorb(&mut self, next: Self) {
        self.group_status = self.group_status.take().or(next.group_status);
        self.batch_statuses.extend(next.batch_statuses);
        self.tx_statuses.extend(next.tx_statuses);
    }
}

pub(super) fn recognises(head: &str) -> bool {
    head.trim_start().starts_with('<')
        && (head.contains("CstmrPmtStsRpt") || head.contains("<pain.002."))
}

pub(super) fn read(xml: &str) -> Result<BankFile, Malformed> {
    let mut reader = Reader::default();
    xml::walk(xml, |element| reader.note(&element))?;
    if reader.statuses == PaymentStatuses::default() && reader.lines.is_empty() {
        return Err(Malformed::whole_file("is a pain.002 but gives no status; get it again"));
    }
    let mut file = BankFile {
        statuses: Some(reader.statuses),
        reports: vec![reader.report],
        ..BankFile::new(Format::Pain002)
    };
    for ((account, currency), lines) in reader.lines {
        file.add_unbooked(&Statement::new(Format::Pain002, &account, currency), lines);
    }
    Ok(file)
}

impl Reader {
    fn note(&mut self, element: &Element<'_>) {
        let (path, text) = (element.path, one_line(element.text));
        if let Some((_, below)) = path.split_once("/TxInfAndSts") {
            match below {
                "" => self.finish_transaction(element.line),
                "/TxSts" => {
                    self.statuses.tx_statuses.push(text.clone());
                    self.open.verdict.code = text;
                }
                _ => self.open.note(below, text, element.currency),
            }
            return;
        }
        match path.rsplit('/').next().unwrap_or_default() {
            "CreDtTm" => self.made_on = date(&text).ok(),
            "OrgnlMsgId" => self.report.message_id = text,
            "GrpSts" => {
                (self.statuses.group_status, self.report.group.code) = (Some(text.clone()), text)
            }
            "OrgnlPmtInfId" => self.report.batches.push((text, Verdict::default())),
            "PmtInfSts" => {
                self.statuses.batch_statuses.push(text.clone());
                self.report
                    .batches
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, batch)| batch.code = text.clone());
            }
            _ => match (path.split_once("/StsRsnInf/"), self.report.batches.last_mut()) {
                (Some((level, below)), _) if level.ends_with("OrgnlGrpInfAndSts") => {
                    note_reason(&mut self.report.group, below, text)
                }
                (Some((_, below)), Some((_, batch))) => note_reason(batch, below, text),
                _ => {}
            },
        }
    }

    /// The order's amount is optional. Without it, the line has none, in XXX.
    fn finish_transaction(&mut self, file_line: u64) {
        let Transaction { line, verdict, amount: (size, code), due_on, is_collection, parties } =
            std::mem::take(&mut self.open);
        let (batch_id, batch) = self.report.batches.last().cloned().unwrap_or_default();
        let Verdict { code: status, reasons, .. } =
            verdict.within(&batch.within(&self.report.group));
        let id = if line.end_to_end_id.is_empty() { &line.reference } else { &line.end_to_end_id };
        self.report.transactions.push((id.clone(), verdict));
        let stated = Currency::iso(&code)
            .and_then(|currency| Some((currency, currency.to_minor(number(&size)?).ok()?)));
        let (currency, size_minor) = stated.unwrap_or((Currency::unknown(), 0));
        let [debtor, creditor] = parties;
        let ([_, account], [counterparty, counterparty_account]) =
            if is_collection { (creditor, debtor) } else { (debtor, creditor) };
        let return_reason = reasons.into_iter().next().unwrap_or_default();
        let line = Line {
            file_line,
            booked_on: due_on.or(self.made_on).unwrap_or(Date::constant(1970, 1, 1)),
            amount_minor: if is_collection { size_minor } else { -size_minor },
            reference: first_reference([line.end_to_end_id.as_str(), &line.reference]),
            counterparty,
            counterparty_account,
            details: Details { return_reason, batch_id, ..Details::default() }.boxed(),
            ..line
        };
        let status = if matches!(status.as_str(), "RJCT" | "CANC") {
            Status::Failed
        } else {
            Status::Pending
        };
        self.lines.entry((account, currency)).or_default().push((status, line));
    }
}

impl Transaction {
    fn note(&mut self, path: &str, text: Text, currency: &str) {
        if let Some(below) = path.strip_prefix("/StsRsnInf/") {
            note_reason(&mut self.verdict, below, text.clone());
        }
        match path.strip_prefix("/OrgnlTxRef").unwrap_or(path) {
            "/OrgnlEndToEndId" => self.line.end_to_end_id = first_reference([text.as_str()]),
            "/OrgnlInstrId" => self.line.reference = text,
            "/AcctSvcrRef" => self.line.bank_reference = text,
            "/StsRsnInf/AddtlInf" | "/RmtInf/Ustrd" => append(&mut self.line.description, &text),
            "/Amt/InstdAmt" => self.amount = (text, currency.into()),
            "/ReqdExctnDt" | "/ReqdExctnDt/Dt" | "/ReqdExctnDt/DtTm" => {
                self.due_on = date(&text).ok().or(self.due_on)
            }
            "/ReqdColltnDt" => (self.due_on, self.is_collection) = (date(&text).ok(), true),
            "/Dbtr/Nm" | "/Dbtr/Pty/Nm" => self.parties[0][0] = text,
            "/DbtrAcct/Id/IBAN" | "/DbtrAcct/Id/Othr/Id" => self.parties[0][1] = text,
            "/Cdtr/Nm" | "/Cdtr/Pty/Nm" => self.parties[1][0] = text,
            "/CdtrAcct/Id/IBAN" | "/CdtrAcct/Id/Othr/Id" => self.parties[1][1] = text,
            _ => {}
        }
    }
}

fn note_reason(verdict: &mut Verdict, path: &str, text: Text) {
    match path {
        "Rsn/Cd" | "Rsn/Prtry" | "StsRsn/Cd" => verdict.reasons.push(text),
        "AddtlInf" => append(&mut verdict.remark, &text),
        _ => {}
    }
}
