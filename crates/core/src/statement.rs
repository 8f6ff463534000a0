//! A bank statement, in the one form that every format is read into.

use jiff::civil::Date;

use crate::money::Currency;
use crate::text::Text;

/// The booked lines of one bank account in one currency.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The account as the file names it. Empty for a table.
    pub bank_account: Text,
    pub currency: Currency,
    /// The bank's sequence number, which many banks leave constant.
    pub number: Text,
    pub opening: Option<StatedBalance>,
    pub closing: Option<StatedBalance>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StatedBalance {
    pub on: Date,
    pub amount_minor: i64,
}

/// One movement. Empty text means that the bank gave none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// The line of the file on which it starts.
    pub file_line: u64,
    pub booked_on: Date,
    pub value_on: Option<Date>,
    /// Positive for money in.
    pub amount_minor: i64,
    /// What the account holder would know it by, such as the end-to-end id.
    pub reference: Text,
    /// The bank's own id, which is neither unique nor stable.
    pub bank_reference: Text,
    pub counterparty: Text,
    pub counterparty_account: Text,
    pub description: Text,
}

impl Statement {
    pub fn empty(bank_account: Text, currency: Currency) -> Self {
        Self {
            bank_account,
            currency,
            number: Text::default(),
            opening: None,
            closing: None,
            lines: Vec::new(),
        }
    }

    /// Says how the lines fail to lead from the opening to the closing balance, if they do.
    pub fn imbalance(&self) -> Option<String> {
        let (opening, closing) = (self.opening?, self.closing?);
        let moved: i128 = self.lines.iter().map(|line| i128::from(line.amount_minor)).sum();
        let computed = i128::from(opening.amount_minor) + moved;
        (computed != i128::from(closing.amount_minor)).then(|| {
            let currency = self.currency;
            let (stated, computed) =
                (currency.amount(closing.amount_minor), currency.amount(computed));
            format!("the closing balance is {stated} {currency}, but the lines lead to {computed}")
        })
    }

    /// The first and the last day that it speaks of.
    pub fn days(&self) -> Option<(Date, Date)> {
        let balances = self.opening.iter().chain(&self.closing).map(|balance| balance.on);
        let days = self.lines.iter().map(|line| line.booked_on).chain(balances);
        Some((days.clone().min()?, days.max()?))
    }
}

/// Whether two files name one bank account, perhaps one by IBAN and one by its national number.
pub fn same_bank_account(a: &str, b: &str) -> bool {
    const SHORTEST_NUMBER: usize = 5;
    let ends_with_number = |iban: &str, national: &str| {
        let (bank, number) = national.rsplit_once('/').unwrap_or(("", national));
        let number = number.trim_start_matches('0');
        let bank_agrees = !bank.bytes().all(|byte| byte.is_ascii_digit()) || iban.contains(bank);
        looks_like_iban(iban)
            && number.len() >= SHORTEST_NUMBER
            && iban.ends_with(number)
            && bank_agrees
    };
    a.trim_start_matches('0') == b.trim_start_matches('0')
        || ends_with_number(a, b)
        || ends_with_number(b, a)
}

/// By shape alone: two capitals, two digits, and 11 to 30 more capitals or digits.
pub fn looks_like_iban(text: &str) -> bool {
    let bytes = text.as_bytes();
    (15..=34).contains(&bytes.len())
        && bytes[..2].iter().all(u8::is_ascii_uppercase)
        && bytes[2..4].iter().all(u8::is_ascii_digit)
        && bytes.iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

/// A bank account's name without the spaces, dots and trailing currency that some banks add.
pub fn tidy_bank_account(name: &str, currency: Currency) -> Text {
    let kept = name.chars().filter(|letter| !letter.is_whitespace() && *letter != '.');
    let name: Text = kept.map(|letter| letter.to_ascii_uppercase()).collect();
    let bare = name.strip_suffix(currency.code()).filter(|bare| !bare.is_empty());
    bare.unwrap_or(&name).trim_end_matches('/').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_iban_and_its_national_number_are_one_account() {
        let iban = "DE89370400440532013000";
        assert!(same_bank_account(iban, "37040044/532013000"));
        assert!(same_bank_account("0532013000", iban));
        assert!(!same_bank_account(iban, "10010010/532013000"));
        assert!(!same_bank_account(iban, "37040044/532013001"));
        assert!(!same_bank_account("1532013000", "532013000"));
    }
}
