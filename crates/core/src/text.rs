//! Limits on the text that users give, so that both stores accept exactly the same values.

use compact_str::CompactString;

use crate::refusal::{Code, Refusal};

/// Short text is kept inline, which spares the posting path an allocation per field.
pub type Text = CompactString;

pub const MAX_NAME_BYTES: usize = 255;
pub const MAX_PROSE_BYTES: usize = 4096;

/// Checks a name, which must also look different from every other.
pub fn check_name(what: &str, name: &str) -> Result<(), Refusal> {
    check_line(what, name)?;
    if name.trim().len() < name.len() {
        return Err(Code::Invalid
            .because(format!("{what} {} has a space at one end; remove it", quoted(name))));
    }
    Ok(())
}

/// Checks a name that also stands in a variable's name, in SQL or between braces.
pub fn check_word(what: &str, word: &str) -> Result<(), Refusal> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if (1..=63).contains(&word.len()) && word.bytes().all(is_plain) {
        return Ok(());
    }
    // It is not repeated, since it may be an address with a password in it.
    Err(Code::Invalid
        .because(format!("{what} is a word of up to 63 small letters, digits and underscores")))
}

/// Checks a key: one short line that is not empty.
pub fn check_line(what: &str, name: &str) -> Result<(), Refusal> {
    if name.is_empty() {
        return Err(Code::Invalid.because(format!("{what} is empty; give it a value")));
    }
    check_prose(what, name, MAX_NAME_BYTES)?;
    if name.bytes().any(|byte| byte.is_ascii_control()) {
        let detail = format!("{what} {} holds a control character; remove it", quoted(name));
        return Err(Code::Invalid.because(detail));
    }
    Ok(())
}

/// Checks free text, which may be empty or span lines.
pub fn check_prose(what: &str, text: &str, max_bytes: usize) -> Result<(), Refusal> {
    if text.len() > max_bytes {
        let detail = format!("{what} has {} bytes; shorten it to {max_bytes}", text.len());
        return Err(Code::TooLarge.because(detail));
    }
    // PostgreSQL cannot store it.
    if text.as_bytes().contains(&0) {
        return Err(Code::Invalid.because(format!("{what} holds a NUL character; remove it")));
    }
    Ok(())
}

/// A user's text for a message: quoted, escaped and cut short.
pub fn quoted(text: &str) -> String {
    const SHOWN_CHARS: usize = 80;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// Checks a reason or a note, which is kept for the record.
pub fn check_reason(text: &str) -> Result<(), Refusal> {
    if text.trim().is_empty() {
        return Err(
            Code::Invalid.because("a reason or a note cannot be empty; say why, for the record")
        );
    }
    check_prose("a reason or a note", text, MAX_PROSE_BYTES)
}
