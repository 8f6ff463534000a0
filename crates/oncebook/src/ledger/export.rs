//! The journal as CSV, JSON Lines or an hledger journal, in memory that does not grow with it.

use std::borrow::Cow;
use std::io::{self, Write};

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::wire::Strict;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Entry, ListEntries};
use crate::Result;
use crate::book::{Actor, Engine, Query, to_json};

/// Export entries, in order of effective date, as they were known when the export began.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    pub format: ExportFormat,
    pub account: Option<AccountName>,
    #[serde(with = "Strict::<Option<Date>>")]
    pub from: Option<Date>,
    #[serde(with = "Strict::<Option<Date>>")]
    pub to: Option<Date>,
    #[serde(with = "Strict::<Option<Timestamp>>")]
    pub known_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    /// A row per posting.
    #[default]
    Csv,
    /// An entry per line.
    Jsonl,
    Hledger,
}

const CSV_HEADER: &str = "entry,key,effective_on,booked_on,posted_on,recorded_at,account,debit,credit,currency,reference,description,metadata\n";

impl Export {
    /// The text in pieces. The first fails if the request does, so nothing has been sent by then.
    pub(crate) fn pieces<'a>(
        self,
        engine: &'a Engine,
        actor: &'a Actor,
    ) -> impl Iterator<Item = Result<Vec<u8>>> + 'a {
        let Self { format, account, from, to, known_at } = self;
        let mut next = Some(ListEntries {
            account,
            from,
            to,
            known_at,
            limit: Some(4000),
            ..ListEntries::default()
        });
        std::iter::from_fn(move || {
            let query = next.take()?;
            Some(query.answer(engine, actor).map(|page| {
                let mut piece = Vec::new();
                format
                    .write(&mut piece, query.after.is_none(), &page.items)
                    .expect("writing to memory cannot fail");
                next = page.next.map(|after| ListEntries { after: Some(after), ..query });
                piece
            }))
        })
    }
}

impl ExportFormat {
    fn write(self, out: &mut Vec<u8>, is_first: bool, entries: &[Entry]) -> io::Result<()> {
        match self {
            Self::Csv if is_first => out.extend(CSV_HEADER.bytes()),
            // Otherwise hledger has to guess whether 1.000 is one or a thousand.
            Self::Hledger if is_first => out.extend(b"decimal-mark .\n"),
            _ => {}
        }
        match self {
            Self::Csv => write_csv(out, entries),
            Self::Jsonl => entries.iter().try_for_each(|entry| writeln!(out, "{}", to_json(entry))),
            Self::Hledger => entries.iter().try_for_each(|entry| write_hledger(out, entry)),
        }
    }
}

fn write_csv(out: &mut Vec<u8>, entries: &[Entry]) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    for entry in entries {
        let dates =
            [entry.effective_on, entry.booked_on, entry.posted_on].map(|day| day.to_string());
        let (recorded_at, metadata) = (
            entry.recorded_at.to_string(),
            Some(&entry.metadata).filter(|pairs| !pairs.is_empty()).map(to_json),
        );
        let [key, reference, description] =
            [&entry.key, &entry.reference, &entry.description].map(|text| inert(text));
        for posting in &entry.postings {
            let [debit, credit] = [posting.debit, posting.credit]
                .map(|side| side.map(|amount| amount.to_string()).unwrap_or_default());
            let of_entry = [&entry.id, &*key, &dates[0], &dates[1], &dates[2], &recorded_at];
            let of_posting = [posting.account.as_str(), &debit, &credit, posting.currency.as_str()];
            table.write_record(of_entry.into_iter().chain(of_posting).chain([
                &*reference,
                &*description,
                metadata.as_deref().unwrap_or_default(),
            ]))?;
        }
    }
    table.flush()
}

/// A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe leads.
fn inert(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

fn write_hledger(out: &mut Vec<u8>, entry: &Entry) -> io::Result<()> {
    // A line break would start a posting, a semicolon a comment, and a bracket would end the code.
    let plain = |text: &str, also: &str| {
        text.replace(|letter: char| letter.is_control() || also.contains(letter), " ")
    };
    writeln!(
        out,
        "\n{} ({}) {}  ; id:{}",
        entry.effective_on,
        plain(&entry.reference, ");"),
        plain(&entry.description, ";"),
        entry.id
    )?;
    entry.postings.iter().try_for_each(|posting| {
        let quote = if posting.currency.as_str().contains(|letter: char| letter.is_ascii_digit()) {
            "\""
        } else {
            ""
        };
        writeln!(
            out,
            "    {}  {} {quote}{}{quote}",
            posting.account,
            posting.amount(),
            posting.currency
        )
    })
}
