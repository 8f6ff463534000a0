//! An entry as a caller asks for it, and the hashes that tell one request from another.

use std::collections::BTreeMap;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smallvec::SmallVec;

use crate::account::AccountName;
use crate::calendar::check_date;
use crate::compose::{Exchange, Split};
use crate::decimal::{Amount, Decimal};
use crate::money::CurrencyCode;
use crate::refusal::{Code, Refusal};
use crate::spelling::Spelling;
use crate::text::{MAX_NAME_BYTES, MAX_PROSE_BYTES, Text, check_line, check_prose};
use crate::wire::{OrEmpty, Strict};

pub const MAX_POSTINGS: usize = 100_000;
pub const MAX_METADATA_PAIRS: usize = 50;
pub const MAX_METADATA_VALUE_BYTES: usize = 1024;

pub type Metadata = BTreeMap<String, String>;

/// Equal for two requests that mean the same, however they were written.
pub type Fingerprint = [u8; 16];

/// A request to post. It has postings, splits and an exchange in any mix, or a template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(example = json!({"postings": [{"account": "assets:bank", "debit": "10.00"}, {"account": "income:sales", "credit": "10.00"}]}))]
pub struct NewEntry {
    /// The idempotency key. Over HTTP, a single entry takes it from the header.
    #[serde(with = "OrEmpty::<Text>", skip_serializing_if = "Text::is_empty")]
    pub key: Text,
    /// The day to which the entry belongs. By default, the book's business date.
    #[serde(with = "Strict::<Option<Date>>", skip_serializing_if = "Option::is_none")]
    pub effective_on: Option<Date>,
    #[serde(with = "OrEmpty::<Text>", skip_serializing_if = "Text::is_empty")]
    pub reference: Text,
    #[serde(with = "OrEmpty::<Text>", skip_serializing_if = "Text::is_empty")]
    pub description: Text,
    #[serde(with = "OrEmpty::<Metadata>", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "SmallVec::is_empty")]
    pub postings: SmallVec<[NewPosting; 2]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<Split>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Box<Exchange>>,
    /// The name of one of the book's posting templates.
    #[serde(with = "OrEmpty::<Text>", skip_serializing_if = "Text::is_empty")]
    pub template: Text,
    /// What the template's placeholders stand for.
    #[serde(with = "OrEmpty::<Metadata>", skip_serializing_if = "Metadata::is_empty")]
    pub values: Metadata,
}

/// A debit or a credit to one account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "PostingFields", into = "PostingFields")]
pub struct NewPosting {
    pub account: AccountName,
    /// Positive for a debit, negative for a credit.
    pub amount: Decimal,
    pub currency: Option<CurrencyCode>,
    pub expected_version: Option<i64>,
}

impl NewPosting {
    pub fn new(account: AccountName, amount: Decimal) -> Self {
        Self { account, amount, currency: None, expected_version: None }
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
        for (what, pairs) in [("metadata", &self.metadata), ("values", &self.values)] {
            if pairs.len() > MAX_METADATA_PAIRS {
                return Err(Code::TooLarge.because(format!(
                    "there are too many {what}; keep {MAX_METADATA_PAIRS} pairs"
                )));
            }
            for (name, value) in pairs {
                check_line("a name in the metadata or values", name)?;
                check_prose("a text in the metadata or values", value, MAX_METADATA_VALUE_BYTES)?;
            }
        }
        let parts: usize = self.splits.iter().map(|split| split.among.len()).sum();
        let count = self.postings.len() + parts + if self.exchange.is_some() { 4 } else { 0 };
        let fault = match (self.template.is_empty(), count) {
            (true, _) if !self.values.is_empty() => {
                "the entry has values but no template; name one"
            }
            (true, 0..2) => "the entry has fewer than two postings; give it a debit and a credit",
            (false, 1..) => "the entry has both a template and postings; give it one or the other",
            _ => "",
        };
        if !fault.is_empty() {
            return Err(Code::Invalid.because(fault));
        }
        if count > MAX_POSTINGS {
            return Err(Code::TooLarge.because(format!(
                "the entry has {count} postings; give it at most {MAX_POSTINGS}"
            )));
        }
        if self.postings.iter().any(|posting| posting.amount.is_zero()) {
            return Err(Code::Invalid.because("an amount is zero; leave it out"));
        }
        check_prose("the template's name", &self.template, MAX_NAME_BYTES)?;
        self.splits.iter().try_for_each(|split| split.weights().map(drop))?;
        self.exchange.as_deref().map_or(Ok(()), Exchange::check_form)
    }

    /// Whether its postings are all spelled out.
    pub fn is_plain(&self) -> bool {
        self.splits.is_empty() && self.exchange.is_none() && self.template.is_empty()
    }

    /// Whether it says more than a posted entry shows.
    pub fn has_instructions(&self) -> bool {
        !self.is_plain() || self.postings.iter().any(|posting| posting.expected_version.is_some())
    }

    /// The sum of the debits that it states, in whatever currencies. `None` for a template.
    pub fn stated_debits(&self) -> Option<Decimal> {
        let postings = self
            .postings
            .iter()
            .map(|posting| posting.amount)
            .filter(|amount| amount.is_positive());
        let others = self
            .splits
            .iter()
            .filter_map(|split| split.debit)
            .chain(self.exchange.as_ref().map(|exchange| exchange.amount));
        postings
            .chain(others.map(Amount::get))
            .try_fold(Decimal::ZERO, Decimal::plus)
            .filter(|_| self.template.is_empty())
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
        if self.has_instructions() {
            let versions: Vec<_> =
                self.postings.iter().map(|posting| posting.expected_version).collect();
            // No text has a negative length, so this cannot be taken for what follows a plain entry.
            spelling.number(-1).json(&json!([
                versions,
                self.splits,
                self.exchange,
                self.template,
                self.values
            ]));
        }
        spelling
    }
}

/// A debit or a credit to one account.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "PostingFields")]
struct PostingFields {
    account: AccountName,
    #[serde(skip_serializing_if = "Option::is_none")]
    debit: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    credit: Option<Amount>,
    /// If given, the account must be in this currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<CurrencyCode>,
    /// If given, the account must be at this version before the entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_version: Option<i64>,
}

crate::serde_as_object!(PostingFields);

/// The one side that is given, as a debit-positive number.
pub(crate) fn signed(debit: Option<Amount>, credit: Option<Amount>) -> Result<Decimal, Refusal> {
    match (debit.map(Amount::get), credit.map(Amount::get)) {
        (Some(debit), None) if debit.is_positive() => Ok(debit),
        (None, Some(credit)) if credit.is_positive() => Ok(-credit),
        _ => Err(Code::Invalid.because("give either a debit or a credit, above zero")),
    }
}

impl TryFrom<PostingFields> for NewPosting {
    type Error = Refusal;

    fn try_from(fields: PostingFields) -> Result<Self, Refusal> {
        let PostingFields { account, debit, credit, currency, expected_version } = fields;
        Ok(Self { account, amount: signed(debit, credit)?, currency, expected_version })
    }
}

impl From<NewPosting> for PostingFields {
    fn from(NewPosting { account, amount, currency, expected_version }: NewPosting) -> Self {
        let [debit, credit] = [amount.is_positive(), amount.is_negative()]
            .map(|is_side| is_side.then(|| Amount::of(amount)));
        Self { account, debit, credit, currency, expected_version }
    }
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
