//! How a reconciliation matches: its rules in their order, its window and its tolerance.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calendar::Calendar;
use crate::decimal::{Amount, Decimal};
use crate::money::Currency;
use crate::refusal::{Code, Refusal};
use crate::text::{check_name, quoted};

pub const MAX_RULES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Matching")]
pub struct Matching {
    /// How many business days the two sides may lie apart.
    pub window: u16,
    /// By how much two amounts under one reference may differ.
    pub tolerance: Amount,
    /// Or by what percentage of the left amount, if that is more.
    pub tolerance_percent: Amount,
    /// By default, Monday to Friday.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calendar: Option<Calendar>,
    /// Each takes what the earlier ones have left.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Rule")]
pub struct Rule {
    pub by: By,
    /// What its matches are called. By default, as `by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// In place of the reconciliation's. It also binds references, which otherwise match at any distance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u16>,
    /// For `pattern`: a regular expression over a left item's reference, counterparty and description.
    /// Its first group, or else all of it, is the identifier. Without one, the reference is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub right: Option<String>,
}

crate::serde_as_object!(Matching, Rule);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum By {
    /// The same reference and amount.
    Reference,
    /// The same amount, and one's reference or identifier in the other's text.
    ReferenceInText,
    /// The same identifier by a pattern, and amounts or sums that agree within the tolerance.
    Pattern,
    /// Several items that share a reference or a batch token, and have the other side's sum.
    Group,
    /// As the rules above, with a difference within the tolerance.
    Tolerance,
    /// An equal name and amount within the window.
    Counterparty,
    /// A similar name and the same amount within the window.
    SimilarCounterparty,
    /// An amount that is unique within the window, with no reference or name to compare.
    AmountAndDate,
    /// Up to four items that add up to another. It only suggests.
    SubsetSum,
}

crate::display_as_serialized!(By);

impl Default for Matching {
    fn default() -> Self {
        use By::*;
        let order = [
            Reference,
            ReferenceInText,
            Group,
            Tolerance,
            Counterparty,
            SimilarCounterparty,
            AmountAndDate,
            SubsetSum,
        ];
        let none = Amount::of(Decimal::ZERO);
        Self {
            window: 3,
            tolerance: none,
            tolerance_percent: none,
            calendar: None,
            rules: order.map(Rule::by).into(),
        }
    }
}

impl Matching {
    /// What may differ, in minor units, for a left amount. `None` if nothing may.
    pub fn tolerance_in(&self, currency: Currency) -> Option<impl Fn(i128) -> i128 + Copy + use<>> {
        // Both are cut down to whole units, so that nothing beyond them is tolerated.
        let floor = |amount: Amount, decimals: u8| match amount.get().normalized() {
            (units, scale) if scale > decimals => units / 10_i128.pow((scale - decimals).into()),
            _ => amount.get().at_scale(decimals).unwrap_or(i128::MAX),
        };
        let (absolute, millionths) =
            (floor(self.tolerance, currency.decimals()), floor(self.tolerance_percent, 4));
        (absolute > 0 || millionths > 0).then_some(move |left: i128| {
            absolute.max(left.abs().saturating_mul(millionths) / 1_000_000)
        })
    }

    pub fn check_form(&self) -> Result<(), Refusal> {
        let invalid = |detail: String| Err(Code::Invalid.because(detail));
        if self.rules.len() > MAX_RULES
            || self
                .tolerance_percent
                .get()
                .times(Decimal::new(1, 0), 0)
                .is_none_or(|percent| percent >= 100)
        {
            return invalid(format!(
                "there may be {MAX_RULES} rules at most, and a tolerance of under 100 percent"
            ));
        }
        for rule in &self.rules {
            rule.name.iter().try_for_each(|name| check_name("a rule's name", name))?;
            if (rule.by == By::Pattern) != (rule.left.is_some() || rule.right.is_some()) {
                return invalid(format!(
                    "in the rule {}: a rule by pattern needs `left` or `right`, and no other has them",
                    quoted(&rule.name())
                ));
            }
            rule.patterns()?;
        }
        Ok(())
    }
}

impl Rule {
    pub fn by(by: By) -> Self {
        Self { by, name: None, window: None, left: None, right: None }
    }

    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.by.to_string())
    }

    pub(super) fn patterns(&self) -> Result<[Option<Regex>; 2], Refusal> {
        Ok([
            self.left.as_deref().map(pattern).transpose()?,
            self.right.as_deref().map(pattern).transpose()?,
        ])
    }
}

/// It ignores case, and runs in time that is linear in the text.
pub fn pattern(text: &str) -> Result<Regex, Refusal> {
    regex::RegexBuilder::new(text).case_insensitive(true).build().map_err(|error| {
        let cause = error.to_string();
        Code::Invalid.because(format!(
            "{} is no regular expression: {}",
            quoted(text),
            cause.lines().last().unwrap_or_default()
        ))
    })
}
