//! Which revision of a key holds. That follows from what each edition states and when it was known,
//! so the order in which editions arrive cannot matter.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use roaring::RoaringBitmap;

use crate::refusal::{Code, Refusal};
use crate::text::quoted;
use crate::wire::{parse_date, parse_instant};

/// One file, as it was known at one time.
#[derive(Clone, Debug)]
pub struct Edition {
    pub id: i64,
    pub known_at: Timestamp,
    /// A key that it lacks is retracted.
    pub is_snapshot: bool,
    /// The revisions that its rows say, whether it added them or repeats them.
    pub stated: RoaringBitmap,
}

/// For each revision, how near the nearest edition is that states it.
#[derive(Debug, Default)]
pub struct Precedence(Vec<u32>);

/// A day, or an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Day(Date),
    Instant(Timestamp),
}

impl Edition {
    /// Of two that were known at once, the later to arrive is the later.
    pub fn rank(&self) -> (Timestamp, i64) {
        (self.known_at, self.id)
    }
}

impl Precedence {
    /// `editions` has the nearest first. None counts beyond a snapshot.
    pub fn of<'a>(editions: impl IntoIterator<Item = &'a Edition>) -> Self {
        let (mut ranks, mut seen) = (Vec::new(), RoaringBitmap::new());
        for (edition, rank) in editions.into_iter().zip((1..=u32::MAX).rev()) {
            let unseen = &edition.stated - &seen;
            ranks.resize(ranks.len().max(unseen.max().map_or(0, |last| last as usize + 1)), 0);
            unseen.iter().for_each(|id| ranks[id as usize] = rank);
            seen |= unseen;
            if edition.is_snapshot {
                break;
            }
        }
        Self(ranks)
    }

    /// Zero for a revision that no edition states. Of a key's revisions, the highest holds.
    #[inline]
    pub fn rank(&self, id: u32) -> u32 {
        self.0.get(id as usize).copied().unwrap_or(0)
    }

    #[inline]
    pub fn holder<'r, R>(&self, revisions: &'r [R], id: impl Fn(&R) -> u32) -> Option<&'r R> {
        let rank = |revision: &&R| self.rank(id(revision));
        revisions.iter().max_by_key(rank).filter(|revision| rank(revision) > 0)
    }
}

impl FromStr for When {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        parse_date(text).map(Self::Day).or(parse_instant(text).map(Self::Instant)).map_err(|_| {
            let remedy = "write it as 2027-01-31 or 2027-01-31T09:00:00Z";
            Code::Invalid.because(format!("{} is no date or instant; {remedy}", quoted(text)))
        })
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day(day) => day.fmt(f),
            Self::Instant(instant) => instant.fmt(f),
        }
    }
}

crate::serde_as_text!(
    When,
    "a date such as \"2027-01-31\", or an instant",
    "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
);
