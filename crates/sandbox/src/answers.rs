//! The files with which the bank answers.

use std::io;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use oncebook_core::decimal::Decimal;
use oncebook_formats::payments::nacha::{Entry, File, Numbering};
use oncebook_formats::payments::pain001::{Xml, document, leaves, money, within};

use crate::order::{Order, Payment};

/// Of the Federal Reserve Bank of Boston.
const ROUTING: &str = "011000015";

fn header(xml: &mut Xml) -> io::Result<()> {
    let now = Timestamp::now();
    within(xml, "GrpHdr", |xml| {
        leaves(
            xml,
            &[("MsgId", &format!("SANDBOX{}", now.as_nanosecond())), ("CreDtTm", &now.to_string())],
        )
    })
}

/// A pain.002. A whole file is rejected only as a duplicate.
pub fn status(order: &Order, status: &str, rejected: &[&Payment]) -> Vec<u8> {
    document("pain.002.001.10", "CstmrPmtStsRpt", |xml| {
        header(xml)?;
        let reason = if status == "RJCT" { "DU01" } else { "" };
        let group = [
            ("OrgnlMsgId", &*order.id),
            ("OrgnlMsgNmId", "pain.001"),
            ("GrpSts", status),
            ("StsRsnInf/Rsn/Cd", reason),
        ];
        within(xml, "OrgnlGrpInfAndSts", |xml| leaves(xml, &group))?;
        within(xml, "OrgnlPmtInfAndSts", |xml| {
            leaves(xml, &[("OrgnlPmtInfId", &order.batch_id)])?;
            rejected.iter().try_for_each(|payment| {
                within(xml, "TxInfAndSts", |xml| {
                    leaves(
                        xml,
                        &[
                            ("OrgnlEndToEndId", &payment.id),
                            ("TxSts", "RJCT"),
                            ("StsRsnInf/Rsn/Cd", "AC01"),
                        ],
                    )
                })
            })
        })
    })
}

/// A camt.053 of today, which moves `balance`. Like most, that of an ACH file names no payment.
pub fn statement(
    order: &Order,
    number: u64,
    balance: &mut Decimal,
    is_lump: bool,
    (paid, returned): (&[&Payment], &[&Payment]),
) -> Vec<u8> {
    let sum = |amounts: &mut dyn Iterator<Item = Decimal>| {
        amounts.fold(Decimal::ZERO, |sum, amount| sum.plus(amount).unwrap_or(sum))
    };
    let total = -sum(&mut paid.iter().map(|payment| payment.amount));
    let named =
        |payment: &Payment| if order.is_nacha() { String::new() } else { payment.id.to_string() };
    let mut lines: Vec<(Decimal, String, &str)> = match (order.is_nacha(), is_lump) {
        (true, _) => {
            vec![(total, String::new(), if total.is_positive() { "ACH REVERSAL" } else { "ACH" })]
        }
        (_, true) => vec![(total, String::new(), "BATCH")],
        _ => paid.iter().map(|payment| (-payment.amount, named(payment), "TRANSFER")).collect(),
    };
    lines.extend(returned.iter().map(|payment| (payment.amount, named(payment), "RETURN")));
    let (opening, today) =
        (*balance, TimeZone::UTC.to_datetime(Timestamp::now()).date().to_string());
    *balance = sum(&mut lines.iter().map(|(amount, ..)| *amount).chain([opening]));
    let figure = |xml: &mut Xml, amount: Decimal| {
        money(xml, "Amt", &order.currency, &amount.abs().to_string())?;
        leaves(xml, &[("CdtDbtInd", if amount.is_negative() { "DBIT" } else { "CRDT" })])
    };
    let line = |xml: &mut Xml, (amount, id, text): &(Decimal, String, &str)| {
        figure(xml, *amount)?;
        leaves(
            xml,
            &[
                ("Sts/Cd", "BOOK"),
                ("BookgDt/Dt", &today),
                ("ValDt/Dt", &today),
                ("BkTxCd/Prtry/Cd", text),
            ],
        )?;
        if !order.is_nacha() {
            within(xml, "NtryDtls", |xml| match *text {
                "BATCH" => leaves(xml, &[("Btch/PmtInfId", &order.batch_id)]),
                _ => within(xml, "TxDtls", |xml| {
                    leaves(
                        xml,
                        &[
                            ("Refs/EndToEndId", id),
                            ("RtrInf/Rsn/Cd", if *text == "RETURN" { "AC04" } else { "" }),
                        ],
                    )
                }),
            })?;
        }
        leaves(
            xml,
            &[(
                "AddtlNtryInf",
                &if order.is_nacha() {
                    format!("{text} {}", order.account)
                } else {
                    (*text).into()
                },
            )],
        )
    };
    document("camt.053.001.08", "BkToCstmrStmt", |xml| {
        header(xml)?;
        within(xml, "Stmt", |xml| {
            leaves(xml, &[("Id", &format!("S{number}"))])?;
            within(xml, "Acct", |xml| {
                leaves(
                    xml,
                    &[
                        (if order.is_nacha() { "Id/Othr/Id" } else { "Id/IBAN" }, &order.account),
                        ("Ccy", &order.currency),
                    ],
                )
            })?;
            for (code, amount) in [("OPBD", opening), ("CLBD", *balance)] {
                within(xml, "Bal", |xml| {
                    leaves(xml, &[("Tp/CdOrPrtry/Cd", code)]).and_then(|()| figure(xml, amount))?;
                    leaves(xml, &[("Dt/Dt", &today)])
                })?;
            }
            lines.iter().try_for_each(|each| within(xml, "Ntry", |xml| line(xml, each)))
        })
    })
}

/// A NACHA file that returns them as R02, account closed.
pub fn returns(order: &Order, returned: &[&Payment]) -> io::Result<Vec<u8>> {
    let entry = |payment: &&Payment| Entry {
        code: if payment.amount.is_negative() { 26 } else { 21 },
        routing: ROUTING.into(),
        account: payment.account.to_string(),
        cents: payment.amount.abs().at_scale(2).unwrap_or_default() as i64,
        id: payment.id.to_string(),
        name: payment.name.to_string(),
        addenda: Some(format!("99R02{:15}{:6}{}", payment.trace, "", &ROUTING[..8])),
    };
    let now = TimeZone::UTC.to_datetime(Timestamp::now());
    let file = File {
        routing: ROUTING,
        company_id: &format!("{:0>10}", order.account),
        company: "SANDBOX BANK",
        class: "PPD",
        description: "RETURN",
        created_at: now,
        effective_on: now.date(),
        numbering: Numbering { earlier_files: 0, first_trace: 1 },
        entries: returned.iter().map(entry).collect(),
    };
    file.write().map_err(io::Error::other)
}
