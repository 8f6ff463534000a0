//! One side's items, packed so that millions fit in little memory.

use std::ops::Range;

use foldhash::HashSet;
use jiff::civil::Date;

use super::keys::{self, Key};

/// One movement. Money in is positive on both sides, and empty text means that there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Item<'a> {
    pub on: Date,
    pub amount_minor: i64,
    pub reference: &'a str,
    pub counterparty: &'a str,
    pub description: &'a str,
}

#[derive(Clone, Debug, Default)]
pub struct Items {
    amounts: Vec<i64>,
    days: Vec<Date>,
    texts: Texts,
}

/// The texts of items whose figures are not known yet.
#[derive(Clone, Debug, Default)]
pub struct Texts {
    text: String,
    /// For each item, where it starts in `text`, and the lengths of its reference and counterparty.
    places: Vec<(u32, [u16; 2])>,
    /// Of each reference.
    keys: Vec<Key>,
    /// The forms that the references have, such as INV and six digits.
    pub(super) shapes: HashSet<Key>,
    last_shape: Key,
    pub(super) key_lengths: u64,
}

impl Texts {
    /// Offsets have 32 bits.
    pub const MAX_BYTES: usize = 4_000_000_000;

    /// Room that is not used costs nothing, and spares a copy.
    pub fn with_capacity(bytes: usize, items: usize) -> Self {
        Self {
            text: String::with_capacity(bytes),
            places: Vec::with_capacity(items),
            keys: Vec::with_capacity(items),
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// # Panics
    /// Beyond [`Texts::MAX_BYTES`].
    #[inline]
    pub fn push(&mut self, reference: &str, counterparty: &str, description: &str) {
        let [reference, counterparty] = [reference, counterparty]
            .map(|text| &text[..text.floor_char_boundary(u16::MAX.into())]);
        let start = u32::try_from(self.text.len()).expect("the texts are within their limit");
        self.places.push((start, [reference.len() as u16, counterparty.len() as u16]));
        self.text.push_str(reference);
        self.text.push_str(counterparty);
        self.text.push_str(description);
        let (key, shape, length) = keys::of_reference(reference);
        self.keys.push(key);
        if shape != self.last_shape && shape != Key::NONE {
            self.last_shape = shape;
            self.shapes.insert(shape);
            self.key_lengths |= 1 << length;
        }
    }

    #[inline]
    fn place(&self, at: u32) -> (Range<usize>, [u16; 2]) {
        let (start, lengths) = self.places[at as usize];
        let next = self.places.get(at as usize + 1);
        (start as usize..next.map_or(self.text.len(), |(next, _)| *next as usize), lengths)
    }

    /// Adds words to the last item's description.
    pub fn extend_last(&mut self, words: &str) {
        if !words.is_empty() && !self.places.is_empty() {
            self.text.extend([" ", words]);
        }
    }

    pub fn pop(&mut self) {
        self.keys.pop();
        self.text.truncate(self.places.pop().map_or(0, |(start, _)| start as usize));
    }
}

impl Items {
    /// # Panics
    /// Unless there is an amount and a date for each text.
    pub fn new(amounts: Vec<i64>, days: Vec<Date>, texts: Texts) -> Self {
        assert_eq!([amounts.len(), days.len()], [texts.places.len(); 2]);
        Self { amounts, days, texts }
    }

    pub fn push(
        &mut self,
        Item { on, amount_minor, reference, counterparty, description }: Item<'_>,
    ) {
        self.amounts.push(amount_minor);
        self.days.push(on);
        self.texts.push(reference, counterparty, description);
    }

    pub fn len(&self) -> usize {
        self.amounts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.amounts.is_empty()
    }

    #[inline]
    pub fn get(&self, at: u32) -> Item<'_> {
        let (span, [first, second]) = self.texts.place(at);
        let (reference, rest) = self.texts.text[span].split_at(first.into());
        let (counterparty, description) = rest.split_at(second.into());
        Item {
            on: self.on(at),
            amount_minor: self.amount_minor(at),
            reference,
            counterparty,
            description,
        }
    }

    #[inline]
    pub fn amount_minor(&self, at: u32) -> i64 {
        self.amounts[at as usize]
    }

    #[inline]
    pub fn on(&self, at: u32) -> Date {
        self.days[at as usize]
    }

    /// The first and the last day of some.
    pub fn days_of(&self, rows: &[u32]) -> Option<[Date; 2]> {
        // Numbers compare without a branch.
        let number = |at: &u32| {
            let day = self.on(*at);
            (i64::from(day.year()) << 16 | i64::from(day.month()) << 8 | i64::from(day.day())) << 32
                | i64::from(*at)
        };
        let ends = rows
            .iter()
            .map(number)
            .map(|day| [day; 2])
            .reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        ends.map(|ends| ends.map(|number| self.on(number as u32)))
    }

    /// Of its reference.
    #[inline]
    pub fn key(&self, at: u32) -> Key {
        self.texts.keys[at as usize]
    }

    /// For a side that counts money out as positive.
    pub fn reverse_signs(&mut self) {
        self.amounts.iter_mut().for_each(|amount_minor| *amount_minor = -*amount_minor);
    }

    /// A copy of some. Each column has a short loop of its own, so that its reads from memory overlap.
    pub fn select(&self, rows: &[u32]) -> Self {
        fn gather<T: Copy>(column: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|at| column[*at as usize]).collect()
        }
        let spans: Vec<_> = rows.iter().map(|at| self.texts.place(*at)).collect();
        let pieces: Vec<&str> =
            spans.iter().map(|(span, _)| &self.texts.text[span.clone()]).collect();
        let mut end = 0;
        let places = spans.iter().map(|(span, lengths)| {
            end += span.len() as u32;
            (end - span.len() as u32, *lengths)
        });
        let texts = Texts {
            places: places.collect(),
            text: pieces.concat(),
            keys: gather(&self.texts.keys, rows),
            shapes: self.texts.shapes.clone(),
            ..self.texts
        };
        Self { amounts: gather(&self.amounts, rows), days: gather(&self.days, rows), texts }
    }

    pub(super) fn texts(&self) -> &Texts {
        &self.texts
    }
}

impl<'a> FromIterator<Item<'a>> for Items {
    fn from_iter<I: IntoIterator<Item = Item<'a>>>(items: I) -> Self {
        let mut all = Self::default();
        items.into_iter().for_each(|item| all.push(item));
        all
    }
}
