//! The `:86:` field of MT940, into which German and Dutch banks pack references and names.

use oncebook_core::text::Text;

use super::first_reference;
use crate::text::one_line;

const GERMAN_KEYS: &[&str] = &[
    "EREF+", "KREF+", "MREF+", "CRED+", "DEBT+", "COAM+", "OAMT+", "SVWZ+", "ABWA+", "ABWE+",
    "IBAN+", "BIC+", "PURP+",
];

const DUTCH_KEYS: &[&str] = &[
    "/TRTP/",
    "/IBAN/",
    "/BIC/",
    "/NAME/",
    "/REMI/",
    "/EREF/",
    "/PREF/",
    "/MARF/",
    "/CSID/",
    "/CNTP/",
    "/ORDP/",
    "/BENM/",
    "/ISDT/",
    "/ADDR/",
    "/RTRN/",
    "/PURP/",
    "/ULTC/",
    "/ULTD/",
    "/ULTB/",
    "/CDTRREFTP/",
    "/CDTRREF/",
    "/ACCW/",
    "/EXCH/",
    "/CHGS/",
    "/OCMT/",
    "/NRTX/",
    "/SVCL/",
    "/ID/",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Details {
    pub reference: Text,
    pub counterparty: Text,
    pub counterparty_account: Text,
    pub description: Text,
}

impl Details {
    pub fn read(lines: &[&str]) -> Self {
        // Structured details are wrapped in mid-word, and free text between words.
        // A space at the end of a line is padding, unless the line is full, with or without its tag.
        let unpadded = lines.iter().map(|line| {
            if matches!(line.chars().count(), 61 | 65) { line } else { line.trim_end() }
        });
        let joined: String = unpadded.collect();
        match joined.as_bytes() {
            [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'?', ..] => german(&joined[4..]),
            _ if DUTCH_KEYS.iter().any(|key| joined.starts_with(key)) => dutch(&joined),
            _ => Self { description: one_line(&lines.join(" ")), ..Self::default() },
        }
    }
}

/// `00GUTSCHRIFT?20EREF+INV-7?21SVWZ+Invoice 7?31DE89…?32NAME`
fn german(subfields: &str) -> Details {
    let (mut kind, mut purpose, mut name, mut account) = ("", String::new(), String::new(), "");
    for (number, value) in subfields.split('?').filter_map(|part| part.split_at_checked(2)) {
        match number.parse() {
            Ok(0_u8) => kind = value,
            Ok(20..=29 | 60..=63) => {
                purpose.push_str(value);
                // A subfield that stops short of its 27 places ends a word.
                if value.chars().count() < 27 {
                    purpose.push('\n');
                }
            }
            Ok(31) => account = value,
            Ok(32 | 33) => name.push_str(value),
            _ => {}
        }
    }
    let key = |key| value_of(&purpose, key, GERMAN_KEYS, "").unwrap_or_default();
    let references = ["EREF+", "KREF+"].map(|name| key(name).lines().next().unwrap_or_default());
    let description =
        [key("SVWZ+"), &purpose, kind].into_iter().find(|text| !text.trim().is_empty());
    Details {
        reference: first_reference(references),
        counterparty: one_line(&name),
        counterparty_account: one_line(account),
        description: one_line(description.unwrap_or_default()),
    }
}

/// `/EREF/INV-7//CNTP/NL91…/BIC/NAME///REMI/USTD//Invoice 7/`
fn dutch(text: &str) -> Details {
    let key = |key| value_of(text, key, DUTCH_KEYS, "/");
    let party: Vec<&str> = key("/CNTP/").unwrap_or_default().split('/').collect();
    let remittance = key("/REMI/").unwrap_or_default();
    let structured = remittance
        .strip_prefix("STRD/")
        .and_then(|rest| rest.split_once('/'))
        .map(|(_, reference)| reference);
    let references = [key("/EREF/"), structured, key("/CDTRREF/"), key("/PREF/")];
    Details {
        reference: first_reference(references.into_iter().flatten()),
        counterparty: one_line(key("/NAME/").or(party.get(2).copied()).unwrap_or_default()),
        counterparty_account: one_line(key("/IBAN/").unwrap_or(party[0])),
        description: one_line(
            structured.unwrap_or(remittance.trim_start_matches("USTD").trim_start_matches('/')),
        ),
    }
}

/// The text from `key` to the next of `keys`, without the `closer` that ends it.
fn value_of<'a>(text: &'a str, key: &str, keys: &[&str], closer: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(key)?;
    let starts_a_key =
        |at: &usize| keys.iter().any(|key| rest.as_bytes()[*at..].starts_with(key.as_bytes()));
    let value = rest[..(0..rest.len()).find(starts_a_key).unwrap_or(rest.len())].trim();
    Some(value.trim_end_matches(|letter| closer.contains(letter)))
}
