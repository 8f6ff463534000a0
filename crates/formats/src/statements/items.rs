//! A bank file or a table as items to match. A table is streamed, and only what matching needs is kept.

use std::fs::File;
use std::io::Read;

use oncebook_core::controls::ControlTotals;
use oncebook_core::matching::{Items, Texts};
use oncebook_core::money::Currency;
use oncebook_core::reference::identifies;
use oncebook_core::statement::Statement;

use super::tabular::columns::{BATCH_ID, COUNTERPARTY, DESCRIPTION, END_TO_END_ID, REFERENCE};
use super::tabular::{self, Fees, Keeper};
use super::{BankFile, reader_of};
use crate::fault::Cause;
use crate::input::{Input, MAX_FILE_BYTES, Member};
use crate::table::{Opened, Row};
use crate::{Fault, Malformed, ReadOptions};

#[derive(Debug)]
pub struct ItemFile {
    /// Its statements have no lines.
    pub file: BankFile,
    pub items: Items,
    /// For each currency, the items that are booked.
    pub booked: Vec<(Currency, Vec<u32>)>,
}

/// The booked lines of a file's statements, or of its advices if it has nothing else.
pub fn read_items(mut file: File, options: &ReadOptions) -> Result<ItemFile, Malformed> {
    if let Ok(Member { name, container, input }) = Input::of_file(file.try_clone()?)?.only_member()
    {
        let opened = Opened::new(Member { name, container, input }, options)?;
        if !matches!(&opened, Opened::Text(text) if reader_of(&text.head).is_some()) {
            let (file, figures, texts) =
                tabular::read_rows::<Texts>(opened.into_source()?, options)?;
            let mut booked = Booked::of(&file, figures.len());
            let (mut amounts, mut days) =
                (Vec::with_capacity(figures.len()), Vec::with_capacity(figures.len()));
            for (at, figure) in (0..).zip(&figures) {
                booked.add(figure.statement as usize, at);
                amounts.push(figure.amount_minor);
                days.push(figure.booked_on);
            }
            let items = Items::new(amounts, days, texts);
            return Ok(ItemFile { booked: booked.rows, file, items });
        }
    }
    let mut bytes = Vec::new();
    std::io::Seek::rewind(&mut file)?;
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(Malformed::whole_file(format!(
            "is larger than {} MiB; export a shorter period",
            MAX_FILE_BYTES >> 20
        )));
    }
    let mut file = super::read(&bytes, options)?;
    let (mut booked, mut items) = (Booked::of(&file, 0), Items::default());
    for (place, statement) in file.statements.iter_mut().enumerate() {
        let counts = booked.places[place].is_some();
        for line in std::mem::take(&mut statement.lines).iter().filter(|_| counts) {
            booked.add(place, items.len() as u32);
            line.as_item(|item| items.push(item));
        }
    }
    Ok(ItemFile { booked: booked.rows, file, items })
}

impl ItemFile {
    /// The totals that the sender has stated and that the booked items contradict.
    pub fn mismatches(&self, stated: ControlTotals) -> Vec<Fault> {
        let items = self.booked.iter().flat_map(|(currency, rows)| {
            let items = rows.iter().map(|at| self.items.get(*at));
            items.map(|item| (currency.amount(item.amount_minor), item.reference))
        });
        self.file.mismatches_of(stated, items)
    }
}

struct Booked {
    rows: Vec<(Currency, Vec<u32>)>,
    /// For each statement that counts, the place of its currency in `rows`.
    places: Vec<Option<usize>>,
}

impl Booked {
    fn of(file: &BankFile, items: usize) -> Self {
        let (mut rows, mut places) = (Vec::new(), vec![None; file.statements.len()]);
        for (at, Statement { currency, .. }) in file.counted() {
            if rows.iter().all(|(other, _)| other != currency) {
                rows.push((*currency, Vec::with_capacity(if rows.is_empty() { items } else { 0 })));
            }
            places[at] = rows.iter().position(|(other, _)| other == currency);
        }
        Self { rows, places }
    }

    #[inline]
    fn add(&mut self, statement: usize, at: u32) {
        self.places[statement].into_iter().for_each(|place| self.rows[place].1.push(at));
    }
}

impl Keeper for Texts {
    const MAX_ROWS: usize = 50_000_000;

    fn for_a_file_of(bytes: usize, rows: usize) -> Self {
        Self::with_capacity(bytes.min(Self::MAX_BYTES), rows)
    }

    #[inline]
    fn keep(&mut self, row: Row<'_>, _: Option<&Fees>) -> Result<(), Cause> {
        if self.bytes() > Self::MAX_BYTES {
            return Err(format!(
                "the file has over {} bytes of text; export a shorter period",
                Self::MAX_BYTES
            )
            .into());
        }
        let column = if row.texts(REFERENCE).len() == 0 { END_TO_END_ID } else { REFERENCE };
        let width = |column| row.texts(column).len();
        if width(REFERENCE) + width(END_TO_END_ID) <= 1
            && width(DESCRIPTION) <= 1
            && width(BATCH_ID) == 0
        {
            let reference =
                Some(row.text(column)).filter(|text| !text.is_empty() && identifies(text));
            self.push(reference.unwrap_or_default(), row.text(COUNTERPARTY), row.text(DESCRIPTION));
            return Ok(());
        }
        let mut references = row
            .texts(REFERENCE)
            .chain(row.texts(END_TO_END_ID))
            .filter(|text| !text.is_empty() && identifies(text));
        let mut descriptions = row.texts(DESCRIPTION);
        self.push(
            references.next().unwrap_or_default(),
            row.text(COUNTERPARTY),
            descriptions.next().unwrap_or_default(),
        );
        descriptions
            .chain(references)
            .chain(row.texts(BATCH_ID))
            .for_each(|words| self.extend_last(words));
        Ok(())
    }

    fn continue_last(&mut self, row: Row<'_>) {
        row.texts(DESCRIPTION)
            .chain(row.texts(REFERENCE))
            .for_each(|words| self.extend_last(words));
    }

    fn forget_last(&mut self) {
        self.pop();
    }
}
