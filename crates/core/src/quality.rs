//! What every file of a feed must satisfy, whether it goes into a dataset or into the ledger.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dataset::{Kind, place_of};
use crate::decimal::Decimal;
use crate::number;
use crate::refusal::{Code, Refusal};
use crate::text::quoted;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Quality")]
pub struct Quality {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rows: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Demand>,
}

/// Only `required` concerns an empty cell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Demand")]
pub struct Demand {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// A number or a date, in quotes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<String>,
}

crate::serde_as_object!(Quality, Demand);

/// What rules can name in a source's entries and bank lines. A field that a row lacks is empty.
pub const FEED_FIELDS: [(&str, Kind); 10] = [
    ("date", Kind::Date),
    ("amount", Kind::Number),
    ("currency", Kind::Text),
    ("reference", Kind::Text),
    ("description", Kind::Text),
    ("counterparty", Kind::Text),
    ("account", Kind::Text),
    ("key", Kind::Text),
    ("debit", Kind::Text),
    ("credit", Kind::Text),
];

#[derive(Clone, Copy, Debug, Default)]
pub struct FeedRow<'a> {
    pub date: Option<Date>,
    pub amount: Option<Decimal>,
    pub currency: &'a str,
    pub reference: &'a str,
    pub description: &'a str,
    pub counterparty: &'a str,
    pub account: &'a str,
    pub key: &'a str,
    pub debit: &'a str,
    pub credit: &'a str,
}

/// The rules, ready for rows whose cells are in their one spelling.
#[derive(Clone, Debug, Default)]
pub struct Inspector {
    rows: [Option<u64>; 2],
    /// Each with the place of its column, its name and its type.
    demands: Vec<(usize, String, Kind, Demand)>,
}

impl Quality {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses a rule that could never fail, since it names no column or no value of its type.
    pub fn over(&self, columns: &[(&str, Kind)]) -> Result<Inspector, Refusal> {
        let demands = self.columns.iter().map(|(name, demand)| {
            let at = place_of(columns.iter().map(|(name, _)| *name), name)?;
            let kind = columns[at].1;
            let read = |text: &String| kind.normal(text);
            let demand = Demand {
                required: demand.required,
                min: demand.min.as_ref().map(read).transpose()?,
                max: demand.max.as_ref().map(read).transpose()?,
                allowed: demand.allowed.iter().map(read).collect::<Result<_, _>>()?,
            };
            Ok((at, name.clone(), kind, demand))
        });
        let demands = demands
            .collect::<Result<_, Refusal>>()
            .map_err(|refusal| Code::Invalid.because(format!("in the quality rules: {refusal}")))?;
        Ok(Inspector { rows: [self.min_rows, self.max_rows], demands })
    }
}

impl Inspector {
    pub fn has_rules_for_cells(&self) -> bool {
        !self.demands.is_empty()
    }

    /// A sentence for each rule that a row breaks. `cell` gives the cell at a place.
    pub fn faults_of<'a, C: AsRef<str>>(
        &'a self,
        cell: impl Fn(usize) -> C + 'a,
    ) -> impl Iterator<Item = String> + 'a {
        self.demands.iter().filter_map(move |(at, name, kind, demand)| {
            let cell = cell(*at);
            let cell = cell.as_ref();
            let passes = |bound: &&String, side| kind.compare(cell, bound) == side;
            let cause = if cell.is_empty() {
                return demand.required.then(|| format!("{name} is required, and empty"));
            } else if let Some(min) = demand.min.as_ref().filter(|min| passes(min, Ordering::Less))
            {
                format!("below the minimum of {min}")
            } else if let Some(max) =
                demand.max.as_ref().filter(|max| passes(max, Ordering::Greater))
            {
                format!("above the maximum of {max}")
            } else if demand.allowed.is_empty() || demand.allowed.iter().any(|value| value == cell)
            {
                return None;
            } else {
                "not among the allowed values".into()
            };
            Some(format!("{name} is {}, which is {cause}", quoted(cell)))
        })
    }

    pub fn fault_of_count(&self, rows: u64) -> Option<String> {
        match self.rows {
            [Some(min), _] if rows < min => {
                Some(format!("at least {min} rows are expected, and it has {rows}"))
            }
            [_, Some(max)] if rows > max => {
                Some(format!("at most {max} rows are expected, and it has {rows}"))
            }
            _ => None,
        }
    }
}

impl<'a> FeedRow<'a> {
    /// The cell at a place of [`FEED_FIELDS`].
    pub fn cell(self, at: usize) -> Cow<'a, str> {
        let Self {
            currency,
            reference,
            description,
            counterparty,
            account,
            key,
            debit,
            credit,
            ..
        } = self;
        match at {
            0 => self.date.map(|day| day.to_string()).unwrap_or_default().into(),
            1 => self
                .amount
                .and_then(|amount| number::normal(&amount.to_string()))
                .unwrap_or_default()
                .into(),
            _ => [currency, reference, description, counterparty, account, key, debit, credit]
                [at - 2]
                .into(),
        }
    }
}
