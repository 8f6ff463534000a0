//! Bank files, recognised by their content and read into [`Statement`]s.

mod camt;
mod mt940;
mod mt_details;
mod tabular;

use oncebook_core::reference::comparable;
use oncebook_core::statement::Statement;
use oncebook_core::text::Text;
use serde::{Deserialize, Serialize};

use crate::table::head_of;
use crate::text::{as_text, decode_all, one_line};
use crate::{Fault, Malformed, ReadOptions};

/// Goes up whenever a reader would give other lines for the same bytes.
pub const PARSER_VERSION: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Camt053,
    Mt940,
}

oncebook_core::display_as_serialized!(Format);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BankFile {
    pub format: Format,
    pub statements: Vec<Statement>,
    /// Lines that are pending, failed or for information. They are in no statement.
    pub unbooked: u64,
    /// The file's own balances and totals that its lines contradict.
    pub failed_controls: Vec<Fault>,
    /// The headers of a table's columns that were not read.
    pub unused_columns: Vec<String>,
}

/// ```
/// use oncebook_formats::{ReadOptions, statements};
///
/// let csv = "Datum;Betrag (EUR)\n04.01.2027;-1.234,50\n";
/// let file = statements::read(csv.as_bytes(), &ReadOptions::default())?;
/// assert_eq!(file.statements[0].lines[0].amount_minor, -123_450);
/// # Ok::<(), oncebook_formats::Malformed>(())
/// ```
pub fn read(bytes: &[u8], options: &ReadOptions) -> Result<BankFile, Malformed> {
    let text = decode_all(bytes, options)?;
    let head = head_of(&text[..])?;
    if head.trim_ascii_start().starts_with(b"<") {
        camt::read(as_text(&text)?)
    } else if mt940::recognises(&String::from_utf8_lossy(&head)) {
        mt940::read(as_text(&text)?)
    } else {
        tabular::read(&head, &text, options)
    }
}

impl BankFile {
    fn new(format: Format) -> Self {
        Self {
            format,
            statements: Vec::new(),
            unbooked: 0,
            failed_controls: Vec::new(),
            unused_columns: Vec::new(),
        }
    }

    fn fail_control(&mut self, line: u64, detail: String) {
        self.failed_controls.push(Fault { line: Some(line), detail });
    }

    /// `line` is where the statement ends.
    fn add(&mut self, line: u64, statement: Statement) {
        if let Some(imbalance) = statement.imbalance() {
            self.fail_control(line, imbalance);
        }
        self.statements.push(statement);
    }
}

/// The first of `candidates` that is no placeholder.
fn first_reference<'a>(candidates: impl IntoIterator<Item = &'a str>) -> Text {
    candidates.into_iter().find(|text| comparable(text).is_some()).map(one_line).unwrap_or_default()
}

/// Two-digit years run from 1980 to 2079.
pub(crate) fn full_year(two_digits: i16) -> i16 {
    two_digits + if two_digits < 80 { 2000 } else { 1900 }
}
