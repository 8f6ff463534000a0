//! A table whose columns the user names. Any row may be data, so none is passed over on a guess.

use std::ops::ControlFlow;

use oncebook_core::dataset::is_same_name;
use oncebook_core::reference::letters_and_digits;
use oncebook_core::text::quoted;

use super::header::MAX_ROWS_ABOVE_HEADER;
use super::records::Record;
use super::source::{Layout, Source};
use crate::fault::Cause;
use crate::{Malformed, ReadOptions};

#[derive(Debug)]
pub(crate) struct NamedTable<'a> {
    source: Source<'a>,
    layout: Layout,
    header_line: u64,
    pub header: Vec<String>,
}

/// A row's cells, and which of them the file holds as numbers.
pub(crate) type Cells<'a> = &'a Record<'a>;

impl<'a> NamedTable<'a> {
    /// Finds the header that has each of `wanted`, by any of its names.
    pub fn new(
        source: Source<'a>,
        wanted: &[Vec<&str>],
        options: &ReadOptions,
    ) -> Result<Self, Malformed> {
        let (mut found, mut nearest, mut failure) = (Vec::new(), (0, 1, Vec::new()), None);
        for layout in source.layouts(options)? {
            let mut rows = 0;
            let scanned = source.scan(&layout, &mut |line, record| {
                let mut cells: Vec<String> =
                    record.iter().flat_map(|record| record.cells()).map(String::from).collect();
                cells.truncate(
                    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1),
                );
                let known = wanted.iter().filter(|names| !places(&cells, names).is_empty()).count();
                rows += 1;
                if known == wanted.len() {
                    found.push((layout.clone(), line, cells));
                    return ControlFlow::Break(());
                }
                if (known, cells.len()) > (nearest.0, nearest.2.len()) {
                    nearest = (known, line.max(1), cells);
                }
                match rows > MAX_ROWS_ABOVE_HEADER || layout == Layout::Named {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            });
            failure = failure.or(scanned.err());
            if !matches!(layout, Layout::Sheet(_)) && !found.is_empty() {
                break;
            }
        }
        if found.len() > 1 {
            return Err(Malformed::whole_file(
                "has such a table on several sheets; choose one with --sheet",
            ));
        }
        let Some((layout, header_line, header)) = found.pop() else {
            let (_, line, cells) = nearest;
            let lacking = wanted.iter().filter(|names| places(&cells, names).is_empty());
            let lacking: Vec<_> = lacking.map(|names| quoted(names[0])).collect();
            let cause = format!(
                "the header lacks {}, and has {}; in the config, a column can have other `headers` or be `optional`",
                lacking.join(", "),
                quoted(&cells.join(","))
            );
            return Err(failure.filter(|_| cells.is_empty()).unwrap_or(Malformed::at(line, cause)));
        };
        Ok(Self { source, layout, header_line, header })
    }

    pub fn place_of(&self, names: &[&str]) -> Result<Option<usize>, Malformed> {
        match places(&self.header, names)[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(Malformed::at(
                self.header_line.max(1),
                format!("two columns are named like {}; rename one", quoted(names[0])),
            )),
        }
    }

    /// Whether `1.234` is an ordinary number here, and seldom a thousand and more.
    pub fn has_thousandths(&self) -> bool {
        !matches!(self.layout, Layout::Separator(b';') | Layout::Sheet(_))
    }

    /// Gives `on_row` every row but empty ones, comments and the header, and gathers every fault.
    pub fn read(
        &self,
        mut on_row: impl FnMut(u64, Cells<'_>) -> Result<ControlFlow<()>, Cause>,
    ) -> Result<(), Malformed> {
        let (mut faults, width) = (Malformed::default(), self.header.len());
        self.source.scan(&self.layout, &mut |line, record| {
            let step = match record {
                _ if line <= self.header_line => return ControlFlow::Continue(()),
                Ok(record)
                    if record.len() == width
                        && !record.spans_lines
                        && !record.cell(0).is_empty()
                        && record.cell(0) != self.header[0] =>
                {
                    on_row(line, record)
                }
                Ok(record) => self.is_data(record).and_then(|is_data| {
                    if is_data { on_row(line, record) } else { Ok(ControlFlow::Continue(())) }
                }),
                Err(cause) => Err(cause),
            };
            faults.note(line, step).unwrap_or(ControlFlow::Continue(()))
        })?;
        faults.or(())
    }

    #[cold]
    fn is_data(&self, record: &Record<'_>) -> Result<bool, Cause> {
        let width = self.header.len();
        let is_a_comment = record.len() < width && record.cell(0).starts_with('#');
        if is_a_comment
            || record.cells().all(str::is_empty)
            || record.cells().take(width).eq(&self.header)
        {
            return Ok(false);
        }
        if let Layout::Separator(separator) = self.layout {
            record.check_width(width, separator, "header")?;
            let has_a_row = |cell: &str| {
                cell.lines()
                    .skip(1)
                    .any(|line| line.matches(char::from(separator)).count() + 1 == width.max(3))
            };
            if record.spans_lines && record.cells().any(has_a_row) {
                return Err(super::OPEN_QUOTE.into());
            }
        }
        Ok(true)
    }
}

/// The headers that fit best: exactly, else in any case, else by their letters and digits.
fn places(header: &[String], names: &[&str]) -> Vec<usize> {
    let loosely = |a: &str, b: &str| {
        let plain = letters_and_digits(a);
        !plain.is_empty() && plain == letters_and_digits(b)
    };
    let tests: [fn(&str, &str) -> bool; 3] = [|a, b| a == b, is_same_name, loosely];
    let tries = tests.iter().flat_map(|fits| names.iter().map(move |name| (fits, name)));
    let mut found = tries.map(|(fits, name)| {
        (0..header.len()).filter(|at| fits(&header[*at], name)).collect::<Vec<_>>()
    });
    found.find(|places| !places.is_empty()).unwrap_or_default()
}
