//! The answer "no": a stable code for programs and a sentence for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A request that was not carried out. Nothing that it asked for was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    /// The cause and, where there is one, the remedy.
    pub detail: String,
}

/// The rule that refused. Its snake-case name is public and stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The request breaks a rule of form, whatever the book holds.
    Invalid,
    /// The token is unknown, or has ended.
    Unauthorized,
    /// The caller lacks the role, or may not touch the account.
    Forbidden,
    /// A second person must approve: propose it instead.
    ApprovalRequired,
    /// The request passes a stated limit of size.
    TooLarge,
    /// Too much is waiting. Try again shortly.
    Busy,
    NotFound,
    KeyMissing,
    KeyReused,
    AccountNotFound,
    AccountConflict,
    AccountFrozen,
    AccountClosed,
    AccountNotEmpty,
    UnknownCurrency,
    CurrencyMismatch,
    TooPrecise,
    AmountOverflow,
    Unbalanced,
    InsufficientFunds,
    CeilingExceeded,
    VersionConflict,
    /// The entry does not fit its template, or there is no such template.
    TemplateMismatch,
    ControlTotalsMismatch,
    /// Another item of an atomic batch was refused.
    BatchAborted,
    /// The thing's lifecycle has no such move from its present state.
    WrongState,
    ExceedsHold,
    AlreadyReversed,
    AlreadyOpened,
    PeriodNotClosable,
    OwnProposal,
    ContentChanged,
    RuleConflict,
    NotASandbox,
    AmbiguousOverlap,
    AmbiguousBankAccount,
    BankAccountTaken,
    ReadDifferently,
    /// A reconciliation's query cannot be run, or its result cannot be read.
    SideUnreadable,
    /// A snapshot lacks too many of its dataset's keys.
    MassDisappearance,
    /// A derived table's query cannot be run.
    QueryFailed,
    /// Another payment holds the reference, or has paid it.
    ReferenceTaken,
}

impl Code {
    /// Whether the refusal is the book's decision, which a retry under the same key must get
    /// again. The others say that the request was never considered.
    pub fn is_decision(self) -> bool {
        use Code::*;
        !matches!(
            self,
            Invalid
                | Unauthorized
                | Forbidden
                | ApprovalRequired
                | TooLarge
                | Busy
                | KeyMissing
                | KeyReused
        )
    }

    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { code: self, detail: detail.into() }
    }
}

crate::display_as_serialized!(Code);
