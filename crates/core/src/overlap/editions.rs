//! Which statements of one bank account are editions of one another, and which edition holds.
//!
//! Taking a statement for a reissue withdraws lines, so any doubt makes it a statement of its own.

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;

use super::Cover;
use crate::statement::{Format, StatedBalance};
use crate::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edition {
    First,
    /// It has been seen, or a later edition has. It adds nothing.
    Spent,
    /// It replaces the cover at this index.
    Reissue(usize),
}

type Content = (Text, Option<(StatedBalance, StatedBalance)>, [u8; 16]);

#[derive(Debug, Default)]
pub struct Editions {
    covers: Vec<Cover>,
    /// For each cover, the edition that followed it, or itself. `None` for one that was spent.
    successors: Vec<Option<usize>>,
    /// The covers from this index on are of the file that is being added.
    first_of_file: usize,
    contents: HashSet<Content>,
    /// The covers that hold, by name. `None` for a number that the bank uses for any day.
    named: HashMap<Name, Option<Vec<usize>>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Name {
    /// Numbers start again each year.
    Number(Format, i16, Text),
    Day(Date),
}

impl Editions {
    pub fn next_file(&mut self) {
        self.first_of_file = self.covers.len();
    }

    /// Takes the next statement, in the order of their import.
    pub fn push(&mut self, cover: Cover) {
        self.push_as(self.classify(&cover), cover);
    }

    /// The statements that no other edition has replaced, each with its place among those pushed.
    pub fn current(&self) -> impl Iterator<Item = (usize, &Cover)> {
        self.covers.iter().enumerate().filter(|(at, _)| self.successors[*at] == Some(*at))
    }

    pub(super) fn covers(&self) -> &[Cover] {
        &self.covers
    }

    pub(super) fn is_of_this_file(&self, at: usize) -> bool {
        at >= self.first_of_file
    }

    /// The edition that now holds the lines of the cover at `at`.
    pub(super) fn latest(&self, mut at: usize) -> usize {
        while let Some(next) = self.successors[at].filter(|next| *next != at) {
            at = next;
        }
        at
    }

    pub(super) fn classify(&self, cover: &Cover) -> Edition {
        let is_seen = content(cover).is_some_and(|content| self.contents.contains(&content));
        let namesakes = name(cover).and_then(|name| self.named.get(&name)?.as_deref());
        let earlier = namesakes.and_then(|namesakes| match namesakes {
            &[only] if !self.is_of_this_file(only) => Some((only, &self.covers[only])),
            _ => None,
        });
        match earlier.filter(|(_, old)| is_an_edition_of(cover, old)) {
            Some((at, old)) => {
                let is_later = match (cover.is_correction, old.is_correction) {
                    (new, old) if new != old => new && !is_seen,
                    _ => match cover.issued_at.zip(old.issued_at) {
                        Some((new, old)) if new != old => new > old,
                        _ => !is_seen,
                    },
                };
                if is_later { Edition::Reissue(at) } else { Edition::Spent }
            }
            None if is_seen => Edition::Spent,
            None => Edition::First,
        }
    }

    pub(super) fn push_as(&mut self, edition: Edition, cover: Cover) {
        let at = self.covers.len();
        self.successors.push((edition != Edition::Spent).then_some(at));
        self.contents.extend(content(&cover));
        if let Some(name) = name(&cover).filter(|_| edition != Edition::Spent) {
            let is_a_day = matches!(name, Name::Day(_));
            let named = self.named.entry(name).or_insert(Some(Vec::new()));
            if let Some(namesakes) = named {
                if let Edition::Reissue(old) = edition {
                    self.successors[old] = Some(at);
                    namesakes.clear();
                }
                match namesakes.first().map(|first| self.covers[*first].period()) {
                    Some(period) if period != cover.period() && !is_a_day => *named = None,
                    _ => namesakes.push(at),
                }
            }
        }
        self.covers.push(cover);
    }
}

/// Without balances, equal content can be two pages or two days' worth of twins.
fn content(cover: &Cover) -> Option<Content> {
    (cover.has_balances() || cover.is_correction)
        .then(|| (cover.number.clone(), cover.balances(), cover.digest))
}

fn name(cover: &Cover) -> Option<Name> {
    if cover.format == Format::Bai2 {
        return Some(Name::Day(cover.last_on));
    }
    let is_named = cover.number.split('/').next()?.bytes().any(|byte| byte != b'0');
    let (_, closed_on) = cover.period().filter(|_| is_named)?;
    Some(Name::Number(cover.format, closed_on.year(), cover.number.clone()))
}

/// For two statements of one name.
fn is_an_edition_of(new: &Cover, old: &Cover) -> bool {
    if new.format == Format::Bai2 {
        return new.is_correction || old.is_correction;
    }
    new.period() == old.period()
        && !new.adjoins(old)
        && !old.adjoins(new)
        && (new.shares_an_end_with(old) || new.digest == old.digest)
}
