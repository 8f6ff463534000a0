//! Currencies, and the step between a decimal amount and whole minor units.

use std::fmt;
use std::str::FromStr;

use crate::decimal::{Decimal, MAX_DECIMALS};
use crate::refusal::{Code, Refusal};
use crate::text::quoted;

const MAX_CODE_BYTES: usize = 12;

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
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Currency {
    code: [u8; MAX_CODE_BYTES],
    decimals: u8,
}

impl Currency {
    /// A currency as a book stored it, which holds even if ISO 4217 has changed since.
    pub fn new(code: &str, decimals: u8) -> Option<Self> {
        let plain = code.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
        if !plain || !(1..=MAX_CODE_BYTES).contains(&code.len()) || decimals > MAX_DECIMALS {
            return None;
        }
        let mut padded = [0; MAX_CODE_BYTES];
        padded[..code.len()].copy_from_slice(code.as_bytes());
        Some(Self { code: padded, decimals })
    }

    /// The ISO 4217 currency with this code, in any case.
    pub fn iso(code: &str) -> Option<Self> {
        let letters = <[u8; 3]>::try_from(code.as_bytes()).ok()?.map(|b| b.to_ascii_uppercase());
        let currency = iso_currency::Currency::from_code(str::from_utf8(&letters).ok()?)?;
        Self::new(currency.code(), currency.exponent()?.try_into().ok()?)
    }

    pub fn code(&self) -> &str {
        let length = self.code.iter().position(|byte| *byte == 0).unwrap_or(MAX_CODE_BYTES);
        str::from_utf8(&self.code[..length]).expect("a code is ASCII")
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

    fn from_str(code: &str) -> Result<Self, Refusal> {
        Self::iso(code).ok_or_else(|| {
            let code = quoted(code);
            Code::Invalid.because(format!("{code} is no currency; use an ISO 4217 code, as EUR"))
        })
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

impl fmt::Debug for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

crate::serde_as_text!(Currency, "a currency code, such as \"EUR\"");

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
