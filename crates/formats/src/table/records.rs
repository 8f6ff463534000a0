//! Rows of cells, and how delimited text is split into them.

use std::fmt::{Display, Write};
use std::io::BufRead;
use std::ops::ControlFlow;

use csv_core::ReadRecordResult;
use smallvec::SmallVec;
use wide::u8x16;

use super::source::OnRecord;
use crate::Malformed;
use crate::fault::Cause;
use crate::text::{LineCounter, NOT_TEXT};

pub(super) const MAX_ROW_BYTES: usize = 1 << 20;
pub(super) const MAX_CELLS: usize = 16_384;

pub(super) struct Records<R> {
    input: R,
    separator: u8,
    splitter: csv_core::Reader,
    lines: LineCounter,
    /// The most cells that a row has had. A wider one is read the slow way.
    widest: usize,
    text: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    /// Without padding.
    cells: &'a [&'a str],
    /// Which cells the file holds as numbers. Text has none.
    numbers: &'a [bool],
    /// Whether a quote of delimited text runs over a line's end.
    pub spans_lines: bool,
}

/// A row that is put together cell by cell.
#[derive(Debug, Default)]
pub(crate) struct Cells {
    text: String,
    ends: Vec<usize>,
    numbers: Vec<bool>,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, separator: u8) -> Self {
        let splitter = csv_core::ReaderBuilder::new().delimiter(separator).build();
        let (text, ends) = (vec![0; MAX_ROW_BYTES], vec![0; MAX_CELLS]);
        Self { input, separator, splitter, lines: LineCounter::default(), widest: 16, text, ends }
    }

    pub fn scan(&mut self, on_record: &mut OnRecord<'_>) -> Result<(), Malformed> {
        while self.scan_plain_lines(on_record)?.is_continue()
            && self.scan_any_row(on_record)?.is_continue()
        {}
        Ok(())
    }

    /// Takes the buffer's lines up to the first with a quote. They need no copy, and are most.
    fn scan_plain_lines(
        &mut self,
        on_record: &mut OnRecord<'_>,
    ) -> Result<ControlFlow<()>, Malformed> {
        self.skip_empty_lines()?;
        let buffer = self.input.fill_buf()?;
        let plain = &buffer[..memchr::memchr(b'"', buffer).unwrap_or(buffer.len())];
        let plain = &plain[..memchr::memrchr(b'\n', plain).map_or(0, |last| last + 1)];
        let text = str::from_utf8(plain).unwrap_or_default();
        let (first_line, mut lines) = (self.lines.line(), 0);
        let (mut cells, mut start, mut cell_start) =
            (vec![""; if text.is_empty() { 0 } else { self.widest }], 0, 0);
        let (separator, mut count) = (self.separator, 0);
        for at in places_of([self.separator, b'\n', b'\r'], text.as_bytes()) {
            if at < start {
                continue;
            }
            let Some(cell) = cells.get_mut(count) else { break };
            *cell = unpadded(&text[cell_start..at]);
            (cell_start, count) = (at + 1, count + 1);
            if plain[at] == separator {
                continue;
            }
            let record = Record { cells: &cells[..count], numbers: &[], spans_lines: false };
            if at > start && on_record(first_line + lines, Ok(&record)).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            cell_start += usize::from(plain[at..].starts_with(b"\r\n"));
            (lines, start, count) = (lines + 1, cell_start, 0);
        }
        self.lines.pass_whole_lines(lines);
        self.input.consume(start);
        Ok(ControlFlow::Continue(()))
    }

    fn scan_any_row(&mut self, on_record: &mut OnRecord<'_>) -> Result<ControlFlow<()>, Malformed> {
        self.skip_empty_lines()?;
        let line = self.lines.line();
        let (mut length, mut cells, mut has_begun) = (0, 0, false);
        loop {
            let buffer = self.input.fill_buf()?;
            // A line's end closes the last row, unless a quote is open.
            let is_at_the_end = buffer.is_empty() && has_begun;
            let input = if is_at_the_end { b"\n" } else { buffer };
            let (result, read, written, ended) =
                self.splitter.read_record(input, &mut self.text[length..], &mut self.ends[cells..]);
            self.lines.pass(&input[..read]);
            self.input.consume(if is_at_the_end { 0 } else { read });
            (length, cells, has_begun) = (length + written, cells + ended, true);
            match result {
                ReadRecordResult::InputEmpty if is_at_the_end => {
                    let _ = on_record(line, Err(super::OPEN_QUOTE.into()));
                    return Ok(ControlFlow::Break(()));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record => break,
                ReadRecordResult::End => return Ok(ControlFlow::Break(())),
                ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull => {
                    return Err(too_long(line, "look for a quote left open"));
                }
            }
        }
        self.widest = self.widest.max(2 * cells).min(MAX_CELLS);
        let (bytes, ends) = (&self.text[..length], &self.ends[..cells]);
        let spans_lines = memchr::memchr2(b'\n', b'\r', bytes).is_some();
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| ends.iter().all(|end| text.is_char_boundary(*end)));
        let Some(text) = text else { return Ok(on_record(line, Err(NOT_TEXT.into()))) };
        Ok(on_record(line, Ok(&Record { cells: &split(text, ends), numbers: &[], spans_lines })))
    }

    fn skip_empty_lines(&mut self) -> std::io::Result<()> {
        loop {
            let input = self.input.fill_buf()?;
            let blank = input.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
            if blank == 0 {
                return Ok(());
            }
            self.lines.pass(&input[..blank]);
            self.input.consume(blank);
        }
    }
}

/// Where any of `wanted`, which are not zero, stands. Cells are short, so a search for each would cost more.
#[inline]
fn places_of(wanted: [u8; 3], bytes: &[u8]) -> impl Iterator<Item = usize> {
    let [a, b, c] = wanted.map(u8x16::splat);
    let found_in = move |block: &[u8; 64]| {
        block.as_chunks().0.iter().rev().fold(0, |found, lane| {
            let lane = u8x16::from_array(*lane);
            found << 16
                | u64::from((lane.simd_eq(a) | lane.simd_eq(b) | lane.simd_eq(c)).to_bitmask())
        })
    };
    let (mut next_block, mut found) = (0, 0_u64);
    std::iter::from_fn(move || {
        while found == 0 {
            let rest = bytes.get(next_block..)?;
            found = match rest.first_chunk() {
                Some(block) => found_in(block),
                None => found_in(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))),
            };
            next_block += 64;
        }
        let at = next_block - 64 + found.trailing_zeros() as usize;
        found &= found - 1;
        Some(at)
    })
}

fn split<'a>(text: &'a str, ends: &[usize]) -> SmallVec<[&'a str; 32]> {
    let mut start = 0;
    ends.iter().map(|end| unpadded(&text[std::mem::replace(&mut start, *end)..*end])).collect()
}

#[inline]
fn unpadded(raw: &str) -> &str {
    #[cold]
    fn trimmed(raw: &str) -> &str {
        let cell = raw.trim_matches(|letter: char| {
            letter.is_whitespace() || "\u{feff}\u{1a}".contains(letter)
        });
        // Quotes survive splitting after a space, and in ="0123", which keeps a spreadsheet's zeros.
        let opened =
            cell.strip_prefix("=\"").or(cell.strip_prefix('"').filter(|_| raw.starts_with(' ')));
        opened.and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
    }
    match raw.as_bytes() {
        [] | [b'#'..=b'~'] | [b'#'..=b'<' | b'>'..=b'~', .., b'#'..=b'~'] => raw,
        _ => trimmed(raw),
    }
}

pub(super) fn too_long(line: u64, remedy: &str) -> Malformed {
    Malformed::at(
        line,
        format!("the row has over {MAX_ROW_BYTES} bytes or {MAX_CELLS} cells; {remedy}"),
    )
}

impl Cells {
    pub(super) fn of(record: &Record<'_>) -> Self {
        let mut cells = Self::default();
        for (at, cell) in record.cells().enumerate() {
            cells.text.push_str(cell);
            cells.end_cell(record.is_number(at));
        }
        cells
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.numbers.clear();
    }

    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.end_cell(false);
    }

    /// For a number with a decimal point and no grouping, or for a date.
    pub(super) fn push_value(&mut self, value: impl Display) {
        write!(self.text, "{value}").expect("a string takes any text");
        self.end_cell(true);
    }

    /// With the 15 digits that a spreadsheet shows, so that 0.1 + 0.2 is 0.3.
    pub(super) fn push_float(&mut self, number: f64) {
        let start = self.text.len();
        self.push_value(number);
        if self.text.len() - start > 16 && number.abs() < 1e12 {
            self.text.truncate(start);
            self.ends.pop();
            self.numbers.pop();
            self.push_value(format!("{number:.14e}").parse().unwrap_or(number));
        }
    }

    fn end_cell(&mut self, is_number: bool) {
        self.ends.push(self.text.len());
        self.numbers.push(is_number);
    }

    pub(super) fn lend<T>(&self, to: impl FnOnce(Record<'_>) -> T) -> T {
        to(Record {
            cells: &split(&self.text, &self.ends),
            numbers: &self.numbers,
            spans_lines: false,
        })
    }

    pub(super) fn give(&self, line: u64, on_record: &mut OnRecord<'_>) -> ControlFlow<()> {
        self.lend(|record| on_record(line, Ok(&record)))
    }

    pub(super) fn within_limits(&self, line: u64) -> Result<(), Malformed> {
        let fits = self.text.len() <= MAX_ROW_BYTES && self.len() <= MAX_CELLS;
        fits.then_some(()).ok_or_else(|| too_long(line, "shorten it"))
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub fn is_number(&self, at: usize) -> bool {
        self.numbers.get(at) == Some(&true)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Refuses a row of delimited text whose cells may have slipped under other headers.
    #[inline]
    pub(super) fn check_width(
        &self,
        width: usize,
        separator: u8,
        model: &str,
    ) -> Result<(), Cause> {
        if self.cells.get(width..).is_some_and(|rest| rest.iter().all(|cell| cell.is_empty())) {
            return Ok(());
        }
        let (cells, separator) = (self.len(), char::from(separator));
        Err(format!(
            "the row has {cells} cells and the {model} has {width}; \
             give it one for each column, and put quotes around any that holds {separator:?}"
        )
        .into())
    }

    /// One past the end is empty.
    #[inline]
    pub fn cell(&self, at: usize) -> &'a str {
        self.cells.get(at).copied().unwrap_or_default()
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.cells.iter().copied()
    }
}
