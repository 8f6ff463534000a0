//! Reads a database that is no book, and can change nothing in it.

use postgres::SimpleQueryMessage;
use rusqlite::OpenFlags;
use rusqlite::types::ValueRef;

use crate::location::Place;
use crate::{Error, Location, Result};

/// The result of a query, with each value as text and `NULL` as empty text.
#[derive(Debug, Default)]
pub struct Selection {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Location {
    /// Runs one statement on one snapshot.
    pub fn select(&self, query: &str) -> Result<Selection> {
        let mut selection = Selection::default();
        match &self.0 {
            Place::Sqlite(path) => {
                let link =
                    rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
                let mut statement = link.prepare(query)?;
                if !statement.readonly() {
                    return Err(Error::Failed("the query would write".into()));
                }
                selection.columns = statement.column_names().map(String::from).collect();
                let mut rows = statement.query([])?;
                while let Some(row) = rows.next()? {
                    selection.rows.push(
                        (0..selection.columns.len())
                            .map(|at| text_of(row.get_ref_unwrap(at)))
                            .collect(),
                    );
                }
            }
            Place::Postgres(address) => {
                let mut client = address.connect()?;
                client.batch_execute("BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL statement_timeout = '10min'")?;
                // Preparing refuses a second statement, which could end the read-only transaction.
                selection.columns = client
                    .prepare(query)?
                    .columns()
                    .iter()
                    .map(|column| column.name().into())
                    .collect();
                for message in client.simple_query(query)? {
                    if let SimpleQueryMessage::Row(row) = message {
                        selection.rows.push(
                            (0..row.len())
                                .map(|at| row.get(at).unwrap_or_default().into())
                                .collect(),
                        );
                    }
                }
            }
        }
        Ok(selection)
    }
}

pub(crate) fn text_of(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => String::new(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}
