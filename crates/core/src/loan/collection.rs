//! Which of a source's statement lines are receipts.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::AccountName;
use crate::wire::Strict;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Collection")]
pub struct Collection {
    /// The ledger's account for the bank account.
    pub account: AccountName,
    /// Nothing else comes in there, so a credit that names no loan goes to suspense.
    #[serde(default)]
    pub all: bool,
    /// Earlier lines are left alone.
    #[serde(default, with = "Strict::<Option<Date>>", skip_serializing_if = "Option::is_none")]
    pub from: Option<Date>,
    /// If the source has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bank_account: Option<String>,
}

crate::serde_as_object!(Collection);
