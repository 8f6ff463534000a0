//! The rules that go by a reference, wherever it stands.

use foldhash::HashMap;
use regex::Regex;
use smallvec::smallvec;

use super::copies::{Bond, Pairing};
use super::keys::{Key, Sort};
use super::links::{Links, Proposals};
use super::{Engine, Group, Keyed, Members, Pass, State, on_both_sides};
use crate::text::Text;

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

    /// For the keys and amounts that are `wanted`, in order, the days of the matched items that have them.
    pub(super) fn matched_days(
        &self,
        wanted: &[(Key, i64)],
    ) -> impl Iterator<Item = ((Key, i64), i32)> {
        fn among<T>(
            wanted: &[(Key, i64)],
            sorted: impl Iterator<Item = ((Key, i64), T)>,
        ) -> impl Iterator<Item = ((Key, i64), T)> {
            let mut wanted = wanted.iter().peekable();
            sorted.filter(move |(had, _)| {
                while wanted.next_if(|wanted| *wanted < had).is_some() {}
                wanted.peek() == Some(&had)
            })
        }
        let here = on_both_sides(wanted.len(), |side| {
            let found = among(
                wanted,
                self.keyed[side].iter().map(|keyed| ((keyed.key, keyed.amount_minor), keyed.at)),
            );
            found
                .filter(|(_, at)| self.state(side, *at) == State::Matched)
                .map(|(had, at)| (had, self.day(side, at)))
                .collect::<Vec<_>>()
        });
        let earlier = among(
            wanted,
            self.task
                .earlier
                .iter()
                .map(|settled| ((settled.key, settled.amount_minor), settled.on)),
        );
        here.into_iter().flatten().chain(earlier.map(|(had, on)| (had, self.days.number(on))))
    }
}

pub(super) fn each(members: &Members) -> impl Iterator<Item = (usize, u32)> + Clone {
    (0..2).flat_map(move |side| members[side].iter().map(move |at| (side, *at)))
}
