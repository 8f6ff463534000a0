//! How values are written in JSON and on a command line.

use std::marker::PhantomData;

use jiff::Timestamp;
use jiff::civil::Date;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::calendar::check_date;
use crate::refusal::{Code, Refusal};
use crate::text::{Text, quoted};

/// Only `YYYY-MM-DD`. With a time after it, a caller might expect its zone to matter.
pub fn parse_date(text: &str) -> Result<Date, Refusal> {
    let day = text
        .parse()
        .ok()
        .filter(|_| matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]));
    check_date(day.ok_or_else(|| {
        Code::Invalid.because(format!("{} is not a date; write it as 2027-01-31", quoted(text)))
    })?)
}

/// RFC 3339, cut to the microseconds that a book keeps.
pub fn parse_instant(text: &str) -> Result<Timestamp, Refusal> {
    let instant = text
        .parse::<Timestamp>()
        .ok()
        .filter(|_| text.get(16..17) == Some(":") && !text.ends_with(']'));
    let instant =
        instant.and_then(|instant| Timestamp::from_microsecond(instant.as_microsecond()).ok());
    let instant = instant.ok_or_else(|| {
        Code::Invalid.because(format!(
            "{} is not an instant; write it as 2027-01-31T09:00:00Z",
            quoted(text)
        ))
    })?;
    parse_date(&text[..10]).map(|_| instant)
}

/// For `#[serde(with = "Strict::<Date>")]`: reads as the functions above do, and gives the schema.
#[derive(Debug)]
pub struct Strict<T>(PhantomData<T>);

pub trait StrictForm: Sized + Serialize {
    fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error>;
    fn schema() -> Schema;
}

impl<T: StrictForm> Strict<T> {
    pub fn serialize<S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error> {
        value.serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
        T::read(input)
    }
}

impl<T: StrictForm> JsonSchema for Strict<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

macro_rules! strict_form {
    ($type:ty, $parse:ident, $format:literal) => {
        impl StrictForm for $type {
            fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $parse(&Text::deserialize(input)?).map_err(serde::de::Error::custom)
            }

            fn schema() -> Schema {
                json_schema!({"type": "string", "format": $format})
            }
        }

        impl StrictForm for Option<$type> {
            fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Option::<Text>::deserialize(input)?.as_deref().map($parse).transpose().map_err(serde::de::Error::custom)
            }

            fn schema() -> Schema {
                json_schema!({"type": ["string", "null"], "format": $format})
            }
        }
    };
}

strict_form!(Date, parse_date, "date");
strict_form!(Timestamp, parse_instant, "date-time");

/// For `#[serde(with = "OrEmpty::<Text>")]`: reads `null` as an empty value.
#[derive(Debug)]
pub struct OrEmpty<T>(PhantomData<T>);

impl<T: Serialize + Default> OrEmpty<T> {
    pub fn serialize<S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error> {
        value.serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<T, D::Error>
    where
        T: Deserialize<'de>,
    {
        Option::deserialize(input).map(Option::unwrap_or_default)
    }
}

impl<T: JsonSchema> JsonSchema for OrEmpty<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Option::<T>::json_schema(generator)
    }
}

/// Gives a type that has `Display` and `FromStr` the same form in JSON: a string that fits a pattern.
/// What its description has in quotes is its example.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty, $expecting:literal, $pattern:literal) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let examples: Vec<&str> = $expecting.split('"').skip(1).take(1).collect();
                schemars::json_schema!({"type": "string", "description": $expecting, "pattern": $pattern, "examples": examples})
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                struct Parser;
                impl serde::de::Visitor<'_> for Parser {
                    type Value = $type;
                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str($expecting)
                    }
                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$type, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                input.deserialize_str(Parser)
            }
        }
    };
}

/// A request's type that is read only from an object. See [`serde_as_object`](crate::serde_as_object).
#[doc(hidden)]
pub trait FromFields: Sized {
    fn from_fields<'de, D: Deserializer<'de>>(fields: D) -> Result<Self, D::Error>;
}

#[doc(hidden)]
pub fn read_object<'de, D: Deserializer<'de>, T: FromFields>(input: D) -> Result<T, D::Error> {
    struct Object<T>(PhantomData<T>);
    impl<'de, T: FromFields> Visitor<'de> for Object<T> {
        type Value = T;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
            T::from_fields(MapAccessDeserializer::new(fields))
        }
    }
    input.deserialize_map(Object(PhantomData))
}

/// For `#[serde(deserialize_with = "only_object")]`, where a type cannot have the macro below.
pub fn only_object<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<T, D::Error> {
    struct Any<T>(T);
    impl<T: DeserializeOwned> FromFields for Any<T> {
        fn from_fields<'de, D: Deserializer<'de>>(fields: D) -> Result<Self, D::Error> {
            T::deserialize(fields).map(Any)
        }
    }
    read_object(input).map(|Any(value)| value)
}

/// Serde would also fill a struct from a list, by position. This refuses that, for structs that
/// stand inside a request and name themselves in `#[serde(remote = "…")]`.
#[macro_export]
macro_rules! serde_as_object {
    ($($type:ty),*) => {$(
        impl $crate::wire::FromFields for $type {
            fn from_fields<'de, D: serde::Deserializer<'de>>(fields: D) -> Result<Self, D::Error> {
                Self::deserialize(fields)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::wire::read_object(input)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, out)
            }
        }
    )*};
}

/// Makes enums of unit variants print the names that they have in JSON.
#[macro_export]
macro_rules! display_as_serialized {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
