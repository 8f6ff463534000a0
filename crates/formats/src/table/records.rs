//! Rows of cells, and how delimited text is split into them.

use std::fmt::{Display, Write};
use std::io::BufRead;
use std::ops::ControlFlow;

use csv_core::ReadRecordResult;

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
    text: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    text: &'a str,
    ends: &'a [usize],
    /// How many bytes stand between two cells of `text`.
    gap: usize,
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

/// A line's number, and its row or why it has none.
pub(super) type Numbered<'a> = (u64, Result<Record<'a>, Cause>);

impl<R: BufRead> Records<R> {
    pub fn new(input: R, separator: u8) -> Self {
        let splitter = csv_core::ReaderBuilder::new().delimiter(separator).build();
        let (text, ends) = (vec![0; MAX_ROW_BYTES], vec![0; MAX_CELLS]);
        Self { input, separator, splitter, lines: LineCounter::default(), text, ends }
    }

    pub fn scan(&mut self, on_record: &mut OnRecord<'_>) -> Result<(), Malformed> {
        while self.scan_plain_lines(on_record)?.is_continue()
            && self.next()?.is_some_and(|record| on_record(record).is_continue())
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
        let (first_line, mut lines, mut start, mut cells) = (self.lines.line(), 0, 0, 0);
        for at in memchr::memchr3_iter(self.separator, b'\n', b'\r', text.as_bytes()) {
            if at < start {
                continue;
            }
            let Some(end) = self.ends.get_mut(cells) else { break };
            (*end, cells) = (at - start, cells + 1);
            if plain[at] == self.separator {
                continue;
            }
            let record = Record {
                text: &text[start..at],
                ends: &self.ends[..cells],
                gap: 1,
                numbers: &[],
                spans_lines: false,
            };
            if at > start && on_record((first_line + lines, Ok(record))).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            (lines, start, cells) =
                (lines + 1, at + 1 + usize::from(plain[at..].starts_with(b"\r\n")), 0);
        }
        self.lines.pass_whole_lines(lines);
        self.input.consume(start);
        Ok(ControlFlow::Continue(()))
    }

    /// The outer error means that reading cannot go on.
    fn next(&mut self) -> Result<Option<Numbered<'_>>, Malformed> {
        self.skip_empty_lines()?;
        let line = self.lines.line();
        let (mut length, mut cells) = (0, 0);
        loop {
            let input = self.input.fill_buf()?;
            let (result, read, written, ended) =
                self.splitter.read_record(input, &mut self.text[length..], &mut self.ends[cells..]);
            self.lines.pass(&input[..read]);
            self.input.consume(read);
            (length, cells) = (length + written, cells + ended);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record => break,
                ReadRecordResult::End => return Ok(None),
                ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull => {
                    return Err(too_long(line, "look for a quote left open"));
                }
            }
        }
        let (bytes, ends) = (&self.text[..length], &self.ends[..cells]);
        let spans_lines = memchr::memchr2(b'\n', b'\r', bytes).is_some();
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| ends.iter().all(|end| text.is_char_boundary(*end)));
        Ok(Some((
            line,
            text.map(|text| Record { text, ends, gap: 0, numbers: &[], spans_lines })
                .ok_or_else(|| NOT_TEXT.into()),
        )))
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

pub(super) fn too_long(line: u64, remedy: &str) -> Malformed {
    Malformed::at(
        line,
        format!("the row has over {MAX_ROW_BYTES} bytes or {MAX_CELLS} cells; {remedy}"),
    )
}

impl Cells {
    pub(super) fn of(record: Record<'_>) -> Self {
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

    pub(super) fn record(&self) -> Record<'_> {
        Record {
            text: &self.text,
            ends: &self.ends,
            gap: 0,
            numbers: &self.numbers,
            spans_lines: false,
        }
    }

    pub(super) fn within_limits(&self, line: u64) -> Result<(), Malformed> {
        let fits = self.text.len() <= MAX_ROW_BYTES && self.len() <= MAX_CELLS;
        fits.then_some(()).ok_or_else(|| too_long(line, "shorten it"))
    }
}

impl<'a> Record<'a> {
    pub fn is_number(self, at: usize) -> bool {
        self.numbers.get(at) == Some(&true)
    }

    pub fn len(self) -> usize {
        self.ends.len()
    }

    /// The cell without padding. One past the end is empty.
    #[inline]
    pub fn cell(self, at: usize) -> &'a str {
        let Some(end) = self.ends.get(at) else { return "" };
        let raw = &self.text[if at == 0 { 0 } else { self.ends[at - 1] + self.gap }..*end];
        match raw.as_bytes() {
            [] | [b'#'..=b'<' | b'>'..=b'~', .., b'#'..=b'~'] => raw,
            _ => Self::unpadded(raw),
        }
    }

    #[inline(never)]
    fn unpadded(raw: &str) -> &str {
        let cell = raw.trim_matches(|letter: char| {
            letter.is_whitespace() || "\u{feff}\u{1a}".contains(letter)
        });
        // Quotes survive splitting after a space, and in ="0123", which keeps a spreadsheet's zeros.
        let opened =
            cell.strip_prefix("=\"").or(cell.strip_prefix('"').filter(|_| raw.starts_with(' ')));
        opened.and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
    }

    pub fn cells(self) -> impl Iterator<Item = &'a str> + Clone {
        (0..self.len()).map(move |at| self.cell(at))
    }
}
