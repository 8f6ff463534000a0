//! What stays open: its class, its nearest candidates and why each failed, and sums that would fit.

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::by_identifier::each;
use super::keys::{Key, Sieve, Sort};
use super::names::NameId;
use super::{By, Engine, Group, Outcome, Side, State, on_both_sides};

const MAX_CANDIDATES: usize = 3;
/// Among 50 items, some four add up to an unrelated amount half of the time. Among these, seldom.
const MAX_SUMMANDS_TRIED: usize = 10;
const MAX_SUMMANDS: usize = 4;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Open {
    pub side: Side,
    pub at: u32,
    pub class: Class,
    /// The other side's open items that came nearest.
    pub candidates: SmallVec<[Candidate; MAX_CANDIDATES]>,
    /// The other side's open items that add up to it. That may be chance.
    pub suggestion: SmallVec<[u32; MAX_SUMMANDS]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub at: u32,
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// It fits, and so does another.
    Rival,
    AmountDiffers,
    OutsideWindow,
    ReferencesDiffer,
    NamesDiffer,
    /// A person has taken the two apart, or no rule that is in use would match them.
    NotAllowed,
}

impl Class {
    pub const ALL: [Self; 5] =
        [Self::Duplicate, Self::Amount, Self::Ambiguous, Self::Timing, Self::Missing];

    pub fn name(self) -> &'static str {
        ["duplicate", "amount", "ambiguous", "timing", "missing"][self as usize]
    }
}

impl Obstacle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Rival => "it fits, but not it alone",
            Self::AmountDiffers => "the amount differs",
            Self::OutsideWindow => "it is outside the window",
            Self::ReferencesDiffer => "the references differ",
            Self::NamesDiffer => "the names differ",
            Self::NotAllowed => "no rule may match them",
        }
    }
}

crate::display_as_serialized!(Class);

/// An open item, as it is looked up by amount or by name.
#[derive(Clone, Copy)]
struct Entry {
    amount_minor: i64,
    name: NameId,
    day: i32,
    at: u32,
}

struct Leftovers<'e, 'a> {
    engine: &'e Engine<'a>,
    /// For each item whose reference the other side has with other amounts, those items.
    namesakes: HashMap<(usize, u32), SmallVec<[u32; MAX_CANDIDATES]>>,
    matched_days: HashMap<(Key, i64), Vec<i32>>,
    by_amount: [Vec<Entry>; 2],
    by_name: [Vec<Entry>; 2],
    /// Where each name's items stand in `by_name`.
    name_starts: [HashMap<NameId, (usize, usize)>; 2],
}

impl Engine<'_> {
    /// Its own reference, and those that its text seems to hold.
    fn keys(&self, side: usize, at: u32) -> impl Iterator<Item = Key> {
        let in_text =
            self.links.iter().filter_map(move |links| links.in_text[side].get(&at)).flatten();
        in_text.map(|(key, _)| *key).chain([self.key(side, at)]).filter(|key| *key != Key::NONE)
    }

    /// For each key and amount of an open item, the days of the matched items that have them, in order.
    fn matched_days(&self, whole: Option<&Engine<'_>>) -> HashMap<(Key, i64), Vec<i32>> {
        let mut days: HashMap<_, Vec<i32>> = HashMap::default();
        let open = (0..2).flat_map(|side| self.unmatched[side].iter().map(move |at| (side, *at)));
        let wanted: HashSet<(Key, i64)> = open
            .flat_map(|(side, at)| self.keys(side, at).map(move |key| (key, self.amount(side, at))))
            .collect();
        let sieve = Sieve::of(wanted.iter().map(|(key, _)| *key), wanted.len());
        let is_wanted = |had: (Key, i64)| sieve.may_have(had.0) && wanted.contains(&had);

        let by_reference = [Some(self), whole].into_iter().flatten().flat_map(|engine| {
            on_both_sides(engine.states[0].len(), |side| {
                let had = |at: u32| (engine.key(side, at), engine.amount(side, at));
                let matched =
                    (0..).zip(&engine.states[side]).filter(|(_, state)| **state == State::Matched);
                let found = matched.filter(|(at, _)| is_wanted(had(*at)));
                found.map(|(at, _)| (had(at), engine.day(side, at))).collect::<Vec<_>>()
            })
        });
        let with_a_code = self.outcome.groups.iter().filter(|group| group.key.sort() == Sort::Code);
        let by_text = with_a_code.flat_map(|Group { key, members, .. }| {
            let others = each(members).filter(|(side, at)| self.key(*side, *at) != *key);
            others.map(|(side, at)| ((*key, self.amount(side, at)), self.day(side, at)))
        });
        let in_earlier_runs = (self.task.earlier.iter())
            .map(|settled| ((settled.key, settled.amount_minor), self.days.number(settled.on)));
        for (had, day) in by_reference
            .flatten()
            .chain(by_text.chain(in_earlier_runs).filter(|(had, _)| is_wanted(*had)))
        {
            days.entry(had).or_default().push(day);
        }
        days.values_mut().for_each(|days| days.sort_unstable());
        days
    }

    /// `whole` has all the items, if this has only its remainder.
    pub(super) fn finish(mut self, whole: Option<&Engine<'_>>) -> Outcome {
        let links = self.take_links();
        let mut namesakes = HashMap::default();
        for (bond, members) in links.of_both_sides(&self, &[State::Open, State::Tied], false) {
            let is_one_pair =
                members.iter().all(|side| side.len() == 1) && bond.key.sort() == Sort::Word;
            let is_near = || {
                (self.day(0, members[0][0]) - self.day(1, members[1][0])).abs()
                    <= self.task.matching.window.into()
            };
            let first = self.amount(0, members[0][0]);
            if (bond.is_strong || is_one_pair && is_near())
                && each(&members).any(|(side, at)| self.amount(side, at) != first)
            {
                namesakes.extend(each(&members).map(|(side, at)| {
                    ((side, at), members[1 - side].iter().copied().take(MAX_CANDIDATES).collect())
                }));
            }
        }
        self.links = Some(links);
        self.drop_matched();
        let matched_days = self.matched_days(whole);
        let entries = [0, 1].map(|side| {
            let unmatched = self.unmatched[side].clone();
            let entry = |at: u32| Entry {
                amount_minor: self.amount(side, at),
                name: self.name(side, at),
                day: self.day(side, at),
                at,
            };
            unmatched.into_iter().map(entry).collect::<Vec<_>>()
        });
        let [left, right] = on_both_sides(entries[0].len(), |side| {
            let (mut by_amount, mut by_name) = (entries[side].clone(), entries[side].clone());
            by_amount.sort_unstable_by_key(|entry| (entry.amount_minor, entry.day, entry.at));
            by_name.sort_unstable_by_key(|entry| (entry.name, entry.day, entry.at));
            let mut end = 0;
            let place = |named: &[Entry]| {
                end += named.len();
                (named[0].name, (end - named.len(), named.len()))
            };
            let starts = by_name.chunk_by(|a, b| a.name == b.name).map(place).collect();
            (by_amount, by_name, starts)
        });
        let leftovers = Leftovers {
            engine: &self,
            namesakes,
            matched_days,
            by_amount: [left.0, right.0],
            by_name: [left.1, right.1],
            name_starts: [left.2, right.2],
        };
        let open = on_both_sides(entries[0].len(), |side| {
            entries[side].iter().map(|entry| leftovers.describe(side, *entry)).collect::<Vec<_>>()
        });
        let mirrored = entries[0]
            .iter()
            .filter(|entry| {
                leftovers.of_amount(1, -entry.amount_minor).iter().any(|_| entry.amount_minor != 0)
            })
            .count();
        let matched = self.task.rows[0].len() - entries[0].len();

        let mut outcome = self.outcome;
        outcome.put_in_order();
        outcome.signs_look_reversed =
            mirrored > matched && 2 * mirrored > entries[0].len().min(entries[1].len());
        let [mut left, right] = open;
        left.extend(right);
        Outcome { open: left, ..outcome }
    }
}

impl Leftovers<'_, '_> {
    fn describe(&self, side: usize, entry: Entry) -> Open {
        let (engine, at) = (self.engine, entry.at);
        let window = i32::from(engine.task.matching.window);
        let is_overdue = engine.days.number(engine.task.as_of) - entry.day > window;
        let (namesakes, rivals) = (self.namesakes.get(&(side, at)), engine.rivals.get(&(side, at)));
        // A recent copy, long after the last, is the next payment of a series until it is overdue.
        let is_a_copy = engine.keys(side, at).any(|key| {
            let Some(days) = self.matched_days.get(&(key, entry.amount_minor)) else {
                return false;
            };
            let first_near = days.get(days.partition_point(|day| *day < entry.day - window));
            first_near.is_some_and(|day| *day <= entry.day + window)
                || is_overdue && key.sort() > Sort::Word
        });
        let class = match () {
            () if rivals.is_some() => Class::Ambiguous,
            () if is_a_copy => Class::Duplicate,
            () if namesakes.is_some() => Class::Amount,
            () if is_overdue => Class::Missing,
            () => Class::Timing,
        };

        let (alike, named) =
            (self.of_amount(1 - side, entry.amount_minor), self.of_name(1 - side, entry.name));
        let middle = alike.partition_point(|other| other.day < entry.day);
        let mut alike: SmallVec<[Entry; 4]> =
            alike[middle.saturating_sub(2)..alike.len().min(middle + 2)].into();
        alike.sort_by_key(|other| (other.day - entry.day).abs());
        let named = &named[named.partition_point(|other| other.day < entry.day - window)
            ..named.partition_point(|other| other.day <= entry.day + window)];
        let closest = named
            .iter()
            .take(MAX_SUMMANDS_TRIED)
            .min_by_key(|other| other.amount_minor.abs_diff(entry.amount_minor));

        let with = |obstacle| move |at: &u32| Candidate { at: *at, obstacle };
        let all = (rivals
            .into_iter()
            .flatten()
            .filter(|other| engine.state(1 - side, **other) != State::Matched)
            .map(with(Obstacle::Rival)))
        .chain(namesakes.into_iter().flatten().map(with(Obstacle::AmountDiffers)))
        .chain(
            alike
                .iter()
                .chain(closest.filter(|_| entry.name != NameId::NONE))
                .map(|other| self.candidate(side, entry, *other)),
        );
        let mut candidates = SmallVec::<[Candidate; MAX_CANDIDATES]>::new();
        for candidate in all {
            if candidates.len() < MAX_CANDIDATES
                && candidates.iter().all(|other| other.at != candidate.at)
            {
                candidates.push(candidate);
            }
        }
        let mut suggestion = SmallVec::new();
        if (2..=MAX_SUMMANDS_TRIED).contains(&named.len())
            && engine.task.matching.rules.iter().any(|rule| rule.by == By::SubsetSum)
        {
            _ = (2..=MAX_SUMMANDS)
                .any(|count| add_up(named, entry.amount_minor.into(), count, &mut suggestion));
        }
        Open { side: Side::BOTH[side], at, class, candidates, suggestion }
    }

    fn of_amount(&self, side: usize, amount_minor: i64) -> &[Entry] {
        let sorted = &self.by_amount[side];
        let from = &sorted[sorted.partition_point(|entry| entry.amount_minor < amount_minor)..];
        let is_there = from.first().is_some_and(|entry| entry.amount_minor == amount_minor);
        &from[..if is_there {
            from.partition_point(|entry| entry.amount_minor == amount_minor)
        } else {
            0
        }]
    }

    fn of_name(&self, side: usize, name: NameId) -> &[Entry] {
        self.name_starts[side]
            .get(&name)
            .map_or(&[], |(start, count)| &self.by_name[side][*start..start + count])
    }

    fn candidate(&self, side: usize, ours: Entry, theirs: Entry) -> Candidate {
        let engine = self.engine;
        let are_named = ours.name != NameId::NONE && theirs.name != NameId::NONE;
        let obstacle = match () {
            () if ours.amount_minor != theirs.amount_minor => Obstacle::AmountDiffers,
            () if engine.mark(side, ours.at).contradicts(engine.mark(1 - side, theirs.at))
                && engine.key(side, ours.at) != engine.key(1 - side, theirs.at) =>
            {
                Obstacle::ReferencesDiffer
            }
            () if engine.have_rival_references(
                if side == 0 { ours.at } else { theirs.at },
                if side == 0 { theirs.at } else { ours.at },
            ) =>
            {
                Obstacle::ReferencesDiffer
            }
            () if are_named && !engine.names.are_alike(ours.name, theirs.name) => {
                Obstacle::NamesDiffer
            }
            () if (ours.day - theirs.day).abs() > engine.task.matching.window.into() => {
                Obstacle::OutsideWindow
            }
            () => Obstacle::NotAllowed,
        };
        Candidate { at: theirs.at, obstacle }
    }
}

/// Whether `count` of `entries` add up to `wanted`. If so, they are added to `found`.
fn add_up(
    entries: &[Entry],
    wanted: i128,
    count: usize,
    found: &mut SmallVec<[u32; MAX_SUMMANDS]>,
) -> bool {
    if count == 0 {
        return wanted == 0;
    }
    let fits = |(at, entry): &(usize, &Entry)| {
        add_up(&entries[at + 1..], wanted - i128::from(entry.amount_minor), count - 1, found)
    };
    let first = entries.iter().enumerate().find(fits);
    first.inspect(|(_, entry)| found.insert(0, entry.at)).is_some()
}
