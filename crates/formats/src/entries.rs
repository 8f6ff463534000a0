//! Files of entries to post: a table with a row per entry, or JSON Lines.

use std::io::{BufRead, Read, Seek};
use std::ops::ControlFlow;

use oncebook_core::entry::NewEntry;

use crate::fault::Cause;
use crate::table::{Row, Shape, Table, head_of};
use crate::text::{decoded, encoding_of};
use crate::{Encoding, Malformed, ReadOptions};

const MAX_JSON_LINE_BYTES: u64 = 16 << 20;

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
        "key idempotencykey entryid transactionid id",
        "effective_on: effectiveon effectivedate date datum belegdatum fecha data",
        "debit debitaccount soll sollkonto débit debe dare debet",
        "credit creditaccount haben habenkonto crédit haber avere",
        "amount betrag montant importe importo bedrag",
        "currency ccy währung waehrung devise moneda divisa",
        "reference ref referenz référence referencia riferimento referentie",
        "description memo narration text buchungstext beschreibung libellé concepto descrizione omschrijving",
    ],
    telling_column: EFFECTIVE_ON,
    required: &[&[EFFECTIVE_ON, DEBIT, CREDIT, AMOUNT]],
    example_header: "key,effective_on,debit,credit,amount,currency,reference,description",
};

/// A file that can be read any number of times, in memory that does not grow with it.
#[derive(Debug)]
pub struct EntryFile<R> {
    source: Source<R>,
    /// `None` for JSON Lines.
    table: Option<Table>,
}

#[derive(Debug)]
struct Source<R> {
    input: R,
    /// Fixed at the start, so that every pass reads the same rows of a file that is still growing.
    length: u64,
    encoding: Encoding,
}

impl<R: Read + Seek> EntryFile<R> {
    pub fn open(mut input: R, options: &ReadOptions) -> Result<Self, Malformed> {
        let length = input.seek(std::io::SeekFrom::End(0))?;
        input.rewind()?;
        let encoding = encoding_of(&mut input, options)?;
        let mut source = Source { input, length, encoding };
        let head = head_of(source.text()?)?;
        let table = match head.trim_ascii_start() {
            [b'{', ..] => None,
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => {
                return Err(Malformed::whole_file(
                    "is a JSON array; write one entry on each line, with no brackets around them",
                ));
            }
            _ => Some(Table::new(&head, &ENTRIES, options)?),
        };
        Ok(Self { source, table })
    }

    /// The headers of a table's columns that are not read.
    pub fn unused_columns(&self) -> Vec<String> {
        self.table.as_ref().map(|table| table.header.unused()).unwrap_or_default()
    }

    /// The first pass. It checks the form of every row, and folds the rows into an `S`.
    pub fn check<S: Default>(
        &mut self,
        mut fold: impl FnMut(&mut S, &NewEntry),
    ) -> Result<S, Malformed> {
        let mut pass = |table: Option<&Table>| {
            let mut state = S::default();
            self.source.read(table, &mut |_, entry| {
                fold(&mut state, &entry);
                ControlFlow::Continue(())
            })?;
            Ok(state)
        };
        match &mut self.table {
            Some(table) => table.settle(|table| pass(Some(table))),
            None => pass(None),
        }
    }

    /// A later pass. It gives each entry with its line.
    pub fn read(
        &mut self,
        mut on_entry: impl FnMut(u64, NewEntry) -> ControlFlow<()>,
    ) -> Result<(), Malformed> {
        self.source.read(self.table.as_ref(), &mut on_entry)
    }
}

impl<R: Read + Seek> Source<R> {
    fn text(&mut self) -> std::io::Result<impl BufRead> {
        self.input.rewind()?;
        Ok(decoded((&mut self.input).take(self.length), self.encoding))
    }

    fn read(
        &mut self,
        table: Option<&Table>,
        on_entry: &mut impl FnMut(u64, NewEntry) -> ControlFlow<()>,
    ) -> Result<(), Malformed> {
        let mut text = self.text()?;
        if let Some(table) = table {
            return table.read(text, |row| Ok(on_entry(row.line, from_row(row)?)));
        }
        let (mut faults, mut json) = (Malformed::default(), Vec::new());
        for line in 1.. {
            json.clear();
            match (&mut text).take(MAX_JSON_LINE_BYTES).read_until(b'\n', &mut json)? as u64 {
                0 => break,
                MAX_JSON_LINE_BYTES => {
                    faults.add(line, format!("the line has {MAX_JSON_LINE_BYTES} bytes or more; put each entry on its own"));
                    break;
                }
                _ if json.trim_ascii().is_empty() => continue,
                _ => {}
            }
            if faults
                .note(line, from_json(&json))
                .is_some_and(|entry| on_entry(line, entry).is_break())
            {
                break;
            }
        }
        faults.or(())
    }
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
    let entry: NewEntry = serde_json::from_slice(json.trim_ascii_end()).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let remedy =
            if error.is_data() { "" } else { "; write each entry as one JSON object on one line" };
        format!("column {}: {cause}{remedy}", error.column())
    })?;
    if entry.key.is_empty() && !entry.template.is_empty() {
        return Err("the entry has a template but no key, so a repeat could not be told from a new one; give it a key".into());
    }
    if entry.key.is_empty() && entry.effective_on.is_none() {
        return Err("the entry has neither a key nor a date, so a repeat could not be told from a new one; give it either".into());
    }
    entry.check_form()?;
    Ok(entry)
}
