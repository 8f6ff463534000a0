//! Tables as people save them. Every command that reads one reads it through here.

mod amounts;
mod dates;
mod header;
mod records;

use std::cell::Cell;
use std::io::{BufRead, Read};
use std::ops::ControlFlow;

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::reference::letters_and_digits;
use oncebook_core::text::quoted;

pub(crate) use self::header::{Header, Shape};
use self::records::{Record, Records};
use crate::fault::Cause;
use crate::{DateOrder, DecimalMark, Malformed, ReadOptions};

const TOTAL_LABELS: &[&str] = &[
    "total",
    "totals",
    "grandtotal",
    "sum",
    "summe",
    "gesamt",
    "totaal",
    "totale",
    "somme",
    "suma",
];

#[derive(Debug)]
pub(crate) struct Table {
    shape: &'static Shape,
    pub header: Header,
    currency: Option<Currency>,
    units: Vec<Currency>,
    unknown_currency: Option<Currency>,
    date_order: Convention<DateOrder>,
    decimal_mark: Convention<DecimalMark>,
}

/// A choice that holds for a whole file. Most cells read the same either way or show which way it
/// is; those show it for the few that do not.
#[derive(Debug)]
struct Convention<T: Copy> {
    settled: Option<T>,
    shown: Cell<Option<T>>,
    shown_both_ways: Cell<bool>,
    needed: Cell<bool>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub line: u64,
    record: Record<'a>,
    table: &'a Table,
}

/// The start of a decoded file, enough to tell its format and find its header.
pub(crate) fn head_of(decoded: impl Read) -> Result<Vec<u8>, Malformed> {
    let mut head = Vec::new();
    decoded.take(256 << 10).read_to_end(&mut head)?;
    if head.trim_ascii().is_empty() {
        return Err(Malformed::whole_file("is empty; export it again"));
    }
    Ok(head)
}

impl Table {
    pub fn new(
        head: &[u8],
        shape: &'static Shape,
        options: &ReadOptions,
    ) -> Result<Self, Malformed> {
        Ok(Self {
            shape,
            header: Header::find(head, shape)?,
            unknown_currency: options.unknown_currency,
            currency: options
                .currency
                .map(|code| code.resolve(&options.units))
                .transpose()
                .map_err(|refusal| Malformed::whole_file(refusal.detail))?,
            units: options.units.clone(),
            date_order: Convention::new(options.date_order),
            decimal_mark: Convention::new(options.decimal_mark),
        })
    }

    pub fn has(&self, column: usize) -> bool {
        self.header.places[column].is_some()
    }

    /// Runs `pass` over the file, and once more if that showed how to read cells that were in doubt.
    pub fn settle<T>(
        &mut self,
        mut pass: impl FnMut(&Self) -> Result<T, Malformed>,
    ) -> Result<T, Malformed> {
        let first = pass(self);
        if self.date_order.settle() | self.decimal_mark.settle() { pass(self) } else { first }
    }

    /// Gives `on_row` each row that holds data, and gathers every fault, its own included.
    pub fn read(
        &self,
        decoded: impl BufRead,
        mut on_row: impl FnMut(Row<'_>) -> Result<ControlFlow<()>, Cause>,
    ) -> Result<(), Malformed> {
        let mut records = Records::new(decoded, self.header.separator);
        let mut faults = Malformed::default();
        while let Some((line, record)) = records.next()? {
            if line <= self.header.line {
                continue;
            }
            let step = record.and_then(|record| match self.holds_data(record)? {
                true => on_row(Row { line, record, table: self }),
                false => Ok(ControlFlow::Continue(())),
            });
            if faults.note(line, step).is_some_and(|step| step.is_break()) {
                break;
            }
        }
        faults.or(())
    }

    fn holds_data(&self, record: Record<'_>) -> Result<bool, Cause> {
        let width = self.header.cells.len();
        let separator = char::from(self.header.separator);
        if record.spans_lines && record.cells().any(|cell| self.has_swallowed_a_row(cell)) {
            return Err("a quote is left open and swallows the rows below; close it".into());
        }
        let telling =
            self.header.places[self.shape.telling_column].map_or("", |at| record.cell(at));
        if !telling.starts_with(|letter: char| letter.is_ascii_digit())
            && self.is_decoration(record, telling)
        {
            return Ok(false);
        }
        if record.len() < width || (width..record.len()).any(|at| !record.cell(at).is_empty()) {
            let cells = record.len();
            return Err(format!(
                "the row has {cells} cells and the header has {width}; \
                 give it one for each column, and put quotes around any that holds {separator:?}"
            )
            .into());
        }
        Ok(true)
    }

    /// Whether a cell that spans lines holds a row's worth of separators, and a date between them.
    fn has_swallowed_a_row(&self, cell: &str) -> bool {
        let separator = char::from(self.header.separator);
        let is_date = |piece: &str| {
            [DateOrder::DayFirst, DateOrder::MonthFirst].iter().any(|order| {
                dates::read(piece.trim_matches([' ', '"']), &Convention::new(Some(*order))).is_ok()
            })
        };
        cell.contains(['\n', '\r'])
            && cell.matches(separator).count() >= self.header.cells.len() - 1
            && cell.split([separator, '\n', '\r']).any(is_date)
    }

    /// An empty row, a repeated header, a total, or a remark that stands alone.
    fn is_decoration(&self, record: Record<'_>, telling: &str) -> bool {
        let mut filled = record.cells().filter(|cell| !cell.is_empty());
        let Some(first) = filled.next() else { return true };
        let label = letters_and_digits(first);
        let is_total =
            TOTAL_LABELS.contains(&label.as_str()) && (telling.is_empty() || telling == first);
        let is_prose = first.starts_with('#') || first.ends_with(':') || first.contains(' ');
        let is_remark = filled.next().is_none()
            && is_prose
            && !first.starts_with(|letter: char| letter.is_ascii_digit())
            && first.matches([',', ';', '\t', '|']).count() < (self.header.cells.len() - 1).min(3);
        is_total || is_remark || record.cells().take(self.header.cells.len()).eq(&self.header.cells)
    }
}

impl<'a> Row<'a> {
    /// Empty if the table has no such column.
    #[inline]
    pub fn text(self, column: usize) -> &'a str {
        self.table.header.places[column].map_or("", |at| self.record.cell(at))
    }

    #[inline]
    pub fn required(self, column: usize) -> Result<&'a str, Cause> {
        match self.text(column) {
            "" => {
                Err(format!("the cell under {} is empty; fill it in", self.heading(column)).into())
            }
            text => Ok(text),
        }
    }

    /// The cell at a place in the row, whether or not its column is known.
    pub fn cell(self, place: usize) -> &'a str {
        self.record.cell(place)
    }

    fn heading(self, column: usize) -> String {
        let header = &self.table.header;
        quoted(header.places[column].map_or("", |at| &header.cells[at]))
    }

    pub fn date(self, column: usize) -> Result<Date, Cause> {
        dates::read(self.required(column)?, &self.table.date_order)
    }

    /// `None` for an empty cell or a dash.
    pub fn money_if_any(
        self,
        column: usize,
        currency_column: usize,
    ) -> Result<Option<(Decimal, Option<Currency>)>, Cause> {
        (!matches!(self.text(column), "" | "-"))
            .then(|| self.money(column, currency_column))
            .transpose()
    }

    /// The currency is the header's, else the row's, else the user's, else that of the amount's sign.
    pub fn money(
        self,
        column: usize,
        currency_column: usize,
    ) -> Result<(Decimal, Option<Currency>), Cause> {
        let table = self.table;
        let currency = match (table.header.currency_of(column), self.text(currency_column)) {
            (None, "") => table.currency,
            (None, code) => Some(
                amounts::currency_of_sign(code)
                    .map_or_else(|| code.parse::<CurrencyCode>()?.resolve(&table.units), Ok)?,
            ),
            (named, _) => named,
        };
        let has_thousandths =
            table.header.separator == b',' && currency.is_some_and(|unit| unit.decimals() >= 3);
        let cell = self.required(column)?;
        let (amount, sign) = amounts::read(cell, &table.decimal_mark, has_thousandths)?;
        if sign.is_empty() {
            return Ok((amount, currency.or(table.unknown_currency)));
        }
        match currency.or(amounts::currency_of_sign(sign)) {
            None if sign == "$" && table.unknown_currency.is_some() => {
                Ok((amount, table.unknown_currency))
            }
            Some(currency) if currency.is_written_as(sign) => Ok((amount, Some(currency))),
            Some(currency) => Err(format!(
                "{} is not an amount of {currency}; correct it or the currency",
                quoted(cell)
            )
            .into()),
            None => {
                Err(format!("the currency of {} is unclear; name it with --currency", quoted(cell))
                    .into())
            }
        }
    }
}

impl<T: Copy + PartialEq> Convention<T> {
    fn new(settled: Option<T>) -> Self {
        Self {
            settled,
            shown: Cell::new(None),
            shown_both_ways: Cell::new(false),
            needed: Cell::new(false),
        }
    }

    /// Notes a cell that can be read in one way only.
    fn show(&self, way: T) {
        if self.shown.replace(Some(way)).is_some_and(|earlier| earlier != way) {
            self.shown_both_ways.set(true);
        }
    }

    /// For a cell that can be read in both ways.
    fn need(&self) -> Option<T> {
        self.needed.set(true);
        self.settled
    }

    /// Whether a cell was in doubt, and the rest of the file has now removed the doubt.
    fn settle(&mut self) -> bool {
        if self.settled.is_some() || !self.needed.get() || self.shown_both_ways.get() {
            return false;
        }
        self.settled = self.shown.get();
        self.settled.is_some()
    }
}
