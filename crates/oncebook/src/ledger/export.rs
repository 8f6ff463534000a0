//! The journal as CSV, JSON Lines or an hledger journal, in memory that does not grow with it.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::calendar::LAST_DATE;
use oncebook_core::wire::Strict;
use oncebook_formats::spreadsheet::inert;
use oncebook_store::values;
use schemars::JsonSchema;
use serde::Deserialize;

use self::ExportFormat::{Csv, Hledger, Jsonl};
use super::{Entry, ListEntries, entries};
use crate::Result;
use crate::book::{Actor, Engine, Page, Query, to_json};

/// Export entries as they were known when the export began. They add up to the same days' report.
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
    /// Count adjustments on their effective dates, instead of in the period that was open.
    pub corrected: bool,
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

/// How far an export has come.
enum Stage {
    Start,
    /// At the adjustments that are booked within its days, and effective before them.
    Late {
        known_at: Timestamp,
        after: (Date, i64),
    },
    /// At the entries that are effective within its days.
    Dated {
        known_at: Timestamp,
        after: Option<String>,
    },
}

const CSV_HEADER: &str = "entry,key,effective_on,booked_on,posted_on,recorded_at,account,debit,credit,currency,reference,description,metadata\n";

impl Export {
    /// The text in pieces. The first fails if the request does, so nothing has been sent by then.
    pub(crate) fn pieces<'a>(
        self,
        engine: &'a Engine,
        actor: &'a Actor,
    ) -> impl Iterator<Item = Result<Vec<u8>>> + 'a {
        let mut next = Some(Stage::Start);
        std::iter::from_fn(move || {
            let stage = next.take()?;
            let is_first = matches!(stage, Stage::Start);
            Some(self.read(engine, actor, stage).map(|(entries, following)| {
                let mut piece = Vec::new();
                self.write(&mut piece, is_first, &entries).expect("writing to memory cannot fail");
                next = following;
                piece
            }))
        })
    }

    fn read(
        &self,
        engine: &Engine,
        actor: &Actor,
        stage: Stage,
    ) -> Result<(Vec<Entry>, Option<Stage>)> {
        let list = |known_at, after, limit| {
            let Self { account, from, to, .. } = self.clone();
            ListEntries {
                account,
                from,
                to,
                known_at: Some(known_at),
                after,
                limit: Some(limit),
                ..ListEntries::default()
            }
            .answer(engine, actor)
        };
        match stage {
            Stage::Start => {
                let last: Option<Timestamp> = engine.read(|sql| Ok(sql.one("SELECT recorded_at FROM head", &[], |row| row.get(0))?))?;
                let known_at = last.into_iter().chain(self.known_at).min().unwrap_or(Timestamp::MAX);
                // Whatever the list would refuse is refused before anything is written.
                list(known_at, None, 1)?;
                let late = self.from.filter(|_| !self.corrected).map(|from| Stage::Late { known_at, after: (from, 0) });
                Ok((Vec::new(), late.or(Some(Stage::Dated { known_at, after: None }))))
            }
            Stage::Late { known_at, after } => engine.read(|sql| {
                let late = "SELECT booked_on, position FROM entry WHERE booked_on IS NOT NULL
                    AND (booked_on, position) > (?1, ?2) AND booked_on <= ?3 AND effective_on < ?4 AND recorded_at <= ?5
                    ORDER BY booked_on, position LIMIT 1000";
                let late: Vec<(Date, i64)> = sql.all(late, &values![after.0, after.1, self.to.unwrap_or(LAST_DATE), self.from, known_at], |row| Ok((row.get(0)?, row.get(1)?)))?;
                let mut found = entries::load(sql, &engine.settings, late.iter().map(|(_, position)| *position))?;
                let is_wanted = |entry: &Entry| entry.is_visible_to(actor) && self.account.as_ref().is_none_or(|name| entry.posts_to(name));
                let next = late.last().map_or(Stage::Dated { known_at, after: None }, |last| Stage::Late { known_at, after: *last });
                Ok((late.iter().filter_map(|(_, position)| found.remove(position)).filter(is_wanted).collect(), Some(next)))
            }),
            Stage::Dated { known_at, after } => {
                let Page { mut items, next } = list(known_at, after, 4000)?;
                items.retain(|entry| self.to.is_none_or(|to| self.day_of(entry) <= to));
                Ok((items, next.map(|after| Stage::Dated { known_at, after: Some(after) })))
            }
        }
    }

    fn day_of(&self, entry: &Entry) -> Date {
        if self.corrected { entry.effective_on } else { entry.booked_on }
    }

    fn write(&self, out: &mut Vec<u8>, is_first: bool, entries: &[Entry]) -> io::Result<()> {
        match self.format {
            Csv if is_first => out.extend(CSV_HEADER.bytes()),
            // Otherwise hledger has to guess whether 1.000 is one or a thousand.
            Hledger if is_first => out.extend(b"decimal-mark .\n"),
            _ => {}
        }
        match self.format {
            Csv => write_csv(out, entries),
            Jsonl => entries.iter().try_for_each(|entry| writeln!(out, "{}", to_json(entry))),
            Hledger => {
                entries.iter().try_for_each(|entry| write_hledger(out, entry, self.day_of(entry)))
            }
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

fn write_hledger(out: &mut Vec<u8>, entry: &Entry, day: Date) -> io::Result<()> {
    // A line break would start a posting, a semicolon a comment, and a bracket would end the code.
    let plain = |text: &str, also: &str| {
        text.replace(|letter: char| letter.is_control() || also.contains(letter), " ")
    };
    writeln!(
        out,
        "\n{day} ({}) {}  ; id:{}",
        plain(&entry.reference, ");"),
        plain(&entry.description, ";"),
        entry.id
    )?;
    if entry.adjustment {
        writeln!(out, "    ; effective:{}, booked:{}", entry.effective_on, entry.booked_on)?;
    }
    if let Some(original) = &entry.details.reverses {
        writeln!(out, "    ; reverses:{original}")?;
    }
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
