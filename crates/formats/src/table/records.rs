//! Rows of cells, and how delimited text is split into them.

use std::fmt::{Display, Write};
use std::io::BufRead;

use csv_core::ReadRecordResult;

use crate::Malformed;
use crate::fault::Cause;
use crate::text::{LineCounter, NOT_TEXT};

pub(super) const MAX_ROW_BYTES: usize = 1 << 20;
pub(super) const MAX_CELLS: usize = 16_384;

pub(super) struct Records<R> {
    input: R,
    splitter: csv_core::Reader,
    lines: LineCounter,
    text: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    text: &'a str,
    ends: &'a [usize],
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
        Self { input, splitter, lines: LineCounter::default(), text, ends }
    }

    /// The outer error means that reading cannot go on.
    pub fn next(&mut self) -> Result<Option<Numbered<'_>>, Malformed> {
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
            text.map(|text| Record { text, ends, numbers: &[], spans_lines })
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
        Self { text: record.text.into(), ends: record.ends.into(), numbers: record.numbers.into() }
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
        Record { text: &self.text, ends: &self.ends, numbers: &self.numbers, spans_lines: false }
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
        let raw = &self.text[if at == 0 { 0 } else { self.ends[at - 1] }..*end];
        if let [b'#'..=b'<' | b'>'..=b'~', .., b'#'..=b'~'] = raw.as_bytes() {
            return raw;
        }
        let cell = raw.trim_matches(|letter: char| {
            letter.is_whitespace() || "\u{feff}\u{1a}".contains(letter)
        });
        // Quotes survive splitting after a space, and in ="0123", which keeps a spreadsheet's zeros.
        let opened =
            cell.strip_prefix("=\"").or(cell.strip_prefix('"').filter(|_| raw.starts_with(' ')));
        opened.and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
    }

    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.len()).map(move |at| self.cell(at))
    }
}
