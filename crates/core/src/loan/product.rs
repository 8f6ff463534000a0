//! The waterfall: what a receipt pays first.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::refusal::{Code, Refusal};

const USUAL_ORDER: [Due; 4] = [Due::Fees, Due::Interest, Due::Principal, Due::Escrow];

/// How receipts are split. A loan keeps the waterfall that its product had when it was opened.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Product")]
pub struct Product {
    /// What it leaves out follows in the usual order: fees, interest, principal, escrow.
    pub order: Vec<Due>,
    pub across: Across,
    pub short: Short,
}

crate::serde_as_object!(Product);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waterfall {
    pub order: [Due; 4],
    pub across: Across,
    pub short: Short,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Due {
    Fees,
    Interest,
    Principal,
    Escrow,
}

/// Which of a borrower's loans a receipt pays first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Across {
    #[default]
    OldestFirst,
    HighestRateFirst,
}

/// What becomes of money that does not make an instalment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Short {
    #[default]
    Apply,
    Hold,
}

impl Product {
    pub fn waterfall(&self) -> Result<Waterfall, Refusal> {
        let rest = USUAL_ORDER.iter().filter(|due| !self.order.contains(due));
        let order: Vec<Due> = self.order.iter().chain(rest).copied().collect();
        let order =
            order.try_into().map_err(|_| Code::Invalid.because("the order has something twice"))?;
        Ok(Waterfall { order, across: self.across, short: self.short })
    }
}
