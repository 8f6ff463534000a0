//! When two references are the same.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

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
    identifies(reference).then(|| letters_and_digits(reference))
}

/// Whether it is a reference at all, and no placeholder.
#[inline]
pub fn identifies(reference: &str) -> bool {
    // No placeholder has such a digit, and most references do.
    reference.bytes().any(|byte| matches!(byte, b'1'..=b'9')) || {
        let plain = letters_and_digits(reference);
        !plain.bytes().all(|byte| byte == b'0') && !PLACEHOLDERS.contains(&plain.as_str())
    }
}

/// The words of `text`, in lower case and without accents.
pub fn plain_words(text: &str) -> Vec<Text> {
    if text.is_ascii() {
        let words = text
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        return words.map(|word| Text::from(word).to_ascii_lowercase()).collect();
    }
    let bare = text.nfkd().filter(|letter| !is_combining_mark(*letter));
    let bare: String = bare.flat_map(char::to_lowercase).collect();
    let words = bare.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(Text::from).collect()
}

/// Only the letters and digits of `text`, in lower case.
pub fn letters_and_digits(text: &str) -> Text {
    if text.is_ascii() {
        let kept = text.chars().filter(char::is_ascii_alphanumeric);
        return kept.map(|letter| letter.to_ascii_lowercase()).collect();
    }
    text.nfkc().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
