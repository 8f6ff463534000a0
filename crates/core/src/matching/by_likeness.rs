//! The rules for items that share no identifier: by name, or by amount and date alone.
//!
//! Items that are alike in all that is compared form a node. Two nodes match if each is the other's
//! only candidate, and they are equal in number.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;
use smallvec::smallvec;

use super::keys::{Key, Sort};
use super::names::NameId;
use super::{By, Engine, Group, Pass, State};
use crate::text::Text;

/// Up to this many pairs of names of one amount are all compared.
const MAX_PAIRS: usize = 1024;
/// Beyond that, names are compared that share the start or the end of a word with at most this many.
const MAX_SHARING: usize = 48;

/// What an item has that the other side's could contradict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    None,
    Word,
    Code,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fact {
    amount_minor: i64,
    side: usize,
    /// Whether the name is its own, and no description that stands in for one.
    is_named: bool,
    /// What the rule goes by.
    name: NameId,
    mark: Mark,
    on: Date,
    key: Key,
    own_name: NameId,
    at: u32,
}

struct Node {
    facts: Range<usize>,
    day: i32,
    candidates: usize,
    /// The first few.
    neighbours: smallvec::SmallVec<[usize; 3]>,
}

/// The nodes of one side and name, in lists by their marks.
#[derive(Clone)]
struct Party {
    name: NameId,
    is_named: bool,
    lists: smallvec::SmallVec<[(Mark, Range<usize>); 2]>,
}

impl Mark {
    /// Equal references have had their turn, so two of one sort disagree.
    pub fn contradicts(self, other: Self) -> bool {
        self == other && self != Self::None
    }
}

impl Engine<'_> {
    pub(super) fn mark(&self, side: usize, at: u32) -> Mark {
        let in_text = || self.links.as_ref().and_then(|links| links.in_text[side].get(&at));
        match self.key(side, at).sort() {
            Sort::Code | Sort::ShortCode => Mark::Code,
            _ if in_text().is_some_and(|found| found.iter().any(|(_, is_telling)| *is_telling)) => {
                Mark::Code
            }
            Sort::Word => Mark::Word,
            Sort::None => Mark::None,
        }
    }

    pub(super) fn by_likeness(&mut self, pass: Pass, by: By) {
        let links = self.take_links();
        // An item whose reference the other side has is that one's, whatever their amounts.
        let bonded = links
            .of_both_sides(self, &[State::Open, State::Tied], false)
            .into_iter()
            .filter(|(bond, _)| bond.is_strong);
        let reserved: HashSet<(usize, u32)> = bonded
            .flat_map(|(_, members)| super::by_identifier::each(&members).collect::<Vec<_>>())
            .collect();
        self.links = Some(links);
        self.drop_matched();

        let amounts = [0, 1].map(|side| {
            self.unmatched[side].iter().map(|at| self.amount(side, *at)).collect::<HashSet<_>>()
        });
        let mut facts = Vec::new();
        for side in [0, 1] {
            for index in 0..self.unmatched[side].len() {
                let (at, amount_minor) =
                    (self.unmatched[side][index], self.amount(side, self.unmatched[side][index]));
                if !amounts[1 - side].contains(&amount_minor) || reserved.contains(&(side, at)) {
                    continue;
                }
                let (item, own_name) = (self.item(side, at), self.name(side, at));
                let is_named = own_name != NameId::NONE;
                let name = match by {
                    By::AmountAndDate => NameId::NONE,
                    By::SimilarCounterparty if !is_named => self.names.id(item.description),
                    _ => own_name,
                };
                if name != NameId::NONE || by == By::AmountAndDate {
                    let (mark, key) = (self.mark(side, at), self.key(side, at));
                    facts.push(Fact {
                        amount_minor,
                        side,
                        is_named,
                        name,
                        mark,
                        on: item.on,
                        key,
                        own_name,
                        at,
                    });
                }
            }
        }
        facts.sort_unstable();
        for of_an_amount in facts.chunk_by(|a, b| a.amount_minor == b.amount_minor) {
            self.match_amount(pass, by, of_an_amount);
        }
    }

    fn match_amount(&mut self, pass: Pass, by: By, facts: &[Fact]) {
        let (mut nodes, mut parties): (Vec<Node>, [Vec<Party>; 2]) = Default::default();
        for alike in facts.chunk_by(|a, b| Fact { at: b.at, ..*a } == *b) {
            let (Fact { side, is_named, name, mark, on, .. }, first) =
                (alike[0], nodes.last().map_or(0, |node| node.facts.end));
            if parties[side]
                .last()
                .is_none_or(|party| (party.name, party.is_named) != (name, is_named))
            {
                parties[side].push(Party { name, is_named, lists: smallvec![] });
            }
            let lists = &mut parties[side].last_mut().expect("it is there").lists;
            match lists.last_mut().filter(|(last, _)| *last == mark) {
                Some((_, list)) => list.end += 1,
                None => lists.push((mark, nodes.len()..nodes.len() + 1)),
            }
            nodes.push(Node {
                facts: first..first + alike.len(),
                day: self.days.number(on),
                candidates: 0,
                neighbours: smallvec![],
            });
        }
        for (left, right) in self.compatible(by, &parties) {
            for (ours, our_list) in &parties[0][left].lists {
                for (_, their_list) in
                    parties[1][right].lists.iter().filter(|(theirs, _)| !ours.contradicts(*theirs))
                {
                    link(&mut nodes, our_list.clone(), their_list.clone(), pass.window);
                    link(&mut nodes, their_list.clone(), our_list.clone(), pass.window);
                }
            }
        }

        let members = |node: &Node| {
            facts[node.facts.clone()].iter().map(|fact| fact.at).collect::<Vec<u32>>()
        };
        let mut ties = Vec::new();
        for node in nodes.iter().filter(|node| node.candidates > 0) {
            let (side, other) = (facts[node.facts.start].side, &nodes[node.neighbours[0]]);
            if (node.candidates, other.candidates, node.facts.len()) != (1, 1, other.facts.len()) {
                ties.push(node);
            } else if side == 0 && !self.match_nodes(pass, [members(node), members(other)]) {
                ties.extend([node, other]);
            }
        }
        for node in ties {
            let rivals: Vec<u32> = node
                .neighbours
                .iter()
                .flat_map(|other| facts[nodes[*other].facts.clone()].iter().take(3))
                .map(|fact| fact.at)
                .collect();
            facts[node.facts.clone()]
                .iter()
                .for_each(|fact| self.tie_one(fact.side, fact.at, &rivals));
        }
    }

    /// False if an earlier rule found a rival, or if the texts of both sides tell their twins apart.
    fn match_nodes(&mut self, pass: Pass, mut members: [Vec<u32>; 2]) -> bool {
        for (side, members) in members.iter_mut().enumerate() {
            members.sort_unstable_by_key(|at| self.item(side, *at));
        }
        let differ = |side: usize| {
            members[side].iter().any(|at| {
                self.item(side, *at).description != self.item(side, members[side][0]).description
            })
        };
        if differ(0) && differ(1)
            || (0..2)
                .any(|side| members[side].iter().any(|at| self.state(side, *at) == State::Tied))
        {
            return false;
        }
        for (left, right) in members[0].iter().zip(&members[1]) {
            if self.have_rival_references(*left, *right) {
                continue;
            }
            self.accept(Group {
                rule: pass.rule,
                members: [smallvec![*left], smallvec![*right]],
                key: Key::NONE,
                evidence: Text::default(),
            });
        }
        true
    }

    /// The pairs of a left and a right party that the rule lets match.
    fn compatible(&self, by: By, [left, right]: &[Vec<Party>; 2]) -> Vec<(usize, usize)> {
        let all =
            (0..left.len()).flat_map(|ours| (0..right.len()).map(move |theirs| (ours, theirs)));
        let is_similar = |(ours, theirs): &(usize, usize)| match (&left[*ours], &right[*theirs]) {
            (Party { is_named: true, name, .. }, Party { is_named: true, name: other, .. }) => {
                self.names.are_alike(*name, *other)
            }
            (Party { is_named: true, name, .. }, text)
            | (text, Party { is_named: true, name, .. }) => self.names.is_within(*name, text.name),
            _ => false,
        };
        match by {
            By::AmountAndDate => all
                .filter(|(ours, theirs)| !(left[*ours].is_named && right[*theirs].is_named))
                .collect(),
            By::Counterparty => {
                let equal = |(ours, party): (usize, &Party)| {
                    Some((ours, right.binary_search_by_key(&party.name, |other| other.name).ok()?))
                };
                left.iter().enumerate().filter_map(equal).collect()
            }
            _ if left.len() * right.len() <= MAX_PAIRS => all.filter(is_similar).collect(),
            _ => self.sharing_a_part([left, right]).into_iter().filter(is_similar).collect(),
        }
    }

    fn sharing_a_part(&self, parties: [&[Party]; 2]) -> HashSet<(usize, usize)> {
        let mut index: HashMap<(u8, &[u8]), [Vec<usize>; 2]> = HashMap::default();
        for (side, parties) in parties.iter().enumerate() {
            for (at, party) in parties.iter().enumerate() {
                for word in self.names.words(party.name).iter().map(|word| word.as_bytes()) {
                    let (start, end) =
                        (&word[..word.len().min(4)], &word[word.len().saturating_sub(4)..]);
                    [(0, word), (1, start), (2, end)]
                        .into_iter()
                        .for_each(|part| index.entry(part).or_default()[side].push(at));
                }
            }
        }
        let rare = index.values().filter(|[left, right]| left.len() + right.len() <= MAX_SHARING);
        rare.flat_map(|[left, right]| {
            left.iter().flat_map(move |ours| right.iter().map(move |theirs| (*ours, *theirs)))
        })
        .collect()
    }
}

/// Gives each node of `ours` those of `theirs` that lie within the window. Both are in order of date.
fn link(nodes: &mut [Node], ours: Range<usize>, theirs: Range<usize>, window: i32) {
    for at in ours {
        let (day, list) = (nodes[at].day, &nodes[theirs.clone()]);
        let near = list.partition_point(|other| other.day < day - window)
            ..list.partition_point(|other| other.day <= day + window);
        let node = &mut nodes[at];
        node.candidates += near.len();
        let room = 3 - node.neighbours.len();
        node.neighbours.extend(near.take(room).map(|other| theirs.start + other));
    }
}
