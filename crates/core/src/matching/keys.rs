//! References as numbers, and finding them in free text.

use crate::reference::{identifies, letters_and_digits};

/// A reference without case, spaces or punctuation, as a hash. Its two lowest bits say what sort it is.
///
/// Books store these, so the hash is spelled out here and must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    None,
    /// Such as RENT, which many payments may share.
    Word,
    /// Such as 1001, which a text may hold by chance.
    ShortCode,
    Code,
}

/// The longest reference that is looked for in text.
const MAX_LENGTH: usize = 63;
/// A payment's text is far shorter; this bounds the work for any other.
const MAX_TEXT_BYTES: usize = 4096;

/// Each ASCII letter in lower case, each digit, and zero for the rest.
const PLAIN: [u8; 256] = {
    let (mut plain, mut byte) = ([0; 256], 0_u8);
    while byte < 128 {
        plain[byte as usize] =
            if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { 0 };
        byte += 1;
    }
    plain
};

impl Key {
    pub const NONE: Self = Self(0);

    pub fn of(reference: &str) -> Self {
        of_reference(reference).0
    }

    pub(super) fn sort(self) -> Sort {
        [Sort::None, Sort::Word, Sort::ShortCode, Sort::Code][(self.0 & 3) as usize]
    }

    /// `plain` has only letters and digits, in lower case.
    #[inline]
    fn of_plain(plain: &[u8], digits: usize) -> Self {
        let sort = match (digits, plain.len()) {
            (0, _) => Sort::Word,
            (_, 6..) => Sort::Code,
            (_, length @ 4..) if digits < length => Sort::Code,
            _ => Sort::ShortCode,
        };
        Self(hash(plain) << 2 | sort as u64)
    }
}

#[inline]
fn hash(bytes: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    let (words, rest) = bytes.as_chunks::<8>();
    let state = words
        .iter()
        .fold(0x243f_6a88_85a3_08d3, |state, word| mix(state, u64::from_le_bytes(*word)));
    let last = match bytes.last_chunk::<8>() {
        Some(last) => u64::from_le_bytes(*last),
        None => rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    mix(mix(state, last), bytes.len() as u64)
}

/// The letters that a code starts with, and its length.
#[inline]
fn shape(plain: &[u8]) -> Key {
    let letters = plain.iter().take(8).take_while(|byte| !byte.is_ascii_digit());
    let prefix = letters.fold(0, |word: u64, byte| word << 7 ^ u64::from(*byte));
    Key(prefix << 8 | (plain.len() as u64) << 1 | 1)
}

/// Whether a shape has letters, so that text which fits it can hardly be anything else.
pub(super) fn is_telling(shape: Key) -> bool {
    shape.0 >> 8 > 0x7f
}

/// Its key and, if it can be looked for in text, its shape and its length.
#[inline]
pub(super) fn of_reference(reference: &str) -> (Key, Key, usize) {
    let of_plain = |plain: &[u8], digits| match Key::of_plain(plain, digits) {
        key if key.sort() == Sort::None || plain.len() > MAX_LENGTH || digits == 0 => {
            (key, Key::NONE, 0)
        }
        key => (key, shape(plain), plain.len()),
    };
    if reference.is_empty() || !identifies(reference) {
        return (Key::NONE, Key::NONE, 0);
    }
    if reference.len() > MAX_LENGTH || !reference.is_ascii() {
        let plain = letters_and_digits(reference);
        return of_plain(plain.as_bytes(), count_digits(plain.as_bytes()));
    }
    let (mut plain, mut length, mut digits) = ([0; MAX_LENGTH + 1], 0, 0);
    for byte in reference.bytes().map(|byte| PLAIN[usize::from(byte)]) {
        plain[length & MAX_LENGTH] = byte;
        length += usize::from(byte != 0);
        digits += usize::from(byte.is_ascii_digit());
    }
    of_plain(&plain[..length], digits)
}

fn count_digits(plain: &[u8]) -> usize {
    plain.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// A text as its letters and digits, with the places where a reference in it may start and end.
#[derive(Debug, Default)]
pub(super) struct Scanner {
    plain: Vec<u8>,
    /// For each place in `plain`, and its end: how many digits come before, and what stands between.
    marks: Vec<(u16, Break)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Break {
    None,
    /// A letter meets a digit.
    Change,
    Punctuation,
    Space,
}

/// A piece of the scanned text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub key: Key,
    pub shape: Key,
    pub span: (usize, usize),
}

impl Scanner {
    pub fn read(&mut self, texts: &[&str]) {
        self.plain.clear();
        self.marks.clear();
        let (mut digits, mut pending) = (0, Break::Space);
        for text in texts {
            let mut take = |byte: u8, is_plain: bool| {
                if !is_plain {
                    return pending = pending.max(if matches!(byte, b' ' | b',' | b';') {
                        Break::Space
                    } else {
                        Break::Punctuation
                    });
                }
                let changes = self
                    .plain
                    .last()
                    .is_some_and(|last| last.is_ascii_digit() != byte.is_ascii_digit());
                self.marks
                    .push((digits, pending.max(if changes { Break::Change } else { Break::None })));
                self.plain.push(byte);
                (digits, pending) = (digits + u16::from(byte.is_ascii_digit()), Break::None);
            };
            let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
            if text.is_ascii() {
                text.bytes()
                    .for_each(|byte| take(byte.to_ascii_lowercase(), byte.is_ascii_alphanumeric()));
            } else {
                for letter in text.chars() {
                    match letters_and_digits(letter.encode_utf8(&mut [0; 4])) {
                        none if none.is_empty() => {
                            take(if letter.is_whitespace() { b' ' } else { letter as u8 }, false)
                        }
                        plain => plain.bytes().take(4).for_each(|byte| take(byte, true)),
                    }
                }
            }
            pending = Break::Space;
        }
        self.marks.push((digits, Break::Space));
    }

    fn piece(&self, start: usize, end: usize) -> Piece {
        let plain = &self.plain[start..end];
        Piece {
            key: Key::of_plain(plain, self.digits(start, end)),
            shape: shape(plain),
            span: (start, end),
        }
    }

    fn digits(&self, start: usize, end: usize) -> usize {
        (self.marks[end].0 - self.marks[start].0).into()
    }

    /// The words that look like an identifier: neither an amount nor a date.
    pub fn tokens(&self) -> impl Iterator<Item = Piece> {
        let mut spaces =
            (0..self.marks.len()).filter(|at| self.marks[*at].1 == Break::Space).peekable();
        let words = std::iter::from_fn(move || Some((spaces.next()?, *spaces.peek()?)));
        let is_one = |(start, end): &(usize, usize)| match (self.digits(*start, *end), end - start)
        {
            (_, length) if length > MAX_LENGTH => false,
            (digits, length) if digits < length => digits >= 3 && length >= 5,
            (_, 8) if self.plain[*start..].starts_with(b"20") => false,
            (_, length) => {
                length >= 6
                    && self.marks[start + 1..*end]
                        .iter()
                        .all(|(_, between)| *between == Break::None)
            }
        };
        words.filter(is_one).map(|(start, end)| self.piece(start, end))
    }

    /// The digits of a reference that starts with letters, which is all that some payers write.
    pub fn bare_number(&self) -> Option<Piece> {
        let (start, end) = (self.plain.iter().position(u8::is_ascii_digit)?, self.plain.len());
        (start > 0
            && self.digits(start, end) == end - start
            && (6..=MAX_LENGTH).contains(&(end - start)))
        .then(|| self.piece(start, end))
    }

    /// Every piece with a digit and one of `lengths` that splits no number and ends no word early.
    pub fn pieces(&self, lengths: u64, mut on_piece: impl FnMut(Piece)) {
        /// A prefix such as INV may be glued to the word before it.
        const MAX_GLUED: usize = 4;
        for start in 0..self.plain.len() {
            let is_a_prefix = || {
                !self.plain[start].is_ascii_digit()
                    && self.digits(start, (start + MAX_GLUED + 1).min(self.plain.len())) > 0
            };
            if self.marks[start].1 == Break::None && !is_a_prefix() {
                continue;
            }
            let mut lengths = lengths;
            while lengths != 0 {
                let end = start + lengths.trailing_zeros() as usize;
                lengths &= lengths - 1;
                match self.marks.get(end) {
                    None => break,
                    Some((_, Break::None)) => {}
                    Some(_) if self.digits(start, end) == 0 => {}
                    Some(_) => on_piece(self.piece(start, end)),
                }
            }
        }
    }

    /// Whether a piece starts within a word, or is a part of a longer number such as a date.
    pub fn is_cut_out(&self, (start, end): (usize, usize)) -> bool {
        let splits_a_number = |at: usize| {
            self.marks[at].1 == Break::Punctuation
                && at > 0
                && self.digits(at - 1, (at + 1).min(self.plain.len())) == 2
        };
        self.marks[start].1 == Break::None || splits_a_number(start) || splits_a_number(end)
    }

    pub fn text(&self, (start, end): (usize, usize)) -> String {
        String::from_utf8_lossy(&self.plain[start..end]).to_uppercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_pinned_and_ignores_case_and_spacing() {
        assert_eq!(
            [Key::of("INV-2027 007"), Key::of("ＩＮＶ２０２７００７")],
            [Key(5_051_150_191_797_399_027); 2]
        );
        assert_eq!(
            ["NOTPROVIDED", "Rent", "1001", "A-100"].map(|text| Key::of(text).sort()),
            [Sort::None, Sort::Word, Sort::ShortCode, Sort::Code]
        );
    }
}
