//! The ways in which a table is saved. Each gives the same rows of cells.

use std::io::{BufRead, Read};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use oncebook_core::statement::Format;
use oncebook_core::text::quoted;

use super::json_lines::JsonLines;
use super::parquet::Parquet;
use super::records::{Record, Records};
use super::workbook::Workbook;
use crate::fault::Cause;
use crate::input::{Container, Input, Member};
use crate::text::{decoded, encoding_of};
use crate::{Encoding, Malformed, ReadOptions};

/// Takes a line's number, and its row or why it has none.
pub(super) type OnRecord<'f> = dyn FnMut(u64, Result<&Record<'_>, Cause>) -> ControlFlow<()> + 'f;

/// A file, opened as far as is needed to tell what it holds.
#[derive(Debug)]
pub(crate) enum Opened<'a> {
    Text(TextFile<'a>),
    Other(Source<'a>),
}

#[derive(Debug)]
pub(crate) struct TextFile<'a> {
    pub input: Input<'a>,
    pub encoding: Encoding,
    /// Its start, enough to tell its format.
    pub head: String,
}

#[derive(Debug)]
pub(crate) enum Source<'a> {
    Delimited(TextFile<'a>),
    JsonLines(JsonLines<'a>),
    Workbook(Box<Workbook<'a>>),
    Parquet(Parquet),
}

/// One of the places in a file where its table may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Separator(u8),
    Sheet(String),
    /// The file's own list of columns is its header, as row 0.
    Named,
}

impl<'a> Opened<'a> {
    pub fn new(
        Member { container, input, .. }: Member<'a>,
        options: &ReadOptions,
    ) -> Result<Self, Malformed> {
        const HEAD_BYTES: u64 = 64 << 10;
        let refusal = match container {
            Container::Workbook => {
                return guarded(|| Workbook::open(&input))
                    .map(|book| Self::Other(Source::Workbook(book.into())));
            }
            Container::Parquet => {
                return guarded(|| Parquet::open(input))
                    .map(|file| Self::Other(Source::Parquet(file)));
            }
            Container::Pdf => "is a PDF; export the statement as data, such as camt.053 or CSV",
            Container::OtherWorkbook => {
                "is a workbook in an older format, or has a password; save it as xlsx or CSV"
            }
            _ => {
                let encoding = encoding_of(input.reader()?, options)?;
                let mut head = Vec::new();
                decoded(input.reader()?, encoding).take(HEAD_BYTES).read_to_end(&mut head)?;
                if !head.trim_ascii().is_empty() || head.len() as u64 == HEAD_BYTES {
                    let head = String::from_utf8_lossy(&head).into();
                    return Ok(Self::Text(TextFile { input, encoding, head }));
                }
                "is empty; export it again"
            }
        };
        Err(Malformed::whole_file(refusal))
    }

    pub fn into_source(self) -> Result<Source<'a>, Malformed> {
        Ok(match self {
            Self::Text(file) if file.is_json()? => Source::JsonLines(JsonLines::open(file)?),
            Self::Text(file) => Source::Delimited(file),
            Self::Other(source) => source,
        })
    }
}

impl<'a> TextFile<'a> {
    pub fn text(&self) -> std::io::Result<impl BufRead + 'a> {
        Ok(decoded(self.input.reader()?.take(self.input.len()), self.encoding))
    }

    pub fn is_json(&self) -> Result<bool, Malformed> {
        let start = self.head.trim_start();
        if start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{')) {
            return Err(Malformed::whole_file(
                "is a JSON array; write one object on each line, with no brackets around them",
            ));
        }
        Ok(start.starts_with('{'))
    }
}

impl Source<'_> {
    pub fn format(&self) -> Format {
        match self {
            Self::Delimited(_) => Format::Csv,
            Self::JsonLines(_) => Format::Jsonl,
            Self::Workbook(_) => Format::Xlsx,
            Self::Parquet(_) => Format::Parquet,
        }
    }

    /// Its bytes of text and, from its start, a little more than its rows. Zero where that is unknown.
    pub fn size(&self) -> (usize, usize) {
        let Self::Delimited(TextFile { input, head, .. }) = self else { return (0, 0) };
        let (bytes, rows) =
            (input.len() as usize, head.lines().filter(|line| line.len() > 10).count());
        (bytes, bytes / head.len().max(1) * (rows + rows / 16))
    }

    pub(super) fn layouts(&self, options: &ReadOptions) -> Result<Vec<Layout>, Malformed> {
        Ok(match (self, &options.sheet) {
            (Self::Delimited(_), _) => b",;\t|".map(Layout::Separator).into(),
            (Self::Workbook(book), None) => book.visible_sheets().map(Layout::Sheet).collect(),
            (Self::Workbook(book), Some(wanted)) => {
                let sheet = book.sheet_named(wanted).ok_or_else(|| {
                    let sheets: Vec<_> = book.visible_sheets().map(|name| quoted(&name)).collect();
                    Malformed::whole_file(format!(
                        "has no sheet {}; choose among {}",
                        quoted(wanted),
                        sheets.join(", ")
                    ))
                })?;
                vec![Layout::Sheet(sheet)]
            }
            _ => vec![Layout::Named],
        })
    }

    pub(super) fn scan(
        &self,
        layout: &Layout,
        on_record: &mut OnRecord<'_>,
    ) -> Result<(), Malformed> {
        match (self, layout) {
            (Self::Delimited(file), Layout::Separator(separator)) => {
                Records::new(file.text()?, *separator).scan(on_record)
            }
            (Self::Workbook(book), Layout::Sheet(sheet)) => guarded(|| book.scan(sheet, on_record)),
            (Self::JsonLines(file), _) => file.scan(on_record),
            (Self::Parquet(file), _) => guarded(|| file.scan(on_record)),
            _ => unreachable!("a layout comes from its source"),
        }
    }
}

/// The libraries for binary formats panic on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T, Malformed>) -> Result<T, Malformed> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(damaged("its parts contradict each other")))
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Malformed {
    Malformed::whole_file(format!("cannot be read ({cause}); export it again"))
}
