//! Matches the items of two sides, and classes what stays open. It never guesses.
//!
//! The result depends on the items' content alone, apart from which of two identical copies is
//! which. Time grows as n log n, also when every amount is the same.

mod by_identifier;
mod by_likeness;
mod copies;
mod items;
mod keys;
mod leftovers;
mod links;
mod names;
mod rules;

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::items::{Item, Items, Texts};
pub use self::keys::Key;
pub use self::leftovers::{Candidate, Class, Obstacle, Open};
use self::links::Links;
use self::names::Names;
pub use self::rules::{By, Matching, Rule, pattern};
use crate::calendar::BusinessDays;
use crate::money::Currency;
use crate::text::Text;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Left,
    Right,
}

/// The items of one currency, and what else is known.
#[derive(Clone, Copy, Debug)]
pub struct Task<'a> {
    pub items: [&'a Items; 2],
    /// Which of each side's items take part, in order.
    pub rows: [&'a [u32]; 2],
    pub currency: Currency,
    /// Its form has been checked.
    pub matching: &'a Matching,
    /// The day to which items are aged.
    pub as_of: Date,
    /// The items that earlier runs have matched, sorted.
    pub earlier: &'a [Settled],
    /// The left and right items that a person has taken apart.
    pub forbidden: &'a [(u32, u32)],
}

/// What is remembered of a matched item, to recognise its duplicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Settled {
    pub key: Key,
    pub amount_minor: i64,
    pub on: Date,
}

/// Each item is in exactly one match, or is open.
#[derive(Debug, Default)]
pub struct Outcome {
    /// For each left item that the first rule matched by its reference alone, the right one.
    partners: Vec<u32>,
    groups: Vec<Group>,
    /// By side, then in their order.
    pub open: Vec<Open>,
    /// Most open items have their opposite on the other side, and few have matched.
    pub signs_look_reversed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match<'a> {
    /// Its place in [`Matching::rules`].
    pub rule: u8,
    pub members: [&'a [u32]; 2],
    /// The identifier that joins them, if it is not simply their reference.
    pub evidence: &'a str,
}

type Members = [SmallVec<[u32; 2]>; 2];

#[derive(Debug)]
struct Group {
    rule: u8,
    members: Members,
    /// Of the identifier that joins them, or none.
    key: Key,
    evidence: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Absent,
    Open,
    /// A rule would have matched it but for a rival. It stays a rival itself.
    Tied,
    Matched,
}

#[derive(Clone, Copy)]
struct Keyed {
    key: Key,
    amount_minor: i64,
    at: u32,
}

struct Engine<'a> {
    task: Task<'a>,
    remainder: &'a OnceLock<[Remainder; 2]>,
    days: BusinessDays,
    states: [Vec<State>; 2],
    /// The items that were unmatched when it was last brought up to date.
    unmatched: [Vec<u32>; 2],
    /// Each side's items that have a reference, by key and amount.
    keyed: [Vec<Keyed>; 2],
    forbidden: HashSet<(u32, u32)>,
    /// The identifiers that several items of each side have.
    shared: HashSet<Key>,
    /// Those that they have with one amount, as a rent's.
    series: HashSet<(Key, i64)>,
    names: Names<'a>,
    links: Option<Links>,
    /// For each tied item, some of those that it could have matched.
    rivals: HashMap<(usize, u32), SmallVec<[u32; 3]>>,
    outcome: Outcome,
}

/// A copy of the items that the first rule has left. The other rules visit them in no order, and
/// side by side they fit in the processor's cache.
struct Remainder {
    items: Items,
    /// For each of the side's items, its place here.
    places: Vec<u32>,
}

const NO_PARTNER: u32 = u32::MAX;

impl Side {
    pub const BOTH: [Self; 2] = [Self::Left, Self::Right];

    pub fn name(self) -> &'static str {
        ["left", "right"][self as usize]
    }
}

crate::display_as_serialized!(Side);

pub fn match_items(task: Task<'_>) -> Outcome {
    let remainder = OnceLock::new();
    let mut engine = Engine::new(task, &remainder);
    for (number, rule) in (0..).zip(&task.matching.rules) {
        let pass = Pass {
            rule: number,
            window: rule.window.unwrap_or(task.matching.window).into(),
            is_bound: rule.window.is_some(),
        };
        match rule.by {
            By::Reference => {
                engine.by_reference(pass);
                engine.gather_remainder();
            }
            By::ReferenceInText => engine.by_links(pass, Links::pairs),
            By::Group => engine.by_links(pass, Links::groups),
            By::Tolerance => engine.by_links(pass, Links::within_tolerance),
            By::Pattern => {
                engine.by_pattern(pass, &rule.patterns().expect("its form has been checked"))
            }
            By::Counterparty | By::SimilarCounterparty | By::AmountAndDate => {
                engine.by_likeness(pass, rule.by)
            }
            By::SubsetSum => {}
        }
    }
    engine.finish()
}

/// One rule at work.
#[derive(Clone, Copy)]
struct Pass {
    rule: u8,
    window: i32,
    /// Whether even a reference must keep to the window.
    is_bound: bool,
}

/// Runs `work` for the left and the right, side by side if there is enough of it.
fn on_both_sides<T: Send>(items: usize, work: impl Fn(usize) -> T + Sync) -> [T; 2] {
    if items < 5000 {
        return [work(0), work(1)];
    }
    std::thread::scope(|threads| {
        let right = threads.spawn(|| work(1));
        [work(0), right.join().expect("matching does not panic")]
    })
}

impl<'a> Engine<'a> {
    fn new(task: Task<'a>, remainder: &'a OnceLock<[Remainder; 2]>) -> Self {
        let [(left_states, left_keyed, left_days), (right_states, right_keyed, right_days)] =
            on_both_sides(task.rows[0].len(), |side| {
                let (items, rows) = (task.items[side], task.rows[side]);
                let (mut states, mut keyed, mut days) = (
                    vec![State::Absent; items.len()],
                    Vec::with_capacity(rows.len()),
                    (task.as_of, task.as_of),
                );
                for &at in rows {
                    states[at as usize] = State::Open;
                    days = (days.0.min(items.on(at)), days.1.max(items.on(at)));
                    keyed.extend(
                        Some(Keyed {
                            key: items.key(at),
                            amount_minor: items.amount_minor(at),
                            at,
                        })
                        .filter(|keyed| keyed.key != Key::NONE),
                    );
                }
                keyed.sort_unstable_by_key(|keyed| keyed.key);
                for sharing in
                    keyed.chunk_by_mut(|a, b| a.key == b.key).filter(|sharing| sharing.len() > 1)
                {
                    sharing.sort_unstable_by_key(|keyed| keyed.amount_minor);
                }
                (states, keyed, days)
            });
        let all_days = [left_days.0, left_days.1, right_days.0, right_days.1]
            .into_iter()
            .chain(task.earlier.iter().map(|settled| settled.on));
        Self {
            task,
            remainder,
            days: BusinessDays::new(task.matching.calendar.as_ref(), all_days),
            states: [left_states, right_states],
            unmatched: task.rows.map(Vec::from),
            keyed: [left_keyed, right_keyed],
            forbidden: task.forbidden.iter().copied().collect(),
            shared: HashSet::default(),
            series: HashSet::default(),
            names: Names::default(),
            links: None,
            rivals: HashMap::default(),
            outcome: Outcome {
                partners: vec![NO_PARTNER; task.items[0].len()],
                ..Outcome::default()
            },
        }
    }

    fn gather_remainder(&mut self) {
        self.drop_matched();
        let of_side = |side: usize| {
            let (all, mut places) =
                (self.task.items[side], vec![u32::MAX; self.states[side].len()]);
            (0..).zip(&self.unmatched[side]).for_each(|(place, at)| places[*at as usize] = place);
            Remainder {
                items: self.unmatched[side].iter().map(|at| all.get(*at)).collect(),
                places,
            }
        };
        if self.unmatched[0].len() < self.states[0].len() / 2 {
            self.remainder.get_or_init(|| on_both_sides(self.unmatched[0].len(), of_side));
        }
    }

    #[inline]
    fn find(&self, side: usize, at: u32) -> (&'a Items, u32) {
        let copy =
            self.remainder.get().map(|both| (&both[side].items, both[side].places[at as usize]));
        copy.filter(|(_, place)| *place != u32::MAX).unwrap_or((self.task.items[side], at))
    }

    #[inline]
    fn item(&self, side: usize, at: u32) -> Item<'a> {
        let (items, at) = self.find(side, at);
        items.get(at)
    }

    #[inline]
    fn key(&self, side: usize, at: u32) -> Key {
        let (items, at) = self.find(side, at);
        items.key(at)
    }

    #[inline]
    fn amount(&self, side: usize, at: u32) -> i64 {
        let (items, at) = self.find(side, at);
        items.amount_minor(at)
    }

    /// The number of its business day.
    #[inline]
    fn day(&self, side: usize, at: u32) -> i32 {
        let (items, at) = self.find(side, at);
        self.days.number(items.on(at))
    }

    #[inline]
    fn state(&self, side: usize, at: u32) -> State {
        self.states[side][at as usize]
    }

    fn drop_matched(&mut self) {
        for (unmatched, states) in self.unmatched.iter_mut().zip(&self.states) {
            unmatched.retain(|at| states[*at as usize] != State::Matched);
        }
    }

    fn is_forbidden(&self, [left, right]: &Members) -> bool {
        !self.forbidden.is_empty()
            && left
                .iter()
                .any(|left| right.iter().any(|right| self.forbidden.contains(&(*left, *right))))
    }

    fn accept(&mut self, group: Group) {
        if self.is_forbidden(&group.members) {
            return;
        }
        for (states, members) in self.states.iter_mut().zip(&group.members) {
            members.iter().for_each(|at| states[*at as usize] = State::Matched);
        }
        self.outcome.groups.push(group);
    }

    /// Any of `members` could be any of the other side's.
    fn tie(&mut self, members: [&[u32]; 2]) {
        for side in [0, 1] {
            members[side].iter().for_each(|at| self.tie_one(side, *at, members[1 - side]));
        }
    }

    fn tie_one(&mut self, side: usize, at: u32, rivals: &[u32]) {
        if self.state(side, at) == State::Open {
            self.states[side][at as usize] = State::Tied;
            self.rivals.insert((side, at), rivals.iter().copied().take(3).collect());
        }
    }
}

impl Match<'_> {
    /// Each item with its side, 0 for the left.
    pub fn each(self) -> impl Iterator<Item = (usize, u32)> {
        (0..2).flat_map(move |side| self.members[side].iter().map(move |at| (side, *at)))
    }
}

impl Outcome {
    /// The matches apart from the first rule's plain pairs.
    pub fn groups(&self) -> impl Iterator<Item = Match<'_>> {
        self.groups.iter().map(|Group { rule, members, evidence, .. }| Match {
            rule: *rule,
            members: [&members[0], &members[1]],
            evidence,
        })
    }

    /// In the order of their first left items.
    pub fn for_each_match(&self, mut on_match: impl FnMut(Match<'_>)) {
        let mut groups = self.groups().peekable();
        for (left, right) in (0..).zip(&self.partners) {
            if *right != NO_PARTNER {
                on_match(Match {
                    rule: 0,
                    members: [&[left], std::slice::from_ref(right)],
                    evidence: "",
                });
            } else if let Some(group) = groups.next_if(|group| group.members[0][0] == left) {
                on_match(group);
            }
        }
    }
}
