//! Splits delimited text into rows of cells, each row with the line on which it starts.

use std::io::BufRead;

use csv_core::ReadRecordResult;

use crate::Malformed;
use crate::fault::Cause;
use crate::text::{LineCounter, NOT_TEXT};

const MAX_ROW_BYTES: usize = 1 << 20;
const MAX_CELLS: usize = 16_384;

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
    pub spans_lines: bool,
}

/// A line's number, and its row or why it has none.
type Numbered<'a> = (u64, Result<Record<'a>, Cause>);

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
                    let limits = format!("{MAX_ROW_BYTES} bytes or {MAX_CELLS} cells");
                    let cause = format!("the row has over {limits}; look for a quote left open");
                    return Err(Malformed::at(line, cause));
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
            text.map(|text| Record { text, ends, spans_lines }).ok_or_else(|| NOT_TEXT.into()),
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

impl<'a> Record<'a> {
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
