//! Numbers of any size as text, in one spelling: no exponent, no plus, and no zero that says nothing.

use std::cmp::Ordering;

use crate::decimal::Decimal;

const MAX_EXPONENT: i32 = 400;

/// Adds the one spelling of a number such as `-012.50` or `1.5e-7`. False if it is no such number.
///
/// ```
/// let mut text = String::new();
/// assert!(oncebook_core::number::push_normal(&mut text, "-012.50e1") && text == "-125");
/// ```
#[inline]
pub fn push_normal(out: &mut String, text: &str) -> bool {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let size = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = size.split_at(digits(size));
    let (fraction, rest) =
        rest.strip_prefix('.').map_or(("", rest), |rest| rest.split_at(digits(rest)));
    let exponent = match rest.strip_prefix(['e', 'E']).map(str::parse) {
        _ if whole.is_empty() && fraction.is_empty() => return false,
        None if rest.is_empty() => 0,
        Some(Ok(exponent @ -400..=MAX_EXPONENT)) => exponent,
        _ => return false,
    };
    if exponent == 0 {
        push_parts(out, text.starts_with('-'), whole, fraction);
    } else {
        let zeros = "0".repeat(exponent.unsigned_abs() as usize);
        let all = [&zeros, whole, fraction, &zeros].concat();
        let point = (zeros.len() + whole.len()).saturating_add_signed(exponent as isize);
        push_parts(out, text.starts_with('-'), &all[..point], &all[point..]);
    }
    true
}

#[inline]
fn push_parts(out: &mut String, is_negative: bool, whole: &str, fraction: &str) {
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    if is_negative && !(whole.is_empty() && fraction.is_empty()) {
        out.push('-');
    }
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if !fraction.is_empty() {
        out.push('.');
        out.push_str(fraction);
    }
}

pub fn normal(text: &str) -> Option<String> {
    let mut out = String::new();
    push_normal(&mut out, text).then_some(out)
}

/// Of two numbers in their one spelling.
pub fn compare(a: &str, b: &str) -> Ordering {
    let size = |text| (str::find(text, '.').unwrap_or(text.len()), text);
    match (a.strip_prefix('-'), b.strip_prefix('-')) {
        (None, None) => size(a).cmp(&size(b)),
        (Some(a), Some(b)) => size(b).cmp(&size(a)),
        (a, b) => b.is_some().cmp(&a.is_some()),
    }
}

/// The exact product. `None` if it has over 38 digits.
pub fn times(number: &str, factor: Decimal) -> Option<String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (units, scale) = factor.normalized();
    let product = [whole, fraction].concat().parse::<i128>().ok()?.checked_mul(units)?;
    normal(&format!("{product}e-{}", fraction.len() + usize::from(scale)))
}

/// Adds zeros until it has `decimals`.
pub fn pad(number: &mut String, decimals: u8) {
    let present = number.find('.').map_or(0, |point| number.len() - point - 1);
    if present < decimals.into() && !number.is_empty() {
        number.extend((present == 0).then_some('.'));
        number.extend(std::iter::repeat_n('0', usize::from(decimals) - present));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_numbers_have_one_spelling_and_order_by_value() {
        let ascending = [
            ("-1.2E+3", "-1200"),
            ("-10.00", "-10"),
            ("-.50", "-0.5"),
            ("-0.0", "0"),
            ("15e-21", "0.000000000000000000015"),
            ("+009.", "9"),
            ("10.05", "10.05"),
            ("10.50", "10.5"),
        ];
        for (spelled, expected) in ascending {
            assert_eq!(normal(spelled).as_deref(), Some(expected));
        }
        assert!(
            ascending.is_sorted_by(|a, b| compare(a.1, b.1).is_lt() && compare(b.1, a.1).is_gt())
        );
        assert_eq!(
            ["", "-", ".", "1e", "1e999", "1,5", "1.2.3", "NaN"].map(normal),
            [const { None }; 8]
        );
        assert_eq!(times("-0.25", "0.004".parse().unwrap()).as_deref(), Some("-0.001"));
    }
}
