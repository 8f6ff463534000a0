//! What a statement line says about loans.

use std::collections::BTreeSet;

use oncebook_core::payment::Id;
use oncebook_core::reference::identifies;
use oncebook_core::statement::Line;
use oncebook_core::text::{MAX_NAME_BYTES, Text};
use oncebook_store::Transaction;

use super::directory::{Directory, Listed};
use crate::Result;

/// A shorter number in free text may be a date, an amount or a house.
const MIN_DIGITS_IN_TEXT: usize = 6;

pub(super) fn is_marked_as_a_return(line: &Line) -> bool {
    line.is_reversal
        || line.details.as_ref().is_some_and(|details| !details.return_reason.is_empty())
}

/// A batch is many payers' money, and what has come back from our own payment is none's.
pub(super) fn could_be_a_receipt(line: &Line) -> bool {
    let is_a_batch = line
        .details
        .as_ref()
        .is_some_and(|details| details.batch.len() > 1 || details.batch_size > Some(1));
    let is_a_payment =
        [&line.end_to_end_id, &line.reference].iter().any(|text| Id::all_in(text).next().is_some());
    line.amount_minor > 0 && !is_a_batch && !is_a_payment && !is_marked_as_a_return(line)
}

/// The fields that hold nothing but a reference.
pub(super) fn references_of(line: &Line) -> impl Iterator<Item = &Text> {
    let details =
        line.details.iter().flat_map(|details| [&details.creditor_reference, &details.mandate_id]);
    [&line.end_to_end_id, &line.reference]
        .into_iter()
        .chain(details)
        .filter(|text| identifies(text) && text.len() <= MAX_NAME_BYTES)
}

/// All that could be a loan's name.
fn names_in(line: &Line) -> Vec<Text> {
    let texts = [&line.reference, &line.description].into_iter();
    let words = texts.flat_map(|text| {
        text.split(|letter: char| letter.is_whitespace() || ",;:()#+".contains(letter))
    });
    let is_telling = |word: &&str| match word.bytes().filter(u8::is_ascii_digit).count() {
        0 => false,
        digits => {
            word.chars().any(char::is_alphabetic)
                || digits >= MIN_DIGITS_IN_TEXT && word.trim_end_matches('.').len() == digits
        }
    };
    references_of(line).cloned().chain(words.filter(is_telling).map(Text::from)).collect()
}

/// The loan that a line names, or else the borrower. `None` if it names nobody, and empty names if several.
pub(super) fn payer_named(directory: &Directory, line: &Line) -> Option<(Text, Text)> {
    let mut loans: Vec<&Listed> =
        names_in(line).iter().flat_map(|name| directory.named_like(name)).collect();
    let by_borrower = references_of(line).flat_map(|name| directory.of_borrowers_like(name));
    let borrowers: BTreeSet<&Text> =
        by_borrower.chain(loans.iter().copied()).map(|loan| &loan.borrower).collect();
    loans.sort_unstable_by_key(|loan| loan.id);
    loans.dedup_by_key(|loan| loan.id);
    Some(match (&loans[..], borrowers.first()?, borrowers.len()) {
        ([only], _, 1) => (only.name.clone(), Text::default()),
        (_, borrower, 1) => (Text::default(), (*borrower).clone()),
        _ => Default::default(),
    })
}

/// The loans that these lines could name.
pub(super) fn directory_for<'a>(
    sql: &mut Transaction<'_>,
    lines: impl Iterator<Item = &'a Line> + Clone,
) -> Result<Directory> {
    let names: Vec<Text> = lines.clone().flat_map(names_in).collect();
    Directory::read(sql, &names, lines.flat_map(references_of).collect::<Vec<_>>())
}
