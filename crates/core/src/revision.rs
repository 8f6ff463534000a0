//! Which of the lines that replace others is a revision of which.
//!
//! The pairs give a line its history. They never change which lines count.

use foldhash::HashMap;
use jiff::civil::Date;
use smallvec::SmallVec;

use crate::statement::Line;

/// What two lines share if one is a revision of the other. `None` if the line lacks it.
type Likeness = for<'a> fn(&'a Line) -> Option<(Option<Date>, Option<i64>, [&'a str; 2])>;

/// From the surest to the loosest.
const LIKENESSES: [Likeness; 7] = [
    |line| {
        Some((Some(line.booked_on), Some(line.amount_minor), [&line.reference, &line.counterparty]))
    },
    |line| known(&line.reference).map(|text| (None, Some(line.amount_minor), [text, ""])),
    |line| known(&line.reference).map(|text| (None, None, [text, ""])),
    |line| Some((Some(line.booked_on), Some(line.amount_minor), ["", ""])),
    |line| Some((None, Some(line.amount_minor), [&line.counterparty, &line.description])),
    |line| known(&line.bank_reference).map(|text| (Some(line.booked_on), None, [text, ""])),
    |line| Some((Some(line.booked_on), None, [&line.counterparty, &line.description])),
];

fn known(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// For each of `new`, the index of the line in `old` that it follows. Lines that say the same are
/// paired first, and among those the ones that `is_preferred` names.
pub fn predecessors(
    old: &[&Line],
    new: &[&Line],
    is_preferred: impl Fn(usize, usize) -> bool,
) -> Vec<Option<usize>> {
    let (mut found, mut is_taken) = (vec![None; new.len()], vec![false; old.len()]);
    if old.is_empty() {
        return found;
    }
    let content =
        |line: &'_ Line| (line.booked_on, line.amount_minor, line.texts().map(Clone::clone));
    let is_same = |from: usize, to: usize| old[from].says_the_same(new[to]);
    let mut pairs = Pairs { old, new, found: &mut found, is_taken: &mut is_taken };
    pairs.by(
        |line| Some((content(line), line.file_line)),
        |from, to| is_same(from, to) && is_preferred(from, to),
    );
    pairs.by(|line| Some(content(line)), is_same);
    for likeness in LIKENESSES {
        pairs.by(likeness, |_, _| true);
    }
    found
}

struct Pairs<'s, 'a> {
    old: &'s [&'a Line],
    new: &'s [&'a Line],
    found: &'s mut [Option<usize>],
    is_taken: &'s mut [bool],
}

impl<'a> Pairs<'_, 'a> {
    /// Pairs the lines of one key in their order.
    fn by<K: std::hash::Hash + Eq>(
        &mut self,
        key: impl Fn(&'a Line) -> Option<K>,
        fits: impl Fn(usize, usize) -> bool,
    ) {
        const MAX_TRIED: usize = 16;
        let mut waiting: HashMap<K, SmallVec<[usize; 1]>> = HashMap::default();
        for from in (0..self.old.len()).rev().filter(|from| !self.is_taken[*from]) {
            key(self.old[from])
                .into_iter()
                .for_each(|key| waiting.entry(key).or_default().push(from));
        }
        for (to, found) in self.found.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
            let Some(rivals) = key(self.new[to]).and_then(|key| waiting.get_mut(&key)) else {
                continue;
            };
            let at = (0..rivals.len()).rev().take(MAX_TRIED).find(|at| fits(rivals[*at], to));
            *found = at.map(|at| rivals.remove(at)).inspect(|from| self.is_taken[*from] = true);
        }
    }
}
