//! Connections, transactions, bulk rows and migrations, on SQLite and PostgreSQL.
//!
//! This crate knows dialects and nothing about money. A query is written once, with `?1`
//! placeholders and bare table names, and every statement runs in a transaction. Nothing here
//! relies on a session's state, so a pooler may hand each transaction to another connection.

mod dump;
mod error;
mod foreign;
mod location;
mod migration;
mod pg;
mod scratch;
mod sqlite;
mod table;
mod tls;
mod transaction;
mod value;
mod view;

pub use dump::tables_of;
pub use error::{Error, Result};
pub use foreign::Selection;
pub use location::Location;
pub use migration::Migration;
pub use scratch::Scratch;
pub use table::{Rows, Table};
pub use tls::crypto_provider;
pub use transaction::{Access, Connection, Transaction};
pub use value::{FromValue, Row, Type, Value};
pub use view::{Cast, ViewColumn};
