//! Bank files, recognised by their content and read into [`Statement`]s.

mod bai2;
mod camt;
mod camt_entry;
mod items;
mod mt940;
mod mt942;
mod mt_details;
mod nacha;
mod ofx;
mod pain002;
mod tabular;

use jiff::civil::Date;
use oncebook_core::calendar::check_date;
use oncebook_core::controls::{ControlTotals, Tally};
use oncebook_core::decimal::Decimal;
use oncebook_core::payment::StatusReport;
use oncebook_core::reference::identifies;
use oncebook_core::statement::{Format, Line, Statement, Status};
use oncebook_core::text::{Text, quoted};
use sha2::{Digest, Sha256};

pub use self::items::{ItemFile, read_items};
pub use self::pain002::PaymentStatuses;
use crate::fault::Cause;
use crate::input::{Input, Member};
use crate::table::{Opened, TextFile};
use crate::text::{decode_all, one_line};
use crate::{Fault, MAX_LISTED_FAULTS, Malformed, ReadOptions};

/// Goes up whenever a reader would give other lines for the same bytes.
pub const PARSER_VERSION: i64 = 1;

pub const MAX_LINES: usize = 10_000_000;
/// For any one text of a line, such as its description.
pub const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BankFile {
    /// In an archive of several, that of the first statement that is no advice.
    pub format: Format,
    pub statements: Vec<Statement>,
    /// Rows that are not booked and lack a date or an amount. They are in no statement.
    pub left_out: u64,
    /// Whether any of the file's own balances and totals was checked.
    pub has_controls: bool,
    /// The first of the balances and totals that its lines contradict.
    pub failed_controls: Vec<Fault>,
    /// The headers of a table's columns that were not read.
    pub unused_columns: Vec<String>,
    /// The options that read a table as this one was read.
    pub understood: Option<ReadOptions>,
    /// Why its lines would not be a true record, if they would not.
    pub not_importable: Option<String>,
    pub statuses: Option<PaymentStatuses>,
    pub reports: Vec<StatusReport>,
    /// The SHA-256 of each file that was unpacked.
    pub unpacked: Vec<[u8; 32]>,
    /// The format's own hash total, which takes the place of that of the references.
    own_hash: Option<u64>,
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
    let (mut whole, mut lines) = (None::<BankFile>, 0);
    for member in Input::Borrowed(bytes).members()? {
        let name = Text::from(&member.name);
        let hash = if let Input::Unpacked(bytes) = &member.input {
            Some(Sha256::digest(bytes).into())
        } else {
            None
        };
        let mut file = read_member(member, options).map_err(|malformed| malformed.within(&name))?;
        file.unpacked.extend::<Option<[u8; 32]>>(hash);
        lines += file.lines().count();
        if lines > MAX_LINES {
            return Err(too_many_lines(MAX_LINES));
        }
        if let Some(line) =
            file.lines().find(|line| line.texts().iter().any(|text| text.len() > MAX_TEXT_BYTES))
        {
            let cause = format!("a text has over {MAX_TEXT_BYTES} bytes; export the file again");
            return Err(Malformed::at(line.file_line, cause).within(&name));
        }
        file.statements.iter_mut().for_each(|statement| statement.member.clone_from(&name));
        file.failed_controls.iter_mut().for_each(|fault| fault.place_in(&name));
        match &mut whole {
            Some(whole) => whole.absorb(file),
            None => whole = Some(file),
        }
    }
    Ok(whole.expect("an archive has a member"))
}

fn read_member(member: Member<'_>, options: &ReadOptions) -> Result<BankFile, Malformed> {
    let opened = Opened::new(member, options)?;
    if let Opened::Text(TextFile { input, encoding, head }) = &opened
        && let Some(read) = reader_of(head)
    {
        return read(
            &decode_all(input.in_memory().expect("a bank file is in memory"), *encoding)?,
            options,
        );
    }
    tabular::read(opened.into_source()?, options)
}

type Reader = fn(&str, &ReadOptions) -> Result<BankFile, Malformed>;

/// `None` for a table.
fn reader_of(head: &str) -> Option<Reader> {
    Some(match head {
        _ if ofx::recognises(head) => ofx::read,
        _ if pain002::recognises(head) => |text, _| pain002::read(text),
        _ if head.trim_start().starts_with('<') => |text, _| camt::read(text),
        _ if bai2::recognises(head) => |text, _| bai2::read(text),
        _ if nacha::recognises(head) => |text, _| nacha::read(text),
        _ if !mt940::recognises(head) => return None,
        _ if mt942::recognises(head) => |text, _| mt942::read(text),
        _ => |text, _| mt940::read(text),
    })
}

impl BankFile {
    /// Of any status.
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.statements.iter().flat_map(|statement| &statement.lines)
    }

    /// The totals that the sender has stated and that the booked lines contradict.
    pub fn mismatches(&self, stated: ControlTotals) -> Vec<Fault> {
        let lines = self.counted().flat_map(|(_, Statement { currency, lines, .. })| {
            lines.iter().map(|line| (currency.amount(line.amount_minor), line.reference.as_str()))
        });
        self.mismatches_of(stated, lines)
    }

    /// The statements whose lines are the file's booked ones: advices only if it has nothing else.
    fn counted(&self) -> impl Iterator<Item = (usize, &Statement)> {
        let has_statement = self.statements.iter().any(|statement| !statement.is_advice);
        self.statements.iter().enumerate().filter(move |(_, statement)| {
            statement.status == Status::Booked && statement.is_advice != has_statement
        })
    }

    /// `lines` gives each amount with its reference.
    fn mismatches_of<'a>(
        &self,
        stated: ControlTotals,
        lines: impl Iterator<Item = (Decimal, &'a str)>,
    ) -> Vec<Fault> {
        if stated.is_empty() {
            return Vec::new();
        }
        let mut tally = Tally::default();
        lines.for_each(|(amount, reference)| tally.add(Some(amount), reference));
        tally.hash = self.own_hash.unwrap_or(tally.hash);
        stated.mismatches(&tally).into_iter().map(|detail| Fault::new(None, detail)).collect()
    }

    fn new(format: Format) -> Self {
        Self {
            format,
            statements: Vec::new(),
            left_out: 0,
            failed_controls: Vec::new(),
            unused_columns: Vec::new(),
            understood: None,
            has_controls: false,
            not_importable: None,
            statuses: None,
            reports: Vec::new(),
            unpacked: Vec::new(),
            own_hash: None,
        }
    }

    fn absorb(&mut self, next: Self) {
        if self.format.is_advice() && !next.format.is_advice() {
            self.format = next.format;
        }
        self.statements.extend(next.statements);
        self.unpacked.extend(next.unpacked);
        self.reports.extend(next.reports);
        self.left_out += next.left_out;
        self.has_controls |= next.has_controls;
        self.failed_controls.extend(next.failed_controls);
        self.failed_controls.truncate(MAX_LISTED_FAULTS);
        if self.understood.is_none() {
            (self.understood, self.unused_columns) = (next.understood, next.unused_columns);
        }
        self.not_importable = self.not_importable.take().or(next.not_importable);
        if let Some(statuses) = next.statuses {
            self.statuses.get_or_insert_default().absorb(statuses);
        }
        self.own_hash = None;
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
        self.has_controls = true;
        if self.failed_controls.len() < MAX_LISTED_FAULTS {
            self.failed_controls.push(Fault::new(Some(line), detail));
        }
    }

    /// `line` is where the statement ends.
    fn add(&mut self, line: u64, statement: Statement) {
        self.has_controls |= statement.opening.and(statement.closing).is_some();
        if let Some(imbalance) = statement.imbalance() {
            self.fail_control(line, imbalance);
        }
        self.statements.push(statement);
    }

    /// Adds the lines that `statement` gives without booking them.
    fn add_unbooked(&mut self, statement: &Statement, mut lines: Vec<(Status, Line)>) {
        lines.sort_by_key(|(status, _)| *status);
        let mut lines = lines.into_iter().peekable();
        while let Some(&(status, _)) = lines.peek() {
            let alike =
                std::iter::from_fn(|| Some(lines.next_if(|(other, _)| *other == status)?.1));
            self.statements.push(statement.beside(status, alike.collect()));
        }
    }
}

fn too_many_lines(limit: usize) -> Malformed {
    Malformed::whole_file(format!("has over {limit} lines; export a shorter period"))
}

/// The first of `candidates` that is no placeholder.
fn first_reference<'a>(candidates: impl IntoIterator<Item = &'a str>) -> Text {
    candidates
        .into_iter()
        .find(|text| !text.is_empty() && identifies(text))
        .map(one_line)
        .unwrap_or_default()
}

/// Two-digit years run from 1980 to 2079.
pub(crate) fn full_year(two_digits: i16) -> i16 {
    two_digits + if two_digits < 80 { 2000 } else { 1900 }
}

/// The day with which `text` starts, whatever time and zone follow. `pattern` is as `YYYY-MM-DD`.
fn leading_date(text: &str, pattern: &str) -> Result<Date, Cause> {
    let read = || {
        let mut parts = [0_i16; 3];
        for (wanted, byte) in pattern.bytes().zip(text.as_bytes().get(..pattern.len())?) {
            match b"YMD".iter().position(|letter| *letter == wanted) {
                Some(at) => {
                    parts[at] = parts[at] * 10
                        + i16::from(byte.checked_sub(b'0').filter(|digit| *digit < 10)?)
                }
                None => (wanted == *byte).then_some(())?,
            }
        }
        let year = if pattern.starts_with("YYYY") { parts[0] } else { full_year(parts[0]) };
        Date::new(year, parts[1] as i8, parts[2] as i8).ok()
    };
    Ok(check_date(
        read().ok_or_else(|| format!("{} is not a date; export the file again", quoted(text)))?,
    )?)
}

fn short_date(text: &str) -> Result<Date, Cause> {
    leading_date(text, if text.len() == 8 { "YYYYMMDD" } else { "YYMMDD" })
}
