//! The values that both databases hold, and how they are read from a row.

use jiff::Timestamp;
use jiff::civil::Date;

use crate::{Error, Result, pg, sqlite};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Int,
    Text,
    Bytes,
    /// `date` in PostgreSQL; `YYYY-MM-DD` in SQLite.
    Date,
    /// `timestamptz` in PostgreSQL; microseconds since 1970 in SQLite.
    Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Date(Date),
    /// Microseconds since 1970.
    Instant(i64),
}

impl<'a> Value<'a> {
    pub(crate) fn kind(self) -> Option<Type> {
        match self {
            Self::Null => None,
            Self::Int(_) => Some(Type::Int),
            Self::Text(_) => Some(Type::Text),
            Self::Bytes(_) => Some(Type::Bytes),
            Self::Date(_) => Some(Type::Date),
            Self::Instant(_) => Some(Type::Instant),
        }
    }

    /// Stores empty text as `NULL`.
    pub fn unless_empty(text: &'a str) -> Self {
        if text.is_empty() { Self::Null } else { Self::Text(text) }
    }
}

/// An array of [`Value`]s from plain Rust values.
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::Value::from($value)),*] };
}

/// A Rust type that a column can be read as.
pub trait FromValue<'a>: Sized {
    const TYPE: Type;

    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! convert {
    ($type:ty, $variant:ident, $into:expr, $from:expr) => {
        impl<'a> From<$type> for Value<'a> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant($into(value))
            }
        }

        impl<'a> FromValue<'a> for $type {
            const TYPE: Type = Type::$variant;

            #[inline]
            fn from_value(value: Value<'a>) -> Option<Self> {
                if let Value::$variant(value) = value { $from(value) } else { None }
            }
        }
    };
}

convert!(i64, Int, i64::from, Some);
convert!(u8, Int, i64::from, |number| u8::try_from(number).ok());
convert!(bool, Int, i64::from, |number| Some(number != 0));
convert!(&'a str, Text, std::convert::identity, Some);
convert!(&'a [u8], Bytes, std::convert::identity, Some);
convert!(Date, Date, std::convert::identity, Some);
convert!(Timestamp, Instant, Timestamp::as_microsecond, |micros| Timestamp::from_microsecond(
    micros
)
.ok());

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    const TYPE: Type = T::TYPE;

    #[inline]
    fn from_value(value: Value<'a>) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<const N: usize> FromValue<'_> for [u8; N] {
    const TYPE: Type = Type::Bytes;

    fn from_value(value: Value<'_>) -> Option<Self> {
        <&[u8]>::from_value(value)?.try_into().ok()
    }
}

/// One row of a result.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a>(pub(crate) Source<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a postgres::Row),
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn get<T: FromValue<'a>>(self, column: usize) -> Result<T> {
        let value = self.value(column, T::TYPE)?;
        T::from_value(value).ok_or_else(|| unexpected(&value))
    }

    /// Reads `NULL` as empty text.
    #[inline]
    pub fn text(self, column: usize) -> Result<&'a str> {
        self.get(column).map(Option::unwrap_or_default)
    }

    /// The bytes of a text that is only compared, and so needs no check.
    #[inline]
    pub fn text_bytes(self, column: usize) -> Result<&'a [u8]> {
        match self.0 {
            Source::Sqlite(row) => {
                row.get_ref(column)?.as_bytes().map_err(|error| unexpected(&error))
            }
            Source::Postgres(_) => self.text(column).map(str::as_bytes),
        }
    }

    /// Reads text that was written from a `T`.
    pub fn parse<T: std::str::FromStr>(self, column: usize) -> Result<T> {
        let text: &str = self.get(column)?;
        text.parse().map_err(|_| unexpected(&text))
    }

    #[inline(always)]
    pub fn value(self, column: usize, expected: Type) -> Result<Value<'a>> {
        match self.0 {
            Source::Sqlite(row) => sqlite::value(row, column, expected),
            Source::Postgres(row) => pg::value(row, column),
        }
    }
}

#[cold]
pub(crate) fn unexpected(value: &dyn std::fmt::Debug) -> Error {
    let shown: String = format!("{value:?}").chars().take(80).collect();
    Error::Damaged(format!("a column holds {shown}, which Oncebook never writes there"))
}
