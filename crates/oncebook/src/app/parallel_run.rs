//! Compares the book with another, or with an old system's files, through the reconciliation engine.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::ToSpan;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Decimal;
use oncebook_core::entry::NewPosting;
use oncebook_core::matching::{By, Matching, Rule};
use oncebook_core::money::CurrencyCode;
use oncebook_core::refusal::Code;
use oncebook_core::spelling::{Spelling, hex};
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_formats::entries::EntryFile;
use oncebook_formats::{ReadOptions, trial_balance};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Book;
use crate::book::{Actor, Permission, Role, clock};
use crate::datasets::DataFile;
use crate::ledger::{ListAccounts, ListEntries};
use crate::reconcile::{CompareFiles, Comparison, Upload};
use crate::{Error, Result};

const PAGE: Option<u32> = Some(1000);

/// Compare the book, on the left, with another system's balances or journal. Nothing is kept.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompareBooks {
    /// Compare what each account got on each day under each reference, in place of balances.
    #[serde(default)]
    pub journal: bool,
    /// For journals: the first day that counts.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub from: Option<Date>,
    /// The last day that counts. By default, all do.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub as_of: Option<Date>,
    #[serde(flatten)]
    pub options: ReadOptions,
}

#[derive(Clone, Copy, Debug)]
pub enum OtherSystem<'a> {
    Book(&'a Book),
    /// With its name. A trial balance, or for a journal what `post` takes.
    File(&'a str, &'a DataFile),
}

/// Debits less credits, by account, currency, day and reference.
#[derive(Default)]
struct Sums(BTreeMap<(AccountName, Option<CurrencyCode>, Option<Date>, Text), Decimal>);

impl CompareBooks {
    pub const NEEDS: Permission = Role::Operator.on_the_whole_book();

    fn of_book(&self, book: &Book, actor: &Actor) -> Result<Sums> {
        let mut sums = Sums::default();
        if !self.journal {
            for account in book
                .query(
                    actor,
                    &ListAccounts { effective_on: self.as_of, ..ListAccounts::default() },
                )?
                .items
            {
                let amount = if account.name.account_type().on_normal_side(1) > 0 {
                    account.balance
                } else {
                    -account.balance
                };
                sums.add(
                    NewPosting {
                        currency: Some(account.currency),
                        ..NewPosting::new(account.name, amount)
                    },
                    None,
                    "",
                );
            }
            return Ok(sums);
        }
        let mut list =
            ListEntries { from: self.from, to: self.as_of, limit: PAGE, ..ListEntries::default() };
        loop {
            let page = book.query(actor, &list)?;
            for (entry, posting) in page
                .items
                .iter()
                .flat_map(|entry| entry.postings.iter().map(move |posting| (entry, posting)))
            {
                let posting = NewPosting {
                    currency: Some(posting.currency),
                    ..NewPosting::new(posting.account.clone(), posting.amount())
                };
                sums.add(posting, Some(entry.effective_on), &entry.reference);
            }
            list.after = Some(match page.next {
                Some(next) => next,
                None => return Ok(sums),
            });
        }
    }

    /// A posting that names no currency has its account's.
    fn of_file(&self, book: &Book, actor: &Actor, name: &str, file: &DataFile) -> Result<Sums> {
        let (options, in_file) =
            (book.complete(&self.options)?, |malformed| Error::in_file(Path::new(name), malformed));
        let accounts = book.query(actor, &ListAccounts::default())?.items;
        let currencies: BTreeMap<_, _> =
            accounts.into_iter().map(|account| (account.name, account.currency)).collect();
        let complete = |posting: &NewPosting| NewPosting {
            currency: posting.currency.or(currencies.get(&posting.account).copied()),
            ..posting.clone()
        };
        if !self.journal {
            let (bytes, mut sums) = (
                std::fs::read(&file.path).map_err(|error| in_file(error.into()))?,
                Sums::default(),
            );
            trial_balance::read(&bytes, &options)
                .map_err(in_file)?
                .iter()
                .for_each(|posting| sums.add(complete(posting), None, ""));
            return Ok(sums);
        }
        let mut entries =
            file.open().and_then(|file| EntryFile::open(file, &options)).map_err(in_file)?;
        let read = entries.check(|(sums, unfit): &mut (Sums, Option<u64>), line, entry| {
            *unfit = unfit.or((!entry.is_plain() || entry.effective_on.is_none()).then_some(line));
            if entry.effective_on >= self.from
                && self.as_of.is_none_or(|last| entry.effective_on <= Some(last))
            {
                entry.postings.iter().for_each(|posting| {
                    sums.add(complete(posting), entry.effective_on, &entry.reference)
                });
            }
        });
        match read.map_err(in_file)? {
            (sums, None) => Ok(sums),
            (_, Some(line)) => Err(Code::Invalid
                .because(format!("line {line} needs a date, and its postings spelled out"))
                .into()),
        }
    }
}

impl Sums {
    fn add(&mut self, posting: NewPosting, day: Option<Date>, reference: &str) {
        let sum = self
            .0
            .entry((posting.account, posting.currency, day, reference.into()))
            .or_insert(Decimal::ZERO);
        *sum = sum.plus(posting.amount).unwrap_or(*sum);
    }

    fn into_upload(self, name: &str, undated: Date) -> Upload {
        let row = |((account, currency, day, reference), amount): (
            (AccountName, Option<CurrencyCode>, Option<Date>, Text),
            Decimal,
        )| {
            // The engine ignores case and punctuation in a reference, which here tell accounts apart.
            let mark = hex(&Spelling::new("item")
                .text(account.as_str())
                .text(&reference)
                .date(day.unwrap_or(undated))
                .finish()[..6]);
            let currency = currency.map_or("XXX".into(), |code| code.to_string());
            let item = json!({"date": day.unwrap_or(undated), "amount": amount, "currency": currency, "reference": format!("{account} #{mark}"), "description": reference});
            format!("{item}\n")
        };
        let rows: String =
            self.0.into_iter().filter(|(_, amount)| !amount.is_zero()).map(row).collect();
        Upload {
            name: name.into(),
            content: if rows.is_empty() { "date,amount,currency\n".into() } else { rows.into() },
        }
    }
}

impl Book {
    pub fn compare_with(
        &self,
        actor: &Actor,
        other: OtherSystem<'_>,
        request: &CompareBooks,
    ) -> Result<Comparison> {
        actor.require(CompareBooks::NEEDS)?;
        let (name, theirs) = match other {
            OtherSystem::Book(book) => ("the other book", request.of_book(book, actor)?),
            OtherSystem::File(name, file) => (name, request.of_file(self, actor, name, file)?),
        };
        let (ours, today) = (
            request.of_book(self, actor)?,
            self.engine.settings.date_at(self.engine.read(clock::now)?),
        );
        let undated = request.as_of.unwrap_or(today);
        let last = [&ours, &theirs]
            .iter()
            .flat_map(|sums| sums.0.keys())
            .filter_map(|(_, _, day, _)| *day)
            .fold(undated, Date::max);
        // No difference is a matter of timing.
        let rules =
            Matching { window: 0, rules: vec![Rule::by(By::Reference)], ..Matching::default() };
        let terms = CompareFiles {
            as_of: Some(last.saturating_add(14.days())),
            rules,
            ..CompareFiles::default()
        };
        self.compare(
            actor,
            &[ours.into_upload("this book", undated), theirs.into_upload(name, undated)],
            &terms,
        )
    }
}
