//! Which lines of a statement a source already has.
//!
//! Identity is per line, never per file: overlap adds nothing, and true twins stay two.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use jiff::SignedDuration;
use jiff::civil::Date;
use smallvec::SmallVec;

use crate::reference::{comparable, letters_and_digits};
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

    /// Whether this starts where `earlier` ended. A shared opening or closing balance means that
    /// one of the two contains the other instead.
    fn continues(&self, earlier: &Self) -> bool {
        let (Some(end), Some(start)) = (earlier.closing, self.opening) else { return false };
        end.amount_minor == start.amount_minor
            && end.on <= start.on
            && earlier.opening != self.opening
            && earlier.closing != self.closing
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
        let mut disjoint = if unseen { self.chained_to(cover, &near) } else { HashSet::default() };
        // Only balances could show that one file gives a line twice. Without them, these are pages.
        let is_page = |at: &usize| {
            Some(*at) >= self.first_of_file
                && !(cover.has_balances() && self.covers[*at].has_balances())
        };
        disjoint.extend(near.iter().copied().filter(is_page));

        let of_its_days =
            self.lines.range(cover.first_on..=cover.last_on).flat_map(|(_, lines)| lines);
        let rivals: Vec<&KnownLine<'a>> =
            of_its_days.filter(|old| !disjoint.contains(&old.cover.get())).collect();
        let holder = |old: &KnownLine<'_>| &self.covers[old.cover.get()];
        let Pairing { new, found, absent } =
            pair(lines, rivals, |old| holder(old).format != cover.format);

        let dated_reference = |line: &Line| Some((line.booked_on, comparable(&line.reference)?));
        let new_references: HashSet<_> = new
            .iter()
            .take_while(|_| !absent.is_empty())
            .filter_map(|line| dated_reference(line))
            .collect();
        let contradicts = |old: &&&KnownLine<'_>| {
            let reissued = cover.opening.is_some() && holder(old).opening == cover.opening;
            let complete = !found.is_empty() || cover.has_balances();
            let restated =
                dated_reference(old.line).is_some_and(|key| new_references.contains(&key));
            reissued
                || complete && cover.wholly_covers(old.line.booked_on)
                || !found.is_empty() && restated
        };
        if let Some(old) = absent.iter().filter(|_| !new.is_empty()).find(contradicts) {
            let day = old.line.booked_on;
            return Err(format!(
                "it adds lines, but lacks or changes a line already imported for {day}"
            ));
        }
        for old in near.iter().map(|at| &self.covers[*at]).filter(|old| old.format != cover.format)
        {
            if let Some(line) = new.iter().find(|line| old.wholly_covers(line.booked_on)) {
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
    fn chained_to(&self, cover: &Cover, near: &[usize]) -> HashSet<usize> {
        let mut chained = HashSet::default();
        for backward in [true, false] {
            let mut ends = vec![cover];
            while let Some(end) = ends.pop() {
                for &at in near {
                    let other = &self.covers[at];
                    let adjoins =
                        if backward { end.continues(other) } else { other.continues(end) };
                    if adjoins && chained.insert(at) {
                        ends.push(other);
                    }
                }
            }
        }
        chained
    }
}

/// The fields by which lines of one day and amount are told apart, weightiest first. `None` is
/// unknown, and agrees with anything.
type Traits = [Option<Text>; 4];

fn traits(line: &Line) -> Traits {
    let words = |text: &str| Some(letters_and_digits(text)).filter(|words| !words.is_empty());
    let (reference, counterparty) = (comparable(&line.reference), words(&line.counterparty));
    [reference, counterparty, comparable(&line.bank_reference), words(&line.description)]
}

/// How one round of pairing treats a trait.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    /// Both have the same, or neither has one.
    Equal,
    /// Both have the same.
    Shared,
    OnlyOld,
    OnlyNew,
    Ignored,
}

/// From the surest to the loosest, and the choosier lines first. The reference and the counterparty
/// never disagree; the bank's id and the text only break ties.
const ROUNDS: [[Demand; 4]; 13] = {
    use Demand::{Equal, Ignored, OnlyNew, OnlyOld, Shared};
    [
        [Equal, Equal, Equal, Equal],
        [Equal, Equal, Equal, Ignored],
        [Equal, Equal, Ignored, Ignored],
        [Shared, OnlyOld, Ignored, Ignored],
        [Shared, OnlyNew, Ignored, Ignored],
        [OnlyOld, Equal, Ignored, Ignored],
        [OnlyNew, Equal, Ignored, Ignored],
        [OnlyOld, OnlyOld, Ignored, Ignored],
        [OnlyOld, OnlyNew, Ignored, Ignored],
        [OnlyNew, OnlyOld, Ignored, Ignored],
        [OnlyNew, OnlyNew, Ignored, Ignored],
        [Equal, OnlyOld, Ignored, Ignored],
        [Equal, OnlyNew, Ignored, Ignored],
    ]
};

struct Pairing<'k, 'a> {
    new: Vec<&'a Line>,
    found: Vec<&'k KnownLine<'a>>,
    absent: Vec<&'k KnownLine<'a>>,
}

/// Pairs a statement's lines with known ones of the same day and amount, one to one.
fn pair<'k, 'a>(
    lines: &'a [Line],
    known: Vec<&'k KnownLine<'a>>,
    in_other_format: impl Fn(&KnownLine<'_>) -> bool,
) -> Pairing<'k, 'a> {
    if known.is_empty() {
        return Pairing { new: lines.iter().collect(), found: Vec::new(), absent: known };
    }
    let mut new: Vec<_> = lines.iter().map(|line| (line, traits(line))).collect();
    let mut old: Vec<_> = known.into_iter().map(|old| (old, traits(old.line))).collect();
    let mut found = Vec::new();
    let mut round = |demands: [Demand; 4], eligible: &dyn Fn(&KnownLine<'_>) -> bool| {
        if new.is_empty() {
            return;
        }
        let mut waiting: HashMap<_, SmallVec<[usize; 1]>> = HashMap::default();
        for (at, (known, traits)) in
            old.iter().enumerate().rev().filter(|(_, (known, _))| eligible(known))
        {
            if let Some(key) = pairing_key(known.line, traits, demands, Demand::OnlyOld) {
                waiting.entry(key).or_default().push(at);
            }
        }
        let mut paired = vec![false; old.len()];
        new.retain(|(line, traits)| {
            let key = pairing_key(line, traits, demands, Demand::OnlyNew);
            let partner = key.and_then(|key| waiting.get_mut(&key)?.pop());
            partner.map(|partner| paired[partner] = true).is_none()
        });
        let mut paired = paired.into_iter();
        found.extend(old.extract_if(.., |_| paired.next() == Some(true)).map(|(old, _)| old));
    };
    for demands in ROUNDS {
        round(demands, &|_| true);
    }
    // Two formats give one payment different references and names, so those prove nothing.
    round([Demand::Ignored; 4], &in_other_format);
    Pairing {
        new: new.into_iter().map(|(line, _)| line).collect(),
        found,
        absent: old.into_iter().map(|(old, _)| old).collect(),
    }
}

/// `None` if the line takes no part in the round. `only_its_side` is `OnlyOld` or `OnlyNew`.
fn pairing_key(
    line: &Line,
    traits: &Traits,
    demands: [Demand; 4],
    only_its_side: Demand,
) -> Option<(Date, i64, Traits)> {
    let mut compared = Traits::default();
    for ((demand, value), compared) in demands.into_iter().zip(traits).zip(&mut compared) {
        match demand {
            Demand::Equal => compared.clone_from(value),
            Demand::Shared => *compared = Some(value.clone()?),
            Demand::OnlyOld | Demand::OnlyNew if value.is_some() != (demand == only_its_side) => {
                return None;
            }
            _ => {}
        }
    }
    Some((line.booked_on, line.amount_minor, compared))
}
