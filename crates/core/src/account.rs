//! Account names and types.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::refusal::{Code, Refusal};
use crate::text::{Text, check_name, quoted};

/// Segments joined by colons, of which the first gives the type: `assets:bank:main`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountName(Text);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum AccountType {
    Assets,
    Liabilities,
    Equity,
    Income,
    Expenses,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum AccountStatus {
    #[default]
    Open,
    /// Nothing can be posted or reserved, in or out.
    Frozen,
    Closed,
}

crate::display_as_serialized!(AccountType, AccountStatus);

impl AccountType {
    fn of(name: &str) -> Option<Self> {
        let end = name.bytes().position(|byte| byte == b':').unwrap_or(name.len());
        match &name[..end] {
            "assets" => Some(Self::Assets),
            "liabilities" => Some(Self::Liabilities),
            "equity" => Some(Self::Equity),
            "income" => Some(Self::Income),
            "expenses" => Some(Self::Expenses),
            _ => None,
        }
    }

    /// Turns a debit-positive amount into one that is positive on the normal side, and back.
    pub fn on_normal_side(self, minor: impl Into<i128>) -> i128 {
        match self {
            Self::Assets | Self::Expenses => minor.into(),
            Self::Liabilities | Self::Equity | Self::Income => -minor.into(),
        }
    }
}

impl AccountName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is `parent`, or lies under it.
    pub fn is_within(&self, parent: &Self) -> bool {
        self.0
            .strip_prefix(parent.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
    }

    /// The name cut to its first `depth` segments, of which there is at least one.
    pub fn at_depth(&self, depth: usize) -> Self {
        let end =
            self.0.match_indices(':').nth(depth.max(1) - 1).map_or(self.0.len(), |(at, _)| at);
        Self(self.0[..end].into())
    }

    pub fn account_type(&self) -> AccountType {
        AccountType::of(&self.0).expect("a name starts with its type")
    }
}

impl FromStr for AccountName {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        // Systems encode accents in two ways, which must not make two accounts.
        let name: Text = if name.is_ascii() { name.into() } else { name.nfc().collect() };
        check_name("the account name", &name)?;
        let loose = |part: &[u8]| part.is_empty() || part.trim_ascii().len() < part.len();
        let fault = if AccountType::of(&name).is_none() {
            "has no type; start it with assets:, liabilities:, equity:, income: or expenses:"
        } else if name.as_bytes().split(|byte| *byte == b':').any(loose) {
            "has an empty segment or a space beside a colon; write it as assets:bank"
        } else if name.contains("  ")
            || !name.is_ascii()
                && name.contains(|letter: char| letter != ' ' && letter.is_whitespace())
        {
            // It would look like another name, and ends a name in an exported journal.
            "has a double or an unusual space; use single spaces"
        } else {
            return Ok(Self(name));
        };
        Err(Code::Invalid.because(format!("the account {} {fault}", quoted(&name))))
    }
}

impl fmt::Display for AccountName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(
    AccountName,
    "an account name, such as \"assets:bank\"",
    "^(assets|liabilities|equity|income|expenses)(:[^:]+)*$"
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_needs_a_type_and_whole_segments() {
        for name in ["", "bank", "Assets:bank", "assetsx:a", "assets:", "assets::a", "assets: a"] {
            assert!(name.parse::<AccountName>().is_err(), "{name}");
        }
    }

    #[test]
    fn both_encodings_of_an_accent_name_one_account() {
        assert_eq!("income:caf\u{e9}".parse::<AccountName>(), "income:cafe\u{301}".parse());
    }
}
