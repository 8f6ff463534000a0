//! Pairs a statement's lines with known ones, one to one.

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;
use smallvec::SmallVec;

use super::{Cover, KnownLine};
use crate::reference::{comparable, identifies, letters_and_digits};
use crate::statement::{Format, Line};
use crate::text::Text;

/// The fields by which lines of one day and amount are told apart, weightiest first. `None` is
/// unknown, and agrees with anything.
type Traits = [Option<Text>; 4];

/// A notification is sent for one booking, so there the bank's id does tell twins apart.
fn traits(line: &Line, format: Format) -> Traits {
    let words = |text: &str| Some(letters_and_digits(text)).filter(|words| !words.is_empty());
    let (reference, counterparty) = (comparable(&line.reference), words(&line.counterparty));
    let id = comparable(&line.bank_reference);
    let reference = if format == Format::Camt054 { id.clone().or(reference) } else { reference };
    [reference, counterparty, id, words(&line.description)]
}

/// How one round of pairing treats a trait.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    /// Both have the same, or neither has one.
    Equal,
    /// Both have the same.
    Shared,
    OnlyOld,
    OnlyNew,
    Ignored,
}

/// From the surest to the loosest, and the choosier lines first. The reference and the counterparty
/// never disagree; the bank's id and the text only break ties.
const ROUNDS: [[Demand; 4]; 13] = {
    use Demand::{Equal, Ignored, OnlyNew, OnlyOld, Shared};
    [
        [Equal, Equal, Equal, Equal],
        [Equal, Equal, Equal, Ignored],
        [Equal, Equal, Ignored, Ignored],
        [Shared, OnlyOld, Ignored, Ignored],
        [Shared, OnlyNew, Ignored, Ignored],
        [OnlyOld, Equal, Ignored, Ignored],
        [OnlyNew, Equal, Ignored, Ignored],
        [OnlyOld, OnlyOld, Ignored, Ignored],
        [OnlyOld, OnlyNew, Ignored, Ignored],
        [OnlyNew, OnlyOld, Ignored, Ignored],
        [OnlyNew, OnlyNew, Ignored, Ignored],
        [Equal, OnlyOld, Ignored, Ignored],
        [Equal, OnlyNew, Ignored, Ignored],
    ]
};

pub(super) struct Pairing<'k, 'a> {
    pub new: Vec<&'a Line>,
    pub found: Vec<(&'a Line, &'k KnownLine<'a>)>,
    pub absent: Vec<&'k KnownLine<'a>>,
}

impl<'k, 'a> Pairing<'k, 'a> {
    /// Whether the statement is only the first or the last lines of one that is known.
    pub fn is_an_end_of_another<'c>(
        &self,
        cover: &Cover,
        holder: impl Fn(&KnownLine<'_>) -> &'c Cover,
    ) -> bool {
        let Some((_, any)) = self.found.first().filter(|_| self.new.is_empty()) else {
            return false;
        };
        let place = |old: &KnownLine<'_>| (old.cover == any.cover).then_some(old.line.file_line);
        let found: Vec<u64> = self.found.iter().filter_map(|(_, old)| place(old)).collect();
        let absent: Vec<u64> = self.absent.iter().filter_map(|old| place(old)).collect();
        let comes_before =
            |first: &[u64], then: &[u64]| then.is_empty() || first.iter().max() < then.iter().min();
        found.len() == self.found.len()
            && (holder(any).opening == cover.opening && comes_before(&found, &absent)
                || holder(any).closing == cover.closing && comes_before(&absent, &found))
    }

    /// The known lines that the statement lacks and should have. Its new lines may be changed
    /// copies of them.
    pub fn contradicted<'c>(
        &self,
        cover: &Cover,
        holder: impl Fn(&KnownLine<'_>) -> &'c Cover,
    ) -> Vec<&'k KnownLine<'a>> {
        let absent = self.absent.iter().copied();
        if self.new.is_empty() || self.absent.is_empty() {
            // With them, the stored lines would miss its closing balance.
            let is_surplus = |old: &&KnownLine<'_>| {
                cover.has_balances() && cover.wholly_covers(old.line.booked_on)
            };
            return absent.filter(is_surplus).collect();
        }
        let by_reference = |line: &Line| Some((line.booked_on, comparable(&line.reference)?));
        let by_amount =
            |line: &Line| (line.booked_on, line.amount_minor, comparable(&line.reference));
        let new_references: HashSet<_> =
            self.new.iter().filter_map(|line| by_reference(line)).collect();
        let new_amounts: HashSet<_> = self.new.iter().map(|line| by_amount(line)).collect();
        let overlaps = !self.found.is_empty();
        let contradicts = |old: &&KnownLine<'_>| {
            let (day, holder) = (old.line.booked_on, holder(old));
            let renamed = new_amounts.contains(&by_amount(old.line));
            let restated = by_reference(old.line).is_some_and(|key| new_references.contains(&key));
            cover.shares_an_end_with(holder)
                || cover.wholly_covers(day) && (overlaps || renamed || cover.has_balances())
                || cover.has_the_last_word_on(day) && holder.format != cover.format
                || overlaps && restated
                || renamed
                    && old.line.reference.contains(|letter: char| letter.is_ascii_digit())
                    && identifies(&old.line.reference)
                    && cover.format != Format::Camt054
        };
        absent.filter(contradicts).collect()
    }
}

/// Pairs a statement's lines with known ones of the same day and amount, one to one.
pub(super) fn pair<'k, 'a>(
    (lines, format): (&'a [Line], Format),
    mut known: Vec<&'k KnownLine<'a>>,
    in_other_format: impl Fn(&KnownLine<'_>) -> bool,
) -> Pairing<'k, 'a> {
    if known.is_empty() {
        return Pairing { new: lines.iter().collect(), found: Vec::new(), absent: known };
    }
    // Most overlap is a run of the very same lines, which needs no closer look.
    let start =
        known.iter().position(|old| lines.first().is_some_and(|new| old.line.says_the_same(new)));
    let start = start.unwrap_or(known.len());
    let run = lines.iter().zip(known[start..].iter().copied());
    let mut found: Vec<_> = run.take_while(|(new, old)| old.line.says_the_same(new)).collect();
    known.drain(start..start + found.len());

    let mut new: Vec<_> =
        lines[found.len()..].iter().map(|line| (line, traits(line, format))).collect();
    let mut old: Vec<_> = known.into_iter().map(|old| (old, traits(old.line, format))).collect();
    let mut round = |demands: [Demand; 4], eligible: &dyn Fn(&KnownLine<'_>) -> bool| {
        if new.is_empty() {
            return;
        }
        let mut waiting: HashMap<_, SmallVec<[usize; 1]>> = HashMap::default();
        for (at, (known, traits)) in
            old.iter().enumerate().rev().filter(|(_, (known, _))| eligible(known))
        {
            if let Some(key) = pairing_key(known.line, traits, demands, Demand::OnlyOld) {
                waiting.entry(key).or_default().push(at);
            }
        }
        let mut paired = vec![false; old.len()];
        new.retain(|(line, traits)| {
            let key = pairing_key(line, traits, demands, Demand::OnlyNew);
            let partner = key.and_then(|key| waiting.get_mut(&key)?.pop());
            let Some(partner) = partner else { return true };
            paired[partner] = true;
            found.push((*line, old[partner].0));
            false
        });
        let mut paired = paired.into_iter();
        old.retain(|_| paired.next() == Some(false));
    };
    for demands in ROUNDS {
        round(demands, &|_| true);
    }
    // Two formats give one payment different references and names, so those prove nothing.
    round([Demand::Ignored; 4], &in_other_format);
    Pairing {
        new: new.into_iter().map(|(line, _)| line).collect(),
        found,
        absent: old.into_iter().map(|(old, _)| old).collect(),
    }
}

/// `None` if the line takes no part in the round. `only_its_side` is `OnlyOld` or `OnlyNew`.
fn pairing_key(
    line: &Line,
    traits: &Traits,
    demands: [Demand; 4],
    only_its_side: Demand,
) -> Option<(Date, i64, Traits)> {
    let mut compared = Traits::default();
    for ((demand, value), compared) in demands.into_iter().zip(traits).zip(&mut compared) {
        match demand {
            Demand::Equal => compared.clone_from(value),
            Demand::Shared => *compared = Some(value.clone()?),
            Demand::OnlyOld | Demand::OnlyNew if value.is_some() != (demand == only_its_side) => {
                return None;
            }
            _ => {}
        }
    }
    Some((line.booked_on, line.amount_minor, compared))
}
