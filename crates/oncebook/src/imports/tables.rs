//! The tables of imports, as bulk writes fill them.

use oncebook_store::Table;
use oncebook_store::Type::{Bytes, Date, Instant, Int, Text};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static FILE_PART: Table =
    Table { name: "file_part", columns: &[("id", Int), ("position", Int), ("content", Bytes)] };

pub(crate) static IMPORT_FILE: Table = Table {
    name: "import_file",
    columns: &[
        ("position", Int),
        ("source", Text),
        ("name", Text),
        ("sha256", Bytes),
        ("unpacked_sha256", Bytes),
        ("size", Int),
    ],
};

pub(crate) static IMPORT_READING: Table = Table {
    name: "import_reading",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("import_id", Int),
        ("source", Text),
        ("parser_version", Int),
        ("terms", Text),
        ("digest", Bytes),
        ("turn", Int),
    ],
};

pub(crate) static STATEMENT: Table = Table {
    name: "statement",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("reading_id", Int),
        ("ordinal", Int),
        ("source", Text),
        ("member", Text),
        ("bank_account", Text),
        ("stated_account", Text),
        ("currency", Text),
        ("decimals", Int),
        ("format", Text),
        ("status", Text),
        ("is_advice", Int),
        ("is_correction", Int),
        ("number", Text),
        ("issued_at", Instant),
        ("opening_on", Date),
        ("opening_amount", Int),
        ("closing_on", Date),
        ("closing_amount", Int),
        ("first_on", Date),
        ("last_on", Date),
        ("digest", Bytes),
    ],
};

pub(crate) static STATEMENT_LINE: Table = Table {
    name: "statement_line",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("statement_id", Int),
        ("file_line", Int),
        ("booked_on", Date),
        ("value_on", Date),
        ("amount", Int),
        ("is_reversal", Int),
        ("reference", Text),
        ("end_to_end_id", Text),
        ("bank_reference", Text),
        ("counterparty", Text),
        ("counterparty_account", Text),
        ("description", Text),
        ("details", Text),
        ("revises", Int),
        ("first_id", Int),
        ("same_as", Int),
    ],
};

pub(crate) static LINE_RUN: Table = Table {
    name: "line_run",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("statement_id", Int),
        ("first_line_id", Int),
        ("lines", Int),
    ],
};

pub(crate) static LINE_END: Table = Table {
    name: "line_end",
    columns: &[("id", Int), ("position", Int), ("line_id", Int), ("successor_id", Int)],
};

pub(crate) static LINE_CLAIM: Table = Table {
    name: "line_claim",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("line_id", Int),
        ("attempt", Int),
        ("entry", Int),
        ("may_end", Int),
    ],
};
