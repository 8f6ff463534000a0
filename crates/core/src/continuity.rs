//! Whether each statement of a bank account follows on from the one before it.

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;

use crate::overlap::Cover;
use crate::statement::StatedBalance;

/// Two statements, by their places in the list, between which something seems to be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub before: usize,
    pub after: usize,
    /// The opening balance less the closing balance before it. Zero if only numbers are missing.
    pub difference_minor: i128,
}

#[derive(Clone, Copy)]
struct Span<'a> {
    at: usize,
    cover: &'a Cover,
    opening: StatedBalance,
    closing: StatedBalance,
}

/// The gaps that the covers show, whatever their order. Lines may still [explain](Gap::is_explained) one.
pub fn gaps(covers: &[&Cover]) -> Vec<Gap> {
    let mut spans: Vec<Span<'_>> = (covers.iter().copied().enumerate())
        .filter_map(|(at, cover)| {
            cover.balances().map(|(opening, closing)| Span { at, cover, opening, closing })
        })
        .collect();
    spans.sort_by_key(|span| {
        (span.opening.on, span.closing.on, span.cover.sequence(), page(span.cover))
    });
    let mut gaps = balance_gaps(&spans);
    let broken: HashSet<usize> = gaps.iter().map(|gap| gap.after).collect();
    let mut last_of_format = HashMap::default();
    for span in spans.iter().filter(|span| span.cover.sequence().is_some()) {
        let before = last_of_format.insert(span.cover.format, span);
        if let Some(before) =
            before.filter(|before| skips_numbers(before, span) && !broken.contains(&span.at))
        {
            gaps.push(Gap { before: before.at, after: span.at, difference_minor: 0 });
        }
    }
    gaps
}

fn balance_gaps(spans: &[Span<'_>]) -> Vec<Gap> {
    let mut gaps = Vec::new();
    // The statement that reaches furthest so far, and every closing balance of its last day.
    let (mut furthest, mut ends): (Option<Span<'_>>, HashSet<i64>) = Default::default();
    for of_a_day in spans.chunk_by(|a, b| a.opening.on == b.opening.on) {
        // Several statements of one day follow each other in an order that only their balances show.
        let within_the_day = of_a_day.iter().filter(|span| span.closing.on == span.opening.on);
        let moving = within_the_day.filter(|span| span.opening != span.closing);
        let same_day_ends: HashSet<i64> = moving.map(|span| span.closing.amount_minor).collect();
        let (earlier, earlier_ends) = (furthest, ends.clone());
        let (mut starts, mut has_begun) = (HashSet::default(), earlier.is_some());
        for span in of_a_day {
            let start = span.opening.amount_minor;
            let follows = earlier_ends.contains(&start) || same_day_ends.contains(&start);
            let overlaps = earlier.is_some_and(|earlier| earlier.closing.on > span.opening.on);
            if !follows
                && !overlaps
                && starts.insert(start)
                && std::mem::replace(&mut has_begun, true)
            {
                let before =
                    furthest.filter(|before| before.closing.on <= span.opening.on).or(earlier);
                gaps.extend(before.map(|before| Gap {
                    before: before.at,
                    after: span.at,
                    difference_minor: i128::from(start) - i128::from(before.closing.amount_minor),
                }));
            }
            if furthest.is_none_or(|furthest| furthest.closing.on < span.closing.on) {
                ends.clear();
            }
            if furthest.is_none_or(|furthest| furthest.closing.on <= span.closing.on) {
                furthest = Some(*span);
                ends.insert(span.closing.amount_minor);
            }
        }
    }
    gaps.retain(|gap| gap.difference_minor != 0);
    gaps
}

fn page(cover: &Cover) -> Option<u64> {
    cover.number.split_once('/')?.1.parse().ok()
}

fn skips_numbers(before: &Span<'_>, after: &Span<'_>) -> bool {
    /// A larger step is no count of statements, but a time or an id.
    const MAX_STEP: u64 = 500;
    let (Some(from), Some(to)) = (before.cover.sequence(), after.cover.sequence()) else {
        return false;
    };
    // Some banks number a statement by its day, as in 27004, 00401 or 270104, and so skip weekends.
    let is_a_date = |number: u64, span: &Span<'_>| {
        [span.opening.on, span.closing.on].iter().any(|day| {
            let (of_year, of_month) =
                (day.day_of_year() as u64, day.month() as u64 * 100 + day.day() as u64);
            number % 1000 == of_year && number > 7
                || number == of_year * 100 + 1
                || number > 9999 && number % 10_000 == of_month
        })
    };
    let starts_a_year = after.closing.on.year() > before.closing.on.year();
    match to.checked_sub(from) {
        _ if is_a_date(from, before) && is_a_date(to, after) => false,
        Some(step) => (2..=MAX_STEP).contains(&step) && !(starts_a_year && to % 100 == 1),
        None => starts_a_year && to > 1 && !is_a_date(to, after),
    }
}

impl Gap {
    /// The days whose lines [`Gap::is_explained`] needs.
    pub fn days(&self, covers: &[&Cover]) -> (Date, Date) {
        let (before, after) = (covers[self.before], covers[self.after]);
        (before.first_on.min(after.first_on), before.last_on.max(after.last_on))
    }

    /// Whether the account's lines, each a day and an amount, lead across the gap after all: they
    /// came in a file without balances, or the two statements overlap by a day.
    pub fn is_explained(&self, covers: &[&Cover], lines: &[(Date, i64)]) -> bool {
        let (Some((opening, closing)), Some(end)) =
            (covers[self.before].balances(), covers[self.after].closing)
        else {
            return false;
        };
        let leads_to_the_end = |start: StatedBalance, with_its_day: bool| {
            let counted = lines.iter().filter(|(day, _)| {
                (*day > start.on || with_its_day && *day == start.on) && *day <= end.on
            });
            let moved: i128 = counted.map(|(_, minor)| i128::from(*minor)).sum();
            i128::from(start.amount_minor) + moved == i128::from(end.amount_minor)
        };
        self.difference_minor != 0
            && (closing.on < end.on && leads_to_the_end(closing, false)
                || leads_to_the_end(opening, false)
                || leads_to_the_end(opening, true))
    }
}
