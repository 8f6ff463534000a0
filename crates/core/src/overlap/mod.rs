//! Which lines of a statement a source already has, and which stored lines it replaces.
//!
//! Identity is per line, never per file: overlap adds nothing, and true twins stay two.

mod cover;
mod editions;
mod pairing;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use jiff::SignedDuration;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::cover::Cover;
use self::editions::Edition;
pub use self::editions::Editions;
use self::pairing::{Pairing, pair};
use crate::statement::{Format, Line, StatedBalance};
use crate::text::Text;

/// The statements and lines of one bank account, to which the statements of files are added.
#[derive(Debug, Default)]
pub struct Known<'a> {
    editions: Editions,
    by_last_day: BTreeSet<(Date, usize)>,
    longest: SignedDuration,
    formats: HashSet<Format>,
    seen: HashSet<(Option<StatedBalance>, Option<StatedBalance>, Text)>,
    lines: BTreeMap<Date, Vec<KnownLine<'a>>>,
    /// Whether the last statement of this file found no line on its days that it could share.
    had_no_rivals: Cell<bool>,
}

#[derive(Debug)]
struct KnownLine<'a> {
    line: &'a Line,
    /// The latest statement that is known to hold it.
    cover: Cell<usize>,
    is_dropped: Cell<bool>,
}

/// What to do with a statement that contradicts the known lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    #[default]
    Refuse,
    /// Take its word, and drop the lines that it contradicts.
    Overrule,
    /// Add its new lines, and drop none.
    Keep,
}

/// Why a statement cannot be added to what is known.
#[derive(Debug)]
pub struct Contradiction {
    pub day: Date,
    pub cause: String,
}

#[derive(Debug, Default)]
pub struct Change<'a> {
    /// Lines of the statement.
    pub added: Vec<&'a Line>,
    /// Known lines.
    pub dropped: Vec<&'a Line>,
}

impl<'a> Known<'a> {
    /// Comes before the statements of each file, stored or new.
    pub fn next_file(&mut self) {
        self.editions.next_file();
        self.had_no_rivals.set(false);
    }

    /// Takes a stored statement. Its lines are needed only if it shares a day with the new ones.
    pub fn remember(&mut self, cover: Cover, lines: impl IntoIterator<Item = &'a Line>) {
        self.keep(self.editions.classify(&cover), cover, lines);
    }

    /// Takes a new statement. After an error, nothing has changed.
    pub fn add(
        &mut self,
        cover: Cover,
        lines: &'a [Line],
        stance: Stance,
    ) -> Result<Change<'a>, Contradiction> {
        let edition = self.editions.classify(&cover);
        let unseen = !self.seen.contains(&(cover.opening, cover.closing, cover.number.clone()));
        let last = self.by_last_day.last().map(|(_, at)| &self.editions.covers()[*at]);
        let follows_on = last.is_none_or(|last| {
            let one_format = self.formats.iter().all(|format| *format == cover.format);
            unseen && one_format && cover.continues(last) && cover.first_on >= last.last_on
        });
        let is_next_page = self.had_no_rivals.take()
            && unseen
            && self.editions.covers().last().is_some_and(|page| {
                cover.continues(page)
                    && (cover.first_on, cover.last_on) == (page.first_on, page.last_on)
            });
        self.had_no_rivals.set(is_next_page);
        let may_share_a_day = edition == Edition::First && cover.has_balances() && !is_next_page;
        let end_days = [cover.first_on, cover.last_on].into_iter().filter(|_| may_share_a_day);
        let mut doubtful = end_days.clone().filter(|_| unseen && stance == Stance::Refuse);
        if let Some(day) = doubtful.find(|day| self.may_repeat_the_day(&cover, lines, *day)) {
            let cause = format!(
                "its lines of {day} net to nothing and equal those already imported, so they may be the same; a release takes them for the same, and with --keep-stored for further ones"
            );
            return Err(Contradiction { day, cause });
        }
        let mut change = match edition {
            Edition::Spent => Change::default(),
            Edition::Reissue(old) => self.reissue(&cover, lines, old, stance)?,
            Edition::First if follows_on || is_next_page => {
                Change { added: lines.iter().collect(), dropped: Vec::new() }
            }
            Edition::First => self.compare(&cover, lines, unseen, stance)?,
        };
        for day in end_days {
            let of_the_day = change.added.iter().copied().filter(|line| line.booked_on == day);
            if self.has_the_whole_day(day, of_the_day.clone())
                && (stance == Stance::Overrule || has_references(of_the_day))
            {
                change.added.retain(|line| line.booked_on != day);
            }
        }
        self.keep(edition, cover, change.added.iter().copied());
        Ok(change)
    }

    /// Balances cannot show that two statements share a day that nets to nothing, as every day of
    /// a swept account does. The very same lines do, if they have references.
    fn has_the_whole_day(&self, day: Date, lines: impl Iterator<Item = &'a Line> + Clone) -> bool {
        let known = self.lines.get(&day).map_or(&[][..], Vec::as_slice);
        !known.is_empty()
            && known.len() == lines.clone().count()
            && lines.clone().map(|line| i128::from(line.amount_minor)).sum::<i128>() == 0
            && known.iter().all(|old| !old.is_dropped.get())
            && in_order(known.iter().map(|old| old.line))
                .zip(in_order(lines))
                .all(|(old, new)| old == new)
    }

    /// Whether the balances say that a day's lines are new, while nothing tells them from the known ones.
    fn may_repeat_the_day(&self, cover: &Cover, lines: &'a [Line], day: Date) -> bool {
        let of_the_day = lines.iter().filter(|line| line.booked_on == day);
        self.has_the_whole_day(day, of_the_day.clone()) && !has_references(of_the_day) && {
            let holder = &self.editions.covers()[self.holder(&self.lines[&day][0])];
            cover.continues(holder) || holder.continues(cover)
        }
    }

    fn keep(&mut self, edition: Edition, cover: Cover, lines: impl IntoIterator<Item = &'a Line>) {
        let at = self.editions.covers().len();
        for line in lines {
            let known = KnownLine { line, cover: Cell::new(at), is_dropped: Cell::new(false) };
            self.lines.entry(line.booked_on).or_default().push(known);
        }
        if let Edition::Reissue(old) = edition {
            self.by_last_day.remove(&(self.editions.covers()[old].last_on, old));
        }
        if edition != Edition::Spent {
            self.by_last_day.insert((cover.last_on, at));
            self.longest = self.longest.max(cover.last_on.duration_since(cover.first_on));
            self.formats.insert(cover.format);
            self.seen.insert((cover.opening, cover.closing, cover.number.clone()));
        }
        self.editions.push_as(edition, cover);
    }

    fn holder(&self, old: &KnownLine<'_>) -> usize {
        self.editions.latest(old.cover.get())
    }

    /// The statements that share a day with `cover`.
    fn near(&self, cover: &Cover) -> Vec<usize> {
        let ending = (cover.first_on, 0)..=(cover.last_on.saturating_add(self.longest), usize::MAX);
        let ending = self.by_last_day.range(ending).map(|(_, at)| *at);
        ending.filter(|at| self.editions.covers()[*at].first_on <= cover.last_on).collect()
    }

    /// Pairs `lines` with the known lines of `days`, except those of the statements in `disjoint`.
    fn pair_apart_from(
        &self,
        (cover, lines): (&Cover, &'a [Line]),
        (first_on, last_on): (Date, Date),
        disjoint: &HashSet<usize>,
    ) -> Pairing<'_, 'a> {
        let covers = self.editions.covers();
        // Only balances could show that one file gives a line twice. Without them, these are pages.
        let is_page = |at: usize| {
            self.editions.is_of_this_file(at)
                && !(covers[at].has_balances() && cover.has_balances())
        };
        let rivals =
            self.lines.range(first_on..=last_on).flat_map(|(_, lines)| lines).filter(|old| {
                let holder = self.holder(old);
                !old.is_dropped.get() && !disjoint.contains(&holder) && !is_page(holder)
            });
        pair((lines, cover.format), rivals.collect(), |old| {
            covers[self.holder(old)].format != cover.format
        })
    }

    fn compare(
        &self,
        cover: &Cover,
        lines: &'a [Line],
        unseen: bool,
        stance: Stance,
    ) -> Result<Change<'a>, Contradiction> {
        let (covers, near) = (self.editions.covers(), self.near(cover));
        let pair_apart_from = |disjoint| {
            self.pair_apart_from((cover, lines), (cover.first_on, cover.last_on), disjoint)
        };
        let chained =
            |link| if unseen { self.chained_to(cover, &near, link) } else { HashSet::default() };
        let (surely, perhaps) = (chained(Cover::continues), chained(Cover::adjoins));
        let mut pairing = pair_apart_from(&surely);
        let lacks_some = pairing.absent.iter().any(|old| perhaps.contains(&self.holder(old)));
        let neither_contains_the_other =
            lacks_some && !pairing.is_an_end_of_another(cover, |old| &covers[self.holder(old)]);
        let is_next_in_its_file = perhaps
            .difference(&surely)
            .any(|at| self.editions.is_of_this_file(*at) && covers[*at].number != cover.number);
        if neither_contains_the_other || is_next_in_its_file {
            pairing = pair_apart_from(&perhaps);
        }
        self.had_no_rivals.set(pairing.found.is_empty() && pairing.absent.is_empty());
        self.settle(cover, &near, pairing, Vec::new(), stance)
    }

    /// Takes a new edition of the statement at `old`, whose word counts for that one's lines.
    fn reissue(
        &self,
        cover: &Cover,
        lines: &'a [Line],
        old: usize,
        stance: Stance,
    ) -> Result<Change<'a>, Contradiction> {
        let earlier = &self.editions.covers()[old];
        let (first_on, last_on) =
            (cover.first_on.min(earlier.first_on), cover.last_on.max(earlier.last_on));
        let mut near = self.near(&Cover { first_on, last_on, ..cover.clone() });
        near.retain(|at| *at != old);
        let mut disjoint = self.chained_to(cover, &near, Cover::continues);
        disjoint.extend(self.chained_to(earlier, &near, Cover::continues));
        let mut pairing = self.pair_apart_from((cover, lines), (first_on, last_on), &disjoint);

        let mut replaced: Vec<_> =
            pairing.absent.extract_if(.., |known| self.holder(known) == old).collect();
        let says_it_is_later = cover.is_correction || cover.issued_at > earlier.issued_at;
        let ids = |line: &'a Line| {
            [&line.reference, &line.bank_reference].into_iter().filter(|id| !id.is_empty())
        };
        let old_ids: HashSet<_> = replaced.iter().flat_map(|old| ids(old.line)).collect();
        // A bank may give all the statements of a day one number.
        let may_be_another = first_on == last_on
            && pairing.found.is_empty()
            && !pairing.new.iter().flat_map(|line| ids(line)).any(|id| old_ids.contains(id));
        if stance == Stance::Refuse
            && !replaced.is_empty()
            && !says_it_is_later
            && (pairing.new.is_empty() || may_be_another)
        {
            let cause = format!(
                "it has the number of statement {} but lacks lines of it, and nothing shows that it is the later",
                cover.number
            );
            return Err(Contradiction { day: replaced[0].line.booked_on, cause });
        }
        let is_changed = |(new, known): &mut (&Line, &KnownLine<'_>)| {
            stance != Stance::Keep && self.holder(known) == old && !new.says_the_same(known.line)
        };
        for (new, known) in pairing.found.extract_if(.., is_changed) {
            pairing.new.push(new);
            replaced.push(known);
        }
        pairing.new.sort_unstable_by_key(|line| lines.element_offset(line));
        self.settle(cover, &near, pairing, replaced, stance)
    }

    fn settle<'k>(
        &'k self,
        cover: &Cover,
        near: &[usize],
        pairing: Pairing<'k, 'a>,
        mut replaced: Vec<&'k KnownLine<'a>>,
        stance: Stance,
    ) -> Result<Change<'a>, Contradiction> {
        let covers = self.editions.covers();
        let contradicted = pairing.contradicted(cover, |old| &covers[self.holder(old)]);
        match stance {
            Stance::Refuse => {
                if let Some(day) = contradicted.first().map(|old| old.line.booked_on) {
                    return Err(Contradiction {
                        day,
                        cause: format!("it lacks or changes a line already imported for {day}"),
                    });
                }
                for old in
                    near.iter().map(|at| &covers[*at]).filter(|old| old.format != cover.format)
                {
                    if let Some(line) =
                        pairing.new.iter().find(|line| old.has_the_last_word_on(line.booked_on))
                    {
                        let (at, day, format) = (line.file_line, line.booked_on, old.format);
                        let cause = format!(
                            "line {at} is not in the {format} file already imported for {day}"
                        );
                        return Err(Contradiction { day, cause });
                    }
                }
            }
            Stance::Overrule => replaced.extend(contradicted),
            Stance::Keep => replaced.clear(),
        }
        replaced.iter().for_each(|old| old.is_dropped.set(true));
        pairing.found.iter().for_each(|(_, old)| old.cover.set(covers.len()));
        Ok(Change { added: pairing.new, dropped: replaced.iter().map(|old| old.line).collect() })
    }

    /// The covers that lead to `cover`, or on from it, by an unbroken run of balances. They cannot
    /// share a line with it, however alike two lines look.
    fn chained_to(
        &self,
        cover: &Cover,
        near: &[usize],
        follows: fn(&Cover, &Cover) -> bool,
    ) -> HashSet<usize> {
        let (covers, mut chained) = (self.editions.covers(), HashSet::default());
        let amount = |balance: Option<StatedBalance>| balance.map(|balance| balance.amount_minor);
        for backward in [true, false] {
            let mut by_balance: HashMap<_, Vec<usize>> = HashMap::default();
            for &at in near {
                by_balance
                    .entry(amount(if backward { covers[at].closing } else { covers[at].opening }))
                    .or_default()
                    .push(at);
            }
            let mut ends = vec![cover];
            while let Some(end) = ends.pop() {
                let Some(rivals) =
                    by_balance.get_mut(&amount(if backward { end.opening } else { end.closing }))
                else {
                    continue;
                };
                let adjoins = |at: &mut usize| {
                    if backward { follows(end, &covers[*at]) } else { follows(&covers[*at], end) }
                };
                ends.extend(
                    rivals
                        .extract_if(.., adjoins)
                        .filter(|at| chained.insert(*at))
                        .map(|at| &covers[at]),
                );
            }
        }
        chained
    }
}

fn has_references<'a>(mut lines: impl Iterator<Item = &'a Line>) -> bool {
    lines.any(|line| !line.reference.is_empty())
}

/// What identifies each line, whatever order and ids an export gives them.
fn in_order<'a>(
    lines: impl Iterator<Item = &'a Line>,
) -> impl Iterator<Item = (i64, &'a str, &'a str)> {
    let mut traits: Vec<_> = lines
        .map(|line| (line.amount_minor, line.reference.as_str(), line.counterparty.as_str()))
        .collect();
    traits.sort_unstable();
    traits.into_iter()
}
