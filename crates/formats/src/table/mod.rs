//! Tables as people save them. Every command that reads one reads it through here.

mod amounts;
mod dates;
mod header;
pub(crate) mod json_lines;
pub(crate) mod named;
mod parquet;
mod records;
mod row;
mod source;
mod totals;
pub(crate) mod typed;
mod workbook;

use std::cell::Cell;
use std::ops::ControlFlow;

use oncebook_core::decimal::Rounding;
use oncebook_core::money::Currency;

pub(crate) use self::amounts::fit;
pub(crate) use self::header::{Header, Preset, Shape, names};
use self::records::{Cells, Record};
pub(crate) use self::row::Row;
use self::row::RowOf;
use self::source::Layout;
pub(crate) use self::source::{Opened, Source, TextFile};
pub(crate) use self::totals::{TotalsRow, is_a_total};
use crate::fault::Cause;
use crate::{DateOrder, DecimalMark, Malformed, ReadOptions};

const OPEN_QUOTE: &str = "a quote is left open and swallows the rows below; close it";

#[derive(Debug)]
pub(crate) struct Table<'a> {
    pub source: Source<'a>,
    shape: &'static Shape,
    pub header: Header,
    manner: Manner,
}

/// How the cells of a table are to be read.
#[derive(Debug)]
struct Manner {
    /// What the header at each place names.
    header_currencies: Vec<Option<Currency>>,
    currency: Option<Currency>,
    units: Vec<Currency>,
    unknown_currency: Option<Currency>,
    rounding: Option<Rounding>,
    date_order: Convention<DateOrder>,
    decimal_mark: Convention<DecimalMark>,
    /// Whether a currency column may belong to another amount than the one that is read.
    has_other_amounts: bool,
    /// The last currency that a cell named, since most rows repeat it.
    last_currency: Cell<Option<Currency>>,
    /// A bit for each of the first 64 places that has had an amount without DR or CR, and with.
    marked: Cell<[u64; 2]>,
    short_years: dates::ShortYears,
}

enum Kind {
    Data,
    Totals,
    /// Text that stands alone.
    Remark,
    /// An empty row, or the header again.
    Decoration,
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

impl<'a> Table<'a> {
    pub fn new(
        source: Source<'a>,
        shape: &'static Shape,
        options: &ReadOptions,
    ) -> Result<Self, Malformed> {
        let header = Header::find(&source, shape, options)?;
        let currency = options.currency.map(|code| code.resolve(&options.units)).transpose();
        let manner = Manner {
            header_currencies: (0..header.cells.len())
                .map(|place| header.currency_at(place))
                .collect(),
            unknown_currency: options.unknown_currency,
            currency: currency.map_err(|refusal| Malformed::whole_file(refusal.detail))?,
            units: options.units.clone(),
            rounding: options.round,
            date_order: Convention::new(options.date_order),
            decimal_mark: Convention::new(options.decimal_mark),
            has_other_amounts: header.unused().iter().any(|name| {
                ["mount", "etrag", "ontant", "mport", "edrag"]
                    .iter()
                    .any(|part| name.contains(part))
            }),
            last_currency: Cell::default(),
            marked: Cell::default(),
            short_years: dates::ShortYears::default(),
        };
        Ok(Self { source, shape, header, manner })
    }

    pub fn has(&self, column: usize) -> bool {
        !self.header.places[column].is_empty()
    }

    /// The options that read this table, and others like it, as it has been read.
    pub fn understood(&self, options: &ReadOptions) -> ReadOptions {
        ReadOptions {
            profile: self.header.preset.map(String::from),
            date_order: self.manner.date_order.known(),
            decimal_mark: self.manner.decimal_mark.known(),
            columns: Some(self.header.columns(self.shape)),
            ..options.clone()
        }
    }

    /// Runs `pass` over the file, and once more if that showed how to read cells that were in doubt.
    pub fn settle<T>(
        &mut self,
        mut pass: impl FnMut(&Self) -> Result<T, Malformed>,
    ) -> Result<T, Malformed> {
        let mut result = pass(self);
        let order_is_stated = self.manner.date_order.settled.is_some();
        if self.manner.date_order.settle() | self.manner.decimal_mark.settle() {
            drop(result);
            result = pass(self);
        }
        if result.is_ok() && !order_is_stated {
            check_dates(&self.manner.date_order, &self.manner.short_years)?;
        }
        result
    }

    /// Gives `on_row` each row that holds data, and gathers every fault, its own included.
    pub fn read(
        &self,
        mut on_row: impl FnMut(Row<'_>) -> Result<ControlFlow<()>, Cause>,
    ) -> Result<Vec<TotalsRow>, Malformed> {
        const MAX_TOTALS_ROWS: usize = 100_000;
        let (mut faults, mut totals) = (Malformed::default(), Vec::new());
        let (mut has_data, mut remark_with_figures) = (false, None);
        self.source.scan(&self.header.layout, &mut |line, record| {
            if line < self.header.first_line {
                return ControlFlow::Continue(());
            }
            let step = record.and_then(|record| {
                match if self.is_plainly_data(record) { Kind::Data } else { self.kind_of(record)? }
                {
                    Kind::Data => {
                        has_data = true;
                        return on_row(&RowOf::new(self, line, record));
                    }
                    Kind::Totals if totals.len() < MAX_TOTALS_ROWS => {
                        totals.push(TotalsRow { line, cells: Cells::of(record) })
                    }
                    Kind::Totals => {
                        return Err(format!(
                            "the table has over {MAX_TOTALS_ROWS} totals; remove them"
                        )
                        .into());
                    }
                    Kind::Remark
                        if record.cell(0).bytes().filter(u8::is_ascii_digit).count() > 8 =>
                    {
                        remark_with_figures = Some(line)
                    }
                    Kind::Remark | Kind::Decoration => {}
                }
                Ok(ControlFlow::Continue(()))
            });
            faults.note(line, step).unwrap_or(ControlFlow::Continue(()))
        })?;
        if let Some(line) = remark_with_figures.filter(|_| !has_data) {
            faults.add(line, "no row has the header's cells; separate them as the header does");
        }
        faults.or(totals)
    }

    #[inline]
    fn is_plainly_data(&self, record: &Record<'_>) -> bool {
        let telling = record.cell(self.header.places[self.shape.telling_column][0]);
        !record.spans_lines && telling.as_bytes().first().is_some_and(u8::is_ascii_digit)
    }

    #[inline(never)]
    fn kind_of(&self, record: &Record<'_>) -> Result<Kind, Cause> {
        if record.spans_lines && record.cells().any(|cell| self.has_swallowed_a_row(cell)) {
            return Err(OPEN_QUOTE.into());
        }
        let telling = record.cell(self.header.places[self.shape.telling_column][0]);
        // Files that a program writes have no titles or totals.
        if telling.starts_with(|letter: char| letter.is_ascii_digit())
            || self.header.layout == Layout::Named
        {
            return Ok(Kind::Data);
        }
        let mut filled = record.cells().filter(|cell| !cell.is_empty());
        let Some(first) = filled.next() else { return Ok(Kind::Decoration) };
        let is_figure = |cell: &str| {
            cell.chars().filter(|letter| letter.is_alphabetic()).count() <= 3
                || cell.starts_with(|letter: char| letter.is_ascii_digit())
        };
        if (telling.is_empty() || telling == first)
            && is_a_total(first)
            && filled.clone().all(is_figure)
        {
            return Ok(Kind::Totals);
        }
        let width = self.header.cells.len();
        let is_prose = first.starts_with('#') || first.ends_with(':') || first.contains(' ');
        let is_label = first.ends_with(':') && telling == first && record.len() <= 2 && width > 2;
        let is_remark = (filled.next().is_none() || is_label)
            && is_prose
            && record.cell(0) == first
            && !first.starts_with(|letter: char| letter.is_ascii_digit())
            // A row with another separator is one cell, too.
            && (record.len() >= width && !first.contains(|letter: char| letter.is_ascii_digit())
                || first.matches([',', ';', '|']).count() < (width - 1).min(3) && !first.contains('\t'));
        let is_header = record.cells().take(width).eq(&self.header.cells);
        Ok(match (is_remark, is_header) {
            (true, _) => Kind::Remark,
            (_, true) => Kind::Decoration,
            _ => Kind::Data,
        })
    }

    /// Whether a cell that spans lines holds a row's worth of separators, and a date between them.
    fn has_swallowed_a_row(&self, cell: &str) -> bool {
        let Layout::Separator(separator) = self.header.layout else { return false };
        let separator = char::from(separator);
        let is_date = |piece: &str| {
            [DateOrder::DayFirst, DateOrder::MonthFirst].iter().any(|order| {
                dates::read(
                    piece.trim_matches([' ', '"']),
                    &Convention::new(Some(*order)),
                    &dates::ShortYears::default(),
                )
                .is_ok()
            })
        };
        cell.contains(['\n', '\r'])
            && cell.matches(separator).count() >= self.header.cells.len() - 1
            && cell.split([separator, '\n', '\r']).any(is_date)
    }
}

/// For a file whose order of dates nobody has stated, once it has been read.
fn check_dates(
    order: &Convention<DateOrder>,
    short_years: &dates::ShortYears,
) -> Result<(), Malformed> {
    Err(Malformed::whole_file(if order.shown_both_ways.get() {
        "has dates with the day first and dates with the month first; write them all as 2027-01-31"
    } else if short_years.may_come_first() {
        "has dates whose year may come first; pass --date-order dmy, mdy or ymd"
    } else {
        return Ok(());
    }))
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

    fn known(&self) -> Option<T> {
        self.settled.or(self.shown.get().filter(|_| !self.shown_both_ways.get()))
    }

    /// For a cell that can be read in both ways.
    fn need(&self) -> Option<T> {
        self.needed.set(true);
        self.settled
    }

    /// For a doubt that the file itself has not removed.
    fn fall_back_on(&self, mut usual: impl Iterator<Item = T>) {
        if self.needed.get() && self.shown.get().is_none() {
            self.shown.set(usual.next().filter(|first| usual.all(|other| other == *first)));
        }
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
