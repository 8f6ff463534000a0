//! Files of loans and of receipts: once through for form, then again in partitions that a rerun passes over.

use std::path::Path;

use foldhash::HashSet;
use oncebook_core::account::AccountName;
use oncebook_core::loan::NewReceipt;
use oncebook_formats::ReadOptions;
use oncebook_formats::loans::{Item, ItemFile};
use oncebook_store::Error as StoreError;

use super::rows::{LoanReport, MAX_ITEMS};
use super::{OpenLoans, RecordReceipts};
use crate::book::Command;
use crate::ledger::rereadable;
use crate::{Error, Result};

/// So many rows are held at a time. Sorted by loan, they replay each once and touch few pages.
const WINDOW: usize = 500_000;

#[derive(Clone, Debug)]
pub struct LoanFile<'a> {
    pub path: &'a Path,
    /// What funds the loans, or where the receipts have come in.
    pub account: AccountName,
    pub options: ReadOptions,
    /// Report what would happen to each partition by itself, and keep nothing.
    pub dry_run: bool,
}

/// The report, and the headers of the columns that were not read.
type Outcome = Result<(LoanReport, Vec<String>)>;

pub(crate) fn open_file(
    file: &LoanFile<'_>,
    execute: impl Fn(&OpenLoans) -> Result<LoanReport>,
) -> Outcome {
    file.feed(
        MAX_ITEMS,
        |_| {},
        |loans| OpenLoans { account: file.account.clone(), loans },
        execute,
    )
}

pub(crate) fn record_file(
    file: &LoanFile<'_>,
    execute: impl Fn(&RecordReceipts) -> Result<LoanReport>,
) -> Outcome {
    file.feed(
        WINDOW,
        sort_by_loan,
        |receipts| RecordReceipts { account: file.account.clone(), receipts },
        execute,
    )
}

/// A key's first row stays ahead of its others.
fn sort_by_loan(rows: &mut [(u64, NewReceipt)]) {
    let mut keys = HashSet::with_capacity_and_hasher(rows.len(), Default::default());
    let repeats: HashSet<u64> = rows
        .iter()
        .filter(|(_, row)| !keys.insert(row.key.as_str()))
        .map(|(line, _)| *line)
        .collect();
    drop(keys);
    rows.sort_by_cached_key(|(line, row)| match repeats.contains(line) {
        true => (true, Default::default(), None),
        false => (
            false,
            if row.loan.is_empty() { &row.borrower } else { &row.loan }.clone(),
            Some(row.effective_on),
        ),
    });
}

impl LoanFile<'_> {
    fn feed<T: Item, C: Command>(
        &self,
        window: usize,
        arrange: fn(&mut [(u64, T)]),
        command: impl Fn(Vec<T>) -> C,
        execute: impl Fn(&C) -> Result<LoanReport>,
    ) -> Outcome {
        let in_file = |malformed| Error::in_file(self.path, malformed);
        let input = rereadable(self.path).map_err(|error| in_file(error.into()))?;
        let file = ItemFile::<T>::checked(input, &self.options).map_err(in_file)?;
        let (mut report, unused) = (LoanReport::default(), file.unused_columns());
        std::thread::scope(|threads| {
            let (partitions, ready) = std::sync::mpsc::sync_channel(window / MAX_ITEMS);
            let reader = threads.spawn(move || {
                file.read_in(window, |mut rows| {
                    arrange(&mut rows);
                    let mut rows = rows.into_iter().peekable();
                    let mut next = || {
                        rows.peek()
                            .is_some()
                            .then(|| rows.by_ref().take(MAX_ITEMS).collect::<(Vec<u64>, Vec<T>)>())
                    };
                    std::iter::from_fn(&mut next)
                        .all(|partition| partitions.send(partition).is_ok())
                })
            });
            for (lines, items) in ready {
                let mut part = execute(&command(items))?;
                part.refusals.iter_mut().for_each(|item| item.line = lines[item.line as usize - 1]);
                report.add(part);
            }
            // Not `Malformed`, which promises that nothing was written.
            let changed = |_| {
                StoreError::Failed(
                    "the file changed while it was being read; run this again".into(),
                )
            };
            Ok::<_, Error>(reader.join().expect("the reader does not panic").map_err(changed)?)
        })?;
        Ok((report, unused))
    }
}
