//! A bank statement, in the one form that every format is read into.

use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::matching::Item;
use crate::money::{Currency, CurrencyCode};
use crate::spelling::Spelling;
use crate::text::Text;

/// The lines of one bank account in one currency, all of one status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// The file within an archive.
    pub member: Text,
    pub format: Format,
    /// The account as the file names it. Empty for a table without such a column.
    pub bank_account: Text,
    pub currency: Currency,
    /// The bank's sequence number, which many banks leave constant. A page follows a slash.
    pub number: Text,
    /// When the bank made it.
    pub issued_at: Option<Timestamp>,
    pub status: Status,
    /// Its lines add detail to those of a statement, and do not count themselves.
    pub is_advice: bool,
    /// It says that it replaces the earlier report of its day.
    pub is_correction: bool,
    pub opening: Option<StatedBalance>,
    pub closing: Option<StatedBalance>,
    pub lines: Vec<Line>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Delimited text, whatever its separator.
    Csv,
    Xlsx,
    Jsonl,
    Parquet,
    Camt052,
    Camt053,
    Camt054,
    Mt940,
    Mt942,
    Bai2,
    Ofx,
    Nacha,
    Pain002,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Booked,
    Pending,
    /// Rejected, declined or canceled.
    Failed,
    /// It is given for information, and moves no money.
    Info,
}

crate::display_as_serialized!(Format, Status);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StatedBalance {
    pub on: Date,
    pub amount_minor: i64,
}

/// One movement. Empty text means that the bank gave none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// The line or row of the file on which it starts.
    pub file_line: u64,
    pub booked_on: Date,
    pub value_on: Option<Date>,
    /// Positive for money in.
    pub amount_minor: i64,
    /// It undoes an earlier line. The amount already has the sign of what moved.
    pub is_reversal: bool,
    /// The one of its references that the account holder would know it by.
    pub reference: Text,
    pub end_to_end_id: Text,
    /// The bank's own id, which is neither unique nor stable.
    pub bank_reference: Text,
    pub counterparty: Text,
    pub counterparty_account: Text,
    pub description: Text,
    pub details: Option<Box<Details>>,
}

/// What only some lines have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Details {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub creditor_reference: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub mandate_id: Text,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub check_number: Text,
    /// The bank's id for the payment that this line returns, refunds or corrects.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub original_reference: Text,
    /// A code such as `AC04`, `R01` or, in a notification of change, `C01`.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub return_reason: Text,
    /// What the bank or the processor charged for it, in the line's currency. Negative if refunded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charges: Option<Decimal>,
    /// The amount before charges, in a payment processor's report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gross: Option<Decimal>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub batch_id: Text,
    /// How many payments the bank says that the line holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<u64>,
    /// The payments of a batch. They need not add up to the line's amount.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub batch: Vec<BatchItem>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BatchItem {
    pub amount: Option<Decimal>,
    pub currency: Option<CurrencyCode>,
    pub reference: Text,
    pub end_to_end_id: Text,
    pub counterparty: Text,
    pub counterparty_account: Text,
    pub description: Text,
    pub return_reason: Text,
}

impl Format {
    pub fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Xlsx | Self::Jsonl | Self::Parquet)
    }

    /// A table says the same however it is saved.
    pub fn family(self) -> Self {
        if self.is_table() { Self::Csv } else { self }
    }

    /// Whether a statement repeats whatever such a file says has moved.
    pub fn is_advice(self) -> bool {
        matches!(self, Self::Camt052 | Self::Camt054 | Self::Mt942 | Self::Nacha | Self::Pain002)
    }
}

impl Details {
    /// `None` if there are none.
    #[inline]
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

impl Line {
    /// Equal, wherever in a file each stands.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let figures =
            |line: &Self| (line.booked_on, line.value_on, line.amount_minor, line.is_reversal);
        figures(self) == figures(other)
            && self.texts() == other.texts()
            && self.details == other.details
    }

    /// For matching. Its other references follow its description, where they can be found.
    pub fn as_item<T>(&self, take: impl FnOnce(Item<'_>) -> T) -> T {
        let details = self.details.iter().flat_map(|details| {
            let batch = details.batch.iter().map(|item| &item.reference);
            [&details.creditor_reference, &details.batch_id].into_iter().chain(batch)
        });
        let mut description = std::borrow::Cow::from(self.description.as_str());
        for other in [&self.end_to_end_id]
            .into_iter()
            .chain(details)
            .filter(|other| !other.is_empty() && **other != self.reference)
        {
            description.to_mut().extend([" ", other]);
        }
        let Self { booked_on: on, amount_minor, .. } = *self;
        take(Item {
            on,
            amount_minor,
            reference: &self.reference,
            counterparty: &self.counterparty,
            description: description.trim_start(),
        })
    }

    pub fn texts(&self) -> [&Text; 6] {
        [
            &self.reference,
            &self.end_to_end_id,
            &self.bank_reference,
            &self.counterparty,
            &self.counterparty_account,
            &self.description,
        ]
    }
}

impl Statement {
    /// Of booked lines, and with none yet.
    pub fn new(format: Format, bank_account: &str, currency: Currency) -> Self {
        Self {
            member: Text::default(),
            format,
            bank_account: tidy_bank_account(bank_account, currency),
            currency,
            number: Text::default(),
            issued_at: None,
            status: Status::Booked,
            is_advice: format.is_advice(),
            is_correction: false,
            opening: None,
            closing: None,
            lines: Vec::new(),
        }
    }

    /// For lines that come with this statement, and stand outside its balances.
    pub fn beside(&self, status: Status, lines: Vec<Line>) -> Self {
        let Self { format, currency, issued_at, .. } = *self;
        let (bank_account, number) = (self.bank_account.clone(), self.number.clone());
        let empty = Self::new(format, "", currency);
        Self {
            bank_account,
            number,
            issued_at,
            status,
            is_advice: self.is_advice || status != Status::Booked,
            lines,
            ..empty
        }
    }

    /// Of what its lines say, in their order.
    pub fn digest(&self) -> [u8; 16] {
        let mut digest = Spelling::new("lines 1");
        for line in &self.lines {
            digest.date(line.booked_on).date(line.value_on.unwrap_or(Date::MIN));
            digest.number(line.amount_minor).number(line.is_reversal.into());
            line.texts().into_iter().for_each(|text| _ = digest.text(text));
            match &line.details {
                Some(details) => digest.number(1).json(&serde_json::json!(details)),
                None => digest.number(0),
            };
        }
        digest.finish_short()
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
    /// Without its bank's code, a shorter one could end another account's number by chance.
    const SHORTEST_NUMBER: usize = 7;
    /// One of this length has its bank's code in it, and may lack the check digits that end an IBAN.
    const WHOLE_NUMBER: usize = 15;
    let ends_with_number = |iban: &str, national: &str| {
        let (bank, number) = national.rsplit_once('/').unwrap_or(("", national));
        let digits = number.trim_start_matches('0');
        let Some(own) = looks_like_iban(iban).then(|| &iban[4..]) else { return false };
        let Some(before) = own.strip_suffix(digits).filter(|_| !digits.is_empty()) else {
            return bank.is_empty() && number.len() >= WHOLE_NUMBER && own.contains(number);
        };
        match before.split_once(bank).filter(|_| !bank.is_empty()) {
            Some((_, between)) if between.bytes().all(|byte| byte == b'0') => true,
            _ if !bank.is_empty() && bank.bytes().all(|byte| byte.is_ascii_digit()) => false,
            _ => {
                digits.len() >= SHORTEST_NUMBER
                    || before.ends_with(&"0".repeat(10_usize.saturating_sub(digits.len())))
            }
        }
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
    let kept = name
        .chars()
        .filter(|letter| !letter.is_whitespace() && !letter.is_control() && *letter != '.');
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
        assert!(!same_bank_account(iban, "37040044/13000") && !same_bank_account(iban, "13000"));
        assert!(same_bank_account("FR1420041010050500013M02606", "20041010050500013M026"));
        assert!(!same_bank_account("1532013000", "532013000"));
    }
}
