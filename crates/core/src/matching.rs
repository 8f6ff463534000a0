//! Matches the items of two sides, and classes what stays open. It never guesses.
//!
//! The result depends on the items' content alone, apart from which of two identical copies is
//! the surplus one. Time grows as n log n, also when every amount is the same.

use foldhash::HashMap;
use jiff::civil::Date;
use serde::Serialize;

use crate::calendar::business_day_number;
use crate::reference::comparable;
use crate::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Left,
    Right,
}

/// One movement, in the currency that all items share. Money in is positive on both sides.
#[derive(Clone, Debug)]
pub struct Item {
    pub side: Side,
    pub on: Date,
    pub amount_minor: i64,
    pub reference: Text,
    /// Matched by an earlier run. It serves only to recognise a later duplicate.
    pub settled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// The same reference and the same amount.
    Reference,
    /// The same amount within the window, with no rival and no references that disagree.
    AmountAndDate,
}

impl Rule {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::AmountAndDate => "amount_and_date",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// A surplus copy with the same reference and amount.
    Duplicate,
    /// The reference agrees and the amount does not.
    Amount,
    /// Part of a tie that nothing breaks.
    Ambiguous,
    /// The other side may still catch up.
    Timing,
    Missing,
}

/// Each item that was not settled before is in exactly one of the two lists, by its index.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Matching {
    pub pairs: Vec<Pair>,
    pub open: Vec<(usize, Class)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub left: usize,
    pub right: usize,
    pub rule: Rule,
}

/// An item reduced to what the rules compare.
#[derive(Clone, Copy)]
struct Fact {
    index: usize,
    side: Side,
    on: Date,
    day: i64,
    amount_minor: i64,
    reference: Option<usize>,
    settled: bool,
}

struct Matcher {
    today: i64,
    window: i64,
    result: Matching,
}

pub fn match_items(items: &[Item], as_of: Date, window_days: u16) -> Matching {
    let mut references: HashMap<Text, usize> = HashMap::default();
    let facts = items.iter().enumerate().map(|(index, item)| {
        let Item { side, on, amount_minor, settled, .. } = *item;
        let reference =
            comparable(&item.reference).map(|text| *references.entry(text).or_insert(index));
        Fact { index, side, on, day: business_day_number(on), amount_minor, reference, settled }
    });
    let (mut referenced, mut rest): (Vec<Fact>, Vec<Fact>) =
        facts.partition(|fact| fact.reference.is_some());
    rest.retain(|fact| !fact.settled);

    let (today, window) = (business_day_number(as_of), window_days.into());
    let mut matcher = Matcher { today, window, result: Matching::default() };
    referenced
        .sort_unstable_by_key(|fact| (fact.reference, fact.amount_minor, fact.on, fact.index));
    for sharing in referenced.chunk_by(|a, b| a.reference == b.reference) {
        matcher.by_reference(sharing, &mut rest);
    }
    rest.sort_unstable_by_key(|fact| (fact.amount_minor, fact.kind(), fact.day, fact.index));
    for sharing in rest.chunk_by(|a, b| a.amount_minor == b.amount_minor) {
        matcher.by_amount_and_date(sharing);
    }
    matcher.result
}

impl Fact {
    /// Items of one amount, kind and day have the same candidates.
    fn kind(&self) -> (Side, bool) {
        (self.side, self.reference.is_some())
    }
}

impl Matcher {
    /// Takes the items of one reference, sorted by amount and date. Those that the next rule may
    /// still match go to `rest`.
    fn by_reference(&mut self, sharing: &[Fact], rest: &mut Vec<Fact>) {
        let mut open = Vec::new();
        for copies in sharing.chunk_by(|a, b| a.amount_minor == b.amount_minor) {
            let unsettled =
                |side| copies.iter().filter(|c| c.side == side && !c.settled).copied().collect();
            let (mut left, mut right): (Vec<Fact>, Vec<Fact>) =
                (unsettled(Side::Left), unsettled(Side::Right));
            let mut matched_days: Vec<i64> =
                copies.iter().filter(|c| c.settled).map(|c| c.day).collect();
            // Near dates go first, so that a recurring payment finds its own month.
            for reach in [0, self.window, i64::MAX] {
                self.pair_in_date_order(&mut left, &mut right, reach, &mut matched_days);
            }
            matched_days.sort_unstable();
            for surplus in left.into_iter().chain(right) {
                let first_near =
                    matched_days.partition_point(|day| *day < surplus.day - self.window);
                let beside_a_match = matched_days
                    .get(first_near)
                    .is_some_and(|day| *day <= surplus.day + self.window);
                // A recent copy, long after the last, is the next payment of a series until it is overdue.
                if beside_a_match || !matched_days.is_empty() && self.is_overdue(&surplus) {
                    self.result.open.push((surplus.index, Class::Duplicate));
                } else {
                    open.push(surplus);
                }
            }
        }
        if open.iter().any(|fact| fact.side != open[0].side) {
            self.result.open.extend(open.iter().map(|fact| (fact.index, Class::Amount)));
        } else {
            rest.append(&mut open);
        }
    }

    /// Pairs copies that are at most `reach` days apart, and leaves the others in place.
    fn pair_in_date_order(
        &mut self,
        left: &mut Vec<Fact>,
        right: &mut Vec<Fact>,
        reach: i64,
        matched_days: &mut Vec<i64>,
    ) {
        let mut rights = std::mem::take(right).into_iter().peekable();
        left.retain(|ours| {
            right.extend(std::iter::from_fn(|| {
                rights.next_if(|theirs| ours.day - theirs.day > reach)
            }));
            let Some(theirs) = rights.next_if(|theirs| theirs.day - ours.day <= reach) else {
                return true;
            };
            self.result.pairs.push(Pair {
                left: ours.index,
                right: theirs.index,
                rule: Rule::Reference,
            });
            matched_days.extend([ours.day, theirs.day]);
            false
        });
        right.extend(rights);
    }

    /// Takes the items of one amount, sorted by kind and day.
    fn by_amount_and_date(&mut self, sharing: &[Fact]) {
        let groups: Vec<&[Fact]> =
            sharing.chunk_by(|a, b| (a.kind(), a.day) == (b.kind(), b.day)).collect();
        let window = self.window;
        // Equal references were paired already, so two items that both have one disagree.
        let candidates = |fact: &Fact| {
            let side = if fact.side == Side::Left { Side::Right } else { Side::Left };
            let within = |referenced: bool| {
                let before = |day| {
                    groups.partition_point(|g| (g[0].kind(), g[0].day) < ((side, referenced), day))
                };
                &groups[before(fact.day - window)..before(fact.day + window + 1)]
            };
            within(false).iter().chain(if fact.reference.is_none() { within(true) } else { &[] })
        };
        let identical = |group: &[Fact]| {
            group.iter().all(|f| (f.on, f.reference) == (group[0].on, group[0].reference))
        };
        for ours in &groups {
            let mut rivals = candidates(&ours[0]);
            match (rivals.next(), rivals.next()) {
                (None, _) => {
                    let class =
                        if self.is_overdue(&ours[0]) { Class::Missing } else { Class::Timing };
                    self.result.open.extend(ours.iter().map(|fact| (fact.index, class)));
                }
                (Some(theirs), None)
                    if candidates(&theirs[0]).nth(1).is_none()
                        && ours.len() == theirs.len()
                        && identical(ours)
                        && identical(theirs) =>
                {
                    let pairs =
                        ours.iter().zip(*theirs).filter(|(ours, _)| ours.side == Side::Left);
                    let rule = Rule::AmountAndDate;
                    self.result.pairs.extend(pairs.map(|(l, r)| Pair {
                        left: l.index,
                        right: r.index,
                        rule,
                    }));
                }
                _ => {
                    self.result.open.extend(ours.iter().map(|fact| (fact.index, Class::Ambiguous)))
                }
            }
        }
    }

    fn is_overdue(&self, fact: &Fact) -> bool {
        self.today - fact.day > self.window
    }
}

crate::display_as_serialized!(Side, Class);
