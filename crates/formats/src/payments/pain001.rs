//! ISO 20022 pain.001, versions 03 and 09: one batch of credit transfers.

use std::io;

use oncebook_core::payment::{FileFormat, bank_text};
use oncebook_core::text::Text;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{Order, Transfer};
use crate::{Malformed, xml};

const MAX_NAME_CHARS: usize = 70;

pub type Xml = Writer<Vec<u8>>;

/// An ISO 20022 message of a schema such as `pain.001.001.09`.
pub fn document(
    schema: &str,
    root: &str,
    fill: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> Vec<u8> {
    let (mut xml, namespace) =
        (Writer::new(Vec::new()), format!("urn:iso:std:iso:20022:tech:xsd:{schema}"));
    let written =
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None))).and_then(|()| {
            let document =
                xml.create_element("Document").with_attribute(("xmlns", namespace.as_str()));
            document.write_inner_content(|xml| within(xml, root, fill)).map(drop)
        });
    written.expect("writing to memory does not fail");
    xml.into_inner()
}

/// `path` has the names of nested elements, with slashes between them.
pub fn within(
    xml: &mut Xml,
    path: &str,
    fill: impl FnOnce(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    path.split('/').try_for_each(|name| {
        xml.write_event(Event::Start(quick_xml::events::BytesStart::new(name)))
    })?;
    fill(xml)?;
    path.rsplit('/')
        .try_for_each(|name| xml.write_event(Event::End(quick_xml::events::BytesEnd::new(name))))
}

/// Those that are empty are left out.
pub fn leaves(xml: &mut Xml, leaves: &[(&str, &str)]) -> io::Result<()> {
    let mut filled = leaves.iter().filter(|(_, text)| !text.is_empty());
    filled.try_for_each(|(path, text)| {
        within(xml, path, |xml| xml.write_event(Event::Text(BytesText::new(text))))
    })
}

pub fn money(xml: &mut Xml, name: &str, currency: &str, amount: &str) -> io::Result<()> {
    xml.create_element(name)
        .with_attribute(("Ccy", currency))
        .write_text_content(BytesText::new(amount))
        .map(drop)
}

pub fn write(order: &Order<'_>) -> Vec<u8> {
    let Order { bank, currency, transfers, .. } = *order;
    let (is_03, is_sepa) = (bank.format == FileFormat::Pain03, currency.code() == "EUR");
    let [bic, date] = if is_03 {
        ["FinInstnId/BIC", "ReqdExctnDt"]
    } else {
        ["FinInstnId/BICFI", "ReqdExctnDt/Dt"]
    };
    let sum = currency
        .amount(transfers.iter().map(|transfer| i128::from(transfer.amount_minor)).sum::<i128>())
        .to_string();
    let (count, holder) = (transfers.len().to_string(), name(&bank.name));
    let transfer = |xml: &mut Xml, Transfer { id, payee, amount_minor }: &Transfer<'_>| {
        leaves(xml, &[("PmtId/EndToEndId", &id.to_string())])?;
        within(xml, "Amt", |xml| {
            money(xml, "InstdAmt", currency.code(), &currency.amount(*amount_minor).to_string())
        })?;
        if !payee.bic.is_empty() {
            within(xml, "CdtrAgt", |xml| leaves(xml, &[(bic, &payee.bic)]))?;
        }
        leaves(
            xml,
            &[
                ("Cdtr/Nm", &name(&payee.name)),
                ("CdtrAcct/Id/IBAN", &payee.iban),
                ("RmtInf/Ustrd", &payee.remittance()),
            ],
        )
    };
    document(&bank.format.to_string(), "CstmrCdtTrfInitn", |xml| {
        let (message_id, created_at) = (
            order.message_id.to_string(),
            order.created_at.strftime("%Y-%m-%dT%H:%M:%S").to_string(),
        );
        let header = [
            ("MsgId", &*message_id),
            ("CreDtTm", &created_at),
            ("NbOfTxs", &count),
            ("CtrlSum", &sum),
            ("InitgPty/Nm", &holder),
        ];
        within(xml, "GrpHdr", |xml| leaves(xml, &header))?;
        within(xml, "PmtInf", |xml| {
            leaves(
                xml,
                &[
                    ("PmtInfId", &order.batch_id.to_string()),
                    ("PmtMtd", "TRF"),
                    ("NbOfTxs", &count),
                    ("CtrlSum", &sum),
                ],
            )?;
            if is_sepa || !bank.purpose.is_empty() {
                let kind = [
                    ("SvcLvl/Cd", if is_sepa { "SEPA" } else { "" }),
                    ("CtgyPurp/Cd", &bank.purpose),
                ];
                within(xml, "PmtTpInf", |xml| leaves(xml, &kind))?;
            }
            leaves(
                xml,
                &[
                    (date, &order.execute_on.to_string()),
                    ("Dbtr/Nm", &holder),
                    ("DbtrAcct/Id/IBAN", &bank.iban),
                ],
            )?;
            let agent = if bank.bic.is_empty() {
                ("FinInstnId/Othr/Id", "NOTPROVIDED")
            } else {
                (bic, &*bank.bic)
            };
            within(xml, "DbtrAgt", |xml| leaves(xml, &[agent]))?;
            leaves(xml, &[("ChrgBr", if is_sepa { "SLEV" } else { "SHAR" })])?;
            transfers.iter().try_for_each(|each| {
                xml.get_mut().push(b'\n');
                within(xml, "CdtTrfTxInf", |xml| transfer(xml, each))
            })
        })
    })
}

fn name(text: &str) -> String {
    bank_text(text).chars().take(MAX_NAME_CHARS).collect::<String>().trim_end().into()
}

/// An order as a bank reads it.
#[derive(Debug, Default)]
pub struct Received {
    pub message_id: Text,
    pub batch_id: Text,
    pub iban: Text,
    pub transfers: Vec<ReceivedTransfer>,
}

#[derive(Debug, Default)]
pub struct ReceivedTransfer {
    pub id: Text,
    pub amount: Text,
    pub currency: Text,
    pub name: Text,
    pub iban: Text,
}

pub fn read(text: &str) -> Result<Received, Malformed> {
    let (mut order, mut open) = (Received::default(), ReceivedTransfer::default());
    xml::walk(text, |element| {
        let field = match element.path.trim_start_matches("/Document/CstmrCdtTrfInitn/") {
            "GrpHdr/MsgId" => &mut order.message_id,
            "PmtInf/PmtInfId" => &mut order.batch_id,
            "PmtInf/DbtrAcct/Id/IBAN" => &mut order.iban,
            "PmtInf/CdtTrfTxInf/PmtId/EndToEndId" => &mut open.id,
            "PmtInf/CdtTrfTxInf/Cdtr/Nm" => &mut open.name,
            "PmtInf/CdtTrfTxInf/CdtrAcct/Id/IBAN" => &mut open.iban,
            "PmtInf/CdtTrfTxInf/Amt/InstdAmt" => {
                open.currency = element.currency.into();
                &mut open.amount
            }
            "PmtInf/CdtTrfTxInf" => return order.transfers.push(std::mem::take(&mut open)),
            _ => return,
        };
        *field = element.text.into();
    })?;
    Some(order)
        .filter(|order| !order.transfers.is_empty())
        .ok_or_else(|| Malformed::whole_file("is no pain.001 with transfers"))
}
