//! When two references are the same.

use unicode_normalization::UnicodeNormalization;

use crate::text::Text;

/// What banks and people write where there is no reference.
const PLACEHOLDERS: &[&str] =
    &["notprovided", "nonref", "noref", "notavailable", "none", "null", "na", "nan", "unknown"];

/// The reference without case, spaces or punctuation. `None` if nothing that identifies is left.
///
/// ```
/// use oncebook_core::reference::comparable;
///
/// assert_eq!(comparable("INV-2027 007"), comparable("inv2027007"));
/// assert_eq!(comparable("NOTPROVIDED"), None);
/// ```
pub fn comparable(reference: &str) -> Option<Text> {
    let plain = letters_and_digits(reference);
    let blank = plain.bytes().all(|byte| byte == b'0') || PLACEHOLDERS.contains(&plain.as_str());
    (!blank).then_some(plain)
}

/// Only the letters and digits of `text`, in lower case.
pub fn letters_and_digits(text: &str) -> Text {
    if text.is_ascii() {
        let kept = text.chars().filter(char::is_ascii_alphanumeric);
        return kept.map(|letter| letter.to_ascii_lowercase()).collect();
    }
    text.nfkc().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
