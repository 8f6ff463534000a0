//! Exact decimal numbers, the form that an amount has at every edge.

use std::fmt;
use std::str::FromStr;

use crate::refusal::{Code, Refusal};
use crate::text::quoted;

pub const MAX_DECIMALS: u8 = 18;

/// `units` × 10^-`scale`. It prints with its own scale and compares by value.
///
/// ```
/// use oncebook_core::decimal::Decimal;
///
/// let price: Decimal = "10.0".parse()?;
/// assert_eq!(price, "10.00".parse()?);
/// assert_eq!(price.at_scale(2), Some(1000));
/// # Ok::<(), oncebook_core::refusal::Refusal>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    units: i128,
    scale: u8,
}

/// Where a half goes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Rounding {
    /// Away from zero, as in a spreadsheet.
    HalfUp,
    HalfEven,
}

impl Decimal {
    pub const ZERO: Self = Self { units: 0, scale: 0 };

    /// # Panics
    /// If `scale` exceeds [`MAX_DECIMALS`].
    #[inline]
    pub fn new(units: i128, scale: u8) -> Self {
        assert!(scale <= MAX_DECIMALS);
        Self { units, scale }
    }

    /// Joins the digits before and after a decimal mark. `None` if they are not digits, or too many.
    pub fn from_digits(whole: &str, fraction: &str) -> Option<Self> {
        const MAX_DIGITS: usize = 37;
        let scale = u8::try_from(fraction.len()).ok().filter(|scale| *scale <= MAX_DECIMALS)?;
        if !(1..=MAX_DIGITS).contains(&(whole.len() + fraction.len())) {
            return None;
        }
        let units = whole.bytes().chain(fraction.bytes()).try_fold(0, |units: i128, byte| {
            byte.is_ascii_digit().then(|| units * 10 + i128::from(byte - b'0'))
        })?;
        Some(Self { units, scale })
    }

    /// The units and the scale with no trailing zeros, which equal numbers share.
    pub fn normalized(self) -> (i128, u8) {
        let Self { mut units, mut scale } = self;
        while scale > 0 && units & 1 == 0 && units % 10 == 0 {
            units /= 10;
            scale -= 1;
        }
        (units, scale)
    }

    /// The number in units of 10^-`scale`. `None` if that would round or overflow.
    #[inline]
    pub fn at_scale(self, scale: u8) -> Option<i128> {
        if scale == self.scale {
            return Some(self.units);
        }
        let (units, own_scale) = self.normalized();
        units.checked_mul(10_i128.checked_pow(scale.checked_sub(own_scale)?.into())?)
    }

    /// With at most `scale` decimals.
    pub fn rounded(self, scale: u8, rounding: Rounding) -> Self {
        let Some(excess) = self.scale.checked_sub(scale) else { return self };
        let (size, one) = (self.units.abs(), 10_i128.pow(excess.into()));
        let size = match rounding {
            Rounding::HalfUp => (size + one / 2) / one,
            Rounding::HalfEven => divide_half_even(size, one),
        };
        Self { units: size * self.units.signum(), scale }
    }

    /// The product of two numbers that are not negative, in units of 10^-`scale`, rounded half to
    /// even. `None` if it overflows.
    pub fn times(self, other: Self, scale: u8) -> Option<i128> {
        let ((a, a_scale), (b, b_scale)) = (self.normalized(), other.normalized());
        let product = a.checked_mul(b)?;
        match (a_scale + b_scale).checked_sub(scale) {
            Some(excess) => Some(divide_half_even(product, 10_i128.checked_pow(excess.into())?)),
            None => product.checked_mul(10_i128.pow((scale - a_scale - b_scale).into())),
        }
    }

    /// `None` if it overflows.
    pub fn plus(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Some(Self { units: self.at_scale(scale)?.checked_add(other.at_scale(scale)?)?, scale })
    }

    pub fn is_positive(self) -> bool {
        self.units > 0
    }

    #[inline]
    pub fn is_negative(self) -> bool {
        self.units < 0
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        self.units == 0
    }

    pub fn abs(self) -> Self {
        Self { units: self.units.abs(), ..self }
    }
}

impl std::ops::Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self { units: -self.units, ..self }
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.normalized() == other.normalized()
    }
}

impl Eq for Decimal {}

impl FromStr for Decimal {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let number = match unsigned.split_once('.') {
            None => Self::from_digits(unsigned, ""),
            Some(("", _) | (_, "")) => None,
            Some((whole, fraction)) => Self::from_digits(whole, fraction),
        };
        let number = number.ok_or_else(|| {
            let detail = format!("{} is not a decimal number; write it as 1234.50", quoted(text));
            Code::Invalid.because(detail)
        })?;
        Ok(if unsigned.len() < text.len() { -number } else { number })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.units < 0 { "-" } else { "" };
        let (size, one) = (self.units.unsigned_abs(), 10_u128.pow(self.scale.into()));
        match usize::from(self.scale) {
            0 => write!(f, "{sign}{size}"),
            scale => write!(f, "{sign}{}.{:0scale$}", size / one, size % one),
        }
    }
}

crate::serde_as_text!(
    Decimal,
    "a decimal number in quotes, such as \"10.00\"",
    r"^-?[0-9]+(\.[0-9]+)?$"
);

/// A number in a request, never below zero. Only its value counts: `10.0` and `10.00` are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount(Decimal);

impl Amount {
    /// Drops the sign.
    pub fn of(number: Decimal) -> Self {
        let (units, scale) = number.normalized();
        Self(Decimal::new(units.abs(), scale))
    }

    pub fn get(self) -> Decimal {
        self.0
    }
}

impl FromStr for Amount {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        if text.starts_with('-') {
            return Err(Code::Invalid.because(format!(
                "{} has a minus sign; write the amount without one",
                quoted(text)
            )));
        }
        text.parse().map(Self::of)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::serde_as_text!(Amount, "an amount in quotes, such as \"10.00\"", r"^[0-9]+(\.[0-9]+)?$");

/// `numerator / denominator`, with a half going to the even neighbour. Both are above zero, or
/// the numerator is zero.
pub fn divide_half_even(numerator: i128, denominator: i128) -> i128 {
    let (quotient, remainder) = (numerator / denominator, numerator % denominator);
    let rest = denominator - remainder;
    quotient + i128::from(remainder > rest || remainder == rest && quotient % 2 == 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_plain_decimals_parse() {
        for text in ["", "-", ".5", "5.", "1e3", "+1", "1,5", " 1", "1_0", "--1", "1.2.3", "١"] {
            assert!(text.parse::<Decimal>().is_err(), "{text}");
        }
        assert!("9".repeat(38).parse::<Decimal>().is_err());
    }

    #[test]
    fn rescaling_never_rounds() {
        let number: Decimal = "-8.850".parse().unwrap();
        assert_eq!([1, 2, 4].map(|scale| number.at_scale(scale)), [None, Some(-885), Some(-88500)]);
    }

    #[test]
    fn a_half_rounds_to_even() {
        let cents = |a: &str| a.parse::<Decimal>().unwrap().times("0.5".parse().unwrap(), 2);
        assert_eq!(["0.01", "0.03", "0.05", "0.051", "7"].map(cents), [0, 2, 2, 3, 350].map(Some));
    }

    #[test]
    fn rounding_is_alike_on_both_sides_of_zero() {
        let cents = |text: &str, how| text.parse::<Decimal>().unwrap().rounded(2, how).to_string();
        assert_eq!(
            ["0.125", "-0.125", "7"].map(|n| cents(n, Rounding::HalfUp)),
            ["0.13", "-0.13", "7"]
        );
        assert_eq!(["0.125", "-0.135"].map(|n| cents(n, Rounding::HalfEven)), ["0.12", "-0.14"]);
    }

    proptest! {
        #[test]
        fn printing_and_parsing_are_inverse(units: i64, scale in 0..=MAX_DECIMALS) {
            let parsed: Decimal = Decimal::new(units.into(), scale).to_string().parse().unwrap();
            prop_assert_eq!((parsed.units, parsed.scale), (units.into(), scale));
        }
    }
}
