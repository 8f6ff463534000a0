//! The matches that each shared identifier proposes.

use smallvec::{SmallVec, smallvec};

use super::by_identifier::each;
use super::copies::{Bond, Pairing, SERIES_REACH};
use super::links::Links;
use super::{Engine, Members, NO_PARTNER, Pass, State};

#[derive(Default)]
pub(super) struct Proposals {
    pub matches: Vec<(Members, Bond)>,
    pub ties: Vec<Members>,
}

impl Proposals {
    fn add(&mut self, Pairing { pairs, ties }: Pairing, bond: Bond) {
        self.matches.extend(
            pairs.into_iter().map(|(left, right)| ([smallvec![left], smallvec![right]], bond)),
        );
        self.ties.extend(ties.into_iter().filter(|_| bond.is_strong));
    }
}

impl Links {
    /// One to one, with equal amounts.
    pub fn pairs(&self, engine: &mut Engine<'_>, pass: Pass, proposals: &mut Proposals) {
        self.pairs_within(engine, pass, |_| 0, proposals);
    }

    /// One to many and many to one, with equal sums.
    pub fn groups(&self, engine: &mut Engine<'_>, pass: Pass, proposals: &mut Proposals) {
        self.groups_within(engine, pass, |_| 0, proposals);
    }

    pub fn within_tolerance(&self, engine: &mut Engine<'_>, pass: Pass, proposals: &mut Proposals) {
        let Some(tolerance) = engine.task.matching.tolerance_in(engine.task.currency) else {
            return;
        };
        self.pairs_within(engine, pass, tolerance, proposals);
        let mut is_paired = engine.items.map(|items| vec![false; items.len()]);
        let paired = proposals.matches.iter().flat_map(|(members, _)| each(members));
        paired.for_each(|(side, at)| is_paired[side][at as usize] = true);
        let mut groups = Proposals::default();
        self.groups_within(engine, pass, tolerance, &mut groups);
        proposals.matches.extend(
            groups.matches.into_iter().filter(|(members, _)| {
                each(members).all(|(side, at)| !is_paired[side][at as usize])
            }),
        );
    }

    fn pairs_within(
        &self,
        engine: &mut Engine<'_>,
        pass: Pass,
        tolerance: impl Fn(i128) -> i128,
        proposals: &mut Proposals,
    ) {
        let fits = |left: i64, right: i64| {
            left.signum() == right.signum()
                && (i128::from(left) - i128::from(right)).abs() <= tolerance(left.into())
        };
        let bonded = self.of_both_sides(engine, &[State::Open], false);
        let strong_first = [true, false].into_iter().flat_map(|is_strong| {
            bonded.iter().filter(move |(bond, _)| bond.is_strong == is_strong)
        });
        let mut proposed = vec![NO_PARTNER; engine.items[0].len()];
        for &(bond, ref members) in strong_first {
            // A weak bond adds nothing to a pair that a strong one has proposed.
            if let ([left], [right]) = (&members[0][..], &members[1][..]) {
                let (ours, theirs) = (engine.amount(0, *left), engine.amount(1, *right));
                if !fits(ours, theirs) || !bond.is_strong && proposed[*left as usize] == *right {
                    continue;
                }
            }
            let mut by_amount: SmallVec<[_; 4]> =
                each(members).map(|(side, at)| (engine.amount(side, at), side, at)).collect();
            by_amount.sort_unstable();
            if members.iter().all(|side| side.len() > 1) {
                engine.shared.insert(bond.key);
            }
            for alike in by_amount.chunk_by(|a, b| fits(a.0, b.0) || fits(b.0, a.0)) {
                let members: Members = [0, 1].map(|side| {
                    alike.iter().filter(|item| item.1 == side).map(|item| item.2).collect()
                });
                let differ = |side: usize| {
                    members[side]
                        .iter()
                        .any(|at| engine.amount(side, *at) != engine.amount(side, members[side][0]))
                };
                let mut pairing = Pairing::default();
                match differ(0) || differ(1) {
                    // They are no copies, so a date must not choose among them.
                    true => engine.pair_if_alone(pass, members, &mut pairing),
                    false => pairing = engine.pair_copies(pass, bond, members),
                }
                pairing.pairs.retain(|(left, right)| {
                    fits(engine.amount(0, *left), engine.amount(1, *right))
                });
                // A number that two texts share says less than two references that differ.
                pairing.pairs.retain(|(left, right)| {
                    bond.is_strong || !engine.have_rival_references(*left, *right)
                });
                for (left, right) in pairing.pairs.iter().filter(|_| bond.is_strong) {
                    proposed[*left as usize] = *right;
                }
                proposals.add(pairing, bond);
            }
        }
    }

    fn groups_within(
        &self,
        engine: &mut Engine<'_>,
        pass: Pass,
        tolerance: impl Fn(i128) -> i128,
        proposals: &mut Proposals,
    ) {
        let engine = &*engine;
        let is_whole = |members: &Members, bond: Bond| {
            let [left, right] = [0, 1].map(|side| {
                members[side].iter().map(|at| i128::from(engine.amount(side, *at))).sum::<i128>()
            });
            let (fewer, more) =
                (members[0].len().min(members[1].len()), members[0].len().max(members[1].len()));
            if fewer == 0 {
                return false;
            }
            let days = each(members).map(|(side, at)| engine.day(side, at));
            let span = days.clone().max().unwrap_or(0) - days.min().unwrap_or(0);
            let recurs = || {
                fewer > 1
                    || members[0]
                        .iter()
                        .any(|at| engine.is_a_series(bond.key, engine.amount(0, *at)))
            };
            let is_near = match bond.is_strong && !pass.is_bound {
                true => span <= SERIES_REACH.max(2 * pass.window) || !recurs(),
                false => span <= 2 * pass.window,
            };
            // Sums that agree say nothing of who got what.
            let has_several_parties = |side: usize| {
                members[side].iter().any(|at| {
                    engine.item(side, *at).counterparty
                        != engine.item(side, members[side][0]).counterparty
                })
            };
            let has_rivals = || {
                members[0].iter().any(|left| {
                    members[1].iter().any(|right| engine.have_rival_references(*left, *right))
                })
            };
            (fewer == 1
                || fewer > 1
                    && bond.is_strong
                    && !(has_several_parties(0) && has_several_parties(1)))
                && more > 1
                && (left - right).abs() <= tolerance(left)
                && is_near
                && (bond.is_strong || !has_rivals())
        };
        // A surplus copy must not spoil the sum.
        let without_copies = |members: &Members, side: usize| {
            let mut members = members.clone();
            members[side].sort_unstable_by_key(|at| {
                (
                    engine.amount(side, *at),
                    engine.item(side, *at).counterparty,
                    engine.item(side, *at),
                )
            });
            members[side].dedup_by_key(|at| {
                (
                    engine.amount(side, *at),
                    engine.key(side, *at),
                    engine.item(side, *at).counterparty,
                )
            });
            members
        };
        let whole = |members: &Members, bond| match is_whole(members, bond) {
            true => Some(members.clone()),
            false => [1, 0]
                .into_iter()
                .filter(|side| members[*side].len() > 1)
                .map(|side| without_copies(members, side))
                .find(|members| is_whole(members, bond)),
        };
        let mut naming = Vec::new();
        for (bond, members) in self.of_both_sides(engine, &[State::Open], true) {
            if members[0].len() + members[1].len() > 2 {
                // A token that comes back each month joins each month's items, and not all.
                let clusters = engine.clusters(members.clone(), pass.window);
                let of_clusters: Vec<Members> = clusters
                    .iter()
                    .filter(|_| clusters.len() > 1)
                    .filter_map(|cluster| whole(cluster, bond))
                    .collect();
                let found = if of_clusters.is_empty() {
                    whole(&members, bond).into_iter().collect()
                } else {
                    of_clusters
                };
                proposals.matches.extend(found.into_iter().map(|members| (members, bond)));
            }
            for side in (0..2).filter(|side| {
                bond.is_strong && members[*side].len() == 1 && members[1 - side].len() == 1
            }) {
                let other = members[1 - side][0];
                if engine.key(1 - side, other) == bond.key || self.spelled.contains_key(&bond.key) {
                    naming.push(((side, members[side][0]), bond.key, other));
                }
            }
        }
        // One payment that names several invoices.
        naming.sort_unstable();
        for named in naming.chunk_by(|a, b| a.0 == b.0).filter(|named| named.len() > 1) {
            let ((side, at), key, _) = named[0];
            let (bond, mut members) = (Bond { key, is_strong: true }, Members::default());
            members[side] = smallvec![at];
            members[1 - side] = named.iter().map(|(.., other)| *other).collect();
            proposals.matches.extend(is_whole(&members, bond).then_some((members, bond)));
        }
    }
}
