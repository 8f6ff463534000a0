//! The tables of this capability, as bulk writes fill them.

use oncebook_store::Table;
use oncebook_store::Type::{Bytes, Int, Text};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static MESSAGE: Table = Table {
    name: "message",
    columns: &[
        ("position", Int),
        ("source", Text),
        ("message_id", Text),
        ("fingerprint", Bytes),
        ("kind", Text),
        ("subject", Text),
        ("version", Int),
        ("sender", Text),
        ("data", Text),
    ],
};

pub(crate) static MESSAGE_STEP: Table = Table {
    name: "message_step",
    columns: &[
        ("position", Int),
        ("message", Int),
        ("state", Text),
        ("result", Text),
        ("problem", Text),
    ],
};
