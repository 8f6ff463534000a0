//! What a user can say about a file that the file does not say itself.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decimal::Rounding;
use crate::money::{Currency, CurrencyCode};
use crate::refusal::{Code, Refusal};
use crate::text::{MAX_PROSE_BYTES, Text, check_prose, quoted};

/// Saved under a name in the config, these are a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// A profile of the book's rules, or `stripe`, `paypal` or `adyen`. Other options overrule it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// For amounts whose row names no currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<CurrencyCode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_mark: Option<DecimalMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debit_sign: Option<DebitSign>,
    /// For amounts with more decimals than their currency has. Without it they are refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<Rounding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<Encoding>,
    /// The sheet of a workbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Columns>,
    /// The book's own units, beyond ISO 4217. The book fills this in.
    #[serde(skip)]
    pub units: Vec<Currency>,
    /// Stands in for a currency that a table leaves open, where nothing is kept of the reading.
    #[serde(skip)]
    pub unknown_currency: Option<Currency>,
}

impl ReadOptions {
    /// Takes from `base` whatever these leave open.
    pub fn or(self, base: &Self) -> Self {
        let mut columns = self.columns;
        for (name, places) in base.columns.iter().flat_map(|columns| &columns.0) {
            let Columns(given) = columns.get_or_insert_default();
            if given.iter().all(|(other, _)| other != name) {
                given.push((name.clone(), places.clone()));
            }
        }
        Self {
            profile: self.profile.or(base.profile.clone()),
            currency: self.currency.or(base.currency),
            date_order: self.date_order.or(base.date_order),
            decimal_mark: self.decimal_mark.or(base.decimal_mark),
            debit_sign: self.debit_sign.or(base.debit_sign),
            round: self.round.or(base.round),
            encoding: self.encoding.or(base.encoding),
            sheet: self.sheet.or(base.sheet.clone()),
            columns,
            ..self
        }
    }

    pub fn check_form(&self) -> Result<(), Refusal> {
        let mut names = self.profile.iter().chain(&self.sheet);
        names.try_for_each(|name| check_prose("a profile's or a sheet's name", name, 255))
    }
}

/// Where a table has what: `date=Posted,amount=4,description=Text 1+Text 2,reference=`.
///
/// A column is given by its header or its number. Several are joined with `+`, and none means that
/// the table has no such column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns(pub Vec<(Text, Vec<Text>)>);

impl FromStr for Columns {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        check_prose("the list of columns", text, MAX_PROSE_BYTES)?;
        let mut columns = Self::default();
        for part in text.split(',') {
            let named = part.split_once('=').map(|(name, places)| (name.trim(), places));
            let (name, places) = named
                .filter(|(name, _)| columns.0.iter().all(|(other, _)| other != name))
                .ok_or_else(|| {
                    let remedy = "name each once, as in date=Posted,amount=4";
                    Code::Invalid.because(format!("{} names no new column; {remedy}", quoted(part)))
                })?;
            let places = places.split('+').map(str::trim).filter(|place| !place.is_empty());
            columns.0.push((name.into(), places.map(Text::from).collect()));
        }
        Ok(columns)
    }
}

impl std::fmt::Display for Columns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = self.0.iter().map(|(name, places)| format!("{name}={}", places.join("+")));
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

crate::serde_as_text!(Columns, "a list of columns, such as \"date=Posted,amount=4\"", "=");

/// How to read `03/04/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DateOrder {
    #[serde(rename = "dmy")]
    DayFirst,
    #[serde(rename = "mdy")]
    MonthFirst,
    #[serde(rename = "ymd")]
    YearFirst,
}

/// How to read `1,234` and `1.234`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    Point,
    Comma,
}

/// How a statement with debit and credit columns writes an ordinary debit. The other sign is a reversal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DebitSign {
    Positive,
    Negative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or("use a name such as utf-8, windows-1252 or shift_jis")
    }
}

impl std::fmt::Display for Encoding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.name())
    }
}

crate::serde_as_text!(Encoding, "the name of an encoding, such as \"windows-1252\"", ".");
