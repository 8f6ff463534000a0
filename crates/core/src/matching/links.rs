//! Which open items share an identifier.

use foldhash::{HashMap, HashSet};
use regex::Regex;
use smallvec::SmallVec;

use super::by_identifier::each;
use super::copies::Bond;
use super::keys::{self, Key, Sieve, Sort};
use super::scanner::{Piece, Scanner};
use super::{Engine, Members, State, on_both_sides};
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
    pub spelled: HashMap<Key, Text>,
}

struct Offered(Sieve, HashSet<Key>);

impl Offered {
    fn of(keys: impl Iterator<Item = Key> + Clone) -> Self {
        let count = keys.clone().count();
        let mut all = HashSet::with_capacity_and_hasher(count, Default::default());
        all.extend(keys.clone());
        Self(Sieve::of(keys, count), all)
    }

    #[inline]
    fn has(&self, key: Key) -> bool {
        self.0.may_have(key) && self.1.contains(&key)
    }
}

impl Links {
    pub fn in_texts(engine: &Engine<'_>) -> Self {
        let (items, unmatched) = (engine.items, &engine.unmatched);
        // What each side offers to be found: each key, and whether it is a whole reference.
        let offers = on_both_sides(unmatched[0].len(), |side| {
            let (mut scanner, mut links, mut lengths) = (
                Scanner::default(),
                Vec::with_capacity(4 * unmatched[side].len()),
                items[side].texts().key_lengths,
            );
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
        let [references, others] = on_both_sides(unmatched[0].len(), |half| {
            let links = offers.iter().flat_map(|(links, _)| links);
            let keys = links.filter(|link| (link.role == Role::Reference) == (half == 0));
            Offered::of(keys.map(|link| link.key))
        });

        let [(left, left_in_text), (right, right_in_text)] =
            on_both_sides(unmatched[0].len(), |side| {
                let (mut scanner, mut pieces, mut of_known_forms) =
                    (Scanner::default(), Vec::new(), Vec::new());
                let (mut links, mut in_text) = (Vec::new(), HashMap::<_, SmallVec<_>>::default());
                let mut later_offers = &offers[side].0[..];
                let shapes = &items[1 - side].texts().shapes;
                for &at in &unmatched[side] {
                    let (item, own) = (engine.item(side, at), engine.key(side, at));
                    scanner.read(&[item.reference, item.description]);
                    pieces.clear();
                    of_known_forms.clear();
                    let count = later_offers.iter().take_while(|link| link.at == at).count();
                    let own_offers = later_offers.split_off(..count).unwrap_or_default();
                    scanner.pieces(offers[0].1 | offers[1].1, |piece| {
                        let is_reference = piece.key == own || references.has(piece.key);
                        if is_reference
                            || own_offers.iter().any(|link| link.key == piece.key)
                            || others.has(piece.key)
                        {
                            pieces.push((piece, is_reference));
                        }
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
                        let link = Link { key: piece.key, side: side as u8, at, role };
                        links.extend((!own_offers.contains(&link)).then_some(link));
                    }
                }
                (
                    keys::sorted(offers[side].0.iter().chain(&links).copied(), |link| link.key),
                    in_text,
                )
            });
        Self {
            shared: shared([&left, &right]),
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
        Self { shared: shared_among(links), spelled, ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        self.shared = shared_among([std::mem::take(&mut self.shared), other.shared].concat());
        self.spelled.extend(other.spelled);
    }

    /// Forgets the identifiers whose items are all matched.
    pub fn drop_spent(&mut self, engine: &Engine<'_>) {
        let is_matched = |link: &Link| engine.state(link.side.into(), link.at) == State::Matched;
        let live = self
            .shared
            .chunk_by(|a, b| a.key == b.key)
            .filter(|links| !links.iter().all(is_matched));
        self.shared = live.flatten().copied().collect();
    }

    /// Each identifier with the items that have it and are in one of `states`, if both sides have some.
    pub fn of_both_sides(
        &self,
        engine: &Engine<'_>,
        states: &[State],
        with_all_roles: bool,
    ) -> Vec<(Bond, Members)> {
        let is_in = |link: &Link| states.contains(&engine.state(link.side.into(), link.at));
        let of_a_key = |links: &[Link]| {
            let (mut members, mut doubtful, mut owners) =
                (Members::default(), Members::default(), [false; 2]);
            for link in links.iter().filter(|link| is_in(link)) {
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
        self.shared
            .chunk_by(|a, b| a.key == b.key)
            .filter(|links| links.iter().any(is_in))
            .filter_map(of_a_key)
            .collect()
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

fn shared_among(links: Vec<Link>) -> Vec<Link> {
    let [left, right] = [0, 1].map(|side| {
        keys::sorted(links.iter().copied().filter(|link| link.side == side), |link| link.key)
    });
    shared([&left, &right])
}

/// Keeps each item's most telling link to each identifier that both sides have. Each side's are sorted.
fn shared([left, right]: [&[Link]; 2]) -> Vec<Link> {
    let mut shared = Vec::with_capacity(left.len() + right.len());
    for sides in keys::in_both([left, right], |link| link.key) {
        let items = sides.into_iter().flat_map(|links| links.chunk_by(|a, b| a.at == b.at));
        // A token that stands beside a reference of its own form is also found as a piece.
        shared.extend(items.map(|links| {
            links[if links[0].role == Role::Reference { 0 } else { links.len() - 1 }]
        }));
    }
    shared
}
