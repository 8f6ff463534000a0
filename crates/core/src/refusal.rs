//! The answer "no": a stable code for programs and a sentence for people.

use serde::{Deserialize, Serialize};

/// A request that was not carried out. Nothing that it asked for was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    /// The cause and, where there is one, the remedy.
    pub detail: String,
}

/// The rule that refused. Its snake-case name is public and stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The request breaks a rule of form, whatever the book holds.
    Invalid,
    NotFound,
    KeyMissing,
    KeyReused,
    AccountNotFound,
    AccountConflict,
    CurrencyMismatch,
    TooPrecise,
    AmountOverflow,
    Unbalanced,
    InsufficientFunds,
    AmbiguousOverlap,
    AmbiguousBankAccount,
    BankAccountTaken,
    ReadDifferently,
}

impl Code {
    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { code: self, detail: detail.into() }
    }
}

crate::display_as_serialized!(Code);
