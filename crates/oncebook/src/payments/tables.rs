//! The tables of payments, as bulk writes fill them.

use oncebook_store::Table;
use oncebook_store::Type::{Date, Int, Text};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static PAYMENT_RUN: Table = Table {
    name: "payment_run",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("name", Text),
        ("bank", Text),
        ("currency", Text),
        ("decimals", Int),
        ("payments", Int),
        ("total", Int),
        ("digest", Text),
        ("terms", Text),
        ("reverses", Int),
    ],
};

pub(crate) static PAYMENT: Table = Table {
    name: "payment",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("run_id", Int),
        ("reference_key", Text),
        ("attempt", Int),
        ("reference", Text),
        ("amount", Int),
        ("identity", Text),
        ("payee", Text),
        ("reissues", Int),
    ],
};

pub(crate) static PAYMENT_FILE: Table = Table {
    name: "payment_file",
    columns: &[
        ("position", Int),
        ("run_id", Int),
        ("bank", Text),
        ("created_on", Date),
        ("execute_on", Date),
        ("first_trace", Int),
        ("last_trace", Int),
        ("sha256", Text),
    ],
};

pub(crate) static PAYMENT_STEP: Table = Table {
    name: "payment_step",
    columns: &[("position", Int), ("payment_id", Int), ("fact", Text), ("standing", Int)],
};
