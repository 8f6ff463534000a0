//! References as numbers.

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
pub(super) const MAX_LENGTH: usize = 63;

/// Each ASCII letter in lower case, each digit, and zero for the rest.
pub(super) const PLAIN: [u8; 256] = {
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
    pub(super) fn of_plain(plain: &[u8], digits: usize) -> Self {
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
pub(super) fn shape(plain: &[u8]) -> Key {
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
    // The letters gather in a register: stored one by one, they would be slow to load as words.
    let (mut words, mut word, mut length, mut digits) = ([[0; 8]; 8], 0_u64, 0, 0);
    for byte in reference.bytes().map(|byte| PLAIN[usize::from(byte)]).filter(|byte| *byte != 0) {
        word |= u64::from(byte) << (length % 8 * 8);
        (length, digits) = (length + 1, digits + usize::from(byte.is_ascii_digit()));
        if length % 8 == 0 {
            words[(length - 1) / 8 % 8] = std::mem::take(&mut word).to_le_bytes();
        }
    }
    words[length / 8 % 8] = word.to_le_bytes();
    of_plain(&words.as_flattened()[..length], digits)
}

fn count_digits(plain: &[u8]) -> usize {
    plain.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// Rules out most keys that were never put in, and is small enough for the processor's cache.
pub(super) struct Sieve(Vec<u64>);

impl Sieve {
    pub fn of(keys: impl Iterator<Item = Key>, at_most: usize) -> Self {
        let mut sieve = Self(vec![0; (at_most / 4).next_power_of_two()]);
        for key in keys {
            let (word, bits) = sieve.place(key);
            sieve.0[word] |= bits;
        }
        sieve
    }

    #[inline]
    pub fn may_have(&self, key: Key) -> bool {
        let (word, bits) = self.place(key);
        self.0[word] & bits == bits
    }

    #[inline]
    fn place(&self, Key(key): Key) -> (usize, u64) {
        ((key >> 14) as usize & (self.0.len() - 1), 1 << (key >> 2 & 63) | 1 << (key >> 8 & 63))
    }
}

/// For each key that two sorted lists share, what each has of it.
#[inline]
pub(super) fn in_both<T>(
    [mut left, mut right]: [&[T]; 2],
    key: impl Fn(&T) -> Key,
) -> impl Iterator<Item = [&[T]; 2]> {
    std::iter::from_fn(move || {
        loop {
            let (ours, theirs) = (key(left.first()?), key(right.first()?));
            if ours == theirs {
                let run =
                    |side: &[T]| 1 + side[1..].iter().take_while(|item| key(item) == ours).count();
                return Some([left.split_off(..run(left))?, right.split_off(..run(right))?]);
            }
            (left, right) =
                (&left[usize::from(ours < theirs)..], &right[usize::from(theirs < ours)..]);
        }
    })
}

/// Sorts what is ordered by a key first. Keys are hashes, so their top bits deal the items into
/// even piles, which is several times as fast as comparing them.
pub(super) fn sorted<T: Copy + Ord>(
    items: impl Iterator<Item = T> + Clone,
    key: impl Fn(&T) -> Key,
) -> Vec<T> {
    const PILES: usize = 1 << 11;
    fn deal<T: Copy>(
        items: impl Iterator<Item = T> + Clone,
        into: &mut Vec<T>,
        pile: impl Fn(&T) -> usize,
    ) -> [u32; PILES] {
        let (mut next, mut total) = ([0; PILES], 0);
        items.clone().for_each(|item| next[pile(&item) % PILES] += 1);
        next.iter_mut().for_each(|place| total += std::mem::replace(place, total));
        into.clear();
        items.clone().take(1).for_each(|any| into.resize(total as usize, any));
        items.for_each(|item| {
            let place = &mut next[pile(&item) % PILES];
            into[*place as usize] = item;
            *place += 1;
        });
        next
    }
    let (mut all, mut dealt, mut start) = (Vec::new(), Vec::new(), 0);
    let top = |item: &T| (key(item).0 >> 42) as usize;
    for end in deal(items, &mut all, |item| top(item) / PILES) {
        let pile = &mut all[std::mem::replace(&mut start, end as usize)..end as usize];
        if pile.len() < 40 {
            pile.sort_unstable();
            continue;
        }
        deal(pile.iter().copied(), &mut dealt, top);
        pile.copy_from_slice(&dealt);
        pile.chunk_by_mut(|a, b| top(a) == top(b)).for_each(<[T]>::sort_unstable);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dealing_sorts_any_number_of_items_with_any_share_of_equal_keys() {
        for (count, kinds) in [(0, 1), (500, 400), (200_000, 150_000), (5000, 3)] {
            let items = (0..count).map(|at: u32| (Key::of(&format!("R{}", at * 7 % kinds)), !at));
            let mut compared: Vec<_> = items.clone().collect();
            compared.sort_unstable();
            assert!(sorted(items, |(key, _)| *key) == compared, "{count}");
        }
    }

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
