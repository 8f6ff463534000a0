//! One interface to both databases.

use std::time::Duration;

use jiff::Timestamp;

use crate::location::Place;
use crate::{Cast, Error, Location, Result, Row, Rows, Value, pg, sqlite};

/// How long a writer waits for the book's lock before it gives up.
pub(crate) const LOCK_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// One snapshot, which never holds up a writer.
    Read,
    /// Must call [`Transaction::lock_row`] before it reads what it decides on.
    Write,
}

pub(crate) type OnRow<'f> = &'f mut dyn FnMut(Row<'_>) -> Result<()>;

/// What differs between the two databases.
pub(crate) trait Dialect: Send {
    fn begin(&mut self, access: Access) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    fn roll_back(&mut self);
    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64>;
    fn for_each(&mut self, sql: &str, params: &[Value<'_>], on_row: OnRow<'_>) -> Result<()>;
    fn for_each_of(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        list: &[Value<'_>],
        on_row: OnRow<'_>,
    ) -> Result<()>;
    fn lock_row(&mut self, sql: &str, on_row: OnRow<'_>) -> Result<Timestamp>;
    fn clock(&mut self) -> Result<Timestamp>;
    fn expect_one_pass(&mut self) -> Result<()> {
        Ok(())
    }
    fn insert(&mut self, rows: &Rows<'_>, conflict_clause: &str) -> Result<()>;

    /// Readies the place for a first migration. It runs outside a transaction.
    fn prepare_place(&mut self) -> Result<()>;
    /// Keeps other migrating processes out until this transaction ends.
    fn lock_definitions(&mut self) -> Result<()>;
    /// Runs statements in which types have their portable names.
    fn define(&mut self, script: &str) -> Result<()>;
    /// The text at a place of a JSON array of texts.
    fn element(&self, array: &str, at: usize) -> String;
    fn type_for(&self, cast: Cast) -> &'static str;
    /// `name` is quoted, and `definition` is run as it is.
    fn redefine_view(&mut self, name: &str, definition: &str) -> Result<()>;
    fn make_append_only(&mut self, table: &str) -> Result<()>;
    fn is_append_only(&mut self, table: &str) -> Result<bool>;
    /// A query for the names of the tables.
    fn tables_query(&self) -> &'static str;
}

pub struct Connection {
    pub(crate) dialect: Box<dyn Dialect>,
    pub(crate) location: Location,
}

impl Connection {
    /// Never creates anything.
    pub fn open(location: &Location) -> Result<Self> {
        let dialect: Box<dyn Dialect> = match &location.0 {
            Place::Sqlite(path) => Box::new(sqlite::Sqlite::open(path)?),
            Place::Postgres(address) => Box::new(pg::Postgres::open(address)?),
        };
        Ok(Self { dialect, location: location.clone() })
    }

    /// A connection that the server dropped while it was idle is replaced.
    pub fn begin(&mut self, access: Access) -> Result<Transaction<'_>> {
        if let Err(error) = self.dialect.begin(access) {
            if self.location.is_a_file() {
                return Err(error);
            }
            *self = Self::open(&self.location)?;
            self.dialect.begin(access)?;
        }
        Ok(Transaction { dialect: &mut *self.dialect, failure: None, open: true })
    }
}

/// Rolls back unless it is committed. After one failed statement it can do nothing else.
pub struct Transaction<'c> {
    dialect: &'c mut (dyn Dialect + 'static),
    // PostgreSQL answers a COMMIT after an error with success, and SQLite may have rolled back.
    failure: Option<Error>,
    open: bool,
}

impl Transaction<'_> {
    pub(crate) fn attempt<T>(
        &mut self,
        step: impl FnOnce(&mut dyn Dialect) -> Result<T>,
    ) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        step(self.dialect).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Returns how many rows changed.
    pub fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.attempt(|dialect| dialect.execute(sql, params))
    }

    /// Streams the result, holding few rows at a time.
    pub fn for_each(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        mut on_row: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.attempt(|dialect| dialect.for_each(sql, params, &mut on_row))
    }

    /// Looks up many values at once. `sql` compares a column with `= ANY(?n)`, where `n` follows
    /// the last of `params`. The values must be distinct, and rows come in no stated order.
    pub fn for_each_of(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        list: &[Value<'_>],
        mut on_row: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        if list.is_empty() {
            return Ok(());
        }
        self.attempt(|dialect| dialect.for_each_of(sql, params, list, &mut on_row))
    }

    pub fn all<T>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        mut read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.for_each(sql, params, |row| read(row).map(|value| all.push(value)))?;
        Ok(all)
    }

    /// For a query that gives at most one row.
    pub fn one<T>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    /// The first column of a query that gives at most one row. `None` also for `NULL`.
    pub fn number(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Option<i64>> {
        Ok(self.one(sql, params, |row| row.get(0))?.flatten())
    }

    /// Locks the one row that `sql` selects, and reads the database's clock once it has the lock.
    pub fn lock_row<T>(
        &mut self,
        sql: &str,
        mut read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<(T, Timestamp)> {
        let mut locked = None;
        let mut on_row = |row: Row<'_>| read(row).map(|value| locked = Some(value));
        let now = self.attempt(|dialect| dialect.lock_row(sql, &mut on_row))?;
        Ok((locked.ok_or_else(|| Error::Damaged(format!("`{sql}` finds no row")))?, now))
    }

    /// The database's clock, which all servers of a book share.
    pub fn clock(&mut self) -> Result<Timestamp> {
        self.attempt(|dialect| dialect.clock())
    }

    /// Says that the rest of it walks through many rows in order, so that caching them would not pay.
    pub fn expect_one_pass(&mut self) -> Result<()> {
        self.attempt(|dialect| dialect.expect_one_pass())
    }

    pub fn insert(&mut self, rows: &Rows<'_>) -> Result<()> {
        self.write_rows(rows, "")
    }

    /// Replaces the rows whose key, the table's first `key_columns`, exists.
    pub fn upsert(&mut self, rows: &Rows<'_>, key_columns: usize) -> Result<()> {
        self.write_rows(rows, &rows.table.replace_clause(key_columns))
    }

    fn write_rows(&mut self, rows: &Rows<'_>, conflict_clause: &str) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.attempt(|dialect| dialect.insert(rows, conflict_clause))
    }

    /// Whether the database still refuses to change or delete the table's rows.
    pub fn is_append_only(&mut self, table: &str) -> Result<bool> {
        self.attempt(|dialect| dialect.is_append_only(table))
    }

    /// Returns only when the transaction is durable.
    pub fn commit(mut self) -> Result<()> {
        self.attempt(|dialect| {
            dialect.commit().map_err(|error| match error {
                Error::Failed(cause) | Error::Damaged(cause) => Error::OutcomeUnknown(cause),
                other => other,
            })
        })?;
        self.open = false;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.open {
            self.dialect.roll_back();
        }
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Connection").field(&self.location).finish()
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").field("failure", &self.failure).finish_non_exhaustive()
    }
}
