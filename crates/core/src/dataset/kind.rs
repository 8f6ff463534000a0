//! The types of a dataset's columns. Each value has one spelling, so equal values are equal texts.

use std::cmp::Ordering;

use jiff::Timestamp;
use jiff::civil::DateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::number;
use crate::refusal::{Code, Refusal};
use crate::text::quoted;
use crate::wire::parse_date;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ColumnType")]
pub enum Kind {
    Text,
    /// An exact decimal.
    Number,
    Date,
    /// A moment, whatever zone it is written in.
    Instant,
    /// A date and a time of day, in no zone.
    LocalTime,
}

crate::display_as_serialized!(Kind);

impl Kind {
    /// The one spelling of a value that a person has typed. A bare date is the start of its day in UTC.
    pub fn normal(self, text: &str) -> Result<String, Refusal> {
        let day = || parse_date(text).ok();
        let normal = match self {
            _ if text.is_empty() => Some(String::new()),
            Self::Text => Some(normal_text(text)),
            Self::Number => number::normal(text),
            Self::Date => day().map(|day| day.to_string()),
            Self::Instant => (text.parse::<Timestamp>().ok().map(|instant| instant.to_string()))
                .or_else(|| day().map(|day| format!("{day}T00:00:00Z"))),
            Self::LocalTime => text.parse::<DateTime>().ok().map(|time| time.to_string()),
        };
        normal.ok_or_else(|| {
            Code::Invalid.because(format!("{} is not {}", quoted(text), self.example()))
        })
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Number => "a number such as -1234.50",
            Self::Date => "a date such as 2027-01-31",
            Self::Instant => "an instant such as 2027-01-31T09:00:00Z",
            Self::LocalTime => "a time without a zone, such as 2027-01-31T09:00:00",
        }
    }

    /// Of two values that are not empty.
    pub fn compare(self, a: &str, b: &str) -> Ordering {
        match self {
            Self::Number => number::compare(a, b),
            // A whole second comes before its fractions.
            Self::Instant => a.trim_end_matches('Z').cmp(b.trim_end_matches('Z')),
            // Codes of digits come first, in the order of their numbers.
            Self::Text => {
                let rank = |text| {
                    let is_a_code = str::bytes(text).all(|byte| byte.is_ascii_digit());
                    let number = if is_a_code { text.trim_start_matches('0') } else { "" };
                    (!is_a_code, number.len(), number, text)
                };
                rank(a).cmp(&rank(b))
            }
            Self::Date | Self::LocalTime => a.cmp(b),
        }
    }
}

/// Saving on another system changes line ends and how accents are encoded, and must not make it another value.
pub fn normal_text(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").nfc().collect()
}
