//! Who is to be paid, where and how much.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::Bank;
use super::bank::require;
use crate::decimal::Amount;
use crate::money::{Currency, CurrencyCode};
use crate::refusal::{Code, Refusal};
use crate::text::{Text, check_line, check_name};

const MAX_REMITTANCE_CHARS: usize = 140;
const SEPA_COUNTRIES: &str = "AD AL AT BE BG CH CY CZ DE DK EE ES FI FR GB GI GR HR HU IE IS IT LI LT LU LV MC MD ME MK \
    MT NL NO PL PT RO RS SE SI SK SM VA";

/// It has an `iban`, or for NACHA a `routing` and an `account`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Payee")]
pub struct Payee {
    /// The business's permanent name for this payment, such as `2026-12-E7`. It is paid once, ever.
    pub reference: Text,
    pub name: Text,
    pub amount: Amount,
    /// If it is given, it must be the bank account's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<CurrencyCode>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub iban: Text,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub bic: Text,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub routing: Text,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub account: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account_type: Option<AccountKind>,
    /// What the payee's statement shows. By default, the reference.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub description: Text,
    /// The same from run to run, such as a staff number. By default, the name.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub payee_id: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccountKind {
    Checking,
    Savings,
}

crate::serde_as_object!(Payee);
crate::display_as_serialized!(AccountKind);

impl Payee {
    /// With its numbers as a bank reads them, and not as people write them.
    pub fn tidied(mut self) -> Self {
        for number in [&mut self.iban, &mut self.bic, &mut self.routing, &mut self.account] {
            *number = number
                .chars()
                .filter(|letter| !letter.is_whitespace())
                .map(|letter| letter.to_ascii_uppercase())
                .collect();
        }
        Self { currency: None, ..self }
    }

    /// Gives the amount in minor units. What does not fit a file is refused, and only a name is ever shortened.
    pub fn check(&self, bank: &Bank, currency: Currency) -> Result<i64, Refusal> {
        check_name("the reference", &self.reference)?;
        check_line("the name", &self.name)?;
        require(!bank_text(&self.name).is_empty(), "the name has no letters that a bank takes")?;
        [&self.payee_id, &self.description]
            .iter()
            .filter(|text| !text.is_empty())
            .try_for_each(|text| check_line("a text", text))?;
        let minor = currency.to_minor(self.amount.get())?;
        require(minor > 0, "the amount is zero; leave the payee out")?;
        let largest = if bank.is_nacha() { 9_999_999_999 } else { 99_999_999_999 };
        if minor > largest {
            return Err(Code::TooLarge
                .because(format!("a payment is at most {} {currency}", currency.amount(largest))));
        }
        if bank.is_nacha() {
            require(
                self.iban.is_empty() && self.account_type.is_some(),
                "this bank needs routing, account and account_type",
            )?;
            check_routing(&self.routing).and_then(|()| check_account_number(&self.account))?;
        } else {
            require(
                self.routing.is_empty() && self.account.is_empty(),
                "this bank needs an iban, and no routing or account",
            )?;
            check_iban(&self.iban).and_then(|()| check_bic(&self.bic))?;
            require(
                currency.code() != "EUR" || SEPA_COUNTRIES.contains(&self.iban[..2]),
                "a file in euros reaches only SEPA, and the IBAN is of another country",
            )?;
            require(
                self.remittance().len() <= MAX_REMITTANCE_CHARS,
                "the description, or without one the reference, has over 140 characters",
            )?;
        }
        Ok(minor)
    }

    pub fn remittance(&self) -> String {
        bank_text(if self.description.is_empty() { &self.reference } else { &self.description })
    }

    /// Where the money goes, as one text.
    pub fn destination(&self) -> Text {
        if self.routing.is_empty() {
            self.iban.clone()
        } else {
            self.routing.clone() + "/" + &self.account
        }
    }

    /// What tells the same payee in another run.
    pub fn identity(&self) -> Text {
        if self.payee_id.is_empty() {
            crate::reference::letters_and_digits(&bank_text(&self.name))
        } else {
            Text::from("#") + &self.payee_id
        }
    }
}

/// References that differ only in case, in how a letter is encoded, or in what cannot be seen are one.
pub fn reference_key(reference: &str) -> Text {
    static UNSEEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\p{Default_Ignorable_Code_Point}").expect("it is valid"));
    let key: String =
        UNSEEN.replace_all(reference, "").nfkc().flat_map(char::to_lowercase).collect();
    key.trim().into()
}

/// In the letters that SEPA allows, all of which NACHA takes too.
pub fn bank_text(text: &str) -> String {
    let plain = |letter| match letter {
        '&' => '+',
        '_' => '-',
        _ if letter.is_ascii_alphanumeric() || "/-?:().,'+".contains(letter) => letter,
        _ => ' ',
    };
    let letters: String = any_ascii::any_ascii(text).chars().map(plain).collect();
    letters.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An account number with only its end.
pub fn masked(number: &str) -> String {
    let shown = (number.chars().count() / 2).min(4);
    format!("…{}", number.chars().skip(number.chars().count() - shown).collect::<String>())
}

pub(super) fn check_iban(iban: &str) -> Result<(), Refusal> {
    require(!iban.is_empty(), "the iban is missing")?;
    let is_valid = iban.parse::<iban::Iban>().is_ok()
        && iban.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    is_valid.then_some(()).ok_or_else(|| {
        Code::Invalid
            .because(format!("the IBAN {} has a wrong length, form or check digit", masked(iban)))
    })
}

/// It may be empty.
pub(super) fn check_bic(bic: &str) -> Result<(), Refusal> {
    let is_valid = match bic.as_bytes() {
        [] => true,
        bytes @ [_, _, _, _, _, _, place, status, branch @ ..] => {
            bytes[..6].iter().all(u8::is_ascii_uppercase)
                && bytes.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
                && !b"01".contains(place)
                && *status != b'O'
                && [0, 3].contains(&branch.len())
        }
        _ => false,
    };
    is_valid.then_some(()).ok_or_else(|| {
        Code::Invalid.because("the bic is no code of 8 or 11 characters, such as COBADEFFXXX")
    })
}

pub(super) fn check_routing(routing: &str) -> Result<(), Refusal> {
    require(
        routing.len() == 9 && routing.bytes().all(|byte| byte.is_ascii_digit()),
        "a routing number has nine digits; a spreadsheet may have dropped a leading zero, there and in the account",
    )?;
    let sum: u32 = routing
        .bytes()
        .zip([3, 7, 1].into_iter().cycle())
        .map(|(digit, weight)| u32::from(digit - b'0') * weight)
        .sum();
    require(sum > 0 && sum.is_multiple_of(10), "the routing number has a wrong check digit")
}

pub(super) fn check_account_number(account: &str) -> Result<(), Refusal> {
    let is_plain = account.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    require(
        is_plain && (1..=17).contains(&account.len()),
        "an account number has up to 17 digits, letters and hyphens",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_becomes_the_banks_letters() {
        assert_eq!(bank_text(" Zoë & Müller_<Łódź>\t\"Иван\" ß "), "Zoe + Muller- Lodz Ivan ss");
    }

    #[test]
    fn what_cannot_be_seen_makes_no_new_reference() {
        assert_eq!(
            ["É 1\u{200b}", "e\u{301}\u{a0}1", "É\u{ad} 1 \u{2060}"].map(reference_key),
            ["é 1"; 3]
        );
    }

    #[test]
    fn one_wrong_digit_is_found() {
        assert!(check_iban("DE89370400440532013000").is_ok() && check_routing("011000015").is_ok());
        assert!(
            check_iban("DE89370400440532013001").is_err() && check_routing("011000016").is_err()
        );
        assert_eq!([masked("DE89370400440532013000"), masked("123")], ["…3000", "…3"]);
    }
}
