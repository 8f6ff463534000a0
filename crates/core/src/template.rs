//! Posting templates: the accountant says once how an event is booked, and callers send its values.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::AccountName;
use crate::compose::{CurrencyOf, posting};
use crate::decimal::{Amount, Decimal, divide_half_even};
use crate::entry::{Metadata, NewEntry};
use crate::money::Currency;
use crate::refusal::{Code, Refusal};
use crate::text::quoted;

/// In every text, `{name}` stands for the caller's value of that name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Template")]
pub struct Template {
    /// Used if the caller gives none.
    pub reference: String,
    /// Used if the caller gives none.
    pub description: String,
    pub postings: Vec<TemplatePosting>,
    /// No longer to be used.
    pub retired: bool,
}

/// An amount is a number, `{name}`, `2.9% of {name}`, or `rest`: what balances the entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "TemplatePosting")]
pub struct TemplatePosting {
    pub account: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credit: Option<String>,
}

crate::serde_as_object!(Template, TemplatePosting);

const REST: &str = "rest";

impl Template {
    /// Finds what is wrong whatever the values are.
    pub fn check(&self) -> Result<(), Refusal> {
        if self.retired {
            return Ok(());
        }
        let mut rests = 0;
        let mut any_value = |_: &str| Ok("1");
        for line in &self.postings {
            substitute(&line.account, &mut any_value)?.parse::<AccountName>()?;
            match line.side()? {
                (REST, _) => rests += 1,
                (amount, _) => _ = factors(&substitute(amount, &mut any_value)?)?,
            }
        }
        if self.postings.len() < 2 || rests > 1 {
            return Err(Code::Invalid.because(
                "it needs two postings or more, and at most one of them can be the rest",
            ));
        }
        substitute(&self.reference, &mut any_value)
            .and(substitute(&self.description, &mut any_value))
            .map(drop)
    }

    pub(crate) fn fill<E: From<Refusal>>(
        &self,
        values: &Metadata,
        entry: &mut NewEntry,
        currency_of: CurrencyOf<'_, E>,
    ) -> Result<(), E> {
        let mismatch = |detail: String| Code::TemplateMismatch.because(detail);
        let mut unused: BTreeSet<&str> = values.keys().map(String::as_str).collect();
        // A value is only ever a word: it cannot add a segment to an account, or a formula to an amount.
        let mut fill = |text: &str, forbidden: &[char]| {
            substitute(text, &mut |name| {
                unused.remove(name);
                match values.get(name) {
                    Some(value) if value.contains(forbidden) => Err(mismatch(format!(
                        "the value {} cannot stand for {{{name}}}",
                        quoted(value)
                    ))),
                    Some(value) => Ok(value),
                    None => {
                        Err(mismatch(format!("the template needs a value for {}", quoted(name))))
                    }
                }
            })
        };
        for (own, text) in
            [(&mut entry.reference, &self.reference), (&mut entry.description, &self.description)]
        {
            match fill(text, &[]) {
                filled if own.is_empty() => *own = filled?.into(),
                _ => {}
            }
        }

        let mut lines: Vec<(AccountName, Currency, i128, Option<i128>)> = Vec::new();
        for line in &self.postings {
            let account: AccountName = fill(&line.account, &[':'])?
                .parse()
                .map_err(|refusal: Refusal| mismatch(refusal.detail))?;
            let (currency, (amount, sign)) = (currency_of(&account)?, line.side()?);
            let minor = match amount {
                REST => None,
                _ => Some(minor_of(
                    factors(&fill(amount, &['%'])?).map_err(|refusal| mismatch(refusal.detail))?,
                    currency,
                )?),
            };
            lines.push((account, currency, sign, minor));
        }
        if let Some(name) = unused.first() {
            return Err(mismatch(format!(
                "the template has no use for the value {}; check its name",
                quoted(name)
            ))
            .into());
        }
        for (account, currency, sign, minor) in &lines {
            let others = lines
                .iter()
                .filter(|other| other.1 == *currency)
                .map(|(.., sign, minor)| sign * minor.unwrap_or(0));
            let minor = minor.unwrap_or_else(|| -sign * others.sum::<i128>());
            if minor < 0 {
                return Err(mismatch(format!(
                    "the other postings leave {} for {account}",
                    currency.amount(minor)
                ))
                .into());
            }
            entry.postings.extend(posting(account, *currency, minor * sign));
        }
        Ok(())
    }
}

impl TemplatePosting {
    /// The amount's text, and 1 for a debit or -1 for a credit.
    fn side(&self) -> Result<(&str, i128), Refusal> {
        match (&self.debit, &self.credit) {
            (Some(debit), None) => Ok((debit, 1)),
            (None, Some(credit)) => Ok((credit, -1)),
            _ => Err(Code::Invalid.because("each posting needs either a debit or a credit")),
        }
    }
}

/// The amount, and the percentage of it that is meant, if any.
fn factors(text: &str) -> Result<(Decimal, Option<Decimal>), Refusal> {
    let number = |text: &str| text.parse().map(Amount::get);
    match text.split_once("% of ") {
        Some((percent, whole)) => Ok((number(whole)?, Some(number(percent)?))),
        None => Ok((number(text)?, None)),
    }
}

fn minor_of(
    (whole, percent): (Decimal, Option<Decimal>),
    currency: Currency,
) -> Result<i128, Refusal> {
    let whole = i128::from(currency.to_minor(whole)?);
    let Some((percent, scale)) = percent.map(Decimal::normalized) else { return Ok(whole) };
    let product = whole
        .checked_mul(percent)
        .ok_or_else(|| Code::AmountOverflow.because("a percentage has too many digits"))?;
    currency
        .to_minor(currency.amount(divide_half_even(product, 100 * 10_i128.pow(scale.into()))))
        .map(i128::from)
}

fn substitute<'v>(
    mut text: &str,
    value_of: &mut dyn FnMut(&str) -> Result<&'v str, Refusal>,
) -> Result<String, Refusal> {
    let mut filled = String::new();
    while let Some((before, rest)) = text.split_once('{') {
        let (name, after) = rest.split_once('}').ok_or_else(|| {
            Code::Invalid.because(format!("{} has a {{ that is not closed", quoted(text)))
        })?;
        filled.extend([before, value_of(name)?]);
        text = after;
    }
    Ok(filled + text)
}
