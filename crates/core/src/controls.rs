//! Control totals: what the sender says that a batch holds, against what it does hold.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::refusal::{Code, Refusal};
use crate::text::quoted;

/// A hash total keeps its last ten digits, as in an ACH file.
pub const HASH_MODULUS: u64 = 10_000_000_000;

/// What the sender says that a batch or a file holds. It is checked before anything counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "ControlTotals")]
pub struct ControlTotals {
    /// How many entries or lines.
    pub count: Option<u64>,
    /// The sum of the entries' debits, or of a statement's signed amounts, whatever their currencies.
    pub sum: Option<Decimal>,
    /// The sum of the references, each read as the number that its digits make. Ten digits count.
    pub hash: Option<u64>,
}

crate::serde_as_object!(ControlTotals);

/// Control totals in one text: `count=12,sum=-1234.50,hash=20271`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatedTotals(pub ControlTotals);

impl std::str::FromStr for StatedTotals {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        fn set<T: std::str::FromStr>(total: &mut Option<T>, value: &str) -> bool {
            value.trim().parse().is_ok_and(|value| total.replace(value).is_none())
        }
        let mut totals = ControlTotals::default();
        for part in text.split(',') {
            let is_read = match part.trim_start().split_once('=') {
                Some(("count", value)) => set(&mut totals.count, value),
                Some(("sum", value)) => set(&mut totals.sum, value),
                Some(("hash", value)) => set(&mut totals.hash, value),
                _ => false,
            };
            if !is_read {
                let remedy = "write each once and without separators, as in count=12,sum=-1234.50,hash=20271";
                return Err(Code::Invalid
                    .because(format!("{} gives no control totals; {remedy}", quoted(text))));
            }
        }
        Ok(Self(totals))
    }
}

impl std::fmt::Display for StatedTotals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ControlTotals { count, sum, hash } = self.0;
        let parts = [
            count.map(|count| format!("count={count}")),
            sum.map(|sum| format!("sum={sum}")),
            hash.map(|hash| format!("hash={hash}")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

crate::serde_as_text!(StatedTotals, "control totals, such as \"count=12,sum=-1234.50\"", "=");

/// What a batch or a file does hold.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub count: u64,
    /// `None` once an item has not stated its amount.
    pub sum: Option<Decimal>,
    pub hash: u64,
}

impl Default for Tally {
    fn default() -> Self {
        Self { count: 0, sum: Some(Decimal::ZERO), hash: 0 }
    }
}

impl Tally {
    pub fn add(&mut self, amount: Option<Decimal>, identifier: &str) {
        let digits = identifier.bytes().filter(u8::is_ascii_digit);
        let number =
            digits.fold(0, |number, digit| (number * 10 + u64::from(digit - b'0')) % HASH_MODULUS);
        self.count += 1;
        self.sum = self.sum.and_then(|sum| sum.plus(amount?));
        self.hash = (self.hash + number) % HASH_MODULUS;
    }
}

impl ControlTotals {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// A sentence for each total that does not hold.
    ///
    /// ```
    /// use oncebook_core::controls::{ControlTotals, Tally};
    ///
    /// let mut tally = Tally::default();
    /// tally.add("10.00".parse().ok(), "INV-007");
    /// tally.add("-2.50".parse().ok(), "2027/12");
    /// let stated = ControlTotals { count: Some(2), sum: "7.5".parse().ok(), hash: Some(202_719) };
    /// assert!(stated.mismatches(&tally).is_empty());
    /// ```
    pub fn mismatches(self, found: &Tally) -> Vec<String> {
        let count = self
            .count
            .filter(|stated| *stated != found.count)
            .map(|stated| format!("the control count is {stated}, but there are {}", found.count));
        let sum = self.sum.filter(|stated| Some(*stated) != found.sum).map(|stated| match found.sum {
            Some(sum) => format!("the control sum is {stated}, but the amounts add up to {sum}"),
            None => "the control sum cannot be checked, since an entry is unreadable or uses a template".into(),
        });
        let hash = self.hash.filter(|stated| stated % HASH_MODULUS != found.hash).map(|stated| {
            format!("the hash total is {stated}, but the references add up to {}", found.hash)
        });
        [count, sum, hash].into_iter().flatten().collect()
    }
}
