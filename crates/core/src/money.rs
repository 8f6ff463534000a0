//! Currencies, and the step between a decimal amount and whole minor units.

use std::fmt;
use std::str::FromStr;

use crate::decimal::{Decimal, MAX_DECIMALS};
use crate::refusal::{Code, Refusal};
use crate::text::quoted;

const MAX_CODE_BYTES: usize = 12;

/// The code of an ISO 4217 currency or of a book's own unit: up to 12 capitals and digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CurrencyCode([u8; MAX_CODE_BYTES]);

impl CurrencyCode {
    /// Takes any case.
    pub fn new(code: &str) -> Option<Self> {
        let mut padded = [0; MAX_CODE_BYTES];
        padded.get_mut(..code.len())?.copy_from_slice(code.as_bytes());
        padded.make_ascii_uppercase();
        (padded[0].is_ascii_uppercase() && code.bytes().all(|byte| byte.is_ascii_alphanumeric()))
            .then_some(Self(padded))
    }

    pub fn as_str(&self) -> &str {
        let length = self.0.iter().position(|byte| *byte == 0).unwrap_or(MAX_CODE_BYTES);
        str::from_utf8(&self.0[..length]).expect("a code is ASCII")
    }

    /// Whether `text` spells it exactly.
    #[inline]
    pub fn is(&self, text: &str) -> bool {
        self.0.get(text.len()).is_some_and(|after| *after == 0)
            && text.bytes().zip(self.0).all(|(a, b)| a == b && b != 0)
    }

    /// The ISO 4217 currency with this code, if it has a number of decimals. Gold has none.
    pub fn iso(self) -> Option<Currency> {
        Currency::new(
            self,
            iso_currency::Currency::from_code(self.as_str())?.exponent()?.try_into().ok()?,
        )
    }

    /// The unit with this code among a book's own, or else in ISO 4217.
    pub fn resolve(self, units: &[Currency]) -> Result<Currency, Refusal> {
        units.iter().copied().find(|unit| unit.code == self).or_else(|| self.iso()).ok_or_else(|| {
            Code::UnknownCurrency.because(format!("{self} is no currency; use an ISO 4217 code such as EUR, or define it under [units] in the config"))
        })
    }
}

impl FromStr for CurrencyCode {
    type Err = Refusal;

    fn from_str(code: &str) -> Result<Self, Refusal> {
        Self::new(code).ok_or_else(|| {
            Code::Invalid
                .because(format!("{} is no currency; use a code such as EUR", quoted(code)))
        })
    }
}

impl fmt::Display for CurrencyCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for CurrencyCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

crate::serde_as_text!(
    CurrencyCode,
    "a currency code, such as \"EUR\"",
    "^[A-Za-z][A-Za-z0-9]{0,11}$"
);

/// A unit of account, with the number of decimals that its amounts have.
///
/// ```
/// use oncebook_core::money::Currency;
///
/// let dinar: Currency = "KWD".parse()?;
/// assert_eq!(dinar.to_minor("1.5".parse()?)?, 1500);
/// assert_eq!(dinar.amount(1500).to_string(), "1.500");
/// # Ok::<(), oncebook_core::refusal::Refusal>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Currency {
    pub code: CurrencyCode,
    decimals: u8,
}

impl Currency {
    /// A book's own unit, or a currency as a book stored it, which holds if ISO 4217 changes.
    pub fn new(code: CurrencyCode, decimals: u8) -> Option<Self> {
        (decimals <= MAX_DECIMALS).then_some(Self { code, decimals })
    }

    /// The ISO 4217 currency with this code, in any case.
    pub fn iso(code: &str) -> Option<Self> {
        CurrencyCode::new(code)?.iso()
    }

    /// Stands in where a file names none. `XXX` is ISO 4217's code for no currency.
    pub fn unknown() -> Self {
        Self { code: CurrencyCode::new("XXX").expect("it is a code"), decimals: 2 }
    }

    pub fn code(&self) -> &str {
        self.code.as_str()
    }

    pub fn decimals(self) -> u8 {
        self.decimals
    }

    /// Whether people write `sign` beside amounts of this currency, as `$` or `US$` for USD.
    pub fn is_written_as(self, sign: &str) -> bool {
        let symbol = iso_currency::Currency::from_code(self.code()).map(|iso| iso.symbol().symbol);
        let country_free = |text: &str| text.trim_start_matches(char::is_uppercase).to_owned();
        let country = sign.strip_suffix(&country_free(sign)).unwrap_or_default();
        sign.eq_ignore_ascii_case(self.code())
            || symbol.is_some_and(|symbol| {
                symbol == sign
                    || self.code().starts_with(country)
                        && country_free(&symbol) == country_free(sign)
            })
    }

    /// Whole minor units: cents for USD, yen for JPY. It never rounds.
    #[inline]
    pub fn to_minor(self, amount: Decimal) -> Result<i64, Refusal> {
        match amount.at_scale(self.decimals).map(i64::try_from) {
            Some(Ok(minor)) if minor != i64::MIN => Ok(minor),
            None if amount.normalized().1 > self.decimals => {
                Err(Code::TooPrecise.because(format!(
                    "{} has more than the {} decimals of {self}; round it first",
                    amount.abs(),
                    self.decimals
                )))
            }
            _ => Err(Code::AmountOverflow.because(format!(
                "{} is too large; an amount of {self} is at most {}",
                amount.abs(),
                self.amount(i64::MAX)
            ))),
        }
    }

    pub fn amount(self, minor: impl Into<i128>) -> Decimal {
        Decimal::new(minor.into(), self.decimals)
    }
}

impl FromStr for Currency {
    type Err = Refusal;

    /// Knows only ISO 4217.
    fn from_str(code: &str) -> Result<Self, Refusal> {
        code.parse::<CurrencyCode>()?.resolve(&[])
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minor(amount: &str, code: &str) -> Result<i64, Code> {
        let currency: Currency = code.parse().unwrap();
        currency.to_minor(amount.parse().unwrap()).map_err(|refusal| refusal.code)
    }

    #[test]
    fn amounts_are_exact_or_refused() {
        assert_eq!(minor("100.00", "jpy"), Ok(100));
        assert_eq!(minor("100.5", "JPY"), Err(Code::TooPrecise));
        assert_eq!(minor("90071992547409.93", "EUR"), Ok((1 << 53) + 1));
        assert_eq!(minor("92233720368547758.07", "EUR"), Ok(i64::MAX));
        assert_eq!(minor("92233720368547758.08", "EUR"), Err(Code::AmountOverflow));
        assert_eq!(minor("-92233720368547758.08", "EUR"), Err(Code::AmountOverflow));
    }

    #[test]
    fn a_sign_belongs_to_its_own_currency() {
        let written = |code: &str, sign| code.parse::<Currency>().unwrap().is_written_as(sign);
        assert!(written("EUR", "€") && written("USD", "US$") && written("CAD", "$"));
        assert!(!written("EUR", "$") && !written("CAD", "US$") && !written("USD", "CAD"));
    }
}
