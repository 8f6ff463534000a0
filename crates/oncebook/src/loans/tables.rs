//! The tables of loans, as bulk writes fill them.

use oncebook_store::Table;
use oncebook_store::Type::{Date, Int, Text};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static LOAN: Table = Table {
    name: "loan",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("name", Text),
        ("name_key", Text),
        ("borrower", Text),
        ("borrower_key", Text),
        ("debtor_id", Int),
        ("currency", Text),
        ("decimals", Int),
        ("takes_receipts_from", Date),
        ("account", Text),
        ("product", Text),
        ("terms", Text),
    ],
};

pub(crate) static RECEIPT: Table = Table {
    name: "receipt",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("key", Text),
        ("account_id", Int),
        ("received_on", Date),
        ("amount", Int),
        ("loan", Text),
        ("borrower", Text),
        ("reference", Text),
        ("line_id", Int),
        ("debtor_id", Int),
        ("loan_id", Int),
        ("entry", Int),
    ],
};

pub(crate) static RECEIPT_STEP: Table = Table {
    name: "receipt_step",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("receipt_id", Int),
        ("standing", Text),
        ("effective_on", Date),
        ("debtor_id", Int),
        ("loan_id", Int),
        ("booked_to", Text),
        ("twin_id", Int),
        ("returned_on", Date),
        ("return_fee", Int),
        ("return_line", Int),
        ("entry", Int),
    ],
};

pub(crate) static EARLY_RETURN: Table = Table {
    name: "early_return",
    columns: &[("position", Int), ("key", Text), ("returned_on", Date), ("fee", Text)],
};

pub(crate) static LOAN_ADJUSTMENT: Table = Table {
    name: "loan_adjustment",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("loan_id", Int),
        ("entry", Int),
        ("effective_on", Date),
        ("corrects", Text),
        ("receipt_id", Int),
        ("because", Text),
        ("principal", Int),
        ("interest", Int),
        ("fees", Int),
        ("escrow", Int),
        ("held", Int),
        ("credit", Int),
    ],
};

pub(super) static DEBTOR_MARK: Table = Table {
    name: "debtor_mark",
    columns: &[("debtor_id", Int), ("posted_through", Date), ("accrues", Int)],
};
