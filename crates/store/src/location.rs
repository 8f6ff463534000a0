//! Where a book lives: a SQLite file, or a schema of a PostgreSQL database.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Error, Result, pg};

/// Prints without the password.
#[derive(Clone)]
pub struct Location(pub(crate) Place);

#[derive(Clone)]
pub(crate) enum Place {
    Sqlite(PathBuf),
    Postgres(Box<pg::Address>),
}

impl Location {
    pub fn sqlite(path: impl AsRef<Path>) -> Result<Self> {
        // An absolute path is never read as `:memory:` or as a `file:` URI.
        let path = std::path::absolute(path)
            .map_err(|error| Error::BadLocation(format!("the book's path is unusable: {error}")))?;
        Ok(Self(Place::Sqlite(path)))
    }

    pub fn postgres(url: &str, schema: &str) -> Result<Self> {
        Ok(Self(Place::Postgres(Box::new(pg::Address::parse(url, schema)?))))
    }

    pub fn is_a_file(&self) -> bool {
        matches!(self.0, Place::Sqlite(_))
    }

    /// Reads a `postgres://` URL or a path. `schema` applies only to the former.
    pub fn parse(db: &str, schema: &str) -> Result<Self> {
        let (scheme, rest) = db.split_once(':').unwrap_or_default();
        if matches!(scheme, "postgres" | "postgresql") && rest.starts_with("//") {
            Self::postgres(db, schema)
        } else if rest.starts_with("//")
            || scheme.starts_with("postgres")
            || db.starts_with("host=")
        {
            Err(Error::BadLocation(
                "the store is neither a path nor a URL that starts with postgres://".into(),
            ))
        } else {
            Self::sqlite(db)
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Sqlite(path) => path.display().fmt(f),
            Place::Postgres(address) => address.fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_url_is_not_a_path() {
        for db in ["postgre://h/d", "postgres:/h/d", "mysql://h/d", "host=h dbname=d", ""] {
            assert!(matches!(Location::parse(db, "b"), Err(Error::BadLocation(_))), "{db}");
        }
    }

    #[test]
    fn the_password_is_never_shown() {
        let location = Location::parse("postgres://u:secret@h:5/d?sslmode=require", "b").unwrap();
        assert_eq!(format!("{location:?}"), "schema b of database d on h:5");
    }
}
