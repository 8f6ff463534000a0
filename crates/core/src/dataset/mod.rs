//! Datasets: what a config says of one, how its cells are typed, and which edition has the last word.

pub mod cells;
mod editions;
mod filter;
mod kind;
mod mapping;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::editions::{Edition, Precedence, When};
pub use self::filter::{Condition, Filter};
pub use self::kind::{Kind, normal_text};
pub use self::mapping::{Mapping, Names, Types};
use crate::decimal::Decimal;
use crate::quality::Quality;
use crate::reading::ReadOptions;
use crate::refusal::{Code, Refusal};
use crate::text::{check_prose, quoted};

const MAX_NAME_BYTES: usize = 50;

/// What it leaves out stays as the first load found it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Definition")]
#[schemars(rename = "DatasetDefinition")]
pub struct Definition {
    /// The columns that make the record key. They can never change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// By default, all other columns of the first file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub value: Vec<String>,
    /// Every file holds the whole dataset, so a key that one lacks is retracted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub snapshot: bool,
    /// The percentage of keys that a snapshot may retract. By default, 50.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retracted: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub totals: Option<TotalRows>,
    /// Where its files arrive, relative to the config. Only a process's own config is heeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Which of the folder's files are its own, as in `*.csv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(deserialize_with = "crate::wire::only_object")]
    pub read: ReadOptions,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Column>,
    #[serde(skip_serializing_if = "Quality::is_empty")]
    pub quality: Quality,
}

/// How one column is read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Column")]
pub struct Column {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// Other headers that files give it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    /// A file may lack this value column, whose cells are then empty.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// For a date or a time, as in `%d/%m/%Y %H:%M`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// For instants without an offset, as in `Europe/Berlin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// A number is multiplied by this, to bring it to the dataset's unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Decimal>,
    /// A number is shown with at least so many decimals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimals: Option<u8>,
    /// Cells that mean no value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

/// What to make of a row whose whole key is a word such as `Total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TotalRows {
    Skip,
    Keep,
}

/// A table that is worked out from datasets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Derived")]
pub struct Derived {
    /// One `SELECT` in SQLite's dialect, in which each dataset is a table of its latest rows.
    pub query: String,
}

crate::serde_as_object!(Definition, Column, Derived);

/// The name of a dataset or a derived table is also part of a view's.
pub fn check_table_name(name: &str) -> Result<(), Refusal> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.len() <= MAX_NAME_BYTES
        && name.bytes().all(is_plain)
    {
        return Ok(());
    }
    let remedy =
        format!("use a letter, then letters, digits, _, - and ., up to {MAX_NAME_BYTES} in all");
    Err(Code::Invalid.because(format!("{} cannot name a dataset; {remedy}", quoted(name))))
}

/// Where a column stands. Its name may have any case.
pub fn place_of<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Result<usize, Refusal> {
    names.clone().position(|name| is_same_name(name, wanted)).ok_or_else(|| {
        let known = names.collect::<Vec<_>>().join(", ");
        Code::Invalid
            .because(format!("there is no column {}; choose among {known}", quoted(wanted)))
    })
}

pub fn is_same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.trim().to_lowercase()
}

/// Refuses names that a database could not tell apart.
pub fn check_column_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), Refusal> {
    const MAX_COLUMNS: usize = 1000;
    /// PostgreSQL drops the rest.
    const TELLING_BYTES: usize = 63;
    let mut seen = foldhash::HashSet::default();
    for name in names {
        crate::text::check_name("a column's name", name)?;
        if !seen.insert(name[..name.floor_char_boundary(TELLING_BYTES)].to_lowercase()) {
            return Err(Code::Invalid
                .because(format!("two columns are named like {}; name each once", quoted(name))));
        }
        if seen.len() > MAX_COLUMNS {
            return Err(
                Code::TooLarge.because(format!("a dataset may have {MAX_COLUMNS} columns at most"))
            );
        }
    }
    Ok(())
}

impl Definition {
    pub fn check_form(&self) -> Result<(), Refusal> {
        check_column_names(self.key.iter().chain(&self.value).map(String::as_str))?;
        check_column_names(self.columns.keys().map(String::as_str))?;
        self.columns.values().try_for_each(Column::check_form)?;
        check_percentage(self.max_retracted).and_then(|()| check_options(&self.read))
    }
}

pub fn check_percentage(max_retracted: Option<u8>) -> Result<(), Refusal> {
    match max_retracted {
        Some(101..) => Err(Code::Invalid.because("max_retracted is a percentage, from 0 to 100")),
        _ => Ok(()),
    }
}

/// Refuses the options that only a file of money has.
pub fn check_options(options: &ReadOptions) -> Result<(), Refusal> {
    let ReadOptions { profile, currency, debit_sign, round, columns, .. } = options;
    if profile.is_some()
        || currency.is_some()
        || debit_sign.is_some()
        || round.is_some()
        || columns.is_some()
    {
        let detail = "a dataset is read only with date_order, decimal_mark, encoding and sheet";
        return Err(Code::Invalid.because(detail));
    }
    options.check_form()
}

impl Column {
    fn check_form(&self) -> Result<(), Refusal> {
        let mut texts = self.headers.iter().chain(&self.missing).chain(&self.format);
        texts.try_for_each(|text| check_prose("a column's setting", text, 255))?;
        let is = |kinds: &[Kind]| self.kind.is_some_and(|kind| kinds.contains(&kind));
        let fault = match self {
            Self { format: Some(_), .. } if !is(&[Kind::Date, Kind::Instant, Kind::LocalTime]) => {
                "`format` needs the `type` date, instant or local_time"
            }
            Self { zone: Some(_), .. } if !is(&[Kind::Instant]) => {
                "`zone` needs the `type` instant"
            }
            Self { zone: Some(zone), .. } if jiff::tz::TimeZone::get(zone).is_err() => {
                "`zone` is a name such as Europe/Berlin"
            }
            Self { times: Some(factor), .. } if factor.is_zero() || !is(&[Kind::Number]) => {
                "`times` needs the `type` number, and is not zero"
            }
            _ => return Ok(()),
        };
        Err(Code::Invalid.because(fault))
    }
}

impl Derived {
    pub fn check_form(&self) -> Result<(), Refusal> {
        check_prose("the query", &self.query, 64 << 10)
    }
}
