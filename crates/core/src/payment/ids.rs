//! The ids that go to a bank. A payment's fits the 15 characters that a NACHA return echoes.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id {
    pub kind: IdKind,
    /// Twenty bits of the book's epoch, so that a restored book gives out no id twice.
    pub mark: u32,
    /// The payment's number, or else the run's.
    pub number: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdKind {
    EndToEnd,
    Batch,
    Message,
}

const LETTERS: [(IdKind, u8); 3] =
    [(IdKind::EndToEnd, b'P'), (IdKind::Batch, b'B'), (IdKind::Message, b'M')];
const CHARS: usize = 15;

impl Id {
    pub const MAX_NUMBER: i64 = 999_999_999;

    /// Those that stand in a text as words of their own.
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        text.split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| word.len() == CHARS)
            .filter_map(|word| {
                let (kind, _) = LETTERS
                    .iter()
                    .find(|(_, letter)| *letter == word.as_bytes()[0].to_ascii_uppercase())?;
                Some(Self {
                    kind: *kind,
                    mark: u32::from_str_radix(&word[1..6], 16).ok()?,
                    number: word[6..].parse().ok()?,
                })
            })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{:05X}{:09}",
            char::from(LETTERS[self.kind as usize].1),
            self.mark,
            self.number
        )
    }
}
