//! What every capability shares: the one write path, keys, the feed and the hash chain.
//!
//! It names no capability. Nothing is answered before it is durable.

mod actor;
mod chain;
mod commit;
mod engine;
pub(crate) mod keys;
mod queue;
mod settings;
mod violations;
mod worker;

use oncebook_core::money::Currency;
use oncebook_store::Type::{Instant, Int, Text};
use oncebook_store::{Row, Table};

pub use self::actor::Actor;
pub use self::chain::Head;
pub(crate) use self::chain::check_chain;
pub(crate) use self::commit::Commit;
pub(crate) use self::engine::{Engine, Schema, position_known_at};
pub use self::keys::Answer;
pub use self::queue::Pending;
pub(crate) use self::queue::Queue;
pub use self::settings::BookOptions;
pub(crate) use self::settings::Settings;
pub use self::violations::Violation;
pub(crate) use self::violations::Violations;
pub(crate) use self::worker::Worker;
use crate::error::damaged;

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

/// For the library's own types, whose JSON has only text for keys and so cannot fail.
pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the type has a JSON form")
}

pub(crate) fn from_json<T: serde::de::DeserializeOwned>(json: &str) -> oncebook_store::Result<T> {
    serde_json::from_str(json)
        .map_err(|error| damaged(format_args!("stored JSON is unreadable: {error}")))
}

/// Reads a currency from its code, and its decimals in the next column.
pub(crate) fn currency_at(row: Row<'_>, column: usize) -> oncebook_store::Result<Currency> {
    let code = row.text(column)?;
    Currency::new(code, row.get(column + 1)?)
        .ok_or_else(|| damaged(format_args!("{code:?} is no currency")))
}
