//! Brings a place up to the current format, in one transaction and one process at a time.

use crate::location::Place;
use crate::{Access, Connection, Error, Location, Result, Transaction, sqlite, values};

/// One step in the stored format. The first in a list is format 1. A released one never changes.
///
/// Scripts use the types `{key}` (an integer primary key), `{int}`, `{text}`, `{bytes}`, `{date}`
/// and `{instant}`, and end each table with `{strict}`, or with `{clustered}` to store it in the
/// order of its primary key. A comment takes a whole line, and every other semicolon ends a statement.
#[derive(Debug)]
pub struct Migration {
    pub scripts: &'static [&'static str],
    /// The tables whose rows the database must never change or delete.
    pub append_only: &'static [&'static str],
}

const VERSIONS: &str = "oncebook_format";

impl Connection {
    /// Like [`Connection::open`], but makes an empty file where there is none.
    pub fn create(location: &Location) -> Result<Self> {
        if let Place::Sqlite(path) = &location.0 {
            sqlite::create_file(path)?;
        }
        Self::open(location)
    }

    /// The format of the book here, or 0 if the place is empty.
    pub fn format(&mut self) -> Result<i64> {
        let location = self.location.clone();
        format(&mut self.begin(Access::Read)?, &location)
    }

    /// Applies the migrations that are missing. If there were any, `finish` runs in the same
    /// transaction and gets the format that was found. Returns that format.
    pub fn migrate<E: From<Error>>(
        &mut self,
        migrations: &[Migration],
        finish: impl FnOnce(Transaction<'_>, i64) -> Result<(), E>,
    ) -> Result<i64, E> {
        let known = migrations.len() as i64;
        let refuse_newer =
            |found| if found > known { Err(Error::NewerBook { found, known }) } else { Ok(found) };
        if refuse_newer(self.format()?)? == known {
            return Ok(known);
        }
        self.dialect.prepare_place()?;
        let location = self.location.clone();
        let mut sql = self.begin(Access::Write)?;
        sql.attempt(|dialect| dialect.lock_definitions())?;
        let found = refuse_newer(format(&mut sql, &location)?)?;
        if found == 0 {
            sql.attempt(|dialect| {
                dialect.define(&format!("CREATE TABLE {VERSIONS} (version {{key}}) {{strict}}"))
            })?;
        }
        sql.apply_migrations(migrations, found)?;
        if found < known {
            finish(sql, found)?;
        }
        Ok(found)
    }
}

impl Transaction<'_> {
    /// Those after the format `found`. Only for the transaction of [`Connection::migrate`].
    pub fn apply_migrations(&mut self, migrations: &[Migration], found: i64) -> Result<()> {
        for (migration, version) in migrations.iter().zip(1_i64..).skip(found as usize) {
            for script in migration.scripts {
                self.attempt(|dialect| dialect.define(script))?;
            }
            for table in migration.append_only {
                self.attempt(|dialect| dialect.make_append_only(table))?;
            }
            self.execute(&format!("INSERT INTO {VERSIONS} VALUES (?1)"), &values![version])?;
        }
        Ok(())
    }
}

fn format(sql: &mut Transaction<'_>, location: &Location) -> Result<i64> {
    let query = sql.attempt(|dialect| Ok(dialect.tables_query()))?;
    let is_ours = sql.all(query, &[], |row| Ok(row.text(0)? == VERSIONS))?;
    if is_ours.is_empty() {
        return Ok(0);
    }
    if !is_ours.contains(&true) {
        return Err(Error::NotABook(location.to_string()));
    }
    let version = sql.number(&format!("SELECT max(version) FROM {VERSIONS}"), &[])?;
    version.ok_or_else(|| Error::Damaged("its format is not recorded".into()))
}

/// Puts a database's own names in place of the portable ones.
pub(crate) fn spell_types(script: &str, names: [&str; 8]) -> String {
    let portable =
        ["{key}", "{int}", "{text}", "{bytes}", "{date}", "{instant}", "{strict}", "{clustered}"];
    portable.iter().zip(names).fold(script.into(), |script, (from, to)| script.replace(from, to))
}
