//! Finds references in free text.

use super::keys::{Key, MAX_LENGTH, PLAIN, shape};
use crate::reference::letters_and_digits;

/// A payment's text is far shorter; this bounds the work for any other.
const MAX_TEXT_BYTES: usize = 4096;

/// A text as its letters and digits, with the places where a reference in it may start and end.
#[derive(Debug, Default)]
pub(super) struct Scanner {
    plain: Vec<u8>,
    /// For each place in `plain`, and its end: how many digits come before.
    digits_before: Vec<u16>,
    /// Where a letter meets a digit, or anything else stands between two.
    breaks: Places,
    /// Those where something stands.
    gaps: Places,
    /// Those where that ends a word.
    spaces: Places,
    digits: Places,
}

/// A bit for each place in a text.
#[derive(Debug, Default)]
struct Places(Vec<u64>);

impl Places {
    #[inline]
    fn has(&self, at: usize) -> bool {
        self.0[at / 64] >> (at % 64) & 1 == 1
    }

    /// The 64 bits from `at` on.
    #[inline]
    fn window(&self, at: usize) -> u64 {
        ((u128::from(self.0[at / 64 + 1]) << 64 | u128::from(self.0[at / 64])) >> (at % 64)) as u64
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        (0..)
            .step_by(64)
            .zip(&self.0)
            .flat_map(|(first, word)| ones(*word).map(move |at| first + at))
    }
}

#[inline]
fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (word != 0).then_some(word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(at)
    })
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
        for places in [&mut self.breaks, &mut self.gaps, &mut self.spaces, &mut self.digits] {
            places.0.clear();
        }
        for text in texts {
            let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
            if text.is_ascii() {
                self.plain.extend_from_slice(text.as_bytes());
            } else {
                text.chars().for_each(|letter| self.push_letter(letter));
            }
            self.plain.push(b' ');
        }
        self.drop_gaps();
    }

    fn push_letter(&mut self, letter: char) {
        match letters_and_digits(letter.encode_utf8(&mut [0; 4])) {
            none if none.is_empty() => {
                self.plain.push(if letter.is_whitespace() || matches!(letter, ',' | ';') {
                    b' '
                } else {
                    b'-'
                })
            }
            plain => self.plain.extend(plain.bytes().take(4)),
        }
    }

    /// Notes where they were. It has no branch that depends on a byte, which would often be mispredicted.
    fn drop_gaps(&mut self) {
        self.digits_before.resize(self.plain.len() + 1, 0);
        let (mut length, mut count) = (0, 0);
        let (mut gaps, mut spaces, mut digits, mut digit_before) = (1_u64, 1_u64, 0_u64, 0);
        let mut end_word = |gaps: u64, spaces: u64, digits: u64| {
            self.breaks.0.push(gaps | digits ^ (digits << 1 | digit_before));
            self.gaps.0.push(gaps);
            self.spaces.0.push(spaces);
            self.digits.0.push(digits);
            digit_before = digits >> 63;
        };
        for at in 0..self.plain.len() {
            let (byte, bit) = (self.plain[at], length % 64);
            let kept = if byte.is_ascii() { PLAIN[usize::from(byte)] } else { byte };
            (self.plain[length], self.digits_before[length]) = (kept, count);
            gaps |= u64::from(kept == 0) << bit;
            spaces |= u64::from((byte == b' ') | (byte == b',') | (byte == b';')) << bit;
            digits |= u64::from(byte.is_ascii_digit()) << bit;
            count += u16::from(byte.is_ascii_digit());
            length += usize::from(kept != 0);
            if length % 64 < bit {
                end_word(gaps, spaces, digits);
                (gaps, spaces, digits) = (0, 0, 0);
            }
        }
        end_word(gaps, spaces, digits);
        end_word(0, 0, 0);
        self.plain.truncate(length);
    }

    #[inline]
    fn piece(&self, start: usize, end: usize) -> Piece {
        let plain = &self.plain[start..end];
        Piece {
            key: Key::of_plain(plain, self.digits(start, end)),
            shape: shape(plain),
            span: (start, end),
        }
    }

    #[inline]
    fn digits(&self, start: usize, end: usize) -> usize {
        (self.digits_before[end] - self.digits_before[start]).into()
    }

    /// The words that look like an identifier: neither an amount nor a date.
    pub fn tokens(&self) -> impl Iterator<Item = Piece> {
        let mut spaces = self.spaces.iter().peekable();
        let words = std::iter::from_fn(move || Some((spaces.next()?, *spaces.peek()?)));
        let is_one = |(start, end): &(usize, usize)| match (self.digits(*start, *end), end - start)
        {
            (_, length) if length > MAX_LENGTH => false,
            (digits, length) if digits < length => digits >= 3 && length >= 5,
            (_, 8) if self.plain[*start..].starts_with(b"20") => false,
            (_, length) => {
                length >= 6 && self.breaks.window(start + 1).trailing_zeros() as usize == length - 1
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
        for first in (0..self.plain.len()).step_by(64) {
            // A prefix of up to four letters, such as INV, may be glued to the word before it.
            let before_digits =
                (1..=4).fold(0, |all, ahead| all | self.digits.window(first + ahead));
            let starts = self.breaks.window(first) | before_digits & !self.digits.window(first);
            for start in ones(starts).map(|at| first + at) {
                let letters = self.digits.window(start).trailing_zeros();
                let with_a_digit = u64::MAX.checked_shl(letters + 1).unwrap_or(0);
                for length in ones(self.breaks.window(start) & lengths & with_a_digit) {
                    on_piece(self.piece(start, start + length));
                }
            }
        }
    }

    /// Whether a piece starts within a word, or is a part of a longer number such as a date.
    pub fn is_cut_out(&self, (start, end): (usize, usize)) -> bool {
        let splits_a_number = |at: usize| {
            self.gaps.has(at)
                && !self.spaces.has(at)
                && at > 0
                && self.digits(at - 1, (at + 1).min(self.plain.len())) == 2
        };
        !self.breaks.has(start) || splits_a_number(start) || splits_a_number(end)
    }

    pub fn text(&self, (start, end): (usize, usize)) -> String {
        String::from_utf8_lossy(&self.plain[start..end]).to_uppercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_found_wherever_it_stands_in_a_long_text() {
        let mut scanner = Scanner::default();
        for letters in 0..140 {
            scanner.read(&[
                &"ü".repeat(letters % 2),
                &format!("{} inv-12 345, x7", "a".repeat(letters)),
            ]);
            let mut found = Vec::new();
            scanner.pieces(1 << 8, |piece| found.push(piece));
            found.retain(|piece| {
                piece.key == Key::of("INV12345") && !scanner.is_cut_out(piece.span)
            });
            assert_eq!(found.len(), 1, "{letters}");
            assert_eq!(scanner.tokens().count(), 0, "{letters}");
        }
    }
}
