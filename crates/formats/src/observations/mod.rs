//! A table of observations, read by a dataset's mapping. It is streamed, in memory that does not grow.

mod inference;

use std::fs::File;
use std::ops::ControlFlow;

use oncebook_core::dataset::{Kind, Mapping, TotalRows};
use oncebook_core::decimal::Decimal;
use oncebook_core::text::quoted;

use crate::fault::Cause;
use crate::input::Input;
use crate::table::named::{Cells, NamedTable};
use crate::table::typed::{Conventions, Typed};
use crate::table::{Opened, is_a_total};
use crate::{Malformed, ReadOptions};

/// Goes up whenever the reader would give other rows for the same bytes and mapping.
pub const PARSER_VERSION: i64 = 1;

#[derive(Debug)]
pub struct ObservationFile {
    table: NamedTable<'static>,
    options: ReadOptions,
    conventions: Conventions,
    mapping: Mapping,
    /// For each column of the key and then of the value, its place in the file and its reader.
    columns: Vec<(usize, Typed)>,
}

/// Columns are numbered as [`Mapping::names`] gives them.
#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub line: u64,
    cells: Cells<'a>,
    file: &'a ObservationFile,
}

impl ObservationFile {
    /// Completes the mapping with the value columns and the types that the file shows. `usual` is how
    /// earlier files were [understood](Self::understood).
    pub fn open(
        file: File,
        mut mapping: Mapping,
        options: &ReadOptions,
        usual: &[ReadOptions],
    ) -> Result<Self, Malformed> {
        let options = options.clone().or(&mapping.read);
        let source = Opened::new(Input::of_file(file)?.only_member()?, &options)?.into_source()?;
        let wanted: Vec<_> = mapping
            .names()
            .filter(|name| !is_optional(&mapping, name))
            .map(|name| headers_of(&mapping, name))
            .collect();
        let table = NamedTable::new(source, &wanted, &options)?;
        if !mapping.is_complete() {
            inference::complete(&mut mapping, &table, &options)?;
        }
        let column = |name| {
            Ok((
                place_in(&table, &mapping, name)?,
                Typed::new(
                    mapping.kind(name),
                    &mapping.columns[name],
                    mapping.guessed.contains(name),
                ),
            ))
        };
        let columns = mapping.names().map(column).collect::<Result<_, Malformed>>()?;
        let conventions = Conventions::new(&options, usual, table.has_thousandths());
        Ok(Self { table, options, conventions, mapping, columns })
    }

    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// The headers of the columns that are not read.
    pub fn unused_columns(&self) -> Vec<String> {
        let headers = self.table.header.iter().enumerate();
        let unused = headers.filter(|(at, header)| {
            !header.is_empty() && self.columns.iter().all(|(place, _)| place != at)
        });
        unused.map(|(_, header)| header.clone()).collect()
    }

    /// The options that read any part of the file as the whole has been read.
    pub fn understood(&self) -> ReadOptions {
        self.conventions.understood(&self.options)
    }

    /// Folds the rows into an `S`, and starts again if the file has shown how to read cells that were in doubt.
    pub fn read<S>(
        &mut self,
        start: impl Fn() -> S,
        mut take: impl FnMut(&mut S, &Observation<'_>) -> Result<(), String>,
    ) -> Result<S, Malformed> {
        loop {
            let mut state = start();
            let passed = self.pass(|row| take(&mut state, row));
            if !self.conventions.settle() {
                return passed.and_then(|()| self.conventions.check(&self.options)).map(|()| state);
            }
        }
    }

    fn pass(
        &self,
        mut take: impl FnMut(&Observation<'_>) -> Result<(), String>,
    ) -> Result<(), Malformed> {
        let mut footer = None;
        self.table.read(|line, cells| {
            let row = Observation { line, cells, file: self };
            if let Some((line, _)) = footer.take() {
                return Err(doubtful_total(&format!("line {line}")));
            }
            match self.mapping.totals {
                Some(TotalRows::Keep) => take(&row)?,
                _ if !row.is_like_a_total() => take(&row)?,
                Some(TotalRows::Skip) => {}
                None => footer = Some((line, row.first_number())),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        match footer {
            Some((line, stated)) if stated.is_none() || stated != self.sum_above(line)? => {
                Err(Malformed::at(line, doubtful_total("this row")))
            }
            _ => Ok(()),
        }
    }

    fn sum_above(&self, footer: u64) -> Result<Option<Decimal>, Malformed> {
        let mut sum = Some(Decimal::ZERO);
        self.table.read(|line, cells| {
            let number =
                Observation { line, cells, file: self }.first_number().filter(|_| line < footer);
            sum = sum.and_then(|sum| sum.plus(number.unwrap_or(Decimal::ZERO)));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(sum)
    }
}

fn doubtful_total(row: &str) -> Cause {
    format!("{row} may be a total or an observation; pass --totals skip or --totals keep").into()
}

fn is_optional(mapping: &Mapping, name: &str) -> bool {
    mapping.columns.get(name).is_some_and(|column| column.optional)
        && mapping.key.iter().all(|part| part != name)
}

/// A column that the file lacks is beyond every row.
fn place_in(table: &NamedTable<'_>, mapping: &Mapping, name: &str) -> Result<usize, Malformed> {
    Ok(table.place_of(&headers_of(mapping, name))?.unwrap_or(usize::MAX))
}

fn headers_of<'a>(mapping: &'a Mapping, name: &'a str) -> Vec<&'a str> {
    let others = mapping.columns.get(name).into_iter().flat_map(|column| &column.headers);
    [name].into_iter().chain(others.map(String::as_str)).collect()
}

impl<'a> Observation<'a> {
    #[inline]
    pub fn written(&self, column: usize) -> &'a str {
        self.cells.cell(self.file.columns[column].0)
    }

    /// Adds the cell in the one spelling of its type.
    #[inline]
    pub fn push(&self, out: &mut String, column: usize) -> Result<(), String> {
        let (place, typed) = &self.file.columns[column];
        let cell = (self.cells.cell(*place), self.cells.is_number(*place));
        typed.push(out, cell, &self.file.conventions).map_err(|Cause(cause)| {
            format!("under {}: {cause}", quoted(&self.file.table.header[*place]))
        })
    }

    /// That of the first value column of numbers.
    pub fn first_number(&self) -> Option<Decimal> {
        let (columns, mut text) = (&self.file.columns, String::new());
        let column = (self.file.mapping.key.len()..columns.len())
            .find(|at| columns[*at].1.kind == Kind::Number)?;
        self.push(&mut text, column).ok()?;
        if text.is_empty() { Some(Decimal::ZERO) } else { text.parse().ok() }
    }

    #[inline]
    fn is_like_a_total(&self) -> bool {
        let parts = self.file.mapping.key.len();
        let has_two_parts =
            parts > 1 && !self.written(0).is_empty() && !self.written(parts - 1).is_empty();
        !has_two_parts && is_a_total_row(self.cells, (0..parts).map(|column| self.written(column)))
    }
}

/// Whether its first cell is a word such as `Total`, and its key has nothing else.
fn is_a_total_row<'a>(cells: Cells<'a>, mut key: impl Iterator<Item = &'a str>) -> bool {
    let label = cells.cells().find(|cell| !cell.is_empty()).unwrap_or_default();
    let may_be_one = label.len() < 40
        && label.as_bytes().windows(3).any(|three| {
            matches!(
                &[three[0] | 0x20, three[1] | 0x20, three[2] | 0x20],
                b"tot" | b"sum" | b"som" | b"sam"
            )
        });
    may_be_one && key.all(|part| part.is_empty() || part == label) && is_a_total(label)
}

impl std::fmt::Debug for Observation<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.cells.cells()).finish()
    }
}
