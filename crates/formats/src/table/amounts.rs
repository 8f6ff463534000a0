//! Amounts as people write them: `1.234,56`, `(12.00)`, `12.00-`, `€ 5`.

use oncebook_core::decimal::{Decimal, MAX_DECIMALS, Rounding};
use oncebook_core::money::Currency;
use oncebook_core::text::quoted;

use super::Convention;
use crate::DecimalMark;
use crate::fault::Cause;

const MINUSES: [char; 3] = ['-', '\u{2212}', '\u{2013}'];
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

/// The currency that a code or a sign stands for, if it stands for only one.
pub(super) fn currency_of_sign(sign: &str) -> Option<Currency> {
    Currency::iso(match sign {
        "€" => "EUR",
        "£" => "GBP",
        code => code,
    })
}

/// Returns the amount, and the currency sign or code that stands beside it, if any.
/// `has_thousandths` says that `1.234` is an ordinary amount here.
#[inline(always)]
pub(super) fn read<'a>(
    cell: &'a str,
    mark: &Convention<DecimalMark>,
    has_thousandths: bool,
) -> Result<(Decimal, &'a str), Cause> {
    if let Some(cents) = plain_cents(cell).filter(|_| mark.settled != Some(DecimalMark::Comma)) {
        mark.show(DecimalMark::Point);
        return Ok((Decimal::new(cents.into(), 2), ""));
    }
    read_any(cell, mark, has_thousandths)
}

fn read_any<'a>(
    cell: &'a str,
    mark: &Convention<DecimalMark>,
    has_thousandths: bool,
) -> Result<(Decimal, &'a str), Cause> {
    let unreadable = || unreadable(cell);
    // In 12.- and 12,- the dash stands for no cents.
    let cell = cell.strip_suffix(".-").or(cell.strip_suffix(",-")).unwrap_or(cell);
    let (number, negative, sign) = split(cell).ok_or_else(unreadable)?;
    if let Some((mantissa, exponent)) =
        number.bytes().any(|byte| byte > b'9').then(|| number.split_once(['E', 'e'])).flatten()
    {
        let amount = scientific(mantissa, exponent).ok_or_else(|| {
            format!("{} may have been rounded by a spreadsheet; format the column as a number and save again", quoted(cell))
        })?;
        return Ok((if negative { -amount } else { amount }, sign));
    }
    let mark = match (mark.settled, shown_mark(number)) {
        (Some(settled), _) => settled,
        (None, Shown::Nothing) => DecimalMark::Point,
        (None, Shown::Mark(shown)) => {
            mark.show(shown);
            shown
        }
        (None, Shown::Either) if has_thousandths && number.contains('.') => DecimalMark::Point,
        (None, Shown::Either) => mark.need().ok_or_else(|| {
            let remedy = "pass --decimal-mark point or --decimal-mark comma";
            format!("{} may be thousands or have three decimals; {remedy}", quoted(cell))
        })?,
    };
    let amount = digits(number, mark).ok_or_else(unreadable)?;
    Ok((if negative { -amount } else { amount }, sign))
}

/// The commonest form: `-1234.50`.
#[inline(always)]
pub(super) fn plain_cents(cell: &str) -> Option<i64> {
    let size = cell.strip_prefix('-').unwrap_or(cell);
    let [whole @ .., b'.', tenths, hundredths] = size.as_bytes() else { return None };
    if whole.len() >= 16 {
        return None;
    }
    let add =
        |cents: i64, byte: &u8| byte.is_ascii_digit().then(|| cents * 10 + i64::from(byte - b'0'));
    let cents = add(add(whole.iter().try_fold(0, add)?, tenths)?, hundredths)?;
    Some(if size.len() < cell.len() { -cents } else { cents })
}

pub(super) fn unreadable(cell: &str) -> Cause {
    Cause(format!("{} is not an amount; write it as 1234.50", quoted(cell)))
}

/// With no more decimals than its currency has, if the user has allowed that to change it.
pub(crate) fn fit(
    amount: Decimal,
    currency: Currency,
    rounding: Option<Rounding>,
) -> Result<Decimal, Cause> {
    let decimals = currency.decimals();
    match rounding.or((amount.normalized().1 <= decimals).then_some(Rounding::HalfEven)) {
        Some(rounding) => Ok(amount.rounded(decimals, rounding)),
        None => Err(format!(
            "{amount} has more than the {decimals} decimals of {currency}; correct it, or pass --round half-up or --round half-even"
        )
        .into()),
    }
}

/// The number, whether it is negative, and the currency sign.
fn split(cell: &str) -> Option<(&str, bool, &str)> {
    let mut start = cell.bytes().position(|byte| byte.is_ascii_digit())?;
    let end = cell.bytes().rposition(|byte| byte.is_ascii_digit())? + 1;
    if end - start == cell.len() {
        return Some((cell, false, ""));
    }
    // The mark of ".50" belongs to the number; that of "Fr.50" does not.
    if cell[..start]
        .strip_suffix(['.', ','])
        .is_some_and(|before| !before.ends_with(char::is_alphabetic))
    {
        start -= 1;
    }
    let (before, after) = (&cell[..start], &cell[end..]);
    let count = |signs: &[char]| before.matches(signs).count() + after.matches(signs).count();
    let brackets = count(&['(', ')']);
    let bracketed = brackets == 2 && before.contains('(') && after.contains(')');
    let negations = count(&MINUSES) + usize::from(bracketed);
    if negations + count(&['+']) > 1 || brackets > 0 && !bracketed {
        return None;
    }
    let is_padding = |letter: char| {
        letter.is_whitespace() || MINUSES.contains(&letter) || "+()".contains(letter)
    };
    match (before.trim_matches(is_padding), after.trim_matches(is_padding)) {
        (sign, "") | ("", sign) => Some((&cell[start..end], negations == 1, sign)),
        _ => None,
    }
}

/// A spreadsheet writes an exponent, and drops digits, only for numbers of twelve digits or more.
fn scientific(mantissa: &str, exponent: &str) -> Option<Decimal> {
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let exponent =
        exponent.parse::<i8>().ok().filter(|exponent| *exponent <= 10 && whole.len() == 1)?;
    let (units, scale) = Decimal::from_digits(whole, fraction)?.normalized();
    match i32::from(scale) - i32::from(exponent) {
        scale @ ..0 => Some(Decimal::new(units * 10_i128.pow(scale.unsigned_abs()), 0)),
        scale => Some(Decimal::new(
            units,
            u8::try_from(scale).ok().filter(|scale| *scale <= MAX_DECIMALS)?,
        )),
    }
}

enum Shown {
    Nothing,
    Mark(DecimalMark),
    Either,
}

fn shown_mark(number: &str) -> Shown {
    let bytes = number.as_bytes();
    let Some(last) = bytes.iter().rposition(|byte| matches!(byte, b'.' | b',')) else {
        return Shown::Nothing;
    };
    let (whole, decimals) = (&bytes[..last], bytes.len() - last - 1);
    let is_point = bytes[last] == b'.';
    let could_be_a_group = matches!(whole, [b'1'..=b'9', ..])
        && whole.len() <= 3
        && whole.iter().all(u8::is_ascii_digit);
    if decimals == 3 && could_be_a_group {
        return Shown::Either;
    }
    // A mark that stands twice groups thousands, which leaves the other one for decimals.
    Shown::Mark(if is_point != whole.contains(&bytes[last]) {
        DecimalMark::Point
    } else {
        DecimalMark::Comma
    })
}

fn digits(number: &str, mark: DecimalMark) -> Option<Decimal> {
    let (mark, grouper) = if mark == DecimalMark::Point { (b'.', ',') } else { (b',', '.') };
    let (whole, fraction) = match number.bytes().position(|byte| byte == mark) {
        Some(at) => (&number[..at], &number[at + 1..]),
        None => (number, ""),
    };
    Decimal::from_digits(whole, fraction).or_else(|| {
        let groups: Vec<&str> =
            whole.split(|letter| letter == grouper || GROUPERS.contains(&letter)).collect();
        let [first, middle @ .., last] = &groups[..] else { return None };
        // India groups in twos above the thousands.
        let is_regular = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle.iter().all(|group| (2..=3).contains(&group.len()))
            && last.len() == 3;
        Decimal::from_digits(&groups.concat(), fraction).filter(|_| is_regular)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(cell: &str, mark: Option<DecimalMark>) -> Option<String> {
        read(cell, &Convention::new(mark), false).ok().map(|(amount, _)| amount.to_string())
    }

    #[test]
    fn the_usual_spellings_give_one_amount() {
        let spellings = "-1234.50|-1,234.50|-1.234,50|(1,234.50)|1234,50-|−1 234,50|-1'234.50|-€1,234.50|€ -1234.50|($1,234.50)|-1234.50 EUR";
        for cell in spellings.split('|') {
            assert_eq!(amount(cell, None).as_deref(), Some("-1234.50"), "{cell}");
        }
        assert_eq!(amount("1.234.567", None).as_deref(), Some("1234567"));
        assert_eq!(amount("-1.2345E+03", None).as_deref(), Some("-1234.5"));
        assert_eq!(amount("2e4", None).as_deref(), Some("20000"));
        assert_eq!(amount("-.50", None).as_deref(), Some("-0.50"));
    }

    #[test]
    fn a_doubtful_or_broken_amount_is_refused() {
        for cell in [
            "1,234",
            "1.234",
            "1.2.3",
            "12,34.5",
            "1.23457E+11",
            "--5",
            "(5",
            "(-5)",
            "n/a",
            "1 2",
            "5-5",
        ] {
            assert_eq!(amount(cell, None), None, "{cell}");
        }
    }

    #[test]
    fn a_stated_mark_settles_doubt_and_is_never_overruled() {
        assert_eq!(amount("1,234", Some(DecimalMark::Point)).as_deref(), Some("1234"));
        assert_eq!(amount("1,234", Some(DecimalMark::Comma)).as_deref(), Some("1.234"));
        assert_eq!(amount("12,50", Some(DecimalMark::Point)), None);
        assert_eq!(amount("0,500", Some(DecimalMark::Point)), None);
    }
}
