//! What an advice adds to the booked line that it announces. It never changes a date or an amount.

use std::hash::Hash;

use foldhash::HashMap;

use crate::reference::comparable;
use crate::statement::{Details, Line};
use crate::text::Text;

/// How far the dates of a line and its advice may differ.
pub const MAX_DAYS_APART: i64 = 5;

/// Fills what `lines` leave blank from `advices`, which are of one account and hold no line twice.
/// An advice is used only if it fits one line, and that line no other advice.
pub fn add_detail(lines: &mut [&mut Line], advices: &[&Line]) {
    let mut is_done = (vec![false; lines.len()], vec![false; advices.len()]);
    let with_amount = |text: &str, line: &Line| Some((comparable(text)?, line.amount_minor));
    fill(lines, advices, &mut is_done, |line| with_amount(&line.bank_reference, line));
    fill(lines, advices, &mut is_done, |line| with_amount(&line.reference, line));
    fill(lines, advices, &mut is_done, |line| Some((line.booked_on, line.amount_minor)));
}

fn fill<K: Hash + Eq>(
    lines: &mut [&mut Line],
    advices: &[&Line],
    (lines_done, advices_done): &mut (Vec<bool>, Vec<bool>),
    key: impl Fn(&Line) -> Option<K>,
) {
    // For each key, the one advice and the one line that have it. Inner `None` means several.
    let mut holders: HashMap<K, [Option<Option<usize>>; 2]> = HashMap::default();
    let hold =
        |holder: &mut Option<Option<usize>>, at| *holder = Some(holder.is_none().then_some(at));
    for (at, advice) in advices.iter().enumerate().filter(|(at, _)| !advices_done[*at]) {
        key(advice).into_iter().for_each(|key| hold(&mut holders.entry(key).or_default()[0], at));
    }
    for (at, line) in lines.iter().enumerate().filter(|(at, _)| !lines_done[*at]) {
        if let Some(holder) = key(line).and_then(|key| holders.get_mut(&key)) {
            hold(&mut holder[1], at);
        }
    }
    for holder in holders.into_values() {
        let [Some(Some(from)), Some(Some(to))] = holder else { continue };
        let (advice, line) = (advices[from], &mut *lines[to]);
        let agree = |a: &str, b: &str| comparable(a).zip(comparable(b)).is_none_or(|(a, b)| a == b);
        let is_same_booking =
            !line.bank_reference.is_empty() && line.bank_reference == advice.bank_reference;
        let is_near =
            line.booked_on.duration_since(advice.booked_on).abs().as_hours() <= MAX_DAYS_APART * 24;
        let nothing_disagrees = agree(&line.reference, &advice.reference)
            && (!line.reference.is_empty() && !advice.reference.is_empty()
                || agree(&line.counterparty, &advice.counterparty));
        if is_near && (is_same_booking || nothing_disagrees) {
            (advices_done[from], lines_done[to]) = (true, true);
            complete(line, advice);
        }
    }
}

fn complete(line: &mut Line, advice: &Line) {
    let fill = |blank: &mut Text, given: &Text| {
        if blank.is_empty() {
            blank.clone_from(given);
        }
    };
    fill(&mut line.reference, &advice.reference);
    fill(&mut line.end_to_end_id, &advice.end_to_end_id);
    fill(&mut line.counterparty, &advice.counterparty);
    fill(&mut line.counterparty_account, &advice.counterparty_account);
    fill(&mut line.description, &advice.description);
    let Some(given) = &advice.details else { return };
    let details: &mut Details = line.details.get_or_insert_default();
    fill(&mut details.creditor_reference, &given.creditor_reference);
    fill(&mut details.mandate_id, &given.mandate_id);
    fill(&mut details.check_number, &given.check_number);
    fill(&mut details.original_reference, &given.original_reference);
    fill(&mut details.return_reason, &given.return_reason);
    fill(&mut details.batch_id, &given.batch_id);
    details.charges = details.charges.or(given.charges);
    details.batch_size = details.batch_size.or(given.batch_size);
    if details.batch.is_empty() {
        details.batch.clone_from(&given.batch);
    }
}
