//! Pairs items that share an identifier and an amount. Those of one party are copies of each other,
//! which only their dates tell apart.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::keys::{Key, Sort};
use super::names::NameId;
use super::{Engine, Members, Pass};

/// How far a payment of a series may lie from its own date, in business days.
pub(super) const SERIES_REACH: i32 = 10;
const MAX_NAMES_COMPARED: usize = 32;

#[derive(Default)]
pub(super) struct Pairing {
    pub pairs: SmallVec<[(u32, u32); 1]>,
    pub ties: Vec<Members>,
}

/// What joins the items, and whether that is so telling that it holds at any distance and under any name.
#[derive(Clone, Copy)]
pub(super) struct Bond {
    pub key: Key,
    pub is_strong: bool,
}

impl Engine<'_> {
    pub(super) fn pair_copies(&mut self, pass: Pass, bond: Bond, members: Members) -> Pairing {
        if members.iter().all(|side| side.len() > 1) {
            self.series.insert((bond.key, self.amount(0, members[0][0])));
        }
        let mut pairing = self.pair_by_party(pass, bond, members);
        // A third party may pay an invoice. But a batch's token or a short number may be anyone's.
        let is_shared = self.shared.contains(&bond.key);
        if is_shared || bond.key.sort() == Sort::ShortCode {
            pairing.pairs.retain(|(left, right)| {
                !is_shared && self.is_within(pass.window, *left, *right)
                    || !self.are_strangers(*left, *right)
            });
        }
        pairing
    }

    fn are_strangers(&mut self, left: u32, right: u32) -> bool {
        let names = [self.name(0, left), self.name(1, right)];
        !names.contains(&NameId::NONE) && !self.names.are_alike(names[0], names[1])
    }

    /// Whether the identifier and the amount recur, here or in earlier runs.
    pub(super) fn is_a_series(&self, key: Key, amount_minor: i64) -> bool {
        let was_seen = || {
            self.task
                .earlier
                .binary_search_by_key(&(key, amount_minor), |settled| {
                    (settled.key, settled.amount_minor)
                })
                .is_ok()
        };
        self.series.contains(&(key, amount_minor)) || was_seen()
    }

    fn pair_by_party(&mut self, pass: Pass, bond: Bond, members: Members) -> Pairing {
        let mut pairing = Pairing::default();
        if members.iter().any(SmallVec::is_empty) {
            return pairing;
        }
        if let ([left], [right], true) = (&members[0][..], &members[1][..], bond.is_strong) {
            if self.is_within(self.far_reach(pass, bond, &members), *left, *right) {
                pairing.pairs.push((*left, *right));
            }
            return pairing;
        }
        let names = [0, 1]
            .map(|side| members[side].iter().map(|at| self.name(side, *at)).collect::<Vec<_>>());
        let mut distinct = names.concat();
        distinct.sort_unstable();
        distinct.dedup();
        distinct.retain(|name| *name != NameId::NONE);
        let parties = self.parties(&distinct);
        let party = |name: &NameId| distinct.binary_search(name).ok().map(|at| parties[at]);
        let has_one_party = |names: &Vec<NameId>| {
            let mut named = names.iter().filter_map(party);
            named.next().is_none_or(|first| named.all(|other| other == first))
        };
        // A payment may come from a third party, so a strong bond asks only that each side is one.
        if if bond.is_strong { names.iter().all(has_one_party) } else { has_one_party(&distinct) } {
            self.pair_by_date(pass, bond, members, &mut pairing);
            return pairing;
        }

        let mut by_party: BTreeMap<Option<usize>, Members> = BTreeMap::new();
        for side in [0, 1] {
            for (at, name) in members[side].iter().zip(&names[side]) {
                by_party.entry(party(name)).or_default()[side].push(*at);
            }
        }
        let nameless = by_party.remove(&None).unwrap_or_default();
        let mut unclaimed = Members::default();
        for of_a_party in by_party.into_values() {
            match of_a_party.iter().position(SmallVec::is_empty) {
                Some(empty) => unclaimed[1 - empty].extend_from_slice(&of_a_party[1 - empty]),
                None => self.pair_by_date(pass, bond, of_a_party, &mut pairing),
            }
        }
        // An item with no name could be that of any party that has none of its own on its side.
        for side in [0, 1] {
            let mut rest = Members::default();
            rest[side].clone_from(&nameless[side]);
            rest[1 - side].extend(unclaimed[1 - side].iter().chain(&nameless[1 - side]).copied());
            self.pair_if_alone(pass, rest, &mut pairing);
        }
        pairing.pairs.sort_unstable();
        pairing.pairs.dedup();
        pairing
    }

    /// For each name, a number that similar names share.
    fn parties(&self, names: &[NameId]) -> Vec<usize> {
        let mut parties: Vec<usize> = (0..names.len()).collect();
        for (at, name) in names.iter().enumerate().filter(|_| names.len() <= MAX_NAMES_COMPARED) {
            for other in (0..at).filter(|other| self.names.are_alike(*name, names[*other])) {
                let (from, to) = (parties[at], parties[other]);
                parties.iter_mut().filter(|party| **party == from).for_each(|party| *party = to);
            }
        }
        parties
    }

    /// Items that are no copies match only where each is the other's one candidate in the window.
    pub(super) fn pair_if_alone(&self, pass: Pass, members: Members, pairing: &mut Pairing) {
        for cluster in self.clusters(members, pass.window) {
            match (&cluster[0][..], &cluster[1][..]) {
                ([], _) | (_, []) => {}
                ([left], [right]) => pairing.pairs.push((*left, *right)),
                _ => pairing.ties.push(cluster),
            }
        }
    }

    /// Splits items wherever more than `gap` business days lie between two.
    pub(super) fn clusters(&self, members: Members, gap: i32) -> Vec<Members> {
        let mut dated: Vec<_> = (0..2)
            .flat_map(|side| members[side].iter().map(move |at| (self.day(side, *at), side, *at)))
            .collect();
        dated.sort_unstable();
        let of_a_cluster = |cluster: &[(i32, usize, u32)]| {
            [0, 1].map(|side| {
                cluster.iter().filter(|item| item.1 == side).map(|item| item.2).collect()
            })
        };
        dated.chunk_by(|a, b| b.0 - a.0 <= gap).map(of_a_cluster).collect()
    }

    pub(super) fn is_within(&self, reach: i32, left: u32, right: u32) -> bool {
        reach == i32::MAX || (self.day(0, left) - self.day(1, right)).abs() <= reach
    }

    /// In a series, such as a rent, the next payment must not be taken for a late one.
    fn far_reach(&self, pass: Pass, bond: Bond, members: &Members) -> i32 {
        match () {
            () if pass.is_bound || !bond.is_strong => pass.window,
            () if self.is_a_series(bond.key, self.amount(0, members[0][0])) => {
                SERIES_REACH.max(pass.window)
            }
            () => i32::MAX,
        }
    }

    fn pair_by_date(&self, pass: Pass, bond: Bond, mut members: Members, pairing: &mut Pairing) {
        let far = self.far_reach(pass, bond, &members);
        for (side, members) in members.iter_mut().enumerate() {
            members.sort_unstable_by_key(|at| self.item(side, *at));
        }
        // Two invoices that only share a customer's number are no copies.
        let has_several_references = |side: usize| {
            let mut own = members[side]
                .iter()
                .map(|at| self.key(side, *at))
                .filter(|key| key.sort() > Sort::Word && *key != bond.key);
            own.next().is_some_and(|first| own.any(|other| other != first))
        };
        if has_several_references(0) || !bond.is_strong && has_several_references(1) {
            return self.pair_if_alone(pass, members, pairing);
        }
        let in_order = members[0].iter().copied().zip(members[1].iter().copied());
        if members[0].len() == members[1].len()
            && in_order.clone().all(|(left, right)| self.is_within(pass.window, left, right))
        {
            return pairing.pairs.extend(in_order);
        }
        // Near dates go first, so that a recurring payment finds its own month.
        let wider = std::iter::successors(Some(0), |reach: &i32| {
            (*reach < far).then(|| (reach + 1).saturating_add(reach / 2).min(far))
        });
        for reach in wider {
            if members.iter().any(SmallVec::is_empty) {
                break;
            }
            let [left, right] = &mut members;
            let mut rights = std::mem::take(right).into_iter().peekable();
            left.retain(|ours| {
                let day = self.day(0, *ours);
                right.extend(std::iter::from_fn(|| {
                    rights.next_if(|theirs| day - self.day(1, *theirs) > reach)
                }));
                let theirs = rights.next_if(|theirs| self.day(1, *theirs) - day <= reach);
                theirs.map(|theirs| pairing.pairs.push((*ours, theirs))).is_none()
            });
            right.extend(rights);
        }
    }
}
