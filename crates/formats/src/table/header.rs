//! Finds a table's separator and header by looking for the columns that the reader needs.

use oncebook_core::money::Currency;
use oncebook_core::reference::letters_and_digits;
use oncebook_core::text::quoted;

use super::records::{Record, Records};
use crate::Malformed;

const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_ROWS_ABOVE_HEADER: usize = 100;

/// A kind of table.
#[derive(Debug)]
pub(crate) struct Shape {
    /// For each column, the headers that it goes by, best first: in lower case, letters and digits
    /// only, separated by spaces. Messages use the first, or a name and a colon before them.
    pub columns: &'static [&'static str],
    /// The column that every real row fills, with a date or an account.
    pub telling_column: usize,
    /// The table needs all the columns of one of these sets.
    pub required: &'static [&'static [usize]],
    pub example_header: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub separator: u8,
    pub line: u64,
    pub cells: Vec<String>,
    /// Where each column of the shape stands.
    pub places: Vec<Option<usize>>,
}

impl Header {
    /// `head` is the start of the file, decoded.
    pub fn find(head: &[u8], shape: &Shape) -> Result<Self, Malformed> {
        let mut nearest: Option<(usize, Self)> = None;
        for separator in SEPARATORS {
            let mut records = Records::new(head, separator);
            for _ in 0..=MAX_ROWS_ABOVE_HEADER {
                let Ok(Some((line, record))) = records.next() else { break };
                let Ok(record) = record else { continue };
                let header = Self::read(separator, line, record, shape);
                if header.missing(shape).is_empty() {
                    return header.refuse_twins();
                }
                let known = header.places.iter().flatten().count();
                if known > nearest.as_ref().map_or(0, |(most, _)| *most) {
                    nearest = Some((known, header));
                }
            }
        }
        let remedy = format!("name the columns as in {}", shape.example_header);
        Err(match nearest {
            Some((_, header)) => {
                let missing = header.missing(shape).join(", ");
                Malformed::at(header.line, format!("the header lacks {missing}; {remedy}"))
            }
            None => Malformed::whole_file(format!("has no header that Oncebook knows; {remedy}")),
        })
    }

    fn read(separator: u8, line: u64, record: Record<'_>, shape: &Shape) -> Self {
        let mut cells: Vec<String> = record.cells().map(String::from).collect();
        while cells.last().is_some_and(String::is_empty) {
            cells.pop();
        }
        let names: Vec<_> =
            cells.iter().map(|cell| letters_and_digits(split_currency(cell).0)).collect();
        let place = |headers: &&str| {
            headers.split(' ').find_map(|header| names.iter().position(|name| name == header))
        };
        Self { separator, line, places: shape.columns.iter().map(place).collect(), cells }
    }

    /// The fewest columns that would make the table complete.
    fn missing(&self, shape: &Shape) -> Vec<&'static str> {
        let lacking = |set: &&[usize]| -> Vec<&'static str> {
            let absent = set.iter().filter(|column| self.places[**column].is_none());
            absent.filter_map(|column| shape.columns[*column].split([' ', ':']).next()).collect()
        };
        shape.required.iter().map(lacking).min_by_key(Vec::len).unwrap_or_default()
    }

    fn refuse_twins(self) -> Result<Self, Malformed> {
        let name = |cell: &String| letters_and_digits(split_currency(cell).0);
        for &place in self.places.iter().flatten() {
            if self.cells[place + 1..].iter().any(|other| name(other) == name(&self.cells[place])) {
                let twin = quoted(&self.cells[place]);
                let cause = format!("two columns are named like {twin}; rename or remove one");
                return Err(Malformed::at(self.line, cause));
            }
        }
        Ok(self)
    }

    /// The currency that a column's header names, as `Amount (EUR)` does.
    pub fn currency_of(&self, column: usize) -> Option<Currency> {
        split_currency(&self.cells[self.places[column]?]).1
    }

    /// The headers of the columns that are not read.
    pub fn unused(&self) -> Vec<String> {
        let cells = self.cells.iter().enumerate();
        let unused =
            cells.filter(|(at, cell)| !cell.is_empty() && !self.places.contains(&Some(*at)));
        unused.map(|(_, cell)| cell.clone()).collect()
    }
}

fn split_currency(header: &str) -> (&str, Option<Currency>) {
    let bare = header.trim_end_matches([')', ']', '）', ' ']);
    let Some((name, last)) = bare.rsplit_once([' ', '(', '[', '（', '_']) else {
        return (header, None);
    };
    let name = name.trim_end();
    match super::amounts::currency_of_sign(last) {
        Some(currency) => (name.strip_suffix(" in").unwrap_or(name), Some(currency)),
        None => (header, None),
    }
}
