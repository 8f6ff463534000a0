//! The rules that go by a reference, wherever it stands.

use foldhash::HashMap;
use regex::Regex;
use smallvec::smallvec;

use super::copies::{Bond, Pairing};
use super::keys::{Key, Sort};
use super::links::{Links, Proposals};
use super::{Engine, Group, Keyed, Members, Pass, State};
use crate::text::Text;

/// Bounds the work where thousands of items share one reference and amount.
pub(super) const MAX_COPIES_SEEN: usize = 256;

impl Engine<'_> {
    pub(super) fn by_reference(&mut self, pass: Pass) {
        let keyed = std::mem::take(&mut self.keyed);
        // Most items are one of a pair that nothing else concerns, and are spared all further work.
        let is_first = self.outcome.groups.is_empty() && self.links.is_none() && pass.rule == 0;
        let is_plain = is_first && !pass.is_bound && self.forbidden.is_empty();
        let mut rights = keyed[1].chunk_by(|a, b| a.key == b.key).peekable();
        let mut earlier = self.task.earlier.iter().peekable();
        for lefts in keyed[0].chunk_by(|a, b| a.key == b.key) {
            let key = lefts[0].key;
            while rights.next_if(|rights| rights[0].key < key).is_some() {}
            let Some(rights) = rights.next_if(|rights| rights[0].key == key) else { continue };
            while earlier.next_if(|settled| settled.key < key).is_some() {}
            let is_new = is_plain && earlier.peek().is_none_or(|settled| settled.key != key);
            match (lefts, rights) {
                ([left], [right]) if left.amount_minor != right.amount_minor => {}
                ([left], [right])
                    if is_new
                        && (key.sort() == Sort::Code
                            || key.sort() == Sort::ShortCode
                                && self.is_within(pass.window, left.at, right.at)) =>
                {
                    self.outcome.partners[left.at as usize] = right.at;
                    (self.states[0][left.at as usize], self.states[1][right.at as usize]) =
                        (State::Matched, State::Matched);
                }
                _ => self.by_one_reference(pass, [lefts, rights]),
            }
        }
        self.keyed = keyed;
    }

    /// Each side's items have one key, and are in order of amount.
    fn by_one_reference(&mut self, pass: Pass, [lefts, rights]: [&[Keyed]; 2]) {
        let key = lefts[0].key;
        if lefts.len() > 1 && rights.len() > 1 {
            self.shared.insert(key);
        }
        for lefts in lefts.chunk_by(|a, b| a.amount_minor == b.amount_minor) {
            let rights = &rights
                [rights.partition_point(|right| right.amount_minor < lefts[0].amount_minor)..];
            let rights = &rights
                [..rights.partition_point(|right| right.amount_minor == lefts[0].amount_minor)];
            let open = |side, keyed: &[Keyed]| {
                keyed
                    .iter()
                    .map(|keyed| keyed.at)
                    .filter(|at| self.state(side, *at) == State::Open)
                    .collect()
            };
            let (bond, members) = (
                Bond { key, is_strong: key.sort() > Sort::Word },
                [open(0, lefts), open(1, rights)],
            );
            let Pairing { pairs, ties } = self.pair_copies(pass, bond, members);
            for (left, right) in pairs {
                self.accept(Group {
                    rule: pass.rule,
                    members: [smallvec![left], smallvec![right]],
                    key,
                    evidence: Text::default(),
                });
            }
            ties.iter().for_each(|[left, right]| self.tie([left, right]));
        }
    }

    pub(super) fn by_links(
        &mut self,
        pass: Pass,
        propose: fn(&Links, &mut Self, Pass, &mut Proposals),
    ) {
        let links = self.take_links();
        self.decide(pass, &links, propose);
        self.links = Some(links);
    }

    pub(super) fn by_pattern(&mut self, pass: Pass, patterns: &[Option<Regex>; 2]) {
        self.drop_matched();
        let by_pattern = Links::by_pattern(self, patterns);
        for propose in [Links::pairs, Links::groups, Links::within_tolerance] {
            self.decide(pass, &by_pattern, propose);
        }
        let mut links = self.take_links();
        links.absorb(by_pattern);
        self.links = Some(links);
    }

    pub(super) fn take_links(&mut self) -> Links {
        self.links.take().unwrap_or_else(|| {
            self.drop_matched();
            Links::in_texts(self)
        })
    }

    /// An item can have several identifiers. If they lead to different matches, none is made.
    fn decide(
        &mut self,
        pass: Pass,
        links: &Links,
        propose: fn(&Links, &mut Self, Pass, &mut Proposals),
    ) {
        let mut proposals = Proposals::default();
        propose(links, self, pass, &mut proposals);
        let Proposals { mut matches, ties } = proposals;
        matches.retain(|(members, _)| !self.is_forbidden(members));
        matches
            .iter_mut()
            .for_each(|(members, _)| members.iter_mut().for_each(|side| side.sort_unstable()));
        matches.sort_unstable_by(|a, b| {
            (&a.0, !a.1.is_strong, a.1.key).cmp(&(&b.0, !b.1.is_strong, b.1.key))
        });
        matches.dedup_by(|a, b| a.0 == b.0);
        // How many strong and how many weak proposals each item is in.
        let mut claims: HashMap<(usize, u32), [u32; 2]> =
            HashMap::with_capacity_and_hasher(2 * matches.len(), Default::default());
        for (members, bond) in &matches {
            each(members).for_each(|item| {
                claims.entry(item).or_default()[usize::from(!bond.is_strong)] += 1
            });
        }
        let mut contested = Vec::new();
        for (members, bond) in matches {
            let is_alone =
                |item| matches!((claims[&item], bond.is_strong), ([1, _], true) | ([0, 1], false));
            if each(&members).all(is_alone) {
                let evidence = links.evidence(self, bond.key, &members);
                self.accept(Group { rule: pass.rule, members, key: bond.key, evidence });
            } else {
                contested.push(members);
            }
        }
        for members in contested.into_iter().chain(ties) {
            let open = [0, 1].map(|side| {
                members[side]
                    .iter()
                    .copied()
                    .filter(|at| self.state(side, *at) != State::Matched)
                    .collect::<Vec<_>>()
            });
            if open.iter().all(|side| !side.is_empty()) {
                self.tie([&open[0], &open[1]]);
            }
        }
    }

    /// The matched items of this key and amount, by their days.
    pub(super) fn matched_days(&self, key: Key, amount_minor: i64) -> impl Iterator<Item = i32> {
        let of_side = move |side: usize| {
            let keyed = &self.keyed[side];
            let first = first_at_least(keyed.len(), key, |at| {
                (keyed[at].key, keyed[at].amount_minor) < (key, amount_minor)
            });
            let copies = keyed[first..]
                .iter()
                .take_while(move |keyed| (keyed.key, keyed.amount_minor) == (key, amount_minor));
            copies
                .take(MAX_COPIES_SEEN)
                .filter(move |keyed| self.state(side, keyed.at) == State::Matched)
                .map(move |keyed| self.day(side, keyed.at))
        };
        let earlier = self.task.earlier;
        let first = earlier
            .partition_point(|settled| (settled.key, settled.amount_minor) < (key, amount_minor));
        let earlier = earlier[first..]
            .iter()
            .take_while(move |settled| (settled.key, settled.amount_minor) == (key, amount_minor));
        of_side(0).chain(of_side(1)).chain(earlier.map(|settled| self.days.number(settled.on)))
    }
}

/// A binary search that starts where `key` would stand among evenly spread hashes.
fn first_at_least(length: usize, key: Key, is_before: impl Fn(usize) -> bool) -> usize {
    let guess = ((u128::from(key.0) * length as u128) >> 64) as usize;
    let (mut low, mut high, mut step) = (guess, guess, 64);
    while low > 0 && !is_before(low - 1) {
        (high, low, step) = (low - 1, low.saturating_sub(step), step * 4);
    }
    while high < length && is_before(high) {
        (low, high, step) = (high + 1, (high + step).min(length), step * 4);
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

pub(super) fn each(members: &Members) -> impl Iterator<Item = (usize, u32)> + Clone {
    (0..2).flat_map(move |side| members[side].iter().map(move |at| (side, *at)))
}
