//! A yearly rate, and the ways to count a year's days.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calendar::days_between;
use crate::decimal::Decimal;
use crate::refusal::{Code, Refusal};
use crate::text::quoted;

const DECIMALS: u8 = 10;
const WHOLE: i64 = 10_i64.pow(DECIMALS as u32);

/// From 0 to 1000%.
///
/// ```
/// use oncebook_core::loan::Rate;
///
/// assert_eq!("0.125".parse::<Rate>()?, "12.5%".parse()?);
/// assert!("12".parse::<Rate>().is_err());
/// # Ok::<(), oncebook_core::refusal::Refusal>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate(i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DayCount {
    #[default]
    #[serde(rename = "actual/365")]
    Actual365,
    #[serde(rename = "actual/360")]
    Actual360,
    /// Each month has 30 days, and a 31st counts as the 30th.
    #[serde(rename = "30/360")]
    Thirty360,
}

crate::display_as_serialized!(DayCount);

impl Rate {
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// The interest on one minor unit between two days, in parts of [`DayCount::denominator`].
    pub(super) fn over(self, count: DayCount, from: Date, to: Date) -> i128 {
        let serial = |day: Date| {
            i64::from(day.year()) * 360 + i64::from(day.month()) * 30 + i64::from(day.day().min(30))
        };
        let days = match count {
            DayCount::Thirty360 => serial(to) - serial(from),
            DayCount::Actual365 | DayCount::Actual360 => days_between(from, to),
        };
        i128::from(self.0) * i128::from(days)
    }
}

impl DayCount {
    pub(super) fn denominator(self) -> i128 {
        i128::from(WHOLE) * if self == Self::Actual365 { 365 } else { 360 }
    }
}

impl FromStr for Rate {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        // A bare 5 is far more often a slip for 5% than it is 500%.
        let (number, scale, most) = match text.strip_suffix('%') {
            Some(percent) => (percent.trim_end(), DECIMALS - 2, 10 * WHOLE),
            None => (text, DECIMALS, WHOLE - 1),
        };
        let units = number.parse::<Decimal>().ok().and_then(|number| number.at_scale(scale));
        units.filter(|units| (0..=most.into()).contains(units)).map(|units| Self(units as i64)).ok_or_else(|| {
            Code::Invalid.because(format!(
                "{} is no rate; write a fraction below 1 with up to {DECIMALS} decimals, as in 0.12, or up to 1000% with its sign",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, sign) = if self.0 < WHOLE { (DECIMALS, "") } else { (DECIMALS - 2, "%") };
        let (units, scale) = Decimal::new(self.0.into(), scale).normalized();
        write!(f, "{}{sign}", Decimal::new(units, scale))
    }
}

crate::serde_as_text!(
    Rate,
    "A yearly rate, such as \"0.12\". From 100% on, it needs a percent sign.",
    r"^[0-9]+(\.[0-9]+)? ?%?$"
);
