//! The files of payments: lists of payees in, and orders to a bank out.

pub mod nacha;
pub mod pain001;
pub mod payees;

use jiff::civil::{Date, DateTime};
use oncebook_core::money::Currency;
use oncebook_core::payment::{Bank, Id, Payee};

/// All that a file says. Its payees have been checked.
#[derive(Debug)]
pub struct Order<'a> {
    pub bank: &'a Bank,
    pub currency: Currency,
    pub message_id: Id,
    pub batch_id: Id,
    /// In the bank's zone.
    pub created_at: DateTime,
    pub execute_on: Date,
    pub transfers: &'a [Transfer<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a> {
    pub id: Id,
    pub payee: &'a Payee,
    pub amount_minor: i64,
}
