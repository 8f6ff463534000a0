//! What a user can say about a file that the file does not say itself.

use std::str::FromStr;

use oncebook_core::money::Currency;

#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    /// For amounts whose row names none.
    pub currency: Option<Currency>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    pub debit_sign: Option<DebitSign>,
    pub encoding: Option<Encoding>,
}

/// How to read `03/04/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// How to read `1,234` and `1.234`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// How a statement with debit and credit columns writes an ordinary debit. The other sign is a reversal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebitSign {
    Positive,
    Negative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ => Err("use dmy or mdy"),
        }
    }
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("use point or comma"),
        }
    }
}

impl FromStr for DebitSign {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "positive" => Ok(Self::Positive),
            "negative" => Ok(Self::Negative),
            _ => Err("use positive or negative"),
        }
    }
}

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or("use a name such as utf-8, windows-1252 or shift_jis")
    }
}
