//! Which open items share an identifier, and the matches that each identifier proposes.

use foldhash::{HashMap, HashSet};
use regex::Regex;
use smallvec::{SmallVec, smallvec};

use super::by_identifier::each;
use super::copies::{Bond, Pairing, SERIES_REACH};
use super::keys::{self, Key, Piece, Scanner, Sort};
use super::{Engine, Members, Pass, State, on_both_sides};
use crate::text::Text;

/// How an item has an identifier, from the most to the least telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Reference,
    InText,
    /// Cut out of a longer word or number, where it may stand by chance.
    Doubtful,
    /// In its text, while its own reference is another of the same form.
    BesideItsOwn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    key: Key,
    side: u8,
    at: u32,
    role: Role,
}

/// Each key, and whether its form is telling.
type Mentions = SmallVec<[(Key, bool); 2]>;

#[derive(Debug, Default)]
pub(super) struct Links {
    /// Sorted, and only of identifiers that both sides have.
    shared: Vec<Link>,
    /// For each side's items without a code of their own, the references that their texts seem to hold.
    pub in_text: [HashMap<u32, Mentions>; 2],
    /// How the identifiers that patterns found are spelled.
    spelled: HashMap<Key, Text>,
}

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
    pub fn in_texts(engine: &Engine<'_>) -> Self {
        let (items, unmatched) = (engine.task.items, &engine.unmatched);
        // What each side offers to be found: each key, and whether it is a whole reference.
        let offers = on_both_sides(unmatched[0].len(), |side| {
            let (mut scanner, mut links, mut lengths) =
                (Scanner::default(), Vec::new(), items[side].texts().key_lengths);
            for &at in &unmatched[side] {
                let (item, key) = (engine.item(side, at), engine.key(side, at));
                links.extend((key != Key::NONE).then_some(Link {
                    key,
                    side: side as u8,
                    at,
                    role: Role::Reference,
                }));
                let mut offer = |piece: Piece| {
                    lengths |= 1 << (piece.span.1 - piece.span.0);
                    links.push(Link { key: piece.key, side: side as u8, at, role: Role::InText });
                };
                scanner.read(&[item.reference]);
                scanner.bare_number().into_iter().for_each(&mut offer);
                scanner.read(&[item.description]);
                scanner.tokens().for_each(offer);
            }
            (links, lengths)
        });
        let mut offered: HashMap<Key, bool> = HashMap::with_capacity_and_hasher(
            offers[0].0.len() + offers[1].0.len(),
            Default::default(),
        );
        for link in offers.iter().flat_map(|(links, _)| links) {
            *offered.entry(link.key).or_default() |= link.role == Role::Reference;
        }

        let [(left, left_in_text), (right, right_in_text)] =
            on_both_sides(unmatched[0].len(), |side| {
                let (mut scanner, mut pieces, mut of_known_forms) =
                    (Scanner::default(), Vec::new(), Vec::new());
                let (mut links, mut in_text) =
                    (offers[side].0.clone(), HashMap::<_, SmallVec<_>>::default());
                let shapes = &items[1 - side].texts().shapes;
                for &at in &unmatched[side] {
                    let (item, own) = (engine.item(side, at), engine.key(side, at));
                    scanner.read(&[item.reference, item.description]);
                    pieces.clear();
                    of_known_forms.clear();
                    scanner.pieces(offers[0].1 | offers[1].1, |piece| {
                        pieces.extend(
                            offered.get(&piece.key).map(|is_reference| (piece, *is_reference)),
                        );
                        let is_of_a_known_form =
                            piece.key.sort() == Sort::Code && shapes.contains(&piece.shape);
                        of_known_forms.extend(is_of_a_known_form.then_some(piece.span));
                        if own.sort() <= Sort::Word && is_of_a_known_form {
                            in_text
                                .entry(at)
                                .or_default()
                                .push((piece.key, keys::is_telling(piece.shape)));
                        }
                    });
                    // INV-12 is not mentioned by INV-12-3, if that is a reference too.
                    let is_inside = |inner: &Piece| {
                        let holds = |outer: &Piece| {
                            outer.span != inner.span
                                && outer.span.0 <= inner.span.0
                                && inner.span.1 <= outer.span.1
                        };
                        pieces.iter().any(|(outer, is_reference)| {
                            *is_reference
                                && holds(outer)
                                && (outer.key != own
                                    || outer.shape != inner.shape && inner.span.0 == outer.span.0)
                        })
                    };
                    let mut own_shape = None;
                    for (piece, _) in
                        pieces.iter().filter(|(piece, _)| piece.key != own && !is_inside(piece))
                    {
                        let is_beside = *own_shape
                            .get_or_insert_with(|| keys::of_reference(item.reference).1)
                            == piece.shape;
                        let starts_another = || {
                            of_known_forms
                                .iter()
                                .any(|(start, end)| *start == piece.span.0 && *end > piece.span.1)
                        };
                        let role = match scanner.is_cut_out(piece.span) {
                            true if starts_another() => continue,
                            _ if is_beside => Role::BesideItsOwn,
                            true => Role::Doubtful,
                            false => Role::InText,
                        };
                        links.push(Link { key: piece.key, side: side as u8, at, role });
                    }
                }
                links.sort_unstable_by_key(|link| link.key);
                (links, in_text)
            });
        Self {
            shared: shared([left, right].concat()),
            in_text: [left_in_text, right_in_text],
            spelled: HashMap::default(),
        }
    }

    pub fn by_pattern(engine: &Engine<'_>, patterns: &[Option<Regex>; 2]) -> Self {
        let (mut links, mut spelled) = (Vec::new(), HashMap::default());
        for (side, pattern) in patterns.iter().enumerate() {
            for &at in &engine.unmatched[side] {
                let item = engine.item(side, at);
                let text = [item.reference, item.counterparty, item.description].join(" ");
                let found = pattern
                    .iter()
                    .flat_map(|pattern| pattern.captures_iter(&text))
                    .filter_map(|found| found.get(1).or(found.get(0)));
                for identifier in found
                    .map(|found| found.as_str())
                    .chain(pattern.is_none().then_some(item.reference))
                {
                    // Whatever a user's pattern finds is telling.
                    let key = Some(Key::of(identifier))
                        .filter(|key| *key != Key::NONE)
                        .map(|key| Key(key.0 | Sort::Code as u64));
                    links.extend(key.map(|key| Link {
                        key,
                        side: side as u8,
                        at,
                        role: Role::Reference,
                    }));
                    spelled.extend(key.map(|key| (key, Text::from(identifier.to_uppercase()))));
                }
            }
        }
        Self { shared: shared(links), spelled, ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        self.shared = shared([std::mem::take(&mut self.shared), other.shared].concat());
        self.spelled.extend(other.spelled);
    }

    /// Each identifier with the items that have it and are in one of `states`, if both sides have some.
    pub fn of_both_sides(
        &self,
        engine: &Engine<'_>,
        states: &[State],
        with_all_roles: bool,
    ) -> Vec<(Bond, Members)> {
        let of_a_key = |links: &[Link]| {
            let (mut members, mut doubtful, mut owners) =
                (Members::default(), Members::default(), [false; 2]);
            for link in links
                .iter()
                .filter(|link| states.contains(&engine.state(link.side.into(), link.at)))
            {
                let side = usize::from(link.side);
                match link.role {
                    Role::Doubtful => doubtful[side].push(link.at),
                    Role::BesideItsOwn if !with_all_roles => {}
                    _ => members[side].push(link.at),
                }
                owners[side] |= link.role == Role::Reference;
            }
            let is_sure = members.iter().all(|side| !side.is_empty());
            members
                .iter_mut()
                .zip(doubtful)
                .filter(|(sure, _)| sure.is_empty())
                .for_each(|(side, doubtful)| *side = doubtful);
            let key = links[0].key;
            let is_strong = match key.sort() {
                Sort::Code => is_sure && owners.contains(&true),
                Sort::ShortCode => {
                    owners == [true; 2] && links.iter().all(|link| link.role == Role::Reference)
                }
                _ => false,
            };
            members
                .iter()
                .all(|side| !side.is_empty())
                .then_some((Bond { key, is_strong }, members))
        };
        self.shared.chunk_by(|a, b| a.key == b.key).filter_map(of_a_key).collect()
    }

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
        let paired: HashSet<(usize, u32)> =
            proposals.matches.iter().flat_map(|(members, _)| each(members)).collect();
        let mut groups = Proposals::default();
        self.groups_within(engine, pass, tolerance, &mut groups);
        proposals.matches.extend(
            groups
                .matches
                .into_iter()
                .filter(|(members, _)| each(members).all(|item| !paired.contains(&item))),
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
        for (bond, members) in self.of_both_sides(engine, &[State::Open], false) {
            let mut by_amount: SmallVec<[_; 4]> =
                each(&members).map(|(side, at)| (engine.amount(side, at), side, at)).collect();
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
            let days = each(members).map(|(side, at)| engine.day(side, at));
            let span = days.clone().max().unwrap_or(0) - days.min().unwrap_or(0);
            let recurs =
                || fewer > 1 || engine.is_a_series(bond.key, engine.amount(0, members[0][0]));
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
        let mut by_payment = HashMap::<_, (Bond, SmallVec<_>)>::default();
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
                    let (first, named) = by_payment
                        .entry((side, members[side][0]))
                        .or_insert((bond, SmallVec::new()));
                    first.key = first.key.min(bond.key);
                    named.push(other);
                }
            }
        }
        // One payment that names several invoices.
        for ((side, at), (bond, named)) in by_payment {
            let mut members = Members::default();
            (members[side], members[1 - side]) = (smallvec![at], named);
            proposals.matches.extend(is_whole(&members, bond).then_some((members, bond)));
        }
    }

    /// How the identifier that joins a match is spelled.
    pub fn evidence(&self, engine: &Engine<'_>, key: Key, members: &Members) -> Text {
        if let Some(spelled) = self.spelled.get(&key) {
            return spelled.clone();
        }
        if let Some((side, at)) = each(members).find(|(side, at)| engine.key(*side, *at) == key) {
            return engine.item(side, at).reference.into();
        }
        let (item, mut scanner, mut found) =
            (engine.item(0, members[0][0]), Scanner::default(), None);
        scanner.read(&[item.reference, item.description]);
        scanner.pieces(!1, |piece| found = found.or((piece.key == key).then_some(piece.span)));
        found.map(|span| scanner.text(span).into()).unwrap_or_default()
    }
}

impl Engine<'_> {
    /// Whether two items have codes of one form, such as invoice numbers, and none of that form in common.
    pub(super) fn have_rival_references(&self, left: u32, right: u32) -> bool {
        let items = [self.item(0, left), self.item(1, right)];
        let has_digits = |text: &str| text.bytes().any(|byte| byte.is_ascii_digit());
        if !items.iter().all(|item| has_digits(item.reference) || has_digits(item.description)) {
            return false;
        }
        let [left, right] = items;
        if names_a_neighbour(left.description, right.reference)
            || names_a_neighbour(right.description, left.reference)
        {
            return true;
        }
        let mut scanner = Scanner::default();
        let [ours, theirs] = items.map(|item| {
            let (key, shape, _) = keys::of_reference(item.reference);
            scanner.read(&[item.description]);
            let in_text = scanner
                .tokens()
                .filter(|token| keys::is_telling(token.shape))
                .map(|token| (token.shape, token.key));
            in_text
                .chain((shape != Key::NONE).then_some((shape, key)))
                .collect::<SmallVec<[_; 4]>>()
        });
        let is_in_common =
            |shape: Key| ours.iter().any(|code| code.0 == shape && theirs.contains(code));
        ours.iter().any(|(shape, _)| {
            theirs.iter().any(|(other, _)| other == shape) && !is_in_common(*shape)
        })
    }
}

/// Whether a text has another number of the range that a plain number is from, as 1002 is of 1001's.
fn names_a_neighbour(text: &str, reference: &str) -> bool {
    let is_plain = reference.len() >= 4 && reference.bytes().all(|byte| byte.is_ascii_digit());
    let numbers = || text.split(|letter: char| !letter.is_ascii_digit());
    is_plain
        && numbers().all(|number| number != reference)
        && numbers().any(|number| number.len() == reference.len() && number[..2] == reference[..2])
}

/// Keeps each item's most telling link to each identifier that both sides have.
fn shared(mut links: Vec<Link>) -> Vec<Link> {
    // Each side's are in order already, which a stable sort makes use of.
    links.sort_by_key(|link| link.key);
    let mut shared = Vec::new();
    for of_a_key in links
        .chunk_by_mut(|a, b| a.key == b.key)
        .filter(|links| links.iter().any(|link| link.side != links[0].side))
    {
        of_a_key.sort_unstable();
        shared.extend(of_a_key.chunk_by(|a, b| (a.side, a.at) == (b.side, b.at)).map(
            |of_an_item| {
                // A token that stands beside a reference of its own form is also found as a piece.
                let roles = of_an_item.iter().map(|link| link.role);
                Link {
                    role: if of_an_item[0].role == Role::Reference {
                        Role::Reference
                    } else {
                        roles.max().unwrap_or(Role::InText)
                    },
                    ..of_an_item[0]
                }
            },
        ));
    }
    shared
}
