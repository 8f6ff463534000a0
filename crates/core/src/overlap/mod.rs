//! Which lines of a statement a source already has.
//!
//! Identity is per line, never per file: overlap adds nothing, and true twins stay two.

mod pairing;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use jiff::SignedDuration;
use jiff::civil::Date;

use self::pairing::{Pairing, pair};
use crate::statement::{Line, StatedBalance, Statement};
use crate::text::Text;

/// What is remembered of a statement, apart from its lines.
#[derive(Clone, Debug)]
pub struct Cover {
    pub format: Text,
    pub number: Text,
    pub opening: Option<StatedBalance>,
    pub closing: Option<StatedBalance>,
    pub first_on: Date,
    pub last_on: Date,
}

/// The statements and lines of one bank account, to which the statements of one file are added.
#[derive(Debug, Default)]
pub struct Known<'a> {
    covers: Vec<Cover>,
    /// The covers from this index on are the file's own.
    first_of_file: Option<usize>,
    by_last_day: BTreeSet<(Date, usize)>,
    longest: SignedDuration,
    formats: HashSet<Text>,
    seen: HashSet<(Option<StatedBalance>, Option<StatedBalance>, Text)>,
    lines: BTreeMap<Date, Vec<KnownLine<'a>>>,
}

#[derive(Debug)]
struct KnownLine<'a> {
    line: &'a Line,
    /// The latest statement that is known to hold it.
    cover: Cell<usize>,
}

impl Cover {
    /// `None` for a statement with neither lines nor balances.
    pub fn of(statement: &Statement, format: &str) -> Option<Self> {
        let (first_on, last_on) = statement.days()?;
        let Statement { opening, closing, .. } = *statement;
        let (format, number) = (format.into(), statement.number.clone());
        Some(Self { format, number, opening, closing, first_on, last_on })
    }

    fn has_balances(&self) -> bool {
        self.opening.is_some() && self.closing.is_some()
    }

    /// The first and the last day may be cut off, so only the days between count.
    fn wholly_covers(&self, day: Date) -> bool {
        self.first_on < day && day < self.last_on
    }

    /// Whether a file in another format can have no further line on this day. A closing balance
    /// speaks for the whole of its day.
    fn has_the_last_word_on(&self, day: Date) -> bool {
        self.wholly_covers(day) || self.has_balances() && day == self.last_on
    }

    /// Whether this starts at the balance with which `earlier` ended.
    fn adjoins(&self, earlier: &Self) -> bool {
        let (Some(end), Some(start)) = (earlier.closing, self.opening) else { return false };
        end.amount_minor == start.amount_minor && end.on <= start.on
    }

    /// If one of two adjoining statements nets to nothing, they share an end, and the other may
    /// contain it instead of following it.
    fn shares_an_end_with(&self, other: &Self) -> bool {
        self.has_balances() && (self.opening == other.opening || self.closing == other.closing)
    }

    fn continues(&self, earlier: &Self) -> bool {
        self.adjoins(earlier) && !self.shares_an_end_with(earlier)
    }
}

impl<'a> Known<'a> {
    /// Takes a stored statement. Its lines are needed only if it shares a day with the file.
    pub fn remember(&mut self, cover: Cover, lines: impl IntoIterator<Item = &'a Line>) {
        let at = self.covers.len();
        for line in lines {
            self.lines
                .entry(line.booked_on)
                .or_default()
                .push(KnownLine { line, cover: Cell::new(at) });
        }
        self.by_last_day.insert((cover.last_on, at));
        self.longest = self.longest.max(cover.last_on.duration_since(cover.first_on));
        self.formats.insert(cover.format.clone());
        self.seen.insert((cover.opening, cover.closing, cover.number.clone()));
        self.covers.push(cover);
    }

    /// Takes a statement of the file and returns its new lines. The error says why it cannot be
    /// added to what is known.
    pub fn add(&mut self, cover: Cover, lines: &'a [Line]) -> Result<Vec<&'a Line>, String> {
        self.first_of_file.get_or_insert(self.covers.len());
        let unseen = !self.seen.contains(&(cover.opening, cover.closing, cover.number.clone()));
        let last = self.by_last_day.last().map(|(_, at)| &self.covers[*at]);
        let follows_on = last.is_none_or(|last| {
            let one_format = self.formats.iter().all(|format| *format == cover.format);
            unseen && one_format && cover.continues(last) && cover.first_on >= last.last_on
        });
        let new =
            if follows_on { lines.iter().collect() } else { self.compare(&cover, lines, unseen)? };
        self.remember(cover, new.iter().copied());
        Ok(new)
    }

    fn compare(
        &self,
        cover: &Cover,
        lines: &'a [Line],
        unseen: bool,
    ) -> Result<Vec<&'a Line>, String> {
        let ending = (cover.first_on, 0)..=(cover.last_on.saturating_add(self.longest), usize::MAX);
        let near: Vec<usize> = (self.by_last_day.range(ending).map(|(_, at)| *at))
            .filter(|at| self.covers[*at].first_on <= cover.last_on)
            .collect();
        let holder = |old: &KnownLine<'_>| &self.covers[old.cover.get()];
        let is_own = |at: usize| Some(at) >= self.first_of_file;
        let pair_apart_from = |disjoint: &HashSet<usize>| {
            // Only balances could show that one file gives a line twice. Without them, these are pages.
            let is_page = |at: usize| {
                is_own(at)
                    && !self
                        .covers
                        .get(at)
                        .is_some_and(|old| old.has_balances() && cover.has_balances())
            };
            let of_its_days =
                self.lines.range(cover.first_on..=cover.last_on).flat_map(|(_, lines)| lines);
            let rivals = of_its_days
                .filter(|old| !disjoint.contains(&old.cover.get()) && !is_page(old.cover.get()));
            pair(lines, rivals.collect(), |old| holder(old).format != cover.format)
        };
        let chained =
            |link| if unseen { self.chained_to(cover, &near, link) } else { HashSet::default() };
        let (surely, perhaps) = (chained(Cover::continues), chained(Cover::adjoins));
        let mut pairing = pair_apart_from(&surely);
        let lacks_some = pairing.absent.iter().any(|old| perhaps.contains(&old.cover.get()));
        let neither_contains_the_other = lacks_some && !pairing.is_an_end_of_another(cover, holder);
        let is_next_in_its_file = perhaps
            .difference(&surely)
            .any(|at| is_own(*at) && self.covers[*at].number != cover.number);
        if neither_contains_the_other || is_next_in_its_file {
            pairing = pair_apart_from(&perhaps);
        }

        if let Some(day) = pairing.contradicted_day(cover, holder) {
            return Err(format!(
                "it adds lines, but lacks or changes a line already imported for {day}"
            ));
        }
        let Pairing { new, found, .. } = pairing;
        for old in near.iter().map(|at| &self.covers[*at]).filter(|old| old.format != cover.format)
        {
            if let Some(line) = new.iter().find(|line| old.has_the_last_word_on(line.booked_on)) {
                let (at, day, format) = (line.file_line, line.booked_on, &old.format);
                return Err(format!(
                    "line {at} is not in the {format} file already imported for {day}"
                ));
            }
        }
        found.iter().for_each(|old| old.cover.set(self.covers.len()));
        Ok(new)
    }

    /// The covers that lead to `cover`, or on from it, by an unbroken run of balances. They cannot
    /// share a line with it, however alike two lines look.
    fn chained_to(
        &self,
        cover: &Cover,
        near: &[usize],
        follows: fn(&Cover, &Cover) -> bool,
    ) -> HashSet<usize> {
        let mut chained = HashSet::default();
        for backward in [true, false] {
            let mut ends = vec![cover];
            while let Some(end) = ends.pop() {
                for &at in near {
                    let other = &self.covers[at];
                    let adjoins = if backward { follows(end, other) } else { follows(other, end) };
                    if adjoins && chained.insert(at) {
                        ends.push(other);
                    }
                }
            }
        }
        chained
    }
}
