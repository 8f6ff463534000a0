//! Writing tables for people to open in a spreadsheet. Text stays text, and is never a formula.

use std::borrow::Cow;
use std::io::{self, Write};

use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, XlsxError};

/// A sheet of xlsx holds no more, with its header.
pub const MAX_SHEET_ROWS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(Decimal),
    Date(Date),
}

/// A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe leads.
pub fn inert(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// Adds a cell of text to a line of CSV.
pub fn push_text(line: &mut Vec<u8>, text: &str) {
    let text = inert(text);
    // A spreadsheet may take a semicolon or a tab for the separator, and start a formula after it.
    match text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t')) {
        true => line.extend([&b"\""[..], text.replace('"', "\"\"").as_bytes(), b"\""].concat()),
        false => line.extend_from_slice(text.as_bytes()),
    }
}

pub fn write_csv<'a, const N: usize>(
    mut out: impl Write,
    header: [&str; N],
    rows: impl IntoIterator<Item = [Cell<'a>; N]>,
) -> io::Result<()> {
    let mut text = (header.join(",") + "\n").into_bytes();
    for row in rows {
        for (at, cell) in row.iter().enumerate() {
            match cell {
                Cell::Text(words) => push_text(&mut text, words),
                Cell::Number(number) => write!(text, "{number}")?,
                Cell::Date(day) => write!(text, "{day}")?,
            }
            text.push(if at + 1 == N { b'\n' } else { b',' });
        }
        if text.len() > 64 << 10 {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)
}

/// An xlsx workbook in the making.
#[derive(Default)]
pub struct Sheets(Workbook);

impl Sheets {
    /// Rows beyond what a sheet holds go on to further ones.
    pub fn add<'a, const N: usize>(
        &mut self,
        name: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [Cell<'a>; N]>,
    ) -> io::Result<()> {
        let (bold, dated, mut rows) = (
            Format::new().set_bold(),
            Format::new().set_num_format("yyyy-mm-dd"),
            rows.into_iter().peekable(),
        );
        let mut add_sheet = |name: String| -> Result<bool, XlsxError> {
            let sheet = self.0.add_worksheet().set_name(name)?.set_freeze_panes(1, 0)?;
            sheet.write_row_with_format(0, 0, header, &bold)?.set_column_range_width(
                0,
                N as u16 - 1,
                16,
            )?;
            for (row, cells) in (1..).zip(rows.by_ref().take(MAX_SHEET_ROWS - 1)) {
                for (column, cell) in (0..).zip(cells) {
                    match cell {
                        Cell::Text(text) => sheet.write_string(
                            row,
                            column,
                            &text[..text.floor_char_boundary(32_000)],
                        )?,
                        // Beyond 15 digits a spreadsheet would round it.
                        Cell::Number(number) if number.normalized().0.abs() >= 10_i128.pow(15) => {
                            sheet.write_string(row, column, number.to_string())?
                        }
                        Cell::Number(number) => sheet.write_number(
                            row,
                            column,
                            number.to_string().parse::<f64>().unwrap_or_default(),
                        )?,
                        Cell::Date(day) => {
                            let day = ExcelDateTime::from_ymd(
                                day.year() as u16,
                                day.month() as u8,
                                day.day() as u8,
                            )?;
                            sheet.write_with_format(row, column, &day, &dated)?
                        }
                    };
                }
            }
            Ok(rows.peek().is_some())
        };
        let mut names =
            std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name} {number}")));
        while add_sheet(names.next().unwrap_or_default()).map_err(io::Error::other)? {}
        Ok(())
    }

    pub fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        self.0.save_to_buffer().map_err(io::Error::other)
    }
}

impl std::fmt::Debug for Sheets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Sheets")
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<u64> for Cell<'_> {
    fn from(number: u64) -> Self {
        Self::Number(Decimal::new(number.into(), 0))
    }
}
