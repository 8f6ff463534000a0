//! The tables that every capability shares, as bulk writes fill them.

use oncebook_store::Table;
use oncebook_store::Type::{Bytes, Instant, Int, Text};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static EVENT: Table = Table {
    name: "event",
    columns: &[
        ("position", Int),
        ("kind", Text),
        ("actor_id", Int),
        ("recorded_at", Instant),
        ("data", Text),
    ],
};

pub(crate) static ACTOR: Table = Table {
    name: "actor",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("name", Text),
        ("login", Text),
        ("authenticated", Int),
    ],
};

pub(crate) static SCOPE: Table = Table {
    name: "scope",
    columns: &[("id", Int), ("position", Int), ("caller", Text), ("operation", Text)],
};

pub(crate) static SETTING: Table = Table {
    name: "setting",
    columns: &[("id", Int), ("position", Int), ("name", Text), ("value", Text)],
};

pub(crate) static COMMAND: Table = Table {
    name: "command",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("scope_id", Int),
        ("key", Text),
        ("fingerprint", Bytes),
        ("request", Text),
        ("reply", Text),
        ("reach", Text),
    ],
};

pub(crate) static AUDIT: Table =
    Table { name: "audit", columns: &[("position", Int), ("approved_by", Text)] };

pub(crate) static TRANSITION: Table = Table {
    name: "transition",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("kind", Text),
        ("subject", Int),
        ("name", Text),
        ("state", Text),
    ],
};

pub(crate) static TOKEN_END: Table = Table {
    name: "token_end",
    columns: &[("position", Int), ("token", Int), ("ends_at", Instant)],
};
