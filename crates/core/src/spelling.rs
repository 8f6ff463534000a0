//! Bytes for hashing, spelled out here so that no serializer's upgrade can change a stored hash.

use jiff::civil::Date;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::decimal::Decimal;

pub type Hash = [u8; 32];

/// A SHA-256 over values. Each value delimits itself, so `("ab", "c")` is not `("a", "bc")`.
#[derive(Clone, Debug)]
pub struct Spelling {
    hasher: Sha256,
    // One call to the hasher costs more than the few bytes of a value do.
    waiting: [u8; WAITING_BYTES],
    length: usize,
}

const WAITING_BYTES: usize = 256;
const MAX_VARINT_BYTES: usize = 10;

impl Default for Spelling {
    fn default() -> Self {
        Self { hasher: Sha256::new(), waiting: [0; WAITING_BYTES], length: 0 }
    }
}

impl Spelling {
    /// `purpose` names what is hashed and the version of its spelling.
    #[inline]
    pub fn new(purpose: &str) -> Self {
        let mut spelling = Self::default();
        spelling.text(purpose);
        spelling
    }

    /// A [`varint`].
    #[inline]
    pub fn number(&mut self, number: i64) -> &mut Self {
        if self.length > WAITING_BYTES - MAX_VARINT_BYTES {
            self.flush();
        }
        let mut length = self.length;
        varint(number, |byte| {
            self.waiting[length % WAITING_BYTES] = byte;
            length += 1;
        });
        self.length = length;
        self
    }

    /// The length, then the bytes.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as i64);
        if let Some(room) = self.waiting.get_mut(self.length..self.length + bytes.len()) {
            room.copy_from_slice(bytes);
            self.length += bytes.len();
        } else {
            self.flush();
            self.hasher.update(bytes);
        }
        self
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// The number YYYYMMDD.
    #[inline]
    pub fn date(&mut self, day: Date) -> &mut Self {
        let (year, month) = (i64::from(day.year()), i64::from(day.month()));
        self.number(year * 10_000 + month * 100 + i64::from(day.day()))
    }

    /// The high and low halves of the units, then the scale, with no trailing zeros.
    pub fn decimal(&mut self, decimal: Decimal) -> &mut Self {
        let (units, scale) = decimal.normalized();
        self.number((units >> 64) as i64).number(units as i64).number(scale.into())
    }

    /// A tag for the kind of each value, then its content. An object's fields go in order of name.
    pub fn json(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.number(0),
            Value::Bool(truth) => self.number(1 + i64::from(*truth)),
            Value::Number(number) => self.number(3).text(&number.to_string()),
            Value::String(text) => self.number(4).text(text),
            Value::Array(items) => {
                items.iter().fold(self.number(5).number(items.len() as i64), Self::json)
            }
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_key(|(name, _)| *name);
                self.number(6).number(fields.len() as i64);
                fields
                    .into_iter()
                    .fold(self, |spelling, (name, value)| spelling.text(name).json(value))
            }
        }
    }

    pub fn finish(&mut self) -> Hash {
        self.flush();
        self.hasher.finalize_reset().into()
    }

    /// The first half of the hash, for values that are stored once per entry.
    pub fn finish_short(&mut self) -> [u8; 16] {
        *self.finish().first_chunk().expect("a hash has 32 bytes")
    }

    fn flush(&mut self) {
        self.hasher.update(&self.waiting[..std::mem::take(&mut self.length)]);
    }
}

/// A zigzag varint: the sign in the lowest bit, then seven bits a byte, lowest first.
#[inline]
pub fn varint(number: i64, mut put: impl FnMut(u8)) {
    let mut rest = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while rest >= 0x80 {
        put(rest as u8 | 0x80);
        rest >>= 7;
    }
    put(rest as u8);
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

pub fn from_hex<const N: usize>(digits: &str) -> Option<[u8; N]> {
    let nibbles: Vec<u8> =
        digits.chars().map(|digit| Some(digit.to_digit(16)? as u8)).collect::<Option<_>>()?;
    (nibbles.len() == N * 2)
        .then(|| std::array::from_fn(|at| nibbles[at * 2] << 4 | nibbles[at * 2 + 1]))
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn json_is_spelled_by_value() {
        let hash =
            Spelling::default().json(&serde_json::json!({"b": [null, true], "a": 7})).finish();
        assert_eq!(
            hash,
            <Hash>::from(Sha256::digest(b"\x0c\x04\x02a\x06\x027\x02b\x0a\x04\x00\x04"))
        );
    }

    #[test]
    fn the_bytes_are_the_documented_ones() {
        let long = "x".repeat(600);
        let mut spelling = Spelling::new("v1");
        spelling.number(-1).number(300).date(date(2027, 1, 4)).decimal("1.50".parse().unwrap());
        spelling.text(&long).text("");
        let bytes =
            [b"\x04v1\x01\xd8\x04\xb0\xb0\xaa\x13\x00\x1e\x02\xb0\x09", long.as_bytes(), b"\x00"];
        assert_eq!(spelling.finish(), <Hash>::from(Sha256::digest(bytes.concat())));
    }
}
