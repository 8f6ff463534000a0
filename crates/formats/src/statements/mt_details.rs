//! The `:86:` field of MT940, into which German and Dutch banks pack references and names.

use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::statement::{Details, Line};
use oncebook_core::text::Text;
use smallvec::SmallVec;

use super::first_reference;
use super::mt940::amount;
use crate::text::{joined, one_line};

/// The SEPA return reasons that German banks give as 901 to 918 in `?34`. 914 stands for MS02 and
/// MS03, and 917 for RR01 to RR04.
const GERMAN_REASONS: [&str; 18] = [
    "AC01", "AC04", "AC06", "AG01", "AG02", "AM04", "AM05", "BE04", "MD01", "MD02", "FF01", "MD06",
    "MD07", "MS03", "RC01", "TM01", "RR04", "SL01",
];

/// The texts of a line.
#[derive(Debug, Default)]
pub(super) struct Information {
    pub line: Line,
    pub details: Details,
}

/// A text's keys, each with what follows it up to the next.
struct Keyed<'a>(SmallVec<[(&'a str, &'a str); 12]>);

impl Information {
    pub fn read(lines: &[&str], currency: Currency) -> Self {
        let is_structured = match lines.first().map_or(&[][..], |first| first.as_bytes()) {
            [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', rest @ ..] => {
                matches!(rest.trim_ascii(), [] | [b'?', ..])
            }
            start => start.starts_with(b"/"),
        };
        // Structured details are wrapped in mid-word, and free text between words.
        // A space at the end of a line is padding, unless the line is full, with or without its tag.
        let mut text = String::new();
        if is_structured {
            text.reserve(lines.iter().map(|line| line.len()).sum());
            let is_padded =
                |line: &str| line.ends_with(' ') && !matches!(line.chars().count(), 61 | 65);
            text.extend(
                lines.iter().map(|line| if is_padded(line) { line.trim_end() } else { line }),
            );
        }
        let read = match text.as_bytes() {
            [b'/', ..] => dutch(&text),
            [_, _, _, b'?', ..] => Some(german(&text, currency)),
            _ => None,
        };
        let mut information = read.unwrap_or_else(|| Self {
            line: Line { description: joined(lines.iter().copied()), ..Line::default() },
            ..Self::default()
        });
        information.details.charges =
            information.details.charges.or_else(|| charges(&text, currency));
        information
    }
}

/// The amount of `/CHGS/EUR0,50`, if `text` has one in this currency.
pub(super) fn charges(text: &str, currency: Currency) -> Option<Decimal> {
    let slashes = memchr::memchr_iter(b'/', text.as_bytes());
    let stated = slashes.into_iter().find_map(|at| text[at..].strip_prefix("/CHGS/"))?;
    amount(stated.strip_prefix(currency.code())?)
        .map(|(amount, _)| amount)
        .filter(|amount| !amount.is_zero())
}

/// `166?00GUTSCHRIFT?20EREF+INV-7?21SVWZ+Invoice 7?31DE89…?32NAME`
fn german(text: &str, currency: Currency) -> Information {
    let (mut kind, mut account, mut extension) = ("", "", "");
    let (mut purpose, mut name) = (String::with_capacity(text.len()), Text::default());
    let is_numbered =
        |mark: &usize| matches!(text.as_bytes()[mark + 1..], [b'0'..=b'9', b'0'..=b'9', ..]);
    let mut marks = memchr::memchr_iter(b'?', text.as_bytes()).filter(is_numbered).peekable();
    while let Some(mark) = marks.next() {
        let subfield = &text[mark + 1..marks.peek().copied().unwrap_or(text.len())];
        let Some((number, value)) = subfield.split_at_checked(2) else { continue };
        match number.as_bytes() {
            b"00" => kind = value,
            [b'2', b'0'..=b'9'] | [b'6', b'0'..=b'3'] => {
                purpose.push_str(value);
                // A subfield that stops short of its 27 places ends a word.
                if value.len() < 27 || !value.is_ascii() && value.chars().count() < 27 {
                    purpose.push('\n');
                }
            }
            b"31" => account = value,
            b"32" | b"33" => name.push_str(value),
            b"34" => extension = value,
            _ => {}
        }
    }
    let keyed = Keyed::split(&purpose, b'+', |before, _| {
        let key = |length: usize| before.get(before.len().checked_sub(length)?..);
        let is_known = |key: &&str| {
            matches!(
                *key,
                "EREF"
                    | "KREF"
                    | "MREF"
                    | "CRED"
                    | "DEBT"
                    | "COAM"
                    | "OAMT"
                    | "SVWZ"
                    | "ABWA"
                    | "ABWE"
                    | "IBAN"
                    | "PURP"
                    | "BIC"
            )
        };
        key(4)
            .filter(is_known)
            .or(key(3).filter(is_known))
            .map(|key| (key, before.len() - key.len(), before.len() + 1))
    });
    let word = |key| first_reference([keyed.value(key).split('\n').next().unwrap_or_default()]);
    let (end_to_end_id, batch_id) = (word("EREF"), word("KREF"));
    let description =
        [keyed.value("SVWZ"), &purpose, kind].into_iter().find(|text| !text.trim().is_empty());
    // Only these transaction codes are returns. With others, the extension means something else.
    let reason = matches!(&text[..3], "108" | "109" | "159" | "160" | "181" | "184")
        .then(|| extension.parse::<usize>().ok());
    let reason = reason.flatten().filter(|code| (901..990).contains(code));
    Information {
        line: Line {
            reference: if end_to_end_id.is_empty() {
                batch_id.clone()
            } else {
                end_to_end_id.clone()
            },
            end_to_end_id,
            counterparty: one_line(&name),
            counterparty_account: one_line(account),
            description: one_line(description.unwrap_or_default()),
            ..Line::default()
        },
        details: Details {
            mandate_id: word("MREF"),
            batch_id,
            return_reason: reason
                .map_or("", |code| GERMAN_REASONS.get(code - 901).unwrap_or(&extension))
                .into(),
            charges: amount(keyed.value("COAM"))
                .map(|(amount, _)| amount)
                .filter(|amount| currency.to_minor(*amount).is_ok_and(|minor| minor > 0)),
            ..Details::default()
        },
    }
}

/// `/EREF/INV-7//CNTP/NL91…/BIC/NAME///REMI/USTD//Invoice 7/`. `None` if it starts with no key.
fn dutch(text: &str) -> Option<Information> {
    let keyed = Keyed::split(text, b'/', |before, after| {
        let key = &after[..after.bytes().take(10).position(|byte| byte == b'/')?];
        let is_known = matches!(
            key,
            "TRTP"
                | "IBAN"
                | "BIC"
                | "NAME"
                | "REMI"
                | "EREF"
                | "PREF"
                | "MARF"
                | "CSID"
                | "CNTP"
                | "ORDP"
                | "BENM"
                | "ISDT"
                | "ADDR"
                | "RTRN"
                | "PURP"
                | "ULTC"
                | "ULTD"
                | "ULTB"
                | "CDTRREFTP"
                | "CDTRREF"
                | "ACCW"
                | "EXCH"
                | "CHGS"
                | "OCMT"
                | "NRTX"
                | "SVCL"
                | "ID"
        );
        is_known.then(|| (key, before.len(), before.len() + key.len() + 2))
    });
    keyed
        .0
        .first()
        .filter(|(key, _)| text.strip_prefix('/').is_some_and(|rest| rest.starts_with(key)))?;
    let value = |key| keyed.value(key).trim_end_matches('/');
    let mut party = value("CNTP").split('/');
    let (account, name) = (party.next().unwrap_or_default(), party.nth(1).unwrap_or_default());
    let remittance = value("REMI");
    let structured = remittance
        .strip_prefix("STRD/")
        .and_then(|rest| rest.split_once('/'))
        .map(|(_, reference)| reference);
    let either =
        |first: &str, second: &str| one_line(if first.is_empty() { second } else { first });
    let details = Details {
        creditor_reference: first_reference([structured.unwrap_or_default(), value("CDTRREF")]),
        mandate_id: first_reference([value("MARF")]),
        batch_id: first_reference([value("PREF")]),
        return_reason: one_line(value("RTRN")),
        ..Details::default()
    };
    let line = Line {
        reference: first_reference([value("EREF"), &details.creditor_reference, &details.batch_id]),
        end_to_end_id: first_reference([value("EREF")]),
        counterparty: either(value("NAME"), name),
        counterparty_account: either(value("IBAN"), account),
        description: one_line(
            structured.unwrap_or(remittance.trim_start_matches("USTD").trim_start_matches('/')),
        ),
        ..Line::default()
    };
    Some(Information { line, details })
}

impl<'a> Keyed<'a> {
    /// `key_at` gets the text before and after each `mark`. If a key is there, it gives the key,
    /// where it starts, and where its value does.
    fn split(
        text: &'a str,
        mark: u8,
        key_at: impl Fn(&'a str, &'a str) -> Option<(&'a str, usize, usize)>,
    ) -> Self {
        let (mut keyed, mut value_start) = (Self(SmallVec::new()), 0);
        for at in memchr::memchr_iter(mark, text.as_bytes()) {
            // In "/ORDP//NAME/" and "/ORDP/NAME/" alike, the first key has no value.
            let Some((key, start, end)) = key_at(&text[..at], &text[at + 1..]) else { continue };
            if let Some((_, value)) = keyed.0.last_mut() {
                *value = &text[value_start..start.max(value_start)];
            }
            keyed.0.push((key, &text[end..]));
            value_start = end;
        }
        keyed
    }

    /// Empty if the key is not there.
    fn value(&self, wanted: &str) -> &'a str {
        self.0.iter().find(|(key, _)| *key == wanted).map_or("", |(_, value)| value.trim())
    }
}
