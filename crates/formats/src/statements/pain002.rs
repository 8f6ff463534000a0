//! ISO 20022 pain.002: what a bank says of payment orders. It moves no money.

use oncebook_core::text::Text;
use serde::Serialize;

use super::{BankFile, Format};
use crate::text::one_line;
use crate::{Malformed, xml};

/// Codes such as `ACCP` and `RJCT`, in file order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PaymentStatuses {
    pub group_status: Option<Text>,
    pub batch_statuses: Vec<Text>,
    pub tx_statuses: Vec<Text>,
    /// How many transactions it speaks of, with a status of their own or not.
    #[serde(skip)]
    pub transactions: u64,
}

pub(super) fn recognises(head: &str) -> bool {
    head.trim_start().starts_with('<') && head.contains("CstmrPmtStsRpt")
}

pub(super) fn read(xml: &str) -> Result<BankFile, Malformed> {
    let mut statuses = PaymentStatuses::default();
    xml::walk(xml, |element| match element.path.rsplit('/').next() {
        Some("GrpSts") => statuses.group_status = Some(one_line(element.text)),
        Some("PmtInfSts") => statuses.batch_statuses.push(one_line(element.text)),
        Some("TxSts") => statuses.tx_statuses.push(one_line(element.text)),
        Some("TxInfAndSts") => statuses.transactions += 1,
        _ => {}
    })?;
    if statuses == PaymentStatuses::default() {
        return Err(Malformed::whole_file("is a pain.002 but gives no status; get it again"));
    }
    let mut file = BankFile { statuses: Some(statuses), ..BankFile::new(Format::Pain002) };
    file.hinder("it gives the status of payment orders; import the statement that books them");
    Ok(file)
}
