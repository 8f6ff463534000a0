//! Lists of loans or receipts, of which one that is refused does not stop the others.

use oncebook_core::account::AccountName;
use oncebook_core::posting::AccountState;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::Control;
use oncebook_core::text::Text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::accounts::is_of_loans;
use crate::Result;
use crate::book::{Authority, Commit};
use crate::ledger::find_account;
use crate::rules::Rules;

/// A list is one commit.
pub(super) const MAX_ITEMS: usize = 20_000;
const MAX_LISTED: usize = 1000;

/// What has become of a list of loans or of receipts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LoanReport {
    /// New ones. For receipts, that includes those in suspense.
    pub posted: u64,
    pub repeats: u64,
    pub refused: u64,
    /// Receipts that fit no loan.
    pub suspense: u64,
    /// Receipts whose money had come by the other route. They are not posted.
    pub matched: u64,
    /// Receipts whose money may have. They are not posted until a person has decided.
    pub doubted: u64,
    pub returned: u64,
    /// Entries that correct what had been posted for later days.
    pub adjustments: u64,
    /// The first thousand.
    pub refusals: Vec<RefusedItem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RefusedItem {
    /// Its line in a file, or its place in a list from 1.
    pub line: u64,
    /// The loan's name or the receipt's key.
    pub key: Text,
    #[serde(flatten)]
    pub refusal: Refusal,
}

impl LoanReport {
    pub fn needs_a_person(&self) -> bool {
        self.refused + self.suspense + self.doubted > 0
    }

    pub(super) fn refuse(&mut self, line: u64, key: &Text, refusal: Refusal) {
        self.refused += 1;
        if self.refusals.len() < MAX_LISTED {
            self.refusals.push(RefusedItem { line, key: key.clone(), refusal });
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        let Self {
            posted,
            repeats,
            refused,
            suspense,
            matched,
            doubted,
            returned,
            adjustments,
            refusals,
        } = other;
        self.posted += posted;
        self.repeats += repeats;
        self.refused += refused;
        self.suspense += suspense;
        self.matched += matched;
        self.doubted += doubted;
        self.returned += returned;
        self.adjustments += adjustments;
        self.refusals.extend(refusals);
        self.refusals.sort_by_key(|item| item.line);
        self.refusals.truncate(MAX_LISTED);
    }
}

pub(super) fn check_list<T>(
    items: &[T],
    check: impl Fn(&T) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    if items.len() > MAX_ITEMS {
        return Err(
            Code::TooLarge.because(format!("a list has at most {MAX_ITEMS} items; send several"))
        );
    }
    let in_item =
        |at: usize, refusal: Refusal| refusal.code.because(format!("item {}: {refusal}", at + 1));
    items
        .iter()
        .enumerate()
        .try_for_each(|(at, item)| check(item).map_err(|refusal| in_item(at, refusal)))
}

pub(super) fn check_person(commit: &mut Commit<'_>, by: Authority<'_>) -> Result<()> {
    Ok(Rules::of(commit)?.check_person(by, Control::ManualEntries, "a person's entry")?)
}

/// The account that money comes from or goes to.
pub(super) fn outside_account(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    name: &AccountName,
) -> Result<AccountState> {
    check_person(commit, by)?;
    if is_of_loans(name) {
        return Err(Code::Invalid
            .because(format!("{name} is an account of the loans themselves; name another"))
            .into());
    }
    find_account(&mut commit.sql, by.actor, name)
}

/// Does `work` for all items at once. If the ledger refuses that, it does it for halves, down to the items at fault.
pub(super) fn all_but_the_refused<T>(
    commit: &mut Commit<'_>,
    items: &[(u64, T)],
    key_of: fn(&T) -> &Text,
    work: &impl Fn(&mut Commit<'_>, &[(u64, T)]) -> Result<LoanReport>,
) -> Result<LoanReport> {
    let mut report = LoanReport::default();
    match (commit.attempt(|commit| work(commit, items))?, items) {
        (Ok(whole), _) => report.add(whole),
        (Err(refusal), []) => return Err(refusal.into()),
        (Err(refusal), [(line, item)]) => report.refuse(*line, key_of(item), refusal),
        (Err(_), _) => {
            for half in items.chunks(items.len().div_ceil(2)) {
                report.add(all_but_the_refused(commit, half, key_of, work)?);
            }
        }
    }
    Ok(report)
}
