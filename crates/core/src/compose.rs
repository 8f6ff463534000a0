//! Turns splits, exchanges and templates into plain postings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::AccountName;
use crate::decimal::{Amount, Decimal, divide_half_even};
use crate::entry::{NewEntry, NewPosting, signed};
use crate::money::{Currency, CurrencyCode};
use crate::refusal::{Code, Refusal};
use crate::shares::divide;
use crate::template::Template;
use crate::text::quoted;

/// Under this account, one for each currency takes the other side of every exchange.
const EXCHANGE_ACCOUNTS: &str = "equity:exchange:";
const DERIVED_RATE_DECIMALS: u8 = 10;

/// One debit or credit, divided among accounts so that the parts add up to it exactly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Split")]
pub struct Split {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debit: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credit: Option<Amount>,
    /// Either each has a share, or each has a percentage and these add up to 100.
    pub among: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Part")]
pub struct Part {
    pub account: AccountName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<Amount>,
}

/// A debit in one currency against a credit in another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Exchange")]
pub struct Exchange {
    pub debit: AccountName,
    pub credit: AccountName,
    pub amount: Amount,
    /// The currency of `amount`, which is that of one of the two accounts.
    pub currency: CurrencyCode,
    /// Units of the other currency for one of `currency`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Amount>,
    /// The amount in the other currency. By default `amount` times `rate`, rounded half to even.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_amount: Option<Amount>,
}

crate::serde_as_object!(Split, Part, Exchange);

/// One unit of `base` was worth `rate` units of `quote`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExchangeRate {
    pub base: CurrencyCode,
    pub quote: CurrencyCode,
    pub rate: Amount,
}

/// Looks up an account's currency.
pub type CurrencyOf<'f, E> = &'f mut dyn FnMut(&AccountName) -> Result<Currency, E>;

/// The entry with every posting spelled out, and the rate of its exchange. Its form must have been checked.
pub fn compose<E: From<Refusal>>(
    request: &NewEntry,
    templates: &BTreeMap<String, Template>,
    currency_of: CurrencyOf<'_, E>,
) -> Result<(NewEntry, Option<ExchangeRate>), E> {
    let mut entry = request.clone();
    let (name, values) = (std::mem::take(&mut entry.template), std::mem::take(&mut entry.values));
    if !name.is_empty() {
        let template =
            templates.get(name.as_str()).filter(|template| !template.retired).ok_or_else(|| {
                Code::TemplateMismatch.because(format!(
                    "the book has no template {}; check the name, or define it in the config",
                    quoted(&name)
                ))
            })?;
        template.fill(&values, &mut entry, currency_of)?;
    }
    for split in std::mem::take(&mut entry.splits) {
        let currency = currency_of(&split.among[0].account)?;
        let total = currency.to_minor(signed(split.debit, split.credit)?)?;
        for (part, minor) in split.among.iter().zip(divide(total.abs(), &split.weights()?)) {
            entry.postings.extend(posting(
                &part.account,
                currency,
                (minor * total.signum()).into(),
            ));
        }
    }
    let rate = entry
        .exchange
        .take()
        .map(|exchange| exchange.add_to(&mut entry, currency_of))
        .transpose()?;
    entry.check_form().map_err(|refusal| {
        if name.is_empty() { refusal } else { Code::TemplateMismatch.because(refusal.detail) }
    })?;
    Ok((entry, rate))
}

/// `None` for an amount of zero, which needs no posting.
pub(crate) fn posting(
    account: &AccountName,
    currency: Currency,
    minor: i128,
) -> Option<NewPosting> {
    (minor != 0).then(|| NewPosting {
        currency: Some(currency.code),
        ..NewPosting::new(account.clone(), currency.amount(minor))
    })
}

/// Whether exchanges open and post to this account by themselves.
pub fn is_exchange_account(account: &AccountName) -> bool {
    account
        .as_str()
        .strip_prefix(EXCHANGE_ACCOUNTS)
        .is_some_and(|code| CurrencyCode::new(code).is_some())
}

impl Split {
    /// The shares or percentages as whole numbers.
    pub(crate) fn weights(&self) -> Result<Vec<i64>, Refusal> {
        signed(self.debit, self.credit)?;
        let all = |pick: fn(&Part) -> Option<Amount>| {
            self.among.iter().filter_map(pick).map(Amount::get).collect::<Vec<_>>()
        };
        let (shares, percents) = (all(|part| part.share), all(|part| part.percent));
        let weights = match (shares.len(), percents.len()) {
            (count @ 1.., 0) if count == self.among.len() => shares,
            (0, count @ 1..) if count == self.among.len() => {
                if percents.iter().copied().try_fold(Decimal::ZERO, Decimal::plus)
                    != Some(Decimal::new(100, 0))
                {
                    return Err(
                        Code::Invalid.because("the percentages of a split must add up to 100")
                    );
                }
                percents
            }
            _ => {
                return Err(Code::Invalid
                    .because("give every part of a split a share, or every part a percentage"));
            }
        };
        let scale = weights.iter().map(|weight| weight.normalized().1).max().unwrap_or(0);
        let whole = |weight: &Decimal| {
            i64::try_from(weight.at_scale(scale)?).ok().filter(|weight| *weight > 0)
        };
        weights.iter().map(whole).collect::<Option<_>>().ok_or_else(|| {
            Code::Invalid.because("a share must be above zero, and have at most 18 digits")
        })
    }
}

impl Exchange {
    pub(crate) fn check_form(&self) -> Result<(), Refusal> {
        let mut numbers = self.rate.into_iter().chain(self.counter_amount).chain([self.amount]);
        if self.rate.or(self.counter_amount).is_none()
            || numbers.any(|number| number.get().is_zero())
        {
            return Err(Code::Invalid.because(
                "an exchange needs an amount, and a rate or a counter_amount, all above zero",
            ));
        }
        Ok(())
    }

    fn add_to<E: From<Refusal>>(
        &self,
        entry: &mut NewEntry,
        currency_of: CurrencyOf<'_, E>,
    ) -> Result<ExchangeRate, E> {
        let sides = [
            (&self.debit, currency_of(&self.debit)?, 1),
            (&self.credit, currency_of(&self.credit)?, -1),
        ];
        let (base, quote) = match sides.map(|(_, currency, _)| currency) {
            [base, quote] | [quote, base]
                if base.code == self.currency && quote.code != self.currency =>
            {
                (base, quote)
            }
            [debit, credit] => {
                let detail = format!(
                    "the accounts are in {debit} and {credit}; one must be in {}, and the other not",
                    self.currency
                );
                return Err(Code::CurrencyMismatch.because(detail).into());
            }
        };
        let base_minor = base.to_minor(self.amount.get())?;
        let (quote_minor, rate) = self.convert(quote)?;
        for (account, currency, sign) in sides {
            let minor = i128::from(if currency == base { base_minor } else { quote_minor }) * sign;
            let position: AccountName = format!("{EXCHANGE_ACCOUNTS}{currency}").parse()?;
            entry.postings.extend(
                posting(account, currency, minor)
                    .into_iter()
                    .chain(posting(&position, currency, -minor)),
            );
        }
        Ok(ExchangeRate { base: base.code, quote: quote.code, rate })
    }

    /// The amount in `quote`, and the rate.
    fn convert(&self, quote: Currency) -> Result<(i64, Amount), Refusal> {
        let overflow =
            || Code::AmountOverflow.because("the exchange's amounts or rate have too many digits");
        let at_rate = self
            .rate
            .map(|rate| self.amount.get().times(rate.get(), quote.decimals()).ok_or_else(overflow))
            .transpose()?;
        let stated = self.counter_amount.map(|amount| quote.to_minor(amount.get())).transpose()?;
        let minor = match (stated, at_rate) {
            // A bank may round the other way.
            (Some(stated), Some(at_rate)) if (at_rate - i128::from(stated)).abs() > 1 => {
                let (stated, at_rate) = (quote.amount(stated), quote.amount(at_rate));
                return Err(Code::Unbalanced.because(format!(
                    "the rate gives {at_rate} {quote}, not the counter_amount of {stated}"
                )));
            }
            (Some(stated), _) => stated,
            (None, at_rate) => quote.to_minor(quote.amount(at_rate.unwrap_or(0)))?,
        };
        if minor == 0 {
            return Err(Code::TooPrecise
                .because(format!("the amount is worth less than the smallest amount of {quote}")));
        }
        let derived = || {
            let (units, scale) = self.amount.get().normalized();
            let numerator = i128::from(minor)
                .checked_mul(10_i128.checked_pow((DERIVED_RATE_DECIMALS + scale).into())?)?;
            let denominator = units.checked_mul(10_i128.pow(quote.decimals().into()))?;
            Some(Amount::of(Decimal::new(
                divide_half_even(numerator, denominator),
                DERIVED_RATE_DECIMALS,
            )))
        };
        Ok((minor, self.rate.or_else(derived).ok_or_else(overflow)?))
    }
}
