//! Files of entries to post: a table with a row per entry, or JSON Lines with an entry on each.

use std::fs::File;
use std::ops::ControlFlow;

use oncebook_core::decimal::Decimal;
use oncebook_core::entry::NewEntry;

use crate::fault::Cause;
use crate::input::Input;
use crate::table::{Opened, Row, Shape, Table, TextFile, json_lines, names};
use crate::{Malformed, ReadOptions};

const KEY: usize = 0;
const EFFECTIVE_ON: usize = 1;
const DEBIT: usize = 2;
const CREDIT: usize = 3;
const AMOUNT: usize = 4;
const CURRENCY: usize = 5;
const REFERENCE: usize = 6;
const DESCRIPTION: usize = 7;

static ENTRIES: Shape = Shape {
    columns: &[
        ("key", "* idempotencykey entryid transactionid id"),
        ("effective_on", "* effectivedate date datum belegdatum buchungsdatum fecha data"),
        ("debit", concat!(names!(debit), " debitaccount sollkonto comptedebit")),
        ("credit", concat!(names!(credit), " creditaccount habenkonto comptecredit")),
        ("amount", names!(amount)),
        ("currency", names!(currency)),
        ("reference", names!(reference)),
        ("description", names!(description)),
    ],
    joined_column: None,
    telling_column: EFFECTIVE_ON,
    required: &[&[EFFECTIVE_ON, DEBIT, CREDIT, AMOUNT]],
    presets: &[],
    example_header: "key,effective_on,debit,credit,amount,currency,reference,description",
};

/// A file that can be read any number of times, in memory that does not grow with it.
#[derive(Debug)]
pub struct EntryFile(Entries);

#[derive(Debug)]
enum Entries {
    Table(Box<Table<'static>>),
    Json(TextFile<'static>),
}

type OnEntry<'f> = dyn FnMut(u64, NewEntry) -> ControlFlow<()> + 'f;

impl EntryFile {
    pub fn open(file: File, options: &ReadOptions) -> Result<Self, Malformed> {
        let entries = match Opened::new(Input::of_file(file)?.only_member()?, options)? {
            Opened::Text(file)
                if file.is_json()? && !is_flat(&file) && options.columns.is_none() =>
            {
                Entries::Json(file)
            }
            other => Entries::Table(Table::new(other.into_source()?, &ENTRIES, options)?.into()),
        };
        Ok(Self(entries))
    }

    /// The headers of a table's columns that are not read.
    pub fn unused_columns(&self) -> Vec<String> {
        match &self.0 {
            Entries::Table(table) => table.header.unused(),
            Entries::Json(_) => Vec::new(),
        }
    }

    /// The first pass. It checks the form of every row, and folds the rows into an `S`.
    pub fn check<S: Default>(
        &mut self,
        mut fold: impl FnMut(&mut S, u64, &NewEntry),
    ) -> Result<S, Malformed> {
        let mut pass = |read: &dyn Fn(&mut OnEntry<'_>) -> Result<(), Malformed>| {
            let mut state = S::default();
            read(&mut |line, entry| {
                fold(&mut state, line, &entry);
                ControlFlow::Continue(())
            })?;
            Ok(state)
        };
        match &mut self.0 {
            Entries::Table(table) => {
                table.settle(|table| pass(&|on_entry| read_table(table, on_entry)))
            }
            Entries::Json(file) => pass(&|on_entry| read_json(file, on_entry)),
        }
    }

    /// A later pass. It gives each entry with its line.
    pub fn read(
        &mut self,
        mut on_entry: impl FnMut(u64, NewEntry) -> ControlFlow<()>,
    ) -> Result<(), Malformed> {
        match &self.0 {
            Entries::Table(table) => read_table(table, &mut on_entry),
            Entries::Json(file) => read_json(file, &mut on_entry),
        }
    }
}

/// Whether its objects are rows of a table, and not entries with postings.
fn is_flat(file: &TextFile<'_>) -> bool {
    let first = file.head.trim_start().lines().next().unwrap_or_default();
    serde_json::from_str::<serde_json::Value>(first).is_ok_and(|first| first.get("debit").is_some())
}

fn read_table(table: &Table<'_>, on_entry: &mut OnEntry<'_>) -> Result<(), Malformed> {
    let (mut sum, mut count) = (Some(Decimal::ZERO), 0);
    let totals = table.read(|row| {
        let entry = from_row(row.whole()?)?;
        (sum, count) = (sum.and_then(|sum| sum.plus(entry.postings[0].amount)), count + 1);
        Ok(on_entry(row.line, entry))
    })?;
    match sum.and_then(|sum| table.check_totals(&totals, (AMOUNT, CURRENCY), &[sum], count)) {
        Some(Err((line, cause))) => {
            Err(Malformed::at(line, format!("{cause}; correct or remove that row")))
        }
        _ => Ok(()),
    }
}

fn read_json(file: &TextFile<'_>, on_entry: &mut OnEntry<'_>) -> Result<(), Malformed> {
    let mut faults = Malformed::default();
    json_lines::for_each_line(file, |line, json| {
        let step = faults.note(line, from_json(json)).map(|entry| on_entry(line, entry));
        Ok(step.unwrap_or(ControlFlow::Continue(())))
    })?;
    faults.or(())
}

fn from_row(row: Row<'_>) -> Result<NewEntry, Cause> {
    let effective_on = row.date(EFFECTIVE_ON)?;
    let (debit, credit) = (row.required(DEBIT)?.parse()?, row.required(CREDIT)?.parse()?);
    let (amount, currency) = row.money(AMOUNT, CURRENCY)?;
    if amount.is_negative() {
        return Err(format!("the amount {amount} is negative; drop the sign, and swap debit and credit if the money moves the other way").into());
    }
    let mut entry = NewEntry::transfer(row.text(KEY), debit, credit, amount);
    entry.effective_on = Some(effective_on);
    entry.reference = row.text(REFERENCE).into();
    entry.description = match row.text(DESCRIPTION) {
        // Saving on another system changes line ends, and must not make it another entry.
        text if text.as_bytes().contains(&b'\r') => {
            text.replace("\r\n", "\n").replace('\r', "\n").into()
        }
        text => text.into(),
    };
    currency.map(|currency| currency.to_minor(amount)).transpose()?;
    entry
        .postings
        .iter_mut()
        .for_each(|posting| posting.currency = currency.map(|currency| currency.code));
    entry.check_form()?;
    Ok(entry)
}

fn from_json(json: &[u8]) -> Result<NewEntry, Cause> {
    let entry: NewEntry = json_lines::parse(json)?;
    if entry.key.is_empty() && !entry.template.is_empty() {
        return Err("the entry has a template but no key, so a repeat could not be told from a new one; give it a key".into());
    }
    if entry.key.is_empty() && entry.effective_on.is_none() {
        return Err("the entry has neither a key nor a date, so a repeat could not be told from a new one; give it either".into());
    }
    entry.check_form()?;
    Ok(entry)
}
