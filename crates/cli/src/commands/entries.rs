use clap::Args;
use oncebook::{AccountName, Entry, EntryQuery};

use crate::failure::{Outcome, Status};
use crate::options::Global;
use crate::output::{cell, table};

/// List entries in order of their effective date
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook entries --reference INV-1004")]
pub struct Entries {
    /// Only entries that post to this account
    #[arg(long, value_name = "NAME")]
    account: Option<AccountName>,
    /// Only entries with exactly this reference
    #[arg(long, value_name = "TEXT")]
    reference: Option<String>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Entries {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { account, reference, limit } = self;
        let entries = global.open()?.ledger().entries(&EntryQuery { account, reference, limit })?;
        global.show(&entries, |out| {
            if entries.is_empty() {
                return writeln!(out, "No entries.");
            }
            let headings = [
                "id",
                "effective",
                "reference",
                "account",
                ">debit",
                ">credit",
                "currency",
                "description",
            ];
            table(out, headings, entries.iter().flat_map(rows))
        })?;
        Ok(Status::Clean)
    }
}

/// A row for each posting. Only the first repeats what the entry says.
fn rows(entry: &Entry) -> impl Iterator<Item = [String; 8]> {
    entry.postings.iter().enumerate().map(move |(at, posting)| {
        let first = Some(entry).filter(|_| at == 0);
        [
            cell(first.map(|entry| &entry.id)),
            cell(first.map(|entry| entry.effective_on)),
            cell(first.map(|entry| &entry.reference)),
            posting.account.to_string(),
            cell(posting.debit),
            cell(posting.credit),
            posting.currency.to_string(),
            cell(first.map(|entry| &entry.description)),
        ]
    })
}
