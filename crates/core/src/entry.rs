//! An entry as a caller asks for it, and the hashes that tell one request from another.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::account::AccountName;
use crate::calendar::check_date;
use crate::decimal::Decimal;
use crate::money::Currency;
use crate::refusal::{Code, Refusal};
use crate::spelling::Spelling;
use crate::text::{MAX_NAME_BYTES, MAX_PROSE_BYTES, Text, check_line, check_prose};

pub const MAX_POSTINGS: usize = 100_000;
pub const MAX_METADATA_PAIRS: usize = 50;
pub const MAX_METADATA_VALUE_BYTES: usize = 1024;

pub type Metadata = BTreeMap<String, String>;

/// Equal for two requests that mean the same, however they were written.
pub type Fingerprint = [u8; 16];

/// A request to post. Empty text means that none was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewEntry {
    /// The idempotency key. Only a row of a file may leave it empty.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Text::is_empty")]
    pub key: Text,
    /// The day to which the entry belongs. By default, the day on which it is posted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effective_on: Option<Date>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Text::is_empty")]
    pub reference: Text,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Text::is_empty")]
    pub description: Text,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    pub postings: SmallVec<[NewPosting; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "PostingFields", into = "PostingFields")]
pub struct NewPosting {
    pub account: AccountName,
    /// Positive for a debit, negative for a credit.
    pub amount: Decimal,
    /// If given, the account must be in this currency.
    pub currency: Option<Currency>,
}

impl NewPosting {
    pub fn new(account: AccountName, amount: Decimal) -> Self {
        Self { account, amount, currency: None }
    }
}

impl NewEntry {
    /// An entry of two postings.
    pub fn transfer(key: &str, debit: AccountName, credit: AccountName, amount: Decimal) -> Self {
        let postings = [NewPosting::new(debit, amount), NewPosting::new(credit, -amount)];
        Self { key: key.into(), postings: postings.into(), ..Self::default() }
    }

    /// Checks all that can be checked without a book.
    pub fn check_form(&self) -> Result<(), Refusal> {
        if !self.key.is_empty() {
            check_line("the key", &self.key)?;
        }
        self.effective_on.map(check_date).transpose()?;
        check_prose("the reference", &self.reference, MAX_NAME_BYTES)?;
        check_prose("the description", &self.description, MAX_PROSE_BYTES)?;
        if self.metadata.len() > MAX_METADATA_PAIRS {
            let detail = format!("the metadata has too many pairs; keep {MAX_METADATA_PAIRS}");
            return Err(Code::Invalid.because(detail));
        }
        for (name, value) in &self.metadata {
            check_line("a metadata name", name)?;
            check_prose("a metadata value", value, MAX_METADATA_VALUE_BYTES)?;
        }
        if !(2..=MAX_POSTINGS).contains(&self.postings.len()) {
            let count = self.postings.len();
            let detail = format!("the entry has {count} postings; give it 2 to {MAX_POSTINGS}");
            return Err(Code::Invalid.because(detail));
        }
        for posting in &self.postings {
            if posting.amount.is_zero() {
                return Err(Code::Invalid.because("an amount is zero; leave it out"));
            }
            posting.currency.map(|currency| currency.to_minor(posting.amount)).transpose()?;
        }
        Ok(())
    }

    /// Covers the request before defaults are filled. A stated currency is left out: it says
    /// nothing that the account does not, and is checked against the account instead.
    pub fn fingerprint(&self) -> Fingerprint {
        let mut spelling = self.spell_movement("entry 1", self.postings.iter());
        spelling.text(&self.description).number(self.metadata.len() as i64);
        for (name, value) in &self.metadata {
            spelling.text(name).text(value);
        }
        spelling.finish_short()
    }

    /// What a row with no key is known by: its date, reference, accounts and amounts, in any order.
    pub fn identity(&self) -> [u8; 16] {
        let mut postings: SmallVec<[&NewPosting; 2]> = self.postings.iter().collect();
        postings.sort_by_key(|posting| (&posting.account, posting.amount.normalized()));
        self.spell_movement("row 1", postings.into_iter()).finish_short()
    }

    fn spell_movement<'a>(
        &self,
        purpose: &str,
        postings: impl Iterator<Item = &'a NewPosting>,
    ) -> Spelling {
        let mut spelling = Spelling::new(purpose);
        match self.effective_on {
            Some(day) => spelling.date(day),
            None => spelling.number(0),
        };
        spelling.text(&self.reference).number(self.postings.len() as i64);
        for posting in postings {
            spelling.text(posting.account.as_str()).decimal(posting.amount);
        }
        spelling
    }
}

/// A posting in JSON, where the side is the name of the amount.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PostingFields {
    account: AccountName,
    #[serde(skip_serializing_if = "Option::is_none")]
    debit: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    credit: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<Currency>,
}

impl TryFrom<PostingFields> for NewPosting {
    type Error = &'static str;

    fn try_from(fields: PostingFields) -> Result<Self, Self::Error> {
        let amount = match (fields.debit, fields.credit) {
            (Some(debit), None) if debit.is_positive() => debit,
            (None, Some(credit)) if credit.is_positive() => -credit,
            _ => return Err("a posting needs either a debit or a credit, above zero"),
        };
        Ok(Self { account: fields.account, amount, currency: fields.currency })
    }
}

impl From<NewPosting> for PostingFields {
    fn from(NewPosting { account, amount, currency }: NewPosting) -> Self {
        let (units, scale) = amount.normalized();
        let size = Decimal::new(units.abs(), scale);
        let (debit, credit) = ((units > 0).then_some(size), (units < 0).then_some(size));
        Self { account, debit, credit, currency }
    }
}

/// Reads `null` as an absent value.
fn or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spelling::hex;

    const SALE: &str = r#"{"effective_on": "2027-01-04", "reference": "INV-7", "description": "Sale",
        "metadata": {"a": "1", "b": "2"}, "postings": [{"account": "assets:bank", "debit": "10.00"},
        {"account": "income:sales", "credit": "10.00"}]}"#;

    fn entry(json: &str) -> NewEntry {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn stored_hashes_never_change() {
        assert_eq!(hex(&entry(SALE).fingerprint()), "dd76b207f46b0cc84bf9a97c79c63631");
        assert_eq!(hex(&entry(SALE).identity()), "92f3647c928f104c9b820ad67b5ff344");
    }

    #[test]
    fn only_a_change_of_meaning_changes_the_fingerprint() {
        let same =
            |from, to| entry(&SALE.replace(from, to)).fingerprint() == entry(SALE).fingerprint();
        assert!(same("10.00", "10.0") && same(r#""a": "1", "b": "2""#, r#""b": "2", "a": "1""#));
        for (from, to) in
            [("10.00", "100"), ("-04", "-05"), ("INV", "inv"), ("Sale", ""), ("\"2\"", "\"3\"")]
        {
            assert!(!same(from, to), "{from} to {to}");
        }
    }

    #[test]
    fn json_that_could_be_misread_is_refused() {
        for (from, to) in [
            ("\"10.00\"", "10.00"),
            ("10.00", "-10.00"),
            ("10.00", "0"),
            ("reference", "referense"),
        ] {
            assert!(serde_json::from_str::<NewEntry>(&SALE.replace(from, to)).is_err(), "{to}");
        }
    }
}
