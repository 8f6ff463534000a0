//! Bank files, recognised by their content and read into [`Statement`]s.

mod bai2;
mod camt;
mod mt940;
mod mt942;
mod mt_details;
mod nacha;
mod ofx;
mod pain002;
mod tabular;

use jiff::civil::Date;
use oncebook_core::money::Currency;
use oncebook_core::reference::comparable;
use oncebook_core::statement::Statement;
use oncebook_core::text::Text;
use serde::{Deserialize, Serialize};

pub use self::pain002::PaymentStatuses;
use crate::table::head_of;
use crate::text::{as_text, decode_all, one_line};
use crate::{Fault, Malformed, ReadOptions};

/// Goes up whenever a reader would give other lines for the same bytes.
pub const PARSER_VERSION: i64 = 1;

const ADVICE: &str = "it is an advice, whose lines the day's statement repeats; import that";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Camt052,
    Camt053,
    Camt054,
    Mt940,
    Mt942,
    Bai2,
    Ofx,
    Nacha,
    Pain002,
}

oncebook_core::display_as_serialized!(Format);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BankFile {
    pub format: Format,
    pub statements: Vec<Statement>,
    /// Lines that are pending, failed or for information. They are in no statement.
    pub unbooked: u64,
    /// The amounts of those unbooked lines that a camt file gives.
    pub pending: Vec<(Currency, i64)>,
    /// Whether any of the file's own balances and totals was checked.
    pub has_controls: bool,
    /// The file's own balances and totals that its lines contradict.
    pub failed_controls: Vec<Fault>,
    /// The headers of a table's columns that were not read.
    pub unused_columns: Vec<String>,
    /// Why its lines are no record of booked money, if they are not.
    pub not_importable: Option<String>,
    pub statuses: Option<PaymentStatuses>,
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
    let reader = match &*String::from_utf8_lossy(&head) {
        start if ofx::recognises(start) => ofx::read,
        start if pain002::recognises(start) => pain002::read,
        start if start.trim_start().starts_with('<') => camt::read,
        start if bai2::recognises(start) => bai2::read,
        start if nacha::recognises(start) => nacha::read,
        start if mt940::recognises(start) && mt942::recognises(start) => mt942::read,
        start if mt940::recognises(start) => mt940::read,
        _ => return tabular::read(&head, &text, options),
    };
    reader(as_text(&text)?)
}

impl BankFile {
    fn new(format: Format) -> Self {
        Self {
            format,
            statements: Vec::new(),
            unbooked: 0,
            failed_controls: Vec::new(),
            unused_columns: Vec::new(),
            pending: Vec::new(),
            has_controls: false,
            not_importable: None,
            statuses: None,
        }
    }

    fn hinder(&mut self, cause: &str) {
        self.not_importable.get_or_insert_with(|| cause.into());
    }

    fn control<T: PartialEq + std::fmt::Display>(
        &mut self,
        line: u64,
        what: &str,
        stated: T,
        computed: T,
    ) {
        self.has_controls = true;
        if stated != computed {
            self.fail_control(
                line,
                format!("the stated {what} is {stated}, but the lines give {computed}"),
            );
        }
    }

    fn fail_control(&mut self, line: u64, detail: String) {
        self.failed_controls.push(Fault { line: Some(line), detail });
    }

    /// `line` is where the statement ends.
    fn add(&mut self, line: u64, statement: Statement) {
        self.has_controls |= statement.opening.and(statement.closing).is_some();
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

/// `YYMMDD`
fn short_date(text: &str) -> Option<Date> {
    let digits = text.parse::<u32>().ok().filter(|_| text.len() == 6)?;
    Date::new(full_year((digits / 10_000) as i16), (digits / 100 % 100) as i8, (digits % 100) as i8)
        .ok()
}
